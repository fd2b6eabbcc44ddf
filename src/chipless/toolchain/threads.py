"""Runs an image as threads that make requests of the model. runtime/threads.cpp is the other half.

This loads the user's native code and takes over signals, so it belongs in a worker process.
"""

import ctypes
import functools
import signal
from array import array
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from chipless.toolchain import native
from chipless.toolchain.images import ENTRY, Image
from chipless.toolchain.lines import Ownership, Site, SourceMap
from chipless.toolchain.values import Value

_SOURCES = Path(__file__).with_name("runtime")
_TICK_SECONDS = 0.001
_UNSET_LOCAL = 1 << 31
"""An origin with this bit holds the address of the code that declared the variable."""


def runtime_library() -> Path:
    return native.library(_SOURCES / "threads.cpp", native.HALVES)


class Status(IntEnum):
    FINISHED = 0
    BATCH_FULL = 1
    AWAITING_REPLY = 2
    FAULTED = 3
    OUT_OF_TIME = 4


class Request(NamedTuple):
    opcode: int
    arguments: tuple[Value, ...]
    site: Site
    new_frames: int
    """How many frames of the site, from the innermost, are of calls made since the thread's last request."""


class _Shared(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("status", "used", "reply", "reply_mask", "reply_origin")),
        *((name, ctypes.c_uint64) for name in ("signal", "fault_address", "overflowed", "hides_stack")),
        ("batch_words", ctypes.c_uint64),
    )


class _Globals(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("start", "bytes")),
        ("initial", ctypes.c_char_p),
        ("holder", ctypes.c_uint64),
    )


@functools.cache
def _loaded_runtime(library: bytes) -> ctypes.CDLL:
    loaded = native.load(library, ctypes.CDLL, ctypes.RTLD_GLOBAL)
    loaded.chipless_spawn.restype = ctypes.c_void_p
    loaded.chipless_spawn.argtypes = [ctypes.c_void_p] * 5
    loaded.chipless_discard.argtypes = [ctypes.c_void_p]
    loaded.chipless_catch_faults()
    return loaded


@functools.cache
def _loaded_image(library: bytes, entry: int, variables: range) -> tuple[int, _Globals]:
    """Where the library lies, and its globals as they are before anything has run."""
    base = (ctypes.cast(native.load(library, ctypes.CDLL)[ENTRY], ctypes.c_void_p).value or 0) - entry
    start = base + variables.start
    return base, _Globals(start, len(variables), ctypes.string_at(start, len(variables)))


_sites: list[Site] = []
"""Those of all the programs that this worker has run."""


class _Code:
    """What the programs of one image have in common, from one launch to the next."""

    def __init__(self, line_table: bytes | Path, ownership: Ownership, library: bytes) -> None:
        self.source_map = SourceMap(line_table, ownership)
        self.sites: dict[tuple[int, ...], Site] = {}
        self.decoded: dict[bytes, Any] = {}


_code_of = functools.cache(_Code)


class Runtime:
    """The native runtime, and the sites of every program that it runs."""

    def __init__(self, library: bytes, *, afresh: bool) -> None:
        """`afresh` forgets the sites of earlier launches, so that `new_sites` has all that this one reaches."""
        if afresh:
            _code_of.cache_clear()
        self.sites, self._first_new = _sites, len(_sites)
        self.native = _loaded_runtime(library)
        self.threads: dict[Thread, None] = {}
        """Those that have not been discarded."""

    def new_sites(self) -> list[Site]:
        return self.sites[self._first_new :]

    def set_alarm(self, seconds: float, *, of_cpu: bool) -> None:
        """Stop whichever thread runs after this long."""
        signal.setitimer(signal.ITIMER_PROF if of_cpu else signal.ITIMER_REAL, seconds, _TICK_SECONDS)

    def clear_alarm(self) -> None:
        for timer in (signal.ITIMER_PROF, signal.ITIMER_REAL):
            signal.setitimer(timer, 0)

    def discard_threads(self) -> None:
        for thread in list(self.threads):
            thread.discard()


