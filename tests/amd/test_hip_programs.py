"""HIP programs, built by `chipless amd cc` and run on the stand-in for libamdhip64."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from findings import summary

import chipless
from chipless.amd.binary.build import INCLUDE, clang_for
from chipless.amd.chips import GFX942
from chipless.amd.host.hip import toolkit
from chipless.cli.main import main
from chipless.toolchain import compiler

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="amd cc needs the system's C++ library")

PROGRAMS = Path(__file__).with_name("programs")
MISTAKES = {
    "non-blocking stream": ("host-race", "copy", "fill", "launch"),
    "two streams": ("stream-race", "move", "fill", "launch"),
    "no null stream between": ("stream-race", "move", "fill", "launch"),
    "per-thread stream": ("stream-race", "move", "fill", "launch"),
    "memset does not wait": ("stream-race", "fill", "launch", "clear"),
    "early load": ("host-race", "load", "download"),
    "managed": ("host-race", "load", "fill", "launch"),
    "variable": ("host-race", "copy", "count", "launch"),
    "early free": ("use-after-free", "free", "fill", "launch"),
    "stale pointer": ("use-after-free", "fill", "free", "launch"),
    "double free": ("double-free", "again", "free"),
    "short kernel": ("unwritten-output", "copy"),
    "overrun": ("out-of-bounds", "fill", "launch"),
    "host pointer": ("out-of-bounds", "fill", "launch"),
    "swapped copy": ("copy-direction", "copy"),
    "long copy": ("host-out-of-bounds", "long"),
    "short variable": ("bad-call", "long"),
    "large block": ("bad-call", "launch"),
    "destroyed stream": ("bad-call", "destroyed"),
    "not cooperative": ("crash", "meet", "launch"),
    "no dependency": ("stream-race", "move", "fill", "launch"),
    "no wait in a capture": ("stream-race", "move", "fill", "launch"),
    "unjoined capture": ("bad-call", "end"),
    "unmodelled": ("unsupported", "call"),
}
MODULE = """
__device__ int factor;
extern "C" __global__ void scale(int* x, int by) { x[__builtin_amdgcn_workitem_id_x()] *= by * factor; }
"""


def cc(*arguments):
    assert main(["amd", "cc", "--rocm-path=none", *map(str, arguments)]) == 0


@pytest.fixture
def run(tmp_path, capfd):
    def run_(*arguments):
        status = main(["run", "--report", str(report := tmp_path / "report.json"), *map(str, arguments)])
        return status, chipless.Report.load(report), capfd.readouterr()

    return run_


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    cc(PROGRAMS / "streams.hip", "-O1", "-o", path := tmp_path_factory.mktemp("hip") / "streams")
    return path


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    """For gfx1250, with its module."""
    (source := tmp_path_factory.mktemp("hip") / "module.hip").write_text(MODULE)
    cc("--genco", "--offload-arch=gfx90a,gfx1250", source, "-o", module := source.with_suffix(".co"))
    cc(PROGRAMS / "features.hip", "-O1", "--offload-arch", "gfx1250", "-o", program := source.with_name("features"))
    return program, module


@pytest.mark.parametrize("scenario", MISTAKES)
def test_each_mistake_of_the_host_is_named_with_its_lines(run, streams, scenario):
    status, report, _ = run("--", streams, scenario)
    assert summary(report) == [MISTAKES[scenario]]
    assert status == (scenario not in ("short kernel", "swapped copy"))
    assert report.findings[0].fix.startswith("pass device memory for out.") == (scenario == "host pointer")
    assert ("later node" in report.findings[0].fix) == (scenario in ("no dependency", "no wait in a capture"))


def test_the_fixed_twins_have_no_findings(run, streams):
    status, report, _ = run(
        "--", "sh", "-c", " && ".join(shlex.join([str(streams), each, "fixed"]) for each in MISTAKES)
    )
    assert (status, report.findings) == (0, [])


def test_a_program_finds_its_faults_outside_chipless_run_too(streams):
    ended = subprocess.run([streams, "unmodelled"], capture_output=True, text=True, check=False)
    assert ended.returncode == 1 and "chipless does not model hipIpcGetMemHandle" in ended.stderr


@pytest.mark.parametrize(("chip", "lds"), [([], 320), (["--chip", "gfx942"], 64)])
def test_a_program_runs_on_its_own_chip_or_is_transpiled(run, features, chip, lds):
    status, report, printed = run(*chip, "--", *features)
    assert (status, report.findings, printed.out) == (0, [], f"gfx1250, {lds} KB: 32 lanes, 0.5")


def test_hotswap_stands_in_front_of_the_stand_in(run, features):
    hotswap = [Path(sys.executable).with_name("chipless"), "amd", "hotswap", "--"]
    status, report, printed = run("--chip", "gfx942", "--", *hotswap, *features)
    assert (status, report.findings, printed.out) == (0, [], "gfx1250, 64 KB: 32 lanes, 0.5")


def test_code_for_gfx942_is_refused_on_gfx1250(run, streams):
    _, report, _ = run("--chip", "gfx1250", "--", streams, "overrun")
    assert summary(report) == [("bad-call", "launch")] and "built for gfx942" in report.findings[0].message


def test_a_makefile_finds_hipcc_and_links_device_code_across_files(run, tmp_path, monkeypatch):
    if shutil.which("hipcc"):
        pytest.skip("the user's own hipcc comes first")
    monkeypatch.chdir(tmp_path)
    Path("twice.cu").write_text("__device__ int base = 20;\n__device__ int twice(int x) { return 2 * x; }")
    Path("main.cu").write_text("""#include <hip/hip_runtime_api.h>
        extern __device__ int base;
        __device__ int twice(int);
        static __global__ void answer() { printf("%d on %d", twice(base) + 2, __builtin_amdgcn_wavefrontsize()); }
        int main() { answer<<<1, 1>>>(); }""")
    Path(
        "Makefile"
    ).write_text("""main: main.o libtwice.a\n\t@$(HIPCXX) -fgpu-rdc --hip-link $< -L. -ltwice -o $@ && ./$@
