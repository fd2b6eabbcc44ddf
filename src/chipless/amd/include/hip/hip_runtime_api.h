// The host's side of HIP, which host/hip/ implements. Values and layouts are those of ROCm 6 and 7.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "hip_version.h"
#include "parts/keywords.h"
// Each builds on those before it.
#include "parts/api_types.h"
#include "parts/texture_types.h"

#ifdef __cplusplus
#define CHIPLESS_DEFAULT(value) = value
extern "C" {
#else
#define CHIPLESS_DEFAULT(value)
#endif
#define CHIPLESS_ON_STREAM hipStream_t stream CHIPLESS_DEFAULT(0)

#define hipGetDeviceProperties hipGetDevicePropertiesR0600
#ifdef HIP_API_PER_THREAD_DEFAULT_STREAM
#include "parts/per_thread_stream.h"
#endif

// A finding names the line of a call, so the compiler must not join two calls into one.
#ifdef __clang__
#pragma clang attribute push(__attribute__((nomerge)), apply_to = function)
#endif

const char* hipGetErrorName(hipError_t);
const char* hipGetErrorString(hipError_t);
hipError_t hipDrvGetErrorName(hipError_t, const char**);
hipError_t hipDrvGetErrorString(hipError_t, const char**);
hipError_t hipGetLastError(void);
hipError_t hipExtGetLastError(void);
hipError_t hipPeekAtLastError(void);

hipError_t hipInit(unsigned flags);
hipError_t hipDriverGetVersion(int*);
hipError_t hipRuntimeGetVersion(int*);
hipError_t hipGetDeviceCount(int*);
hipError_t hipGetDevice(int*);
hipError_t hipSetDevice(int);
hipError_t hipDeviceGet(hipDevice_t*, int ordinal);
hipError_t hipGetDeviceProperties(hipDeviceProp_t*, int device);
hipError_t hipDeviceGetAttribute(int*, hipDeviceAttribute_t, int device);
hipError_t hipDeviceGetName(char*, int room, hipDevice_t);
hipError_t hipDeviceGetUuid(hipUUID*, hipDevice_t);
hipError_t hipDeviceGetPCIBusId(char*, int room, int device);
hipError_t hipDeviceComputeCapability(int* major, int* minor, hipDevice_t);
hipError_t hipDeviceTotalMem(size_t*, hipDevice_t);
hipError_t hipDeviceCanAccessPeer(int*, int device, int peer);
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags);
hipError_t hipDeviceDisablePeerAccess(int peer);
hipError_t hipDeviceSynchronize(void);
hipError_t hipDeviceReset(void);
hipError_t hipSetDeviceFlags(unsigned);
hipError_t hipGetDeviceFlags(unsigned*);
hipError_t hipDeviceSetLimit(hipLimit_t, size_t);
hipError_t hipDeviceGetLimit(size_t*, hipLimit_t);
hipError_t hipDeviceSetCacheConfig(hipFuncCache_t);
hipError_t hipDeviceSetSharedMemConfig(hipSharedMemConfig);
hipError_t hipCtxCreate(hipCtx_t*, unsigned flags, hipDevice_t);
hipError_t hipCtxDestroy(hipCtx_t);
hipError_t hipCtxGetCurrent(hipCtx_t*);
hipError_t hipCtxSetCurrent(hipCtx_t);
hipError_t hipCtxPushCurrent(hipCtx_t);
hipError_t hipCtxPopCurrent(hipCtx_t*);
hipError_t hipCtxGetDevice(hipDevice_t*);
hipError_t hipDevicePrimaryCtxRetain(hipCtx_t*, hipDevice_t);
hipError_t hipDevicePrimaryCtxRelease(hipDevice_t);

