// hipRTC, which compiles kernels while a program runs. Values are those of ROCm 6 and 7.
#pragma once
#include <stddef.h>

#define CHIPLESS_RTC_RESULTS(X)                                                                                        \
    X(HIPRTC_SUCCESS, 0) X(HIPRTC_ERROR_OUT_OF_MEMORY, 1) X(HIPRTC_ERROR_PROGRAM_CREATION_FAILURE, 2)                  \
    X(HIPRTC_ERROR_INVALID_INPUT, 3) X(HIPRTC_ERROR_INVALID_PROGRAM, 4) X(HIPRTC_ERROR_INVALID_OPTION, 5)              \
    X(HIPRTC_ERROR_COMPILATION, 6) X(HIPRTC_ERROR_BUILTIN_OPERATION_FAILURE, 7)                                        \
    X(HIPRTC_ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION, 8) X(HIPRTC_ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION, 9)    \
    X(HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID, 10) X(HIPRTC_ERROR_INTERNAL_ERROR, 11) X(HIPRTC_ERROR_LINKING, 100)
#define CHIPLESS_ENUMERATOR(name, value) name = value,
typedef enum hiprtcResult { CHIPLESS_RTC_RESULTS(CHIPLESS_ENUMERATOR) } hiprtcResult;
typedef struct _hiprtcProgram* hiprtcProgram;

#ifdef __cplusplus
extern "C" {
#endif

hiprtcResult hiprtcVersion(int* major, int* minor);
const char* hiprtcGetErrorString(hiprtcResult);
hiprtcResult hiprtcCreateProgram(hiprtcProgram*, const char* source, const char* name, int count,
                                 const char* const* headers, const char* const* header_names);
hiprtcResult hiprtcDestroyProgram(hiprtcProgram*);
hiprtcResult hiprtcAddNameExpression(hiprtcProgram, const char* expression);
hiprtcResult hiprtcCompileProgram(hiprtcProgram, int count, const char* const* options);
hiprtcResult hiprtcGetLoweredName(hiprtcProgram, const char* expression, const char** symbol);
hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram, size_t*);
hiprtcResult hiprtcGetProgramLog(hiprtcProgram, char*);
hiprtcResult hiprtcGetCodeSize(hiprtcProgram, size_t*);
hiprtcResult hiprtcGetCode(hiprtcProgram, char*);

#ifdef __cplusplus
// A program that names one of these builds and loads, and the call is refused.
#define CHIPLESS_RTC_UNMODELLED(X) \
    X(GetBitcode) X(GetBitcodeSize) X(LinkCreate) X(LinkAddFile) X(LinkAddData) X(LinkComplete) X(LinkDestroy)
#define CHIPLESS_DECLARED(name) hiprtcResult hiprtc##name(...);
CHIPLESS_RTC_UNMODELLED(CHIPLESS_DECLARED)
}
#endif
