// Kernels with one bug each, which -DFIXED=1 mends. A label marks each line that a finding should name.
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(const int* x, int* out, int* flag)
#define T int(threadIdx.x)
#define GROUP int(blockIdx.x)

// LDS. Workgroups have 128 work-items, so several waves on either chip.

KERNEL(reverse) {
    __shared__ int tile[128];
    tile[T] = x[T];  // @write
    if (FIXED) __syncthreads();
    out[T] = tile[127 - T];  // @read
}

KERNEL(read_first) {
    __shared__ int tile[64];
    if (T >= 64) tile[T - 64] = x[T];  // @write
    if (FIXED) __syncthreads();
    if (T < 64) out[T] = tile[T];  // @read
}

KERNEL(reuse_in_loop) {
    __shared__ int tile[128];
    int sum = 0;
    for (int i = 0; i < x[3]; ++i) {
        tile[T] = x[128 * i + T];  // @write
        __syncthreads();
        sum += tile[127 - T];  // @read
        if (FIXED) __syncthreads();
    }
    out[T] = sum;
}

KERNEL(neighbouring_bytes) {
    __shared__ unsigned char bytes[128];
    bytes[T % 64 * 2 + (FIXED ? T / 64 : 0)] = x[T];  // @write
    __syncthreads();
    out[T] = bytes[FIXED ? T : T & ~1];
}

KERNEL(lanes_share_a_word) {
    __shared__ int slots[128];
    slots[T / 2] = x[FIXED ? T / 2 : T];  // @write
    __syncthreads();
    out[T] = slots[T / 2];
}

KERNEL(clear_then_count) {
    __shared__ int count;
    if (T == 0) count = 0;  // @write
    if (FIXED) __syncthreads();
    atomicAdd(&count, x[T]);  // @update
    __syncthreads();
    out[T] = count;
}

KERNEL(count_then_read) {
    __shared__ int count;
    if (T == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, x[T]);  // @update
    if (FIXED) __syncthreads();
    if (T == 127) out[0] = count;  // @read
}

KERNEL(atomic_is_no_barrier) {
    __shared__ int tile[128];
    tile[T] = x[T];  // @write
    __threadfence_block();
    atomicAdd(flag, 1);
    __threadfence_block();
    if (FIXED) __syncthreads();
    out[T] = tile[127 - T];  // @read
}

KERNEL(divergent_barrier) {
    __shared__ int tile[128];
    if (T < 64) tile[T] = x[T];  // @write
    if (FIXED || x[T] < 64) __syncthreads();
    if (T >= 64) out[T - 64] = tile[T - 64];  // @read
}

