"""Files that live only in memory. conda's builds of Python have no os.memfd_create."""

import ctypes
import mmap
import os

import numpy as np
from numpy.typing import NDArray

HUGE_PAGE = 2 << 20

_CLOSE_ON_EXEC, _MAP_FIXED = 1, 0x10
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes, _libc.mmap.restype = [ctypes.c_void_p] * 6, ctypes.c_void_p


def memory_file(name: str) -> int:
    """Its descriptor."""
    if (descriptor := int(_libc.memfd_create(name.encode(), _CLOSE_ON_EXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def mapped_for_huge_pages(descriptor: int, offset: int, size: int, flags: int = mmap.MAP_SHARED) -> NDArray[np.uint8]:
    """At an address that lies in its huge page as the offset does. Otherwise Linux would map small pages."""
    room = np.frombuffer(mmap.mmap(-1, size + 2 * HUGE_PAGE, mmap.MAP_PRIVATE), np.uint8)
    pages = room[(offset - room.ctypes.data) % HUGE_PAGE :][:size]
    start, protection = pages.ctypes.data, mmap.PROT_READ | mmap.PROT_WRITE
    if _libc.mmap(start, size, protection, flags | _MAP_FIXED, descriptor, offset) != start:
        raise MemoryError
    return pages
