"""hipRTC: builds a kernel from the text that a running program gives."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from chipless.amd.chips import Chip
from chipless.amd.host.cc import command, driver
from chipless.amd.host.hip.requests import unsupported
from chipless.report.errors import CompileError, InputError
from chipless.runtime.protocol import Reply, Request

_POINTER = "__chipless_name_"


class _Program(NamedTuple):
    files: Mapping[str, str]
    """By name, the source and then its headers."""
    expressions: Sequence[str]
    """Kernels and variables whose symbols the program will ask for."""
    current_folder: str
    options: Sequence[str]


def compile_program(request: Request, chip: Chip, home: Path) -> Reply:
    """The log, the symbols and the code. The sources stay in `home`, since a finding quotes them."""
    program = _parsed(request)
    if "-fgpu-rdc" in program.options:
        raise unsupported(request.call, "chipless does not model -fgpu-rdc in hipRTC", "compile one whole program.")
    try:
        code, ir = _build(program, chip, Path(tempfile.mkdtemp(dir=home)))
        symbols = "".join(f"{_symbol(ir, *each)}\0" for each in enumerate(program.expressions)).encode("latin-1")
    except (CompileError, InputError, OSError) as error:
        log = os.fsencode(f"{error}\n\0")
        return Reply(values=(len(log), 0), data=log)
    return Reply(values=(0, len(symbols)), data=symbols + code)


def _parsed(request: Request) -> _Program:
    files, expressions, *_ = request.numbers
    texts = list(map(os.fsdecode, request.data.split(b"\0")[:-1]))
    texts[0] = Path(texts[0]).name or "program.hip"
    pairs, rest = texts[: 2 * files], texts[2 * files :]
    folder, *options = rest[expressions:]
    return _Program(dict(zip(pairs[::2], pairs[1::2], strict=True)), rest[:expressions], folder, options)


def _build(program: _Program, chip: Chip, folder: Path) -> tuple[bytes, str]:
    source = next(iter(program.files))
    pointers = "".join(
        f'\nextern "C" {{ __device__ const void* {_POINTER}{number} = (const void*)&{expression.lstrip("& ")}; }}'
        for number, expression in enumerate(program.expressions)
    )
    for name, text in program.files.items():
        if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise InputError(f"the name of the header {name!r} is absolute, or leads upwards")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(text + pointers * (name == source)))
    options = [re.sub("^--gpu-architecture", "--offload-arch", each) for each in program.options if each]
    options += [] if any(each.startswith("--offload-arch") for each in options) else [f"--offload-arch={chip.name}"]
    given = ["-DCHIPLESS_KERNELS_ONLY", "-include", "hip/hip_runtime.h", f"-I{folder}"]
    words = [*given, f"-working-directory={program.current_folder}", *options, "-x", "hip", str(folder / source)]
    return driver.device_code(command.parse(words), folder)


def _symbol(ir: str, number: int, expression: str) -> str:
    if not (found := re.search(rf'(?m)^@{_POINTER}{number} = [^@\n]*@"?([^\s",)]+)', ir)):
        raise InputError(f"the name expression {expression} is neither a kernel nor a variable")
    return found[1]
