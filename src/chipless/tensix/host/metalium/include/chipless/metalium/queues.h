// Command queues and events, and slow dispatch, where the host does all the work itself.
#pragma once

namespace tt::tt_metal {

struct Event {
    IDevice* device = nullptr;
    uint32_t number = 0;
};

}  // namespace tt::tt_metal

namespace chipless {

// A vector or a pointer. A pointer is taken to cover the whole buffer.
struct HostBytes {
    const void* start;
    size_t size = SIZE_MAX;

    HostBytes(const void* start) : start(start) {}
    template <class T>
    HostBytes(const std::vector<T>& values) : start(values.data()), size(values.size() * sizeof(T)) {}
    template <class T> HostBytes(const std::shared_ptr<std::vector<T>>& values) : HostBytes(*values) {}
};

inline void write(const char* name, std::optional<uint8_t> queue, AnyBuffer to, HostBytes from) {
    const std::string_view data(static_cast<const char*>(from.start), std::min<size_t>(from.size, to->size()));
    ask(name, Json::list("write", queue, to->number()), data);
}

// Where a read goes. `room` may reach past the data, if nothing else lies there.
struct Destination {
    void* start;
    size_t room;
};

// The data is there at once, but its pages stay guarded until the host has waited for it.
inline void read(const char* name, std::optional<uint8_t> queue, AnyBuffer from, Destination to, bool blocking) {
    const std::string data = ask(name, Json::list("read", queue, from->number()));
    memcpy(to.start, data.data(), data.size());
    ask(name, Json::list("guard", blocking ? std::nullopt : queue, uintptr_t(to.start), to.room));
}

template <class T> Destination room_for(AnyBuffer buffer, std::vector<T>& values) {
    if (values.empty()) values.reserve(getpagesize() / sizeof(T));
    values.resize(tt::div_up(buffer->size(), sizeof(T)));
    return {values.data(), chipless_metalium_room(values.data(), values.capacity() * sizeof(T))};
}
inline Destination room_for(AnyBuffer buffer, void* start) { return {start, buffer->size()}; }

inline const tt::tt_metal::Event& recorded(const tt::tt_metal::Event& event) {
    if (!event.device) refuse("the event has not been recorded");
    return event;
}

}  // namespace chipless

namespace tt::tt_metal {

// It has the methods of a mesh's queue too, since a mesh here is one chip.
class CommandQueue {
    IDevice* device_;
    uint8_t id_;

  public:
    CommandQueue(IDevice* device, uint8_t id) : device_(device), id_(id) {}
    CommandQueue(const CommandQueue&) = delete;
    IDevice* device() const { return device_; }
    uint32_t id() const { return id_; }

    CHIPLESS_HOST_CALL void finish() {
        chipless::ask("Finish", chipless::Json::list("wait", chipless::Json::list(id_), chipless::Json::list()));
    }
    CHIPLESS_HOST_CALL void enqueue_write_mesh_buffer(chipless::AnyBuffer to, chipless::HostBytes from, bool blocking) {
        chipless::write("EnqueueWriteBuffer", id_, to, from);
        if (blocking) finish();
    }
    template <class To>
    CHIPLESS_HOST_CALL void enqueue_read_mesh_buffer(To&& to, chipless::AnyBuffer from, bool blocking) {
        chipless::read("EnqueueReadBuffer", id_, from, chipless::room_for(from, to), blocking);
        if (blocking) finish();
    }
    Event enqueue_record_event() {
        return {device_, chipless::ask_words("RecordEvent", chipless::Json::list("record", id_))[0]};
    }
    Event enqueue_record_event_to_host() { return enqueue_record_event(); }
    void enqueue_wait_for_event(const Event& event) {
        chipless::ask("WaitForEvent", chipless::Json::list("follow", id_, chipless::recorded(event).number));
    }
};

inline CommandQueue& IDevice::command_queue(size_t id) {
    if (id >= queues_.size()) chipless::refuse("the device was opened with no command queue " + std::to_string(id));
    return *(queues_[id] = queues_[id] ? queues_[id] : std::make_shared<CommandQueue>(this, id));
}

CHIPLESS_HOST_CALL void Finish(CommandQueue& queue) { queue.finish(); }

CHIPLESS_HOST_CALL void EnqueueWriteBuffer(CommandQueue& queue, chipless::AnyBuffer to, chipless::HostBytes from,
                                           bool blocking) {
    queue.enqueue_write_mesh_buffer(to, from, blocking);
}
template <class To>
CHIPLESS_HOST_CALL void EnqueueReadBuffer(CommandQueue& queue, chipless::AnyBuffer from, To&& to, bool blocking) {
    queue.enqueue_read_mesh_buffer(to, from, blocking);
}
CHIPLESS_HOST_CALL void EnqueueProgram(CommandQueue& queue, const Program& program, bool blocking) {
    program.launch("EnqueueProgram", queue.id());
    if (blocking) queue.finish();
}
CHIPLESS_HOST_CALL void EnqueueProgram(CommandQueue& queue, const Program* program, bool blocking) {
    EnqueueProgram(queue, *program, blocking);
}

inline void EnqueueRecordEvent(CommandQueue& queue, const std::shared_ptr<Event>& event) {
    *event = queue.enqueue_record_event();
}
inline void EnqueueWaitForEvent(CommandQueue& queue, const std::shared_ptr<Event>& event) {
    queue.enqueue_wait_for_event(*event);
}
inline void EventSynchronize(const Event& event) {
    using chipless::Json;
    chipless::ask("EventSynchronize", Json::list("wait", Json::list(), Json::list(chipless::recorded(event).number)));
}
inline void EventSynchronize(const std::shared_ptr<Event>& event) { EventSynchronize(*event); }
// A query that says yes is as good as a wait.
template <class Given> bool EventQuery(const Given& event) { return EventSynchronize(event), true; }

inline void Synchronize(IDevice* device, std::optional<uint8_t> queue = std::nullopt) {
    for (uint8_t id = 0; id < device->num_hw_cqs(); ++id)
        if (queue.value_or(id) == id) device->command_queue(id).finish();
}

namespace detail {
CHIPLESS_HOST_CALL void WriteToBuffer(chipless::AnyBuffer to, chipless::HostBytes from) {
    chipless::write("WriteToBuffer", std::nullopt, to, from);
}
template <class To> CHIPLESS_HOST_CALL void ReadFromBuffer(chipless::AnyBuffer from, To&& to) {
    chipless::read("ReadFromBuffer", std::nullopt, from, chipless::room_for(from, to), true);
}
CHIPLESS_HOST_CALL void LaunchProgram(IDevice*, const Program& program) {
    program.launch("LaunchProgram", std::nullopt);
}
inline void CompileProgram(IDevice*, Program&) {}  // Each launch builds what it needs.
// chipless's build cache is always on.
inline void EnablePersistentKernelCache() {}
inline void DisablePersistentKernelCache() {}
}  // namespace detail

}  // namespace tt::tt_metal
