// Allocating, copying and filling. The addresses decide a copy's direction, as in ROCm, and a wrong kind only warns.
#pragma once

namespace {

constexpr size_t PITCH_ALIGNMENT = 256;
const auto THE_POOL = reinterpret_cast<hipMemPool_t>(1);

// The device has a copy of memory that the program has registered, which each launch brings up to date.
struct Registered {
    void* start;
    size_t size;
    uint64_t offset;
    pid_t by;
    Registered* next;
}* registered;

struct Located {
    enum Kind : uint64_t { PAGEABLE, HOST, DEVICE, MANAGED } kind;
    char* start;
    size_t size;
};

Located locate(Caller caller, const void* pointer) {
    Reply reply;
    return call(caller, {LOCATE, {uint64_t(pointer)}}, reply) ? Located{} : *reinterpret_cast<Located*>(reply.data);
}

hipError_t allocate(Caller caller, void** pointer, size_t size) {
    return size ? fetch(caller, pointer, {ALLOCATE, {size}}) : give(caller, pointer, nullptr);
}

hipError_t allocate_rows(Caller caller, void** pointer, size_t* pitch, size_t width, size_t rows) {
    size_t size;
    width += -width % PITCH_ALIGNMENT;
    if (__builtin_mul_overflow(width, rows, &size)) return fail(hipErrorOutOfMemory);
    return give(caller, pitch, width) ?: allocate(caller, pointer, size);
}

hipError_t pin(Caller caller, void** pointer, size_t size, bool managed) {
    if (const hipError_t error = give(caller, pointer, nullptr); error || !size) return error;
    void* pages = reserve(nullptr, size);
    if (pages == MAP_FAILED) return fail(hipErrorOutOfMemory);
    Reply reply;
    if (call(caller, {PIN, {size, uint64_t(pages), managed}}, reply)) return munmap(pages, size), last_error;
    return map_pinned(pages, size, reply.values[0]) ? give(caller, pointer, pages) : fail(hipErrorOutOfMemory);
}

// ROCm lets each of the calls free either kind of memory.
hipError_t release(Caller caller, void* pointer, uint64_t stream) {
    if (is_captured(stream)) return unmodelled(caller, "a graph's own memory");
    Reply reply;
    if (pointer && call(caller, {FREE, {uint64_t(pointer), 0, 0, stream}}, reply)) return last_error;
    if (reply.values[0]) reserve(pointer, reply.values[0]);
    return hipSuccess;
}

// The null stream, for a call that takes none. The calls whose names end in _spt change it.
thread_local hipStream_t null_stream;
uint64_t awaited() { return handle_of(null_stream) | AWAITED; }

hipError_t copy(Caller caller, Request request) {
    const auto [to, from, size, stream] = request.numbers;
    if (!size || is_kept(caller, hipGraphNodeTypeMemcpy, request)) return hipSuccess;
    Reply reply;
    if (require_not_captured(caller, stream ^ AWAITED) ?: call(caller, request, reply)) return last_error;
    if (finish_copy(reply.values[0], reply.values[1], (void*)to, (const void*)from, size)) return hipSuccess;
    return refuse(caller, "its host side is not host memory, or is too short");
}

hipError_t copy(Caller caller, void* to, const void* from, size_t size, uint64_t stream, int kind = hipMemcpyDefault) {
    return copy(caller, {COPY, {uint64_t(to), uint64_t(from), size, stream}, &kind, sizeof kind});
}

template <class T> hipError_t fill(Caller caller, void* to, T value, size_t count, uint64_t stream) {
    const Request request = {FILL_PATTERN, {uint64_t(to), count, 0, stream}, &value, sizeof value};
    if (!count || is_kept(caller, hipGraphNodeTypeMemset, request)) return hipSuccess;
    return require_not_captured(caller, stream ^ AWAITED) ?: call(caller, request);
}

// A box within pitched memory.
struct Box {
    hipPitchedPtr whole;
    hipPos corner;

