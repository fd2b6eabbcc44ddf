"""The DPU: the BS, BN and EW stages, between the DMAs that feed it and the one that writes its result.

Floating-point data is carried as fp32, and integers exactly.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Array
from chipless.rknpu.chips import BF16, JOINED_FOR_OPERAND, TF32
from chipless.rknpu.instructions import converter, read_dma, write_dma
from chipless.rknpu.instructions.arithmetic import fit_32_bits, requantized, saturated, shifted
from chipless.rknpu.instructions.casts import cast
from chipless.rknpu.instructions.convolution import Accumulated, clipped
from chipless.rknpu.instructions.lookup import Tables
from chipless.rknpu.model import cubes, stages
from chipless.rknpu.model.dma import Dma, Output
from chipless.rknpu.model.faults import refuse_modes, unsupported
from chipless.rknpu.model.memory import element
from chipless.rknpu.model.stages import USE_ALU, USE_CPEND, USE_MUL, Step
from chipless.rknpu.model.state import State

_OPERAND_GROUP = 8
_OPERAND_BYTES = {USE_ALU: 4, USE_CPEND: 2, USE_MUL: 2}
_OPERATIONS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
_EW_MODES = {
    "EW_BINARY_EN": "a comparison",
    "EW_EQUAL_EN": "a comparison",
    "ERDMA_SURF_MODE": "an operand with surfaces in series",
    "ERDMA_NONALIGN": "an unaligned operand",
}


def process(state: State, dma: Dma, tables: Tables, accumulated: Accumulated | None) -> Output:
    """It uses the accumulated values up."""
    precision = state.precision("DPU_PROC_PRECISION")
    for name in ("DPU_WIDTH", "DPU_CHANNEL", "DPU_DST_BASE_ADDR"):
        if not state.has(name):
            raise unsupported(state, name, "running with a register that nothing has written")
    if accumulated and (state["DPU_COMB_USE"] or state["DPU_RDMA_COMB_USE"] not in (0, JOINED_FOR_OPERAND)):
        raise unsupported(state, "DPU_COMB_USE", "joining MRDMA and ERDMA in this way, after a convolution,")
    if accumulated:
        refuse_modes(state, {"UNPOOLING_EN": "unpooling after a convolution"})
    values = accumulated.values if accumulated else read_dma.main_input(state, dma)
    cube, real = cubes.result(state), state["ORIG_CHANNEL"] + 1
    dtype = element(state, cube)
    if state["UNPOOLING_EN"]:
        if values.dtype != dtype or values.size != cube.height * cube.width * cube.channels:
            raise unsupported(state, "UNPOOLING_EN", "unpooling to another type or size than its window gives")
        return write_dma.arrange(state, values)
    given = precision if cubes.passes_bits(state) else state.precision("DPU_IN_PRECISION")
    if precision.floating != given.floating or precision is TF32:
        raise unsupported(state, "DPU_PROC_PRECISION", f"{precision} work on {given} data")
    run = _Run(state, dma, tables, accumulated, precision.floating)
    pixels = (
        (state["DPU_HEIGHT"] + 1) * (state["DPU_WIDTH"] + 1)
        if cubes.transposes(state) or cubes.folds_pixels(state)
        else cube.height * cube.width
    )
    if values.shape[2] != state["DPU_CHANNEL"] + 1 or values[..., 0].size != pixels:
        raise unsupported(state, "DPU_WIDTH", "an output whose size is not its input's")
    exact, *saturating = run.through_stages(values if accumulated else cast(values, run.dtype))
    converted, faults = converter.convert(state, exact, dtype)
    for other in saturating:  # NVDLA saturates between its stages, and no source says where this chip does.
        if (converter.convert(state, other, dtype)[0] != converted)[:, :, :real].any():
            name = "CLIP_TRUNCATE" if accumulated else "DPU_PROC_PRECISION"
            raise unsupported(state, name, "a result that needs more than 32 bits between the stages")
    return write_dma.arrange(state, converted)._replace(faults=(accumulated.faults if accumulated else ()) + faults)


@dataclass
class _Run:
    state: State
    dma: Dma
    tables: Tables
    accumulated: Accumulated | None
    floating: bool

    @property
    def dtype(self) -> type[np.generic]:
        return np.float32 if self.floating else np.int64

    def widened(self, values: Array) -> Array:
        return values if values.dtype == self.dtype else cast(values, self.dtype)

    def through_stages(self, values: Array) -> list[Array]:
        """In place. If values pass 32 bits between two stages, a second result has them saturated there."""
        results = self._handed_on([self.widened(values)])
        for _, steps in itertools.groupby(stages.steps(self.state), lambda step: step.stage):
            for step in steps:
                results = [self._apply(step, each) for each in results]
            results = self._handed_on(results)
        return results

    def _handed_on(self, results: list[Array]) -> list[Array]:
        if self.floating or fit_32_bits(results[-1]):
            return results
        return [results[0], self.widened(saturated(results[-1], np.dtype(np.int32)))]

    def _apply(self, step: Step, values: Array) -> Array:
        state, stage, result = self.state, step.stage, values
        match step.action:
            case "lookup":
                result = self.tables.look_up(state, values)
            case "relu":
                result = np.maximum(values, 0, out=values)
            case "clamp":
                result = np.clip(values, 0, self._constant(f"{stage}_RELUX_CMP_DAT", 4), out=values)
            case "shift" if not step.source:
                result = self._shift(values, f"{stage}_MUL_SHIFT_VALUE")
            case "zero point" if self.accumulated and not self.floating:
                if np.any(points := self._operand(step)):
                    values += clipped(state, self.accumulated.window_sums * points)
            case "prelu":
                result = np.where(values < 0, values * self._operand(step), values)
            case "divide" if not self.floating or self.accumulated or _widens(state):
                raise unsupported(state, f"{stage}_ALU_ALGO", "dividing anything but fp16 that is not widened")
            case action if action in _OPERATIONS and (stage == "EW" or action in ("add", "subtract", "multiply")):
                result = _OPERATIONS[action](values, self._operand(step), out=values)
            case _:
                raise unsupported(state, step.source or f"{stage}_ALU_ALGO", f"{step}")
        return self._shift(result, "EW_TRUNCATE") if stage == "EW" and step.action in ("multiply", "prelu") else result

    def _constant(self, name: str, size: int) -> float:
        return (
            float(np.array(self.state[name], f"<u{size}").view(self._element(size)))
            if self.floating
            else self.state.signed(name)
        )

    def _element(self, size: int) -> np.dtype[np.generic]:
        """The type of a stage's operand that has this many bytes."""
        if size == 2 and self.state.precision("DPU_PROC_PRECISION") is BF16:
            return np.dtype(BF16.dtype)
        return np.dtype(f"<{'f' if self.floating else 'i'}{size}")

    def _shift(self, values: Array, name: str) -> Array:
        positive, negative = self.state[name], self.state[f"{name}_NEG"]
        if not positive and not negative:
            return values
        if self.floating:
            raise unsupported(self.state, name, "shifting floating-point data")
        if positive == negative:
            return shifted(values, positive)
        return np.where(values < 0, shifted(values.copy(), negative), shifted(values.copy(), positive))

    def _operand(self, step: Step) -> Array | float:
        if step.stage == "EW":
            return self._second_operand(step)
        if step.source:
            return self._per_channel(step)
        name = {USE_ALU: f"{step.stage}_ALU_OPERAND", USE_MUL: f"{step.stage}_MUL_OPERAND", USE_CPEND: "OW_OP"}
        return self._constant(name[step.use], _OPERAND_BYTES[step.use])

    def _per_channel(self, step: Step) -> Array:
        """For every eight channels, memory holds their ALU operands, then their zero points, then their factors."""
        state, base = self.state, f"{step.stage}_BASE_ADDR"
        dma = stages.DMAS[step.stage]
        if state[dma] & stages.USE_TRUNCATE:
            raise unsupported(state, dma, "a shift from memory")
        fetched = {use: size for use, size in _OPERAND_BYTES.items() if state[dma] & use}
        record = np.dtype([(str(use), self._element(size), _OPERAND_GROUP) for use, size in fetched.items()])
        channels = state["DPU_CHANNEL"] + 1
        size = ceil_div(channels, _OPERAND_GROUP) * record.itemsize
        records: Array = self.dma.read_bytes(base, size).view(record)
        return self.widened(records[str(step.use)].ravel()[:channels])

    def _second_operand(self, step: Step) -> Array | float:
        state = self.state
        refuse_modes(state, _EW_MODES)
        if cubes.has_pixel_operand(state):
            values = read_dma.pixel_operand(state, self.dma)
        elif not step.source:
            constants = {state.signed(f"EW_OPERAND_{lane}") for lane in range(8)}
            if len(constants) > 1 or (self.floating and constants != {0}):
                raise unsupported(state, "EW_OPERAND_0", "this element-wise operand from registers")
            values = np.array(constants.pop())
        elif state["ERDMA_DATA_MODE"] not in (cubes.PER_CHANNEL, cubes.PER_ELEMENT) or not state["ERDMA_DATA_SIZE"]:
            raise unsupported(state, "ERDMA_DATA_MODE", "this mode or size of operand")
        elif not state.has("DPU_RDMA_WIDTH", "DPU_RDMA_CHANNEL", "ERDMA_DATA_MODE"):
            raise unsupported(state, "DPU_RDMA_WIDTH", "running with a register that nothing has written")
        else:
            cube = cubes.operand(state)
            shape = state["DPU_HEIGHT"] + 1, state["DPU_WIDTH"] + 1
            if self.accumulated and (cube.height, cube.width) not in ((1, 1), shape):
                raise unsupported(state, "DPU_RDMA_HEIGHT", "an operand whose shape is not the convolution's")
            if cube.channels not in (1, state["DPU_CHANNEL"] + 1):
                raise unsupported(state, "DPU_RDMA_CHANNEL", "an operand whose channels are not the DPU's")
            values = read_dma.operand(state, self.dma)
        values = self.widened(values)
        if state["EW_OP_CVT_BYPASS"]:
            return values
        scale, offset = state.signed("EW_OP_CVT_SCALE"), state.signed("EW_OP_CVT_OFFSET")
        shift = state["EW_OP_CVT_SHIFT"]
        if not self.floating:
            return requantized(values, scale, shift, offset, state["EW_CVT_TYPE"], state["EW_CVT_ROUND"])
        if scale not in (0, 1) or shift or offset:
            raise unsupported(state, "EW_OP_CVT_SCALE", "scaling a floating-point operand")
        return values


def _widens(state: State) -> bool:
    return bool(state["MRDMA_FP16TOFP32_EN"]) and not cubes.passes_bits(state)
