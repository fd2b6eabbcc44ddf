// For every byte of a memory: who last wrote it, who has read it since, and whether its value was ever defined.
// shadow.py and the executors drive it.
//
// Bytes with the same history share one State. A granule of 32 bytes is one state id, until an access touches only
// part of it and splits it. Pages of granules appear on first touch.
#pragma once
#include "clocks.h"

constexpr uint64_t GRANULE = 32, PAGE_GRANULES = 256;
constexpr uint32_t SPLIT = 1u << 31, NEVER_WRITTEN = ~0u, NONE = ~0u, MOST_CONFLICTS = 4096;
enum : uint32_t { UNTOUCHED, FROM_HOST, PERMANENT_STATES };
// A WRITE ends the history, since it races with whatever it does not follow. SHARED and ATOMIC writes need not follow
// their like, so they keep the history. Two ATOMIC writes do not conflict at all.
enum Mode : uint64_t { READ, WRITE, PEEK, SHARED, ATOMIC };
enum AccessKind : uint32_t { READ_SINCE, READ_BEFORE, PLAIN, COMBINED };

// Engine 0 is nobody.
struct Access {
    uint32_t engine, time, site : 30, kind : 2;

    bool wrote() const { return kind >= PLAIN; }
    uint32_t sort() const { return wrote() ? kind : READ_SINCE; }
};

struct State {
    Access write;
    uint32_t origin;
    List<Access> others;  // Of each engine, the latest of each sort.
    uint64_t bytes;
    // What the current visit has already worked out about this state.
    uint64_t visit;
    uint32_t successor, census_row;
};

// Most splits are where one row of a matrix ends and the next begins, so they have only two parts.
struct Split {
    uint32_t cut;  // The first byte of the second part. Where there are more parts it is 0, and `first` finds their Bytes.
    uint32_t first, second;
};

struct Bytes {
    uint32_t ids[GRANULE];
};

struct Accessor {
    const Engine* engine;  // Without it, no conflict counts as ordered.
    uint64_t visit;
    uint32_t conflict;
    bool retired;
    bool foreign;  // Another process answers for its accesses.
};

// Shared with shadow.py, like Request and CensusRow.
struct Conflict {
    uint64_t engine, time, site, wrote, address;
};

struct CensusRow {
    uint64_t writer, write_time, write_site, reader, read_site, origin, start, bytes;
};

// `use` is a Use of storage.py.
struct Run {
    uint64_t start, stop, engine, site, use, undefined;
};

struct Range {
    uint64_t start, stop;
};

struct Memory;

struct Shadow {
    Conflict conflicts[MOST_CONFLICTS];
    Pool<State> states;
    Pool<Split> splits;
    Pool<Bytes> bytes;
    List<Accessor> engines;
    List<Memory*> memories;
    List<uint32_t> emptied, written;
    List<CensusRow> census;
    List<Run> runs;
    uint64_t visit, first_touches;
    bool unchecked;  // Then only the writes that are results are recorded, and nothing conflicts or is undefined.
};

struct Memory {
    Shadow* shadow;
    uint64_t size;
    uint32_t** pages;
    bool holds_results, was_read, was_written;
    uint64_t undefined_count;
    Range undefined[];  // At the start, in order.
};

struct Request {
    Memory* memory;
    uint64_t mode, address, engine, time, site;
    uint32_t* origins;  // One for each element, in the order of the layout. Optional.
    uint64_t element_size;
};

// Runs of bytes: either `dimensions` (count, stride) pairs, or if that is negative, as many offsets.
struct Footprint {
    int64_t run, dimensions, layout[];

    template <class Visitor> void each_run(uint64_t address, Visitor visit, int64_t dimension = 0) const {
        if (dimensions <= 0) {
            if (!dimensions) visit(address);
            for (int64_t i = 0; i < -dimensions; ++i) visit(address + layout[i]);
            return;
        }
        const int64_t count = layout[2 * dimension], stride = layout[2 * dimension + 1];
        if (dimension + 1 == dimensions)
            for (int64_t i = 0; i < count; ++i) visit(address + i * stride);
        else
            for (int64_t i = 0; i < count; ++i) each_run(address + i * stride, visit, dimension + 1);
    }
};

struct Outcome {
    uint32_t conflicts;  // How many of the shadow's are this access's.
    bool unordered;      // Whether the engine's clock fails to cover any of them.
    bool undefined;
    bool mixed;  // Whether a PEEK met an element whose bytes differ in their origins. It has the greatest.
};