libtwice.a: twice.o\n\t@ar rc $@ $<\n%.o: %.cu\n\t@hipcc --rocm-path=none -fgpu-rdc -MMD -std=c++17 -c $< -o $@""")
    status, _, printed = run("--chip", "gfx1250", "--", "make", "-s")
    assert (status, printed.out) == (0, "42 on 32") and "main.cu" in Path("main.d").read_text()


def test_cmake_builds_its_language_hip_for_the_chip_of_the_run(run, tmp_path, monkeypatch):
    if shutil.which("hipcc") or toolkit.USUAL_ROCM.exists() or not shutil.which("cmake"):
        pytest.skip("needs CMake, and the user's own ROCm comes first")
    monkeypatch.chdir(tmp_path)
    Path("CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.21)
        project(lanes LANGUAGES CXX HIP)
        find_package(hip REQUIRED)
        add_library(kernels STATIC count.hip)
        add_executable(main main.cpp)
        target_link_libraries(main PRIVATE kernels hip::host)""")
    Path("count.hip").write_text("""#include <hip/hip_runtime.h>
        __global__ void count() { printf("%d lanes", __builtin_amdgcn_wavefrontsize()); }
        void launch() { count<<<1, 1>>>(); }""")
    Path("main.cpp").write_text("""#include <hip/hip_runtime_api.h>
        void launch();
        int main() { return launch(), hipDeviceSynchronize(); }""")
    status, _, printed = run("--chip", "gfx1250", "--", "sh", "-c", "(cmake -B b && make -C b) >&2 && b/main")
    assert (status, printed.out) == (0, "32 lanes"), printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no input files"),
        (["absent.hip"], "there is no file"),
        (["k.hip", "--offload-arch=gfx90a"], "cannot build for gfx90a"),
        (["k.hip", "-o", "k.hip"], "would replace an input"),
        (["k.hip", "-o"], "-o needs a value"),
        (["@absent"], "cannot read the flags in absent"),
        (["k.hip", "-static"], "-static is not modelled"),
        (["k.hip", "-c"], "(?s)cannot compile k.hip for gfx942.*undeclared identifier 'missing'"),
    ],
)
def test_a_bad_command_says_what_is_wrong(tmp_path, monkeypatch, capfd, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("k.hip").write_text("__global__ void k() { missing(); }")
    assert main(["amd", "cc", *arguments]) == 2
    assert re.search(message, capfd.readouterr().err) and [each.name for each in tmp_path.iterdir()] == ["k.hip"]


def amd_headers():
    return Path(pytest.importorskip("triton").__file__).parent / "backends" / "amd" / "include"


def test_a_users_rocm_lends_its_headers_and_its_device_library_prints(run, tmp_path, capfd):
    """Triton's wheel has AMD's own ockl and ocml. The rest of this ROCm is as little as clang accepts."""
    libraries, clang = tmp_path / "amdgcn" / "bitcode", tmp_path / "llvm" / "lib" / "clang" / "20" / "include"
    shutil.copytree(amd_headers().with_name("lib"), libraries, ignore=shutil.ignore_patterns("*.so"))
    (tmp_path / "include").symlink_to(amd_headers())
    clang.mkdir(parents=True)
    keywords = (f"#define __{name}__ __attribute__(({name}))\n" for name in ("host", "device", "global"))
    (clang / "__clang_hip_runtime_wrapper.h").write_text("".join(keywords))
    (source := tmp_path / "main.hip").write_text("""#include <hip/hip_runtime_api.h>
        extern "C" __device__ int printf(const char*, ...);
        extern "C" __device__ double __ocml_pow_f64(double, double);
        __global__ void show(double x) {
            printf("%d: %s %.3f;", __builtin_amdgcn_workitem_id_x(), LONG, __ocml_pow_f64(x, 0.5));
        }
        int main() { show<<<1, 2>>>(2); }""")
    command = [
        "amd",
        "cc",
        f"--rocm-path={tmp_path}",
        f'-DLONG="{60 * "x"}"',
        "-w",
        str(source),
        "-o",
        f"{tmp_path}/main",
    ]
    assert main(command) == 2 and "lacks a folder amdgcn/bitcode with" in capfd.readouterr().err
    settings = {"ISA_version": "i32 9402", "ABI_version": "i32 600", "wavefrontsize64": "i8 1"}
    settings |= {f"{name}_opt": "i8 0" for name in ("finite_only", "unsafe_math", "daz")}
    ir = "".join(f"@__oclc_{name} = linkonce_odr addrspace(4) constant {value}\n" for name, value in settings.items())
    compiler.run(
        [
            *clang_for(GFX942),
            "-w",
            "-x",
            "ir",
            "-emit-llvm",
            "-c",
            "-Xclang=-disable-llvm-passes",
            "-",
            "-o",
            f"{libraries}/opencl.bc",
        ],
        ir,
    )
    switches = "wavefrontsize64", "finite_only", "unsafe_math", "daz_opt", "correctly_rounded_sqrt"
    for name in ("isa_version_942", "abi_version_600", *(f"{each}_{on}" for each in switches for on in ("on", "off"))):
        (libraries / f"oclc_{name}.bc").symlink_to("opencl.bc")
    assert main(command) == 0
    status, _, printed = run("--", tmp_path / "main")
    assert (status, printed.out) == (0, f"0: {60 * 'x'} 1.414;1: {60 * 'x'} 1.414;")


@pytest.mark.parametrize(("release", "version"), [(5, "hip_4.2"), (6, "hip_6.0"), (7, "hip_7.1")])
def test_a_program_that_was_linked_with_rocm_loads_the_stand_in(run, tmp_path, release, version):
    """The library here only lends its name and versions. ROCm 5's structure has the size of a wave at byte 276."""
    (tmp_path / "versions").write_text(f"{version} {{ hip*; }};")
    names = "hipGetDeviceProperties", "hipGetDevicePropertiesR0600", "hipRuntimeGetVersion"
    library, flags = (
        tmp_path / "library.so",
        f"-Wl,-soname=libamdhip64.so.{release},--version-script={tmp_path}/versions",
    )
    gcc = ["gcc", "-w", "-D__HIP_PLATFORM_AMD__", f"-I{amd_headers()}", "-x", "c", "-", "-x", "none"]
    subprocess.run(
        [*gcc, "-shared", flags, "-o", library], input="".join(f"{n}() {{}}" for n in names), text=True, check=True
    )
    source = """#include <hip/hip_runtime_api.h>
        int main() {
            hipDeviceProp_t now; int before[256], version;
            hipGetDeviceProperties(&now, 0), hipRuntimeGetVersion(&version);
            #undef hipGetDeviceProperties
            hipGetDeviceProperties(before, 0);
            printf("%s %d %d %d", now.gcnArchName, now.warpSize, before[276 / 4], version / 10000000);
        }"""
    subprocess.run([*gcc, library, "-o", tmp_path / "program"], input=source, text=True, check=True)
    status, _, printed = run("--", tmp_path / "program")
    assert (status, printed.out) == (0, f"gfx942:sramecc+:xnack- 64 64 {release}")


def test_our_types_and_constants_are_those_of_amds_headers(tmp_path):
    text = (INCLUDE / "hip" / "parts" / "api_types.h").read_text()
    names = set(re.findall(r"\b(?:hip|HIP_FUNC)\w+(?= =|,(?! \*))", re.sub(r"(?m)^(typedef.*\(|static).*", "", text)))
    names -= {"hipReserved", "hipEventDefault", "hipStream_t", "hipError_t", "hipDeviceProp_t"}
    facts = [*sorted(names), *(f"sizeof({name})" for name in re.findall(r"(?m)^} (\w+);", text))]
    fields = re.search(r"(?s)hipDeviceProp_tR0600 \{(.*?)\}", text)[1]
    facts += [f"offsetof(hipDeviceProp_t, {name})" for name in re.findall(r"(\w+)(?:\[\d+\])?[,;]", fields)]
    source = "#include <hip/hip_runtime_api.h>\n#include <stddef.h>\nlong facts[] = {" + ",".join(facts) + "};"
    gcc = ["gcc", "-w", "-D__HIP_PLATFORM_AMD__", "-x", "c++", "-S", "-", "-o", "-"]
    ours, theirs = (
        re.findall(r"\.[qx]\w+\t(\S+)", subprocess.check_output([*gcc, f"-I{folder}"], input=source, text=True))
        for folder in (INCLUDE, amd_headers())
    )
    assert len(facts) > 350 and dict(zip(facts, ours, strict=True)) == dict(zip(facts, theirs, strict=True))


def test_the_stand_in_has_every_function_of_amds_headers():
    source = "#include <hip/hip_runtime_api.h>"
    gcc = ["gcc", "-D__HIP_PLATFORM_AMD__", f"-I{amd_headers()}", "-x", "c", "-E", "-"]
    declared = set(re.findall(r"hipError_t\s+(hip\w+)\(", subprocess.check_output(gcc, input=source, text=True)))
    exported = subprocess.check_output(["nm", "-D", "--defined-only", toolkit.folder() / toolkit.LIBRARY], text=True)
    assert len(declared) > 400 and declared <= set(exported.split())
