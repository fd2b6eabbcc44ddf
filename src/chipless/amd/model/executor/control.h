// Branches, EXEC, barriers, and the queues of queues.py.
#pragma once
#include "across_lanes.h"
#include "worker.h"

namespace control {

constexpr u32 MOST_OUTSTANDING = 64, MODE_BITS = 24;

inline Code leave(Code, Wave&) { return nullptr; }
inline Code refuse(Code, Wave& wave) { return wave.give_up("an instruction with no plan"); }

// A value that may have raced does no harm if it only chooses between two computations, as in dataflow.py.
// The operands begin with the instruction's address. False if Python must be asked.
RARE bool mislead(Code code, Wave& wave) {
    wave.misled = RACED;
    if (peek(wave.worker->launch->only_computes[code[0] / 4])) return true;
    wave.worker->report.address = code[0];
    return wave.ask(NEEDS_VERDICT, code);
}

inline Code steer(Code code, Wave& wave) {
    const Slot& value = wave.slot(code[1]);
    if (!value.is_defined_in(wave.every)) return wave.give_up("an undefined branch");
    if (value.has_raced() && !mislead(code, wave)) return nullptr;
    CONTINUE_AT(code + 2);
}

// What the plan has taken for granted.
inline Code expect(Code code, Wave& wave) {
    if (wave.slot(code[0]).lanes(wave.every) != wave.every) return wave.give_up("a case with no plan");
    CONTINUE_AT(code + 1);
}

// The distance is from the next instruction.
inline Code branch(Code code, Wave& wave) {
    const Slot& taken = wave.slot(code[2]);
    if (taken.state != DEFINED || taken.last) return wave.give_up("an undefined branch");
    if (taken.has_raced() && !mislead(code, wave)) return nullptr;
    if (taken.lane(0)) wave.pc += code[1];
    CONTINUE_AT(code + 3);
}

inline Code jump(Code code, Wave& wave) {
    const Slot &low = wave.slot(code[0]), &high = wave.slot(code[1]);
    if (!low.can_steer() || !high.can_steer()) return wave.give_up("an undefined branch");
    wave.pc = (low.lane(0) | u64(high.lane(0)) << 32) - wave.worker->launch->image_address;
    return code + 2;
}

// The instruction has a plan for each value of some scalar, which the key of its block then has.
inline Code ask(Code code, Wave& wave) {
    if (!wave.slot(code[0]).can_steer()) return wave.give_up("an undefined branch");
    wave.mode |= u64(wave.slot(code[0]).lane(0)) << MODE_BITS;
    return code + 1;
}

INLINE void switch_lanes(Wave& wave, u64 lanes) {
    wave.exec = lanes & wave.every;
    if (wave.exec != wave.every) across_lanes::spread(wave.registers[ACTIVE], wave.exec, 0, Trail{}, wave);
}

inline Code take_exec(Code code, Wave& wave) {
    Slot &low = wave.registers[EXEC_LO], &high = wave.registers[EXEC_HI];
    low.trail = high.trail = Trail{};
    if (low.last || high.last) return wave.give_up("a case with no plan");
    switch_lanes(wave, low.lane(0) | u64(high.lane(0)) << 32);
    CONTINUE_AT(code);
}

inline Code signal(Code code, Wave& wave) {
    if (wave.issued[PROGRAM] != wave.passed) return wave.give_up("a barrier that is signalled twice");
    wave.done[PROGRAM] = ++wave.issued[PROGRAM];
    memcpy(wave.at_signal, wave.done, sizeof wave.done);
    return code;
}

inline Code await(Code code, Wave& wave) {
    if (wave.issued[PROGRAM] == wave.passed) return wave.give_up("a barrier that is not signalled");
    wave.status = AT_BARRIER;
    return code;
}

inline Code end(Code code, Wave& wave) {
    if (wave.issued[PROGRAM] != wave.passed) return wave.give_up("a barrier that is not waited for");
    memset(wave.at_signal, 0xFF, sizeof wave.at_signal), wave.status = ENDED;
    return code;
}

INLINE void wait_until(Wave& wave, u32 counter, u32 most) {
    if (wave.issued[counter] - wave.done[counter] > most) wave.done[counter] = wave.issued[counter] - most;
}

inline Code wait(Code code, Wave& wave) {
    wait_until(wave, code[0], code[1]);
    if (!code[1]) wave.loading &= ~(1 << code[0]);
    CONTINUE_AT(code + 2);
}

inline Code count(Code code, Wave& wave) {
    wave.queues |= 1 << code[0];
    return code + 1;
}

// No load may be in flight to these registers.
inline Code arrived(Code code, Wave& wave) {
    bool is_early = false;
#pragma nounroll
    for (u32 at = wave.loading ? code[0] : 0; at; --at) {
        const Slot& slot = wave.registers[code[at]];
        is_early |= slot.ticket > wave.done[slot.counter];
    }
    if (is_early) return wave.give_up("a missing wait");
    CONTINUE_AT(code + 1 + code[0]);
}

// The registers that an instruction writes wait for its ticket. False if another load may still overwrite one.
INLINE bool take_ticket(Code code, Wave& wave, u32 counter) {
    const u32 ticket = wave.issued[counter] + 1;
#pragma nounroll
    for (u64 at = code[0]; at; --at) {
        Slot& slot = wave.result(code[at]);
        const bool is_in_order = slot.counter == counter && counter != KM;
        if (slot.ticket > wave.done[slot.counter] && !is_in_order) return false;
        slot.counter = counter, slot.ticket = ticket;
    }
    if (code[0]) wave.loading |= 1 << counter;
    return true;
}

INLINE bool join(Wave& wave, u32 counter) {
    const bool has_room = !(++wave.issued[counter] >> 31);
    if (counter != KM && counter != STORES) wait_until(wave, counter, MOST_OUTSTANDING);
    return has_room;
}

// The instruction joins its queues, with the registers that it writes.
inline Code retire(Code code, Wave& wave) {
    const u32 queues = wave.queues, counter = __builtin_ctz(queues);
    if (code[0] && queues != 1u << counter) return wave.give_up("a case with no plan");
    if (!take_ticket(code, wave, counter)) return wave.give_up("a missing wait");
    for (u32 left = queues; left; left &= left - 1)
        if (!join(wave, __builtin_ctz(left))) return wave.give_up("too many accesses");
    wave.queues = 0;
    return code + 1 + code[0];
}

// The same, where the plan knows the one queue.
inline Code retire_on(Code code, Wave& wave) {
    const u32 counter = code[0];
    const Code next = code + 2 + code[1];
    if (!take_ticket(code + 1, wave, counter)) return wave.give_up("a missing wait");
    if (!join(wave, counter)) return wave.give_up("too many accesses");
    wave.queues = 0;
    CONTINUE_AT(next);
}

constexpr NamedStep STEPS[] = {
    {"leave", leave}, {"refuse", refuse}, {"steer", steer}, {"expect", expect}, {"branch", branch}, {"jump", jump},
    {"take_exec", take_exec}, {"signal", signal}, {"await", await}, {"end", end}, {"wait", wait}, {"count", count},
    {"ask", ask}, {"arrived", arrived}, {"retire", retire}, {"retire on", retire_on}, {},
};

}  // namespace control
