// Runs workgroups. Each wave runs until it waits at a barrier or ends, and then the next one does.
#include <sys/mman.h>

#include "control.h"
#include "loads.h"
#include "made.h"
#include "products.h"
#include "stores.h"

namespace {

// A workgroup that touches nothing new for so many instructions may be waiting for another, which the model can run.
constexpr u64 MOST_IDLE = 1 << 24;
constexpr u64 FRAME = PLACES + MOST_TEMPORARIES + 1;  // An odd number, so that the cache has room for several.

constexpr u64 rounded(u64 bytes) { return (bytes + LINE - 1) / LINE * LINE; }
u64 scratch_words(const Launch& launch) { return (launch.scratch_bytes + 3) / 4; }
u64 scratch_rows(const Launch& launch) { return scratch_words(launch) * (launch.lanes / CHUNK); }

void start_wave(Worker& worker, Wave& wave) {
    const Launch& launch = *worker.launch;
    Slot* const registers = wave.registers = worker.spare_frame ?: worker.frames + wave.number * FRAME;
    for (u32 id = 0; !worker.spare_frame && id < 4; ++id) registers[GROUP + id].fill(worker.ids[id]);
    worker.spare_frame = nullptr, wave.bases[1] = reinterpret_cast<u64>(registers) - 1;
    const u32* const places = launch.registers;
    for (u32 at = peek(places[0]); at; --at) memset(&registers[places[at]], 0, __builtin_offsetof(Slot, data));
    wave.registers[EXEC_LO].fill(wave.launched);
    if (launch.lanes > 32) wave.registers[EXEC_HI].fill(wave.launched >> 32);
    control::switch_lanes(wave, wave.launched);
    if (launch.scratch_bytes) {
        memset(wave.scratch_marks, 0xFF, scratch_rows(launch) * sizeof(Words));
        memset(wave.scratch_loads, 0, scratch_words(launch) * sizeof(u64));
    }
    memset(wave.issued, 0, sizeof wave.issued), memset(wave.done, 0, sizeof wave.done);
    wave.misled = wave.loading = wave.queues = wave.passed = 0, wave.since_barrier = {}, wave.status = RUNNING;
    wave.pc = launch.entry->next_pc, wave.mode = launch.entry->next_mode, wave.resume = launch.entry->code;
}

bool start_group(Worker& worker) {
    Launch& launch = *worker.launch;
    worker.group = __atomic_fetch_add(&launch.next_group, 1, __ATOMIC_RELAXED);
    if (worker.group >= launch.grid[0] * launch.grid[1] * launch.grid[2]) return false;
    worker.history.clear(), worker.touched.clear(), worker.history.serial = 0;
    worker.after_last_barrier = {}, worker.idle = 0;
    for (u32 line = 0; line * LINE < launch.lds_bytes; ++line)
        worker.lds_lines[line] = {{~u64(0)}, 0, worker.readings + line * launch.waves};
    const u32 group = worker.group, across = launch.grid[0], down = launch.grid[1];
    worker.ids[0] = group, worker.ids[1] = group % across;
    worker.ids[2] = group / across % down, worker.ids[3] = group / across / down, worker.spare_frame = nullptr;
    for (u32 number = 0; number < launch.waves; ++number) worker.waves[number].status = UNSTARTED;
    return true;
}

// Gives a reason to give up, or null.
const char* end_group(Worker& worker) {
    const Launch& launch = *worker.launch;
    for (u32 line = 0; worker.group == launch.mapped_group && line * LINE < launch.lds_bytes; ++line)
        for (u32 at = worker.lds_lines[line].authors; at; at = worker.history.authors[at].next)
            worker.spans.extend(LDS_REGION, line, worker.history.authors[at].mask, worker.history.authors[at].site,
                                WRITE_SPAN);
    if (!worker.touched.publish(worker.history, worker.spans, launch.is_shared)) return "workgroups that may race";
    ++worker.report.groups_done;
    return worker.history.is_full() || worker.touched.is_full() || worker.spans.is_full ? "too many accesses" : nullptr;
}

// False if every wave has ended.
bool pass_barrier(Worker& worker) {
    Wave *const first = worker.waves, *const end = first + worker.launch->waves;
    bool any_waits = false;
    for (Wave* wave = first; wave < end; ++wave) any_waits |= wave->status == AT_BARRIER;
    for (Wave* wave = first; any_waits && wave < end; ++wave) {
        memcpy(worker.history.shown[wave->number], wave->at_signal, sizeof wave->at_signal);
        for (u32 word = 0; wave->status == ENDED && word < sizeof(Sites) / sizeof(u64); ++word)
            worker.after_last_barrier.words[word] |= wave->since_barrier.words[word];
        if (wave->status == AT_BARRIER) wave->status = RUNNING, ++wave->passed, wave->since_barrier = {};
    }
    return any_waits;
}

Status run_wave(Worker& worker, Wave& wave, u64 until) {
    const Launch& launch = *worker.launch;
    for (Code code = wave.resume; wave.status == RUNNING;) {
        wave.resume = nullptr;
        if (!code) {
            if (worker.report.executed >= until) return PAUSED;
            if (worker.idle > MOST_IDLE)  // Then the model need not get as far.
                return wave.give_up("a long time with no progress"), worker.report.executed = 0, GAVE_UP;
            if (wave.pc >= launch.image_size || wave.pc % 4) return wave.give_up("a jump out of the code"), GAVE_UP;
            const u64 key = worker.report.key = wave.mode << 1 | (wave.exec == wave.every);
            const Block* block = peek(launch.blocks[wave.pc / 4]);
            while (block && block->key != key) block = block->other;
            if (!block) return NEEDS_PLAN;
            if (!launch.has_run[block->number]) launch.has_run[block->number] = true;
            worker.report.executed += block->instructions, worker.idle += block->instructions;
            wave.pc = block->next_pc, wave.mode = block->next_mode, code = block->code;
        }
        while ((code = reinterpret_cast<Step>(*code)(code + 1, wave))) {}
    }
    return wave.status;
}

Status run(Worker& worker, u64 until) {
    for (const u32 waves = worker.launch->waves;; ++worker.current) {
        if (worker.current >= waves) {
            const bool has_begun = worker.current == waves;
            if (!has_begun || !pass_barrier(worker)) {
                if (has_begun && (worker.waves[0].reason = end_group(worker))) return worker.current = 0, GAVE_UP;
                if (!start_group(worker)) return worker.current = 0, DONE;
            }
            worker.current = 0;
        }
        Wave& wave = worker.waves[worker.current];
        if (wave.status >= NEEDS_MAPPING && wave.status <= NEEDS_VERDICT) wave.status = RUNNING;
        if (wave.status == UNSTARTED) start_wave(worker, wave);
        const Status status = run_wave(worker, wave, until);
        if (status == ENDED) worker.spare_frame = wave.registers;
        if (status != AT_BARRIER && status != ENDED) return status;
    }
}

}  // namespace