class Program:
    """An image, loaded and bound to its arguments."""

    origin_of_local: Callable[[Site], int]
    """The mark for a variable that is declared there and not set. Only images that check their variables need it."""

    def __init__(self, runtime: Runtime, image: Image, ownership: Ownership, arguments: Sequence[bytes]) -> None:
        self.runtime = runtime
        code = _code_of(image.line_table, ownership, image.library)
        self.source_map, self._sites, self.decoded = code.source_map, code.sites, code.decoded
        """What a decoder has made of the records that mean the same in every launch."""
        self._image = image
        self._base, self._globals = _loaded_image(image.library, image.entry, image.globals)
        self._buffers = [array("B", argument.ljust(1)) for argument in arguments]
        self._arguments = array("Q", [each.buffer_info()[0] for each in self._buffers])

    def contains(self, address: int) -> bool:
        """Whether a host address is in the program's own code, constants or globals."""
        return 0 <= address - self._base < self._image.globals.stop

    def constant(self, address: int, size: int) -> bytes | None:
        """The bytes at a host address, if they are among the program's constants, as a string literal is."""
        return ctypes.string_at(address, size) if 0 <= address - self._base <= self._image.code_end - size else None

    def start(self) -> "Thread":
        entry, code = self._base + self._image.entry, (self._base, self._image.code_end)
        handle = self.runtime.native.chipless_spawn(
            entry, self._arguments.buffer_info()[0], *code, ctypes.addressof(self._globals)
        )
        if not handle:
            raise MemoryError("no memory for another kernel stack")
        return Thread(self.runtime, handle)

    def decode(self, record: bytes) -> Request:
        count, _, new_frames, opcode, *rest = memoryview(record).cast("Q").tolist()
        words, stack = rest[: count - 1], tuple(rest[count - 1 :])
        values = tuple(map(Value.decode, words[::2], words[1::2]))
        if max(words[::2], default=0) >> 32 & _UNSET_LOCAL:
            values = tuple(map(self._with_origin, values))
        return Request(opcode, values, self._site(stack), new_frames)

    def _site(self, stack: tuple[int, ...]) -> Site:
        if stack not in self._sites:
            self._sites[stack] = Site(len(self.runtime.sites), stack, self.source_map)
            self.runtime.sites.append(self._sites[stack])
        return self._sites[stack]

    def _with_origin(self, value: Value) -> Value:
        if not value.origin & _UNSET_LOCAL:
            return value
        return value._replace(origin=self.origin_of_local(self._site((value.origin ^ _UNSET_LOCAL,))))


class Thread:
    """One run of a program, with its own stack and globals."""

    def __init__(self, runtime: Runtime, handle: int) -> None:
        self._native = runtime.native
        self.address, self._alive = handle, runtime.threads
        self._alive[self] = None
        self._shared = _Shared.from_address(handle)

    def hide_stack(self) -> None:
        """For a target that takes pointers to local variables only as names. All threads then use the same names."""
        self._shared.hides_stack = True

    def shorten_batch(self, times: int) -> None:
        """For a target with hundreds of threads, whose batches would otherwise outweigh its data."""
        self._shared.batch_words //= times

    def reply(self, bits: int, unset_bytes: int = 0, origin: int = 0) -> None:
        self._shared.reply, self._shared.reply_mask, self._shared.reply_origin = bits, unset_bytes, origin

    @property
    def status(self) -> int:
        return int(self._shared.status)

    def fault(self) -> tuple[signal.Signals, int, bool]:
        """The signal that stopped the thread, the address at fault, and whether its stack overflowed."""
        return signal.Signals(self._shared.signal), self._shared.fault_address, bool(self._shared.overflowed)

    def discard(self) -> None:
        del self._alive[self]
        self._native.chipless_discard(self.address)
