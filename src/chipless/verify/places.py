"""Where in a C++ file a cure's statements may go, and the text that puts them there in the file's own style."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chipless.report.cures import Like, Where
from chipless.toolchain.sources import end_of_brackets, split_arguments
from chipless.verify.statements import Kind, Statement, Syntax

_MOST_NEXT = 3
_PRAGMAS = re.compile(r"(?:^[ \t]*#[ \t]*pragma\b.*\n)*\Z", re.MULTILINE)
_LEAVES = re.compile(r"(?:return|break|continue)\b")
_NAMESPACE_IN_USE = re.compile(r"\busing\s+namespace\s+(\w+)\s*;")
_PREFIX = re.compile(r"(?:[\w:.]|->|\[[^\]]*\])*$")


class Splice(NamedTuple):
    start: int
    stop: int
    text: str


class Place(NamedTuple):
    statement: Statement
    is_after: bool = False
    ends_block: bool = False
    """It is after a block's last statement, and after any #endif that follows that."""
    is_inside: bool = False
    """The statement is an empty block."""


def places(
    syntax: Syntax, statement: Statement, where: Where, apart_from: Sequence[Statement] = (), landmark: str = ""
) -> Iterator[Place]:
    chain = [each for each in statement.outwards() if each.kind is not Kind.BLOCK]
    siblings = statement.parent.children if statement.parent and statement.is_in_braces else [statement]
    index, shared = siblings.index(statement), {each for other in apart_from for each in other.outwards()}
    match where:
        case Where.BEFORE | Where.AFTER:
            loops = [each for each in chain if each.kind is Kind.LOOP and apart_from and each not in shared]
            yield from (Place(each, where is Where.AFTER) for each in dict.fromkeys([*loops[-1:], *chain[:2]]))
        case Where.BEFORE_FOR_ALL | Where.AFTER_FOR_ALL:
            for_all = [each for each in chain if not _is_conditional(each)]
            own = [each for each in for_all if apart_from and each not in shared]
            in_order = dict.fromkeys([*own[-1:], *for_all, *reversed(chain)])
            yield from (Place(each, where is Where.AFTER_FOR_ALL) for each in in_order)
        case Where.EARLIER:
            first = _after_declarations(syntax, siblings[:index], statement)
            yield from map(Place, dict.fromkeys([siblings[first], *reversed(siblings[first : index + 1])]))
        case Where.LATER:
            yield from (Place(each, is_after=True) for each in siblings[index:])
        case Where.NEXT if body := statement.function:
            later = (each for each in body.inwards() if each.kind is Kind.SIMPLE and each.start >= statement.stop)
            yield from map(Place, [each for each in later if re.search(landmark, syntax.code_of(each))][:_MOST_NEXT])
        case Where.BEFORE_LOOP | Where.AFTER_LOOP:
            yield from (Place(each, where is Where.AFTER_LOOP) for each in chain if each.kind is Kind.LOOP)
        case Where.BLOCK_END:
            yield from (_end(syntax, each) for each in chain[:2] if each.is_in_braces)
        case Where.KERNEL_START:
            *_, outermost = statement.outwards()
            yield Place(outermost.parent.children[0] if outermost.parent else outermost)
        case Where.KERNEL_END:
            *_, outermost = statement.outwards()
            yield _end(syntax, outermost)
        case Where.IDLE_TWIN if own_function := statement.function:
            for body in syntax.functions():
                parts = [body, *body.inwards()]
                is_idle = all(each.kind is not Kind.SIMPLE for each in parts)
                if is_idle and syntax.parameters_of(body) == syntax.parameters_of(own_function):
                    yield Place(parts[-1], is_inside=True)


def _after_declarations(syntax: Syntax, earlier: Sequence[Statement], user: Statement) -> int:
    """The index from which on all the names in a statement are declared."""
    names = "|".join(set(re.findall(r"\b[A-Za-z_]\w*", syntax.code_of(user))))
    declares = re.compile(rf"[\w:<>,\s]*[\w>][\s&*]+(?:{names})\s*[=({{;]")
    found = (
        n for n, each in enumerate(earlier, 1) if each.kind is Kind.SIMPLE and declares.match(syntax.code_of(each))
    )
    return max(found, default=0)


def _is_conditional(statement: Statement) -> bool:
    """Within its innermost loop."""
    _, *around = statement.outwards()
    return next((each.kind for each in around if each.kind is not Kind.BLOCK), None) is Kind.CONDITION


def _end(syntax: Syntax, statement: Statement) -> Place:
    assert statement.parent
    last = statement.parent.children[-1]
    return Place(last) if _LEAVES.match(syntax.code, last.start) else Place(last, is_after=True, ends_block=True)


