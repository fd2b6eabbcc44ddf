// Checks a store or an atomic, and carries it out.
#pragma once
#include "../atomics.h"
#include "access.h"

namespace stores {

// Whether the lanes of a store may have derived their values from what they read at these bytes.
INLINE bool may_update(const Access& access, const Target& target, const Slot* const* words, const Line& line,
                       u64 bytes) {
    u64 loads = 0;
    for (u32 word = 0; 4 * word < access.worker.size; ++word) loads |= unmixed(words[word]->trail);
    return bytes & line.read && (target.memory || loads & line.loads);
}

// Lane by lane, for a store of undefined bits or one whose bytes others write too. Two stores of one value do no harm,
// unless each is an update of what was there.
[[gnu::noinline]] inline const char* store_with_care(const Access& access, Target target, const Slot* const* words) {
    const char* doubt = nullptr;
    const u32 size = access.worker.size;
    u32 values[4] = {}, marks[4] = {}, start = ~0u, repeats = 0;
    for_lanes(target.lanes, [&](u32 lane) {
        u32 difference = start ^ access.offset(lane);
        for (u32 word = 0; 4 * word < size; ++word) {
            difference |= values[word] ^ words[word]->lane(lane), values[word] = words[word]->lane(lane);
            difference |= marks[word] ^ words[word]->marks_of(lane), marks[word] = words[word]->marks_of(lane);
        }
        // A third lane that does just what the last two did can show nothing new.
        if ((repeats = difference ? 0 : repeats + 1) > 1) return;
        start = access.offset(lane);
        u8* const data = access.data(target);
        for_lines(start, size, [&](u32 number, u64 mask) {
            Line& line = access.line(target, number);
            const History::Clash clash = access.clash(target, line, mask);
            u64 changed = 0, undefined = 0;
            for_lanes(mask, [&](u32 byte) {
                const u32 at = number * LINE + byte, from = at - start;
                changed |= u64(data[at] != reinterpret_cast<u8*>(values)[from]) << byte;
                undefined |= u64(reinterpret_cast<u8*>(marks)[from] != 0) << byte;
            });
            if (undefined && target.memory) doubt = "an undefined output";
            if (clash.always || clash.if_changed & (changed | undefined | line.undefined))
                doubt = "a store that may race";
            if (may_update(access, target, words, line, clash.if_changed))
                doubt = "stores of one value that may be updates";
            access.write(target, line, mask), line.undefined |= undefined;
        });
        memcpy(data + start, values, size);
    });
    return doubt;
}

// To LDS or one array. False if the wave cannot go on.
template <u32 CHUNKS>
INLINE bool store_to(const Access& access, const Target target, const u32 size, const Slot* const* words) {
    Wave& wave = access.wave;
    Worker& worker = access.worker;
    const Pattern& pattern = access.pattern<CHUNKS>(target);
    const u32 origin = access.origin(target), pieces = pattern.count;
    if (!access.is_in_bounds(target, pattern)) return wave.give_up("a store past its array");
    if (!access.may_write(target, origin + pattern.lowest)) return false;
    access.act(!target.memory, true);
    u64 doubts = pattern.overlaps && worker.launch->is_checked;
    for (u32 word = 0; 4 * word < size; ++word)
        doubts |= !words[word]->is_defined_in(target.lanes, ~0u >> (size < 4 ? 32 - 8 * size : 0));
    if (target.memory) worker.touched.reserve(pieces), __builtin_prefetch(target.memory->data + origin + AHEAD, 1);
    const u32 known = worker.touched.count();
    Line* lines[2 * MOST_LANES];
    for (u32 piece = 0; piece < pieces; ++piece) lines[piece] = &access.line(target, origin / LINE + pattern.pieces[piece].line);
    const bool are_new = target.memory && worker.touched.count() - known == pieces;
    for (u32 piece = 0; !are_new && piece < pieces; ++piece) {
        const History::Clash clash = access.clash(target, *lines[piece], pattern.pieces[piece].mask);
        doubts |= clash.always | clash.if_changed;
    }
    if (doubts) [[unlikely]] {
        const char* const doubt = store_with_care(Access(access.code, wave), target, words);
        return doubt ? bool(wave.give_up(doubt)) : true;
    }
    if (are_new) {
        access.write_first(target, lines, pattern);
    } else {
        for (u32 piece = 0; piece < pieces; ++piece) access.write(target, *lines[piece], pattern.pieces[piece].mask);
    }
    BY_SIZE(scatter, size, access.data(target) + origin, pattern, words)
    return true;
}

// False if one of them may have raced.
INLINE bool take_words(Code code, Wave& wave, u32 count, const Slot** words) {
    u64 loads = wave.misled;
    for (u32 word = 0; word < count; ++word) words[word] = &wave.slot(code[word]), loads |= words[word]->trail[0];
    return loads & RACED && wave.worker->target_count ? bool(wave.give_up("a load that may race")) : true;
}

template <u32 CHUNKS>
[[gnu::noinline]] Code store(Code code, Wave& wave) {
    const Access access(code, wave);
    Worker& worker = access.worker;
    const u32 size = worker.size, count = (size + 3) / 4;
    const Slot* words[4];
    if (!access.has_copies(code) || !take_words(code + 1, wave, count, words)) return nullptr;
    for (u32 at = 0; at < worker.target_count; ++at) {
        const Target target = worker.targets[at];
        if (target.kind != Target::SCRATCH) {
            if (!store_to<CHUNKS>(access, target, size, words)) return nullptr;
        } else if (access.is_in_bounds(target)) {
            scratch::store(wave, target.lanes, words);
        } else {
            return wave.give_up("a store past its array");
        }
    }
    return access.finish(code + 1 + count);
}

// The same, quickly, for a word in each lane that all go to LDS or to one array.
template <u32 CHUNKS, bool IN_LDS>
Code store_word(Code code, Wave& wave) {
    const Access access(code, wave);
    const Target target = access.sole_target<IN_LDS>();
    if (!target.lanes || (!IN_LDS && !peek(target.memory->is_private))) [[unlikely]]
        [[clang::musttail]] return store<CHUNKS>(code, wave);
    const Slot* word;
    if (!take_words(code + 1, wave, 1, &word) || !store_to<CHUNKS>(access, target, 4, &word)) return nullptr;
    access.join_queues(IN_LDS);
    return code + 2;
}

// An atomic that gives nothing back, and so orders nothing. In global memory the workgroups must then run in order, so
// that a sum of floats is the same each time.
template <u32 CHUNKS>
Code update(Code code, Wave& wave) {
    const Access access(code, wave);
    Worker& worker = access.worker;
    const u32 size = worker.size;
    if (!access.has_copies(code)) return nullptr;
    const Slot &low = wave.slot(code[1]), &high = wave.slot(code[size / 4]);
    for (u32 at = 0; at < worker.target_count; ++at) {
        const Target& target = worker.targets[at];
        bool safe =
            target.kind != Target::SCRATCH && access.is_in_bounds(target) && !(target.memory && access.how.is_narrow);
        safe = safe && low.is_defined_in(target.lanes) && high.is_defined_in(target.lanes);
        safe = safe && !wave.misled && !low.has_raced() && !high.has_raced();
        if (!safe) return wave.give_up("an odd atomic");
        if (target.memory && peek(worker.launch->is_shared)) return wave.status = NEEDS_ORDER, nullptr;
        if (target.memory) target.memory->has_atomics = worker.launch->is_in_order = true;
        const Pattern& pattern = access.pattern<CHUNKS>(target);
        const u32 origin = access.origin(target);
        if (!access.may_write(target, origin + pattern.lowest)) return nullptr;
        access.act(!target.memory, false, true);
        for (u32 piece = 0; piece < pattern.count; ++piece) {
            const auto& [mask, number] = pattern.pieces[piece];
            Line& line = access.line(target, origin / LINE + number);
            safe &= !access.clash(target, line, mask).always && !(line.undefined & mask);
            access.write(target, line, mask);
        }
        for_lanes(target.lanes, [&](u32 lane) {
            u8* const place = access.data(target) + access.offset(lane);
            const u64 given = low.lane(lane) | u64(high.lane(lane)) << 32;
            u64 value = 0;
            memcpy(&value, place, size == 4 ? 4 : 8);
            value = size == 4 ? updated<u32, i32, float>(access.how.action, value, given, 0)
                              : updated<u64, i64, double>(access.how.action, value, given, 0);
            memcpy(place, &value, size == 4 ? 4 : 8);
            safe &= access.offset(lane) % size == 0;
        });
        if (!safe) return wave.give_up("an atomic that may race");
    }
    return access.finish(code + 1 + size / 4);
}

#define STORE_STEPS(LANES)                                                                                     \
    {"store " #LANES, store<LANES / CHUNK>}, {"store word " #LANES, store_word<LANES / CHUNK, false>},         \
    {"store lds " #LANES, store<LANES / CHUNK>}, {"store word lds " #LANES, store_word<LANES / CHUNK, true>},  \
    {"update " #LANES, update<LANES / CHUNK>}, {"update lds " #LANES, update<LANES / CHUNK>}

constexpr NamedStep STEPS[] = {STORE_STEPS(32), STORE_STEPS(64), {}};

}  // namespace stores
