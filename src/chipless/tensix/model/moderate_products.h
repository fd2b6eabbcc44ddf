// The product of two whole tiles of moderate numbers, with the bits that matrix_unit.cpp gives, many times as fast.
// Nothing overflows or underflows, so the parts of a factor keep their exponents and the host's floats do the aligning.
//
// Each element of the result has four groups of eight products. A group's top is the largest sum of two factors'
// exponents in it. In a phase with the shift s, its sum is a term: fewer than 2^15 units of 2^(top - s - 10). A step
// adds two terms into DST, and a phase has two steps. It rounds all three to a bit below 2^E, where E is the largest of
// DST's exponent and the two tops less s, and then rounds their sum.
#pragma once
#include "lanes.h"

namespace moderate {

#if defined(__FMA__) && defined(__AVX2__) || defined(__aarch64__)
constexpr bool IS_FAST = true;
#else
constexpr bool IS_FAST = false;
#endif

constexpr int WIDEST = 30, LEAST = -100, IMMODERATE = 128, VECTORS = TILE / LANES, GROUPS = TILE / GROUP;
constexpr int EXPONENT_FIELD = TOP_EXPONENT << MANTISSA, ONE_AND_A_HALF = 1 << MANTISSA - 1;
constexpr int CLOSE = 6, NUDGE = -SOURCE_MANTISSA - CLOSE - 2;  // See rounded_terms.

typedef int8_t Bytes __attribute__((vector_size(LANES), aligned(1)));
typedef int8_t RowBytes __attribute__((vector_size(TILE)));

INLINE Floats fused(Floats a, Floats b, Floats c) { return __builtin_elementwise_fma(a, b, c); }
INLINE Floats each(float value) { return value - Floats{}; }
INLINE Floats kept_to(Ints bits, int mantissa) { return Floats(bits & -(1 << MANTISSA - mantissa)); }
INLINE Ints to_integers(Floats values) { return __builtin_convertvector(values, Ints); }
INLINE Ints field_of(Floats values) { return Ints(values) & EXPONENT_FIELD; }
// A power of two is held as its exponent field. These give it times 2^by, and 2^by divided by it.
INLINE Ints raised(Ints field, int by) { return field + by * (1 << MANTISSA); }
INLINE Floats inverse(Ints field, int by) { return Floats(int(2u * BIAS + by << MANTISSA) - field); }

// To an integer, after its magnitude has gained `half`.
INLINE Floats rounded_away(Floats values, Floats scale, float half) {
    return __builtin_elementwise_trunc(fused(values, scale, Floats(Ints(values) & INT32_MIN | Ints(each(half)))));
}

// Of the numbers that are not zero. They are float32s or bfloat16s, by their bits.
template <class Element> struct Extremes {
    typedef Element Vector __attribute__((vector_size(4 * LANES), aligned(2)));
    static constexpr int FIELD = 8 * sizeof(Element) - 8;  // Where the exponent lies once the sign has gone.

    Vector least = Vector{} - 1, most = {};

    INLINE void include(const void* bits) {
        const Vector doubled = *static_cast<const Vector*>(bits) << 1;
        least = smaller(least, doubled - 1), most = larger(most, doubled);
    }

    INLINE int largest_exponent() const { return int(__builtin_reduce_max(most) >> FIELD) - BIAS; }

    INLINE bool are_within(int exponent) const {
        return __builtin_reduce_min(least) >= (uint32_t(BIAS - exponent) << FIELD) - 1 && largest_exponent() <= exponent;
    }
};

// The exponent of the largest number in a tile of DST, or IMMODERATE.
template <bool WIDE> int reach_of(const Ints* dst) {
    Extremes<uint32_t> extremes;
    Ints any = {};
    for (int at = 0; at < TILE * VECTORS; ++at) extremes.include(dst + at), any |= dst[at];
    if (!extremes.are_within(3 * WIDEST) || !WIDE && __builtin_reduce_or(any << 16)) return IMMODERATE;
    return extremes.largest_exponent();
}

// An operand as the multipliers take it. Its low parts are scaled up, so that all of a group's phases have one unit.
struct Tile {
    alignas(64) Floats parts[TILE][2][VECTORS];
    RowBytes exponents[TILE];
    bool is_zero;

    // Returns whether the numbers are moderate.
    template <bool SRC_A> bool split(Operand tile) {
        return tile.is_narrow ? split<SRC_A>(static_cast<const uint16_t*>(tile.bits))
                              : split<SRC_A>(static_cast<const uint32_t*>(tile.bits));
    }

