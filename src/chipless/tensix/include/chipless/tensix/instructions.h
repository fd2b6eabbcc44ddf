// The coprocessor's own instructions, as TTI_ and TT_ macros, and the calls by which tt-metal runs an SFPU function.
#pragma once
#include "compute.h"
#include "vector_unit.h"

namespace chipless::vector {

inline Dst* open_dst() { return reinterpret_cast<Dst*>(model::open_dst()); }

#ifdef ARCH_BLACKHOLE
constexpr bool IS_BLACKHOLE = true;
#else
constexpr bool IS_BLACKHOLE = false;
#endif
inline Unit state = {open_dst, IS_BLACKHOLE};

inline Unit& unit() {
    constexpr uint32_t ROWS_OF_A_TILE = 64;
    if (!state.is_ready) chipless_sfpu_start(state);
    if (addressed_tile >= 0) state.first_row = addressed_tile * ROWS_OF_A_TILE, state.row = state.base_row = 0;
    addressed_tile = -1;
    return state;
}

// Within one function the model lends DST only once.
inline void conclude(const char* refusal) {
    if (state.dst && !state.keeps_dst_open) model::close_dst(), state.dst = nullptr;
    if (refusal) refuse(refusal);
}

inline void issue(uint32_t instruction) { conclude(chipless_sfpu_issue(unit(), instruction)); }

}  // namespace chipless::vector

#define TT_INSN(word) chipless::vector::issue(word)
#define TTI_INSN TT_INSN
#define INSTRUCTION_WORD TT_INSN
#define TT_ALWAYS_INLINE inline
#include <chipless/generated_instructions.h>

#define TTI_SEMINIT(most, value, mask) chipless::model::sync_init(uint32_t(mask), uint32_t(value), uint32_t(most))
#define TTI_SEMPOST(mask) chipless::model::sync_post(uint32_t(mask))
#define TTI_SEMGET(mask) chipless::model::sync_get(uint32_t(mask))
#define TTI_SEMWAIT(stalled, mask, when) chipless::model::sync_wait(uint32_t(mask), (when) & 1u, (when) & 2u)

#if __has_include(<llk_sfpu_types.h>)
#include <llk_sfpu_types.h>
#else
enum class SfpuType { unused, exponential, reciprocal, topk_local_sort };
#endif

namespace lltt {
enum ExecBool : bool { NoExec, Exec };
template <ExecBool RUNS = NoExec> void record(uint32_t first, uint32_t count) { TTI_REPLAY(first, count, RUNS, 1); }
constexpr uint32_t replay_insn(uint32_t first, uint32_t count) { return TT_OP_REPLAY(first, count, 0, 0); }
inline void replay(uint32_t first, uint32_t count) { TT_INSN(replay_insn(first, count)); }
}  // namespace lltt

namespace ckernel {

struct p_setrwc {
    static constexpr uint32_t CLR_NONE = 0, SET_A = 1, SET_B = 2, SET_AB = 3, SET_D = 4, SET_ABD = 7, SET_F = 8,
                              SET_ABD_F = 15, CR_A = 1, CR_B = 2, CR_D = 4, CR_ABD = 7, C_TO_CR_MODE = 8;
};
struct p_exp {
    static constexpr uint32_t FRAC_BITS = 3, C23_73 = 0x4340, ADJ_EXP = 0xBD3F;
};
struct p_sfpswap {
    static constexpr uint32_t UNCONDITIONALLY = 0, ALL_ROWS_MAX = 1, ROWS_01_MAX = 2, ROWS_02_MAX = 3, ROWS_03_MAX = 4,
                              ROW_0_MAX = 5, ROW_1_MAX = 6, ROW_2_MAX = 7, ROW_3_MAX = 8;
};
enum InstrModLoadStore : uint32_t {
    DEFAULT, FP16A, FP16B, FP32, INT32, INT8, LO16, HI16, INT32_2S_COMP = 12, INT8_2S_COMP, LO16_ONLY, HI16_ONLY,
};
enum class InstrModCast {
    INT32_TO_FP32_NEAREST_EVEN,
    INT32_TO_FP32_STOCHASTIC,
    INT32_2S_COMP_TO_INT_SIGN_MAGN,
    INT_SIGN_MAGN_TO_INT32_2S_COMP,
};
using lltt::Exec, lltt::NoExec;
constexpr uint32_t ADDR_MOD_SET_Base_ADDR32 = 2;
enum UnpackDestination { SrcRegs, DestReg };
enum SortDir : bool { ArgMax, ArgMin };
enum class BinaryOp : uint8_t {
    ADD, SUB, MUL, DIV, RSUB, POW, XLOGY, RSHFT, LSHFT, LOGICAL_RSHFT, ADD_TOP_ROW, NEXTAFTER = 43, NEXTAFTER_BF16,
};
enum class ActivationType { Celu, Elu, Gelu, Hardtanh, Hardsigmoid };
constexpr uint8_t ADDR_MOD_0 = 0, ADDR_MOD_1 = 1, ADDR_MOD_2 = 2, ADDR_MOD_3 = 3, ADDR_MOD_4 = 4, ADDR_MOD_5 = 5,
                  ADDR_MOD_6 = 6, ADDR_MOD_7 = 7;
constexpr uint32_t DEST_FACE_WIDTH = 16, DEST_FACE_HEIGHT = 16, DstTileSize[] = {64, 32, 16},
                   DstTileSizeLog2[] = {6, 5, 4};

template <class Enumeration> constexpr auto to_underlying(Enumeration value) {
    return std::underlying_type_t<Enumeration>(value);
}

// Only the part for DST bears on the SFPU.
struct addr_mod_t {
    struct Counter {
        int32_t incr = 0;
        uint8_t clr = 0, cr = 0, c_to_cr = 0;
    } srca, srcb, dest, fidelity, bias;

