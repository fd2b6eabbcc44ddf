"""The C library's searches and comparisons, as IR. The host's own cannot follow a pointer into L1.

A kernel need not name them: `std::find` on 32-bit integers calls wmemchr, and `std::equal` calls memcmp.
"""

import re

from chipless.toolchain.instrumentation import HELPER_ATTRIBUTES

_SEARCH = """ptr @{name}(ptr %first, i32 %wanted, i64 %count) {attributes} {{
{loop}
  %is_found = icmp eq i{bits} %value, {wanted}
  br i1 %is_found, label %found, label %again
found:
  ret ptr %at
end:
  ret ptr null
}}"""
_COMPARISON = """i32 @{name}(ptr %first, ptr %second, i64 %count) {attributes} {{
{loop}
  %other_at = getelementptr i{bits}, ptr %second, i64 %index
  %other = load i{bits}, ptr %other_at, align {size}
  %differs = icmp ne i{bits} %value, %other
  br i1 %differs, label %found, label %again
found:
  %is_less = icmp {less} i{bits} %value, %other
  %sign = select i1 %is_less, i32 -1, i32 1
  ret i32 %sign
end:
  ret i32 0
}}"""
_LENGTH = """i64 @{name}(ptr %first) {attributes} {{
{loop}
  %is_found = icmp eq i{bits} %value, 0
  br i1 %is_found, label %end, label %again
end:
  ret i64 %index
}}"""
_LOOP = """start:
  {prologue}
  br label %test
again:
  %next = add i64 %index, 1
  br label %test
test:
  %index = phi i64 [ 0, %start ], [ %next, %again ]
  %is_over = icmp eq i64 %index, %count
  br i1 %is_over, label %end, label %look
look:
  %at = getelementptr i{bits}, ptr %first, i64 %index
  %value = load i{bits}, ptr %at, align {size}"""
_FUNCTIONS = {
    "memchr": (_SEARCH, 1, "%byte = trunc i32 %wanted to i8"),
    "wmemchr": (_SEARCH, 4, ""),
    "memcmp": (_COMPARISON, 1, ""),
    "bcmp": (_COMPARISON, 1, ""),
    "wmemcmp": (_COMPARISON, 4, ""),
    "strlen": (_LENGTH, 1, "%count = add i64 0, -1"),
}
"""Each one's form, the size of its elements, and what comes before its loop."""
_DECLARATION = re.compile(rf"\ndeclare [^@\n]*@({'|'.join(_FUNCTIONS)})\(.*")


def define(ir: str) -> str:
    """Those that the kernel calls. Their loads are then routed as its own are."""
    return _DECLARATION.sub(lambda declared: f"\ndefine internal {_definition(declared[1])}", ir)


def _definition(name: str) -> str:
    form, size, prologue = _FUNCTIONS[name]
    wanted, less = ("%byte", "ult") if size == 1 else ("%wanted", "slt")
    loop = _LOOP.format(prologue=prologue, bits=8 * size, size=size)
    return form.format(
        name=name, attributes=HELPER_ATTRIBUTES, loop=loop, bits=8 * size, size=size, wanted=wanted, less=less
    )
