"""Writes the reference pages from the declarations in the source: `make docs`."""

import importlib
import textwrap
from collections import defaultdict
from pathlib import Path

import tensix_catalogue

from chipless.amd import semantics
from chipless.amd.chips import CHIPS
from chipless.amd.isa import opcodes
from chipless.ascend.instructions import INTRINSICS
from chipless.cli.registry import all_rules
from chipless.tensix.host import other_headers
from chipless.tensix.instructions import encodings, sfpu_functions

NOTICE = "<!-- Written by docs/generate.py. Change the declarations, then run `make docs`. -->"


def rules():
    lines = [
        "# Rules",
        "",
        "Every finding names its rule, and `chipless explain RULE` prints the entry below. A rule's evidence is",
        "*documented* by the vendor, *observed* on silicon by someone else, or *assumed*. A rule gives only a warning",
        "if it is assumed, or if it has a *doubt*: a reason why the code may be correct anyway.",
    ]
    for name, rule in all_rules().items():
        lines += ["", f"## {name}", "", f"{rule.severity.capitalize()}. Kind: `{rule.kind}`.", ""]
        lines += [wrapped(f"- **{label}:** {text}") for label, text in rule.facts().items()]
    return lines


def ascend_intrinsics():
    families = defaultdict(lambda: defaultdict(list))
    for name, forms in sorted(INTRINSICS.forms.items()):
        if name.startswith("ascendc_") or name == "inline_assembly":  # Only our own headers call these.
            continue
        for form in forms:
            parameters = ", ".join(parameter for parameter, _ in form.parameters)
            pipe = form.unit.name if form.unit is not None else "S"
            families[form.action.__module__.rpartition(".")[2]][pipe, parameters].append(name)
    lines = [
        "# Ascend intrinsics",
        "",
        "A kernel can use these with no include. An element type or a mode that is not modelled is reported as",
        "`ascend/unsupported` when it runs. [Ascend](ascend.md#limits) lists those modes.",
    ]
    for family, rows in sorted(families.items()):
        lines += [
            "",
            f"## {family.replace('_', ' ').capitalize()}",
            "",
            "| Intrinsics | Pipe | Arguments |",
            "|---|---|---|",
        ]
        lines += [f"| {in_code(names)} | {pipe} | {parameters} |" for (pipe, parameters), names in rows.items()]
    missing = sorted(name for name, forms in INTRINSICS.forms.items() if not forms)
    return [
        *lines,
        "",
        "## Not modelled",
        "",
        "These compile, but are `ascend/unsupported` if they run.",
        "",
        wrapped(in_code(missing)),
    ]


TENSIX_FAMILIES = {
    "Arguments": ["arguments.h"],
    "Circular buffers": ["circular_buffers.h", "tile_values.h"],
    "Addresses and tensors": ["addresses.h", "tensor_accessor.h"],
    "Data movement and semaphores": ["dataflow.h", "noc.h"],
    "Start-up, formats and DST": ["compute_setup.h"],
    "Operations on tiles": ["compute_tiles.h"],
    "Attention and pooling": ["compute_blocks.h"],
    "Tilize and untilize": ["compute_layouts.h"],
    "The layer below the compute API": ["compute_llk.h", "compute_sync.h"],
    "Other calls": ["prelude.h", "types.h", "numeric.h", "print.h"],
}
TENSIX_REFUSED_MODES = [
    "An increment or an inline write to DRAM, and an inline write of part of a word",
    "Integers wider than 8 bits in the matrix unit's arithmetic, and `reduce_tile` with `PoolType::MIN`",
    "Without `fp32_dest=True`: 8-bit integers, and anything but copying and packing of 32-bit integers",
    "Accumulation into L1 in any format but `bfloat16` and `float32`",
    "Row-major data in a block format, and the packer's ReLU on integers",
    "`pack_untilize_dest` of diagonals or dense tiles, and `transpose_dest` within faces alone",
    "In a compute kernel: formats that [Tensix](tensix.md#buffers) does not list, and `float16` mixed with `bfloat16`",
    "An atomic read-modify-write of L1, except on Blackhole, and a compare-and-exchange there too",
    "`SFPLOADMACRO`, tables of 16-bit coefficients (`lut2`), and Blackhole's `approx_exp`",
    "`sfpu_reduce` of several tiles",
    "`where_tile` for a format that is not as wide as DST",
    "An SFPU function on a format or on operands for which tt-metal promises no result, such as an angle beyond 65504",
]


