"""Builds a source file that holds kernels: once for each kind of core, and once for the host.

On the host a kernel's body becomes a request to launch it. The host's object carries the other builds as a bundle.
"""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from chipless.ascend.chips import CoreKind, TaskType
from chipless.ascend.host import address_spaces, dialect, operators
from chipless.ascend.host.build import DEVICE_LANGUAGE
from chipless.ascend.host.cc import dead_code, device_link, recipes
from chipless.ascend.host.cc.bundles import Bundle
from chipless.ascend.host.cc.command import Command
from chipless.ascend.host.front_end import FrontEnd
from chipless.ascend.host.library import INCLUDE
from chipless.ascend.host.units import Unit
from chipless.report.errors import CompileError
from chipless.toolchain import compiler, images, overlays, sources
from chipless.toolchain.values import CType

Result = TypeVar("Result")

# Host code beside a kernel may throw, so it must parse for the device too.
_PARSING = ["-fexceptions", "-frtti"]
_DEVICE_LANGUAGE = ["-fignore-exceptions", *DEVICE_LANGUAGE]
_OFFER = re.compile(rf"call void @chipless_offer\(ptr noundef ({dead_code.SYMBOL}), (.*), i32 noundef (\d+)\)")
_NO_PARAMETERS = re.compile(r"\(\s*(?:void\s*)?\)\s*$")
_ESCAPE = re.compile(r"\\([0-9A-F]{2}|\\)")
# The device's globals are constructed on the host too, where nothing reads them.
_NO_DEVICE_CALLS = """
extern "C" {
__attribute__((weak, visibility("hidden"))) uint64_t chipless_no_answer() { return 0; }
__attribute__((weak, visibility("hidden"), alias("chipless_no_answer"))) void chipless_send(), chipless_ask();
}
"""
_BUNDLE = """
extern "C" __attribute__((visibility("hidden"))) const char NAME[], NAME_end[];
namespace chipless { namespace { Bundle bundle() { return {NAME, uint64_t(NAME_end) - uint64_t(NAME)}; } } }
"""
_DISPATCH = f"""
# 1 "{images.ENTRY_FILE}"
extern "C" {{
extern void (*const chipless_entries[])(void**);
__attribute__((visibility("default"))) void {images.ENTRY}(void** words) {{
    chipless_entries[*static_cast<uint64_t*>(words[0])](words + 1);
}}
}}
"""


def compile_kernels(command: Command, source: Path, output: Path, scratch: Path, headers: Path) -> None:
    """Write the object, and put the aclrtlaunch_ header of each plain kernel in `headers`."""
    translate(command, source, scratch, headers, lambda *built: _write_object(command, output, headers, *built))


def built_again(bundle: Bundle, scratch: Path) -> Bundle:
    """From its recipe, on the current overlay."""
    units = []
    for number, manifest in enumerate((bundle.manifest, *bundle.manifest.get("linked_with", ()))):
        (folder := scratch / str(number)).mkdir()
        command = recipes.command_of(manifest, folder)
        units.append(translate(command, Path(manifest["source"]), folder, folder, lambda _, __, again: again))
    return device_link.linked(units[0], units[1:], scratch) if units[1:] else units[0].assembled(scratch)


def translate(
    command: Command, source: Path, scratch: Path, headers: Path, finish: Callable[[FrontEnd, Unit, Bundle], Result]
) -> Result:
    """`finish` is given the file's text, and its kernels as IR. It may be called again after a CompileError."""
    macros = (
        value.partition("=")
        for flag, value in zip(command.preprocessor[::2], command.preprocessor[1::2], strict=True)
        if flag == "-D"
    )
    defines = {name: text if equals else "1" for name, equals, text in macros if name.startswith(operators.MACROS)}
    front_end = FrontEnd(source.absolute(), (headers, *command.include), defines, scratch, overlays.flags())
    casts: dict[str, str] = {}
    while True:
        try:
            return finish(front_end, *_device_code(command, front_end, casts))
        except CompileError as error:
            if (more := address_spaces.casts_for(str(error))).keys() <= {*casts, *casts.values()}:
                raise CompileError(front_end.explained(error)) from None
            casts |= more


