// The stand-in for Huawei's runtime library. acl_session.py holds the device: under `chipless run` in that run's
// server, and otherwise in a process that the first call starts.
#pragma GCC visibility push(default)
#include "acl/acl.h"
#include "acl/acl_rt_compile.h"
#include "runtime/rt.h"
#pragma GCC visibility pop

#define CHIPLESS_SERVICE "ascend"
#define CHIPLESS_SERVER "chipless.ascend.host.acl"
#include <sys/syscall.h>

#include "chipless_device.h"

namespace chipless {
namespace {

enum AclCode : uint32_t {
    BUNDLE = FIRST_OWN, LAUNCH, CORES, FINISH, ELAPSED,
    COMPILE, LOAD_DATA, LOAD_FILE, UNLOAD, FIND_FUNCTION, DESCRIBE_FUNCTION,
    BEGIN_CAPTURE, END_CAPTURE, CAPTURE_STATUS, MAY_BLOCK, EXECUTE_GRAPH, LIST_GRAPH, DESTROY_GRAPH,
};
constexpr uint64_t BLOCK = 32;

void* signal_area;

// A context is known by its default stream, plus one so as not to be null.
thread_local uint64_t default_stream;
thread_local aclError last_error;
thread_local struct {
    int64_t blocks;
    aclrtStream stream;
    const void* caller;
} next_launch;
bool has_captured;
thread_local aclmdlRICaptureMode capture_mode;

void join(Caller caller) {
    if (const bool is_child = owner; connect_once(caller) && is_child) default_stream = 0, signal_area = nullptr;
}

aclError call(Caller caller, Request request, Reply& reply) {
    join(caller);
    return ask_device(caller, request, reply) ? last_error = ACL_ERROR_INVALID_PARAM : ACL_SUCCESS;
}

aclError call(Caller caller, Request request) {
    Reply reply;
    return call(caller, request, reply);
}

aclError refuse(Caller caller, const char* why) { return call(caller, {REFUSE, {}, why, strlen(why)}); }

template <class T, class U> aclError give(Caller caller, T* place, U value) {
    if (!place) return refuse(caller, "the pointer for its result is null");
    *place = T(value);
    return ACL_SUCCESS;
}

// For a request whose value is the call's result.
template <class T> aclError fetch(Caller caller, T* place, Request request, uint64_t plus = 0) {
    Reply reply;
    return give(caller, place, 0ul) ?: call(caller, request, reply) ?: give(caller, place, reply.values[0] + plus);
}

uint64_t handle_of(aclrtStream stream) { return stream ? uint64_t(stream) : default_stream; }

aclError device_zero(Caller caller, int32_t device) {
    return device ? refuse(caller, "the model has one device, number 0") : ACL_SUCCESS;
}

aclError destroy_stream(Caller caller, uint64_t handle) {
    return call(caller, {SYNCHRONIZE_STREAM, {handle}}) ?: call(caller, {DESTROY_STREAM, {handle}});
}

// For a request that runs kernels. Findings then appear among the program's own output, in order.
aclError run(Caller caller, Request request) {
    fflush(nullptr);
    Reply printed;
    const aclError error = call(caller, request, printed);
    if (printed.size) fwrite(printed.data, 1, printed.size, stdout), fflush(stdout);
    return error;
}

uint64_t this_thread() { return syscall(SYS_gettid); }

// A capture may forbid the host's own copies and fills.
bool is_forbidden(Caller caller, uint64_t stream) {
    return has_captured && stream == THE_HOST && call(caller, {MAY_BLOCK, {this_thread(), uint64_t(capture_mode)}});
}

// The addresses decide the direction, so a wrong kind is not reported.
aclError copy(Caller caller, void* to, size_t room, const void* from, size_t size, uint64_t stream) {
    if (size > room) return refuse(caller, "count is larger than destMax");
    if (!size) return ACL_SUCCESS;
    if (is_forbidden(caller, stream)) return last_error;
    Reply reply;
    if (call(caller, {COPY, {uint64_t(to), uint64_t(from), size, stream}}, reply)) return last_error;
    if (finish_copy(reply.values[0], reply.values[1], to, from, size)) return ACL_SUCCESS;
    return refuse(caller, "its host side is not host memory, or is too short");
}

aclError fill(Caller caller, void* to, size_t room, int32_t value, size_t size, uint64_t stream) {
    if (size > room) return refuse(caller, "count is larger than maxCount");
    if (is_forbidden(caller, stream)) return last_error;
    Reply reply;
    if (call(caller, {FILL, {uint64_t(to), uint8_t(value), size, stream}}, reply)) return last_error;
    if (reply.values[0] == WITHIN_HOST) memset(to, value, size);
    return ACL_SUCCESS;
}

// Registered first, so that it runs after the program's own destructors.
__attribute__((constructor(102))) void watch_exit() { on_exit(finish, reinterpret_cast<void*>(FINISH)); }

}  // namespace
}  // namespace chipless

using namespace chipless;
#define HERE CHIPLESS_CALLER

