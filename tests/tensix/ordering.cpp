// Small exchanges between cores, legal and not. A sends to B, and C is a third party.
#include "dataflow_api.h"

enum Case {
    PLAIN_FLAG, INLINE_FLAG, FLAG_INSIDE_DATA, SPIN, FLUSH_THEN_OTHER_NOC, BARRIER_THEN_OTHER_NOC, FLAG_TO_A_THIRD_CORE,
    THROUGH_DRAM, DRAM_FLUSHED_ONLY, READ_BACK, CREDITS, CREDITS_ONE_SHORT, TRANSACTIONS, WRONG_TRANSACTION,
    SCALAR_BEFORE_BARRIER, ANSWERED, TWO_WRITERS, SPIN_FOR_EVER, LONG_SCAN, POLLED_RING, NULL_STORE, DIVIDE, LOOP,
    UNSET_BRANCH, ODD_ADDRESS, FAILED_ASSERT, LOGICAL_SIGNAL, WRAPPED_MULTICAST, SET_UNCREATED, SET_CREATED_ELSEWHERE,
    LATE_RESET, RESET_IN_TIME, PUSH_PAST_THE_END, ACKNOWLEDGED, POSTED, POSTED_WRONG_FLUSH, TAGGED_WRITES,
    WRONG_WRITE_TAG, CLOSED_LINK, LINK_LEFT_OPEN, READ_INSIDE_LINK, LOOK_ONCE, LOOK_AFTER_WAIT, TRANSLATED,
    TEST_BEFORE_WRITE, SPIN_INVALIDATING, ATOMIC_ADD, MARGIN, MARGIN_USED, FAR_PAST_THE_END,
};
enum Core { A, B, C };

uint32_t arg(int index) { return get_arg_val<uint32_t>(index); }
const uint32_t which = arg(0), me = arg(1), flag = get_semaphore(0), other = get_semaphore(1), data = get_write_ptr(0);
const uint64_t dram = InterleavedAddrGen<true>{arg(2), 64}.get_noc_addr(0);

uint64_t at(Core core, uint32_t address) { return get_noc_addr(arg(3 + 2 * core), arg(4 + 2 * core), address); }
uint64_t alone(Core core, uint32_t address) {
    const uint32_t x = arg(3 + 2 * core), y = arg(4 + 2 * core);
    return get_noc_multicast_addr(x, y, x, y, address);
}
volatile tt_l1_ptr uint32_t* word(uint32_t address) { return reinterpret_cast<volatile tt_l1_ptr uint32_t*>(address); }
void fill() { for (int i = 0; i < 16; ++i) reinterpret_cast<uint32_t*>(data)[i] = i + 1; }  // @fill
void send(uint64_t to) { noc_async_write(data, to, 64); }  // @send
void fetch(uint64_t from, uint32_t to) { noc_async_read(from, to, 64); }  // @fetch
void use(uint32_t from) { ASSERT(reinterpret_cast<uint32_t*>(from)[7] == 8); }  // @use
void announce(uint8_t noc = 0) { *word(other) = 1, noc_semaphore_set_remote(other, at(B, flag), noc); }
void await(uint32_t address = flag) { noc_semaphore_wait(word(address), 1); }  // @wait
void reset() { noc_semaphore_set(word(flag), 0); }  // @reset
void multicast(bool linked) { noc_async_write_multicast(data, alone(B, data), 64, 1, linked); }  // @link
void dawdle() { for (int i = 0; i < 3; ++i) ASSERT(*word(other) == 0); }  // Other threads run while this one polls.

