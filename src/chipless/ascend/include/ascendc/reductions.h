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
    static_assert(lowering::among<To, From>, "a reduction keeps its element type");
    if (!lowering::masked<sets_mask>(mask)) return;
    if constexpr (type == ReduceType::SUM) vcadd(CHIPLESS_OPERANDS, false);
    else if constexpr (type == ReduceType::MAX) vcmax(CHIPLESS_OPERANDS, Order_t(order));
    else vcmin(CHIPLESS_OPERANDS, Order_t(order));
}

template <ReduceType type, class To, class From, bool sets_mask = true>
void ReduceDataBlock(lowering::Local<To> dst, lowering::Local<From> src, lowering::Mask mask, int32_t repeats,
                     CHIPLESS_STRIDES) {
    static_assert(lowering::among<To, From>, "a reduction keeps its element type");
    if (!lowering::masked<sets_mask>(mask)) return;
    if constexpr (type == ReduceType::SUM) vcgadd(CHIPLESS_OPERANDS);
    else if constexpr (type == ReduceType::MAX) vcgmax(CHIPLESS_OPERANDS);
    else vcgmin(CHIPLESS_OPERANDS);
}

template <ReduceType type, class To, class From, bool sets_mask = true>
void ReducePairElem(lowering::Local<To> dst, lowering::Local<From> src, lowering::Mask mask, int32_t repeats,
                    CHIPLESS_STRIDES) {
    static_assert(type == ReduceType::SUM, "pairs can only be summed");
    static_assert(lowering::among<To, From>, "a reduction keeps its element type");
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
template <class Element, bool sets_mask = true>
void WholeReduceSum(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Mask mask, int32_t repeats,
                    CHIPLESS_STRIDES) {
    if (lowering::masked<sets_mask>(mask)) vcadd(CHIPLESS_OPERANDS, false);
}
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
    // The values among `count` pairs of a value and an index.
    static Rows of_pairs(Local<Element> start, int32_t count) {
        constexpr uint64_t even = 0x5555555555555555;
        Rows rows = of(start, 2 * count);
        rows.mask.low &= even, rows.mask.high &= even, rows.last_mask.low &= even, rows.last_mask.high &= even;
        return rows;
    }
    uint32_t offset(int32_t row) const { return row * stride * per_block<Element>; }
    bool is_uniform() const { return mask.low == last_mask.low && mask.high == last_mask.high; }

    // For each row, its sum, or its extreme and the lane of that.
    template <ReduceType type> void reduce(Local<Element> dst) const {
        constexpr int32_t width = type == ReduceType::SUM ? 1 : 2;
        const int32_t body = is_uniform() ? count : count - 1;
        for (int32_t row = 0, repeats; row < count; row += repeats) {
            repeats = row < body ? min(body - row, MAX_REPEAT_TIMES) : 1;
            ReduceRepeat<type>(dst[row * width], start[offset(row)], row < body ? mask : last_mask, repeats, 1, 1,
                               stride);
            pipe_barrier(PIPE_V);
        }
    }
};

// The scalar unit delivers the result, so it is ready for every pipe.
inline void announce_stores() { order(HardEvent::S_V), order(HardEvent::S_MTE3); }

// The rounds use the work tensor as the ReduceMax page lays it out. Only the first reads the source, and writes behind
// itself, so the work tensor may be the source. The result is stored last, so it may lie in either.
template <class Element> struct Found {
    Element value;
    uint32_t index;
};

// There is a third round even if the second leaves one pair.
template <ReduceType type, class Element> Element value_of(Rows<Element> rows, Local<Element> work) {
    const int rounds = rows.count > 1 ? 3 : 1;
    rows.template reduce<type>(work);
    for (int round = 1; round < rounds || rows.count > 1; ++round)
        (rows = rows.of_pairs(work, rows.count)).template reduce<type>(work);
    order(HardEvent::V_S);
    return work.GetValue(0);
}

