// Runs a core's requests from their plans, and holds the queues of its pipes and the flags between them.
// It asks Python, through ../executor.py, about whatever has no plan or may be a fault.
#include "contention.h"

namespace {

// Far more than a real queue holds. It bounds memory when a loop goes on issuing to a pipe that is stuck.
constexpr uint32_t QUEUE_DEPTH = 1 << 16;
constexpr Word ALL_CALLS = DEEPEST + 1;

enum Event : Word { UNPLANNED, NEEDS_NUMBERS, NEEDS_PLAN, TURN, STEPPED, BACKLOG, SPINS, HALTED, ENDED };

Word ask(Question question, Core& core, Word first = 0, Word second = 0, Word third = 0) {
    return core.executor->python(question, &core, first, second, third);
}

uint32_t tick(Core& core) { return ++*core.executor->times; }

int32_t record(Core& core, Engine& engine, int32_t kind, int32_t issuer = Timeline::NO_OPERATION, uint32_t work = 0) {
    return core.executor->timeline ? core.executor->timeline->record(engine, kind, issuer, work) : 0;
}

int32_t plain_kind(Word site, Word role) { return ~(site * ROLES + role); }

void forget_proof(Core& core) {
    if (core.proof) core.proof->discard(), core.proof = nullptr;
}

void begin(Core& core, Word site) {
    if (core.begun) return;
    core.latest = record(core, *core.scalar, plain_kind(core.site = site, ISSUE), Timeline::NO_OPERATION, core.work);
    core.begun = true, core.work = 0;
}

// The scalar unit has taken a signal, so its later work follows all that the signal announces.
void resume(Core& core) {
    core.latest = record(core, *core.scalar, core.site == NO_SITE ? plain_kind(0, END) : plain_kind(core.site, RESUME));
    forget_proof(core);
}

// Flags

Flag& flag_of(Core& core, Word source, Word target, Word event) {
    Flag*& flag = core.flags[source][target][event];
    if (!flag) {
        core.own_flags.push(flag = zeroed<Flag>());
        *flag = {.source = source, .target = target, .event = event, .last_set = NO_SITE, .first_of_two = NO_SITE};
    }
    return *flag;
}

void post(Core& core, Flag& flag, Token token) {
    flag.tokens.push(token);
    if (flag.waiter) core.executor->ready.push(flag.waiter), flag.waiter = nullptr;
    if (flag.task_waits) flag.task_waits = false, ask(WAKE, core);
}

bool take(Flag& flag, Engine& engine) {
    if (!flag.tokens.size) return false;
    Clock* proof = flag.tokens.pop().proof;
    engine.acquire(*proof), proof->discard(), ++flag.taken;
    return true;
}

// The mask

Standing standing(const Core& core, Word setting) {
    const Word stamp = core.stamps[setting];
    Word running = 0;
    while (running < core.depth && core.frames[running] < stamp) ++running;
    return {stamp, running == core.depth ? ALL_CALLS : running};
}

// Whether the instruction runs outside the calls that the setting's first user shared with it.
bool outlives(Core& core, Word setting, Word stamp, Word shared) {
    Scope& scope = core.scopes[setting];
    if (scope.stamp != stamp) scope = {stamp, shared};
    return scope.depth > shared;
}

void enter_calls(Core& core, const Record& request) {
    if (request.fresh <= INTRINSIC_FRAMES) return;
    if (core.depth > Word(request.depth - request.fresh)) core.depth = request.depth - request.fresh;
    ++core.serial;
    for (uint64_t count = 0; count < request.fresh; ++count) core.frames[core.depth++] = core.serial;
}

// Accesses

Area& area_of(Core& core, const PlannedAccess& access) {
    return access.area ? *access.area : core.memories[access.space];
}

Word address_of(const PlannedAccess& access, const uint64_t* operands) {
    return (access.operand < 0 ? 0 : operands[access.operand]) + access.offset;
}

bool is_write(const PlannedAccess& access) { return access.mode != READ && access.mode != PEEK; }

void record_transfers(Core& core, int32_t operation, const Plan& plan, const uint64_t* operands) {
    for (Word index = 0; core.executor->timeline && index < plan.access_count; ++index)
        if (const PlannedAccess& access = plan.accesses[index]; access.area)
            core.executor->timeline->transfer({operation, access.area->timeline_start + address_of(access, operands),
                                               access.timeline_footprint, is_write(access)});
}

// Whether nothing but the shadow memory needs to see the access.
bool is_plain(Core& core, const PlannedAccess& access, Word address, bool scalar) {
    Executor& executor = *core.executor;
    Area& area = area_of(core, access);
    if (!area.data && !access.area) ask(ALLOCATE, core, access.space);
    if (!area.data || uint64_t(address) > uint64_t(area.size) || address & (access.alignment - 1)) return false;
    if (address + access.low < 0 || address + access.high > area.size) return false;
    if (!access.area || !executor.checked) return true;
    if (area.retyped || (access.small && executor.exact)) return false;
    if (access.mode == PEEK) return true;
    if (scalar ? scalar_contests(core, area, address, access.high, is_write(access))
               : copy_contests(executor, area, address, *access.footprint, is_write(access))) {
        if (!executor.exact) ask(CONTEST, core);
        return false;
    }
    executor.skipped |= access.small;
    return true;
}

// After Python has seen one, a pipe's races with itself differ only in their number.
bool only_counts(Pipe* pipe, const Plan& plan, const Shadow& shadow, uint32_t conflicts) {
    if (!pipe || pipe->tolerates_itself != plan.tensors_used) return false;
    Engine& engine = *pipe->engine;
    for (uint32_t index = 0; index < conflicts; ++index)
        if (const Conflict& other = shadow.conflicts[index];
            other.engine != engine.id && !engine.follows(other.engine, other.time))
            return false;
    engine.clock->advance(engine.id, engine.time - 1), ++pipe->races_with_itself;
    return true;
}

// One run of a plan. If it fails, Python runs the whole instruction. That repeats some records, which does no harm: no
// data has moved, and a race that has been judged is then ordered.
class Attempt {
   public:
    bool met_undefined = false;

