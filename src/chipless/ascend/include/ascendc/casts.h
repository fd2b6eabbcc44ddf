// Cast: one vconv intrinsic for each pair of types and rounding mode.
#pragma once

namespace AscendC {

enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };

inline void SetDeqScale(half scale) { set_deqscale(scale); }

template <class To, class From, bool sets_mask = true>
void Cast(lowering::Local<To> dst, lowering::Local<From> src, RoundMode mode, lowering::Mask mask,
          lowering::Repeats repeats, const UnaryRepeatParams& p) {
    using namespace lowering;
    if (!masked<sets_mask>(mask)) return;
#define CHIPLESS_MODE(name, intrinsic) \
    if (mode == RoundMode::CAST_##name) return intrinsic(ub(dst), ub(src), repeats, CHIPLESS_UNARY_STRIDES(p));
#define CHIPLESS_PLAIN(stem) CHIPLESS_MODE(NONE, vconv_##stem)
#define CHIPLESS_ROUNDED(stem)                                                                         \
    CHIPLESS_MODE(RINT, vconv_##stem##r) CHIPLESS_MODE(FLOOR, vconv_##stem##f) CHIPLESS_MODE(CEIL, vconv_##stem##c) \
    CHIPLESS_MODE(ROUND, vconv_##stem##a) CHIPLESS_MODE(TRUNC, vconv_##stem##z)
#define CHIPLESS_EITHER(stem) CHIPLESS_PLAIN(stem) CHIPLESS_ROUNDED(stem)
#define CHIPLESS_PAIR(source, target, modes) if constexpr (among<From, source> && among<To, target>) { modes } else
    CHIPLESS_PAIR(float, half, CHIPLESS_EITHER(f322f16) CHIPLESS_MODE(ODD, vconv_f322f16o))
    CHIPLESS_PAIR(float, bfloat16_t, CHIPLESS_ROUNDED(f322bf16))
    CHIPLESS_PAIR(float, float, CHIPLESS_ROUNDED(f322f32))
    CHIPLESS_PAIR(float, int16_t, CHIPLESS_ROUNDED(f322s16))
    CHIPLESS_PAIR(float, int32_t, CHIPLESS_ROUNDED(f322s32))
    CHIPLESS_PAIR(float, int64_t, CHIPLESS_ROUNDED(f322s64))
    CHIPLESS_PAIR(half, float, CHIPLESS_PLAIN(f162f32))
    CHIPLESS_PAIR(half, int32_t, CHIPLESS_ROUNDED(f162s32))
    CHIPLESS_PAIR(half, int16_t, CHIPLESS_ROUNDED(f162s16))
    CHIPLESS_PAIR(half, int8_t, CHIPLESS_EITHER(f162s8))
    CHIPLESS_PAIR(half, uint8_t, CHIPLESS_EITHER(f162u8))
    CHIPLESS_PAIR(half, int4b_t, CHIPLESS_EITHER(f162s4))
    CHIPLESS_PAIR(bfloat16_t, float, CHIPLESS_PLAIN(bf162f32))
    CHIPLESS_PAIR(bfloat16_t, int32_t, CHIPLESS_ROUNDED(bf162s32))
    CHIPLESS_PAIR(int64_t, float, CHIPLESS_ROUNDED(s642f32))
    CHIPLESS_PAIR(int64_t, int32_t, CHIPLESS_PLAIN(s642s32))
    CHIPLESS_PAIR(int32_t, float, CHIPLESS_EITHER(s322f32))
    CHIPLESS_PAIR(int32_t, int16_t, CHIPLESS_PLAIN(s322s16))
    CHIPLESS_PAIR(int32_t, int64_t, CHIPLESS_PLAIN(s322s64))
    CHIPLESS_PAIR(int32_t, half, return vconv_deq(ub(dst), ub(src), repeats, CHIPLESS_UNARY_STRIDES(p));)
    CHIPLESS_PAIR(int16_t, half, CHIPLESS_EITHER(s162f16))
    CHIPLESS_PAIR(int16_t, float, CHIPLESS_PLAIN(s162f32))
    CHIPLESS_PAIR(int8_t, half, CHIPLESS_PLAIN(s82f16))
    CHIPLESS_PAIR(uint8_t, half, CHIPLESS_PLAIN(u82f16))
    CHIPLESS_PAIR(int4b_t, half, CHIPLESS_PLAIN(s42f16))
    // AscendC compiles the way from int16_t to a byte, though it has no mode.
    static_assert(g_coreType == AIC || (among<From, int16_t> && among<To, int8_t, uint8_t>),
                  "A2/A3 has no Cast between these types. Some pairs need two casts, through half or float");
#undef CHIPLESS_PAIR
#undef CHIPLESS_EITHER
#undef CHIPLESS_ROUNDED
#undef CHIPLESS_PLAIN
#undef CHIPLESS_MODE
    reject("Cast has no such rounding mode between these types on A2/A3",
           "use CAST_NONE to widen and CAST_RINT to round. Some pairs need two casts, through half or float.");
}

template <class To, class From>
void Cast(lowering::Local<To> dst, lowering::Local<From> src, RoundMode mode, uint32_t count) {
    using namespace lowering;
    const Counting<> counting(count);
    constexpr uint32_t wider = max(bits<To>, bits<From>);
    Cast<To, From, false>(dst, src, mode, 0, 1, {1, 1, 8 * bits<To> / wider, 8 * bits<From> / wider});
}

}  // namespace AscendC
