"""C++ host programs, built by `chipless tensix cc`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from chipless.report import InputError
from chipless.tensix.host.metalium import driver

SOURCE = Path(__file__).with_name("host_program.cpp")
TILED = "64 16 32"
"""Where a face's second row, the second face and the second tile start, in a matrix of 64 columns."""


def built(folder, *flags):
    """With the system's compiler, since ours would first spend a minute on its standard library."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    assert driver.build(["--compiler=g++", *flags, str(SOURCE), "-ltt_metal", "-o", str(folder / "program")]) == 0
    return lambda mistake: subprocess.run([folder / "program", mistake], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return built(tmp_path_factory.mktemp("mesh"))


def line_of(label):
    return f"host_program.cpp:{SOURCE.read_text().partition(f'@{label}')[0].count(chr(10)) + 1}"


def test_todays_form_has_translated_cores_and_rounds(program):
    result = program("none")
    assert (result.returncode, result.stdout) == (0, f"right (x=19,y=18) 1.00781 {TILED}\n"), result.stderr
    assert "warning[" not in result.stderr


def test_the_form_of_2024_has_physical_cores_and_truncates(tmp_path):
    result = built(tmp_path, "-DOLD_FORM", "--chip=grayskull", "--harvested-rows=1,10")("none")
    assert (result.returncode, result.stdout) == (0, f"right (x=2,y=2) 1 {TILED}\n"), result.stderr


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ("barrier", ["tensix/read-not-awaited", "noc_async_write(get_write_ptr", line_of("launch")]),
        ("event", ["race]", line_of("upload"), line_of("launch")]),
        ("finish", ["tensix/host-race", line_of("read"), line_of("use")]),
        ("freed", ["tensix/dram-out-of-bounds", line_of("launch")]),
    ],
)
def test_a_mistake_is_found_at_the_hosts_line(program, mistake, expected):
    result = program(mistake)
    assert result.returncode == 1
    assert [text for text in expected if text not in result.stderr] == [], result.stderr


def test_a_read_too_small_to_guard_warns_if_nothing_ever_waits_for_it(program):
    result = program("small")
    assert result.returncode == 0 and "read-never-awaited" in result.stderr and line_of("small") in result.stderr


def test_cmake_finds_the_package_under_a_run(tmp_path):
    if not (shutil.which("cmake") and shutil.which("g++")):
        pytest.skip("needs CMake and GCC")
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
        project(copy CXX)
        find_package(TT-Metalium REQUIRED)
        add_executable(copy "{SOURCE}")
        target_link_libraries(copy PUBLIC TT::Metalium)""")
    script = "(cmake -B b && make -C b) >&2 && b/copy barrier"
    command = [Path(sys.executable).with_name("chipless"), "run", "--", "sh", "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "tensix/read-not-awaited" in result.stderr and line_of("launch") in result.stderr, result.stderr


FOR_A_BUILD_OF_TT_METAL = "-I/absent/tt_metal/api/tt-metalium -L /absent/lib -Werror -stdlib=libc++ -ltt_metal -ltracy"


def test_a_makefiles_flags_for_tt_metal_are_taken_and_a_mistake_is_told_before_any_link(tmp_path, capfd):
    (source := tmp_path / "main.cpp").write_text("""#include "host_api.hpp"
        #if __has_include("/usr/include/zlib.h")
        #include <zlib.h>
        #endif
        int main() { assert(tt::tt_metal::CreateDevice(0)); return misspelt; }""")
    assert driver.build([*FOR_A_BUILD_OF_TT_METAL.split(), str(source), "-o", str(tmp_path / "main")]) == 1
    told = capfd.readouterr().err
    assert "undeclared identifier 'misspelt'" in told and "1 error generated" in told and "first link" not in told


def test_a_library_that_only_tt_metal_needs_is_linked_if_it_is_there(tmp_path):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    (tmp_path / "libnng.so").write_text("INPUT(-lm)")
    (source := tmp_path / "main.cpp").write_text("int main() {}")
    words = ["--compiler=g++", str(source), "-L", str(tmp_path), "-lTracyClient", "-lnng", "-o", str(tmp_path / "main")]
    assert driver.build(words) == 0
    (tmp_path / "libnng.so").write_text("INPUT(-labsent)")
    assert driver.build(words) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to build"),
        (["--chip=quasar", "a.cpp"], "wormhole"),
        (["--chip", "wormhole", "a.cpp"], "equals sign"),
        (["--harvested-rows=6,x", "a.cpp"], "physical rows"),
        (["--compiler=none-such", "a.cpp"], "no compiler named none-such"),
    ],
)
def test_a_bad_command_line_is_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        driver.build(arguments)