    Attempt(Core& core, Pipe* pipe, Engine& engine, const Plan& plan, uint64_t* operands)
        : core(core), pipe(pipe), engine(engine), plan(plan), operands(operands) {}

    bool run() {
        for (Word index = 0; index < plan.access_count; ++index)
            if (!is_plain(core, plan.accesses[index], address_of(plan.accesses[index], operands), !pipe)) return false;
        static List<uint32_t> room;
        uint32_t* origins = (room.reserve(plan.origin_count), room.items);
        Word writes = 0, progress = 0;
        for (Word index = 0; index < plan.access_count; origins += plan.accesses[index++].elements) {
            const PlannedAccess& access = plan.accesses[index];
            if (!(plan.origin_count && is_write(access) ? is_writable(index) : check(index, origins))) return false;
            bases[Program::FIRST_ACCESS + 2 * index] = area_of(core, access).data + position(access);
            bases[Program::FIRST_ACCESS + 2 * index + 1] = reinterpret_cast<char*>(origins);
            writes += is_write(access), progress += access.area && !access.small && access.mode != PEEK;
        }
        core.writes += writes, core.progress += progress;
        bases[Program::ARGUMENTS] = reinterpret_cast<char*>(operands);
        if (plan.program) plan.program->run(bases);
        for (Word index = 0; plan.origin_count && index < plan.access_count; ++index)
            if (is_write(plan.accesses[index]))
                check(index, reinterpret_cast<uint32_t*>(bases[Program::FIRST_ACCESS + 2 * index + 1]));
        return true;
    }

    char* first_bytes() const { return bases[Program::FIRST_ACCESS]; }

   private:
    Word position(const PlannedAccess& access) const {
        return area_of(core, access).start + address_of(access, operands);
    }

    // The verdict on two vector cores' stores depends on their values.
    bool is_writable(Word index) const {
        const PlannedAccess& access = plan.accesses[index];
        return access.mode != SHARED ||
               !foresee(area_of(core, access).memory, SHARED, position(access), access.footprint, engine).unordered;
    }

    // Returns false if Python must see them: an element's bytes differ, or one is the first that is found never written.
    bool read_origins(const Area& area, Word at, const PlannedAccess& access, uint32_t* origins) const {
        if (visit(area.memory, PEEK, at, access.ordered, engine, 0, origins, access.element_size).mixed) return false;
        const uint32_t never_written = access.never_written;
        uint32_t met = 0;
#pragma clang loop interleave(disable) unroll(disable)
        for (Word index = 0, count = access.elements; index < count; ++index) {
            met |= origins[index] == NEVER_WRITTEN;
            origins[index] = origins[index] == NEVER_WRITTEN ? never_written : origins[index];
        }
        return never_written || !met;
    }

