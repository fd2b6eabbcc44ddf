"""An edit that only seems to cure a finding is not called proven, and the search for one is bounded."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import chipless
from chipless import amd, ascend
from chipless.cli import reruns
from chipless.cli.main import main
from chipless.report import Finding, Location, Report
from chipless.report.cures import Insertion, Order, Where
from chipless.verify import proofs
from chipless.verify.drafts import Draft
from chipless.verify.trials import Trial, Trials

KERNELS = """extern "C" __global__ void reverse(int* x, int* out, int n, int* total) {
    __shared__ int seen[128];
    const int t = threadIdx.x;
    if (t < n) {
        seen[t] = x[t];
        out[t] = seen[n - 1 - t];
    }
    x[t] = t;
    if (total) *total += t;
}
extern "C" __global__ void rotate(const int* x, int* out, int n, int* total) {
    __shared__ int seen[128];
    seen[threadIdx.x] = x[threadIdx.x];
    out[threadIdx.x] = seen[(threadIdx.x + 64) % n];
}
"""
SCRIPT = """import sys, numpy as np
from chipless import amd
for name, n in (each.split(":") for each in sys.argv[1:]):
    x = np.arange(128, dtype=np.int32)
    amd.compile("k.hip", "gfx942").launch(name, x, x.copy(), int(n), None, grid=1, block=128, check=False)
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    (path := tmp_path / "k.hip").write_text(KERNELS)
    return path


def reverse(code, total=None):
    x = np.arange(128, dtype=np.int32)
    return code.launch("reverse", x, x.copy(), 128, total, grid=1, block=128, check=False, fix=True)


def run(*launches, options=()):
    main(["run", "--fix", "fix.patch", "--report", "r.json", *options, "--", sys.executable, "script.py", *launches])
    return chipless.Report.load("r.json")


def test_an_unrelated_error_does_not_block_a_patch_and_is_told_of(source):
    report = reverse(amd.compile(source, "gfx942"), np.zeros(1, np.int32))
    assert {each.rule: each.proven for each in report.findings} == {"amd/lds-race": True, "amd/global-race": False}
    assert "The patch leaves 1 other error, so the results may still be wrong" in str(report)


def test_a_flag_is_not_balanced_while_the_load_that_it_was_for_is_missing(tmp_path):
    (source := tmp_path / "k.cpp").write_text("""extern "C" __global__ __aicore__ void k(__gm__ float* out) {
        set_flag(PIPE_V, PIPE_MTE2, EVENT_ID0);
        copy_ubuf_to_gm(out, (__ubuf__ float*)0, 0, 1, 8, 0, 0);
    }""")
    report = ascend.load(source).launch(np.zeros(64, np.float32), check=False, fix=True)
    assert [(each.rule, each.proven) for each in report.findings] == [
        ("ascend/flag-left-set", False),
        ("ascend/uninitialized-output", False),
    ]
    assert report.patch == "" and "leaves ascend/uninitialized-output at k.cpp:3" in report.findings[0].fix


def test_a_file_that_has_changed_since_its_build_gets_no_patch(source):
    code = amd.compile(source, "gfx942")
    source.write_text(KERNELS.replace("seen[t] = x[t];", "seen[t] = x[t], __syncthreads();"))
    report = reverse(code)
    assert report.patch == "" and "has changed since it was built" in report.findings[0].fix


def test_one_patch_cures_two_kernels_of_a_file():
    assert [each.proven for each in run("reverse:128", "rotate:128", "reverse:128").findings] == [True, True]
    subprocess.run(["git", "apply", "fix.patch"], check=True)
    assert run("reverse:128", "rotate:128").findings == []


def test_an_edit_that_fails_in_a_later_launch_is_withdrawn(tmp_path, capfd):
    report = run("reverse:128", "reverse:64")
    assert ([each.proven for each in report.findings], (tmp_path / "fix.patch").read_text()) == ([False], "")
    assert "fails in launch 2" in capfd.readouterr().err


