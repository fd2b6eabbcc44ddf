"""A modelled card: its grid, its buffers, and running a program on it."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from chipless.machine import launcher
from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.machine.storage import Outcome
from chipless.machine.watchdog import Timeout
from chipless.report import InputError, Report
from chipless.report.errors import choice, entry_point
from chipless.report.report import Check, validate_check
from chipless.runtime import device
from chipless.runtime.host_lines import HostCall
from chipless.runtime.python_api import conclude, is_checked
from chipless.tensix.chips import CHIPS, MEMORY_MAP, Chip, Coordinates
from chipless.tensix.host import launch
from chipless.tensix.host.buffers import Buffer
from chipless.tensix.host.plan import plan
from chipless.tensix.host.program import Placed, Program
from chipless.tensix.host.synchronisation import verify_with
from chipless.tensix.model import tiles
from chipless.tensix.model.formats import FORMATS
from chipless.tensix.model.grid import Grid, core_list
from chipless.tensix.model.memories import Allocations
from chipless.tensix.model.pages import Paging, Shard
from chipless.verify.launches import Wanted

_IN_DRAM = {"dram": True, "l1": False}
# The host holds all of a buffer, and a run its history too.
MOST_BYTES = 2 << 30
# Left free after each buffer in DRAM, so that a page too many is not some other tensor's.
_DRAM_GAP = 1 << 16

Sharding = Shard | Iterable[Coordinates] | None


class Device:
    """A "grayskull", "wormhole" or "blackhole" chip. Harvested rows and columns are given by physical coordinate."""

    def __init__(
        self, chip: str = "wormhole", *, harvested_rows: Iterable[int] = (), harvested_columns: Iterable[int] = ()
    ) -> None:
        self._grid = Grid.harvested(choice("chip", chip, CHIPS), harvested_columns, harvested_rows)
        self._buffers: list[Buffer] = []
        self._device = device.Device("tensix")

    def __repr__(self) -> str:
        return "<Tensix device: {}, {} by {} cores>".format(self._grid.chip.name, *self.grid)

    @property
    def grid(self) -> tuple[int, int]:
        """How many logical cores there are along x and along y."""
        return len(self._grid.columns), len(self._grid.rows)

    @property
    def cores(self) -> list[Coordinates]:
        """Every logical core, row after row."""
        return list(self._grid.physical)

    @property
    def dram_cores(self) -> list[Coordinates]:
        """The coordinates of each DRAM bank, for kernels that take them. An interleaved buffer starts in bank 0."""
        return [bank.endpoint for bank in self._grid.chip.dram_banks]

    def physical(self, core: Coordinates) -> Coordinates:
        """The coordinates by which kernels address a logical core, on either NoC."""
        cores = core_list([core])
        self._grid.require(cores, "physical()")
        return self._grid.physical[cores[0]]

    @entry_point
    def to_tiles(
        self,
        x: ArrayLike,
        format: str | None = None,
        *,
        memory: str | None = None,
        shard: Sharding = None,
        rounding: str = "nearest",
    ) -> Buffer:
        """A buffer with one tile to a page, by default in bfloat16.

        `memory` is "dram" or "l1", and by default L1 only if it is sharded.
        """
        values = tiles.numbers(x)
        format = tiles.default_format(values) if format is None else format
        return self._buffer(values, format, memory, shard, rounding, tiled=True)

    @entry_point
    def to_pages(
        self,
        x: ArrayLike,
        format: str | None = None,
        *,
        memory: str | None = None,
        shard: Sharding = None,
        rounding: str = "nearest",
    ) -> Buffer:
        """A row-major buffer, with one row to a page. The format is by default the array's own type."""
        values = tiles.numbers(x)
        if format is None and values.dtype == np.int8:
            raise InputError(
                'the chip\'s int8 has a sign and a magnitude. Pass the format "int8" for that, or view the array as '
                "uint8 to keep its bytes"
            )
        return self._buffer(values, format or values.dtype.name, memory, shard, rounding, tiled=False)

    @entry_point
    def empty_tiles(
        self, shape: Sequence[int], format: str = "bfloat16", *, memory: str | None = None, shard: Sharding = None
    ) -> Buffer:
        """Like `to_tiles`, but never written."""
        return self._buffer(tiles.checked_shape(shape), format, memory, shard, tiled=True)

    @entry_point
    def empty_pages(
        self, shape: Sequence[int], format: str = "bfloat16", *, memory: str | None = None, shard: Sharding = None
    ) -> Buffer:
        """Like `to_pages`, but never written."""
        return self._buffer(tiles.checked_shape(shape), format, memory, shard, tiled=False)

    @entry_point
    def run(
        self,
        program: Program,
        *,
        check: Check = True,
        timeout: Timeout = "auto",
        watch: Iterable[str] | None = None,
        fix: bool = False,
        advise: bool = False,
    ) -> Report:
        """Run the program, update the buffers, and print what the kernels printed.

        An error finding raises KernelFault; with check="strict" so does a warning, and with check=False nothing does.
        `watch` names lines, such as "compute.cpp:21", whose writes are kept in the report.
        `fix` puts a proven patch in the report, and `advise` names the synchronisation that this launch did not need.
        """
        validate_check(check)
        if not isinstance(program, Program):
            raise InputError(f"run takes a tensix.Program, not {type(program).__name__}")
        buffers, wanted = self._live(), Wanted.by_caller(fix, advise)
        names = [kernel.source.path.stem for kernel in program._kernels] or ["a program with no kernel"]
        names.append(" and ".join(dict.fromkeys(names)))
        checked = is_checked(names)
        allocations = [buffer._allocation() for buffer in buffers]

        def once(watch: Iterable[str] | None = None) -> Outcome:
            planned, libraries = launch.prepare(lambda: plan(program, self._grid, buffers))
            options = launcher.options(libraries, timeout, watch, checked=checked)._replace(lists_lines=wanted.advise)
            file = self._device.arena.file
            job = launch.Job(planned, Allocations(file, allocations), options)
            return launcher.in_worker(launch.run, job, options, file)

        verify_with(wanted.if_(checked), outcome := once(watch), allocations, once)
        self._device.launch(HostCall("run"), None, names[0], outcome)
        for buffer in buffers:
            if footprint := outcome.footprints.get(buffer._memory.number):
                buffer._writers = footprint.writers
        return conclude(outcome.report, check, names, finished=outcome.finished)

    def _buffer(
        self,
        contents: Array | tuple[int, ...],
        format: str,
        memory: str | None,
        shard: Sharding,
        rounding: str = "nearest",
        *,
        tiled: bool,
    ) -> Buffer:
        stored, truncate = choice("format", format, FORMATS), choice("rounding", rounding, tiles.TRUNCATES)
        in_dram = shard is None if memory is None else choice("memory", memory, _IN_DRAM)
        sharding = shard if shard is None or isinstance(shard, Shard) else Shard(shard)
        shape = contents if isinstance(contents, tuple) else contents.shape
        paging = Paging(self._grid, shape, stored, tiled=tiled, in_dram=in_dram, shard=sharding)
        if sum(paging.used_bytes) > MOST_BYTES:
            raise InputError(f"a buffer of shape {shape} is larger than the {MOST_BYTES >> 30} GB that the model takes")
        values = None if isinstance(contents, tuple) else tiles.numbers(contents, stored)
        address = free_address(self._grid.chip, paging, self._live())
        buffer = Buffer(self._device, paging, address, values, truncate=truncate)
        self._buffers.append(buffer)
        return buffer

    def _live(self) -> list[Buffer]:
        self._buffers = [buffer for buffer in self._buffers if not buffer._memory.freed_by]
        return self._buffers


