// Makes a step of a function on lanes. A value of 64 bits is two slots, and a narrower one is zero-extended.
#pragma once
#include "wave.h"

template <typename T>
struct Source {
    static constexpr u32 SLOTS = 1;
    const Slot& slot;
    const u32 last;

    INLINE Source(Code& code, Wave& wave) : slot(wave.slot(*code++)), last(slot.last) {}
    INLINE u8 state() const { return slot.state; }
    INLINE Trail trail() const { return slot.trail; }
    INLINE Chunk<T> at(u32 chunk) const { return as<T>(slot.data[chunk & last]); }
    INLINE Words marks(u32 chunk) const { return slot.marks_at(chunk); }
};

template <typename T>
    requires(sizeof(T) == 8)
struct Source<T> {
    static constexpr u32 SLOTS = 2;
    const Source<u32> low, high;
    const u32 last;

    INLINE static Chunk<u64> joined(Words low, Words high) {
        return as<u64>(__builtin_shufflevector(low, high, 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    }
    INLINE Source(Code& code, Wave& wave) : low(code, wave), high(code, wave), last(low.last | high.last) {}
    INLINE u8 state() const { return low.state() & high.state(); }
    INLINE Trail trail() const { return low.trail() | high.trail(); }
    INLINE Chunk<T> at(u32 chunk) const { return as<T>(joined(low.at(chunk), high.at(chunk))); }
    INLINE u64 lane(u32 index) const { return low.slot.lane(index) | u64(high.slot.lane(index)) << 32; }
    INLINE Chunk<u64> marks(u32 chunk) const { return joined(low.marks(chunk), high.marks(chunk)); }
};

template <typename T>
struct Result {
    static constexpr u32 SLOTS = sizeof(T) / 4;
    Slot* slots[SLOTS];

    INLINE Result(Code& code, Wave& wave) {
        for (Slot*& slot : slots) slot = &wave.result(*code++);
    }

    template <typename Value>
    INLINE void put(Words (Slot::*part)[MOST_CHUNKS], u32 chunk, Value value) const {
        if constexpr (SLOTS == 2) {
            (slots[0]->*part)[chunk] = to<u32>(as<u64>(value));
            (slots[1]->*part)[chunk] = to<u32>(as<u64>(value) >> 32);
        } else if constexpr (sizeof value == sizeof(Words)) {
            (slots[0]->*part)[chunk] = as<u32>(value);
        } else {
            (slots[0]->*part)[chunk] = to<u32>(value);  // A comparison of 64 bits.
        }
    }
};

// A rule gives the undefined bits of a result, as definedness.py does. By this one, any in a source spoil it all.
template <u32 BITS>
struct Spoils {
    static constexpr u32 SPOILED = BITS;
};
constexpr Spoils<~0u> WHOLE;
constexpr Spoils<0xFFFF> HALF;

RARE u8 spoil(Code code, Wave& wave, u32 results, u32 sources, u32 last, u32 bits) {
    Words found = {};
    for (u32 chunk = last + 1; chunk--;) {
        Words marks = {};
        for (u32 source = 0; source < sources; ++source) marks |= wave.slot(code[results + source]).marks_at(chunk);
        found |= marks = as<u32>(marks != 0) & bits;
        for (u32 result = 0; result < results; ++result) wave.slot(code[result]).marks[chunk] = marks;
    }
    return any(found) ? MARKED : DEFINED;
}

// A result may be one of the sources. So the first chunk, which may stand for all, is written last.
template <typename Visit>
INLINE void for_chunks(const Wave& wave, bool lanes_differ, Visit visit) {
    if (lanes_differ) {
        u64 chunk = wave.last;
#pragma nounroll
        do visit(chunk);
        while (--chunk);
    }
    visit(0);
}

template <auto function, auto rule, typename R, typename... A>
Code lanewise(Code code, Wave& wave) {
    struct Call {
        INLINE static u8 mark(Result<R> result, Source<A>... sources) {
            bool found = false;
            if constexpr (!requires { rule.SPOILED; })
                for (u32 chunk = (sources.last | ...) + 1; chunk--;) {
                    const auto marks = rule(chunk, sources...);
                    result.put(&Slot::marks, chunk, marks), found |= __builtin_reduce_or(marks) != 0;
                }
            return found ? MARKED : DEFINED;
        }

        RARE static u8 mark(Code code, Wave& wave) {
            struct Marking {
                u8 state;
                INLINE Marking(Result<R> result, Source<A>... sources) : state(mark(result, sources...)) {}
            };
            return Marking{Result<R>(code, wave), Source<A>(code, wave)...}.state;
        }

        INLINE Call(Code start, Wave& wave, Result<R> result, Source<A>... sources) {
            const u32 last = (sources.last | ...);
            u8 state = (sources.state() & ...);
            if (state != DEFINED) [[unlikely]] {
                if constexpr (requires { rule.SPOILED; }) {
                    state = spoil(start, wave, result.SLOTS, (sources.SLOTS + ...), last, rule.SPOILED);
                } else {
                    state = mark(start, wave);
                }
            }
            const Trail trail = (sources.trail() | ...);
            for_chunks(wave, last, [&](u32 chunk) __attribute__((always_inline)) {
                result.put(&Slot::data, chunk, function(sources.at(chunk)...));
            });
            for (Slot* slot : result.slots) slot->state = state, slot->last = last, slot->trail = trail;
        }
    };
    const Code start = code;
    Call{start, wave, Result<R>(code, wave), Source<A>(code, wave)...};
    CONTINUE_AT(code);
}

// For what has no vector form.
template <typename R, typename Function, typename... Chunks>
INLINE Chunk<R> by_lane(Function function, Chunks... chunks) {
    Chunk<R> result;
#pragma nounroll
    for (u32 lane = 0; lane < CHUNK; ++lane) result[lane] = function(chunks[lane]...);
    return result;
}
