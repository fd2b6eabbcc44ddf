"""`chipless demo`. Each demo imports its own target, so that the other commands start without loading one."""

import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from chipless.cli.output import print_report
from chipless.machine.integers import ceil_div
from chipless.machine.layouts import Array
from chipless.report import Report


class _Demo(NamedTuple):
    title: str
    kernels: Path
    """A folder, of which `run` and `run_broken` are given the original and an edited copy."""
    run: Callable[[Path], tuple[Array, Report]]
    expected: Array
    tolerance: float
    bug: str
    file: str
    deleted: str
    """The bug is made by deleting the lines of `file` that hold this."""
    run_broken: Callable[[Path], tuple[Array, Report]]


def demo(target: Literal["ascend", "tensix", "amd", "rknpu"] = "ascend", /) -> int:
    """Run a real kernel against its reference, then break it and watch the bug being found.

    Args:
        target: The chip family.
    """
    if target == "rknpu":
        return _rknpu()
    shown = {"ascend": _ascend, "tensix": _tensix, "amd": _amd}[target]()
    print(f"1. {shown.title}\n   Building and running it, with every check on...", flush=True)
    started = time.perf_counter()
    result, report = shown.run(shown.kernels)
    seconds = time.perf_counter() - started
    error = np.abs(result - shown.expected).max() / np.abs(shown.expected).max()
    print(f"   Largest error against the NumPy reference: {error:.1e} of the largest value ({seconds:.1f} s)\n")
    print_report(report)

    print(f"\n2. The same kernel with its {shown.bug} deleted\n", flush=True)
    lines = (shown.kernels / shown.file).read_text().split("\n")
    with tempfile.TemporaryDirectory() as folder:
        for source in shown.kernels.glob("*.cpp"):
            shutil.copyfile(source, Path(folder, source.name))
        Path(folder, shown.file).write_text("\n".join("" if shown.deleted in line else line for line in lines))
        _, broken = shown.run_broken(Path(folder))
    return _verdict(error <= shown.tolerance and not report.findings, broken)


def _verdict(correct: bool, broken: Report) -> int:
    print_report(broken)
    for finding in broken.findings[:1]:
        print(f"\nFor the rule and its evidence, run: chipless explain {finding.rule}")
    return 0 if correct and not broken.ok else 1


def _rknpu() -> int:
    """A command stream has no source to edit, so its bug is made in a register."""
    from chipless import rknpu

    q, k, v = np.random.default_rng(0).standard_normal((3, 256, 64)).astype(np.float16)
    chain = rknpu.attention(q, k, v)
    print(f"1. Attention on a modelled RK3588 NPU, in one submit: {len(q)} queries and keys, head size {q.shape[1]}")
    print("".join(f"   {line}\n" for line in str(chain.stream).split("\n") if line.startswith("task")), end="")
    report = chain.submit(check=False)
    terms = np.exp(q.astype(np.float64) @ k.T.astype(np.float64) / np.sqrt(q.shape[1]))
    error = np.abs(chain.output - terms / terms.sum(1, keepdims=True) @ v).max()
    print(f"   Largest error against the NumPy reference: {error:.1e}\n")
    print_report(report)

    print("\n2. The same chain, with the output sizes of fp32 left in its first task. A board says only errno 110\n")
    chain.tasks[0] = chain.tasks[0].replace(SIZE_E_0=3, SIZE_E_1=3, SIZE_E_2=3)
    return _verdict(error <= 1e-2 and not report.findings, chain.submit(check=False))


def _ascend() -> _Demo:
    from chipless.svdquant import ascend_model, reference
    from chipless.svdquant.operands import random_operands

    m, n, k, rank, source = 256, 256, 1024, 32, ascend_model.SOURCE
    operands, main_branch = random_operands(m, n, k, rank), replace(random_operands(m, n, k, rank=0), bias=None)
    return _Demo(
        title=f"SVDQuant's W4A4 GEMM on a modelled Ascend 910B3: M={m}, N={n}, K={k}, rank {rank}",
        kernels=source.parent,
        run=lambda folder: ascend_model.launch(operands, folder / source.name, check=False),
        expected=reference.gemm(operands).astype(np.float32),
        tolerance=2e-3,
        bug="V->MTE2 flag",
        file=source.name,
        deleted="(PIPE_V, PIPE_MTE2,",
        run_broken=lambda folder: ascend_model.launch(main_branch, folder / source.name, check=False),
    )


def _tensix() -> _Demo:
    from chipless.tensix import Device, block_matmul

    m, n, k, random = 250, 500, 300, np.random.default_rng(0)
    a, b = random.standard_normal((m, k)), random.standard_normal((k, n))

    def run(folder: Path) -> tuple[Array, Report]:
        device = Device("wormhole")
        out = device.empty_tiles((m, n))
        program = block_matmul.program(device, device.to_tiles(a), device.to_tiles(b), out, kernels=folder)
        report = device.run(program, check=False)
        return out.numpy(), report

    return _Demo(
        title=f"A 2-D multicast matmul on 64 cores of a modelled Wormhole: M={m}, N={n}, K={k}",
        kernels=block_matmul.KERNELS,
        run=run,
        expected=a @ b,
        tolerance=1e-2,
        bug="read barrier",
        file="matmul_line.h",
        deleted="noc.async_read_barrier();",
        run_broken=run,
    )


def _amd() -> _Demo:
    from chipless import amd, empty

    m, n, k, random = 60, 70, 100, np.random.default_rng(0)
    a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    file, tile = "matmul.hip", 16

    def launch(code: amd.CodeObject) -> tuple[Array, Report]:
        c, grid = empty((m, n), np.float32), (ceil_div(n, tile), ceil_div(m, tile))
        return c, code.launch("matmul", a, b, c, m, n, k, grid=grid, block=(tile, tile), check=False)

    def run_on_both(folder: Path) -> tuple[Array, Report]:
        original = amd.compile(folder / file, "gfx1250")
        (c, report), (other_c, other_report) = launch(original), launch(amd.transpile(original, "gfx942"))
        return np.stack([c, other_c]), Report(findings=report.findings + other_report.findings)

    return _Demo(
        title=f"A tiled HIP matmul on a modelled gfx1250, and its binary transpiled to gfx942: M={m}, N={n}, K={k}",
        kernels=Path(amd.__file__).with_name("kernels"),
        run=run_on_both,
        expected=a.astype(np.float64) @ b,
        tolerance=1e-5,
        bug="second __syncthreads()",
        file=file,
        deleted="// Every wave has read the tiles.",
        run_broken=lambda folder: launch(amd.compile(folder / file, "gfx1250")),
    )