    // Records an access, and has its races judged.
    bool check(Word index, uint32_t* origins) {
        const PlannedAccess& access = plan.accesses[index];
        Area& area = area_of(core, access);
        const Word at = position(access);
        const bool marks = access.ordered && is_write(access);
        const Outcome outcome = access.mode == PEEK ? foresee(area.memory, READ, at, access.footprint, engine)
                                : marks ? visit(area.memory, access.mode, at, access.ordered, engine, plan.site,
                                                origins, access.element_size)
                                        : visit(area.memory, access.mode, at, access.footprint, engine, plan.site);
        if (outcome.undefined && !is_write(access) && !access.ordered) return met_undefined = true, false;
        if (outcome.unordered && access.mode == SHARED) return false;
        if (outcome.unordered && access.mode != PEEK &&
            !only_counts(pipe, plan, *area.memory->shadow, outcome.conflicts))
            ask(JUDGE, core, pipe ? pipe->number : SCALAR_PIPE, plan.number * MOST_ACCESSES + index, outcome.conflicts);
        if (core.executor->failed) return false;
        if (!access.ordered || marks) return true;
        if (outcome.undefined) return read_origins(area, at, access, origins);
        return memset(origins, 0, access.elements * sizeof *origins);
    }

    Core& core;
    Pipe* pipe;
    Engine& engine;
    const Plan& plan;
    uint64_t* operands;
    static inline char* bases[Program::FIRST_ACCESS + 2 * MOST_ACCESSES];  // Each access has its bytes and its origins.
};

// Pipes

bool compute(Pipe& pipe, Work& work) {
    Core& core = *pipe.core;
    const Plan& plan = *work.plan;
    for (Word setting = 0; setting < SETTINGS; ++setting) {
        const Claim claim = plan.claims[setting];
        const Standing found = work.settings[setting];
        if (claim.shared >= 0 && outlives(core, setting, found.stamp, claim.shared) &&
            found.running_calls < claim.excused)
            return false;
    }
    if (Attempt first(core, &pipe, *pipe.engine, plan, work.operands); !first.run()) {
        if (first.met_undefined && plan.plans_undefined_at_once) ask(PLAN_UNDEFINED, core, plan.number);
        if (!first.met_undefined || !plan.if_undefined) return false;
        if (!Attempt(core, &pipe, *pipe.engine, *plan.if_undefined, work.operands).run()) return false;
    }
    if (plan.settles) pipe.engine->settle();
    if (plan.takes_turns) ask(END_TURN, core, plan.number);
    record_transfers(core, record(core, *pipe.engine, plan.kind, work.issuer), plan, work.operands);
    return true;
}

// Returns false if the work must wait.
bool perform(Pipe& pipe, Work& work) {
    Core& core = *pipe.core;
    Engine& engine = *pipe.engine;
    engine.time = work.issued;
    if (work.news) engine.acquire(*work.news), work.news->discard(), work.news = nullptr;
    switch (work.action) {
        case SET_FLAG: post(core, *work.flag, {engine.release(), work.site, engine.id}); break;
        case BARRIER: engine.settle(); break;
        case SIGNAL_CORES: ask(SIGNAL, core, work.plan->number); break;
        case WAIT_FLAG:
            if (take(*work.flag, engine)) break;
            work.flag->waiter = &pipe;
            return false;
        case COMPUTE:
            if (work.plan->takes_turns && !ask(AWAIT_TURN, core, work.plan->number)) return false;
            if (compute(pipe, work)) return true;
            [[fallthrough]];
        default: return !core.executor->failed && ask(PERFORM, core, pipe.number, Word(&work));
    }
    record(core, engine, plain_kind(work.site, pipe.number), work.issuer);
    return true;
}

void drain(Pipe& pipe) {
    while (pipe.pending.size && !pipe.core->halted && !(pipe.is_blocked = !perform(pipe, pipe.pending[0])))
        pipe.pending.pop();
}

void drain_ready(Executor& executor) {
    while (executor.ready.size && !executor.failed) drain(*executor.ready.pop());
}

// The work follows the scalar unit's waits.
void submit(Pipe& pipe, Work work) {
    Core& core = *pipe.core;
    if (!core.proof) {
        core.proof = core.scalar->release(), ++core.proofs;
        core.proof->marks.size = 0;  // The timeline is told the issuer itself, which is later.
    }
    work.issued = tick(core), work.issuer = core.latest;
    if (pipe.proof_given != core.proofs) work.news = core.proof->copy(), pipe.proof_given = core.proofs;
    pipe.pending.push(work);
    if (pipe.pending.size == 1) drain(pipe);
    core.backlog = pipe.pending.size > QUEUE_DEPTH;
}

void submit_with_modes(Pipe& pipe, Work work) {
    work.modes = pipe.core->states[MODES];
    for (Word setting = 0; setting < SETTINGS; ++setting) work.settings[setting] = standing(*pipe.core, setting);
    submit(pipe, work);
}

// The scalar unit

void set_flag(Core& core, Word source, Flag& flag) {
    if (flag.last_set != NO_SITE && flag.sets_issued > flag.waits_issued && flag.first_of_two == NO_SITE)
        flag.first_of_two = flag.last_set, flag.second_of_two = core.site;
    ++flag.sets_issued, flag.last_set = core.site;
    if (source != SCALAR_PIPE)
        return submit(*core.pipes[source], {.action = SET_FLAG, .site = core.site, .flag = &flag});
    Clock* proof = core.scalar->release();  // A flag from the scalar unit also announces its stores.
    proof->advance(core.stores->id, core.stores->time);
    post(core, flag, {proof, core.site, core.stores->id});
}

bool take_on_scalar(Core& core, Flag& flag) { return take(flag, *core.scalar) && (resume(core), true); }

void wait_flag(Core& core, Word target, Flag& flag) {
    ++flag.waits_issued;
    if (target != SCALAR_PIPE) submit(*core.pipes[target], {.action = WAIT_FLAG, .site = core.site, .flag = &flag});
}

void ask_for_end(Pipe& pipe, Word site) {
    submit(pipe, {.action = SET_FLAG, .site = site, .flag = &pipe.core->finished});
}

bool is_idle(const Core& core) {
    for (Word index = 0; index < core.pipe_count; ++index)
        if (core.in_order[index]->pending.size) return false;
    return true;
}

bool scalar_access(Core& core, const Plan& plan, uint64_t* operands) {
    Engine& engine = plan.action == LOAD ? *core.scalar : *core.stores;
    engine.time = tick(core);
    forget_proof(core);
    Attempt attempt(core, nullptr, engine, plan, operands);
    if (!attempt.run()) return --*core.executor->times, false;
    record_transfers(core, core.latest, plan, operands);
    char* bytes = attempt.first_bytes();
    Thread& thread = *core.reader.thread;
    if (plan.action == STORE) return memcpy(bytes, operands + 1, plan.accesses->high);
    thread.reply = thread.reply_mask = thread.reply_origin = 0, ++core.answers;
    return memcpy(&thread.reply, bytes, plan.accesses->high);
}

void change_state(Core& core, const Plan& plan) {
    if (plan.new_modes) core.states[MODES] = plan.new_modes;
    if (plan.new_tensors) core.states[TENSORS] = plan.new_tensors;
    for (Word setting = 0; setting < SETTINGS; ++setting)
        if (plan.renews >> setting & 1) core.stamps[setting] = ++core.serial;
    if (plan.move_slot >= 0) {
        core.moves.grow(plan.move_slot + 1);
        Moves& kept = core.moves[plan.move_slot];
        Word* move = kept.moves[kept.count++ % MOVES_KEPT];
        move[0] = plan.move, move[1] = tick(core);
    }
    Thread& thread = *core.reader.thread;
    if (plan.replies) thread.reply = plan.reply, thread.reply_mask = thread.reply_origin = 0;
}

Pipe* pipe_of(Core& core, Word number) {
    if (!core.pipes[number] && number != SCALAR_PIPE) ask(ADD_PIPE, core, number);
    return core.pipes[number];
}

// Returns false if Python must issue the request.
bool issue(Core& core, const Plan& plan, const Record& request) {
    begin(core, plan.site);
    Work work = {.action = plan.action, .site = plan.site, .plan = &plan};
    for (Word index = 0; index < plan.operand_count; ++index)
        work.operands[index] = request.value(plan.operands[index]);
    Pipe* pipe = pipe_of(core, plan.action == WAIT_FLAG ? plan.target : plan.pipe);
    switch (plan.action) {
        case COMPUTE: return pipe && (submit_with_modes(*pipe, work), true);
        case BARRIER:
        case SIGNAL_CORES: return pipe && (submit(*pipe, work), true);
        case WAIT_FOR_CORES: return ask(TAKE_SIGNAL, core, plan.event);
        case SET_FLAG:
            if (plan.pipe == SCALAR_PIPE ? core.unfenced : !pipe) return false;
            return set_flag(core, plan.pipe, flag_of(core, plan.pipe, plan.target, plan.event)), true;
        case WAIT_FLAG: {
            Flag& flag = flag_of(core, plan.pipe, plan.target, plan.event);
            if (plan.target == SCALAR_PIPE ? !flag.tokens.size : !pipe) return false;
            wait_flag(core, plan.target, flag);
            return plan.target != SCALAR_PIPE || take_on_scalar(core, flag);
        }
        case DRAIN:
            if (core.unfenced || !is_idle(core)) return false;
            core.stores->settle(), forget_proof(core);
            for (Word index = 0; index < core.pipe_count; ++index) ask_for_end(*core.in_order[index], plan.site);
            while (take_on_scalar(core, core.finished)) {
            }
            return true;
        case LOAD:
        case STORE: return scalar_access(core, plan, work.operands);
        default: return change_state(core, plan), true;
    }
}

void discard_tokens(Flag& flag) {
    while (flag.tokens.size) flag.tokens.pop().proof->discard();
    free(flag.tokens.items);
}

}  // namespace

