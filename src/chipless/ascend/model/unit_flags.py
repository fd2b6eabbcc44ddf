"""Unit flags: a bit for each 512 bytes of L0C, by which mad and the FIX pipe take turns with no set_flag.

mad waits for its bits to be clear, and the FIX pipe for its bits to be set. With 3 an instruction then flips them, and
with 2 it leaves them. Documented on the UnitFlag page of the Ascend C API reference.
"""

from chipless.ascend import rules
from chipless.ascend.chips import FRACTAL_ROWS, L0C
from chipless.machine.calls import Call
from chipless.machine.clocks import Engine
from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.scheduler import Scheduler, Signal, Token, Wait

_UNIT = 512
_ROW = 64
_OFF, _KEEP, _FLIP = 0, 2, 3


class UnitSignal(Signal):
    """Tells one side that the other has flipped some bits."""


def units_of(address: int, rows: int, columns: int, column_rows: int) -> int:
    """A bit for each unit. That an instruction takes whole fractals, even with fewer rows, is assumed."""
    size, units = round_up(rows, FRACTAL_ROWS) * _ROW, 0
    for start in (address + column * column_rows * _ROW for column in range(ceil_div(columns, FRACTAL_ROWS))):
        if start < L0C.size:
            units |= (1 << min(start + size, L0C.size) // _UNIT) - (1 << start // _UNIT)
    return units


def require_mode(call: Call, mode: int) -> None:
    if mode not in (_OFF, _KEEP, _FLIP):
        raise Fault(rules.PARAMETER_RANGE, f"the unit flag of {call.name} is {mode}", "pass 0, 2 or 3.")


class UnitFlags:
    def __init__(self, scheduler: Scheduler) -> None:
        self._full = 0
        self._flips: list[tuple[int, Token]] = []
        """The units that each token was the last to flip."""
        self._signals = {
            True: UnitSignal(scheduler, "the unit flags that the FIX pipe clears"),
            False: UnitSignal(scheduler, "the unit flags that mad sets"),
        }

    def await_turn(self, engine: Engine, call: Call, mode: int, units: int, *, writing: bool) -> Wait | None:
        require_mode(call, mode)
        if units & (self._full if writing else ~self._full):
            return Wait(self._signals[writing], engine, call.site)
        for flipped, token in self._flips:
            if flipped & units:
                engine.acquire(token.proof)
        return None

    def end_turn(self, engine: Engine, call: Call, mode: int, units: int, *, writing: bool) -> None:
        if mode == _FLIP:
            self._full ^= units
            token = Token(engine.release(), call.site, engine)
            self._flips = [
                *((rest, each) for flipped, each in self._flips if (rest := flipped & ~units)),
                (units, token),
            ]
            self._signals[not writing].tokens.clear()
            self._signals[not writing].post(token)

    def clear(self, engine: Engine, call: Call) -> None:
        self.end_turn(engine, call, _FLIP, self._full, writing=False)
