"""Rewrites LLVM IR so that a kernel's own accesses to device memory go to the model.

An access is to device memory when its pointer has an address space or, on a target with plain pointers, a low value.
Each becomes a call of a small helper, one per type, which hands over to the functions in runtime/threads.cpp.
"""

import functools
import re

from chipless.toolchain.sources import split_arguments
from chipless.toolchain.values import LOW_SPACE, VOLATILE_LOW_SPACE, element_code

_DEVICE_POINTER = re.compile(r"ptr addrspace\((\d+)\) ")
_LOAD = re.compile(r"(\s*%\S+ = )load (?:volatile )?(.*)")
_STORE = re.compile(r"\s*store (?:volatile )?(.*)")
_ATOMIC = re.compile(r"\s*(?:%\S+ = )?(?:atomicrmw|cmpxchg|load atomic|store atomic) ")
_BLOCK = re.compile(r"\s*(?:tail )?call void @llvm\.(memcpy|memmove|memset)(?:\.inline)?((?:\.p\d+)+)\.i64\((.*)\)(.*)")
_TYPE = re.compile(r"ptr addrspace\(\d+\)|<\{.*?\}>|<[^>]*>|\{[^}]*\}|\[[^]]*\]|%\"[^\"]*\"|\S+")
_LOCAL = re.compile(r"\n  (%\S+) = alloca ")
_DERIVED_POINTER = re.compile(r"\s*(%\S+) = getelementptr (.*)")
# clang gives a parameter's own copy a name that ends in .addr, and most accesses are to those.
_WITH_POINTER = re.compile(
    r"\n(  (?:(?:store|%\S+ = load) (?!.*, ptr %[\w.]+\.addr\d*, align)"
    r"|%\S+ = getelementptr |.{0,5}call void @llvm\.mem).*)"
)
_OUR_FUNCTION = re.compile(r"[^@]*@(?:chipless_|_ZN8chipless4Bits)")
_DEBUG = re.compile(r", !dbg !\d+")
_CONSTRUCTORS = re.compile(r"\n@llvm\.global_ctors = .*")
_KEPT_FOR_REWRITES = re.compile(r"\n@llvm\.(?:compiler\.)?used = .*")
# The IR does not say whether an integer is signed. The type serves only to show a watched store.
_ELEMENTS = {"half": "float16", "bfloat": "bfloat16", "float": "float32", "double": "float64"} | {
    f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)
}
HELPER_ATTRIBUTES = 'nounwind sanitize_memory "frame-pointer"="all"'
_DECLARATIONS = """
declare void @chipless_move(i64, i64, i64, i64, i64, i64, i64)
declare void @chipless_fill(i64, i64, i8, i64)
declare void @chipless_move_by_value(ptr, ptr, i64)
declare void @chipless_fill_by_value(ptr, i8, i64)
declare void @chipless_atomic()
"""


def route(ir: str, *, by_value: bool) -> str:
    """With `by_value`, any address that fits in 32 bits is device memory. The host's own are all higher."""
    router = _RouterByValue() if by_value else _Router()
    head, *functions = ir.split("\ndefine ")
    routed = "\ndefine ".join([_KEPT_FOR_REWRITES.sub("", head), *map(router.function, functions)])
    # Real frames give each library call the user's line, with no need for inlining records.
    routed = re.sub(r"(\nattributes #.*) alwaysinline", r"\1", routed)
    return "".join([_defer_constructors(routed), _DECLARATIONS, *router.definitions])


def _defer_constructors(ir: str) -> str:
    """Globals are constructed by each core as it starts, not once when the library is loaded."""
    table = _CONSTRUCTORS.search(ir)
    names = re.findall(r'i32 \d+, ptr (@"[^"]*"|@[^\s,]+)', table[0]) if table else []
    calls = "".join(f"  call void {name}()\n" for name in names)
    ir = re.sub(r"\ndeclare .*@chipless_construct\(.*", "", _CONSTRUCTORS.sub("", ir))
    return ir + f"\ndefine hidden void @chipless_construct() {HELPER_ATTRIBUTES} {{\n{calls}  ret void\n}}\n"


