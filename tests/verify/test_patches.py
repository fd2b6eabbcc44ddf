"""fix=True gives a patch that git applies, after which the kernel is clean and matches NumPy."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import main as tensix_examples
import numpy as np
import pytest
import run as ascend_examples
from bugs import Bug

import chipless
from chipless import amd, ascend, tensix
from chipless.cli.main import main
from chipless.report import sarif
from chipless.report.page import layout

EXAMPLES = Path(__file__).parents[2] / "examples"
REDUCTION = """
extern "C" __global__ void total(const int* x, int* out) {
    __shared__ int sums[256];
    const int t = threadIdx.x;
    sums[t] = x[t];
    __syncthreads();  // filled
    for (int half = 128; half; half /= 2) {
        if (t < half) sums[t] += sums[t + half];
        __syncthreads();  // step
    }
    if (t == 0) LAST;
}
"""
SCAN = """
extern "C" __global__ void scan(const int* x, int* out, int width) {
    __shared__ int sums[256];
    const int t = threadIdx.x;
    sums[t] = x[t];
    __syncthreads();  // filled
    for (int step = 1; step < width; step *= 2) {
        const int earlier = t >= step ? sums[t - step] : 0;
        __syncthreads();
        sums[t] += earlier;
        __syncthreads();
    }
    out[t] = sums[255 - t];
}
"""


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def apply(report):
    assert report.findings
    assert all(finding.proven for finding in report.findings)
    subprocess.run(["git", "apply"], input=report.patch.encode(), check=True)


def without(text, word):
    return "".join(line for line in text.splitlines(True) if word not in line)


def on_ascend(name, folder, **options):
    launch = ascend_examples.EXAMPLES[name](False)
    kernel = ascend.load(folder / launch.source, defines={"FIXED": options.pop("fixed", False)})
    report = kernel.launch(*launch.arguments, blocks=launch.blocks, check=False, **options)
    return report, np.array_equal(launch.out, launch.expected)


@pytest.mark.parametrize("name", ["missing_flag", "ring_reuse", "early_free", "inherited_mask", "unset_mask"])
def test_an_ascend_example_is_cured(tmp_path, name):
    shutil.copytree(EXAMPLES / "ascend", tmp_path, dirs_exist_ok=True)
    apply(on_ascend(name, tmp_path, fix=True)[0])
    report, is_right = on_ascend(name, tmp_path)
    assert (report.findings, is_right) == ([], True)


@pytest.mark.parametrize("line", [7, 9, 11, 12, 14, 17])
def test_any_one_flag_of_a_loop_is_put_back(tmp_path, line):
    lines = (EXAMPLES / "ascend/unbalanced_flag.cpp").read_text().splitlines(True)
    assert "_flag(" in lines.pop(line - 1)
    (tmp_path / "unbalanced_flag.cpp").write_text("".join(lines))
    apply(on_ascend("unbalanced_flag", tmp_path, fixed=True, fix=True)[0])
    report, is_right = on_ascend("unbalanced_flag", tmp_path, fixed=True)
    assert (report.findings, is_right) == ([], True)


def test_a_wait_is_put_back_where_the_flag_was_first_set_twice(tmp_path):
    pair = "set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);\nwait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);\n"
    text = f'extern "C" __global__ __aicore__ void k() {{\n{pair}pipe_barrier(PIPE_V);\n{pair * 2}}}\n'
    (source := tmp_path / "k.cpp").write_text(text.replace(pair.splitlines(True)[1], "", 1))
    apply(ascend.load(source).launch(check=False, fix=True))
    assert source.read_text() == text


@pytest.mark.parametrize(
    "name", ["used_before_barrier", "flag_before_data", "no_reserve", "no_push", "stale_pack_format"]
)
def test_a_tensix_example_is_cured(tmp_path, name):
    example = tensix_examples.prepare(name, tmp_path)
    apply(example.device.run(example.program, check=False, fix=True))
    assert example.device.run(example.program).findings == []
    chipless.assert_close(example.out.numpy(), example.expected, tolerance=0.02)


@pytest.mark.parametrize(
    ("example", "wait"),
    [
        ("relay", "noc_semaphore_wait(reinterpret_cast<volatile uint32_t*>(arrived), 1);"),
        ("all_to_all", "ready.wait(CORES - 1);"),
    ],
)
def test_a_wait_for_a_semaphore_is_put_back(tmp_path, monkeypatch, example, wait):
    monkeypatch.setitem(tensix_examples.BUGS, "bug", Bug(example, f"{example}.cpp", wait, ""))
    example = tensix_examples.prepare("bug", tmp_path)
    report = example.device.run(example.program, check=False, fix=True)
    assert wait[-12:] in report.patch
    apply(report)
    assert example.device.run(example.program).findings == []
    chipless.assert_close(example.out.numpy(), example.expected, tolerance=0.02)


@pytest.mark.parametrize("call", ["ffts_cross_core_sync", "wait_flag_dev"])
def test_either_half_of_a_signal_between_cores_is_put_back(tmp_path, call):
    shutil.copytree(EXAMPLES / "ascend", tmp_path, dirs_exist_ok=True)
    (tmp_path / "handoff.cpp").write_text(without((tmp_path / "handoff.cpp").read_text(), call))
    apply(on_ascend("host_reads_handoff", tmp_path, fixed=True, fix=True)[0])
    report, is_right = on_ascend("host_reads_handoff", tmp_path, fixed=True)
    assert (report.findings, is_right) == ([], True)


@pytest.mark.parametrize("call", ["tile_regs_release();", "tile_regs_commit();"])
def test_a_step_that_the_first_of_two_sections_lacks_goes_back_into_that_one(tmp_path, call):
    """At the kernel's end it would even out the counts too, and the second tile would be a copy of the first."""
    steps = "tile_regs_acquire();|copy_tile(0, N, 0);|tile_regs_commit();|cb_reserve_back(16, 1);|tile_regs_wait();|"
    steps += "pack_tile(0, 16);|tile_regs_release();|cb_push_back(16, 1);|"
    body = "compute_kernel_hw_startup(0, 0, 16), copy_init(0), cb_wait_front(0, 2);|"
    body += steps.replace("N", "0") + steps.replace("N", "1")
    text = '#include "api/compute/tile_move_copy.h"\nvoid kernel_main() {\n' + body.replace("|", "\n") + "}\n"
    (source := tmp_path / "compute.cpp").write_text(text.replace(f"{call}\n", "", 1))
    (reader := tmp_path / "reader.cpp").write_text("""#include "api/dataflow/dataflow_api.h"
        void kernel_main() {
            cb_reserve_back(0, 2);
            for (int n : {0, 1}) noc_async_read_page(n, TensorAccessor(tensor::x), get_write_ptr(0) + 2048 * n);
            noc_async_read_barrier(), cb_push_back(0, 2), cb_wait_front(16, 2);
            for (int n : {0, 1}) noc_async_write_page(n, TensorAccessor(tensor::out), get_read_ptr(16) + 2048 * n);
            noc_async_write_barrier();
        }""")
    device, program, x = tensix.Device(), tensix.Program(), np.arange(64 * 32).reshape(64, 32) % 199
    program.circular_buffer(0, 2), program.circular_buffer(16, 2), program.compute(source)
    program.reader(reader, bindings={"x": device.to_tiles(x), "out": (out := device.empty_tiles(x.shape))})
    apply(device.run(program, check=False, fix=True))
    assert device.run(program).findings == [] and np.array_equal(out.numpy(), x)


