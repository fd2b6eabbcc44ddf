// The primitive operations of arithmetic.py on floats, rounded to nearest.
#pragma once
#include <math.h>

#include "integers.h"

namespace floats {

using f32 = float;
using f64 = double;

template <typename Word, int EXPONENT, int FRACTION>
struct Format {
    using Bits = Word;
    static constexpr int MANTISSA = FRACTION, BIAS = (1 << (EXPONENT - 1)) - 1;
    static constexpr Word SIGN = Word(1) << (EXPONENT + FRACTION), TINY = Word(1) << FRACTION;
    static constexpr Word INFINITE = SIGN - TINY, QUIET = TINY / 2;
};
struct f16;
template <typename T> struct Of;
template <> struct Of<f16> : Format<u32, 5, 10> {};
template <> struct Of<f32> : Format<u32, 8, 23> { static constexpr int POWER = 64, GAP = 96; };
template <> struct Of<f64> : Format<u64, 11, 52> { static constexpr int POWER = 128, GAP = 768; };
template <typename T> using Bits = typename Of<T>::Bits;

INLINE Chunk<f32> from_half(Words bits) { return to<f32>(as<_Float16>(to<uint16_t>(bits))); }
INLINE Words to_half(Chunk<f32> a) { return to<u32>(as<uint16_t>(to<_Float16>(a))); }

// By way of a float32 that is rounded to odd, so that rounding twice does no harm.
INLINE Words to_half(Chunk<f64> a) {
    const Chunk<f32> near = to<f32>(a);
    const Chunk<f64> back = to<f64>(near);
    const Words above = to<u32>(__builtin_elementwise_abs(back) > __builtin_elementwise_abs(a));
    return to_half(as<f32>((as<u32>(near) + above) | (to<u32>(back != a) & 1)));
}

template <typename T>
constexpr auto flushed = [](Chunk<Bits<T>> a) { return (a & (Of<T>::SIGN - 1)) < Of<T>::TINY ? a & Of<T>::SIGN : a; };

// Of several NaNs, this passes on the first.
template <auto function>
constexpr auto first_nan = [](auto... operands) {
    auto result = function(operands...);
    if (bits_of(to<i32>(result != result))) [[unlikely]] {
        const decltype(result) each[] = {operands...};
        for (u32 at = sizeof...(operands); at--;) result = each[at] != each[at] ? each[at] + each[at] : result;
    }
    return result;
};
constexpr auto add = first_nan<integers::add>;
constexpr auto sub = first_nan<integers::sub>;
constexpr auto mul = first_nan<integers::mul>;
constexpr auto fused = first_nan<[](auto a, auto b, auto c) { return __builtin_elementwise_fma(a, b, c); }>;

enum Winner { NUMBER, SIGNALLING, ANY_NAN };

template <typename T, bool LEAST, Winner WINNER>
constexpr auto extreme = [](Chunk<Bits<T>> a, Chunk<Bits<T>> b) {
    using F = Of<T>;
    const auto rank = [](auto x) { return x & F::SIGN ? ~x & (F::SIGN - 1) : x | F::SIGN; };
    const auto is_nan = [](auto x) { return (x & (F::SIGN - 1)) > F::INFINITE; };
    const auto wins = [&](auto x) { return WINNER == SIGNALLING ? is_nan(x) & ((x & F::QUIET) == 0) : is_nan(x); };
    auto result = is_nan(b) ? a : is_nan(a) ? b : (LEAST ? rank(a) < rank(b) : rank(a) > rank(b)) ? a : b;
    if (WINNER != NUMBER) result = wins(a) ? a : wins(b) ? b : result;
    return is_nan(result) ? result | F::QUIET : result;
};

template <typename T>
constexpr auto in_class = [](Chunk<Bits<T>> a, Words classes) {
    using F = Of<T>;
    const auto size = a & (F::SIGN - 1);
    const Words positive = 6 - to<u32>(size != 0) - to<u32>(size >= F::TINY) - to<u32>(size == F::INFINITE);
    const Words number = to<u32>((a & F::SIGN) != 0) ? 11 - positive : positive;
    return (classes >> (to<u32>(size > F::INFINITE) ? to<u32>((a & F::QUIET) != 0) & 1 : number) & 1) != 0;
};

template <typename To>
constexpr auto converted = [](auto a) { return to<To>(a); };

template <typename Integer>
constexpr auto truncated = [](auto a) {
    constexpr f64 LEAST = Integer(-1) < 0 ? -0x1p31 : 0, MOST = LEAST + 0x1p32 - 1;
    const Chunk<f64> x = to<f64>(a);
    return to<Integer>(x != x ? all(0.0) : x < LEAST ? all(LEAST) : x > MOST ? all(MOST) : x);
};

INLINE Chunk<f64> power_of_two(Chunk<i32> exponent) { return as<f64>(to<i64>(exponent + 1023) << 52); }

// Within an ulp of float64, over the range that a float32 result can show.
constexpr auto exp2 = [](Chunk<f64> x) {
    constexpr auto SERIES = [] {
        struct { f64 at[14] = {1}; } terms;
        for (int n = 1; n < 14; ++n) terms.at[n] = terms.at[n - 1] * M_LN2 / n;
        return terms;
    }();
    x = x < -200 ? all(-200.0) : x > 200 ? all(200.0) : x;
    const Chunk<f64> whole = __builtin_elementwise_roundeven(x == x ? x : all(0.0)), rest = x - whole;
    Chunk<f64> sum = all(SERIES.at[13]);
    for (int n = 12; n >= 0; --n) sum = __builtin_elementwise_fma(sum, rest, all(SERIES.at[n]));
    return sum * power_of_two(to<i32>(whole));
};
constexpr auto log2 = [](Chunk<f64> x) { return by_lane<f64>([](f64 each) { return ::log2(each); }, x); };
constexpr auto reciprocal = [](auto x) { return 1 / x; };
constexpr auto root = [](auto x) { return __builtin_elementwise_sqrt(x); };
constexpr auto inverse_root = [](Chunk<f64> x) { return 1 / root(x); };

inline f64 within_half_a_turn(f64 turns) { return turns == 0 ? turns : turns - rint(turns); }
inline f64 sine_of(f64 turns) {
    const f64 near = within_half_a_turn(turns);
    return sin(2 * M_PI * (fabs(near) > 0.25 ? copysign(0.5, near) - near : near));
}
constexpr auto sine = [](Chunk<f32> x) { return by_lane<f64>(sine_of, x); };
constexpr auto cosine = [](Chunk<f32> x) {
    return by_lane<f64>([](f64 turns) { return sine_of(0.25 - fabs(within_half_a_turn(turns))); }, x);
};

template <auto function>
constexpr auto as_single = [](Words a) {
    return flushed<f32>(as<u32>(to<f32>(function(to<f64>(as<f32>(flushed<f32>(a)))))));
};
template <auto function>
constexpr auto as_half = [](Words a) { return to_half(function(to<f64>(from_half(a)))); };
// A quotient or a root of float32s is the same whether or not it goes through float64.
template <auto function>
constexpr auto in_single = [](Words a) { return flushed<f32>(as<u32>(function(as<f32>(flushed<f32>(a))))); };

template <typename T>
constexpr auto fraction = [](Chunk<T> a) {
    const Chunk<T> rest = a - __builtin_elementwise_floor(a);
    return rest >= 1 ? all(T(1) - T(0.5) / Of<T>::TINY) : rest;
};
constexpr auto scaled_single = [](Chunk<f32> a, Chunk<i32> exponent) {
    return to<f32>(to<f64>(a) * power_of_two(integers::least(integers::most(exponent, all(-400)), all(400))));
};
constexpr auto scaled_double = [](Chunk<f64> a, Chunk<i32> exponent) {
    return by_lane<f64>([](f64 x, i32 power) { return x != x ? x + x : ldexp(x, power); }, a, exponent);
};
template <typename T>
constexpr auto mantissa = [](Chunk<T> a) {
    return by_lane<T>([](f64 x) { int power; return x != x ? x + x : frexp(x, &power); }, a);
};
constexpr auto exponent = [](auto a) {
    return by_lane<i32>([](f64 x) { int power = 0; return isfinite(x) && frexp(x, &power) ? power : 0; }, a);
};

template <typename T>
INLINE Chunk<i32> biased(Chunk<T> a) { return to<i32>((as<Bits<T>>(a) & (Of<T>::SIGN - 1)) >> Of<T>::MANTISSA); }

template <typename T>
INLINE Chunk<T> times_two_to(Chunk<T> a, Chunk<i32> power) {
    return a * as<T>(to<Bits<T>>(power + Of<T>::BIAS) << Of<T>::MANTISSA);
}

template <typename T>
INLINE auto wide_truth(Words truth) { return to<Bits<T>>(truth) != 0; }

// The powers of two that a division scales its dividend and its divisor by. The first case that holds decides.
template <typename T>
struct Division {
    Chunk<i32> above = {}, below = {};