KERNEL(lds_flag) {
    __shared__ int tile[64], ready;
    if (T == 0) ready = 0;
    __syncthreads();
    if (T >= 64) {
        if (FIXED) tile[T - 64] = x[T];
        __syncwarp();
        if (T == 64) __hip_atomic_store(&ready, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
        if (!FIXED) tile[T - 64] = x[T];  // @write
    } else if (T < 32) {
        while (!__hip_atomic_load(&ready, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP)) __builtin_amdgcn_s_sleep(1);
        out[T] = tile[T];  // @read
    }
}

KERNEL(lds_lock) {
    __shared__ int lock, total;
    if (T == 0) lock = total = 0;
    __syncthreads();
    if (T % 64 == 0) {
        while (FIXED && atomicCAS(&lock, 0, 1)) {}
        __threadfence_block();
        total += x[T + 1];  // @update
        __threadfence_block();
        if (FIXED) atomicExch(&lock, 0);
    }
    __syncthreads();
    out[T] = total;
}

// Global memory.

KERNEL(waves_of_one_group) {
    out[T] = x[T];  // @write
    if (FIXED) __syncthreads();
    out[128 + T] = out[x[127 - T]];  // @read
}

KERNEL(groups_share_an_output) {
    out[(FIXED ? GROUP * 128 : 0) + T] = x[GROUP * 128 + T];  // @write
}

KERNEL(barrier_is_for_one_group) {
    out[GROUP * 128 + T] = x[GROUP * 128 + T];  // @write
    __syncthreads();
    out[256 + GROUP * 128 + T] = out[(FIXED ? GROUP : 1 - GROUP) * 128 + 127 - T];  // @read
}

KERNEL(lost_update) {
    if (T) return;
    if (FIXED) atomicAdd(flag, x[GROUP + 1]);
    else *flag += x[GROUP + 1];  // @update
}

// A plain read that only guesses for a compare-and-swap is no race. One that is added to the new value is.
KERNEL(swap_of_a_stale_sum) {
    if (T) return;
    int plain = *flag, guess = FIXED ? plain : 0, old;  // @read
    while ((old = atomicCAS(flag, guess, (FIXED ? guess : plain) + x[GROUP + 1])) != guess) guess = old;  // @update
}

KERNEL(first_and_last_group) {
    if (T == 0 && GROUP == 0) out[0] = 1;  // @first
    if (T == 0 && GROUP == gridDim.x - 1) out[FIXED] = 2;  // @last
}

KERNEL(same_value) {
    out[0] = FIXED ? 7 : x[GROUP];  // @write
}

KERNEL(neighbouring_shorts) {
    ((short*)out)[2 * T + (FIXED ? GROUP : 0)] = x[GROUP + 1];  // @write
}

template <bool writer_fence, bool reader_fence>
__device__ void hand_over(const int* x, int* out, int* flag, int writer, int reader) {
    if (GROUP == writer) {
        out[T] = x[T];  // @write
        __syncthreads();
        if (writer_fence) __threadfence();
        if (T == 0) atomicExch(flag, 1);
    } else if (GROUP == reader) {
        while (T == 0 && !atomicAdd(flag, 0)) {}
        if (reader_fence) __threadfence();
        __syncthreads();
        out[128 + T] = out[127 - T];  // @read
    }
}

KERNEL(no_fence_after_writing) { hand_over<FIXED, true>(x, out, flag, 1, 0); }
KERNEL(no_fence_before_reading) { hand_over<true, FIXED>(x, out, flag, 0, 1); }
KERNEL(first_waits_for_last) { hand_over<FIXED, true>(x, out, flag, gridDim.x - 1, 0); }

KERNEL(arrive_without_waiting) {
    if (T) return;
    out[GROUP] = x[GROUP + 5];  // @write
    __threadfence();
    int arrived = atomicAdd(flag, 1) + 1;
    while (FIXED && arrived < gridDim.x) arrived = atomicAdd(flag, 0);
    __threadfence();
    out[2 + GROUP] = out[1 - GROUP] + (arrived > 2);  // @read
}

KERNEL(spin_lock) {
    if (T) return;
    while (atomicCAS(flag, 0, 1)) {}
    __threadfence();
    flag[1] += x[GROUP];  // @update
    if (FIXED) __threadfence();
    atomicExch(flag, 0);
}

// Deadlock.

KERNEL(flag_never_set) {
    if (GROUP == 1 && T == 0) atomicExch(flag + !FIXED, 1);
    while (GROUP == 0 && !atomicAdd(flag, 0)) {}  // @spin
    out[GROUP] = 1;
}

KERNEL(flag_set_after_barrier) {
    if (FIXED && T == 64) atomicExch(flag, 1);
    while (T == 0 && !atomicAdd(flag, 0)) {}  // @spin
    __syncthreads();  // @barrier
    if (T == 64) atomicExch(flag, 1);
    out[T] = x[T];
}

KERNEL(lanes_share_a_lock) {
    if (FIXED && T % 64) return;
    while (atomicCAS(flag, 0, 1)) {}  // @spin
    atomicAdd(flag + 1, 1);
    atomicExch(flag, 0);
}

// Bounds and alignment.

KERNEL(store_past_the_end) {
    if (int i = GROUP * 128 + T; !FIXED || i < 512) out[i] = x[T];  // @write
}

KERNEL(load_before_the_start) {
    out[T] = FIXED && T == 0 ? 0 : x[T - 1];  // @read
}

KERNEL(index_from_past_the_end) {
    int index = x[T + (FIXED ? 384 : 385)];  // @read
    out[T] = x[index];
}

KERNEL(tile_from_past_the_end) {
    __shared__ int tile[128];
    tile[T] = x[T + (FIXED ? 384 : 385)];  // @read
    __syncthreads();
    out[T] = tile[127 - T];
}

KERNEL(null_pointer) {
    int* pointer = x[0] || FIXED ? out : (int*)(long)x[0];
    pointer[T] = T;  // @write
}

KERNEL(lds_overrun) {
    __shared__ int tile[128];
    tile[T] = x[T];
    __syncthreads();
    out[T] = tile[FIXED ? (T + 1) % 128 : T + 1];  // @read
}

KERNEL(lds_underrun) {
    __shared__ int tile[128];
    tile[FIXED ? x[T] : x[T] - 1] = T;  // @write
    __syncthreads();
    if (T < 127) out[T] = tile[T];
}

KERNEL(scratch_overrun) {
    int local[100];
    for (int i = 0; i < 100; ++i) local[i] = x[i];
    out[T] = local[FIXED ? x[T] % 100 : x[T]];  // @read
}

__constant__ const int table[4] = {1, 2, 3, 4};
__device__ int variable[4];

KERNEL(store_to_constant) {
    int* volatile pointer = FIXED ? variable : (int*)table;
    if (T) return;
    pointer[1] = 5;  // @write
    out[0] = FIXED ? pointer[1] : 0;
}

KERNEL(misaligned_atomic) {
    atomicAdd((int*)((char*)flag + x[FIXED ? 4 : 2]), x[T]);  // @update
}

KERNEL(scalar_load_across_the_end) {
    const int2 pair = *(const int2*)(x + x[FIXED ? 510 : 511]);  // @read
    out[T] = pair.x + pair.y;  // @use
}

KERNEL(misaligned_scalar_load) {
    out[T] = *(const int*)((const char*)x + x[FIXED ? 4 : 2]);  // @read
}

// Undefined memory.

KERNEL(lds_half_filled) {
    __shared__ int tile[128];
    if (FIXED || T < 100) tile[T] = x[T];
    __syncthreads();
    int value = tile[127 - T];  // @read
    out[T] = value * 2;  // @use
}

KERNEL(lds_as_index) {
    __shared__ int tile[128];
    if (FIXED || T < 100) tile[T] = T;
    __syncthreads();
    int index = tile[127 - T];  // @read
    out[T] = x[index];  // @use
}

KERNEL(lds_as_condition) {
    __shared__ int tile[128];
    if (FIXED || T < 100) tile[T] = x[T];
    __syncthreads();
    int value = tile[127 - T];  // @read
    if (value > 63)  // @use
        out[T] = 1;
}

KERNEL(lds_padding) {
    __shared__ int tile[128];
    if (T < 100) tile[T] = x[T];
    __syncthreads();
    int value = ((volatile int*)tile)[T];  // @read
    out[T] = x[T] < (FIXED ? 100 : 101) ? value : 0;  // @use
}

KERNEL(scratch_half_filled) {
    int local[100];
    for (int i = 0; i < x[FIXED ? 100 : 50]; ++i) local[i] = x[i];
    int value = local[x[T] % 100];  // @read
    out[T] = value;  // @use
}

KERNEL(accumulate_into_empty) {
    if (FIXED) out[T] = 0;
    int old = out[T];  // @read
    out[T] = old + x[T];  // @use
}

KERNEL(atomic_into_empty) {
    if (FIXED) out[T] = 0;
    atomicAdd(&out[T], x[T]);  // @update
}

// Kernels that stop, or do not.

KERNEL(failed_assertion) {
    if (x[T] >= (FIXED ? 128 : 127)) abort();  // @trap
    out[T] = x[T];
}

KERNEL(endless_loop) {
    unsigned sum = 0;
    for (unsigned i = x[FIXED ? 0 : 1]; i != x[10]; i += 2) sum += x[i % 128];  // @loop
    out[T] = sum;
}

// Without a bug.

KERNEL(copy) {
    out[GROUP * blockDim.x + T] = x[GROUP * blockDim.x + T];  // @write
}

KERNEL(waves_loop_apart) {
    __shared__ int done[1];
    if (T == 0) done[0] = 0;
    __syncthreads();
    if (__builtin_amdgcn_readfirstlane(T) < 64) {
        for (int i = 0; i < x[300]; ++i) __syncthreads();
        if (T == 0) atomicExch(done, 1);
    } else {
        while (!atomicCAS(done, 2, 2)) __syncthreads();
    }
    out[T] = x[T];
}

extern "C" __global__ void scale(const float* x, float* out, float factor, int n) {
    if (T < n) out[T] = x[T] * factor + (FIXED || T != 70 ? 0 : 1e-3f);  // @write
}

extern "C" __global__ void root(const float* x, float* out, int rounds) {
    float value = x[T];
    for (int i = 0; i < rounds; ++i) value = __builtin_amdgcn_rsqf(value);
    out[T] = value;
}

extern "C" __global__ void __launch_bounds__(64) dynamic_lds(int* out) {
    extern __shared__ int tile[];
    tile[T] = T;  // @write
    __syncthreads();
    out[T] = tile[T];
}
