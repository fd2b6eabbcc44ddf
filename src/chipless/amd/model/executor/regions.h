// Global memory, and the race check between workgroups. Nothing here orders two of them, so they must share no byte
// that either writes. Each adds what it has touched to its regions' bitmaps as it ends. regions.py mirrors the structs.
#pragma once
#include "lines.h"
#include "patterns.h"

template <typename T>
INLINE T peek(const T& shared) { return __atomic_load_n(&shared, __ATOMIC_SEQ_CST); }

template <typename T>
INLINE T glance(const T& shared) { return __atomic_load_n(&shared, __ATOMIC_RELAXED); }

// Gives the bits that are new. While there is only one thread, these need no lock.
INLINE u64 add_bits(u64& word, u64 bits, bool is_shared) {
    const u64 fresh = bits & ~peek(word);
    if (fresh && is_shared) return bits & ~__atomic_fetch_or(&word, bits, __ATOMIC_SEQ_CST);
    if (fresh) word |= bits;
    return fresh;
}

INLINE void raise(u32& word, u32 value, bool is_shared) {
    if (glance(word) < value) is_shared ? __atomic_fetch_max(&word, value, __ATOMIC_SEQ_CST) : word = value;
}

// A region that is only read needs no race check. If it is written after all, the launch starts again.
enum Mode : u64 { UNTOUCHED, READ_SO_FAR, WRITTEN, CONSTANT };

struct Memory {
    u8* data;
    u64 number, size, writable_from;
    Mode mode;
    const u64* undefined;           // These have a word for each line. This one is as the launch began, or null.
    u64 *read, *written, *updated;  // The last is of bytes that only atomics have touched.
    u32* reader;                    // The complement of the lowest address of a load.
    u32 before, after;              // The complement of one line, and another, between which all reads lie.
    u64 is_private;                 // Until then, `data` is not ours to write.
    u64 has_atomics, is_untyped;
    const u32* namesakes;  // See namesakes.py. Only a large region has them.
    u32 floats;            // See made.h.

    INLINE u32 name_of(u32 site) const { return namesakes ? namesakes[site / 4] : site; }

    INLINE Mode enter(Mode wanted) {
        Mode now = Mode(peek(reinterpret_cast<u64&>(mode)));
        if (now != UNTOUCHED) return now;
        return __atomic_compare_exchange(&mode, &now, &wanted, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) ? wanted
                                                                                                          : now;
    }

    // Says whether any of it had not been read before.
    INLINE bool note_read(u32 line, u64 mask, u32 site, bool is_shared) {
        raise(reader[line], ~site, is_shared);
        if (!(mask & ~glance(read[line]))) return false;
        raise(before, ~line | 1023, is_shared), raise(after, (line | 1023) + 1, is_shared);
        return add_bits(read[line], mask, is_shared);
    }
};

// Where the kernel finds a region.
struct Mapping {
    u64 address, size;
    Memory* memory;
};

struct Span {
    u32 start, stop, site;
    u32 region : 30, use : 2;
};

// Calls `visit` with the start and the stop of each run of bits.
template <typename Visit>
INLINE void for_runs(u32 line, u64 mask, Visit visit) {
    while (mask) {
        const u64 past = mask + (mask & -mask);
        visit(line * LINE + __builtin_ctzll(mask), line * LINE + __builtin_ctzg(past & ~mask, 64));
        mask &= past;
    }
}

constexpr u32 MOST_REGIONS = 4096;

struct Spans : List<Span> {
    u32 latest[MOST_REGIONS];

    INLINE void extend(u32 region, u32 line, u64 mask, u32 site, u32 use) {
        for_runs(line, mask, [&](u32 start, u32 stop) {
            Span* const last = latest[region] ? &items[latest[region]] : nullptr;
            if (last && last->stop == start && last->site == site && last->use == use) {
                last->stop = stop;
            } else {
                latest[region] = add({start, stop, site, region, use});
            }
        });
    }
};

enum SpanUse : u32 { READ_SPAN, ATOMIC_SPAN, WRITE_SPAN };

struct GlobalLine : Line {
    Memory* memory;
    u32 number, reader;
    u64 written, updated;
    u64 plain;  // What was reached other than by atomics and coherent accesses.
    u32 chain;
};

// The lines of written regions that one workgroup has touched.
class Touched {
    List<GlobalLine> lines;
    u32* buckets;
    u32 bits;

    INLINE u32& bucket(const Memory* memory, u32 number) const {
        // Neighbours stay together, which spares the cache.
        return buckets[(number / 16 + (memory->number << 26)) * 0x9E3779B97F4A7C15 >> (64 - bits) ^ number % 16];
    }

    [[gnu::noinline]] void grow() {
        u32* const more = static_cast<u32*>(calloc(u64(4) << (bits ? bits : 8), sizeof(u32)));
        if (!more) return void(lines.is_full = true);
        free(buckets), buckets = more, bits = (bits ? bits : 8) + 2;
        for (u32 at = 1; at < lines.used; ++at) {
            u32& first = bucket(lines[at].memory, lines[at].number);
            lines[at].chain = first, first = at;
        }
    }

public:
    ~Touched() { free(buckets); }
    u32 count() const { return lines.used; }
    bool is_full() const { return lines.is_full; }

    void clear() {
        for (u32 at = 1; at < lines.used; ++at) bucket(lines[at].memory, lines[at].number) = 0;
        lines.clear();
        if (!bits) grow();
    }

    // No line moves until so many more have been found.
    INLINE void reserve(u32 count) {
        if (lines.used + count >= lines.room) lines.grow();
    }

    INLINE GlobalLine& find(Memory& memory, u32 number) {
        for (u32 at = bucket(&memory, number); at; at = lines[at].chain)
            if (lines[at].number == number && lines[at].memory == &memory) return lines[at];
        if (lines.used >> bits) grow();
        u32& first = bucket(&memory, number);
        const u32 at =
            lines.add({{memory.undefined ? memory.undefined[number] : 0}, &memory, number, ~0u, 0, 0, 0, first});
        if (!lines.is_full) first = at;
        return lines[at];
    }

    // Says whether no other workgroup is in a race with this one. Of two that end at once, one sees the other.
    bool publish(const History& history, Spans& spans, bool is_shared) {
        u64 clashes = 0;
        for (u32 at = 1; at < lines.used; ++at) {
            const GlobalLine& line = lines[at];
            Memory& memory = *line.memory;
            const u32 number = line.number;
            const u64 written = line.written | (line.updated & line.read), read = line.read & ~written;
            u64 updated = line.updated & ~written;
            clashes |= written & ~add_bits(memory.written[number], written, is_shared);
            if (read) memory.note_read(number, read, line.reader, is_shared);
            if (read) clashes |= peek(memory.written[number]) & read;
            if (peek(memory.after)) clashes |= peek(memory.read[number]) & (written | updated);
            if (memory.has_atomics) {
                clashes |= (memory.updated[number] & (written | read)) | (memory.written[number] & updated);
                updated = add_bits(memory.updated[number], updated, false);
            }
            for (u32 each = line.authors; each; each = history.authors[each].next) {
                const Author& author = history.authors[each];
                spans.extend(memory.number, number, author.mask & line.plain, author.site, WRITE_SPAN);
                spans.extend(memory.number, number, author.mask & ~line.plain & (written | updated), author.site,
                             ATOMIC_SPAN);
            }
        }
        return !clashes;
    }
};
