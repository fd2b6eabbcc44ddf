"""Lends DST to a kernel that runs the SFPU's own instructions. model/vector_unit.cpp runs those."""

import ctypes

import numpy as np

from chipless.machine.data import Data
from chipless.tensix.instructions import dst
from chipless.tensix.instructions.registry import instruction
from chipless.tensix.model.origins import UNLOADED_REGISTER, UNWRITTEN_DST
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.vector_unit import UNLOADED, LentDst
from chipless.tensix.model.waits import Eventually


@instruction(None)
def open_dst(thread: Risc) -> Eventually[int]:
    section = yield from dst.own_section(thread)
    held = section.read(0, len(section.written))
    origins = held.all_origins().copy()
    for tile in range(len(origins)):
        if (unwritten := section.unwritten(tile)[0]).any():
            origins[tile][unwritten] = thread.origin(UNWRITTEN_DST, tile, wrote=False)
    thread.lent_dst = LentDst(held.values.copy(), origins, thread.core.coprocessor.settings)
    return ctypes.addressof(thread.lent_dst.shared)


@instruction(None)
def close_dst(thread: Risc) -> Eventually[int]:
    """It has an answer, so that the kernel waits for it."""
    section, lent = (yield from dst.own_section(thread)), thread.lent_dst
    section.read(lent.shared.highest_tile)
    for tile in np.flatnonzero(lent.stored.any(axis=(1, 2))).tolist():
        held, part, origins = section.read(tile), lent.stored[tile, None], lent.origins[tile, None]
        if (unloaded := origins == UNLOADED).any():
            origins[unloaded] = thread.origin(UNLOADED_REGISTER, tile, wrote=True)
        origins = np.where(part, origins, held.all_origins())
        section.copied_uint16.pop(tile, None)
        section.reduced = True  # Whether it is cannot be known.
        dst.store(thread, section, tile, Data(lent.values[tile, None], origins if origins.any() else None), part)
    return 0
