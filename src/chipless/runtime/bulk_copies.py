"""Copies arrays to and from a file in memory.

Getting the file's pages one by one, mapping them and freeing them all take longer than the copy, and one core must do
it. So a large copy asks for huge pages, which Linux has granted since 6.1, and shares the work among the cores.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from chipless.machine.parts import sharing
from chipless.machine.storage import Bytes
from chipless.toolchain.memory_files import HUGE_PAGE, mapped_for_huge_pages

LEAST = 4 * HUGE_PAGE
"""The size from which a copy is large."""

_MADV_COLLAPSE = 25
# More would only wait for the memory.
_MOST_THREADS = 4

_libc = ctypes.CDLL(None)
_libc.madvise.argtypes = [ctypes.c_void_p] * 3


def write(descriptor: int, offset: int, data: Bytes) -> None:
    """The file is long enough already."""

    def plainly(start: int, stop: int) -> None:
        while start < stop:
            start += os.pwrite(descriptor, data[start:stop].data, offset + start)

    def fill_page(start: int) -> None:
        page = pages[start - starts.start :][:HUGE_PAGE]
        plainly(start, start + 1)  # Linux refuses where it finds no small page.
        if _libc.madvise(page.ctypes.data, HUGE_PAGE, _MADV_COLLAPSE):
            plainly(start, start + HUGE_PAGE)
        else:
            page[:] = data[start : start + HUGE_PAGE]

    if data.size < LEAST:
        return plainly(0, data.size)
    starts = range(-offset % HUGE_PAGE, data.size - HUGE_PAGE + 1, HUGE_PAGE)
    pages = mapped_for_huge_pages(descriptor, offset + starts.start, len(starts) * HUGE_PAGE)
    plainly(0, starts.start)
    _share(fill_page, starts)
    return plainly(starts[-1] + HUGE_PAGE, data.size)


def read(descriptor: int, offset: int, into: Bytes) -> None:
    def read_part(start: int) -> None:
        os.preadv(descriptor, [into[start : start + LEAST].data], offset + start)

    _share(read_part, range(0, into.size, LEAST))


def _share(work: Callable[[int], None], starts: range) -> None:
    threads = min(sharing().cores, _MOST_THREADS, len(starts)) if len(starts) > 1 else 1
    if threads == 1:
        for start in starts:
            work(start)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, starts))
