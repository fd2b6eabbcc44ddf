// Launches, and what a program may ask about a kernel.
#pragma once

namespace {

// It goes before a launch's arguments.
struct Shape {
    dim3 grid, block;
    uint64_t shared, stack;
};

size_t limits[] = {1024, 1 << 20, 8 << 20};  // By hipLimit_t.

// The arguments of a launch may themselves launch, so these form a stack.
thread_local struct Configuration {
    dim3 grid, block;
    size_t shared;
    hipStream_t stream;
    Configuration* next;
}* configurations;

// The reply says what the kernels printed, and what they stored in registered memory.
hipError_t run(Caller caller, Request request) {
    enum Kind : uint64_t { STANDARD_OUTPUT, STANDARD_ERROR, STORE };
    struct Effect { uint64_t kind, address, size; };
    fflush(nullptr);  // Findings then appear among the program's own output, in order.
    if (const Lock lock; registered)
        for (Registered* each = registered; each; each = each->next)
            if (each->by == getpid()) finish_copy(TO_ARENA, each->offset, nullptr, each->start, each->size);
    Reply reply;
    const hipError_t error = call(caller, request, reply);
    for (size_t at = 0; at < reply.size;) {
        const auto [kind, address, size] = read_at<Effect>(reply.data, at);
        const char* bytes = reply.data + at + sizeof(Effect);
        if (kind == STORE) memcpy(reinterpret_cast<void*>(address), bytes, size);
        else fwrite(bytes, 1, size, kind == STANDARD_ERROR ? stderr : stdout);
        at += sizeof(Effect) + size;
    }
    if (reply.size) fflush(stdout);
    return error;
}

hipError_t launch(Caller caller, hipFunction_t function, dim3 grid, dim3 block, size_t shared, hipStream_t stream,
                  void** arguments, void** extra = nullptr, bool cooperative = false) {
    if (!function) return refuse(caller, "the function is null", hipErrorInvalidHandle);
    if (arguments && extra) return refuse(caller, "it has both kernelParams and extra");
    if (function->count && !arguments && !extra)
        return refuse(caller, "the kernel takes arguments, and there are none");
    const void* packed = nullptr;
    size_t size = function->kernarg_size;
    for (; extra && *extra && *extra != HIP_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == HIP_LAUNCH_PARAM_BUFFER_POINTER) packed = extra[1];
        // Many programs point to an int here.
        else if (*extra == HIP_LAUNCH_PARAM_BUFFER_SIZE && *(uint32_t*)extra[1] < size) size = *(uint32_t*)extra[1];
    }
    if (extra && size && !packed) return refuse(caller, "extra has no HIP_LAUNCH_PARAM_BUFFER_POINTER");
    char* data = static_cast<char*>(calloc(1, sizeof(Shape) + size));
    *reinterpret_cast<Shape*>(data) = {grid, block, shared, limits[hipLimitStackSize]};
    if (packed) memcpy(data + sizeof(Shape), packed, size);
    for (uint32_t i = 0; arguments && i < function->count; ++i)
        memcpy(data + sizeof(Shape) + function->arguments[i].offset, arguments[i], function->arguments[i].size);
    const Request request = {LAUNCH, {function->handle, cooperative, 0, handle_of(stream)}, data, sizeof(Shape) + size};
    const hipError_t error = is_kept(caller, hipGraphNodeTypeKernel, request) ? hipSuccess : run(caller, request);
    return free(data), error;
}

template <class Launch>
hipError_t between(Caller caller, hipEvent_t start, hipEvent_t stop, hipStream_t stream, Launch launch) {
    return (start ? record(caller, start, stream) : hipSuccess) ?: launch()
        ?: stop ? record(caller, stop, stream) : hipSuccess;
}

// With `best`, the block is a limit, and the results are the size that fills the device and the blocks that it takes.
hipError_t occupancy(Caller caller, hipFunction_t function, int block, size_t shared, int* blocks,
                     int* best = nullptr) {
    if (!function || (!best && block <= 0))
        return refuse(caller, "the function is null, or the block's size is not positive");
    Reply reply;
    const uint64_t items = block > 0 ? block : 0;
    return call(caller, {OCCUPANCY, {function->handle, items, shared, best != nullptr}}, reply)
        ?: give(caller, blocks, reply.values[0]) ?: best ? give(caller, best, reply.values[1]) : hipSuccess;
}

}  // namespace

extern "C" {

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) {
    return push(configurations, {grid, block, shared, stream}), hipSuccess;
}
hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t* stream) {
    Configuration* top = configurations;
    if (!top) return fail(hipErrorMissingConfiguration);
    *grid = top->grid, *block = top->block, *shared = top->shared, *stream = top->stream, configurations = top->next;
    return free(top), hipSuccess;
}

hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                           hipStream_t stream) {
    hipFunction_t function;
    return function_of(HERE, &function, kernel) ?: launch(HERE, function, grid, block, shared, stream, arguments);
}
hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, unsigned shared,
                                      hipStream_t stream) {
    hipFunction_t function;
    return function_of(HERE, &function, kernel)
               ?: launch(HERE, function, grid, block, shared, stream, arguments, nullptr, true);
}
hipError_t hipExtLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                              hipStream_t stream, hipEvent_t start, hipEvent_t stop, int) {
    const Caller caller = HERE;
    hipFunction_t function;
    return function_of(caller, &function, kernel) ?: between(caller, start, stop, stream, [&] {
        return launch(caller, function, grid, block, shared, stream, arguments);
    });
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared, hipStream_t stream,
                                 void** arguments, void** extra) {
    return launch(HERE, function, {x, y, z}, {block_x, block_y, block_z}, shared, stream, arguments, extra);
}
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z,
                                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                            hipStream_t stream, void** arguments) {
    return launch(HERE, function, {x, y, z}, {block_x, block_y, block_z}, shared, stream, arguments, nullptr, true);
}
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                                    unsigned block_y, unsigned block_z, size_t shared, hipStream_t stream,
                                    void** arguments, void** extra, hipEvent_t start, hipEvent_t stop, unsigned) {
    const Caller caller = HERE;
    if (!block_x || !block_y || !block_z)
        return refuse(caller, "a size of the block is 0", hipErrorInvalidConfiguration);
    if (x % block_x || y % block_y || z % block_z)
        return unmodelled(caller, "a grid that is no whole number of blocks");
    const dim3 grid = {x / block_x, y / block_y, z / block_z}, block = {block_x, block_y, block_z};
    return between(caller, start, stop, stream,
                   [&] { return launch(caller, function, grid, block, shared, stream, arguments, extra); });
}
// Its C++ name, which older releases export.
CHIPLESS_EXPORT __attribute__((alias("hipExtModuleLaunchKernel"))) void
_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j();

hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, const void* kernel) {
    hipFunction_t function;
    if (give(HERE, attributes, hipFuncAttributes{}) ?: function_of(HERE, &function, kernel)) return last_error;
    attributes->maxThreadsPerBlock = function->largest_block, attributes->numRegs = function->registers;
    attributes->sharedSizeBytes = function->lds, attributes->localSizeBytes = function->scratch;
    attributes->maxDynamicSharedSizeBytes = function->most_dynamic_lds;
    return hipSuccess;
}
hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute, hipFunction_t function) {
    if (!function) return refuse(HERE, "the function is null", hipErrorInvalidHandle);
    switch (attribute) {
        case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return give(HERE, value, function->largest_block);
        case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return give(HERE, value, function->lds);
        case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return give(HERE, value, function->scratch);
        case HIP_FUNC_ATTRIBUTE_NUM_REGS: return give(HERE, value, function->registers);
        case HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return give(HERE, value, function->most_dynamic_lds);
        default: return unmodelled(HERE, "this attribute");
    }
}
// A kernel may use all the LDS without asking, and these chips have no split between it and the cache.
hipError_t hipFuncSetAttribute(const void* kernel, hipFuncAttribute attribute, int value) {
    hipFunction_t function = nullptr;
    if (Lock(), find(kernels, kernel)) function_of(HERE, &function, kernel);
    const bool too_much = function && attribute == hipFuncAttributeMaxDynamicSharedMemorySize &&
                          unsigned(value) > function->most_dynamic_lds;
    return too_much ? fail(hipErrorInvalidValue) : hipSuccess;
}
hipError_t hipFuncSetCacheConfig(const void*, hipFuncCache_t) { return hipSuccess; }
hipError_t hipFuncSetSharedMemConfig(const void*, hipSharedMemConfig) { return hipSuccess; }
hipError_t hipDeviceSetCacheConfig(hipFuncCache_t) { return hipSuccess; }
hipError_t hipDeviceSetSharedMemConfig(hipSharedMemConfig) { return hipSuccess; }

hipError_t hipDeviceSetLimit(hipLimit_t limit, size_t value) {
    return unsigned(limit) > hipLimitMallocHeapSize ? fail(hipErrorUnsupportedLimit)
                                                    : give(HERE, limits + limit, value);
}
hipError_t hipDeviceGetLimit(size_t* value, hipLimit_t limit) {
    return unsigned(limit) > hipLimitMallocHeapSize ? fail(hipErrorUnsupportedLimit) : give(HERE, value, limits[limit]);
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int block, size_t shared) {
    hipFunction_t function;
    return function_of(HERE, &function, kernel) ?: occupancy(HERE, function, block, shared, blocks);
}
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int block,
                                                                 size_t shared, unsigned) {
    return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, block, shared);
}
hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* kernel, size_t shared, int limit) {
    hipFunction_t function;
    return give(HERE, block, 0) ?: function_of(HERE, &function, kernel)
        ?: occupancy(HERE, function, limit, shared, grid, block);
}
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, hipFunction_t function, int block,
                                                              size_t shared) {
    return occupancy(HERE, function, block, shared, blocks);
}
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int* grid, int* block, hipFunction_t function, size_t shared,
                                                   int limit) {
    return give(HERE, block, 0) ?: occupancy(HERE, function, limit, shared, grid, block);
}

}  // extern "C"