hipError_t hipStreamCreate(hipStream_t*);
hipError_t hipStreamCreateWithFlags(hipStream_t*, unsigned flags);
hipError_t hipStreamCreateWithPriority(hipStream_t*, unsigned flags, int priority);
hipError_t hipDeviceGetStreamPriorityRange(int* least, int* greatest);
hipError_t hipStreamGetFlags(hipStream_t, unsigned*);
hipError_t hipStreamGetPriority(hipStream_t, int*);
hipError_t hipStreamGetDevice(hipStream_t, hipDevice_t*);
hipError_t hipStreamDestroy(hipStream_t);
hipError_t hipStreamSynchronize(hipStream_t);
hipError_t hipStreamQuery(hipStream_t);
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned flags CHIPLESS_DEFAULT(0));
hipError_t hipStreamAddCallback(hipStream_t, hipStreamCallback_t, void* data, unsigned flags);
hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t, void* data);
hipError_t hipEventCreate(hipEvent_t*);
hipError_t hipEventCreateWithFlags(hipEvent_t*, unsigned flags);
hipError_t hipEventDestroy(hipEvent_t);
hipError_t hipEventRecord(hipEvent_t, CHIPLESS_ON_STREAM);
hipError_t hipEventRecordWithFlags(hipEvent_t, CHIPLESS_ON_STREAM, unsigned flags CHIPLESS_DEFAULT(0));
hipError_t hipEventSynchronize(hipEvent_t);
hipError_t hipEventQuery(hipEvent_t);
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop);

hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t*);
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus*);
hipError_t hipGraphInstantiate(hipGraphExec_t*, hipGraph_t, hipGraphNode_t* failed, char* log, size_t room);
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t*, hipGraph_t, unsigned long long flags);
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t);
hipError_t hipGraphDestroy(hipGraph_t);
hipError_t hipGraphExecDestroy(hipGraphExec_t);
hipError_t hipStreamGetCaptureInfo(hipStream_t, hipStreamCaptureStatus*, unsigned long long* number);
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode*);
hipError_t hipGraphCreate(hipGraph_t*, unsigned flags);
hipError_t hipGraphUpload(hipGraphExec_t, hipStream_t);
hipError_t hipGraphExecUpdate(hipGraphExec_t, hipGraph_t, hipGraphNode_t* failed, hipGraphExecUpdateResult*);
hipError_t hipGraphAddDependencies(hipGraph_t, const hipGraphNode_t* from, const hipGraphNode_t* to, size_t count);
hipError_t hipGraphRemoveDependencies(hipGraph_t, const hipGraphNode_t* from, const hipGraphNode_t* to, size_t count);
hipError_t hipGraphGetNodes(hipGraph_t, hipGraphNode_t*, size_t* count);
hipError_t hipGraphGetRootNodes(hipGraph_t, hipGraphNode_t*, size_t* count);
hipError_t hipGraphNodeGetType(hipGraphNode_t, hipGraphNodeType*);
hipError_t hipGraphNodeSetEnabled(hipGraphExec_t, hipGraphNode_t, unsigned enabled);
#define CHIPLESS_NEW_NODE hipGraphNode_t*, hipGraph_t, const hipGraphNode_t* dependencies, size_t count
hipError_t hipGraphAddEmptyNode(CHIPLESS_NEW_NODE);
hipError_t hipGraphAddChildGraphNode(CHIPLESS_NEW_NODE, hipGraph_t child);
hipError_t hipGraphAddEventRecordNode(CHIPLESS_NEW_NODE, hipEvent_t);
hipError_t hipGraphAddEventWaitNode(CHIPLESS_NEW_NODE, hipEvent_t);
#define CHIPLESS_NODE(type, form, ...)                                           \
    hipError_t hipGraphAdd##type##Node##form(CHIPLESS_NEW_NODE, __VA_ARGS__);    \
    hipError_t hipGraph##type##NodeSetParams##form(hipGraphNode_t, __VA_ARGS__); \
    hipError_t hipGraphExec##type##NodeSetParams##form(hipGraphExec_t, hipGraphNode_t, __VA_ARGS__);
CHIPLESS_NODE(Kernel, , const hipKernelNodeParams*)
CHIPLESS_NODE(Memset, , const hipMemsetParams*)
CHIPLESS_NODE(Host, , const hipHostNodeParams*)
CHIPLESS_NODE(Memcpy, , const hipMemcpy3DParms*)
CHIPLESS_NODE(Memcpy, 1D, void* to, const void* from, size_t, hipMemcpyKind)
CHIPLESS_NODE(Memcpy, ToSymbol, const void* symbol, const void* from, size_t, size_t offset, hipMemcpyKind)
CHIPLESS_NODE(Memcpy, FromSymbol, void* to, const void* symbol, size_t, size_t offset, hipMemcpyKind)

