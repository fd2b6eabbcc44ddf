// The first step of an access: which memory each lane reaches, and where. It changes nothing, so it can be run again.
#pragma once
#include "integers.h"
#include "worker.h"

namespace aiming {

constexpr u32 REGION_MASK = 0xFFFFF, DISCARD = 0x7FFFFFFF, FARTHEST_BACK = 1 << 30;

// An instruction that reaches memory begins with this.
inline Code at(Code code, Wave& wave) {
    Worker& worker = *wave.worker;
    worker.site = code[0], worker.bounds = __builtin_bit_cast(Bounds, code[1]), worker.load = code[2];
    ++worker.history.serial;
    CONTINUE_AT(code + 3);
}

// The operands are the lanes, and then the words of an address.
RARE bool is_defined(Code code, Wave& wave, u32 words, u64 lanes) {
    for (u32 word = 0; word <= words; ++word)
        if (!wave.slot(code[word]).is_defined_in(word ? lanes : wave.every)) return false;
    return true;
}

// Reads the size, the lanes, and how many words of address follow. Gives null if they are not fit to use.
INLINE Code begin(Code code, Wave& wave, u32 words, bool may_be_ghosts, u64& lanes) {
    Worker& worker = *wave.worker;
    const Slot& enabled = wave.slot(code[1]);
    lanes = enabled.lanes(wave.every);
    u8 state = enabled.state;
    u64 loads = enabled.trail[0];
    for (u32 word = 0; word < words; ++word)
        state &= wave.slot(code[2 + word]).state, loads |= wave.slot(code[2 + word]).trail[0];
    if (loads & RACED && lanes) return wave.give_up("a load that may race");
    if (state != DEFINED && !is_defined(code + 1, wave, words, lanes)) return wave.give_up("an undefined address");
    if (lanes & ~wave.launched && !may_be_ghosts) return wave.give_up("lanes that have no work-item");
    const u32 site = worker.site;
    const u64 bit = lanes ? Sites::bit(site) : 0;
    if (worker.after_last_barrier.word(site) & bit) return wave.give_up("a skipped barrier");
    wave.since_barrier.word(site) |= bit;
    worker.size = code[0], worker.target_count = 0, worker.past_lds = 0;
    return code + 2;
}

// Keeps the sum of two words as the offsets, and gives the lanes at which the access fits in so many bytes.
template <u32 CHUNKS>
INLINE u64 within(Code code, Wave& wave, u64 bytes) {
    Worker& worker = *wave.worker;
    const Source<u32> base(code, wave), offset(code, wave);
    const u32 limit = bytes - worker.size;
    Words highest = {};
    for (u32 chunk = 0; chunk < CHUNKS; ++chunk)
        highest = __builtin_elementwise_max(highest, worker.offsets[chunk] = base.at(chunk) + offset.at(chunk));
    if (bytes < worker.size) return 0;
    if (!bits_of(highest > limit)) return wave.every;
    u64 fits = 0;
    for (u32 chunk = 0; chunk < CHUNKS; ++chunk) fits |= bits_of(worker.offsets[chunk] <= limit) << chunk * CHUNK;
    return fits;
}

// The chips drop a store that is far past LDS, which Triton uses as a mask. A load from there is undefined.
template <u32 CHUNKS, bool STORES, bool LOADS>
Code in_lds(Code code, Wave& wave) {
    Worker& worker = *wave.worker;
    u64 lanes;
    if (!(code = begin(code, wave, 2, false, lanes))) return nullptr;
    const u64 outside = lanes & ~within<CHUNKS>(code, wave, worker.launch->lds_bytes);
    for (u64 left = LOADS ? 0 : outside; left; left &= left - 1)
        if (!STORES || reinterpret_cast<u32*>(worker.offsets)[__builtin_ctzll(left)] - DISCARD > 0xFFFF)
            return wave.give_up("an access past LDS");
    if (LOADS) worker.past_lds = outside;
    if (lanes & ~outside) worker.targets[worker.target_count++] = {Target::LDS, nullptr, lanes & ~outside};
    CONTINUE_AT(code + 2);
}

template <u32 CHUNKS>
Code in_scratch(Code code, Wave& wave) {
    Worker& worker = *wave.worker;
    u64 lanes;
    if (!(code = begin(code, wave, 2, true, lanes))) return nullptr;
    if (lanes & ~within<CHUNKS>(code, wave, worker.launch->scratch_bytes))
        return wave.give_up("an access past scratch");
    if (lanes) worker.targets[worker.target_count++] = {Target::SCRATCH, nullptr, lanes};
    return code + 2;
}

// Null if Python must be asked. The step then runs again.
INLINE const Mapping* mapping_of(u64 address, Code operands, Wave& wave) {
    const Launch& launch = *wave.worker->launch;
    for (const Mapping *each = launch.mappings, *end = each + peek(launch.mapping_count); each < end; ++each)
        if (address - each->address < each->size) return each;
    wave.worker->report.address = address, wave.ask(NEEDS_MAPPING, operands);
    return nullptr;
}

// Drops the lanes that are past a buffer's end. False if one is only partly so, or seems to have a negative offset.
INLINE bool fit_buffer(Code code, Wave& wave, u64& lanes) {
    const Slot &low = wave.slot(code[0]), &high = wave.slot(code[1]), &limit_low = wave.slot(code[2]);
    const u64 limit = limit_low.lane(0) | u64(wave.slot(code[3]).lane(0)) << 32;
    if (limit_low.last | wave.slot(code[3]).last) return false;
    const u32 size = wave.worker->size, highest = limit - size < ~0u ? limit - size : ~0u;
    u64 fits = 0, masked = 0;
    for (u32 chunk = 0; chunk <= wave.last; ++chunk) {
        const Words offset = low.at(chunk), is_small = as<u32>(high.at(chunk) == 0);
        fits |= bits_of(is_small & as<u32>(offset <= highest)) << chunk * CHUNK;
        masked |= bits_of(is_small & as<u32>(offset < -FARTHEST_BACK) & as<u32>(offset >= u32(limit))) << chunk * CHUNK;
    }
    if (limit < size) fits = 0;
    for (u64 left = lanes & ~fits & (limit >> 32 ? ~u64(0) : ~masked); left; left &= left - 1) {
        const u32 lane = __builtin_ctzll(left);
        const u64 offset = low.lane(lane) | u64(high.lane(lane)) << 32;
        const i32 meant = offset;
        const bool is_negative = offset >= -FARTHEST_BACK && meant > -i32(FARTHEST_BACK) && meant < i32(FARTHEST_BACK);
        if (offset + size <= limit) fits |= left & -left;
        else if (offset < limit || offset + size < size || (is_negative && meant != -1)) return false;
    }
    lanes &= fits;
    return true;
}

enum Reach { PLAIN, FLAT, BUFFER };

// Takes the first lane that is left, with all the others that reach its memory.
template <u32 CHUNKS, bool IS_FLAT>
[[gnu::noinline]] bool in_several(const Code operands, Wave& wave, u64 lanes) {
    Worker& worker = *wave.worker;
    Code parts = operands + 2;
    const Source<u64> base(parts, wave), offset(parts, wave);
    while (lanes) {
        const u32 first = __builtin_ctzll(lanes);
        const u64 address = base.lane(first) + offset.lane(first), top = address >> 32;
        Target target{Target::GLOBAL};
        u64 start = top << 32, bytes;
        u32 compared = ~0u;
        if (IS_FLAT && top == LDS_REGION) {
            target.kind = Target::LDS, bytes = worker.launch->lds_bytes;
        } else if (IS_FLAT && (top & REGION_MASK) == SCRATCH_REGION) {  // Above that, gfx1250 keeps the lane.
            target.kind = Target::SCRATCH, bytes = worker.launch->scratch_bytes, compared = REGION_MASK;
        } else if (const Mapping* mapping = mapping_of(address, operands, wave)) {
            target.memory = mapping->memory, start = mapping->address, bytes = mapping->size;
            worker.likely_mapping() = *mapping;
        } else {
            return false;
        }
#pragma nounroll
        for (u32 chunk = 0; chunk < CHUNKS; ++chunk) {
            Words low = base.low.at(chunk), high = base.high.at(chunk);
            integers::add_halves(low, high, offset.low.at(chunk), offset.high.at(chunk));
            integers::add_halves(low, high, all(u32(-start)), all(u32(-start >> 32)));
            const Chunk<i32> fits = ((high & compared) == 0) & (low <= u32(bytes - worker.size));
            worker.offsets[chunk] = fits ? low : worker.offsets[chunk];
            target.lanes |= bits_of(fits) << chunk * CHUNK;
        }
        if (bytes < worker.size || !(target.lanes >> first & 1)) return wave.give_up("an access out of bounds");
        target.lanes &= lanes, lanes &= ~target.lanes;
        worker.targets[worker.target_count++] = target;
    }
    return true;
}

// Nearly always, the lanes share their base or their offset, and reach the array that this instruction reached before.
template <u32 CHUNKS>
INLINE bool in_one(Worker& worker, const Source<u64>& shared, const Source<u64>& own, u64 lanes) {
    const Mapping mapping = worker.likely_mapping();
    if (shared.last || mapping.size < worker.size) return false;
    const u64 start = mapping.address - shared.lane(0);
    Words highest = {}, above = {};
    for (u32 chunk = 0; chunk < CHUNKS; ++chunk) {
        Words low = worker.offsets[chunk] = own.low.at(chunk) - u32(start);
        Words high = own.high.at(chunk) - u32(start >> 32) + as<u32>(own.low.at(chunk) < u32(start));
        if (lanes != EVERY<CHUNKS>) [[unlikely]] low &= truth_of(lanes, chunk), high &= truth_of(lanes, chunk);
        highest = __builtin_elementwise_max(highest, low), above |= high;
    }
    if (bits_of((above != 0) | (highest > u32(mapping.size - worker.size)))) return false;
    worker.targets[0] = {Target::GLOBAL, mapping.memory, lanes}, worker.target_count = 1;
    return true;
}

template <u32 CHUNKS, Reach REACH>
Code in_memory(Code operands, Wave& wave) {
    constexpr u32 WORDS = REACH == BUFFER ? 6 : 4;
    u64 lanes;
    const Code code = begin(operands, wave, WORDS, false, lanes);
    if (!code) return nullptr;
    if (REACH == BUFFER && !fit_buffer(code + 2, wave, lanes)) return wave.give_up("an odd offset in a buffer");
    Code parts = code;
    const Source<u64> base(parts, wave), offset(parts, wave);
    const bool is_aimed = !lanes || (base.last ? in_one<CHUNKS>(*wave.worker, offset, base, lanes)
                                               : in_one<CHUNKS>(*wave.worker, base, offset, lanes));
    if (!is_aimed && !in_several<CHUNKS, REACH == FLAT>(operands, wave, lanes)) return nullptr;
    CONTINUE_AT(code + WORDS);
}

#define AIMS(LANES)                                                                                               \
    {"aim lds load " #LANES, in_lds<LANES / CHUNK, false, true>},                                                 \
    {"aim lds store " #LANES, in_lds<LANES / CHUNK, true, false>},                                                \
    {"aim lds update " #LANES, in_lds<LANES / CHUNK, false, false>},                                              \
    {"aim scratch " #LANES, in_scratch<LANES / CHUNK>}, {"aim global " #LANES, in_memory<LANES / CHUNK, PLAIN>},  \
    {"aim flat " #LANES, in_memory<LANES / CHUNK, FLAT>}, {"aim buffer " #LANES, in_memory<LANES / CHUNK, BUFFER>}

constexpr NamedStep STEPS[] = {{"at", at}, AIMS(32), AIMS(64), {}};

}  // namespace aiming