// How many of the first `most` ids are the same as the first.
inline uint64_t alike(const uint32_t* ids, uint64_t most) {
    uint64_t count = 0;
    for (uint32_t __attribute__((vector_size(32))) eight; count + 8 <= most; count += 8) {
        memcpy(&eight, ids + count, sizeof eight);
        if (__builtin_reduce_or(eight ^ *ids)) break;
    }
    while (count < most && ids[count] == *ids) ++count;
    return count;
}

// Bytes of one granule that are in the same state.
struct Part {
    uint32_t id, stop;
};

// The one that holds this byte of a split granule.
inline Part part_of(const Shadow& shadow, uint32_t granule, uint32_t byte) {
    const Split split = shadow.splits[granule ^ SPLIT];
    if (split.cut) return byte < split.cut ? Part{split.first, split.cut} : Part{split.second, GRANULE};
    const uint32_t* ids = shadow.bytes[split.first].ids + byte;
    return {*ids, uint32_t(byte + alike(ids, GRANULE - byte))};
}

inline void release_split(Shadow& shadow, uint32_t granule) {
    if (const Split split = shadow.splits[granule ^ SPLIT]; !split.cut) shadow.bytes.vacant.push(split.first);
    shadow.splits.vacant.push(granule ^ SPLIT);
}

// Puts some bytes of a granule into a state.
__attribute__((noinline)) inline void set_bytes(Shadow& shadow, uint32_t& granule, uint32_t start, uint32_t stop,
                                                uint32_t id) {
    if (!(granule & SPLIT)) {
        const uint32_t index = shadow.splits.take();
        shadow.splits[index] = {start ? start : stop, granule, granule};
        granule = index | SPLIT;
    }
    Split& split = shadow.splits[granule ^ SPLIT];
    if (split.cut && !start && (stop >= split.cut || id == split.first)) {
        split.first = id, split.cut = stop > split.cut ? stop : split.cut;
    } else if (split.cut && start <= split.cut && stop == GRANULE) {
        split.second = id, split.cut = start;
    } else if (split.cut && start <= split.cut && stop >= split.cut && id == split.first) {
        split.cut = stop;
    } else {
        if (split.cut) {
            const uint32_t index = shadow.bytes.take();
            for (uint32_t byte = 0; byte < GRANULE; ++byte)
                shadow.bytes[index].ids[byte] = byte < split.cut ? split.first : split.second;
            split = {0, index, 0};
        }
        uint32_t* ids = shadow.bytes[split.first].ids;
#pragma clang loop vectorize(disable) unroll(disable)
        for (uint32_t byte = start; byte < stop; ++byte) ids[byte] = id;
        if (alike(ids, GRANULE) < GRANULE) return;
        shadow.bytes.vacant.push(split.first);
        split = {GRANULE, id, id};
    }
    if (split.cut < GRANULE && split.first != split.second) return;
    shadow.splits.vacant.push(granule ^ SPLIT);
    granule = split.first;
}

class Visit {
   public:
    Visit(const Request& request, const Footprint& footprint)
        : request(request),
          footprint(footprint),
          memory(*request.memory),
          shadow(*memory.shadow),
          shift(request.origins ? __builtin_ctzll(request.element_size) : 0),
          access{uint32_t(request.engine), uint32_t(request.time), uint32_t(request.site),
                 request.mode == READ     ? READ_SINCE
                 : request.mode == ATOMIC ? COMBINED
                                          : PLAIN} {}

    template <bool ONLY_LOOK> __attribute__((noinline)) Outcome run() {
        if (shadow.unchecked && (ONLY_LOOK || request.mode == READ || request.mode == PEEK || !memory.holds_results))
            return {};
        if (!ONLY_LOOK && request.mode != PEEK) (access.wrote() ? memory.was_written : memory.was_read) = true;
        ++shadow.visit;
        shadow.written.size = shadow.emptied.size = 0;
        shadow.engines.grow(access.engine + 1);
        footprint.each_run(request.address, [&](uint64_t at) {
            const uint64_t end = at + footprint.run;
            if (ONLY_LOOK) look(at, end);
            else if (request.mode == PEEK) peek(at, end);
            else if (request.origins) mark(at, end);
            else touch(at, end, 0);
        });
        // A state can empty and refill within one visit, so it is freed only now.
        for (uint32_t id : shadow.emptied)
            if (State& state = shadow.states[id]; state.bytes == 0) state.bytes = ~0ull, shadow.states.vacant.push(id);
        if (shadow.unchecked) return {};
        const Engine* engine = shadow.engines[access.engine].engine;
        bool unordered = false;
        for (uint32_t i = 0; i < conflicts && !unordered; ++i)
            unordered = !engine || !engine->follows(shadow.conflicts[i].engine, shadow.conflicts[i].time);
        return {conflicts, unordered, undefined, mixed};
    }

