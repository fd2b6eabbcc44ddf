"""The statements of a C++ file, as far as its brackets and keywords show them. Macros are not expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from chipless.toolchain.sources import LITERAL, end_of_brackets

_TO_LINE_END = r"(?:[^\n\\]|\\\r?[\s\S])*"
_NOT_CODE = re.compile(
    rf'(?://|^[ \t\ufeff]*#){_TO_LINE_END}|/\*[\s\S]*?\*/|R"(\w*)\([\s\S]*?\)\1"|{LITERAL}|\ufeff', re.MULTILINE
)
_SPACE = re.compile(r"\s*")
_LOOP_MACRO = r"[A-Z_]*(?:FOR_|LOOP)[A-Z_\d]*(?=\s*\([^;{}]*\)\s*\{)"
_HEAD = re.compile(rf"(if|for|while|switch|{_LOOP_MACRO})\b\s*(?:constexpr\b\s*)?(\(|\w+)|(do)\b")
_DECLARATION = re.compile(r"(?:for\s*\()?[\w:<>,\s]*?[\w>][\s&*]+(\w+)\s*(?:[=({;[]|:(?!:))")
_PARAMETER = re.compile(r"[\w>][\s&*]+(\w+)\s*[,)=]")
_LABEL = re.compile(r"(?:case\b(?:[^:]|::)*|\w+\s*):(?!:)")
_ELSE = re.compile(r"\s*else\b")
_PUNCTUATION = re.compile(r"[;{}()]")
_GOES_ON = re.compile(r"\s*[;,()\[.{]")
_DECLARES_A_SCOPE = re.compile(r"\s*(?:template\s*<[^{]*>\s*)?(?:namespace|struct|class|union|enum|extern\s*$)\b[^(]*$")


class Kind(Enum):
    SIMPLE = auto()
    """Any that is not one of the others. A definition is one too."""
    BLOCK = auto()
    BODY = auto()
    """The block of a function, a lambda or a type."""
    CONDITION = auto()
    LOOP = auto()


@dataclass(eq=False)
class Statement:
    kind: Kind
    start: int
    stop: int
    parent: "Statement | None"
    children: list["Statement"] = field(default_factory=list)

    @property
    def is_in_braces(self) -> bool:
        return self.parent is not None and self.parent.kind in (Kind.BLOCK, Kind.BODY)

    @property
    def function(self) -> "Statement | None":
        """The body that it is part of."""
        *_, outermost = self.outwards()
        return outermost.parent

    def inwards(self) -> Iterator["Statement"]:
        """Each statement that is part of it."""
        for child in self.children:
            yield child
            yield from child.inwards()

    def outwards(self) -> Iterator["Statement"]:
        """Itself, and each statement of its function that it is part of."""
        statement: Statement | None = self
        while statement and statement.kind is not Kind.BODY:
            yield statement
            statement = statement.parent


class Syntax:
    separator, comment = " ", "//"
    code: str
    """The text with spaces for its comments, literals and directives."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._all: list[Statement] = []
        self._parse()

    def stand_in_for(self, statement: Statement) -> str:
        """What must take its place if it goes."""
        return "" if statement.is_in_braces else "{}"

    def _parse(self) -> None:
        self.code, position = _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), self.text), 0
        while position < len(self.text):  # A brace that an #if has left over is passed by.
            position = self._fill(Statement(Kind.BODY, position, len(self.text), None), position) + 1

    def at_line(self, number: int) -> Statement | None:
        """The innermost one that starts there, or else the one that the line is part of."""
        if not 0 < number <= len(self._line_starts):
            return None
        start, stop = [*self._line_starts, len(self.text)][number - 1 : number + 1]
        plain = [each for each in self._all if each.kind not in (Kind.BLOCK, Kind.BODY) and each.start < stop]
        here = [each for each in plain if each.start >= start and self.code[each.start] != ";"]
        around = [each for each in plain if each.start < start < each.stop]
        simple = next((each for each in here if each.kind is Kind.SIMPLE), None)
        found = simple or (here[0] if here else around[-1] if around else None)
        return found if found and self._is_in_a_function(found) else None

    def line_of(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def code_of(self, statement: Statement) -> str:
        return self.code[statement.start : statement.stop]

    def functions(self) -> list[Statement]:
        """The body of each."""
        return [each for each in self._all if each.kind is Kind.BODY and self.parameters_of(each)]

    def parameters_of(self, body: Statement) -> str:
        """Its head, from the opening bracket on."""
        head = self.code[body.parent.start : body.start] if body.parent else ""
        return " ".join("".join(head.partition("(")[1:]).split())

    def locals_at(self, statement: Statement, *, is_after: bool) -> set[str]:
        """The parameters and local variables that are in scope. Some may be missed."""
        declaring, names, inner = [statement] * (is_after and statement.kind is Kind.SIMPLE), set[str](), statement
        while (outer := inner.parent) and self._is_in_a_function(inner):
            declaring += [each for each in outer.children if each.kind is Kind.SIMPLE and each.start < inner.start]
            declaring += [outer] * (outer.kind is Kind.LOOP)
            if outer.kind is Kind.BODY:
                names.update(_PARAMETER.findall(self.parameters_of(outer)))
            inner = outer.parent if outer.kind is Kind.BODY and outer.parent else outer
        return names | {found[1] for each in declaring if (found := _DECLARATION.match(self.code_of(each)))}

    def _is_in_a_function(self, statement: Statement) -> bool:
        body = statement.function
        return bool(body and body.parent and not _DECLARES_A_SCOPE.match(self.code[body.parent.start : body.start]))

    def _skip(self, position: int) -> int:
        return _SPACE.match(self.code, position).end()  # type: ignore[union-attr]

    def _fill(self, block: Statement, position: int) -> int:
        """Gives the position of its closing brace."""
        while (position := self._skip(position)) < len(self.code) and self.code[position] != "}":
            label = _LABEL.match(self.code, position)
            position = label.end() if label else self._read(block, position).stop
        return position

    def _read(self, parent: Statement, start: int, braces: Kind = Kind.BLOCK) -> Statement:
        statement = Statement(Kind.SIMPLE, start := self._skip(start), start, parent)
        parent.children.append(statement)
        self._all.append(statement)
        if self.code.startswith("{", start):
            statement.kind, statement.stop = braces, self._fill(statement, start + 1) + 1
        elif head := _HEAD.match(self.code, start):
            statement.kind = Kind.CONDITION if head[1] in ("if", "switch") else Kind.LOOP
            body = end_of_brackets(self.code, head.end() - 1) if head[2] == "(" else head.end()
            statement.stop = self._read(statement, body).stop
            if head[1] == "if" and (otherwise := _ELSE.match(self.code, statement.stop)):
                statement.stop = self._read(statement, otherwise.end()).stop
            elif head[3]:
                statement.stop = self.code.find(";", statement.stop) + 1 or len(self.code)
        else:
            statement.stop = self._end_of_simple(statement)
        return statement

    def _end_of_simple(self, statement: Statement) -> int:
        position, depth = statement.start, 0
        while found := _PUNCTUATION.search(self.code, position):
            position, depth = found.end(), depth + (found[0] == "(") - (found[0] == ")")
            if found[0] == "{":
                position = self._read(statement, found.start(), Kind.BODY).stop
                if depth <= 0 and not _GOES_ON.match(self.code, position):
                    return position
            elif found[0] == "}":
                return found.start()
            elif found[0] == ";" and depth <= 0:
                return position
        return len(self.code)
