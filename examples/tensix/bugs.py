"""Each example's buggy twins. A twin is one of its kernels with one piece of text replaced."""

from typing import NamedTuple


class Bug(NamedTuple):
    example: str
    file: str
    right: str
    wrong: str


READ_BARRIER, WRITE_BARRIER, FLUSH = (
    "noc_async_read_barrier();",
    "noc_async_write_barrier();",
    "noc_async_writes_flushed();",
)
DATA = "noc_async_write_multicast(place, column | place, get_tile_size(tt::CBIndex::c_0), receivers);"
FLAG = "noc_semaphore_set_multicast(flag, column | flag, receivers);"
PUSH = "cb_push_back(buffer, 1);"
RESET, READY = "arrived.set(0);", "ready.up(noc, x_of(sender), y_of(sender), 1);"


def swapped(example: str, file: str, first: str, second: str, indent: int) -> Bug:
    gap = "\n" + " " * indent
    return Bug(example, file, first + gap + second, second + gap + first)


BUGS = {
    # Transfers that nothing waits for.
    "used_before_barrier": Bug("loopback", "loopback.cpp", READ_BARRIER, ""),
    "wrong_barrier_for_read": Bug("stream", "reader.cpp", READ_BARRIER, WRITE_BARRIER),
    "pushed_before_barrier": swapped("stream", "reader.cpp", READ_BARRIER, PUSH, 4),
    "popped_before_flush": Bug("stream", "writer.cpp", FLUSH, ""),
    "flag_changed_before_flush": Bug("multicast", "multicast.cpp", FLAG, f"{FLAG}\nnoc_semaphore_set(arrived, 0);"),
    "overlapping_reads": Bug(
        "convolution",
        "convolution_reader.cpp",
        "PIXEL_BYTES, PIXEL_BYTES)",
        "PIXEL_BYTES, PIXEL_BYTES + 32 * (piece == 0))",
    ),
    # Signals.
    "flag_before_data": swapped("multicast", "multicast.cpp", DATA, FLAG, 8),
    "signal_on_other_channel": Bug(
        "multicast", "multicast.cpp", FLAG, FLAG.replace("receivers", "receivers, false, noc_index, 5")
    ),
    "increment_behind_write": Bug("relay", "relay.cpp", f"{WRITE_BARRIER}  // An", f"{FLUSH}  // An"),
    "reset_after_ready": swapped("all_to_all", "all_to_all.cpp", RESET, READY, 12),
    "waits_for_too_many": Bug("all_to_all", "all_to_all.cpp", "ready.wait(CORES - 1)", "ready.wait(CORES)"),
    "semaphore_never_created": Bug("relay", "relay.cpp", "get_semaphore(sem::arrived.id)", "get_semaphore(7)"),
    # Ending too early.
    "write_in_flight": Bug("multicast", "multicast.cpp", WRITE_BARRIER, ""),
    "wrong_barrier_for_flag": Bug("multicast", "multicast.cpp", WRITE_BARRIER, "noc_async_atomic_barrier();"),
    "increment_in_flight": Bug("relay", "relay.cpp", "noc_async_atomic_barrier();", ""),
    "only_flushed": Bug("stream", "writer.cpp", WRITE_BARRIER, ""),
    # Circular buffers.
    "no_reserve": Bug("stream", "reader.cpp", "cb_reserve_back(buffer, 1);", ""),
    "no_reserve_in_first_lap": Bug("multicast", "multicast.cpp", "cb_reserve_back(tt::CBIndex::c_0, 1);", ""),
    "no_wait": Bug("stream", "writer.cpp", "cb_wait_front(dfb::results, 1);", ""),
    "no_push": Bug("single_tile_matmul", "tile_matmul.cpp", "cb_push_back(OUT, 1);", ""),
    "no_pop": Bug("softmax", "softmax.cpp", "cb_pop_front(IN, 1);", ""),
    "waits_in_a_cycle": Bug("convolution", "convolution.cpp", "cb_pop_front(TILED, TAPS);", ""),
    "beyond_capacity": Bug("stream", "writer.cpp", "cb_wait_front(dfb::results, 1)", "cb_wait_front(dfb::results, 3)"),
    "wraps": Bug(
        "convolution",
        "convolution.cpp",
        "cb_pop_front(PATCHES, TAPS)",
        "cb_pop_front(PATCHES, 5), cb_pop_front(PATCHES, 5)",
    ),
    "undeclared_buffer": Bug("stream", "reader.cpp", "tt::CBIndex::c_0", "tt::CBIndex::c_3"),
    # Addresses and arguments.
    "logical_coordinates": Bug("relay", "relay.cpp", "get_noc_addr(x, y, place)", "get_noc_addr(3, 2, place)"),
    "harvesting_ignored": Bug("multicast", "multicast.cpp", "(x, bottom, x, top, 0)", "(x, 4, x, 2, 0)"),
    "backwards_rectangle": Bug("multicast", "multicast.cpp", "(x, bottom, x, top, 0)", "(x, top, x, bottom, 0)"),
    "sender_counted": Bug("all_to_all", "all_to_all.cpp", "y_of(CORES - 1), CORES - 1)", "y_of(CORES - 1), CORES)"),
    "misaligned_read": Bug("convolution", "convolution_reader.cpp", "(MEM_ZEROS_BASE)", "(MEM_ZEROS_BASE + 4)"),
    "empty_read": Bug(
        "loopback",
        "loopback.cpp",
        "(tile), place, size);",
        "(tile), place, size), noc_async_read(in.get_noc_addr(0), place, 0);",
    ),
    "past_the_buffer": Bug("loopback", "loopback.cpp", "(tile), place, size)", "(tile), place + 1024, size)"),
    "one_tile_too_many": Bug("loopback", "loopback.cpp", "tile < first + count", "tile <= first + count"),
    "half_a_tile": Bug("loopback", "loopback.cpp", "(tile), place, size)", "(tile), place, size / 2)"),
    "missing_argument": Bug("loopback", "loopback.cpp", "get_arg_val<uint32_t>(1)", "get_arg_val<uint32_t>(2)"),
    # DST, inits and formats.
    "no_acquire": Bug("single_tile_matmul", "tile_matmul.cpp", "tile_regs_acquire();", ""),
    "pack_without_wait": Bug("single_tile_matmul", "tile_matmul.cpp", "tile_regs_wait();", ""),
    "no_release": Bug("single_tile_matmul", "tile_matmul.cpp", "tile_regs_release();", ""),
    "no_commit": Bug("single_tile_matmul", "tile_matmul.cpp", "tile_regs_commit();", ""),
    "dst_too_small": Bug("convolution", "convolution.cpp", "tap, tap, 0)", "tap, tap, tap)"),
    "no_start_up": Bug("softmax", "softmax.cpp", "compute_kernel_hw_startup(IN, ONES, OUT);", ""),
    "no_init": Bug("softmax", "softmax.cpp", "mul_bcast_cols_init(POWERS, SCALES);", ""),
    "no_sfpu_init": Bug("softmax", "softmax.cpp", "recip_tile_init();", ""),
    "no_tilize_uninit": Bug("convolution", "convolution.cpp", "tilize_uninit(PATCHES, TILED);", ""),
    "no_reduce_uninit": Bug("softmax", "softmax.cpp", "reduce_uninit();", ""),
    "stale_unpack_format": Bug("softmax", "softmax.cpp", "reconfig_data_format_srcb(SCALES);", ""),
    "stale_pack_format": Bug("softmax", "softmax.cpp", "pack_reconfig_data_format(buffer);", ""),
}
