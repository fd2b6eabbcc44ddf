// Fixpipe, and the DataCopy that also takes results out of L0C.
#pragma once

namespace AscendC {

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR, COLUMN_MAJOR };
struct FixpipeConfig {
    // The other arguments are for later chips.
    constexpr FixpipeConfig(CO2Layout format, bool = false, bool = false) : format(format) {}
    CO2Layout format;
};
inline constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ}, CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR},
                               CFG_COLUMN_MAJOR = {CO2Layout::COLUMN_MAJOR};

struct FixpipeParamsV220 {
    FixpipeParamsV220() = default;
    CHIPLESS_TAKES(FixpipeParamsV220, 5, nSize, mSize, srcStride, dstStride, reluEn)
    CHIPLESS_TAKES(FixpipeParamsV220, 11, nSize, mSize, srcStride, dstStride, reluEn, quantPre, deqScalar, ndNum,
                   srcNdStride, dstNdStride, unitFlag)
    CHIPLESS_TAKES(FixpipeParamsV220, 12, nSize, mSize, srcStride, dstStride, reluEn, quantPre, deqScalar, ndNum,
                   srcNdStride, dstNdStride, unitFlag, isChannelSplit)
    uint16_t nSize = 0, mSize = 0, srcStride = 0, ndNum = 1, srcNdStride = 0, dstNdStride = 0;
    uint32_t dstStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    uint8_t unitFlag = 0;
    bool reluEn = false, isChannelSplit = false;
};

struct DataCopyCO12DstParams {
    DataCopyCO12DstParams() = default;
    CHIPLESS_TAKES(DataCopyCO12DstParams, 8, nSize, mSize, dstStride, srcStride, quantPre, reluPre, channelSplit,
                   nz2ndEn)
    uint16_t nSize = 0, mSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint8_t sid = 0, unitFlag = 0, reluPre = 0;
    bool channelSplit = false, nz2ndEn = false;
};

inline void SetFixpipeNz2ndFlag(uint16_t matrices, uint16_t src_stride, uint16_t dst_stride) {
    set_nd_para(matrices | uint64_t(src_stride) << 16 | uint64_t(dst_stride) << 32);
}
inline void SetFixpipePreQuantFlag(uint64_t scale) { set_quant_pre(scale); }

// The register holds the address of the ReLU's slopes in units of 64 bytes, and of the scales in units of 128.
template <class Element, bool is_relu = false>
void SetFixPipeConfig(lowering::Local<Element> table, bool unit_flag = false) {
    set_fpc((is_relu ? table.GetPhyAddr() / 64 : table.GetPhyAddr() / 128 << 8) | uint64_t(unit_flag) << 63);
}
template <class Element>
void SetFixPipeConfig(lowering::Local<Element> slopes, lowering::Local<Element> scales, bool unit_flag = false) {
    set_fpc(slopes.GetPhyAddr() / 64 | scales.GetPhyAddr() / 128 << 8 | uint64_t(unit_flag) << 63);
}

namespace lowering {

constexpr bool scales_by_column(QuantMode_t mode) { return mode == VDEQF16 || mode == VQF322B8_PRE || mode == VREQ8; }
constexpr bool scales_by_scalar(QuantMode_t mode) { return mode == DEQF16 || mode == QF322B8_PRE || mode == REQ8; }

// Whether this core runs the copy. In a mode that AscendC does not know, it would write nothing.
inline bool drains(QuantMode_t mode, Hardware target) {
    if (!runs_on(Hardware::L0C)) return false;
    const bool converts = mode == F322F16 || mode == F322BF16 || scales_by_column(mode) || scales_by_scalar(mode);
    if (!converts && (mode != NoQuant || target != Hardware::GM))
        reject("on A2/A3, AscendC copies nothing from L0C to this memory in this quantPre mode",
               "convert to half, bfloat16_t or a byte, or write to GM with NoQuant.");
    return true;
}

}  // namespace lowering

#define CHIPLESS_DRAIN \
    lowering::l0c(src), p.sid, p.nSize, p.mSize, p.dstStride, p.srcStride, p.unitFlag, p.quantPre, p.reluPre, \
        p.channelSplit, p.nz2ndEn