extern "C" Step find_step(const char* name) {
    const NamedStep* const tables[] = {integers::STEPS, floats::STEPS, across_lanes::STEPS,
                                       products::STEPS, made::STEPS,   aiming::STEPS,
                                       loads::STEPS,    stores::STEPS, control::STEPS};
    for (const NamedStep* each : tables)
        for (; each->name; ++each)
            if (!strcmp(each->name, name)) return each->step;
    return nullptr;
}

// All of a worker is one mapping, most of which is never touched. Null if there is no room.
extern "C" Worker* open_worker(Launch* launch) {
    const u64 lds = rounded(launch->lds_bytes), count = lds / LINE;
    const u64 lines = rounded(count * (sizeof(SharedLine) + launch->waves * sizeof(Reading)));
    const u64 scratch = 2 * scratch_rows(*launch) * sizeof(Words) + rounded(scratch_words(*launch) * sizeof(u64));
    const u64 own = INPUTS * sizeof(Slot) + scratch;
    const u64 bytes = rounded(sizeof(Worker)) + lds + lines + launch->waves * (own + FRAME * sizeof(Slot));
    void* const room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED) return nullptr;
    Worker& worker = *static_cast<Worker*>(room);
    worker.launch = launch, worker.mapped_bytes = bytes, worker.current = ~0u, worker.spans.clear();
    worker.lds = static_cast<u8*>(room) + rounded(sizeof(Worker));
    worker.lds_lines = reinterpret_cast<SharedLine*>(worker.lds + lds);
    worker.readings = reinterpret_cast<Reading*>(worker.lds_lines + count);
    worker.frames = reinterpret_cast<Slot*>(worker.lds + lds + lines + launch->waves * own);
    for (u32 number = 0; number < launch->waves; ++number) {
        Wave& wave = worker.waves[number];
        wave.worker = &worker, wave.number = number, wave.last = launch->lanes / CHUNK - 1;
        wave.every = ~u64(0) >> (64 - launch->lanes);
        Slot* const inputs = reinterpret_cast<Slot*>(worker.lds + lds + lines + number * own);
        wave.scratch = reinterpret_cast<Words*>(inputs + INPUTS);
        wave.scratch_marks = wave.scratch + scratch_rows(*launch);
        wave.scratch_loads = reinterpret_cast<u64*>(wave.scratch_marks + scratch_rows(*launch));
        wave.bases[2] = reinterpret_cast<u64>(inputs) - 2;
        for (u32 input = 0; input < INPUTS; ++input) {
            Slot& slot = inputs[input];
            memcpy(slot.data, launch->inputs + (number * INPUTS + input) * launch->lanes,
                   launch->lanes * sizeof(u32));
            slot.state = DEFINED;
            for (u32 chunk = 0; chunk <= wave.last; ++chunk)
                slot.last |= any(slot.data[chunk] - slot.data[0][0]) * wave.last;
        }
        wave.launched = inputs[0].lanes(wave.every);
    }
    return &worker;
}