hipError_t hipMalloc(void**, size_t);
hipError_t hipExtMallocWithFlags(void**, size_t, unsigned flags);
hipError_t hipMallocAsync(void**, size_t, hipStream_t);
hipError_t hipMallocFromPoolAsync(void**, size_t, hipMemPool_t, hipStream_t);
hipError_t hipMallocPitch(void**, size_t* pitch, size_t width, size_t height);
hipError_t hipMemAllocPitch(hipDeviceptr_t*, size_t* pitch, size_t width, size_t height, unsigned element_size);
hipError_t hipMalloc3D(hipPitchedPtr*, hipExtent);
hipError_t hipMallocManaged(void**, size_t, unsigned flags CHIPLESS_DEFAULT(hipMemAttachGlobal));
hipError_t hipHostMalloc(void**, size_t, unsigned flags CHIPLESS_DEFAULT(0));
hipError_t hipHostAlloc(void**, size_t, unsigned flags CHIPLESS_DEFAULT(0));
hipError_t hipMallocHost(void**, size_t);
hipError_t hipMemAllocHost(void**, size_t);
hipError_t hipHostRegister(void*, size_t, unsigned flags);
hipError_t hipHostUnregister(void*);
hipError_t hipHostGetDevicePointer(void**, void* host, unsigned flags);
hipError_t hipFree(void*);
hipError_t hipFreeAsync(void*, hipStream_t);
hipError_t hipHostFree(void*);
hipError_t hipFreeHost(void*);
hipError_t hipDeviceGetDefaultMemPool(hipMemPool_t*, int device);
hipError_t hipDeviceGetMemPool(hipMemPool_t*, int device);
hipError_t hipMemPoolSetAttribute(hipMemPool_t, hipMemPoolAttr, void* value);
hipError_t hipMemPoolTrimTo(hipMemPool_t, size_t);
hipError_t hipMemGetInfo(size_t* free, size_t* total);
hipError_t hipMemGetAddressRange(hipDeviceptr_t* start, size_t* size, hipDeviceptr_t);
hipError_t hipMemPtrGetInfo(void*, size_t* size);
hipError_t hipStreamAttachMemAsync(hipStream_t, void*, size_t size CHIPLESS_DEFAULT(0),
                                   unsigned flags CHIPLESS_DEFAULT(hipMemAttachSingle));
hipError_t hipPointerGetAttributes(hipPointerAttribute_t*, const void*);
hipError_t hipMemAdvise(const void*, size_t, hipMemoryAdvise, int device);
hipError_t hipMemPrefetchAsync(const void*, size_t, int device, CHIPLESS_ON_STREAM);

hipError_t hipMemcpy(void* to, const void* from, size_t, hipMemcpyKind);
hipError_t hipMemcpyAsync(void* to, const void* from, size_t, hipMemcpyKind, CHIPLESS_ON_STREAM);
hipError_t hipMemcpyWithStream(void* to, const void* from, size_t, hipMemcpyKind, hipStream_t);
hipError_t hipMemcpyHtoD(hipDeviceptr_t to, const void* from, size_t);
hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t);
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t);
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void* from, size_t, hipStream_t);
hipError_t hipMemcpyDtoHAsync(void* to, hipDeviceptr_t from, size_t, hipStream_t);
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t, hipStream_t);
hipError_t hipMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t);
hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t, CHIPLESS_ON_STREAM);
hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind);
hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind, CHIPLESS_ON_STREAM);
hipError_t hipMemcpy3D(const hipMemcpy3DParms*);
hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms*, CHIPLESS_ON_STREAM);
hipError_t hipMemset(void*, int byte, size_t);
hipError_t hipMemsetAsync(void*, int byte, size_t, CHIPLESS_ON_STREAM);
hipError_t hipMemsetD8(hipDeviceptr_t, unsigned char, size_t count);
hipError_t hipMemsetD16(hipDeviceptr_t, unsigned short, size_t count);
hipError_t hipMemsetD32(hipDeviceptr_t, int, size_t count);
hipError_t hipMemsetD8Async(hipDeviceptr_t, unsigned char, size_t count, CHIPLESS_ON_STREAM);
hipError_t hipMemsetD16Async(hipDeviceptr_t, unsigned short, size_t count, CHIPLESS_ON_STREAM);
hipError_t hipMemsetD32Async(hipDeviceptr_t, int, size_t count, CHIPLESS_ON_STREAM);
hipError_t hipMemset2D(void*, size_t pitch, int byte, size_t width, size_t height);
hipError_t hipMemset2DAsync(void*, size_t pitch, int byte, size_t width, size_t height, CHIPLESS_ON_STREAM);
hipError_t hipMemset3D(hipPitchedPtr, int byte, hipExtent);
hipError_t hipMemset3DAsync(hipPitchedPtr, int byte, hipExtent, CHIPLESS_ON_STREAM);

