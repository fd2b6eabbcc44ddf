import numpy as np

from chipless import tensix

READER = r"""
#include "debug/dprint.h"
void kernel_main() {
    DPRINT << "n=" << 42u << ' ' << -7 << " " << HEX() << 255 << DEC() << SETW(4) << 9 << " " << BF16(0x3FC0) << ENDL();
    DPRINT("{} of {:#x}, {:.2f} {{}}\nand ", 1, 16u, 0.5f);
    DPRINT_DATA1(DPRINT << "\x1b[2J größer" << ENDL());
    DPRINT << SETW(70000) << "cut" << ENDL() << "next" << ENDL();
    DPRINT_DATA0(DPRINT << "not this thread");
    cb_push_back(0, 1);
}
"""
COMPUTE = r"""
#include "compute_kernel_api/tile_move_copy.h"
#include "debug/dprint.h"
namespace NAMESPACE {
void MAIN {
    cb_wait_front(tt::CB::c_in0, 1);
    DPRINT_UNPACK({ DPRINT << TSLICE(0, 0, SliceRange::hw0_32_16()); });
    DPRINT_MATH("plain\n");
    DPRINT_PACK("{} tile", 1);
}
}
"""


def test_each_line_is_printed_after_its_core_and_thread(saved, capsys):
    device, program = tensix.Device(), tensix.Program([(1, 2)])
    program.circular_buffer(0, backed_by=device.to_tiles(np.arange(1024).reshape(32, 32), "float32", shard=[(1, 2)]))
    program.reader(saved(READER)), program.compute(saved(COMPUTE))
    report = device.run(program, check="strict")
    assert sorted(report.printed) == [
        "core (1, 2) math: plain",
        "core (1, 2) pack: 1 tile",
        "core (1, 2) reader: " + " " * 65536,
        "core (1, 2) reader: 1 of 0x10, 0.50 {}",
        "core (1, 2) reader: and \x1b[2J größer",
        "core (1, 2) reader: n=42 -7 ff   9 1.5",
        "core (1, 2) reader: next",
        "core (1, 2) unpack: 0 16",
        "core (1, 2) unpack: 512 528",
    ]
    assert capsys.readouterr().out == "".join(line.replace("\x1b", r"\x1b") + "\n" for line in report.printed)
