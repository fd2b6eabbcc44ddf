// A compute kernel's own look into the tiles at the front of a circular buffer.
#pragma once

namespace chipless {

inline uint32_t tile_address(uint32_t index, uint32_t tile) {
    const LocalCBInterface& ring = get_local_cb_interface(index);
    return (ring.fifo_rd_ptr + tile * ring.fifo_page_size) << cb_addr_shift;
}

// Only unpack knows where the front is, so it tells the other two.
template <class Read> uint32_t to_all_threads(Read read) {
#ifdef TRISC_UNPACK
    const uint32_t value = read();
    ckernel::mailbox_write(ckernel::MathThreadId, value), ckernel::mailbox_write(ckernel::PackThreadId, value);
    return value;
#else
    return ckernel::mailbox_read(ckernel::UnpackThreadId);
#endif
}

}  // namespace chipless

namespace ckernel {

inline uint32_t get_tile_address(uint32_t index, uint32_t tile) {
    return chipless::to_all_threads([&] { return chipless::tile_address(index, tile); });
}

inline uint32_t read_tile_value(uint32_t index, uint32_t tile, uint32_t word) {
    using namespace chipless;
    return to_all_threads([&] { return reinterpret_cast<volatile uint32_t*>(tile_address(index, tile))[word]; });
}

// The older call. Its pointer is 16 bytes short of the tile, where a header once lay.
template <class Pointer> void cb_get_tile(uint32_t index, uint32_t tile, Pointer* result) {
    *result = (Pointer)uintptr_t(get_tile_address(index, tile) - 16);
}

// Unpack waits until the other two have done with the tile.
inline void cb_release_tile(uint32_t) {
#ifdef TRISC_UNPACK
    mailbox_read(MathThreadId), mailbox_read(PackThreadId);
#else
    mailbox_write(UnpackThreadId, 0);
#endif
}

}  // namespace ckernel
