// The stand-in for libamdhip64. ../session.py holds the device. This is one unit, since its parts share a connection.
#include "calls.h"
// Each builds on those before it.
#include "list.h"
#include "captures.h"
#include "streams.h"
#include "memory.h"
#include "modules.h"
#include "launches.h"
#include "graphs.h"
#include "devices.h"
#include "rtc.h"
#include "per_thread_stream.h"

// Registered first, so that it runs after the program's own destructors.
__attribute__((constructor(102))) static void watch_exit() { on_exit(finish, reinterpret_cast<void*>(FINISH)); }

extern "C" {

#define CHIPLESS_UNMODELLED(name) \
    hipError_t hip##name(...) { return unmodelled(HERE, ""); }
#include "hip/parts/unmodelled.h"

hipChannelFormatDesc hipCreateChannelDesc(int x, int y, int z, int w, hipChannelFormatKind kind) {
    return {x, y, z, w, kind};
}
CHIPLESS_EXPORT void __hipRegisterTexture(...) {}
CHIPLESS_EXPORT void __hipRegisterSurface(...) {}

hipError_t hipPeekAtLastError() { return last_error; }
hipError_t hipGetLastError() {
    const hipError_t error = last_error;
    return last_error = hipSuccess, error;
}
hipError_t hipExtGetLastError() { return hipGetLastError(); }
const char* hipGetErrorName(hipError_t error) {
    switch (error) {
        CHIPLESS_ERRORS(CHIPLESS_NAME)
    }
    return "hipErrorUnknown";
}
const char* hipGetErrorString(hipError_t error) { return error ? hipGetErrorName(error) : "no error"; }
hipError_t hipDrvGetErrorName(hipError_t error, const char** text) { return give(HERE, text, hipGetErrorName(error)); }
hipError_t hipDrvGetErrorString(hipError_t error, const char** text) {
    return give(HERE, text, hipGetErrorString(error));
}

// The compilers of ROCm 5 leave these to the runtime.
CHIPLESS_EXPORT float __gnu_h2f_ieee(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
CHIPLESS_EXPORT uint16_t __gnu_f2h_ieee(float value) { return __builtin_bit_cast(uint16_t, _Float16(value)); }

}  // extern "C"
