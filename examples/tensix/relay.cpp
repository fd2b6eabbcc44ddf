// One core writes a tile into a neighbour's L1, then increments a semaphore there to say so.
#include "api/dataflow/dataflow_api.h"

void kernel_main() {
    const uint32_t sends = get_arg_val<uint32_t>(0), x = get_arg_val<uint32_t>(1), y = get_arg_val<uint32_t>(2);
    const uint32_t arrived = get_semaphore(sem::arrived.id), place = get_write_ptr(tt::CBIndex::c_0);
    if (sends) {
        noc_async_read_page(0, TensorAccessor(tensor::in), place);
        noc_async_read_barrier();
        noc_async_write(place, get_noc_addr(x, y, place), get_tile_size(tt::CBIndex::c_0));
        noc_async_write_barrier();  // An increment is not promised to stay behind a write.
        noc_semaphore_inc(get_noc_addr(x, y, arrived), 1);
        noc_async_atomic_barrier();
    } else {
        noc_semaphore_wait(reinterpret_cast<volatile uint32_t*>(arrived), 1);
        noc_async_write_page(0, TensorAccessor(tensor::out), place);
        noc_async_full_barrier();
    }
}
