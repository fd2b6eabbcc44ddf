"""The statements of a Python file, in the form that those of a C++ file have."""

import ast
import contextlib
import io
import re
import tokenize
from collections.abc import Iterator

from chipless.verify.statements import Kind, Statement, Syntax

_KINDS: dict[type[ast.AST], Kind] = {
    **dict.fromkeys((ast.For, ast.AsyncFor, ast.While), Kind.LOOP),
    **dict.fromkeys((ast.If, ast.Match), Kind.CONDITION),
    **dict.fromkeys((ast.With, ast.AsyncWith, ast.Try, ast.TryStar), Kind.BLOCK),
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class PythonSyntax(Syntax):
    """A file that does not parse has no statements."""

    separator, comment = "; ", "#"

    def stand_in_for(self, statement: Statement) -> str:
        return "pass" if statement.parent and len(statement.parent.children) == 1 else ""

    def locals_at(self, statement: Statement, *, is_after: bool) -> set[str]:
        return set()

    def _parse(self) -> None:
        self.code = text = self.text.replace("\ufeff", " ", 1)
        self._line_starts[0] = int(self.text.startswith("\ufeff"))
        with contextlib.suppress(SyntaxError, ValueError, tokenize.TokenError):
            source, letters = re.sub("[\udc80-\udcff]", "?", text[self._line_starts[0] :]), list(text)
            for token in tokenize.generate_tokens(io.StringIO(source).readline):
                if token.type == tokenize.COMMENT:
                    start = self._line_starts[token.start[0] - 1] + token.start[1]
                    letters[start : start + len(token.string)] = " " * len(token.string)
            self.code, self._lines = "".join(letters), source.split("\n")
            self._add(Statement(Kind.BODY, 0, len(text), None), ast.parse(source).body)

    def _is_in_a_function(self, statement: Statement) -> bool:
        return True

    def _add(self, block: Statement, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            start, stop = self._at(node.lineno, node.col_offset), self._at(node.end_lineno, node.end_col_offset)
            block.children.append(statement := Statement(_KINDS.get(type(node), Kind.SIMPLE), start, stop, block))
            self._all.append(statement)
            for suite in self._suites(node):
                kind = Kind.BODY if isinstance(node, _DEFINITIONS) else Kind.BLOCK
                inner = Statement(kind, self._at(suite[0].lineno, suite[0].col_offset), stop, statement)
                statement.children.append(inner)
                self._all.append(inner)
                self._add(inner, suite)

    def _suites(self, node: ast.AST) -> Iterator[list[ast.stmt]]:
        """Nothing can go before an `elif`, so it counts as a part of its `if`."""
        for _, suite in ast.iter_fields(node):
            if not (isinstance(suite, list) and suite):
                continue
            first = suite[0]
            is_elif = isinstance(first, ast.If) and self.code.startswith("el", self._at(first.lineno, first.col_offset))
            if is_elif or isinstance(first, ast.ExceptHandler | ast.match_case):
                yield from (each for part in suite for each in self._suites(part))
            elif isinstance(first, ast.stmt):
                yield suite

    def _at(self, line: int | None, byte: int | None) -> int:
        assert line
        return self._line_starts[line - 1] + len(self._lines[line - 1].encode()[:byte].decode())
