// Runs one AscendC call in each block, on arguments that are drawn as it runs, and copies out all that the call left.
// It sets up and looks with intrinsics alone, so that only the call depends on whose AscendC it is built on.
#include <initializer_list>

#include "kernel_operator.h"
using namespace AscendC;

constexpr uint32_t KB = 1024;
// The image that a core's memory starts as. The call may write to RESULT and WORK.
constexpr uint32_t RESULT = 0, WORK = 4 * KB, OFFSETS = 8 * KB, BLOCK_OFFSETS = 10 * KB, SCALES = 12 * KB,
                   SOURCE = 16 * KB, IMAGE_SIZE = 96 * KB;
// A core's part of the output: two words, the registers, the GM that the call may write, and the core's memories.
constexpr uint32_t REGISTERS = 512, IN_GM = KB, MEMORIES = IN_GM + (g_coreType == AIC ? 16 : 4) * KB;

uint64_t state, noted;
bool tracing;
GM_ADDR image;
GM_ADDR slab;
__gm__ int32_t* zeros;

uint64_t mixed(uint64_t word) {
    for (int round = 0; round < 3; ++round) word = (word ^ word >> 29) * 0xBF58476D1CE4E5B9;
    return word ^ word >> 32;
}
uint64_t word() { return mixed(++state); }
int r(int low, int high) {
    const int drawn = low + word() % (high - low + 1);
    if (tracing) ascendc_printf("drew %d\n", drawn);
    return drawn;
}
bool coin() { return r(0, 1); }
template <class T> T one_of(std::initializer_list<T> options) { return options.begin()[r(0, options.size() - 1)]; }
template <class T> T any() {
    if constexpr (std::is_integral_v<T> || std::is_class_v<T>) return T(r(-100, 100));
    else return T(r(-300, 300) / 7.0f);
}

// A result that is compared, with the size and the sign of its type.
template <class T> void note(const T& value) {
    if constexpr (std::is_array_v<T>) {
        for (const auto& each : value) note(each);
    } else {
        uint64_t bits = 0;
        __builtin_memcpy(&bits, &value, sizeof value);
        if (tracing) ascendc_printf("noted %llx, of %d bytes\n", bits, int(sizeof value));
        noted = mixed(mixed(noted + bits) + 2 * sizeof value + std::is_signed_v<T>);
    }
}
template <class T> void note(const LocalTensor<T>& tensor) {
    // Huawei's TQue is not meant for VECCALC. It works there, but its tensors say that they are at MAX.
    const auto position = TPosition(tensor.GetPosition());
    note(tensor.GetPhyAddr()), note(tensor.GetSize()), note(position == TPosition::MAX ? TPosition::VECCALC : position);
}
template <class T> void note_address(__gm__ T* at) { note(uint64_t(at) - uint64_t(slab)), note(std::is_const_v<T>); }

template <class T> LocalTensor<T> at(TPosition position, uint32_t address, uint32_t size) {
    return LocalTensor<uint8_t>(position, address, size).template ReinterpretCast<T>();
}
template <class T> GlobalTensor<T> in_gm(__gm__ void* start) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)start);
    return tensor;
}
template <class T> auto z() { return at<T>(TPosition::VECOUT, RESULT, 4 * KB); }
template <class T> auto w() { return at<T>(TPosition::VECCALC, WORK, 4 * KB); }
template <class T> auto x() { return at<T>(TPosition::VECIN, SOURCE + 32 * r(0, 31), 78 * KB); }
template <class T> auto offsets(uint32_t address) { return at<T>(TPosition::VECIN, address, 2 * KB); }
template <class T> auto gz() { return in_gm<T>(slab + IN_GM); }
template <class T> auto gx() { return in_gm<T>(image + SOURCE + 32 * r(0, 31)); }
template <class T> auto l1z() { return at<T>(TPosition::A1, RESULT, 8 * KB); }
template <class T> auto l1x() { return at<T>(TPosition::B1, SOURCE + 32 * r(0, 31), 78 * KB); }
template <class T> auto l0a() { return at<T>(TPosition::A2, 0, 16 * KB); }
template <class T> auto l0b() { return at<T>(TPosition::B2, 0, 16 * KB); }
template <class T> auto l0() { return coin() ? l0a<T>() : l0b<T>(); }
template <class T> auto l0c() { return at<T>(TPosition::CO1, 0, 20 * KB); }
template <class T> auto bias() { return at<T>(TPosition::C2, 64 * r(0, 3), 512); }
template <class T> auto table() { return at<T>(TPosition::C2PIPE2GM, 128 * r(0, 3), KB); }
LocalTensor<uint64_t> scales() { return at<uint64_t>(TPosition::C1, SCALES + 32 * r(0, 7), 3 * KB); }
uint64_t scale() { return ((__gm__ uint64_t*)(image + SCALES))[r(0, 255)]; }

