// LoadData and Mmad.
#pragma once

namespace AscendC {

struct LoadData2DParams {
    LoadData2DParams() = default;
    CHIPLESS_TAKES(LoadData2DParams, 7, startIndex, repeatTimes, srcStride, sid, dstGap, ifTranspose, addrMode)
    uint16_t startIndex = 0, srcStride = 0, dstGap = 0;
    uint8_t repeatTimes = 0, sid = 0, addrMode = 0;
    bool ifTranspose = false;
};
using LoadData2dParams = LoadData2DParams;

// A5's form. Sources that serve both generations name it.
struct LoadData2DParamsV2 {
    LoadData2DParamsV2() = default;
    CHIPLESS_TAKES(LoadData2DParamsV2, 8, mStartPosition, kStartPosition, mStep, kStep, srcStride, dstStride,
                   ifTranspose, sid)
    uint32_t mStartPosition = 0, kStartPosition = 0;
    uint16_t mStep = 0, kStep = 0, dstStride = 0;
    int32_t srcStride = 0;
    bool ifTranspose = false;
    uint8_t sid = 0;
};
template <class Element>
void LoadData(lowering::Local<Element>, lowering::Local<Element>, const LoadData2DParamsV2&) {
    lowering::reject("A2/A3 has no LoadData with LoadData2DParamsV2", "use LoadData2DParams.");
}

struct LoadData2dTransposeParams {
    LoadData2dTransposeParams() = default;
    CHIPLESS_TAKES(LoadData2dTransposeParams, 5, startIndex, repeatTimes, srcStride, dstGap, dstFracGap)
    CHIPLESS_TAKES(LoadData2dTransposeParams, 6, startIndex, repeatTimes, srcStride, dstGap, dstFracGap, addrMode)
    uint16_t startIndex = 0, srcStride = 0, dstGap = 0, dstFracGap = 0;
    uint8_t repeatTimes = 0, addrMode = 0;
};

template <class Element> struct LoadData3DParamsV2 {
    LoadData3DParamsV2() = default;
    template <class... Values, std::enable_if_t<sizeof...(Values) >= 16, int> = 0>
    LoadData3DParamsV2(const uint8_t* pads, Values... values)
        : padList{pads[0], pads[1], pads[2], pads[3]} {
        const auto fill = lowering::into(l1H, l1W, channelSize, kExtension, mExtension, kStartPt, mStartPt, strideW,
                                         strideH, filterW, filterH, dilationFilterW, dilationFilterH, enTranspose,
                                         enSmallK, padValue, filterSizeW, filterSizeH, fMatrixCtrl);
        if constexpr (sizeof...(Values) == 16) fill(values..., false, false, false);
        else fill(values...);
    }
    uint8_t padList[PAD_SIZE] = {};
    uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
    Element padValue = {};
};

struct IsResetLoad3dConfig {
    bool isSetFMatrix = true, isSetPadding = true;
};
inline constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG;
enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };

template <class Element> struct InitConstValueParams {
    InitConstValueParams() = default;
    CHIPLESS_TAKES(InitConstValueParams, 4, repeatTimes, blockNum, dstGap, initValue)
    uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
    Element initValue = {};
};

struct MmadParams {
    MmadParams() = default;
    CHIPLESS_TAKES(MmadParams, 6, m, n, k, unitFlag, cmatrixSource, cmatrixInitVal)
    CHIPLESS_TAKES(MmadParams, 8, m, n, k, isBias, fmOffset, enSsparse, enWinogradA, enWinogradB)
    uint16_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixSource = false, cmatrixInitVal = true, kDirectionAlign = false;
    // The older way to ask for accumulation, and fields of other chips.
    bool isBias = false, enSsparse = false, enWinogradA = false, enWinogradB = false;
    int32_t fmOffset = 0;
};

#define CHIPLESS_FRACTALS p.startIndex, p.repeatTimes, p.srcStride, p.dstGap

template <class Element>
void LoadData(lowering::Local<Element> dst, lowering::Local<Element> src, const LoadData2DParams& p) {
    using namespace lowering;
    if (!runs_on(Hardware::L1)) return;
    const bool transpose = p.ifTranspose && !packed<Element>;
    if (is_in(dst, Hardware::L0A)) load_cbuf_to_ca(l0a(dst), l1(src), CHIPLESS_FRACTALS, p.sid, transpose, false);
    else load_cbuf_to_cb(l0b(dst), l1(src), CHIPLESS_FRACTALS, p.sid, transpose, false);
}

template <class Element>
void LoadData(lowering::Local<Element> dst, lowering::Global<Element> src, const LoadData2DParams& p) {
    using namespace lowering;
    if (!runs_on(Hardware::L1)) return;
    const auto from = src.GetPhyAddr();
    if (is_in(dst, Hardware::L0A)) load_gm_to_ca(l0a(dst), from, CHIPLESS_FRACTALS, p.sid, false);
    else if (is_in(dst, Hardware::L0B)) load_gm_to_cb(l0b(dst), from, CHIPLESS_FRACTALS, p.sid, false);
    else load_gm_to_cbuf(l1(dst), from, CHIPLESS_FRACTALS, p.sid, p.addrMode);
}