void sender() {
    if (which < SPIN_FOR_EVER || which >= ACKNOWLEDGED) fill();
    switch (which) {
        case PLAIN_FLAG:
        case SPIN_INVALIDATING:
        case SPIN: return send(at(B, data)), announce();
        case INLINE_FLAG: return send(at(B, data)), noc_inline_dw_write(at(B, flag), 1);
        case FLAG_INSIDE_DATA: return await(), send(at(B, data));
        case FLUSH_THEN_OTHER_NOC: return send(at(B, data)), noc_async_writes_flushed(), announce(1);
        case BARRIER_THEN_OTHER_NOC: return send(at(B, data)), noc_async_write_barrier(), announce(1);
        case FLAG_TO_A_THIRD_CORE: return send(at(C, data)), announce();
        case THROUGH_DRAM: return send(dram), noc_async_write_barrier(), announce();
        case DRAM_FLUSHED_ONLY: return send(dram), noc_async_writes_flushed(), announce();
        case READ_BACK: return send(dram), fetch(dram, data + 64);
        case CREDITS:
        case CREDITS_ONE_SHORT:
            for (int i = 0; i < 3; ++i)
                send(at(B, data + 64 * i)), noc_async_write_barrier(), noc_semaphore_inc(at(B, flag), 2);
            return;
        case TRANSACTIONS:
        case WRONG_TRANSACTION:
            for (int id = 1; id <= 2; ++id) noc_async_read_set_trid(id), fetch(at(A, data), data + 64 * id);
            return noc_async_read_barrier_with_trid(1), use(data + (which == TRANSACTIONS ? 64 : 128));
        case SCALAR_BEFORE_BARRIER: return fetch(at(A, data), data + 64), ASSERT(*word(data + 64) == 1);  // @volatile
        case ACKNOWLEDGED:
        case ANSWERED: return send(at(B, data)), announce(), noc_semaphore_inc(at(B, other), 1), await();  // @ask
        case POSTED:
        case POSTED_WRONG_FLUSH:
            noc_async_write<64, true, true>(data, at(B, data), 64);  // @post
            which == POSTED ? noc_async_posted_writes_flushed() : noc_async_writes_flushed();
            return fill(), noc_async_posted_writes_flushed();
        case TAGGED_WRITES:
        case WRONG_WRITE_TAG:
            noc_async_write_set_trid(1), send(dram), noc_async_write_barrier_with_trid(which == TAGGED_WRITES ? 1 : 2);
            *word(data) = 0;  // @change
            return;
        case CLOSED_LINK: return multicast(true), multicast(false), fetch(dram, data + 64);
        case LINK_LEFT_OPEN: return multicast(true);
        case READ_INSIDE_LINK: return multicast(true), fetch(dram, data + 64), multicast(false);
        case LOOK_ONCE:
        case LOOK_AFTER_WAIT: return noc_semaphore_inc(at(B, flag), 1);  // @raise
        case TRANSLATED: return send(get_noc_addr(18 + 2, 18 + 1, data)), announce();
        case TEST_BEFORE_WRITE: if (*word(data + 64) != 5) *word(data + 64) = 5; return;
        case ATOMIC_ADD:
            return ASSERT(__atomic_fetch_add(word(data), 4, __ATOMIC_RELAXED) == 1 && *word(data) == 5);  // @atomic
        case MARGIN:
        case MARGIN_USED:
        case FAR_PAST_THE_END:
            noc_async_read(dram, data, which == FAR_PAST_THE_END ? 256 : 128), noc_async_read_barrier();  // @over
            if (*word(data + (which == MARGIN ? 60 : 64))) riscv_wait(1);  // @margin
            return;
        case TWO_WRITERS: return send(dram);
        case SPIN_FOR_EVER: while (*word(flag) != 1) invalidate_l1_cache(); return;  // @spin
        case LONG_SCAN: for (int i = 0; i < 3000; ++i) ASSERT(*word(flag) == 0); return;
        case POLLED_RING: while (!cb_pages_available_at_front(0, 1)) {} return;  // @poll
        case NULL_STORE: *word(0) = 1; return;  // @null
        case DIVIDE:  // As the M extension of RISC-V defines it.
            ASSERT(std::min(me + 9, (me + 2) * sizeof(me)) == 8 && std::max(sizeof(me), me + 5) == 5);
            ASSERT(7 / me == UINT32_MAX && 7 % me == 7 && -7 / int32_t(me) == -1 && -7 % int32_t(me) == -7);
            return ASSERT(INT32_MIN / int32_t(me - 1) == INT32_MIN && INT32_MIN % int32_t(me - 1) == 0);
        case LOOP: while (true) {}  // @loop
        case UNSET_BRANCH: if (*word(data)) riscv_wait(1); return;  // @branch
        case ODD_ADDRESS: *word(data + 2) = 1; return;  // @odd
        case FAILED_ASSERT: return ASSERT(me == B);  // @assert
        case LOGICAL_SIGNAL: return noc_semaphore_inc(get_noc_addr(2, 1, flag), 1);  // @stray
        case WRAPPED_MULTICAST:
            return *word(other) = 1, noc_semaphore_set_multicast(other, get_noc_multicast_addr(9, 2, 3, 2, flag), 4);
        case SET_UNCREATED: return noc_semaphore_set(word(get_semaphore(3)), 1);  // @set
        case SET_CREATED_ELSEWHERE: return noc_semaphore_set(word(get_semaphore(2)), 1);
        case LATE_RESET:
        case RESET_IN_TIME: return await(), noc_inline_dw_write(at(B, flag), 1);  // @go
        case PUSH_PAST_THE_END:
            *word(get_write_ptr(2)) = 1, noc_async_write(get_write_ptr(2), dram, 4);
            for (int i = 0; i < 2; ++i) {
                cb_reserve_back(1, 2), *word(get_write_ptr(1) + 64) = i, cb_push_back(1, 2);  // @push
                cb_wait_front(1, 2), cb_pop_front(1, 2);
            }
    }
}

