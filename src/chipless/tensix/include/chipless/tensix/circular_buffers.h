// Circular buffers. As on the chip, each thread has pointers of its own, and shares only the counts of pages.
#pragma once

#ifdef COMPILE_FOR_TRISC
constexpr uint32_t cb_addr_shift = 4;
#else
constexpr uint32_t cb_addr_shift = 0;
#endif

// Addresses and sizes count units of 1 << cb_addr_shift bytes.
struct LocalCBInterface {
    uint32_t fifo_size, fifo_limit, fifo_page_size, fifo_num_pages, fifo_rd_ptr, fifo_wr_ptr, fifo_wr_tile_ptr;
};

namespace chipless {

// Defined by descriptors.py, like the compile-time arguments.
extern const uint8_t formats[NUM_CIRCULAR_BUFFERS];
extern const uint64_t unpack_to_dest;
extern const bool fp32_dest;
extern const uint32_t tile_bytes[NUM_CIRCULAR_BUFFERS];
extern const ckernel::TensorShape tile_shapes[NUM_CIRCULAR_BUFFERS];
inline LocalCBInterface rings[NUM_CIRCULAR_BUFFERS];

inline void advance(const LocalCBInterface& ring, uint32_t& pointer, uint32_t pages) {
    pointer += pages * ring.fifo_page_size;
    if (pointer >= ring.fifo_limit) pointer -= ring.fifo_size;
}

}  // namespace chipless

inline LocalCBInterface& get_local_cb_interface(uint32_t index) {
    if (index >= NUM_CIRCULAR_BUFFERS || !chipless::rings[index].fifo_num_pages) {
        const uint32_t start = chipless::model::ring_layout(index, 0u) >> cb_addr_shift;
        const uint32_t page = chipless::model::ring_layout(index, 1u) >> cb_addr_shift;
        const uint32_t pages = chipless::model::ring_layout(index, 2u);
        chipless::rings[index] = {page * pages, start + page * pages, page, pages, start, start, 0};
    }
    return chipless::rings[index];
}

constexpr DataFormat get_dataformat(uint32_t index) {
    return index < NUM_CIRCULAR_BUFFERS ? DataFormat(chipless::formats[index]) : DataFormat::Invalid;
}
constexpr int32_t get_tile_size(uint32_t index) {
    return index < NUM_CIRCULAR_BUFFERS ? chipless::tile_bytes[index] : 0;
}
constexpr uint32_t get_tile_hw(uint32_t index) { return chipless::tile_shapes[index].total_tensor_size(); }
constexpr uint32_t get_tile_num_faces(uint32_t index) { return chipless::tile_shapes[index].total_num_faces(); }

// The tables that tt-metal's build writes for each kernel, by circular buffer.
namespace chipless {
template <class Of> struct ByShape {
    Of of;
    constexpr uint8_t operator[](uint32_t index) const { return of(tile_shapes[index]); }
};
// What a tile becomes in the registers. Only float32 changes, as in unpacker.py.
struct RegisterFormats {
    constexpr uint8_t operator[](uint32_t index) const {
        if (get_dataformat(index) != DataFormat::Float32 || unpack_to_dest >> index & 1) return formats[index];
        if (CHIPLESS_FLOAT16) return uint8_t(DataFormat::Float16);
        return uint8_t(fp32_dest ? DataFormat::Tf32 : DataFormat::Float16_b);
    }
};
}  // namespace chipless
constexpr auto &unpack_src_format = chipless::formats, &pack_dst_format = chipless::formats;
constexpr chipless::RegisterFormats unpack_dst_format;
constexpr auto &unpack_tile_size = chipless::tile_bytes, &pack_tile_size = chipless::tile_bytes;
#define CHIPLESS_BY_SHAPE(name, ...)                                                                     \
    constexpr chipless::ByShape unpack_##name{[](ckernel::TensorShape shape) { return __VA_ARGS__; }}; \
    constexpr auto& pack_##name = unpack_##name;
CHIPLESS_BY_SHAPE(tile_r_dim, shape.total_row_dim())
CHIPLESS_BY_SHAPE(tile_c_dim, shape.total_col_dim())
CHIPLESS_BY_SHAPE(tile_face_r_dim, shape.face_r_dim)
CHIPLESS_BY_SHAPE(tile_num_faces, shape.total_num_faces())
CHIPLESS_BY_SHAPE(num_faces_r_dim, shape.num_faces_r_dim)
CHIPLESS_BY_SHAPE(num_faces_c_dim, shape.num_faces_c_dim)
CHIPLESS_BY_SHAPE(partial_face, shape.total_row_dim() < ckernel::TILE_R_DIM)
CHIPLESS_BY_SHAPE(narrow_tile, shape.total_col_dim() < ckernel::TILE_C_DIM)

// In a compute kernel, pack produces and unpack consumes.
#ifdef COMPILE_FOR_TRISC
#define CHIPLESS_PRODUCER PACK
#define CHIPLESS_CONSUMER UNPACK
#else
#define CHIPLESS_PRODUCER(...) __VA_ARGS__
#define CHIPLESS_CONSUMER(...) __VA_ARGS__
inline uint32_t get_write_ptr(uint32_t index) { return get_local_cb_interface(index).fifo_wr_ptr; }
inline uint32_t get_read_ptr(uint32_t index) { return get_local_cb_interface(index).fifo_rd_ptr; }
inline bool cb_pages_reservable_at_back(uint32_t index, uint32_t pages) {
    return chipless::model::cb_pages_reservable_at_back(index, pages);
}
inline bool cb_pages_available_at_front(uint32_t index, uint32_t pages) {
    return chipless::model::cb_pages_available_at_front(index, pages);
}
#endif

inline void cb_reserve_back(uint32_t index, uint32_t pages) {
    CHIPLESS_PRODUCER(chipless::model::cb_reserve_back(index, pages));
}

inline void cb_wait_front(uint32_t index, uint32_t pages) {
    CHIPLESS_CONSUMER(chipless::model::cb_wait_front(index, pages));
}

inline void cb_push_back(uint32_t index, uint32_t pages) {
    CHIPLESS_PRODUCER({
        LocalCBInterface& ring = get_local_cb_interface(index);
        chipless::model::cb_push_back(index, pages, ring.fifo_wr_ptr << cb_addr_shift);
        chipless::advance(ring, ring.fifo_wr_ptr, pages);
        ring.fifo_wr_tile_ptr = 0;
    });
}

inline void cb_pop_front(uint32_t index, uint32_t pages) {
    CHIPLESS_CONSUMER({
        LocalCBInterface& ring = get_local_cb_interface(index);
        chipless::model::cb_pop_front(index, pages, ring.fifo_rd_ptr << cb_addr_shift);
        chipless::advance(ring, ring.fifo_rd_ptr, pages);
    });
}

namespace ckernel {
using ::cb_pop_front, ::cb_push_back, ::cb_reserve_back, ::cb_wait_front;
}