extern "C" {

// Runs the core's requests until Python has something to do. For UNPLANNED, that is to issue the current one.
Word executor_advance(Core* at) {
    Core& core = *at;
    for (bool stepped = false;; stepped = true) {
        drain_ready(*core.executor);
        if (core.halted || core.executor->failed) return HALTED;
        if (core.backlog) return core.backlog = false, BACKLOG;
        if (core.spinning) return core.spinning = false, SPINS;
        if (stepped && core.executor->stepwise) return STEPPED;
        if (const Reader::Event event = core.reader.next(); event != Reader::RECORD)
            return event == Reader::TURN ? TURN : ENDED;
        const Record& request = *core.reader.record;
        core.work += request.work, request.work = 0;
        Plans::Need need;
        const Plan* plan = static_cast<const Plan*>(core.plans->find(core.reader, core.states, need));
        if (need) return need == Plans::NUMBERS ? NEEDS_NUMBERS : NEEDS_PLAN;
        core.reader.consume(), enter_calls(core, request), core.begun = false;
        if (!plan || !issue(core, *plan, request)) return core.executor->failed ? HALTED : UNPLANNED;
    }
}

Core* executor_add_core(Executor* executor, Plans* plans, Thread* thread, Engine* scalar, Engine* stores, Word first) {
    Core* core = zeroed<Core>();
    core->executor = executor, core->plans = plans, core->reader.thread = thread;
    core->scalar = scalar, core->stores = stores, core->latest = first, core->site = NO_SITE;
    return core;
}

Pipe* executor_add_pipe(Core* core, Word number, Engine* engine) {
    Pipe* pipe = core->pipes[number] = core->in_order[core->pipe_count++] = zeroed<Pipe>();
    pipe->engine = engine, pipe->core = core, pipe->number = number;
    return pipe;
}

Flag* executor_flag(Core* core, Word source, Word target, Word event) { return &flag_of(*core, source, target, event); }

void executor_remove_core(Core* core) {
    for (Word index = 0; index < core->pipe_count; ++index)
        free(core->in_order[index]->pending.items), free(core->in_order[index]);
    for (Flag* flag : core->own_flags) discard_tokens(*flag), free(flag);
    discard_tokens(core->finished), forget_proof(*core);
    free(core->own_flags.items), free(core->moves.items), free(core);
}

void executor_begin(Core* core, Word site) { begin(*core, site); }
void executor_resume(Core* core) { resume(*core); }
void executor_forget_proof(Core* core) { forget_proof(*core); }
void executor_submit(Pipe* pipe) { submit_with_modes(*pipe, {.action = PYTHON}); }
void executor_barrier(Pipe* pipe) { submit(*pipe, {.action = BARRIER, .site = pipe->core->site}); }
void executor_ask_for_end(Pipe* pipe, Word site) { ask_for_end(*pipe, site); }
void executor_set_flag(Core* core, Word source, Flag* flag) { set_flag(*core, source, *flag); }
void executor_wait_flag(Core* core, Word target, Flag* flag) { wait_flag(*core, target, *flag); }
Word executor_take(Core* core, Flag* flag) { return take_on_scalar(*core, *flag); }
void executor_wake(Pipe* pipe) { pipe->core->executor->ready.push(pipe); }
void executor_drain_ready(Executor* executor) { drain_ready(*executor); }
Word executor_outlives(Core* core, Word setting, Word stamp, Word shared) {
    return outlives(*core, setting, stamp, shared);
}

Word executor_contests(Core* core, Area* area, Word address, const Footprint* footprint, Word scalar, Word writing) {
    return scalar ? scalar_contests(*core, *area, address, footprint->run, writing)
                  : copy_contests(*core->executor, *area, address, *footprint, writing);
}

}  // extern "C"
