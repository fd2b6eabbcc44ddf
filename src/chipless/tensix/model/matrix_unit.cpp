// The matrix unit's floating-point arithmetic, to the bit. It is fixed-point arithmetic under shared exponents: terms
// are rounded to the largest one's scale, summed as integers, and normalised into DST. There is no NaN, the exponent
// 255 is an ordinary one on the way in, and a zero exponent means zero.
//
// tt-isa-documentation gives the split of mantissas into phases (SrcASrcB.md) and the special values
// (FloatBitPatterns.md). The widths and the directions of rounding are those of Tenstorrent's simulator, ttsim.
#include <stdint.h>
#include <string.h>

#include "thread_pool.h"

namespace {

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));

#if defined(__AVX2__) || defined(__aarch64__)
constexpr bool HAS_VECTOR_FLOOR = true;
#else
constexpr bool HAS_VECTOR_FLOOR = false;
#endif

constexpr int BIAS = 127, MANTISSA = 23, TOP_EXPONENT = 255, SOURCE_MANTISSA = 10, BFLOAT16_MANTISSA = 7;
constexpr int WIDENING = MANTISSA - SOURCE_MANTISSA, MISNORMALIZED_BY = 4;
constexpr int TILE = 32, FACE = 16, GROUP = 8, PHASES = 4, DST_TILES = 16;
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

    bool misnormalizes = false;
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

        Ints magnitude = __builtin_elementwise_abs(sum);
        if (FORMATS & WIDE && misnormalizes) magnitude = sum == -1 ? all(1 << MANTISSA + MISNORMALIZED_BY) : magnitude;
        const Ints bits = normalized<FORMATS>(magnitude);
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

template <int FORMATS> int add(Accumulator<FORMATS> accumulator, Ints* dst, const Ints* a, const Ints* b, int count) {
    for (int i = 0; i < count / LANES; ++i) {
        const Ints exponent = larger(exponent_of(a[i]), exponent_of(b[i]));
        const auto aligned = [&](Ints bits) {
            return signed_as(bits, rounded_shift(significand_of(bits) >> WIDENING, exponent - exponent_of(bits)));
        };
        dst[i] = accumulator.add(dst[i], unless_underflowed<FORMATS>(aligned(a[i]) + aligned(b[i]), exponent, 0));
    }
    return accumulator.worst();
}

template <int FORMATS>
int multiply(Accumulator<FORMATS> accumulator, Ints* dst, const Ints* a, const Ints* b, int count, int phases) {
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
    int64_t lefts, rights, rows, depth, columns;
};

