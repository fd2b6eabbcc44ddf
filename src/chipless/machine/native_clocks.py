"""The engines and clocks of a launch, which Python shares with the native executors. native/clocks.h holds them."""

import ctypes
from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from chipless.machine.clocks import Clock, Engine, Owner
from chipless.machine.library import functions


class Times:
    """Gives each instruction its time."""

    def __init__(self) -> None:
        self._latest = ctypes.c_uint32()
        self.address = ctypes.addressof(self._latest)

    def __next__(self) -> int:
        time = self._latest.value = self._latest.value + 1
        return time


class NativeClock(Clock):
    __slots__ = ("address",)

    def __init__(self, address: int = 0) -> None:
        """A new clock, or one that native code hands over."""
        self.address = address or functions.clock_make()

    @classmethod
    def copy_of(cls, address: int) -> Self:
        """Of a clock that native code keeps."""
        return cls(functions.clock_including(address, 0, 0))

    def __del__(self) -> None:
        functions.clock_discard(self.address)

    def __getitem__(self, engine: int) -> int:
        time: int = functions.clock_at(self.address, engine)
        return time

    def advance(self, engine: int, time: int) -> None:
        functions.clock_advance(self.address, engine, time)

    def including(self, engine: int, time: int) -> Self:
        return type(self)(functions.clock_including(self.address, engine, time))

    def merge(self, proof: Clock) -> None:
        functions.clock_merge(self.address, proof.address)  # type: ignore[attr-defined]

    def clear(self) -> None:
        functions.clock_clear(self.address)


class _Fields(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("time", "id", "in_order", "peer", "track")),
        ("clock", ctypes.c_uint64),
    )


class NativeEngine(Engine):
    __slots__ = ("_clock", "_fields", "address")

    def __init__(self, address: int, number: int, core: Owner, name: str, *, in_order: bool) -> None:
        self.id, self.core, self.name, self.in_order = number, core, name, in_order
        self.address, self._fields = address, _Fields.from_address(address)

    @staticmethod
    def number_at(address: int) -> int:
        number: int = _Fields.from_address(address).id
        return number

    @property
    def time(self) -> int:
        time: int = self._fields.time
        return time

    @time.setter
    def time(self, time: int) -> None:
        self._fields.time = time

    @property
    def clock(self) -> Clock:
        return self._clock

    @clock.setter
    def clock(self, clock: Clock) -> None:
        self._clock, self._fields.clock = clock, address_of(clock)

    def pair_with(self, other: "NativeEngine") -> None:
        """Take the other's clock. The two never race with each other."""
        self.clock, self._fields.peer, other._fields.peer = other.clock, other.id, self.id

    def settle(self) -> None:
        functions.engine_settle(self.address)

    def release(self) -> Clock:
        return NativeClock(functions.engine_release(self.address))

    def acquire(self, proof: Clock) -> None:
        functions.clock_merge(self._fields.clock, proof.address)  # type: ignore[attr-defined]


def address_of(clock: Clock) -> int:
    return cast(NativeClock, clock).address


def table(addresses: Sequence[int]) -> NDArray[np.uint32]:
    """A row for each of the clocks that native code keeps there, and a column for each engine."""
    spread = [_spread(NativeClock.copy_of(address)) for address in addresses]
    rows = np.zeros((len(addresses), max(1, *map(len, spread))), np.uint32)
    for row, times in zip(rows, spread, strict=True):
        row[: times.size] = times
    return rows


def _spread(clock: NativeClock) -> NDArray[np.uint32]:
    width = ctypes.c_uint64()
    times = functions.clock_spread(clock.address, ctypes.addressof(width))
    return np.frombuffer(ctypes.string_at(times, 4 * width.value), np.uint32)
