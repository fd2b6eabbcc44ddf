"""How clang is told of Ascend's address spaces.

The maker's compiler turns a plain pointer into a `__gm__` pointer with no cast: a string literal, or what a host
program got from aclrtMalloc. clang does that only for OpenCL's generic space. So that stands for GM, and since its
number in the IR is fixed, GM and the space that has that number swap.
"""

import re

from chipless.ascend.chips import GM, SPACES

FLAGS = ("-Xclang", "-ffake-address-space-map")
"""Without these, x86 and ARM have no number for the generic space."""

_GENERIC = 4
_SWAPPED = {GM.number: _GENERIC, _GENERIC: GM.number}
_IN_IR = re.compile(rf"(?:(?<=addrspace\()|(?<=\.p))(?:{GM.number}|{_GENERIC})(?=[).(])")
_PLAIN_FROM_GM = re.compile(
    r"error: (?:assigning '[^']*__gm__.* to '([^'_]\w*[\w *]*\*)'.* changes address space"
    r"|cannot initialize a variable of type '([^'_]\w*[\w *]*\*)'.* of type '[^']*__gm__).*\n *\d+ \| (.*)"
)

ATTRIBUTES = {number: f"__attribute__((address_space({_SWAPPED.get(number, number)})))" for number in SPACES}
ATTRIBUTES[GM.number] = "__attribute__((opencl_generic))"


def declarations() -> list[str]:
    return [
        f"#define {space.qualifier} {ATTRIBUTES[number]}\n"
        f"template <class T> struct chipless::Type<{space.qualifier} T*> {{"
        f" static constexpr uint64_t code = {number} << 8 | chipless::element<std::remove_cv_t<T>>(); }};"
        for number, space in SPACES.items()
    ]


def renumber(ir: str) -> str:
    """Give each space its own number again."""

    def swap(line: str) -> str:
        return _IN_IR.sub(lambda number: str(_SWAPPED[int(number[0])]), line)

    return "\n".join([swap(line) if "addrspace(" in line else line for line in ir.split("\n")])


def named(message: str) -> str:
    """A compiler's message, with the qualifiers that the kernel's author wrote."""
    for number, space in SPACES.items():
        message = message.replace("__generic" if space is GM else ATTRIBUTES[number], space.qualifier)
    return message


def casts_for(message: str) -> dict[str, str]:
    """Host code may also keep a `__gm__` pointer in a plain one. Gives each line that clang refuses for that, cast."""
    found = _PLAIN_FROM_GM.findall(named(message))
    cast = {
        line: re.sub(r"= ([^;]*);", rf"= ({assigned or declared})(\1);", line, count=1)
        for assigned, declared, line in found
    }
    return {line: new for line, new in cast.items() if new != line}