def test_a_waived_finding_is_not_tried(tmp_path, capfd):
    (tmp_path / "w.toml").write_text('[[waiver]]\nrule = "amd/lds-race"\nat = "k.hip:6"\nreason = "known"')
    report = run("reverse:128", options=("--waivers", "w.toml"))
    assert (report.findings, [each.proven for each in report.waived], report.patch) == ([], [False], "")
    assert "there is nothing to cure" in capfd.readouterr().err


class Story:
    """Stands for a kernel. `ending` gives the findings and the results for a set of added statements."""

    def __init__(self, source, ending):
        self.source, self.ending = source, ending

    def finding(self, line, *cures, kind="race", count=1, order=Order.UNKNOWN):
        edits = tuple((Insertion(f"{each};", Where.BEFORE, [(self.source, 3)], order=order),) for each in cures)
        at = (Location(file="other.h", line=line),)
        return Finding(
            kind=kind, rule=kind, severity="error", message="", fix="", locations=at, count=count, cures=edits
        )

    def trial(self, draft):
        findings, results = self.ending(self, {word[:-1] for edit in draft.edits for word in edit.added.split()})
        return Trial.of(draft, Report(findings=findings), results)

    def search(self):
        start, trials = self.trial(Draft()), Trials(self.trial, 200)
        edits = proofs.search(start, trials, start.findings).cured.draft.edits
        return " ".join(word for each in edits for word in each.added.split()), trials


@pytest.mark.parametrize(("order", "patch"), [(Order.UNKNOWN, "before;"), (Order.GUESSED, "")])
def test_the_faulty_runs_numbers_do_not_prove_an_order_that_is_a_guess(source, order, patch):
    def ending(story, words):
        findings = [] if words else [story.finding(1, "before", "after", order=order)]
        return findings, b"new" if "after" in words else b"old"

    assert Story(source, ending).search()[0] == patch


@pytest.mark.parametrize(("other", "patch"), [(b"same", "drain; early;"), (b"other", "")])
def test_the_first_of_two_edits_must_have_no_rival(source, other, patch):
    def ending(story, words):
        if not words:
            return [story.finding(1, "early", "late", kind="deadlock")], None
        findings = [] if "drain" in words else [story.finding(2, "drain", kind="unfinished")]
        return findings, other if "late" in words else b"same"

    assert Story(source, ending).search()[0] == patch


@pytest.mark.parametrize(("count", "patch"), [(5, "wait;"), (4, ""), (6, "")])
def test_an_edit_that_changes_an_error_which_stays_is_not_proven(source, count, patch):
    def ending(story, words):
        return [story.finding(2, count=count)] if words else [story.finding(1, "wait"), story.finding(2, count=5)], b""

    assert Story(source, ending).search()[0] == patch


def test_a_finding_costs_at_most_nine_trials(source):
    def ending(story, words):
        return [story.finding(len(words) + 1, *(f"wait{len(words)}_{n}" for n in range(30)))], b""

    patch, trials = Story(source, ending).search()
    assert (patch, trials.count) == ("", 9)


@pytest.mark.parametrize(("exceptions", "is_whole"), [({b"AssertionError"}, True), ({b"NameError"}, False)])
def test_a_program_that_an_edit_of_the_host_stops_early_is_not_cured(monkeypatch, exceptions, is_whole):
    endings = iter(reruns._Ended(Report(), 3, 1, each) for each in ({b"AssertionError"}, exceptions))
    monkeypatch.setattr(reruns._Reruns, "_run", lambda *_: next(endings))
    again = reruns._Reruns(reruns.Orders([], None, (), ()), (), 1)
    assert [again.trial(Draft()).results is not None for _ in "ab"] == [True, is_whole]


@pytest.mark.parametrize(("line", "patch"), [(9, "reserve; push;"), (3, "")])
def test_a_fault_of_an_added_statement_is_not_cured_by_adding_another(source, line, patch):
    def ending(story, words):
        unreserved = replace(story.finding(0, "reserve"), locations=(Location(file=str(source), line=line),))
        findings = {0: [story.finding(1, "push", kind="deadlock")], 1: [unreserved], 2: []}[len(words)]
        return findings, b"" if words else None

    assert Story(source, ending).search()[0] == patch
