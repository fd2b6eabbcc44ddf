"""`chipless run --fix` and `--advise` on whole programs: their kernels, and their host code."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import chipless
from chipless.amd.host.hip import advice as hip
from chipless.amd.host.triton import advice as triton
from chipless.cli.main import main
from chipless.report import patches
from chipless.rknpu.host.cures import JobWaits, sync_before
from chipless.runtime.host_lines import HostCall
from chipless.tensix.host.metalium import reads
from chipless.toolchain.lines import Line
from chipless.verify import sandbox
from chipless.verify.drafts import Draft

ACL = """#include <stdio.h>
#include "acl/acl.h"
#define CHECK(call) if (call) return 9

__global__ __aicore__ void twice(__gm__ float* x) {
    __ubuf__ float* tile = (__ubuf__ float*)0;
    copy_gm_to_ubuf(tile, x, 0, 1, 8, 0, 0);
    vadd(tile, tile, tile, 1, 1, 1, 1, 8, 8, 8);
    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);
    copy_ubuf_to_gm(x, tile, 0, 1, 8, 0, 0);
    pipe_barrier(PIPE_ALL);
}

int main() {
    float *x, host[64] = {21};
    aclrtStream queue;
    CHECK(aclrtCreateStream(&queue));
    CHECK(aclrtMalloc((void**)&x, sizeof host, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(x, sizeof host, host, sizeof host, ACL_MEMCPY_HOST_TO_DEVICE));
    twice<<<1, nullptr, queue>>>(x);
    CHECK(aclrtMemcpy(host, sizeof host, x, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST));
    FILE* log = fopen("log", "a");
    return !log || fprintf(log, "%g\\n", host[0]) < 0;
}
"""
TRITON = """import torch, triton
import triton.language as language
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@triton.jit
def keep(place, values):
    language.store(place, values)

@triton.jit
def reverse(x_ptr, scratch_ptr, SPARE: language.constexpr):
    at = language.arange(0, 256)
    keep(scratch_ptr + at, language.load(x_ptr + at))
    if SPARE:
        language.debug_barrier()
        language.debug_barrier()  # Again.
    language.store(x_ptr + at, language.load(scratch_ptr + 255 - at))

@gluon.jit
def swap(x_ptr, scratch_ptr):
    at = gl.arange(0, 256, gl.BlockedLayout([1], [64], [4], [0]))
    gl.store(scratch_ptr + at, gl.load(x_ptr + at))
    gl.store(x_ptr + at, gl.load(scratch_ptr + 255 - at))

y = torch.arange(256, device="cuda")
swap[(1,)](y, torch.empty_like(y))
for spare in (False, True):
    x = torch.arange(256, device="cuda")
    reverse[(1,)](x, torch.empty_like(x), spare)
print("right" * (x.tolist() == list(range(255, -1, -1))))
"""


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_a_sandbox(tmp_path):
    def run(script):
        words = [sys.executable, "-I", "-S", sandbox.__file__, tmp_path / "project", "--", "/bin/sh", "-c", script]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    if (tried := run("true")).returncode == sandbox.UNAVAILABLE:
        pytest.skip(tried.stderr)
    return run


def run(*arguments):
    status = main(["run", "--report", "report.json", *map(str, arguments)])
    return status, chipless.Report.load("report.json")


def added(report):
    return [line[1:].strip() for line in report.patch.splitlines() if line.startswith("+ ")]


def test_what_a_command_does_in_the_sandbox_is_thrown_away(tmp_path, in_a_sandbox):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/kept").write_text("old\n")
    ran = in_a_sandbox("echo new >> project/kept; cat project/kept; rm project/kept; touch outside; cat /proc/net/dev")
    assert ran.stdout.startswith("old\nnew\n") and "Read-only" in ran.stderr and "eth" not in ran.stdout
    assert (tmp_path / "project/kept").read_text() == "old\n" and not (tmp_path / "outside").exists()


def test_one_patch_cures_an_acl_programs_kernel_and_its_host(tmp_path, in_a_sandbox):
    (source := tmp_path / "main.cpp").write_text(ACL)
    build = ["ascend", "cc", "-fno-exceptions", "-fno-threadsafe-statics", "main.cpp", "-o", "program"]
    assert main(build) == 0
    program = (tmp_path / "program").read_bytes()
    status, report = run("--fix", "fix.patch", "--", "./program")
    assert (status, [each.proven for each in report.findings]) == (1, [True, True])
    assert added(report)[2:] == ["CHECK(aclrtSynchronizeStream(queue));"]
    assert (source.read_text(), (tmp_path / "program").read_bytes()) == (ACL, program)
    assert len((tmp_path / "log").read_text().split()) == 1, "only the first run leaves anything"

    subprocess.run(["git", "apply", "fix.patch"], check=True)
    assert main(build) == 0
    status, report = run("--advise", "--", "./program")
    assert (status, report.findings, (tmp_path / "log").read_text().split()[1]) == (0, [], "42")
    assert [each.locations[0].source for each in report.advice] == ["pipe_barrier(PIPE_ALL);"]

    source.write_text(f"// Changed since the build.\n{source.read_text()}")
    assert run("--advise", "--", "./program")[1].advice == []


def test_a_function_in_another_file_of_a_relocatable_build_is_cured(tmp_path):
    head, _, rest = ACL.partition("__global__ ")
    function, _, host = rest.replace("twice(", "doubled(").partition("int main")
    (tmp_path / "doubled.cpp").write_text(function)
    kernel = f"{function.partition(' {')[0]};\n__global__ __aicore__ void twice(__gm__ float* x) {{ doubled(x); }}\n"
    host = host.replace("(x);\n", "(x), aclrtSynchronizeStream(queue);\n")
    (tmp_path / "main.cpp").write_text(f"{head}{kernel}int main{host}")
    flags = ["-dc", "-xasc", "-fno-exceptions", "-fno-threadsafe-statics"]
    assert main(["ascend", "cc", *flags, "main.cpp", "doubled.cpp", "-o", "program"]) == 0
    status, report = run("--fix", "fix.patch", "--", "./program")
    assert (status, [each.proven for each in report.findings]) == (1, [True])
    assert "+++ b/doubled.cpp" in report.patch and added(report)[1] == "wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);"


def test_a_job_of_the_rk3588_gets_a_wait_for_its_fence(tmp_path, in_a_sandbox):
    if not shutil.which("g++"):
        pytest.skip("the command builds the program with g++")
    shutil.copy(Path(__file__).parents[1] / "rknpu/client.cpp", tmp_path)
    (tmp_path / "main.cpp").write_text('#include "client.cpp"\nint main() { return add_vectors("async: no wait"); }')
    status, report = run("--fix", "fix.patch", "--", "sh", "-c", "g++ -g -w main.cpp && ./a.out")
    assert (status, [(each.rule, each.proven) for each in report.findings]) == (1, [("rknpu/host-race", True)])
    assert added(report) == ["poll(&done, 1, -1);"]


def test_triton_and_gluon_kernels_get_their_barriers_and_lose_a_spare_one(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    (tmp_path / "script.py").write_text(TRITON)
    status, report = run("--chip", "gfx942", "--fix", "fix.patch", "--advise", "--", sys.executable, "script.py")
    assert (status, [each.proven for each in report.findings]) == (1, [True, True])
    assert "\n+    language.debug_barrier()\n     language.store(x_ptr" in report.patch
    assert "\n+    gl.barrier()\n     gl.store(x_ptr" in report.patch and len(added(report)) == 2
    assert [each.locations[0].line for each in report.advice] == [15]
    assert "right" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("name", "text", "cures"),
    [
        (
            "a.hip",
            "void f() {\nk<<<dim3(1, 2), 64, 0, s[0]>>>(x);\nhipEventRecord(done, s[0]);\n"
            "+hipStreamWaitEvent(other, done, 0);\nhipMemcpyAsync(h, x, size(x, 4), kind, other);\n}\n",
            lambda at: hip.WAITS.between(at(2), at(4), by_host=False, recorded=at(3)),
        ),
        (
            "a.hip",
            "void f() {\nTRY(hipMalloc(&x, 4));\nk<<<1, 64>>>(x);\n+TRY(hipDeviceSynchronize());\n"
            "for (int i : all)\n  sum += x[i];\n}\n",
            lambda at: hip.WAITS.between(at(3), at(5), by_host=True, recorded=None),
        ),
        (
            "a.py",
            "é = 'é'  # é\nwith torch.cuda.stream(side):\n  k[1,](x)\n+torch.cuda.current_stream().wait_stream(side)\n"
            "if a:\n  pass\nelif b:\n  y = x + 1\n",
            lambda at: triton.WAITS.between(at(3), at(7), by_host=False, recorded=None),
        ),
        (
            "a.cpp",
            "void f() {\ndistributed::EnqueueReadMeshBuffer(queue, v, b, false);\n+Finish(queue);\nuse(v[0]);\n}\n",
            lambda at: reads.WAITS.between(at(2), at(3), by_host=True, recorded=None),
        ),
        (
            "a.c",
            "void f() {\nrknn_set_io_mem(c, in[0], &a);\n+rknn_mem_sync(c, in[0], RKNN_MEMORY_SYNC_TO_DEVICE);\n"
            "rknn_run(c, 0);\n}\n",
            lambda at: sync_before(at(3), "TO"),
        ),
        (
            "a.py",
            "sync(data, TO_DEVICE)  # Filled.\nsubmit()\n+sync(data, FROM_DEVICE)\nprint(data[0])\n",
            lambda at: sync_before(at(3), "FROM"),
        ),
        (
            "a.py",
            "sync(a, TO_DEVICE)\nsync(out, TO_DEVICE)\nsubmit()\n+sync(out, FROM_DEVICE)\nprint(data[0])\n",
            lambda at: sync_before(at(4), "FROM"),
        ),
        (
            "a.c",
            "void f() {\njob.flags = RKNPU_JOB_NONBLOCK | RKNPU_JOB_FENCE_OUT;\nioctl(fd, SUBMIT, &job);\n"
            "+struct pollfd fence = {job.fence_fd, POLLIN, 0};\n+poll(&fence, 1, -1);\nuse(out[0]);\n}\n",
            lambda at: JobWaits().between(at(3), at(4), by_host=True, recorded=None),
        ),
        (
            "a.py",
            "import os, select\njob.flags |= FENCE_OUT\nsubmit(job)\n+select.select([job.fence_fd], [], [])\nout[0]\n",
            lambda at: JobWaits().between(at(3), at(4), by_host=True, recorded=None),
        ),
        (
            "a.c",
            "void f() {\nrknn_run(ctx, &extend);\n+rknn_wait(ctx, &extend);\nuse(out[0]);\n}\n",
            lambda at: JobWaits().between(at(2), at(3), by_host=True, recorded=None),
        ),
        (
            "a.c",
            "void f() {\njob.out_bo_handles = (uintptr_t)&out.handle;\ndrmIoctl(fd, DRM_IOCTL_ROCKET_SUBMIT, &all);\n"
            "+struct drm_rocket_prep_bo prep = {.handle = out.handle, .timeout_ns = INT64_MAX};\n"
            "+drmIoctl(fd, DRM_IOCTL_ROCKET_PREP_BO, &prep);\nuse(sums[0]);\n}\n",
            lambda at: JobWaits().between(at(3), at(4), by_host=True, recorded=None),
        ),
    ],
)
def test_the_first_wait_that_is_tried_has_the_programs_own_names(tmp_path, name, text, cures):
    (path := tmp_path / name).write_text("".join(line for line in patches.lines_of(text) if line[0] != "+"))
    drafts = (Draft().cured(cure) for cure in cures(lambda line: HostCall("call", python=(Line(Path(path), line),))))
    assert next(draft for each in drafts for draft in each).texts[path] == text.replace("\n+", "\n")


def test_a_job_with_no_fence_is_made_to_block(tmp_path):
    (path := tmp_path / "a.c").write_text(text := "void f() {\nsubmit(RKNPU_JOB_PC | RKNPU_JOB_NONBLOCK);\nuse();\n}\n")
    calls = (HostCall("call", python=(Line(path, line),)) for line in (2, 3))
    drafts = [
        draft for cure in JobWaits().between(*calls, by_host=True, recorded=None) for draft in Draft().cured(cure)
    ]
    assert [each.texts[path] for each in drafts] == [text.replace(" | RKNPU_JOB_NONBLOCK", "")]
