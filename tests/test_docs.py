import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import run as examples

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", GENERATOR["PAGES"])
def test_a_generated_page_is_current(page):
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == GENERATOR["render"](page), "run `make docs`"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=name_of)
def test_the_code_on_a_page_runs_with_its_own_assertions(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for source in blocks(page, "cpp"):
        Path(source.split()[1]).write_text(source, encoding="utf-8")
    exec("\n".join(blocks(page, "python")), defined := {})
    for test in (value for name, value in defined.items() if name.startswith("test_")):
        test()
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for commands in blocks(page, "sh"):
        if not commands.startswith("make "):  # CI itself runs those.
            subprocess.run(["bash", "-euc", commands], check=True)
    printed = "".join(capfd.readouterr())
    shown = re.findall(r"(?ms)^```\n((?:error|warning)\[.*?)^```", page.read_text(encoding="utf-8"))
    if page.name.startswith(("tutorial", "run")):
        assert shown and [finding for finding in shown if finding not in printed] == []


def test_the_architecture_quotes_the_code_as_it_is():
    code = "".join(path.read_text("utf-8") for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.py"))
    quoted = blocks(ROOT / "docs" / "architecture.md", "py")
    assert quoted and [block for block in quoted if block not in code] == []


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_to_a_file_and_its_heading():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^:)]+)\)", prose(page))]
    assert links
    assert [(name_of(page), link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_finding_in_the_readme_is_real():
    finding, _ = str(examples.run("missing_flag", fixed=False)[0]).split("\n\n")
    assert finding in PAGES[0].read_text(encoding="utf-8")
