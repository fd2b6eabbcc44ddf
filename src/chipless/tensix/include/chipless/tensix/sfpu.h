// The vector unit's functions. Most are generated from sfpu_functions.py.
#pragma once

namespace chipless {
using FloatBits = uint32_t;
}

namespace ckernel {

template <class A = uint32_t, class B = uint32_t, class C = uint32_t>
void run_sfpu(uint32_t function, uint32_t out, VectorMode faces, uint32_t tile0, uint32_t tile1, uint32_t tile2, A a = 0,
              B b = 0, C c = 0) {
    MATH(chipless::model::sfpu(function, out, faces, tile0, tile1, tile2, a, b, c));
}

#include <chipless/generated_sfpu.h>

enum class InputClamping : uint8_t { None, ClampToNegative };

// The scale is a bfloat16.
template <bool = false, bool SCALED = false, auto...>
void exp_tile(uint32_t tile, VectorMode faces = VectorMode::RC, uint16_t scale = 0x3F80) {
    run_sfpu(sfpu_number::exp_tile, tile, faces, tile, 0, 0, uint32_t(SCALED ? scale : 0x3F80) << 16);
}

}  // namespace ckernel
