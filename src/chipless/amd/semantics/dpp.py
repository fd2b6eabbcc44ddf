"""DPP: an instruction's first source comes from another lane."""

from collections.abc import Mapping

from chipless.amd.chips import GFX942
from chipless.amd.semantics.values import BOOL, Value
from chipless.amd.semantics.wave import NotModelled, Wave

_ROW = 16


class Shuffle:
    def __init__(self, wave: Wave, modifiers: Mapping[str, int]) -> None:
        self._wave, lane = wave, wave.given("lane")
        self.writes = self._found = wave.constant(True, BOOL)
        if "dpp8" in modifiers:
            self._source = lane & ~7 | wave.constant(modifiers["dpp8"]) >> (lane & 7) * 3 & 7
        else:
            source, exists = _source(wave, modifiers["dpp_ctrl"])
            self._source = source & wave.chip.lanes - 1
            self._found = self._found if exists is None else exists
            rows, banks = (wave.constant(modifiers.get(name, 0)) for name in ("row_mask", "bank_mask"))
            self.writes = (rows >> (lane >> 4) & banks >> (lane >> 2 & 3) & 1).ne(0)
        if not modifiers.get("fi"):
            self._found &= wave.is_active(self._source)
        if "dpp8" not in modifiers and not modifiers.get("bound_ctrl"):
            self.writes &= self._found

    def gather(self, word: Value) -> Value:
        return self._found.choose(self._wave.from_lane(word, self._source), 0)


def _source(wave: Wave, control: int) -> tuple[Value, Value | None]:
    """The lane that each lane reads, and whether there is one."""
    lane, amount = wave.given("lane"), control & 15
    row, column = lane & -_ROW, lane & _ROW - 1
    if control < 0x100:
        return lane & ~3 | wave.constant(control) >> (lane & 3) * 2 & 3, None
    match control >> 4, amount, wave.chip is GFX942:
        case 0x10, _, _:
            return lane + amount, column + amount < _ROW
        case 0x11, _, _:
            return lane - amount, column >= amount
        case 0x12, _, _:
            return row | column - amount & _ROW - 1, None
        case 0x13, 0 | 4, True:
            return lane + 1, None if amount else lane < wave.chip.lanes - 1
        case 0x13, 8 | 12, True:
            return lane - 1, None if amount == 12 else lane > 0
        case 0x14, 0 | 1, _:
            return lane ^ (7 if amount else 15), None
        case 0x14, 2, True:
            return row - 1, lane >= _ROW
        case 0x14, 3, True:
            return lane & 0 | 31, lane >= 2 * _ROW
        case 0x15, _, _:
            return row | amount, None
        case 0x16, _, False:
            return lane ^ amount, None
    raise NotModelled(f"the DPP control {control:#x}")
