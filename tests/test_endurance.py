"""Many launches, many processes, and launches that are cut off."""

import gc
import operator
import os
import pty
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

import chipless
from chipless.machine import stops
from chipless.machine.log import MOST_FINDINGS, FindingLog, Story
from chipless.toolchain import isolation

MOODY = """extern "C" __global__ [aicore] void moody(__gm__ int* out, int mood) {
    if (mood == 1) *(volatile int*)8 = 1;
    while (mood == 2) {}
    out[0] = 7;
}"""
SEVEN = "__global__ void seven(int* out) { out[0] = 7; }"
SPINNING = "__global__ void spin(volatile int* out) { for (int i = 0;; ++i) out[0] = i; }"


def footprint():
    gc.collect()
    # A worker that takes no more jobs may need a moment to end.
    for _ in range(100):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        if len(family) == 1 + len(psutil.Process().children()):
            break
        time.sleep(0.02)
    return len(family), sum(each.num_fds() for each in family), sum(each.memory_info().rss for each in family)


def test_a_thousand_launches_of_which_a_tenth_fail_leave_nothing_behind(build):
    kernel, marks = build(MOODY), []
    for number in range(1000):
        mood, out = {9: 1, 19: 2}.get(number % 20, 0), np.zeros(8, np.int32)
        report = kernel.launch(out, mood, check=False, timeout=0.02 if mood == 2 else 60)
        assert ([each.kind for each in report.findings], out[0]) == [([], 7), (["crash"], 0), (["timeout"], 0)][mood]
        marks += [footprint()] if number in (99, 999) else []
    (processes, files, memory), after = marks
    assert after[:2] == (processes, files)
    assert after[2] - memory < 4 << 20


def test_the_little_that_each_launch_leaves_in_a_worker_does_not_add_up():
    isolation.dismiss_workers()
    with Path(os.devnull).open() as file:
        attendant = isolation.Attendant(isolation.SharedFile(file.fileno()), print, print)
        workers = [isolation.run(operator.call, os.getpid, isolation.Patience(), attendant) for _ in range(2001)]
    assert list(Counter(workers).values()) == [2000, 1]


def test_eight_processes_share_a_cold_cache(saved, tmp_path):
    script = f"""
import numpy as np
from chipless import ascend
out = np.zeros(8, np.int32)
ascend.load({str(saved(MOODY))!r}).launch(out, 0, timeout=None)
print(out[0])"""
    environment = os.environ | {"CHIPLESS_CACHE": str(tmp_path)}
    runs = [subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) for _ in range(8)]
    assert [(run.communicate()[0], run.returncode) for run in runs] == [(b"7\n", 0)] * 8


def test_the_same_launch_gives_the_same_report_in_every_process():
    script = """
import numpy as np, run, main
from chipless import amd
print(run.run("ring_reuse", False)[0].to_json(), main.run("pushed_before_barrier")[0].to_json())
a = np.arange(4096, dtype=np.float32)
code = amd.compile("examples/amd/split_k.s", "gfx942", defines={"DEFECT": 0})
print(code.launch("split_k", a, a, a, 3, 70, 64, 4, grid=(2, 4, 3), block=64, check=False).to_json())"""
    root = Path(__file__).parents[1]
    outputs = set()
    for seed in "012":
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": "examples/ascend:examples/tensix"}
        text = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root, text=True)
        outputs.add("".join(line for line in text.splitlines() if '"file"' not in line))  # One is in a new folder.
    (output,) = outputs
    assert output.count('"kind": "race"') >= 3


@pytest.mark.parametrize("target", ["ascend", "amd"])
def test_a_long_launch_shows_progress_on_a_terminal_and_ctrl_c_leaves_no_process(saved, target):
    launches = {
        "ascend": f"ascend.load({str(saved(MOODY))!r}).launch(out, 2)",
        "amd": f"amd.compile({str(saved(SPINNING))!r}, 'gfx942').launch('spin', out, grid=1, block=1)",
    }
    script = f"import numpy as np; from chipless import {target}; out = np.zeros(8, np.int32); {launches[target]}"
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", script], stderr=theirs) as caller:
        os.close(theirs)
        shown = b""
        while b"chipless: " not in shown:
            shown += os.read(ours, 1024)
        family = psutil.Process(caller.pid).children(recursive=True)
        caller.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(ours, 1024)
    os.close(ours)
    assert (caller.returncode, len(family)) == (-signal.SIGINT, 2 * (target == "ascend"))
    _, alive = psutil.wait_procs(family, timeout=1)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize("target", ["ascend", "amd"])
def test_running_out_of_memory_is_an_error_and_no_finding(saved, target):
    launches = {
        "ascend": f"ascend.load({str(saved(MOODY))!r}).launch(out, 0)",
        "amd": f"amd.compile({str(saved(SEVEN))!r}, 'gfx942').launch('seven', out, grid=1, block=1)",
    }
    script = f"""
import numpy as np, psutil, resource, chipless
from chipless import {target}
out = np.zeros(8, np.int32)
{launches[target]}
out = chipless.empty(1 << 26, np.int32)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (1 << 27), -1))
try:
    {launches[target]}
except chipless.Error as error:
    print(error)"""
    assert subprocess.check_output([sys.executable, "-c", script]).startswith(b"memory ran out")


def test_so_is_a_worker_that_the_system_kills(build):
    kernel = build("#include <signal.h>\n__global__ void k(int number) { if (number) raise(number); }")
    with pytest.raises(chipless.Error, match="ran out of memory, or was killed"):
        kernel.launch(signal.SIGKILL)
    assert kernel.launch(0).findings == []


def test_only_so_many_findings_are_kept_but_one_of_every_rule():
    log = FindingLog()
    for cause in range(MOST_FINDINGS + 10):
        log.add_many(stops.CRASH, cause, 1, [0], Story("m", [], "f").itself)
    log.add_many(stops.TIMEOUT, None, 1, [0], Story("m", [], "f").itself)
    findings = log.findings()
    assert (len(findings), findings[-1].rule) == (MOST_FINDINGS + 1, "kernel/timeout")
    assert findings[-1].fix.endswith("10 more findings were left out.")