def test_a_missing_wait_for_pages_that_shows_as_a_race_is_cured(tmp_path):
    def launch(**options):
        device, program = tensix.Device(), tensix.Program()
        x, out = np.arange(32 * 32).reshape(32, 32) % 100, device.empty_tiles((32, 32))
        program.circular_buffer(0, 1)
        program.reader(tmp_path / "in.cpp", bindings={"x": device.to_tiles(x)})
        program.writer(tmp_path / "out.cpp", bindings={"out": out})
        return device.run(program, check=False, **options), np.array_equal(out.numpy(), x)

    for name, body in {
        "in": "cb_reserve_back(0, 1);\nnoc_async_read_page(0, TensorAccessor(tensor::x), get_write_ptr(0));\n"
        "noc_async_read_barrier();\ncb_push_back(0, 1);",
        "out": "noc_async_write_page(0, TensorAccessor(tensor::out), get_read_ptr(0));\n"
        "noc_async_write_barrier();\ncb_pop_front(0, 1);",
    }.items():
        (tmp_path / f"{name}.cpp").write_text(
            f'#include "api/dataflow/dataflow_api.h"\nvoid kernel_main() {{\n{body}\n}}\n'
        )
    report, _ = launch(fix=True)
    assert [each.rule for each in report.findings] == ["tensix/race"]
    apply(report)
    report, is_right = launch()
    assert (report.findings, is_right) == ([], True)


