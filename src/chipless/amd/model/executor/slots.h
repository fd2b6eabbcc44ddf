// A 32-bit value of one wave: a register, a temporary or a constant. slots.py has the same layout.
#pragma once
#include <stdint.h>

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i32 = int32_t;
using i64 = int64_t;

#define INLINE [[gnu::always_inline]] inline
// For what is seldom needed. It saves the registers that it uses, so that its callers need not.
#define RARE [[gnu::noinline, gnu::cold, clang::preserve_most]] inline

// Lanes are worked on eight at a time. A truth value has all of its bits alike.
constexpr u32 CHUNK = 8, MOST_CHUNKS = 8;
template <typename T>
using Chunk = T __attribute__((vector_size(CHUNK * sizeof(T))));
using Words = Chunk<u32>;
using Flags = bool __attribute__((ext_vector_type(CHUNK)));

template <typename To, typename From>
INLINE Chunk<To> as(From chunk) { return __builtin_bit_cast(Chunk<To>, chunk); }

template <typename To, typename From>
INLINE Chunk<To> to(From chunk) { return __builtin_convertvector(chunk, Chunk<To>); }

template <typename T>
INLINE Chunk<T> all(T value) { return Chunk<T>{value, value, value, value, value, value, value, value}; }

INLINE bool any(Words words) { return __builtin_reduce_or(words); }

// Between eight truth values and the bits of a byte.
template <typename Truth>
INLINE u64 bits_of(Truth truth) { return __builtin_bit_cast(u8, __builtin_convertvector(as<i32>(truth) < 0, Flags)); }

INLINE Words truth_of(u64 lanes, u32 chunk) {
    return as<u32>((all(u32(lanes >> chunk * CHUNK)) & Words{1, 2, 4, 8, 16, 32, 64, 128}) != 0);
}

// Zeroed memory is unset. The state of several slots together is the AND of theirs.
enum State : u8 { UNSET = 0, MARKED = 1, DEFINED = 3 };

// Which loads from LDS a value derives from, and which of those have come through another lane, as in provenance.py.
// Each has a bit, except that the last bit is for all that are left, and so never counts as mixed.
using Trail = u64 __attribute__((vector_size(16)));
constexpr u64 OTHER_LOADS = u64(1) << 63;
// In place of a load: any that may have raced. That does no harm if its wave never uses the value.
constexpr u64 RACED = u64(1) << 62;
INLINE u64 unmixed(Trail trail) { return trail[0] & ~trail[1]; }

struct Slot {
    u8 state;
    u8 last;      // Its last chunk. That is 0 if all lanes are alike, and then the first stands for every one.
    u8 counter;   // With `ticket`, the load that last wrote it.
    u32 ticket;
    u32 made;     // See made.h.
    Trail trail;
    Words data[MOST_CHUNKS];
    Words marks[MOST_CHUNKS];  // The undefined bits, while it is MARKED.

    INLINE Words at(u32 chunk) const { return data[chunk & last]; }
    INLINE Words marks_at(u32 chunk) const { return state == MARKED ? marks[chunk & last] : all(state ? 0 : ~0u); }
    INLINE u32 lane(u32 index) const { return reinterpret_cast<const u32*>(data)[last ? index : 0]; }

    u32 marks_of(u32 index) const {
        return state == MARKED ? reinterpret_cast<const u32*>(marks)[last ? index : 0] : state ? 0 : ~0u;
    }

    INLINE bool has_raced() const { return trail[0] & RACED; }
    INLINE bool can_steer() const { return state == DEFINED && !last && !has_raced(); }

    INLINE bool is_defined_in(u64 lanes, u32 bits = ~0u) const { return state == DEFINED || !has_marks_in(lanes, bits); }

    RARE bool has_marks_in(u64 lanes, u32 bits) const {
        Words found = {};
        for (u32 chunk = 0; chunk < MOST_CHUNKS; ++chunk) found |= marks_at(chunk) & truth_of(lanes, chunk);
        return any(found & bits);
    }

    INLINE void fill(u32 word, u32 undefined = 0, Trail from = {}) {
        data[0] = all(word), last = 0, trail = from, state = undefined ? MARKED : DEFINED;
        if (undefined) marks[0] = all(undefined);
    }

    // The lanes in which this truth value holds.
    INLINE u64 lanes(u64 every) const {
        if (!last) return data[0][0] ? every : 0;
        const auto half = [](const Words* words) {
            return bits_of(words[0]) | bits_of(words[1]) << 8 | bits_of(words[2]) << 16 | bits_of(words[3]) << 24;
        };
        return half(data) | (last > 3 ? half(data + 4) << 32 : 0);
    }

    INLINE void copy(const Slot& other) {
        const u8 chunks = other.last, theirs = other.state;
        const auto move = [=](Words* to, const Words* from) {
            to[0] = from[0];
            if (chunks) to[1] = from[1], to[2] = from[2], to[3] = from[3];
            if (chunks > 3) to[4] = from[4], to[5] = from[5], to[6] = from[6], to[7] = from[7];
        };
        move(data, other.data);
        if (theirs == MARKED) [[unlikely]] move(marks, other.marks);
        last = chunks, state = theirs, trail = other.trail;
    }
};
static_assert(sizeof(Slot) == 544, "slots.py has its size");

// Where a wave keeps what is not a general register.
enum Place : u32 {
    EXEC_LO, EXEC_HI, ACTIVE, LOADED, GROUP, GROUP_X, GROUP_Y, GROUP_Z,
    PLACES = 1456
};
constexpr u32 INPUTS = 8, MOST_TEMPORARIES = 1 << 15;  // Inputs depend only on the wave's number in its workgroup.
