// Comparing and selecting.
#pragma once

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

#define CHIPLESS_COMPARE(family, ...)                          \
    switch (mode) {                                            \
        case CMPMODE::LT: return family##_lt(__VA_ARGS__);     \
        case CMPMODE::GT: return family##_gt(__VA_ARGS__);     \
        case CMPMODE::EQ: return family##_eq(__VA_ARGS__);     \
        case CMPMODE::LE: return family##_le(__VA_ARGS__);     \
        case CMPMODE::GE: return family##_ge(__VA_ARGS__);     \
        case CMPMODE::NE: return family##_ne(__VA_ARGS__);     \
    }

// On A2/A3 a comparison into a tensor ignores its mask argument.
template <class Element, class Bits, bool = true>
void Compare(lowering::Local<Bits> dst, lowering::Local<Element> src0, lowering::Local<Element> src1, CMPMODE mode,
             lowering::Mask, lowering::Repeats repeats, const BinaryRepeatParams& p) {
    using namespace lowering;
    if (!masked<false>(0)) return;
    CHIPLESS_COMPARE(vcmpv, (__ubuf__ uint8_t*)ub(dst), ub(src0), ub(src1), repeats, CHIPLESS_BINARY_STRIDES(p))
}
template <class Element, class Bits, bool = true>
void Compares(lowering::Local<Bits> dst, lowering::Local<Element> src, Element scalar, CMPMODE mode,
              lowering::Mask, lowering::Repeats repeats, const UnaryRepeatParams& p) {
    using namespace lowering;
    if (!masked<false>(0)) return;
    CHIPLESS_COMPARE(vcmpvs, (__ubuf__ uint8_t*)ub(dst), ub(src), scalar, repeats, CHIPLESS_UNARY_STRIDES(p))
}
template <class Element, bool sets_mask = true>
void Compare(lowering::Local<Element> src0, lowering::Local<Element> src1, CMPMODE mode, lowering::Mask mask,
             const BinaryRepeatParams& p) {
    using namespace lowering;
    if (!masked<sets_mask>(mask)) return;
    CHIPLESS_COMPARE(vcmp, ub(src0), ub(src1), 1, CHIPLESS_BINARY_STRIDES(p))
}
#undef CHIPLESS_COMPARE

namespace lowering {

// Calls `run(first element, repeats)` over whole repeats, in parts whose bits start on a block.
template <class Element, class Run> void in_whole_repeats(uint32_t count, Run run) {
    constexpr uint32_t width = ONE_REPEAT_BYTE_SIZE / sizeof(Element), most = 252;
    if (count % width) ascendc_rounded_down(count * sizeof(Element), ONE_REPEAT_BYTE_SIZE);
    for (uint32_t done = 0; !done || done < count / width; done += most)
        run(done * width, min(count / width - done, most));
}

// vsel takes its third input from the compare register, which loads only from UB. AscendC goes through its last 8 KB.
template <class Element> void load_compare_register(Element value) {
    const auto staging = (__ubuf__ Element*)uint64_t(TOTAL_VEC_LOCAL_SIZE);
    const Counting<> counting(per_block<Element>);
    pipe_barrier(PIPE_V);
    vector_dup(staging, value, 1, 1, 1, 8, 0);
    pipe_barrier(PIPE_V);
    set_cmpmask(staging);
    pipe_barrier(PIPE_V);
}

template <class Bits> void prepare_selection(Local<Bits> choices, SELMODE mode) {
    if (mode == SELMODE::VSEL_TENSOR_TENSOR_MODE) return load_compare_register<uint32_t>(uint64_t(ub(choices)));
    if (mode != SELMODE::VSEL_CMPMASK_SPR) reject("Select has two tensors, but the scalar mode", "pass a scalar.");
    set_cmpmask(ub(choices));
    pipe_barrier(PIPE_V);
}

}  // namespace lowering

