"""Tenstorrent Grayskull, Wormhole and Blackhole: runs tt-metalium kernels on a modelled grid of Tensix cores."""

from typing import TYPE_CHECKING

from chipless.exports import on_first_use

if TYPE_CHECKING:
    from chipless.tensix.block_matmul import matmul
    from chipless.tensix.host.buffers import Buffer
    from chipless.tensix.host.device import Device
    from chipless.tensix.host.program import Program, Semaphore
    from chipless.tensix.model.configuration import CircularBuffer
    from chipless.tensix.model.pages import Shard
    from chipless.tensix.model.tiles import tilize, untilize
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        ".block_matmul",
        ".host.buffers",
        ".host.device",
        ".host.program",
        ".model.configuration",
        ".model.pages",
        ".model.tiles",
    )

__all__ = ["Buffer", "CircularBuffer", "Device", "Program", "Semaphore", "Shard", "matmul", "tilize", "untilize"]