    void set(uint8_t number) const {
        chipless::vector::unit().modes[number] = {int16_t(dest.incr), bool(dest.clr), bool(dest.cr),
                                                  bool(dest.c_to_cr)};
    }
};

inline uint32_t get_dest_buffer_base() { return 0; }

template <lltt::ExecBool RUNS = lltt::NoExec>
void load_replay_buf(uint32_t first, uint32_t count, auto&& instructions, auto&&... all) {
    lltt::record<RUNS>(first, count), instructions(all...);
}

// The result is in `value`.
inline void apply_sign_magnitude_conversion(uint32_t value, uint32_t spare, InstrModCast mode) {
    TT_SFPCAST(value, spare, mode), TT_SFPSETSGN(0, spare, value, 0);
}

inline void init_prng_seed(uint32_t seed) { chipless_sfpu_seed(chipless::vector::unit(), seed); }

namespace math {
constexpr uint32_t replay_buf_offset = 16;
inline void reset_counters(uint32_t which) { TTI_SETRWC(0, 0, 0, 0, 0, which); }
inline void clear_dst_reg_addr() { reset_counters(p_setrwc::SET_D); }
inline void set_addr_mod_base() { chipless::vector::unit().uses_upper_modes = true; }
inline void clear_addr_mod_base() { chipless::vector::unit().uses_upper_modes = false; }
template <uint32_t ROWS> void inc_dst_addr() { TTI_SETRWC(0, p_setrwc::CR_D, ROWS, 0, 0, p_setrwc::SET_D); }
template <DstTileShape SHAPE, auto...> void set_dst_write_addr(uint32_t tile) {
    TT_SETC16(DEST_TARGET_REG_CFG_MATH_Offset_ADDR32, tile * DstTileSize[SHAPE]);
}
template <DstTileLayout, DstTileShape SHAPE, auto...> void set_dst_write_addr(uint32_t tile) {
    set_dst_write_addr<SHAPE>(tile);
}
}  // namespace math

inline void _llk_math_eltwise_sfpu_start_(uint32_t tile) {
    math::set_dst_write_addr<Tile32x32>(tile), math::set_addr_mod_base();
    chipless::vector::state.keeps_dst_open = true;
}
inline void _llk_math_eltwise_sfpu_done_() {
    chipless::vector::state.keeps_dst_open = false;
    math::clear_dst_reg_addr(), math::clear_addr_mod_base();
}
inline void _llk_math_eltwise_sfpu_inc_dst_face_addr_() { math::inc_dst_addr<8>(), math::inc_dst_addr<8>(); }

// The function runs once for each face that the mode names, and otherwise just once.
void _llk_math_eltwise_sfpu_apply_vector_mode_(auto&& function, chipless::Faces faces, auto&&... arguments) {
    const VectorMode mode = VectorMode(faces.mode);
    if (mode != VectorMode::RC && mode != VectorMode::R && mode != VectorMode::C) return void(function(arguments...));
    for (uint32_t face = 0; face < TILE_NUM_FACES; ++face) {
        if (mode == VectorMode::RC || (mode == VectorMode::R ? face < 2 : face % 2 == 0)) function(arguments...);
        _llk_math_eltwise_sfpu_inc_dst_face_addr_();
    }
}

template <auto...>
void _llk_math_eltwise_unary_sfpu_params_(auto&& function, uint32_t tile, chipless::Faces faces = {}, auto&&... all) {
    _llk_math_eltwise_sfpu_start_(tile), _llk_math_eltwise_sfpu_apply_vector_mode_(function, faces, all...);
    _llk_math_eltwise_sfpu_done_();
}
template <auto...>
void _llk_math_eltwise_binary_sfpu_params_(auto&& function, uint32_t a, uint32_t b, uint32_t out,
                                           chipless::Faces faces = {}, auto&&... all) {
    _llk_math_eltwise_unary_sfpu_params_(function, 0, faces, a, b, out, all...);
}
template <auto...>
void _llk_math_eltwise_ternary_sfpu_params_(auto&& function, uint32_t a, uint32_t b, uint32_t c, uint32_t out,
                                            chipless::Faces faces = {}, auto&&... all) {
    _llk_math_eltwise_unary_sfpu_params_(function, 0, faces, a, b, c, out, all...);
}

template <SfpuType FUNCTION = SfpuType::unused, auto...> void _llk_math_eltwise_unary_sfpu_init_() {
    TTI_SFPCONFIG(0, 15, 1);
    addr_mod_t{}.set(ADDR_MOD_7), addr_mod_t{.dest = {FUNCTION == SfpuType::topk_local_sort ? 32 : 2}}.set(ADDR_MOD_6);
    math::reset_counters(p_setrwc::SET_ABD_F);
}

template <SfpuType FUNCTION> void _llk_math_eltwise_binary_sfpu_init_() {
    _llk_math_eltwise_unary_sfpu_init_<FUNCTION>();
}
template <SfpuType FUNCTION> void _llk_math_eltwise_ternary_sfpu_init_() {
    _llk_math_eltwise_unary_sfpu_init_<FUNCTION>();
}
template <auto...> void _sfpu_binary_check_(auto...) {}  // The model checks each access to DST.

#define CHIPLESS_ARITY(arity)                                                                                         \
    template <SfpuType FUNCTION, auto...> void llk_math_eltwise_##arity##_sfpu_init() {                               \
        _llk_math_eltwise_unary_sfpu_init_<FUNCTION>();                                                               \
    }                                                                                                                 \
    template <SfpuType FUNCTION, auto...> void llk_math_eltwise_##arity##_sfpu_init(auto&& init, auto&&... all) {     \
        _llk_math_eltwise_unary_sfpu_init_<FUNCTION>(), init(all...);                                                 \
    }
