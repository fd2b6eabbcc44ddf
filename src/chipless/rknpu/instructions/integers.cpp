// The loops that take most of a quantized network's time: its products, its roundings, and the check of its range.
#include <stdint.h>

namespace {

constexpr int64_t EXACT_TERMS = 1 << 16;  // Their sum fits 32 bits.
constexpr int64_t CACHED = 1 << 16;       // So many inputs meet every kernel before the next ones do.

struct Shape {
    int64_t depth;
    int64_t pitch, stride;  // From one kernel to the next, and from one row of totals to the next.
};

constexpr int WIDTH = 16;
using Factors = int16_t __attribute__((vector_size(2 * WIDTH)));
using Sums = int32_t __attribute__((vector_size(2 * WIDTH)));
typedef int64_t Totals __attribute__((vector_size(32), aligned(8)));

inline Factors load(const int16_t* at) {
    Factors factors;
    return __builtin_memcpy(&factors, at, sizeof factors), factors;
}

// Each lane gets two of the products.
inline Sums products(Factors a, Factors b) {
#ifdef __AVX2__
    return __builtin_ia32_pmaddwd256(a, b);
#else
    const Sums pairs = __builtin_bit_cast(Sums, a * b);
    return (pairs << 16 >> 16) + (pairs >> 16);
#endif
}

// Adds up each one's lanes.
inline Totals totals_of(const Sums (&four)[4]) {
    const auto halved = [](Sums a, Sums b) {
        return __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14) +
               __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
    };
    const Sums all = halved(halved(four[0], four[1]), halved(four[2], four[3]));
    const auto whole = __builtin_shufflevector(all, all, 0, 1, 2, 3) + __builtin_shufflevector(all, all, 4, 5, 6, 7);
    return __builtin_convertvector(whole, Totals);
}

template <int ROWS, int KERNELS>
__attribute__((always_inline)) inline void add_tile(Shape shape, const int16_t* inputs, const int16_t* weights,
                                                    int64_t* totals) {
    constexpr Factors LANE = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const int64_t depth = shape.depth, whole = depth - depth % WIDTH;
    const auto for_each = [](auto visit) __attribute__((always_inline)) {
#pragma unroll
        for (int at = 0; at < ROWS * KERNELS; ++at) visit(at % ROWS, at / ROWS);
    };
    for (int64_t at = 0; at < whole;) {
        Sums sums[ROWS][KERNELS] = {};
        const auto add = [&](int64_t from, Factors kept) __attribute__((always_inline)) {
            for_each([&](int row, int kernel) {
                const Factors own = load(inputs + row * depth + from) & kept;
                sums[row][kernel] += products(own, load(weights + kernel * shape.pitch + from));
            });
        };
#pragma nounroll
        for (const int64_t stop = at + EXACT_TERMS < whole ? at + EXACT_TERMS : whole; at < stop; at += WIDTH)
            add(at, Factors{} - 1);
        if (at == whole && whole < depth) add(depth - WIDTH, LANE >= int16_t(WIDTH - depth % WIDTH));
        for_each([&](int row, int kernel) {
            int64_t* const own = totals + row * shape.stride;
            if constexpr (KERNELS == 1) *own += __builtin_reduce_add(sums[row][0]);
            else if (!kernel) *reinterpret_cast<Totals*>(own) += totals_of(sums[row]);
        });
    }
#pragma clang loop unroll(disable) vectorize(disable)
    for (int64_t at = 0; !whole && at < depth; ++at)
        for_each([&](int row, int kernel) {
            totals[row * shape.stride + kernel] += inputs[row * depth + at] * weights[kernel * shape.pitch + at];
        });
}

template <int KERNELS>
void add_columns(Shape shape, int64_t rows, const int16_t* inputs, const int16_t* weights, int64_t* totals) {
    int64_t row = 0;
    for (; row + 2 <= rows; row += 2)
        add_tile<2, KERNELS>(shape, inputs + row * shape.depth, weights, totals + row * shape.stride);
    if (row < rows) add_tile<1, KERNELS>(shape, inputs + row * shape.depth, weights, totals + row * shape.stride);
}

}  // namespace

// Adds inputs[row] . weights[kernel] to totals[row * stride + kernel]. The factors fit 8 bits. As 16-bit integers, a
// processor multiplies twice as many of them at once as it does floats.
extern "C" void add_products(const int16_t* inputs, const int16_t* weights, int64_t* totals, int64_t rows,
                             int64_t kernels, int64_t depth, int64_t pitch, int64_t stride) {
    const Shape shape{depth, pitch, stride};
    const int64_t step = (CACHED / depth | 1) + 1;
    for (; rows > 0; rows -= step, inputs += step * depth, totals += step * stride) {
        const int64_t count = rows < step ? rows : step;
        int64_t kernel = 0;
        for (; kernel + 4 <= kernels; kernel += 4)
            add_columns<4>(shape, count, inputs, weights + kernel * pitch, totals + kernel);
        for (; kernel < kernels; ++kernel)
            add_columns<1>(shape, count, inputs, weights + kernel * pitch, totals + kernel);
    }
}

// (value + before) * scale, divided to the nearest by two to a power from 0 to 62, plus after. Halves go to the even
// one unless they go up.
extern "C" void requantize(uint64_t* values, int64_t count, uint64_t before, uint64_t scale, int64_t bits,
                           int64_t halves_up, uint64_t after) {
    const uint64_t odd = bits && !halves_up, bias = (uint64_t(1) << bits >> 1) - odd;
    for (int64_t at = 0; at < count; ++at) {
        const uint64_t value = (values[at] + before) * scale;
        values[at] = (int64_t(value + (value >> bits & odd) + bias) >> bits) + after;
    }
}

extern "C" int fit_32_bits(const uint64_t* values, int64_t count) {
    uint64_t together = 0;
    for (int64_t at = 0; at < count; ++at) together |= values[at] - INT32_MIN;
    return !(together >> 32);
}
