// AscendC: a tensor goes back to its queue before its last use, so the next load may overwrite it.
// out = x * x + x
#include "kernel_operator.h"
using namespace AscendC;

constexpr int TILE = 256, TILES = 4;

extern "C" __global__ __aicore__ void early_free(GM_ADDR x, GM_ADDR out) {
    GlobalTensor<float> input, output;
    input.SetGlobalBuffer((__gm__ float*)x + GetBlockIdx() * TILES * TILE);
    output.SetGlobalBuffer((__gm__ float*)out + GetBlockIdx() * TILES * TILE);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> loads;
    TQue<TPosition::VECOUT, 1> stores;
    pipe.InitBuffer(loads, 1, TILE * sizeof(float));
    pipe.InitBuffer(stores, 2, TILE * sizeof(float));

    for (int tile = 0; tile < TILES; ++tile) {
        LocalTensor<float> values = loads.AllocTensor<float>();
        DataCopy(values, input[tile * TILE], TILE);
        loads.EnQue(values);

        values = loads.DeQue<float>();
        LocalTensor<float> result = stores.AllocTensor<float>();
        Mul(result, values, values, TILE);
#if !FIXED
        loads.FreeTensor(values);
#endif
        Add(result, result, values, TILE);
#if FIXED
        loads.FreeTensor(values);
#endif
        stores.EnQue(result);

        result = stores.DeQue<float>();
        DataCopy(output[tile * TILE], result, TILE);
        stores.FreeTensor(result);
    }
}
