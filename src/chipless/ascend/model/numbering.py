"""Numbers for the states of a core's modes and tensors, so that a plan can name the state that it starts and ends in.

Loops and cores pass through the same few states again and again. While the executor runs a core, only the numbers
change. Python gets its objects back from them when it next looks.
"""

import io
import pickle
from collections import deque
from enum import Enum
from typing import Any, Generic, TypeVar

from chipless.ascend.chips import Space
from chipless.ascend.model.tensors import Move, Operation
from chipless.machine.plans import REFUSED
from chipless.toolchain.lines import Site

State = TypeVar("State")

# States that never repeat must not cost much more than they would without plans.
_MOST_STATES, _MOST_BYTES = 1 << 12, 8 << 20

_constants: dict[int, Any] = {}


def _constant(identity: int) -> Any:
    return _constants[identity]


class _Snapshot(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Site | Space | Enum):
            _constants[id(value)] = value
            return _constant, (id(value),)
        if type(value) is deque and value and type(value[-1]) is Move:  # Only a buffer's last move is state.
            return deque, ([value[-1]._replace(time=0)], value.maxlen)
        return NotImplemented


class Numbering(Generic[State]):
    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._snapshots = [b""]
        self._shared: dict[int, State] = {}
        self._bytes = 0

    def number(self, state: State) -> int:
        if len(self._numbers) >= _MOST_STATES or self._bytes > _MOST_BYTES:
            return REFUSED
        _Snapshot(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(state)
        if (snapshot := file.getvalue()) not in self._numbers:
            self._numbers[snapshot], self._bytes = len(self._snapshots), self._bytes + len(snapshot)
            self._snapshots.append(snapshot)
        return self._numbers[snapshot]

    def copy(self, number: int) -> State:
        state: State = pickle.loads(self._snapshots[number])
        return state

    def shared(self, number: int) -> State:
        """Nobody may change it."""
        if number not in self._shared:
            self._shared[number] = self.copy(number)
        return self._shared[number]


class MoveNumbers:
    """The executor keeps each buffer's latest moves, by the buffer's slot, as a number and a time."""

    def __init__(self) -> None:
        self._slots: dict[tuple[int, int], int] = {}
        self.moves: list[tuple[Operation, Site, bool]] = []
        """With whether it is the buffer's first."""

    def slot(self, key: tuple[int, int]) -> int:
        return self._slots.setdefault(key, len(self._slots))
