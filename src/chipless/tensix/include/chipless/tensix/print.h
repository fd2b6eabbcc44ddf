// DPRINT, both as 2024's stream and as today's call with a format string, and TSLICE.
#pragma once

// Every kernel gets DPRINT, but only one that includes print_styles.h gets these short names.
namespace chipless::styles {

struct ENDL {};
struct HEX {};
struct OCT {};
struct DEC {};
struct FIXED {};
struct DEFAULTFLOAT {};
struct SETW {
    uint32_t width;
    SETW(uint32_t width) : width(width) {}
};
struct SETPRECISION {
    uint32_t digits;
    SETPRECISION(uint32_t digits) : digits(digits) {}
};
inline float BF16(uint16_t bits) { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
inline float F32(float value) { return value; }
inline uint32_t U32(uint32_t value) { return value; }

struct SliceRange {
    uint8_t h0, h1, hs, w0, w1, ws;
    static SliceRange hw0_32_16() { return {0, 32, 16, 0, 32, 16}; }
    static SliceRange hw0_32_8() { return {0, 32, 8, 0, 32, 8}; }
    static SliceRange hw0_32_4() { return {0, 32, 4, 0, 32, 4}; }
    static SliceRange h0_w0_32() { return {0, 1, 1, 0, 32, 1}; }
    static SliceRange h0_32_w0() { return {0, 32, 1, 0, 1, 1}; }
    static SliceRange hw041() { return {0, 4, 1, 0, 4, 1}; }
};
enum TileSliceBuffer { TSLICE_INPUT_CB, TSLICE_OUTPUT_CB };
enum TileSlicePointer { TSLICE_RD_PTR, TSLICE_WR_PTR };

struct TileSlice {
    uint32_t index, tile;
    SliceRange range;
    bool at_back, has_faces;

    TileSlice(uint32_t index, uint32_t tile, SliceRange range, TileSliceBuffer, TileSlicePointer pointer, bool = true,
              bool has_faces = true)
        : index(index), tile(tile), range(range), at_back(pointer == TSLICE_WR_PTR), has_faces(has_faces) {}
    TileSlice(uint32_t index, uint32_t tile, SliceRange range, bool = true, bool has_faces = true)
        : index(index), tile(tile), range(range), at_back(false PACK(|| true)), has_faces(has_faces) {}
};

}  // namespace chipless::styles

namespace chipless::printing {

using namespace styles;

enum Style : uint32_t { BASE, WIDTH, PRECISION, FIXED_POINT };

struct Printer {
    template <class T> const Printer& operator<<(const T& value) const { return show(value), *this; }

    template <class... Fields> void operator()(const Fields&... fields) const {
        model::print_fields();
        (show(fields), ...);
        model::print_formatted();
    }

    static void show(const char* text) { spell(text), model::print_text(false); }
    static void show(char character) { model::spell(uint64_t(uint8_t(character))), model::print_text(false); }
    static void show(ENDL) { show('\n'); }
    static void show(HEX) { model::print_style(BASE, 16u); }
    static void show(OCT) { model::print_style(BASE, 8u); }
    static void show(DEC) { model::print_style(BASE, 10u); }
    static void show(FIXED) { model::print_style(FIXED_POINT, 1u); }
    static void show(DEFAULTFLOAT) { model::print_style(FIXED_POINT, 0u); }
    static void show(SETW style) { model::print_style(WIDTH, style.width); }
    static void show(SETPRECISION style) { model::print_style(PRECISION, style.digits); }

    template <class T>
        requires std::is_scalar_v<T>
    static void show(T number) {
        model::print_number(number);
    }

    static void show(const TileSlice& slice) {
#ifdef TRISC_MATH
        show("(math has no pointers into circular buffers)\n");
#else
        const LocalCBInterface& ring = get_local_cb_interface(slice.index);
        const uint32_t start = (slice.at_back ? ring.fifo_wr_ptr : ring.fifo_rd_ptr) + slice.tile * ring.fifo_page_size;
        const auto [h0, h1, hs, w0, w1, ws] = slice.range;
        model::print_tile(slice.index, start << cb_addr_shift, h0, h1, hs, w0, w1, ws, slice.has_faces);
#endif
    }
};

}  // namespace chipless::printing

#define DPRINT chipless::printing::Printer()
#define DEVICE_PRINT DPRINT

// A lone argument is a statement with DPRINT in it, or else a string. More are a format string and its fields.
#define CHIPLESS_PRINT(first, ...) CHIPLESS_PRINT_##__VA_OPT__(FIELDS)(first __VA_OPT__(, ) __VA_ARGS__)
#define CHIPLESS_PRINT_FIELDS DPRINT
#define CHIPLESS_PRINT_(only)                                                           \
    {                                                                                   \
        if (#only[0] == '"') chipless::spell(#only), chipless::model::print_text(true); \
        only;                                                                           \
    }

#define DPRINT_UNPACK(...) UNPACK(CHIPLESS_PRINT(__VA_ARGS__))
#define DPRINT_MATH(...) MATH(CHIPLESS_PRINT(__VA_ARGS__))
#define DPRINT_PACK(...) PACK(CHIPLESS_PRINT(__VA_ARGS__))
#ifdef COMPILE_FOR_BRISC
#define DPRINT_DATA0 CHIPLESS_PRINT
#else
#define DPRINT_DATA0(...)
#endif
#ifdef COMPILE_FOR_NCRISC
#define DPRINT_DATA1 CHIPLESS_PRINT
#else
#define DPRINT_DATA1(...)
#endif
