// Where the host has the bytes of an L1, which is a private mapping of a file of poison. A page fault takes far longer
// than filling the page. So L1s share what a multicast brings, and l1_pages.py keeps their pages for the next launch.
#pragma once
#include "turns.h"

// The bytes of one multicast, for as long as some L1 has not taken them in.
struct Parcel {
    Word start, stop, users;
    alignas(16) char bytes[];

    static Parcel* make(const char* bytes, Word address, Word size) {
        free_unused();
        auto* parcel = granted<Parcel>(malloc(sizeof(Parcel) + size));
        parcel->start = address, parcel->stop = address + size, parcel->users = 1;
        return memcpy(parcel->bytes, bytes, size), parcel;
    }

    // The running plan may have yet to read it.
    void release() {
        if (!--users) unused.push(this);
    }

    static void free_unused() {
        while (unused.size) free(unused[--unused.size]);
    }

    static inline List<Parcel*> unused;
};

// A buffer in DRAM has only `data`.
struct Pages {
    static constexpr Word SHORTEST_PARCEL = 1 << 13, PIECE = 1 << 13, MOST_PIECES = 256;

    char* data;
    List<Parcel*> parcels;  // They do not overlap, and `data` is stale beneath them.
    uint64_t own[MOST_PIECES / 64];  // The pieces of `data` that may not be poison.

    const char* to_read(Word start, Word stop) {
        for (const Parcel* parcel : parcels)
            if (parcel->start <= start && stop <= parcel->stop) return parcel->bytes + (start - parcel->start);
        return take_in(start, stop), data + start;
    }

    char* to_write(Word start, Word stop) { return take_in(start, stop), mark(start, stop), data + start; }

    void receive(Parcel* parcel) {
        const Word start = parcel->start, stop = parcel->stop;
        if (stop - start < SHORTEST_PARCEL) return void(memcpy(to_write(start, stop), parcel->bytes, stop - start));
        remove_if([=](const Parcel& old) { return start <= old.start && old.stop <= stop; });
        take_in(start, stop), parcels.push(parcel), ++parcel->users;
    }

    // Makes it all poison again. Only the pieces that this launch wrote stay in memory, and it returns their size.
    Word wipe(Word size, uint32_t poison) {
        remove_if([](const Parcel&) { return true; }), free(parcels.items), Parcel::free_unused();
        Word kept = 0;
        for (Word start = 0, stop = 0; start < size; start = stop) {
            while (stop < size && owns(stop) == owns(start)) stop = stop + PIECE < size ? stop + PIECE : size;
            if (!owns(start)) {
                madvise(data + start, stop - start, MADV_DONTNEED);
                continue;
            }
            for (char *at = data + start, *end = data + stop; at < end; at += 4) memcpy(at, &poison, 4);
            kept += stop - start;
        }
        return kept;
    }

   private:
    bool owns(Word address) const { return own[address / PIECE / 64] >> address / PIECE % 64 & 1; }

    void mark(Word start, Word stop) {
        for (Word piece = start / PIECE; piece * PIECE < stop && piece < MOST_PIECES; ++piece)
            own[piece / 64] |= 1ull << piece % 64;
    }

    template <class Test> void remove_if(Test goes) {
        for (uint32_t at = parcels.size; at--;)
            if (goes(*parcels[at])) parcels[at]->release(), parcels[at] = parcels[--parcels.size];
    }

    // Copies into `data` the parcels that have any of these bytes.
    void take_in(Word start, Word stop) {
        remove_if([=](const Parcel& parcel) {
            if (parcel.stop <= start || stop <= parcel.start) return false;
            memcpy(data + parcel.start, parcel.bytes, parcel.stop - parcel.start);
            return mark(parcel.start, parcel.stop), true;
        });
    }
};