   private:
    // The state of the byte at `at`, which moves on past those that share it, but no further than `end`.
    __attribute__((always_inline)) uint32_t stretch(uint64_t& at, uint64_t end) {
        const uint64_t index = at / GRANULE % PAGE_GRANULES, left = (end - 1) / GRANULE - at / GRANULE + 1;
        const uint32_t* ids = page(at) + index;
        const Part part = *ids & SPLIT ? part_of(shadow, *ids, at % GRANULE)
                                       : Part{*ids, uint32_t(GRANULE * alike(ids, least(left, PAGE_GRANULES - index)))};
        at = least(at - at % GRANULE + part.stop, end);
        return part.id;
    }

    void look(uint64_t at, uint64_t end) {
        for (uint64_t start = at; at < end; start = at)
            if (const uint32_t id = stretch(at, end); shadow.states[id].visit != shadow.visit) first_meeting(id, start);
    }

    void peek(uint64_t at, uint64_t end) {
        for (uint64_t start = at; at < end; start = at) {
            const State& state = shadow.states[stretch(at, end)];
            note(state.write, start);
            if (!request.origins) continue;
            const uint32_t origin = state.origin;
            uint32_t* element = request.origins + (done >> shift);
            if (done & (request.element_size - 1)) {
                mixed |= *element != origin;
                *element = *element > origin ? *element : origin, ++element;
            }
            done += at - start;
#pragma clang loop interleave(disable) unroll(disable)
            for (uint32_t* last = request.origins + ((done - 1) >> shift); element <= last; ++element) *element = origin;
        }
    }

    // A write that brings origins.
    void mark(uint64_t at, uint64_t end) {
        while (at < end) {
            const uint32_t* element = request.origins + (done >> shift);
            const uint64_t bytes = alike(element, (end - at) >> shift) << shift;
            touch(at, at + bytes, *element);
            at += bytes, done += bytes;
        }
    }

    void touch(uint64_t at, uint64_t end, uint32_t origin) {
        while (at < end) {
            const uint64_t index = at / GRANULE % PAGE_GRANULES, byte = at % GRANULE;
            uint32_t *granule = page(at) + index, id = *granule;
            if (id & SPLIT || byte || end - at < GRANULE) {
                const Part part = id & SPLIT ? part_of(shadow, id, byte) : Part{id, GRANULE};
                const uint64_t count = least(part.stop - byte, end - at);
                set_bytes(shadow, *granule, byte, byte + count, change(part.id, origin, at, count));
                at += count;
                continue;
            }
            const uint64_t count = alike(granule, least((end - at) / GRANULE, PAGE_GRANULES - index));
            const uint32_t next = change(id, origin, at, count * GRANULE);
#pragma clang loop interleave(disable) unroll(disable)
            for (uint64_t i = 0; i < count; ++i) granule[i] = next;
            at += count * GRANULE;
        }
    }

    static uint64_t least(uint64_t one, uint64_t other) { return one < other ? one : other; }

    // The state that `bytes` bytes in state `id` move to.
    uint32_t change(uint32_t id, uint32_t origin, uint64_t at, uint64_t bytes) {
        if (shadow.states[id].visit != shadow.visit) first_meeting(id, at);
        const uint32_t next = request.mode == WRITE ? written_state(origin) : successor(id, origin);
        shadow.states[next].bytes += bytes;
        if (request.mode == READ ? id < PERMANENT_STATES : !shadow.states[id].write.engine)
            shadow.first_touches += bytes;
        if (id >= PERMANENT_STATES && (shadow.states[id].bytes -= bytes) == 0) shadow.emptied.push(id);
        return next;
    }

    void first_meeting(uint32_t id, uint64_t at) {
        State& state = shadow.states[id];
        state.visit = shadow.visit;
        undefined |= state.origin != 0;
        state.successor = NONE;
        note(state.write, at);
        for (Access other : state.others) note(other, at);
    }

    // The state after an access that keeps the history.
    uint32_t successor(uint32_t id, uint32_t origin) {
        const State old = shadow.states[id];  // A copy, since a new state may move it.
        const bool reading = request.mode == READ;
        if (old.successor != NONE && (reading || shadow.states[old.successor].origin == origin)) return old.successor;
        const uint32_t next = reading ? fresh(old.write, old.origin) : fresh(access, origin);
        shadow.states[id].successor = next;
        List<Access>& others = shadow.states[next].others;
        // Nothing is ordered after a retired engine, so one such access of each sort exposes any later one.
        bool kept_retired[COMBINED + 1] = {};
        const auto keep = [&](Access other) {
            if (!other.engine || (other.engine == access.engine && other.sort() == access.sort())) return;
            if (shadow.engines[other.engine].retired) {
                if (kept_retired[other.sort()]) return;
                kept_retired[other.sort()] = true;
            }
            if (!reading && !other.wrote()) other.kind = READ_BEFORE;
            others.push(other);
        };
        for (uint32_t i = 0; i < old.others.size; ++i) keep(old.others.items[i]);
        if (reading) others.push(access);
        else keep(old.write);
        return next;
    }

