"""The author's files with some edits made, and the ways in which a cure can be applied to them."""

import functools
import itertools
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from chipless.report import patches
from chipless.report.cures import ASSEMBLY, Change, Cure, Insertion, Move, Quote, Removal, Rewrite, Stack, Where
from chipless.report.errors import InputError
from chipless.report.findings import Edit, Location
from chipless.verify import places
from chipless.verify.places import Place, Splice
from chipless.verify.python_statements import PythonSyntax
from chipless.verify.statements import Kind, Statement, Syntax

Splices: TypeAlias = list[tuple[Path, Splice]]
_Frame: TypeAlias = tuple[Path, Syntax, Statement]
_MOST_PLACES = 12
"""For one insertion."""
_NAME = re.compile(r"(?<![\w.:])(?<!->)[A-Za-z_]\w*")


class _Spelling(NamedTuple):
    code: str
    needs: set[str]
    """The local variables that it has taken over from another place."""


class Draft:
    def __init__(self, texts: Mapping[Path, str] | None = None) -> None:
        self.texts = dict(texts or {})
        """Of the files that it changes."""

    @staticmethod
    def of(edits: Iterable[Edit]) -> "Draft":
        by_file = defaultdict(list)
        for edit in edits:
            by_file[Path(edit.file)].append(edit)
        return Draft({path: patches.edited(patches.text_of(path), each) for path, each in by_file.items()})

    @functools.cached_property
    def edits(self) -> list[Edit]:
        changes = (patches.edits_between(path, patches.text_of(path), text) for path, text in self.texts.items())
        return [edit for each in changes for edit in each]

    def text(self, path: Path) -> str:
        """Empty if the file has gone."""
        try:
            return self.texts[path] if path in self.texts else patches.text_of(path)
        except InputError:
            return ""

    def syntax(self, path: Path) -> Syntax:
        return _parsed(PythonSyntax if path.suffix == ".py" else Syntax, self.text(path))

    def original_line(self, file: str, line: int) -> float:
        """A line that is new gets a number between those of its neighbours."""
        for edit in (each for each in self.edits if each.file == file):
            if line < edit.line:
                break
            added = len(patches.lines_of(edit.added))
            if line < edit.line + added:
                return line if added == edit.removed else edit.line - 0.5 * (not edit.removed)
            line -= added - edit.removed
        return line

    def original_location(self, location: Location) -> Location:
        """A new line counts as the one before it."""
        if not (location.file and location.line):
            return location
        return replace(location, line=int(self.original_line(location.file, location.line)))

    def only_adds_to(self, edits: list[Edit]) -> bool:
        """Whether it has these edits, and its others are in other functions."""
        taken = set(map(_function_of, edits))
        others = [each for each in self.edits if each not in edits] if edits else []
        return set(edits) <= set(self.edits) and taken.isdisjoint(map(_function_of, others))

    def spliced(self, splices: Splices) -> "Draft":
        texts = dict(self.texts)
        for _, (path, (start, stop, new)) in sorted(enumerate(splices), key=lambda each: (-each[1][1].start, -each[0])):
            text = texts[path] if path in texts else self.text(path)
            texts[path] = text[:start] + new + text[stop:]
        return Draft(texts)

    def cured(self, cure: Cure) -> Iterator["Draft"]:
        """The likeliest first."""
        options = [list(itertools.islice(self._options(change), _MOST_PLACES)) for change in cure]
        for choice in sorted(itertools.product(*map(enumerate, options)), key=lambda each: sum(n for n, _ in each)):
            yield self.spliced([splice for _, splices in choice for splice in splices])

    def statements(self, stack: Stack) -> Iterator[_Frame]:
        for path, number in stack:
            if statement := (syntax := self.syntax(path)).at_line(number):
                yield path, syntax, statement

    def _options(self, change: Change) -> Iterator[Splices]:
        match change:
            case Insertion() if change.at and change.at[0][0].suffix in ASSEMBLY:
                yield from self._in_assembly(change)
            case Insertion():
                yield from self._inserted(change)
            case Move():
                for path, syntax, statement in self.statements(change.statement[:1]):
                    code, removal = syntax.text[statement.start : statement.stop], places.removal(syntax, statement)
                    for (to, there, _), place in self._places(change.where, change.at):
                        yield [(path, removal), *((to, each) for each in places.insertion(there, place, [code]))]
            case Removal():
                for path, syntax, statement in self.statements(change.statement[:1]):
                    alone = statement.parent if statement.parent and not statement.is_in_braces else statement
                    yield [(path, places.removal(syntax, alone if len(alone.children) == 1 else statement))]
            case Rewrite():
                for path, syntax, statement in self.statements(change.at):
                    found = re.compile(change.pattern).finditer(syntax.code, 0, statement.stop)
                    yield from ([(path, Splice(*each.span(), each.expand(change.text)))] for each in [*found][::-1])

    def _places(
        self, where: Where, at: Stack, apart_from: Stack = (), landmark: str = ""
    ) -> Iterator[tuple[_Frame, Place]]:
        frames, others = list(self.statements(at)), [each for _, _, each in self.statements(apart_from)]
        if where in (Where.KERNEL_START, Where.KERNEL_END):
            frames = frames[-1:]
        functions = [each.function for each in others]
        for frame in sorted(frames, key=lambda frame: (frame[2].function not in functions, _wraps(frame))):
            yield from ((frame, place) for place in places.places(frame[1], frame[2], where, others, landmark))

    def _inserted(self, change: Insertion) -> Iterator[Splices]:
        for frame, place in self._places(change.where, change.at, change.apart_from, change.landmark):
            path, syntax, statement = frame
            known = syntax.locals_at(statement if place.is_inside else place.statement, is_after=place.is_after)
            codes = dict.fromkeys(each.code for each in self._spellings(change, frame) if each.needs <= known)
            for code in filter(None, codes or [change.otherwise]):
                yield [(path, each) for each in places.insertion(syntax, place, code.split("\n"))]

    def _spellings(self, change: Insertion, here: _Frame) -> Iterator[_Spelling]:
        if like := change.like:
            for model in self._nearest(like.at, here) if like.at else [here]:
                if code := places.spelled_like(model[1], model[2], like, change.code):
                    yield _Spelling(code, _locals_in([code], model))
        elif change.quotes:
            for choice in itertools.product(*(self._quoted(quote, here) for quote in change.quotes)):
                code = change.code.format_map(ChainMap(*(pieces for pieces, _ in choice)))
                yield _Spelling(code, {name for _, needs in choice for name in needs})
        else:
            yield _Spelling(change.code, set())

    def _quoted(self, quote: Quote, here: _Frame) -> list[tuple[dict[str, str], set[str]]]:
        """The pieces of each match, and the local variables in them."""
        if quote.at is None:
            found = [(pieces, set[str]()) for pieces in places.quoted(here[1], quote.pattern, None)]
        else:
            found = [
                (pieces, _locals_in(pieces.values(), frame))
                for frame in self._nearest(quote.at, here)
                for pieces in places.quoted(frame[1], quote.pattern, frame[2])
            ]
        return list({tuple(each[0].values()): each for each in found}.values())[:_MOST_PLACES]

    def _nearest(self, stack: Stack, here: _Frame) -> list[_Frame]:
        """A name from the same function is the likeliest to mean the same there, and a wrapper's the least."""
        frames, function = list(self.statements(stack)), here[2].function
        usable = [frame for frame in frames if frame[2].function is function or not _wraps(frame)]
        return sorted(usable, key=lambda frame: frame[2].function is not function)

    def _in_assembly(self, change: Insertion) -> Iterator[Splices]:
        path, number = change.at[0]
        if number <= len(lines := patches.lines_of(self.text(path))):
            line, is_after = lines[number - 1], change.where in (Where.AFTER, Where.AFTER_FOR_ALL)
            indent, newline = line[: len(line) - len(line.lstrip(" \t"))], line[len(line.rstrip("\r\n")) :] or "\n"
            position = sum(map(len, lines[: number - 1 + is_after]))
            yield [
                (path, Splice(position, position, "".join(indent + each + newline for each in change.code.split("\n"))))
            ]


def _wraps(frame: _Frame) -> bool:
    """Whether its function only passes a call on. What is missing then belongs to one of its callers."""
    body = frame[2].function
    kinds = [each.kind for each in body.inwards()] if body else []
    return kinds.count(Kind.SIMPLE) == 1 and Kind.LOOP not in kinds


def _locals_in(texts: Iterable[str], frame: _Frame) -> set[str]:
    return frame[1].locals_at(frame[2], is_after=True).intersection(_NAME.findall(" ".join(texts)))


def _function_of(edit: Edit) -> tuple[str, int | None]:
    """Its file, and the line at which its function's body starts."""
    syntax = Draft().syntax(Path(edit.file))
    spans = ((syntax.line_of(each.start), syntax.line_of(each.stop)) for each in syntax.functions())
    return edit.file, next((first for first, last in spans if first <= edit.line <= last + 1), None)


@functools.lru_cache(maxsize=32)
def _parsed(language: type[Syntax], text: str) -> Syntax:
    return language(text)
