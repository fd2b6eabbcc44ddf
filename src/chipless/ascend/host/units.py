"""A preprocessed file, with the author's text apart from that of the headers that every kernel shares.

Huawei's headers and the C++ library make up six megabytes, and a kernel a few pages. So only the author's text is
rewritten for each build. The rest is compiled once, into a precompiled header. So is a library such as catlass or PTO.
"""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from chipless.ascend.host import dialect, library_hooks
from chipless.report.errors import CompileError
from chipless.toolchain import cache, compiler, precompiled

_MARKER = re.compile(r'(\n# \d+ "([^\n]*)"[^\n]*)')
_NESTING = re.compile(r'(\n# \d+ "[^\n]*") [12]')
_PLACE_OF_RUN = re.compile(r"\n#run (\d+)")
_ROUNDABOUT_FILE = re.compile(r'(\n# \d+ ")(/[ !#-\[\]-~]*/\.\./[ !#-\[\]-~]*)(?=")')
_PRECOMPILED = "headers.pch"
_LEAST_PREAMBLE = 200_000
"""A shorter one is not worth a second precompiled header."""

Result = TypeVar("Result")


@dataclass(frozen=True)
class Unit:
    own: str
    """With a line such as `#run 2` in the place of each run."""
    runs: list[str]
    """Each stretch of shared headers."""
    on_library: bool
    parsing: Sequence[str]
    """The compiler's flags that decide how the text is parsed."""

    @staticmethod
    def split(text: str, shared: tuple[str, ...], on_library: bool, parsing: Sequence[str]) -> "Unit":
        """`shared` holds the start of each shared header's path."""
        start, *parts = _MARKER.split(text)
        own, runs = [start], list[list[str]]()
        run: list[str] | None = None
        for marker, file, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            is_shared = file.startswith(shared) or ("/../" in file and os.path.normpath(file).startswith(shared))
            if is_shared and run is None:
                own.append(f"\n#run {len(runs)}")
                runs.append(run := [])
            elif not is_shared and body.strip():
                run = None
            (own if run is None else run).extend((marker, body))
        return Unit("".join(own), list(map("".join, runs)), on_library, parsing)

    @functools.cached_property
    def files(self) -> set[str]:
        return {file for text in (self.own, *self.runs) for _, file in _MARKER.findall(text)}

    def file_at(self, position: int) -> str:
        """The file that a place in the author's text comes from."""
        return str(_MARKER.findall(self.own, 0, position)[-1][1])

    def compile(self, cpp: str, compile_: Callable[[str, list[str]], Result], shared: tuple[str, ...] = ()) -> Result:
        """`cpp` is the author's text as standard C++. `compile_` is given a text, and the flags that it needs.

        A precompiled header comes before all of the author's text. Where that order fails, the true one decides.
        Whatever the text starts with from the `shared` folders is precompiled too.
        """
        if self.on_library and not self._has_run_in_a_scope():
            with contextlib.suppress(CompileError):
                return compile_(*self._after_preamble(_PLACE_OF_RUN.sub("", cpp), shared, self._precompiled))
        runs = self._as_cpp("\0".join(self.runs)).split("\0")
        whole = _PLACE_OF_RUN.sub(lambda place: runs[int(place[1])], cpp)
        if shared and not self.on_library:
            with contextlib.suppress(CompileError):
                return compile_(*self._after_preamble(whole, shared, None))
        return compile_(whole, [*self.parsing])

    def _after_preamble(self, text: str, shared: tuple[str, ...], header: Path | None) -> tuple[str, list[str]]:
        preamble, rest = precompiled.preamble(text, shared)
        if len(preamble) >= (_LEAST_PREAMBLE if header else 1):
            text, header = text[rest:], self._header(preamble, str, precompiled.use(header) if header else ())
        return _NESTING.sub(r"\1", text), [*self.parsing, *(precompiled.use(header) if header else ())]

    def _has_run_in_a_scope(self) -> bool:
        """Such a run would mean something else at the start, and might still compile."""
        before = (self.own[: place.start()] for place in _PLACE_OF_RUN.finditer(self.own))
        return any(text.count("{") != text.count("}") or text.count("#pragma pack") % 2 for text in before)

    @functools.cached_property
    def _precompiled(self) -> Path:
        # The markers of the author's files have no text after them, and would make each kernel's headers differ.
        _, *parts = _MARKER.split("".join(self.runs))
        kept = (marker + body.rstrip() for marker, body in zip(parts[::3], parts[2::3], strict=True) if body.strip())
        text = _NESTING.sub(r"\1", "".join(kept))
        return self._header(text, self._as_cpp, ["-fpch-instantiate-templates"])

    def _header(self, text: str, as_cpp: Callable[[str], str], flags: Sequence[str]) -> Path:
        def build(folder: Path) -> list[Path]:
            cpp, options = as_cpp(f"{text}\n"), [*self.parsing, *flags, "-c"]
            precompiled.write(compiler.compile_preprocessed, cpp, options, folder / _PRECOMPILED)
            return [Path(file) for file in (__file__, dialect.__file__, library_hooks.__file__)]

        key = ("ascend headers", hashlib.sha256(text.encode("latin-1")).hexdigest(), [*self.parsing, *flags])
        return cache.cached(key, build) / _PRECOMPILED

    def _as_cpp(self, text: str) -> str:
        return dialect.headers_to_cpp(library_hooks.hooked(_with_direct_paths(text))) if self.on_library else text


def _with_direct_paths(text: str) -> str:
    """Huawei's headers include each other through so many `..` that their paths make up a third of the text."""
    direct = functools.cache(os.path.realpath)
    return _ROUNDABOUT_FILE.sub(lambda marker: f"{marker[1]}{direct(marker[2])}", text)
