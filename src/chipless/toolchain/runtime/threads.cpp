// Runs each kernel program on a stack of its own, and stops it at a fault or at the deadline. threads.py drives it.
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "taint.h"
#include "thread.h"

namespace {

constexpr size_t GUARD_BYTES = 1 << 16, MOST_ARGUMENTS = 64, LAST_FRAME = taint::STACK_BYTES - 16;
// The deadline prefers to stop a thread in the kernel's own code, where it has a source line.
constexpr int TICKS_TO_FIND_KERNEL_CODE = 500;

// Opcodes of the records that the runtime itself writes.
constexpr uint64_t LOAD = 0, STORE = 1, ATOMIC = 2, STOPPED = 0xFFFF, TAINTED_DECISION = 0xFFFE, ARRAY_OVERRUN = 0xFFFD;
// As in threads.py, values.py and device.h.
constexpr uint32_t UNSET_LOCAL = 1u << 31;
constexpr uint64_t I64 = 10, U64 = 11, HOST_SPACE = 255, LOW_SPACE = 1;
// No process has memory here.
constexpr uint64_t ANY_STACK = 1ull << 62;

// swapcontext would make two system calls for each reply.
jmp_buf model;
Thread* volatile running;
int ticks;
Thread* spares;  // Discarded threads, whose memory is faulted in already.

bool on_stack(const Thread& thread, uint64_t address) { return address - uint64_t(thread.stack) <= LAST_FRAME; }

bool in_kernel(const Thread& thread, uint64_t address) { return address - uint64_t(thread.code) < thread.code_bytes; }

// Where the words of the next record go.
uint64_t* next_words(Thread& thread) { return thread.batch + thread.used + 3; }

// Appends a record of the words that are there. Return addresses are made relative to the library, and moved back into
// their call instruction.
void record(Thread& thread, size_t count, uint64_t pc, uint64_t frame) {
    uint64_t* header = thread.batch + thread.used;
    uint64_t *frames = header + 3 + count, depth = 0, fresh = 0;
    const uint64_t code = uint64_t(thread.code), code_bytes = thread.code_bytes, entered = thread.entered;
    const auto is_frame = [stack = uint64_t(thread.stack)](uint64_t at) { return at - stack <= LAST_FRAME; };
    if (pc - code < code_bytes) frames[depth++] = pc - code;
    for (size_t step = 1; step < DEEPEST && is_frame(frame); ++step) {
        const uint64_t* saved = reinterpret_cast<uint64_t*>(frame);
        if (saved[1] - code < code_bytes) frames[depth++] = saved[1] - 1 - code;
        frame = saved[0];
        if (frame <= entered && is_frame(frame)) fresh = depth;
    }
    header[0] = count;
    header[1] = depth;
    header[2] = fresh | uint64_t(thread.work) << 32;
    thread.used += 3 + count + depth;
    thread.entered = thread.work = 0;
}

void suspend(Thread& thread, Status status) {
    thread.status = status;
    if (!_setjmp(thread.context)) _longjmp(model, 1);
}

// Other threads run meanwhile, and the caller has yet to read the metadata of its arguments.
__attribute__((noinline)) void await_room(Thread& thread) {
    const taint::CallState saved = taint::call_state;
    suspend(thread, BATCH_FULL);
    taint::call_state = saved;
}

// There is always room left for the record that says where a thread stopped.
uint64_t* begin_request(Thread& thread) {
    if (thread.used + 1 + 2 * MOST_ARGUMENTS + 2 * (DEEPEST + 4) > thread.batch_words) await_room(thread);
    return next_words(thread);
}

struct Word {
    uint64_t bits;
    taint::Unset unset;

