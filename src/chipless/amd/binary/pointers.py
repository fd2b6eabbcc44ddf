"""What each pointer in LLVM's IR derives from, and the inlining that lets a kernel's own body show it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable

NAME = r'[%@](?:[-\w.$]+|"[^"]*")'
FUNCTION = re.compile(r'^(define [^@\n]*(@(?:"[^"]*"|[^(]+)).*\{\n)((?s:.*?))^\}', re.MULTILINE)
"""Its head, its name and its body."""
SHARED = re.compile(
    rf"^({NAME}) = (.*)addrspace\(3\) global (.+?)(?: undef| poison)?(?:, comdat\S*)?, align (.*)", re.MULTILINE
)
POINTER = re.compile(rf"\bptr(?: addrspace\(\d\))?(?: (?:[a-z]+(?:\([^()]*\))?|\d+))*? ({NAME})")
"""Attributes may stand between an argument's type and its name."""

_DERIVED = re.compile(rf"^\s*({NAME}) = (getelementptr|addrspacecast|select i1|phi ptr)(.*)", re.MULTILINE)
_LOCAL_ARRAY = re.compile(r"(%\w+) = alloca \[")
_CALL = re.compile(r"^(.*\bcall [^@\n]*(@(?:[-\w.$]+|\"[^\"]*\"))(\(.*\)))(?: #\d+)?((?:, !.*)?)$", re.MULTILINE)
_DEEPEST_CALL, _MOST_INLINED_TEXT = 6, 4 << 20


def with_arrays_inlined(ir: str, inline: Callable[[str], str]) -> str:
    """A function that has an array, or is given one, is copied into its callers. `inline` runs LLVM's inliner."""
    room = _MOST_INLINED_TEXT
    for _ in range(_DEEPEST_CALL):
        marked, size = _marked(ir)
        if not size or (room := room - size) < 0:
            break
        ir = inline(marked)
    return ir


def callees(ir: str) -> dict[str, set[str]]:
    """For each function, those that it may lead to. One whose address is in a table may be reached from any."""
    bodies = {found[2]: found[3] for found in FUNCTION.finditer(ir)}
    tables = "".join(re.findall(r"(?m)^@(?!llvm\.).*", ir))
    named = {name: bodies.keys() & re.findall(NAME, body) for name, body in bodies.items()}
    in_tables, reached = bodies.keys() & re.findall(NAME, tables), {}
    for name in bodies:
        seen, pending = set[str](), [*named[name], *in_tables]
        while pending:
            if (callee := pending.pop()) not in seen:
                seen.add(callee)
                pending += named[callee]
        reached[name] = seen
    return reached


def _marked(ir: str) -> tuple[str, int]:
    """With those calls of the kernels marked, and the length of the text that they bring in."""
    bodies, size = {found[2]: found[3] for found in FUNCTION.finditer(ir)}, 0
    shared, reached = {found[1] for found in SHARED.finditer(ir)}, callees(ir)
    owners = {name for name, body in bodies.items() if _LOCAL_ARRAY.search(body) or shared & {*re.findall(NAME, body)}}

    def in_kernel(function: re.Match[str]) -> str:
        head, name, body = function.groups()
        if "amdgpu_kernel" not in head or not reached[name]:
            return function[0]
        root, arrays = roots(body), shared.union(_LOCAL_ARRAY.findall(body))

        def mark(call: re.Match[str]) -> str:
            nonlocal size
            start, callee, arguments, rest = call.groups()
            if callee not in bodies or callee in reached[callee]:
                return call[0]
            if not (owners & {callee, *reached[callee]} or arrays & {*map(root, POINTER.findall(arguments))}):
                return call[0]
            size += len(bodies[callee])
            return f"{start} alwaysinline convergent{rest}"

        return f"{head}{_CALL.sub(mark, body)}}}"

    return FUNCTION.sub(in_kernel, ir), size


def roots(body: str) -> Callable[[str], str]:
    """For a pointer, the one value that it derives from on every path, if there is one."""
    parents = {}
    for name, kind, operands in _DERIVED.findall(body):
        if kind == "phi ptr":
            values = re.findall(r"\[ (.*?), %[-\w.]+ \]", operands)
            parents[name] = [(POINTER.findall(value) or [value])[0] for value in values]
        else:
            found = POINTER.findall(operands)
            parents[name] = found[:1] if kind != "select i1" else found if len(found) == 2 else []

    parents |= _through_variables(body)

    def root(pointer: str) -> str:
        seen, pending = {pointer}, [pointer]
        while pending:
            new = set(parents.get(pending.pop()) or ()) - seen
            seen, pending = seen | new, [*pending, *new]
        found = [name for name in seen if not parents.get(name)]
        return found[0] if len(found) == 1 else ""

    return root


def _through_variables(body: str) -> dict[str, list[str]]:
    """Unoptimised code keeps each pointer in a variable. A load from one gives any of those that were stored there."""
    uses = Counter(re.findall(NAME, re.sub(r"(?m)^\s*#dbg_.*", "", body)))
    slots = set(re.findall(r"(%\w+) = alloca ptr,", body))
    casts = re.findall(r"(%\w+) = addrspacecast ptr addrspace\(5\) (%\w+) to ptr", body)
    slots |= {cast for cast, slot in casts if slot in slots and uses[slot] == 2}
    loads = re.findall(r"(%\w+) = load ptr, ptr(?: addrspace\(5\))? (%\w+),", body)
    stored = defaultdict(list)
    for value, slot in re.findall(r"store (ptr .*), ptr(?: addrspace\(5\))? (%\w+),", body):
        stored[slot].append((POINTER.findall(value) or [value])[0])
    loaded = Counter(slot for _, slot in loads)
    private = {slot for slot in slots if uses[slot] == 1 + len(stored[slot]) + loaded[slot]}
    return {name: stored[slot] for name, slot in loads if slot in private}
