"""Rewrites LLVM IR so that a kernel's own accesses to device memory go to the model.

An access is to device memory when its pointer has an address space. Each becomes a call of a small helper, one per
type, which hands over to the functions in include/chipless/device.h.
"""

import re

from chipless.toolchain.sources import split_arguments
from chipless.toolchain.values import element_code

_DEVICE_POINTER = re.compile(r"ptr addrspace\((\d+)\) ")
_LOAD = re.compile(r"(\s*%\S+ = )load (?:volatile )?(.*)")
_STORE = re.compile(r"\s*store (?:volatile )?(.*)")
_ATOMIC = re.compile(r"\s*(?:%\S+ = )?(?:atomicrmw|cmpxchg|load atomic|store atomic) ")
_BLOCK = re.compile(r"\s*(?:tail )?call void @llvm\.(memcpy|memmove|memset)(?:\.inline)?((?:\.p\d+)+)\.i64\((.*)\)(.*)")
_TYPE = re.compile(r"ptr addrspace\(\d+\)|<\{.*?\}>|<[^>]*>|\{[^}]*\}|\[[^]]*\]|%\"[^\"]*\"|\S+")
_DEBUG = re.compile(r", !dbg !\d+")
_CONSTRUCTORS = re.compile(r"^@llvm\.global_ctors = .*$", re.MULTILINE)
# The IR does not say whether an integer is signed. The type serves only to show a watched store.
_ELEMENTS = {"half": "float16", "bfloat": "bfloat16", "float": "float32", "double": "float64"} | {
    f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)
}
_HELPER_ATTRIBUTES = 'nounwind sanitize_memory "frame-pointer"="all"'


def route(ir: str) -> str:
    router = _Router()
    lines = [router.rewrite(line) if "addrspace(" in line else line for line in ir.split("\n")]
    # Real frames give each library call the user's line, with no need for inlining records.
    routed = re.sub(r"(?m)^(attributes #.*) alwaysinline", r"\1", "\n".join(lines))
    return _defer_constructors(routed) + "".join(router.definitions)


def _defer_constructors(ir: str) -> str:
    """Globals are constructed by each core as it starts, not once when the library is loaded."""
    table = _CONSTRUCTORS.search(ir)
    names = re.findall(r'i32 \d+, ptr (@"[^"]*"|@[^\s,]+)', table[0]) if table else []
    calls = "".join(f"  call void {name}()\n" for name in names)
    ir = re.sub(r"(?m)^declare .*@chipless_construct\(.*$", "", _CONSTRUCTORS.sub("", ir))
    return ir + f"\ndefine hidden void @chipless_construct() {_HELPER_ATTRIBUTES} {{\n{calls}  ret void\n}}\n"


class _Router:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[tuple[str, str, str], str] = {}

    def rewrite(self, line: str) -> str:
        debug = found[0] if (found := _DEBUG.search(line)) else ""
        if _ATOMIC.match(line):
            return f"  call void @chipless_atomic(){debug}\n{line}"
        if match := _BLOCK.fullmatch(line):
            return self._block(match[1], match[2].split(".p")[1:], split_arguments(match[3])[:3]) + debug
        if match := _LOAD.fullmatch(line):
            kind, pointer, alignment, *_ = split_arguments(match[2])
            if space := _DEVICE_POINTER.match(pointer):
                return f"{match[1]}call {kind} {self._load(kind, space[1], alignment)}({pointer}){debug}"
        if match := _STORE.fullmatch(line):
            value, pointer, alignment, *_ = split_arguments(match[1])
            if (space := _DEVICE_POINTER.match(pointer)) and (typed := _TYPE.match(value)):
                return f"  call void {self._store(typed[0], space[1], alignment)}({value}, {pointer}){debug}"
        return line

    def _load(self, kind: str, space: str, alignment: str) -> str:
        body = _scalar_body(kind, space, alignment, f"i64 0, i64 %here, i64 {space}, i64 %there")
        body += f"  %value = load {kind}, ptr %slot\n  ret {kind} %value\n"
        return self._helper(kind, f"ptr addrspace({space}) %pointer", f"  %slot = alloca {kind}\n{body}")

    def _store(self, kind: str, space: str, alignment: str) -> str:
        body = f"  %slot = alloca {kind}\n  store {kind} %value, ptr %slot\n"
        body += _scalar_body(kind, space, alignment, f"i64 {space}, i64 %there, i64 0, i64 %here")
        return self._helper("void", f"{kind} %value, ptr addrspace({space}) %pointer", body + "  ret void\n")

    def _block(self, operation: str, spaces: list[str], arguments: list[str]) -> str:
        to = f"ptr addrspace({spaces[0]}) %to"
        body = f"  %target = ptrtoint {to} to i64\n"
        if operation == "memset":
            source = "i8 %byte"
            body += "  %wide = zext i8 %byte to i64\n"
            body += f"  call void @chipless_fill(i64 {spaces[0]}, i64 %target, i64 %wide, i64 %size)\n"
        else:
            source = f"ptr addrspace({spaces[1]}) %from"
            body += f"  %source = ptrtoint {source} to i64\n"
            ends = f"i64 {spaces[0]}, i64 %target, i64 {spaces[1]}, i64 %source"
            body += f"  call void @chipless_move({ends}, i64 %size, i64 1, i64 0)\n"
        helper = self._helper("void", f"{to}, {source}, i64 %size", body + "  ret void\n")
        return f"  call void {helper}({', '.join(arguments)})"

    def _helper(self, result: str, parameters: str, body: str) -> str:
        key = (result, parameters, body)
        if key not in self._names:
            name = self._names[key] = f"@chipless.access.{len(self._names)}"
            self.definitions.append(
                f"define internal {result} {name}({parameters}) {_HELPER_ATTRIBUTES} {{\n{body}}}\n"
            )
        return self._names[key]


def _scalar_body(kind: str, space: str, alignment: str, ends: str) -> str:
    element = element_code(_ELEMENTS[kind]) if kind in _ELEMENTS else 0
    size = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"
    return (
        "  %here = ptrtoint ptr %slot to i64\n"
        f"  %there = ptrtoint ptr addrspace({space}) %pointer to i64\n"
        f"  call void @chipless_move({ends}, i64 {size}, i64 {alignment.removeprefix('align ')}, i64 {element})\n"
    )
