// Reductions over pairs, blocks, repeats and whole tensors.
#pragma once

namespace AscendC {

enum class ReduceType { SUM, MAX, MIN };
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

#define CHIPLESS_STRIDES int32_t dst_stride, int32_t block_stride, int32_t repeat_stride
#define CHIPLESS_OPERANDS lowering::ub(dst), lowering::ub(src), repeats, dst_stride, block_stride, repeat_stride

template <ReduceType type, class To, class From, bool sets_mask = true>
void ReduceRepeat(lowering::Local<To> dst, lowering::Local<From> src, lowering::Mask mask, int32_t repeats,
                  CHIPLESS_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {
    if (!lowering::masked<sets_mask>(mask)) return;
    if constexpr (type == ReduceType::SUM) vcadd(CHIPLESS_OPERANDS, false);
    else if constexpr (type == ReduceType::MAX) vcmax(CHIPLESS_OPERANDS, Order_t(order));
    else vcmin(CHIPLESS_OPERANDS, Order_t(order));
}

template <ReduceType type, class To, class From, bool sets_mask = true>
void ReduceDataBlock(lowering::Local<To> dst, lowering::Local<From> src, lowering::Mask mask, int32_t repeats,
                     CHIPLESS_STRIDES) {
    if (!lowering::masked<sets_mask>(mask)) return;
    if constexpr (type == ReduceType::SUM) vcgadd(CHIPLESS_OPERANDS);
    else if constexpr (type == ReduceType::MAX) vcgmax(CHIPLESS_OPERANDS);
    else vcgmin(CHIPLESS_OPERANDS);
}

template <ReduceType type, class To, class From, bool sets_mask = true>
void ReducePairElem(lowering::Local<To> dst, lowering::Local<From> src, lowering::Mask mask, int32_t repeats,
                    CHIPLESS_STRIDES) {
    static_assert(type == ReduceType::SUM, "pairs can only be summed");
    if (lowering::masked<sets_mask>(mask)) vcpadd(CHIPLESS_OPERANDS);
}

// The earlier names. Those for blocks and pairs take the repeats before the mask.
#define CHIPLESS_WHOLE(Name, type)                                                                                 \
    template <class Element, bool sets_mask = true>                                                                \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Mask mask, int32_t repeats,    \
              CHIPLESS_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX) {                              \
        ReduceRepeat<ReduceType::type, Element, Element, sets_mask>(dst, src, mask, repeats, dst_stride,           \
                                                                    block_stride, repeat_stride, order);           \
    }
#define CHIPLESS_GROUPS(Name, intrinsic)                                                                           \
    template <class Element, bool sets_mask = true>                                                                \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, int32_t repeats, lowering::Mask mask,    \
              CHIPLESS_STRIDES) {                                                                                  \
        if (lowering::masked<sets_mask>(mask)) intrinsic(CHIPLESS_OPERANDS);                                       \
    }
CHIPLESS_WHOLE(WholeReduceSum, SUM)
CHIPLESS_WHOLE(WholeReduceMax, MAX)
CHIPLESS_WHOLE(WholeReduceMin, MIN)
CHIPLESS_GROUPS(BlockReduceSum, vcgadd)
CHIPLESS_GROUPS(BlockReduceMax, vcgmax)
CHIPLESS_GROUPS(BlockReduceMin, vcgmin)
CHIPLESS_GROUPS(PairReduceSum, vcpadd)
#undef CHIPLESS_WHOLE
#undef CHIPLESS_GROUPS
#undef CHIPLESS_OPERANDS
#undef CHIPLESS_STRIDES

