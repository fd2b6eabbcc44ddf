// Streams and events.
#pragma once

namespace {

hipError_t create_stream(Caller caller, hipStream_t* stream, unsigned flags, int priority) {
    if (flags > hipStreamNonBlocking)
        return refuse(caller, "its flags are neither hipStreamDefault nor hipStreamNonBlocking");
    return fetch(caller, stream, {CREATE_STREAM, {flags, uint64_t(priority)}});
}

uint64_t handle_of(hipStream_t stream) {
    if (stream != hipStreamPerThread) return stream == hipStreamLegacy ? 0 : uint64_t(stream);
    static thread_local hipStream_t own;
    static thread_local pid_t made_by;
    if (made_by != getpid()) create_stream({"hipStreamPerThread", __builtin_return_address(0)}, &own, 0, 0);
    return made_by = getpid(), uint64_t(own);
}

hipError_t synchronize(Caller caller, hipStream_t stream) {
    return require_not_captured(caller, handle_of(stream)) ?: call(caller, {SYNCHRONIZE_STREAM, {handle_of(stream)}});
}
hipError_t await(Caller caller, hipEvent_t event) {
    return call(caller, {WAIT_FOR_EVENT, {uint64_t(event), THE_HOST}});
}
hipError_t record(Caller caller, hipEvent_t event, hipStream_t stream) {
    if (is_recorded_in_capture(uint64_t(event), handle_of(stream))) return hipSuccess;
    return call(caller, {RECORD_EVENT, {uint64_t(event), handle_of(stream)}});
}
hipError_t follow(Caller caller, hipStream_t stream, hipEvent_t event) {
    if (is_awaited_in_capture(uint64_t(event), handle_of(stream))) return hipSuccess;
    return call(caller, {WAIT_FOR_EVENT, {uint64_t(event), handle_of(stream)}});
}

// The function runs here and now, so the host must first wait for what it follows.
hipError_t before_callback(Caller caller, hipStream_t stream) {
    return require_not_captured(caller, handle_of(stream))
        ?: call(caller, {SYNCHRONIZE_STREAM, {handle_of(stream), true}});
}

hipError_t call_back(Caller caller, hipStream_t stream, hipHostFn_t function, void* data) {
    if (!function) return refuse(caller, "the function is null");
    const Request request = {HOST_FUNCTION, {uint64_t(function), uint64_t(data), 0, handle_of(stream)}};
    if (is_kept(caller, hipGraphNodeTypeHost, request)) return hipSuccess;
    return before_callback(caller, stream) ?: (function(data), hipSuccess);
}

}  // namespace

extern "C" {

hipError_t hipStreamCreate(hipStream_t* stream) { return create_stream(HERE, stream, 0, 0); }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
    return create_stream(HERE, stream, flags, 0);
}
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned flags, int priority) {
    return create_stream(HERE, stream, flags, (priority > 0) - (priority < 0));
}
hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 1;
    if (greatest) *greatest = -1;
    return hipSuccess;
}
hipError_t hipStreamGetFlags(hipStream_t stream, unsigned* flags) {
    return fetch(HERE, flags, {STREAM_SETTINGS, {handle_of(stream), 0}});
}
hipError_t hipStreamGetPriority(hipStream_t stream, int* priority) {
    return fetch(HERE, priority, {STREAM_SETTINGS, {handle_of(stream), 1}});
}
hipError_t hipStreamGetDevice(hipStream_t stream, hipDevice_t* device) {
    return call(HERE, {STREAM_SETTINGS, {handle_of(stream)}}) ?: give(HERE, device, 0);
}
hipError_t hipStreamDestroy(hipStream_t stream) { return call(HERE, {DESTROY_STREAM, {uint64_t(stream)}}); }
hipError_t hipStreamSynchronize(hipStream_t stream) { return synchronize(HERE, stream); }
// A query always finds the work complete, and so orders it as a wait does.
hipError_t hipStreamQuery(hipStream_t stream) { return synchronize(HERE, stream); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) { return follow(HERE, stream, event); }
hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void* data, unsigned) {
    return before_callback(HERE, stream) ?: (callback(stream, hipSuccess, data), hipSuccess);
}
hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void* data) {
    return call_back(HERE, stream, function, data);
}
hipError_t hipDeviceSynchronize() { return call(HERE, {SYNCHRONIZE_DEVICE}); }

hipError_t hipEventCreate(hipEvent_t* event) { return fetch(HERE, event, {CREATE_EVENT}); }
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return fetch(HERE, event, {CREATE_EVENT}); }
hipError_t hipEventDestroy(hipEvent_t event) { return call(HERE, {DESTROY_EVENT, {uint64_t(event)}}); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return record(HERE, event, stream); }
hipError_t hipEventRecordWithFlags(hipEvent_t event, hipStream_t stream, unsigned flags) {
    return flags ? unmodelled(HERE, "hipEventRecordExternal") : record(HERE, event, stream);
}
hipError_t hipEventSynchronize(hipEvent_t event) { return await(HERE, event); }
hipError_t hipEventQuery(hipEvent_t event) { return await(HERE, event); }
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
    int64_t nanoseconds;
    return fetch(HERE, &nanoseconds, {ELAPSED, {uint64_t(start), uint64_t(stop)}})
               ?: give(HERE, milliseconds, nanoseconds / 1e6);
}

}  // extern "C"
