// Gives the threads their turns, and runs each request that has a plan. executor.py runs the rest.
// It knows no instruction. A plan is what recording.py saw a Python function do: guards, and then effects.
#include "../../machine/native/programs.h"
#include "signals.h"

namespace {

// Shared with recording.py, like Plan. The operands are registers, apart from an argument's index, an offset, and what
// IF_HOLDS looks for.
enum Code : Word {
    ARGUMENT,  // It is a guard too, against values that might overflow.
    LOAD,
    STORE,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    SHIFT,
    MASK,
    LARGER,
    BASE,
    CALL,
    IF_HOLDS,
    IF_EQUAL,
    IF_UNEQUAL,
    IF_LESS,
    IF_NOT_LESS
};
struct Operation {
    Word code, result, first, second;
};

struct Plan {
    Plan* next;  // What the same shape does when a guard of this one fails.
    Plan* successor;  // The one that last served after it. A loop mostly repeats that order.
    Word* registers;  // The first two hold where the core's cells and the thread's begin.
    Word count;
    Operation operations[];
};

struct Variants {
    Plan* first;
    Word misses, due;
    Plan* latest;  // The one that served last.
};

// Shared with executor.py.
enum Event : Word { REST, RUN, RESUME, FIRST_PLAN, NEXT_PLAN, PULSE, ENDS_UNDECIDED, MOVED = 16, ANY_MOVED = 32 };
enum Sequel : Word { AGAIN, DONE, UNDECIDED, PARKED, PARKED_WITHIN, TURN_WITHIN, GONE };
constexpr Word CALLS_PER_PULSE = 2048;

Table<Word> remembered;

uint64_t next_random() { return (card.random = card.random * 6364136223846793005 + 1442695040888963407) >> 32; }

bool follow(const Plan& plan, const Risc& thread) {
    Word* const r = plan.registers;
    r[0] = Word(thread.core), r[1] = Word(thread.own);
    for (const Operation *at = plan.operations, *end = at + plan.count; at < end; ++at) {
        const auto [code, result, a, b] = *at;
        switch (code) {
            case ARGUMENT:
                if ((r[result] = card.record->value(a)) >> 62) return false;
                break;
            case LOAD: r[result] = *reinterpret_cast<Word*>(r[a] + b); break;
            case STORE: *reinterpret_cast<Word*>(r[a] + b) = r[result]; break;
            case ADD: r[result] = r[a] + r[b]; break;
            case SUBTRACT: r[result] = r[a] - r[b]; break;
            case MULTIPLY: r[result] = r[a] * r[b]; break;
            case DIVIDE: r[result] = r[a] / r[b]; break;
            case SHIFT: r[result] = r[a] >> r[b]; break;
            case MASK: r[result] = r[a] & r[b]; break;
            case LARGER: r[result] = r[a] > r[b] ? r[a] : r[b]; break;
            case BASE: card.bases[b] = reinterpret_cast<char*>(r[a]); break;
            case CALL: {  // The next operation holds four more arguments.
                const auto [c, d, e, f] = *++at;
                r[result] = reinterpret_cast<Word (*)(Word, Word, Word, Word, Word)>(a)(r[b], r[c], r[d], r[e], r[f]);
                break;
            }
            case IF_HOLDS:
                if (*reinterpret_cast<Word*>(r[a] + b) != result) return false;
                break;
            case IF_EQUAL:
                if (r[a] != r[b]) return false;
                break;
            case IF_UNEQUAL:
                if (r[a] == r[b]) return false;
                break;
            case IF_LESS:
                if (r[a] >= r[b]) return false;
                break;
            case IF_NOT_LESS:
                if (r[a] < r[b]) return false;
                break;
        }
    }
    return true;
}

void give_turn() { card.ready.push(card.running), card.running = nullptr; }

void finish_request() {
    card.running->reader.consume();
    card.running->begun = false;
    if (card.restlessness && next_random() < card.restlessness) give_turn();
}

void look_at(const Record* record) { card.record = record, card.record_bytes = record->size() * 8; }

// Runs the current request from a plan, or says what Python should do about it.
Event from_plan(Risc& thread) {
    const uint32_t kinds[Plans::STATES] = {uint32_t(*thread.core), uint32_t(*thread.own)};
    Plans::Need need;
    auto* variants = (Variants*)thread.plans->find(thread.reader, kinds, need);
    card.subject = Word(variants);
    if (!variants) return need == Plans::PLAN ? FIRST_PLAN : RUN;
    card.parks = false;
    Plan* const likely = variants->latest ? variants->latest->successor : nullptr;
    if (likely && follow(*likely, thread)) return variants->latest = likely, REST;
    for (Plan** link = &variants->first; Plan* plan = *link; link = &plan->next)
        if (plan != likely && follow(*plan, thread)) {
            *link = plan->next, plan->next = variants->first, variants->first = plan;
            if (variants->latest) variants->latest->successor = plan;
            return variants->latest = plan, REST;
        }
    return ++variants->misses >= variants->due ? NEXT_PLAN : RUN;
}

Event run() {
    for (;;) {
        if (!card.running) {
            if (!card.ready.size) return REST;
            for (uint64_t turns = card.random ? next_random() % card.ready.size : 0; turns--;)
                card.ready.push(card.ready.pop());
            card.running = card.ready.pop(), card.woken = 0;
        }
        Risc& thread = *card.running;
        if (thread.in_python) return RESUME;
        if (!thread.begun) {
            const Reader::Event event = thread.reader.next();
            if (event == Reader::END) {
                if (thread.careful) return ENDS_UNDECIDED;
                card.ended[card.ended_count++] = thread.number, card.running = nullptr;
                continue;
            }
            if (event == Reader::TURN) {
                give_turn();
                continue;
            }
            thread.begun = true, ++card.calls;
            executor_tick();
        }
        look_at(thread.reader.record);
        if (card.calls >= CALLS_PER_PULSE) return PULSE;
        if (thread.careful) return card.subject = 0, RUN;
        if (const Event event = from_plan(thread)) return event;
        if (card.parks) card.running = nullptr;
        else finish_request();
    }
}

// A count that has reached a total, and what that proves.
struct Milestone {
    Word total;
    uint32_t engine, time;
    Clock* proof;
};
using Milestones = Ring<Milestone>;
List<Milestones*> all_milestones;
List<Risc*> all_threads;

const Milestone* reaching(const Milestones& milestones, Word total) {
    for (uint32_t index = 0; index < milestones.size; ++index)
        if (milestones[index].total >= total) return &milestones[index];
    return nullptr;
}

}  // namespace

