// Formats, bfloat16 and the order of tiles, on the host.
#pragma once

namespace tt {

enum class DataFormat : uint8_t {
    Float32, Float16, Bfp8, Bfp4, Tf32, Float16_b, Bfp8_b, Bfp4_b, Int32, UInt16, Lf8, Bfp2,
    Int8 = 14, Bfp2_b, UInt32 = 24, Fp8_e4m3 = 26, UInt8 = 30,
    RawUInt8 = 0xF0, RawUInt16, RawUInt32, Invalid = 0xFF,
};

#define CHIPLESS_EIGHT(name) name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7
#define CHIPLESS_TEN(name) CHIPLESS_EIGHT(name), name##8, name##9
enum CB : uint8_t { CHIPLESS_EIGHT(c_in), CHIPLESS_EIGHT(dataflow), CHIPLESS_EIGHT(c_out), CHIPLESS_EIGHT(c_intermed) };
enum CBIndex : uint8_t {
    CHIPLESS_TEN(c_), CHIPLESS_TEN(c_1), CHIPLESS_TEN(c_2), CHIPLESS_TEN(c_3), CHIPLESS_TEN(c_4), CHIPLESS_TEN(c_5),
    c_60, c_61, c_62, c_63,
};

namespace constants {
constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_HW = TILE_HEIGHT * TILE_WIDTH;
constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_HW = FACE_HEIGHT * FACE_WIDTH;
// Sixteen values share a byte of exponent.
constexpr uint32_t BFLOAT8_B_TILE_HW = TILE_HW + TILE_HW / 16, BFLOAT4_B_TILE_HW = TILE_HW / 2 + TILE_HW / 16;
}  // namespace constants

constexpr uint32_t datum_size(DataFormat format) {
    using enum DataFormat;
    switch (format) {
        case Float32: case Tf32: case Int32: case UInt32: case RawUInt32: return 4;
        case Float16: case Float16_b: case UInt16: case RawUInt16: return 2;
        case Lf8: case Int8: case UInt8: case Fp8_e4m3: case RawUInt8: return 1;
        default: chipless::refuse("the values of this format have no size in bytes");
    }
}

constexpr uint32_t tile_size(DataFormat format) {
    using namespace constants;
    if (format == DataFormat::Bfp8 || format == DataFormat::Bfp8_b) return BFLOAT8_B_TILE_HW;
    if (format == DataFormat::Bfp4 || format == DataFormat::Bfp4_b) return BFLOAT4_B_TILE_HW;
    if (format == DataFormat::Bfp2 || format == DataFormat::Bfp2_b) return TILE_HW / 4 + TILE_HW / 16;
    return TILE_HW * datum_size(format);
}

template <class A, class B> constexpr auto div_up(A size, B step) { return (size + step - 1) / step; }
template <class A, class B> constexpr auto round_up(A size, B step) { return div_up(size, step) * step; }
template <class A, class B> constexpr auto round_down(A size, B step) { return size / step * step; }
template <class A, class B> constexpr auto align(A size, B step) { return round_up(size, step); }

namespace tt_metal::detail {
constexpr uint32_t TileSize(DataFormat format) { return tile_size(format); }
}  // namespace tt_metal::detail

}  // namespace tt

class bfloat16 {
    uint16_t bits;

    static constexpr uint16_t upper_half(float value) { return std::bit_cast<uint32_t>(value) >> 16; }

  public:
    static constexpr size_t SIZEOF = 2;

    constexpr bfloat16() = default;
#ifdef CHIPLESS_METALIUM_2024
    // A float is truncated, and an integer is taken as the bits.
    constexpr bfloat16(float value) : bits(upper_half(value)) {}
    template <std::integral T> constexpr bfloat16(T given) : bits(given) {}
    constexpr bool operator==(const bfloat16&) const = default;
#else
    template <class T>
        requires std::is_arithmetic_v<T>
    constexpr bfloat16(T number) {
        const float value = number;
        const uint32_t wide = std::bit_cast<uint32_t>(value);
        bits = value != value ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    }
    constexpr operator float() const { return to_float(); }
    constexpr bool operator==(bfloat16 other) const { return to_float() == other.to_float(); }
    constexpr auto operator<=>(bfloat16 other) const { return to_float() <=> other.to_float(); }
#endif
    static constexpr bfloat16 truncate(float value) { return std::bit_cast<bfloat16>(upper_half(value)); }
    constexpr float to_float() const { return std::bit_cast<float>(uint32_t(bits) << 16); }
    constexpr uint16_t to_uint16() const { return bits; }
    constexpr uint16_t to_packed() const { return bits; }

#define CHIPLESS_ARITHMETIC(sign)                                                                        \
    constexpr bfloat16 operator sign(bfloat16 other) const { return to_float() sign other.to_float(); } \
    constexpr bfloat16& operator sign##=(bfloat16 other) { return *this = *this sign other; }
    CHIPLESS_ARITHMETIC(+) CHIPLESS_ARITHMETIC(-) CHIPLESS_ARITHMETIC(*) CHIPLESS_ARITHMETIC(/)

    friend std::ostream& operator<<(std::ostream& out, const bfloat16& value) { return out << value.to_float(); }
};

inline uint32_t pack_two_bfloat16_into_uint32(std::pair<bfloat16, bfloat16> two) {
    return two.first.to_uint16() | uint32_t(two.second.to_uint16()) << 16;
}

