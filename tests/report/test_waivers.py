from pathlib import Path

import numpy as np
import pytest

import chipless
from chipless import ascend, rknpu

SOURCE = Path(__file__).parents[2] / "examples" / "ascend" / "missing_flag.cpp"


def launch(**options):
    kernel = ascend.load(SOURCE, defines={"FIXED": 0})
    return kernel.launch(np.ones((4, 256), np.int32), chipless.empty(256), **options)


@pytest.mark.parametrize("at", [None, "missing_flag.cpp", "ascend/missing_flag.cpp:18"])
def test_a_waived_finding_is_kept_with_its_reason_and_does_not_raise(at, tmp_path):
    with chipless.waive("ascend/pipe-race", at, reason="known"):
        report = launch(check="strict")
    report.save(tmp_path / "r.json")
    assert [(each.rule, each.waiver) for each in chipless.Report.load(tmp_path / "r.json").waived] == [
        ("ascend/pipe-race", "known")
    ]
    assert report.ok and str(report).endswith("no findings, 1 waived")
    with pytest.raises(chipless.KernelFault):
        launch()


@pytest.mark.parametrize(
    ("rule", "at"),
    [("ascend/deadlock", None), ("ascend/pipe-race", "flag.cpp"), ("ascend/pipe-race", "missing_flag.cpp:14")],
)
def test_a_waiver_of_another_rule_or_place_changes_nothing(rule, at):
    with pytest.raises(chipless.KernelFault):
        chipless.waive(rule, at, reason="known")(launch)()


@pytest.mark.parametrize(("at", "waived"), [("task 0", True), ("task 1", False)])
def test_a_waiver_can_name_a_task(at, waived):
    chain = rknpu.attention(*np.ones((3, 32, 32), np.float16))
    chain.tasks[0] = chain.tasks[0].replace(SIZE_E_0=3, SIZE_E_1=3, SIZE_E_2=3)
    (finding,) = rknpu.lint(chain.stream).findings
    with chipless.waive(finding.rule, at, reason="known"):
        assert chain.submit(check=False).ok == waived


@pytest.mark.parametrize(
    ("rule", "at", "reason", "message"),
    [
        ("race", None, "r", "not the name of a rule"),
        ("a/b", None, " ", "needs a reason"),
        ("a/b", "k.cpp:x", "r", "at takes"),
    ],
)
def test_a_bad_waiver_is_refused(rule, at, reason, message):
    with pytest.raises(chipless.InputError, match=message), chipless.waive(rule, at, reason=reason):
        pass
