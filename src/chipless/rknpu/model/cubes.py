"""Where a task's data lies. Each DMA moves a cube: surfaces of pixels, each pixel one atom of channels."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from chipless.machine.integers import ceil_div
from chipless.rknpu.chips import ATOM, BF16, DEPTHWISE, FP16, FP32, INT8, INT16, INT32, Operation, Precision, Unit
from chipless.rknpu.model.registers import FIELDS
from chipless.rknpu.model.state import State, remembered

ATOM_TYPE = np.dtype((np.void, ATOM))
ONE_CHANNEL = 8
"""The ARGB_IN for pixels of one channel."""
_LINE_GROUP = 4
_EXACT_ATOMS = 1 << 20
PER_CHANNEL, PER_ELEMENT, PER_PIXEL = 0, 1, 2


@dataclass(frozen=True)
class Cube:
    base: str
    """The field that holds its address."""
    address: int
    precision: Precision
    height: int
    width: int
    channels: int
    line: int
    surface: int
    """Strides, in atoms."""
    group: int = 1
    step: int | None = None
    """The DPU writes `group` surfaces at a time, and moves on by `step` atoms."""

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels} {self.precision} at {self.address:#x}"

    @cached_property
    def surfaces(self) -> int:
        return ceil_div(self.channels, self.precision.lanes)

    def surface_offsets(self) -> NDArray[np.int64]:
        groups, within = np.divmod(np.arange(self.surfaces, dtype=np.int64), self.group)
        return np.asarray(groups * self._step + within * self.surface)

    def atoms(self) -> NDArray[np.int64]:
        """Each atom's distance from the address, by row, column and surface."""
        pixels = np.arange(self.height)[:, None] * self.line + np.arange(self.width)
        return pixels[:, :, None] + self.surface_offsets()

    @cached_property
    def span(self) -> tuple[int, int]:
        groups, within = divmod(max(self.surfaces - 1, 0), self.group)
        whole = (self.group - 1) * self.surface if groups else 0
        corners = [0, whole, groups * self._step, groups * self._step + within * self.surface]
        corners.append(max(groups - 1, 0) * self._step + whole)
        last = max(corners) + (self.height - 1) * self.line + self.width
        return self.address + min(corners) * ATOM, self.address + last * ATOM

    def views(self, data: NDArray[np.uint8]) -> list[NDArray[np.void]]:
        """Its atoms in the bytes of its span, by row, column and group. There is a view for each place in a group."""
        first, strides = self.address - self.span[0], (self.line * ATOM, ATOM, self._step * ATOM)
        counts = [len(range(within, self.surfaces, self.group)) for within in range(min(self.group, self.surfaces))]
        return [
            np.ndarray((self.height, self.width, count), ATOM_TYPE, data, first + within * self.surface * ATOM, strides)
            for within, count in enumerate(counts)
        ]

    def runs(self) -> NDArray[np.int64]:
        """The start and the end of each stretch of addresses that it covers."""
        whole = self.line == self.width or self.height == 1
        lines, length = (1, self.height * self.width) if whole else (self.height, self.width)
        if whole and (self.surfaces == 1 or self.surface * self.group == length * self.group == self._step):
            return np.array([self.span])
        starts = (np.arange(lines)[:, None] * self.line + self.surface_offsets()).ravel()
        apart = np.ones(starts.size + 1, bool)
        apart[1:-1] = starts[1:] != starts[:-1] + length
        return np.asarray(self.address + np.column_stack([starts[apart[:-1]], starts[apart[1:]] + length]) * ATOM)

    def overlaps_itself(self) -> bool:
        groups = ceil_div(self.surfaces, self.group)
        axes = [(1, self.width), (self.line, self.height), (self.surface, min(self.group, self.surfaces))]
        extent = 1
        for stride, count in sorted(axis for axis in (*axes, (self._step, groups)) if axis[1] > 1):
            if stride < extent:  # Axes can still interleave without touching.
                total = self.height * self.width * self.surfaces
                return total > _EXACT_ATOMS or np.unique(self.atoms()).size < total
            extent += stride * (count - 1)
        return False

    @property
    def _step(self) -> int:
        return self.surface if self.step is None else self.step


def is_depthwise(state: State) -> bool:
    return state["CNA_CONV_MODE"] == DEPTHWISE


def is_flying(state: State) -> bool:
    """Whether the DPU takes its input from memory, and not from a convolution."""
    return bool(state["DPU_FLYING_MODE"])


