// What the executor knows of a launch, its cores and its plans. ../native_state.py mirrors the fields that Python uses.
#pragma once
#include "../../../machine/native/plans.h"
#include "../../../machine/native/programs.h"
#include "../../../machine/native/shadow.h"
#include "../../../machine/native/timeline.h"

using Word = int64_t;

// As in chips.py, modes.py and timing/recorder.py.
constexpr Word PIPES = 11, EVENT_IDS = 8, SPACES = 16, CACHE_LINE = 64, SCALAR_PIPE = 0;
constexpr Word SETTINGS = 2, INTRINSIC_FRAMES = 1, NO_SITE = -1;
constexpr Word ROLES = 16, RESUME = 0, END = 14, ISSUE = 15;
constexpr Word MOST_OPERANDS = 3, MOST_ACCESSES = 1024, MOVES_KEPT = 8;

enum StateSlot { MODES, TENSORS, IDENTITY };
enum Action : Word {
    ONLY_STATE,
    PYTHON,
    COMPUTE,
    SET_FLAG,
    WAIT_FLAG,
    BARRIER,
    DRAIN,
    LOAD,
    STORE,
    SIGNAL_CORES,
    WAIT_FOR_CORES
};

// An allocation in GM, and who has used each of its cache lines from a scalar unit.
struct Allocation {
    Word size, copied_to, stored_to;
    uint32_t* lines;
};

// A window of a memory.
struct Area {
    char* data;
    Memory* memory;
    Word start, size;
    Allocation* allocation;  // The rest are for GM.
    Word timeline_start;
    Word retyped;  // Whether the check of element types needs to see the next access.
};

struct PlannedAccess {
    Area* area;  // In GM. Otherwise it is the core's own memory of `space`.
    Word space, operand, offset, alignment, low, high;
    Mode mode;
    Word small;  // Whether it could be a poll or a signal.
    const Footprint* footprint;
    Word timeline_footprint;
    // If the plan carries origins through this access: its elements, in their order, and the origin of what it finds
    // never written.
    const Footprint* ordered;
    Word elements, element_size, never_written;
};

// An instruction's claim on a setting of the mask. mask_scopes.py explains them.
struct Claim {
    Word shared;   // Negative if it makes none.
    Word excused;  // How many of the setting's calls must still be running, for an inherited setting to be no fault.
};

struct Plan {
    Action action;
    Word number, site, pipe, target, event, kind;
    Word replies, reply, new_modes, new_tensors, renews;
    Word move_slot, move;
    Word settles, takes_turns;
    Word tensors_used;  // 1, or 2 if the core has made a tensor.
    Claim claims[SETTINGS];
    Word operand_count, operands[MOST_OPERANDS];
    Word access_count;
    const PlannedAccess* accesses;
    const Program* program;
    Word origin_count;  // The elements of all the accesses that carry origins. Its writes then follow all its reads.
    const Plan* if_undefined;  // The same instruction, with origins for all its reads.
    Word plans_undefined_at_once;  // Whether to ask for that before Python has had to run the instruction.
};

struct Token {
    Clock* proof;
    Word site, sender;
};

struct Pipe;

struct Flag {
    Word source, target, event;
    Word taken, sets_issued, waits_issued, last_set, first_of_two, second_of_two;
    Word task_waits;
    Ring<Token> tokens;
    Pipe* waiter;
};

// A setting of the mask, as an instruction finds it when it is issued.
struct Standing {
    Word stamp, running_calls;
};

struct Work {
    Action action;
    Word site, issued, issuer, modes;
    Flag* flag;
    const Plan* plan;
    Clock* news;
    Standing settings[SETTINGS];
    uint64_t operands[MOST_OPERANDS];
};

struct Core;

struct Pipe {
    Word is_blocked;
    Word tolerates_itself;  // The `tensors_used` of the plan in which Python has judged such a race.
    Word races_with_itself;
    Ring<Work> pending;
    Engine* engine;
    Core* core;
    Word number, proof_given;
};

struct Scope {
    Word stamp, depth;
};

struct Moves {
    Word count, moves[MOVES_KEPT][2];
};

struct Executor;

struct Core {
    Reader reader;
    uint32_t states[4];
    Word number, halted, site, unfenced, latest;
    Word writes, progress, answers;
    Word spinning;  // Whether the core that it waits for needs a turn.
    Word serial, stamps[SETTINGS], depth, frames[DEEPEST];
    Area memories[SPACES];
    List<Moves> moves;  // By the slot of each buffer.
    List<Flag*> own_flags;
    Flag finished;  // What each pipe sets at the end of its work, when the scalar unit waits for that.
    Executor* executor;
    Plans* plans;
    Engine *scalar, *stores;
    Word begun, backlog;
    uint32_t work;  // The kernel's own arithmetic before the current request.
    Clock* proof;  // What the scalar unit's instructions follow, until that changes.
    Word proofs;
    Scope scopes[SETTINGS];
    Word pipe_count;
    Pipe *pipes[PIPES], *in_order[PIPES];
    Flag* flags[PIPES][PIPES][EVENT_IDS];
};

enum Question : Word {
    PERFORM, AWAIT_TURN, END_TURN, JUDGE, WAKE, CONTEST, ALLOCATE, ADD_PIPE, SIGNAL, TAKE_SIGNAL, PLAN_UNDEFINED
};

struct Executor {
    Word (*python)(Question, Core*, Word, Word, Word);
    uint32_t* times;
    Timeline* timeline;
    Word failed, stepwise, checked;
    // Whether Python must follow every small access, and whether it has missed any. contention.py explains these.
    Word exact, skipped;
    Ring<Pipe*> ready;
};
