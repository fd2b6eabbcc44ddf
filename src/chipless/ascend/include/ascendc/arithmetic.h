// Element-wise operations, fills and broadcasts. Each family has a form with a mask and a form with a count.
#pragma once

namespace AscendC {

// The arguments after the intrinsic are the element types. A count leaves them to the intrinsic, as in AscendC.
#define CHIPLESS_UNARY(Name, intrinsic, ...)                                                                  \
    template <class Element, bool sets_mask = true>                                                           \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Mask mask,                \
              lowering::Repeats repeats, const UnaryRepeatParams& p) {                                        \
        using namespace lowering;                                                                             \
        CHIPLESS_VECTOR_TYPES(Name, __VA_ARGS__);                                                             \
        if (masked<sets_mask>(mask)) intrinsic(ub(dst), ub(src), repeats, CHIPLESS_UNARY_STRIDES(p));         \
    }                                                                                                         \
    template <class Element> void Name(lowering::Local<Element> dst, lowering::Local<Element> src, int32_t count) { \
        using namespace lowering;                                                                             \
        const Counting<> counting(count);                                                                     \
        if (runs_on(Hardware::UB)) intrinsic(ub(dst), ub(src), 1, 1, 1, 8, 8);                                \
    }
CHIPLESS_UNARY(Abs, vabs, half, float)
CHIPLESS_UNARY(Exp, vexp, half, float)
CHIPLESS_UNARY(Ln, vln, half, float)
CHIPLESS_UNARY(Not, vnot, int16_t, uint16_t)
CHIPLESS_UNARY(Reciprocal, vrec, half, float)
CHIPLESS_UNARY(Relu, vrelu, half, float, int32_t)
CHIPLESS_UNARY(Rsqrt, vrsqrt, half, float)
CHIPLESS_UNARY(Sqrt, vsqrt, half, float)
#undef CHIPLESS_UNARY

// `Counted` is the type that the form with a count takes the tensors for.
#define CHIPLESS_BINARY(Name, intrinsic, Counted, ...)                                                        \
    template <class Element, bool sets_mask = true>                                                           \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src0, lowering::Local<Element> src1,     \
              lowering::Mask mask, lowering::Repeats repeats, const BinaryRepeatParams& p) {                  \
        using namespace lowering;                                                                             \
        CHIPLESS_VECTOR_TYPES(Name, __VA_ARGS__);                                                             \
        if (masked<sets_mask>(mask)) intrinsic(ub(dst), ub(src0), ub(src1), repeats, CHIPLESS_BINARY_STRIDES(p)); \
    }                                                                                                         \
    template <class Element>                                                                                  \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src0, lowering::Local<Element> src1,     \
              int32_t count) {                                                                                \
        using namespace lowering;                                                                             \
        using Pointer = __ubuf__ Counted*;                                                                    \
        const Counting<> counting(count);                                                                     \
        if (runs_on(Hardware::UB))                                                                            \
            intrinsic(Pointer(ub(dst)), Pointer(ub(src0)), Pointer(ub(src1)), 1, 1, 1, 1, 8, 8, 8);           \
    }
CHIPLESS_BINARY(Add, vadd, Element, half, float, int16_t, int32_t)
CHIPLESS_BINARY(AddRelu, vaddrelu, Element, half, float, int16_t)
CHIPLESS_BINARY(And, vand, int16_t, int16_t, uint16_t)
CHIPLESS_BINARY(Div, vdiv, Element, half, float)
CHIPLESS_BINARY(FusedMulAdd, vmadd, Element, half, float)
CHIPLESS_BINARY(FusedMulAddRelu, vmaddrelu, Element, half, float)
CHIPLESS_BINARY(Max, vmax, Element, half, float, int16_t, int32_t)
CHIPLESS_BINARY(Min, vmin, Element, half, float, int16_t, int32_t)
CHIPLESS_BINARY(Mul, vmul, Element, half, float, int16_t, int32_t)
CHIPLESS_BINARY(MulAddRelu, vmaddrelu, Element, half, float)
CHIPLESS_BINARY(Or, vor, int16_t, int16_t, uint16_t)
CHIPLESS_BINARY(Sub, vsub, Element, half, float, int16_t, int32_t)
CHIPLESS_BINARY(SubRelu, vsubrelu, Element, half, float, int16_t)
#undef CHIPLESS_BINARY

