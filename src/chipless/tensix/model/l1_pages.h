// The host's pages behind an L1, which is a private mapping of a file of poison. To fault one in takes several times as
// long as to fill it, so L1s share pages where they can, and l1_pages.py keeps them for the next launch.
#pragma once
#include <sys/syscall.h>
#include <unistd.h>

#include "signals.h"

inline void map_into(char* l1, Word address, Word size, int file, Word offset) {
    if (mmap(l1 + address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, offset) == MAP_FAILED)
        granted<void>(nullptr);
}

// Bytes that go to one address in several L1s. Those share the whole pages of a long block until they write to them.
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

    void land(Place& l1) const {
        char* const to = l1.data + address;
        memcpy(to, bytes, head), memcpy(to + head + shared, bytes + head + shared, size - head - shared);
        if (!shared) return;
        const uint64_t start = address + head, stop = start + shared;
        map_into(l1.data, start, shared, file, 0);
        if (!l1.shared.stop || start < l1.shared.start) l1.shared.start = start;
        if (stop > l1.shared.stop) l1.shared.stop = stop;
    }
} multicast;

extern "C" {

void executor_multicast(const char* bytes, Word address, Word size) { multicast.begin(bytes, address, size); }
void executor_land(Place* l1) { multicast.land(*l1); }

// Makes it all poison again, after a checked launch. Returns the size of the pages that it keeps, which are those that
// the launch touched and did not share.
Word executor_wipe(const Place* l1, int poison) {
    constexpr uint64_t IN_SHADOW = GRANULE * PAGE_GRANULES;
    const uint64_t page = getpagesize(), size = l1->history->size;
    const auto keeps = [&](uint64_t at) {
        return (at < l1->shared.start || at >= l1->shared.stop) && l1->history->pages[at / IN_SHADOW];
    };
    Word kept = 0;
    for (uint64_t start = 0, stop = 0; start < size; start = stop) {
        while (stop < size && keeps(stop) == keeps(start)) stop += page;
        if (!keeps(start)) {
            map_into(l1->data, start, stop - start, poison, start);
            continue;
        }
        for (uint64_t at = start; at < stop; at += 4) memcpy(l1->data + at, &signals.never_written, 4);
        kept += stop - start;
    }
    return kept;
}
}
