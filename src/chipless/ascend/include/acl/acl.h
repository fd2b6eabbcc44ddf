// The common part of ACL. host/acl.cpp defines it. Only the error codes have the maker's values.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uint16_t aclFloat16;
typedef int aclError;
typedef void *aclrtStream, *aclrtContext, *aclrtEvent, *aclrtBinHandle, *aclrtFuncHandle, *aclmdlRI;
typedef void *aclrtArgsHandle, *aclrtParamHandle;

static const aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000;
static const uint32_t ACL_STREAM_FAST_LAUNCH = 1, ACL_STREAM_FAST_SYNC = 2;
static const uint64_t ACL_CONTINUE_ON_FAILURE = 0, ACL_STOP_ON_FAILURE = 1;
static const uint32_t ACL_EVENT_SYNC = 1, ACL_EVENT_CAPTURE_STREAM_PROGRESS = 2, ACL_EVENT_TIME_LINE = 8;

typedef enum aclDataType {
    ACL_FLOAT, ACL_FLOAT16, ACL_BF16, ACL_BOOL,
    ACL_INT8, ACL_INT16, ACL_INT32, ACL_INT64, ACL_UINT8, ACL_UINT16, ACL_UINT32, ACL_UINT64,
} aclDataType;
typedef enum aclFormat { ACL_FORMAT_ND } aclFormat;
typedef enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY,
} aclrtMemMallocPolicy;
typedef enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT,
} aclrtMemcpyKind;
typedef enum aclrtRunMode { ACL_DEVICE, ACL_HOST } aclrtRunMode;
typedef enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL } aclrtLastErrLevel;
typedef enum aclrtDevAttr {
    ACL_DEV_ATTR_AICORE_CORE_NUM, ACL_DEV_ATTR_CUBE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM,
} aclrtDevAttr;
typedef enum aclrtCmoType { ACL_RT_CMO_TYPE_PREFETCH, ACL_RT_CMO_TYPE_INVALID } aclrtCmoType;
typedef enum aclrtStreamStatus { ACL_STREAM_STATUS_COMPLETE, ACL_STREAM_STATUS_NOT_READY } aclrtStreamStatus;
typedef enum aclrtEventRecordedStatus {
    ACL_EVENT_RECORDED_STATUS_NOT_READY, ACL_EVENT_RECORDED_STATUS_COMPLETE,
} aclrtEventRecordedStatus;
typedef enum aclrtStreamAttr { ACL_STREAM_ATTR_FAILURE_MODE } aclrtStreamAttr;
typedef union aclrtStreamAttrValue { uint64_t failureMode; } aclrtStreamAttrValue;

static const uint32_t ACL_RT_BINARY_MAGIC_ELF_AICORE = 1, ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE = 2;
static const uint32_t ACL_RT_BINARY_MAGIC_ELF_CUBE_CORE = 3;
typedef enum aclrtBinaryLoadOptionType {
    ACL_RT_BINARY_LOAD_OPT_LAZY_LOAD, ACL_RT_BINARY_LOAD_OPT_LAZY_MAGIC, ACL_RT_BINARY_LOAD_OPT_MAGIC,
} aclrtBinaryLoadOptionType;
typedef union aclrtBinaryLoadOptionValue { uint32_t isLazyLoad, magic; } aclrtBinaryLoadOptionValue;
typedef struct { aclrtBinaryLoadOptionType type; aclrtBinaryLoadOptionValue value; } aclrtBinaryLoadOption;
typedef struct { aclrtBinaryLoadOption* options; size_t numOpt; } aclrtBinaryLoadOptions;
typedef struct { struct aclrtLaunchKernelAttr* attrs; size_t numAttrs; } aclrtLaunchKernelCfg;

typedef enum aclmdlRICaptureMode {
    ACL_MODEL_RI_CAPTURE_MODE_GLOBAL, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL, ACL_MODEL_RI_CAPTURE_MODE_RELAXED,
} aclmdlRICaptureMode;
typedef enum aclmdlRICaptureStatus {
    ACL_MODEL_RI_CAPTURE_STATUS_NONE, ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE, ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED,
} aclmdlRICaptureStatus;

#ifdef __cplusplus
extern "C" {
#endif
aclError aclInit(const char*);
aclError aclFinalize();
const char* aclGetRecentErrMsg();
aclError aclrtGetLastError(aclrtLastErrLevel);
aclError aclrtPeekAtLastError(aclrtLastErrLevel);
float aclFloat16ToFloat(aclFloat16);
aclFloat16 aclFloatToFloat16(float);

aclError aclrtSetDevice(int32_t);
aclError aclrtGetDevice(int32_t*);
aclError aclrtGetDeviceCount(uint32_t*);
aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr, int64_t*);
aclError aclrtGetHardwareSyncAddr(void**);
aclError aclrtGetRunMode(aclrtRunMode*);
const char* aclrtGetSocName();
aclError aclrtResetDevice(int32_t);
aclError aclrtResetDeviceForce(int32_t);
aclError aclrtSynchronizeDevice();
aclError aclrtCreateContext(aclrtContext*, int32_t);
aclError aclrtGetCurrentContext(aclrtContext*);
aclError aclrtSetCurrentContext(aclrtContext);
aclError aclrtDestroyContext(aclrtContext);

