// All that differs between instruction sets. Integer sums are exact and float sums keep one order, so every set gives
// the same bits.
#pragma once
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")

// LANES: floats in a register. SUMS: registers that a tile may keep sums in. PAIRED: a bit for each step that
// `multiply_tile` does with one product. TOGETHER: steps that a row takes at a time. Each such run mixes paired steps
// with plain ones, or with the scaling, so that the multipliers and the adders are busy at once.
#if defined(__AVX512VNNI__)
constexpr int LANES = 16, SUMS = 16, PAIRED = 0b11'110'110, TOGETHER = 3;
#elif defined(__AVX2__)
constexpr int LANES = 8, SUMS = 8, PAIRED = 0, TOGETHER = 1;
#else
constexpr int LANES = 4, SUMS = 8, PAIRED = 0, TOGETHER = 1;
#endif

constexpr int CACHE_LINE = 64;

template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
using Floats = Vector<float, LANES>;
using Words = Vector<uint32_t, LANES>;
using Ints = Vector<int32_t, LANES>;
using Shorts = Vector<int16_t, 2 * LANES>;

enum Type : int32_t { FLOAT32, FLOAT16, BFLOAT16 };

template <class V> INLINE V load(const void* from) {
    V value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}
template <class V> INLINE void store(void* to, V value) { __builtin_memcpy(to, &value, sizeof value); }
template <class To, class From> INLINE To bits_as(From value) { return __builtin_bit_cast(To, value); }
template <class To, class From> INLINE To convert(From value) { return __builtin_convertvector(value, To); }
template <class T> INLINE T least(T a, T b) { return a < b ? a : b; }
INLINE Floats fused(Floats a, Floats b, Floats c) { return __builtin_elementwise_fma(a, b, c); }

// A float of this size has a last place of 1. So adding to it rounds, and its low bits are an integer.
constexpr float ROUNDER = 0x1.8p23f;
constexpr uint32_t ROUNDER_BITS = __builtin_bit_cast(uint32_t, ROUNDER), INFINITY_BITS = 0x7F800000;

using Halves = Vector<uint16_t, LANES>;

INLINE Floats widen(Halves halves, Type type) {
    const Words words = convert<Words>(halves);
    if (type == BFLOAT16) return bits_as<Floats>(words << 16);
#if defined(__F16C__) || defined(__aarch64__)
    return convert<Floats>(bits_as<Vector<_Float16, LANES>>(halves));
#else
    const Words size = words & 0x7FFF, finite = bits_as<Words>(bits_as<Floats>(size << 13) * 0x1p112f);
    return bits_as<Floats>((size >= 0x7C00 ? size << 13 | INFINITY_BITS : finite) | (words & 0x8000) << 16);
#endif
}

// To nearest, with ties to even.
INLINE Halves narrow(Floats values, Type type) {
    const Words words = bits_as<Words>(values);
    if (type == BFLOAT16)
        return convert<Halves>(values != values ? Words(0x7FC0) : (words + 0x7FFF + (words >> 16 & 1)) >> 16);
#if defined(__F16C__) || defined(__aarch64__)
    return bits_as<Halves>(convert<Vector<_Float16, LANES>>(values));
#else
    const Floats size = __builtin_elementwise_abs(values);
    const Words normal = (bits_as<Words>(size * 0x1p-112f) + 0xFFF + (words >> 13 & 1)) >> 13;
    const Words subnormal = bits_as<Words>(size * 0x1p24f + ROUNDER) - ROUNDER_BITS;
    const Words number = size < 0x1p-14f ? subnormal : __builtin_elementwise_min(normal, Words(0x7C00));
    return convert<Halves>((values != values ? Words(0x7E00) : number) | (words >> 16 & 0x8000));
#endif
}

INLINE Floats load_halves(const uint16_t* from, Type type) { return widen(load<Halves>(from), type); }

