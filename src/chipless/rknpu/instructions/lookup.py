"""The DPU's two lookup tables, LE and LO. NVDLA's manual gives the scheme, and the vendor's activations its details."""

import numpy as np

from chipless.machine.faults import Fault
from chipless.machine.integers import signed
from chipless.machine.layouts import Array
from chipless.rknpu import rules
from chipless.rknpu.chips import BOTH_TABLES, LUT_ENTRIES
from chipless.rknpu.model.faults import at, refuse_modes, unsupported
from chipless.rknpu.model.registers import FIELDS
from chipless.rknpu.model.state import State
from chipless.rknpu.model.task import Task, writes

_ADDRESS, _TABLE, _WRITING = FIELDS["LUT_ADDR"], FIELDS["LUT_TABLE_ID"], FIELDS["LUT_ACCESS_TYPE"]
_DATA = FIELDS["LUT_ACCESS_DATA"]
_MODES = {"LUT_EXPAND_EN": "joining the two lookup tables", "LUT_ROAD_SEL": "the lookup table's second road"}


class Tables:
    def __init__(self) -> None:
        self._entries = np.full((2, LUT_ENTRIES), np.nan)
        self._access = 0
        self._next = 0

    def load(self, task: Task) -> None:
        """Each write of LUT_ACCESS_DATA fills the next entry. The vendor writes two past the end, which are lost."""
        if _ADDRESS.address not in task.registers and _DATA.address not in task.registers:
            return
        for address, value in writes(task):
            if address == _ADDRESS.address:
                self._access, self._next = value, _ADDRESS.of(value)
            elif address == _DATA.address and _WRITING.of(self._access) and self._next < LUT_ENTRIES:
                self._entries[_TABLE.of(self._access), self._next] = signed(value, _DATA.bits)
                self._next += 1

    def look_up(self, state: State, values: Array) -> Array:
        """The index and the result are whole numbers, for floating-point data too.

        The index is the nearest: rockchip-npu-notes measured the inputs that give a result of 0, and they lie evenly
        about it. The result is rounded down: two of rocket-userspace's tests pass on a board, and here only so.
        """
        refuse_modes(state, _MODES)
        if state["LUT_LO_LE_MUX"] != BOTH_TABLES:
            raise unsupported(state, "LUT_LO_LE_MUX", "this choice of lookup tables")
        points = np.rint(np.clip(values.astype(np.float64), -(2.0**40), 2.0**40))
        lowest, highest = points.min(), points.max()
        if highest - lowest < points.size:  # Then it is quicker to look up each whole number between them once.
            result = self._at(state, np.arange(lowest, highest + 1)).take((points - lowest).astype(np.intp))
        else:
            result = self._at(state, points)
        if (np.isnan(result) & ~np.isnan(points)).any():
            fix = f"first write the function's {LUT_ENTRIES} entries to each of this core's two tables,\n"
            fix += "through LUT_ACCESS_CFG and LUT_ACCESS_DATA."
            message = "the task uses lookup table entries that were never loaded"
            raise Fault.at(rules.NOT_LOADED, message, [at(state, "EW_LUT_BYPASS")], fix)
        return np.asarray(result, values.dtype)

    def _at(self, state: State, points: Array) -> Array:
        (le, le_side), (lo, lo_side) = self._through(state, 0, points), self._through(state, 1, points)
        priority = np.where(
            le_side * lo_side <= 0,
            state["LUT_HYBRID_PRIORITY"],
            np.where(le_side < 0, state["LUT_UFLOW_PRIORITY"], state["LUT_OFLOW_PRIORITY"]),
        )
        in_only_one = (le_side == 0) != (lo_side == 0)
        takes_lo = np.where(in_only_one, lo_side == 0, priority)
        return np.floor(np.where(takes_lo, lo, le))

    def _through(self, state: State, table: int, points: Array) -> tuple[Array, Array]:
        """One table's values, and where each point lies: -1 below it, 0 in it, 1 above it."""
        name, entries = f"LUT_{('LE', 'LO')[table]}", self._entries[table]
        start, end = state.signed(f"{name}_START"), state.signed(f"{name}_END")
        step = 2.0 ** state[f"{name}_INDEX_SELECT"]
        if end - start != step * (LUT_ENTRIES - 1):
            raise unsupported(state, f"{name}_END", f"a lookup table whose range is not {LUT_ENTRIES - 1} steps")
        below, above = (
            state.signed(f"{name}_SLOPE_{side}_SCALE") / 2.0 ** state[f"{name}_SLOPE_{side}_SHIFT"]
            for side in ("UFLOW", "OFLOW")
        )
        inside = np.interp((points - start) / step, np.arange(LUT_ENTRIES), entries)
        values = inside + np.minimum(points - start, 0) * below + np.maximum(points - end, 0) * above
        return values, (points > end).astype(np.int8) - (points < start)
