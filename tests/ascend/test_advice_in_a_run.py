"""Advice under `chipless run`."""

from chipless.ascend import rules
from chipless.report import Location, Report
from chipless.runtime.host_lines import HostCall
from chipless.runtime.ledger import Ledger
from chipless.runtime.server import news


def test_advice_is_told_once_and_kept_apart_from_the_findings():
    told = []
    ledger = Ledger(lambda *arguments: told.append(news(*arguments)), only=["add"])
    advice = rules.ASSUMED_AUTO_SYNC.finding("it was assumed", "say so.", Location(file="add.cpp", line=3))
    for kernel in ("unchecked", "add", "add"):
        assert ledger.add_launch(HostCall("launch"), [kernel], Report(advice=[advice])) == []
    assert len(told) == 1 and told[0].startswith("chipless: launch 2, add\nadvice[ascend/assumed-auto-sync]: it was")
    assert (ledger.report().advice, ledger.report().findings) == ([advice], [])
