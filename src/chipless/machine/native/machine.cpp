// What Python calls of the shadow memory, the clocks, signals, the timeline's record and the table of plans.
#include "plans.h"
#include "polling.h"
#include "shadow.h"
#include "timeline.h"

namespace {

uint64_t page_count(uint64_t size) { return size / GRANULE / PAGE_GRANULES + 1; }

// Calls `visit(state id, address, bytes)` for all that was ever touched, in address order.
template <class Visitor> void scan(Memory& memory, Visitor visit) {
    for (uint64_t page = 0; page < page_count(memory.size); ++page)
        for (uint64_t index = 0, count; memory.pages[page] && index < PAGE_GRANULES; index += count) {
            const uint64_t at = (page * PAGE_GRANULES + index) * GRANULE;
            const uint32_t id = memory.pages[page][index];
            count = alike(memory.pages[page] + index, PAGE_GRANULES - index);
            if (!(id & SPLIT)) visit(id, at, count * GRANULE);
            for (uint32_t byte = 0; id & SPLIT && byte < GRANULE;) {
                const Part part = part_of(*memory.shadow, id, byte);
                visit(part.id, at + byte, part.stop - byte);
                byte = part.stop;
            }
        }
}

void free_memory(Memory* memory) {
    for (uint64_t page = 0; page < page_count(memory->size); ++page) free(memory->pages[page]);
    free(memory->pages), free(memory);
}

}  // namespace