aclError aclrtCreateStream(aclrtStream*);
aclError aclrtCreateStreamWithConfig(aclrtStream*, uint32_t, uint32_t);
aclError aclrtSynchronizeStream(aclrtStream);
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t);
aclError aclrtStreamQuery(aclrtStream, aclrtStreamStatus*);
aclError aclrtSetStreamFailureMode(aclrtStream, uint64_t);
aclError aclrtDestroyStream(aclrtStream);
aclError aclrtDestroyStreamForce(aclrtStream);

aclError aclrtCreateEvent(aclrtEvent*);
aclError aclrtCreateEventWithFlag(aclrtEvent*, uint32_t);
aclError aclrtCreateEventExWithFlag(aclrtEvent*, uint32_t);
aclError aclrtRecordEvent(aclrtEvent, aclrtStream);
aclError aclrtStreamWaitEvent(aclrtStream, aclrtEvent);
aclError aclrtSynchronizeEvent(aclrtEvent);
aclError aclrtSynchronizeEventWithTimeout(aclrtEvent, int32_t);
aclError aclrtQueryEventStatus(aclrtEvent, aclrtEventRecordedStatus*);
aclError aclrtEventElapsedTime(float*, aclrtEvent, aclrtEvent);
aclError aclrtDestroyEvent(aclrtEvent);

aclError aclrtMalloc(void**, size_t, aclrtMemMallocPolicy);
aclError aclrtMallocAlign32(void**, size_t, aclrtMemMallocPolicy);
aclError aclrtMallocHost(void**, size_t);
aclError aclrtFree(void*);
aclError aclrtFreeHost(void*);
aclError aclrtMemcpy(void*, size_t, const void*, size_t, aclrtMemcpyKind);
aclError aclrtMemset(void*, size_t, int32_t, size_t);
aclError aclrtMemcpyAsync(void*, size_t, const void*, size_t, aclrtMemcpyKind, aclrtStream);
aclError aclrtMemsetAsync(void*, size_t, int32_t, size_t, aclrtStream);
aclError aclrtCmoAsync(void*, size_t, aclrtCmoType, aclrtStream);

aclError aclrtBinaryLoadFromData(const void*, size_t, const aclrtBinaryLoadOptions*, aclrtBinHandle*);
aclError aclrtBinaryLoadFromFile(const char*, aclrtBinaryLoadOptions*, aclrtBinHandle*);
aclError aclrtBinaryGetFunction(aclrtBinHandle, const char*, aclrtFuncHandle*);
aclError aclrtBinaryUnLoad(aclrtBinHandle);
aclError aclrtLaunchKernelWithArgsArray(aclrtFuncHandle, uint32_t, aclrtStream, aclrtLaunchKernelCfg*, void**);
aclError aclrtKernelArgsInit(aclrtFuncHandle, aclrtArgsHandle*);
aclError aclrtKernelArgsAppend(aclrtArgsHandle, void*, size_t, aclrtParamHandle*);
aclError aclrtKernelArgsAppendPlaceHolder(aclrtArgsHandle, aclrtParamHandle*);
aclError aclrtKernelArgsGetPlaceHolderBuffer(aclrtArgsHandle, aclrtParamHandle, size_t, void**);
aclError aclrtKernelArgsParaUpdate(aclrtArgsHandle, aclrtParamHandle, void*, size_t);
aclError aclrtKernelArgsFinalize(aclrtArgsHandle);
aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle, uint32_t, aclrtStream, aclrtLaunchKernelCfg*, aclrtArgsHandle, void*);

aclError aclmdlRICaptureBegin(aclrtStream, aclmdlRICaptureMode);
aclError aclmdlRICaptureGetInfo(aclrtStream, aclmdlRICaptureStatus*, aclmdlRI*);
aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode*);
aclError aclmdlRICaptureEnd(aclrtStream, aclmdlRI*);
aclError aclmdlRIExecuteAsync(aclmdlRI, aclrtStream);
aclError aclmdlRIDebugJsonPrint(aclmdlRI, const char*, uint32_t);
aclError aclmdlRIDestroy(aclmdlRI);

// Declared so that a file which mentions them loads. A program that calls one does not link.
aclError aclrtSetStreamAttribute(aclrtStream, aclrtStreamAttr, aclrtStreamAttrValue*);
aclError aclrtStreamGetId(aclrtStream, int32_t*);
#ifdef __cplusplus
}
#endif