    char* row(size_t y, size_t z) const {
        return static_cast<char*>(whole.ptr) + ((corner.z + z) * whole.ysize + corner.y + y) * whole.pitch + corner.x;
    }
};
Box plane(const void* start, size_t pitch, size_t height) {
    return {{const_cast<void*>(start), pitch, pitch, height}, {}};
}

template <class Action> hipError_t by_rows(Caller caller, Box to, Box from, hipExtent extent, Action act) {
    if (extent.width > to.whole.pitch || extent.width > from.whole.pitch)
        return refuse(caller, "the width is more than a pitch. Both count bytes", hipErrorInvalidPitchValue);
    const size_t together = extent.width == to.whole.pitch && extent.width == from.whole.pitch ? extent.height : 1;
    for (size_t z = 0; z < extent.depth; ++z)
        for (size_t y = 0; y < extent.height; y += together)
            if (act(to.row(y, z), from.row(y, z), extent.width * together)) return last_error;
    return hipSuccess;
}

hipError_t copy_box(Caller caller, Box to, Box from, hipExtent extent, uint64_t stream) {
    return by_rows(caller, to, from, extent,
                   [&](char* a, char* b, size_t size) { return copy(caller, a, b, size, stream); });
}

hipError_t copy_box(Caller caller, const hipMemcpy3DParms* what, uint64_t stream) {
    if (!what) return refuse(caller, "the pointer to its parameters is null");
    if (what->srcArray || what->dstArray) return unmodelled(caller, "a copy of a texture's array");
    return copy_box(caller, {what->dstPtr, what->dstPos}, {what->srcPtr, what->srcPos}, what->extent, stream);
}

hipError_t fill_box(Caller caller, Box to, char byte, hipExtent extent, uint64_t stream) {
    return by_rows(caller, to, to, extent,
                   [&](char* row, char*, size_t size) { return fill(caller, row, byte, size, stream); });
}

// For a hint, which changes no result.
hipError_t require_known(Caller caller, const void* pointer, int device) {
    if (locate(caller, pointer).kind == Located::PAGEABLE) return fail(hipErrorInvalidValue);
    return device == hipCpuDeviceId ? hipSuccess : device_zero(caller, device);
}

}  // namespace

extern "C" {

hipError_t hipMalloc(void** pointer, size_t size) { return allocate(HERE, pointer, size); }
hipError_t hipExtMallocWithFlags(void** pointer, size_t size, unsigned) { return allocate(HERE, pointer, size); }
hipError_t hipMallocAsync(void** pointer, size_t size, hipStream_t) { return allocate(HERE, pointer, size); }
hipError_t hipMallocFromPoolAsync(void** pointer, size_t size, hipMemPool_t, hipStream_t) {
    return allocate(HERE, pointer, size);
}
hipError_t hipMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
    return allocate_rows(HERE, pointer, pitch, width, height);
}
hipError_t hipMemAllocPitch(void** pointer, size_t* pitch, size_t width, size_t height, unsigned) {
    return allocate_rows(HERE, pointer, pitch, width, height);
}
hipError_t hipMalloc3D(hipPitchedPtr* made, hipExtent extent) {
    return give(HERE, made, hipPitchedPtr{nullptr, 0, extent.width, extent.height})
        ?: allocate_rows(HERE, &made->ptr, &made->pitch, extent.width, extent.height * extent.depth);
}
hipError_t hipMallocManaged(void** pointer, size_t size, unsigned) { return pin(HERE, pointer, size, true); }
hipError_t hipHostMalloc(void** pointer, size_t size, unsigned) { return pin(HERE, pointer, size, false); }
hipError_t hipHostAlloc(void** pointer, size_t size, unsigned) { return pin(HERE, pointer, size, false); }
hipError_t hipMallocHost(void** pointer, size_t size) { return pin(HERE, pointer, size, false); }
hipError_t hipMemAllocHost(void** pointer, size_t size) { return pin(HERE, pointer, size, false); }
hipError_t hipFree(void* pointer) { return release(HERE, pointer, THE_HOST); }
hipError_t hipHostFree(void* pointer) { return release(HERE, pointer, THE_HOST); }
hipError_t hipFreeHost(void* pointer) { return release(HERE, pointer, THE_HOST); }
hipError_t hipFreeAsync(void* pointer, hipStream_t stream) { return release(HERE, pointer, handle_of(stream)); }

hipError_t hipHostRegister(void* start, size_t size, unsigned) {
    uint64_t offset;
    if (fetch(HERE, &offset, {REGISTER, {uint64_t(start), size}})) return last_error;
    return Lock(), push(registered, {start, size, offset, getpid()}), hipSuccess;
}
hipError_t hipHostUnregister(void* start) {
    Lock(), remove_from(registered, [&](Registered& each) { return each.start == start; });
    return call(HERE, {UNREGISTER, {uint64_t(start)}});
}
hipError_t hipHostGetDevicePointer(void** pointer, void* host, unsigned) {
    if (locate(HERE, host).kind == Located::PAGEABLE)
        return refuse(HERE, "this memory is neither pinned nor registered");
    return give(HERE, pointer, host);
}