def free_address(chip: Chip, paging: Paging, live: Iterable[Placed]) -> int:
    """DRAM fills from the bottom, and L1 from the top, as in tt-metal. An address is taken in every bank."""
    size, in_dram = paging.bank_bytes, paging.in_dram
    if in_dram:
        low, high, gap = MEMORY_MAP.first_dram_buffer, chip.dram_bank_size, _DRAM_GAP
    else:
        low, high, gap = MEMORY_MAP.first_free, chip.l1_size, 0
    taken = sorted((each.address, each._paging.bank_bytes) for each in live if each._paging.in_dram == in_dram)
    starts = [low, *(address + round_up(used, chip.dram_alignment) + gap for address, used in taken)]
    stops = [*(address - gap for address, _ in taken), high]
    holes, padded = list(zip(starts, stops, strict=True)), round_up(size, chip.dram_alignment)
    for start, stop in holes if in_dram else reversed(holes):
        if stop - start >= padded:
            return start if in_dram else stop - padded
    name, largest = "DRAM" if in_dram else "L1", max(0, *(stop - start for start, stop in holes))
    raise InputError(
        f"the buffer overflows {name}: it needs {size} bytes in each {'bank' if in_dram else 'core'}, and the "
        f"largest free range is {largest}. Spread it wider, or free() another buffer"
    )
