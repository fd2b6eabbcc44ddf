// Copies tiles from DRAM to L1 and back, with one data-movement kernel. The circular buffer is only a place in L1.
#include "api/dataflow/dataflow_api.h"

void kernel_main() {
    const uint32_t first = get_arg_val<uint32_t>(0), count = get_arg_val<uint32_t>(1);
    const TensorAccessor in(tensor::in);
    const TensorAccessor out(tensor::out);
    const uint32_t place = get_write_ptr(tt::CBIndex::c_0), size = get_tile_size(tt::CBIndex::c_0);
    for (uint32_t tile = first; tile < first + count; ++tile) {
        noc_async_read(in.get_noc_addr(tile), place, size);
        noc_async_read_barrier();
        noc_async_write(place, out.get_noc_addr(tile), size);
        noc_async_writes_flushed();
    }
    noc_async_write_barrier();
}
