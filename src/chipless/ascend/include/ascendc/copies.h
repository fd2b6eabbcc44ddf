// DataCopy and DataCopyPad. The tensors' positions choose the intrinsic.
#pragma once

namespace AscendC {

struct DataCopyParams {
    DataCopyParams() = default;
    CHIPLESS_TAKES(DataCopyParams, 4, blockCount, blockLen, srcStride, dstStride)
    uint16_t blockCount = 1, blockLen = 0;
    union { uint16_t srcStride = 0, srcGap; };
    union { uint16_t dstStride = 0, dstGap; };
};

struct DataCopyExtParams {
    DataCopyExtParams() = default;
    CHIPLESS_TAKES(DataCopyExtParams, 5, blockCount, blockLen, srcStride, dstStride, rsv)
    uint16_t blockCount = 1;
    uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};

template <class Element> struct DataCopyPadExtParams {
    DataCopyPadExtParams() = default;
    CHIPLESS_TAKES(DataCopyPadExtParams, 4, isPad, leftPadding, rightPadding, paddingValue)
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    Element paddingValue = {};
};
// Its value is the element's bits.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

struct Nd2NzParams {
    Nd2NzParams() = default;
    CHIPLESS_TAKES(Nd2NzParams, 8, ndNum, nValue, dValue, srcNdMatrixStride, srcDValue, dstNzC0Stride, dstNzNStride,
                   dstNzMatrixStride)
    uint16_t ndNum = 0, nValue = 0, dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
    uint16_t dstNzC0Stride = 0, dstNzNStride = 0, dstNzMatrixStride = 0;
};

namespace lowering {

// A count of elements moves only whole units, which are larger on the way to the bias table and the FIX pipe.
template <class Element> DataCopyParams burst_of(uint32_t count, Hardware target) {
    const uint32_t unit = target == Hardware::BIAS ? 64 : target == Hardware::FIXBUF ? 128 : ONE_BLK_SIZE;
    const uint64_t size = count * sizeof(Element);  // AscendC takes a count of 4-bit elements for one of bytes.
    if (size % unit) ascendc_rounded_down(size, unit);
    return {1, size / unit, 0, 0};
}

template <class Element>
void pad_in(Local<Element> dst, Global<Element> src, const DataCopyExtParams& p, uint32_t left, uint32_t right) {
    if (!runs_on(Hardware::UB)) return;
    constexpr uint32_t words = sizeof(Element) == 8 ? 2 : 1;
#define CHIPLESS_COPY(intrinsic) \
    intrinsic(ub(dst), src.GetPhyAddr(), 0, p.blockCount, p.blockLen, left * words, right * words, p.srcStride, \
              p.dstStride)
    if constexpr (sizeof(Element) == 1) CHIPLESS_COPY(copy_gm_to_ubuf_align_b8);
    else if constexpr (sizeof(Element) == 2) CHIPLESS_COPY(copy_gm_to_ubuf_align_b16);
    else CHIPLESS_COPY(copy_gm_to_ubuf_align_b32);
#undef CHIPLESS_COPY
}

}  // namespace lowering

#define CHIPLESS_BURSTS p.blockCount, p.blockLen, p.srcStride, p.dstStride

template <class Element>
void DataCopy(lowering::Local<Element> dst, lowering::Global<Element> src, const DataCopyParams& p) {
    using namespace lowering;
    if (is_in(dst, Hardware::L1)) {
        if (runs_on(Hardware::L1)) copy_gm_to_cbuf(l1(dst), src.GetPhyAddr(), 0, CHIPLESS_BURSTS, PAD_NONE);
    } else if (runs_on(Hardware::UB)) {
        copy_gm_to_ubuf(ub(dst), src.GetPhyAddr(), 0, CHIPLESS_BURSTS);
    }
}

template <class Element>
void DataCopy(lowering::Global<Element> dst, lowering::Local<Element> src, const DataCopyParams& p) {
    using namespace lowering;
    if (is_in(src, Hardware::L1)) {
        if (runs_on(Hardware::L1)) copy_cbuf_to_gm(dst.GetPhyAddr(), l1(src), 0, CHIPLESS_BURSTS);
    } else if (runs_on(Hardware::UB)) {
        copy_ubuf_to_gm(dst.GetPhyAddr(), ub(src), 0, CHIPLESS_BURSTS);
    }
}

template <class To, class From>
void DataCopy(lowering::Local<To> dst, lowering::Local<From> src, const DataCopyParams& p) {
    using namespace lowering;
    constexpr bool widens = among<To, float> && among<From, half>;
    if (!among<To, From> && !(widens && is_in(dst, Hardware::BIAS)))
        reject_type("DataCopy", "use one type. It converts only half to float, on the way to the bias table.");
    if (is_in(dst, Hardware::BIAS)) {
        if (runs_on(Hardware::L1)) copy_cbuf_to_bt(dst.region_.in(Hardware::BIAS), l1(src), widens, CHIPLESS_BURSTS);
    } else if (is_in(dst, Hardware::FIXBUF)) {
        if (runs_on(Hardware::L1)) copy_cbuf_to_fbuf(fb(dst), l1(src), CHIPLESS_BURSTS);
    } else if (is_in(dst, Hardware::L1)) {
        unmodelled("DataCopy from a local tensor to L1");
    } else if (runs_on(Hardware::UB)) {
        copy_ubuf_to_ubuf(ub(dst), ub(src), 0, CHIPLESS_BURSTS);
    }
}

template <class Element> void DataCopy(lowering::Local<Element> dst, lowering::Global<Element> src, uint32_t count) {
    DataCopy(dst, src, lowering::burst_of<Element>(count, dst.region_.memory()));
}
template <class Element> void DataCopy(lowering::Global<Element> dst, lowering::Local<Element> src, uint32_t count) {
    DataCopy(dst, src, lowering::burst_of<Element>(count, Hardware::GM));
}
template <class Element> void DataCopy(lowering::Local<Element> dst, lowering::Local<Element> src, uint32_t count) {
    DataCopy(dst, src, lowering::burst_of<Element>(count, dst.region_.memory()));
}

template <class Element>
void DataCopy(lowering::Local<Element> dst, lowering::Global<Element> src, const Nd2NzParams& p) {
    using namespace lowering;
    if (is_in(dst, Hardware::UB)) return unmodelled("DataCopy with Nd2NzParams into UB");
    if (!runs_on(Hardware::L1)) return;
    // For 4-bit elements the fields count bytes.
#define CHIPLESS_COPY(intrinsic)                                                                           \
    intrinsic(l1(dst), src.GetPhyAddr(), 0, p.ndNum, p.nValue, p.dValue, p.srcNdMatrixStride, p.srcDValue, \
              p.dstNzC0Stride, p.dstNzNStride, p.dstNzMatrixStride)
    if constexpr (sizeof(Element) == 1) CHIPLESS_COPY(copy_gm_to_cbuf_multi_nd2nz_b8);
    else if constexpr (sizeof(Element) == 2) CHIPLESS_COPY(copy_gm_to_cbuf_multi_nd2nz_b16);
    else if constexpr (sizeof(Element) == 4) CHIPLESS_COPY(copy_gm_to_cbuf_multi_nd2nz_b32s);
    else reject_type("DataCopy with Nd2NzParams", "use elements of at most 32 bits.");
#undef CHIPLESS_COPY
}

template <class Element, TPosition = TPosition::MAX> void SetPadValue(Element value) {
    set_mov_pad_val(lowering::bits_of(value));
}

template <class Element>
void DataCopyPad(lowering::Local<Element> dst, lowering::Global<Element> src, const DataCopyExtParams& p,
                 const DataCopyPadExtParams<lowering::Like<Element>>& pad) {
    if (pad.isPad) SetPadValue(pad.paddingValue);
    lowering::pad_in(dst, src, p, pad.leftPadding, pad.rightPadding);
}
template <class Element>
void DataCopyPad(lowering::Local<Element> dst, lowering::Global<Element> src, const DataCopyParams& p,
                 const DataCopyPadParams& pad) {
    if (pad.isPad) SetPadValue(pad.paddingValue);
    lowering::pad_in(dst, src, {CHIPLESS_BURSTS, 0}, pad.leftPadding, pad.rightPadding);
}

template <class Element>
void DataCopyPad(lowering::Global<Element> dst, lowering::Local<Element> src, const DataCopyExtParams& p) {
    if (!lowering::runs_on(Hardware::UB)) return;
#define CHIPLESS_COPY(intrinsic) \
    intrinsic(dst.GetPhyAddr(), lowering::ub(src), 0, p.blockCount, p.blockLen, 0, 0, p.srcStride, p.dstStride)
    if constexpr (sizeof(Element) == 1) CHIPLESS_COPY(copy_ubuf_to_gm_align_b8);
    else if constexpr (sizeof(Element) == 2) CHIPLESS_COPY(copy_ubuf_to_gm_align_b16);
    else CHIPLESS_COPY(copy_ubuf_to_gm_align_b32);
#undef CHIPLESS_COPY
}
template <class Element>
void DataCopyPad(lowering::Global<Element> dst, lowering::Local<Element> src, const DataCopyParams& p) {
    DataCopyPad(dst, src, DataCopyExtParams{CHIPLESS_BURSTS, 0});
}

#undef CHIPLESS_BURSTS

}  // namespace AscendC