CHIPLESS_EXPORT void chipless_configure(int64_t blocks, void* stream, const void* caller) {
    next_launch = {blocks, stream, caller};
}

CHIPLESS_EXPORT void chipless_launch(const char* bundle, uint64_t bundle_size, int* sent_by, const char* fields,
                                     uint64_t size) {
    const auto [blocks, stream, address] = next_launch;
    const Caller caller = {"the launch", address ?: __builtin_return_address(0)};
    next_launch = {};
    if (*sent_by != getpid()) call(caller, {BUNDLE, {uint64_t(bundle)}, bundle, bundle_size});
    *sent_by = getpid();
    run(caller, {LAUNCH, {uint64_t(bundle), uint64_t(blocks), handle_of(stream)}, fields, size});
}

extern "C" {

aclError aclInit(const char*) { return ACL_SUCCESS; }
aclError aclFinalize() { return ACL_SUCCESS; }
const char* aclGetRecentErrMsg() { return last_error ? "see chipless's message on standard error" : nullptr; }
aclError aclrtPeekAtLastError(aclrtLastErrLevel) { return last_error; }
aclError aclrtGetLastError(aclrtLastErrLevel) { return __atomic_exchange_n(&last_error, 0, __ATOMIC_RELAXED); }
float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(_Float16, bits); }
aclFloat16 aclFloatToFloat16(float value) { return __builtin_bit_cast(aclFloat16, _Float16(value)); }

aclError aclrtSetDevice(int32_t device) { return default_stream = 0, device_zero(HERE, device); }
aclError aclrtResetDevice(int32_t device) { return device_zero(HERE, device) ?: call(HERE, {SYNCHRONIZE_DEVICE}); }
aclError aclrtResetDeviceForce(int32_t device) { return device_zero(HERE, device) ?: call(HERE, {SYNCHRONIZE_DEVICE}); }
aclError aclrtGetDevice(int32_t* device) { return give(HERE, device, 0); }
aclError aclrtGetDeviceCount(uint32_t* count) { return give(HERE, count, 1); }
aclError aclrtGetRunMode(aclrtRunMode* mode) { return give(HERE, mode, ACL_HOST); }
aclError aclrtSynchronizeDevice() { return call(HERE, {SYNCHRONIZE_DEVICE}); }
aclError aclrtGetDeviceInfo(uint32_t device, aclrtDevAttr what, int64_t* value) {
    return device_zero(HERE, device) ?: fetch(HERE, value, {CORES, {what == ACL_DEV_ATTR_VECTOR_CORE_NUM}});
}
const char* aclrtGetSocName() {
    static char name[32];
    Reply reply;
    if (call(HERE, {CORES}, reply) || reply.size >= sizeof name) return nullptr;
    return static_cast<char*>(memcpy(name, reply.data, reply.size));
}

aclError aclrtCreateContext(aclrtContext* context, int32_t device) {
    constexpr char name[] = "a context's default stream";
    return device_zero(HERE, device) ?: fetch(HERE, context, {CREATE_STREAM, {}, name, sizeof name - 1}, 1)
        ?: aclrtSetCurrentContext(*context);
}
aclError aclrtGetCurrentContext(aclrtContext* context) { return give(HERE, context, default_stream + 1); }
aclError aclrtSetCurrentContext(aclrtContext context) {
    return context ? default_stream = uint64_t(context) - 1, ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
// That it waits for its default stream, as aclrtResetDevice does, is assumed.
aclError aclrtDestroyContext(aclrtContext context) {
    if (uint64_t(context) <= 1) return ACL_ERROR_INVALID_PARAM;
    if (default_stream == uint64_t(context) - 1) default_stream = 0;
    return destroy_stream(HERE, uint64_t(context) - 1);
}

aclError aclrtCreateStream(aclrtStream* stream) { return fetch(HERE, stream, {CREATE_STREAM}); }
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) {
    return fetch(HERE, stream, {CREATE_STREAM});
}
aclError aclrtSynchronizeStream(aclrtStream stream) { return call(HERE, {SYNCHRONIZE_STREAM, {handle_of(stream)}}); }
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t) {
    return call(HERE, {SYNCHRONIZE_STREAM, {handle_of(stream)}});
}
// A query always finds the work complete, and so orders it as a wait does.
aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
    return call(HERE, {SYNCHRONIZE_STREAM, {handle_of(stream)}}) ?: give(HERE, status, ACL_STREAM_STATUS_COMPLETE);
}
// After a fault the model goes on in either mode, to find more. The request only checks the stream.
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t) {
    return call(HERE, {CAPTURE_STATUS, {handle_of(stream)}});
}
aclError aclrtDestroyStream(aclrtStream stream) {
    return stream ? destroy_stream(HERE, uint64_t(stream)) : ACL_ERROR_INVALID_PARAM;
}
// It does not wait for the stream's work.
aclError aclrtDestroyStreamForce(aclrtStream stream) {
    return stream ? call(HERE, {DESTROY_STREAM, {uint64_t(stream)}}) : ACL_ERROR_INVALID_PARAM;
}