    template <bool SRC_A, class Element> bool split(const Element* tile) {
        typedef Element Row __attribute__((vector_size(sizeof(Element) * TILE), aligned(2)));
        typedef Element Some __attribute__((vector_size(sizeof(Element) * LANES), aligned(2)));
        constexpr int MISSING = 32 - 8 * sizeof(Element);
        const float scale = SRC_A ? 1 : AWAY_FROM_ZERO, low_scale = scale * (1 << PHASE_SHIFTS[SRC_A ? 1 : 2]);
        Extremes<Element> extremes;
        for (int row = 0; row < TILE; ++row) {
            Element bits[TILE];
            for (int half = 0; half < 2; ++half)
                memcpy(bits + half * FACE, tile + (MISSING ? in_faces(row, half) : row * TILE + half * FACE), sizeof bits / 2);
            const Row fields = *reinterpret_cast<const Row*>(bits) >> MANTISSA - MISSING & TOP_EXPONENT;
            exponents[row] = __builtin_convertvector(fields, RowBytes) - BIAS;
            for (int at = 0; at < TILE; at += 4 * LANES / sizeof(Element)) extremes.include(bits + at);
            for (int at = 0; at < VECTORS; ++at) {
                const Ints own = __builtin_convertvector(reinterpret_cast<const Some*>(bits)[at], Ints) << MISSING;
                const Floats high = kept_to(own, SRC_A ? 4 : 6), low = kept_to(own, SOURCE_MANTISSA - SRC_A) - high;
                parts[row][0][at] = high * scale, parts[row][1][at] = low * low_scale;
            }
        }
        is_zero = !__builtin_reduce_max(extremes.most);
        return extremes.are_within(WIDEST);
    }
};

// A group's products are added to its zero, whose last bit is their unit. The greater top has the greater zero.
INLINE Ints zero_of(Ints top) { return raised(top, WIDENING) + ONE_AND_A_HALF; }
INLINE Ints top_of(Ints zero) { return raised(zero, -WIDENING) - ONE_AND_A_HALF; }

// What a few rows of the result are to have added. A step then has many sums under way at once.
struct Band {
    static constexpr int ROWS = 4, SIZE = ROWS * VECTORS;

    alignas(64) Floats terms[SIZE][PHASES][GROUPS];  // Without their phases' shifts.
    Ints zeros[SIZE][GROUPS];

    // Returns whether the band is close: each top is within CLOSE of its element's largest, and is at least `floor`.
    // Groups of zeros do not count.
    INLINE bool find_tops(const RowBytes* own, const Tile& a, int floor) {
        RowBytes exponents[GROUPS][ROWS], far = {};
#pragma clang loop unroll(disable)
        for (int group = 0; group < GROUPS; ++group)
            for (int row = 0; row < ROWS; ++row) {
                RowBytes most = RowBytes{} + LEAST;
                for (int k = group * GROUP; k < (group + 1) * GROUP; ++k) {
                    const RowBytes other = RowBytes{} + reinterpret_cast<const int8_t*>(own + row)[k];
                    most = larger(most, __builtin_elementwise_add_sat(a.exponents[k], other));
                }
                exponents[group][row] = most;
            }
        for (int row = 0; row < ROWS; ++row) {
            RowBytes widest = RowBytes{} + int8_t(larger(floor, LEAST) + CLOSE);
            for (const auto& of : exponents) widest = larger(widest, of[row]);
            for (const auto& of : exponents) far |= (of[row] >= -2 * WIDEST) & (of[row] < widest - CLOSE);
        }
#pragma clang loop unroll_count(2)
        for (int at = 0; at < SIZE; ++at)
            for (int group = 0; group < GROUPS; ++group) {
                const Bytes exponent = reinterpret_cast<const Bytes*>(exponents[group])[at];
                zeros[at][group] = zero_of(__builtin_convertvector(exponent, Ints) + BIAS << MANTISSA);
            }
        return !__builtin_reduce_or(far);
    }