    Word operator+(uint64_t offset) const { return {bits + offset, unset}; }
};

Word await_reply(Thread& thread) {
    suspend(thread, AWAITING_REPLY);
    return {thread.reply, {uint8_t(thread.reply_mask), uint32_t(thread.reply_origin)}};
}

// A request of the runtime's own. One with no reply only joins the batch: the kernel cannot tell when the model runs it.
template <class... Words> void send(uint64_t opcode, uint64_t type, Words... arguments) {
    uint64_t* next = begin_request(*running);
    *next++ = opcode;
    ((*next++ = type | arguments.unset.type_bits(), *next++ = arguments.bits), ...);
    record(*running, 1 + 2 * sizeof...(Words), 0, uint64_t(__builtin_frame_address(0)));
}

// A request of the kernel's. `values` has one word for each type, of which a small type fills only the low bytes.
__attribute__((always_inline)) inline void send(uint64_t opcode, const uint32_t* types, va_list values) {
    Thread& thread = *running;
    uint64_t *words = begin_request(thread), count = 1;
    for (words[0] = opcode; *types && count < 1 + 2 * MOST_ARGUMENTS; ++types, count += 2) {
        const uint32_t size = *types >> 16 & 0xF;
        const uint64_t bits = size < 8 ? (1ull << 8 * size) - 1 : ~0ull;
        words[count] = (*types & 0xFFFF) | taint::Unset::of_argument(2 + count / 2, bits).type_bits();
        words[count + 1] = va_arg(values, uint64_t) & bits;
        if (thread.hides_stack && (*types >> 8 & 0xFF) == HOST_SPACE && on_stack(thread, words[count + 1]))
            words[count + 1] += ANY_STACK - uint64_t(thread.stack);
    }
    record(thread, count, 0, uint64_t(__builtin_frame_address(0)));
}

Word argument(size_t index, uint64_t bits) { return {bits, taint::Unset::of_argument(index)}; }

void decide_on(uint32_t origin) { send(TAINTED_DECISION, 0, Word{0, {0, origin}}); }

// Space 0 is the kernel's own memory.
void move(uint64_t to_space, Word to, uint64_t from_space, Word from, Word size, uint64_t alignment, uint64_t element) {
    if (size.unset.bytes) decide_on(size.unset.origin);
    const bool backwards = to_space && to_space == from_space && to.bits > from.bits;
    for (uint64_t done = 0; done < size.bits; done += 8) {
        const uint64_t bytes = size.bits - done < 8 ? size.bits - done : 8;
        const uint64_t at = backwards ? size.bits - done - bytes : done;
        const Word count{bytes}, needed{at ? 1 : alignment}, type{element};
        Word value = {};
        if (from_space) {
            send(LOAD, U64, Word{from_space}, from + at, count, needed, type);
            value = await_reply(*running);
        } else {
            taint::clear(&value.bits, 8);
            taint::move(&value.bits, reinterpret_cast<void*>(from.bits + at), bytes);
            value.unset = taint::describe(&value.bits);
        }
        if (to_space) {
            send(STORE, U64, Word{to_space}, to + at, count, needed, type, value);
        } else {
            taint::mark(&value.bits, value.unset);
            taint::move(reinterpret_cast<void*>(to.bits + at), &value.bits, bytes);
        }
    }
}

void fill(uint64_t space, Word to, Word byte, Word size) {
    if (size.unset.bytes) decide_on(size.unset.origin);
    for (uint64_t done = 0; done < size.bits; done += 8) {
        const uint64_t bytes = size.bits - done < 8 ? size.bits - done : 8;
        const uint64_t used = 0x0101010101010101ull >> 8 * (8 - bytes);
        const Word value{used * uint8_t(byte.bits), taint::Unset::of(used * (byte.unset.bytes & 1), byte.unset.origin)};
        send(STORE, U64, Word{space}, to + done, Word{bytes}, Word{1}, Word{0}, value);
    }
}

// For a target whose pointers carry no address space.
uint64_t space_of(Word pointer) {
    if (pointer.unset.bytes >> 4) decide_on(pointer.unset.origin);
    return pointer.bits >> 32 ? 0 : LOW_SPACE;
}

void begin() {
    running->entry(running->arguments);
    suspend(*running, FINISHED);
}

void on_signal(int number, siginfo_t* info, void* interrupted) {
    const mcontext_t& machine = static_cast<ucontext_t*>(interrupted)->uc_mcontext;
#ifdef __x86_64__
    const uint64_t pc = machine.gregs[REG_RIP], frame = machine.gregs[REG_RBP], sp = machine.gregs[REG_RSP];
#else
    const uint64_t pc = machine.pc, frame = machine.regs[29], sp = machine.sp;
#endif
    Thread* thread = running;
    const bool alarm = number == SIGALRM || number == SIGPROF;
    if (alarm) {
        if (!thread || !on_stack(*thread, sp)) return;
        if (!in_kernel(*thread, pc) && ++ticks < TICKS_TO_FIND_KERNEL_CODE) return;
    } else if (!thread) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    thread->signal = number;
    thread->fault_address = uint64_t(info->si_addr);
    thread->overflowed = uint64_t(info->si_addr) - uint64_t(thread->mapping) < GUARD_BYTES;
    thread->status = alarm ? OUT_OF_TIME : FAULTED;
    *next_words(*thread) = STOPPED;
    record(*thread, 1, pc, frame);
    sigprocmask(SIG_SETMASK, &static_cast<ucontext_t*>(interrupted)->uc_sigmask, nullptr);
    _longjmp(model, 1);
}

__attribute__((noinline)) void start(Thread& thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {thread.stack, 0, taint::STACK_BYTES};
    makecontext(&context, begin, 0);
    thread.started = true;
    setcontext(&context);
}

Thread* new_thread() {
    if (Thread* const thread = spares) return spares = thread->next_spare, thread;
    constexpr size_t BYTES = GUARD_BYTES + taint::STACK_BYTES + taint::METADATA_BYTES;
    void* mapping = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    auto* thread = static_cast<Thread*>(malloc(sizeof(Thread)));
    if (mapping == MAP_FAILED || !thread) return nullptr;
    mprotect(mapping, GUARD_BYTES, PROT_NONE);
    thread->mapping = static_cast<char*>(mapping), thread->stack = thread->mapping + GUARD_BYTES;
    return thread;
}

// Its stack becomes all zeros again. Most kernels use only the top page of each part, so that one stays in memory.
void keep(Thread* thread) {
    const size_t page = getpagesize();
    for (char* part = thread->stack; part <= thread->stack + taint::METADATA_BYTES; part += taint::STACK_BYTES) {
        madvise(part, taint::STACK_BYTES - page, MADV_DONTNEED);
        memset(part + taint::STACK_BYTES - page, 0, page);
    }
    thread->next_spare = spares, spares = thread;
}

// Threads share one loaded library, and each brings its own copy of that library's globals.
void bring_globals(Thread& thread) {
    Globals& globals = *thread.globals;
    if (globals.holder) memcpy(globals.holder->own_globals, globals.start, globals.bytes);
    memcpy(globals.start, thread.started ? thread.own_globals : globals.initial, globals.bytes);
    globals.holder = &thread;
}

}  // namespace