// One instruction adds two groups into DST. tt-metal runs a phase over the whole depth before the next.
template <int FORMATS>
[[gnu::noinline]] int matmul(int32_t* dst, const int32_t* left, const int32_t* right, Shape shape, int phases) {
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

// The same for whole tiles of moderate numbers, several times as fast. Nothing then overflows or underflows, so the
// parts of each factor can keep their exponents, and the host's floats do the aligning.
namespace moderate {

constexpr int WIDEST = 30, LEAST = -100, VECTORS = TILE / LANES, GROUPS = TILE / GROUP;
constexpr int EXPONENT_FIELD = TOP_EXPONENT << MANTISSA;
typedef int8_t Bytes __attribute__((vector_size(LANES), aligned(1)));
typedef int8_t RowBytes __attribute__((vector_size(TILE)));

INLINE Floats kept_to(Ints bits, int mantissa) { return Floats(bits & -(1 << MANTISSA - mantissa)); }
INLINE Ints is_outside(Ints bits, int least, int most) {
    return (bits << 1 != 0) & ((exponent_of(bits) < BIAS + least) | (exponent_of(bits) > BIAS + most));
}

struct Tile {
    alignas(64) Floats parts[2][TILE][VECTORS];
    RowBytes exponents[TILE];

    // Returns whether the numbers are moderate.
    bool split(const Ints* bits, int high, int whole, float scale) {
        Ints outside = {};
        for (int at = 0; at < TILE * VECTORS; ++at) {
            const Floats top = kept_to(bits[at], high);
            parts[0][0][at] = top * scale, parts[1][0][at] = (kept_to(bits[at], whole) - top) * scale;
            reinterpret_cast<Bytes*>(exponents)[at] = __builtin_convertvector(exponent_of(bits[at]) - BIAS, Bytes);
            outside |= is_outside(bits[at], -WIDEST, WIDEST);
        }
        return !__builtin_reduce_or(outside);
    }
};

// Accumulator::add. `top` is the exponent field of the larger term's scale.
template <int FORMATS> INLINE Floats add(Floats dst, Floats first, Floats second, Ints top, Ints& minus_one) {
    const Ints field = larger(larger(Ints(dst) & EXPONENT_FIELD, top), all(BIAS + LEAST << MANTISSA));
    const Floats scale = Floats(int(2u * BIAS + MANTISSA << MANTISSA) - field);
    const auto narrowed = [](Ints value) {
        return FORMATS & WIDE ? value : value + (1 << WIDENING - 1) & -(1 << WIDENING);
    };
    const auto aligned = [&](Floats term) {
        return narrowed(__builtin_convertvector(__builtin_elementwise_floor(term * scale + 0.5f), Ints));
    };
    const Ints doubled = __builtin_convertvector(dst * Floats(Ints(scale) + (1 << MANTISSA)), Ints);
    const Ints held = doubled + 1 + (doubled >> 31) >> 1;
    const Ints sum = (FORMATS & WIDE ? held : narrowed(held + (held >> 31))) + aligned(first) + aligned(second);
    if (!(FORMATS & WIDE)) {
        const Ints bits = Ints(as_number(sum) * Floats(field - (MANTISSA << MANTISSA)));
        return kept_to(bits + (1 << MANTISSA - BFLOAT16_MANTISSA - 1), BFLOAT16_MANTISSA);
    }
    minus_one = larger(minus_one, (sum == -1) & field);
    const Ints away = (__builtin_elementwise_abs(sum) >= 1 << MANTISSA + 1) & (sum >> 31 | 1);
    return as_number(2 * sum + away) * Floats(field - (MANTISSA + 1 << MANTISSA));
}

template <int FORMATS> int matmul(Floats* dst, const Tile& b, const Tile& a, int phases) {
    Ints minus_one = {};
    alignas(64) Ints tops[TILE][GROUPS][VECTORS];
    for (int row = 0; row < TILE; ++row)
        for (int group = 0; group < GROUPS; ++group) {
            RowBytes top = RowBytes{} + LEAST;
            for (int k = group * GROUP; k < (group + 1) * GROUP; ++k) {
                const RowBytes own = RowBytes{} + reinterpret_cast<const int8_t*>(b.exponents + row)[k];
                top = __builtin_elementwise_max(top, __builtin_elementwise_add_sat(a.exponents[k], own));
            }
            for (int at = 0; at < VECTORS; ++at)
                tops[row][group][at] = __builtin_convertvector(reinterpret_cast<Bytes*>(&top)[at], Ints) << MANTISSA;
        }
    for (int phase = 0; phase < phases && phase < PHASES; ++phase)
        for (int group = 0; group < GROUPS; group += 2) {
            const int bias = BIAS - PHASE_SHIFTS[phase] << MANTISSA;
            const int rounder = bias + (MANTISSA - SOURCE_MANTISSA << MANTISSA) + (1 << MANTISSA - 1);
            const auto& columns = a.parts[phase & 1];
            for (int row = 0; row < TILE; ++row) {
                const float* factors = reinterpret_cast<const float*>(b.parts[phase >> 1][row]);
                const Ints(*top)[VECTORS] = tops[row] + group;
                Floats totals[2][VECTORS];
                for (int half = 0; half < 2; ++half)
                    for (int at = 0; at < VECTORS; ++at) totals[half][at] = Floats(top[half][at] + rounder);
#pragma clang loop unroll(disable)
                for (int k = group * GROUP; k < (group + 1) * GROUP; ++k)
                    for (int half = 0; half < 2; ++half)
                        for (int at = 0; at < VECTORS; ++at)
                            totals[half][at] += columns[k + half * GROUP][at] * factors[k + half * GROUP];
#pragma clang loop unroll(full)
                for (int at = 0; at < VECTORS; ++at) {
                    const auto term = [&](int half) { return totals[half][at] - Floats(top[half][at] + rounder); };
                    Floats& held = dst[row * VECTORS + at];
                    held = add<FORMATS>(held, term(0), term(1), larger(top[0][at], top[1][at]) + bias, minus_one);
                }
            }
        }
    return __builtin_reduce_max(minus_one) >> MANTISSA;
}

bool is_moderate_sum(const Ints* dst) {
    Ints outside = {};
    for (int at = 0; at < TILE * VECTORS; ++at) outside |= is_outside(dst[at], -3 * WIDEST, 3 * WIDEST);
    return !__builtin_reduce_or(outside);
}

}  // namespace moderate

// As in matrix_unit.py. An element-wise operation has no shape.
struct Operation {
    enum : int64_t { ADD, MULTIPLY, MATMUL } kind;
    int64_t formats, misnormalizes, phases, count;
    Shape shape;
};

struct Arrays {
    const int32_t *held, *first, *second;
    int32_t* result;
};

// Of one tile of SrcB with one of SrcA.
struct Products {
    Arrays arrays;
    int rights, phases, *worst;
};

template <int FORMATS> void multiply_tiles(const void* job, int number) {
    constexpr int SIZE = TILE * TILE;
    const auto [arrays, rights, phases, worst] = *static_cast<const Products*>(job);
    const int32_t *left = arrays.first + number / rights * SIZE, *right = arrays.second + number % rights * SIZE;
    void* dst = memcpy(arrays.result + number * SIZE, arrays.held + number * SIZE, SIZE * sizeof(float));
    if constexpr (!(FORMATS & HALVES) && HAS_VECTOR_FLOOR)
        if (moderate::Tile a, b; b.split((const Ints*)left, 6, SOURCE_MANTISSA, AWAY_FROM_ZERO) &&
                                 a.split((const Ints*)right, 4, SOURCE_MANTISSA - 1, 1) &&
                                 moderate::is_moderate_sum((const Ints*)dst)) {
            worst[number] = moderate::matmul<FORMATS>((Floats*)dst, b, a, phases);
            return;
        }
    worst[number] = matmul<FORMATS>((int32_t*)dst, left, right, {1, 1, TILE, TILE, TILE}, phases);
}

ThreadPool pool;

template <int FORMATS> int apply(const Operation& operation, const Arrays& arrays) {
    const auto [kind, formats, misnormalizes, phases, count, shape] = operation;
    const int tiles = count / (TILE * TILE);
    if (kind == Operation::MATMUL && shape.rows * shape.depth * shape.columns == TILE * TILE * TILE &&
        tiles <= DST_TILES) {
        int worst[DST_TILES], found = 0;
        const Products products{arrays, int(shape.rights), int(phases), worst};
        if (tiles > 1 && pool.is_ready()) pool.run(multiply_tiles<FORMATS>, &products, tiles);
        else
            for (int number = 0; number < tiles; ++number) multiply_tiles<FORMATS>(&products, number);
        for (int number = 0; number < tiles; ++number) found = worst[number] > found ? worst[number] : found;
        return found;
    }
    memcpy(arrays.result, arrays.held, count * sizeof(float));
    if (kind == Operation::MATMUL) return matmul<FORMATS>(arrays.result, arrays.first, arrays.second, shape, phases);
    Ints *dst = (Ints*)arrays.result, *a = (Ints*)arrays.first, *b = (Ints*)arrays.second;
    const Accumulator<FORMATS> sums{bool(misnormalizes)};
    return kind == Operation::ADD ? add(sums, dst, a, b, count) : multiply(sums, dst, a, b, count, phases);
}

}  // namespace

extern "C" {

// The last Accumulator::worst that was not zero.
int64_t matrix_unit_erratum;

void matrix_unit_start(int cores) { matrix_unit_erratum = 0, pool.allow(cores); }

// It has the signature of an inner loop of programs.h. The arrays hold the bits of float32s. A matmul is of every
// matrix of the first, in SrcB, with every one of the second. No side exceeds a tile, and the last two are whole faces.
int matrix_unit_apply(void*, const Arrays* arrays, const Operation* operation) {
    constexpr decltype(&apply<0>) BY_FORMATS[] = {apply<0>, apply<1>, apply<2>, apply<3>};
    if (const int worst = BY_FORMATS[operation->formats](*operation, *arrays)) matrix_unit_erratum = worst;
    return 0;
}
}
