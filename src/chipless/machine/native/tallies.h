// Counters that several senders add to, and what a wait on one proves. tallies.py explains them, and audits them.
#pragma once
#include "clocks.h"

struct Tally;

// Shared with tallies.py, like the first fields of Tally.
struct Audit {
    List<Tally*> doubtful;
    uint64_t serials;
    // What an earlier run found that a wait proves, by engine. Its key is the same unless the run takes another path.
    Table<List<uint32_t>> known;
    bool knows_any;

    List<uint32_t>* proof_of(uint64_t serial, uint64_t count, uint64_t time, bool create) {
        const uint64_t key[] = {serial, count, time};
        return (knows_any |= create) ? known.find(key, 3, create) : nullptr;
    }
};

struct Tally {
    struct Signal {
        uint64_t total, time;
        Clock *proof, *joined;  // The second is of all the signals so far.
    };

    uint64_t serial, total;
    List<Signal> signals;
    List<uint64_t> counts;  // Those that were waited for, in order.
    Audit* audit;
    uint64_t sender;
    uint32_t joined;  // How many signals have that proof yet.
    bool is_shared, is_doubtful;

    static Tally* make(Audit& audit) {
        Tally* tally = zeroed<Tally>();
        tally->audit = &audit, tally->serial = audit.serials++;
        return tally;
    }

    // The audit keeps a doubtful one.
    void discard() {
        if (is_doubtful) return;
        for (const Signal& signal : signals) {
            if (signal.joined && signal.joined != signal.proof) signal.joined->discard();
            signal.proof->discard();
        }
        free(signals.items), free(counts.items), free(this);
    }

    // Each of one sender's proofs must include its earlier ones.
    void add(uint64_t from, uint64_t time, const Clock& proof, uint64_t amount) {
        is_shared |= signals.size && from != sender;
        sender = from, joined += !is_shared;
        Clock* own = proof.copy();
        signals.push({total += amount, time, own, is_shared ? nullptr : own});
        doubt();
    }

    // What is certain once the total is at least `count`, as it must be now. The caller discards it.
    __attribute__((noinline)) Clock* proof_of(uint64_t count) {
        const uint32_t last = signals.first_that([=](const Signal& signal) { return signal.total >= count; });
        for (; joined <= last; ++joined) {
            Signal& signal = signals[joined];
            (signal.joined = signals[joined - 1].joined->copy())->merge(*signal.proof);
            signal.joined->marks.size = 0, signal.joined->marks.append(signal.proof->marks);
        }
        const uint32_t at = counts.first_that([=](uint64_t other) { return other >= count; });
        if (at == counts.size || counts[at] != count) counts.insert(at, count);
        doubt();
        Clock* proof = signals[last].joined->copy();
        if (const List<uint32_t>* most = audit->proof_of(serial, count, signals[last].time, false)) {
            proof->fold();
            for (uint32_t engine = 0, *times = proof->far->times; engine < proof->far->size; ++engine)
                times[engine] = __builtin_elementwise_min(times[engine], engine < most->size ? (*most)[engine] : 0);
        }
        return proof;
    }

   private:
    void doubt() {
        if (is_shared && !is_doubtful && counts.size && counts[0] < total) is_doubtful = true, audit->doubtful.push(this);
    }
};
