// The shadow memory has an origin for each byte, and a plan's arithmetic one for each element.
#pragma once
#include "state.h"

inline uint32_t* room_for_origins(List<uint32_t>& room, Word count) { return room.reserve(count), room.items; }

inline List<uint32_t> byte_origins;

// Returns false if Python must see them: an element's bytes differ, or one is the first that is found never written.
inline bool read_origins(const Area& area, Word at, const PlannedAccess& access, const Engine& engine,
                         uint32_t* origins) {
    const Word size = access.element_size;
    uint32_t* by_byte = room_for_origins(byte_origins, access.elements * size);
    visit(area.memory, PEEK, at, access.ordered, engine, 0, by_byte);
    for (Word element = 0; element < access.elements; ++element, by_byte += size) {
        for (Word byte = 1; byte < size; ++byte)
            if (by_byte[byte] != *by_byte) return false;
        if (*by_byte == NEVER_WRITTEN && !access.never_written) return false;
        origins[element] = *by_byte == NEVER_WRITTEN ? access.never_written : *by_byte;
    }
    return true;
}

inline uint32_t* for_each_byte(const PlannedAccess& access, const uint32_t* origins) {
    const Word size = access.element_size, shift = __builtin_ctz(size);
    uint32_t* by_byte = room_for_origins(byte_origins, access.elements * size);
    for (Word byte = 0; byte < access.elements * size; ++byte) by_byte[byte] = origins[byte >> shift];
    return by_byte;
}