aclError aclrtCreateEvent(aclrtEvent* event) { return fetch(HERE, event, {CREATE_EVENT}); }
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return fetch(HERE, event, {CREATE_EVENT}); }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return fetch(HERE, event, {CREATE_EVENT}); }
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
    return call(HERE, {RECORD_EVENT, {uint64_t(event), handle_of(stream)}});
}
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
    return call(HERE, {WAIT_FOR_EVENT, {uint64_t(event), handle_of(stream)}});
}
aclError aclrtSynchronizeEvent(aclrtEvent event) { return call(HERE, {WAIT_FOR_EVENT, {uint64_t(event), THE_HOST}}); }
aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t) {
    return call(HERE, {WAIT_FOR_EVENT, {uint64_t(event), THE_HOST}});
}
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
    return call(HERE, {WAIT_FOR_EVENT, {uint64_t(event), THE_HOST}})
        ?: give(HERE, status, ACL_EVENT_RECORDED_STATUS_COMPLETE);
}
// The sum of the estimates of the launches between the two, in milliseconds.
aclError aclrtEventElapsedTime(float* time, aclrtEvent start, aclrtEvent end) {
    Reply reply;
    return call(HERE, {ELAPSED, {uint64_t(start), uint64_t(end)}}, reply)
        ?: give(HERE, time, (double(reply.values[0]) - double(reply.values[1])) / 1e6);
}
aclError aclrtDestroyEvent(aclrtEvent event) {
    return event ? call(HERE, {DESTROY_EVENT, {uint64_t(event)}}) : ACL_ERROR_INVALID_PARAM;
}

// The reference documents the sizes: whole blocks, and from aclrtMalloc one block more.
aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy) {
    return fetch(HERE, pointer, {ALLOCATE, {size, -size % BLOCK + BLOCK}});
}
aclError aclrtMallocAlign32(void** pointer, size_t size, aclrtMemMallocPolicy) {
    return fetch(HERE, pointer, {ALLOCATE, {size, -size % BLOCK}});
}
aclError aclrtFree(void* pointer) { return pointer ? call(HERE, {FREE, {uint64_t(pointer)}}) : ACL_ERROR_INVALID_PARAM; }

// That pinned memory comes as whole pages of zeros is assumed.
aclError aclrtMallocHost(void** pointer, size_t size) {
    if (give(HERE, pointer, 0ul)) return last_error;
    size += -size % getpagesize();
    void* pages = reserve(nullptr, size);
    if (pages == MAP_FAILED) return refuse(HERE, "cannot allocate that size");
    Reply reply;
    if (call(HERE, {PIN, {size, uint64_t(pages)}}, reply)) return munmap(pages, size), last_error;
    if (!map_pinned(pages, size, reply.values[0])) return refuse(HERE, "cannot allocate that size");
    return give(HERE, pointer, pages);
}
aclError aclrtFreeHost(void* pointer) {
    Reply reply;
    if (pointer && !call(HERE, {UNPIN, {uint64_t(pointer)}}, reply)) reserve(pointer, reply.values[0]);
    return reply.status ? last_error : ACL_SUCCESS;
}

aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind) {
    return copy(HERE, to, room, from, size, THE_HOST);
}
aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind, aclrtStream stream) {
    return copy(HERE, to, room, from, size, handle_of(stream));
}
aclError aclrtMemset(void* to, size_t room, int32_t value, size_t size) {
    return fill(HERE, to, room, value, size, THE_HOST);
}
aclError aclrtMemsetAsync(void* to, size_t room, int32_t value, size_t size, aclrtStream stream) {
    return fill(HERE, to, room, value, size, handle_of(stream));
}

// A hint to L2, which changes no result. An empty fill only checks the pointer.
aclError aclrtCmoAsync(void* at, size_t, aclrtCmoType, aclrtStream stream) {
    Reply reply;
    if (call(HERE, {FILL, {uint64_t(at), 0, 0, handle_of(stream)}}, reply)) return last_error;
    return reply.values[0] == WITHIN_HOST ? refuse(HERE, "this is not device memory") : ACL_SUCCESS;
}

// A kernel only hands this address to set_ffts_base_addr.
rtError_t rtGetC2cCtrlAddr(uint64_t* address, uint32_t* size) {
    join(HERE);
    if (!signal_area && fetch(HERE, &signal_area, {ALLOCATE, {BLOCK}})) return last_error;
    return give(HERE, address, signal_area) ?: give(HERE, size, BLOCK);
}
aclError aclrtGetHardwareSyncAddr(void** address) {
    uint32_t size;
    return rtGetC2cCtrlAddr(reinterpret_cast<uint64_t*>(address), &size);
}
rtError_t rtGetAiCoreCount(uint32_t* count) { return fetch(HERE, count, {CORES}); }

}  // extern "C"

#include "acl_compilation.h"
#include "acl_arguments.h"
#include "acl_graphs.h"