void receiver() {
    switch (which) {
        case SPIN: while (*word(flag) != 1) asm volatile("nop"); return use(data);  // @stale
        case SPIN_INVALIDATING:
            while (__atomic_load_n(word(flag), __ATOMIC_ACQUIRE) != 1) invalidate_l1_cache();
            return use(data);
        case LOOK_AFTER_WAIT: await(); [[fallthrough]];
        case LOOK_ONCE: *word(data) = *word(flag); return;  // @look
        case TRANSLATED: return await(), use(data);
        case FLAG_INSIDE_DATA:
            *word(data + 60) = 0, noc_semaphore_inc(at(A, flag), 1);
            return noc_semaphore_wait(word(data + 60), 16), use(data);
        case PLAIN_FLAG:
        case INLINE_FLAG:
        case FLUSH_THEN_OTHER_NOC:
        case BARRIER_THEN_OTHER_NOC: return await(), use(data);
        case FLAG_TO_A_THIRD_CORE: return await(), fetch(at(C, data), data);
        case THROUGH_DRAM:
        case DRAM_FLUSHED_ONLY: return await(), fetch(dram, data);
        case CREDITS:
        case CREDITS_ONE_SHORT:
            for (int i = 0; i < 3; ++i)
                noc_semaphore_wait_min(word(flag), 2 * i + (which == CREDITS || !i)), use(data + 64 * i);
            return;
        case ACKNOWLEDGED:
        case ANSWERED: return await(), await(other), noc_semaphore_inc(at(A, flag), 1);
        case TWO_WRITERS: return fill(), send(dram);
        case LOGICAL_SIGNAL:
        case WRAPPED_MULTICAST: return await();
        case RESET_IN_TIME: return reset(), noc_semaphore_inc(at(A, flag), 1), dawdle(), await();
        case LATE_RESET: return noc_semaphore_inc(at(A, flag), 1), dawdle(), reset(), await();
    }
}

void kernel_main() {
    if (me == A) sender();
    if (me == B) receiver();
    if (me != A || which != ANSWERED) noc_async_full_barrier(0), noc_async_full_barrier(1);
}
