// Lets the host's other cores multiply tiles while the launch goes on. No result depends on who ran a product.
#pragma once
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lanes.h"

// A Product adds into the tile `dst`. Each thread has a Multiplier, whose `run` does one, and the launch's own thread
// has `review` see them all in order.
template <class Product, class Multiplier> class ProductQueue {
   public:
    void allow(int cores) { wanted = cores - 1 < MOST_HELPERS ? cores - 1 : MOST_HELPERS, alone_for = PAUSE; }

    // Runs the product, or leaves it to a helper. Only then are its operands copied, which costs a trip between caches.
    void add(Product& product) {
        while (settled < added && has_reached(settled, DONE)) finish(settled + 1);
        const uint64_t after = end_of(product.dst, product.dst + 1);
        const bool is_alone = wanted <= 0 || alone_for && --alone_for;
        if (is_alone || !after && added - settled >= BACKLOG) return finish(after), run_now(product);
        if (added - settled == ROOM) finish(settled + 1);
        Slot& slot = slots[added % ROOM];
        slot.product = product;
        if (product.row != kept_row) kept_left = product.left.copied_to(operands[++lefts % ROOM][0]);
        kept_row = product.row;
        slot.product.left = kept_left, slot.product.right = product.right.copied_to(operands[added % ROOM][1]);
        __atomic_store_n(&slot.after, after, __ATOMIC_RELAXED);
        __atomic_store_n(&slot.stage, stage(added, WAITING), __ATOMIC_RELEASE);
        targets[added++ % ROOM] = product.dst;
        offer();
    }

    // Finishes what is still to be added into these tiles.
    void settle(const int32_t* first, const int32_t* end) { finish(end_of(first, end)); }
    void settle_all() { finish(added); }

    void run_now(Product& product) { own.multiplier.run(product), Multiplier::review(product); }

   private:
    static constexpr int ROOM = 128, BACKLOG = 24;
    static constexpr int MOST_HELPERS = 3, PAUSE = 1024, MOST_UNHELPED = 64;
    static constexpr int LOOKS = 1 << 18;  // Some tenths of a millisecond.

    // A slot's stage only rises, so a thread that is late cannot mistake a later product for the one that it meant.
    enum Stage : uint64_t { WAITING = 1, CLAIMED, DONE };
    static uint64_t stage(uint64_t number, Stage which) { return number * DONE + which; }

    struct Worker {
        Multiplier multiplier;
        uint64_t first;  // All before this one have been claimed.
    };

    struct alignas(64) Slot {
        uint64_t stage, after;  // One more than the number of the product before it in the same tile, or 0.
        const Worker* worker;
        Product product;
    };

    bool has_reached(uint64_t number, Stage which) const {
        return __atomic_load_n(&slots[number % ROOM].stage, __ATOMIC_ACQUIRE) >= stage(number, which);
    }

    // One more than the number of the last product into these tiles, or 0 if all have settled.
    uint64_t end_of(const int32_t* first, const int32_t* end) const {
        for (uint64_t number = added; number > settled; --number)
            if (const int32_t* dst = targets[(number - 1) % ROOM]; first <= dst && dst < end) return number;
        return 0;
    }

    void offer() {
        while (helpers < wanted && start_helper()) ++helpers;
        __atomic_store_n(&offered, added, __ATOMIC_SEQ_CST);
        if (!__atomic_load_n(&asleep, __ATOMIC_SEQ_CST)) return;
        __atomic_add_fetch(&wakings, 1, __ATOMIC_SEQ_CST);
        syscall(SYS_futex, &wakings, FUTEX_WAKE_PRIVATE, wanted);
    }

    // Runs the oldest product that is ready, if there is one.
    bool work(Worker& worker) {
        const uint64_t end = __atomic_load_n(&offered, __ATOMIC_ACQUIRE);
        while (worker.first < end && has_reached(worker.first, CLAIMED)) ++worker.first;
        for (uint64_t number = worker.first; number < end; ++number) {
            Slot& slot = slots[number % ROOM];
            uint64_t waiting = stage(number, WAITING);
            const uint64_t after = __atomic_load_n(&slot.after, __ATOMIC_RELAXED);
            if (has_reached(number, CLAIMED) || after && !has_reached(after - 1, DONE)) continue;
            if (!__atomic_compare_exchange_n(&slot.stage, &waiting, waiting + 1, false, __ATOMIC_ACQUIRE,
                                             __ATOMIC_RELAXED))
                continue;
            worker.multiplier.run(slot.product), slot.worker = &worker;
            return __atomic_store_n(&slot.stage, stage(number, DONE), __ATOMIC_RELEASE), true;
        }
        return false;
    }

    // If the helpers are late or absent, other programs have the cores, and one that spins only takes time from them.
    void finish(uint64_t end) {
        for (; settled < end; ++settled) {
            for (int looks = 0; !has_reached(settled, DONE);)
                if (!work(own) && ++looks > LOOKS) alone_for = PAUSE, sched_yield();
            const Slot& slot = slots[settled % ROOM];
            if (slot.worker != &own) unhelped = 0;
            else if (++unhelped == MOST_UNHELPED) alone_for = PAUSE, unhelped = 0;
            Multiplier::review(slot.product);
        }
    }

    static void* help(void* self) {
        Worker worker{};
        for (ProductQueue& queue = *static_cast<ProductQueue*>(self);;) {
            for (int looks = 0; looks < LOOKS; ++looks)
                if (queue.work(worker)) looks = 0;
            const uint32_t wakings = __atomic_load_n(&queue.wakings, __ATOMIC_SEQ_CST);
            __atomic_add_fetch(&queue.asleep, 1, __ATOMIC_SEQ_CST);
            syscall(SYS_futex, &queue.wakings, FUTEX_WAIT_PRIVATE, wakings, nullptr);
            __atomic_sub_fetch(&queue.asleep, 1, __ATOMIC_SEQ_CST);
        }
    }

    // The alarms are for the thread that runs the kernels.
    bool start_helper() {
        sigset_t every, before;
        pthread_t thread;
        sigfillset(&every);
        pthread_sigmask(SIG_SETMASK, &every, &before);
        const bool failed = pthread_create(&thread, nullptr, help, this);
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        if (failed) wanted = helpers;
        return !failed;
    }

    alignas(64) int32_t operands[ROOM][2][TILE * TILE];
    Slot slots[ROOM];
    alignas(64) uint64_t offered;
    uint32_t asleep, wakings;
    // The rest is for the launch's own thread.
    Worker own;
    const int32_t* targets[ROOM];
    Operand kept_left;
    uint64_t added, settled, lefts, kept_row;
    int wanted, helpers, alone_for, unhelped;
};
