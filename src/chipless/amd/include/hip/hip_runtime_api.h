// Declares the host's side of HIP, so that a file with a main() still gives its kernels. None of it is ever built.
#pragma once
#include "hip_runtime.h"

enum hipError_t {
    hipSuccess = 0,
    hipErrorInvalidValue = 1,
    hipErrorOutOfMemory = 2,
    hipErrorMemoryAllocation = 2,
    hipErrorNotInitialized = 3,
    hipErrorInvalidConfiguration = 9,
    hipErrorNoDevice = 100,
    hipErrorInvalidDevice = 101,
    hipErrorNotReady = 600,
    hipErrorLaunchFailure = 719,
    hipErrorUnknown = 999,
};
enum hipMemcpyKind {
    hipMemcpyHostToHost,
    hipMemcpyHostToDevice,
    hipMemcpyDeviceToHost,
    hipMemcpyDeviceToDevice,
    hipMemcpyDefault,
};
enum hipDeviceAttribute_t {
    hipDeviceAttributeMaxThreadsPerBlock,
    hipDeviceAttributeMaxSharedMemoryPerBlock,
    hipDeviceAttributeMultiprocessorCount,
    hipDeviceAttributeWarpSize,
};
enum hipFuncAttribute { hipFuncAttributeMaxDynamicSharedMemorySize };
enum hipHostFlags { hipHostMallocDefault, hipHostMallocPortable, hipHostMallocMapped };
enum hipOtherFlags { hipEventDefault, hipStreamNonBlocking, hipEventDisableTiming };
#define hipStreamDefault 0  // A flag, which programs also pass as the null stream.
using hipStream_t = struct ihipStream_t*;
using hipEvent_t = struct ihipEvent_t*;
using hipModule_t = struct ihipModule_t*;
using hipFunction_t = struct ihipModuleSymbol_t*;
using hipDeviceptr_t = void*;

struct hipDeviceProp_t {
    char name[256], gcnArchName[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, maxSharedMemoryPerMultiProcessor;
    int major, minor, warpSize, regsPerBlock, clockRate, memoryClockRate, memoryBusWidth, l2CacheSize;
    int multiProcessorCount, maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
};

extern "C" {
hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, hipStream_t stream = nullptr);
hipError_t hipLaunchKernel(const void*, dim3, dim3, void**, size_t shared = 0, hipStream_t stream = nullptr);
const char* hipGetErrorString(hipError_t);
const char* hipGetErrorName(hipError_t);
}

// Only the shape of host code matters, so these take any arguments.
#define CHIPLESS_HOST(name) template <class... Arguments> hipError_t hip##name(Arguments&&...);
CHIPLESS_HOST(Init) CHIPLESS_HOST(GetLastError) CHIPLESS_HOST(PeekAtLastError)
CHIPLESS_HOST(GetDevice) CHIPLESS_HOST(SetDevice) CHIPLESS_HOST(GetDeviceCount) CHIPLESS_HOST(GetDeviceProperties)
CHIPLESS_HOST(DeviceGetAttribute) CHIPLESS_HOST(DeviceSynchronize) CHIPLESS_HOST(DeviceReset)
CHIPLESS_HOST(DriverGetVersion) CHIPLESS_HOST(RuntimeGetVersion) CHIPLESS_HOST(MemGetInfo)
CHIPLESS_HOST(Malloc) CHIPLESS_HOST(MallocAsync) CHIPLESS_HOST(MallocManaged) CHIPLESS_HOST(MallocPitch)
CHIPLESS_HOST(HostMalloc) CHIPLESS_HOST(HostAlloc) CHIPLESS_HOST(HostRegister) CHIPLESS_HOST(HostUnregister)
CHIPLESS_HOST(Free) CHIPLESS_HOST(FreeAsync) CHIPLESS_HOST(HostFree)
CHIPLESS_HOST(Memcpy) CHIPLESS_HOST(MemcpyAsync) CHIPLESS_HOST(Memcpy2D) CHIPLESS_HOST(MemcpyHtoD)
CHIPLESS_HOST(MemcpyDtoH) CHIPLESS_HOST(MemcpyDtoD) CHIPLESS_HOST(Memset) CHIPLESS_HOST(MemsetAsync)
CHIPLESS_HOST(MemcpyToSymbol) CHIPLESS_HOST(MemcpyFromSymbol) CHIPLESS_HOST(GetSymbolAddress)
CHIPLESS_HOST(StreamCreate) CHIPLESS_HOST(StreamCreateWithFlags) CHIPLESS_HOST(StreamDestroy)
CHIPLESS_HOST(StreamSynchronize) CHIPLESS_HOST(StreamWaitEvent) CHIPLESS_HOST(StreamQuery)
CHIPLESS_HOST(EventCreate) CHIPLESS_HOST(EventCreateWithFlags) CHIPLESS_HOST(EventDestroy) CHIPLESS_HOST(EventRecord)
CHIPLESS_HOST(EventSynchronize) CHIPLESS_HOST(EventElapsedTime) CHIPLESS_HOST(EventQuery)
CHIPLESS_HOST(ModuleLoad) CHIPLESS_HOST(ModuleLoadData) CHIPLESS_HOST(ModuleUnload) CHIPLESS_HOST(ModuleGetFunction)
CHIPLESS_HOST(ModuleLaunchKernel) CHIPLESS_HOST(FuncSetAttribute) CHIPLESS_HOST(OccupancyMaxPotentialBlockSize)
CHIPLESS_HOST(OccupancyMaxActiveBlocksPerMultiprocessor) CHIPLESS_HOST(GetSymbolSize)
CHIPLESS_HOST(HostGetDevicePointer) CHIPLESS_HOST(DeviceCanAccessPeer) CHIPLESS_HOST(DeviceEnablePeerAccess)
CHIPLESS_HOST(DeviceDisablePeerAccess) CHIPLESS_HOST(MemcpyPeer)

#define HIP_SYMBOL(name) name
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...) \
    kernel<<<(grid), (block), (shared), (stream)>>>(__VA_ARGS__)
