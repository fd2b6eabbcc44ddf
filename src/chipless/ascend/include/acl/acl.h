// The common part of ACL. host/acl.cpp defines it. Only the error codes have the maker's values.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uint16_t aclFloat16;
typedef int aclError;
typedef void *aclrtStream, *aclrtContext, *aclrtEvent;

static const aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000;
static const uint32_t ACL_STREAM_FAST_LAUNCH = 1, ACL_STREAM_FAST_SYNC = 2;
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
aclError aclrtResetDevice(int32_t);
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
aclError aclrtDestroyStream(aclrtStream);

aclError aclrtCreateEvent(aclrtEvent*);
aclError aclrtCreateEventWithFlag(aclrtEvent*, uint32_t);
aclError aclrtCreateEventExWithFlag(aclrtEvent*, uint32_t);
aclError aclrtRecordEvent(aclrtEvent, aclrtStream);
aclError aclrtStreamWaitEvent(aclrtStream, aclrtEvent);
aclError aclrtSynchronizeEvent(aclrtEvent);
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

// Declared so that a file which mentions them loads. A program that calls one does not link.
aclError aclrtSetStreamAttribute(aclrtStream, aclrtStreamAttr, aclrtStreamAttrValue*);
aclError aclrtStreamGetId(aclrtStream, int32_t*);
#ifdef __cplusplus
}
#endif
