"""A matrix product of any shape, by 2-D multicast over a grid of cores. Its kernels are in kernels/."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Array
from chipless.report import InputError
from chipless.report.waivers import waive
from chipless.tensix import rules
from chipless.tensix.chips import DST_TILES, MEMORY_MAP, Coordinates
from chipless.tensix.host.buffers import Buffer
from chipless.tensix.host.device import Device
from chipless.tensix.host.program import Program
from chipless.tensix.model import tiles
from chipless.tensix.model.formats import FORMATS

KERNELS = Path(__file__).with_name("kernels")

_LEFT, _RIGHT, _OUT, _PARTIAL = 0, 1, 16, 24
# In tiles. Each step costs a handshake, and a trip through L1 for the sums.
_LARGEST_BLOCK, _DEEPEST_STEP = 8, 16
_FP32_DST_TILES = DST_TILES // 4
_LINE_ARGUMENTS = "x", "y", "sender_x", "sender_y", "near_x", "near_y", "far_x", "far_y"


class _Axis(NamedTuple):
    """How one side of the result is dealt out: `cores` blocks of `block` tiles in each of `rounds` rounds."""

    cores: int
    block: int
    rounds: int

    @staticmethod
    def of(tiles: int, most_cores: int) -> "_Axis":
        rounds = ceil_div(tiles, most_cores * _LARGEST_BLOCK)
        block = ceil_div(tiles, most_cores * rounds)
        return _Axis(ceil_div(tiles, block * rounds), block, rounds)


def matmul(
    a: Any, b: Any, device: Device | None = None, *, grid: Coordinates | None = None, fidelity: str = "HiFi4"
) -> Array:
    """a @ b in bfloat16, summed in a 32-bit DST, with every check on. `grid` limits the cores along x and y."""
    left, right = tiles.numbers(a), tiles.numbers(b)
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0]:
        raise InputError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    device = device or Device()
    if not isinstance(device, Device):
        raise InputError(f"device must be a tensix.Device, not {device!r}")
    buffers = [device.to_tiles(left)]
    try:
        buffers.append(device.to_tiles(right))
        buffers.append(device.empty_tiles((len(left), right.shape[1])))
        with waive(rules.ACCUMULATOR_ERRATUM.name, reason="the model goes on with the right sum"):
            device.run(program(device, *buffers, grid=grid, fidelity=fidelity), check="strict")
        return buffers[-1].numpy()
    finally:
        for buffer in buffers:
            buffer.free()


def program(
    device: Device,
    left: Buffer,
    right: Buffer,
    out: Buffer,
    *,
    grid: Iterable[int] | None = None,
    fidelity: str = "HiFi4",
    kernels: Path = KERNELS,
) -> Program:
    """The first core of each row multicasts blocks of `left` along it, and that of each column blocks of `right`."""
    most = tiles.checked_shape(device.grid if grid is None else grid)
    if len(most) != 2:
        raise InputError(f"grid is the number of cores along x and along y, not {grid!r}")
    (_, m, k), (_, _, n) = tiles.tile_counts(left.shape), tiles.tile_counts(right.shape)
    across, down = _Axis.of(n, most[0]), _Axis.of(m, most[1])
    tile, sums = FORMATS["bfloat16"].tile_bytes, FORMATS["float32"].tile_bytes
    in_l1 = (buffer.address for buffer in device._live() if buffer.memory == "l1")
    room = (
        min(in_l1, default=device._grid.chip.l1_size)
        - MEMORY_MAP.first_free
        - down.block * across.block * (tile + sums)
    )
    steps = ceil_div(k, min(max(room // (2 * (down.block + across.block) * tile), 1), _DEEPEST_STEP))
    depth = ceil_div(k, steps)
    built = Program([(x, y) for y in range(down.cores) for x in range(across.cores)])
    built.circular_buffer(_LEFT, pages=2 * down.block * depth)
    built.circular_buffer(_RIGHT, pages=2 * depth * across.block)
    built.circular_buffer(_OUT, pages=down.block * across.block)
    built.circular_buffer(_PARTIAL, pages=down.block * across.block, format="float32")
    width = min(across.block, _FP32_DST_TILES)
    shape = {"height": down.block, "width": across.block, "depth": depth, "piece_width": width}
    sizes = {"m": m, "n": n, "k": k, "steps": steps, "rounds_down": down.rounds, "rounds_across": across.rounds}
    sizes |= {"cores_down": down.cores, "cores_across": across.cores}

    physical = functools.cache(device.physical)

    def line(core: Coordinates, first: Coordinates, second: Coordinates, last: Coordinates) -> dict[str, int]:
        """A core's place, and the physical coordinates of its line's sender and of the first and last receivers."""
        return dict(
            zip(_LINE_ARGUMENTS, (*core, *physical(first), *physical(min(second, last)), *physical(last)), strict=True)
        )

    def options(**tensors: Buffer) -> dict[str, Any]:
        semaphores = {"ready": built.semaphore(0), "arrived": built.semaphore(0)}
        return {"compile_args": shape, "common_args": sizes, "bindings": tensors | semaphores}

    built.reader(
        kernels / "matmul_reader.cpp",
        args=lambda core: line(core, (0, core[1]), (1, core[1]), (across.cores - 1, core[1])),
        **options(left=left),
    )
    built.writer(
        kernels / "matmul_writer.cpp",
        args=lambda core: line(core, (core[0], 0), (core[0], 1), (core[0], down.cores - 1)),
        **options(right=right, out=out),
    )
    built.compute(
        kernels / "matmul_compute.cpp",
        compile_args=shape,
        common_args=sizes,
        fidelity=fidelity,
        fp32_dest=True,
        unpack_to_dest=[_PARTIAL],
    )
    return built
