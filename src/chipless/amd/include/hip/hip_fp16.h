// __half and __half2.
#pragma once
#include "hip_runtime.h"
#include "parts/narrow.h"

CHIPLESS_NARROW(__half, __half2, _Float16, half, _Float16, __builtin_amdgcn_flat_atomic_fadd_v2f16)
using half = __half;
using half2 = __half2;

CHIPLESS_BOTH __half2 __h2div(__half2 a, __half2 b) { return a / b; }
