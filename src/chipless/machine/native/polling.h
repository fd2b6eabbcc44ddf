// The polling detector: the history of a word that threads signal through, and each thread's view of it.
//
// What a thread learns from the word must not depend on which thread the model ran first. So a thread sees the oldest
// value that it could see on the chip, and a newer one only when it has to: its wait is not over, or it spins.
#pragma once
#include "tallies.h"

// Shared with polling.py, like the first fields of Change, View and SignalWord, and PassedWait.
struct Arrival {
    const Engine* engine;  // None for a word's first value, and for one that some other kind of write left.
    uint64_t site, time;
    Clock* proof;
    const Engine* adder;  // None if the word is replaced.
    uint64_t added;
    // It may come behind writes to the same memory: one engine's, up to a time. It may be inside the last of them.
    uint32_t behind, is_inside;
    uint64_t behind_time;
};

// One that replaces the word begins an epoch, which lasts until the next.
struct Change : Arrival {
    static constexpr uint32_t FIELD_BITS = 4, FIELDS = 32 / FIELD_BITS, ADDED = FIELDS, TAKEN = FIELDS + 1;

    int64_t number;
    Change* epoch;
    uint32_t value, users;
    Tally* tallies[TAKEN + 1];  // Of an epoch: what was added to each field, to any, and what was taken away.

    bool takes() const { return int32_t(added) < 0; }
    uint32_t amount() const { return takes() ? -added : added; }
    uint32_t field() const { return __builtin_ctz(added) / FIELD_BITS; }

    Change* shared() { return ++users, this; }

    __attribute__((noinline)) void release() {
        if (--users) return;
        for (Tally* tally : tallies)
            if (tally) tally->discard();
        if (proof) proof->discard();
        if (epoch != this) epoch->release();
        free(this);
    }

    static void assign(Change*& held, Change* other) {
        if (other) other->shared();
        if (held) held->release();
        held = other;
    }
};

// A queue for each engine.
struct Queues {
    struct Queue : Ring<Change*> {
        const Engine* engine;
    };
    List<Queue> all;

    void push(const Engine* engine, Change* change) {
        Queue* queue = all.begin();
        while (queue != all.end() && queue->engine != engine) ++queue;
        if (queue == all.end()) all.push({{}, engine}), queue = all.end() - 1;
        queue->push(change->shared());
    }

    // The one whose first change is the oldest, of those that the test accepts.
    template <class Test> Queue* oldest(Test accepts) const {
        Queue* found = nullptr;
        for (Queue& queue : all)
            if (queue.size && (!found || queue[0]->number < (*found)[0]->number) && accepts(*queue[0])) found = &queue;
        return found;
    }

    void drop_up_to(int64_t number) {
        for (Queue& queue : all)
            while (queue.size && queue[0]->number <= number) queue.pop()->release();
    }

    void discard() {
        drop_up_to(INT64_MAX);
        for (Queue& queue : all) free(queue.items);
        free(all.items);
    }
};

struct View {
    uint32_t value, has_spun;
    Engine* engine;
    int64_t following;  // The number of the first change that is not in `unseen` yet.
    Change* epoch;

    bool is_behind() const { return next_unseen(); }
    bool is_at_start() const { return !epoch->number; }

    // Whether the thread's loads were a wait for the word to change, rather than a read of it too early.
    bool has_waited() const {
        for (Poll poll : polls)
            if (poll.brought_news) return true;
        return has_spun;
    }

    void begin(Engine* own, Change* first) { engine = own, following = first->number + 1, enter(first); }

    void clear() {
        unseen.discard(), unproven.discard(), epoch->release(), free(polls.items);
        *this = {};
    }

    // Takes in the changes that the thread has made, or has heard of by other means.
    void catch_up(const Ring<Change*>& changes) {
        for (int64_t index = following - changes[0]->number; index < changes.size; ++index, ++following)
            unseen.push(changes[index]->engine, changes[index]);
        const auto is_known = [clock = engine->clock](const Change& change) {
            return !change.engine || change.engine->clock == clock || clock->at(change.engine->id) >= change.time;
        };
        while (Queues::Queue* queue = unseen.oldest(is_known)) apply(queue->pop());
    }

