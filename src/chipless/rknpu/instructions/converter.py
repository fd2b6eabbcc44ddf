"""The DPU's output converter, and what can go wrong with the values that pass through it."""

import numpy as np

from chipless.machine.faults import Fault
from chipless.machine.layouts import Array
from chipless.report.text import counted
from chipless.rknpu import rules
from chipless.rknpu.chips import FP16, INT32
from chipless.rknpu.instructions.arithmetic import requantized, saturated
from chipless.rknpu.instructions.casts import cast
from chipless.rknpu.model import cubes, stages
from chipless.rknpu.model.faults import at, unsupported
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import origin

_ZERO_EXPONENT = 17
"""On a board, a code of 0 reaches fp16 as if it were 2 to this power."""
Converted = tuple[Array, tuple[Fault, ...]]


def convert(state: State, values: Array, dtype: np.dtype[np.generic]) -> Converted:
    """It uses `values` up."""
    # The scale is signed: the vendor negates with 0xc000.
    scale, shift, offset = state.signed("OUT_CVT_SCALE"), state["OUT_CVT_SHIFT"], state.signed("OUT_CVT_OFFSET")
    # Programs that pass on a board leave the scale at 0 or 1 where it has no use.
    scaled = scale not in (0, 1) or shift
    if state.precision("DPU_PROC_PRECISION").floating:
        if scaled or (offset and not _looks_up(state)):
            raise unsupported(state, "OUT_CVT_SCALE", "scaling or offsetting floating-point output")
        return _from_floats(state, values + offset if offset else values, dtype)
    if dtype != INT32.dtype or scaled or offset:
        values = requantized(values, scale, shift, offset, state["DPU_CVT_TYPE"], state["CVT_ROUND"])
    if cubes.output_precision(state).floating:
        if state["MINUS_EXP"] and not cubes.is_flying(state):
            raise unsupported(state, "MINUS_EXP", "MINUS_EXP after a convolution of integers")
        return _from_floats(state, values.astype(np.float64), dtype)
    fitted = saturated(values, dtype)
    if origin(state.task).exact and (lost := _real(state, values)[_real(state, values != fitted)]).size:
        return fitted, (_saturated(state, lost, dtype),)
    return fitted, ()


def _from_floats(state: State, values: Array, dtype: np.dtype[np.generic]) -> Converted:
    faults: tuple[Fault, ...] = ()
    if exponent := state["MINUS_EXP"]:
        if dtype == FP16.dtype and (zeros := int(np.count_nonzero(_real(state, values) == 0))):
            if not _looks_up(state):
                raise unsupported(state, "MINUS_EXP", "a 0 that goes through MINUS_EXP to fp16 with no lookup")
            values, faults = np.where(values == 0, 1 << _ZERO_EXPONENT, values), (_zero_code(state, zeros),)
        values = np.ldexp(values, -exponent)
    return cast(values, dtype) if cubes.output_precision(state).floating else saturated(values, dtype), faults


def _looks_up(state: State) -> bool:
    return any(step.action == "lookup" for step in stages.steps(state))


def _real(state: State, values: Array) -> Array:
    return values[:, :, : state["ORIG_CHANNEL"] + 1]


def _zero_code(state: State, count: int) -> Fault:
    message = f"a lookup gives exactly 0, which comes out as {2.0 ** (_ZERO_EXPONENT - state['MINUS_EXP']):g} in fp16"
    places = [at(state, "MINUS_EXP", f"for {counted(count, 'element')}"), at(state, "OUT_CVT_OFFSET")]
    fix = (
        "if the function is never negative, keep each entry plus OUT_CVT_OFFSET at 1 or more, beyond the table too.\n"
        "If it changes sign, an offset only moves the fault to another input: write fp32, and convert that in a "
        "second task."
    )
    return Fault.at(rules.ZERO_CODE, message, places, fix)


def _saturated(state: State, lost: Array, dtype: np.dtype[np.generic]) -> Fault:
    where = at(state, "OUT_PRECISION", f"for {counted(lost.size, 'element')}, as far as {lost[abs(lost).argmax()]}")
    way = "ask for int16, with" if dtype == INT32.dtype else "use a wider type, or"
    fix = f'{way} a scale that makes it fit. If it is meant to saturate, waive "{rules.SATURATED.name}".'
    return Fault.at(rules.SATURATED, f"a result does not fit {dtype}, and saturates", [where], fix)
