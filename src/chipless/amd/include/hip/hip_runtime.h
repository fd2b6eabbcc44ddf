// HIP's device language, on clang's builtins alone. Every file that chipless compiles starts with this header.
#pragma once

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __HIP_PLATFORM_AMD__ 1
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

#define CHIPLESS_BOUNDS(threads, waves, ...) \
    __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) CHIPLESS_BOUNDS(__VA_ARGS__, 1, 1)

// With no debug information of its own, a function's code takes the line that called it.
#define CHIPLESS_DEVICE __device__ inline __attribute__((always_inline, nodebug))
#define CHIPLESS_BOTH __host__ CHIPLESS_DEVICE

#include "parts/vectors.h"
#include "parts/threads.h"
#include "parts/integers.h"
#include "parts/floats.h"
#include "parts/series.h"
#include "parts/lanes.h"
#include "parts/atomics.h"
#include "hip_runtime_api.h"
