// The card's threads, and whose turn it is.
#pragma once
#include "../../machine/native/clocks.h"
#include "../../machine/native/plans.h"

using Word = int64_t;

struct Risc {
    Reader reader;
    Plans* plans;
    Engine* engine;
    const Word *core, *own;  // Each begins with its kind.
    Risc* next_at_gate;
    const char* awaited;  // The word of L1 that it is parked for, if any, and what that held then.
    uint32_t awaited_value;
    struct Knowledge* knowledge;  // As of its last volatile store.
    uint32_t number;
    bool begun, in_python, careful, moved;
};

constexpr Word MOST_BASES = 32;

// Its first fields are shared with executor.py.
static struct Card {
    const Record* record;
    Word record_bytes, subject, calls, ended_count;
    Word* ended;  // The numbers of the threads that have ended since Python last looked.
    uint64_t random, restlessness;  // Without a seed, the order is fixed.
    uint32_t* times;
    Ring<Risc*> ready;
    Risc* running;
    uint32_t woken;  // In its turn.
    bool moved, parks;
    char* bases[MOST_BASES];
} card;

// Those that one turn wakes go first, while the data that they waited for is still in the host's cache. They keep their
// order, so pack waits until math has begun on the other half of DST, and the host's other cores have work meanwhile.
static void wake(Risc* thread) {
    card.ready.push(nullptr);
    --card.ready.first;
    for (uint32_t at = 0; at < card.woken; ++at) card.ready[at] = card.ready[at + 1];
    card.ready[card.woken++] = thread;
}

extern "C" {

// A new moment for the running thread, which is after all that it has waited for.
void executor_tick() { card.running->engine->time = ++*card.times, card.running->engine->settle(); }

void executor_park(Risc** gate) {
    card.running->next_at_gate = *gate;
    *gate = card.running, card.parks = true;
}

void executor_open(Risc** gate) {
    for (; *gate; *gate = (*gate)->next_at_gate) wake(*gate);
}
}
