"""chipless ascend cc. These programs do without libc++, which would take a minute to build."""

import re
import subprocess
from unittest import mock

import pytest

from chipless import InputError
from chipless.ascend.host.cc import bundles
from chipless.ascend.host.cc.bundles import Bundle
from chipless.ascend.host.library import TOOLKIT
from chipless.cli.main import main

KERNELS = """
#include "acl/acl.h"
struct Step { int count; float factor; };
int host_only();
uint32_t get_block_idx();
static int started = host_only();

template <class T> __global__ __aicore__ void scale(__gm__ T* x, Step step, bool ordered) {
    __ubuf__ T* tile = (__ubuf__ T*)0;
    x += get_block_idx() * step.count;
    copy_gm_to_ubuf(tile, x, 0, 1, step.count * sizeof(T) / 32, 0, 0);
    if (ordered) pipe_barrier(PIPE_ALL);
    vmuls(tile, tile, T(step.factor), 1, 1, 1, 8, 8);
    pipe_barrier(PIPE_ALL);
    copy_ubuf_to_gm(x, tile, 0, 1, step.count * sizeof(T) / 32, 0, 0);
}

extern "C" __global__ __aicore__ void put(__gm__ float* x, float value, Step step) { x[step.count] = value + OFFSET; }

struct Where { __gm__ float* x; };
__global__ __aicore__ void idle(Where) {}

void scale_all(float* x, bool ordered, aclrtStream stream) {
    if (ordered) idle<<<1, nullptr, stream>>>(Where{x});
    float* kept = Where{x}.x;
    x = Where{kept}.x;
    scale<<<2, nullptr, stream>>>(x, Step{64, 3}, ordered);
}
"""
HOST = """
#include <stdio.h>
#include <string.h>
#include "aclrtlaunch_put.h"
#include "runtime/rt_ffts.h"
#include "tiling/platform/platform_ascendc.h"
void scale_all(float*, bool, aclrtStream);
int host_only() { return 1; }

int main(int, char** words) {
    const auto asked = [&](const char* word) { return !strcmp(words[1], word); };
    if (asked("platform")) {
        const auto* chip = platform_ascendc::PlatformAscendCManager::GetInstance();
        uint64_t accumulator, address;
        chip->GetCoreMemSize(platform_ascendc::CoreMemType::L0_C, accumulator);
        uint32_t size;
        void* area = nullptr;
        if (aclrtGetHardwareSyncAddr(&area) || rtGetC2cCtrlAddr(&address, &size)) return 3;
        const bool same = area && area == (void*)address;
        printf("%u %u %lu %d\\n", chip->GetCoreNumAic(), chip->GetCoreNumAiv(), accumulator, same);
        return 0;
    }
    float values[128], *first, *x;
    for (int i = 0; i < 128; ++i) values[i] = i;
    aclrtStream stream;
    aclrtCreateStream(&stream);
    if (aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE)) return 5;
    aclrtMalloc((void**)&first, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&x, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(first, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    if (!asked("unwritten")) aclrtMemcpy(x, sizeof values, first, sizeof values, ACL_MEMCPY_DEVICE_TO_DEVICE);
    if (asked("freed")) aclrtFree(x);
    aclrtEvent start, end;
    aclrtCreateEvent(&start), aclrtCreateEvent(&end);
    if (asked("events")) aclrtRecordEvent(start, stream);
    for (int pass = 0; pass < 2; ++pass) scale_all(x, !asked("race"), stream);
    aclrtRecordEvent(end, stream);
    struct { int count; float factor; } step = {asked("overrun") ? 136 : asked("padding") ? 135 : 1, 0};
    ACLRT_LAUNCH_KERNEL(put)(1, stream, x, 7, &step);
    aclrtSynchronizeStream(stream);
    if (asked("events") || asked("unrecorded")) {
        float milliseconds = 0;
        if (aclrtEventElapsedTime(&milliseconds, start, end)) return 4;
        return !printf("%f", milliseconds * float(__bf16(1000.0 + milliseconds)));
    }
    aclrtMemcpy(values, sizeof values, x, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%g %g %g\\n", values[1], values[2], values[127]);
    return asked("own status") ? 9 : 0;
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "kernels.cpp").write_text(KERNELS)
    (folder / "main.cpp").write_text(HOST)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        flags = "--cce-aicore-arch=dav-c220-vec -mllvm -cce-aicore-addr-transform -O2 -MD --launch-headers=stubs"
        flags += " -fno-exceptions -fno-threadsafe-statics"
        assert main(["ascend", "cc", *flags.split(), "-DOFFSET=100", "-c", "kernels.cpp"]) == 0
        assert (
            main(
                ["ascend", "cc", "-I", "stubs", f"-I{TOOLKIT}", "main.cpp", "kernels.o", "-lascendcl", "-o", "program"]
            )
            == 0
        )
    return folder


def run(folder, word):
    return subprocess.run([folder / "program", word], capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize(("word", "status", "second"), [("padding", 0, 9), ("own status", 9, 107)])
def test_a_clean_program_computes_and_keeps_its_own_status(folder, word, status, second):
    done = run(folder, word)
    assert (done.returncode, done.stdout, done.stderr) == (status, f"{second} 18 1143\n", "")


@pytest.mark.parametrize(
    ("word", "told"),
    [
        ("race", ["error[ascend/pipe-race]", "launch 1, scale [T = float]", "kernels.cpp:13"]),
        ("overrun", ["error[ascend/gm-out-of-bounds]", "x has 544 bytes"]),
        ("unwritten", ["error[ascend/uninitialized-output]"]),
        ("freed", ["uses x, which has been freed", "error[ascend/use-after-free]: aclrtMemcpy uses"]),
    ],
)
def test_a_finding_goes_to_standard_error_and_sets_the_status(folder, word, told):
    done = run(folder, word)
    assert done.returncode == 1 and all(text in done.stderr for text in told), done.stderr
    assert done.stderr.count(", scale [") <= 1


def test_host_code_can_ask_about_the_chip(folder):
    done = run(folder, "platform")
    assert (done.returncode, done.stdout, done.stderr) == (0, f"20 40 {128 * 1024} 1\n", "")


def test_each_launch_prints_its_estimate_when_asked(folder, monkeypatch):
    monkeypatch.setenv("CHIPLESS_TIMING", "1")
    done = run(folder, "padding")
    launches = re.findall(r"^chipless: (\w+).* on (\d) blocks?: estimated time: [\d.]+ ", done.stderr, re.MULTILINE)
    assert launches == [("idle", "1"), ("scale", "2")] * 2 + [("put", "1")], done.stderr
    assert (done.returncode, done.stdout) == (0, "9 18 1143\n")


def test_the_time_between_two_events_is_the_estimate_of_the_launches_between_them(folder, monkeypatch):
    between = float(run(folder, "events").stdout)
    monkeypatch.setenv("CHIPLESS_TIMING", "1")
    *estimates, _ = map(float, re.findall(r"estimated time: ([\d.]+) us", run(folder, "padding").stderr))
    assert between == pytest.approx(sum(estimates), abs=0.03) and between > 0
    refused = run(folder, "unrecorded")
    assert refused.returncode and "an event has not been recorded" in refused.stderr


def test_a_build_system_is_told_what_the_object_depends_on(folder):
    target, _, names = (folder / "kernels.d").read_text().partition(": ")
    assert target == "kernels.o" and str(folder / "kernels.cpp") in names.split()


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("", "no input files"),
        ("absent.cpp", "there is no file at 'absent.cpp'"),
        ("main.cpp -o", "-o needs a value"),
        ("main.cpp -o main.cpp", "would replace an input"),
        ("main.cpp --npu-arch=dav-3510", "dav-2201"),
        ("main.cpp --cce-pto-auto-enable", "is not modelled"),
        ("main.cpp --cce-auto-sync=no", "'off'"),
        ("main.cpp --timeout=soon", "takes seconds"),
        ("kernels.d", "cannot tell the language"),
        ("-c main.cpp", "'aclrtlaunch_put.h' file not found"),
    ],
)
def test_bad_input_is_named(folder, monkeypatch, capsys, arguments, told):
    monkeypatch.chdir(folder)
    assert main(["ascend", "cc", *arguments.split()]) == 2
    assert told in capsys.readouterr().err


def test_kernels_that_another_release_compiled_are_refused(folder):
    built = (folder / "kernels.o").read_bytes()
    assert [bundle.kernels for bundle in Bundle.within(built)]
    with mock.patch.object(bundles, "_CALLS_VERSION", b""), pytest.raises(InputError, match="Compile them again"):
        next(Bundle.within(built))
