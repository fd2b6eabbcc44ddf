// The vector unit's functions. Most are generated from the tables in sfpu_functions. These are the irregular ones.
#pragma once

namespace chipless {

constexpr uint32_t ALL_FACES = uint32_t(ckernel::VectorMode::RC), FLOAT_ONE = 0x3F800000;

// Older kernels pass a vector mode as an int.
struct Faces {
    uint32_t mode = ALL_FACES;
    constexpr Faces() = default;
    constexpr Faces(ckernel::VectorMode mode) : mode(uint32_t(mode)) {}
    constexpr Faces(int mode) : mode(mode) {}
};

// What some inits leave in the SFPU's constant registers for their function.
inline uint32_t sfpu_divisor = 0, sfpu_exp_scale = FLOAT_ONE;
inline bool pack_drives_sfpu = false;
// While tt-metal's own code does the work, ours only checks the inits.
inline bool only_checks = false;

inline void table_lacks(const char* what) {
    if (!only_checks) refuse(what);
}

// Their signs are ignored, and so is the reciprocal of zero, whose product is a NaN.
inline bool are_reciprocals(uint32_t a, uint32_t b) {
    const float product = __builtin_fabsf(__builtin_bit_cast(float, a) * __builtin_bit_cast(float, b));
    return !(__builtin_fabsf(product - 1) > 0x1p-20f);
}

inline void run_sfpu(uint32_t function, uint32_t from_format, uint32_t to_format, uint32_t faces, uint32_t out,
                     uint32_t tile0, uint32_t tile1, uint32_t tile2, uint32_t a = 0, uint32_t b = 0, uint32_t c = 0) {
    if (only_checks) return model::check_sfpu_init(function);
    model::sfpu(function, from_format, to_format, faces, out, tile0, tile1, tile2, a, b, c);
    addressed_tile = tile0;
}

}  // namespace chipless

// Math drives the SFPU, except inside one of the calls that are made for pack.
#ifdef TRISC_PACK
#define CHIPLESS_DRIVER(...) (chipless::pack_drives_sfpu ? void(__VA_ARGS__) : void())
#else
#define CHIPLESS_DRIVER MATH
#endif
#define CHIPLESS_SFPU(name, ...) CHIPLESS_DRIVER(chipless::run_sfpu(sfpu_number::name, __VA_ARGS__))
#define CHIPLESS_SFPU_INIT(name) CHIPLESS_DRIVER(chipless::model::sfpu_init(uint32_t(sfpu_init_number::name)))
#define CHIPLESS_IN_PLACE(name, faces, tile, ...) \
    CHIPLESS_SFPU(name, 0, 0, faces, tile, tile, 0, 0 __VA_OPT__(, ) __VA_ARGS__)

// wheel_functions.py has this for each function that it replaces.
#define CHIPLESS_FROM_THE_WHEEL(name, ...)                                                             \
    namespace ckernel {                                                                                \
    template <auto... OPTIONS, class... Arguments> void chipless_wheel_##name(Arguments... all) {      \
        chipless::only_checks = true, name<OPTIONS...>(all...), chipless::only_checks = false;         \
        wheel::name __VA_ARGS__(all...);                                                               \
    }                                                                                                  \
    }

