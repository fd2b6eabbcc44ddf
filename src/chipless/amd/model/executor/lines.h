// The race check within one workgroup. Each line of memory lists the accesses that no barrier has covered yet.
#pragma once
#include <stdlib.h>

#include "wave.h"

constexpr u32 MOST_WAVES = 32;

// Grows as needed. Item 0 stands for none.
template <typename Item>
struct List {
    Item* items;
    u32 used, room;

    Item& operator[](u32 index) const { return items[index]; }
    void clear() { used = 1; }
    ~List() { free(items); }

    INLINE u32 add(const Item& item) {
        if (used >= room) grow();
        items[used] = item;
        return used++;
    }

    // Without memory, or past what an index can count, it overwrites its last item, and the launch gives up.
    bool is_full;
    [[gnu::noinline]] void grow() {
        void* larger = room < 1u << 28 ? realloc(items, (2 * room + 1024) * sizeof(Item)) : nullptr;
        if (larger) items = static_cast<Item*>(larger), room = 2 * room + 1024;
        if (!larger) is_full = true, used -= used == room;
    }
};

// Who makes an access. It is over once that wave's counter has passed the ticket.
struct Actor {
    u8 wave, counter;
    bool is_copy;    // Not even its own wave follows it until then.
    bool is_atomic;  // It updates memory, and so does not race with another that does.

    INLINE bool operator==(Actor other) const {
        return __builtin_bit_cast(u32, *this) == __builtin_bit_cast(u32, other);
    }
};

struct Record {
    u64 mask;
    Actor actor;
    u32 ticket, next;
    bool is_rewritten;  // Some of these bytes have held more than one value since.
};

// The instruction that last wrote some bytes of a line.
struct Author {
    u64 mask;
    u32 site, next;
};

struct Line {
    u64 undefined, read;
    u64 loads;         // Those that have read it, as in a trail.
    u64 just_written;  // By the instruction with this serial number.
    u32 serial;
    u32 reads, writes, authors;
};

// The loads of one wave from one line of LDS. There are too many for a list, so each wave has a place of its own.
struct Reading {
    u64 mask;
    u32 ticket;
};

struct SharedLine : Line {
    u32 readers;  // The waves whose readings count, as bits.
    Reading* readings;
};

class History {
    List<Record> records;
    u32 spare;

    INLINE bool is_settled(const Record& record) const {
        return record.ticket <= shown[record.actor.wave][record.actor.counter];
    }

    // Visits the records of a list, and drops those that every wave follows.
    template <typename Visit>
    INLINE void for_records(u32& list, Visit visit) {
        for (u32* link = &list; *link;) {
            Record& record = records[*link];
            if (is_settled(record)) {
                const u32 dropped = *link;
                *link = record.next, record.next = spare, spare = dropped;
            } else {
                visit(record), link = &record.next;
            }
        }
    }

    INLINE bool follows(const Record& record) const {
        if (record.actor.wave != actor.wave) return actor.is_atomic && record.actor.is_atomic;
        return !record.actor.is_copy || record.ticket <= wave->done[record.actor.counter];
    }

    [[gnu::noinline]] bool follows_writes(Line& line, u64 mask) {
        bool safe = true;
        for_records(line.writes, [&](const Record& record) { safe &= !(record.mask & mask) || follows(record); });
        return safe;
    }

    // Accesses of one kind by one wave share a record, which lasts as long as the latest.
    INLINE void remember(u32& list, u64 mask) {
        const auto is_own = [&](const Record& record) {
            return record.actor == actor && (!actor.is_copy || record.ticket == ticket);
        };
        Record* own = list && is_own(records[list]) ? &records[list] : nullptr;
        if (own && is_settled(*own)) own->mask = 0, own->is_rewritten = false;
        if (!own) for_records(list, [&](Record& record) { own = is_own(record) ? &record : own; });
        if (own) {
            own->mask |= mask, own->ticket = ticket;
        } else {
            list = added(mask, list);
        }
    }

    INLINE u32 added(u64 mask, u32 next) {
        const u32 reused = spare;
        if (!reused) return records.add({mask, actor, ticket, next});
        spare = records[reused].next, records[reused] = {mask, actor, ticket, next};
        return reused;
    }

public:
    u32 shown[MOST_WAVES][COUNTERS];  // What each wave had done when it signalled the last barrier.
    List<Author> authors;
    // The current access.
    const Wave* wave;
    Actor actor;
    u32 ticket, serial;

    void clear() { records.clear(), authors.clear(), spare = 0, __builtin_memset(shown, 0, sizeof shown); }
    bool is_full() const { return records.is_full || authors.is_full; }

    // Says whether it is in no race.
    INLINE bool read(Line& line, u64 mask) {
        remember(line.reads, mask);
        return !line.writes || follows_writes(line, mask);
    }

    // The same for a load that takes its ticket among those of LDS.
    INLINE bool read_shared(SharedLine& line, u64 mask) {
        const u32 own = actor.wave;
        Reading& reading = line.readings[own];
        const bool lasts = line.readers >> own & 1 && reading.ticket > shown[own][DS];
        reading = {lasts ? reading.mask | mask : mask, ticket}, line.readers |= 1 << own;
        return !line.writes || follows_writes(line, mask);
    }

    // The bytes that other waves may still be loading.
    INLINE u64 being_read(SharedLine& line) const {
        u64 found = 0;
        for (u32 left = line.readers & ~(1 << actor.wave); left; left &= left - 1) {
            const u32 other = __builtin_ctz(left);
            if (line.readings[other].ticket > shown[other][DS]) found |= line.readings[other].mask;
            else line.readers ^= 1 << other;
        }
        return found;
    }

    struct Clash {
        u64 always;      // The bytes at which a write may be in a race.
        u64 if_changed;  // Those at which it is not if it leaves them as they are.
    };

    INLINE Clash clash(Line& line, u64 mask) {
        Clash found{0, line.serial == serial && !actor.is_atomic ? line.just_written & mask : 0};
        for_records(line.reads,
                    [&](const Record& record) { found.always |= follows(record) ? 0 : record.mask & mask; });
        for_records(line.writes, [&](const Record& record) {
            const bool is_plain = !(record.actor.is_copy || record.actor.is_atomic || actor.is_copy || actor.is_atomic);
            if (follows(record)) return;
            (is_plain && !record.is_rewritten ? found.if_changed : found.always) |= record.mask & mask;
        });
        return found;
    }

    INLINE void write(Line& line, u64 mask) {
        const u64 earlier = line.serial == serial ? line.just_written : 0;
        for (u32 at = line.writes; at; at = records[at].next)
            if (records[at].actor.wave == actor.wave && records[at].mask & mask & ~earlier)
                records[at].is_rewritten = true;
        remember(line.writes, mask);
        line.just_written = earlier | mask, line.serial = serial;
    }

    INLINE void write_first(Line& line, u64 mask) {
        line.writes = added(mask, 0), line.just_written = mask, line.serial = serial;
    }

    INLINE void sign(Line& line, u64 mask, u32 site) {
        bool is_known = false;
        for (u32 at = line.authors; at; at = authors[at].next) {
            const bool is_own = authors[at].site == site;
            authors[at].mask = is_own ? authors[at].mask | mask : authors[at].mask & ~mask, is_known |= is_own;
        }
        if (!is_known) line.authors = authors.add({mask, site, line.authors});
    }
};
