// Gathering, sorting and transposing.
#pragma once

namespace AscendC {

template <class Element>
void Gather(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<uint32_t> offsets,
            uint32_t base, lowering::Mask mask, lowering::Repeats repeats, uint16_t repeat_stride) {
    using namespace lowering;
    if (!masked<true>(mask)) return;
    require_16_or_32<Element>("Gather");
    vgather(ub_bits(dst), ub(offsets), uint64_t(ub(src)) + base, repeat_stride, repeats);
}
// It works under masks of bits, and leaves the last one set.
template <class Element>
void Gather(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<uint32_t> offsets,
            uint32_t base, uint32_t count) {
    constexpr uint32_t width = lowering::per_repeat<lowering::Unsigned<Element>>;
    const uint32_t whole = count / width * width;
    if (whole) Gather(dst, src, offsets, base, width, whole / width, DEFAULT_REPEAT_STRIDE);
    if (whole < count) Gather(dst[whole], src, offsets[whole], base, count - whole, 1, DEFAULT_REPEAT_STRIDE);
}

struct GatherRepeatParams {
    GatherRepeatParams() = default;
    GatherRepeatParams(uint8_t block_stride, uint8_t repeat_stride)
        : dstBlkStride(block_stride), dstRepStride(repeat_stride) {}
    uint8_t dstBlkStride = 1;
    uint16_t dstRepStride = 8;
};
template <class Element>
void Gatherb(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<uint32_t> offsets,
             lowering::Repeats repeats, const GatherRepeatParams& p) {
    using namespace lowering;
    if (masked<true>(128)) vgatherb(ub(dst), ub(offsets), uint64_t(ub(src)), p.dstRepStride, p.dstBlkStride, repeats);
}

struct GatherMaskParams {
    GatherMaskParams() = default;
    CHIPLESS_TAKES(GatherMaskParams, 4, src0BlockStride, repeatTimes, src0RepeatStride, src1RepeatStride)
    uint8_t src0BlockStride = 1, src1RepeatStride = 8;
    uint16_t repeatTimes = 0, src0RepeatStride = 8;
};

namespace lowering {

// The width of the choices decides that of the elements.
template <class Bits>
uint64_t compress(Local<Bits> dst, Local<Bits> src, Local<Bits> choices, uint8_t pattern, bool counts, uint32_t mask,
                  const GatherMaskParams& p) {
    static_assert(among<Bits, uint16_t, uint32_t>, "GatherMask takes its choices as uint16_t or uint32_t");
    if (!runs_on(Hardware::UB)) return 0;
    counts ? set_mask_count() : set_mask_norm();
    set_vector_mask(0ull, uint64_t(mask));
    vreducev2(ub(dst), ub(src), ub(choices), p.repeatTimes, p.src0BlockStride, pattern, p.src0RepeatStride,
              p.src1RepeatStride);
    set_mask_norm();
    // AscendC leaves this wait to the compiler.
    order(HardEvent::V_S);
    return get_rsvd_cnt();
}

}  // namespace lowering

template <class Element, class Bits>
void GatherMask(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<Bits> choices, bool counts,
                uint32_t mask, const GatherMaskParams& p, uint64_t& kept) {
    const auto to = dst.template ReinterpretCast<Bits>(), from = src.template ReinterpretCast<Bits>();
    kept = lowering::compress(to, from, choices, 0, counts, mask, p);
}
template <class Element>
void GatherMask(lowering::Local<Element> dst, lowering::Local<Element> src, uint8_t pattern, bool counts, uint32_t mask,
                const GatherMaskParams& p, uint64_t& kept) {
    using Bits = lowering::Unsigned<Element>;
    const auto to = dst.template ReinterpretCast<Bits>(), from = src.template ReinterpretCast<Bits>();
    kept = lowering::compress(to, from, from, pattern, counts, mask, p);
}

template <class Element>
void Sort32(lowering::Local<Element> dst, lowering::Local<Element> scores, lowering::Local<uint32_t> indices,
            int32_t repeats) {
    using namespace lowering;
    if (runs_on(Hardware::UB)) vbitsort(ub(dst), ub(scores), ub(indices), repeats);
}

struct MrgSort4Info {
    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t* lengths, bool stops, uint16_t valid, uint16_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]}, ifExhaustedSuspension(stops),
          validBit(valid), repeatTimes(repeats) {}
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;
};
template <class Element> struct MrgSortSrcList {
    MrgSortSrcList() = default;
    MrgSortSrcList(lowering::Local<Element> a, lowering::Local<Element> b, lowering::Local<Element> c,
                   lowering::Local<Element> d)
        : src1(a), src2(b), src3(c), src4(d) {}
    LocalTensor<Element> src1, src2, src3, src4;
};
template <class Element>
void MrgSort(lowering::Local<Element> dst, const MrgSortSrcList<Element>& src, const MrgSort4Info& p) {
    using Pointer = __ubuf__ Element*;
    if (!lowering::runs_on(Hardware::UB)) return;
    // A list that is not valid needs no tensor.
    Pointer lists[] = {Pointer(src.src1.GetPhyAddr()), Pointer(src.src2.GetPhyAddr()), Pointer(src.src3.GetPhyAddr()),
                       Pointer(src.src4.GetPhyAddr())};
    uint64_t lengths = 0;
    for (int list = 0; list < 4; ++list) lengths |= uint64_t(p.elementLengths[list]) << 16 * list;
    const uint64_t config = p.repeatTimes | (p.validBit & 15) << 8 | p.ifExhaustedSuspension << 12;
    vmrgsort4(lowering::ub(dst), lists, lengths, config);
}

