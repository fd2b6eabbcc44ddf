// Kernels that signal through atomics. x counts up from 0, out starts unwritten, and words starts as zeros.
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(const int* x, int* out, int* words, int which)
#define T int(threadIdx.x)
#define GROUP int(blockIdx.x)
#define GROUPS int(gridDim.x)
#define HELPER __device__ __attribute__((always_inline, nodebug))

HELPER int look(int* word) { return __hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT); }
HELPER void set(int* word, int value) { __hip_atomic_store(word, value, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT); }
HELPER int add(int* word, int value) {
    return __hip_atomic_fetch_add(word, value, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT);
}
HELPER void await(int* word, int least) {
    while (look(word) < least) {}
}
HELPER void lock(int* word) {
    while (atomicCAS(word, 0, 1)) {}
    __threadfence();
}

// Each of these has one race, which -DFIXED=1 mends. Some order of workgroups hides it.

// Workgroup `which` has the data, the next one receives it, and all but the receiver count.
KERNEL(all_but_one_sender) {
    if (T) return;
    if (GROUP != (which + 1) % GROUPS) {
        out[1 + GROUP] = x[7];  // @write
        add(words, 1);
    } else {
        await(words, GROUPS - 1 - !FIXED);
        out[0] = out[1 + which];  // @read
    }
}

KERNEL(one_flag_for_two) {
    if (T) return;
    if (GROUP != 1) {
        out[1 + GROUP] = x[7];  // @write
        __threadfence();
        atomicExch(words + (FIXED ? GROUP : 0), 1);
    } else {
        await(words + (FIXED ? which : 0), 1);
        out[0] = out[1 + which];  // @read
    }
}

KERNEL(either_wave_of_a_group) {
    __shared__ int count, slots[4];
    if (T == 0) count = 0;
    __syncthreads();
    if (T % 64) return;
    if (T != 64) {
        slots[T / 64] = x[7];  // @write
        add(&count, 1);
    } else {
        while (add(&count, 0) < (FIXED ? 3 : 2)) {}
        out[0] = slots[which];  // @read
    }
}

KERNEL(spin_that_counts) {
    if (T) return;
    if (GROUP != 1) {
        out[2 + GROUP] = x[7];  // @write
        add(words, 1);
    } else {
        for (words[1] = 0; look(words) < 1 + FIXED;) ++words[1];
        out[0] = out[2 + which];  // @read
    }
}

// Three workgroups for each tile. That of tile `which` waits for one too few.
KERNEL(one_tile_of_many) {
    int tile = GROUP / 3, part = GROUP % 3;
    if (T) return;
    if (part < 2) {
        out[GROUPS + GROUP] = x[3 + part];  // @write
        add(words + tile, 1);
    } else {
        await(words + tile, 2 - (!FIXED && tile == which));
        for (int i = 0, sum = 0; i < x[2]; ++i) out[tile] = sum += out[GROUPS + 3 * tile + i];  // @read
    }
}

KERNEL(flag_of_another) {
    if (T) return;
    if (GROUP == which) out[1] = x[7];  // @write
    if (GROUP != 1) return set(words + GROUP, 1);
    await(words + (FIXED ? which : 2 - which), 1);
    out[0] = out[1];  // @read
}

KERNEL(lock_gives_no_turn) {
    if (T) return;
    if (GROUP == which) out[1] = x[7];  // @write
    int writer_has_been;
    do {
        lock(words);
        writer_has_been = words[1] |= GROUP == which;
        set(words, 0);
    } while (FIXED && !writer_has_been);
    if (GROUP != which) atomicExch(out, out[1]);  // @read
}

KERNEL(look_without_waiting) {
    if (T) return;
    if (GROUP == which) {
        out[1] = x[7];  // @write
        return set(words, 1);
    }
    while (!look(words) && FIXED) {}
    out[0] = out[1];  // @read
}

// The reader may keep what it has read only if the other has not claimed the place by then.
KERNEL(read_then_look_for_a_claim) {
    if (T) return;
    if (GROUP == which % 2) {
        if (!atomicExch(words, 1)) words[1] = x[7];  // @write
        return;
    }
    int value = words[1];  // @read
    __threadfence();
    const int claimed = which < 2 ? look(words) : atomicAdd(words, x[0]);
    out[0] = 7;
    if (!claimed || !FIXED) out[1] = value;
    else out[2] = claimed;
}

KERNEL(look_without_a_fence) {
    if (T) return;
    if (GROUP == which) {
        out[1] = x[7];  // @write
        return set(words, 1);
    }
    out[0] = 7;
    if (!atomicAdd(words, 0)) return;
    if (FIXED) __threadfence();
    out[0] = out[1];  // @read
}

