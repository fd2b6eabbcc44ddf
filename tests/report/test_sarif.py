import json
import os
from pathlib import Path

import jsonschema
import pytest

from chipless import Finding, Location, Report
from chipless.cli.main import main

SCHEMA = os.environ.get("CHIPLESS_SARIF_SCHEMA")


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = Report.load(Path(__file__).with_name("version_1.json"))
    inside, outside = (Location(file=str(folder / "é k.cpp"), line=7, note="a[i]") for folder in (tmp_path, Path("/x")))
    places = (inside, outside, outside, Location(source="s_endpgm", address=0x100))
    report.findings += [
        Finding(kind="race", rule="later/rule", severity="warning", message="m", fix="f", locations=each)
        for each in (places, ())
    ]
    report.save("r.json")
    assert main(["view", "r.json", "-o", "r.sarif"]) == 1
    return json.loads(Path("r.sarif").read_text())


def test_each_finding_is_a_result_at_its_line(log):
    (run,) = log["runs"]
    race, other, placeless, waived = run["results"]
    assert (race["ruleId"], race["level"], race["occurrenceCount"]) == ("ascend/pipe-race", "error", 3)
    assert [
        each["physicalLocation"]["region"]["startLine"] for each in race["locations"] + race["relatedLocations"]
    ] == [13, 18]
    uris = [
        each["physicalLocation"]["artifactLocation"]["uri"]
        for each in (other["locations"][0], other["relatedLocations"][0])
    ]
    assert uris == ["%C3%A9%20k.cpp", "file:///x/%C3%A9%20k.cpp"]
    assert (placeless["locations"], placeless["suppressions"]) == ([], [])
    assert waived["suppressions"] == [{"kind": "external", "justification": "the second tile is never used"}]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["ascend/pipe-race", "later/rule"]


@pytest.mark.skipif(not SCHEMA, reason="set CHIPLESS_SARIF_SCHEMA to a copy of OASIS's sarif-schema-2.1.0.json")
def test_it_validates_against_the_schema(log):
    jsonschema.validate(log, json.loads(Path(SCHEMA).read_bytes()), format_checker=jsonschema.FormatChecker())
