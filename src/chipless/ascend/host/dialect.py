"""What the Ascend compiler reads that is not C++: kernel markers, task types, `[aicore]`, `<<<>>>` and assembly."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from chipless.ascend.chips import GM, TaskType
from chipless.ascend.host.address_spaces import ATTRIBUTES
from chipless.report.errors import InputError
from chipless.toolchain.sources import LITERAL, end_of_brackets, split_arguments

_MIX = r"__mix__\s*\(\s*\d+\s*,\s*\d+\s*\)"
_CORE_QUALIFIER = rf"\b(?:__vector__\b|__cube__\b|{_MIX})"
_MARKER = re.compile(
    r"""(?=["'\[_])"""  # This and its like only make the scan faster.
    rf"(?:{LITERAL}|(\b__global__\b|{_CORE_QUALIFIER}|\[\s*(?:host\s*,\s*)?aicore(?:\s*,\s*host)?\s*\](?=\s*[\w~:#])))"
)
_LAUNCH = re.compile(rf"{LITERAL}|(<<<[^;]*?>>>\s*)\(")
_ASSEMBLY = re.compile(rf"""(?=["'a_])(?:{LITERAL}|\b(?:asm|__asm__)(\s*(?:volatile|__volatile__)?\s*)\()""")
_ASSEMBLY_KEYWORD = re.compile(r"asm(?:__)?\b")
_NO_OPERATION = re.compile(r'"(nop|NOP)?"\s*(:[\s:]*("memory")?)?')
# As in the C library's `int f() asm("" "g");`. Ascend's mnemonics are in capitals.
_SYMBOL_LABEL = re.compile(r'(?:""\s*)*"[a-z_]\w*"')
_REGISTER_READ = re.compile(r'"\s*MOV\s+%0\s*,\s*(\w+)\s*(?:\\n)?"\s*:\s*"[+=]l"\s*(\([^:]*\))\s*')
_REGISTER_READERS = {"SYS_CNT": "get_sys_cnt", "PC": "get_pc"}
# PTO declares this builtin again, which would hide ours.
_REDECLARED = re.compile(r"\nu?int\d+_t get_block_idx\(\);")
_CALLEE = re.compile(r"[\w:]+$")
_GM = re.escape(ATTRIBUTES[GM.number])
_CONST_CAST = re.compile(rf'const_cast<((?:const\s+{_GM}|{_GM}(?:\s+const)?)\s+char\s*\*)>(?=\(\s*")')
_ON_CHIP = {attribute: number for number, attribute in ATTRIBUTES.items() if number != GM.number}
# As in `__ubuf__ float tile[256];`.
_PLAIN_ON_CHIP_ARRAY = re.compile(
    rf"({'|'.join(map(re.escape, _ON_CHIP))})( +[\w:<> ]+?) +(\w+) *((?:\[[^];\n]+\] *)+);"
)
_ON_CHIP_ARRAY = re.compile(rf"(?:\bstatic +)?{_PLAIN_ON_CHIP_ARRAY.pattern}")
# As in `template <class T, T... values> struct List`.
_VALUE_LIST = re.compile(
    r"template\s*<\s*(?:class|typename)\s+(\w+)\s*,\s*\1\s*\.\.\.\s*\w*\s*>\s*(?:struct|class)\s+(\w+)"
)
_SPECIALIZATION = re.compile(r"template\s*<([^<>;{}]*\.\.\.[^<>;{}]*)>\s*(?:struct|class)\s+\w+\s*<([^;{}]*)")
_KEYED_TASK_TYPE = re.compile(r"::chipless::keyed_task_type\(([^,;]*),([^,;]*),\s*(?:\w*::)*(\w+)\s*\)")
# Not __vector__ or __cube__: the maker's own examples send cross-core flags from a __vector__ kernel.
_WITHOUT_SCHEDULER = ("KERNEL_TYPE_AIV_ONLY", "KERNEL_TYPE_AIC_ONLY")
_LINE_MARKER = re.compile(r"(?m)^#.*$")
_TASK_TYPE = re.compile(
    rf"(?=__)(?:__enable_feature_for_compile_default\s*=\s*\(?\s*(?:\w*::)*(\w+)|({_CORE_QUALIFIER}))"
)
_TASK_TYPES = {
    **dict.fromkeys(("KERNEL_TYPE_AIV_ONLY", "KERNEL_TYPE_MIX_AIV_1_0", "__vector__", "__mix__(0,1)"), TaskType.VECTOR),
    **dict.fromkeys(("KERNEL_TYPE_AIC_ONLY", "KERNEL_TYPE_MIX_AIC_1_0", "__cube__", "__mix__(1,0)"), TaskType.CUBE),
    **dict.fromkeys(("KERNEL_TYPE_MIX_AIC_1_1", "__mix__(1,1)"), TaskType.MIX_1_1),
    **dict.fromkeys(("KERNEL_TYPE_MIX_AIC_1_2", "__mix__(1,2)"), TaskType.MIX_1_2),
}


@dataclass(frozen=True)
class Definition:
    name: str
    parameter_names: list[str]
    task_type_name: str | None
    span: slice
    """Where it lies in the preprocessed text, from any `template` to its closing brace."""
    body: int
    """Where its opening brace is."""

    @property
    def task_type(self) -> TaskType | None:
        if self.task_type_name and self.task_type_name not in _TASK_TYPES:
            raise InputError(f"{self.name} has the task type {self.task_type_name}, which A2/A3 chips do not run")
        return _TASK_TYPES.get(self.task_type_name or "")

    @property
    def has_scheduler(self) -> bool:
        """With no task type, the maker's build starts it for a kernel that needs it."""
        return self.task_type_name not in _WITHOUT_SCHEDULER


def kernels(preprocessed: str) -> list[Definition]:
    """Every `__global__` function that has a body."""
    text = _LINE_MARKER.sub(lambda marker: " " * len(marker[0]), preprocessed)
    found: list[Definition] = []
    for marker in _MARKER.finditer(text):
        if marker[1] == "__global__" and (definition := _definition_at(text, marker.start())):
            found.append(definition)
    starts, ends = [each.span.start for each in found], [each.span.stop for each in found]
    outside = "".join(text[end:start] for end, start in zip([0, *ends], [*starts, len(text)], strict=True))
    default = _task_type_in(outside, qualifiers=False)
    return [replace(each, task_type_name=each.task_type_name or default) for each in found]


def to_cpp(preprocessed: str) -> str:
    """Standard C++ with every line where it was. A launch from host code is dropped, since only the kernel runs."""
    text = preprocessed
    for launch in _launches_last_first(text):
        start, end = _callee_start(text, launch.start()), end_of_brackets(text, launch.end() - 1)
        text = f"{text[:start]}(void)0{blank(text[start:end])}{text[end:]}"
    text = _REDECLARED.sub("\n", headers_to_cpp(text))
    if _PLAIN_ON_CHIP_ARRAY.search(text):  # A pattern that starts with fixed text is much the quicker search.
        text = _ON_CHIP_ARRAY.sub(_placed, text)
    return _retype_packs(text)


def headers_to_cpp(preprocessed: str) -> str:
    """The part of that which Huawei's AscendC headers need."""
    return _CONST_CAST.sub(r"(\1)", _replace_assembly(_without_markers(preprocessed)))


def insert(text: str, insertions: Iterable[tuple[int, str]]) -> str:
    parts, start = [], 0
    for position, inserted in sorted(insertions):
        parts += [text[start:position], inserted]
        start = position
    return "".join([*parts, text[start:]])


def integer(literal: str) -> int | None:
    match = re.fullmatch(r"[\s(]*(0[xX][\da-fA-F]+|\d+)[uUlL]*[\s)]*", literal)
    return int(match[1], 16 if "x" in match[1].lower() else 10) if match else None


def keep_launches(preprocessed: str) -> str:
    """Turn `kernel<<<blocks, ...>>>` into an object of chipless_launch.h, which the arguments then call."""
    text = preprocessed
    for launch in _launches_last_first(text):
        start, (settings, _, gap) = _callee_start(text, launch.start()), launch[1][3:].rpartition(">>>")
        call = f"[&](auto... chipless_arguments) {{ {text[start : launch.start()]}(chipless_arguments...); }}"
        text = f"{text[:start]}::chipless::Launch({call}, {settings}){gap}{text[launch.end(1) :]}"
    return text


def _launches_last_first(text: str) -> list[re.Match[str]]:
    """In this order, rewriting one leaves the positions of the rest as they are."""
    return [match for match in _LAUNCH.finditer(text) if match[1]][::-1] if "<<<" in text else []


def _replace_assembly(text: str) -> str:
    """The host must not assemble Ascend's instructions: some, such as `MOV x, PC`, mean something else there."""
    if not _ASSEMBLY_KEYWORD.search(text):
        return text
    for statement in reversed([match for match in _ASSEMBLY.finditer(text) if match[1] is not None]):
        end = end_of_brackets(text, statement.end() - 1)
        body = _LINE_MARKER.sub("", text[statement.end() : end - 1]).strip()
        if _NO_OPERATION.fullmatch(body) or (_SYMBOL_LABEL.fullmatch(body) and not statement[1].strip()):
            continue
        read = _REGISTER_READ.fullmatch(body)
        reader = read and _REGISTER_READERS.get(read[1])
        call = f"{' '.join(read[2].split())} = {reader}()" if read and reader else "inline_assembly()"
        text = f"{text[: statement.start()]}{call}{blank(text[statement.start() : end])}{text[end:]}"
    return text


def _without_markers(text: str) -> str:
    return _MARKER.sub(lambda match: blank(match[0]) if match[1] else match[0], text)


def _placed(array: re.Match[str]) -> str:
    """clang has no variables in an address space, so the array becomes a reference to a place of its own."""
    attribute, element, name, lengths = array.groups()
    kind, place = f"chipless_type_of_{name}", f"::chipless::place_array({_ON_CHIP[attribute]}, sizeof({{}}))"
    return f"using {kind} = {attribute}{element}{lengths}; static {kind}& {name} = *({kind}*){place.format(kind)};"


def _retype_packs(text: str) -> str:
    """In `template <class T, size_t... n> struct X<List<T, n...>>`, today's clang ranks X's forms only if n is of T."""
    lists = "|".join(["integer_sequence", *(name for _, name in _VALUE_LIST.findall(text))])

    def retype(match: re.Match[str]) -> str:
        head = match[0][: match.end(1) - match.start()]
        retyped = head
        for element, pack in re.findall(rf"\b(?:{lists})\s*<\s*(\w+)\s*,\s*(\w+)\s*\.\.\.\s*>", match[2]):
            retyped = re.sub(
                rf"(\b(?:class|typename)\s+{element}\b[^>]*,\s*)[\w:]+(?=\s*\.\.\.\s*{pack}\b)",
                rf"\1{element}",
                retyped,
            )
        return retyped + match[0][len(head) :]

    return _SPECIALIZATION.sub(retype, text)


def _definition_at(text: str, marker: int) -> Definition | None:
    position = marker
    while call := re.compile(r"(\w+)\s*(?:<[^(){};]*>\s*)?\(").search(text, position):
        position = end_of_brackets(text, call.end() - 1)
        if not (call[1].startswith("__") and call[1].endswith("__")):
            break
    body = re.compile(r"[{;]").search(text, position)
    if not call or not body or body[0] == ";":
        return None
    declarations = split_arguments(text[call.end() : position - 1])
    names = [name[1] if (name := re.search(r"[\s*&](\w+)\s*(?:=.*)?$", part, re.S)) else "" for part in declarations]
    start = max(text.rfind(boundary, 0, marker) for boundary in ";{}") + 1
    span = slice(start, end_of_brackets(text, body.start()))
    return Definition(call[1], names, _task_type_in(text[span], qualifiers=True), span, body.start())


def _task_type_in(text: str, *, qualifiers: bool) -> str | None:
    for built_for, key, name in _KEYED_TASK_TYPE.findall(text):
        if integer(key) is None:
            raise InputError(f"the key of KERNEL_TASK_TYPE must be a number or a macro for one, not {key.strip()}")
        if integer(key) == integer(built_for):
            return str(name)
    names = (match[1] or (match[2] if qualifiers else None) for match in _TASK_TYPE.finditer(text))
    return next(("".join(name.split()) for name in names if name), None)


def _callee_start(text: str, end: int) -> int:
    depth = 0
    while end and (depth or text[end - 1] == ">" or text[end - 1].isspace()):
        end -= 1
        depth += (text[end] == ">") - (text[end] == "<")
    callee = _CALLEE.search(text, max(0, end - 256), end)
    return callee.start() if callee else end


def blank(text: str) -> str:
    return "\n".join(line if line.startswith("#") else " " * len(line) for line in text.split("\n"))
