// A 3x3 convolution is a matmul whose rows are patches. For 32 pixels at a time, this lays each pixel's nine
// neighbours side by side in row-major order, with zeros beyond the image's edge. Each pixel has 32 channels.
#include "api/dataflow/dataflow_api.h"

constexpr uint32_t PATCHES = tt::CBIndex::c_0, WEIGHTS = tt::CBIndex::c_1, TAPS = 9, PIXEL_BYTES = 64;
constexpr int HEIGHT = get_compile_time_arg_val(0), WIDTH = get_compile_time_arg_val(1);

void kernel_main() {
    const uint32_t first = get_arg_val<uint32_t>(0), groups = get_arg_val<uint32_t>(1);
    const TensorAccessor image(tensor::image);
    cb_reserve_back(WEIGHTS, TAPS);
    for (uint32_t tap = 0; tap < TAPS; ++tap)
        noc_async_read_page(tap, TensorAccessor(tensor::weights),
                            get_write_ptr(WEIGHTS) + tap * get_tile_size(WEIGHTS));
    noc_async_read_barrier();
    cb_push_back(WEIGHTS, TAPS);

    for (uint32_t group = first; group < first + groups; ++group) {
        cb_reserve_back(PATCHES, TAPS);
        for (int piece = 0; piece < 32 * TAPS; ++piece) {
            const int pixel = 32 * group + piece / TAPS, tap = piece % TAPS;
            const int y = pixel / WIDTH + tap / 3 - 1, x = pixel % WIDTH + tap % 3 - 1;
            const bool inside = 0 <= y && y < HEIGHT && 0 <= x && x < WIDTH;
            const uint64_t source = inside ? image.get_noc_addr(y * WIDTH + x) : get_noc_addr(MEM_ZEROS_BASE);
            noc_async_read(source, get_write_ptr(PATCHES) + piece * PIXEL_BYTES, PIXEL_BYTES);
        }
        noc_async_read_barrier();
        cb_push_back(PATCHES, TAPS);
    }
}
