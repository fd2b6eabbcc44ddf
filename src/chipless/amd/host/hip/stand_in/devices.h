// The one device, and what a program may ask about it.
#pragma once
#include <link.h>

// ROCm 5's layout.
struct hipDeviceProp_tR0000 {
    char name[256];
    size_t totalGlobalMem, sharedMemPerBlock;
    int regsPerBlock, warpSize, maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], clockRate, memoryClockRate,
      memoryBusWidth;
    size_t totalConstMem;
    int major, minor, multiProcessorCount, l2CacheSize, maxThreadsPerMultiProcessor, computeMode,
      clockInstructionRate;
    hipDeviceArch_t arch;
    int concurrentKernels, pciDomainID, pciBusID, pciDeviceID;
    size_t maxSharedMemoryPerMultiProcessor;
    int isMultiGpuBoard, canMapHostMemory, gcnArch;
    char gcnArchName[256];
    int integrated, cooperativeLaunch, cooperativeMultiDeviceLaunch, maxTexture1DLinear, maxTexture1D,
      maxTexture2D[2], maxTexture3D[3];
    unsigned *hdpMemFlushCntl, *hdpRegFlushCntl;
    size_t memPitch, textureAlignment, texturePitchAlignment;
    int kernelExecTimeoutEnabled, ECCEnabled, tccDriver, cooperativeMultiDeviceUnmatchedFunc,
      cooperativeMultiDeviceUnmatchedGridDim, cooperativeMultiDeviceUnmatchedBlockDim,
      cooperativeMultiDeviceUnmatchedSharedMem, isLargeBar, asicRevision, managedMemory, directManagedMemAccessFromHost,
      concurrentManagedAccess, pageableMemoryAccess, pageableMemoryAccessUsesHostPageTables;
};

