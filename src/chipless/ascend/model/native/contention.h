// Notices when the scalar units' caches could matter. ../contention.py explains why.
#pragma once
#include "state.h"

// A line's entry is 0, or twice the number of the one core that has used it, plus 1 if that has stored to it.
constexpr uint32_t STORED = 1, LOADED_BY_SEVERAL = ~1u;

inline bool copy_contests(const Executor& executor, Area& area, Word address, const Footprint& footprint,
                          bool writing) {
    Allocation& allocation = *area.allocation;
    allocation.copied_to |= writing;
    if (!(writing ? allocation.lines != nullptr : allocation.stored_to)) return false;
    if (executor.exact) return true;
    uint32_t met = 0;
    footprint.each_run(area.start + address, [&](uint64_t at) {
        for (uint64_t line = at / CACHE_LINE; line <= (at + footprint.run - 1) / CACHE_LINE; ++line)
            met |= allocation.lines[line];
    });
    return writing ? met : met & STORED;
}

inline bool scalar_contests(const Core& core, Area& area, Word address, Word size, bool writing) {
    Allocation& allocation = *area.allocation;
    if (!allocation.lines) allocation.lines = zeroed<uint32_t>(allocation.size / CACHE_LINE + 1);
    allocation.stored_to |= writing;
    if (core.executor->exact) return true;
    const uint32_t own = core.number << 1;
    const Word start = area.start + address;
    for (Word line = start / CACHE_LINE; line <= (start + size - 1) / CACHE_LINE; ++line) {
        uint32_t& entry = allocation.lines[line];
        if ((entry & ~STORED) != own) {
            if (entry & STORED || (entry && writing)) return true;
            const Footprint whole = {CACHE_LINE, 0};
            if (allocation.copied_to && foresee(area.memory, READ, line * CACHE_LINE, &whole, *core.scalar).unordered)
                return true;
            entry = entry ? LOADED_BY_SEVERAL : own;
        }
        entry |= writing;
    }
    return false;
}
