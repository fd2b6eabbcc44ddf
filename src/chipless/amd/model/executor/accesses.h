// The second step of an access: its checks, and the move itself.
#pragma once
#include "../atomics.h"
#include "aiming.h"
#include "made.h"
#include "scratch.h"

namespace accesses {

// The first operand of each step. recorder.py has the same fields.
struct How {
    u8 in_lds, elsewhere;  // The counters that it joins, if it reaches LDS and if it does not.
    bool is_flat, is_copy, is_coherent, is_narrow;
    u8 action, unused;
};

// A load that a wave repeats may be a spin, so it counts as so many idle instructions.
constexpr u64 COST_OF_A_LOOK = 1 << 9, COST_OF_A_COHERENT_LOOK = 1 << 14;

template <typename Visit>
INLINE void for_lanes(u64 lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1) visit(u32(__builtin_ctzll(lanes)));
}

struct Access {
    Wave& wave;
    Worker& worker;
    History& history;
    const Code code;
    const How how;

    INLINE Access(Code code, Wave& wave)
        : wave(wave), worker(*wave.worker), history(worker.history), code(code), how(__builtin_bit_cast(How, code[0])) {}

    INLINE u32 offset(u32 lane) const { return reinterpret_cast<const u32*>(worker.offsets)[lane]; }
    INLINE u32 origin(const Target& target) const { return offset(__builtin_ctzll(target.lanes)) & -LINE; }
    INLINE u8* data(const Target& target) const { return target.memory ? target.memory->data : worker.lds; }

    template <u32 CHUNKS>
    INLINE const Pattern& pattern(const Target& target) const {
        return worker.patterns.find<CHUNKS>(code, worker.offsets, origin(target), target.lanes, worker.size);
    }

    INLINE Line& line(const Target& target, u32 number) const {
        if (!target.memory) return worker.lds_lines[number];
        const u32 known = worker.touched.count();
        GlobalLine& found = worker.touched.find(*target.memory, number);
        if (worker.touched.count() != known) worker.idle = 0;
        return found;
    }

    INLINE void act(bool in_lds, bool stores, bool is_atomic = false) const {
        // A copy to global memory takes no ticket among the stores, and is covered along with the earlier ones.
        const bool is_copy_out = how.is_copy && !in_lds, has_stores = wave.done[STORES] != wave.issued[STORES];
        const bool is_awaited = stores && worker.launch->stores_need_wait && (has_stores || !is_copy_out);
        const u8 counter = in_lds ? how.in_lds : is_awaited ? STORES : PROGRAM;
        history.wave = &wave, history.actor = {u8(wave.number), counter, in_lds && how.is_copy, is_atomic};
        history.ticket = wave.issued[counter] + !(is_copy_out && is_awaited);
    }

    // Says whether lanes from one offset to another stay inside the array that the build has told of.
    INLINE bool is_in_bounds(const Target& target, i32 lowest, i32 highest) const {
        const Bounds bounds = worker.bounds;
        if (!bounds.stop || bounds.kind != target.kind) return true;
        const u32 slack = bounds.may_be_merged && worker.size > 4 ? worker.size - 4 : 0;
        return lowest >= i32(bounds.start - slack) && highest <= i32(bounds.stop + slack - worker.size);
    }

    INLINE bool is_in_bounds(const Target& target, const Pattern& pattern) const {
        return is_in_bounds(target, origin(target) + pattern.lowest, origin(target) + pattern.highest);
    }

    bool is_in_bounds(const Target& target) const {
        bool inside = true;
        for_lanes(worker.bounds.stop ? target.lanes : 0, [&](u32 lane) {
            inside &= is_in_bounds(target, offset(lane), offset(lane));
        });
        return inside;
    }

    // A flat access is on both queues, though its data passes through only one.
    INLINE Code finish(Code next) const {
        if (!how.is_flat) return wave.queues |= 1 << (how.elsewhere ? how.elsewhere : how.in_lds), next;
        u32 kinds = 0;
        for (u32 at = 0; at < worker.target_count; ++at) kinds |= worker.targets[at].kind == Target::LDS ? 1 : 2;
        if (kinds == 3) return wave.give_up("a flat access to LDS and another memory at once");
        wave.queues |= 1 << (kinds == 1 ? how.in_lds : how.elsewhere), ++wave.issued[kinds == 1 ? how.elsewhere : how.in_lds];
        return next;
    }