def total(source, last="*out = sums[0]", **options):
    x, out = np.arange(256, dtype=np.int32), np.zeros(1, np.int32)
    code = amd.compile(source, "gfx942", defines={"LAST": last})
    return code.launch("total", x, out, grid=1, block=256, check=False, **options), out[0] == x.sum()


@pytest.mark.parametrize("barrier", ["filled", "step"])
def test_a_hip_barrier_is_put_back_outside_the_condition(tmp_path, barrier):
    (source := tmp_path / "total.hip").write_text(text := without(REDUCTION, barrier))
    report, _ = total(source, fix=True)
    assert source.read_text() == text
    assert report.patch.count("\n+ ") == 1
    apply(report)
    report, is_right = total(source)
    assert (report.findings, is_right) == ([], True)


def test_a_barrier_goes_before_a_loop_that_holds_only_one_of_the_accesses(tmp_path):
    (source := tmp_path / "scan.hip").write_text(without(SCAN, "filled"))
    x, out = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    apply(amd.compile(source, "gfx942").launch("scan", x, out, 256, grid=1, block=256, check=False, fix=True))
    for width, expected in ((256, x.cumsum()), (1, x)):
        amd.compile(source, "gfx942").launch("scan", x, out, width, grid=1, block=256)
        assert np.array_equal(out, expected[::-1])


@pytest.mark.parametrize(
    "body",
    [
        "if (blockIdx.x == 0) {\nsums[t] = x[t];\nout[t] = sums[127 - t];\n}",
        "sums[t] = 0;\n__syncthreads();\nsums[127 - t] += x[t] - 1;\nsums[t] += x[1];\n"
        "__syncthreads();\nout[t] = sums[t];",
        "if (t == 0) {\nsums[0] = x[127];\n}\nout[t] = out[t] * x[0] + sums[0] - t;",
    ],
    ids=["in a condition that all threads meet", "as a lost update", "after a store that the compiler has moved"],
)
def test_a_missing_barrier_is_put_back(tmp_path, body):
    head = 'extern "C" __global__ void k(const int* x, int* out) {\n__shared__ int sums[128];\nint t = threadIdx.x;'
    (source := tmp_path / "k.hip").write_text(f"{head}\n{body}\n}}\n")
    x, out = np.arange(128, dtype=np.int32), np.zeros(128, np.int32)
    apply(amd.compile(source, "gfx942").launch("k", x, out, grid=1, block=128, check=False, fix=True))
    amd.compile(source, "gfx942").launch("k", x, out, grid=1, block=128, check="strict")
    assert np.array_equal(out, x[::-1])


@pytest.mark.parametrize("call", ["EnQue", "FreeTensor"])
def test_a_tensor_is_handed_back_to_its_queue(tmp_path, call):
    shutil.copytree(EXAMPLES / "ascend", tmp_path, dirs_exist_ok=True)
    lines = (source := tmp_path / "early_free.cpp").read_text().splitlines(True)
    lines.remove([line for line in lines if f".{call}(" in line][-1])
    source.write_text("".join(lines))
    apply(on_ascend("early_free", tmp_path, fixed=True, fix=True)[0])
    report, is_right = on_ascend("early_free", tmp_path, fixed=True)
    assert (report.findings, is_right) == ([], True)


