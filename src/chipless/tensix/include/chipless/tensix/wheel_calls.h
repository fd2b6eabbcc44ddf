// Calls that tt-metal declares in a header which we stand in for, but whose SFPU code is the wheel's own.
#pragma once

#ifdef TRISC_MATH
#ifdef CHIPLESS_WHEEL_tiled_prod
#include <ckernel_sfpu_tiled_prod.h>
#endif
#ifdef CHIPLESS_WHEEL_alt_complex_rotate90
#include <ckernel_sfpu_alt_complex_rotate90.h>
#endif
#ifdef CHIPLESS_WHEEL_max_pool_indices
#include <ckernel_sfpu_max_pool_indices.h>
#endif
#ifdef CHIPLESS_WHEEL_add_top_row
#include <ckernel_sfpu_add_top_row.h>
#endif
#endif

namespace ckernel {

#define CHIPLESS_PLAIN_CALL(name)                                                                              \
    inline void name##_tile_init() { MATH(SFPU_UNARY_INIT(name)); }                                            \
    inline void name##_tile(uint32_t tile) { MATH(SFPU_UNARY_CALL(, , calculate_##name, (APPROX), tile)); }
#ifdef CHIPLESS_WHEEL_tiled_prod
CHIPLESS_PLAIN_CALL(tiled_prod)
#endif
#ifdef CHIPLESS_WHEEL_alt_complex_rotate90
CHIPLESS_PLAIN_CALL(alt_complex_rotate90)
#endif

#ifdef CHIPLESS_WHEEL_max_pool_indices
template <DataLayout LAYOUT = DataLayout::TILE> void max_reduce_with_indices_init() {
    MATH(SFPU_UNARY_INIT_FN(unused, sfpu::init_max_pool_with_indices, (true, LAYOUT)));
}
template <int ROWS = 9, DataLayout LAYOUT = DataLayout::TILE, bool GOES_ON = false, int ITERATIONS = 8, auto...>
void max_reduce_with_indices(uint32_t values, uint32_t indices, uint32_t chunk = 0) {
    MATH(SFPU_BINARY_CALL(, , calculate_max_pool_with_indices,
                          (true, DST_ACCUM_MODE, ROWS, ITERATIONS, LAYOUT, GOES_ON), values, indices, 0,
                          VectorMode::None, chunk));
}
#endif

#ifdef CHIPLESS_WHEEL_add_top_row
inline void sfpu_add_top_row_init() { MATH(SFPU_UNARY_INIT(unused, sfpu::init_add_top_row)); }
template <DataFormat FORMAT> void sfpu_add_top_row(uint32_t a, uint32_t b, uint32_t out) {
    MATH(SFPU_BINARY_CALL(, , calculate_add_top_row, (FORMAT), a, b, out, VectorMode::RC_custom));
}
#endif

}  // namespace ckernel