// `dot` adds the four products of a lane's unsigned and signed bytes to a sum. A sum gains an excess from its row,
// and if PAIRED one from its column. `begin` and `finish` take those away, and `finish` gives the sum as a float, times
// the row's scale. That product is exact.
#if defined(__AVX512VNNI__)
// A sum begins with ROUNDER's bits, so it is a float already, and one subtraction both converts and corrects it.
INLINE uint32_t row_correction(int32_t excess) { return ROUNDER_BITS + excess; }
INLINE Words column_correction(Words excess) { return ROUNDER_BITS - excess; }
INLINE Words begin(Words column, uint32_t) { return column; }
INLINE Words dot(Words sum, Words unsigned_bytes, Words signed_bytes) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}
// A word for every lane. As an operand in memory it is free, while a load of its own takes a slot from the arithmetic.
using Broadcast = const uint32_t*;
INLINE Broadcast broadcast(const uint32_t& word) { return &word; }
INLINE Words dot(Words sum, Words unsigned_bytes, Broadcast signed_bytes) {
    asm volatile("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "m"(*signed_bytes));
    return sum;
}
// dot(sum, a + b, c + d), with whole words added. It is one piece, or the additions are all scheduled first, and spill.
INLINE Words dot_of_sums(Words sum, Words a, Broadcast b, Words c, Broadcast d) {
    Words left, right;
    asm volatile("vpaddd %4%{1to16%}, %3, %1; vpaddd %6%{1to16%}, %5, %2; vpdpbusd %2, %1, %0"
                 : "+v"(sum), "=&v"(left), "=&v"(right)
                 : "v"(a), "m"(*b), "v"(c), "m"(*d));
    return sum;
}
INLINE Floats finish(Words sum, const uint32_t& row, const float& scale) {
    asm volatile("vsubps %1%{1to16%}, %0, %0; vmulps %2%{1to16%}, %0, %0" : "+v"(sum) : "m"(row), "m"(scale));
    return bits_as<Floats>(sum);
}
INLINE Floats add_multiple(Floats sum, Floats values, const float& factor) {
    asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(values), "m"(factor));
    return sum;
}
#else
// Products of 4-bit values are so small that a lane's two 16-bit halves hold a whole block's sum.
INLINE uint32_t row_correction(int32_t excess) { return uint16_t(-excess); }
INLINE Words column_correction(Words) { return 0; }
INLINE Words begin(Words, uint32_t row) { return row; }
INLINE Floats add_multiple(Floats sum, Floats values, float factor) { return fused(values, factor, sum); }
using Broadcast = Words;
INLINE Broadcast broadcast(uint32_t word) { return word; }
Words dot_of_sums(Words, Words, Words, Words, Words);  // Nothing is PAIRED: here the adders are busy too.
#if defined(__AVX2__)
INLINE Words dot(Words sum, Words unsigned_bytes, Words signed_bytes) {
    Words products;
    // As intrinsics, the additions are regrouped into a tree, which spills.
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+x"(sum), "=&x"(products)
                 : "x"(unsigned_bytes), "x"(signed_bytes));
    return sum;
}
INLINE Floats finish(Words sum, uint32_t, float scale) {
    return convert<Floats>(Ints(__builtin_ia32_pmaddwd256(bits_as<Shorts>(sum), Shorts(1)))) * scale;
}
#else
INLINE Words dot(Words sum, Words unsigned_bytes, Words signed_bytes) {
    const Shorts left = bits_as<Shorts>(unsigned_bytes), right = bits_as<Shorts>(signed_bytes);
    return bits_as<Words>(bits_as<Shorts>(sum) + (left & 0xFF) * (right << 8 >> 8) + (left >> 8) * (right >> 8));
}
INLINE Floats finish(Words sum, uint32_t, float scale) {
    return convert<Floats>((bits_as<Ints>(sum << 16) >> 16) + (bits_as<Ints>(sum) >> 16)) * scale;
}
#endif
#endif
