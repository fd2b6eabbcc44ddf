import base64
import json
import pickle
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chipless import Finding, InputError, KernelFault, Location, Report, Timing

VERSION_1 = Path(__file__).with_name("version_1.json")

maybe_text, maybe_number = st.none() | st.text(), st.none() | st.integers()
locations = st.builds(
    Location, file=maybe_text, line=maybe_number, note=st.text(), source=maybe_text, address=maybe_number
)
findings = st.builds(Finding, locations=st.lists(locations, max_size=3).map(tuple), count=st.integers(1))
timings = st.builds(Timing, microseconds=st.floats(0, 1e9), utilization=st.dictionaries(st.text(), st.floats(0, 1)))
reports = st.builds(Report, findings=st.lists(findings, max_size=3), timing=st.none() | timings)


@given(reports)
def test_any_report_survives_saving_and_prints_no_control_character(tmp_path, report):
    report.save(tmp_path / "r.json")
    assert Report.load(str(tmp_path / "r.json")) == report
    assert str(report).replace("\n", "").isprintable()


def test_a_report_of_version_1_opens_whole():
    report = Report.load(VERSION_1)
    (finding,) = report.findings
    assert (finding.rule, finding.count, [place.line for place in finding.locations]) == (
        "ascend/pipe-race",
        3,
        [13, 18],
    )
    assert str(report).startswith(f"{finding}\n\n")
    (write,) = report.watched["k.cpp:3"]
    assert write.values.dtype == ml_dtypes.bfloat16
    assert write.values.tolist() == [[1, 2.5]]
    assert (report.timing.microseconds, report.timing.critical_path[0].location.line) == (2.5, 3)
    stored, again = json.loads(VERSION_1.read_text()), json.loads(report.to_json())
    for document in (stored, again):  # Builds of zlib differ in what they write.
        trace = document["timing"]["trace"]
        trace["spans"] = zlib.decompress(base64.b64decode(trace["spans"]))
    assert again == stored


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_windows_saved_again_reads_the_same(tmp_path, encoding):
    (tmp_path / "r.json").write_text(VERSION_1.read_text(), encoding=encoding, newline="\r\n")
    assert str(Report.load(tmp_path / "r.json")) == str(Report.load(VERSION_1))


def paths(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    return [found for key, child in children for found in [(*path, key), *paths(child, (*path, key))]]


@pytest.mark.parametrize("junk", [None, "text", -1, 1.5, [], [[]], {"a": 1}])
def test_junk_in_any_field_either_prints_or_is_an_input_error(tmp_path, junk):
    refused = 0
    for *parents, key in paths(json.loads(VERSION_1.read_text())):
        node = document = json.loads(VERSION_1.read_text())
        for parent in parents:
            node = node[parent]
        node[key] = junk
        (tmp_path / "r.json").write_text(json.dumps(document))
        try:
            str(Report.load(tmp_path / "r.json"))
        except InputError:
            refused += 1
    assert refused > 15


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("[]", "not a chipless report"),
        ("[" * 100_000, "not JSON"),
        ('{"format": "chipless-report", "version": 2}', "has report version 2"),
        ('{"format": "chipless-report", "version": 1}', "'findings' is missing"),
    ],
    ids=["empty", "list", "deep", "newer", "cut"],
)
def test_a_file_that_is_no_report_is_refused_with_the_reason(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Report.load(tmp_path / "r.json")


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="cannot write"):
        Report().save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_a_fault_keeps_its_report_across_processes():
    fault = pickle.loads(pickle.dumps(KernelFault(Report.load(VERSION_1))))
    assert "ascend/pipe-race" in str(fault)
    assert np.array_equal(fault.report.watched["k.cpp:3"][0].values, [[1, 2.5]])


def test_a_size_too_large_to_print_is_damage(tmp_path):
    document = json.loads(VERSION_1.read_text())
    document["timing"]["working_set"] = 10**400
    (tmp_path / "r.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged report: int too large"):
        Report.load(tmp_path / "r.json")