def tensix_api():
    functions, methods = tensix_catalogue.provided()
    lines = [
        "# Tensix API",
        "",
        "A [Tensix](tensix.md) kernel can make these calls, which include those of tt-metal's 2024 API. It can also",
        "use the macros `DPRINT`, `TSLICE`, `ASSERT`, `UNPACK`, `MATH`, `PACK` and `get_compile_time_arg_val`, and",
        "`get_vararg` and `get_common_vararg`.",
    ]
    for family, files in TENSIX_FAMILIES.items():
        names = sorted({name for file in files for name in functions.pop(file)})
        lines += ["", f"## {family}", "", wrapped(in_code(names))]
    irregular = functions.pop("sfpu.h") - {
        name.partition("<")[0] for name in (*sfpu_functions.FUNCTIONS, *sfpu_functions.INITS)
    }
    assert not functions, f"TENSIX_FAMILIES lacks {list(functions)}"
    lines += ["", "## Classes", "", "| Class | Methods |", "|---|---|"]
    lines += [f"| `{name}` | {in_code(sorted(methods[name]))} |" for name in sorted(methods)]
    lines += [
        "",
        "## SFPU functions",
        "",
        "Each has an init. [Tensix](tensix.md#sfpu-functions) says how close each result is to the chip's.",
    ]
    for inputs, title in enumerate(["one tile", "two tiles", "three tiles"], start=1):
        names = sorted(name for name, function in sfpu_functions.FUNCTIONS.items() if function.inputs == inputs)
        lines += ["", wrapped(f"**With {title} as input:** {in_code(names)}")]
    lines += [
        "",
        wrapped(f"**Across a tile, or on the pack thread:** {in_code(sorted(irregular))}"),
        "",
        "## SFPU functions from the wheel",
        "",
        "These run tt-metal's own code [on the SFPU's instructions](sfpi.md). They need the ttnn wheel's headers, and",
        "are `tensix/unsupported` without them.",
        "",
        "| Family | Functions |",
        "|---|---|",
        *(f"| {name} | {in_code(each.functions)} |" for name, each in sfpu_functions.FROM_THE_WHEEL.items()),
        "",
        "## The coprocessor's instructions",
        "",
        wrapped(f"Each is a `TTI_` macro: {in_code(encodings.MNEMONICS)}"),
        "",
        "## Not modelled",
        "",
        "You can include any header under tt-metal's `api/`. These compile, but are `tensix/unsupported` if they run:",
        "",
        *(f"- {mode}." for mode in TENSIX_REFUSED_MODES),
        f"- {in_code(sfpu_functions.NOT_MODELLED)}.",
        wrapped(f"- The functions of {in_code(name for name, each in other_headers.NOT_MODELLED.items() if each)}."),
        "",
        "Anything else that is not on this page fails to compile, including the fabric and Ethernet.",
    ]
    return lines


def amd_instructions():
    lines = [
        "# AMD instructions",
        "",
        "[chipless](amd.md) runs every instruction that it can decode, except those below. They are `amd/unsupported`",
        "if they run, and the transpiler refuses them. A `*` matches the rest of a name.",
    ]
    for chip in CHIPS:
        names = opcodes.mnemonics(chip)
        modelled = {name for name in names if semantics.meaning_of(name)}
        missing = sorted({shortest_pattern(name, names, modelled) for name in names - modelled})
        lines += ["", f"## {chip}", "", f"{len(modelled)} of {len(names)} are modelled.", ""]
        lines.append(wrapped(f"Not modelled: {in_code(missing)}"))
    return lines


def shortest_pattern(name, names, modelled):
    words = name.split("_")
    for prefix in ("_".join(words[:count]) + "_" for count in range(2, len(words))):
        family = {each for each in names if each.startswith(prefix)}
        if len(family) > 1 and not family & modelled:
            return prefix + "*"
    return name