hipError_t hipGetSymbolAddress(void**, const void* symbol);
hipError_t hipGetSymbolSize(size_t*, const void* symbol);
hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t, size_t offset CHIPLESS_DEFAULT(0),
                             hipMemcpyKind CHIPLESS_DEFAULT(hipMemcpyHostToDevice));
hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t, size_t offset CHIPLESS_DEFAULT(0),
                               hipMemcpyKind CHIPLESS_DEFAULT(hipMemcpyDeviceToHost));
hipError_t hipMemcpyToSymbolAsync(const void* symbol, const void* from, size_t, size_t offset, hipMemcpyKind,
                                  CHIPLESS_ON_STREAM);
hipError_t hipMemcpyFromSymbolAsync(void* to, const void* symbol, size_t, size_t offset, hipMemcpyKind,
                                    CHIPLESS_ON_STREAM);

hipError_t hipModuleLoad(hipModule_t*, const char* path);
hipError_t hipModuleLoadData(hipModule_t*, const void* image);
hipError_t hipModuleLoadDataEx(hipModule_t*, const void* image, unsigned count, hipJitOption*, void** values);
hipError_t hipModuleUnload(hipModule_t);
hipError_t hipModuleGetFunction(hipFunction_t*, hipModule_t, const char* name);
hipError_t hipModuleGetGlobal(hipDeviceptr_t*, size_t*, hipModule_t, const char* name);
hipError_t hipGetFuncBySymbol(hipFunction_t*, const void* kernel);
hipError_t hipFuncGetAttribute(int*, hipFunction_attribute, hipFunction_t);
hipError_t hipFuncGetAttributes(hipFuncAttributes*, const void* kernel);
hipError_t hipFuncSetAttribute(const void* kernel, hipFuncAttribute, int);
hipError_t hipFuncSetCacheConfig(const void* kernel, hipFuncCache_t);
hipError_t hipFuncSetSharedMemConfig(const void* kernel, hipSharedMemConfig);
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int*, const void* kernel, int block, size_t shared);
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int*, const void* kernel, int block, size_t shared,
                                                                 unsigned flags);
hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* kernel, size_t shared, int limit);
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int*, hipFunction_t, int block, size_t shared);
hipError_t hipModuleOccupancyMaxPotentialBlockSize(int* grid, int* block, hipFunction_t, size_t shared, int limit);

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared CHIPLESS_DEFAULT(0), CHIPLESS_ON_STREAM);
hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, hipStream_t*);
hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                           size_t shared CHIPLESS_DEFAULT(0), CHIPLESS_ON_STREAM);
hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, unsigned shared,
                                      hipStream_t);
hipError_t hipExtLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, hipStream_t,
                              hipEvent_t start, hipEvent_t stop, int flags);
hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned shared, hipStream_t, void** arguments,
                                 void** extra);
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                            hipStream_t, void** arguments);
hipError_t hipExtModuleLaunchKernel(hipFunction_t, unsigned items_x, unsigned items_y, unsigned items_z,
                                    unsigned block_x, unsigned block_y, unsigned block_z, size_t shared, hipStream_t,
                                    void** arguments, void** extra, hipEvent_t start CHIPLESS_DEFAULT(0),
                                    hipEvent_t stop CHIPLESS_DEFAULT(0), unsigned flags CHIPLESS_DEFAULT(0));
hipError_t hipProfilerStart(void);
hipError_t hipProfilerStop(void);

#ifdef __clang__
#pragma clang attribute pop
#endif

#ifdef __cplusplus
#define CHIPLESS_UNMODELLED(name) hipError_t hip##name(...);
#include "parts/unmodelled.h"
#undef CHIPLESS_UNMODELLED
}

