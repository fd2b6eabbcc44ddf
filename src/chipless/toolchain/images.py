"""Builds one preprocessed kernel into an image: a library that the model can run, and the facts needed to run it."""

import ctypes
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chipless.report.errors import CompileError
from chipless.toolchain import compiler, instrumentation, lines
from chipless.toolchain.channel import LastingBytes
from chipless.toolchain.values import CType

ENTRY = "chipless_entry"
ENTRY_FILE = "<kernel name>"
TELL_CALLS_APART = "-finstrument-function-entry-bare"
"""A flag for the front end, without which a request has no `new_frames`."""

_SANITIZER = ["-Xclang", "-fsanitize=kernel-memory", "-Xclang", "-fno-sanitize-memory-param-retval"]
# Even -O1 deletes spin loops and bad loads, and merges calls from different lines. On-chip address 0 is valid.
_FRONT_END = [
    *("-O0", "-gline-tables-only", "-fno-omit-frame-pointer", "-fno-delete-null-pointer-checks", "-ffp-contract=off"),
    *("-fvisibility=hidden", "-fno-stack-protector", "-fstack-clash-protection", "-fno-c++-static-destructors"),
    *("-fno-builtin-abort", "-gdwarf-4", *_SANITIZER, "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "-"),
]
NO_PASSES = ("-O0", "-Xclang", "-disable-llvm-passes", "-emit-llvm")
_ONLY_ENCODE = ("-Xclang", "-no-emit-llvm-uselists", "-mllvm", "-disable-auto-upgrade-debug-info")
_LINKING = [
    # Binding at load time keeps the writable segment, which each thread copies, free of lazy relocations.
    *("-z", "now", "-z", "norelro", "--wrap=abort", "--wrap=__assert_fail"),
    # The linker can run passes that clang cannot. With locals in registers, the sanitizer adds a third as much code.
    "--lto-newpm-passes=globaldce,function(mem2reg),msan<kernel>",
    # A local that nothing has set or marked stays clean, as it is in memory. An origin needs no history.
    *("-mllvm", "-msan-poison-undef=0", "-mllvm", "-msan-track-origins=1"),
    *("--lto-O0", "--lto-CGO0", "--disable-verify", "--threads=1"),
]
_EXECUTABLE, _WRITABLE = 1, 2
_RUNTIME_SYMBOLS = (
    "chipless_",
    "__wrap_",
    "__msan_",
    "__ubsan_",
    "__extendhf",
    "__truncsf",
    "__truncdf",
    "__cyg_profile_",
)


@dataclass(frozen=True)
class Parameter:
    type: CType
    size: int


@dataclass(frozen=True)
class Image:
    library: bytes
    line_table: bytes | Path
    """Or where to keep it, beside the library, if it is made only when a line is first needed."""
    entry: int
    """Like the next two fields, an offset from where the library is loaded."""
    code_end: int
    globals: range
    parameters: tuple[Parameter, ...]

    @staticmethod
    def open(stem: Path) -> "Image":
        facts = json.loads(stem.with_suffix(".json").read_text())
        parameters = tuple(Parameter(CType.decode(word), word >> 16) for word in facts["signature"])
        library, table = (LastingBytes(stem.with_suffix(each).read_bytes()) for each in (".so", ".lines"))
        return Image(library, table, facts["entry"], facts["code_end"], range(*facts["globals"]), parameters)


def build(
    preprocessed: str,
    kernel: str,
    stem: Path,
    *,
    language: Iterable[str] = (),
    by_value: bool = False,
    lower: Callable[[str], str] = str,
) -> None:
    """Write the files that `Image.open(stem)` reads. `kernel` is the C++ name of the function to run.

    `language` holds more flags for the front end, and `by_value` is that of `instrumentation.route`. `lower` is a
    target's own rewrite of the IR, before accesses are routed.
    """
    ir = lower(to_ir(preprocessed + _entry_source(kernel), language))
    facts = assemble(ir, stem, by_value=by_value, with_lines=True) | {"signature": signature(ir, "@chipless_signature")}
    stem.with_suffix(".json").write_text(json.dumps(facts))


def to_ir(preprocessed: str | Path, language: Iterable[str]) -> str:
    return compiler.compile_preprocessed(preprocessed, [*_FRONT_END, *language])


def assemble(ir: str, stem: Path, *, by_value: bool = False, with_lines: bool = False) -> dict[str, Any]:
    """Write the library of IR that defines ENTRY, and return where its parts lie."""
    routed = re.sub(r"(\nattributes #.*) optnone", r"\1", instrumentation.route(ir, by_value=by_value))
    unlinked, library = stem.with_suffix(".o"), stem.with_suffix(".so")
    compiler.compile_ir(routed, [*NO_PASSES, *_ONLY_ENCODE, "-c", "-o", str(unlinked)])
    compiler.link([unlinked], library, _LINKING)
    facts, imports = _inspect(elf := lines.read_library(library))
    _refuse_undefined(imports, unlinked)
    unlinked.unlink()
    if with_lines:
        lines.write_table(elf, stem.with_suffix(".lines"))
    return facts


def _entry_source(kernel: str) -> str:
    return f"""
# 1 "{ENTRY_FILE}"
constexpr auto chipless_kernel = &{kernel};
extern "C" {{
chipless::Kernel<decltype(chipless_kernel)> chipless_signature;
__attribute__((visibility("default"))) void {ENTRY}(void** words) {{ chipless_signature.run(chipless_kernel, words); }}
}}
"""


def signature(ir: str, variable: str) -> list[int]:
    """The words of a chipless::Kernel."""
    start = ir.index(f"\n{variable} = ") + 1
    definition = ir[start : ir.index("\n", start)]
    return [int(word) for word in re.findall(r"i64 (\d+)", definition)][1:]


def _inspect(elf: Any) -> tuple[dict[str, Any], list[str]]:
    """Where a library's parts lie, and the names that it imports."""
    symbols = {symbol.name: symbol for symbol in elf.get_section_by_name(".dynsym").iter_symbols()}
    # They are in this order, and what follows them is slow to read.
    segments = elf.iter_segments("PT_LOAD")
    code, data = (next(each for each in segments if each["p_flags"] & flag) for flag in (_EXECUTABLE, _WRITABLE))
    facts = {
        "entry": symbols[ENTRY]["st_value"],
        "code_end": code["p_vaddr"] + code["p_memsz"],
        "globals": [data["p_vaddr"], data["p_vaddr"] + data["p_memsz"]],
    }
    return facts, [name for name, symbol in symbols.items() if name and symbol["st_shndx"] == "SHN_UNDEF"]


def _refuse_undefined(imports: list[str], unlinked: Path) -> None:
    system = ctypes.CDLL("libm.so.6")  # Its lookups reach libc too.
    supplied = [name for name in imports if name.startswith(_RUNTIME_SYMBOLS) or hasattr(system, name)]
    if supplied == imports:
        return
    try:  # Only the linker's own complaint has the names as the author wrote them.
        strict = [*_LINKING, "--no-undefined", *(f"--defsym={name}=0" for name in supplied)]
        compiler.link([unlinked], unlinked.with_suffix(".strict"), strict)
    except CompileError as error:
        missing = ", ".join(re.findall(r"undefined symbol: (.*)", str(error)))
        raise CompileError(f"the kernel calls functions that its source does not define: {missing}") from None