KERNEL(test_then_set) {
    if (T) return;
    if (GROUP == which) {
        while (FIXED ? atomicCAS(words, 0, 1) : look(words)) {}
        set(words, 1), __threadfence();
        words[1] += 3;  // @update
        set(words, 0);
    } else {
        while (FIXED ? atomicCAS(words, 0, 2) : look(words)) {}
        set(words, 2), __threadfence();
        words[1] ^= x[4];  // @update
        set(words, 0);
    }
    if (add(words + 2, 1)) out[0] = look(words + 1);
}

KERNEL(fence_of_another_wave) {
    if (GROUP == which) {
        if (T == 64) out[1] = x[7];  // @write
        if (T == 128 && !FIXED) __threadfence();
        __syncthreads();
        if (T == 0 && FIXED) __threadfence();
        if (T == 0) atomicExch(words, 1);
    } else if (T == 0) {
        await(words, 1);
        out[0] = out[1];  // @read
    }
}

KERNEL(write_back_not_awaited) {
    if (T) return;
    if (GROUP == which) {
        out[1] = x[7];  // @write
#ifdef __gfx942__
        asm volatile("buffer_wbl2 sc1\n.if %0\ns_waitcnt vmcnt(0)\n.endif" ::"n"(FIXED) : "memory");
#else
        asm volatile("global_wb scope:SCOPE_DEV\n.if %0\ns_wait_storecnt 0\n.endif" ::"n"(FIXED) : "memory");
#endif
        atomicExch(words, 1);
    } else {
        await(words, 1);
        out[0] = out[1];  // @read
    }
}

KERNEL(one_reader_is_not_awaited) {
    if (T) return;
    if (GROUP < GROUPS - 1) {
        out[GROUP] = words[1] + 7;  // @read
        if (FIXED || GROUP != which) add(words, 1);
    } else {
        await(words, GROUPS - 1 - !FIXED);
        words[1] = 1;  // @write
    }
}

KERNEL(reader_of_equal_writes) {
    if (T) return;
    if (FIXED || GROUP != which) words[0] = x[7];  // @write
    out[GROUP] = words[x[0]];  // @read
}

KERNEL(equal_to_the_last_write) {
    if (T) return;
    if (GROUP == which) words[x[FIXED]] = 1;  // @write
    words[x[0]] = 7;  // @write
    out[GROUP] = 7;
}

KERNEL(equal_write_after_a_read) {
    if (T) return;
    if (GROUP == which) out[0] = words[x[FIXED]] + 7;  // @read
    words[x[0]] = 1;  // @write
}

KERNEL(equal_to_an_atomic_sum) {
    if (T) return;
    if (GROUP == which) atomicAdd(words + FIXED, 1);  // @update
    else words[x[0]] = 1;  // @write
    out[GROUP] = 7;
}

KERNEL(branch_on_what_is_unwritten) {
    __shared__ int ready[1];
    if (T == 64 * which) ready[x[0]] = x[1];  // @write
    if (FIXED) __syncthreads();
    if (T == 64 && ready[x[0]]) out[0] = 7;  // @read
}

KERNEL(relay_of_what_is_unwritten) {
    __shared__ int first[1], second[1];
    if (T == 64 * which) first[x[0]] = x[7];  // @write
    if (FIXED) __syncthreads();
    if (T == 64) second[0] = first[0];  // @read
    __syncthreads();
    if (T == 0) out[0] = second[0];
}

// Whether the receiver sees the count of 1 depends on the order, so this both races and hangs.
KERNEL(count_that_may_be_missed) {
    if (T) return;
    if (GROUP != 1) {
        out[1 + GROUP] = x[7];
        add(words, 1);
    } else {
        while (look(words) != 1) {}
        out[0] = out[1 + which];
    }
}

// These are correct. Each leaves in out[0] the sum of x[0] to x[GROUPS - 1].

HELPER void last_one_out(int* out, int* words) {
    if (add(words + 3, 1) == GROUPS - 1) out[0] = words[2];
}

KERNEL(spin_lock) {
    if (T) return;
    lock(words);
    words[2] += x[GROUP];
    set(words, 0);
    last_one_out(out, words);
}

KERNEL(ticket_lock) {
    if (T) return;
    volatile int* serving = words + 1;
    for (int ticket = atomicAdd(words, 1); *serving != ticket;) {}
    __threadfence();
    words[2] += x[GROUP];
    __threadfence();
    *serving = *serving + 1;
    last_one_out(out, words);
}

KERNEL(lock_that_counts_its_tries) {
    if (T) return;
    while (atomicAdd(words, 1)) {}
    __threadfence();
    words[2] += x[GROUP];
    set(words, 0);
    last_one_out(out, words);
}

KERNEL(swap_loop) {
    if (T) return;
    int old = words[2];
    for (int assumed = old - 1; assumed != old;) assumed = old, old = atomicCAS(words + 2, old, old + x[GROUP]);
    last_one_out(out, words);
}