// The pool's settings say only when freed memory goes back to the system.
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t* pool, int device) {
    return device_zero(HERE, device) ?: give(HERE, pool, THE_POOL);
}
hipError_t hipDeviceGetMemPool(hipMemPool_t* pool, int device) {
    return device_zero(HERE, device) ?: give(HERE, pool, THE_POOL);
}
hipError_t hipMemPoolSetAttribute(hipMemPool_t, hipMemPoolAttr, void*) { return hipSuccess; }
hipError_t hipMemPoolTrimTo(hipMemPool_t, size_t) { return hipSuccess; }
hipError_t hipMemAdvise(const void* pointer, size_t, hipMemoryAdvise, int device) {
    return require_known(HERE, pointer, device);
}
hipError_t hipMemPrefetchAsync(const void* pointer, size_t, int device, hipStream_t) {
    return require_known(HERE, pointer, device);
}
hipError_t hipStreamAttachMemAsync(hipStream_t, void* pointer, size_t, unsigned) {
    return require_known(HERE, pointer, 0);
}
hipError_t hipMemPtrGetInfo(void* pointer, size_t* size) {
    return require_known(HERE, pointer, 0) ?: give(HERE, size, locate(HERE, pointer).size);
}
hipError_t hipMemGetAddressRange(hipDeviceptr_t* start, size_t* size, hipDeviceptr_t pointer) {
    const Located found = locate(HERE, pointer);
    if (found.kind == Located::PAGEABLE) return fail(hipErrorNotFound);
    if (start) *start = found.start;
    if (size) *size = found.size;
    return hipSuccess;
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
    return copy(HERE, to, from, size, awaited(), kind);
}
hipError_t hipMemcpyHtoD(void* to, const void* from, size_t size) { return copy(HERE, to, from, size, awaited()); }
hipError_t hipMemcpyDtoH(void* to, void* from, size_t size) { return copy(HERE, to, from, size, awaited()); }
hipError_t hipMemcpyDtoD(void* to, void* from, size_t size) { return copy(HERE, to, from, size, awaited()); }
hipError_t hipMemcpyWithStream(void* to, const void* from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
    return copy(HERE, to, from, size, handle_of(stream) | AWAITED, kind);
}
hipError_t hipMemcpyAsync(void* to, const void* from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
    return copy(HERE, to, from, size, handle_of(stream), kind);
}
hipError_t hipMemcpyHtoDAsync(void* to, const void* from, size_t size, hipStream_t stream) {
    return copy(HERE, to, from, size, handle_of(stream));
}
hipError_t hipMemcpyDtoHAsync(void* to, void* from, size_t size, hipStream_t stream) {
    return copy(HERE, to, from, size, handle_of(stream));
}
hipError_t hipMemcpyDtoDAsync(void* to, void* from, size_t size, hipStream_t stream) {
    return copy(HERE, to, from, size, handle_of(stream));
}
hipError_t hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t size) {
    return device_zero(HERE, to_device | from_device) ?: copy(HERE, to, from, size, awaited());
}
hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t size,
                              hipStream_t stream) {
    return device_zero(HERE, to_device | from_device) ?: copy(HERE, to, from, size, handle_of(stream));
}
hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind) {
    return copy_box(HERE, plane(to, to_pitch, height), plane(from, from_pitch, height), {width, height, 1}, awaited());
}
hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind, hipStream_t stream) {
    return copy_box(HERE, plane(to, to_pitch, height), plane(from, from_pitch, height), {width, height, 1},
                    handle_of(stream));
}
hipError_t hipMemcpy3D(const hipMemcpy3DParms* what) { return copy_box(HERE, what, awaited()); }
hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* what, hipStream_t stream) {
    return copy_box(HERE, what, handle_of(stream));
}

hipError_t hipMemset(void* to, int byte, size_t size) { return fill(HERE, to, char(byte), size, awaited()); }
hipError_t hipMemsetAsync(void* to, int byte, size_t size, hipStream_t stream) {
    return fill(HERE, to, char(byte), size, handle_of(stream));
}
#define CHIPLESS_FILL(name, T) \
    hipError_t name(void* to, T value, size_t count) { return fill(HERE, to, value, count, awaited()); } \
    hipError_t name##Async(void* to, T value, size_t count, hipStream_t stream) { \
        return fill(HERE, to, value, count, handle_of(stream)); \
    }
CHIPLESS_FILL(hipMemsetD8, unsigned char)
CHIPLESS_FILL(hipMemsetD16, unsigned short)
CHIPLESS_FILL(hipMemsetD32, int)
hipError_t hipMemset2D(void* to, size_t pitch, int byte, size_t width, size_t height) {
    return fill_box(HERE, plane(to, pitch, height), byte, {width, height, 1}, awaited());
}
hipError_t hipMemset2DAsync(void* to, size_t pitch, int byte, size_t width, size_t height, hipStream_t stream) {
    return fill_box(HERE, plane(to, pitch, height), byte, {width, height, 1}, handle_of(stream));
}
hipError_t hipMemset3D(hipPitchedPtr to, int byte, hipExtent extent) {
    return fill_box(HERE, {to, {}}, byte, extent, awaited());
}
hipError_t hipMemset3DAsync(hipPitchedPtr to, int byte, hipExtent extent, hipStream_t stream) {
    return fill_box(HERE, {to, {}}, byte, extent, handle_of(stream));
}

}  // extern "C"
