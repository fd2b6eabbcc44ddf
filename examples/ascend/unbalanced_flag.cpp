// A flag that is seeded before a loop is left set after it. This kernel's result is right, and the next one's is not.
// out = x
constexpr int COUNT = 256, ROUNDS = 4;

extern "C" __global__ __aicore__ void unbalanced_flag(__gm__ float* x, __gm__ float* out) {
    __ubuf__ float* tile = (__ubuf__ float*)0;
    set_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
    for (int round = 0; round < ROUNDS; ++round) {
        wait_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
        copy_gm_to_ubuf(tile, x + round * COUNT, 0, 1, COUNT / 8, 0, 0);
        set_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_MTE3, EVENT_ID0);
        copy_ubuf_to_gm(out + round * COUNT, tile, 0, 1, COUNT / 8, 0, 0);
        set_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);  // The tile is free.
    }
#if FIXED
    wait_flag(PIPE_MTE3, PIPE_MTE2, EVENT_ID0);
#endif
}
