"""The moves into L0B that must take a byte of two 4-bit integers apart."""

import numpy as np

from chipless.ascend.chips import BLOCK, FRACTAL, FRACTAL_ROWS, Pipe
from chipless.ascend.instructions.conversions import pack_nibbles, unpack_nibbles
from chipless.ascend.instructions.parameters import L0B, L1, Repeats, Switch, u16
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Step
from chipless.machine.layouts import Layout, strided
from chipless.machine.scalars import BYTE

_SIDE = 2 * BLOCK
_FRACTALS = _SIDE // FRACTAL_ROWS


@instruction(Pipe.MTE1)
def load_cbuf_to_cb_transpose_s4(
    step: Step, dst: L0B, src: L1, first: u16, repeats: Repeats, src_stride: u16, dst_gap: u16,
    descending: Switch, dst_fractal_gap: u16,
) -> None:  # fmt: skip
    """Transpose one square of four stacked fractals for each repeat. Documented on the LoadDataWithTranspose page.

    The index and the source's stride count squares. The gaps count fractals.
    """

    def squares(pitch: int, fractal_pitch: int) -> Layout:
        return strided(BYTE, (repeats, pitch * FRACTAL), (_FRACTALS, fractal_pitch * FRACTAL), (FRACTAL, 1))

    if repeats:
        read = squares((-src_stride if descending else src_stride) * _FRACTALS, 1)
        values = unpack_nibbles(step.read(src.plus(first * _FRACTALS * FRACTAL), read)).reshape(repeats, _SIDE, _SIDE)
        packed = values.move(lambda array: np.swapaxes(array, 1, 2)).reshape(-1, 2).reduce(pack_nibbles)
        step.write(dst, squares(dst_gap + 1, dst_fractal_gap + 1), packed.reshape(*read.shape))
