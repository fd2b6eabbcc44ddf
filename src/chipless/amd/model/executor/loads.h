// Checks a load, and carries it out.
#pragma once
#include "access.h"

namespace loads {

// Byte by byte, for a load that reaches several memories, or bytes that are undefined.
[[gnu::noinline]] inline void load_with_care(const Access& access, Target target, Mode mode, bool marks,
                                             Loaded& loaded) {
    if (marks) loaded.mark();
    for_lanes(target.lanes, [&](u32 lane) {
        for (u32 byte = 0, from = access.offset(lane); byte < access.worker.size; ++byte, ++from) {
            Loaded::byte(loaded.slots[byte / 4]->data, lane, byte) = access.data(target)[from];
            if (marks && access.is_undefined(target, mode, from))
                Loaded::byte(loaded.slots[byte / 4]->marks, lane, byte) = 0xFF;
        }
    });
}

// Notes the load in each of its lines, and gives some bits if any of its bytes is undefined.
INLINE u64 check(const Access& access, const Target target, Mode mode, const Pattern& pattern, u64& loads) {
    const u32 origin = access.origin(target);
    if (mode == WRITTEN) access.act(!target.memory, false);
    if (mode != CONSTANT) access.note_look(origin + pattern.lowest);
    bool safe = true;
    u64 undefined = 0;
    for (auto *piece = pattern.pieces, *end = piece + pattern.count; piece < end; ++piece)
        undefined |= access.read(target, mode, origin / LINE + piece->line, piece->mask, safe);
    loads |= (target.memory ? 0 : access.worker.load) | (safe ? 0 : RACED);
    return undefined;
}

[[gnu::noinline]] inline u64 check_anywhere(Code code, Wave& wave, Target target, Mode mode, const Pattern& pattern,
                                            u64& loads) {
    return check(Access(code, wave), target, mode, pattern, loads);
}

// For any load. Lanes that are off get 0.
template <u32 CHUNKS>
[[gnu::noinline]] Code load_from_all(Code code, Wave& wave) {
    const Access access(code, wave);
    Worker& worker = access.worker;
    Loaded loaded(code + 1, wave);
    for (u32 word = 0; word < loaded.count; ++word) memset(loaded.slots[word]->data, 0, CHUNKS * sizeof(Words));
    for (u32 at = 0; at < worker.target_count; ++at) {
        const Target target = worker.targets[at];
        if (!access.is_in_bounds(target)) return wave.give_up("a load past its array");
        if (target.kind == Target::SCRATCH) {
            scratch::load(wave, target.lanes, loaded);
            continue;
        }
        const Mode mode = target.memory ? target.memory->enter(READ_SO_FAR) : WRITTEN;
        const u64 undefined = check_anywhere(code, wave, target, mode, access.pattern<CHUNKS>(target), loaded.loads);
        load_with_care(access, target, mode, undefined, loaded);
    }
    if (worker.past_lds) loaded.mark();
    for (u32 at = 0; worker.past_lds && at < loaded.count * CHUNKS; ++at)
        loaded.slots[at / CHUNKS]->marks[at % CHUNKS] |= truth_of(worker.past_lds, at % CHUNKS);
    for (u32 word = 0; word < loaded.count; ++word) {
        Slot& slot = *loaded.slots[word];
        slot.last = CHUNKS - 1, slot.state = loaded.is_marked ? MARKED : DEFINED;
        slot.trail = Trail{loaded.loads | loaded.spilled[word]};
    }
    return access.finish(code + 1 + loaded.count);
}

[[gnu::noinline]] inline void mark(Code code, Wave& wave, Mode mode) {
    Loaded loaded(code + 1, wave);
    load_with_care(Access(code, wave), wave.worker->targets[0], mode, true, loaded);
    for (u32 word = 0; word < loaded.count; ++word) loaded.slots[word]->state = MARKED;
}

// The same, quickly, where the lanes all reach LDS or one array. `WORDS` is 0 for a size that is known only now.
template <u32 CHUNKS, bool IN_LDS, u32 WORDS>
Code load(Code code, Wave& wave) {
    const Access access(code, wave);
    Worker& worker = access.worker;
    const Target target = access.sole_target<IN_LDS>();
    if (!target.lanes) [[unlikely]] [[clang::musttail]] return load_from_all<CHUNKS>(code, wave);
    const u32 size = WORDS ? 4 * WORDS : worker.size, count = (size + 3) / 4;
    const Pattern& pattern = access.pattern<CHUNKS>(target);
    if (!access.is_in_bounds(target, pattern)) return wave.give_up("a load past its array");
    const Mode mode = IN_LDS ? WRITTEN : target.memory->enter(READ_SO_FAR);
    u64 loads = 0;
    const u64 undefined = IN_LDS                ? check(access, target, WRITTEN, pattern, loads)
                          : mode == READ_SO_FAR ? check(access, target, READ_SO_FAR, pattern, loads)
                                                : check_anywhere(code, wave, target, mode, pattern, loads);
    if (!IN_LDS) __builtin_prefetch(target.memory->data + access.origin(target) + AHEAD);
    Slot* slots[4];
    for (u32 word = 0; word < count; ++word) slots[word] = &wave.result(code[1 + word]);
    BY_SIZE(gather, size, access.data(target) + access.origin(target), pattern, slots)
    for (u32 word = 0; word < count; ++word) {
        Slot& slot = *slots[word];
        for (u32 chunk = 0; target.lanes != EVERY<CHUNKS> && chunk < CHUNKS; ++chunk)
            slot.data[chunk] &= truth_of(target.lanes, chunk);
        slot.last = CHUNKS - 1, slot.state = DEFINED, slot.trail = Trail{loads};
    }
    if (undefined) [[unlikely]] mark(code, wave, mode);
    access.join_queues(IN_LDS);
    CONTINUE_AT(code + 1 + count);
}

// The compiler widens these. What they read past the end is undefined.
[[gnu::noinline]] inline Code load_any_scalar(Code code, Wave& wave) {
    const Access access(code, wave);
    const u32 size = code[1], count = (size + 3) / 4;
    const Code sources = code + 2 + count;
    u64 address = 0;
    for (u32 word = 0; word < 4; ++word) {
        const Slot& part = wave.slot(sources[word]);
        if (!part.can_steer()) return wave.give_up("an undefined address");
        address += u64(part.lane(0)) << word % 2 * 32;
    }
    if (address & (size < 4 ? size - 1 : 3)) return wave.give_up("a misaligned scalar load");
    const Mapping* const mapping = aiming::mapping_of(address, code, wave);
    if (!mapping) return nullptr;
    const Target target = access.worker.targets[0] = {Target::GLOBAL, mapping->memory};
    const u32 start = address - mapping->address, left = target.memory->size - start,
              present = left < size ? left : size;
    const Mode mode = target.memory->enter(READ_SO_FAR);
    access.worker.target_count = 1;
    if (mode == WRITTEN) access.act(false, false);
    if (mode != CONSTANT) access.note_look(start);
    bool safe = true;
    u64 undefined = present < size ? ~u64(0) << present : 0;
    for_lines(start, present, [&](u32 line, u64 mask) __attribute__((always_inline)) {
        const u64 found = access.read(target, mode, line, mask, safe);
        undefined |= line == start / LINE ? found >> start % LINE : found << (LINE - start % LINE);
    });
    const u8* data = target.memory->data + start;
    u8 padded[LINE];
    if (present != 4 * count) [[unlikely]] data = static_cast<u8*>(memcpy(memset(padded, 0, LINE), data, present));
    if (present < size && size < LINE) undefined &= (u64(1) << size) - 1;
#pragma nounroll
    for (u32 word = 0; word < count; ++word, undefined >>= 4) {
        u32 value;
        memcpy(&value, data + 4 * word, 4);
        const u32 marks = ((undefined & 15) * 0x204081 & 0x01010101) * 0xFF;
        wave.slot(code[2 + word]).fill(value, marks, Trail{safe ? 0 : RACED});
    }
    return access.finish(sources + 4);
}

// The same, quickly, for whole words of the kernel's arguments, which are the first mapping.
inline Code load_scalar(Code code, Wave& wave) {
    const u64 size = code[1], count = (size + 3) / 4;
    Code next = code + 2 + count;
    const Source<u64> base(next, wave), offset(next, wave);
    const u64 address = base.lane(0) + offset.lane(0);
    const bool is_plain = (base.state() & offset.state()) == DEFINED && !(base.last | offset.last) &&
                          !((base.trail() | offset.trail())[0] & RACED) && (address | size) % 4 == 0;
    const Mapping& arguments = wave.worker->launch->mappings[0];
    const u64 start = address - arguments.address;
    if (!is_plain || start >= arguments.size || start + size > arguments.size) [[unlikely]]
        [[clang::musttail]] return load_any_scalar(code, wave);
    const Memory& memory = *arguments.memory;
    u64 undefined = 0;
    if (memory.undefined) for_lines(start, size, [&](u32 line, u64 mask) { undefined |= memory.undefined[line] & mask; });
    if (undefined) [[clang::musttail]] return load_any_scalar(code, wave);
    const u32* const words = reinterpret_cast<const u32*>(memory.data + start);
#pragma nounroll
    for (u64 word = 0; word < count; ++word) wave.result(code[2 + word]).fill(words[word]);
    wave.worker->target_count = 0, wave.queues |= 1 << KM;
    CONTINUE_AT(next);
}

#define LOAD_STEPS(LANES)                                                                                    \
    {"load " #LANES, load<LANES / CHUNK, false, 0>}, {"load lds " #LANES, load<LANES / CHUNK, true, 0>}, \
    {"load word " #LANES, load<LANES / CHUNK, false, 1>}, {"load word lds " #LANES, load<LANES / CHUNK, true, 1>}

constexpr NamedStep STEPS[] = {LOAD_STEPS(32), LOAD_STEPS(64), {"load scalar", load_scalar}, {}};

}  // namespace loads