    // Returns whether there was a newer value.
    bool step() {
        Queues::Queue* queue = next_unseen();
        if (queue) apply(queue->pop());
        return queue;
    }

    // A load of the word. Returns whether it brings a newer value. A value is given twice, so that a second loop which
    // it also ends learns nothing new.
    bool look(uint32_t site, bool spinning) {
        const bool stepped = looks_at_value >= 2 && step();
        ++looks_at_value, has_spun |= spinning;
        for (Poll& poll : polls)
            if (poll.site == site) return poll.brought_news = stepped;
        return polls.push({site, stepped}), stepped;
    }

    // Orders the thread after what its value proves, if `surplus` less would have done, and calls `landed` with each
    // arrival that it can now be sure of. A kernel that tests the value itself may keep a counter in each field, and
    // tell its senders apart by those.
    template <class Landed> void learn(int64_t surplus, bool by_field, Landed landed) {
        if (!has_learnt_epoch && epoch->engine) engine->acquire(*epoch->proof), landed(*epoch);
        has_learnt_epoch = true;
        for (uint32_t tally = by_field ? 0 : Change::ADDED; tally <= Change::TAKEN; ++tally) {
            const int64_t count = tally != Change::ADDED ? sums[tally] : by_field ? 0 : sums[tally] - surplus;
            if (count <= credited[tally]) continue;
            Clock* proof = epoch->tallies[tally]->proof_of(credited[tally] = count);
            engine->acquire(*proof), proof->discard();
        }
        for (Queues::Queue& queue : unproven.all)
            while (queue.size && engine->clock->at(queue.engine->id) >= queue[0]->time)
                landed(*queue[0]), queue.pop()->release();
    }

   private:
    // A line that polls the word, and whether its last look brought news, as that of a spin does.
    struct Poll {
        uint32_t site;
        bool brought_news;
    };

    Queues::Queue* next_unseen() const {
        return unseen.oldest([](const Change&) { return true; });
    }

    void enter(Change* begun) {
        Change::assign(epoch, begun);
        value = epoch->value, has_learnt_epoch = false;
        memset(sums, 0, sizeof sums), memset(credited, 0, sizeof credited);
        unproven.drop_up_to(INT64_MAX), unseen.drop_up_to(epoch->number);
    }

    __attribute__((noinline)) void apply(Change* change) {
        looks_at_value = 0;
        if (change->epoch->number > epoch->number) enter(change->epoch);
        if (change->epoch == epoch && change->adder) {
            sums[change->takes() ? Change::TAKEN : Change::ADDED] += change->amount();
            if (change->added && !change->takes()) sums[change->field()] += change->added;
            value += change->added;
            unproven.push(change->adder, change);
        }
        change->release();
    }

    Queues unseen;    // By sender.
    Queues unproven;  // By adder, the additions that it has seen, but cannot be sure of.
    List<Poll> polls;
    // For each of the epoch's tallies, what the thread has seen, and how much of it the thread is ordered after.
    int64_t sums[Change::TAKEN + 1], credited[Change::TAKEN + 1];
    uint32_t looks_at_value;
    bool has_learnt_epoch;
};

struct Condition {
    uint64_t value, or_more;
    uint64_t never_written;  // What such a word holds, which is no count.

    bool holds(uint32_t now) const { return now == value || (or_more && now > value && now != never_written); }
};

// A wait that is over, and what the changes that nothing orders after it make of the word.
struct PassedWait {
    const Engine* engine;
    uint64_t site, time;
    Condition condition;
    Change* undone_by;  // The change that a slower thread would have found the word after, with the condition false.
    uint64_t value;
};

struct SignalWord {
    // Any volatile store may turn out to be a signal, so these bound the changes that are kept for a first look.
    static constexpr int64_t KEPT = 32, KEPT_UNTIL_SEEN = 4096;

    Change *latest, *received;  // The second is the latest that came from another core.
    Change *lost, *lost_to;     // The latest of those that was overwritten before any thread had seen it.
    List<View*> views;
    List<PassedWait> passed;  // Each thread's last wait, and those that were undone.
    Audit* audit;
    Ring<Change*> changes;
    uint32_t value;

