// Follows which floats a kernel takes an array to hold, as float_uses.py does. A slot's `made` is 0, or the bit of the
// type that arithmetic gave it, or else the number of a mapping that it was loaded from, above those bits.
#pragma once
#include "worker.h"

namespace made {

constexpr u32 TYPE_BITS = 3;

INLINE Memory* untyped(const Worker& worker) {
    Memory* const memory = worker.target_count ? worker.targets[0].memory : nullptr;
    return memory && memory->is_untyped ? memory : nullptr;
}

INLINE void note(Memory& memory, u32 types) {
    if (types & ~peek(memory.floats)) __atomic_fetch_or(&memory.floats, types, __ATOMIC_RELAXED);
}

inline Code loaded(Code code, Wave& wave) {
    const Mapping* mapping = wave.worker->launch->mappings;
    const Memory* const memory = untyped(*wave.worker);
    while (memory && mapping->memory != memory) ++mapping;
    wave.registers[LOADED].made = memory ? (mapping - wave.worker->launch->mappings + 1) << TYPE_BITS : 0;
    return code;
}

inline Code stored(Code code, Wave& wave) {
    if (Memory* const memory = untyped(*wave.worker)) note(*memory, wave.slot(code[0]).made % (1 << TYPE_BITS));
    return code + 1;
}

inline Code used(Code code, Wave& wave) {
    const u32 from = wave.slot(code[1]).made >> TYPE_BITS;
    if (from) note(*wave.worker->launch->mappings[from - 1].memory, code[0]);
    return code + 2;
}

// Pairs of a register and the slot that it takes after. All are read first.
inline Code passed(Code code, Wave& wave) {
    u32 values[MOST_LANES];
    for (u32 pair = 0; pair < code[0]; ++pair) values[pair] = wave.slot(code[2 + 2 * pair]).made;
    for (u32 pair = 0; pair < code[0]; ++pair) wave.slot(code[1 + 2 * pair]).made = values[pair];
    return code + 1 + 2 * code[0];
}

constexpr NamedStep STEPS[] = {{"loaded", loaded}, {"stored", stored}, {"used", used}, {"passed", passed}, {}};

}  // namespace made