template <class To, class From>
void DataCopy(lowering::Global<To> dst, lowering::Local<From> src, const DataCopyCO12DstParams& p) {
    if (lowering::drains(p.quantPre, Hardware::GM)) copy_matrix_cc_to_gm(dst.GetPhyAddr(), CHIPLESS_DRAIN);
}
template <class To, class From>
void DataCopy(lowering::Local<To> dst, lowering::Local<From> src, const DataCopyCO12DstParams& p) {
    if (lowering::drains(p.quantPre, Hardware::L1)) copy_matrix_cc_to_cbuf(lowering::l1(dst), CHIPLESS_DRAIN);
}
#undef CHIPLESS_DRAIN

namespace lowering {

inline FixpipeParamsV220 unsplit(FixpipeParamsV220 p) { return p.isChannelSplit = false, p; }

// With `scales` in L1, the columns go in parts whose scales fit the FIX pipe's own buffer.
template <class Tensor, class From>
void drain(const Tensor& dst, Local<From> src, const FixpipeParamsV220& p, CO2Layout layout,
           const LocalTensor<uint64_t>* scales) {
    if (!runs_on(Hardware::L0C)) return;
    if (layout == CO2Layout::COLUMN_MAJOR)
        reject("Fixpipe cannot write by columns on A2/A3", "use CFG_ROW_MAJOR or CFG_NZ.");
    const bool to_rows = layout == CO2Layout::ROW_MAJOR;
    if (to_rows) SetFixpipeNz2ndFlag(p.ndNum, p.srcNdStride, p.dstNdStride);
    if (scales_by_scalar(p.quantPre)) set_quant_pre(p.deqScalar);
    if (scales && !scales_by_column(p.quantPre))
        reject("Fixpipe is given scales, but a quantPre that takes none, and so copies nothing",
               "use VDEQF16, VQF322B8_PRE or VREQ8, or leave the scales out.");
    using To = typename Tensor::PrimType;
    const uint32_t part = scales && p.nSize > 256 ? 128 : p.nSize;
    for (uint32_t done = 0; done < p.nSize; done += part) {
        const uint32_t columns = min(part, p.nSize - done);
        pipe_barrier(PIPE_FIX);
        if (scales) {
            copy_cbuf_to_fbuf((__fbuf__ uint64_t*)0, l1((*scales)[done]), 1, CeilDivision(columns, 16), 0, 0);
            set_fpc(0ull);
            pipe_barrier(PIPE_FIX);
        }
        DataCopyCO12DstParams copy(columns, p.mSize, p.dstStride, p.srcStride, p.quantPre, p.reluEn, p.isChannelSplit,
                                   to_rows);
        copy.unitFlag = p.unitFlag;
        // AscendC steps by columns of 16 even for bytes, whose columns are 32 wide.
        const uint32_t offset = to_rows ? done << packed<To> : done / BLOCK_CUBE * p.dstStride * per_block<To>;
        DataCopy(dst[offset], src[done * p.srcStride], copy);
    }
}

}  // namespace lowering

template <class To, class From, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(lowering::Global<To> dst, lowering::Local<From> src, const FixpipeParamsV220& p) {
    lowering::drain(dst, src, p, config.format, nullptr);
}
template <class To, class From, const FixpipeConfig& config = CFG_ROW_MAJOR>
void Fixpipe(lowering::Global<To> dst, lowering::Local<From> src, lowering::Local<uint64_t> scales,
             const FixpipeParamsV220& p) {
    lowering::drain(dst, src, p, config.format, &scales);
}
// L1 always gets whole fractals, whatever the configuration says.
template <class To, class From, const FixpipeConfig& = CFG_ROW_MAJOR>
void Fixpipe(lowering::Local<To> dst, lowering::Local<From> src, const FixpipeParamsV220& p) {
    lowering::drain(dst, src, lowering::unsplit(p), CO2Layout::NZ, nullptr);
}
template <class To, class From, const FixpipeConfig& = CFG_ROW_MAJOR>
void Fixpipe(lowering::Local<To> dst, lowering::Local<From> src, lowering::Local<uint64_t> scales,
             const FixpipeParamsV220& p) {
    lowering::drain(dst, src, lowering::unsplit(p), CO2Layout::NZ, &scales);
}

}  // namespace AscendC
