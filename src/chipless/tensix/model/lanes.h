// The host's vectors, and the facts about floats and tiles that the matrix unit's arithmetic is written in.
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4)));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4)));

constexpr int BIAS = 127, MANTISSA = 23, TOP_EXPONENT = 255, SOURCE_MANTISSA = 10, BFLOAT16_MANTISSA = 7;
constexpr int WIDENING = MANTISSA - SOURCE_MANTISSA;
constexpr int TILE = 32, FACE = 16, GROUP = 8, PHASES = 4;
constexpr int PHASE_SHIFTS[PHASES] = {0, 5, 7, 12};  // How far each phase's product lies below the first one's.

// The host's float adder rounds each product of a group: anything added to 1.5 * 2^23 becomes an integer. It would
// take ties to even, so SrcB is made a little larger, by less than half of the last bit of a product.
constexpr float ROUNDER = 0x1.8p23f, AWAY_FROM_ZERO = 1 + 0x1p-13f;

#define INLINE [[gnu::always_inline]] inline

template <class Vector> INLINE Vector larger(Vector a, Vector b) { return __builtin_elementwise_max(a, b); }
template <class Vector> INLINE Vector smaller(Vector a, Vector b) { return __builtin_elementwise_min(a, b); }
INLINE Ints all(int value) { return Ints{} + value; }
INLINE Floats as_number(Ints value) { return __builtin_convertvector(value, Floats); }
INLINE Ints exponent_of(Ints bits) { return bits >> MANTISSA & TOP_EXPONENT; }

// Where half of a row lies in a tile as L1 has it.
INLINE int in_faces(int row, int half) { return (row / FACE * 2 + half) * FACE * FACE + row % FACE * FACE; }

// Tiles of float32s in rows, or of bfloat16s in faces, which unpack need only copy.
struct Operand {
    const void* bits;
    bool is_narrow;

    int tile_bytes() const { return TILE * TILE * (is_narrow ? 2 : 4); }
    Operand tile(int index) const { return {static_cast<const char*>(bits) + index * tile_bytes(), is_narrow}; }
    Operand copied_to(void* room) const { return {memcpy(room, bits, tile_bytes()), is_narrow}; }

    const int32_t* widened(int32_t* room) const {
        for (int at = 0; is_narrow && at < TILE * TILE; ++at)
            room[at] = static_cast<const uint16_t*>(bits)[in_faces(at / TILE, at / FACE % 2) + at % FACE] << 16;
        return is_narrow ? room : static_cast<const int32_t*>(bits);
    }
};