namespace {

constexpr int LARGEST_BLOCK = 1024;
const auto THE_CONTEXT = reinterpret_cast<hipCtx_t>(1);
unsigned device_flags;

// As ../properties.py packs them.
struct Facts {
    char name[64], architecture[64];
    uint64_t memory, free_memory;
    int major, minor, lanes, lds, compute_units, items_per_unit, registers_per_unit, most_groups_across;
    int clock_khz, memory_clock_khz, memory_bus_bits, l2_bytes;
};

Facts facts(Caller caller) {
    Reply reply;
    Lock(), send_fat_binaries(caller);
    call(caller, {PROPERTIES}, reply);
    return read_at<Facts>(reply.data, 0);
}

// The oldest release that the program or one of its libraries was linked with.
int linked_release() {
    int oldest = HIP_VERSION_MAJOR;
    dl_iterate_phdr([](dl_phdr_info* object, size_t, void* result) {
        for (const auto* segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; ++segment) {
            if (segment->p_type != PT_DYNAMIC) continue;
            const auto* entries = reinterpret_cast<const Elf64_Dyn*>(object->dlpi_addr + segment->p_vaddr);
            const char* names = nullptr;
            for (auto* each = entries; each->d_tag; ++each)
                if (each->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(each->d_un.d_ptr);
            for (auto* each = entries; each->d_tag; ++each)
                if (int release;
                    each->d_tag == DT_NEEDED && sscanf(names + each->d_un.d_val, "libamdhip64.so.%d", &release) == 1)
                    if (release < *static_cast<int*>(result)) *static_cast<int*>(result) = release;
        }
        return 0;
    }, &oldest);
    return oldest;
}

int version() { return linked_release() == HIP_VERSION_MAJOR ? HIP_VERSION : linked_release() * 10000000 + 400000; }

// What stays 0 is what the model lacks, such as textures and access to pageable memory.
template <class Properties> Properties common_properties(const Facts& facts) {
    Properties p = {};
    strcpy(p.name, facts.name), strcpy(p.gcnArchName, facts.architecture);
    p.major = facts.major, p.minor = facts.minor, p.warpSize = facts.lanes;
    p.totalGlobalMem = facts.memory, p.totalConstMem = p.memPitch = INT32_MAX;
    p.sharedMemPerBlock = p.maxSharedMemoryPerMultiProcessor = facts.lds;
    p.multiProcessorCount = facts.compute_units, p.maxThreadsPerMultiProcessor = facts.items_per_unit;
    p.regsPerBlock = facts.registers_per_unit, p.l2CacheSize = facts.l2_bytes;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = p.maxThreadsDim[2] = LARGEST_BLOCK;
    p.maxGridSize[0] = INT32_MAX, p.maxGridSize[1] = p.maxGridSize[2] = facts.most_groups_across;
    p.clockRate = p.clockInstructionRate = facts.clock_khz;
    p.memoryClockRate = facts.memory_clock_khz, p.memoryBusWidth = facts.memory_bus_bits;
    p.textureAlignment = p.texturePitchAlignment = PITCH_ALIGNMENT;
    p.concurrentKernels = p.canMapHostMemory = p.cooperativeLaunch = p.managedMemory = p.concurrentManagedAccess = 1;
    memset(&p.arch, 0xFF, sizeof p.arch);
    p.arch.hasSurfaceFuncs = p.arch.hasDynamicParallelism = 0;
    return p;
}

hipDeviceProp_t properties(Caller caller) {
    auto p = common_properties<hipDeviceProp_t>(facts(caller));
    p.sharedMemPerMultiprocessor = p.sharedMemPerBlockOptin = p.sharedMemPerBlock;
    p.regsPerMultiprocessor = p.regsPerBlock, p.maxBlocksPerMultiProcessor = p.maxThreadsPerMultiProcessor / p.warpSize;
    p.deviceOverlap = p.asyncEngineCount = p.unifiedAddressing = p.streamPrioritiesSupported = 1;
    p.globalL1CacheSupported = p.localL1CacheSupported = p.hostRegisterSupported = p.memoryPoolsSupported = 1;
    p.canUseHostPointerForRegisteredMem = 1;
    return p;
}

}  // namespace

extern "C" {

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_t* place, int device) {
    const Caller caller = {"hipGetDeviceProperties", __builtin_return_address(0)};
    return device_zero(caller, device) ?: give(caller, place, properties(caller));
}
#undef hipGetDeviceProperties
CHIPLESS_EXPORT hipError_t hipGetDeviceProperties(hipDeviceProp_tR0000* place, int device) {
    return device_zero(HERE, device) ?: give(HERE, place, common_properties<hipDeviceProp_tR0000>(facts(HERE)));
}
CHIPLESS_EXPORT __attribute__((alias("hipGetDeviceProperties"))) void hipGetDevicePropertiesR0000();

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
    if (device_zero(HERE, device)) return last_error;
    const hipDeviceProp_t p = properties(HERE);
    switch (attribute) {
#define IS(name, field) case hipDeviceAttribute##name: return give(HERE, value, field);
        IS(AsyncEngineCount, p.asyncEngineCount) IS(CanMapHostMemory, p.canMapHostMemory) IS(ClockRate, p.clockRate)
        IS(CanUseHostPointerForRegisteredMem, p.canUseHostPointerForRegisteredMem) IS(ComputeMode, p.computeMode)
        IS(ComputeCapabilityMajor, p.major) IS(ComputeCapabilityMinor, p.minor) IS(ClockInstructionRate, p.clockRate)
        IS(ConcurrentKernels, p.concurrentKernels) IS(ConcurrentManagedAccess, p.concurrentManagedAccess)
        IS(CooperativeLaunch, p.cooperativeLaunch) IS(DeviceOverlap, p.deviceOverlap) IS(L2CacheSize, p.l2CacheSize)
        IS(GlobalL1CacheSupported, 1) IS(LocalL1CacheSupported, 1) IS(HostRegisterSupported, 1) IS(ManagedMemory, 1)
        IS(MaxBlockDimX, LARGEST_BLOCK) IS(MaxBlockDimY, LARGEST_BLOCK) IS(MaxBlockDimZ, LARGEST_BLOCK)
        IS(MaxGridDimX, p.maxGridSize[0]) IS(MaxGridDimY, p.maxGridSize[1]) IS(MaxGridDimZ, p.maxGridSize[2])
        IS(MaxThreadsPerBlock, LARGEST_BLOCK) IS(MaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor)
        IS(MaxBlocksPerMultiProcessor, p.maxBlocksPerMultiProcessor) IS(MaxPitch, p.memPitch) IS(WarpSize, p.warpSize)
        IS(MaxRegistersPerBlock, p.regsPerBlock) IS(MaxRegistersPerMultiprocessor, p.regsPerMultiprocessor)
        IS(MaxSharedMemoryPerBlock, p.sharedMemPerBlock) IS(SharedMemPerBlockOptin, p.sharedMemPerBlock)
        IS(SharedMemPerMultiprocessor, p.sharedMemPerBlock) IS(MaxSharedMemoryPerMultiprocessor, p.sharedMemPerBlock)
        IS(MemoryBusWidth, p.memoryBusWidth) IS(MemoryClockRate, p.memoryClockRate) IS(MemoryPoolsSupported, 1)
        IS(MultiprocessorCount, p.multiProcessorCount) IS(PhysicalMultiProcessorCount, p.multiProcessorCount)
        IS(StreamPrioritiesSupported, 1) IS(UnifiedAddressing, 1) IS(TotalConstantMemory, p.totalConstMem)
        IS(TextureAlignment, p.textureAlignment) IS(TexturePitchAlignment, p.texturePitchAlignment)
        IS(WallClockRate, 100000)
        // Features that the model lacks, so that a program which asks first takes another way.
        IS(CooperativeMultiDeviceLaunch, 0) IS(DirectManagedMemAccessFromHost, 0) IS(HostNativeAtomicSupported, 0)
        IS(PageableMemoryAccess, 0) IS(PageableMemoryAccessUsesHostPageTables, 0) IS(ImageSupport, 0) IS(IsLargeBar, 0)
        IS(VirtualMemoryManagementSupported, 0) IS(CanUseStreamWaitValue, 0) IS(FineGrainSupport, 0) IS(EccEnabled, 0)
        IS(Integrated, 0) IS(IsMultiGpuBoard, 0) IS(KernelExecTimeout, 0) IS(ComputePreemptionSupported, 0)
        IS(PciBusId, 0) IS(PciDeviceId, 0) IS(PciDomainId, 0) IS(ReservedSharedMemPerBlock, 0) IS(TccDriver, 0)
#undef IS
        default:
            char what[40];
            snprintf(what, sizeof what, "attribute number %d", attribute);
            return unmodelled(HERE, what);
    }
}

