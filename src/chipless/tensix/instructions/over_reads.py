"""A read of DRAM that runs a little past its buffer, as ttnn's do to reach an unaligned row."""

import contextlib

import numpy as np

from chipless.machine import poison
from chipless.machine.data import Data, joined
from chipless.machine.faults import Fault
from chipless.tensix import rules
from chipless.tensix.model.noc import Place
from chipless.tensix.model.origins import PAST_A_BUFFER
from chipless.tensix.model.recording import only_in_python
from chipless.tensix.model.risc import Risc

_LONGEST = 128
"""ttnn adds this much to the size of a row."""


def source_of(thread: Risc, noc_address: int, size: int) -> tuple[Place, int]:
    """Where a read starts, and how many of its bytes are inside that buffer."""
    try:
        return thread.noc.unicast(noc_address, size, writing=False), size
    except Fault:
        only_in_python()
        for inside in range(size - 1, max(0, size - _LONGEST - 1), -1):
            with contextlib.suppress(Fault):
                if not (place := thread.noc.unicast(noc_address, inside, writing=False)).core:
                    message = f"a read of DRAM goes on for {size - inside} bytes past the end of its buffer"
                    thread.warn(Fault(rules.DRAM_OVER_READ, message, "read no more than the page holds."))
                    return place, inside
        raise


def padded(thread: Risc, data: Data, size: int) -> Data:
    if not (extra := size - len(data.values)):
        return data
    origins = np.full(extra, thread.origin(PAST_A_BUFFER, 0, wrote=False), np.uint32)
    return joined([data, Data(poison.filled(extra), origins)], 0)
