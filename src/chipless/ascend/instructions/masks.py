"""The vector mask: which lanes take part, and where they lie."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chipless.ascend import rules
from chipless.ascend.chips import BLOCK, REPEAT
from chipless.ascend.instructions.mask_scopes import RESET_MASK, check_mask_is_own, claim_mask, reset_mask
from chipless.ascend.model.modes import COUNT_MODE, FULL_MASK
from chipless.ascend.model.step import Step
from chipless.machine.faults import Fault
from chipless.machine.integers import round_up
from chipless.machine.layouts import Array, Layout, Scattered, contiguous, strided
from chipless.report.cures import Where

# Ten times what UB holds. A count beyond it is a bit mask that was read as a count.
_LARGEST_COUNT = 1 << 20


class VectorMask:
    """`active` has a row for each repeat and a column for each lane. Operands are flat arrays of the active ones."""

    def __init__(self, active: NDArray[np.bool_]) -> None:
        self.active = active
        self.count = int(active.sum())
        self.full = self.count == active.size

    @functools.cached_property
    def repeat_of(self) -> NDArray[np.intp]:
        return np.nonzero(self.active)[0]

    @functools.cached_property
    def per_repeat(self) -> int:
        """Only the last repeat may have fewer."""
        return int(self.active[0].sum())

    def parts(self, itemsize: int) -> Array:
        """Like `repeat_of`, but a repeat that is as long as a count is cut into those of the usual size."""
        repeat, lane = np.nonzero(self.active)
        return np.asarray(repeat * self.active.shape[1] + lane * itemsize // REPEAT)

    @functools.cached_property
    def by_pairs(self) -> "VectorMask":
        """The same for 4-bit elements, as lanes of bytes."""
        if (self.active[:, ::2] != self.active[:, 1::2]).any():
            message = "the mask splits a byte of 4-bit elements"
            raise Fault(rules.PARAMETER_RANGE, message, "mask 4-bit elements in pairs, and use an even count.")
        return VectorMask(self.active[:, ::2])

    def spread(self, operand: Array, fill: float = 0) -> Array:
        """An operand in the shape of `active`, with `fill` in the other lanes."""
        if self.full:
            return operand.reshape(self.active.shape).copy()
        every_lane: Array = np.concatenate([operand.reshape(-1), np.array([fill], operand.dtype)])[self._sources]
        return every_lane

    @functools.cached_property
    def _sources(self) -> Array:
        """For each lane, its place among the active ones, or else their number."""
        return np.where(self.active, self.active.cumsum().reshape(self.active.shape) - 1, self.count)

    def one_by_one(self) -> list["VectorMask"]:
        return [_of_bytes(row.tobytes()) for row in self.active]


def active_lanes(step: Step, repeats: int, itemsize: int, *, count_per_repeat: bool = False) -> VectorMask:
    """The lanes of an instruction whose widest element has this size.

    In count mode, `repeats` is ignored. With `count_per_repeat` it is kept, and a repeat is as long as the count.
    """
    modes = step.modes
    counting = bool(modes.control & COUNT_MODE)
    if not modes.mask_known:
        message = f"{step.call.name} runs before this mixed kernel has set its vector mask"
        fix = f"add {RESET_MASK} at the start of the vector cores' code."
        cures = reset_mask(step.call.site.own_lines, Where.EARLIER)
        step.warn(Fault(rules.MASK_UNSET, message, fix, note="the first vector operation", cause="entry", cures=cures))
    if counting and modes.mask_setting is None:
        raise Fault(
            rules.PARAMETER_RANGE, "the mask is in count mode, but holds no count", "add set_vector_mask(0, count)."
        )
    width = REPEAT // itemsize
    if counting or ~modes.mask & (1 << width) - 1:
        check_mask_is_own(step)
    if not counting:
        return _by_bits(modes.mask, repeats, width)
    count = modes.mask_count
    if count * (repeats if count_per_repeat else 1) > _LARGEST_COUNT:
        message = f"the mask is in count mode, and its count is {count:#x}"
        raise Fault(rules.PARAMETER_RANGE, message, "call set_mask_norm() before using a mask of bits.")
    return _by_count(count * repeats, max(count, 1)) if count_per_repeat else _by_count(count, width)


def whole_repeats(step: Step, repeats: int, itemsize: int) -> VectorMask:
    """For an instruction that ignores a mask of bits. That a count still sets its repeats is assumed."""
    if step.modes.control & COUNT_MODE:
        repeats = len(active_lanes(step, repeats, itemsize).active)
    claim_mask(step)
    return _by_bits(FULL_MASK, repeats, REPEAT // itemsize)


@functools.lru_cache(maxsize=4096)
def layout_of(lanes: VectorMask, dtype: np.dtype[Any], block_stride: int, repeat_stride: int) -> Layout:
    """Where the active elements of one operand lie. Strides count blocks."""
    size, (repeats, width) = dtype.itemsize, lanes.active.shape
    per_block, per_repeat = BLOCK // size, lanes.count // repeats
    if block_stride == 1 and repeat_stride * per_block == width and lanes.active.reshape(-1)[: lanes.count].all():
        return contiguous(dtype, lanes.count)
    if per_repeat * repeats == lanes.count and lanes.active[:, :per_repeat].all():
        across = (repeats, repeat_stride * BLOCK)
        if block_stride == 1 or per_repeat <= per_block:
            return strided(dtype, across, (per_repeat, size))
        if per_repeat % per_block == 0:
            return strided(dtype, across, (per_repeat // per_block, block_stride * BLOCK), (per_block, size))
    repeat, lane = np.nonzero(lanes.active)
    return Scattered(
        dtype, (repeat * repeat_stride + lane // per_block * block_stride) * BLOCK + lane % per_block * size
    )


@functools.lru_cache(maxsize=1024)
def _by_bits(mask: int, repeats: int, width: int) -> VectorMask:
    bits = np.unpackbits(np.frombuffer(mask.to_bytes(16, "little"), np.uint8), bitorder="little")
    return VectorMask(np.broadcast_to(bits[:width].astype(bool), (repeats, width)))


@functools.lru_cache(maxsize=1024)
def _by_count(count: int, width: int) -> VectorMask:
    return VectorMask((np.arange(round_up(count, width)) < count).reshape(-1, width))


@functools.lru_cache(maxsize=256)
def _of_bytes(row: bytes) -> VectorMask:
    return VectorMask(np.frombuffer(row, bool)[None])
