// The matrix unit's floating-point arithmetic, to the bit. It is fixed-point arithmetic under shared exponents: terms
// are rounded to the largest one's scale, summed as integers, and normalised into DST. There is no NaN, the exponent
// 255 is an ordinary one on the way in, and a zero exponent means zero.
//
// tt-isa-documentation gives the split of mantissas into phases (SrcASrcB.md) and the special values
// (FloatBitPatterns.md). The widths and the directions of rounding are those of Tenstorrent's simulator, ttsim.
#include "../../machine/native/containers.h"
#include "moderate_products.h"
#include "product_queue.h"

namespace {

constexpr int MISNORMALIZED_BY = 4, TILE_ELEMENTS = TILE * TILE;
constexpr int NO_EXPONENT = -1024;  // Of a zero, so that no product with it has a positive one.

INLINE Ints signed_as(Ints sign, Ints magnitude) { return sign < 0 ? -magnitude : magnitude; }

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

// Factors as floats, for one row of SrcB or LANES columns of SrcA.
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

// As in matrix_unit.py. An element-wise operation has no shape.
struct Operation {
    enum : int64_t { ADD, MULTIPLY, MATMUL } kind;
    int64_t formats, misnormalizes, phases, count, left_is_narrow, right_is_narrow;
    Shape shape;
};

struct Arrays {
    const int32_t *held, *first, *second;
    int32_t* result;
};

// Shared with matrix_unit.py. One of math's instructions, and an Accumulator::worst that it met.
struct Erratum {
    int64_t number, engine, site, worst;
};
Erratum current;
List<Erratum> errata;

void note(Erratum erratum) {
    if (erratum.worst) errata.push(erratum);
}

// Of two whole tiles, added into a third.
struct Product {
    int32_t* dst;
    Operand left, right;
    uint64_t row;  // Products with one number here have the same left tile.
    int32_t formats, phases;
    Erratum erratum;
};

class Multiplier {
   public:
    void run(Product& product) {
        constexpr decltype(&Multiplier::multiply<0>) BY_FORMATS[] = {
            &Multiplier::multiply<0>, &Multiplier::multiply<1>, &Multiplier::multiply<2>, &Multiplier::multiply<3>};
        product.erratum.worst = (this->*BY_FORMATS[product.formats])(product);
    }

    static void review(const Product& product) { note(product.erratum); }

   private:
    template <int FORMATS> int multiply(const Product& product) {
        const auto& [dst, left, right, row, formats, phases, erratum] = product;
        if constexpr (!(FORMATS & HALVES) && moderate::IS_FAST) {
            if (row_in_b != row) row_in_b = row, b_is_moderate = b.split<false>(left);
            if (b_is_moderate && a.split<true>(right))
                if (const int reach = moderate::reach_of<FORMATS>((const Ints*)dst); reach != moderate::IMMODERATE)
                    return moderate::matmul<FORMATS>((Floats*)dst, reach, b, a, phases);
        }
        int32_t room[2][TILE_ELEMENTS];
        return matmul<FORMATS>(dst, left.widened(room[0]), right.widened(room[1]), {1, 1, TILE, TILE, TILE}, phases);
    }

    moderate::Tile a, b;
    uint64_t row_in_b;
    bool b_is_moderate;
};

ProductQueue<Product, Multiplier> queue;

// Each tile of SrcB with each of SrcA. With `may_wait`, the result may be unfinished until it is settled.
void multiply_tiles(const Operation& operation, const Arrays& arrays, bool may_wait) {
    static uint64_t rows = 1;
    const int lefts = operation.shape.lefts, rights = operation.shape.rights;
    const int formats = operation.formats, phases = operation.phases;
    const Operand left{arrays.first, bool(operation.left_is_narrow)}, right{arrays.second, bool(operation.right_is_narrow)};
    int32_t* dst = arrays.result;
    for (int down = 0; down < lefts; ++down, ++rows)
        for (int across = 0; across < rights; ++across, dst += TILE_ELEMENTS) {
            Product product{dst, left.tile(down), right.tile(across), rows, formats, phases, current};
            may_wait ? queue.add(product) : queue.run_now(product);
        }
}

template <int FORMATS> int apply(const Operation& operation, const Arrays& arrays) {
    const auto [kind, formats, misnormalizes, phases, count, left_is_narrow, right_is_narrow, shape] = operation;
    if (kind == Operation::MATMUL) return matmul<FORMATS>(arrays.result, arrays.first, arrays.second, shape, phases);
    Ints *dst = (Ints*)arrays.result, *a = (Ints*)arrays.first, *b = (Ints*)arrays.second;
    const Accumulator<FORMATS> sums{bool(misnormalizes)};
    return kind == Operation::ADD ? add(sums, dst, a, b, count) : multiply(sums, dst, a, b, count, phases);
}

}  // namespace

extern "C" {

void matrix_unit_start(int64_t cores) { errata.size = 0, queue.allow(cores); }

void matrix_unit_begin(int64_t engine, int64_t site) { current = {current.number + 1, engine, site}; }

void matrix_unit_settle(const int32_t* first, int64_t tiles) { queue.settle(first, first + tiles * TILE_ELEMENTS); }

// Settles everything, and returns the errata since the last call. They last until the next operation.
const Erratum* matrix_unit_finish(int64_t* count) {
    queue.settle_all();
    *count = errata.size, errata.size = 0;
    return errata.items;
}

// It has the signature of an inner loop of programs.h. The arrays hold the bits of float32s. A matmul is of every
// matrix of the first, in SrcB, with every one of the second. No side exceeds a tile, and the last two are whole faces.
// Only a matmul of whole tiles may take bfloat16s, or work in place. It must then be settled before anything else
// touches DST.
int matrix_unit_apply(void*, const Arrays* arrays, const Operation* operation) {
    constexpr decltype(&apply<0>) BY_FORMATS[] = {apply<0>, apply<1>, apply<2>, apply<3>};
    const bool is_in_place = arrays->result == arrays->held;
    if (!is_in_place) memcpy(arrays->result, arrays->held, operation->count * sizeof(float));
    if (const Shape shape = operation->shape;
        operation->kind == Operation::MATMUL && shape.rows * shape.depth * shape.columns == TILE * TILE * TILE)
        multiply_tiles(*operation, *arrays, is_in_place);
    else note({current.number, current.engine, current.site, BY_FORMATS[operation->formats](*operation, *arrays)});
    return 0;
}
}
