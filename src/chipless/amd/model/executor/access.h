// The second step of an access, after aiming.h: what loads and stores have in common.
#pragma once
#include "aiming.h"
#include "scratch.h"

// The first operand of each step. recorder.py has the same fields.
struct How {
    u8 in_lds, elsewhere;  // The counters that it joins, if it reaches LDS and if it does not.
    bool is_flat, is_copy, is_coherent, is_narrow;
    u8 action, unused;
};

// A load that a wave repeats may be a spin, so it counts as so many idle instructions.
constexpr u64 COST_OF_A_LOOK = 1 << 9, COST_OF_A_COHERENT_LOOK = 1 << 14;

constexpr u32 AHEAD = 1024;  // Later waves mostly go on from where this one reads.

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
        : wave(wave),
          worker(*wave.worker),
          history(worker.history),
          code(code),
          how(__builtin_bit_cast(How, code[0])) {}

    INLINE u32 offset(u32 lane) const { return reinterpret_cast<const u32*>(worker.offsets)[lane]; }
    INLINE u32 origin(const Target& target) const { return offset(__builtin_ctzll(target.lanes)) & -LINE; }
    INLINE u8* data(const Target& target) const { return target.memory ? target.memory->data : worker.lds; }

    // It has no lanes unless they all reach one memory of this kind.
    template <bool IN_LDS>
    INLINE Target sole_target() const {
        const Target& first = worker.targets[0];
        if (worker.target_count != 1 || (IN_LDS ? worker.past_lds : !first.memory)) return {};
        return {IN_LDS ? Target::LDS : Target::GLOBAL, IN_LDS ? nullptr : first.memory, first.lanes};
    }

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
    INLINE void join_queues(bool in_lds) const {
        wave.queues |= 1 << (in_lds ? how.in_lds : how.elsewhere);
        if (how.is_flat) ++wave.issued[in_lds ? how.elsewhere : how.in_lds];
    }

    INLINE Code finish(Code next) const {
        u32 kinds = how.elsewhere ? 0 : 1;
        for (u32 at = 0; how.is_flat && at < worker.target_count; ++at)
            kinds |= worker.targets[at].kind == Target::LDS ? 1 : 2;
        if (kinds == 3) return wave.give_up("a flat access to LDS and another memory at once");
        return join_queues(kinds == 1), next;
    }

    INLINE void note_look(u32 offset) const {
        const u64 when = (worker.group << 8) + (how.is_coherent ? 0 : wave.passed);
        const u64 look = (u64(worker.site) << 32 | offset) ^ when * 0x9E3779B97F4A7C15;
        u64& last = wave.last_loads[worker.site / 8 % LOADS_REMEMBERED];
        worker.idle += look != last ? 0 : how.is_coherent ? COST_OF_A_COHERENT_LOOK : COST_OF_A_LOOK, last = look;
    }

    // Gives the bytes that are undefined.
    INLINE u64 read(const Target& target, Mode mode, u32 number, u64 mask, bool& safe) const {
        if (mode != WRITTEN) {
            if (mode == READ_SO_FAR && target.memory->note_read(number, mask, worker.site, worker.launch->is_shared))
                worker.idle = 0;
            return target.memory->undefined ? target.memory->undefined[number] & mask : 0;
        }
        Line& found = line(target, number);
        if (!target.memory && how.in_lds == DS && !how.is_copy) {
            safe &= !worker.launch->is_checked || history.read_shared(worker.lds_lines[number], mask);
        } else if (worker.launch->is_checked) {
            safe &= history.read(found, mask);
        }
        found.read |= mask, found.loads |= worker.load;
        if (target.memory) {
            GlobalLine& global = static_cast<GlobalLine&>(found);
            global.reader = worker.site < global.reader ? worker.site : global.reader;
            global.plain |= how.is_coherent ? 0 : mask;
        }
        return found.undefined & mask;
    }

    bool is_undefined(const Target& target, Mode mode, u32 at) const {
        return (mode == WRITTEN ? line(target, at / LINE).undefined : target.memory->undefined[at / LINE]) >>
                   at % LINE &
               1;
    }

    INLINE History::Clash clash(const Target& target, Line& found, u64 mask) const {
        History::Clash clash = history.clash(found, mask);
        if (!target.memory) clash.always |= history.being_read(static_cast<SharedLine&>(found)) & mask;
        return clash;
    }

    INLINE void write(const Target& target, Line& found, u64 mask) const {
        if (worker.launch->is_checked) history.write(found, mask);
        found.undefined &= ~mask;
        if (!target.memory && worker.group == worker.launch->mapped_group) history.sign(found, mask, worker.site);
        if (!target.memory) return;
        history.sign(found, mask, target.memory->name_of(worker.site));
        GlobalLine& global = static_cast<GlobalLine&>(found);
        (history.actor.is_atomic ? global.updated : global.written) |= mask;
        global.plain |= history.actor.is_atomic || how.is_coherent ? 0 : mask;
    }

    // The same for a store to lines of an array that are all new to the workgroup, and so have empty lists.
    INLINE void write_first(const Target& target, Line* const* lines, const Pattern& pattern) const {
        const u32 site = target.memory->name_of(worker.site);
        const u64 plain = how.is_coherent ? 0 : ~u64(0);
        for (u32 piece = 0; piece < pattern.count; ++piece) {
            GlobalLine& line = static_cast<GlobalLine&>(*lines[piece]);
            const u64 mask = pattern.pieces[piece].mask;
            line.undefined &= ~mask, line.written = mask, line.plain = mask & plain;
            if (worker.launch->is_checked) history.write_first(line, mask);
            line.authors = history.authors.add({mask, site, 0});
        }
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