template <class Element, class Bits>
void Compare(lowering::Local<Bits> dst, lowering::Local<Element> src0, lowering::Local<Element> src1, CMPMODE mode,
             uint32_t count) {
    lowering::in_whole_repeats<Element>(count, [&](uint32_t at, uint32_t repeats) {
        Compare(dst[at / lowering::bits<Bits>], src0[at], src1[at], mode, 0, repeats, {});
    });
}
template <class Element, class Bits>
void Compares(lowering::Local<Bits> dst, lowering::Local<Element> src, Element scalar, CMPMODE mode,
              uint32_t count) {
    lowering::in_whole_repeats<Element>(count, [&](uint32_t at, uint32_t repeats) {
        Compares(dst[at / lowering::bits<Bits>], src[at], scalar, mode, 0, repeats, {});
    });
}
template <class Element, class Bits, bool = true>
void CompareScalar(lowering::Local<Bits> dst, lowering::Local<Element> src, Element scalar,
                   CMPMODE mode, lowering::Mask mask, lowering::Repeats repeats, const UnaryRepeatParams& p) {
    Compares(dst, src, scalar, mode, mask, repeats, p);
}
template <class Element, class Bits>
void CompareScalar(lowering::Local<Bits> dst, lowering::Local<Element> src, Element scalar,
                   CMPMODE mode, uint32_t count) {
    Compares(dst, src, scalar, mode, count);
}

template <class Element> void GetCmpMask(lowering::Local<Element> dst) {
    if (lowering::runs_on(Hardware::UB)) get_cmpmask(lowering::ub(dst));
}
template <class Element> void SetCmpMask(lowering::Local<Element> src) {
    if (lowering::runs_on(Hardware::UB)) set_cmpmask(lowering::ub(src));
}

// These two use the mask and the compare register as they are.
template <class Element, SELMODE mode>
void Select(lowering::Local<Element> dst, lowering::Local<Element> src0, lowering::Local<Element> src1,
            lowering::Repeats repeats, const BinaryRepeatParams& p) {
    using namespace lowering;
    if (mode == SELMODE::VSEL_TENSOR_SCALAR_MODE)
        reject("Select has two tensors, but the scalar mode", "pass a scalar.");
    if (masked<false>(0)) vsel(ub(dst), ub(src0), ub(src1), repeats, CHIPLESS_BINARY_STRIDES(p), mode);
}
template <class Element, class Bits>
void Select(lowering::Local<Element> dst, lowering::Local<Bits> choices, lowering::Local<Element> src,
            lowering::Repeats repeats, const BinaryRepeatParams& p) {
    using namespace lowering;
    constexpr SELMODE mode = SELMODE::VSEL_TENSOR_SCALAR_MODE;
    if (masked<false>(0)) vsel(ub(dst), ub(src), ub(choices), repeats, CHIPLESS_BINARY_STRIDES(p), mode);
}

template <class Element, class Bits, bool = true>
void Select(lowering::Local<Element> dst, lowering::Local<Bits> choices, lowering::Local<Element> src0,
            lowering::Local<Element> src1, SELMODE mode, lowering::Mask mask, lowering::Repeats repeats,
            const BinaryRepeatParams& p) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    prepare_selection(choices, mode);
    if (masked<true>(mask)) vsel(ub(dst), ub(src0), ub(src1), repeats, CHIPLESS_BINARY_STRIDES(p), mode);
}
template <class Element, class Bits>
void Select(lowering::Local<Element> dst, lowering::Local<Bits> choices, lowering::Local<Element> src0,
            lowering::Local<Element> src1, SELMODE mode, uint32_t count) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    prepare_selection(choices, mode);
    const Counting<> counting(count);
    vsel(ub(dst), ub(src0), ub(src1), 1, 1, 1, 1, 8, 8, 8, mode);
}
template <class Element, class Bits, bool = true>
void Select(lowering::Local<Element> dst, lowering::Local<Bits> choices, lowering::Local<Element> src,
            Element otherwise, SELMODE mode, lowering::Mask mask, lowering::Repeats repeats,
            const BinaryRepeatParams& p) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    load_compare_register(otherwise);
    if (masked<true>(mask)) vsel(ub(dst), ub(src), ub(choices), repeats, CHIPLESS_BINARY_STRIDES(p), mode);
}
template <class Element, class Bits>
void Select(lowering::Local<Element> dst, lowering::Local<Bits> choices, lowering::Local<Element> src,
            Element otherwise, SELMODE mode, uint32_t count) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    load_compare_register(otherwise);
    const Counting<> counting(count);
    vsel(ub(dst), ub(src), ub(choices), 1, 1, 1, 1, 8, 8, 8, mode);
}

}  // namespace AscendC
