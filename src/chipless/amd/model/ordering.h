// Whether one access happens before another. ordering.py explains the tables, and mirrors the struct.
#pragma once
#include "clocks.h"

constexpr uint32_t MOST_WAVES_IN_GROUP = 32;

struct Stamp {
    uint32_t wave, time;  // Time 0 means no access.
    uint32_t place : 27, wrote : 1, atomic : 1, asynchronous : 1;
    uint32_t computed : 1;  // It wrote something that derives from a load, or from other lanes.
    uint32_t narrow : 1;    // It is atomic only to its own workgroup.

    bool is_wide() const { return atomic && !narrow; }
};

// What a word passes from the waves that set it with atomics to those that read it with them.
struct Signal {
    uint32_t known;
    uint32_t fresh, group;  // A cache is one workgroup's, so only that one can take this over.
    uint32_t looked;        // What the waves that found its present value had done by then.
};

// A clock has two entries for each wave: how far its accesses are known, and how far they have left their cache.
enum Entry : uint32_t { DONE, FLUSHED };

// The bits of a wave's role. Waves with the same role are taken to be alike when the launch is run in other orders.
constexpr uint64_t SIGNALS = 1u << 29, LOOKS_AFTER_SIGNALLING = 1u << 30, SHARES_A_WORD = 1u << 31;
inline uint64_t uses_atomic(uint32_t place) { return uint64_t(1) << place / 4 % 29; }
inline uint64_t hands_over(uint32_t from, uint32_t to) {
    return uint64_t(1) << (32 + ((from * 0x9E3779B1 + to * 0x85EBCA6B) >> 27));
}

struct Order {
    const uint32_t* through_barrier;  // [global, LDS, two kinds of copy, or stores][parity of the barrier][wave]
    const uint32_t* settled;          // [global or LDS][parity of the barrier][group]
    const uint32_t *copies_landed, *barriers_passed, *slots;
    uint32_t *since_signal, *known, *fresh;
    uint64_t *roles, *shared_words;
    Clocks* clocks;  // Unused while no memory keeps its whole history.
    uint64_t waves, waves_per_group;

    uint32_t first_in_group(uint32_t wave) const { return wave - wave % waves_per_group; }

    bool has_landed(uint32_t wave, uint32_t time) const { return time < copies_landed[time % 2 * waves + wave]; }

    // What a wave knows, with its own accesses up to `time` and what barriers have shown it of its workgroup's.
    uint32_t with_group(uint32_t wave, uint32_t time, bool flushed) const {
        const uint32_t first = first_in_group(wave), *shown = through_barrier + barriers_passed[wave] % 2 * waves;
        uint32_t times[2 * MOST_WAVES_IN_GROUP] = {};
        for (uint32_t member = first, *pair = times; member < first + waves_per_group; ++member, pair += 2) {
            pair[DONE] = member == wave ? time + 1 : shown[member];
            if (!flushed) continue;
            const uint32_t handed = clocks->time(known[wave], 2 * member + DONE);
            const uint32_t done = handed > pair[DONE] ? handed : pair[DONE];
            pair[FLUSHED] = done < time ? done : time;
        }
        return clocks->raise(known[wave], 2 * first, times, 2 * waves_per_group);
    }
};

// One wave's view of one memory.
struct Accessor {
    const Order& order;
    Stamp now;
    uint32_t first_in_group, settled;
    const uint32_t *visible, *visible_stores;

    Accessor(const Order& order, Stamp now, bool in_lds) : order(order), now(now) {
        const uint64_t table = 2 * in_lds + order.barriers_passed[now.wave] % 2;
        first_in_group = order.first_in_group(now.wave);
        settled = order.settled[(table * order.waves + first_in_group) / order.waves_per_group];
        visible = order.through_barrier + table * order.waves;
        visible_stores = in_lds ? visible : visible + 8 * order.waves;
    }

    bool in_group(uint32_t wave) const { return wave - first_in_group < order.waves_per_group; }

    // By program order and barriers alone.
    [[gnu::always_inline]] bool plainly_follows(uint32_t wave, uint32_t time, bool asynchronous, bool stored) const {
        if (asynchronous && wave == now.wave) return order.has_landed(wave, time);
        if (asynchronous) return time < visible[2 * (1 + time % 2) * order.waves + wave];
        return wave == now.wave || !time || (in_group(wave) && time < (stored ? visible_stores : visible)[wave]);
    }

    bool is_atomic_with(const Stamp& earlier) const {
        return now.atomic && earlier.atomic && (!(now.narrow || earlier.narrow) || in_group(earlier.wave));
    }

    // Atomics order the two, whatever the caches do.
    bool knows_of(const Stamp& earlier) const {
        return earlier.time < order.clocks->time(order.known[now.wave], 2 * earlier.wave + DONE);
    }

    bool follows(const Stamp& earlier) const {
        const bool stored = earlier.wrote && !earlier.atomic;
        if (plainly_follows(earlier.wave, earlier.time, earlier.asynchronous, stored)) return true;
        if (earlier.asynchronous && !order.has_landed(earlier.wave, earlier.time)) return false;
        // Between workgroups, a plain write must leave its cache, and a plain read must not hit in its own.
        const bool far = !in_group(earlier.wave), may_be_stale = far && earlier.wrote && !now.wrote && !now.is_wide();
        const uint32_t clock = (may_be_stale ? order.fresh : order.known)[now.wave];
        const Entry entry = far && earlier.wrote && !earlier.is_wide() ? FLUSHED : DONE;
        if (!clock || earlier.time >= order.clocks->time(clock, 2 * earlier.wave + entry)) return false;
        order.roles[earlier.wave] |= hands_over(earlier.place, now.place);
        return true;
    }

    void acquire(Signal& signal) const {
        Clocks& clocks = *order.clocks;
        signal.known = clocks.settle(signal.known);
        order.known[now.wave] = clocks.join(order.known[now.wave], signal.known);
        if (signal.group != first_in_group) return;
        signal.fresh = clocks.settle(signal.fresh);
        order.fresh[now.wave] = clocks.join(order.fresh[now.wave], signal.fresh);
    }

    // A wave may read first, and keep the value only if an atomic then shows that nobody has claimed the place. So a
    // claim, which changes the word and learns what it held, follows those looks. A rerun tries the other order.
    void look(Signal& signal, uint32_t& known) const {
        if (!known) known = order.with_group(now.wave, now.time, false);
        signal.looked = order.clocks->join_later(signal.looked, known);
    }

    void claim(Signal& signal) const {
        order.known[now.wave] = order.clocks->join(order.known[now.wave], order.clocks->settle(signal.looked));
        signal.looked = 0;
    }

    void release(Signal& signal, uint32_t known) const {
        Clocks& clocks = *order.clocks;
        const uint32_t fresh = signal.group == first_in_group ? signal.fresh : 0;
        signal.known = clocks.join_later(signal.known, known);
        signal.fresh = clocks.join_later(fresh, order.fresh[now.wave]), signal.group = first_in_group;
    }
};
