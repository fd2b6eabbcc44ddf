// Conversions and comparisons on the bits of numbers, for threads that have no floating-point unit.
#pragma once

constexpr uint16_t NEG_INF_BFLOAT16 = 0xFF80, POS_INF_BFLOAT16 = 0x7F80, NAN_BFLOAT16 = 0x7FFF;
constexpr uint16_t BFLOAT16_SIGN_MASK = 0x8000, BFLOAT16_MAGNITUDE_MASK = 0x7FFF;
constexpr uint16_t BFLOAT16_EXPONENT_MASK = 0x7F80, BFLOAT16_MANTISSA_MASK = 0x7F;
constexpr uint32_t NEG_INF_FLOAT32 = 0xFF800000, POS_INF_FLOAT32 = 0x7F800000, NAN_FLOAT32 = 0x7FFFFFFF;
constexpr uint32_t FLOAT32_SIGN_MASK = 0x80000000, FLOAT32_MAGNITUDE_MASK = 0x7FFFFFFF;
constexpr uint32_t FLOAT32_EXPONENT_MASK = 0x7F800000, FLOAT32_MANTISSA_MASK = 0x7FFFFF;
constexpr int32_t NEG_INF_INT32 = INT32_MIN, POS_INF_INT32 = INT32_MAX;
constexpr uint32_t INT32_SIGN_MASK = 0x80000000;

inline float bf16_to_fp32(uint16_t bits) { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
inline uint16_t fp32_to_bf16_truncate(float value) { return __builtin_bit_cast(uint32_t, value) >> 16; }
inline uint16_t fp32_to_bf16(float value) {
    const uint32_t to_even = fp32_to_bf16_truncate(value) & 1;
    return (__builtin_bit_cast(uint32_t, value) + 0x7FFF + to_even) >> 16;
}

struct FloatBits {
    uint16_t high16, low16;
    explicit FloatBits(float value)
        : high16(fp32_to_bf16_truncate(value)), low16(__builtin_bit_cast(uint32_t, value)) {}
};

// Unlike float32_greater, this is a total order: +0 is above -0, and a NaN lies beyond the infinity of its sign.
inline bool bfloat16_greater(uint16_t a, uint16_t b) {
    const auto rank = [](uint16_t bits) { return bits & BFLOAT16_SIGN_MASK ? ~(bits & 0x7FFF) : bits; };
    return rank(a) > rank(b);
}
inline bool float32_greater(uint32_t a, uint32_t b) {
    return __builtin_bit_cast(float, a) > __builtin_bit_cast(float, b);
}
inline bool int32_greater(int32_t a, int32_t b) { return a > b; }