template <class Element>
void LoadDataWithTranspose(lowering::Local<Element> dst, lowering::Local<Element> src,
                           const LoadData2dTransposeParams& p) {
    using namespace lowering;
    if (!runs_on(Hardware::L1)) return;
    if constexpr (packed<Element>) load_cbuf_to_cb_transpose_s4(l0b(dst), l1(src), CHIPLESS_FRACTALS, 0, p.dstFracGap);
    else if (is_in(dst, Hardware::L0A))
        load_cbuf_to_ca_transpose(l0a(dst), l1(src), CHIPLESS_FRACTALS, false, p.dstFracGap);
    else load_cbuf_to_cb_transpose(l0b(dst), l1(src), CHIPLESS_FRACTALS, false, p.dstFracGap);
}
#undef CHIPLESS_FRACTALS

inline void SetFmatrix(uint16_t height, uint16_t width, const uint8_t* pads, FmatrixMode side) {
    uint64_t config = width | uint64_t(height) << 16;
    for (int edge = 0; edge < PAD_SIZE; ++edge) config |= uint64_t(pads[edge]) << (32 + 8 * edge);
    side == FmatrixMode::FMATRIX_LEFT ? set_fmatrix(config) : set_fmatrix_b(config);
}
template <class Element> void SetLoadDataPaddingValue(Element value) {
    if constexpr (sizeof(Element) == 2 || sizeof(Element) == 4) set_padding(lowering::bits_of(value));
    else set_padding(uint64_t(value) << 8 | uint8_t(value));
}

template <class Element, const IsResetLoad3dConfig& resets = IS_RESER_LOAD3D_DEFAULT_CONFIG>
void LoadData(lowering::Local<Element> dst, lowering::Local<Element> src,
              const LoadData3DParamsV2<lowering::Like<Element>>& p) {
    using namespace lowering;
    if (!runs_on(Hardware::L1)) return;
    if (resets.isSetFMatrix) SetFmatrix(p.l1H, p.l1W, p.padList, FmatrixMode::FMATRIX_LEFT);
    if (resets.isSetPadding) SetLoadDataPaddingValue(p.padValue);
#define CHIPLESS_WINDOW                                                                                         \
    l1(src), p.kExtension, p.mExtension, p.kStartPt, p.mStartPt, p.strideW, p.strideH, p.filterW, p.filterH,    \
        p.dilationFilterW, p.dilationFilterH, p.filterSizeW, p.filterSizeH, p.enTranspose, p.fMatrixCtrl, p.channelSize
    if constexpr (packed<Element>) img2colv2_cbuf_to_ca_s4(l0a(dst), CHIPLESS_WINDOW);
    else if (is_in(dst, Hardware::L0A)) img2colv2_cbuf_to_ca(l0a(dst), CHIPLESS_WINDOW);
    else img2colv2_cbuf_to_cb(l0b(dst), CHIPLESS_WINDOW);
#undef CHIPLESS_WINDOW
}

template <class Element>
void Fill(lowering::Local<Element> dst, const InitConstValueParams<lowering::Like<Element>>& p) {
    using namespace lowering;
    if (!runs_on(Hardware::L1)) return;
    require_16_or_32<Element>("Fill");
    const uint64_t config = p.repeatTimes | uint64_t(p.blockNum) << 16 | uint64_t(p.dstGap) << 32;
    const Unsigned<Element> value = bits_of(p.initValue);
    if (is_in(dst, Hardware::L0A)) create_ca_matrix(l0a(dst), config, value);
    else if (is_in(dst, Hardware::L0B)) create_cb_matrix(l0b(dst), config, value);
    else create_cbuf_matrix(l1(dst), config, value);
}
template <class Element>
void InitConstValue(lowering::Local<Element> dst, const InitConstValueParams<lowering::Like<Element>>& p) {
    Fill(dst, p);
}

namespace lowering {

template <class Sum, class Left, class Right>
void multiply(__cc__ Sum* c, Local<Left> a, Local<Right> b, const MmadParams& p, bool from_table, bool from_zero) {
    if constexpr (packed<Left>)
        mad_s4(c, l0a(a), l0b(b), p.m, p.k, p.n, p.unitFlag, p.kDirectionAlign, from_table, from_zero);
    else
        mad(c, l0a(a), l0b(b), p.m, p.k, p.n, p.unitFlag, p.kDirectionAlign, from_table, from_zero);
}

}  // namespace lowering

template <class Sum, class Left, class Right>
void Mmad(lowering::Local<Sum> c, lowering::Local<Left> a, lowering::Local<Right> b, const MmadParams& p) {
    using namespace lowering;
    if (runs_on(Hardware::L0C)) multiply(l0c(c), a, b, p, p.cmatrixSource, p.cmatrixInitVal && !p.isBias);
}

template <class Sum, class Left, class Right, class Bias>
void Mmad(lowering::Local<Sum> c, lowering::Local<Left> a, lowering::Local<Right> b, lowering::Local<Bias> bias,
          const MmadParams& p) {
    using namespace lowering;
    if (is_in(bias, Hardware::L0C)) return unmodelled("Mmad with a bias in L0C");
    if (!runs_on(Hardware::L0C)) return;
    // The bias table's address travels in the high half of the result's. For 4-bit elements AscendC leaves it out.
    const uint64_t table = bias.region_.in(Hardware::BIAS), both = uint64_t(l0c(c)) | (packed<Left> ? 0 : table << 32);
    multiply((__cc__ Sum*)both, a, b, p, true, p.cmatrixInitVal);
}

}  // namespace AscendC