    // PARTS is 1 if the phases need only SrcB's high parts. Either way, eight sums share six loads.
    template <int PARTS> INLINE void sum_groups(const Floats (*b)[2][VECTORS], const Tile& a) {
        constexpr int WIDTH = 2, HEIGHT = 2 / PARTS;
#pragma clang loop unroll(disable)
        for (unsigned turn = 0; turn < SIZE / HEIGHT; turn += WIDTH) {
            const unsigned row = turn / VECTORS * HEIGHT, first = row * VECTORS + turn % VECTORS;
            const Floats* columns = a.parts[0][0] + turn % VECTORS;
            const float* factors = reinterpret_cast<const float*>(b[row]);
#pragma clang loop unroll(disable)
            for (int group = 0; group < GROUPS; ++group) {
                const auto for_each = [&](auto work) __attribute__((always_inline)) {
                    for (int across = 0; across < WIDTH; ++across)
                        for (int down = 0; down < HEIGHT; ++down)
                            for (int phase = 0; phase < 2 * PARTS; ++phase)
                                work(down, across, phase, first + down * VECTORS + across);
                };
                Floats own[HEIGHT][WIDTH], totals[HEIGHT][WIDTH][2 * PARTS];
                for_each([&](int down, int across, int phase, int at) {
                    totals[down][across][phase] = own[down][across] = Floats(zeros[at][group]);
                });
#pragma clang loop unroll(full)
                for (int k = 0; k < GROUP; ++k, columns += 2 * VECTORS, ++factors)
                    for_each([&](int down, int across, int phase, int) {
                        Floats& total = totals[down][across][phase];
                        const Floats column = columns[phase % 2 * VECTORS + across];
                        total = fused(column, each(factors[(2 * down + phase / 2) * TILE]), total);
                    });
                for_each([&](int down, int across, int phase, int at) {
                    terms[at][phase][group] = totals[down][across][phase] - own[down][across];
                });
            }
        }
    }