extern "C" {

Shadow* shadow_create(bool unchecked) {
    auto* shadow = granted<Shadow>(malloc(sizeof(Shadow)));  // Few launches touch much of the room for conflicts.
    memset(&shadow->states, 0, sizeof(Shadow) - offsetof(Shadow, states));
    shadow->unchecked = unchecked;
    shadow->states.grow(PERMANENT_STATES);
    shadow->states[UNTOUCHED].origin = NEVER_WRITTEN;
    return shadow;
}

// What else it holds is small, and goes with its process.
void shadow_destroy(Shadow* shadow) {
    for (Memory* memory : shadow->memories) free_memory(memory);
    for (const State& state : shadow->states) free(state.others.items);
    free(shadow->memories.items), free(shadow->states.items), free(shadow->splits.items), free(shadow->bytes.items);
    free(shadow->engines.items), free(shadow->census.items), free(shadow->runs.items), free(shadow);
}

Memory* shadow_add(Shadow* shadow, uint64_t size, const Range* undefined, uint64_t count, bool holds_results) {
    auto* memory = granted<Memory>(malloc(sizeof(Memory) + count * sizeof(Range)));
    memory->shadow = shadow, memory->size = size, memory->undefined_count = count;
    memory->holds_results = holds_results, memory->was_read = memory->was_written = false;
    memory->pages = zeroed<uint32_t*>(page_count(size));
    memcpy(memory->undefined, undefined, count * sizeof(Range));
    return shadow->memories.push(memory), memory;
}

void shadow_remove(Memory* memory) {
    Shadow& shadow = *memory->shadow;
    scan(*memory, [&](uint32_t id, uint64_t, uint64_t bytes) {
        if (id >= PERMANENT_STATES && (shadow.states[id].bytes -= bytes) == 0) shadow.states.vacant.push(id);
    });
    for (uint64_t page = 0; page < page_count(memory->size); ++page)
        for (uint64_t index = 0; memory->pages[page] && index < PAGE_GRANULES; ++index)
            if (uint32_t id = memory->pages[page][index]; id & SPLIT) release_split(shadow, id);
    Memory** listed = shadow.memories.end();
    while (*--listed != memory) {}
    *listed = shadow.memories[--shadow.memories.size];
    free_memory(memory);
}

void shadow_retire(Shadow* shadow, uint64_t engine) {
    shadow->engines.grow(engine + 1);
    shadow->engines[engine].retired = true;
}

void shadow_disown(Shadow* shadow, uint64_t engine) { shadow->engines[engine].foreign = true; }

// How many bytes have been read for the first time, plus how many written.
uint64_t shadow_first_touches(Shadow* shadow) { return shadow->first_touches; }

uint64_t shadow_only_read(Memory* memory) { return memory->was_read && !memory->was_written; }

// A request is followed by its footprint. Returns four times the number of conflicts, plus 2 if any is unordered, plus
// 1 if any byte was undefined.
uint64_t shadow_visit(const Request* request) {
    const Outcome outcome = Visit(*request, *reinterpret_cast<const Footprint*>(request + 1)).run<false>();
    return outcome.conflicts << 2 | outcome.unordered << 1 | outcome.undefined;
}

Engine* shadow_add_engine(Shadow* shadow, uint32_t id, uint32_t in_order) {
    Engine* engine = zeroed<Engine>();
    engine->id = id, engine->in_order = in_order;
    shadow->engines.grow(id + 1);
    shadow->engines[id].engine = engine;
    return engine;
}

// One row for each state that an engine wrote, and that is undefined or has more history. They last until the next call.
CensusRow* shadow_census(Memory* memory, uint64_t* count) {
    Shadow& shadow = *memory->shadow;
    ++shadow.visit;
    *count = shadow.census.size = 0;
    if (!memory->was_written) return nullptr;
    scan(*memory, [&](uint32_t id, uint64_t at, uint64_t bytes) {
        State& state = shadow.states[id];
        if (!state.write.engine || !(state.origin || state.others.size)) return;
        if (state.visit != shadow.visit) {
            state.visit = shadow.visit;
            state.census_row = shadow.census.size;
            Access write = state.write, read = {};
            for (Access other : state.others)
                if (other.kind == READ_SINCE && !read.engine) read = other;
            shadow.census.push({write.engine, write.time, write.site, read.engine, read.site, state.origin, at, 0});
        }
        shadow.census[state.census_row].bytes += bytes;
    });
    *count = shadow.census.size;
    return shadow.census.items;
}

// The stretches of bytes that one engine last wrote from one site, and with `reads` those that were only read. They
// last until the next call.
Run* shadow_runs(Memory* memory, uint64_t reads, uint64_t* count) {
    enum : uint64_t { ONLY_READ, ONLY_ATOMIC, WRITTEN };
    List<Run>& runs = memory->shadow->runs;
    *count = runs.size = 0;
    if (!memory->was_written && !reads) return nullptr;
    uint32_t known = NONE;
    Run run = {};
    scan(*memory, [&](uint32_t id, uint64_t at, uint64_t bytes) {
        if (State& state = memory->shadow->states[id]; id != known) {
            const auto is_own = [&](Access access) {
                return access.engine && !memory->shadow->engines[access.engine].foreign;
            };
            Access by = is_own(state.write) ? state.write : Access{};
            for (Access other : state.others)
                if (reads && !by.engine && is_own(other)) by = other;
            run = {0, 0, by.engine, by.site, by.wrote() ? WRITTEN : ONLY_READ, by.wrote() && state.origin};
            bool atomic = by.kind == COMBINED;
            for (Access other : state.others) atomic &= other.kind == COMBINED;
            if (atomic) run.use = ONLY_ATOMIC;
            known = id;
        }
        Run* last = runs.size ? &runs[runs.size - 1] : nullptr;
        run.start = at, run.stop = at + bytes;
        const bool same = last && last->engine == run.engine && last->site == run.site && last->use == run.use;
        if (same && last->stop == at && last->undefined == run.undefined) last->stop += bytes;
        else if (run.engine) runs.push(run);
    });
    *count = runs.size;
    return runs.items;
}

Clock* clock_make() { return Clock::make(); }
void clock_discard(Clock* clock) { clock->discard(); }
void clock_clear(Clock* clock) { clock->clear(); }
uint64_t clock_at(const Clock* clock, uint32_t engine) { return clock->at(engine); }
void clock_advance(Clock* clock, uint32_t engine, uint32_t time) { clock->advance(engine, time); }
void clock_merge(Clock* clock, const Clock* proof) { clock->merge(*proof); }

Clock* clock_including(const Clock* clock, uint32_t engine, uint32_t time) {
    Clock* copy = clock->copy();
    copy->advance(engine, time);
    return copy;
}

// Gathers all of its times in one array, which the caller may change.
uint32_t* clock_spread(Clock* clock, uint64_t* width) {
    clock->fold();
    *width = clock->far->size;
    return clock->far->times;
}

void engine_settle(Engine* engine) { engine->settle(); }
Clock* engine_release(const Engine* engine) { return engine->release(); }

Audit* audit_create() { return zeroed<Audit>(); }

void audit_know(Audit* audit, const uint64_t* wait, uint32_t* times, uint32_t count) {
    audit->proof_of(wait[0], wait[1], wait[2], true)->append({times, count});
}

Tally* tally_make(Audit* audit) { return Tally::make(*audit); }
void tally_discard(Tally* tally) { tally->discard(); }
void tally_add(Tally* tally, uint64_t sender, uint64_t time, const Clock* proof, uint64_t amount) {
    tally->add(sender, time, *proof, amount);
}
Clock* tally_proof_of(Tally* tally, uint64_t count) { return tally->proof_of(count); }

SignalWord* word_make(Audit* audit, uint32_t value) {
    SignalWord* word = SignalWord::make(audit);
    return word->hold(value), word;
}

void word_change(SignalWord* word, const Arrival* given, uint32_t value) {
    Arrival arrival = *given;
    arrival.proof = arrival.proof->copy();
    word->change(arrival, value, false);
}

void word_discard(SignalWord* word) { word->discard(); }
Change* word_kept(SignalWord* word, uint32_t age) {
    return age < word->changes.size ? word->changes[word->changes.size - 1 - age] : nullptr;
}
View* word_view(SignalWord* word, Engine* engine) { return &word->view(engine); }
View* word_find_view(const SignalWord* word, const Engine* engine) { return word->find_view(engine); }
uint64_t view_is_at_start(const View* view) { return view->is_at_start(); }
uint64_t view_has_waited(const View* view) { return view->has_waited(); }
uint64_t view_look(View* view, uint32_t site, uint64_t spinning) { return view->look(site, spinning); }
uint64_t view_step(View* view) { return view->step(); }
void view_learn(View* view) {
    view->learn(0, false, [](const Arrival&) {});
}

Timeline* timeline_create(uint32_t most) {
    Timeline* timeline = zeroed<Timeline>();
    timeline->most = most;
    return timeline;
}

uint64_t timeline_add_track(Timeline* timeline, Engine* engine) { return timeline->add_track(*engine); }

uint64_t timeline_record(Timeline* timeline, Engine* engine, int32_t kind, int32_t issuer) {
    return timeline->record(*engine, kind, issuer);
}

void timeline_transfer(Timeline* timeline, int64_t operation, int64_t address, int64_t footprint, int64_t writes) {
    timeline->transfer({operation, address, footprint, writes});
}

Plans* plans_create(uint64_t warm_up, uint32_t patience) {
    Plans* plans = zeroed<Plans>();
    plans->warm_up = warm_up, plans->patience = patience;
    return plans;
}

// For an instruction that takes Python longer to run than to plan. With a record, its form is planned at first sight.
void plans_hasten(Plans* plans, const Record* record) {
    plans->warm_up = 0;
    if (record) plans->form_of(*record)->is_costly = true;
}

Form* plans_form(Plans* plans, const Record* record) { return plans->form_of(*record); }

void plans_add(Plans* plans, const Record* record, const uint64_t* masks, uint32_t reads, const uint32_t* states,
               const void* plan) {
    plans->add(*record, masks, reads, states, plan);
}

}  // extern "C"
