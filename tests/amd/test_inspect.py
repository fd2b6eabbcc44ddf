"""`chipless amd inspect`."""

import re
import subprocess
import sys

import pytest
from amd import containers

from chipless.amd.binary.build import code_object
from chipless.amd.binary.files import read
from chipless.amd.chips import CHIPS
from chipless.cli.main import main

SOURCE = """\
__constant__ float bias[2] = {BIAS, 2};
__device__ __attribute__((noinline)) int helper(int x) { return x * FACTOR; }
__global__ void saxpy(const float* x, float* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i] + OFFSET;
}
__global__ void NAME(int* out) { *out = helper(*out) + bias[*out]; }
"""


@pytest.fixture(scope="module")
def built(saved):
    defaults = {"BIAS": 1, "FACTOR": 77, "OFFSET": 1, "NAME": "other"}
    return lambda chip="gfx942", **defines: code_object(saved(SOURCE), chip, defines=defaults | defines)


@pytest.fixture
def inspect(capsys):
    """What the command prints, with single spaces."""

    def run(*arguments, status=0):
        assert main(["amd", "inspect", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return re.sub(" +", " ", printed.err if status else printed.out)

    return run


def patched(path, folder, address, contents):
    """A copy of the file, with other bytes at an address in its image."""
    binary = read(path)
    original = binary.image[address : address + 64]
    assert binary.file.count(original) == 1
    (folder / "patched").write_bytes(binary.file.replace(original, contents + original[len(contents) :]))
    return folder / "patched"


@pytest.mark.parametrize("chip", CHIPS)
def test_one_file_shows_arguments_every_descriptor_field_and_the_code(built, inspect, chip):
    shown = inspect(built(chip), "--kernel", "saxpy")
    assert f"{chip}, waves of {CHIPS[chip].lanes} lanes, 2 kernels" in shown
    assert "kernel saxpy(float const*, float*, float, int)" in shown
    assert "16 4 by_value float32 a\n" in shown
    assert "24 4 hidden_block_count_x\n" in shown
    for field, value in read(built(chip)).kernels["_Z5saxpyPKfPffi"].descriptor.items():
        assert re.search(rf" {field} {value} .*\w+ \w+.*\.\n", shown), field
    assert "FLOAT_DENORM_MODE_32 3 (keep denormals)" in shown
    assert "; kernel.cpp:5\n" in shown
    target = re.search(r"s_cbranch_execz \d+ ; to (0x\w+)", shown)[1]
    assert f"> {target} s_endpgm" in shown
    assert "kernel other" not in shown and "helper" not in shown


def test_without_a_kernel_it_shows_functions_and_variables_too(built, inspect):
    shown = inspect(built())
    assert "kernel saxpy(" in shown and "kernel other(int*)" in shown
    assert re.search(r"variable bias, 8 bytes at 0x\w+, constant", shown)
    assert "s_setpc_b64 s[30:31]" in shown.partition("function helper")[2]


def test_a_file_does_not_differ_from_itself(built, inspect):
    assert inspect(built(), built()).endswith("\nkernel saxpy: no differences\n\nkernel other: no differences\n")


def test_a_changed_instruction_is_the_only_difference(built, inspect):
    shown = inspect(built(), built(OFFSET=4))
    (removed,), (added,) = (re.findall(rf"(?m)^ \{sign}(\w.*)", shown) for sign in "-+")
    assert added == removed.replace("1.0", "4.0") != removed
    assert "descriptor" not in shown
    assert "kernel other: no differences" in shown


def test_differences_outside_the_kernels_are_shown(built, inspect):
    shown = inspect(built(), built(BIAS=3, FACTOR=78, NAME="renamed"))
    assert "kernel other is only in A\nkernel renamed is only in B" in shown
    assert "variable bias: its contents differ" in shown
    assert re.search(r"(?s)function helper\n.* -\w+ [^\n]*0x4d.* \+\w+ [^\n]*0x4e", shown)


def test_a_changed_descriptor_is_explained(built, inspect, tmp_path):
    kernel = read(built()).kernels["_Z5saxpyPKfPffi"]
    rsrc3 = (3 | 1 << 20).to_bytes(4, "little")
    start = read(built()).image[kernel.descriptor_address :][:44]
    changed = patched(built(), tmp_path, kernel.descriptor_address, start + rsrc3)
    shown = inspect(built(), changed)
    assert re.search(r"ACCUM_OFFSET \d \(.*\) 3 \(v0\.\.v15 are ordinary VGPRs\) Where a0 lies", shown)
    assert "reserved bits none 372" in shown
    assert "USER_SGPR_COUNT" not in shown and "instructions" not in shown
    assert "reserved bits that are set, and must not be: 372" in inspect(changed)


def test_the_two_chips_of_one_bundle_can_be_compared(built, inspect, tmp_path):
    fat = tmp_path / "fat"
    fat.write_bytes(containers.bundle({chip: built(chip).read_bytes() for chip in CHIPS}))
    assert "Choose one with chip= or --chip" in inspect(fat, status=2)
    shown = inspect(fat, fat, "--chip", "gfx1250", "--chip", "gfx942", "--kernel", "saxpy")
    assert "ENABLE_WAVEFRONT_SIZE32 1 0 " in shown
    assert ".wavefront_size 32 64\n" in shown
    assert "global_store_b32 1 -\n global_store_dword - 1\n" in shown


def test_an_unknown_instruction_is_marked_and_the_rest_is_shown(built, inspect, tmp_path):
    entry = read(built()).kernels["_Z5saxpyPKfPffi"].entry
    shown = inspect(patched(built(), tmp_path, entry, b"\xff" * 8), "--kernel", "saxpy")
    assert f"{entry:#x} .long 0xffffffff ; not a known gfx942 instruction" in shown
    assert "s_endpgm" in shown


def test_names_from_the_file_cannot_act_on_the_terminal(built, inspect, tmp_path):
    (tmp_path / "odd").write_bytes(built().read_bytes().replace(b"saxpy", b"\x1b[2J\n"))
    for shown in (inspect(tmp_path / "odd"), inspect(built(), tmp_path / "odd")):
        assert "kernel \\x1b[2J\\n" in shown
        assert "\x1b" not in shown


def test_bad_input_exits_2_with_a_reason(built, inspect, tmp_path):
    (tmp_path / "cut").write_bytes(built().read_bytes()[:500])
    assert "cut is truncated" in inspect(tmp_path / "cut", status=2)
    assert "The code object has: saxpy, other" in inspect(built(), "--kernel", "axpy", status=2)
    assert "not for gfx1250" in inspect(built(), "--chip", "gfx1250", status=2)
    assert "at most once for each file" in inspect(built(), "--chip", "gfx942", "--chip", "gfx942", status=2)


def test_the_command_line_starts_without_loading_the_target():
    code = "import sys, chipless.cli.commands; print(*sys.modules)"
    assert "chipless.amd" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
