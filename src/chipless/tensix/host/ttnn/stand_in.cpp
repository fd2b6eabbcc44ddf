// Stands between the ttnn wheel and the card that it believes is there. The wheel runs on its own mock cluster, which
// drops every transfer and launch. These functions take the place of some that it exports, and tell session.py instead.
//
// wheel.py defines each SYMBOL_ macro as a mangled name. Only exported functions look inside tt-metal's own classes.
#include <stdarg.h>

#include "chipless_client.h"
#include "libstdcxx.h"

namespace chipless {
namespace {

void replace_guards(Guard* guards, size_t) { free(guards); }

using Object = void*;
using gnu::SharedPointer, gnu::String;
using Words = gnu::Vector<uint32_t>;
using Kernels = gnu::UnorderedMap<uint32_t, SharedPointer>;

// These four are plain structs of tt-metal's public API.
struct Core {
    size_t x, y;
};
struct CoreOfChip {
    size_t x, y, chip;
};
struct RuntimeArguments {
    uint32_t* words;
    size_t count;
};
struct OptionalRegion {
    uint64_t offset, size;
    bool given;
};

constexpr uint32_t TENSIX_CORES = 0, MOST_RINGS = 64;
constexpr int L1_BUFFERS = 1, TILED = 1;  // A BufferType, and a Layout.

void* symbol(const char* name) {
    static void* const library = dlopen(LIBRARY, RTLD_NOLOAD | RTLD_LAZY);
    return dlsym(library, name);
}

template <class Result, class... Arguments> Result invoke(void* function, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

// The wheel's own function, which is null if it is one that this release lacks.
#define REAL(name) ([] { static void* const function = symbol(SYMBOL_##name); return function; }())
#define CALL(Result, name, ...) invoke<Result>(REAL(name), __VA_ARGS__)
#define REPLACE(Result, name, ...)                                \
    CHIPLESS_EXPORT Result name(__VA_ARGS__) asm(SYMBOL_##name); \
    Result name(__VA_ARGS__)

// The exception unwinds through this file's frames, which run no destructors. So none may hold the lock.
[[noreturn]] void fail(const char* message) {
    invoke<void>(symbol("_ZSt21__throw_runtime_errorPKc"), message);
    abort();
}

class Stream {
   public:
    void add(const void* data, size_t count) {
        if (size + count > room) bytes = static_cast<char*>(realloc(bytes, room = 2 * (size + count)));
        if (!bytes) abort();
        memcpy(bytes + size, data, count), size += count;
    }
    void print(const char* format, ...) {
        char text[256];
        va_list fields;
        va_start(fields, format);
        add(text, vsnprintf(text, sizeof text, format, fields));
        va_end(fields);
    }
    void quote(const String& string) {
        print("\"");
        for (const char* each = string.text; each < string.text + string.size; ++each)
            uint8_t(*each) < ' ' || *each == '"' || *each == '\\' ? print("\\u%04x", *each) : add(each, 1);
        print("\"");
    }
    void list(const uint32_t* words, size_t count) {
        print("[");
        for (size_t i = 0; words && i < count; ++i) print("%u,", words[i]);
        close("],");
    }
    // Every item ends with a comma, which JSON does not allow after the last.
    void close(const char* brackets) { size -= bytes[size - 1] == ',', print(brackets); }
    void clear() { free(bytes), *this = {}; }

    char* bytes = nullptr;
    size_t size = 0, room = 0;
};

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// Allocations and frees wait here, a line each, and go with the next request.
Stream news;
// What this thread is about to ask: a line of JSON, and for a transfer its pieces and their bytes.
thread_local Stream request, pieces, contents;
// The shapes and the layout of the tensor that it is about to read.
thread_local Stream shapes;

// Sends the request. If the model has refused it, this throws.
void send(const char* name, Reply& reply) {
    static const int channel = connect_to("ttnn");
    pthread_mutex_lock(&lock);
    Stream message = news;
    news = {};
    pthread_mutex_unlock(&lock);
    request.add("", 1);
    Stream* const parts[] = {&request, &pieces, &contents};
    for (Stream* part : parts) message.add(part->bytes, part->size), part->clear();
    const Request whole = {FIRST_OWN, {}, message.bytes, message.size};
    const bool answered = channel >= 0 && ask(channel, {name, __builtin_return_address(0)}, whole, reply);
    message.clear();
    if (!answered) fail("chipless run has ended, or has failed");
    if (reply.status) fail(reply.data);
}

enum class Moving { NOTHING, OUT, LISTING, IN, SEMAPHORE };
thread_local Moving moving;
thread_local const char* incoming;
thread_local Object device;

// A DRAM bank has its number as x, and no y.
void move(int64_t x, int64_t y, int64_t address, const void* data, int64_t size) {
    const int64_t piece[] = {x, y, address, size};
    if (moving == Moving::OUT || moving == Moving::LISTING) pieces.add(piece, sizeof piece);
    if (moving == Moving::OUT) contents.add(data, size);
    if (moving == Moving::IN) memcpy(const_cast<void*>(data), incoming, size), incoming += size;
    if (moving == Moving::SEMAPHORE) request.print("%u,", *static_cast<const uint32_t*>(data));
}

void start_transfer(const char* verb, Object buffer, const OptionalRegion& region) {
    if (region.given && region.size != CALL(uint64_t, buffer_size, buffer))
        fail("chipless does not model a transfer of part of a buffer");
    request.clear(), pieces.clear(), contents.clear();
    request.print("[\"%s\",%d,%u,", verb, CALL(bool, buffer_is_dram, buffer), CALL(uint32_t, buffer_address, buffer));
}

void finish_transfer(const char* name, Reply& reply) {
    moving = Moving::NOTHING;
    request.print("%zu]", pieces.size);
    send(name, reply);
}

void describe_tensor(Object tensor) {
    shapes.clear();
    void* const getters[] = {REAL(logical_shape), REAL(padded_shape)};
    for (void* getter : getters) {
        const auto sizes = CALL(gnu::Span<const uint32_t>, shape_view, invoke<Object>(getter, tensor));
        shapes.list(sizes.first, sizes.size);
    }
    shapes.print("%d,", CALL(uint8_t, tensor_layout, tensor) == TILED);
}

void describe_grid(Object allocator, Object owner) {
    const Core grid = CALL(Core, grid_size, owner);
    request.print("[\"open\",%zu,[", CALL(size_t, num_devices, owner));
    for (Core core = {}; core.x < grid.x; ++core.x) request.print("%zu,", CALL(Core, worker_core, owner, &core).x);
    request.close("],[");
    for (Core core = {}; core.y < grid.y; ++core.y) request.print("%zu,", CALL(Core, worker_core, owner, &core).y);
    request.close("],[");
    for (uint32_t bank = 0; bank < CALL(uint32_t, num_banks, allocator, &L1_BUFFERS); ++bank) {
        const Core core = CALL(Core, core_of_bank, allocator, bank);
        request.print("[%zu,%zu],", core.x, core.y);
    }
    request.close("]]\n");
}

template <class Describe> void for_each_core(Describe describe) {
    const Core grid = CALL(Core, grid_size, device);
    for (Core core = {}; core.y < grid.y; ++core.y)
        for (core.x = 0; core.x < grid.x; ++core.x) describe(&core);
}

void describe_kernel(Object kernel) {
    // An object points two words into its class's table of virtual functions.
    const auto is = [kernel](void* table) { return *static_cast<void***>(kernel) == static_cast<void**>(table) + 2; };
    const bool computes = is(REAL(compute_kernel));
    if (!computes && !is(REAL(data_movement_kernel))) fail("chipless models kernels only on Tensix cores");
    request.print("{\"processor\":%d,\"folder\":", computes ? 2 : CALL(uint32_t, processor_type, kernel, 0));
    request.quote(*CALL(String*, kernel_folder, kernel));

    request.print(",\"compile_args\":");
    gnu::Function words = +[](const Words& words) { request.list(words.first, words.size()); };
    CALL(void, compile_args, kernel, &words);

    request.print("\"named_args\":{");
    gnu::Function named = +[](const gnu::UnorderedMap<String, uint32_t>& all) {
        for (auto* node = all.first; node; node = node->next)
            request.quote(node->item.key), request.print(":%u,", node->item.value);
    };
    CALL(void, named_args, kernel, &named);

    request.close("},\"defines\":{");
    gnu::Function define = +[](const String& name, const String& value) {
        request.quote(name), request.print(":"), request.quote(value), request.print(",");
    };
    invoke<void>(computes ? REAL(compute_defines) : REAL(data_movement_defines), kernel, &define);

    request.close("},\"include\":[");
    gnu::Function folder = +[](const String& path) { request.quote(path), request.print(","); };
    if (REAL(include_paths)) CALL(void, include_paths, kernel, &folder);

    request.close("],\"common_args\":");
    const RuntimeArguments* common = CALL(RuntimeArguments*, common_args, kernel);
    request.list(common->words, common->count);

    request.print("\"args\":[");
    for_each_core([kernel](Core* core) {
        if (!CALL(bool, kernel_is_on_core, kernel, core)) return;
        const RuntimeArguments* own = CALL(RuntimeArguments*, own_args, kernel, core);
        request.print("[%zu,%zu,", core->x, core->y), request.list(own->words, own->count), request.close("],");
    });
    request.close("]},");
}

// As the firmware gets them: for each index, an address, a size, a number of pages and a page's size.
void describe_rings(Object program, Core* core) {
    uint32_t table[MOST_RINGS][4] = {};
    auto buffers = CALL(gnu::OwnedVector<SharedPointer>, dataflow_buffers, program, core);
    if (buffers.size()) CALL(size_t, serialize_dataflow_buffers, core, &buffers, gnu::Span<void>{table, sizeof table});
    for (SharedPointer& each : buffers) each.release();
    for (SharedPointer& each : CALL(gnu::OwnedVector<SharedPointer>, circular_buffers, program, core)) {
        for (uint32_t index = 0; index < MOST_RINGS; ++index) {
            if (!CALL(bool, ring_uses_index, each.object, index)) continue;
            uint32_t* entry = table[index];
            entry[0] = CALL(uint32_t, ring_address, each.object);
            entry[2] = CALL(uint32_t, ring_pages, each.object, index);
            entry[3] = CALL(uint32_t, ring_page_size, each.object, index);
        }
        each.release();
    }
    request.print("[");
    for (uint32_t index = 0; index < MOST_RINGS; ++index)
        if (table[index][2]) request.print("[%u,%u,%u,%u],", index, table[index][0], table[index][2], table[index][3]);
    request.close("],");
}

// Their offsets, and then the values that tt-metal writes to them.
void describe_semaphores(Object program, Core* core, int core_type) {
    const auto semaphores = CALL(gnu::OwnedVector<Object>, semaphores, program, core, core_type);
    request.print("[");
    for (Object each : semaphores) request.print("%u,", CALL(uint32_t, semaphore_offset, each));
    request.close("],[");
    moving = Moving::SEMAPHORE;
    if (semaphores.size()) CALL(void, init_semaphores, program, device, core, TENSIX_CORES);
    moving = Moving::NOTHING;
    request.close("],");
}

// What slow dispatch does before it writes to the card. Each step throws if the program is not valid.
void prepare(Object program) {
    CALL(void, compile, program, device, true);
    CALL(void, allocate_circular_buffers, program, device);
    CALL(void, validate_circular_buffers, program, device);
    CALL(void, finalize_dataflow_buffers, program);
    CALL(void, allocate_dataflow_buffers, program, device);
    if (REAL(reserve_argument_buffers)) CALL(void, reserve_argument_buffers, program);
    if (REAL(allocate_scratchpads)) CALL(void, allocate_scratchpads, program, device);
    CALL(void, validate_dataflow_buffers, program, device);
}

}  // namespace

// tt-metal still writes each kernel's generated headers. The model compiles them.
REPLACE(void, jit_build) {}
REPLACE(void, read_compute_binaries) {}
REPLACE(void, read_data_movement_binaries) {}
REPLACE(uint32_t, place_binaries, Object, uint32_t, Object, Object, uint32_t base, uint32_t& offset, uint32_t& size) {
    return size = 0, offset = base;
}

REPLACE(uint64_t, allocate_buffer, Object allocator, Object buffer) {
    const uint64_t address = CALL(uint64_t, allocate_buffer, allocator, buffer);
    request.clear();
    static thread_local Object described;
    if (described != allocator) describe_grid(described = allocator, CALL(Object, buffer_device, buffer));
    request.print("[\"allocate\",%d,%lu,%lu,%lu,%u,%d]\n", CALL(bool, buffer_is_dram, buffer), address,
                  CALL(uint64_t, buffer_bank_bytes, buffer), CALL(uint64_t, buffer_pitch, buffer),
                  CALL(uint32_t, buffer_pages, buffer), CALL(int, buffer_layout, buffer));
    pthread_mutex_lock(&lock);
    news.add(request.bytes, request.size);
    pthread_mutex_unlock(&lock);
    return address;
}

REPLACE(void, deallocate_buffer, Object allocator, Object buffer) {
    pthread_mutex_lock(&lock);
    news.print("[\"free\",%d,%u]\n", CALL(bool, buffer_is_dram, buffer), CALL(uint32_t, buffer_address, buffer));
    pthread_mutex_unlock(&lock);
    CALL(void, deallocate_buffer, allocator, buffer);
}

REPLACE(void, write_dram, Object, const void* data, uint32_t size, int, int bank, uint64_t address) {
    move(bank, -1, address, data, size);
}
REPLACE(void, read_dram, Object, void* data, uint32_t size, int, int bank, uint64_t address) {
    move(bank, -1, address, data, size);
}
REPLACE(void, write_core, Object, const void* data, uint32_t size, CoreOfChip core, uint64_t address) {
    move(core.x, core.y, address, data, size);
}
REPLACE(void, read_core, Object, void* data, uint32_t size, CoreOfChip core, uint64_t address) {
    move(core.x, core.y, address, data, size);
}

// tt-metal's own code cuts the buffer into pages, and says where each one goes.
REPLACE(bool, write_shard, Object, Object mesh_buffer, Object place, const void* data, const OptionalRegion& region) {
    const Object buffer = CALL(Object, device_buffer, mesh_buffer, place);
    start_transfer("write", buffer, region);
    moving = Moving::OUT;
    CALL(void, write_to_buffer, buffer, gnu::Span<const void>{data, CALL(uint64_t, buffer_size, buffer)});
    Reply reply;
    finish_transfer("a write to the device", reply);
    return false;
}

REPLACE(Object, read_tensor, Object result, Object queue, Object tensor, bool blocking) {
    return describe_tensor(tensor), CALL(Object, read_tensor, result, queue, tensor, blocking);
}
REPLACE(void, read_into_tensor, Object queue, Object tensor, Object into, bool blocking) {
    describe_tensor(tensor), CALL(void, read_into_tensor, queue, tensor, into, blocking);
}

// It goes through the pages to list them, and again with their bytes. If some are undefined, a mark for each byte
// comes first. Those go through too, so that the model gets them back in the tensor's own order.
REPLACE(void, read_shard, Object, Object mesh_buffer, Object place, void* data, Object, const OptionalRegion& region) {
    const Object buffer = CALL(Object, device_buffer, mesh_buffer, place);
    const size_t described = shapes.size;
    shapes.size = 0;
    start_transfer(described ? "read tensor" : "read", buffer, region);
    moving = Moving::LISTING;
    CALL(void, read_from_buffer, buffer, data);
    Reply reply;
    finish_transfer("a read from the device", reply);
    moving = Moving::IN, incoming = reply.data;
    if (const size_t size = CALL(uint64_t, buffer_size, buffer); reply.values[0]) {
        CALL(void, read_from_buffer, buffer, data);
        start_transfer("inspect", buffer, region), contents.add(data, size), request.add(shapes.bytes, described);
        request.print("%u]", CALL(uint32_t, buffer_pages, buffer));
        Reply nothing;
        send("a read from the device", nothing);
    }
    CALL(void, read_from_buffer, buffer, data);
    moving = Moving::NOTHING;
}

// ttnn calls these two for each program, and enqueues it only if the second returns false.
REPLACE(void, track_program, Object tracker, Object program, Object owner) {
    CALL(void, track_program, tracker, program, device = owner);
}

REPLACE(bool, hook_program, Object tracker, SharedPointer* handle) {
    if (CALL(bool, hook_program, tracker, handle)) return true;  // A graph is being captured, and nothing is to run.
    const Object program = handle->object;
    prepare(program);
    const auto* kernels = CALL(Kernels*, kernels, program, TENSIX_CORES);
    if (kernels->size != CALL(size_t, num_kernels, program)) fail("chipless models kernels only on Tensix cores");
    if (!kernels->size) return true;
    request.clear(), request.print("[\"launch\",[");
    for (auto* node = kernels->first; node; node = node->next) describe_kernel(node->item.value.object);
    request.close("],[");
    const int core_type = CALL(int, core_type, kernels->first->item.value.object);
    for_each_core([=](Core* core) {
        request.print("[%zu,%zu,", core->x, core->y);
        describe_rings(program, core), describe_semaphores(program, core, core_type);
        request.close("],");
    });
    request.close("]]");
    Reply reply;
    send("a ttnn operation", reply);
    fwrite(reply.data, 1, reply.size, stdout), fflush(stdout);
    return true;
}

}  // namespace chipless
