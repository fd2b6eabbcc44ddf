// The matrix unit's floating-point arithmetic, to the bit. It is fixed-point arithmetic under shared exponents: terms
// are rounded to the largest one's scale, summed as integers, and normalised into DST. There is no NaN, the exponent
// 255 is an ordinary one on the way in, and a zero exponent means zero.
//
// tt-isa-documentation gives the split of mantissas into phases (SrcASrcB.md) and the special values
// (FloatBitPatterns.md). The widths and the directions of rounding are those of Tenstorrent's simulator, ttsim.
#include <stdint.h>

namespace {

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

constexpr int BIAS = 127, MANTISSA = 23, TOP_EXPONENT = 255, SOURCE_MANTISSA = 10, BFLOAT16_MANTISSA = 7;
constexpr int WIDENING = MANTISSA - SOURCE_MANTISSA;
constexpr int TILE = 32, FACE = 16, GROUP = 8, PHASES = 4;
constexpr int PHASE_SHIFTS[PHASES] = {0, 5, 7, 12};  // How far each phase's product lies below the first one's.
constexpr int NO_EXPONENT = -1024;                   // Of a zero, so that no product with it has a positive one.

#define INLINE [[gnu::always_inline]] inline

INLINE Ints all(int value) { return Ints{} + value; }
INLINE Ints larger(Ints a, Ints b) { return __builtin_elementwise_max(a, b); }
INLINE Ints smaller(Ints a, Ints b) { return __builtin_elementwise_min(a, b); }
INLINE Ints signed_as(Ints sign, Ints magnitude) { return sign < 0 ? -magnitude : magnitude; }
INLINE Floats as_number(Ints value) { return __builtin_convertvector(value, Floats); }
INLINE Ints exponent_of(Ints bits) { return bits >> MANTISSA & TOP_EXPONENT; }

INLINE Ints significand_of(Ints bits) {
    return exponent_of(bits) != 0 ? (bits & (1 << MANTISSA) - 1) | 1 << MANTISSA : all(0);
}

// Ties go up, and so away from zero for a magnitude.
INLINE Ints rounded_shift(Ints value, Ints by) { return ((value << 1 >> smaller(by, all(31))) + 1) >> 1; }

// Whether DST has 32 bits, and whether the sources are float16. The model holds those with a float32's bias.
enum Formats { WIDE = 1, HALVES = 2 };
constexpr int HALF_BIAS = 15, HALF_EXPONENTS = 32, REBIAS = BIAS - HALF_BIAS;

// As a float with DST's precision. Ties go away from zero.
template <int FORMATS> INLINE Ints normalized(Ints magnitude) {
    constexpr int DROPPED = FORMATS & HALVES ? WIDENING : MANTISSA - BFLOAT16_MANTISSA;
    if (!(FORMATS & WIDE)) return (Ints(as_number(magnitude)) + (1 << DROPPED - 1)) & -(1 << DROPPED);
    // The conversion would take a tie to even, so add a half wherever it has to round.
    return Ints(as_number(2 * magnitude + smaller(magnitude >> MANTISSA + 1, all(1)))) - (1 << MANTISSA);
}

// A signed integer in which bit 10 stands for two to the exponent.
struct Term {
    Ints value, exponent;
};

// Into a 32-bit DST, a zero from float16s counts with the exponent of a product of two zeros.
template <int FORMATS> INLINE Term unless_underflowed(Ints value, Ints exponent, int shift) {
    if (FORMATS == (WIDE | HALVES)) return {value, larger(exponent, all(REBIAS - HALF_BIAS)) - shift};
    return {exponent - shift > (FORMATS == HALVES ? REBIAS : 0) ? value : all(0), exponent - shift};
}

template <int FORMATS> struct Accumulator {
    static constexpr int LEAST = FORMATS == HALVES ? REBIAS : 0;
    static constexpr int BEYOND = FORMATS == HALVES ? REBIAS + HALF_EXPONENTS : TOP_EXPONENT;
    static constexpr int SATURATED = (BEYOND << MANTISSA) - (FORMATS == HALVES ? 1 << WIDENING : 0);

    // The largest exponent under which a sum came to exactly minus one, which Wormhole normalises wrongly.
    Ints minus_one = {};

    INLINE Ints add(Ints dst, Term first, Term second = {}) {
        const Ints exponent = larger(exponent_of(dst), larger(first.exponent, second.exponent));
        const auto aligned = [&](Ints value, Ints own) {
            value = rounded_shift(value, exponent - own);
            return FORMATS & WIDE ? value : rounded_shift(value, all(WIDENING)) << WIDENING;
        };
        const Ints sum = signed_as(dst, aligned(significand_of(dst), exponent_of(dst))) +
                         aligned(first.value << WIDENING, first.exponent) +
                         aligned(second.value << WIDENING, second.exponent);
        if (FORMATS & WIDE) minus_one = larger(minus_one, sum == -1 ? exponent : all(0));

        const Ints bits = normalized<FORMATS>(__builtin_elementwise_abs(sum));
        const Ints scale = exponent - BIAS - MANTISSA, result = (bits >> MANTISSA) + scale;
        const Ints normal = result < BEYOND ? bits + (scale << MANTISSA) : all(SATURATED);
        return (result > LEAST) & (sum != 0) ? normal | (sum & INT32_MIN) : all(0);
    }

    int worst() const { return __builtin_reduce_max(minus_one); }
};

// A number in a source register, split as the multipliers take it: 5 and 5 bits of SrcA, or 7 and 4 of SrcB.
struct Factor {
    Ints exponent, high, low;
};

template <bool SRC_A> INLINE Factor factor(Ints bits) {
    const Ints kept = significand_of(bits) >> WIDENING;
    return {kept != 0 ? exponent_of(bits) : all(NO_EXPONENT), signed_as(bits, kept >> (SRC_A ? 6 : 4)),
            signed_as(bits, SRC_A ? kept >> 1 & 31 : (kept & 15) << 3)};
}

template <int FORMATS> int add(Ints* dst, const Ints* a, const Ints* b, int count) {
    Accumulator<FORMATS> accumulator;
    for (int i = 0; i < count / LANES; ++i) {
        const Ints exponent = larger(exponent_of(a[i]), exponent_of(b[i]));
        const auto aligned = [&](Ints bits) {
            return signed_as(bits, rounded_shift(significand_of(bits) >> WIDENING, exponent - exponent_of(bits)));
        };
        dst[i] = accumulator.add(dst[i], unless_underflowed<FORMATS>(aligned(a[i]) + aligned(b[i]), exponent, 0));
    }
    return accumulator.worst();
}

template <int FORMATS> int multiply(Ints* dst, const Ints* a, const Ints* b, int count, int phases) {
    Accumulator<FORMATS> accumulator;
    for (int phase = 0; phase < phases; ++phase) {
        for (int i = 0; i < count / LANES; ++i) {
            const Factor x = factor<true>(a[i]), y = factor<false>(b[i]);
            const Ints product = (phase & 1 ? x.low : x.high) * (phase & 2 ? y.low : y.high);
            const Ints exponent = x.exponent + y.exponent - BIAS;
            dst[i] = accumulator.add(dst[i], unless_underflowed<FORMATS>(product, exponent, PHASE_SHIFTS[phase]));
        }
    }
    return accumulator.worst();
}

// The host's float adder rounds each product of a group: anything added to 1.5 * 2^23 becomes an integer. It would
// take ties to even, so SrcB is made a little larger, by less than half of the last bit of a product.
constexpr float ROUNDER = 0x1.8p23f, AWAY_FROM_ZERO = 1 + 0x1p-13f;

// The same as floats, for one row of SrcB or LANES columns of SrcA.
template <int VECTORS> struct Line {
    Ints exponent[VECTORS];
    Floats high[VECTORS], low[VECTORS];

    INLINE void set(int at, Factor from, float scale) {
        exponent[at] = from.exponent, high[at] = as_number(from.high) * scale, low[at] = as_number(from.low) * scale;
    }
};
using Row = Line<TILE / LANES>;
using Columns = Line<TILE>;

// Eight products, each rounded to the scale of the largest exponent among them, and summed. One sum for each phase.
template <int FORMATS> INLINE void sum_group(const Row& b, const Columns& a, int first, Term (&sums)[PHASES]) {
    const auto b_exponent = reinterpret_cast<const int32_t*>(b.exponent) + first;
    const auto b_high = reinterpret_cast<const float*>(b.high) + first;
    const auto b_low = reinterpret_cast<const float*>(b.low) + first;
    Ints exponents[GROUP], top = all(0);
    for (int k = 0; k < GROUP; ++k) top = larger(top, exponents[k] = a.exponent[first + k] + b_exponent[k]);
    const Floats zero = Floats{} + ROUNDER;
    Floats totals[PHASES] = {zero, zero, zero, zero};
    for (int k = 0; k < GROUP; ++k) {
        const Floats scale = Floats(larger(exponents[k] - (top - BIAS), all(BIAS - 30)) << MANTISSA);
        const Floats high = a.high[first + k] * scale, low = a.low[first + k] * scale;
        totals[0] += high * b_high[k], totals[1] += low * b_high[k];
        totals[2] += high * b_low[k], totals[3] += low * b_low[k];
    }
    for (int phase = 0; phase < PHASES; ++phase)
        sums[phase] = unless_underflowed<FORMATS>(Ints(totals[phase]) - Ints(zero), top - BIAS, PHASE_SHIFTS[phase]);
}

struct Shape {
    int lefts, rights, rows, depth, columns;
};

// One instruction adds two groups into DST. tt-metal runs a phase over the whole depth before the next.
template <int FORMATS> int matmul(int32_t* dst, const int32_t* left, const int32_t* right, Shape shape, int phases) {
    const auto [lefts, rights, rows, depth, columns] = shape;
    Accumulator<FORMATS> accumulator;
    Row b[TILE];
    Columns a;
    Term sums[TILE][TILE / GROUP][PHASES];
    for (int down = 0; down < lefts; ++down) {
        for (int row = 0; row < rows; ++row, left += depth)
            for (int at = 0; at < depth / LANES; ++at)
                b[row].set(at, factor<false>(reinterpret_cast<const Ints*>(left)[at]), AWAY_FROM_ZERO);
        for (int across = 0; across < rights; ++across, dst += rows * columns) {
            for (int column = 0; column < columns; column += LANES) {
                const int32_t* from = right + across * depth * columns + column;
                for (int k = 0; k < depth; ++k, from += columns)
                    a.set(k, factor<true>(*reinterpret_cast<const Ints*>(from)), 1);
                for (int row = 0; row < rows; ++row)
                    for (int k = 0; k < depth; k += GROUP) sum_group<FORMATS>(b[row], a, k, sums[row][k / GROUP]);
                for (int phase = 0; phase < phases; ++phase) {
                    for (int group = 0; group < depth / GROUP; group += FACE / GROUP) {
                        for (int row = 0; row < rows; ++row) {
                            Ints& held = *reinterpret_cast<Ints*>(dst + row * columns + column);
                            held = accumulator.add(held, sums[row][group][phase], sums[row][group + 1][phase]);
                        }
                    }
                }
            }
        }
    }
    return accumulator.worst();
}

}  // namespace

// Each adds into `dst`, and returns Accumulator::worst. The arrays hold the bits of float32s.
extern "C" {

#define FOR(formats, function) (decltype(&function<0>)[]){function<0>, function<1>, function<2>, function<3>}[formats]

int elementwise_add(Ints* dst, const Ints* a, const Ints* b, int formats, int, int count) {
    return FOR(formats, add)(dst, a, b, count);
}

int elementwise_multiply(Ints* dst, const Ints* a, const Ints* b, int formats, int phases, int count) {
    return FOR(formats, multiply)(dst, a, b, count, phases);
}

// Every matrix of `left`, in SrcB, times every one of `right`. No side exceeds a tile. The last two are whole faces.
int matrix_multiply(int32_t* dst, const int32_t* left, const int32_t* right, int formats, int phases, int lefts,
                    int rights, int rows, int depth, int columns) {
    return FOR(formats, matmul)(dst, left, right, {lefts, rights, rows, depth, columns}, phases);
}
}
