// The words of L1 that threads signal through, for signals.py.
#pragma once
#include "../../machine/native/polling.h"
#include "places.h"

// A thread's clock for as long as only its own time moves on.
struct Knowledge {
    Clock* clock;
    const Engine* engine;
    uint32_t users;

    void release() {
        if (!--users) clock->discard(), free(this);
    }

    bool is_still(const Clock& now) const {
        bool same = now.far == clock->far && now.near.size == clock->near.size;
        for (uint32_t at = 0; same && at < now.near.size; ++at) {
            const Clock::Entry was = clock->near[at], is = now.near[at];
            same = was.engine == is.engine && (was.time == is.time || is.engine == engine->id);
        }
        return same;
    }
};

// Most volatile stores only fill a tile. So a word gets its history when something else first touches it.
struct Stores {
    struct Store {
        uint32_t before, after, site, time;
        Knowledge* knowledge;
    };
    Ring<Store> kept;
    SignalWord* history;

    void discard() {
        while (kept.size) kept.pop().knowledge->release();
        free(kept.items);
        if (history) history->discard();
    }

    void join_history() {
        while (kept.size) {
            const auto [before, after, site, time, knowledge] = kept.pop();
            Clock* proof = knowledge->clock->copy();
            proof->advance(knowledge->engine->id, time);
            history->hold(before);
            history->change({knowledge->engine, site, time, proof}, after, false);
            knowledge->release();
        }
    }
};

static struct Signals {
    Audit* audit;
    uint32_t never_written;
    Table<Stores> words;  // By the host's address.
    Arrival outgoing;     // Without its proof.
    const Engine* covered;

    Stores& stores_at(const Place& place, Word address) {
        const uint64_t key = uint64_t(place.pages.data + address);
        return *words.find(&key, 1, true);
    }

    SignalWord& history_at(Place& place, Word address) {
        Stores& stores = stores_at(place, address);
        if (!stores.history) place.signals.push(address), stores.history = SignalWord::make(audit), stores.join_history();
        return *stores.history;
    }
} signals;

extern "C" {

SignalWord* executor_history(Place* place, Word address) { return &signals.history_at(*place, address); }

Word executor_signal_word(Place* place, Word index) { return index < place->signals.size ? Word(place->signals[index]) : -1; }

// Before a write that signals through the word, and before a look at it.
SignalWord* executor_expect(Place* place, Word address) {
    SignalWord& word = signals.history_at(*place, address);
    return word.hold(place->word(address)), &word;
}

View* executor_view(Place* place, Word address) {
    return &executor_expect(place, address)->view(card.running->engine);
}

void executor_learn_from(Place* place, View* view, Word surplus, Word by_field) {
    view->learn(surplus, by_field, [=](const Arrival& arrival) {
        if (!arrival.behind) return;
        const Word queue = WAYS * arrival.behind, time = arrival.behind_time;
        place->sight(queue + (arrival.adder ? ADDED : BEHIND), time - arrival.is_inside, *view->engine);
        if (arrival.is_inside) place->sight(queue + INSIDE, time, *view->engine);
    });
}

// Steps the thread's view until the condition holds, and says whether it does.
Word executor_reaches(Place* place, Word address, Word value, Word or_more) {
    View& view = *executor_view(place, address);
    while (!Condition{uint64_t(value), uint64_t(or_more), signals.never_written}.holds(view.value))
        if (!view.step()) return false;
    return true;
}

// The next two follow once it does.
void executor_learn_from_wait(Place* place, Word address, Word value) {
    View* view = signals.history_at(*place, address).find_view(card.running->engine);
    view->has_spun = true;
    executor_learn_from(place, view, view->value - value, false);
}

void executor_pass_wait(Place* place, Word address, Word value, Word or_more, Word site) {
    const Condition condition{uint64_t(value), uint64_t(or_more), signals.never_written};
    signals.history_at(*place, address).pass_wait(card.running->engine, site, condition);
}

void executor_park_for_word(Place* place, Word address) {
    card.running->awaited = place->pages.data + address, card.running->awaited_value = place->word(address);
    executor_park(&place->waiting);
}

// For those whose words have changed, and those that wait for the word which has got a signal.
void executor_open_for_word(Place* place, Word signalled) {
    for (Risc** gate = &place->waiting; Risc* thread = *gate;) {
        const Word address = thread->awaited - place->pages.data;
        if (place->word(address) != thread->awaited_value || address == signalled) *gate = thread->next_at_gate, wake(thread);
        else gate = &thread->next_at_gate;
    }
}

// Describes the signal that is about to arrive, as signals.py's Signal does.
void executor_send(uint64_t site, const Engine* covered, const Engine* behind, const Engine* adder, uint32_t added) {
    const Engine* engine = card.running->engine;
    signals.outgoing = {engine, site, engine->time, nullptr, adder, added, behind ? behind->id : 0, false,
                        behind ? behind->time : 0};
    signals.covered = covered;
}

void executor_arrive(Place* place, Word address, Word is_from_afar, Word is_inside) {
    Arrival arrival = signals.outgoing;
    arrival.proof = arrival.engine->release(), arrival.is_inside = is_inside;
    if (signals.covered) arrival.proof->advance(signals.covered->id, signals.covered->time);
    if (arrival.adder) arrival.proof->advance(arrival.adder->id, arrival.adder->time);
    signals.history_at(*place, address).change(arrival, place->word(address), is_from_afar);
    executor_open_for_word(place, address);
}

void executor_keep_store(Place* place, Word address, uint32_t before, uint32_t site) {
    const Engine& engine = *card.running->engine;
    Knowledge*& knowledge = card.running->knowledge;
    if (!knowledge || !knowledge->is_still(*engine.clock)) {
        if (knowledge) knowledge->release();
        *(knowledge = zeroed<Knowledge>()) = {engine.clock->copy(), &engine, 1};
    }
    Stores& stores = signals.stores_at(*place, address);
    if (stores.kept.size == SignalWord::KEPT_UNTIL_SEEN) stores.kept.pop().knowledge->release();
    stores.kept.push({before, place->word(address), site, engine.time, knowledge});
    ++knowledge->users;
    if (stores.history) stores.join_history();
    executor_open_for_word(place, address);
}
}
