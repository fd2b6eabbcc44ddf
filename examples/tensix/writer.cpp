// Drains a circular buffer into consecutive tiles of `out`.
#include "api/dataflow/dataflow_api.h"

void kernel_main() {
    const uint32_t first = get_arg_val<uint32_t>(0), count = get_arg_val<uint32_t>(1);
    const TensorAccessor out(tensor::out);
    for (uint32_t tile = first; tile < first + count; ++tile) {
        cb_wait_front(dfb::results, 1);
        noc_async_write_page(tile, out, get_read_ptr(dfb::results));
        noc_async_writes_flushed();
        cb_pop_front(dfb::results, 1);
    }
    noc_async_write_barrier();
}