class _Router:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[tuple[str, str, str], str] = {}

    def function(self, text: str) -> str:
        if "addrspace(" not in text:
            return text
        return "\n".join([self._rewrite(line) if "addrspace(" in line else line for line in text.split("\n")])

    def _rewrite(self, line: str) -> str:
        debug = _debug(line)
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
            body += f"  call void @chipless_fill(i64 {spaces[0]}, i64 %target, i8 %byte, i64 %size)\n"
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
            self.definitions.append(f"define internal {result} {name}({parameters}) {HELPER_ATTRIBUTES} {{\n{body}}}\n")
        return self._names[key]


class _RouterByValue(_Router):
    def __init__(self) -> None:
        super().__init__()
        self._locals: set[str] = set()

    def function(self, text: str) -> str:
        if _OUR_FUNCTION.match(text):
            return text
        self._locals = set(_LOCAL.findall(text))
        pieces = _WITH_POINTER.split(text)
        pieces[1::2] = ["\n" + self._rewrite(line) for line in pieces[1::2]]
        return "".join(pieces)

    def _rewrite(self, line: str) -> str:
        if self._is_plain(line):
            return line
        if match := _DERIVED_POINTER.match(line):
            if self._is_host(split_arguments(match[2])[1]):
                self._locals.add(match[1])
        elif match := _BLOCK.fullmatch(line):
            arguments = split_arguments(match[3])[:3]
            if not all(map(self._is_host, arguments[: 1 if match[1] == "memset" else 2])):
                function = "chipless_fill_by_value" if match[1] == "memset" else "chipless_move_by_value"
                return f"  call void @{function}({', '.join(arguments)}){_debug(line)}"
        elif match := _LOAD.fullmatch(line):
            kind, pointer, alignment, *_ = split_arguments(match[2])
            if not (self._is_host(pointer) or _ATOMIC.match(line)):
                space = _low_space(line)
                device = f"%far = call {kind} {self._load(kind, space, alignment)}(ptr addrspace({space}) %low)"
                host = f"%near = load {kind}, ptr %pointer, {alignment}"
                body = _either(space, f"{device}\n  ret {kind} %far", f"{host}\n  ret {kind} %near")
                return f"{match[1]}call {kind} {self._helper(kind, 'ptr %pointer', body)}({pointer}){_debug(line)}"
        elif match := _STORE.fullmatch(line):
            value, pointer, alignment, *_ = split_arguments(match[1])
            if not (self._is_host(pointer) or _ATOMIC.match(line)) and (typed := _TYPE.match(value)):
                space, stored = _low_space(line), f"{typed[0]} %value"
                device = f"call void {self._store(typed[0], space, alignment)}({stored}, ptr addrspace({space}) %low)"
                body = _either(space, f"{device}\n  ret void", f"store {stored}, ptr %pointer, {alignment}\n  ret void")
                helper = self._helper("void", f"{stored}, ptr %pointer", body)
                return f"  call void {helper}({value}, {pointer}){_debug(line)}"
        return line

    def _is_plain(self, line: str) -> bool:
        """A quick answer for most lines, which load or store a local."""
        before, _, after = line.rpartition(", ptr ")
        return after.partition(",")[0] in self._locals and (before.startswith("  store ") or " = load " in before)

    def _is_host(self, pointer: str) -> bool:
        """Whether a pointer is plainly to a local or a global. Most are, and they need no test as they run."""
        return "@" in pointer or pointer.rpartition(" ")[2] in self._locals


def _low_space(line: str) -> str:
    return str(VOLATILE_LOW_SPACE if " volatile " in line else LOW_SPACE)


def _either(space: str, device: str, host: str) -> str:
    return (
        "  %address = ptrtoint ptr %pointer to i64\n"
        f"  %is_low = icmp ult i64 %address, {1 << 32}\n"
        "  br i1 %is_low, label %device, label %host\n"
        f"device:\n  %low = inttoptr i64 %address to ptr addrspace({space})\n  {device}\n"
        f"host:\n  {host}\n"
    )


def _debug(line: str) -> str:
    return found[0] if (found := _DEBUG.search(line)) else ""


@functools.cache
def _scalar_body(kind: str, space: str, alignment: str, ends: str) -> str:
    element = element_code(_ELEMENTS[kind]) if kind in _ELEMENTS else 0
    size = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"
    return (
        "  %here = ptrtoint ptr %slot to i64\n"
        f"  %there = ptrtoint ptr addrspace({space}) %pointer to i64\n"
        f"  call void @chipless_move({ends}, i64 {size}, i64 {alignment.removeprefix('align ')}, i64 {element})\n"
    )