namespace ckernel {

enum class InputClamping : uint8_t { None, ClampToNegative };
enum class RoundingMode : uint8_t { None, Trunc, Floor };
enum class DstRoundingMode : uint8_t { Default, NearestEven };
enum class ReciprocalDestAcc { BF16, FP32 };
enum class ReciprocalApproxMode { Default, Precise, Approximate };
enum class RsqrtMode { Default, Fast };
enum class DataLayout { TILE, ROW_MAJOR };
#ifndef CHIPLESS_WHEEL_topk
enum class TopkTieOrder : uint8_t { Unset, Ascending, Descending };
constexpr TopkTieOrder topk_tie_order_from_global_direction(bool descending) { return TopkTieOrder(1 + descending); }
#endif
#ifndef CHIPLESS_WHEEL_welford
enum class WelfordInitMode : uint8_t { ClearStats, PreserveStats };
enum class TwoPassAccumulation : uint8_t { ShiftedSum, CentredM2 };
enum class TwoPassAnchor : uint8_t { Reuse, Initialise };
#endif
enum { ADD_UNARY, SUB_UNARY, MUL_UNARY, DIV_UNARY, RSUB_UNARY };

struct p_sfpu {
    enum : uint32_t {
        LREG0,
        LREG1,
        LREG2,
        LREG3,
        LREG4,
        LREG5,
        LREG6,
        LREG7,
        LCONST_0_8373,
        LCONST_0,
        LCONST_1,
        LREG11,
        LREG12,
        LREG13,
        LREG14,
        LTILEID,
        LCONST_neg1 = LREG11,
    };
    static constexpr uint32_t kCONST_0 = 0, kCONST_1_FP16A = 0x3C00, kCONST_1_FP16B = chipless::FLOAT_ONE >> 16;
};

#include <chipless/generated_sfpu.h>

// The fast mode of a function has constants of its own. In 2024 an init's argument did not always choose the mode.
#ifdef CHIPLESS_API_2024
#define CHIPLESS_INIT_IF(condition, name) CHIPLESS_SFPU_INIT(name)
#else
#define CHIPLESS_INIT_IF(condition, name) if (condition) { CHIPLESS_SFPU_INIT(name); }
#endif

// With a 32-bit DST, the accurate form needs no constants.
template <bool FAST = false, uint32_t SCALE = chipless::FLOAT_ONE,
          InputClamping CLAMPING = InputClamping::ClampToNegative, auto...>
void exp_tile_init() {
    if (FAST && SCALE <= 1) chipless::table_lacks("exp_tile_init with a flag in the place of its scale");
    CHIPLESS_DRIVER(chipless::sfpu_exp_scale = SCALE);
    CHIPLESS_INIT_IF(!FAST || DST_ACCUM_MODE, exp_tile_init_false);
    CHIPLESS_INIT_IF(FAST && bool(CLAMPING), exp_tile_init_true);
    CHIPLESS_INIT_IF(FAST && !bool(CLAMPING), exp_tile_init_true_InputClamping_None);
}

// The fast forms scale by their init's float, and the accurate form by its own bfloat16.
template <bool FAST = false, bool SCALED = false, auto CLAMPING = InputClamping::ClampToNegative, int ITERATIONS = 8,
          auto...>
void exp_tile(uint32_t tile, chipless::Faces faces = {}, uint16_t scale = p_sfpu::kCONST_1_FP16B) {
    if (FAST && bool(CLAMPING)) {
        CHIPLESS_IN_PLACE(exp_tile_true, faces.mode, tile, chipless::sfpu_exp_scale);  // It ignores ITERATIONS.
        return;
    }
    // Eight iterations cover a face, so 32 from the first face cover the tile.
    if (ITERATIONS == 32 && faces.mode == uint32_t(VectorMode::None)) faces = {};
    else if (ITERATIONS != 8) chipless::table_lacks("exp_tile with iterations that are not one face or the whole tile");
    if (FAST) {
        CHIPLESS_IN_PLACE(exp_tile_true_InputClamping_None, faces.mode, tile, chipless::sfpu_exp_scale);
    } else {
        CHIPLESS_IN_PLACE(exp_tile, faces.mode, tile, SCALED ? uint32_t(scale) << 16 : chipless::FLOAT_ONE);
    }
}

#define CHIPLESS_INIT_BY_MODE(name, BY_DEFAULT, needs_no_constants)        \
    template <bool FAST = BY_DEFAULT, auto...> void name##_init() {        \
        CHIPLESS_INIT_IF(FAST, name##_init_true);                          \
        CHIPLESS_INIT_IF(!FAST || needs_no_constants, name##_init_false);  \
    }
#define CHIPLESS_BY_MODE(name, faces)                                                                          \
    CHIPLESS_DRIVER(chipless::run_sfpu(FAST ? sfpu_number::name##_true : sfpu_number::name, 0, 0,              \
                                       uint32_t(faces), tile, tile, 0, 0))

CHIPLESS_INIT_BY_MODE(gelu_tile, true, !DST_ACCUM_MODE)
CHIPLESS_INIT_BY_MODE(sigmoid_tile, false, false)
CHIPLESS_INIT_BY_MODE(tanh_tile, false, false)
template <bool FAST = true, auto...> void gelu_tile(uint32_t tile) { CHIPLESS_BY_MODE(gelu_tile, VectorMode::RC); }
template <bool FAST = false, auto...> void tanh_tile(uint32_t tile) { CHIPLESS_BY_MODE(tanh_tile, VectorMode::RC); }
template <auto FACES = VectorMode::RC, bool FAST = false, auto...> void sigmoid_tile(uint32_t tile) {
    CHIPLESS_BY_MODE(sigmoid_tile, FACES);
}
template <bool FAST = false, auto...> void gelu_derivative_tile(uint32_t tile) {
    CHIPLESS_BY_MODE(gelu_derivative_tile, VectorMode::RC);
}

template <RoundingMode MODE = RoundingMode::None, auto...>
void rdiv_tile(uint32_t tile, uint32_t value, chipless::Faces faces = {}) {
    CHIPLESS_IN_PLACE(rdiv_tile, faces.mode, tile, value, uint32_t(MODE));
}

template <auto...> void fill_tile(uint32_t tile, float value) {
    CHIPLESS_IN_PLACE(fill_tile, chipless::ALL_FACES, tile, __builtin_bit_cast(uint32_t, value));
}

template <auto...> void power_tile(uint32_t tile, uint32_t exponent) {
#ifdef CHIPLESS_API_2024
    // The exponent was an integer then. As a float's bits it would be a denormal, which no kernel means.
    if (exponent < 1u << 23) {
        CHIPLESS_SFPU_INIT(power_iterative_tile_init);
        return power_iterative_tile(tile, exponent);
    }
#endif
    CHIPLESS_IN_PLACE(power_tile, chipless::ALL_FACES, tile, exponent);
}

template <bool = false, bool BASE_IS_TWO = false, auto...> void log_with_base_tile(uint32_t tile, uint32_t scale) {
    constexpr uint32_t LOG2_E = 0x3FB8AA3B;
    if (BASE_IS_TWO && scale != LOG2_E)
        chipless::table_lacks("log_with_base_tile for base two with another base's scale");
#ifdef CHIPLESS_API_2024
    if (scale >> 16 == 0) chipless::refuse("log_with_base_tile with a 16-bit scale");
#endif
    CHIPLESS_IN_PLACE(log_with_base_tile, chipless::ALL_FACES, tile, scale);
}

// The init takes the divisor and its reciprocal. Older kernels repeat them in the call, which ignores them.
#define CHIPLESS_BY_DIVISOR(name)                                                                           \
    template <auto...> void name##_init(uint32_t divisor, uint32_t reciprocal) {                            \
        if (!chipless::are_reciprocals(divisor, reciprocal))                                                \
            chipless::table_lacks(#name "_init with a second argument that is not the first one's reciprocal");  \
        MATH(chipless::sfpu_divisor = divisor);                                                             \
        CHIPLESS_SFPU_INIT(name##_init);                                                                    \
    }                                                                                                       \
    template <auto...> void name(uint32_t tile, uint32_t = 0, uint32_t = 0) {                               \
        CHIPLESS_SFPU(name, 0, 0, chipless::ALL_FACES, tile, tile, 0, 0, chipless::sfpu_divisor);           \
    }
CHIPLESS_BY_DIVISOR(fmod_tile)
CHIPLESS_BY_DIVISOR(remainder_tile)

#define CHIPLESS_WITH_ROUNDING(name)                                                                       \
    template <DstRoundingMode MODE = DstRoundingMode::Default, bool FP32_DEST = DST_ACCUM_MODE>            \
    void name(uint32_t a, uint32_t b, uint32_t out) {                                                      \
        CHIPLESS_SFPU(name, 0, 0, chipless::ALL_FACES, out, a, b, 0,                                       \
                      MODE == DstRoundingMode::NearestEven && !FP32_DEST);                                 \
    }
CHIPLESS_WITH_ROUNDING(add_binary_tile)
CHIPLESS_WITH_ROUNDING(sub_binary_tile)
CHIPLESS_WITH_ROUNDING(rsub_binary_tile)

// The format says how wide the loads are.
template <DataFormat FORMAT = DataFormat::Float16_b, auto...>
void where_tile(uint32_t condition, uint32_t a, uint32_t b, uint32_t out) {
    if ((FORMAT == DataFormat::Float16_b) == DST_ACCUM_MODE) chipless::refuse("where_tile for a format unlike DST's");
    CHIPLESS_SFPU(where_tile, uint32_t(FORMAT), uint32_t(FORMAT), chipless::ALL_FACES, out, condition, a, b);
}

template <bool EQUAL_NAN = false>
void isclose_binary_tile(uint32_t a, uint32_t b, uint32_t out, uint32_t rtol, uint32_t atol) {
    CHIPLESS_SFPU(isclose_binary_tile, 0, 0, chipless::ALL_FACES, out, a, b, 0, rtol, atol, EQUAL_NAN);
}

// As tt-metal documents, the tiles are fixed, whatever the kernel passes.
template <DataFormat FORMAT> void mac_tile(uint32_t, uint32_t, uint32_t, uint32_t) {
    CHIPLESS_SFPU(mac_tile, uint32_t(FORMAT), uint32_t(FORMAT), chipless::ALL_FACES, 0, 0, 1, 2);
}

// Likewise, the mask is always the tile after the data. For any other format, tt-metal's mask_tile does nothing.
template <auto...> void mask_tile(uint32_t tile, uint32_t, DataFormat format = DataFormat::Float16_b) {
    if (format == DataFormat::Float16) format = DataFormat::Float16_b;
    if (format != DataFormat::Float16_b && format != DataFormat::Int32) return;
    CHIPLESS_SFPU(mask_tile, uint32_t(format), uint32_t(format), chipless::ALL_FACES, tile, tile, tile + 1, 0);
}
template <auto...> void mask_posinf_tile(uint32_t tile, uint32_t) {
    CHIPLESS_SFPU(mask_posinf_tile, 0, 0, chipless::ALL_FACES, tile, tile, tile + 1, 0);
}

// A format only says how wide the moved elements are.
template <DataFormat... FORMAT> void copy_dest_values(uint32_t in, uint32_t out) {
#ifdef CHIPLESS_API_2024
    if (!sizeof...(FORMAT)) chipless::refuse("copy_dest_values of the older headers, whose operands changed order,");
#endif
    CHIPLESS_SFPU(copy_dest_values, 0, 0, chipless::ALL_FACES, out, in, 0, 0);
}

template <uint32_t FROM, uint32_t TO, auto...> void typecast_tile(uint32_t tile) {
    CHIPLESS_SFPU(typecast_tile, FROM, TO, chipless::ALL_FACES, tile, tile, 0, 0);
}

template <PoolType FUNCTION, DataFormat, auto...> void sfpu_reduce_init() {
    MATH(chipless::model::sfpu_reduce_init(FUNCTION));
}
template <PoolType FUNCTION, DataFormat FORMAT, ReduceDim SHAPE = REDUCE_COL, auto...>
void sfpu_reduce(uint32_t tile, uint32_t columns = 1, uint32_t rows = 1) {
    static_assert(SHAPE == REDUCE_COL || (SHAPE == REDUCE_ROW && FUNCTION != PoolType::AVG),
                  "sfpu_reduce takes columns, or rows for anything but an average");
    if (columns != 1 || rows != 1) chipless::refuse("sfpu_reduce of several tiles");
    MATH(chipless::model::sfpu_reduce(FUNCTION, FORMAT, SHAPE, tile));
}

#define CHIPLESS_ON_PACK(name, plain)                                                                    \
    template <auto... OPTIONS, class... Arguments> void name(Arguments... all) {                         \
        PACK(chipless::pack_drives_sfpu = true, plain<OPTIONS...>(all...), chipless::pack_drives_sfpu = false); \
    }
#define CHIPLESS_ACTIVATION(name) CHIPLESS_ON_PACK(name##_pack, name) CHIPLESS_ON_PACK(name##_init_pack, name##_init)
CHIPLESS_ON_PACK(exp_packthread_tile, exp_tile)
CHIPLESS_ON_PACK(exp_packthread_tile_init, exp_tile_init)
CHIPLESS_ACTIVATION(gelu_tile)
CHIPLESS_ACTIVATION(gelu_tanh_tile)
CHIPLESS_ACTIVATION(hardsigmoid_tile)
CHIPLESS_ACTIVATION(hardtanh_tile)
CHIPLESS_ACTIVATION(relu_max_tile)
CHIPLESS_ACTIVATION(selu_tile)
CHIPLESS_ACTIVATION(sigmoid_tile)
CHIPLESS_ACTIVATION(silu_tile)
CHIPLESS_ACTIVATION(softplus_tile)
CHIPLESS_ACTIVATION(tanh_tile)

#ifdef CHIPLESS_API_2024
// Approximation was asked for with a bool, which must not be taken for a vector mode.
#define CHIPLESS_WITH_FLAG(name)                                                                               \
    template <class Flag> requires(__is_same(Flag, bool)) void name(uint32_t tile, Flag fast) {                \
        fast ? name<true>(tile) : name<false>(tile);                                                           \
    }                                                                                                          \
    inline void name##_init(bool) { name##_init(); }
CHIPLESS_WITH_FLAG(erf_tile)
CHIPLESS_WITH_FLAG(erfc_tile)
CHIPLESS_WITH_FLAG(exp_tile)
CHIPLESS_WITH_FLAG(gelu_tile)
CHIPLESS_WITH_FLAG(rsqrt_tile)

// The result replaced the first operand.
#define CHIPLESS_INTO_FIRST(name) \
    template <auto...> void name(uint32_t a, uint32_t b) { name(a, b, a); }
CHIPLESS_INTO_FIRST(add_binary_tile)
CHIPLESS_INTO_FIRST(sub_binary_tile)
CHIPLESS_INTO_FIRST(rsub_binary_tile)
CHIPLESS_INTO_FIRST(mul_binary_tile)
CHIPLESS_INTO_FIRST(div_binary_tile)
CHIPLESS_INTO_FIRST(power_binary_tile)

// The format was a part of the name.
#define CHIPLESS_OF_FORMAT(operation, type, format)                                                            \
    template <bool SIGN_MAGNITUDE = false> void operation##_##type##_tile(uint32_t a, uint32_t b, uint32_t out) { \
        if (SIGN_MAGNITUDE) chipless::refuse(#operation "_" #type "_tile on signs and magnitudes");            \
        operation##_int_tile<DataFormat::format>(a, b, out);                                                   \
    }                                                                                                          \
    template <bool SIGN_MAGNITUDE = false> void operation##_##type##_tile(uint32_t a, uint32_t b) {            \
        operation##_##type##_tile<SIGN_MAGNITUDE>(a, b, a);                                                    \
    }                                                                                                          \
    template <auto...> void operation##_##type##_tile_init() { operation##_int_tile_init(); }
CHIPLESS_OF_FORMAT(add, int32, Int32)
CHIPLESS_OF_FORMAT(add, uint32, UInt32)
CHIPLESS_OF_FORMAT(add, uint16, UInt16)
CHIPLESS_OF_FORMAT(sub, int32, Int32)
CHIPLESS_OF_FORMAT(sub, uint32, UInt32)
CHIPLESS_OF_FORMAT(sub, uint16, UInt16)
#endif

}  // namespace ckernel
