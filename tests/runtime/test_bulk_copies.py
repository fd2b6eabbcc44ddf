import os

import numpy as np
import pytest

from chipless.runtime import bulk_copies
from chipless.runtime.arena import Arena
from chipless.toolchain.memory_files import HUGE_PAGE


@pytest.mark.parametrize("cores", ["1", "3"])
@pytest.mark.parametrize("granted", [True, False], ids=["huge pages", "an older Linux"])
def test_a_large_copy_moves_its_own_bytes_and_no_others(monkeypatch, cores, granted):
    monkeypatch.setenv("CHIPLESS_CORES", cores)
    if not granted:
        monkeypatch.setattr(bulk_copies, "_MADV_COLLAPSE", -1)
    arena, rng = Arena(), np.random.default_rng(0)
    small, size = arena.reserve(100), bulk_copies.LEAST + HUGE_PAGE + 12345
    offset, expected = arena.reserve(size), np.zeros(size, np.uint8)
    for start, stop in ((4097, size - 77), (0, bulk_copies.LEAST), (size - bulk_copies.LEAST - 1, size)):
        expected[start:stop] = rng.integers(1, 256, stop - start, np.uint8)
        arena.write(offset + start, expected[start:stop])
        assert os.pread(arena.file.descriptor, size, offset) == expected.tobytes()
    arena.read(offset + 5, found := np.zeros(size - 5, np.uint8))
    assert np.array_equal(found, expected[5:])
    assert not any(os.pread(arena.file.descriptor, 4096, small))
