// What a host program beside a kernel commonly mentions, so that the file loads.
// Host code never runs, so nothing here is defined, and the constants' values are ours.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uint16_t aclFloat16;
typedef int aclError;
typedef void *aclrtStream, *aclrtContext;

constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0;
constexpr uint32_t ACL_STREAM_FAST_LAUNCH = 1, ACL_STREAM_FAST_SYNC = 2;

enum aclDataType {
    ACL_FLOAT, ACL_FLOAT16, ACL_BF16, ACL_BOOL,
    ACL_INT8, ACL_INT16, ACL_INT32, ACL_INT64, ACL_UINT8, ACL_UINT16, ACL_UINT32, ACL_UINT64,
};
enum aclFormat { ACL_FORMAT_ND };
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE,
};
enum aclrtCmoType { ACL_RT_CMO_TYPE_INVALID };
enum aclrtStreamAttr { ACL_STREAM_ATTR_FAILURE_MODE };
union aclrtStreamAttrValue { uint64_t failureMode; };

extern "C" {
aclError aclInit(const char*);
aclError aclFinalize();
const char* aclGetRecentErrMsg();
float aclFloat16ToFloat(aclFloat16);
aclFloat16 aclFloatToFloat16(float);

aclError aclrtSetDevice(int32_t);
aclError aclrtGetDevice(int32_t*);
aclError aclrtResetDevice(int32_t);
aclError aclrtSynchronizeDevice();
aclError aclrtCreateContext(aclrtContext*, int32_t);
aclError aclrtGetCurrentContext(aclrtContext*);
aclError aclrtDestroyContext(aclrtContext);

aclError aclrtCreateStream(aclrtStream*);
aclError aclrtCreateStreamWithConfig(aclrtStream*, uint32_t, uint32_t);
aclError aclrtSetStreamAttribute(aclrtStream, aclrtStreamAttr, aclrtStreamAttrValue*);
aclError aclrtStreamGetId(aclrtStream, int32_t*);
aclError aclrtSynchronizeStream(aclrtStream);
aclError aclrtDestroyStream(aclrtStream);

aclError aclrtMalloc(void**, size_t, aclrtMemMallocPolicy);
aclError aclrtMallocHost(void**, size_t);
aclError aclrtFree(void*);
aclError aclrtFreeHost(void*);
aclError aclrtMemcpy(void*, size_t, const void*, size_t, aclrtMemcpyKind);
aclError aclrtMemset(void*, size_t, int32_t, size_t);
aclError aclrtCmoAsync(void*, size_t, aclrtCmoType, aclrtStream);
}
