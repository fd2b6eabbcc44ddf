// One core multicasts a tile to the rest of its column, then a flag. Every core passes the tile on to its writer.
// The flag needs no barrier before it, because it follows the data on the same channel.
#include "api/dataflow/dataflow_api.h"

void kernel_main() {
    const uint32_t sends = get_arg_val<uint32_t>(0), receivers = get_arg_val<uint32_t>(1);
    const uint32_t x = get_arg_val<uint32_t>(2), top = get_arg_val<uint32_t>(3), bottom = get_arg_val<uint32_t>(4);
    const uint32_t flag = get_semaphore(sem::arrived.id), place = get_write_ptr(tt::CBIndex::c_0);
    auto* arrived = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(flag);
    // This kernel is on NoC 1, which runs upwards, so its rectangle starts at the bottom.
    const uint64_t column = get_noc_multicast_addr(x, bottom, x, top, 0);
    cb_reserve_back(tt::CBIndex::c_0, 1);
    if (sends) {
        noc_async_read_page(0, TensorAccessor(tensor::in), place);
        noc_async_read_barrier();
        noc_semaphore_set(arrived, 1);
        noc_async_write_multicast(place, column | place, get_tile_size(tt::CBIndex::c_0), receivers);
        noc_semaphore_set_multicast(flag, column | flag, receivers);
        noc_async_write_barrier();
    } else {
        noc_semaphore_wait(arrived, 1);
    }
    cb_push_back(tt::CBIndex::c_0, 1);
}