inline std::pair<bfloat16, bfloat16> unpack_two_bfloat16_from_uint32(uint32_t word) {
    return {std::bit_cast<bfloat16>(uint16_t(word)), std::bit_cast<bfloat16>(uint16_t(word >> 16))};
}

inline std::vector<uint32_t> pack_bfloat16_vec_into_uint32_vec(const std::vector<bfloat16>& values) {
    std::vector<uint32_t> words(tt::div_up(values.size(), 2));
    memcpy(words.data(), values.data(), values.size() * sizeof(bfloat16));
    return words;
}

inline std::vector<bfloat16> unpack_uint32_vec_into_bfloat16_vec(
    const std::vector<uint32_t>& words, const std::function<bfloat16(const bfloat16&)>& transform = nullptr) {
    std::vector<bfloat16> values(words.size() * 2);
    memcpy(static_cast<void*>(values.data()), words.data(), words.size() * sizeof(uint32_t));
    if (transform) std::transform(values.begin(), values.end(), values.begin(), transform);
    return values;
}

inline std::vector<bfloat16> create_random_vector_of_bfloat16_native(size_t bytes, float most, int seed,
                                                                     float offset = 0) {
    std::mt19937 source(seed);
    std::uniform_real_distribution<float> draw(0, most);
    std::vector<bfloat16> values(bytes / sizeof(bfloat16));
    for (bfloat16& value : values) value = draw(source) + offset;
    return values;
}

inline std::vector<uint32_t> create_random_vector_of_bfloat16(size_t bytes, int most, int seed, float offset = 0) {
    return pack_bfloat16_vec_into_uint32_vec(create_random_vector_of_bfloat16_native(bytes, most, seed, offset));
}

inline std::vector<uint32_t> create_constant_vector_of_bfloat16(size_t bytes, float value) {
    return std::vector<uint32_t>(bytes / sizeof(uint32_t), pack_two_bfloat16_into_uint32({value, value}));
}

inline std::vector<bfloat16> create_identity_matrix(int rows, int columns, int ones) {
    std::vector<bfloat16> matrix(rows * columns, 0.0f);
    for (int i = 0; i < ones; ++i) matrix.at(i * columns + i) = 1.0f;
    return matrix;
}

inline bool is_close(float a, float b, float rtol = 0.01f, float atol = 0.001f) {
    return std::abs(a - b) <= atol || std::abs(a - b) < rtol * std::max(std::abs(a), std::abs(b));
}

namespace chipless {

// Between rows and tiles, for a stack of matrices. A tile is made of square faces, or is one.
template <class T>
std::vector<T> reorder(const std::vector<T>& from, size_t rows, size_t columns, size_t face, bool to_tiles) {
    constexpr size_t side = tt::constants::TILE_WIDTH;
    if (!rows || !columns || rows % side || columns % side || from.size() % (rows * columns))
        refuse("tiles need whole matrices, whose sides are multiples of 32");
    std::vector<T> to(from.size());
    for (size_t flat = 0; flat < from.size(); ++flat) {
        const size_t row = flat / columns, column = flat % columns,
                     tile = row / side * (columns / side) + column / side;
        const size_t which_face = row % side / face * (side / face) + column % side / face;
        const size_t tiled = tile * side * side + (which_face * face + row % face) * face + column % face;
        to[to_tiles ? tiled : flat] = from[to_tiles ? flat : tiled];
    }
    return to;
}

}  // namespace chipless

#define CHIPLESS_REORDER(name, face, to_tiles)                                                          \
    template <class T> std::vector<T> name(const std::vector<T>& values, uint32_t m, uint32_t n) {      \
        return chipless::reorder(values, m, n, tt::constants::face, to_tiles);                          \
    }
CHIPLESS_REORDER(tilize_nfaces, FACE_WIDTH, true)
CHIPLESS_REORDER(untilize_nfaces, FACE_WIDTH, false)
CHIPLESS_REORDER(tilize_swizzled, TILE_WIDTH, true)
CHIPLESS_REORDER(untilize_swizzled, TILE_WIDTH, false)
template <class T> void tilize(std::vector<T>& values, uint32_t m, uint32_t n) { values = tilize_nfaces(values, m, n); }
template <class T> void untilize(std::vector<T>& values, uint32_t m, uint32_t n) {
    values = untilize_nfaces(values, m, n);
}

namespace ttsl {
template <class T> using Span = std::span<T>;
}
namespace tt {
namespace stl = ttsl;
}

enum class TensorLayoutType { LIN_ROW_MAJOR, TILED_SWIZZLED, TILED_NFACES };

template <class T>
std::vector<T> convert_layout(std::span<const T> from, const std::vector<size_t>& shape, TensorLayoutType old_layout,
                              TensorLayoutType new_layout) {
    size_t count = 1;
    for (const size_t length : shape) count *= length;
    if (shape.size() < 2 || !count || count != from.size() || shape.end()[-2] % tt::constants::TILE_HEIGHT)
        chipless::refuse("convert_layout needs a shape of whole tiles that has as many elements as its data");
    const uint32_t n = shape.back(), m = count / n;
    std::vector<T> values(from.begin(), from.end());
    if (old_layout == TensorLayoutType::TILED_NFACES) values = untilize_nfaces(values, m, n);
    if (old_layout == TensorLayoutType::TILED_SWIZZLED) values = untilize_swizzled(values, m, n);
    if (new_layout == TensorLayoutType::TILED_NFACES) return tilize_nfaces(values, m, n);
    return new_layout == TensorLayoutType::TILED_SWIZZLED ? tilize_swizzled(values, m, n) : values;
}