// Of a call's widest type, a repeat has this many elements.
template <class T, class U = T> constexpr int width = min(128, int(256 / max(sizeof(T), sizeof(U))));
template <class... T> int lanes() { return r(0, 3) ? r(1, width<T...>) : one_of({0, 64 % width<T...>, width<T...>}); }
int repeats() { return r(0, 7) ? r(1, 3) : 0; }
int count() { return r(0, 3) ? r(1, 400) : 64 * r(0, 6); }
UnaryRepeatParams unary() { return {r(1, 3), r(0, 3), r(24, 32), r(0, 32)}; }
BinaryRepeatParams binary() { return {r(1, 3), r(0, 3), r(0, 3), r(24, 32), r(0, 32), r(0, 32)}; }
CMPMODE comparison() { return CMPMODE(r(0, 5)); }
SELMODE selection() { return coin() ? SELMODE::VSEL_CMPMASK_SPR : SELMODE::VSEL_TENSOR_TENSOR_MODE; }
struct Bits {
    uint64_t words[2] = {word(), word()};
};
#define BITS Bits().words

void settle() { pipe_barrier(PIPE_ALL); }

// The next free ID of each flag that a queue may hold.
void note_events() {
    using E = HardEvent;
    const auto of_vector = {E::MTE2_V, E::V_MTE2, E::V_MTE3, E::MTE3_V, E::MTE2_MTE3, E::MTE3_MTE2};
    const auto of_cube = {E::MTE2_MTE1, E::MTE1_MTE2, E::MTE1_M,   E::M_MTE1, E::M_FIX,
                          E::FIX_M,     E::MTE1_FIX,  E::FIX_MTE1, E::MTE2_M, E::M_MTE2};
    for (const HardEvent event : g_coreType == AIC ? of_cube : of_vector) note(GetTPipePtr()->FetchEventID(event));
}

// Takes, queues, dequeues and frees tensors in any order that is allowed.
template <class Queue> void traffic(Queue& queue) {
    GetTPipePtr()->InitBuffer(queue, r(1, 4), r(1, 200));
    LocalTensor<half> filling[4], draining[4];
    for (int turn = 0, filled = 0, drained = 0; turn < 24 || filled || drained || queue.HasTensorInQue(); ++turn) {
        const int move = r(0, 3);
        if (move == 0 && turn < 24 && queue.HasIdleBuffer())
            note(filling[filled++] = queue.template AllocTensor<half>());
        if (move == 1 && filled && queue.VacantInQue()) note(queue.EnQue(filling[--filled]));
        if (move == 2 && queue.HasTensorInQue()) note(draining[drained++] = queue.template DeQue<half>());
        if (move == 3 && drained) queue.FreeTensor(draining[--drained]);
        if (!r(0, 5)) note(queue.GetTensorCountInQue()), note_events();
    }
    if (coin()) queue.FreeAllEvent(), note_events();
}

#ifdef __DAV_CUBE__
using Sums = __cc__ int32_t*;

// L0C, holding products of its type.
template <class T> auto sums() {
    if (std::is_integral_v<T>) mad(Sums(0), (__ca__ int8_t*)0, (__cb__ int8_t*)0, 16, 32, 320, 0, false, false, true);
    return settle(), l0c<T>();
}

// A mode that turns sums into this type, if there is one.
template <class To, class From> QuantMode_t quantization(bool by_column) {
    if (!r(0, 7)) return one_of({NoQuant, F322F16, DEQF16, VDEQF16, SHIFTS322S16, VSHIFTS322S16});
    if (sizeof(To) == 1 && std::is_integral_v<From>) return by_column ? VREQ8 : REQ8;
    if (sizeof(To) == 1) return by_column ? VQF322B8_PRE : QF322B8_PRE;
    if (sizeof(To) == 2 && std::is_integral_v<From>) return by_column ? VDEQF16 : DEQF16;
    return std::is_same_v<To, half> ? F322F16 : sizeof(To) == 2 ? F322BF16 : NoQuant;
}

template <class To, class From> FixpipeParamsV220 drain(bool to_rows, bool by_column) {
    const bool wide = by_column && !r(0, 3);
    FixpipeParamsV220 p(wide ? 32 * r(9, 10) : to_rows ? r(1, 64) : 16 * r(1, 4), r(1, wide ? 16 : 32), wide ? 16 : 32,
                        to_rows && wide ? 320 : wide ? 16 : r(64, 70), coin());
    p.quantPre = quantization<To, From>(by_column), p.deqScalar = scale(), p.isChannelSplit = !r(0, 3);
    p.ndNum = wide ? 1 : r(1, 2), p.srcNdStride = r(1, 8), p.dstNdStride = r(2240, 2400) / (sizeof(To) / 4 + 1);
    return p;
}