    static SignalWord* make(Audit* audit) {
        SignalWord* word = zeroed<SignalWord>();
        return word->audit = audit, word;
    }

    void discard() {
        Change** const kept[] = {&latest, &received, &lost, &lost_to};
        for (Change** each : kept) Change::assign(*each, nullptr);
        for (View* view : views) view->clear(), free(view);
        for (PassedWait& wait : passed) Change::assign(wait.undone_by, nullptr);
        while (changes.size) changes.pop()->release();
        free(views.items), free(passed.items), free(changes.items), free(this);
    }

    // Notes what the word holds, which differs from its history if some other kind of write has changed it.
    void hold(uint32_t now) {
        if (!changes.size || now != value) append({}, now);
    }

    // It takes over the arrival's proof. `now` is the word's new value.
    __attribute__((noinline)) void change(const Arrival& arrival, uint32_t now, bool is_received) {
        const bool loses = !arrival.adder && latest && latest == received && !is_seen();
        Change* change = append(arrival, now);
        if (loses) Change::assign(lost, received), Change::assign(lost_to, change);
        if (change->adder && change->added) {
            count(*change, change->takes() ? Change::TAKEN : Change::ADDED);
            if (!change->takes()) count(*change, change->field());
        }
        Change::assign(latest, change);
        if (is_received) Change::assign(received, change);
        for (PassedWait& wait : passed)
            if (change->proof->at(wait.engine->id) < wait.time) {
                wait.value = uint32_t(change->adder ? wait.value + change->added : now);
                if (wait.condition.holds(wait.value)) Change::assign(wait.undone_by, nullptr);
                else if (!wait.undone_by) wait.undone_by = change->shared();
            }
    }

    View* find_view(const Engine* engine) const {
        for (View* view : views)
            if (view->engine == engine) return view;
        return nullptr;
    }

    __attribute__((noinline)) View& view(Engine* engine) {
        View* view = find_view(engine);
        if (!view) views.push(view = zeroed<View>());
        else if (view->following < changes[0]->number) view->clear();
        if (!view->engine) view->begin(engine, changes[0]);
        return view->catch_up(changes), *view;
    }

    void pass_wait(const Engine* engine, uint64_t site, Condition condition) {
        const uint32_t before = passed.size;
        passed.size = 0;
        for (uint32_t index = 0; index < before; ++index) {
            const PassedWait wait = passed[index];
            if (wait.engine == engine && !wait.undone_by) continue;
            PassedWait* same = passed.begin();
            while (same != passed.end() && (same->engine != wait.engine || same->site != wait.site)) ++same;
            if (same == passed.end()) ++passed.size;
            else Change::assign(same->undone_by, nullptr);
            *same = wait;
        }
        Change* undone_by = condition.holds(value) || !latest ? nullptr : latest->shared();
        passed.push({engine, site, engine->time, condition, undone_by, value});
    }

   private:
    int64_t following() const { return changes.size ? changes[changes.size - 1]->number + 1 : 0; }

    bool is_seen() const {
        for (const View* view : views)
            if (view->following == following() && !view->is_behind()) return true;
        return false;
    }

    void count(const Change& change, uint32_t which) {
        Tally*& tally = change.epoch->tallies[which];
        if (!tally) tally = Tally::make(*audit);
        tally->add(change.adder->id, change.time, *change.proof, change.amount());
    }

    __attribute__((noinline)) Change* append(const Arrival& arrival, uint32_t now) {
        Change* change = zeroed<Change>();
        *change = {arrival, following(), arrival.adder ? changes[changes.size - 1]->epoch->shared() : change, now, 1};
        changes.push(change), value = now;
        if (arrival.adder) return change;
        int64_t needed = views.size ? change->number - KEPT : 0;
        for (const View* view : views) needed = __builtin_elementwise_min(needed, view->following);
        const int64_t surplus = __builtin_elementwise_max(needed, change->number - KEPT_UNTIL_SEEN) - changes[0]->number;
        // Whole epochs go, so that the first change is always a replacement.
        for (const Change* first = changes[surplus > 0 ? surplus : 0]->epoch; changes[0] != first;) changes.pop()->release();
        return change;
    }
};