def packed_channels(state: State) -> int:
    """The channels of each pixel of an input that is not in atoms, or 0."""
    return state["ARGB_IN"] - ONE_CHANNEL + 1 if state["ARGB_IN"] >= ONE_CHANNEL else 0


@remembered
def features(state: State) -> Cube:
    """CNA's input. SURF_STRIDE counts on from the end of the lines that are fetched together."""
    width, line = state["DATAIN_WIDTH"], state["LINE_STRIDE"]
    fetched = width if state["GROUP_LINE_OFF"] else line
    stored = state["DATAIN_CHANNEL"]
    precision = state.precision("CNA_IN_PRECISION")
    # DATAIN_CHANNEL_REAL says how much of the last atom counts. Programs that pass on a board differ in its other bits.
    padding = (stored - state["DATAIN_CHANNEL_REAL"] - 1) % precision.lanes
    return Cube(
        "FEATURE_BASE_ADDR",
        state["FEATURE_BASE_ADDR"],
        precision,
        state["DATAIN_HEIGHT"],
        width,
        packed_channels(state) or stored - padding * (padding < stored),
        line if state["GROUP_LINE_OFF"] else line // _LINE_GROUP,
        fetched + state.signed("SURF_STRIDE"),
    )


def row_bytes(state: State) -> int:
    """What one row of CNA's input takes in CBUF."""
    pixel = state["DATAIN_CHANNEL"] * state.precision("CNA_IN_PRECISION").bits // 8
    return state["DATAIN_WIDTH"] * (ATOM if packed_channels(state) else pixel)


@remembered
def source(state: State) -> Cube:
    """The DPU's input from memory. Its notches are the gaps after each line and after each surface."""
    height, width, channels = _fetched_shape(state)
    line = width + state["LINE_NOTCH_ADDR"]
    surface = (height - 1) * line + width + state.signed("SURF_NOTCH_ADDR")
    base, precision = "DPU_RDMA_SRC_BASE_ADDR", state.precision("DPU_RDMA_IN_PRECISION")
    if passes_bits(state):
        channels, precision = channels * INT16.bits // (meant := state.precision("DPU_PROC_PRECISION")).bits, meant
    return Cube(base, state[base], precision, height, width, channels, line, surface)


@remembered
def passes_bits(state: State) -> bool:
    """To unpool or divide, the vendor calls the input int16. It then reaches the stages unconverted, as their type."""
    if not is_flying(state) or state.precision("DPU_IN_PRECISION") is not INT16:
        return False
    divides = state.precision("DPU_PROC_PRECISION") is FP16 and state["EW_ALU_ALGO"] == Operation.DIVIDE
    return divides or bool(state["UNPOOLING_EN"])


@remembered
def output_precision(state: State) -> Precision:
    written = state.precision("OUT_PRECISION")
    return state.precision("DPU_PROC_PRECISION") if written is INT16 and passes_bits(state) else written


def has_pixel_operand(state: State) -> bool:
    """In this mode ERDMA feeds EW even with EW_OP_SRC clear. Observed in the buffers of ork-driver's Mul capture."""
    return state.runs(Unit.DPU_RDMA) and not state["ERDMA_DISABLE"] and state["ERDMA_DATA_MODE"] == PER_PIXEL


@remembered
def operand(state: State) -> Cube:
    """The element-wise stage's second operand."""
    stage = state.precision("DPU_PROC_PRECISION")
    half = BF16 if stage is BF16 else FP16
    by_size = {each.size_code: each for each in ((INT8, half, FP32) if stage.floating else (INT8, INT16, INT32))}
    precision = by_size.get(state["ERDMA_DATA_SIZE"], state.precision("DPU_IN_PRECISION"))
    height, width, channels = _fetched_shape(state)
    line = width + state["EW_LINE_NOTCH_ADDR"]
    whole = Cube("EW_BASE_ADDR", state["EW_BASE_ADDR"], precision, height, width, channels, line, 0)
    if state["ERDMA_DATA_MODE"] == PER_CHANNEL:
        return replace(whole, height=1, width=1, surface=1)
    return replace(whole, surface=state["EW_SURF_STRIDE"])