def _device_code(command: Command, front_end: FrontEnd, casts: dict[str, str]) -> tuple[Unit, Bundle]:
    """`casts` gives the lines to replace."""

    def preprocess(kind: CoreKind, task_type: TaskType) -> Unit:
        prelude, parsing = [INCLUDE / "chipless_launch.h"], [*_PARSING, *command.standard]
        macros = ["-fthreadsafe-statics", *command.preprocessor]
        unit = front_end.preprocess(kind, task_type, prelude=prelude, macros=macros, parsing=parsing)
        return replace(unit, own="\n".join(casts.get(line, line) for line in unit.own.split("\n")))

    guess = command.task_type or TaskType.VECTOR
    unit = preprocess(first_kind := guess.kinds[-1], guess)
    definitions, usual = dialect.kernels(unit.own), command.task_type or front_end.usual_task_type(unit)
    task_types = {each.task_type or usual for each in definitions}
    # One build serves all the kernels of a file, so it is for one vector core to each cube only if they all are.
    shared = TaskType.MIX_1_1 if {each for each in task_types if each.mixed} == {TaskType.MIX_1_1} else guess
    kinds = {kind for each in task_types for kind in each.kinds}
    if command.relocatable:  # Another file's kernel may call these functions on any core.
        kinds.update((command.task_type or TaskType.MIX_1_2).kinds)
    built = {
        kind: _to_ir(unit if (kind, shared) == (first_kind, guess) else preprocess(kind, shared), usual, front_end)
        for kind in sorted(kinds)
    }
    manifest = {
        "source": str(front_end.source),
        "include": list(map(str, command.include)),
        "library": front_end.library and str(front_end.library),
        "generated": [str(front_end.scratch), str(front_end.added)],
        "auto_sync": command.auto_sync,
        "images": {kind: {"kernels": kernels} for kind, (_, kernels) in built.items()},
    }
    return unit, Bundle(manifest, {kind: ir.encode("latin-1") for kind, (ir, _) in built.items()})


def _write_object(
    command: Command, output: Path, headers: Path, front_end: FrontEnd, unit: Unit, bundle: Bundle
) -> None:
    scratch, definitions = front_end.scratch, dialect.kernels(unit.own)
    bundle.manifest["recipe"] = recipes.recipe_of(command, unit, scratch, headers)
    if command.relocatable:  # The link defines it, and another linker's complaint then says what to do.
        name = hashlib.sha256(bytes(output.absolute()) + b"".join(bundle.code.values())).hexdigest()[:16]
        symbol = f"chipless_link_dc_objects_with_bisheng_{name}"
        assembly = Bundle(bundle.manifest | {"symbol": symbol}, bundle.code).as_assembly(scratch / "bundle", None)
    else:
        assembly = bundle.assembled(scratch).as_assembly(scratch / "bundle", symbol := "chipless_bundle")
    signatures = {each["name"]: each["signature"] for each in bundle.kernels.values()}
    plain = _plain(unit.own, definitions) & signatures.keys()
    for name in plain:
        (headers / f"aclrtlaunch_{name}.h").write_text(_launch_header(name, signatures[name]))
    host = _rewrite(unit.own, definitions, lambda _, each, body: _host_body(each, body, each.name in plain))
    host += f"\nasm({json.dumps(assembly)});\n{_BUNDLE.replace('NAME', symbol)}{_NO_DEVICE_CALLS}"
    output_flags = ["-fthreadsafe-statics", *command.host, "-c", "-o", str(output)]
    unit.compile(host, lambda text, flags: compiler.compile_preprocessed(text, [*flags, *output_flags]))
    if command.dependencies:
        _write_dependencies(command, output, unit, (scratch, front_end.added))


def _to_ir(unit: Unit, usual: TaskType, front_end: FrontEnd) -> tuple[str, dict[str, Any]]:
    """With the facts of each kernel."""
    definitions = dialect.kernels(unit.own)
    cpp = _rewrite(unit.own, definitions, _device_body) + _DISPATCH
    ir = unit.compile(cpp, lambda text, flags: images.to_ir(text, [*flags, *_DEVICE_LANGUAGE]), front_end.shared)
    defined = dead_code.items(ir)
    kernels: dict[str, dict[str, Any]] = {}
    entries: list[str] = []
    offers = ((symbol, *offer) for symbol, text in defined.items() for offer in _OFFER.findall(text))
    for symbol, key, pointers, index in offers:
        (entry, signature), definition = re.findall(dead_code.SYMBOL, pointers), definitions[int(index)]
        kernels[_string_in(defined[key])] = {
            "entry": len(entries),
            "name": definition.name,
            "symbol": symbol.strip('@"'),
            "file": unit.file_at(definition.body),
            "task_type": (definition.task_type or usual).name,
            "has_scheduler": definition.has_scheduler,
            "parameter_names": _names(definition),
            "signature": images.signature(ir, signature),
        }
        entries.append(f"ptr {entry}")
    table = f"@chipless_entries = hidden constant [{len(entries)} x ptr] [{', '.join(entries)}]"
    return ir.replace(defined["@chipless_entries"], table), kernels


