"""`chipless run` on ACL programs and on Python."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from findings import summary

import chipless
from chipless.cli.main import main

SOURCE = Path(__file__).with_name("streams.cpp")
CHIPLESS = [sys.executable, "-c", "import sys; from chipless.cli.main import main; sys.exit(main())"]
WITHOUT_LIBCXX = ["-fno-exceptions", "-fno-threadsafe-statics"]
UNAWAITED = ("host-race", "copy", "fill", "launch")
MISTAKES = {
    "no wait": UNAWAITED,
    "wrong stream": UNAWAITED,
    "another thread waits": UNAWAITED,
    "queried": UNAWAITED,
    "fork": UNAWAITED,
    "default stream": ("stream-race", "move", "fill", "launch"),
    "early event": ("stream-race", "move", "fill", "launch"),
    "two contexts": ("stream-race", "move", "fill", "launch"),
    "pageable": ("stream-race", "pageable", "fill", "launch"),
    "table": ("stream-race", "gather", "follow", "fill", "launch"),
    "early load": ("host-race", "load", "download"),
    "own handler": ("host-race", "load", "download"),
    "early system call": ("host-race", "write", "download"),
    "early store": ("host-race", "store", "upload"),
    "early free": ("use-after-free", "early", "download"),
    "stale pinned": ("use-after-free", "stale", "free"),
    "stale table": ("use-after-free", "gather", "free", "follow"),
    "double free": ("double-free", "again", "free"),
    "short kernel": ("unwritten-output", "copy"),
    "short kernel, copied": ("unwritten-output", "copy"),
    "long copy": ("host-out-of-bounds", "long"),
    "device pointer": ("host-out-of-bounds", "pointer"),
    "destroyed stream": ("bad-call", "destroyed"),
    "wrong free": ("bad-call", "wrong"),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("streams") / "streams"
    assert main(["ascend", "cc", *WITHOUT_LIBCXX, str(SOURCE), "-o", str(path)]) == 0
    return path


def in_turn(program, *scenarios):
    return "--", "sh", "-c", " && ".join(shlex.join([str(program), *words]) for words in scenarios)


@pytest.mark.parametrize("scenario", MISTAKES)
def test_each_mistake_of_the_host_is_named_with_its_lines(run, program, scenario):
    status, report, printed = run("--", program, scenario)
    assert summary(report) == [MISTAKES[scenario]]
    assert status == (not scenario.startswith("short")) and str(report.findings[0]) in printed.err


def test_their_mended_twins_are_silent_and_right(run, program):
    status, report, printed = run("--strict", *in_turn(program, *([name, "mended"] for name in MISTAKES)))
    assert (status, report.findings, printed.out) == (0, [], "7\n" * len(MISTAKES))


def test_a_program_that_runs_alone_finds_the_same(program):
    done = subprocess.run([program, "early load"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "7\n") and done.stderr.startswith("error[ascend/host-race]")


def test_the_processes_of_a_run_share_one_report_with_each_cause_once(run, program):
    status, report, printed = run(*in_turn(program, ["no wait"], ["double free"], ["no wait"]))
    assert [(each.rule, each.count) for each in report.findings] == [("ascend/host-race", 2), ("ascend/double-free", 1)]
    assert status == 1 and printed.err.count("error[") == 2
    assert printed.err.endswith("chipless: 3 launches: 2 errors, 0 warnings\n")


def test_options_choose_what_counts(run, program, tmp_path):
    assert run("--strict", "--", program, "short kernel")[0] == 1
    waivers = tmp_path / "waivers.toml"
    text = '[[waiver]]\nrule = "ascend/host-race"\nat = "{}"\nreason = "connu, déjà"\n'
    for place, status in (("streams.cpp", 0), ("other.cpp", 1)):
        waivers.write_text(text.format(place), encoding="utf-8-sig", newline="\r\n")
        found, report, _ = run("--waivers", waivers, "--", program, "no wait")
        assert (found, [each.waiver for each in report.waived]) == (status, ["connu, déjà"] * (not status))
    assert run("--only", "f?ll", "--", program, "no wait")[0] == 1
    status, _, printed = run("--only", "gather", "--", program, "table")
    assert (status, printed.out) == (0, "7\n") and "2 launches (1 unchecked)" in printed.err
    assert "--only matched no kernel" in run("--only", "fil", "--", program, "no wait")[2].err
    # What stops an unchecked kernel is still told.
    assert summary(run("--only", "fill", "--", program, "stale table")[1]) == [MISTAKES["stale table"]]


def test_an_option_that_had_no_effect_is_told(run, program, tmp_path):
    waivers = tmp_path / "waivers.toml"
    for chip, glob, place, told in (("A3", "f*", "streams.cpp", False), ("wormhole", "fil", "streams.cpp:1", True)):
        waivers.write_text(f'[[waiver]]\nrule = "ascend/host-race"\nat = "{place}"\nreason = "known"')
        said = run("--chip", chip, "--only", "fill", "--only", glob, "--waivers", waivers, "--", program, "no wait")[
            2
        ].err
        assert ("wormhole had no effect. The chips for this program are 910B3, 910B2, A3\n" in said) == told
        assert ("matched no kernel with fil. The kernels were fill\n" in said) == told
        assert ("waiver 1 is for ascend/host-race" in said) == told


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--", "N=1", "true"], "write: env N=1 true"),
        (["--", "make && ./a"], "write: sh -c 'make && ./a'"),
        (["ls", "--color"], "put -- before the program"),
        (["--", sys.executable, "-c", "exit(2)"], "Triton needs --chip"),
    ],
)
def test_a_mistake_in_the_command_is_explained(capfd, words, told):
    assert main(["run", *words]) == 2 and told in capfd.readouterr().err


@pytest.mark.parametrize(("script", "complete"), [("exit 0", True), ("exit 2", False), ("$0 'no wait'; exit 2", True)])
def test_sarif_tells_a_run_that_never_reached_its_kernels_from_a_clean_one(program, tmp_path, script, complete):
    main(["run", "--report", str(report := tmp_path / "r.sarif"), "--", "sh", "-c", script, str(program)])
    assert json.loads(report.read_text())["runs"][0]["invocations"][0]["executionSuccessful"] is complete


@pytest.mark.parametrize(("suffix", "start"), [("html", "<!"), ("sarif", '{\n "$schema"')])
def test_the_suffix_picks_the_report_s_format(program, tmp_path, suffix, start):
    assert main(["run", "--report", str(report := tmp_path / f"r.{suffix}"), "--", str(program), "no wait"]) == 1
    assert "".join(report.read_text().split()).startswith("".join(start.split())) and "host-race" in report.read_text()


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and a C compiler")
def test_a_makefile_finds_the_maker_s_compiler_and_library_and_chip_picks_the_model(run, tmp_path):
    (tmp_path / "kernel.cce").write_text(
        "__global__ __aicore__ void put(__gm__ int* out) { out[99] = 1; }\n"
        'extern "C" void start(int* out) { put<<<1, nullptr, nullptr>>>(out); }'
    )
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "acl/acl.h"\nvoid start(void*);\nint main() {\n'
        "void* out; int64_t cores; aclrtGetDeviceInfo(0, ACL_DEV_ATTR_CUBE_CORE_NUM, &cores);\n"
        'aclrtMalloc(&out, 4, ACL_MEM_MALLOC_HUGE_FIRST), printf("%d\\n", (int)cores);\n'
        "start(out);\n}"
    )
    (tmp_path / "Makefile").write_text(
        f"check:\n\tbisheng {' '.join(WITHOUT_LIBCXX)} -c kernel.cce\n"
        "\tcc -g -I$(ASCEND_HOME_PATH)/include main.c kernel.o -lascendcl -lruntime -o main\n\t./main"
    )
    status, report, printed = run("--chip", "910B2", "--", "make", "-s", "-C", tmp_path, "check")
    assert (status, printed.out) == (1, "24\n"), printed.err
    (finding,) = report.findings
    assert [at.short for at in finding.locations] == ["kernel.cce:1", "kernel.cce:2"]
    assert finding.locations[1].note == "launched here (called from main.c:7)"


def test_parallel_tests_on_the_python_api_give_one_report_and_take_its_waivers(run, saved, tmp_path):
    kernel = saved("__global__ void put(__gm__ int* out, int at) { out[at] = 1; }\n")
    other = saved("\n__global__ void put(__gm__ int* out, int at) { out[at] = 1; }")
    (tests := tmp_path / "test_put.py").write_text(f"""import numpy as np, pytest, threading