@remembered
def result(state: State) -> Cube:
    height, width = state["DPU_HEIGHT"] + 1, state["DPU_WIDTH"] + 1
    precision, channels, group = output_precision(state), state["DPU_CHANNEL"] + 1, state["SIZE_E_0"] + 1
    if transposes(state):
        height, width = state["HEIGHT_WDMA"] + 1, state["WIDTH_WDMA"] + 1
        channels = (state["SIZE_C_WDMA"] + 1) * group * precision.lanes
    elif state["UNPOOLING_EN"]:
        channels *= group
    elif folds_pixels(state):
        height, width, channels = (state[f"{axis}_WDMA"] + 1 for axis in ("HEIGHT", "WIDTH", "CHANNEL"))
    elif writes_part(state):
        height, width, _ = _fetched_shape(state)
    return Cube(
        "DPU_DST_BASE_ADDR",
        state["DPU_DST_BASE_ADDR"],
        precision,
        height,
        width,
        channels,
        width + state["NOTCH_ADDR_0"],
        state["DPU_DST_SURF_STRIDE"],
        group,
        state["SURF_ADD"],
    )


def transposes(state: State) -> bool:
    return bool(state["TP_EN"] or state["TP_ORG_EN"])


@remembered
def writes_part(state: State) -> bool:
    """The vendor pads an image by telling both DMAs one edge of it, and the DPU all of it."""
    return (
        is_flying(state)
        and state.has("WIDTH_WDMA", "DPU_RDMA_WIDTH")
        and all(
            state[f"{axis}_WDMA"] == state[f"DPU_RDMA_{axis}"] <= state[f"DPU_{axis}"] for axis in ("WIDTH", "HEIGHT")
        )
    )


def surfaces_per_group(state: State) -> int:
    """The output surfaces that one group of kernels, or one input surface, fills. The SIZE_E fields must match it."""
    given = state.precision("DPU_IN_PRECISION")
    channels = given.lanes if is_flying(state) else given.kernels * (2 if is_depthwise(state) else 1)
    return ceil_div(channels, state.precision("OUT_PRECISION").lanes)


@remembered
def rearranges(state: State) -> bool:
    """Whether the DPU writes something other than a plain cube."""
    modes = ("TP_EN", "TP_ORG_EN", "RGP_TYPE", "RGP_CNTER", "DPU_NONALIGN", "DPU_MC_SURF_OUT")
    return any(state[mode] for mode in (*modes, "MINMAX_CTL", "UNPOOLING_EN")) or folds_pixels(state)


@remembered
def folds_pixels(state: State) -> bool:
    """To resize or transpose, the vendor tells the write DMA another shape than the DPU, of as many elements."""
    shapes = [(state[f"{axis}_WDMA"] + 1, state[f"DPU_{axis}"] + 1) for axis in ("CHANNEL", "WIDTH", "HEIGHT")]
    written, made = zip(*shapes, strict=True)
    return (
        state.has("CHANNEL_WDMA")
        and not transposes(state)
        and written != made
        and math.prod(written) == math.prod(made)
    )


def pooling_input(state: State) -> Cube:
    base = "PPU_RDMA_SRC_BASE_ADDR"
    height, width, channels = (state[f"PPU_RDMA_CUBE_IN_{axis}"] + 1 for axis in ("HEIGHT", "WIDTH", "CHANNEL"))
    strides = state["SRC_LINE_STRIDE"], state["SRC_SURF_STRIDE"]
    return Cube(base, state[base], state.precision("PPU_PROC_PRECISION"), height, width, channels, *strides)


def pooling_result(state: State) -> Cube:
    base = "PPU_DST_BASE_ADDR"
    height, width, channels = (state[f"CUBE_OUT_{axis}"] + 1 for axis in ("HEIGHT", "WIDTH", "CHANNEL"))
    strides = width + state["NOTCH_ADDR"], state["PPU_DST_SURF_STRIDE"]
    address = state[base] << FIELDS[base].low
    return Cube(base, address, state.precision("PPU_PROC_PRECISION"), height, width, channels, *strides)


def main_input(state: State) -> Cube | None:
    if state.runs(Unit.CNA):
        return features(state)
    if state.runs(Unit.DPU_RDMA):
        return source(state)
    return pooling_input(state) if state.runs(Unit.PPU_RDMA) else None


def _fetched_shape(state: State) -> tuple[int, int, int]:
    return state["DPU_RDMA_HEIGHT"] + 1, state["DPU_RDMA_WIDTH"] + 1, state["DPU_RDMA_CHANNEL"] + 1