def _string_in(constant: str) -> str:
    """The text of a C string that the IR defines."""
    escaped = constant.partition(' c"')[2].partition('\\00"')[0]
    return _ESCAPE.sub(lambda match: "\\" if match[1] == "\\" else chr(int(match[1], 16)), escaped)


def _rewrite(
    text: str, definitions: list[dialect.Definition], body: Callable[[int, dialect.Definition, str], str]
) -> str:
    for index, each in reversed(list(enumerate(definitions))):
        # A kernel that only another file launches must be built too.
        head = text[each.span.start : each.body].replace("__global__", "__attribute__((used))")
        new_body = body(index, each, text[each.body : each.span.stop])
        text = text[: each.span.start] + head + new_body + text[each.span.stop :]
    return dialect.to_cpp(dialect.keep_launches(text))


def _names(definition: dialect.Definition) -> list[str]:
    return [name for name in definition.parameter_names if name]


def _device_body(index: int, definition: dialect.Definition, body: str) -> str:
    """A function cannot take its own address without its template arguments, but it can take a local function's."""
    parameters = ", ".join(f"decltype({name}) {name}" for name in _names(definition))
    entry = "::chipless::Entry<&chipless_kernel::run>"
    offer = f"chipless_offer(__PRETTY_FUNCTION__, {entry}::run, &{entry}::signature, {index})"
    return f"{{ struct chipless_kernel {{ static void run({parameters}) {body} }}; {offer}; }}"


def _host_body(definition: dialect.Definition, body: str, plain: bool) -> str:
    name, names = definition.name, _names(definition)
    stub = f"{{ ::chipless::request_launch({', '.join(['__PRETTY_FUNCTION__', *names])}); {dialect.blank(body)}}}"
    if not plain:
        return stub
    passed = "".join(f", ::chipless::Passed<{name}, {place}> {each}" for place, each in enumerate(names))
    settings = ["chipless_blocks", "chipless_stream", "__builtin_return_address(0)"]
    call = f"::chipless::launch_passed({', '.join([name, *settings, *names])})"
    head = f'extern "C" __attribute__((weak)) uint32_t aclrtlaunch_{name}'
    head += f"(uint32_t chipless_blocks, void* chipless_stream{passed})"
    return f"{stub} {head} {{ return {call}; }}"


def _plain(text: str, definitions: list[dialect.Definition]) -> set[str]:
    """The kernels that a bare name stands for: no template, no overload, and every parameter named."""
    names = [each.name for each in definitions]
    return {
        each.name
        for each in definitions
        if not re.search(r"\btemplate\s*<|::\s*\w+\s*\(", text[each.span.start : each.body])
        and names.count(each.name) == 1
        and (all(each.parameter_names) or _NO_PARAMETERS.search(text, each.span.start, each.body))
    }


def _launch_header(name: str, signature: list[int]) -> str:
    """As in the maker's build, the host passes a struct by pointer."""
    floats = {"float16": "_Float16", "bfloat16": "__bf16", "float32": "float", "float64": "double", "bool": "bool"}
    types = [
        "const void*" if space or dtype is None else floats.get(dtype.name, f"{dtype.name}_t")
        for dtype, space in map(CType.decode, signature)
    ]
    return (
        '#pragma once\n#include "acl/acl.h"\n#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel\n'
        f'extern "C" uint32_t aclrtlaunch_{name}({", ".join(["uint32_t", "aclrtStream", *types])});\n'
    )


def _write_dependencies(command: Command, output: Path, unit: Unit, generated: tuple[Path, ...]) -> None:
    flags = [flag for flag in command.dependencies if flag not in ("-MD", "-MMD", "-MP")]
    values = dict(zip(flags[::2], flags[1::2], strict=True))
    files = sources.files("".join(f'# 1 "{file}"\n' for file in unit.files))
    read = (path for path in files if not any(map(path.is_relative_to, generated)))
    names = " ".join(sorted(str(path).replace(" ", "\\ ") for path in read))
    target = values.get("-MT") or values.get("-MQ") or output
    Path(values.get("-MF") or output.with_suffix(".d")).write_text(f"{target}: {names}\n")
