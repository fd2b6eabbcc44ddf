// What each atomic makes of the value in memory.
#pragma once
#include <stdint.h>

enum Action : uint64_t {
    LOAD, STORE, XCHG, CMPXCHG, ADD, SUB, MIN, MAX, UMIN, UMAX, AND, OR, XOR, INC, DEC,
    FADD, FMIN, FMAX, FMIN_IEEE, FMAX_IEEE, ADD_HALF, ADD_BFLOAT, SUB_IF_ENOUGH, SUB_TO_ZERO
};

template <typename To, typename From>
To bits_as(From value) { return __builtin_bit_cast(To, value); }

inline uint32_t bfloat_sum(uint32_t a, uint32_t b) {
    return bits_as<uint16_t>(__bf16(bits_as<float>(a << 16) + bits_as<float>(b << 16)));
}

inline uint32_t half_sum(uint16_t a, uint16_t b) {
    return bits_as<uint16_t>(_Float16(bits_as<_Float16>(a) + bits_as<_Float16>(b)));
}

// -0 is below +0. A NaN gives way to a number, except that on gfx942 a signalling one wins, and is quieted.
template <typename Float, typename Unsigned>
Unsigned extreme(Unsigned old, Unsigned given, bool wins, Unsigned if_equal, bool ieee) {
    constexpr Unsigned QUIET = Unsigned(1) << (sizeof(Float) == 4 ? 22 : 51);
    const Float x = bits_as<Float>(old), y = bits_as<Float>(given);
    if (y != y && (x != x || (ieee && !(given & QUIET)))) return given | QUIET;
    if (x != x) return ieee && !(old & QUIET) ? old | QUIET : given;
    return x == y ? if_equal : wins ? given : old;
}

template <typename Unsigned, typename Signed, typename Float>
Unsigned updated(uint64_t action, Unsigned old, Unsigned given, Unsigned expected) {
    const Float x = bits_as<Float>(old), y = bits_as<Float>(given);
    switch (action) {
        case CMPXCHG: return old == expected ? given : old;
        case ADD: return old + given;
        case SUB: return old - given;
        case MIN: return Signed(old) < Signed(given) ? old : given;
        case MAX: return Signed(old) > Signed(given) ? old : given;
        case UMIN: return old < given ? old : given;
        case UMAX: return old > given ? old : given;
        case AND: return old & given;
        case OR: return old | given;
        case XOR: return old ^ given;
        case INC: return old >= given ? 0 : old + 1;
        case DEC: return old == 0 || old > given ? given : old - 1;
        case SUB_IF_ENOUGH: return old >= given ? old - given : old;
        case SUB_TO_ZERO: return old >= given ? old - given : 0;
        case FADD: return bits_as<Unsigned>(x + y);
        case FMIN: case FMIN_IEEE: return extreme<Float>(old, given, y < x, old | given, action == FMIN_IEEE);
        case FMAX: case FMAX_IEEE: return extreme<Float>(old, given, y > x, old & given, action == FMAX_IEEE);
        case ADD_HALF: return half_sum(old, given) | half_sum(old >> 16, given >> 16) << 16;
        case ADD_BFLOAT: return bfloat_sum(old, given) | bfloat_sum(old >> 16, given >> 16) << 16;
        default: return given;
    }
}