def insertion(syntax: Syntax, place: Place, statements: Sequence[str]) -> list[Splice]:
    text, (statement, is_after, ends_block, is_inside) = syntax.text, place
    for name in _NAMESPACE_IN_USE.findall(syntax.code):
        statements = [re.sub(rf"\b{name}::", "", each) for each in statements]
    line_start, indent = _indentation(text, statement.start)
    newline = "\r\n" if "\r\n" in text else "\n"
    lines, inline = "".join(f"{indent}{each}{newline}" for each in statements), syntax.separator.join(statements)
    if is_inside:
        line_start, indent = _indentation(text, brace := statement.stop - 1)
        inner = indent + ("\t" if "\t" in indent else "    ")
        lines = "".join(f"{inner}{each}{newline}" for each in statements)
        return [_at(line_start, lines) if line_start + len(indent) == brace else _at(brace, f" {inline} ")]
    starts_line = line_start + len(indent) == statement.start
    line_end = text.find("\n", statement.stop) + 1
    ends_line = (
        line_end and not syntax.code[statement.stop : line_end].strip() and "/*" not in text[statement.stop : line_end]
    )
    if not statement.is_in_braces:
        before, after = ("{ ", f" {inline} }}") if is_after else (f"{{ {inline} ", " }")
        if not (starts_line and ends_line and statement.parent):
            return [_at(statement.start, before), _at(statement.stop, after)]
        head_end, outer = len(syntax.code[: statement.start].rstrip()), _indentation(text, statement.parent.start)[1]
        return [
            _at(head_end, " {"),
            _at(line_start, lines * (not is_after)),
            _at(line_end, f"{lines * is_after}{outer}}}{newline}"),
        ]
    if not is_after:
        pragmas = _PRAGMAS.search(text, max(0, line_start - 1000), line_start)
        return [
            _at(pragmas.start(), lines) if starts_line and pragmas else _at(statement.start, inline + syntax.separator)
        ]
    if ends_block and ends_line and statement.parent:
        line_end = _indentation(text, statement.parent.stop - 1)[0]
    return [_at(line_end, lines) if ends_line else _at(statement.stop, syntax.separator + inline)]


def removal(syntax: Syntax, statement: Statement) -> Splice:
    """A line that is left with no code goes too."""
    start, stop = _indentation(syntax.text, statement.start)[0], syntax.text.find("\n", statement.stop) + 1
    others = syntax.text[start : statement.start] + syntax.text[statement.stop : stop].partition(syntax.comment)[0]
    if stand_in := syntax.stand_in_for(statement):
        return Splice(statement.start, statement.stop, stand_in)
    return Splice(start, stop, "") if stop and not others.strip() else Splice(statement.start, statement.stop, "")


def spelled_like(syntax: Syntax, statement: Statement, like: Like, code: str) -> str | None:
    """With the parts of a call in that statement. None if it has no such call."""
    call = re.compile(rf"({like.name})\s*(<[^;]*?>)?\s*\(").search(syntax.code, statement.start, statement.stop)
    if not call:
        return None
    arguments = " ".join(syntax.text[call.end() : end_of_brackets(syntax.code, call.end() - 1) - 1].split())
    prefix = _PREFIX.search(syntax.code, statement.start, call.start())
    old, new = like.swap
    name = call[1].replace(old, new).replace(old.title(), new.title())
    parts = {"args": arguments, "name": name, "template": call[2] or "", "prefix": prefix[0] if prefix else ""}
    try:
        return code.format(*filter(None, split_arguments(arguments)), **parts)
    except IndexError:
        return None


def quoted(syntax: Syntax, pattern: str, statement: Statement | None) -> Iterator[dict[str, str]]:
    """The pieces of each match in a statement and in the head of each `with` around it, or in the whole file."""
    spans = [(statement.start, statement.stop)] if statement else [(0, len(syntax.code))]
    around = statement.outwards() if statement else ()
    spans += [(each.start, each.children[0].start) for each in around if syntax.code.startswith("with ", each.start)]
    for span in spans:
        for found in re.compile(pattern, re.MULTILINE).finditer(syntax.code, *span):
            yield {name: _on_one_line(syntax.text[slice(*found.span(name))]) for name in found.groupdict()}


def _on_one_line(piece: str) -> str:
    return re.sub(r"\s+", " ", piece).lstrip()


def _at(position: int, text: str) -> Splice:
    return Splice(position, position, text)


def _indentation(text: str, position: int) -> tuple[int, str]:
    """Where its line starts, and the white space there."""
    start = text.rfind("\n", 0, position) + 1
    line = text[start:position]
    return start, line[: len(line) - len(line.lstrip(" \t"))]
