"""Rewrites a kernel's IR where the host's processor and the chip's RISC-V threads differ. riscv.h has the helpers."""

import re

from chipless.tensix.instructions.semaphores import ATOMIC_OPERATIONS

_DIVISION = re.compile(r"(\s*%\S+ = )([us](?:div|rem)) (?:exact )?(i32|i64) ([^,]+), (%[^,]+|0|-1)(,.*)?")
_ATOMIC_ACCESS = re.compile(r"(\s*(?:%\S+ = load|store)) atomic (?:volatile )?(.*?)(?: syncscope\S+)? \w+(, align .*)")
_UPDATE = re.compile(r"(\s*%\S+ = )atomicrmw (?:volatile )?(\w+) (ptr [^,]+), (i32 \S+) .*?(, !dbg !\d+)?")
_EXCHANGE = re.compile(r"\s*%\S+ = cmpxchg (?:weak )?(?:volatile )?(ptr [^,]+), .*?(, !dbg !\d+)?")
_FENCE = re.compile(r"\s*fence (?!syncscope).*?(, !dbg !\d+)?")
_MARKS = ("div ", "rem ", "atomic", "cmpxchg", "fence ")


def lower(ir: str) -> str:
    head, *functions = ir.split("\ndefine ")
    return "\ndefine ".join([head, *map(_lowered_function, functions)])


def _lowered_function(text: str) -> str:
    if "@chipless_" in text[: text.index("\n")] or not any(mark in text for mark in _MARKS):
        return text
    return "\n".join(_lowered(line) if line.startswith("  ") else line for line in text.split("\n"))


def _lowered(line: str) -> str:
    if match := _DIVISION.fullmatch(line):
        result, operation, kind, dividend, divisor, rest = match.groups("")
        return f"{result}call {kind} @chipless_{operation}_{kind}({kind} {dividend}, {kind} {divisor}){rest}"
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
