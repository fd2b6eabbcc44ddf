// The inner loops that NumPy does not lend: copies, casts, selection and look-ups. Each gives NumPy's bytes.
#include "programs.h"

#define LOOP(name) int name(void*, char* const* data, const int64_t* sizes, const int64_t* steps, void*)

namespace {

template <class T> T load(const char* at) {
    T value;
    memcpy(&value, at, sizeof value);
    return value;
}

template <class T> void store(char* at, T value) { memcpy(at, &value, sizeof value); }

// sizes[0] runs of sizes[1] bytes.
template <int BYTES> LOOP(copy) {
    const char* from = data[0];
    char* to = data[1];
    const int64_t from_step = steps[0], to_step = steps[1], bytes = BYTES ? BYTES : sizes[1];
    for (int64_t left = sizes[0]; left--; from += from_step, to += to_step) memmove(to, from, bytes);
    return 0;
}

// sizes[0] rows of sizes[1] elements of 16 bits, both multiples of 8. The steps are from one row to the next.
LOOP(transpose) {
    using Row = uint16_t __attribute__((vector_size(16)));
    for (int64_t top = 0; top < sizes[0]; top += 8)
        for (int64_t left = 0; left < sizes[1]; left += 8) {
            Row rows[8], mixed[8];
            for (int row = 0; row < 8; ++row) rows[row] = load<Row>(data[0] + (top + row) * steps[0] + 2 * left);
#pragma unroll
            for (int round = 0; round < 3; ++round) {  // Three perfect shuffles transpose a square of 8.
                for (int row = 0; row < 4; ++row) {
                    mixed[2 * row] = __builtin_shufflevector(rows[row], rows[row + 4], 0, 8, 1, 9, 2, 10, 3, 11);
                    mixed[2 * row + 1] = __builtin_shufflevector(rows[row], rows[row + 4], 4, 12, 5, 13, 6, 14, 7, 15);
                }
                memcpy(rows, mixed, sizeof rows);
            }
            for (int row = 0; row < 8; ++row) store(data[1] + (left + row) * steps[1] + 2 * top, rows[row]);
        }
    return 0;
}

struct Half {
    uint16_t bits;
};
struct Brain {
    uint16_t bits;
};

template <class To, class From> To converted(From value) {
    if constexpr (__is_floating_point(From) && sizeof(To) < 4) return To(int32_t(value));
    else return To(value);
}

// On x86-64 NumPy converts halves in software, and so keeps a NaN signalling.
template <> float converted(Half value) {
#ifdef __x86_64__
    if ((value.bits & 0x7FFF) > 0x7C00)
        return __builtin_bit_cast(float, uint32_t(value.bits & 0x8000) << 16 | 0x7F800000 | (value.bits & 0x3FF) << 13);
#endif
    return __builtin_bit_cast(_Float16, value);
}

template <> Half converted(float value) {
#ifdef __x86_64__
    if (value != value) {
        const uint32_t bits = __builtin_bit_cast(uint32_t, value), payload = bits >> 13 & 0x3FF;
        return {uint16_t((bits >> 16 & 0x8000) | 0x7C00 | (payload ? payload : 1))};
    }
#endif
    return __builtin_bit_cast(Half, _Float16(value));
}

template <> float converted(Brain value) { return __builtin_bit_cast(float, uint32_t(value.bits) << 16); }

template <> Brain converted(float value) {
    const uint32_t bits = __builtin_bit_cast(uint32_t, value);
    return {uint16_t(value != value ? (bits >> 16 & 0x8000) | 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}

// Converts eight at a time up to the first NaN, and returns how many it did.
template <class From, class To> int64_t convert_quickly(const char* from, char* to, int64_t count) {
    int64_t done = 0;
#ifdef __F16C__
    using Halves = _Float16 __attribute__((vector_size(16)));
    using Floats = float __attribute__((vector_size(32)));
    if constexpr (__is_same(From, Half) || __is_same(To, Half))
        for (Floats wide; done + 8 <= count; done += 8) {
            if constexpr (__is_same(From, Half)) wide = __builtin_convertvector(load<Halves>(from + 2 * done), Floats);
            else wide = load<Floats>(from + 4 * done);
            if (__builtin_reduce_or(wide != wide)) break;
            if constexpr (__is_same(From, Half)) store(to + 4 * done, wide);
            else store(to + 2 * done, __builtin_convertvector(wide, Halves));
        }
#endif
    return done;
}

// sizes[0] runs of sizes[1] elements. The two may be the same bytes, but do not overlap otherwise.
template <class From, class To, int COUNT = 0> LOOP(cast) {
    // Tiles of bfloat16 come in runs so short that the loop must be unrolled.
    if constexpr (__is_same(From, Brain) && !COUNT)
        if (sizes[1] == 16) return cast<From, To, 16>(nullptr, data, sizes, steps, nullptr);
    const int64_t count = COUNT ? COUNT : sizes[1], rows = sizes[0], from_step = steps[0], to_step = steps[1];
    const char* from = data[0];
    char* to = data[1];
    for (int64_t row = 0; row < rows; ++row, from += from_step, to += to_step) {
#pragma clang loop vectorize(assume_safety) interleave(disable) unroll(disable)
        for (int64_t index = convert_quickly<From, To>(from, to, count); index < count; ++index)
            store(to + index * sizeof(To), converted<To>(load<From>(from + index * sizeof(From))));
    }
    return 0;
}

// The result may be the same bytes as a choice, but does not overlap it otherwise.
template <class T> LOOP(choose) {
    constexpr int64_t SIZE = sizeof(T);
    const char *conditions = data[0], *firsts = data[1], *seconds = data[2];
    char* to = data[3];
    const int64_t count = sizes[0];
    if (steps[0] == 1 && steps[1] == SIZE && steps[2] == SIZE && steps[3] == SIZE) {
#pragma clang loop vectorize(assume_safety) interleave(disable) unroll(disable)
        for (int64_t index = 0; index < count; ++index) {
            const T first = load<T>(firsts + index * SIZE), second = load<T>(seconds + index * SIZE);
            store(to + index * SIZE, conditions[index] ? first : second);
        }
        return 0;
    }
    for (int64_t index = 0; index < count; ++index) {
        const T first = load<T>(firsts + index * steps[1]), second = load<T>(seconds + index * steps[2]);
        store(to + index * steps[3], conditions[index * steps[0]] ? first : second);
    }
    return 0;
}

// The operands are a table, indices into it, and the result. Only an index of 64 bits counts bytes.
template <class Index, class T> LOOP(gather) {
    const char *table = data[0], *from = data[1];
    char* to = data[2];
    const int64_t from_step = steps[1], to_step = steps[2], scale = sizeof(Index) == 8 ? 1 : sizeof(T);
    for (int64_t left = sizes[0]; left--; from += from_step, to += to_step)
        store(to, load<T>(table + load<Index>(from) * scale));
    return 0;
}

// The operands are the values, the offset of each, and where those count from.
template <class T> LOOP(scatter) {
    for (int64_t index = 0; index < sizes[0]; ++index)
        store(data[2] + load<int64_t>(data[1] + index * steps[1]), load<T>(data[0] + index * steps[0]));
    return 0;
}

}  // namespace

// Each loop is a variable, named after NumPy's codes for its types. An integer result has no sign.
#define EXPORT(name, ...) extern "C" const Loop name = __VA_ARGS__;
#define CASTS(name, T)                                                                         \
    EXPORT(cast_##name##_1, cast<T, int8_t>) EXPORT(cast_##name##_2, cast<T, int16_t>)         \
    EXPORT(cast_##name##_4, cast<T, int32_t>) EXPORT(cast_##name##_8, cast<T, int64_t>)        \
    EXPORT(cast_##name##_f4, cast<T, float>) EXPORT(cast_##name##_f8, cast<T, double>)
#define MOVES(size, T)                                                                         \
    EXPORT(copy_##size, copy<size>) EXPORT(choose_##size, choose<T>) EXPORT(scatter_##size, scatter<T>) \
    EXPORT(gather_1_##size, gather<uint8_t, T>) EXPORT(gather_2_##size, gather<uint16_t, T>)   \
    EXPORT(gather_8_##size, gather<int64_t, T>)

CASTS(i1, int8_t) CASTS(u1, uint8_t) CASTS(i2, int16_t) CASTS(u2, uint16_t) CASTS(i4, int32_t) CASTS(u4, uint32_t)
CASTS(i8, int64_t) CASTS(u8, uint64_t) CASTS(f4, float) CASTS(f8, double)
EXPORT(cast_f2_f4, cast<Half, float>) EXPORT(cast_f4_f2, cast<float, Half>)
EXPORT(cast_bf_f4, cast<Brain, float>) EXPORT(cast_f4_bf, cast<float, Brain>)
MOVES(1, uint8_t) MOVES(2, uint16_t) MOVES(4, uint32_t) MOVES(8, uint64_t)
EXPORT(copy_16, copy<16>) EXPORT(copy_32, copy<32>) EXPORT(copy_64, copy<64>) EXPORT(copy_any, copy<0>)
EXPORT(transpose_2, transpose)

extern "C" void program_run(const Program* program, char** bases) { program->run(bases); }