// The forms that take a typed pointer, a variable or a kernel. They take the line of their caller.
#define CHIPLESS_WRAPPER CHIPLESS_INLINE hipError_t
template <class T> CHIPLESS_WRAPPER hipMalloc(T** pointer, size_t size) { return hipMalloc((void**)pointer, size); }
template <class T> CHIPLESS_WRAPPER hipMallocHost(T** pointer, size_t size) {
    return hipMallocHost((void**)pointer, size);
}
template <class T> CHIPLESS_WRAPPER hipMallocAsync(T** pointer, size_t size, hipStream_t stream) {
    return hipMallocAsync((void**)pointer, size, stream);
}
template <class T>
CHIPLESS_WRAPPER hipMallocFromPoolAsync(T** pointer, size_t size, hipMemPool_t pool, hipStream_t stream) {
    return hipMallocFromPoolAsync((void**)pointer, size, pool, stream);
}
template <class T> CHIPLESS_WRAPPER hipMallocPitch(T** pointer, size_t* pitch, size_t width, size_t height) {
    return hipMallocPitch((void**)pointer, pitch, width, height);
}
#define CHIPLESS_WITH_FLAGS(name, usual)                                                         \
    template <class T> CHIPLESS_WRAPPER name(T** pointer, size_t size, unsigned flags = usual) { \
        return name((void**)pointer, size, flags);                                               \
    }
CHIPLESS_WITH_FLAGS(hipMallocManaged, hipMemAttachGlobal)
CHIPLESS_WITH_FLAGS(hipHostMalloc, 0)
CHIPLESS_WITH_FLAGS(hipHostAlloc, 0)
template <class T> CHIPLESS_WRAPPER hipHostGetDevicePointer(T** pointer, void* host, unsigned flags) {
    return hipHostGetDevicePointer((void**)pointer, host, flags);
}

#define HIP_SYMBOL(name) name
template <class T> CHIPLESS_WRAPPER hipGetSymbolAddress(void** address, const T& symbol) {
    return hipGetSymbolAddress(address, (const void*)&symbol);
}
template <class T> CHIPLESS_WRAPPER hipGetSymbolSize(size_t* size, const T& symbol) {
    return hipGetSymbolSize(size, (const void*)&symbol);
}
template <class T>
CHIPLESS_WRAPPER hipMemcpyToSymbol(const T& symbol, const void* from, size_t size, size_t offset = 0,
                                   hipMemcpyKind kind = hipMemcpyDefault) {
    return hipMemcpyToSymbol((const void*)&symbol, from, size, offset, kind);
}
template <class T>
CHIPLESS_WRAPPER hipMemcpyFromSymbol(void* to, const T& symbol, size_t size, size_t offset = 0,
                                     hipMemcpyKind kind = hipMemcpyDefault) {
    return hipMemcpyFromSymbol(to, (const void*)&symbol, size, offset, kind);
}
template <class T>
CHIPLESS_WRAPPER hipMemcpyToSymbolAsync(const T& symbol, const void* from, size_t size, size_t offset,
                                        hipMemcpyKind kind, CHIPLESS_ON_STREAM) {
    return hipMemcpyToSymbolAsync((const void*)&symbol, from, size, offset, kind, stream);
}
template <class T>
CHIPLESS_WRAPPER hipMemcpyFromSymbolAsync(void* to, const T& symbol, size_t size, size_t offset, hipMemcpyKind kind,
                                          CHIPLESS_ON_STREAM) {
    return hipMemcpyFromSymbolAsync(to, (const void*)&symbol, size, offset, kind, stream);
}

template <class Kernel>
CHIPLESS_WRAPPER hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel kernel, int block, size_t shared) {
    return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, block, shared);
}
template <class Kernel>
CHIPLESS_WRAPPER hipOccupancyMaxPotentialBlockSize(int* grid, int* block, Kernel kernel, size_t shared = 0,
                                                   int limit = 0) {
    return hipOccupancyMaxPotentialBlockSize(grid, block, (const void*)kernel, shared, limit);
}
template <class Kernel>
CHIPLESS_WRAPPER hipLaunchCooperativeKernel(Kernel kernel, dim3 grid, dim3 block, void** arguments, unsigned shared,
                                            hipStream_t stream) {
    return hipLaunchCooperativeKernel((const void*)kernel, grid, block, arguments, shared, stream);
}
template <class... P>
CHIPLESS_WRAPPER hipFuncSetAttribute(void (*kernel)(P...), hipFuncAttribute attribute, int value) {
    return hipFuncSetAttribute((const void*)kernel, attribute, value);
}
template <class... P> CHIPLESS_WRAPPER hipFuncGetAttributes(hipFuncAttributes* attributes, void (*kernel)(P...)) {
    return hipFuncGetAttributes(attributes, (const void*)kernel);
}
template <class... P> CHIPLESS_WRAPPER hipFuncSetCacheConfig(void (*kernel)(P...), hipFuncCache_t preference) {
    return hipFuncSetCacheConfig((const void*)kernel, preference);
}
#endif
