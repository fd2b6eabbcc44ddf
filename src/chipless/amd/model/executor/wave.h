// A wave, and the steps of a plan that it runs.
#pragma once
#include "slots.h"

// A step is a function, followed in the code by its operands. It returns the next step, or null at a block's end.
using Code = const u64*;
struct Wave;
struct Worker;
using Step = Code (*)(Code, Wave&);

// Or it goes straight on to the next, which is quicker.
#define CONTINUE_AT(next)                                                       \
    do {                                                                        \
        const Code following = next;                                            \
        [[clang::musttail]] return Step(*following)(following + 1, wave);       \
    } while (false)

struct NamedStep {
    const char* name;
    Step step;
};

// Each instruction that joins a queue takes its next ticket. PROGRAM counts barriers, for accesses that need no wait.
enum Counter : u8 { PROGRAM, LOADS, STORES, DS, KM, ASYNC, TENSOR, COUNTERS = 8 };

enum Status : u64 {
    RUNNING, AT_BARRIER, ENDED, UNSTARTED,
    DONE, PAUSED, NEEDS_PLAN, NEEDS_MAPPING, NEEDS_COPY, NEEDS_VERDICT, WRITTEN_AFTER_ALL, NEEDS_ORDER, GAVE_UP
};

// A set of instructions, which may seem to hold a few more than it does.
struct Sites {
    u64 words[16];

    u64& word(u32 address) { return words[address / 256 % 16]; }
    static u64 bit(u32 address) { return u64(1) << address / 4 % 64; }
};

constexpr u32 LOADS_REMEMBERED = 16;

struct Wave {
    u64 bases[4];  // The low bits of an operand say whether it is a constant, a register or an input.
    Worker* worker;
    Slot* registers;                 // And then the temporaries. A wave that has ended leaves them to the next.
    Words *scratch, *scratch_marks;  // [word][chunk]
    u64* scratch_loads;              // For each word, the loads in the trail of what it holds.
    u64 every, exec, launched;       // A bit for each lane.
    u32 last;                        // The last chunk.
    u32 number;                      // In its workgroup.
    u64 pc, mode;
    Code resume;
    Status status;
    const char* reason;

    u32 issued[COUNTERS], done[COUNTERS];
    u32 at_signal[COUNTERS];  // What was done when it last signalled the barrier.
    u32 loading;              // The queues that may have a load to a register in flight, as bits.
    u32 queues;               // Those that the current instruction joins, as bits.
    u32 passed;               // Barriers.
    u64 misled;               // RACED once such a load has decided a branch. The wave must then write nothing.
    u64 last_loads[LOADS_REMEMBERED];
    Sites since_barrier;

    INLINE Slot& slot(u64 operand) const { return *reinterpret_cast<Slot*>(bases[operand & 3] + operand); }

    // The same for a register or a temporary, but sooner. Some processors hold up each load until they know where all
    // the stores before it go.
    INLINE Slot& result(u64 operand) const {
        return *reinterpret_cast<Slot*>(reinterpret_cast<u8*>(registers) + operand - 1);
    }

    // Returns to Python, and then runs the step with these operands again.
    Code ask(Status need, Code operands) {
        status = need, resume = operands - 1;
        return nullptr;
    }

    // The launch may have a finding, so the NumPy model must run it.
    Code give_up(const char* why) {
        status = GAVE_UP, reason = why;
        return nullptr;
    }
};
