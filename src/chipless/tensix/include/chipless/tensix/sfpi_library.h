// SFPI's functions on vectors, and its names for the modes of the SFPU's instructions.
#pragma once

#define __builtin_rvtt_sfpmad(a, b, c, mode) chipless::vector::compute(chipless::vector::MAD, mode, c, b, a)
#define __builtin_rvtt_sfpgt(a, b, mode) chipless::vector::compute(chipless::vector::GT, mode, b, a)

namespace sfpi {

template <class To> To as(const auto& value) { return To(unit::lanes_of(value)); }
template <class To> To reinterpret(const auto& value) { return as<To>(value); }

enum class ExponentMode { Unbiased, Biased, Debias = Unbiased, NoDebias };
enum class MantissaMode { WithUnitBit, FractionOnly, ImplicitOne = WithUnitBit };
enum class LZMode { All, IgnoreSign };
enum class ShiftMode { Logical, Arithmetic };
enum class RoundMode { Nearest, NearestStochastic, Zero, NearestAway = Nearest, NearestEven = Nearest, Stochastic };
enum class LdexpMode { Correct, Fast };
enum class FractionalHalf { Low, High };
enum class RecipMode { All, IfNegative };
enum class LutSign { Update, Retain };

inline vInt exexp(const vFloat& x, ExponentMode mode = {}) {
    return unit::compute(unit::EXEXP, uint32_t(mode), x.lanes);
}
inline vInt exexp_nodebias(const vFloat& x) { return exexp(x, ExponentMode::Biased); }
inline vMag exman(const vFloat& x, MantissaMode mode = MantissaMode::FractionOnly) {
    return unit::compute(unit::EXMAN, uint32_t(mode), x.lanes);
}
inline vInt exman8(const vFloat& x) { return exman(x, MantissaMode::WithUnitBit); }
inline vInt exman9(const vFloat& x) { return exman(x); }
vUInt exsgn(const auto& x) { return as<vUInt>(x) >> 31; }

inline vFloat setexp(const vFloat& x, const vInt& exponent) {
    return unit::compute(unit::SETEXP, 0, x.lanes, exponent.lanes);
}
inline vFloat copyexp(const vFloat& x, const vFloat& from) {
    return unit::compute(unit::SETEXP, 2, x.lanes, from.lanes);
}
template <class T> requires std::is_same_v<T, vFloat> vFloat setexp(const vFloat& x, const T& from) {
    return copyexp(x, from);
}
inline vFloat addexp(const vFloat& x, int32_t more) { return unit::compute(unit::DIVP2, 1, x.lanes, more); }
vFloat setman(const vFloat& x, const auto& mantissa) {
    return unit::compute(unit::SETMAN, 0, x.lanes, unit::lanes_of(mantissa));
}
inline vFloat copyman(const vFloat& x, const vFloat& from) { return setman(x, from); }

template <class T> using Signed = std::conditional_t<unit::IntegerVector<T>, vSMag, vFloat>;
template <class T> Signed<T> copysgn(const T& x, const auto& from) {
    return unit::compute(unit::SETSGN, 0, Signed<T>(x).lanes, unit::lanes_of(from));
}
template <class T, class Sign> Signed<T> setsgn(const T& x, const Sign& sign) {
    if constexpr (unit::Whole<Sign>) return copysgn(x, uint32_t(sign) << 31);
    else return copysgn(x, sign);
}
auto setsgn2(const auto& x, const auto& bit) { return copysgn(x, as<vUInt>(bit) << 31); }

inline vFloat abs(const vFloat& x) { return unit::compute(unit::ABS, 1, x.lanes); }
template <unit::IntegerVector T> vMag abs(const T& x) {
    if constexpr (unit::has_coding<T>(unit::SIGN_AND_MAGNITUDE)) return setsgn(x, 0);
    else return unit::compute(unit::ABS, 0, unit::lanes_of(x));
}
vMag lz(const auto& x, LZMode mode = {}) { return unit::compute(unit::LZ, 4 * uint32_t(mode), unit::lanes_of(x)); }
vInt lz_nosgn(const auto& x) { return lz(x, LZMode::IgnoreSign); }

// To the left, or by a negative amount to the right.
template <class T>
unit::Mixed<T> shft(const T& x, const auto& by, ShiftMode mode = ShiftMode(std::is_same_v<T, vInt>)) {
    return unit::compute(unit::SHFT, 2 * uint32_t(mode), unit::lanes_of(by), unit::lanes_of(x));
}

inline vFloat ldexp(const vFloat& x, int32_t by, LdexpMode = {}) { return addexp(x, by); }
inline vFloat ldexp(const vFloat& x, const vInt& by, LdexpMode mode = {}) {
    return mode == LdexpMode::Fast ? setexp(x, exexp_nodebias(x) + by) : x * setexp(0.0f, by + 127);
}

// Hints to the compiler.
inline vBool nearby(const vBool& condition) { return condition; }
struct lreg_pressure {};

inline vBool is_finite(const vFloat& x) { return exexp_nodebias(x) != 255; }
inline vBool is_nan(const vFloat& x) { return !is_finite(x) && exman(x) != 0; }
inline vBool is_inf(const vFloat& x) { return !is_finite(x) && exman(x) == 0; }
inline vBool is_zero(const vFloat& x) { return as<vUInt>(x) << 1 == 0; }
inline vBool is_normal(const vFloat& x) { return is_finite(x) && exexp_nodebias(x) != 0; }
inline vBool is_subnormal(const vFloat& x) { return exexp_nodebias(x) == 0 && !is_zero(x); }
inline vBool is_neg(const vFloat& x) { return as<vInt>(x) < 0; }
inline vBool is_pos(const vFloat& x) { return !is_neg(x); }

// SFPSWAP orders by sign and magnitude.
inline vFloat min(const vFloat& a, const vFloat& b) { return unit::compute(unit::LESSER, 0, a.lanes, b.lanes); }
inline vFloat max(const vFloat& a, const vFloat& b) { return unit::compute(unit::GREATER, 0, a.lanes, b.lanes); }
#define CHIPLESS_EXTREME(name, symbol)                                                            \
    template <unit::IntegerVector T> T name(T a, const std::type_identity_t<T>& b) {              \
        if (T::CODING == unit::SIGN_AND_MAGNITUDE) return as<T>(name(as<vFloat>(a), as<vFloat>(b))); \
        v_if(b symbol a) a = b;                                                                   \
        v_endif return a;                                                                         \
    }
CHIPLESS_EXTREME(min, <)
CHIPLESS_EXTREME(max, >)
auto clamp(const auto& x, const auto& low, const auto& high) { return min(max(x, low), high); }
inline vFloat symmetric_clamp(const vFloat& x, float bound) { return copysgn(min(abs(x), bound), x); }

template <AnyVector T> void swap(T& a, T& b) {
    const T first = a;
    a = b, b = first;
}
void vec_swap(auto& a, auto& b) { swap(a, b); }
template <class T> void vec_min_max(T& a, T& b) {
    const vFloat first = as<vFloat>(a), second = as<vFloat>(b);
    a = as<T>(min(first, second)), b = as<T>(max(first, second));
}
template <class T> auto min_max(T a, T b) {
    struct Pair {
        T first, second;
    };
    return vec_min_max(a, b), Pair{a, b};
}

// Integers that come from floats, or become them, have a sign and a magnitude.
template <class To, class From> To convert(const From& x, RoundMode mode = RoundMode::NearestStochastic) {
    using namespace unit;
    const auto narrow = [mode](uint32_t kind, const vFloat& wide) {
        return To(compute(STOCH_RND, kind, wide.lanes, int32_t(mode) << 8));
    };
    if constexpr (IntegerVector<From> && has_coding<From>(TWOS_COMPLEMENT) && !std::is_same_v<To, vInt>) {
        return convert<To>(vSMag(compute(CAST, 3, lanes_of(x))), mode);
    } else if constexpr (IntegerVector<From> && IntegerVector<To>) {
        static_assert(To::BITS == 32, "convert of one integer to a narrower one is not modelled");
        return std::is_same_v<To, vInt> && has_coding<From>(SIGN_AND_MAGNITUDE) ? compute(CAST, 3, lanes_of(x))
                                                                                : lanes_of(x);
    } else if constexpr (IntegerVector<From>) {
        return convert<To>(vFloat(compute(CAST, 0, lanes_of(x))), mode);
    } else if constexpr (IntegerVector<To>) {
        static_assert(To::BITS < 32, "a float converts to an integer of 8 or 16 bits");
        return narrow((To::BITS == 8 ? 2 : 6) + (To::CODING != UNSIGNED), x);
    } else {
        return To::FORMAT ? narrow(To::FORMAT - 1, x) : To(vFloat(x).lanes);
    }
}

// The older names, whose second argument is 0 for the nearest.
#define CHIPLESS_CONVERSION(name, Result, To)                                       \
    template <class Mode = int> Result name(const vFloat& x, Mode mode = Mode(1)) { \
        return convert<To>(x, RoundMode(mode)).lanes;                               \
    }
CHIPLESS_CONVERSION(float_to_fp16a, vUInt, vFloat16a)
CHIPLESS_CONVERSION(float_to_fp16b, vUInt, vFloat16b)
CHIPLESS_CONVERSION(float_to_uint8, vUInt, vUInt8)
CHIPLESS_CONVERSION(float_to_int8, vUInt, vSMag8)
CHIPLESS_CONVERSION(float_to_uint16, vUInt, vUInt16)
CHIPLESS_CONVERSION(float_to_int16, vUInt, vSMag16)
template <class Mode = int> vFloat int32_to_float(const vInt& x, Mode = {}) {
    return unit::compute(unit::CAST, 0, x.lanes);
}

// Tables of lines in |x|. With three lines, the second starts at 1 and the third at 2.
enum class LutMode { Fp8x3 = -1, Fp32x3, Fp16x6_HWM3 = 2, Fp16x6_HWM4, Fp16x3 = 10 };

template <LutMode MODE> vFloat look_up(const vFloat& x, LutSign sign, const auto&... lines) {
    unit::Lanes table[7], result;
    uint32_t number = 0;
    ((table[number + (number >= 3)] = lines.lanes, ++number), ...);
    for (; !sizeof...(lines) && number < 7; ++number) table[number] = unit::unit().registers[number];
    table[3] = x.lanes;
    const uint32_t mode = (MODE == LutMode::Fp8x3 ? 0 : uint32_t(MODE)) | 4 * uint32_t(sign);
    chipless_sfpu_look_up(unit::unit(), MODE == LutMode::Fp8x3 ? unit::LUT : unit::LUTFP32, mode, result, table);
    return result;
}

struct vLut8si : unit::Value {
    explicit vLut8si(const unit::Lanes& lanes) : Value(lanes) {}
    vLut8si(float slope, float intercept) : Value(unit::filled(coefficient(slope) << 8 | coefficient(intercept))) {}
    static uint32_t coefficient(float x) {
        const uint32_t bits = __builtin_bit_cast(uint32_t, x) + (1 << 18);
        return x ? bits >> 31 << 7 | (127 - (bits >> 23 & 0xFF)) << 4 | (bits >> 19 & 15) : 0xFF;
    }
};

// The slopes, or the intercepts, of two lines. Assumed: that SFPI rounds them to nearest.
template <bool INTERCEPTS> struct WideLines : unit::Value {
    explicit WideLines(const unit::Lanes& lanes) : Value(lanes) {}
    WideLines(float first, float second) : Value(unit::filled(coefficient(second) << 16 | coefficient(first))) {}
    static uint32_t coefficient(float x) {
        const uint32_t bits = __builtin_bit_cast(uint32_t, x) + (1 << 12);
        return x ? bits >> 31 << 15 | ((bits >> 13) - (112 << 10) & 0x7FFF) : 0x7C00;
    }
};
using vLut16ss = WideLines<false>;
using vLut16ii = WideLines<true>;

template <LutMode MODE> vFloat lut(const vFloat& x, LutSign sign = LutSign::Retain) { return look_up<MODE>(x, sign); }
template <AnyVector Line>
vFloat lut(const vFloat& x, const Line& first, const Line& second, const Line& third, LutSign sign = LutSign::Retain) {
    return look_up<LutMode::Fp8x3>(x, sign, first, second, third);
}
template <LutMode MODE = LutMode::Fp16x6_HWM3>
vFloat lut(const vFloat& x, const vLut16ss& s01, const vLut16ii& i01, const vLut16ss& s23, const vLut16ii& i23,
           const vLut16ss& s45, const vLut16ii& i45, LutSign sign = LutSign::Retain) {
    return look_up<MODE>(x, sign, s01, s23, s45, i01, i23, i45);
}
vFloat lut_sign(const vFloat& x, const auto&... lines) { return lut(x, lines..., LutSign::Update); }

// The older forms take the slopes and then the intercepts. With six lines, `last` says if the last starts at 3 or 4.
#define CHIPLESS_TABLE(name, sign)                                                                              \
    inline vFloat name(const vFloat& x, const vUInt& a, const vUInt& b, const vUInt& c) {                       \
        return look_up<LutMode::Fp16x3>(x, sign, a, b, c);                                                      \
    }                                                                                                           \
    template <AnyVector T> vFloat name(const vFloat& x, T a, T b, T c, T d, T e, T f, int last = 1) {           \
        if (std::is_same_v<T, vFloat>) return look_up<LutMode::Fp32x3>(x, sign, a, b, c, d, e, f);              \
        if (last == 1) return look_up<LutMode::Fp16x6_HWM3>(x, sign, a, b, c, d, e, f);                         \
        return look_up<LutMode::Fp16x6_HWM4>(x, sign, a, b, c, d, e, f);                                        \
    }
CHIPLESS_TABLE(lut2, LutSign::Retain)
CHIPLESS_TABLE(lut2_sign, LutSign::Update)

#ifdef ARCH_BLACKHOLE
vMag fractional_mul(const auto& a, const auto& b, FractionalHalf half = {}) {
    return unit::compute(unit::MUL24, uint32_t(half), unit::lanes_of(a), unit::lanes_of(a), unit::lanes_of(b));
}
inline vFloat approx_recip(const vFloat& x, RecipMode mode = {}) {
    return unit::compute(unit::ARECIP, uint32_t(mode), x.lanes);
}
inline vFloat approx_exp(const vFloat& x) { return unit::compute(unit::ARECIP, 2, x.lanes); }
#endif

enum : uint32_t {
    SFPLOAD_MOD0_FMT_SRCB = 0, SFPLOAD_MOD0_FMT_FP16B = 2, SFPLOAD_MOD0_FMT_FP32, SFPLOAD_MOD0_FMT_INT32,
    SFPSTORE_MOD0_FMT_SRCB = 0, SFPSTORE_MOD0_FMT_FP16B = 2, SFPSTORE_MOD0_FMT_FP32, SFPSTORE_MOD0_FMT_INT32,
    SFPLOADI_MOD0_FLOATB = 0, SFPLOADI_MOD0_FLOATA, SFPLOADI_MOD0_USHORT, SFPLOADI_MOD0_SHORT = 4,
    SFPLOADI_MOD0_UPPER = 8, SFPLOADI_MOD0_LOWER = 10,
    SFPIADD_MOD1_ARG_LREG_DST = 0, SFPIADD_MOD1_ARG_IMM, SFPIADD_MOD1_ARG_2SCOMP_LREG_DST, SFPIADD_MOD1_CC_LT0 = 0,
    SFPIADD_MOD1_CC_NONE = 4, SFPIADD_MOD1_CC_GTE0 = 8,
    SFPSETCC_MOD1_LREG_LT0 = 0, SFPSETCC_MOD1_IMM_BIT0, SFPSETCC_MOD1_LREG_NE0, SFPSETCC_MOD1_LREG_GTE0 = 4,
    SFPSETCC_MOD1_LREG_EQ0 = 6, SFPENCC_IMM12_NEITHER = 0, SFPENCC_IMM12_BOTH = 3, SFPENCC_MOD1_EU_R1 = 0,
    SFPENCC_MOD1_EI_RI = 10,
    SFPEXEXP_MOD1_DEBIAS = 0, SFPEXEXP_MOD1_NODEBIAS, SFPEXEXP_MOD1_SET_CC_SGN_EXP, SFPEXEXP_MOD1_SET_CC_COMP_EXP = 8,
    SFPEXMAN_MOD1_PAD8 = 0, SFPEXMAN_MOD1_PAD9, SFPABS_MOD1_INT = 0, SFPABS_MOD1_FLOAT,
    SFPMAD_MOD1_OFFSET_NONE = 0, SFPMUL24_MOD1_LOWER = 0, SFPMUL24_MOD1_UPPER, SFPARECIP_MOD1_RECIP = 0,
    SFPCAST_MOD1_SM32_TO_FP32_RNE = 0, SFPCAST_MOD1_INT32_TO_FP32_RNE = 0,
    SFPSTOCHRND_RND_EVEN = 0, SFPSTOCHRND_RND_STOCH, SFPSTOCHRND_RND_ZERO,
    SFPSTOCHRND_MOD1_FP32_TO_FP16A = 0, SFPSTOCHRND_MOD1_FP32_TO_FP16B, SFPSTOCHRND_MOD1_FP32_TO_UINT8,
    SFPSTOCHRND_MOD1_FP32_TO_INT8, SFPSTOCHRND_MOD1_FP32_TO_UINT16 = 6, SFPSTOCHRND_MOD1_FP32_TO_INT16,
    SFPSWAP_MOD1_SWAP = 0, SFPSWAP_MOD1_VEC_MIN_MAX,
    SFPSHFT2_MOD1_COPY4 = 0, SFPSHFT2_MOD1_SUBVEC_CHAINED_COPY4, SFPSHFT2_MOD1_SUBVEC_SHFLROR1_AND_COPY4,
    SFPSHFT2_MOD1_SUBVEC_SHFLROR1, SFPSHFT2_MOD1_SUBVEC_SHFLSHR1, SFPSHFT2_MOD1_SHFT_LREG, SFPSHFT2_MOD1_SHFT_IMM,
};

}  // namespace sfpi

using namespace sfpi;  // As in the headers of tt-metal, which kernels rely on.
