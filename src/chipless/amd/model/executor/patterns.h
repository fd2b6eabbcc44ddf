// The bytes that a wave's access touches, as a mask for each line of memory. A kernel has few such patterns, since its
// accesses mostly differ only in where they start. So each is worked out once.
#pragma once
#include <string.h>

#include "slots.h"

constexpr u32 LINE = 64, MOST_LANES = CHUNK * MOST_CHUNKS;

template <u32 CHUNKS>
constexpr u64 EVERY = ~u64(0) >> (MOST_LANES - CHUNKS * CHUNK);

// Calls `visit` with each line that a run of bytes lies in, and its mask there.
template <typename Visit>
INLINE void for_lines(i64 start, u32 size, Visit visit) {
    const u64 bytes = ~u64(0) >> (LINE - size);
    const u32 within = start & (LINE - 1);
    visit(start >> 6, bytes << within);
    if (within + size > LINE) visit((start >> 6) + 1, bytes >> (LINE - within));
}

// How the eight lanes of every chunk lie.
enum Walk : u8 { SCATTERED, TOGETHER, IN_A_ROW };

struct Pattern {
    Words offsets[MOST_CHUNKS];  // From the line of the first lane, and signed. A lane that is off has 0.
    u64 lanes;
    u32 size, count;
    i32 lowest, highest;
    bool overlaps;
    Walk walk;
    struct {
        u64 mask;
        i64 line;
    } pieces[2 * MOST_LANES];

    INLINE i32 offset(u32 lane) const { return reinterpret_cast<const i32*>(offsets)[lane]; }

    [[gnu::noinline]] void work_out(u32 chunks) {
        u8 buckets[256] = {}, earlier[2 * MOST_LANES];
        count = 0, overlaps = false, lowest = INT32_MAX, highest = INT32_MIN;
        for (u64 left = lanes; left; left &= left - 1) {
            const i32 start = offset(__builtin_ctzll(left));
            lowest = start < lowest ? start : lowest, highest = start > highest ? start : highest;
            for_lines(start, size, [&](i64 line, u64 mask) {
                u8& bucket = buckets[u32(line) * 0x9E3779B1 >> 24];
                u32 found = bucket;
                while (found && pieces[found - 1].line != line) found = earlier[found - 1];
                if (!found) earlier[count] = bucket, pieces[count] = {0, line}, found = bucket = ++count;
                overlaps |= (pieces[found - 1].mask & mask) != 0, pieces[found - 1].mask |= mask;
            });
        }
        Words apart = {}, astray = {};
        for (u32 chunk = 0; chunk < chunks; ++chunk) {
            const Words steps = offsets[chunk] - offsets[chunk][0];
            apart |= steps, astray |= steps - Words{0, 1, 2, 3, 4, 5, 6, 7} * size;
        }
        walk = !any(apart) ? TOGETHER : !any(astray) ? IN_A_ROW : SCATTERED;
    }
};

class Patterns {
    static constexpr u32 BITS = 9, STEPS = 1024;
    const Pattern* latest[STEPS];  // For a step, which mostly has the same one again.
    u8 next_way[1 << BITS];
    Pattern known[1 << BITS][2];

    template <u32 CHUNKS>
    INLINE static bool matches(const Pattern& pattern, const Words* offsets, u64 lanes, u32 size) {
        Words differences = {};
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) differences |= pattern.offsets[chunk] ^ offsets[chunk];
        return !any(differences) && pattern.lanes == lanes && pattern.size == size;
    }

    template <u32 CHUNKS>
    [[gnu::noinline]] const Pattern& look_up(const Words* offsets, u64 lanes, u32 size) {
        Words sum = {};
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) sum += offsets[chunk] << chunk;
        sum *= Words{0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1, 0xD3A2646D, 0xFD7046C5, 0xB55A4F09};
        const u32 set = (__builtin_reduce_add(sum) + lanes + size) * 0x9E3779B97F4A7C15 >> (64 - BITS);
        for (const Pattern& pattern : known[set])
            if (matches<CHUNKS>(pattern, offsets, lanes, size)) return pattern;
        Pattern& pattern = known[set][next_way[set] ^= 1];
        memcpy(pattern.offsets, offsets, CHUNKS * sizeof(Words));
        pattern.lanes = lanes, pattern.size = size;
        pattern.work_out(CHUNKS);
        return pattern;
    }

public:
    // `origin` is the start of the first lane's line.
    template <u32 CHUNKS>
    INLINE const Pattern& find(const u64* step, const Words* offsets, u32 origin, u64 lanes, u32 size) {
        Words relative[CHUNKS];
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) relative[chunk] = offsets[chunk] - origin;
        if (lanes != EVERY<CHUNKS>)
            for (u32 chunk = 0; chunk < CHUNKS; ++chunk) relative[chunk] &= truth_of(lanes, chunk);
        const Pattern*& last = latest[reinterpret_cast<u64>(step) / 32 % STEPS];
        if (!last || !matches<CHUNKS>(*last, relative, lanes, size)) last = &look_up<CHUNKS>(relative, lanes, size);
        return *last;
    }
};

