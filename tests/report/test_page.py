"""The HTML page, as headless Chromium sees it."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape

import main as tensix_examples
import pytest
import run as ascend_examples

from chipless import Finding, Location, Report
from chipless.cli.main import main
from chipless.report.memory_use import MemoryMap, Span

CHROMIUM = shutil.which("chromium")
QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
# The page runs no script, so a frame around it does the looking.
PROBE = """<iframe src="page.html" width="1000" height="800"></iframe><pre id="seen"></pre><script>
onload = () => {
    const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
    const outside = text => {
        const box = text.getBoundingClientRect(), frame = text.ownerSVGElement.getBoundingClientRect();
        return box.left < frame.left - 1 || box.right > frame.right + 1;
    };
    seen.textContent = JSON.stringify({
        title: page.title,
        text: page.body.innerText,
        tags: [...new Set(all("body *").map(each => each.localName))],
        marked: all(".hit").map(each => each.textContent),
        drawings: Object.fromEntries(all("svg").map(each => [
            each.classList[0], [...each.querySelectorAll("text")].map(text => text.textContent),
        ])),
        arrows: all(".edge").length,
        clipped: all("svg text").filter(outside).map(each => each.textContent),
        scrolls_sideways: page.documentElement.scrollWidth > 1000,
    });
};
</script>"""


@pytest.fixture
def look(tmp_path):
    if not CHROMIUM:
        pytest.skip("needs chromium")

    def look(report):
        report.save(tmp_path / "r.json")
        assert main(["view", str(tmp_path / "r.json"), "-o", str(tmp_path / "page.html")]) == (not report.ok)
        (tmp_path / "probe.html").write_text(PROBE)
        options = [*QUIET.split(), f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files"]
        command = [CHROMIUM, *options, "--dump-dom", (tmp_path / "probe.html").as_uri()]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        seen = json.loads(unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.S)[1]))
        assert (seen["clipped"], seen["scrolls_sideways"]) == ([], False)
        return seen

    return look


def test_a_race_is_drawn_on_its_two_engines_beside_its_source(look):
    seen = look(ascend_examples.run("missing_flag", fixed=False)[0])
    assert {"V of block 0 vector", "MTE2 of block 0 vector", "missing_flag.cpp:13"} <= set(seen["drawings"]["race"])
    assert [re.match(r"(\d+)\s*(\w+)", line).groups() for line in seen["marked"]] == [
        ("13", "copy_gm_to_ubuf"),
        ("18", "vadd"),
    ]
    assert "pipe_barrier(PIPE_V);" in seen["text"], "the neighbouring lines are there"
    assert "UB of block 0 vector: 2,048 of 196,608 bytes" in seen["text"]


def test_a_deadlock_is_drawn_as_who_waits_for_whom(look):
    seen = look(tensix_examples.run("no_push")[0])
    assert seen["drawings"]["waits"][::2] == ["writer of core (0, 0)", "pack of core (0, 0)"]
    assert seen["arrows"] == 1
    assert "circular buffer 16 0x" in seen["text"]


def test_a_clean_run_shows_its_timeline(look):
    seen = look(ascend_examples.run("ring_reuse", fixed=True)[0])
    assert {"block 0 cube FIX", "block 0 vector 1 MTE3"} <= set(seen["drawings"]["timeline"])
    assert "no findings" in seen["text"]


def test_markup_and_escapes_in_users_text_stay_text(look):
    nasty = "</pre></svg><script>document.title='x'</script><img src=x onerror=alert(1)>\"'&amp;\x1b[2J"
    place = Location(file=nasty.replace("/", ""), line=1, note=nasty, source=nasty, core="<b>", waits_for=nasty)
    finding = Finding(kind="race", rule=nasty, severity=nasty, message=nasty, fix=nasty, locations=(place, place))
    memory = MemoryMap(nasty, 8, (Span(0, 4, nasty),))
    seen = look(Report(findings=[finding], waived=[replace(finding, waiver=nasty)], memories=[memory], printed=[nasty]))
    assert seen["title"] == "r.json"
    assert not {"script", "img"} & set(seen["tags"])
    assert nasty.replace("\x1b", "\\x1b") in seen["text"]
    assert "\x1b" not in json.dumps(seen, ensure_ascii=False).replace("\\u001b", "\x1b")


def test_a_source_that_has_changed_since_is_not_shown(tmp_path):
    (tmp_path / "k.cpp").write_text("secret\nnew line\n")
    place = Location(file=str(tmp_path / "k.cpp"), line=2, source="old line")
    finding = Finding(kind="crash", rule="kernel/crash", severity="error", message="m", fix="f", locations=(place,))
    Report(findings=[finding]).save(tmp_path / "r.json")
    main(["view", str(tmp_path / "r.json"), "-o", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text()
    assert "old line" in page and "secret" not in page
