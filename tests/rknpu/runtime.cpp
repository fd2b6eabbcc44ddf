// Stands in for Rockchip's runtime. Its one layer makes client.cpp's submit, and doubles an image of 2x3 with 4 channels.
#include <signal.h>

#include "client.cpp"

struct input { uint32_t index; void* data; uint32_t size; uint8_t unconverted; uint32_t type, format; };
struct output { uint8_t as_float, allocated; uint32_t index; void* data; uint32_t size; };

static float doubled[4][6];
static int cores;

extern "C" {
extern const char version[] = "librknnrt version: 1.6.0";
int rknn_init(void*, const char* model) { return puts("loaded"), getenv("REFUSE") || memcmp(model, "RKNN", 4) ? -6 : 0; }
int rknn_set_core_mask(uintptr_t, int mask) { return cores = mask, 0; }
int rknn_query(uintptr_t, int query, uint32_t* answer) {
    query ? answer[1] = 4 : answer[0] = answer[1] = 1;
    return 0;
}
int rknn_inputs_set(uintptr_t, uint32_t, const input* given) {
    for (int i = 0; i < 24; i++) doubled[i % 4][i / 4] = 2 * (given->type == 3 ? ((uint8_t*)given->data)[i] : ((float*)given->data)[i]);
    return given->format == 1 && given->size == (given->type == 3 ? 24 : 96) ? 0 : -8;
}
// An image that starts with 1000 makes a task go wrong, and one with 2000 ends the process.
int rknn_run() {
    if (doubled[0][0] == 4000) raise(SIGKILL);
    return printf("cores %d\n", cores), -add_vectors(doubled[0][0] == 2000 ? "address" : getenv("WAY"));
}
int rknn_outputs_get(uintptr_t, uint32_t, output* wanted) {
    wanted->data = doubled, wanted->size = sizeof doubled;
    return wanted->as_float ? 0 : -9;
}
int rknn_outputs_release() { return 0; }
int rknn_destroy() { return 0; }
}
