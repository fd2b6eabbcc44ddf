"""The host side of each Tensix example. `kernel` gives the path of a kernel from its file name."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chipless import tensix
from chipless.tensix import block_matmul

Kernels = Callable[[str], Path]
TILE = 32


class Example(NamedTuple):
    device: tensix.Device
    program: tensix.Program
    out: tensix.Buffer
    expected: np.ndarray


def numbers(*shape: int) -> np.ndarray:
    """Small whole numbers, which bfloat16 holds exactly."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


def add_writer(program: tensix.Program, kernel: Kernels, results: int, out: tensix.Buffer, noc: int = 1) -> None:
    """Each core writes an equal share of `out`, in the order of the program's cores."""
    share = out.pages // len(program.cores)
    program.writer(
        kernel("writer.cpp"),
        args=lambda core: [program.cores.index(core) * share, share],
        bindings={"results": results, "out": out},
        noc=noc,
    )


def loopback(kernel: Kernels, cores: int = 1) -> Example:
    device, x = tensix.Device("wormhole"), numbers(8 * TILE, TILE)
    source, out = device.to_tiles(x), device.empty_tiles(x.shape)
    program, share = tensix.Program([(0, y) for y in range(cores)]), source.pages // cores
    program.circular_buffer(0, pages=1)
    program.reader(
        kernel("loopback.cpp"), args=lambda core: [core[1] * share, share], bindings={"in": source, "out": out}
    )
    return Example(device, program, out, x)


def loopback_on_four_cores(kernel: Kernels) -> Example:
    return loopback(kernel, cores=4)


def stream(kernel: Kernels) -> Example:
    """A reader and a writer, with a circular buffer of two pages between them."""
    device, x = tensix.Device("wormhole"), numbers(8 * TILE, TILE)
    source, out = device.to_tiles(x), device.empty_tiles(x.shape)
    program = tensix.Program()
    program.circular_buffer(0, pages=2)
    program.reader(kernel("reader.cpp"), args=[source.pages], bindings={"a": source})
    add_writer(program, kernel, 0, out)
    return Example(device, program, out, x)


def relay(kernel: Kernels) -> Example:
    device, x = tensix.Device("wormhole"), numbers(TILE, TILE)
    source, out = device.to_tiles(x), device.empty_tiles(x.shape)
    sender, receiver = (2, 2), (3, 2)
    program = tensix.Program([sender, receiver])
    program.circular_buffer(0, pages=1)
    program.reader(
        kernel("relay.cpp"),
        args=lambda core: [core == sender, device.physical(receiver)],
        bindings={"in": source, "out": out, "arrived": program.semaphore(0)},
    )
    return Example(device, program, out, x)


def multicast(kernel: Kernels) -> Example:
    """Row 2 is harvested, so the logical rows 0 to 3 are the physical rows 1, 3, 4 and 5."""
    device, x = tensix.Device("grayskull", harvested_rows=[2, 10]), numbers(TILE, TILE)
    source, out = device.to_tiles(x), device.empty_tiles((4 * TILE, TILE))
    program = tensix.Program([(0, y) for y in range(4)])
    program.circular_buffer(0, pages=1)
    (column, top), (_, bottom) = device.physical((0, 1)), device.physical((0, 3))
    program.reader(
        kernel("multicast.cpp"),
        args=lambda core: [core == (0, 0), 3, column, top, bottom],
        bindings={"in": source, "arrived": program.semaphore(0)},
        noc=1,
    )
    add_writer(program, kernel, 0, out, noc=0)
    return Example(device, program, out, np.tile(x, (4, 1)))


def taking_turns(
    device: tensix.Device, kernel: Kernels, grid: tuple[int, int], **inputs: tensix.Buffer
) -> tensix.Program:
    program = tensix.Program([(x, y) for y in range(grid[1]) for x in range(grid[0])])
    for index, pages in enumerate((1, 2, 1)):
        program.circular_buffer(index, pages)
    places = [device.physical(core) for core in program.cores]
    program.reader(
        kernel("all_to_all.cpp"),
        args=lambda core: [program.cores.index(core), *places],
        compile_args=grid,
        defines={"TWO_INPUTS": 1} if "a" in inputs else {},
        bindings=inputs | {"ready": program.semaphore(0), "arrived": program.semaphore(0)},
    )
    return program


