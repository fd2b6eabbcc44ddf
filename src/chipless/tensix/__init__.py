"""Tenstorrent Grayskull, Wormhole and Blackhole: runs tt-metalium kernels on a modelled grid of Tensix cores."""

from chipless.tensix.block_matmul import matmul
from chipless.tensix.buffers import Buffer
from chipless.tensix.device import Device
from chipless.tensix.paging import Shard
from chipless.tensix.program import CircularBuffer, Program, Semaphore
from chipless.tensix.tiles import tilize, untilize

__all__ = ["Buffer", "CircularBuffer", "Device", "Program", "Semaphore", "Shard", "matmul", "tilize", "untilize"]
