// Flags, barriers, cross-core signals, and the state of a core.
#pragma once

namespace AscendC {

// The value holds the two pipes.
#define CHIPLESS_EVENT(from, to) from##_##to = PIPE_##from << 4 | PIPE_##to
#define CHIPLESS_EVENTS(one, other) CHIPLESS_EVENT(one, other), CHIPLESS_EVENT(other, one)
enum class HardEvent : uint8_t {
    CHIPLESS_EVENTS(MTE2, MTE1), CHIPLESS_EVENTS(MTE2, MTE3), CHIPLESS_EVENTS(MTE3, MTE1), CHIPLESS_EVENTS(MTE1, M),
    CHIPLESS_EVENTS(MTE2, M), CHIPLESS_EVENTS(MTE2, V), CHIPLESS_EVENTS(MTE3, V), CHIPLESS_EVENTS(MTE1, V),
    CHIPLESS_EVENTS(M, V), CHIPLESS_EVENTS(S, V), CHIPLESS_EVENTS(S, MTE2), CHIPLESS_EVENTS(S, MTE3),
    CHIPLESS_EVENTS(M, FIX), CHIPLESS_EVENTS(MTE1, FIX), CHIPLESS_EVENTS(MTE2, FIX), CHIPLESS_EVENT(FIX, MTE3),
    CHIPLESS_EVENT(FIX, S), CHIPLESS_EVENT(M, S), CHIPLESS_EVENT(V, V), CHIPLESS_EVENT(FIX, FIX),
};
#undef CHIPLESS_EVENT
#undef CHIPLESS_EVENTS
using TEventID = int8_t;

enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };
enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

namespace lowering {

constexpr pipe_t source_of(HardEvent event) { return pipe_t(uint8_t(event) >> 4); }
constexpr pipe_t target_of(HardEvent event) { return pipe_t(uint8_t(event) & 15); }
constexpr HardEvent reversed(HardEvent event) { return HardEvent(target_of(event) << 4 | source_of(event)); }

inline void set(HardEvent event, int32_t id) {
    if (source_of(event) == target_of(event)) pipe_barrier(source_of(event));
    else set_flag(source_of(event), target_of(event), id);
}
inline void wait(HardEvent event, int32_t id) {
    if (source_of(event) != target_of(event)) wait_flag(source_of(event), target_of(event), id);
}
// The flags of the other kind of core, which a mixed kernel's shared code may name.
constexpr bool is_skipped(HardEvent event) {
    const auto joins = [=](pipe_t one, pipe_t other) {
        return (1 << source_of(event) | 1 << target_of(event)) == (1 << one | 1 << other);
    };
    if (g_coreType == AIV) return joins(PIPE_MTE2, PIPE_MTE1) || joins(PIPE_MTE1, PIPE_M) || joins(PIPE_M, PIPE_FIX);
    return joins(PIPE_V, PIPE_MTE2) || joins(PIPE_V, PIPE_MTE3) || joins(PIPE_V, PIPE_S) || joins(PIPE_V, PIPE_V);
}

// For an operation that spans two pipes. It takes an ID that no queue holds.
inline void order(HardEvent event) {
    const int32_t id = ascendc_fetch_event(event);
    set(event, id);
    wait(event, id);
}

}  // namespace lowering

template <HardEvent event> void SetFlag(int32_t id) {
    if constexpr (!lowering::is_skipped(event)) lowering::set(event, id);
}
template <HardEvent event> void WaitFlag(int32_t id) {
    if constexpr (!lowering::is_skipped(event)) lowering::wait(event, id);
}
template <pipe_t pipe> void PipeBarrier() {
    if constexpr (pipe != PIPE_V || g_coreType == AIV) pipe_barrier(pipe);
}
template <MemDsbT memory> void DataSyncBarrier() { dsb(memory); }

template <pipe_t source, pipe_t target> struct TQueSync {
    static_assert(source != target && source != PIPE_ALL && target != PIPE_ALL, "TQueSync joins two different pipes");
    void SetFlag(TEventID id) { set_flag(source, target, id); }
    void WaitFlag(TEventID id) { wait_flag(source, target, id); }
};

template <uint8_t mode, pipe_t pipe> void CrossCoreSetFlag(uint16_t flag) {
    ffts_cross_core_sync(pipe, 1 | (mode & 3) << 4 | (flag & 15) << 8);
}
template <uint8_t mode = 0, pipe_t pipe = PIPE_S> void CrossCoreWaitFlag(uint16_t flag) { wait_flag_dev(flag); }

// The flags are those that the reference reserves for it, so a kernel that also uses them clashes as on the chip.
template <bool vectors_only = true> void SyncAll() {
    constexpr uint16_t among_cubes = 11, to_cube = 12, to_vectors = 13, among_vectors = 14;
    pipe_barrier(PIPE_ALL);
    if constexpr (vectors_only) {
        CrossCoreSetFlag<0, PIPE_MTE3>(among_vectors);
        wait_flag_dev(among_vectors);
    } else if ASCEND_IS_AIV {
        CrossCoreSetFlag<2, PIPE_MTE3>(to_cube);
        wait_flag_dev(to_vectors);
    } else {
        wait_flag_dev(to_cube);
        CrossCoreSetFlag<0, PIPE_FIX>(among_cubes);
        wait_flag_dev(among_cubes);
        CrossCoreSetFlag<2, PIPE_MTE3>(to_vectors);
    }
}

inline void SetSyncBaseAddr(uint64_t address) { set_ffts_base_addr(address); }

template <class Element, CacheLine extent, DcciDst target = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(lowering::Global<Element> tensor) {
    dcci((__gm__ void*)tensor.GetPhyAddr(), extent, target);
}
template <class Element> Element ReadGmByPassDCache(__gm__ Element* address) {
    static_assert(std::is_integral_v<Element>, "ReadGmByPassDCache takes only integers");
    return ld_dev(address, 0);
}
template <class Element> void WriteGmByPassDCache(__gm__ Element* address, Element value) {
    static_assert(std::is_integral_v<Element>, "WriteGmByPassDCache takes only integers");
    st_dev(value, address, 0);
}

template <class Element> void SetAtomicType() {
    using namespace lowering;
    if constexpr (among<Element, float>) set_atomic_f32();
    else if constexpr (among<Element, half>) set_atomic_f16();
    else if constexpr (among<Element, bfloat16_t>) set_atomic_bf16();
    else if constexpr (among<Element, int32_t>) set_atomic_s32();
    else if constexpr (among<Element, int16_t>) set_atomic_s16();
    else if constexpr (among<Element, int8_t>) set_atomic_s8();
    else reject_type("setting an atomic operation", "use a float type, int8_t, int16_t or int32_t.");
}
template <class Element> void SetAtomicAdd() { SetAtomicType<Element>(), set_atomic_add(); }
template <class Element> void SetAtomicMax() { SetAtomicType<Element>(), set_atomic_max(); }
template <class Element> void SetAtomicMin() { SetAtomicType<Element>(), set_atomic_min(); }
inline void SetAtomicNone() { set_atomic_none(); }
inline void DisableDmaAtomic() { set_atomic_none(); }

inline void InitSocState() {
    set_atomic_none();
    set_mask_norm();
    if ASCEND_IS_AIV set_vector_mask(FULL_MASK, FULL_MASK);
    else set_l1_3d_size(0ull), set_padding(0ull);
}

inline int64_t GetSystemCycle() { return get_sys_cnt(); }
inline void Trap() { trap(); }

}  // namespace AscendC