template <class To, class From, bool sets_mask = true>
void MulAddDst(lowering::Local<To> dst, lowering::Local<From> src0, lowering::Local<From> src1, lowering::Mask mask,
               lowering::Repeats repeats, const BinaryRepeatParams& p) {
    using namespace lowering;
    static_assert(g_coreType == AIC || (among<To, half, float> && among<From, half, To>),
                  "MulAddDst takes only half or float, or adds products of half to float");
    if (masked<sets_mask>(mask)) vmla(ub(dst), ub(src0), ub(src1), repeats, CHIPLESS_BINARY_STRIDES(p));
}
template <class To, class From>
void MulAddDst(lowering::Local<To> dst, lowering::Local<From> src0, lowering::Local<From> src1, int32_t count) {
    using namespace lowering;
    const Counting<> counting(count);
    constexpr int stride = 8 * sizeof(From) / sizeof(To);
    if (runs_on(Hardware::UB)) vmla(ub(dst), ub(src0), ub(src1), 1, 1, 1, 1, 8, stride, stride);
}

// As in AscendC, the scalar must have the tensors' own type unless the call names that.
#define CHIPLESS_WITH_SCALAR(Name, intrinsic, ...)                                                            \
    template <class Element, bool sets_mask = true>                                                           \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, Element scalar, lowering::Mask mask, \
              lowering::Repeats repeats, const UnaryRepeatParams& p) {                                        \
        using namespace lowering;                                                                             \
        CHIPLESS_VECTOR_TYPES(Name, __VA_ARGS__);                                                             \
        if (masked<sets_mask>(mask)) intrinsic(ub(dst), ub(src), scalar, repeats, CHIPLESS_UNARY_STRIDES(p)); \
    }                                                                                                         \
    CHIPLESS_COUNTED(Name)
#define CHIPLESS_COUNTED(Name)                                                                                \
    template <class Element, bool sets_mask = true>                                                           \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, Element scalar, int32_t count) {    \
        const lowering::Counting<sets_mask> counting(count);                                                  \
        Name<Element, false>(dst, src, scalar, 0, 1, {});                                                     \
    }
CHIPLESS_WITH_SCALAR(Adds, vadds, half, float, int16_t, int32_t)
CHIPLESS_WITH_SCALAR(LeakyRelu, vlrelu, half, float)
CHIPLESS_WITH_SCALAR(Maxs, vmaxs, half, float, int16_t, int32_t)
CHIPLESS_WITH_SCALAR(Mins, vmins, half, float, int16_t, int32_t)
CHIPLESS_WITH_SCALAR(Muls, vmuls, half, float, int16_t, int32_t)
CHIPLESS_WITH_SCALAR(ShiftLeft, vshl, int16_t, uint16_t, int32_t, uint32_t)

template <class Element, bool sets_mask = true>
void ShiftRight(lowering::Local<Element> dst, lowering::Local<Element> src, Element places, lowering::Mask mask,
                lowering::Repeats repeats, const UnaryRepeatParams& p, bool round = false) {
    using namespace lowering;
    if (masked<sets_mask>(mask)) vshr(ub(dst), ub(src), places, repeats, CHIPLESS_UNARY_STRIDES(p), round);
}
CHIPLESS_COUNTED(ShiftRight)
#undef CHIPLESS_WITH_SCALAR
#undef CHIPLESS_COUNTED

template <class To, class From, bool sets_mask = true>
void Axpy(lowering::Local<To> dst, lowering::Local<From> src, From scalar, lowering::Mask mask,
          lowering::Repeats repeats, const UnaryRepeatParams& p) {
    using namespace lowering;
    if (masked<sets_mask>(mask)) vaxpy(ub(dst), ub(src), scalar, repeats, CHIPLESS_UNARY_STRIDES(p));
}
template <class To, class From>
void Axpy(lowering::Local<To> dst, lowering::Local<From> src, From scalar, int32_t count) {
    const lowering::Counting<> counting(count);
    Axpy<To, From, false>(dst, src, scalar, 0, 1, {1, 1, 8, 8 * sizeof(From) / sizeof(To)});
}