// The second round runs under a count. A third writes the result itself, which then needs a flag like any vector's.
template <class Element> void sum_all(Local<Element> dst, Rows<Element> rows, Local<Element> work) {
    rows.template reduce<ReduceType::SUM>(work);
    if (rows.count > 1) {
        set_mask_count(), set_vector_mask(0, rows.count);
        vcadd(ub(work), ub(work), 1, 1, 1, DEFAULT_REPEAT_STRIDE, false);
        set_mask_norm(), pipe_barrier(PIPE_V);
    }
    if (const int32_t sums = CeilDivision(rows.count, per_repeat<Element>); sums > 1)
        return WholeReduceSum(dst, work, sums, 1, 1, 1, DEFAULT_REPEAT_STRIDE);
    order(HardEvent::V_S);
    dst.SetValue(0, work.GetValue(0));
    announce_stores();
}

// Each round keeps its pairs, for the index to be traced back through them.
template <ReduceType type, class Element> Found<Element> locate(Rows<Element> rows, Local<Element> work) {
    rows.template reduce<type>(work);
    if (rows.count == 1) return order(HardEvent::V_S), Found<Element>{work.GetValue(0), ub_bits(work)[1]};
    const auto best = locate<type>(rows.of_pairs(work, rows.count), work[AlignUp(2 * rows.count, per_block<Element>)]);
    return {best.value, rows.offset(best.index / 2) + ub_bits(work)[best.index + 1]};
}

template <ReduceType type, class Element>
Found<Element> find(Local<Element> dst, Rows<Element> rows, Local<Element> work, bool with_index) {
    if (with_index) return locate<type>(rows, rows.count == 1 ? dst : work);
    return {value_of<type>(rows, work), 0};
}

// A last row that is shorter is reduced by itself, since the documented size of the work tensor has no room for it.
template <ReduceType type, class Element>
Found<Element> find_with_tail(Local<Element> dst, Rows<Element> rows, Local<Element> work, bool with_index) {
    const int32_t last = rows.count - 1;
    const auto body = find<type>(dst, {rows.start, rows.mask, rows.mask, last, rows.stride}, work, with_index);
    order(HardEvent::S_V);
    const Rows<Element> rest{rows.start[rows.offset(last)], rows.last_mask, rows.last_mask, 1, rows.stride};
    const auto tail = find<type>(dst, rest, work, with_index);
    work.SetValue(0, body.value), work.SetValue(1, tail.value);
    order(HardEvent::S_V);
    const auto best = find<type>(dst, rows.of(work, 2), work, with_index);
    return {best.value, body.index + best.index * (rows.offset(last) + tail.index - body.index)};
}

template <ReduceType type, class Element>
void reduce_all(Local<Element> dst, Rows<Element> rows, Local<Element> work, bool with_index) {
    static_assert(!packed<Element>, "no reduction takes 4-bit elements");
    if (rows.count <= 0 || !(rows.mask.low | rows.mask.high) || !runs_on(Hardware::UB)) return;
    if (type == ReduceType::SUM) return sum_all(dst, rows, work);
    const auto best = rows.count > 1 && !rows.is_uniform() ? find_with_tail<type>(dst, rows, work, with_index)
                                                           : find<type>(dst, rows, work, with_index);
    dst.SetValue(0, best.value);
    if (with_index) ub_bits(dst)[1] = best.index;
    announce_stores();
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
    const uint64_t word = get_acc_val();
    Element sum;
    __builtin_memcpy(&sum, &word, sizeof sum);
    return sum;
}
template <class Element> Element GetReduceRepeatSumSpr() { return GetAccVal<Element>(); }

// This form sums into a register, and leaves the work tensor alone.
template <class Element, bool sets_mask = true>
void ReduceSum(lowering::Local<Element> dst, lowering::Local<Element> src, lowering::Local<Element>, int32_t count) {
    using namespace lowering;
    static_assert(!packed<Element>, "no reduction takes 4-bit elements");
    if (!count) return;
    const Counting<sets_mask> counting(count);
    if (!masked<false>(0)) return;
    vcadd(ub(dst), ub(src), 1, 1, 1, DEFAULT_REPEAT_STRIDE, true);
    order(HardEvent::V_S);
    dst.SetValue(0, GetAccVal<Element>());
    announce_stores();
}

}  // namespace AscendC