extern "C" {

void chipless_catch_faults() {
    static char handler_stack[1 << 18];
    const stack_t alternate = {handler_stack, 0, sizeof handler_stack};
    sigaltstack(&alternate, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    sigaddset(&action.sa_mask, SIGALRM);
    sigaddset(&action.sa_mask, SIGPROF);
    const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGALRM, SIGPROF};
    for (int number : numbers) sigaction(number, &action, nullptr);
}

Thread* chipless_spawn(void (*entry)(void**), void** arguments, char* code, size_t code_bytes, Globals* globals) {
    ticks = 0;
    Thread* const thread = new_thread();
    if (!thread || !(thread->own_globals = static_cast<char*>(malloc(globals->bytes + 1)))) return nullptr;
    memset(thread, 0, offsetof(Thread, batch));
    thread->started = thread->entered = thread->work = 0;
    thread->batch_words = BATCH_WORDS;
    thread->entry = entry;
    thread->arguments = arguments;
    thread->code = code;
    thread->code_bytes = code_bytes;
    thread->globals = globals;
    return thread;
}

void chipless_resume(Thread* thread) {
    thread->used = 0;
    if (thread->globals->holder != thread) bring_globals(*thread);
    taint::stack = thread->stack;
    if (!thread->started) taint::call_state = {};
    running = thread;
    if (!_setjmp(model)) {
        if (thread->started) _longjmp(thread->context, 1);
        start(*thread);
    }
    running = nullptr;
}

void chipless_discard(Thread* thread) {
    if (thread->globals->holder == thread) thread->globals->holder = nullptr;
    free(thread->own_globals), keep(thread);
}

void chipless_send(uint64_t opcode, const uint32_t* types, ...) {
    va_list values;
    va_start(values, types), send(opcode, types, values), va_end(values);
}

uint64_t chipless_ask(uint64_t opcode, const uint32_t* types, ...) {
    va_list values;
    va_start(values, types), send(opcode, types, values), va_end(values);
    const Word reply = await_reply(*running);
    taint::call_state.result[0] = reply.unset.shadow(), taint::call_state.result_origin = reply.unset.origin;
    return reply.bits;
}

// instrumentation.py turns the kernel's loads, stores, copies and atomics into these calls.
void chipless_move(uint64_t to_space, uint64_t to, uint64_t from_space, uint64_t from, uint64_t size, uint64_t alignment,
                   uint64_t element) {
    move(to_space, argument(1, to), from_space, argument(3, from), argument(4, size), alignment, element);
}

// Only the lowest byte of `byte` counts.
void chipless_fill(uint64_t space, uint64_t to, uint64_t byte, uint64_t size) {
    fill(space, argument(1, to), argument(2, byte), argument(3, size));
}

void chipless_move_by_value(void* to, const void* from, uint64_t size) {
    const Word target = argument(0, uint64_t(to)), source = argument(1, uint64_t(from)), bytes = argument(2, size);
    const uint64_t to_space = space_of(target), from_space = space_of(source);
    if (to_space || from_space) move(to_space, target, from_space, source, bytes, 1, 0);
    else taint::move(to, from, size);
}

void chipless_fill_by_value(void* to, uint64_t byte, uint64_t size) {
    const Word target = argument(0, uint64_t(to)), value = argument(1, byte), bytes = argument(2, size);
    if (space_of(target)) fill(LOW_SPACE, target, value, bytes);
    else __msan_memset(to, uint8_t(byte), size);
}

void chipless_atomic() { send(ATOMIC, 0), await_reply(*running); }

// An image that is built to tell its calls apart calls this at the start of each function.
void __cyg_profile_func_enter_bare() {
    const uint64_t frame = *static_cast<uint64_t*>(__builtin_frame_address(0));
    if (frame > running->entered) running->entered = frame;
}

// An image may be built to count its own arithmetic.
void chipless_count_work(uint32_t work) {
    if (__builtin_add_overflow(running->work, work, &running->work)) running->work = UINT32_MAX;
}

// The C library keeps no frame pointers, so stopping inside it would lose the kernel's line.
void __wrap_abort() { __builtin_trap(); }

void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char*) {
    fprintf(stderr, "%s:%u: assertion failed: %s\n", file, line, condition);
    __builtin_trap();
}