    INLINE Division(Chunk<T> dividend, Chunk<T> divisor) {
        using F = Of<T>;
        const Chunk<i32> top = biased<T>(dividend), bottom = biased<T>(divisor);
        const Chunk<i32> huge = bottom >= 2 * F::BIAS - 1, tiny = top - bottom <= -F::GAP;
        const auto where = [&](Chunk<i32> holds, int a, int b) {
            above = holds ? all(a) : above, below = holds ? all(b) : below;
        };
        where(top <= F::MANTISSA + 1, F::POWER, F::POWER);
        where(tiny, F::POWER, 0);
        where(huge, -F::POWER, -F::POWER);
        where(huge & tiny, 0, -F::POWER);
        where(bottom == 0, F::POWER, F::POWER);
        where(top - bottom >= F::GAP, 0, F::POWER);
    }
};
template <typename T>
constexpr auto division_operand = [](Chunk<T> dividend, Chunk<T> divisor, Words of_dividend) {
    const Division<T> powers(dividend, divisor);
    const Chunk<T> chosen = wide_truth<T>(of_dividend) ? dividend : divisor;
    const Chunk<T> scaled = times_two_to<T>(chosen, of_dividend ? powers.above : powers.below);
    return (dividend == 0) | (divisor == 0) ? all(T(NAN)) : scaled;
};
template <typename T>
constexpr auto division_is_scaled = [](Chunk<T> dividend, Chunk<T> divisor, Words) {
    const Division<T> powers(dividend, divisor);
    return powers.above != powers.below;
};

// A quotient that ends as a denormal must be rounded only then. For float64, the plan gives up on one.
template <typename T>
constexpr auto last_division_step = [](Chunk<T> a, Chunk<T> b, Chunk<T> c, Words scaled) {
    const Chunk<T> plain = fused(a, b, c);
    if (!any(scaled)) return plain;
    const Chunk<i32> down = to<i32>(__builtin_elementwise_abs(c) < 2);
    const Chunk<i32> power = as<i32>(scaled) & (down ? all(-Of<T>::POWER) : all(Of<T>::POWER));
    const Chunk<T> result = times_two_to<T>(plain, power);
    if constexpr (sizeof(T) == 8) {
        return result;
    } else {
        const Chunk<f64> product = to<f64>(a) * to<f64>(b), addend = to<f64>(c), sum = product + addend;
        const Chunk<f64> part = sum - product, error = (product - (sum - part)) + (addend - part);
        const Chunk<i64> inexact = error != 0, inwards = inexact & ((error < 0) ^ (sum < 0));
        const Chunk<f32> once = to<f32>(as<f64>((as<i64>(sum) + inwards) | (inexact & 1)) * 0x1p-64);
        return (power < 0) & (__builtin_elementwise_abs(result) <= 0x1p-126f) ? once : result;
    }
};

template <typename T>
constexpr auto fixed_quotient = [](Chunk<T> quotient, Chunk<T> divisor, Chunk<T> dividend) {
    using F = Of<T>;
    const auto is_finite = [](Chunk<T> x) { return __builtin_elementwise_abs(x) < T(INFINITY); };
    const auto vanishes = wide_truth<T>(as<u32>(biased<T>(dividend) - biased<T>(divisor) < -F::BIAS - F::MANTISSA));
    const Chunk<T> size = vanishes              ? all(T(0))
                          : is_finite(quotient) ? __builtin_elementwise_abs(quotient)
                                                : all(T(INFINITY));
    const Chunk<T> usual = as<T>(as<Bits<T>>(size) | ((as<Bits<T>>(divisor) ^ as<Bits<T>>(dividend)) & F::SIGN));
    return is_finite(divisor) & is_finite(dividend) & (divisor != 0) & (dividend != 0) ? usual : dividend / divisor;
};

constexpr auto down = [](auto a) { return __builtin_elementwise_floor(a); };
constexpr auto up = [](auto a) { return __builtin_elementwise_ceil(a); };
constexpr auto inwards = [](auto a) { return __builtin_elementwise_trunc(a); };
constexpr auto nearest = [](auto a) { return __builtin_elementwise_roundeven(a); };
constexpr auto widened = [](Words a) { return from_half(a); };
constexpr auto narrowed = [](auto a) { return to_half(a); };
template <auto function>
constexpr auto in_turns = [](Chunk<f64> turns) { return function(to<f32>(turns)); };
constexpr auto plain_sine = [](Chunk<f32> turns) { return to<f32>(sine(turns)); };
constexpr auto plain_cosine = [](Chunk<f32> turns) { return to<f32>(cosine(turns)); };

#define EXTREME(name, T, SPOILS, ...) \
    {name " " #T, lanewise<extreme<T, __VA_ARGS__>, SPOILS, Bits<T>, Bits<T>, Bits<T>>}
#define BY_BITS(T, SPOILS)                                                                                  \
    EXTREME("min", T, SPOILS, true, NUMBER), EXTREME("max", T, SPOILS, false, NUMBER),                      \
    EXTREME("min_ieee", T, SPOILS, true, SIGNALLING), EXTREME("max_ieee", T, SPOILS, false, SIGNALLING),    \
    EXTREME("minimum", T, SPOILS, true, ANY_NAN), EXTREME("maximum", T, SPOILS, false, ANY_NAN),            \
    {"flush " #T, lanewise<flushed<T>, SPOILS, Bits<T>, Bits<T>>},                                          \
    {"class " #T, lanewise<in_class<T>, WHOLE, u32, Bits<T>, u32>}
#define ARITHMETIC(T)                                                                                                \
    {"add " #T, lanewise<add, WHOLE, T, T, T>}, {"sub " #T, lanewise<sub, WHOLE, T, T, T>},                          \
    {"mul " #T, lanewise<mul, WHOLE, T, T, T>}, {"fma " #T, lanewise<fused, WHOLE, T, T, T, T>},                     \
    {"eq " #T, lanewise<integers::equal, WHOLE, u32, T, T>}, {"lt " #T, lanewise<integers::less, WHOLE, u32, T, T>}, \
    {"le " #T, lanewise<integers::at_most, WHOLE, u32, T, T>},                                                       \
    {"floor " #T, lanewise<down, WHOLE, T, T>}, {"ceil " #T, lanewise<up, WHOLE, T, T>},                             \
    {"trunc " #T, lanewise<inwards, WHOLE, T, T>}, {"roundeven " #T, lanewise<nearest, WHOLE, T, T>},                \
    {"fract " #T, lanewise<fraction<T>, WHOLE, T, T>}, {"frexp_mant " #T, lanewise<mantissa<T>, WHOLE, T, T>},       \
    {"frexp_exp " #T, lanewise<exponent, WHOLE, i32, T>},                                                            \
    {"div_scale " #T, lanewise<division_operand<T>, WHOLE, T, T, T, u32>},                                           \
    {"div_scaled " #T, lanewise<division_is_scaled<T>, WHOLE, u32, T, T, u32>},                                      \
    {"div_fmas " #T, lanewise<last_division_step<T>, WHOLE, T, T, T, T, u32>},                                       \
    {"div_fixup " #T, lanewise<fixed_quotient<T>, WHOLE, T, T, T, T>},                                               \
    {#T " to i32", lanewise<truncated<i32>, WHOLE, i32, T>}, {#T " to u32", lanewise<truncated<u32>, WHOLE, u32, T>}, \
    {"i32 to " #T, lanewise<converted<T>, WHOLE, T, i32>}, {"u32 to " #T, lanewise<converted<T>, WHOLE, T, u32>},    \
    {#T " to f16", lanewise<narrowed, HALF, u32, T>}
#define APPROXIMATE(name, function, single)                     \
    {name " f16", lanewise<as_half<function>, HALF, u32, u32>}, \
    {name " f32", lanewise<single<function>, WHOLE, u32, u32>}

constexpr NamedStep STEPS[] = {
    BY_BITS(f16, HALF), BY_BITS(f32, WHOLE), BY_BITS(f64, WHOLE), ARITHMETIC(f32), ARITHMETIC(f64),
    APPROXIMATE("rcp", reciprocal, in_single), APPROXIMATE("sqrt", root, in_single),
    APPROXIMATE("rsq", inverse_root, as_single), APPROXIMATE("exp2", exp2, as_single),
    APPROXIMATE("log2", log2, as_single),
    {"rcp f64", lanewise<reciprocal, WHOLE, f64, f64>},
    {"sqrt f64", lanewise<root, WHOLE, f64, f64>},
    {"rsq f64", lanewise<inverse_root, WHOLE, f64, f64>},
    {"sin f16", lanewise<as_half<in_turns<sine>>, HALF, u32, u32>},
    {"cos f16", lanewise<as_half<in_turns<cosine>>, HALF, u32, u32>},
    {"sin f32", lanewise<plain_sine, WHOLE, f32, f32>},
    {"cos f32", lanewise<plain_cosine, WHOLE, f32, f32>},
    {"ldexp f32", lanewise<scaled_single, WHOLE, f32, f32, i32>},
    {"ldexp f64", lanewise<scaled_double, WHOLE, f64, f64, i32>},
    {"f16 to f32", lanewise<widened, WHOLE, f32, u32>},
    {"f32 to f64", lanewise<converted<f64>, WHOLE, f64, f32>},
    {"f64 to f32", lanewise<converted<f32>, WHOLE, f32, f64>},
    {},
};

}  // namespace floats
