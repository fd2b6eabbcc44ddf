// Feeds tiles of `a` to one circular buffer and, with TWO_INPUTS, tiles of `b` to another.
#include "api/dataflow/dataflow_api.h"

template <class Tensor> void feed(const Tensor& tensor, uint32_t tile, uint32_t buffer) {
    cb_reserve_back(buffer, 1);
    noc_async_read_page(tile, tensor, get_write_ptr(buffer));
    noc_async_read_barrier();
    cb_push_back(buffer, 1);
}

void kernel_main() {
    const uint32_t count = get_arg_val<uint32_t>(0);
    for (uint32_t tile = 0; tile < count; ++tile) {
        feed(TensorAccessor(tensor::a), tile, tt::CBIndex::c_0);
#ifdef TWO_INPUTS
        feed(TensorAccessor(tensor::b), tile, tt::CBIndex::c_1);
#endif
    }
}