    INLINE void note_look(u32 offset) const {
        const u64 look = (u64(worker.site + (worker.group << 20)) << 32 | offset) + (how.is_coherent ? 0 : u64(wave.passed) << 24);
        u64& last = wave.last_loads[worker.site / 8 % LOADS_REMEMBERED];
        worker.idle += look != last ? 0 : how.is_coherent ? COST_OF_A_COHERENT_LOOK : COST_OF_A_LOOK, last = look;
    }

    // Gives the bytes that are undefined.
    INLINE u64 read(const Target& target, Mode mode, u32 number, u64 mask, bool& safe) const {
        if (mode != WRITTEN) {
            if (mode == READ_SO_FAR && target.memory->note_read(number, mask, worker.site, worker.launch->is_shared)) worker.idle = 0;
            return target.memory->undefined ? target.memory->undefined[number] & mask : 0;
        }
        Line& found = line(target, number);
        safe &= history.read(found, mask), found.loads |= worker.load;
        if (target.memory) {
            GlobalLine& global = static_cast<GlobalLine&>(found);
            global.reader = worker.site < global.reader ? worker.site : global.reader;
            global.plain |= how.is_coherent ? 0 : mask;
        }
        return found.undefined & mask;
    }

    bool is_undefined(const Target& target, Mode mode, u32 at) const {
        return (mode == WRITTEN ? line(target, at / LINE).undefined : target.memory->undefined[at / LINE]) >> at % LINE & 1;
    }

    INLINE void write(const Target& target, Line& found, u64 mask) const {
        history.write(found, mask);
        if (target.memory || worker.group == worker.launch->mapped_group) history.sign(found, mask, worker.site);
        if (!target.memory) return;
        GlobalLine& global = static_cast<GlobalLine&>(found);
        (history.actor.is_atomic ? global.updated : global.written) |= mask;
        global.plain |= history.actor.is_atomic || how.is_coherent ? 0 : mask;
    }

    // Null if a write must first ask for copies of its regions.
    INLINE Code has_copies(Code operands) const {
        for (u32 at = 0; at < worker.target_count; ++at)
            if (const Memory* memory = worker.targets[at].memory; memory && !peek(memory->is_private))
                return worker.report.address = memory->number, wave.ask(NEEDS_COPY, operands);
        return operands;
    }

    INLINE bool may_write(const Target& target, u32 lowest) const {
        if (!target.memory) return true;
        if (lowest < target.memory->writable_from) return wave.give_up("a write to constant data");
        if (target.memory->enter(WRITTEN) == WRITTEN) return true;
        wave.status = WRITTEN_AFTER_ALL, worker.report.address = target.memory->number;
        return false;
    }
};

// Byte by byte, for a load that reaches several memories, or bytes that are undefined.
[[gnu::noinline]] inline void load_with_care(const Access& access, Target target, Mode mode, bool marks, Loaded& loaded) {
    if (marks) loaded.mark();
    for_lanes(target.lanes, [&](u32 lane) {
        for (u32 byte = 0, from = access.offset(lane); byte < access.worker.size; ++byte, ++from) {
            Loaded::byte(loaded.slots[byte / 4]->data, lane, byte) = access.data(target)[from];
            if (marks && access.is_undefined(target, mode, from)) Loaded::byte(loaded.slots[byte / 4]->marks, lane, byte) = 0xFF;
        }
    });
}

template <u32 CHUNKS>
INLINE bool load_from(const Access& access, const Target target, bool is_alone, Loaded& loaded) {
    const Pattern& pattern = access.pattern<CHUNKS>(target);
    if (!access.is_in_bounds(target, pattern)) return false;
    const u32 origin = access.origin(target);
    const Mode mode = target.memory ? target.memory->enter(READ_SO_FAR) : WRITTEN;
    if (mode == WRITTEN) access.act(!target.memory, false);
    if (mode != CONSTANT) access.note_look(origin + pattern.lowest);
    bool safe = true;
    u64 undefined = 0;
    for (auto *piece = pattern.pieces, *end = piece + pattern.count; piece < end; ++piece)
        undefined |= access.read(target, mode, origin / LINE + piece->line, piece->mask, safe);
    loaded.loads |= (target.memory ? 0 : access.worker.load) | (safe ? 0 : RACED);
    if (is_alone) {
        BY_SIZE(gather, access.worker.size, access.data(target) + origin, pattern, loaded.slots)
        for (u32 word = 0; target.lanes != EVERY<CHUNKS> && word < loaded.count; ++word)
            for (u32 chunk = 0; chunk < CHUNKS; ++chunk) loaded.slots[word]->data[chunk] &= truth_of(target.lanes, chunk);
    }
    if (undefined || !is_alone) [[unlikely]] load_with_care(access, target, mode, undefined, loaded);
    return true;
}

