"""The transpiler's passes, in order."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from chipless.amd.binary import build
from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.binary.names import plain_name
from chipless.amd.chips import GFX942
from chipless.amd.isa.locations import disassembled
from chipless.amd.transpiler import metadata
from chipless.amd.transpiler.activity import certain_bits
from chipless.amd.transpiler.calls import inlined
from chipless.amd.transpiler.functions import Functions
from chipless.amd.transpiler.idle_paths import Idling
from chipless.amd.transpiler.line_table import LineTable
from chipless.amd.transpiler.lowering import lower, trapping
from chipless.amd.transpiler.raiser import Facts, raise_kernel
from chipless.amd.transpiler.refusal import Refusal, Untranslatable
from chipless.amd.transpiler.tensor_moves import with_loops
from chipless.amd.transpiler.writer import IMAGE
from chipless.machine.progress import Progress
from chipless.report.errors import CompileError
from chipless.report.text import printable
from chipless.toolchain import compiler

_COMPILE = [
    *(*build.clang_for(GFX942), "-w", "-fPIC", *build.NO_SINKING),
    # The original's compiler has already contracted, unrolled and combined atomics as far as its author allowed.
    *("-O2", "-ffp-contract=off", "-fno-unroll-loops", "-mllvm", "-amdgpu-atomic-optimizer-strategy=None"),
    # This would give an `if` an `else`, from which LLVM 22's StructurizeCFG may hoist a value onto the wrong path.
    *("-mllvm", "-enable-pre=false", "-mllvm", "-enable-load-pre=false"),
    # In LDS, scratch would lie over the dynamic part. And the pass that would move it there can crash LLVM 22.
    *("-Xclang=-target-feature", "-Xclang=-promote-alloca"),
    *("-S", "-x", "ir", "-", "-o", "-"),
]
_SYMBOL = re.compile(r"[A-Za-z_][\w.$]*", re.ASCII)
_FIRST_ERROR = re.compile(r"(?i)error: (?:error in backend: )?(.{1,120})")


class Translation(NamedTuple):
    code: bytes
    refusals: dict[str, str]
    """Why a kernel has no exact form, by its symbol. In `code` it only traps."""


def translate(binary: Binary) -> bytes:
    """Every kernel, or else Untranslatable."""
    if not binary.kernels:
        raise Untranslatable("the code object has no kernels to transpile")
    code, refusals = translate_each(binary)
    if refusals:
        raise Untranslatable("\n".join(refusals.values()))
    return code


def translate_each(binary: Binary) -> Translation:
    module = _Module(binary)
    try:
        return Translation(module.build(module.functions), module.refusals)
    except CompileError:
        module.refuse_what_llvm_rejects()
        return Translation(module.build(module.functions), module.refusals)


class _Module:
    def __init__(self, binary: Binary) -> None:
        self._binary, self._lines = binary, LineTable(binary.lines)
        self._kernels = {metadata.placeholder(number): kernel for number, kernel in enumerate(binary.kernels.values())}
        self.functions: dict[str, list[str]] = {}
        self.refusals: dict[str, str] = {}
        functions = Functions(binary)
        with Progress() as progress, np.errstate(all="ignore"):
            for done, (symbol, kernel) in enumerate(self._kernels.items()):
                progress.show(f"transpiled {done} of {len(self._kernels)} kernels")
                try:
                    self.functions[symbol] = _function(binary, functions, kernel, symbol, self._lines)
                except Refusal as refusal:
                    self._refuse(symbol, _explained(binary, refusal))

    def build(self, symbols: Iterable[str]) -> bytes:
        lines = [f"@{IMAGE} = external hidden addrspace(1) global [0 x i8], align 4096"]
        lines += [line for symbol in symbols for line in self.functions[symbol]]
        assembly = compiler.run(_COMPILE, "\n".join([*lines, *self._lines.definitions(), ""]))
        return build.assemble(metadata.packaged(assembly, self._binary, self._kernels), GFX942)

    def refuse_what_llvm_rejects(self) -> None:
        for symbol, (signature, *body) in self.functions.items():
            if self._complaint(symbol):
                # LLVM 22 crashes on some of the selects that its own vectoriser makes.
                self.functions[symbol] = [signature.replace(" nounwind", " nounwind noimplicitfloat"), *body]
                if complaint := self._complaint(symbol):
                    self._refuse(symbol, f"LLVM has no {GFX942.name} code for it ({complaint})")

    def _complaint(self, symbol: str) -> str | None:
        try:
            self.build([symbol])
        except CompileError as error:
            return found[1] if (found := _FIRST_ERROR.search(str(error))) else "it crashed"
        return None

    def _refuse(self, symbol: str, reason: str) -> None:
        kernel = self._kernels[symbol]
        self.refusals[kernel.name] = printable(f"cannot transpile {plain_name(kernel.name)}: {reason}")
        if _SYMBOL.fullmatch(kernel.name):
            self.functions[symbol] = trapping(kernel, symbol)


def _function(binary: Binary, functions: Functions, kernel: Kernel, symbol: str, lines: LineTable) -> list[str]:
    lds = kernel.descriptor["GROUP_SEGMENT_FIXED_SIZE"]
    if lds > GFX942.lds_bytes:
        raise Refusal(None, f"it needs {lds} bytes of LDS, and a workgroup on {GFX942.name} has {GFX942.lds_bytes}")
    if not _SYMBOL.fullmatch(kernel.name):
        raise Refusal(None, "its name is not one that the assembler takes")
    code = with_loops(inlined(functions, kernel))
    first = raise_kernel(binary, kernel, code, None)
    idling = Idling(first)
    if math.prod(kernel.required_block or [1]) % binary.chip.lanes and idling.needs_ghost_lanes():
        facts = Facts(frozenset(), {}, ghost_lanes=True)
    else:
        lane_branches = idling.lane_branches()
        facts = Facts(lane_branches, certain_bits(first, lane_branches))
    return lower(kernel, raise_kernel(binary, kernel, code, facts), symbol, lines, ghost_lanes=facts.ghost_lanes)


def _explained(binary: Binary, refusal: Refusal) -> str:
    return str(refusal) if refusal.address is None else f"{_place(binary, refusal.address)}: {refusal}"


def _place(binary: Binary, address: int) -> str:
    line = binary.lines.at(address)
    return f"{disassembled(binary, address)} at {address:#x}{f' ({line})' if line else ''}"