// It moves 16 by 16 elements of 16 bits, whatever the tensors' type.
template <class Element> void Transpose(lowering::Local<Element> dst, lowering::Local<Element> src) {
    using namespace lowering;
    if (runs_on(Hardware::UB)) vtranspose((__ubuf__ uint16_t*)ub(dst), (__ubuf__ uint16_t*)ub(src));
}

enum class TransposeType : uint8_t { TRANSPOSE_ND2ND_B16 = 10, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW };
struct TransposeParamsExt {
    TransposeParamsExt() = default;
    CHIPLESS_TAKES(TransposeParamsExt, 5, nSize, cSize, hSize, wSize, transposeType)
    uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};
template <class Element>
void Transpose(lowering::Local<Element>, lowering::Local<Element>, lowering::Local<uint8_t>,
               const TransposeParamsExt&) {
    lowering::unmodelled("Transpose with TransposeParamsExt");
}

constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;
struct TransDataTo5HDParams {
    TransDataTo5HDParams() = default;
    CHIPLESS_TAKES(TransDataTo5HDParams, 5, dstHighHalf, srcHighHalf, repeatTimes, dstRepStride, srcRepStride)
    bool dstHighHalf = false, srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;
};
namespace lowering {
template <class Element> constexpr bool transposes = sizeof(Element) <= 4 && !among<Element, bfloat16_t, int4b_t>;
}
template <class Element> void TransDataTo5HD(uint64_t* dst, uint64_t* src, const TransDataTo5HDParams& p) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    if (!transposes<Element>) reject_type("TransDataTo5HD", "reinterpret the tensors as integers of 8, 16 or 32 bits.");
    set_va_reg_sb(VA0, dst), set_va_reg_sb(VA1, dst + 8), set_va_reg_sb(VA2, src), set_va_reg_sb(VA3, src + 8);
    if constexpr (sizeof(Element) == 1)
        scatter_vnchwconv_b8(VA0, VA2, p.repeatTimes, p.dstRepStride, p.srcRepStride, p.dstHighHalf, p.srcHighHalf);
    else if constexpr (sizeof(Element) == 2)
        scatter_vnchwconv_b16(VA0, VA2, p.repeatTimes, p.dstRepStride, p.srcRepStride);
    else
        scatter_vnchwconv_b32(VA0, VA2, p.repeatTimes, p.dstRepStride, p.srcRepStride);
}
template <class Element>
void TransDataTo5HD(const LocalTensor<Element> (&dst)[16], const LocalTensor<Element> (&src)[16],
                    const TransDataTo5HDParams& p) {
    static_assert(lowering::transposes<Element>, "TransDataTo5HD takes half, float and integers of up to 32 bits");
    uint64_t to[16], from[16];
    for (int row = 0; row < 16; ++row) to[row] = dst[row].GetPhyAddr(), from[row] = src[row].GetPhyAddr();
    TransDataTo5HD<Element>(to, from, p);
}

}  // namespace AscendC