KERNEL(last_group_done) {
    __shared__ bool is_last;
    if (T == 127) out[1 + GROUP] = x[GROUP];
    __threadfence();
    __syncthreads();
    if (T == 0) is_last = atomicInc((unsigned*)words, GROUPS) == GROUPS - 1, __threadfence();
    __syncthreads();
    if (!is_last || T != 70) return;
    int sum = 0;
    for (int i = 0; i < GROUPS; ++i) sum += out[1 + i];
    out[0] = sum, words[0] = 0;
}

KERNEL(work_queue) {
    if (T) return;
    for (int item; (item = atomicAdd(words, 1)) < GROUPS;) {
        out[1 + item] = x[item];
        if (add(words + 1, 1) < GROUPS - 1) continue;
        for (int i = 0, sum = 0; i < GROUPS; ++i) out[0] = sum += out[1 + i];
    }
}

// The last to arrive clears the count, and lets the others go.
HELPER void grid_barrier(int* count, int* generation) {
    __syncthreads();
    if (T == 0) {
        int before = look(generation);
        if (add(count, 1) == GROUPS - 1) atomicExch(count, 0), add(generation, 1);
        else await(generation, before + 1);
    }
    __syncthreads();
}

KERNEL(scan_with_grid_barriers) {
    int* sums = out + 1;
    if (T == 70) sums[GROUP] = x[GROUP];
    for (int step = 1; step < GROUPS; step *= 2) {
        grid_barrier(words, words + 1);
        int before = T == 70 && GROUP >= step ? sums[GROUP - step] : 0;
        grid_barrier(words, words + 1);
        if (T == 70) sums[GROUP] += before;
    }
    if (T == 70 && GROUP == GROUPS - 1) out[0] = sums[GROUP];
}

KERNEL(decoupled_look_back) {
    enum { NOTHING, OWN, PREFIX };
    int *own = out + 1, *prefix = own + GROUPS, sum = 0;
    if (T) return;
    own[GROUP] = x[GROUP];
    set(words + GROUP, OWN);
    for (int other = GROUP - 1, status = OWN; other >= 0 && status != PREFIX; --other) {
        while ((status = look(words + other)) == NOTHING) {}
        sum += (status == OWN ? own : prefix)[other];
    }
    prefix[GROUP] = sum + x[GROUP];
    set(words + GROUP, PREFIX);
    if (GROUP == GROUPS - 1) out[0] = prefix[GROUP];
}

// Split-K's parts add to the output in turn. The whole workgroup waits, in a loop of barriers.
KERNEL(parts_take_turns) {
    while (__syncthreads_and(T || look(words) != GROUP)) {}
    out[T] = (GROUP ? out[T] : T) + x[GROUP];
    __syncthreads();
    if (T == 0) set(words, GROUP + 1);
}

KERNEL(ring_of_two_slots) {
    int *slots = out + 1, *made = words, *taken = words + 1, sum = 0;
    if (T || GROUP > 1) return;
    for (int i = 0; i < GROUPS; ++i) {
        await(GROUP ? taken : made, GROUP ? i - 1 : i + 1);
        if (GROUP) slots[i % 2] = x[i];
        else out[0] = sum += slots[i % 2];
        set(GROUP ? made : taken, i + 1);
    }
}

// Two senders set one flag, and both follow the workgroup that wrote.
KERNEL(either_of_two_relays) {
    if (T || GROUP > 3) return;
    if (GROUP == 2) out[1] = GROUPS * (GROUPS - 1) / 2, set(words, 1);
    else if (GROUP) await(words, 1), set(words + 1, 1);
    else await(words + 1, 1), out[0] = out[1];
}

KERNEL(flags_of_one_byte) {
    if (T) return;
    char* flags = (char*)words;
    out[1 + GROUP] = x[GROUP];
    __hip_atomic_store(flags + GROUP, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    for (int i = 0, sum = 0; GROUP == 0 && i < GROUPS; ++i) {
        while (!__hip_atomic_load(flags + i, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
        out[0] = sum += out[1 + i];
    }
}

// The compiler would make one atomicAdd of a whole wave's.
KERNEL(take_tickets) { out[256 * GROUP + T] = atomicInc((unsigned*)words, -1); }

// Runs a list of steps for each actor, which is a workgroup or a wave. The test has the same numbers for them.
enum { END, READ, WRITE, ADD, SET, AWAIT, LOCK, UNLOCK };

extern "C" __global__ void interpret(const int4* __restrict__ steps, int* out, int* data, int* words) {
    if (T % warpSize) return;
    int actor = GROUP * (blockDim.x / warpSize) + T / warpSize, sum = 0;
    for (steps += 32 * actor; steps->x != END; ++steps) {
        int kind = steps->x, place = steps->y, value = steps->z;
        if (kind == READ) sum += data[place];
        else if (kind == WRITE) data[place] = value;
        else if (kind == ADD) add(words + place, value);
        else if (kind == AWAIT) await(words + place, value);
        else if (kind == LOCK) lock(words + place);
        else set(words + place, kind == SET);
    }
    out[actor] = sum;
}