namespace lowering {

// A tensor as repeats under one mask, of which the last may have another.
template <class Element> struct Rows {
    LocalTensor<Element> start;
    Mask mask, last_mask;
    int32_t count, stride;

    static Rows of(Local<Element> start, int32_t elements) {
        constexpr int32_t width = per_repeat<Element>;
        return {start, width, (elements - 1) % width + 1, CeilDivision(elements, width), DEFAULT_REPEAT_STRIDE};
    }
    uint32_t offset(int32_t row) const { return row * stride * per_block<Element>; }

    // One result for each of the rows from `first` to `end`.
    template <ReduceType type> void reduce(Local<Element> dst, int32_t first, int32_t end, ReduceOrder order) const {
        const int32_t width = order == ReduceOrder::ORDER_VALUE_INDEX ? 2 : 1;
        const bool uniform = mask.low == last_mask.low && mask.high == last_mask.high;
        const int32_t body = uniform ? end : min(end, count - 1);
        for (int32_t row = first, repeats; row < end; row += repeats) {
            repeats = row < body ? min(body - row, MAX_REPEAT_TIMES) : 1;
            ReduceRepeat<type>(dst[(row - first) * width], start[offset(row)], row < body ? mask : last_mask, repeats,
                               1, 1, stride, order);
            pipe_barrier(PIPE_V);
        }
    }
};

// The scalar unit delivers the result, so it is ready for every pipe.
inline void announce_stores() { order(HardEvent::S_V), order(HardEvent::S_MTE3); }

template <ReduceType type, class Element>
void reduce_to_value(Local<Element> dst, Rows<Element> rows, Local<Element> work) {
    for (;; rows = Rows<Element>::of(work, rows.count)) {
        rows.template reduce<type>(work, 0, rows.count, ReduceOrder::ORDER_ONLY_VALUE);
        if (rows.count == 1) break;
    }
    order(HardEvent::V_S);
    dst.SetValue(0, work.GetValue(0));
}

// Finds the row that holds the extreme, from one value for each, and then its lane.
template <ReduceType type, class Element>
uint32_t locate(Local<Element> pair, Rows<Element> rows, Local<Element> work) {
    int32_t row = 0;
    if (rows.count > 1) {
        rows.template reduce<type>(work, 0, rows.count, ReduceOrder::ORDER_ONLY_VALUE);
        const auto rest = work[AlignUp(rows.count, per_block<Element>)];
        row = locate<type>(pair, Rows<Element>::of(work, rows.count), rest);
    }
    rows.template reduce<type>(pair, row, row + 1, ReduceOrder::ORDER_VALUE_INDEX);
    order(HardEvent::V_S);
    return rows.offset(row) + ub_bits(pair)[1];
}

template <ReduceType type, class Element>
void reduce_all(Local<Element> dst, Rows<Element> rows, Local<Element> work, bool with_index) {
    if (rows.count <= 0 || !(rows.mask.low | rows.mask.high) || !runs_on(Hardware::UB)) return;
    if (with_index) ub_bits(dst)[1] = locate<type>(dst, rows, work);
    else reduce_to_value<type>(dst, rows, work);
    announce_stores();
    ResetMask();
}

}  // namespace lowering

#define CHIPLESS_EXTREME(Name, type)                                                                              \
    template <class Element>                                                                                      \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<Element> work,          \
              lowering::Mask mask, int32_t repeats, int32_t stride, bool with_index = false) {                    \
        lowering::reduce_all<ReduceType::type>(dst, {src, mask, mask, repeats, stride}, work, with_index);        \
    }                                                                                                             \
    template <class Element>                                                                                      \
    void Name(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<Element> work,          \
              int32_t count, bool with_index = false) {                                                           \
        lowering::reduce_all<ReduceType::type>(dst, lowering::Rows<Element>::of(src, count), work, with_index);   \
    }
CHIPLESS_EXTREME(ReduceMax, MAX)
CHIPLESS_EXTREME(ReduceMin, MIN)
#undef CHIPLESS_EXTREME

template <class Element>
void ReduceSum(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<Element> work,
               lowering::Mask mask, int32_t repeats, int32_t stride) {
    lowering::reduce_all<ReduceType::SUM>(dst, {src, mask, mask, repeats, stride}, work, false);
}

template <class Element> Element GetAccVal() {
    const uint64_t word = ascendc_accumulated();
    Element sum;
    __builtin_memcpy(&sum, &word, sizeof sum);
    return sum;
}
template <class Element> Element GetReduceRepeatSumSpr() { return GetAccVal<Element>(); }

// This form sums into a register, and leaves the work tensor alone.
template <class Element, bool sets_mask = true>
void ReduceSum(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<Element>, int32_t count) {
    using namespace lowering;
    const Counting<sets_mask> counting(count);
    if (!masked<false>(0)) return;
    ascendc_accumulate(ub(src));
    order(HardEvent::V_S);
    dst.SetValue(0, GetAccVal<Element>());
    announce_stores();
}

}  // namespace AscendC