template <class T> LoadData3DParamsV2<T> patches() {
    const uint8_t pads[] = {r(0, 2), r(0, 2), r(0, 2), r(0, 2)};
    const int block = 32 / sizeof(T);
    return {pads,    r(8, 12), r(8, 12), block * r(2, 3), 2 * block, 16 * r(1, 2), block * r(0, 1), 0,   r(1, 2),
            r(1, 2), r(1, 3),  r(1, 3),  r(1, 2),         r(1, 2),   !r(0, 3),     false,           any<T>()};
}

void set_up() {
    copy_gm_to_cbuf((__cbuf__ uint8_t*)0, image, 0, 1, IMAGE_SIZE / 32, 0, 0), settle();
    load_cbuf_to_ca((__ca__ half*)0, (__cbuf__ half*)SOURCE, 0, 32, 1, 0, 0, false, false);
    load_cbuf_to_cb((__cb__ half*)0, (__cbuf__ half*)SOURCE, 32, 32, 1, 0, 0, false, false);
    copy_cbuf_to_bt(0, (__cbuf__ float*)SOURCE, false, 1, 16, 0, 0);
    copy_cbuf_to_fbuf(0, (__cbuf__ uint64_t*)SCALES, 1, 16, 0, 0), set_fpc(0), settle();
    mad((__cc__ float*)0, (__ca__ half*)0, (__cb__ half*)0, 16, 16, 320, 0, false, false, true);
}

// L0A, L0B and the two tables cannot be copied out. They show in a product, which is then scaled.
void look() {
    const Sums product = Sums(20 * KB);
    set_atomic_none();
    mad(product, (__ca__ int8_t*)0, (__cb__ int8_t*)0, 16, 1024, 16, 0, false, false, true);
    mad(product + 256, (__ca__ int8_t*)0, (__cb__ int8_t*)0, 16, 32, 256, 0, false, true, false);
    mad(product + 4352, (__ca__ int8_t*)0, (__cb__ int8_t*)0, 16, 32, 256, 0, false, false, true), settle();
    const GM_ADDR out = slab + MEMORIES;
    copy_cbuf_to_gm(out, (__cbuf__ uint8_t*)RESULT, 0, 1, 8 * KB / 32, 0, 0);
    copy_matrix_cc_to_gm((__gm__ int32_t*)(out + 8 * KB), Sums(0), 0, 21 * 16, 16, 32, 16, 0, NoQuant, 0, 0, 0);
    set_nd_para(1), set_fpc(0);
    copy_matrix_cc_to_gm((__gm__ int32_t*)(out + 29 * KB), product + 256, 0, 256, 1, 256, 16, 0, NoQuant, 0, 0, 1);
    copy_matrix_cc_to_gm((__gm__ half*)(out + 30 * KB), product + 4352, 0, 256, 1, 256, 16, 0, VDEQF16, 0, 0, 1);
}
#else
void set_up() {
    copy_gm_to_ubuf((__ubuf__ uint8_t*)0, image, 0, 1, IMAGE_SIZE / 32, 0, 0), settle();
    set_cmpmask((__ubuf__ uint8_t*)SOURCE), set_mov_pad_val(word()), set_deqscale(half(0.25));
    set_vector_mask(word(), word());
}

// The mask shows in a fill.
void look() {
    const auto registers = (__ubuf__ uint16_t*)OFFSETS;
    note(get_ctrl());
    set_atomic_none(), set_mask_norm();
    vector_dup(registers, 0xABCD, 1, 1, 1, 8, 0);
    get_cmpmask(registers + 128), settle();
    copy_ubuf_to_gm(slab + REGISTERS, registers, 0, 1, 9, 0, 0);
    copy_ubuf_to_gm(slab + MEMORIES, (__ubuf__ uint8_t*)RESULT, 0, 1, 8 * KB / 32, 0, 0);
}
#endif

void run_call(int number);

// Each call gets `draws` blocks. Cores that work `together` all draw the same arguments.
__global__ __aicore__ void bench(int first_call, int draws, uint64_t seed, bool together, int traced, GM_ADDR start,
                                 GM_ADDR out, uint32_t slab_size, __gm__ int32_t* shared) {
    const int block = get_block_idx(), call = first_call + block / draws;
    const int core = together ? 3 * block + (g_coreType == AIC ? 0 : 1 + get_subblockid()) : block;
    tracing = core == traced, image = start, slab = out + uint64_t(core) * slab_size, zeros = shared;
    {
        TPipe pipe;
        state = mixed(seed), set_up(), settle();
        state = mixed(mixed(seed) + (together ? 0 : block % draws)) + (uint64_t(call) << 20);
        run_call(call);
        settle(), look();
    }
    st_dev(1, (__gm__ uint64_t*)slab, 0), st_dev(noted, (__gm__ uint64_t*)slab + 1, 0);
}