def all_to_all(kernel: Kernels) -> Example:
    device, x = tensix.Device("wormhole"), numbers(6 * TILE, TILE)
    out = device.empty_tiles((6 * len(x), TILE))
    program = taking_turns(device, kernel, (3, 2), b=device.to_tiles(x))
    add_writer(program, kernel, 1, out)
    return Example(device, program, out, np.tile(x, (6, 1)))


def single_tile_matmul(kernel: Kernels) -> Example:
    device, a, b = tensix.Device("wormhole"), numbers(TILE, TILE), numbers(TILE, TILE)[::-1]
    out, program = device.empty_tiles((TILE, TILE)), tensix.Program()
    for index in (0, 1, 16):
        program.circular_buffer(index, pages=1)
    inputs = {"a": device.to_tiles(a), "b": device.to_tiles(b)}
    program.reader(kernel("reader.cpp"), args=[1], bindings=inputs, defines={"TWO_INPUTS": 1})
    program.compute(kernel("tile_matmul.cpp"), args=[1])
    add_writer(program, kernel, 16, out)
    return Example(device, program, out, a @ b)


def grid_matmul(kernel: Kernels) -> Example:
    """Each of 64 cores keeps one tile of `a`, hears every tile of `b`, and so makes one row of tiles."""
    device = tensix.Device("wormhole", harvested_rows=[10, 11])
    cores = len(device.cores)
    a, b = numbers(cores * TILE, TILE), numbers(TILE, cores * TILE)
    out = device.empty_tiles((cores * TILE, cores * TILE))
    program = taking_turns(device, kernel, device.grid, a=device.to_tiles(a), b=device.to_tiles(b))
    program.circular_buffer(16, pages=2)
    program.compute(kernel("tile_matmul.cpp"), args=[cores])
    add_writer(program, kernel, 16, out)
    return Example(device, program, out, a @ b)


def block_matmul_of_any_shape(kernel: Kernels) -> Example:
    """The program behind tensix.matmul, whose kernels come with chipless."""
    device, a, b = tensix.Device("blackhole"), numbers(200, 170), numbers(170, 333)
    out = device.empty_tiles((200, 333))
    return Example(device, block_matmul.program(device, device.to_tiles(a), device.to_tiles(b), out), out, a @ b)


def convolution(kernel: Kernels) -> Example:
    height, width, groups = 8, 16, 2
    device, image, weights = tensix.Device("wormhole"), numbers(height, width, TILE), numbers(3, 3, TILE, TILE)
    out, program = device.empty_tiles((height * width, TILE)), tensix.Program([(0, 0), (1, 0)])
    for index, pages in {0: 9, 1: 9, 16: 2, 24: 9}.items():
        program.circular_buffer(index, pages)
    program.reader(
        kernel("convolution_reader.cpp"),
        args=lambda core: [core[0] * groups, groups],
        compile_args=[height, width],
        bindings={"image": device.to_pages(image, "bfloat16"), "weights": device.to_tiles(weights)},
    )
    program.compute(kernel("convolution.cpp"), args=[groups], fp32_dest=True)
    add_writer(program, kernel, 16, out)
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(image, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    return Example(device, program, out, np.einsum("yxcij,ijco->yxo", patches, weights).reshape(-1, TILE))


def softmax(kernel: Kernels) -> Example:
    device, x = tensix.Device("wormhole"), numbers(4 * TILE, TILE)
    out, program = device.empty_tiles(x.shape), tensix.Program()
    for index in (0, 1, 16, 24):
        program.circular_buffer(index, pages=2)
    program.circular_buffer(25, pages=1, format="float32")
    inputs = {"a": device.to_tiles(x), "b": device.to_tiles(np.ones_like(x))}
    program.reader(kernel("reader.cpp"), args=[out.pages], bindings=inputs, defines={"TWO_INPUTS": 1})
    program.compute(kernel("softmax.cpp"), args=[out.pages])
    add_writer(program, kernel, 16, out)
    return Example(device, program, out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True))


EXAMPLES = {
    example.__name__: example
    for example in (
        *(loopback, loopback_on_four_cores, stream, relay, multicast, all_to_all, single_tile_matmul, grid_matmul),
        *(block_matmul_of_any_shape, convolution, softmax),
    )
}
