"""Writes the reference pages from the declarations in the source: `make docs`."""

import textwrap
from collections import defaultdict
from pathlib import Path

from chipless.ascend.instructions import INTRINSICS
from chipless.cli.explain import all_rules

NOTICE = "<!-- Written by docs/generate.py. Change the declarations, then run `make docs`. -->"


def rules():
    lines = [
        "# Rules",
        "",
        "Every finding names its rule, and `chipless explain RULE` prints that rule's entry. Evidence is *documented*",
        "by the maker, *observed* on silicon by someone else, or *assumed*. A rule that is assumed or in doubt warns.",
    ]
    for name, rule in all_rules().items():
        lines += ["", f"## {name}", "", f"{rule.severity.capitalize()}, of the kind `{rule.kind}`.", ""]
        lines += [wrapped(f"- **{label}:** {text}") for label, text in rule.facts().items()]
    return lines


def ascend_intrinsics():
    families = defaultdict(lambda: defaultdict(list))
    for name, forms in sorted(INTRINSICS.forms.items()):
        for form in forms:
            parameters = ", ".join(parameter for parameter, _ in form.parameters)
            pipe = form.unit.name if form.unit is not None else "S"
            families[form.action.__module__.rpartition(".")[2]][pipe, parameters].append(name)
    lines = [
        "# Ascend intrinsics",
        "",
        "A kernel gets these with no include. An element type or a mode that the model lacks is reported as",
        "`ascend/unsupported` when it runs. [Ascend](ascend.md#limits) lists those modes.",
    ]
    for family, rows in sorted(families.items()):
        lines += [
            "",
            f"## {family.replace('_', ' ').capitalize()}",
            "",
            "| Intrinsics | Pipe | Arguments |",
            "|---|---|---|",
        ]
        lines += [f"| {in_code(names)} | {pipe} | {parameters} |" for (pipe, parameters), names in rows.items()]
    missing = sorted(name for name, forms in INTRINSICS.forms.items() if not forms)
    return [
        *lines,
        "",
        "## Not modelled",
        "",
        "These compile, and are `unsupported` if they run.",
        "",
        wrapped(in_code(missing)),
    ]


def in_code(names):
    return ", ".join(f"`{name}`" for name in names)


def wrapped(text):
    return textwrap.fill(text, 120, subsequent_indent="  " * text.startswith("- "), break_on_hyphens=False)


PAGES = {"rules.md": rules, "ascend-intrinsics.md": ascend_intrinsics}


def render(page):
    return "\n".join([NOTICE, *PAGES[page]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        Path(__file__).with_name(page).write_text(render(page), encoding="utf-8")
