// One run of a kernel's program, and the requests that it has made. threads.cpp runs it.
#pragma once
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

constexpr size_t BATCH_WORDS = 1 << 13, DEEPEST = 64;

enum Status : uint64_t { FINISHED, BATCH_FULL, AWAITING_REPLY, FAULTED, OUT_OF_TIME };

// A request: an opcode, a type and a value for each argument, and then the return addresses, innermost first.
struct Record {
    uint64_t count, depth;
    uint32_t fresh;  // How many of the frames are of calls made since the last request.
    mutable uint32_t work;  // What the kernel has counted since then. Its reader clears it, so equal requests are equal.
    uint64_t words[];

    uint64_t size() const { return 3 + count + depth; }
    uint64_t opcode() const { return words[0]; }
    uint32_t arguments() const { return count / 2; }
    uint64_t type(uint32_t argument) const { return words[1 + 2 * argument]; }
    uint64_t value(uint32_t argument) const { return words[2 + 2 * argument]; }
    const uint64_t* frames() const { return words + count; }
};

// A library's globals, and the thread whose copy of them is in place.
struct Globals {
    char* start;
    size_t bytes;
    const char* initial;
    struct Thread* holder;
};

// The fields up to the batch are shared with threads.py.
struct Thread {
    uint64_t status, used, reply, reply_mask, reply_origin, signal, fault_address, overflowed;
    uint64_t hides_stack;  // Whether a pointer to a local variable is sent as if every thread had the same stack.
    uint64_t batch_words;  // How much of the batch it may fill.
    uint64_t batch[BATCH_WORDS];
    jmp_buf context;
    bool started;
    uint64_t entered;  // The outermost frame of a function that has been called since the last record.
    uint32_t work;
    char *mapping, *stack, *code, *own_globals;
    size_t code_bytes;
    Globals* globals;
    void (*entry)(void**);
    void** arguments;
    Thread* next_spare;
};

// Runs the thread until it needs a reply, fills its batch or stops.
extern "C" void chipless_resume(Thread* thread);
