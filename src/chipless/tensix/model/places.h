// Checked access to an L1, or to a buffer in DRAM, for accesses.py.
#pragma once
#include <sys/syscall.h>
#include <unistd.h>

#include "../../machine/native/shadow.h"
#include "turns.h"

// That a thread saw a signal, which came behind a queue's writes up to a time.
struct Sighting {
    uint32_t queue_time, observer, time;
};
struct Sightings {
    Word key;  // Twice the queue's engine, plus 1 if the NoC promises that the signal stays behind its writes.
    List<Sighting> in_order;
};

// Its size is shared with memories.py.
struct Place {
    Memory* history;
    char* data;
    List<Sightings> sightings;
    Risc* waiting;           // Those that are parked for one of its words.
    List<uint32_t> signals;  // The addresses of the words that have a history.

    uint32_t word(Word address) const {
        uint32_t word;
        return memcpy(&word, data + address, sizeof word), word;
    }

    void sight(Word key, uint32_t queue_time, const Engine& observer) {
        Sightings* found = sightings.begin();
        while (found != sightings.end() && found->key != key) ++found;
        if (found == sightings.end()) sightings.push({key, {}}), found = sightings.end() - 1;
        const uint32_t at = found->in_order.first_that([=](Sighting other) { return other.queue_time > queue_time; });
        found->in_order.insert(at, {queue_time, observer.id, observer.time});
    }

    bool has_landed(Word key, uint32_t time, const Clock& clock) const {
        for (const Sightings& each : sightings)
            for (uint32_t at = each.key == key ? each.in_order.size : 0; at-- && each.in_order[at].queue_time >= time;)
                if (clock.at(each.in_order[at].observer) >= each.in_order[at].time) return true;
        return false;
    }

    // Whether races.py would have nothing to say of the access.
    bool is_in_order(Outcome outcome, const Engine& engine) const {
        for (uint32_t index = 0; outcome.unordered && index < outcome.conflicts; ++index) {
            const Conflict& earlier = history->shadow->conflicts[index];
            if (!engine.follows(earlier.engine, earlier.time) &&
                !has_landed(2 * earlier.engine + 1, earlier.time, *engine.clock))
                return false;
        }
        return true;
    }
};

// Shared with memories.py. For each bank of DRAM, its extents are where its part begins in the place, and its size.
struct Buffer {
    Place place;
    Word start, stop, is_freed, extents[];
};
static List<const Buffer*> buffers;

// Bytes that go to one address in several L1s. Those share the whole pages of a long block until they write to them,
// which saves the host a page fault and a page for each.
static struct Multicast {
    static constexpr Word FEWEST_PAGES = 8;

    const char* bytes;
    Word address, size, head, shared;
    int file = -1;

    void begin(const char* given, Word at, Word count) {
        const Word page = getpagesize();
        bytes = given, address = at, size = count, head = -at & page - 1, shared = (size - head) & -page;
        if (file >= 0) close(file);
        file = shared >= FEWEST_PAGES * page ? syscall(SYS_memfd_create, "multicast", 0) : -1;
        if (file < 0 || write(file, bytes + head, shared) != shared) head = shared = 0;
    }

    // The L1 must be a mapping of its own.
    void land(char* l1) const {
        char* const to = l1 + address;
        memcpy(to, bytes, head), memcpy(to + head + shared, bytes + head + shared, size - head - shared);
        if (shared && mmap(to + head, shared, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0) == MAP_FAILED)
            granted<void>(nullptr);
    }
} multicast;

extern "C" {

void executor_add_buffer(const Buffer* buffer) { buffers.push(buffer); }

const Buffer* executor_buffer_at(Word address) {
    for (const Buffer* buffer : buffers)
        if (buffer->start <= address && address < buffer->stop) return buffer;
    return nullptr;
}

Word executor_word(const Place* place, Word address) { return place->word(address); }

Word executor_is_defined(const Place* place, Word address, Word size) {
    const Footprint bytes{size, 0};
    return !foresee(place->history, READ, address, &bytes, *card.running->engine).undefined;
}

Word executor_has_landed(const Place* place, Word key, Word time, const Clock* clock) {
    return place->has_landed(key, time, *clock);
}

// The next two give the host's address of the bytes, or none if Python must look at the access.
char* executor_read(const Place* place, Word address, const Footprint* footprint, const Engine* engine, Word site) {
    const Outcome outcome = visit(place->history, READ, address, footprint, *engine, site);
    return !outcome.undefined && place->is_in_order(outcome, *engine) ? place->data + address : nullptr;
}

char* executor_may_write(const Place* place, Word address, const Footprint* footprint, const Engine* engine, Mode how) {
    const Outcome outcome = foresee(place->history, how, address, footprint, *engine);
    return place->is_in_order(outcome, *engine) ? place->data + address : nullptr;
}

// The site's index is above the Mode's byte.
void executor_write(const Place* place, Word address, const Footprint* footprint, const Engine* engine, Word site) {
    visit(place->history, Mode(site & 0xFF), address, footprint, *engine, site >> 8);
}

// As MemorySystem.preload does.
void executor_preload(const Place* place, Word address, const char* bytes, Word size) {
    const Footprint footprint{size, 0};
    memcpy(place->data + address, bytes, size), visit(place->history, WRITE, address, &footprint, {}, 0);
}

void executor_multicast(const char* bytes, Word address, Word size) { multicast.begin(bytes, address, size); }
void executor_land(const Place* place) { multicast.land(place->data); }
}
