// What the launcher of a mixed kernel mentions, so that its file loads. Host code never runs.
#pragma once
#include <stdint.h>

typedef int32_t rtError_t;
constexpr rtError_t RT_ERROR_NONE = 0;

extern "C" rtError_t rtGetC2cCtrlAddr(uint64_t*, uint32_t*);
