// What every Tensix kernel gets with no include. descriptors.py defines the CHIPLESS_ macros before this,
// and build.py brings the standard library.
#pragma once
#include <chipless/device.h>

namespace chipless::model {
#include <chipless/generated_requests.h>
}

#define tt_l1_ptr
#define tt_reg_ptr
#define FORCE_INLINE inline
#define ALWI inline
#define TT_KERNEL static inline

// Both forms of the entry point, `void kernel_main()` and `namespace NAMESPACE { void MAIN { } }`, give this name.
#define NAMESPACE compute_kernel
#define MAIN kernel_main()
namespace NAMESPACE {}
using namespace NAMESPACE;

#ifdef TRISC_UNPACK
#define UNPACK(...) __VA_ARGS__
#else
#define UNPACK(...)
#endif
#ifdef TRISC_MATH
#define MATH(...) __VA_ARGS__
#else
#define MATH(...)
#endif
#ifdef TRISC_PACK
#define PACK(...) __VA_ARGS__
#else
#define PACK(...)
#endif

// Assertions are checked, as under the watcher. Its other hooks and the profiler's have nothing to do here.
#define ASSERT(condition, ...) ((condition) ? void() : __builtin_trap())
#define LLK_ASSERT(...)
#define LLK_SAN_FUNCTION()
#define SAN_HOOK(...)
#define WAYPOINT(...)
#define DEBUG_STATUS(...)
#define WATCHER_RING_BUFFER_PUSH(...)
#define DeviceZoneScopedN(...)
#define DeviceZoneScopedMainN(...)
#define DeviceZoneScopedSumN1(...)
#define DeviceZoneScopedSumN2(...)
#define DeviceTimestampedData(...)
#define DeviceRecordEvent(...)

namespace chipless {

// Hands the model a string, for the request that follows.
inline void spell(const char* text) {
    while (*text) {
        uint64_t word = 0;
        for (int shift = 0; shift < 64 && *text; shift += 8) word |= uint64_t(uint8_t(*text++)) << shift;
        model::spell(word);
    }
}

// For what compiles, so that libraries which mention it load, but is not modelled.
inline void refuse(const char* what) { spell(what), model::refuse(); }

}  // namespace chipless

#include "riscv.h"
#include "types.h"

#include "arguments.h"
#include "bindings.h"
#include "circular_buffers.h"
#include "print.h"

inline uint8_t get_absolute_logical_x() { return chipless::model::own_coordinate(1u, 0u); }
inline uint8_t get_absolute_logical_y() { return chipless::model::own_coordinate(1u, 1u); }
inline uint8_t get_relative_logical_x() { return chipless::model::own_coordinate(2u, 0u); }
inline uint8_t get_relative_logical_y() { return chipless::model::own_coordinate(2u, 1u); }

// A kernel has several threads only on later chips.
inline uint32_t get_num_threads() { return 1; }
inline uint32_t get_my_thread_id() { return 0; }

template <ProgrammableCoreType = ProgrammableCoreType::TENSIX> constexpr uint32_t get_semaphore(uint32_t id) {
#ifdef CHIPLESS_SEMAPHORE_ADDRESSES  // CreateSemaphore gave an address for part of 2024. Kernels of both kinds then
                                     // work.
    return id;
#endif
    return CHIPLESS_SEMAPHORES + id * L1_ALIGNMENT;
}

inline void invalidate_l1_cache() { chipless_fence(); }

// The model's threads have no time to pass, and no cache that needs writing back.
inline void scoped_lock_release_cache_ops(uintptr_t, uint32_t) {}
inline void riscv_wait(uint32_t) {}
inline void clobber_all_memory() {}

constexpr uint32_t mulsi3(uint32_t a, uint32_t b) { return a * b; }
template <uint32_t DIVISOR> constexpr uint32_t udivsi3_const_divisor(uint32_t n) { return n / DIVISOR; }
template <uint32_t DIVISOR> constexpr uint32_t umodsi3_const_divisor(uint32_t n) { return n % DIVISOR; }
constexpr uint32_t align(uint32_t address, uint32_t unit) { return (address + unit - 1) / unit * unit; }
constexpr uint32_t align_power_of_2(uint32_t address, uint32_t unit) { return align(address, unit); }

namespace ckernel {
enum ThreadId { BriscThreadId, UnpackThreadId, MathThreadId, PackThreadId };
inline void mailbox_write(uint8_t thread, uint32_t value) { chipless::model::mailbox_write(thread, value); }
inline uint32_t mailbox_read(uint8_t thread) { return chipless::model::mailbox_read(thread); }
template <class T> T load_blocking(const volatile T* word) { return *word; }
}  // namespace ckernel

#ifdef COMPILE_FOR_TRISC
constexpr bool DST_ACCUM_MODE = CHIPLESS_FP32_DEST, APPROX = CHIPLESS_APPROXIMATE;
#define DST_SYNC_MODE (CHIPLESS_FULL_SYNC ? ckernel::DstSync::SyncFull : ckernel::DstSync::SyncHalf)
#define MATH_FIDELITY ckernel::MathFidelity(CHIPLESS_PHASES == 1 ? 0 : CHIPLESS_PHASES)
#include "tile_values.h"
using namespace ckernel;
#else
#include "common_values.h"
#include "dataflow.h"
#include "tensor_accessor.h"
#endif
