"""A project in CANN's kernel-launch layout: its run.sh, ascendc.cmake, a library of kernels and a loaded binary."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from chipless.ascend.host import toolkit

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("cmake", "make", "g++"))), reason="needs CMake and GCC")

FILES = {
    "run.sh": """set -e
source "$ASCEND_INSTALL_PATH/bin/setenv.bash"
cmake -B build -DSOC_VERSION=Ascend910B1 -DCMAKE_INSTALL_PREFIX=out "-DCANN=$ASCEND_TOOLKIT_HOME"
cmake --build build && cmake --install build
""",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(layout CXX)
add_subdirectory(kernels)
add_executable(demo main.cpp)
target_compile_options(demo PRIVATE -g -Wall -Werror)
target_link_libraries(demo PRIVATE host_intf_pub kernels ascendcl)
""",
    "kernels/CMakeLists.txt": """include(${CANN}/compiler/tikcpp/ascendc_kernel_cmake/ascendc.cmake)
ascendc_library(kernels STATIC fill.cpp)
ascendc_compile_definitions(kernels PRIVATE $<$<BOOL:0>:ABSENT> -DTENS=3 ONES=4)
ascendc_compile_options(kernels PRIVATE -DHUNDREDS=2 -forward-options-to-host-compiler -DON_HOST)
ascendc_include_directories(kernels PRIVATE "my headers")
ascendc_fatbin_library(loaded add.cpp)
""",
    "kernels/my headers/value.h": "constexpr int VALUE = 100 * HUNDREDS + 10 * TENS + ONES;\n",
    "kernels/fill.cpp": """#include "value.h"
extern "C" __global__ __aicore__ void fill(__gm__ int* x) { x[0] = VALUE; }
uint32_t with_a_status(int* x) { return fill<<<1, nullptr, nullptr>>>(x); }
""",
    "kernels/add.cpp": """
extern "C" __global__ __aicore__ void add(__gm__ int* x, int times, __gm__ int* terms) { x[0] += times * terms[1]; }
""",
    "main.cpp": r"""
#include <cstdio>
#include <string>
#include "aclrtlaunch_fill.h"
static_assert(ON_HOST);

int main(int, char** argv) {
    const std::string mistake = argv[1];
    int *x, *terms, times = 2, result;
    aclrtStream stream;
    aclrtBinHandle binary;
    aclrtFuncHandle add;
    aclrtArgsHandle list;
    aclrtParamHandle first, second, third;
    aclrtCreateStream(&stream);
    aclrtMalloc((void**)&x, sizeof *x, ACL_MEM_MALLOC_HUGE_FIRST);
    ACLRT_LAUNCH_KERNEL(fill)(1, stream, x);
    aclrtBinaryLoadFromFile("out/fatbin/loaded/loaded.o", nullptr, &binary);
    aclrtBinaryGetFunction(binary, "add", &add), aclrtKernelArgsInit(add, &list);
    aclrtKernelArgsAppend(list, &x, sizeof x, &first);
    aclrtKernelArgsAppend(list, &times, mistake == "small" ? 2 : sizeof times, &second);
    if (mistake != "few") aclrtKernelArgsAppendPlaceHolder(list, &third);
    if (mistake == "many") aclrtKernelArgsAppend(list, &x, sizeof x, &first);
    if (mistake != "few") aclrtKernelArgsGetPlaceHolderBuffer(list, third, 8, (void**)&terms), terms[1] = 1000;
    if (mistake != "open") aclrtKernelArgsFinalize(list);
    if (aclrtLaunchKernelWithConfig(add, 1, stream, nullptr, list, nullptr)) return 3;
    times = 5, terms[1] = 10000, aclrtKernelArgsParaUpdate(list, second, &times, sizeof times);
    aclrtLaunchKernelWithConfig(add, 1, stream, nullptr, list, nullptr);
    aclrtDestroyStreamForce(stream);
    if (mistake != "force") aclrtResetDeviceForce(0);
    aclrtMemcpy(&result, sizeof result, x, sizeof result, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%d on %s", result, aclrtGetSocName());
}
""",
}


def under_run(folder, *command):
    command = [Path(sys.executable).with_name("chipless"), "run", *command]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600, check=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a project")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    built = under_run(folder, "--", "bash", "run.sh")
    assert built.returncode == 0, built.stdout + built.stderr
    return folder


def test_the_kernels_get_their_flags_and_each_launch_the_latest_arguments(folder):
    done = under_run(folder, "--chip", "910B2", "--", "build/demo", "none")
    assert (done.returncode, done.stdout) == (0, f"{234 + 2 * 1000 + 5 * 10000} on Ascend910B2"), done.stderr
    assert (folder / "out/include/kernels/aclrtlaunch_fill.h").is_file()


@pytest.mark.parametrize(
    ("mistake", "rule", "told"),
    [
        ("small", "bad-call", "smaller than the kernel's parameter"),
        ("few", "bad-call", "fewer arguments"),
        ("many", "bad-call", "more arguments"),
        ("open", "bad-call", "lacks aclrtKernelArgsFinalize"),
        ("force", "host-race", "main.cpp:31"),
    ],
)
def test_a_wrong_list_of_arguments_is_named_and_a_forced_destruction_does_not_wait(folder, mistake, rule, told):
    done = subprocess.run(["build/demo", mistake], cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    assert re.findall(r"error\[ascend/(.*?)\]", done.stderr) == [rule] and told in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("setting", "told"), [("SOC_VERSION=Ascend310P3", "Ascend310P3 is not modelled"), ("RUN_MODE=cpu", "RUN_MODE=npu")]
)
def test_what_is_not_modelled_is_refused_by_name(setting, told):
    script = toolkit.folder() / "tools/tikcpp/ascendc_kernel_cmake/ascendc.cmake"
    done = subprocess.run(["cmake", f"-D{setting}", "-P", script], capture_output=True, text=True, check=False)
    assert done.returncode and told in " ".join(done.stderr.split())


def test_tiling_code_that_another_compiler_builds_is_told_which_to_use():
    command = ["g++", "-I", toolkit.folder() / "host_include", "-E", "-x", "c++", "-"]
    done = subprocess.run(command, input='#include "tiling/tiling_api.h"', capture_output=True, text=True, check=False)
    assert done.returncode and "CXX=bisheng" in done.stderr
