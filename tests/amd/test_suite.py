"""Every kernel of the suite four ways: NumPy, gfx1250, native gfx942, and gfx1250 transpiled to gfx942."""

import functools

import numpy as np
import pytest
from amd import random_kernels, random_protocols
from amd.suite import CASES, random_seeds

from chipless import amd

# LLVM 22's StructurizeCFG pass breaks these for both chips. Its output fails on the host too, where its input passes.
MISCOMPILED = {137}


def level(seed):
    return 0 if seed % 8 == 4 else 1 + seed % 3


@functools.cache
def transpiled(path):
    return amd.transpile(amd.load(path))


@pytest.mark.parametrize(
    ("case", "opt"), [pytest.param(c, opt, id=f"{c.name}-O{opt}") for c in CASES for opt in c.opts]
)
def test_a_compiled_kernel_matches_numpy_in_all_three_forms(case, opt):
    original = case.code("gfx1250", opt)
    forms = (
        (amd.load(original), "gfx1250"),
        (amd.load(case.code("gfx942", opt)), "gfx942"),
        (transpiled(original), "gfx1250"),
    )
    for code, geometry in forms:
        arguments = case.arguments()
        assert code.launch(case.kernel, *arguments, **case.launch(geometry)).findings == []
        case.check(arguments)


@pytest.mark.parametrize("seed", random_seeds(9))
def test_a_random_kernel_matches_the_host_in_all_three_forms(tmp_path, request, seed):
    request.applymarker(pytest.mark.xfail(seed in MISCOMPILED, reason="the compiler's bug", strict=True))
    source, expected = tmp_path / "random.hip", random_kernels.on_host(seed)
    source.write_text(random_kernels.program(seed))
    original, native = (amd.compile(source, chip, opt=level(seed)) for chip in ("gfx1250", "gfx942"))
    for code in (original, native, amd.transpile(original)):
        arrays = random_kernels.inputs(seed)
        code.launch(
            random_kernels.KERNEL, *arrays, grid=random_kernels.GRID, block=random_kernels.BLOCK, check="strict"
        )
        for array, wanted in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(array, wanted)


@pytest.mark.parametrize("seed", random_seeds(18))
def test_a_random_protocol_of_lanes_and_waves_matches_numpy_and_still_does_once_transpiled(tmp_path, seed):
    program, source = random_protocols.program(seed), tmp_path / "random.hip"
    source.write_text(program.source)
    original = amd.compile(source, "gfx1250", opt=level(seed))
    for code in (original, amd.transpile(original)):
        arguments = [each.copy() for each in program.arguments]
        report = code.launch(random_protocols.KERNEL, *arguments, grid=program.grid, block=program.block, check=False)
        for argument, wanted in zip(arguments, program.expected, strict=True):
            np.testing.assert_array_equal(argument, wanted, code.chip)
        assert {each.rule for each in report.findings} <= {"amd/skipped-barrier"}, (
            code.chip
        )  # A barrier may stand under a condition.
