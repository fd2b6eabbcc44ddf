"""Builds HTML in which every string stays text."""

from collections.abc import Iterable
from html import escape

from chipless.report.text import printable


class Markup(str):
    """HTML that needs no more escaping."""

    __slots__ = ()


def tag(name: str, *children: "str | Iterable[str]", **attributes: object) -> Markup:
    """An attribute such as `class_` or `text_anchor` is written as class or text-anchor."""
    flat = (each for child in children for each in ([child] if isinstance(child, str) else child))
    inner = "".join(each if isinstance(each, Markup) else escape(printable(each)) for each in flat)
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_value(value))}"' for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def _value(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else printable(str(value))
