"""The bytes of a device's allocations: one sparse file in memory, which the program and the workers share."""

import mmap
import os
import weakref

import numpy as np

from chipless.machine.integers import round_up
from chipless.machine.storage import Bytes
from chipless.runtime import bulk_copies
from chipless.toolchain.isolation import SharedFile
from chipless.toolchain.memory_files import HUGE_PAGE, memory_file

_CHUNK = 1 << 22
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class Arena:
    """No offset is used twice, so new memory always holds zeros. It costs nothing until it is written."""

    def __init__(self) -> None:
        self._end = 0
        self._sizes: dict[int, int] = {}
        self._open()

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("a device's memory cannot be pickled or copied")

    @property
    def file(self) -> SharedFile:
        return SharedFile(self._descriptor)

    def reserve(self, size: int) -> int:
        offset = round_up(self._end, HUGE_PAGE) if size >= bulk_copies.LEAST else self._end
        whole = round_up(max(size, 1), mmap.PAGESIZE)
        os.ftruncate(self._own(), offset + whole)
        self._sizes[offset], self._end = whole, offset + whole
        return offset

    def release(self, offset: int) -> None:
        size = self._sizes.pop(offset)
        with mmap.mmap(self._own(), size, offset=offset) as pages:
            pages.madvise(mmap.MADV_REMOVE)

    def read(self, offset: int, into: Bytes) -> None:
        bulk_copies.read(self._descriptor, offset, into)

    def write(self, offset: int, data: Bytes) -> None:
        bulk_copies.write(self._own(), offset, data)

    def fill(self, offset: int, size: int, pattern: Bytes) -> None:
        chunk = np.tile(pattern, min(size, _CHUNK) // pattern.size + 1)[:_CHUNK]
        for start in range(0, size, _CHUNK):
            self.write(offset + start, chunk[: size - start])

    def copy(self, target: int, source: int, size: int) -> None:
        """The two may overlap."""
        starts = range(0, size, _CHUNK)
        for start in reversed(starts) if target > source else starts:
            self.read(source + start, chunk := np.empty(min(_CHUNK, size - start), np.uint8))
            self.write(target + start, chunk)

    def _open(self) -> None:
        self._descriptor, self._forks = memory_file("chipless-device"), _forks
        self._close = weakref.finalize(self, os.close, self._descriptor)

    def _own(self) -> int:
        """The file, to be changed. After a fork each process moves to a copy first, as with any other memory."""
        if self._forks != _forks:
            shared, close = self._descriptor, self._close
            self._open()
            os.ftruncate(self._descriptor, self._end)
            for offset, size in self._sizes.items():
                for start in range(offset, offset + size, _CHUNK):
                    os.pwrite(self._descriptor, os.pread(shared, min(_CHUNK, offset + size - start), start), start)
            close()
        return self._descriptor


class FileArena(Arena):
    """One allocation in a file that the program holds too, such as a dma-buf. Its bytes last while anyone has it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._close = descriptor, weakref.finalize(self, os.close, descriptor)

    def release(self, offset: int) -> None:
        self._close()

    def _own(self) -> int:
        return self._descriptor