template <class Element, bool sets_mask = true>
void Duplicate(lowering::Local<Element> dst, Element value, lowering::Mask mask,
               lowering::Repeats repeats, uint16_t block_stride, uint8_t repeat_stride) {
    using namespace lowering;
    static_assert(among<Element, half, bfloat16_t, float, int16_t, uint16_t, int32_t, uint32_t>,
                  "Duplicate takes only elements of 16 or 32 bits");
    if (masked<sets_mask>(mask)) vector_dup(ub(dst), value, repeats, block_stride, 1, repeat_stride, 0);
}
template <class Element> void Duplicate(lowering::Local<Element> dst, Element value, int32_t count) {
    const lowering::Counting<> counting(count);
    Duplicate<Element, false>(dst, value, 0, 1, 1, 8);
}

struct BrcbRepeatParams {
    BrcbRepeatParams() = default;
    CHIPLESS_TAKES(BrcbRepeatParams, 2, dstBlkStride, dstRepStride)
    uint16_t dstBlkStride = 1, dstRepStride = 8;
};
template <class Element>
void Brcb(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Repeats repeats,
          const BrcbRepeatParams& p) {
    using namespace lowering;
    if (masked<true>(128)) vbrcb(ub(dst), ub(src), p.dstBlkStride, p.dstRepStride, repeats);
}

struct CopyRepeatParams {
    CopyRepeatParams() = default;
    CHIPLESS_TAKES(CopyRepeatParams, 4, dstStride, srcStride, dstRepeatSize, srcRepeatSize)
    uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;
};
template <class Element, bool sets_mask = true>
void Copy(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Mask mask, lowering::Repeats repeats,
          const CopyRepeatParams& p) {
    using namespace lowering;
    if (masked<sets_mask>(mask))
        vcopy(ub(dst), ub(src), repeats, p.dstStride, p.srcStride, p.dstRepeatSize, p.srcRepeatSize);
}

namespace lowering {

// The scalar unit writes the first values. The rest come by adding to the part before, so floats round as on the chip.
template <class Element> void write_indices(Local<Element> dst, Element first, Mask lanes, uint32_t block_stride) {
    constexpr uint32_t block = per_block<Element>;
    for (uint32_t lane = 0; lane < per_repeat<Element>; ++lane)
        if ((lane < 64 ? lanes.low : lanes.high) >> lane % 64 & 1)
            dst.SetValue(lane / block * block_stride * block + lane % block, Element(first + lane));
    order(HardEvent::S_V);
}

// Up to `count`, in parts of `size` elements that lie `pitch` apart.
template <class Element> void extend_indices(Local<Element> dst, uint32_t count, uint32_t size, uint32_t pitch) {
    for (uint32_t part = 1; part * size < count; ++part) {
        Adds(dst[part * pitch], dst[(part - 1) * pitch], Element(size), min(size, count - part * size), 1, {});
        pipe_barrier(PIPE_V);
    }
}

template <class Element> void start_indices(Local<Element> dst, Element first, uint32_t count, uint32_t block_stride) {
    write_indices(dst, first, min(count, per_block<Element>), 1);
    extend_indices(dst, count, per_block<Element>, block_stride * per_block<Element>);
}

}  // namespace lowering

template <class Element> void CreateVecIndex(LocalTensor<Element> dst, Element first, uint32_t count) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    start_indices<Element>(dst, first, min(count, per_repeat<Element>), 1);
    extend_indices(dst, count, per_repeat<Element>, per_repeat<Element>);
}
template <class Element, class Mask>
void CreateVecIndex(LocalTensor<Element>& dst, Element first, Mask mask, lowering::Repeats repeats,
                    uint16_t block_stride, uint8_t repeat_stride) {
    using namespace lowering;
    if (!runs_on(Hardware::UB)) return;
    if constexpr (std::is_pointer_v<Mask>) write_indices<Element>(dst, first, mask, block_stride);
    else if (mask && mask < per_block<Element>)
        reject("with a mask of less than a block, CreateVecIndex computes from the block before its destination",
               "give the mask as bits, or use the form with a count.");
    else start_indices<Element>(dst, first, min(uint32_t(mask), per_repeat<Element>), block_stride);
    for (uint32_t repeat = 1, pitch = repeat_stride * per_block<Element>; repeat < repeats; ++repeat) {
        Adds(dst[repeat * pitch], dst[(repeat - 1) * pitch], Element(per_repeat<Element>), mask, 1,
             {block_stride, block_stride, 0, 0});
        pipe_barrier(PIPE_V);
    }
}

}  // namespace AscendC
