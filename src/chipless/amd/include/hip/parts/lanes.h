// Shuffles, ballots and votes. A mask has 64 bits on both chips.
#pragma once

CHIPLESS_DEVICE unsigned __lane_id() {
    unsigned low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
    return warpSize == 32 ? low : __builtin_amdgcn_mbcnt_hi(~0u, low);
}

CHIPLESS_DEVICE unsigned long long __ballot(int predicate) {
#ifdef __gfx942__
    return __builtin_amdgcn_ballot_w64(predicate);
#else
    return __builtin_amdgcn_ballot_w32(predicate);
#endif
}
CHIPLESS_DEVICE unsigned long long __activemask() { return __ballot(1); }
CHIPLESS_DEVICE int __any(int predicate) { return __ballot(predicate) != 0; }
CHIPLESS_DEVICE int __all(int predicate) { return __ballot(!predicate) == 0; }
CHIPLESS_DEVICE unsigned long long __lanemask_lt() { return (1ull << __lane_id()) - 1; }
CHIPLESS_DEVICE unsigned long long __ballot_sync(unsigned long long mask, int p) { return __ballot(p) & mask; }
CHIPLESS_DEVICE int __any_sync(unsigned long long mask, int p) { return __ballot_sync(mask, p) != 0; }
CHIPLESS_DEVICE int __all_sync(unsigned long long mask, int p) { return __ballot_sync(mask, !p) == 0; }

// Often only the source lane has set the value. Without this, the compiler may assume that every lane has.
#define CHIPLESS_UNSET __attribute__((maybe_undef))

namespace chipless {
template <class T> CHIPLESS_DEVICE T from_lane(CHIPLESS_UNSET T value, int lane) {
    int words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
    for (int& word : words) word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
    __builtin_memcpy(&value, words, sizeof(T));
    return value;
}
}  // namespace chipless

// Each group of `width` lanes shuffles by itself. A lane whose source is outside its group keeps its own value.
template <class T> CHIPLESS_DEVICE T __shfl(CHIPLESS_UNSET T value, int source, int width = warpSize) {
    return chipless::from_lane(value, (__lane_id() & -width) | (source & (width - 1)));
}
template <class T> CHIPLESS_DEVICE T __shfl_up(CHIPLESS_UNSET T value, unsigned delta, int width = warpSize) {
    unsigned lane = __lane_id();
    return chipless::from_lane(value, (lane & (width - 1)) >= delta ? lane - delta : lane);
}
template <class T> CHIPLESS_DEVICE T __shfl_down(CHIPLESS_UNSET T value, unsigned delta, int width = warpSize) {
    unsigned lane = __lane_id();
    return chipless::from_lane(value, (lane & (width - 1)) + delta < width ? lane + delta : lane);
}
template <class T> CHIPLESS_DEVICE T __shfl_xor(CHIPLESS_UNSET T value, int bits, int width = warpSize) {
    unsigned lane = __lane_id();
    return chipless::from_lane(value, (lane ^ bits) <= (lane | (width - 1)) ? lane ^ bits : lane);
}

#define CHIPLESS_SYNC(name)                                                                                   \
    template <class T>                                                                                        \
    CHIPLESS_DEVICE T name##_sync(unsigned long long, CHIPLESS_UNSET T value, int by, int width = warpSize) { \
        return name(value, by, width);                                                                        \
    }
CHIPLESS_SYNC(__shfl)
CHIPLESS_SYNC(__shfl_up)
CHIPLESS_SYNC(__shfl_down)
CHIPLESS_SYNC(__shfl_xor)