def test_a_fault_that_no_order_cures_gets_no_patch_and_says_so(tmp_path):
    (source := tmp_path / "total.hip").write_text(REDUCTION.replace("if (t == 0) LAST", "*out += sums[0]"))
    report, _ = total(source, fix=True)
    assert (report.patch, [each.proven for each in report.findings]) == ("", [False])
    assert "No edit was proven" in str(report)


def test_the_patch_is_in_every_form_of_the_report(tmp_path):
    (source := tmp_path / "total.hip").write_text(text := without(REDUCTION, "filled"))
    report, _ = total(source, fix=True)
    report.save(tmp_path / "report.json")
    loaded = chipless.Report.load(tmp_path / "report.json")
    assert (loaded.patch, loaded.findings) == (report.patch, report.findings)
    assert all("+" in each and "__syncthreads();" in each for each in (str(loaded), layout.render(loaded, "title")))
    (result,) = json.loads(sarif.render(loaded, tmp_path / "report.sarif"))["runs"][0]["results"]
    (replacement,) = result["fixes"][0]["artifactChanges"][0]["replacements"]
    lines, region = text.splitlines(True), replacement["deletedRegion"]
    lines[region["startLine"] - 1 : region["endLine"] - 1] = [replacement["insertedContent"]["text"]]
    apply(report)
    assert "".join(lines) == source.read_text()


def test_chipless_run_writes_the_patch_and_keeps_the_advice_that_holds_for_every_launch(tmp_path, capfd):
    (tmp_path / "racy.hip").write_text(without(REDUCTION, "filled"))
    (tmp_path / "spare.hip").write_text(REDUCTION.replace("if (t == 0) LAST;", "LAST;\n    __syncthreads();"))
    (tmp_path / "script.py").write_text("""
import numpy as np
from chipless import amd
for name, last in ("racy", "*out = sums[0]"), ("spare", "out[t] = t"), ("spare", "out[t] = sums[0]"):
    code = amd.compile(f"{name}.hip", "gfx942", defines={"LAST": last})
    code.launch("total", np.ones(256, np.int32), np.ones(256, np.int32), grid=1, block=256, check=False)
""")
    options = "--fix", "fix.patch", "--advise", "--report", "report.json"
    assert main(["run", *options, "--", sys.executable, "script.py"]) == 1
    assert "fix.patch cures 1 of 1 finding" in capfd.readouterr().err
    report = chipless.Report.load("report.json")
    assert [(each.locations[0].short, each.rule) for each in report.advice] == [("spare.hip:12", "amd/spare-sync")]
    subprocess.run(["git", "apply", "fix.patch"], check=True)
    assert total(tmp_path / "racy.hip")[0].findings == []
    assert main(["run", "--fix", "racy.hip", "--", "true"]) == 2
    assert "is no patch" in capfd.readouterr().err


@pytest.mark.parametrize("flags", [[], ["-fgpu-rdc", "src/other.hip"]])
def test_a_hip_program_is_built_again_with_its_variables_as_they_were(tmp_path, capfd, flags):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/total.h").write_text(without(REDUCTION, "step"))
    (tmp_path / "src/other.hip").write_text("__device__ int unused = 1;")
    (tmp_path / "src/main.hip").write_text("""
#include <hip/hip_runtime.h>
__device__ int where = 99;
__constant__ int further = 99;
#define LAST out[where + further] = sums[0]
#include "total.h"
int main() {
    int *x, *out, first = 0;
    hipMalloc(&x, 1024), hipMalloc(&out, 4), hipMemset(x, 1, 1024), hipMemcpyToSymbol(where, &first, 4);
    hipMemcpyToSymbol(further, &first, 4);
    for (int turn = 0; turn < 3; ++turn) total<<<1, 256>>>(x, out);
    return hipDeviceSynchronize();
}
""")
    build = ["amd", "cc", *flags, "src/main.hip", "-o", "program"]
    assert main(build) == 0
    (tmp_path / "build").mkdir()
    with contextlib.chdir("build"):
        assert main(["run", "--fix", "fix.patch", "--", "../program"]) == 1
        command = capfd.readouterr().err.partition("Apply it with ")[2].partition("\n")[0]
        subprocess.run([*command.split(), "fix.patch"], check=True)
    assert (main(build), main(["run", "--", "./program"])) == (0, 0)
