// Cores A and B send to R, and the order in which they run is up to the chip.
#include "api/dataflow/noc_semaphore.h"
#include "dataflow_api.h"

enum Case {
    BOTH, EITHER, EITHER_AFTER_A_HANDSHAKE, EITHER_BUT_ONE_IS_LATE, SPIN_FOR_BOTH, SPIN_FOR_EITHER, UNEQUAL_AMOUNTS,
    UNEQUAL_AMOUNTS_SWAPPED, COUNTDOWN, EXACTLY_ONE_OF_TWO, ROUND_NUMBERS, ROUND_NUMBERS_ONE_SHORT, STALE_FLAG,
    FLAG_IN_DATA_THEN_MORE, BARRIER_ROUNDS, DOWN_TWICE, VOLATILE_SUM, VOLATILE_DATA, HEARTBEAT, PLAIN_SPIN, ONE_LOOK,
    FIELDS, WRONG_FIELD, FLAG_IN_DATA, SPIN_FOR_FLAG_IN_DATA, FLAG_IN_LATER_DATA, LOOK_AT_END_OF_DATA,
};
enum Core { A, B, R };

uint32_t arg(int index) { return get_arg_val<uint32_t>(index); }
const uint32_t which = arg(0), me = arg(1), flag = get_semaphore(0), other = get_semaphore(1), two = get_semaphore(2);
const uint32_t page = get_write_ptr(0), own = page + 1024, spare = get_write_ptr(1);

uint64_t at(uint32_t core, uint32_t address) { return get_noc_addr(arg(2 + 2 * core), arg(3 + 2 * core), address); }
volatile uint32_t* word(uint32_t address) { return reinterpret_cast<volatile uint32_t*>(address); }
void send(uint32_t slot, uint32_t to = R) {
    noc_async_write(own, at(to, page + 64 * slot), 64), noc_async_write_barrier();  // @send
}
void use(uint32_t slot) { [[maybe_unused]] uint32_t seen = reinterpret_cast<uint32_t*>(page + 64 * slot)[7]; }  // @use
void add(uint32_t amount = 1, uint32_t to = R, uint32_t where = flag) {
    noc_semaphore_inc(at(to, where), amount);  // @add
}
void set(uint32_t value, uint32_t where = flag) {
    noc_inline_dw_write(at(R, where), value), noc_async_write_barrier();  // @set
}
void reach(uint32_t count, uint32_t where = flag) { noc_semaphore_wait_min(word(where), count); }
void equal(uint32_t count, uint32_t where = flag) { noc_semaphore_wait(word(where), count); }  // @equal

void sender() {
    switch (which) {
        case EITHER_AFTER_A_HANDSHAKE: return me == A ? (send(A), add(1, B), add()) : (reach(1), add());
        case EITHER_BUT_ONE_IS_LATE: return me == A ? (add(1, B), send(A), add()) : (reach(1), add());
        case UNEQUAL_AMOUNTS: return send(me), add(me == A ? 2 : 1);
        case UNEQUAL_AMOUNTS_SWAPPED: return send(me), add(me == A ? 1 : 2);
        case FIELDS:
        case WRONG_FIELD: return send(me), add(1 << 4 * me);
        case COUNTDOWN: return send(me), add(-1, R, two);
        case ROUND_NUMBERS:
        case ROUND_NUMBERS_ONE_SHORT:
        case STALE_FLAG:
            for (int round = 0; round < 3 && me == A; ++round) send(round), set(which == STALE_FLAG ? 1 : round + 1);
            return;
        case LOOK_AT_END_OF_DATA: return me == A ? send(0) : void();
        case FLAG_IN_DATA:
        case SPIN_FOR_FLAG_IN_DATA:
        case FLAG_IN_LATER_DATA:
        case FLAG_IN_DATA_THEN_MORE: return me == A ? (reach(1), send(0), send(1)) : void();
        case VOLATILE_SUM: return;
        case VOLATILE_DATA: return me == A ? set(5, spare) : void();
        case HEARTBEAT: return me == A ? (send(A), set(5, spare)) : void();
        case ONE_LOOK: return add();
        default: return send(me), add();
    }
}

void receiver() {
    switch (which) {
        case BOTH: return reach(2), use(A), use(B);
        case EITHER:
        case EITHER_AFTER_A_HANDSHAKE:
        case EITHER_BUT_ONE_IS_LATE: return reach(1), use(A);
        case SPIN_FOR_BOTH:
        case SPIN_FOR_EITHER: while (*word(flag) < (which == SPIN_FOR_BOTH ? 2 : 1)) {} return use(A);
        case UNEQUAL_AMOUNTS:
        case UNEQUAL_AMOUNTS_SWAPPED: return reach(2), use(A);
        case FIELDS: for (int core : {A, B}) { while (!(*word(flag) >> 4 * core & 15)) {} use(core); } return;
        case WRONG_FIELD: while (!(*word(flag) & 15)) {} return use(B);
        case COUNTDOWN: return equal(0, two), use(A), use(B);
        case EXACTLY_ONE_OF_TWO: return equal(1);
        case ROUND_NUMBERS: for (int round = 0; round < 3; ++round) reach(round + 1), use(round); return;
        case ROUND_NUMBERS_ONE_SHORT: return reach(2), use(2);
        case STALE_FLAG: for (int round = 0; round < 3; ++round) equal(1), use(round); return;
        case FLAG_IN_DATA_THEN_MORE: return *word(page + 60) = 0, add(1, A), equal(16, page + 60), use(0), use(1);
        case FLAG_IN_DATA: return *word(page) = 0, add(1, A), equal(1, page), use(0);
        case SPIN_FOR_FLAG_IN_DATA: for (*word(page + 60) = 0, add(1, A); *word(page + 60) != 16;) {} return use(0);
        case FLAG_IN_LATER_DATA: return *word(page + 64) = 0, add(1, A), equal(1, page + 64), use(0);
        case LOOK_AT_END_OF_DATA: *word(own) = *word(page + 60); return;  // @peek
        case DOWN_TWICE: return Semaphore(0).down(1), Semaphore(0).down(1), use(A), use(B);  // @down
        case VOLATILE_SUM: *word(spare) += 1; return;  // @sum
        case VOLATILE_DATA: *word(own) = *word(spare); return;  // @load
        case HEARTBEAT: while (*word(spare) != 5) *word(own) += 1; return use(A);
        case PLAIN_SPIN: while (*reinterpret_cast<uint32_t*>(flag) < 2) {} return;  // @plain
        case ONE_LOOK: *word(own) = *word(flag);  // @look
    }
}

void kernel_main() {
#ifdef SECOND_THREAD
    if (which == VOLATILE_SUM) *word(spare) += 1;  // @sum
    if (which == BOTH) reach(1);  // What this thread learns is its own.
#else
    for (int i = 0; i < 16; ++i) reinterpret_cast<uint32_t*>(own)[i] = i + 1;
    for (uint32_t round = 0; round < 3 && which == BARRIER_ROUNDS; ++round) {
        send(round, (me + 1) % 3);
        for (uint32_t core = A; core <= R; ++core) add(1, core);
        reach(3 * round + 3), use(round);
    }
    if (which != BARRIER_ROUNDS) me == R ? receiver() : sender();
    noc_async_full_barrier();
#endif
}