    // Calls `add(DST, first term, second term, their larger top, at)` for one step of each vector.
    template <class Add> INLINE void step(Floats* dst, const Floats* held, int number, Add add) const {
#pragma clang loop unroll_count(4)
        for (int at = 0; at < SIZE; ++at) {
            const Floats* pair = terms[at][0] + 2 * number;
            const Ints* own = zeros[at] + number % 2 * 2;
            dst[at] = add(held[at], pair[0], pair[1], top_of(larger(own[0], own[1])), at);
        }
    }
};

// A 16-bit DST rounds each addend twice, to bit 23 and then to bit 10. That is once, with a little more than a half.
INLINE Floats add_narrow(Floats dst, Floats first, Floats second, Ints top, int shift) {
    constexpr float HALF = 0.5f + 0.5f / (1 << WIDENING);
    const Ints field = larger(field_of(dst), raised(top, -shift));
    const auto aligned = [&](Floats term) {
        return __builtin_elementwise_floor(fused(term, inverse(field, SOURCE_MANTISSA - shift), each(HALF)));
    };
    const Floats sum = rounded_away(dst, inverse(field, SOURCE_MANTISSA), HALF) + aligned(first) + aligned(second);
    const Ints bits = Ints(sum * Floats(raised(field, -SOURCE_MANTISSA)));
    return kept_to(bits + (1 << MANTISSA - BFLOAT16_MANTISSA - 1), BFLOAT16_MANTISSA);
}

// As Accumulator::add has it.
INLINE Floats add_wide(Floats dst, Floats first, Floats second, Ints top, int shift, Ints& minus_one) {
    const Ints field = larger(field_of(dst), larger(raised(top, -shift), all(BIAS + LEAST << MANTISSA)));
    const auto aligned = [&](Floats term) {
        return to_integers(__builtin_elementwise_floor(term * inverse(field, MANTISSA - shift) + 0.5f));
    };
    const Ints doubled = to_integers(dst * inverse(field, MANTISSA + 1));
    const Ints sum = (doubled + 1 + (doubled >> 31) >> 1) + aligned(first) + aligned(second);
    minus_one = larger(minus_one, (sum == -1) & field);
    const Ints away = (__builtin_elementwise_abs(sum) >= 1 << MANTISSA + 1) & (sum >> 31 | 1);
    return as_number(2 * sum + away) * Floats(raised(field, -MANTISSA - 1));
}

// The next three do the same in half the operations, for a band that is close. X is the element's largest top.
//
// Every term is a multiple of 2^(X - s - 16), so no E up to X - s + 7 changes one, and E may be raised to that. The sum
// of two is then below 2^(E - 1), so adding them to 1.5 * 2^E rounds each to the right bit. Their ties must go up, so
// each gets a nudge of 2^(X - s - 18). That is exact, and less than half of its unit and of that bit.
//
// The first phase can do without this. No top is more than 12 below DST's exponent at the start, or 6 below X. So E
// stays within 13 of each, and no term has a bit to lose.
INLINE Floats rounded_terms(Floats dst, Floats first, Floats second, Ints largest, int shift) {
    const Floats zero = Floats(larger(field_of(dst), raised(largest, CLOSE + 1 - shift)) | ONE_AND_A_HALF);
    const Floats shifted = Floats(all(BIAS - shift << MANTISSA)), nudge = Floats(raised(largest, NUDGE));
    return fused(second + nudge, shifted, fused(first + nudge, shifted, zero)) - zero;
}

// The error of the host's addition comes out exactly, since the terms are a multiple of DST's last bit. It has at most
// 8 bits, so a little more of it reaches the other neighbour only at a tie. The larger is the one away from zero.
INLINE Floats rounded_sum(Floats dst, Floats terms) {
    const Floats even = dst + terms, error = dst - (even - terms);
    return Floats(larger(Ints(even), Ints(fused(error, each(1 + 0x1p-10f), even))));
}

// Only the first phase needs this. It leaves a multiple of 2^(X - 23), and so DST stays a multiple of 2^(X - s - 23),
// which is all that a later step can ask.
INLINE Floats rounded_dst(Floats dst, Ints top) {
    const Ints field = larger(field_of(dst), top);
    return rounded_away(dst, inverse(field, MANTISSA), 0x1.fffffep-2f) * Floats(raised(field, -MANTISSA));
}

// Returns false, and changes nothing, if a sum may have come to minus one in its last bit. It has then cancelled, so E
// is at most X + 6.
INLINE bool add_all_close(Floats* dst, const Band& band, int phases) {
    Ints least = {}, widest = {};  // As integers, the least bits are those of the negative sum nearest to zero.
    alignas(64) Ints largest[Band::SIZE];
    alignas(64) Floats sums[Band::SIZE], terms[Band::SIZE];
    const auto add = [&](Floats sum, Floats more) {
        return least = smaller(least, Ints(sum = rounded_sum(sum, more))), sum;
    };
#pragma clang loop unroll(full)
    for (int number = 0; number < 2; ++number) {
        band.step(sums, number ? sums : dst, number, [&](Floats sum, Floats, Floats, Ints top, int at) {
            if (number) widest = larger(widest, largest[at] = larger(largest[at], top));
            else largest[at] = top;
            return rounded_dst(sum, top);
        });
        band.step(sums, sums, number, [&](Floats sum, Floats a, Floats b, auto...) { return add(sum, a + b); });
    }
    for (int number = 2; number < 2 * phases; ++number) {
        band.step(terms, sums, number, [&](Floats sum, Floats first, Floats second, Ints, int at) {
            return rounded_terms(sum, first, second, largest[at], PHASE_SHIFTS[number / 2]);
        });
        band.step(sums, sums, number, [&](Floats sum, Floats, Floats, Ints, int at) { return add(sum, terms[at]); });
    }
    if (__builtin_reduce_or(least <= (raised(widest, 6 - MANTISSA) | INT32_MIN))) return false;
    return memcpy(dst, sums, sizeof sums), true;
}

// Adds into DST, whose `reach_of` is given. Returns Accumulator::worst.
template <bool WIDE> int matmul(Floats* dst, int reach, const Tile& b, const Tile& a, int phases) {
    if (a.is_zero || b.is_zero) {  // As padding is. All that changes is the sign of a zero.
        for (int at = 0; at < TILE * VECTORS; ++at) dst[at] += 0.0f;
        return 0;
    }
    Band band;
    Ints minus_one = {};
    for (int row = 0; row < TILE; row += Band::ROWS, dst += Band::SIZE) {
        const bool is_close = band.find_tops(b.exponents + row, a, reach + 1 - WIDENING);
        if (phases > 2) band.sum_groups<2>(b.parts + row, a);
        else band.sum_groups<1>(b.parts + row, a);
        if (WIDE && is_close && add_all_close(dst, band, phases)) continue;
        for (int number = 0; number < 2 * phases; ++number) {
            const int shift = PHASE_SHIFTS[number / 2];
            band.step(dst, dst, number, [&](Floats sum, Floats first, Floats second, Ints top, int) {
                if (WIDE) return add_wide(sum, first, second, top, shift, minus_one);
                return add_narrow(sum, first, second, top, shift);
            });
        }
    }
    return __builtin_reduce_max(minus_one) >> MANTISSA;
}

}  // namespace moderate
