"""Rewrites LLVM IR so that an integer division by zero gives an undefined value, where the host would stop.

Observed: catlass divides by zero when a core has no next tile, drops the result, and passes on the chip.
"""

import re

from chipless.toolchain.instrumentation import HELPER_ATTRIBUTES

_DIVISION = re.compile(r"(?m)(\n  %\S+ = )([su](?:div|rem)) (i32|i64) (\S+), (%[^\s,]+|0)(, !dbg !\d+)?$")
_HELPER = """
define internal {kind} @chipless.{operation}.{kind}({kind} %a, {kind} %b) {attributes} {{
  %is_zero = icmp eq {kind} %b, 0
  br i1 %is_zero, label %zero, label %other
zero:
  %word = call i64 @chipless_divide_by_zero()
  %undefined = {narrow} i64 %word to {kind}
  ret {kind} %undefined
other:
  %result = {operation} {kind} %a, %b
  ret {kind} %result
}}
"""


def guard(ir: str) -> str:
    used: set[tuple[str, str]] = set()

    def call(division: re.Match[str]) -> str:
        result, operation, kind, a, b, debug = division.groups("")
        used.add((operation, kind))
        return f"{result}call {kind} @chipless.{operation}.{kind}({kind} {a}, {kind} {b}){debug}"

    return _DIVISION.sub(call, ir) + "".join(
        _HELPER.format(
            attributes=HELPER_ATTRIBUTES, operation=operation, kind=kind, narrow="trunc" if kind == "i32" else "bitcast"
        )
        for operation, kind in sorted(used)
    )
