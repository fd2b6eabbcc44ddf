"""The DPU's last unit, WDMA: where each value of a result goes.

The DPU works through its input surface by surface, and each surface row by row. WDMA takes the atoms in that order,
and deals them in turn to the surfaces of one group. With WDMA's own sizes and strides, that makes a transposition.
The manual only names these modes. What they do is worked out from the vendor's streams, against ONNX Runtime.
"""

from dataclasses import replace

import numpy as np

from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.rknpu.chips import ATOM, CHANNEL_MAXIMUM, FP16, INT8, INT16
from chipless.rknpu.model import cubes
from chipless.rknpu.model.cubes import Cube
from chipless.rknpu.model.dma import Output
from chipless.rknpu.model.faults import refuse_modes, unsupported
from chipless.rknpu.model.state import State

_KEPT_BYTES = {0: ATOM, 2: 1, 3: 2, 4: 4, 5: 8}
"""Of each atom, by RGP_TYPE."""
_MODES = {"RGP_CNTER": "regrouping that drops atoms", "DPU_MC_SURF_OUT": "writing surfaces in series"}


def arrange(state: State, values: Array) -> Output:
    """`values` are by row, column and channel, as the DPU has made them."""
    refuse_modes(state, _MODES)
    cube, real = cubes.result(state), state["ORIG_CHANNEL"] + 1
    if not cubes.is_flying(state) or state["DPU_COMB_USE"]:
        modes = ("TP_EN", "TP_ORG_EN", *["DPU_NONALIGN"] * (not state["MINMAX_CTL"]))
        refuse_modes(state, dict.fromkeys(modes, "transposing or unaligned output, of data that is not MRDMA's alone,"))
    if state["RGP_TYPE"] and (state["RGP_TYPE"] not in _KEPT_BYTES or state["MINMAX_CTL"] or not state["DPU_NONALIGN"]):
        raise unsupported(state, "RGP_TYPE", "this regrouping")
    if state["MINMAX_CTL"] or state["DPU_NONALIGN"]:
        return _unaligned(state, cube, values, real)
    if cube.height > 1 and state["NOTCH_ADDR_0"] != state["NOTCH_ADDR_1"]:
        raise unsupported(state, "NOTCH_ADDR_1", "an output with two different line gaps")
    if cube.precision in (INT8, INT16, FP16) and not state["UNPOOLING_EN"]:
        values.view(f"u{values.itemsize}")[:, :, real:] = state["OFFSET_PEND"] & (1 << cube.precision.bits) - 1
    if cubes.transposes(state):
        values, real = _transposed(state, cube, values), cube.channels
    elif cubes.folds_pixels(state):
        if cube.channels % (cube.group * cube.precision.lanes):
            raise unsupported(state, "CHANNEL_WDMA", "turning pixels into channels that fill no whole groups")
        values, real = (
            _dealt(cube, _in_order(state, "CHANNEL_WDMA", values, cube.group * cube.precision.lanes)),
            cube.channels,
        )
    elif state["UNPOOLING_EN"]:
        real = cube.channels
    elif not state.has("CHANNEL_WDMA"):
        # With the write DMA's sizes unset, allbilly's elementwise.py gets one surface from a board.
        cube = replace(cube, channels=min(cube.channels, cube.precision.lanes))
    # The vendor's LSTM gives the surfaces of one pixel no stride, and the last one stays.
    if cube.overlaps_itself() and not (cube.height * cube.width == 1 and cube.surfaces <= cube.group):
        raise unsupported(state, "DPU_DST_SURF_STRIDE", "an output that overlaps itself")
    return Output(cube, values.reshape(cube.height, cube.width, -1), real)


def _unaligned(state: State, cube: Cube, values: Array, real: int) -> Output:
    """The values lie one after another, in the order that the DPU makes them."""
    if state["MINMAX_CTL"]:
        if state["MINMAX_CTL"] != CHANNEL_MAXIMUM or not state["DPU_NONALIGN"] or cube.precision is not FP16:
            raise unsupported(state, "MINMAX_CTL", "this reduction over channels")
        return Output(cube, values[:, :, :real].max(-1, keepdims=True), 1, unaligned=True)
    ordered = _in_order(state, "DPU_NONALIGN", values, state.precision("DPU_IN_PRECISION").lanes)
    if state["RGP_TYPE"]:
        kept, rest = divmod(_KEPT_BYTES[state["RGP_TYPE"]], ordered.itemsize)
        ordered = ordered[:, :kept] if not rest else np.ascontiguousarray(ordered).view(np.uint8)[:, :rest]
    if round_up(ordered.nbytes, ATOM) != state["DPU_SURF_LEN"] * ATOM:
        raise unsupported(state, "DPU_SURF_LEN", "an unaligned output whose length is not its data's")
    return Output(cube, ordered[None], ordered.shape[1], unaligned=True)


def _in_order(state: State, mode: str, values: Array, lanes: int) -> Array:
    """A row for each pixel of each group of this many channels."""
    if values.shape[2] % lanes:
        raise unsupported(state, mode, f"this {mode}, with channels that fill no whole surfaces,")
    return values.reshape(-1, values.shape[2] // lanes, lanes).swapaxes(0, 1).reshape(-1, lanes)


def _transposed(state: State, cube: Cube, values: Array) -> Array:
    """TP_EN moves whole atoms. TP_ORG_EN first transposes each square of 8 atoms of 16 bits, or of 16 atoms of 8."""
    mode = "TP_ORG_EN" if state["TP_ORG_EN"] else "TP_EN"
    if cube.precision is not state.precision("DPU_IN_PRECISION") or (state["TP_EN"] and state["TP_ORG_EN"]):
        raise unsupported(state, mode, "a transposition that changes the type, or is of both kinds,")
    if len({state[f"SIZE_E_{line}"] for line in range(3)}) > 1:
        raise unsupported(state, "SIZE_E_0", "a transposition whose lines differ in size")
    atoms = _in_order(state, mode, values, cube.precision.lanes)
    if state["TP_ORG_EN"]:
        elements = np.ascontiguousarray(atoms).view(np.uint16 if state["TP_PRECISION"] else np.uint8)
        side = elements.shape[1]
        squares = np.pad(elements, [(0, -len(elements) % side), (0, 0)]).reshape(-1, side, side)
        atoms = np.ascontiguousarray(squares.swapaxes(1, 2)).reshape(-1, side).view(values.dtype)
    if len(atoms) != cube.height * cube.width * cube.surfaces:
        raise unsupported(state, "HEIGHT_WDMA", "a transposition that writes another size than it reads")
    return _dealt(cube, atoms)


def _dealt(cube: Cube, atoms: Array) -> Array:
    return np.moveaxis(atoms.reshape(-1, cube.height, cube.width, cube.group * cube.precision.lanes), 0, 2)
