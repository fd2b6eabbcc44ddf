// Linked into each program that `chipless tensix cc` builds. session.py is the other end.
#include <chipless_guards.h>
#include <limits.h>

namespace chipless {
namespace {

int channel = -1;
int channel_for_touches() { return channel; }

constexpr size_t LEAST_WITH_OWN_PAGES = 1024;

// Outside a run, the program starts again inside one. glibc gives constructors the arguments of main.
__attribute__((constructor(102))) void join_a_run(int count, char** given) {
    if (*run_folder) return;
    static char program[PATH_MAX];
    const char* start[] = {
        CHIPLESS_PYTHON, "-P", "-c",   "import sys; from chipless.cli.main import main; sys.exit(main())",
        "run",           "--", program};
    auto** words = static_cast<char**>(malloc(sizeof start + count * sizeof *given));
    memcpy(words, start, sizeof start);
    memcpy(words + sizeof start / sizeof *start, given + 1, count * sizeof *given);
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0) execv(words[0], words);
    fputs("chipless: cannot start " CHIPLESS_PYTHON ", which this program was linked with. Link it again\n", stderr);
    _exit(2);
}

}  // namespace
}  // namespace chipless

[[noreturn]] void throw_bad_alloc() asm("_ZSt17__throw_bad_allocv");

// What may become the destination of a read gets pages of its own, so that they can be guarded. A program's own
// operators win over these.
__attribute__((weak)) void* operator new(size_t size) {
    const size_t page = getpagesize(), padded = size + -size % page;
    void* start =
        size < chipless::LEAST_WITH_OWN_PAGES || padded < size ? malloc(size + !size) : aligned_alloc(page, padded);
    if (!start) throw_bad_alloc();
    return start;
}
__attribute__((weak)) void operator delete(void* start) noexcept { free(start); }
__attribute__((weak)) void operator delete(void* start, size_t) noexcept { operator delete(start); }

// How many bytes from the start of a vector's elements are that vector's alone.
extern "C" size_t chipless_metalium_room(const void* start, size_t size) {
    static const bool is_ours = [] {
        void *probes[] = {operator new(chipless::LEAST_WITH_OWN_PAGES), operator new(chipless::LEAST_WITH_OWN_PAGES)};
        const bool aligned = !((uintptr_t(probes[0]) | uintptr_t(probes[1])) % getpagesize());
        return operator delete(probes[0]), operator delete(probes[1]), aligned;
    }();
    const size_t page = getpagesize();
    return is_ours && size >= chipless::LEAST_WITH_OWN_PAGES && !(uintptr_t(start) % page) ? size + -size % page : size;
}

extern "C" const char* chipless_metalium_chip() { return CHIPLESS_CHIP; }

// The caller frees the answer. It is the reason, if the result is not zero.
extern "C" int chipless_metalium_ask(const char* name, const char* question, size_t size, char** answer,
                                     size_t* length) {
    using namespace chipless;
    if (notice_fork() || channel < 0) channel = connect_to("metalium");
    Reply reply;
    if (!ask(channel, {name, __builtin_return_address(0)}, {FIRST_OWN, {}, question, size}, reply)) {
        *length = strlen(*answer = strdup("chipless: the model's process has gone"));
        return 1;
    }
    *answer = reply.data, *length = reply.size, reply.data = nullptr;
    return reply.status != 0;
}