extern "C" {

Card* executor_start(uint32_t* times, uint64_t seed, uint64_t restlessness, Audit* audit, uint32_t never_written) {
    free(card.ready.items);
    card = {}, signals = {audit, never_written}, buffers.size = all_milestones.size = all_threads.size = 0;
    card.times = times, card.random = seed, card.restlessness = restlessness;
    return &card;
}

Risc* executor_add(Thread* thread, Plans* plans, Engine* engine, const Word* core, const Word* own) {
    Risc* risc = zeroed<Risc>();
    risc->reader.thread = thread, risc->plans = plans, risc->engine = engine, risc->core = core, risc->own = own;
    risc->number = card.ready.size;
    card.ready.push(risc), all_threads.push(risc);
    return risc;
}

// Takes what came of the last event. Returns the next, with the number of its thread above it.
Word executor_advance(Sequel sequel) {
    if (sequel != AGAIN) {
        card.running->in_python = sequel == PARKED_WITHIN || sequel == TURN_WITHIN;
        card.running->careful = sequel == UNDECIDED;
        if (sequel == DONE || sequel == UNDECIDED) finish_request();
        else if (sequel == TURN_WITHIN) give_turn();
        else card.running = nullptr;
    }
    const Event event = run();
    if (event == REST) return REST;
    Risc& thread = *card.running;
    const Word news = Word(thread.number) << 8 | thread.moved * MOVED | card.moved * ANY_MOVED | event;
    thread.moved = card.moved = false;
    return news;
}

void executor_select(Risc* thread) { card.running = thread, look_at(thread->reader.record); }

// What Python calls, and so what plans call. Each is for the running thread.

void executor_move_on() { card.running->moved = card.moved = true; }

void executor_reply(Word bits) {
    Thread& thread = *card.running->reader.thread;
    thread.reply = bits, thread.reply_mask = thread.reply_origin = 0;
}

// Python's answer to a question that takes it long. It is 0 until it has been given, and then lasts.
Word executor_recall(uint64_t first, uint64_t second, uint64_t third) {
    const uint64_t key[] = {first, second, third};
    const Word* answer = remembered.find(key, 3, false);
    return answer ? *answer : 0;
}

void executor_remember(uint64_t first, uint64_t second, uint64_t third, Word answer) {
    const uint64_t key[] = {first, second, third};
    *remembered.find(key, 3, true) = answer;
}

void executor_reach(Milestones* milestones, Word total) {
    const Engine& engine = *card.running->engine;
    if (!milestones->capacity) all_milestones.push(milestones);
    milestones->push({total, engine.id, engine.time, engine.release()});
}

void executor_forget(Milestones* milestones, Word total) {
    while (milestones->size && (*milestones)[0].total <= total) milestones->pop().proof->discard();
}

void executor_learn(const Milestones* milestones, Word total) {
    if (const Milestone* milestone = total > 0 ? reaching(*milestones, total) : nullptr)
        card.running->engine->acquire(*milestone->proof);
}

Word executor_knows(const Milestones* milestones, Word total) {
    const Milestone* milestone = reaching(*milestones, total);
    return total <= 0 || (milestone && card.running->engine->clock->at(milestone->engine) >= milestone->time);
}

Word executor_now() { return card.running->engine->time; }
Word executor_issue(Engine* queue) { return queue->time = card.running->engine->time; }
void executor_await(Engine* queue, Word time) { queue->clock->advance(queue->id, time); }

void executor_compute(const Program* program) { program->run(card.bases); }

// The program leaves its result at `words`.
Word executor_finds_any(const Program* program, const uint32_t* words, Word count) {
    program->run(card.bases);
    uint32_t found = 0;
    for (Word index = 0; index < count; ++index) found |= words[index];
    return found != 0;
}

void executor_zero(char* start, Word bytes) { memset(start, 0, bytes); }

// Frees what the launch has left in its cells, and here.
void executor_end() {
    for (Milestones* milestones : all_milestones) executor_forget(milestones, INT64_MAX), free(milestones->items);
    for (Risc* thread : all_threads) {
        if (thread->knowledge) thread->knowledge->release();
        free(thread);
    }
    if (parcel) parcel->release(), parcel = nullptr;
    signals.words.clear([](Stores& stores) { stores.discard(); });
}

}  // extern "C"
