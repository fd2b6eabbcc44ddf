// The product of matrices.py: summed in float64, and rounded once. products.py makes the tables from its layouts.
#pragma once
#include "floats.h"

namespace products {

enum Element : u64 { SINGLE, HALF_FLOAT, BFLOAT, BYTE };

struct Factor {
    Element element;
    u64 words;
    const u32* places;     // For each element of a lane and each chunk, where that goes in [block][depth][side].
    const double* values;  // Of each byte.
};

struct Product {
    u64 blocks, side, depth, is_integer, sums;
    Factor a, b;
    const u32* places;  // For each chunk of [block][row][column], its register and its chunk there.
};

constexpr u32 MOST_ELEMENTS = 2048, MOST_SUMS = 32, ROWS = 4;

INLINE void unpack(const Factor& factor, Code words, Wave& wave, double* matrix) {
    const u32 chunks = wave.last + 1;
    for (u32 word = 0; word < factor.words; ++word) {
        const Slot& slot = wave.slot(words[word]);
        for (u32 chunk = 0; chunk < chunks; ++chunk) {
            const Words bits = slot.at(chunk);
            const auto put = [&](u32 element, auto values) {
                *reinterpret_cast<Chunk<double>*>(matrix + factor.places[element * chunks + chunk]) =
                    to<double>(values);
            };
            if (factor.element == SINGLE) {
                put(word, as<float>(bits));
            } else if (factor.element == HALF_FLOAT) {
                put(2 * word, floats::from_half(bits)), put(2 * word + 1, floats::from_half(bits >> 16));
            } else if (factor.element == BFLOAT) {
                put(2 * word, as<float>(bits << 16)), put(2 * word + 1, as<float>(bits & 0xFFFF0000));
            } else {
                for (u32 byte = 0; byte < 4; ++byte) {
                    Chunk<double> values;
                    for (u32 lane = 0; lane < CHUNK; ++lane)
                        values[lane] = factor.values[bits[lane] >> 8 * byte & 0xFF];
                    put(4 * word + byte, values);
                }
            }
        }
    }
}

// Which rows of a factor have an undefined bit, by block and row.
inline void find_marks(const Product& shape, const Factor& factor, Code words, Wave& wave, u32* rows) {
    for (u32 word = 0; word < factor.words; ++word)
        for (u32 lane = 0; lane < (wave.last + 1) * CHUNK; ++lane)
            if (wave.slot(words[word]).marks_of(lane)) rows[lane % (shape.blocks * shape.side)] = ~0u;
}

// The operands are the table, the results, and then the words of A, B and C.
inline Code multiply(Code code, Wave& wave) {
#pragma clang fp contract(fast)
    const Product& shape = *reinterpret_cast<const Product*>(code[0]);
    const Code results = code + 1, a = results + shape.sums, b = a + shape.a.words, c = b + shape.b.words;
    const u32 side = shape.side, depth = shape.depth;
    alignas(64) double left[MOST_ELEMENTS], right[MOST_ELEMENTS];
    unpack(shape.a, a, wave, left), unpack(shape.b, b, wave, right);

    Words sums[MOST_SUMS * MOST_CHUNKS], marks[MOST_SUMS * MOST_CHUNKS];
    for (u32 block = 0; block < shape.blocks; ++block)
        for (u32 row = 0; row < side; row += ROWS)
            for (u32 column = 0; column < side; column += CHUNK) {
                Chunk<double> totals[ROWS] = {};
                for (u32 k = block * depth * side, end = k + depth * side; k < end; k += side) {
                    const auto across = *reinterpret_cast<const Chunk<double>*>(right + k + column);
                    for (u32 each = 0; each < ROWS; ++each) totals[each] += left[k + row + each] * across;
                }
#pragma unroll
                for (u32 each = 0; each < ROWS; ++each) {
                    const u32 place = shape.places[((block * side + row + each) * side + column) / CHUNK];
                    const Words addend = wave.slot(c[place / MOST_CHUNKS]).at(place % MOST_CHUNKS);
                    sums[place] = shape.is_integer ? as<u32>(to<i32>(totals[each])) + addend
                                                   : as<u32>(to<float>(totals[each] + to<double>(as<float>(addend))));
                }
            }

    u8 state = DEFINED;
    u64 loads = 0;  // Those of the factors come through other lanes.
    for (Code word = a; word < c + shape.sums; ++word)
        state &= wave.slot(*word).state, loads |= wave.slot(*word).trail[0] & (word < c ? RACED : ~u64(0));
    if (state != DEFINED) {
        alignas(32) u32 rows[64] = {}, columns[64] = {};
        find_marks(shape, shape.a, a, wave, rows), find_marks(shape, shape.b, b, wave, columns);
        for (u32 at = 0; at < shape.blocks * side * side; at += CHUNK) {
            const u32 place = shape.places[at / CHUNK];
            marks[place] = as<u32>(wave.slot(c[place / MOST_CHUNKS]).marks_at(place % MOST_CHUNKS) != 0) |
                           rows[at / side] |
                           *reinterpret_cast<const Words*>(columns + at / (side * side) * side + at % side);
        }
    }
    for (u32 word = 0; word < shape.sums; ++word) {
        Slot& result = wave.slot(results[word]);
        for (u32 chunk = 0; chunk < MOST_CHUNKS; ++chunk) result.data[chunk] = sums[word * MOST_CHUNKS + chunk];
        for (u32 chunk = 0; state != DEFINED && chunk <= wave.last; ++chunk)
            result.marks[chunk] = marks[word * MOST_CHUNKS + chunk];
        result.last = wave.last, result.state = state == DEFINED ? DEFINED : MARKED, result.trail = Trail{loads};
    }
    return c + shape.sums;
}

constexpr NamedStep STEPS[] = {{"multiply", multiply}, {}};

}  // namespace products