// Lanes that are off get 0.
template <u32 CHUNKS, bool IN_LDS>
Code load(Code code, Wave& wave) {
    const Access access(code, wave);
    Worker& worker = access.worker;
    const u32 count = (worker.size + 3) / 4;
    Loaded loaded;
    loaded.count = count;
    for (u32 word = 0; word < count; ++word) loaded.slots[word] = &wave.slot(code[1 + word]);
    const bool is_alone = worker.target_count == 1 && (IN_LDS || worker.targets[0].kind != Target::SCRATCH);
    for (u32 word = 0; !is_alone && word < count; ++word) memset(loaded.slots[word]->data, 0, CHUNKS * sizeof(Words));
    for (u32 at = 0; at < worker.target_count; ++at) {
        const Target target = IN_LDS ? Target{Target::LDS, nullptr, worker.targets[0].lanes} : worker.targets[at];
        const bool is_scratch = target.kind == Target::SCRATCH;
        if (is_scratch ? !access.is_in_bounds(target) : !load_from<CHUNKS>(access, target, is_alone, loaded))
            return wave.give_up("a load past its array");
        if (is_scratch) scratch::load(wave, target.lanes, loaded), loaded.loads |= wave.spilled;
    }
    if (IN_LDS && worker.past_lds) [[unlikely]] {
        loaded.mark();
        for (u32 at = 0; at < count * CHUNKS; ++at)
            loaded.slots[at / CHUNKS]->marks[at % CHUNKS] |= truth_of(worker.past_lds, at % CHUNKS);
    }
    for (u32 word = 0; word < count; ++word) {
        Slot& slot = *loaded.slots[word];
        slot.last = CHUNKS - 1, slot.state = loaded.is_marked ? MARKED : DEFINED, slot.trail = Trail{loaded.loads};
    }
    return access.finish(code + 1 + count);
}

// The compiler widens these. What they read past the end is undefined.
inline Code load_scalar(Code code, Wave& wave) {
    const Access access(code, wave);
    const u32 size = code[1], count = (size + 3) / 4;
    const Code sources = code + 2 + count;
    u64 address = 0;
    for (u32 word = 0; word < 4; ++word) {
        const Slot& part = wave.slot(sources[word]);
        if (!part.can_steer()) return wave.give_up("an undefined address");
        address += u64(part.lane(0)) << word % 2 * 32;
    }
    if (address % (size < 4 ? size : 4)) return wave.give_up("a misaligned scalar load");
    const Mapping* const mapping = aiming::mapping_of(address, code, wave);
    if (!mapping) return nullptr;
    const Target target = access.worker.targets[0] = {Target::GLOBAL, mapping->memory};
    const u32 start = address - mapping->address, left = target.memory->size - start, present = left < size ? left : size;
    const Mode mode = target.memory->enter(READ_SO_FAR);
    access.worker.target_count = 1;
    if (mode == WRITTEN) access.act(false, false);
    if (mode != CONSTANT) access.note_look(start);
    bool safe = true;
    u64 undefined = present < size ? ~u64(0) << present : 0;
    for_lines(start, present, [&](u32 line, u64 mask) __attribute__((always_inline)) {
        const u64 found = access.read(target, mode, line, mask, safe);
        undefined |= line == start / LINE ? found >> start % LINE : found << (LINE - start % LINE);
    });
    const u8* data = target.memory->data + start;
    u8 padded[LINE];
    if (present != 4 * count) [[unlikely]] data = static_cast<u8*>(memcpy(memset(padded, 0, LINE), data, present));
    if (present < size && size < LINE) undefined &= (u64(1) << size) - 1;
#pragma nounroll
    for (u32 word = 0; word < count; ++word, undefined >>= 4) {
        u32 value;
        memcpy(&value, data + 4 * word, 4);
        const u32 marks = ((undefined & 15) * 0x204081 & 0x01010101) * 0xFF;
        wave.slot(code[2 + word]).fill(value, marks, Trail{safe ? 0 : RACED});
    }
    return access.finish(sources + 4);
}