// ROCm 5 numbers the kinds of memory from the host's, and fails for pageable memory.
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
    const Located::Kind kind = locate(HERE, pointer).kind;
    const bool is_old = linked_release() < 6, on_host = kind == Located::HOST || kind == Located::MANAGED;
    if (is_old && kind == Located::PAGEABLE) return fail(hipErrorInvalidValue);
    void* same = const_cast<void*>(pointer);
    const auto type = hipMemoryType(is_old ? kind == Located::DEVICE : kind);
    return give(HERE, attributes,
                hipPointerAttribute_t{type, kind ? 0 : -2, kind ? same : nullptr, on_host ? same : nullptr,
                                      kind == Located::MANAGED});
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
    const Facts now = facts(HERE);
    if (free) *free = now.free_memory;
    if (total) *total = now.memory;
    return hipSuccess;
}
hipError_t hipDeviceTotalMem(size_t* size, hipDevice_t device) {
    return device_zero(HERE, device) ?: give(HERE, size, facts(HERE).memory);
}
hipError_t hipDeviceComputeCapability(int* major, int* minor, hipDevice_t device) {
    return device_zero(HERE, device) ?: give(HERE, major, facts(HERE).major) ?: give(HERE, minor, facts(HERE).minor);
}
hipError_t hipDeviceGetName(char* name, int room, hipDevice_t device) {
    if (!name || room <= 0) return refuse(HERE, "there is no room for the name");
    return device_zero(HERE, device) ?: (snprintf(name, room, "%s", facts(HERE).name), hipSuccess);
}
hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t device) {
    return device_zero(HERE, device) ?: give(HERE, uuid, properties(HERE).uuid);
}
hipError_t hipDeviceGetPCIBusId(char* name, int room, int device) {
    if (!name || room <= 0) return refuse(HERE, "there is no room for the name");
    return device_zero(HERE, device) ?: (snprintf(name, room, "0000:00:00.0"), hipSuccess);
}

hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipDriverGetVersion(int* number) { return give(HERE, number, version()); }
hipError_t hipRuntimeGetVersion(int* number) { return give(HERE, number, version()); }
hipError_t hipGetDeviceCount(int* count) { return give(HERE, count, 1); }
hipError_t hipGetDevice(int* device) { return give(HERE, device, 0); }
hipError_t hipSetDevice(int device) { return device_zero(HERE, device); }
hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) {
    return device_zero(HERE, ordinal) ?: give(HERE, device, 0);
}
hipError_t hipDeviceReset() { return call(HERE, {SYNCHRONIZE_DEVICE}); }
hipError_t hipSetDeviceFlags(unsigned flags) { return give(HERE, &device_flags, flags); }
hipError_t hipGetDeviceFlags(unsigned* flags) { return give(HERE, flags, device_flags); }
hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) {
    return device_zero(HERE, device | peer) ?: give(HERE, can, 0);
}
hipError_t hipDeviceEnablePeerAccess(int, unsigned) {
    return refuse(HERE, "the model has one device", hipErrorInvalidDevice);
}
hipError_t hipDeviceDisablePeerAccess(int) { return refuse(HERE, "the model has one device", hipErrorInvalidDevice); }
hipError_t hipProfilerStart() { return hipSuccess; }
hipError_t hipProfilerStop() { return hipSuccess; }

// As in ROCm, a context is only another name for its device.
hipError_t hipCtxCreate(hipCtx_t* context, unsigned, hipDevice_t device) {
    return device_zero(HERE, device) ?: give(HERE, context, THE_CONTEXT);
}
hipError_t hipDevicePrimaryCtxRetain(hipCtx_t* context, hipDevice_t device) {
    return device_zero(HERE, device) ?: give(HERE, context, THE_CONTEXT);
}
hipError_t hipDevicePrimaryCtxRelease(hipDevice_t device) { return device_zero(HERE, device); }
hipError_t hipCtxGetCurrent(hipCtx_t* context) { return give(HERE, context, THE_CONTEXT); }
hipError_t hipCtxSetCurrent(hipCtx_t) { return hipSuccess; }
hipError_t hipCtxPushCurrent(hipCtx_t) { return hipSuccess; }
hipError_t hipCtxPopCurrent(hipCtx_t* context) { return context ? give(HERE, context, THE_CONTEXT) : hipSuccess; }
hipError_t hipCtxGetDevice(hipDevice_t* device) { return give(HERE, device, 0); }
hipError_t hipCtxDestroy(hipCtx_t) { return hipSuccess; }

}  // extern "C"