def limits():
    def size(count):
        return f"{count >> 30} GB" if count >= 1 << 30 else f"{count >> 20} MB"

    def of(module):
        return importlib.import_module(f"chipless.{module}")

    lanes_together, bytes_together = of("amd.model.setup").LARGE_BATCH
    intrinsics = of("machine.timeline_recording").MOST_OPERATIONS // 2  # Each is issued, and then runs.
    refused = {
        "A kernel's source file": size(of("report.files").LARGEST_SOURCE),
        "A saved report": size(of("report.storage").LARGEST_FILE),
        "The arrays of one Ascend or AMD launch": size(of("runtime.arrays").MOST_BYTES),
        "The values that `watch=` records": size(of("machine.watchpoints").MOST_BYTES),
        "Ascend: blocks": f"{of('ascend.host.kernel').MOST_BLOCKS:,}",
        "One allocation of a host program": size(of("runtime.sessions").LARGEST_ALLOCATION),
        "Tensix: a buffer": size(of("tensix.host.device").MOST_BYTES),
        "Tensix: a list of arguments": f"{of('tensix.chips').MEMORY_MAP.argument_words:,}",
        "AMD: a code object, or a bundle once it is unpacked": size(of("amd.binary.layout").SIZE_LIMIT),
        "AMD: one array": size(of("amd.model.memory").LARGEST_ARRAY),
        "AMD: lanes in a launch": f"{of('amd.model.geometry').MOST_WORK_ITEMS:,}",
        "AMD: workgroups that wait for each other": f"{lanes_together:,} lanes, and {size(bytes_together)} on the chip",
        "RK3588: a `.rknn` model": size(of("rknpu.host.readers").LARGEST_MODEL),
        "RK3588: any other stream": size(of("rknpu.host.readers").LARGEST_STREAM),
        "RK3588: a chain": f"{of('rknpu.chips').MOST_TASKS:,} tasks, and {size(of('rknpu.host.chain').MOST_BYTES)}",
        "RK3588: columns of a chain's matrix": f"{of('rknpu.host.chain').MOST_COLUMNS:,}",
        "RK3588: elements in one input or output of a task": f"{of('rknpu.model.memory').MOST_ELEMENTS:,}",
    }
    kept = {
        "Findings, not counting the first of each rule": of("machine.log").MOST_FINDINGS,
        "Printed lines": of("machine.transcript").MOST_LINES,
        "Spans of a timeline": of("machine.timeline_summary").MOST_SPANS,
    }
    return [
        *("# Limits", ""),
        "**An Ascend or Tensix kernel is native code that runs with your permissions.** It has its own process, so a",
        "crash does not affect your program. But neither that process nor `chipless run` is a sandbox: run only code",
        "that you trust. AMD code objects and RK3588 streams are interpreted. Reports and checkpoints are only data.",
        *("", "A launch that makes no progress [is stopped](reports.md#timeouts). Larger inputs are refused:", ""),
        *("| Input | Limit |", "|---|---|", *(f"| {what} | {most} |" for what, most in refused.items())),
        *("", "A report is cut off at these sizes, and says so:", ""),
        *("| Content | Limit |", "|---|---|", *(f"| {what} | {most:,} |" for what, most in kept.items())),
        "",
        f"An Ascend launch gets no timing estimate beyond about {intrinsics / 1e6:.0f} million intrinsics.",
        "",
        "`launch()` works on copies of its arrays. On [AMD's slow path](amd.md#speed), the",
        "checks need about nine times an array's size, or more if it is accessed in units of one or two bytes. A",
        "checkpoint is limited only by memory.",
    ]


def in_code(names):
    return ", ".join(f"`{name}`" for name in names)


def wrapped(text):
    return textwrap.fill(text, 120, subsequent_indent="  " * text.startswith("- "), break_on_hyphens=False)


PAGES = {
    "rules.md": rules,
    "ascend-intrinsics.md": ascend_intrinsics,
    "tensix-api.md": tensix_api,
    "amd-instructions.md": amd_instructions,
    "limits.md": limits,
}


def render(page):
    return "\n".join([NOTICE, *PAGES[page]()]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        Path(__file__).with_name(page).write_text(render(page), encoding="utf-8")