// Whether the lanes of a store may have derived their values from what they read at these bytes.
INLINE bool may_update(const Access& access, const Target& target, const Slot* const* words, const Line& line, u64 bytes) {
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
            const History::Clash clash = access.history.clash(line, mask);
            u64 changed = 0, undefined = 0;
            for_lanes(mask, [&](u32 byte) {
                const u32 at = number * LINE + byte, from = at - start;
                changed |= u64(data[at] != reinterpret_cast<u8*>(values)[from]) << byte;
                undefined |= u64(reinterpret_cast<u8*>(marks)[from] != 0) << byte;
            });
            if (undefined && target.memory) doubt = "an undefined output";
            if (clash.always || clash.if_changed & (changed | undefined | line.undefined)) doubt = "a store that may race";
            if (may_update(access, target, words, line, clash.if_changed)) doubt = "stores of one value that may be updates";
            access.write(target, line, mask), line.undefined |= undefined;
        });
        memcpy(data + start, values, size);
    });
    return doubt;
}

template <u32 CHUNKS, bool IN_LDS>
Code store(Code code, Wave& wave) {
    const Access access(code, wave);
    Worker& worker = access.worker;
    const u32 size = worker.size, count = (size + 3) / 4;
    if (!access.has_copies(code)) return nullptr;
    const Slot* words[4];
    for (u32 word = 0; word < count; ++word) words[word] = &wave.slot(code[1 + word]);
    for (u32 word = 0; word < count && worker.target_count; ++word)
        if (words[word]->has_raced()) return wave.give_up("a load that may race");
    for (u32 at = 0; at < worker.target_count; ++at) {
        const Target target = IN_LDS ? Target{Target::LDS, nullptr, worker.targets[0].lanes} : worker.targets[at];
        if (target.kind == Target::SCRATCH) {
            if (!access.is_in_bounds(target)) return wave.give_up("a store past its array");
            scratch::store(wave, target.lanes, words);
            for (u32 word = 0; word < count; ++word) wave.spilled |= words[word]->trail[0];
            continue;
        }
        const Pattern& pattern = access.pattern<CHUNKS>(target);
        const u32 origin = access.origin(target);
        if (!access.is_in_bounds(target, pattern)) return wave.give_up("a store past its array");
        if (!access.may_write(target, origin + pattern.lowest)) return nullptr;
        access.act(!target.memory, true);
        u64 doubts = pattern.overlaps;
        for (u32 word = 0; word < count; ++word)
            for (u32 chunk = 0; words[word]->state != DEFINED && chunk <= wave.last; ++chunk)
                doubts |= any(words[word]->marks_at(chunk) & truth_of(target.lanes, chunk) & (~0u >> (size < 4 ? 32 - 8 * size : 0)));
        const u32 pieces = pattern.count;
        if (target.memory) worker.touched.reserve(pieces);
        Line* lines[2 * MOST_LANES];
        for (u32 piece = 0; piece < pieces; ++piece) {
            lines[piece] = &access.line(target, origin / LINE + pattern.pieces[piece].line);
            const History::Clash clash = access.history.clash(*lines[piece], pattern.pieces[piece].mask);
            doubts |= clash.always | clash.if_changed;
        }
        if (doubts) {
            if (const char* doubt = store_with_care(access, target, words)) return wave.give_up(doubt);
            continue;
        }
        for (u32 piece = 0; piece < pieces; ++piece) access.write(target, *lines[piece], pattern.pieces[piece].mask);
        BY_SIZE(scatter, size, access.data(target) + origin, pattern, words)
    }
    return access.finish(code + 1 + count);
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
        bool safe = target.kind != Target::SCRATCH && access.is_in_bounds(target) && !(target.memory && access.how.is_narrow);
        safe = safe && low.is_defined_in(target.lanes) && high.is_defined_in(target.lanes);
        safe = safe && !low.has_raced() && !high.has_raced();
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
            safe &= !access.history.clash(line, mask).always && !(line.undefined & mask);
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

#define ACCESSES(LANES)                                                                                       \
    {"load " #LANES, load<LANES / CHUNK, false>}, {"load lds " #LANES, load<LANES / CHUNK, true>},            \
    {"store " #LANES, store<LANES / CHUNK, false>}, {"store lds " #LANES, store<LANES / CHUNK, true>},        \
    {"update " #LANES, update<LANES / CHUNK>}, {"update lds " #LANES, update<LANES / CHUNK>}

constexpr NamedStep STEPS[] = {{"load scalar", load_scalar}, ACCESSES(32), ACCESSES(64), {}};

}  // namespace accesses