CHIPLESS_ARITY(unary)
CHIPLESS_ARITY(binary)
CHIPLESS_ARITY(ternary)

namespace sfpu {}

}  // namespace ckernel

#define CHIPLESS_EXPAND(...) __VA_ARGS__
#define SFPU_UNARY_CALL(sync, wide, function, options, ...) \
    _llk_math_eltwise_unary_sfpu_params_(::ckernel::sfpu::function<CHIPLESS_EXPAND options>, __VA_ARGS__)
#define SFPU_BINARY_CALL(sync, wide, function, options, ...) \
    _llk_math_eltwise_binary_sfpu_params_(::ckernel::sfpu::function<CHIPLESS_EXPAND options>, __VA_ARGS__)
#define SFPU_TERNARY_CALL(sync, wide, function, options, ...) \
    _llk_math_eltwise_ternary_sfpu_params_(::ckernel::sfpu::function<CHIPLESS_EXPAND options>, __VA_ARGS__)
#define SFPU_UNARY_CALL_NO_TEMPLATE_ARGS(sync, wide, function, ...) \
    _llk_math_eltwise_unary_sfpu_params_(::ckernel::sfpu::function, __VA_ARGS__)
#define SFPU_BINARY_CALL_NO_TEMPLATE_ARGS(sync, wide, function, ...) \
    _llk_math_eltwise_binary_sfpu_params_(::ckernel::sfpu::function, __VA_ARGS__)
#define SFPU_TERNARY_CALL_NO_TEMPLATE_ARGS(sync, wide, function, ...) \
    _llk_math_eltwise_ternary_sfpu_params_(::ckernel::sfpu::function, __VA_ARGS__)

#define SFPU_UNARY_INIT(name, ...) ::ckernel::llk_math_eltwise_unary_sfpu_init<::SfpuType::name>(__VA_ARGS__)
#define SFPU_UNARY_INIT_FN(name, init, options, ...) \
    SFPU_UNARY_INIT(name, init<CHIPLESS_EXPAND options> __VA_OPT__(, ) __VA_ARGS__)
#define SFPU_UNARY_INIT_FN_ARGS SFPU_UNARY_INIT_FN
#define SFPU_BINARY_INIT SFPU_UNARY_INIT
#define SFPU_BINARY_INIT_FN SFPU_UNARY_INIT_FN
#define SFPU_BINARY_INIT_FN_ARGS SFPU_UNARY_INIT_FN
#define SFPU_BINARY_INIT_FN_NO_ARGS SFPU_UNARY_INIT
#define SFPU_TERNARY_INIT SFPU_UNARY_INIT
#define SFPU_TERNARY_INIT_FN SFPU_UNARY_INIT_FN
#define SFPU_TERNARY_INIT_FN_ARGS SFPU_UNARY_INIT_FN
#define SFPU_TERNARY_INIT_FN_NO_ARGS SFPU_UNARY_INIT