// From the words of each lane to the lanes of each word.
template <u32 WORDS, typename Item>
INLINE void transpose(const Item* items, Words* const* words, u32 chunk) {
    const auto joined = [](auto low, auto high) { return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7); };
    const auto evens = [](Words a, Words b) { return __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14); };
    const auto odds = [](Words a, Words b) { return __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15); };
    if constexpr (WORDS == 2) {
        const auto pair = [&](u32 at) { return __builtin_shufflevector(items[at], items[at + 1], 0, 1, 2, 3); };
        const Words a = joined(pair(0), pair(4)), b = joined(pair(2), pair(6));
        words[0][chunk] = evens(a, b), words[1][chunk] = odds(a, b);
    } else {
        Words rows[4];
        for (u32 row = 0; row < 4; ++row) rows[row] = joined(items[row], items[row + 4]);
        const Words a = evens(rows[0], rows[1]), b = evens(rows[2], rows[3]);
        const Words c = odds(rows[0], rows[1]), d = odds(rows[2], rows[3]);
        words[0][chunk] = evens(a, b), words[1][chunk] = evens(c, d);
        words[2][chunk] = odds(a, b), words[3][chunk] = odds(c, d);
    }
}

// Loads every lane of a pattern, which lanes that are off make safe by reading its origin.
template <u32 SIZE, u32 CHUNKS>
void gather(const u8* origin, const Pattern& pattern, Slot* const* results) {
    constexpr u32 WORDS = (SIZE + 3) / 4;
    Words* words[WORDS];
    for (u32 word = 0; word < WORDS; ++word) words[word] = results[word]->data;
    const auto from = [&](u32 chunk, u32 lane) { return origin + pattern.offset(chunk * CHUNK + lane); };
    if (pattern.walk == TOGETHER) {
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) {
            u32 item[WORDS] = {};
            memcpy(item, from(chunk, 0), SIZE);
            for (u32 word = 0; word < WORDS; ++word) words[word][chunk] = all(item[word]);
        }
    } else if (SIZE == 4 && pattern.walk == IN_A_ROW) {
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) memcpy(&words[0][chunk], from(chunk, 0), sizeof(Words));
    } else {
#pragma nounroll
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) {
            if constexpr (SIZE == 8 || SIZE == 16) {
                using Item = u32 __attribute__((vector_size(SIZE)));
                Item items[CHUNK];
                for (u32 lane = 0; lane < CHUNK; ++lane) memcpy(&items[lane], from(chunk, lane), SIZE);
                transpose<WORDS>(items, words, chunk);
            } else {
                Words loaded[WORDS];
                for (u32 lane = 0; lane < CHUNK; ++lane) {
                    u32 item[WORDS] = {};
                    memcpy(item, from(chunk, lane), SIZE);
                    for (u32 word = 0; word < WORDS; ++word) loaded[word][lane] = item[word];
                }
                for (u32 word = 0; word < WORDS; ++word) words[word][chunk] = loaded[word];
            }
        }
    }
}

template <u32 SIZE, u32 CHUNKS>
void scatter(u8* origin, const Pattern& pattern, const Slot* const* sources) {
    constexpr u32 WORDS = (SIZE + 3) / 4;
    if (SIZE == 4 && pattern.walk == IN_A_ROW && pattern.lanes == EVERY<CHUNKS>) {
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) {
            const Words words = sources[0]->at(chunk);
            memcpy(origin + pattern.offset(chunk * CHUNK), &words, sizeof words);
        }
        return;
    }
    const u32* words[WORDS];
    u32 highest[WORDS];
    for (u32 word = 0; word < WORDS; ++word)
        words[word] = reinterpret_cast<const u32*>(sources[word]->data), highest[word] = sources[word]->last ? ~0u : 0;
    for (u64 left = pattern.lanes; left; left &= left - 1) {
        const u32 lane = __builtin_ctzll(left);
        u32 item[WORDS];
        for (u32 word = 0; word < WORDS; ++word) item[word] = words[word][lane & highest[word]];
        memcpy(origin + pattern.offset(lane), item, SIZE);
    }
}

// Calls a function template with a size that is known only now.
#define BY_SIZE(function, size, ...)                       \
    switch (size) {                                        \
        case 1: function<1, CHUNKS>(__VA_ARGS__); break;   \
        case 2: function<2, CHUNKS>(__VA_ARGS__); break;   \
        case 4: function<4, CHUNKS>(__VA_ARGS__); break;   \
        case 8: function<8, CHUNKS>(__VA_ARGS__); break;   \
        case 12: function<12, CHUNKS>(__VA_ARGS__); break; \
        default: function<16, CHUNKS>(__VA_ARGS__);        \
    }
