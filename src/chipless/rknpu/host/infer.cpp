// Runs one model through Rockchip's runtime, each time that vendor_runtime.py asks. It names the files to talk by.
// The types are those of Rockchip's rknn_api.h, which is not needed to build this.

#include <dlfcn.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((used, retain, section(".interp"))) const char loader[] = LOADER;

namespace {

using Context = uintptr_t;
enum Query { COUNTS, INPUT_ATTRIBUTES, OUTPUT_ATTRIBUTES };
constexpr uint32_t CHANNELS_LAST = 1;
constexpr int IDLE_MILLISECONDS = 10000;

struct Attributes {
    uint32_t index, rank, extents[16];
    char name[256];
    uint32_t elements, size, format, type, rest[8];
};
struct Input {
    uint32_t index;
    void* data;
    uint32_t size;
    uint8_t unconverted;
    uint32_t type, format;
};
struct Output {
    uint8_t as_float, allocated;
    uint32_t index;
    void* data;
    uint32_t size;
};

void* runtime;

template <class... Values> [[noreturn]] void give_up(const char* format, Values... values) {
    if (FILE* file = fopen(getenv("CHIPLESS_INFER_ERROR"), "w")) fprintf(file, format, values...), fclose(file);
    exit(2);
}

template <class... Arguments> void call(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(runtime, name));
    if (!function) give_up("it has no %s, so it is not Rockchip's runtime", name);
    if (const int status = function(arguments...); status < 0) give_up("%s returned %d", name, status);
}

void* next_bytes(FILE* file, uint32_t size) {
    void* data = malloc(size);
    if (!data || !file || fread(data, 1, size, file) != size)
        give_up("%s", "the model takes more inputs than it lists, or memory ran out");
    return data;
}

// Each input comes after its size and its type, and each output after its size.
void run(Context context, const uint32_t* counts) {
    FILE* arrays = fopen(getenv("CHIPLESS_INFER_ARRAYS"), "rb");
    auto* inputs = static_cast<Input*>(calloc(counts[0], sizeof(Input)));
    for (uint32_t index = 0; index < counts[0]; ++index) {
        Attributes wanted = {index};
        call("rknn_query", context, INPUT_ATTRIBUTES, &wanted, uint32_t(sizeof wanted));
        auto* header = static_cast<uint32_t*>(next_bytes(arrays, 2 * sizeof(uint32_t)));
        const uint32_t format = wanted.rank == 4 ? CHANNELS_LAST : wanted.format;
        inputs[index] = {index, next_bytes(arrays, header[0]), header[0], 0, header[1], format};
        free(header);
    }
    call("rknn_inputs_set", context, counts[0], inputs);
    call("rknn_run", context, nullptr);

    auto* outputs = static_cast<Output*>(calloc(counts[1], sizeof(Output)));
    for (uint32_t index = 0; index < counts[1]; ++index) outputs[index] = {1, 0, index};
    call("rknn_outputs_get", context, counts[1], outputs, nullptr);
    bool is_written = arrays && (arrays = freopen(getenv("CHIPLESS_INFER_ARRAYS"), "wb", arrays));
    for (const Output* each = outputs; is_written && each < outputs + counts[1]; ++each)
        is_written = fwrite(&each->size, sizeof each->size, 1, arrays) &&
                     fwrite(each->data, 1, each->size, arrays) == each->size;
    if (!is_written || fclose(arrays)) give_up("%s", "an output cannot be written");
    call("rknn_outputs_release", context, counts[1], outputs);
    for (uint32_t index = 0; index < counts[0]; ++index) free(inputs[index].data);
    free(inputs), free(outputs), fflush(nullptr);
}

// Tells that the outputs are there, and waits a while for more inputs.
bool is_wanted_again() {
    static FILE* const done = fopen(getenv("CHIPLESS_INFER_DONE"), "w");
    static FILE* const again = fopen(getenv("CHIPLESS_INFER_AGAIN"), "r");
    char byte = 1;
    if (!done || !again || write(fileno(done), &byte, 1) != 1) return false;
    pollfd asked = {fileno(again), POLLIN};
    return poll(&asked, 1, IDLE_MILLISECONDS) == 1 && read(asked.fd, &byte, 1) == 1;
}

}  // namespace

extern "C" [[noreturn]] void start() {
    if (!(runtime = dlopen(getenv("CHIPLESS_INFER_RUNTIME"), RTLD_NOW))) give_up("%s", dlerror());
    Context context;
    uint32_t size = atoi(getenv("CHIPLESS_INFER_SIZE")), counts[2];
    call("rknn_init", &context, next_bytes(fopen(getenv("CHIPLESS_INFER_MODEL"), "rb"), size), size, 0u, nullptr);
    call("rknn_set_core_mask", context, atoi(getenv("CHIPLESS_INFER_CORES")));
    call("rknn_query", context, COUNTS, counts, uint32_t(sizeof counts));
    do run(context, counts);
    while (is_wanted_again());
    call("rknn_destroy", context);
    exit(0);
}
