// Checked access to an L1, or to a buffer in DRAM, for accesses.py.
#pragma once
#include "../../machine/native/shadow.h"
#include "l1_pages.h"

// That a thread saw a signal, which came behind a queue's writes up to a time.
struct Sighting {
    uint32_t queue_time, observer, time;
};

// As in signals.py.
enum Arriving : Word { BEHIND, ADDED, INSIDE, WAYS };
struct Sightings {
    Word key;  // WAYS times the queue's engine, plus an Arriving.
    List<Sighting> in_order;
};

// Its size is shared with memories.py.
struct Place {
    Memory* history;
    Pages pages;
    List<Sightings> sightings;
    Risc* waiting;           // Those that are parked for one of its words.
    List<uint32_t> signals;  // The addresses of the words that have a history.

    uint32_t word(Word address) {
        uint32_t word;
        return memcpy(&word, pages.to_read(address, address + sizeof word), sizeof word), word;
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
                !has_landed(WAYS * earlier.engine + BEHIND, earlier.time, *engine.clock))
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

// Where some bytes lie, from the address of their access.
struct Extent {
    Word low, high;
    Footprint footprint;
};

static Parcel* parcel;  // Of the latest multicast.

extern "C" {

// Returns what Pages::wipe does.
Word executor_wipe(Place* place, uint32_t poison) {
    for (Sightings& each : place->sightings) free(each.in_order.items);
    free(place->sightings.items), free(place->signals.items);
    return place->pages.wipe(place->history->size, poison);
}

void executor_add_buffer(const Buffer* buffer) { buffers.push(buffer); }

const Buffer* executor_buffer_at(Word address) {
    for (const Buffer* buffer : buffers)
        if (buffer->start <= address && address < buffer->stop) return buffer;
    return nullptr;
}

Word executor_word(Place* place, Word address) { return place->word(address); }

Word executor_is_defined(const Place* place, Word address, Word size) {
    const Footprint bytes{size, 0};
    return !foresee(place->history, READ, address, &bytes, *card.running->engine).undefined;
}

Word executor_has_landed(const Place* place, Word key, Word time, const Clock* clock) {
    return place->has_landed(key, time, *clock);
}

Word executor_may_land(const Place* place, Word address, const Extent* extent, const Engine* engine, Mode how) {
    return place->is_in_order(foresee(place->history, how, address, &extent->footprint, *engine), *engine);
}

// The next two give the host's address of the bytes, or none if Python must look at the access.
const char* executor_read(Place* place, Word address, const Extent* extent, const Engine* engine, Word site) {
    const Outcome outcome = visit(place->history, READ, address, &extent->footprint, *engine, site);
    if (outcome.undefined || !place->is_in_order(outcome, *engine)) return nullptr;
    return place->pages.to_read(address + extent->low, address + extent->high) - extent->low;
}

char* executor_may_write(Place* place, Word address, const Extent* extent, const Engine* engine, Mode how) {
    if (!executor_may_land(place, address, extent, engine, how)) return nullptr;
    return place->pages.to_write(address + extent->low, address + extent->high) - extent->low;
}

// The site's index is above the Mode's byte.
void executor_write(const Place* place, Word address, const Extent* extent, const Engine* engine, Word site) {
    visit(place->history, Mode(site & 0xFF), address, &extent->footprint, *engine, site >> 8);
}

// Before Python reads or writes these bytes of an L1.
void executor_take_in(Place* place, Word start, Word stop) { place->pages.to_write(start, stop); }

// As MemorySystem.preload does.
void executor_preload(Place* place, Word address, const char* bytes, Word size) {
    const Footprint footprint{size, 0};
    memcpy(place->pages.to_write(address, address + size), bytes, size);
    visit(place->history, WRITE, address, &footprint, {}, 0);
}

void executor_multicast(const char* bytes, Word address, Word size) {
    if (parcel) parcel->release();
    parcel = Parcel::make(bytes, address, size);
}

void executor_land(Place* place) { place->pages.receive(parcel); }
}
