"""The vector unit's conversions of int16 to bytes, by a scale and an offset. Documented on the CastDequant page."""

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import BLOCK, UB, Pipe
from chipless.ascend.instructions.masks import active_lanes, layout_of
from chipless.ascend.instructions.operands import I16
from chipless.ascend.instructions.parameters import Repeats, Ub, bit_field, u16
from chipless.ascend.instructions.quantization import to_byte
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.step import Pointer, Step
from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.layouts import Scattered, contiguous

_WORD = np.dtype(np.uint64)
_PER_BLOCK = BLOCK // I16.itemsize


@instruction(Pipe.V, *(f"vconv_{scale}s162b8{half}" for scale in ("deq", "vdeq") for half in "hl"))
def requantize(
    step: Step, dst: Ub, src: Ub, repeats: Repeats,
    dst_block_stride: u16, src_block_stride: u16, dst_repeat_stride: u16, src_repeat_stride: u16,
) -> None:  # fmt: skip
    """Each block of src fills the high or the low half of a block of dst.

    set_deqscale gives the parameter. For vdeq it gives the block in UB where 16 of them start, one for each lane.
    """
    name, word = step.call.name, step.modes.dequantize_word
    if word is None:
        raise Fault(rules.REGISTER_UNSET, f"{name} runs before its scale is set", "call set_deqscale first.")
    if not (lanes := active_lanes(step, repeats, I16.itemsize)).count:
        return
    repeat, lane = np.nonzero(lanes.active)
    block, place = np.divmod(lane, _PER_BLOCK)
    words = Data(np.array([word], _WORD))
    if "vdeq" in name:
        table = step.read(Pointer(UB, bit_field(word, 0, 14) * BLOCK, _WORD), contiguous(_WORD, _PER_BLOCK))
        words = table.move(lambda array: array[place])
    values = step.read(src._replace(dtype=I16), layout_of(lanes, I16, src_block_stride, src_repeat_stride))
    offsets = (repeat * dst_repeat_stride + block * dst_block_stride) * BLOCK + place + _PER_BLOCK * name.endswith("h")
    dtype = dst.dtype if dst.dtype.itemsize == 1 else np.dtype(np.uint8)
    step.write(dst, Scattered(dtype, offsets), elementwise(to_byte, values.reshape(-1), words))
