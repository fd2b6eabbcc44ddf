// The steps that move values between lanes. Each reads all its sources before it writes.
#pragma once
#include "wave.h"

namespace across_lanes {

inline Code ballot(Code code, Wave& wave) {
    const Slot& bit = wave.slot(code[2]);
    const u64 lanes = bit.lanes(wave.every);
    const Trail trail = bit.trail;
    u64 marks = 0;
#pragma nounroll
    for (u32 chunk = 0; bit.state != DEFINED && chunk <= wave.last; ++chunk)
        marks |= bits_of(bit.marks_at(chunk) != 0) << chunk * CHUNK;
    wave.result(code[1]).fill(lanes >> 32, marks >> 32, trail), wave.result(code[0]).fill(lanes, marks, trail);
    CONTINUE_AT(code + 3);
}

INLINE void spread(Slot& truth, u64 lanes, u64 marks, Trail trail, const Wave& wave) {
    if (!marks && (!lanes || lanes == wave.every)) return truth.fill(lanes ? ~0u : 0, 0, trail);
    for (u32 chunk = 0; chunk <= wave.last; ++chunk) truth.data[chunk] = truth_of(lanes, chunk);
    for (u32 chunk = 0; marks && chunk <= wave.last; ++chunk) truth.marks[chunk] = truth_of(marks, chunk);
    truth.last = wave.last, truth.state = marks ? MARKED : DEFINED, truth.trail = trail;
}

inline Code own_bit(Code code, Wave& wave) {
    const Slot &low = wave.slot(code[1]), &high = wave.slot(code[2]);
    const u64 lanes = low.lane(0) | u64(high.lane(0)) << 32, marks = low.marks_of(0) | u64(high.marks_of(0)) << 32;
    spread(wave.slot(code[0]), lanes, marks, low.trail | high.trail, wave);
    return code + 3;
}

inline Code from_lane(Code code, Wave& wave) {
    const Slot &value = wave.slot(code[1]), &index = wave.slot(code[2]);
    const u32 last = index.last, highest = value.last ? wave.last * CHUNK + CHUNK - 1 : 0;
    const auto gather = [&](const Words* from, u32 chunk) {
        const u32* const lanes = reinterpret_cast<const u32*>(from);
        const Words which = index.data[chunk] & highest;
        Words found;
        for (u32 lane = 0; lane < CHUNK; ++lane) found[lane] = lanes[which[lane]];
        return found;
    };
    Slot moved;
    Words marked = {};
    for (u32 chunk = 0; chunk <= last; ++chunk) moved.data[chunk] = gather(value.data, chunk);
    for (u32 chunk = 0; (value.state & index.state) != DEFINED && chunk <= last; ++chunk) {
        const Words own = value.state == MARKED ? gather(value.marks, chunk) : value.marks_at(0);
        marked |= moved.marks[chunk] = own | as<u32>(index.marks_at(chunk) != 0);
    }
    const u64 loads = value.trail[0] | index.trail[0];
    moved.last = last, moved.state = any(marked) ? MARKED : DEFINED, moved.trail = Trail{loads, loads & ~OTHER_LOADS};
    wave.slot(code[0]).copy(moved);
    return code + 3;
}

inline Code first_active(Code code, Wave& wave) {
    const Slot& value = wave.slot(code[1]);
    const u32 lane = wave.exec ? __builtin_ctzll(wave.exec) : 0;
    wave.slot(code[0]).fill(value.lane(lane), value.marks_of(lane), value.trail);
    return code + 2;
}

// The same value, but undefined in the lanes where a truth value holds.
inline Code misread(Code code, Wave& wave) {
    const Slot &value = wave.slot(code[1]), &wrong = wave.slot(code[2]);
    Slot marked;
    Words found = {};
    for (u32 chunk = 0; chunk <= wave.last; ++chunk) {
        marked.data[chunk] = value.at(chunk);
        found |= marked.marks[chunk] = value.marks_at(chunk) | wrong.at(chunk) | wrong.marks_at(chunk);
    }
    marked.last = wave.last, marked.state = any(found) ? MARKED : DEFINED, marked.trail = value.trail;
    wave.slot(code[0]).copy(marked);
    return code + 3;
}

constexpr NamedStep STEPS[] = {
    {"ballot", ballot}, {"own_bit", own_bit}, {"from_lane", from_lane}, {"first_active", first_active},
    {"misread", misread}, {},
};

}  // namespace across_lanes
