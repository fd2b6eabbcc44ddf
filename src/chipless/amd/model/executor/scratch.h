// A lane's private memory. The same word of every lane lies together, since they mostly use one offset.
#pragma once
#include "worker.h"

// What a load fills. Its marks are cleared only when it first needs some.
struct Loaded {
    Slot* slots[4];
    u32 count;
    bool is_marked = false;
    u64 loads = 0, spilled[4] = {};  // For the trails of all, and of each.

    INLINE Loaded(Code results, Wave& wave) : count((wave.worker->size + 3) / 4) {
        for (u32 word = 0; word < count; ++word) slots[word] = &wave.slot(results[word]);
    }

    void mark() {
        for (u32 word = 0; !is_marked && word < count; ++word) memset(slots[word]->marks, 0, sizeof(Slot::marks));
        is_marked = true;
    }
    static u8& byte(Words* words, u32 lane, u32 at) { return reinterpret_cast<u8*>(words)[4 * lane + at % 4]; }
};

namespace scratch {

// The offset that all the lanes have, if it is of whole words.
INLINE i64 common_word(const Wave& wave, u64 lanes) {
    const Worker& worker = *wave.worker;
    const u32 first = reinterpret_cast<const u32*>(worker.offsets)[__builtin_ctzll(lanes)];
    Words others = {};
    for (u32 chunk = 0; chunk <= wave.last; ++chunk) others |= (worker.offsets[chunk] ^ first) & truth_of(lanes, chunk);
    return any(others) || (first | worker.size) % 4 ? -1 : i64(first / 4);
}

template <typename Visit>
INLINE void for_bytes(const Wave& wave, u64 lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1) {
        const u32 lane = __builtin_ctzll(lanes), start = reinterpret_cast<const u32*>(wave.worker->offsets)[lane];
        for (u32 at = 0; at < wave.worker->size; ++at) {
            const u32 row = (start + at) / 4 * (wave.last + 1);
            visit(lane, at, Loaded::byte(wave.scratch + row, lane, start + at),
                  Loaded::byte(wave.scratch_marks + row, lane, start + at), wave.scratch_loads[(start + at) / 4]);
        }
    }
}

// The lanes that it does not load must be zero already.
inline void load(Wave& wave, u64 lanes, Loaded& loaded) {
    const i64 first = common_word(wave, lanes);
    if (first < 0)
        return for_bytes(wave, lanes, [&](u32 lane, u32 at, u8 data, u8 marks, u64 loads) {
            Loaded::byte(loaded.slots[at / 4]->data, lane, at) = data, loaded.spilled[at / 4] |= loads;
            if (marks) loaded.mark(), Loaded::byte(loaded.slots[at / 4]->marks, lane, at) = marks;
        });
    memcpy(loaded.spilled, wave.scratch_loads + first, loaded.count * sizeof(u64));
    for (u32 word = 0, row = first * (wave.last + 1); word < loaded.count; ++word)
        for (u32 chunk = 0; chunk <= wave.last; ++chunk, ++row) {
            const Words on = truth_of(lanes, chunk), marks = wave.scratch_marks[row] & on;
            loaded.slots[word]->data[chunk] |= wave.scratch[row] & on;
            if (any(marks)) loaded.mark(), loaded.slots[word]->marks[chunk] |= marks;
        }
}

inline void store(Wave& wave, u64 lanes, const Slot* const* words) {
    const i64 first = common_word(wave, lanes);
    if (first < 0)
        return for_bytes(wave, lanes, [&](u32 lane, u32 at, u8& data, u8& marks, u64& loads) {
            loads |= words[at / 4]->trail[0];
            data = words[at / 4]->lane(lane) >> at % 4 * 8, marks = words[at / 4]->marks_of(lane) >> at % 4 * 8;
        });
    for (u32 word = 0, row = first * (wave.last + 1); word < wave.worker->size / 4; ++word) {
        u64& loads = wave.scratch_loads[first + word];
        loads = words[word]->trail[0] | (lanes == wave.every ? 0 : loads);
        for (u32 chunk = 0; chunk <= wave.last; ++chunk, ++row) {
            const Words on = truth_of(lanes, chunk);
            wave.scratch[row] = on ? words[word]->at(chunk) : wave.scratch[row];
            wave.scratch_marks[row] = on ? words[word]->marks_at(chunk) : wave.scratch_marks[row];
        }
    }
}

}  // namespace scratch