extern "C" void close_worker(Worker* worker) {
    const u64 bytes = worker->mapped_bytes;
    worker->~Worker();
    munmap(worker, bytes);
}

// Until it has run about so many more instructions, or needs Python.
extern "C" Status run_worker(Worker* worker, u64 instructions) {
    Report& report = worker->report;
    const Status status = run(*worker, report.executed + instructions);
    const Wave& wave = worker->waves[worker->current];
    report.wave = worker->group * worker->launch->waves + wave.number, report.pc = wave.pc, report.reason = wave.reason;
    report.spans = worker->spans.items, report.span_count = worker->spans.used;
    return status;
}

// Counts the runs of a region's bytes that were only read, and lists them if there is room.
extern "C" u64 find_reads(const Memory* memory, Span* spans) {
    u64 count = 0;
    Span last{};
    for (u64 line = ~memory->before; line < memory->after && line * LINE < memory->size; ++line)
        for_runs(line, memory->read[line] & ~(memory->mode == WRITTEN ? memory->written[line] : 0),
                 [&](u32 start, u32 stop) {
                     const u32 site = memory->name_of(~memory->reader[line]);
                     if (!count || last.stop != start || last.site != site)
                         last = {start, stop, site, 0, READ_SPAN}, ++count;
                     last.stop = stop;
                     if (spans) spans[count - 1] = last;
                 });
    return count;
}

// From rows of a start and a stop.
extern "C" void fill_bitmap(const i64* ranges, u64 count, u64* lines) {
    for (const i64* range = ranges; range < ranges + 2 * count; range += 2)
        for (i64 at = range[0], stop; at < range[1]; at = stop) {
            stop = (at / LINE + 1) * LINE < range[1] ? (at / LINE + 1) * LINE : range[1];
            lines[at / LINE] |= ~u64(0) >> (LINE - (stop - at)) << at % LINE;
        }
}