from chipless import ascend
@pytest.mark.parametrize("at", [0, 8, 9, 1])
def test_put(at):
    launch = lambda: ascend.load({str(kernel)!r}).launch(np.zeros(8, np.int32), at, check=False)
    (thread := threading.Thread(target=launch)).start(), thread.join()
def test_waived():
    assert ascend.load({str(other)!r}).launch(np.zeros(8, np.int32), 8).waived
""")
    waivers = tmp_path / "waivers.toml"
    waivers.write_text('[[waiver]]\nrule = "ascend/gm-out-of-bounds"\nat = "kernel.cpp:2"\nreason = "known"')
    pytest_ = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-p", "xdist", "-n", "2"]
    status, report, printed = run("--waivers", waivers, "--", *pytest_, "--rootdir", tmp_path, tests)
    assert "5 passed" in printed.out and "5 launches: 1 error, 0 warnings, 1 waived" in printed.err
    (finding,) = report.findings
    assert (status, finding.count, [at.short for at in finding.locations]) == (1, 2, ["kernel.cpp:1", "test_put.py:5"])


def test_only_drops_a_python_launch_s_findings_unless_they_stopped_it(run, saved, tmp_path):
    kernels = saved("""template <int N> __global__ void racy(int* out) { out[0] = threadIdx.x; }
