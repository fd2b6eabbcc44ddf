// MTE2->V tells the vector pipe that a tile has arrived. Nothing tells MTE2 that the tile is free again, so the next
// load can land on it too early. out = the sum of the rows of partials, as float.
constexpr int COUNT = 256, ROUNDS = 4;

extern "C" __global__ __aicore__ void missing_flag(__gm__ int32_t* partials, __gm__ float* out) {
    __ubuf__ float *partial = (__ubuf__ float*)0, *sum = partial + COUNT;
    vector_dup(sum, 0.0f, COUNT / 64, 1, 1, 8, 8);
    for (int round = 0; round < ROUNDS; ++round) {
#if FIXED
        set_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
        wait_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
#endif
        copy_gm_to_ubuf((__ubuf__ int32_t*)partial, partials + round * COUNT, 0, 1, COUNT / 8, 0, 0);
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        vconv_s322f32(partial, (__ubuf__ int32_t*)partial, COUNT / 64, 1, 1, 8, 8);
        pipe_barrier(PIPE_V);
        vadd(sum, sum, partial, COUNT / 64, 1, 1, 1, 8, 8, 8);
    }
    pipe_barrier(PIPE_ALL);
    copy_ubuf_to_gm(out, sum, 0, 1, COUNT / 8, 0, 0);
}
