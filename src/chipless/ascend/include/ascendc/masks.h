// The vector mask, and the two ways in which an operation sets it: from a count, or from a mask and repeats.
#pragma once

namespace AscendC {

enum class MaskMode : uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
    UnaryRepeatParams() = default;
    CHIPLESS_TAKES(UnaryRepeatParams, 4, dstBlkStride, srcBlkStride, dstRepStride, srcRepStride)
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
    BinaryRepeatParams() = default;
    CHIPLESS_TAKES(BinaryRepeatParams, 6, dstBlkStride, src0BlkStride, src1BlkStride, dstRepStride, src0RepStride,
                   src1RepStride)
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

#define CHIPLESS_UNARY_STRIDES(p) p.dstBlkStride, p.srcBlkStride, p.dstRepStride, p.srcRepStride
#define CHIPLESS_BINARY_STRIDES(p) \
    p.dstBlkStride, p.src0BlkStride, p.src1BlkStride, p.dstRepStride, p.src0RepStride, p.src1RepStride

inline void SetMaskCount() { set_mask_count(); }
inline void SetMaskNorm() { set_mask_norm(); }
inline void ResetMask() {
    if ASCEND_IS_AIV set_vector_mask(FULL_MASK, FULL_MASK);
}

namespace lowering {

// An operation's mask argument: a number of leading lanes, or two words of bits.
struct Mask {
    Mask(const uint64_t* words) : low(words[0]), high(words[1]) {}
    template <class Number, std::enable_if_t<std::is_convertible_v<Number, uint64_t>, int> = 0>
    Mask(Number lanes) : low(ones(lanes)), high(uint64_t(lanes) > 64 ? ones(lanes - 64) : 0) {}

    static uint64_t ones(uint64_t count) { return count < 64 ? (1ull << count) - 1 : FULL_MASK; }
    uint64_t low, high;
};

// AscendC takes a uint8_t, so 256 repeats silently become none. A wider type lets the intrinsic report that.
using Repeats = int64_t;

// Whether this core runs the operation. The mask stays set afterwards, as in AscendC.
template <bool sets_mask> bool masked(Mask mask) {
    if (!runs_on(Hardware::UB)) return false;
    if constexpr (sets_mask) set_vector_mask(mask.high, mask.low);
    else ascendc_keep_mask();
    return true;
}

// Count mode for the operation that runs while this lives. It leaves the full mask of bits.
template <bool sets_mask = true> struct Counting {
    explicit Counting(int64_t count) {
        if constexpr (sets_mask && g_coreType == AIV) set_mask_count(), set_vector_mask(0ull, uint64_t(count));
    }
    ~Counting() {
        if constexpr (sets_mask && g_coreType == AIV) set_mask_norm(), ResetMask();
    }
};

}  // namespace lowering

template <class Element, MaskMode mode = MaskMode::NORMAL> void SetVectorMask(uint64_t high, uint64_t low) {
    if ASCEND_IS_AIV set_vector_mask(high, low);
}
template <class Element, MaskMode mode = MaskMode::NORMAL> void SetVectorMask(int32_t lanes) {
    const lowering::Mask mask(lanes == 32 && sizeof(Element) == 8 ? 128 : lanes);
    if constexpr (mode == MaskMode::COUNTER) SetVectorMask<Element>(0, lanes);
    else SetVectorMask<Element>(mask.high, mask.low);
}

}  // namespace AscendC