template __global__ void racy<1>(int*);
__global__ void stuck(volatile int* out) { while (out[0] != -1) {} }""")
    (script := tmp_path / "launches.py").write_text(f"""import numpy as np
from chipless import amd
code = amd.compile({str(kernels)!r}, "gfx942")
for name in code.kernels:
    code.launch(name, np.zeros(1, np.int32), grid=1, block=128, check=False)""")
    for glob, kinds in (("racy", {"race", "deadlock"}), ("other", {"deadlock"})):
        assert {each.kind for each in run("--only", glob, "--", sys.executable, script)[1].findings} == kinds


def test_a_program_that_launches_nothing_is_told_so_and_keeps_its_options_and_status(run):
    status, report, printed = run("--", "sh", "-c", "exit $#", "sh", "--help", "--strict", "--version")
    assert (status, report.findings) == (3, []) and "launched no kernel" in printed.err


def test_what_a_program_leaves_running_is_ended(run):
    _, _, printed = run("--", "sh", "-c", "env -i setsid sleep 600 >/dev/null & echo $!")
    assert not psutil.pid_exists(int(printed.out)) and "left running" in printed.err


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("run", signal.SIGKILL, -signal.SIGKILL),
        ("run", signal.SIGTERM, 143),
        ("group", signal.SIGINT, 130),
        ("keeper", signal.SIGKILL, 137),
        ("program", signal.SIGSEGV, 139),
    ],
)
def test_ending_either_side_leaves_no_process_or_file_and_keeps_the_findings(program, tmp_path, victim, number, status):
    (scratch := tmp_path / ("a long folder " * 8)).mkdir()
    (waivers := tmp_path / "waivers.toml").write_text(
        '[[waiver]]\nrule = "ascend/gm-out-of-bounds"\nreason = "to go on"'
    )
    script = f"setsid sleep 600 & exec {shlex.join([str(program), 'overrun, then spin'])}"
    line = [*CHIPLESS, "run", "--report", tmp_path / "r.json", "--waivers", waivers, "--", "sh", "-c", script]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with psutil.Popen(line, stdout=subprocess.PIPE, env=environment, start_new_session=True) as server:
        assert server.stdout.readline() == b"spinning\n"
        # The keeper, the program, sleep, the workers' server and the worker that spins.
        while len(family := server.children(recursive=True)) != 5:
            time.sleep(0.02)
        (spinning,) = (each for each in family if each.name() == program.name)
        pids = {"run": server.pid, "group": -server.pid, "keeper": spinning.ppid(), "program": spinning.pid}
        os.kill(pids[victim], number)
        assert server.wait(60) == status
    deadline = time.monotonic() + 20
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (list(filter(is_alive, family)), list(scratch.iterdir())) == ([], [])
    assert [each.rule for each in chipless.Report.load(tmp_path / "r.json").waived] == ["ascend/gm-out-of-bounds"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_process_outside_the_run_is_turned_away():
    line = [*CHIPLESS, "run", "--", "sh", "-c", "echo $CHIPLESS_RUN; read line"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        folder = Path(server.stdout.readline().strip())
        assert folder.stat().st_mode & 0o077 == 0
        for service in ("ascend", "rknpu", "python"):
            with socket.socket(socket.AF_UNIX) as stranger:
                stranger.settimeout(60)
                stranger.connect(str(folder / service))
                assert stranger.recv(1) == b""


@pytest.mark.parametrize(
    ("arguments", "waivers", "told"),
    [
        ("", "", "give a program"),
        ("-- no-such-program", "", "no such program"),
        ("-- ./w.toml", "", "not an executable"),
        ("--chip tpu -- true", "", "'wormhole'"),
        ("--report absent/r.json -- touch ran", "", "cannot write absent/r.json"),
        ("--report w.toml --waivers w.toml -- true", "", "would replace an input"),
        ("--waivers absent.toml -- true", "", "cannot read absent.toml"),
        ("--waivers w.toml -- true", "[[waiver]", "not a TOML file"),
        ("--waivers w.toml -- true", 'rule = "ascend/pipe-race"', "[[waiver]] before each"),
        ("--waivers w.toml -- true", '[[waiver]]\nrule = "ascend/pipe-race"', "waiver 1 of w.toml: a waiver needs a"),
        ("--waivers w.toml -- true", '[[waiver]]\nrule = "a/b"\nwhy = "x"', "'why' is none of"),
        ("--waivers w.toml -- true", '[[waiver]]\nrule = "a/b"\nreason = "x"', "'a/b', which is no rule"),
    ],
)
def test_bad_input_is_named_before_anything_runs(tmp_path, monkeypatch, capsys, arguments, waivers, told):
    monkeypatch.chdir(tmp_path)
    Path("w.toml").write_text(waivers)
    assert main(["run", *arguments.split()]) == 2
    assert told in capsys.readouterr().err
    assert ([path.name for path in tmp_path.iterdir()], Path("w.toml").read_text()) == (["w.toml"], waivers)


def test_a_target_from_another_package_gets_races_bounds_and_explain(tmp_path):
    toy = Path(__file__).with_name("toy_target.py")
    assert len(toy.read_text().splitlines()) < 200
    shutil.copy(toy, tmp_path)
    (metadata := tmp_path / "toy-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[chipless.targets]\ntoy = toy_target:TARGET\n")
    (script := tmp_path / "script.py").write_text("""from toy_target import Runtime
toy = Runtime()
x, y, first, second = toy.allocate(16), toy.allocate(16), toy.stream(), toy.stream()
toy.fill(x, 1, 16)
toy.double(first, y, x, 16)  # @first
toy.synchronize(first)
assert toy.read(y, 16) == bytes([2] * 16)
toy.double(first, y, x, 16)  # @second
toy.double(second, x, y, 16)  # @racing
toy.synchronize(second)
toy.double(first, y, x, 17)  # @kernel
toy.fill(x, 1, 17)  # @host
""")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}

    def chipless_(*arguments):
        return subprocess.run([*CHIPLESS, *arguments], env=environment, capture_output=True, text=True, check=False)

    done = chipless_("run", "--chip", "toy-1", "--report", tmp_path / "r.json", "--", sys.executable, script)
    assert summary(chipless.Report.load(tmp_path / "r.json")) == [
        ("stream-race", "load", "racing", "store", "second"),
        ("out-of-bounds", "load", "kernel"),
        ("host-out-of-bounds", "host"),
    ], done.stderr
    assert done.returncode == 1 and json.loads((tmp_path / "r.json").read_text())["version"] == 1
    assert "the toy's manual" in chipless_("explain", "toy/stream-race").stdout