    // Keeps only each engine's latest access: if that one is ordered, so are its earlier ones.
    void note(Access earlier, uint64_t at) {
        if (!(earlier.wrote() || access.wrote()) || (earlier.kind == COMBINED && access.kind == COMBINED)) return;
        if (!earlier.engine || (earlier.engine == access.engine && earlier.time == access.time)) return;
        Accessor& engine = shadow.engines[earlier.engine];
        if (engine.visit != shadow.visit) {
            if (conflicts == MOST_CONFLICTS) return;
            engine.visit = shadow.visit;
            engine.conflict = conflicts++;
        } else if (shadow.conflicts[engine.conflict].time >= earlier.time) {
            return;
        }
        shadow.conflicts[engine.conflict] = {earlier.engine, earlier.time, earlier.site, earlier.wrote(), at};
    }

    uint32_t written_state(uint32_t origin) {
        for (uint32_t id : shadow.written)
            if (shadow.states[id].origin == origin) return id;
        shadow.written.push(fresh(access, origin));
        return shadow.written[shadow.written.size - 1];
    }

    uint32_t fresh(Access write, uint32_t origin) {
        const uint32_t id = shadow.states.take();
        State& state = shadow.states[id];
        state = {write, origin, {state.others.items, 0, state.others.capacity}, 0, shadow.visit, id, 0};
        return id;
    }

    uint32_t* page(uint64_t at) {
        uint32_t*& granules = memory.pages[at / GRANULE / PAGE_GRANULES];
        if (!granules) {
            granules = granted<uint32_t>(malloc(PAGE_GRANULES * sizeof *granules));
            start_page(granules, at - at % (GRANULE * PAGE_GRANULES));
        }
        return granules;
    }

    __attribute__((noinline)) void start_page(uint32_t* granules, uint64_t start) {
        for (uint64_t i = 0; i < PAGE_GRANULES; ++i) granules[i] = FROM_HOST;
        const uint64_t stop = start + GRANULE * PAGE_GRANULES;
        uint64_t index = 0;
        for (uint64_t beyond = memory.undefined_count; index < beyond;) {
            const uint64_t middle = (index + beyond) / 2;
            if (memory.undefined[middle].stop <= start) index = middle + 1;
            else beyond = middle;
        }
        for (; index < memory.undefined_count && memory.undefined[index].start < stop; ++index) {
            const Range range = memory.undefined[index];
            const uint64_t end = range.stop < stop ? range.stop : stop;
            for (uint64_t at = range.start > start ? range.start : start; at < end;) {
                uint32_t& granule = granules[(at - start) / GRANULE];
                const uint64_t whole = at % GRANULE ? 0 : (end - at) / GRANULE;
                for (uint64_t i = 0; i < whole; ++i) (&granule)[i] = UNTOUCHED;
                const uint64_t byte = at % GRANULE, count = whole ? whole * GRANULE : least(GRANULE - byte, end - at);
                if (!whole) set_bytes(shadow, granule, byte, byte + count, UNTOUCHED);
                at += count;
            }
        }
    }

    const Request request;
    const Footprint& footprint;
    Memory& memory;
    Shadow& shadow;
    const uint32_t shift;
    const Access access;
    uint64_t done = 0;  // How many of the layout's bytes have had their origins taken or given.
    uint32_t conflicts = 0;
    bool undefined = false, mixed = false;
};

// Records an access. Recording a read twice is the same as once, so whoever is unsure of its outcome may repeat it.
inline Outcome visit(Memory* memory, Mode mode, uint64_t address, const Footprint* footprint, const Engine& engine,
                     uint32_t site, uint32_t* origins = nullptr, uint64_t element_size = 1) {
    return Visit({memory, mode, address, engine.id, engine.time, site, origins, element_size}, *footprint).run<false>();
}

// What `visit` would return, with no record.
inline Outcome foresee(Memory* memory, Mode mode, uint64_t address, const Footprint* footprint, const Engine& engine) {
    return Visit({memory, mode, address, engine.id, engine.time, 0, nullptr}, *footprint).run<true>();
}