// The instrumented kernel calls this when an uninitialised value decides a branch, an address or a divisor.
void __msan_warning(uint32_t origin) { decide_on(origin); }

// The red zone has the variable's origin too, so that an overrun can name it.
void chipless_begin_local(char* at, size_t size, size_t red_zone) {
    if (!taint::tracked(at, size + red_zone)) return;
    const uint32_t origin = UNSET_LOCAL | (uint64_t(__builtin_return_address(0)) - 1 - uint64_t(running->code));
    taint::fill(at, size, -1);
    __msan_set_origin(at, size + red_zone, origin);
    if (red_zone) memset(taint::red_zones(at + size), 1, red_zone);
}

void chipless_end_local(char* at, size_t size, size_t red_zone) {
    if (taint::tracked(at, size + red_zone)) memset(taint::red_zones(at + size), 0, red_zone);
}

// What clang's check of an index passes. A type's name is as in 'int[4]', and `info` holds log2(bits) above the sign.
struct CheckedType {
    uint16_t kind, info;
    char name[];
};
struct CheckedIndex {
    uint64_t location[2];
    const CheckedType *array, *index;
};

void __ubsan_handle_out_of_bounds_abort(const CheckedIndex* types, int64_t index) {
    const int spare = 64 - (1 << (types->index->info >> 1));
    if (types->index->info & 1 && spare > 0) index = int64_t(uint64_t(index) << spare) >> spare;
    const char* length = strchr(types->array->name, '[');
    taint::overrun(0, index, length ? atoll(length + 1) : 0);
}

}  // extern "C"

void taint::overrun(uint32_t origin, int64_t index, int64_t length) {
    const uint64_t words[] = {ARRAY_OVERRUN, uint64_t(origin) << 32, 0, I64, uint64_t(index), I64, uint64_t(length)};
    memcpy(begin_request(*running), words, sizeof words);
    record(*running, 7, 0, uint64_t(__builtin_frame_address(0)));
    await_reply(*running);
    __builtin_trap();
}
