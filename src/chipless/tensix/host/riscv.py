"""Rewrites a kernel's IR where the host's processor and the chip's RISC-V threads differ. riscv.h has the helpers."""

import itertools
import re

from chipless.tensix.host import c_library
from chipless.tensix.instructions.semaphores import ATOMIC_OPERATIONS
from chipless.toolchain.instrumentation import HELPER_ATTRIBUTES

_DIVISION = re.compile(r"(\s*%\S+ = )([us](?:div|rem)) (?:exact )?(i32|i64) ([^,]+), (%[^,]+|0|-1)(,.*)?")
_ATOMIC_ACCESS = re.compile(r"(\s*(?:%\S+ = load|store)) atomic (?:volatile )?(.*?)(?: syncscope\S+)? \w+(, align .*)")
_UPDATE = re.compile(r"(\s*%\S+ = )atomicrmw (?:volatile )?(\w+) (ptr [^,]+), (i32 \S+) .*?(, !dbg !\d+)?")
_EXCHANGE = re.compile(r"\s*%\S+ = cmpxchg (?:weak )?(?:volatile )?(ptr [^,]+), .*?(, !dbg !\d+)?")
_FENCE = re.compile(r"\s*fence (?!syncscope).*?(, !dbg !\d+)?")
_MARKS = ("div ", "rem ", " atomic ", " atomicrmw ", " cmpxchg ", " fence ")
# RISC-V does not trap. A quotient by zero has every bit set, and the one that overflows is the dividend.
_SPECIAL_RESULTS = {"udiv": ("-1", "udiv {} %a, -1"), "urem": ("%a", "urem {} %a, -1")}
_SPECIAL_RESULTS |= {"sdiv": ("-1", "sub {} 0, %a"), "srem": ("%a", "and {} %a, 0")}
"""For a divisor of 0, and for one with every bit set."""
_DIVISION_CALL = re.compile(r"@chipless\.([us](?:div|rem))\.(i32|i64)\(")
_DIVISION_HELPER = """
define internal {kind} @chipless.{operation}.{kind}({kind} %a, {kind} %b) {attributes} {{
  %is_zero = icmp eq {kind} %b, 0
  br i1 %is_zero, label %zero, label %nonzero
zero:
  ret {kind} {by_zero}
nonzero:
  %is_full = icmp eq {kind} %b, -1
  br i1 %is_full, label %full, label %other
full:
  %special = {by_full}
  ret {kind} %special
other:
  %result = {operation} {kind} %a, %b
  ret {kind} %result
}}
"""
_ATOMIC_BUILTIN = re.compile(r"_(?:atomic_(?:fetch|exch|comp|thread|test|\w+_fetch)|_sync_|Atomic\b)")
_ATOMIC_HELPERS = """
# 1 "<generated>"
extern "C" __attribute__((used)) inline void chipless_keep_helpers() {
    chipless_fence(), chipless_update(0, nullptr, 0), chipless_before_exchange(nullptr);
}
"""


def helpers_for(preprocessed: str) -> str:
    """Text that has the compiler emit what `lower` may call. Few kernels need it, and it would slow all the others."""
    return _ATOMIC_HELPERS if _ATOMIC_BUILTIN.search(preprocessed) else ""


def lower(ir: str) -> str:
    head, *functions = c_library.define(ir).split("\ndefine ")
    lowered = "\ndefine ".join([head, *map(_lowered_function, functions)])
    return lowered + "".join(itertools.starmap(_division_helper, sorted(set(_DIVISION_CALL.findall(lowered)))))


def _division_helper(operation: str, kind: str) -> str:
    by_zero, by_full = _SPECIAL_RESULTS[operation]
    return _DIVISION_HELPER.format(
        operation=operation, kind=kind, by_zero=by_zero, by_full=by_full.format(kind), attributes=HELPER_ATTRIBUTES
    )


def _lowered_function(text: str) -> str:
    marks = [mark for mark in _MARKS if mark in text]
    if not marks or "@chipless_" in text[: text.index("\n")]:
        return text
    lines = text.split("\n")
    for index in {index for mark in marks for index, line in enumerate(lines) if mark in line and line[:2] == "  "}:
        lines[index] = _lowered(lines[index])
    return "\n".join(lines)


def _lowered(line: str) -> str:
    if match := _DIVISION.fullmatch(line):
        result, operation, kind, dividend, divisor, rest = match.groups("")
        return f"{result}call {kind} @chipless.{operation}.{kind}({kind} {dividend}, {kind} {divisor}){rest}"
    if match := _ATOMIC_ACCESS.fullmatch(line):
        return f"{match[1]} volatile {match[2]}{match[3]}"
    if (match := _UPDATE.fullmatch(line)) and match[2] in ATOMIC_OPERATIONS:
        result, operation, pointer, operand, debug = match.groups("")
        return (
            f"{result}call i32 @chipless_update(i32 {ATOMIC_OPERATIONS.index(operation)}, {pointer}, {operand}){debug}"
        )
    if match := _EXCHANGE.fullmatch(line):
        return f"  call void @chipless_before_exchange({match[1]}){match[2] or ''}\n{line}"
    if match := _FENCE.fullmatch(line):
        return f"  call void @chipless_fence(){match[1] or ''}"
    return line
