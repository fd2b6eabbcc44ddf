"""AscendC's printf and DumpTensor. include/ascendc/printing.h sends the text and the arguments ahead of each."""

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import SPACES
from chipless.ascend.instructions.parameters import u8, u32, u64
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.printer import UNDEFINED, BadFormat, formatted
from chipless.ascend.step import Pointer, Step, unsupported
from chipless.machine.calls import Scalar
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous

_VALUES_PER_LINE = 32


@instruction(None)
def ascendc_spell(step: Step, characters: u64) -> None:
    step.core.launch.printer.streams[step.core.name].text += characters.to_bytes(8, "little").rstrip(b"\0")


@instruction(None)
def ascendc_print_string(step: Step) -> None:
    printer, core = step.core.launch.printer, step.core.name
    printer.streams[core].arguments.append(printer.take_text(core))


@instruction(None)
def ascendc_print_value(step: Step, value: Scalar) -> None:
    step.core.launch.printer.streams[step.core.name].arguments.append(value)


@instruction(None)
def ascendc_print(step: Step) -> None:
    printer, core = step.core.launch.printer, step.core.name
    template, arguments = printer.take_text(core), printer.streams[core].arguments
    try:
        printer.put(core, formatted(template, arguments))
    except BadFormat as error:
        fix = "give each conversion one argument: %d, %u or %x an integer, %f a float, and %s a string."
        step.warn(Fault(rules.PRINT_FORMAT, f"printf has {error}", fix))
        printer.put(core, template)
    arguments.clear()


@instruction(None)
def ascendc_dump(step: Step, space: u8, address: u64, sample: Scalar, label: u32, count: u32, row: u32) -> None:
    """`sample` gives the element type, and `row` the length of a line, or 0."""
    if (dtype := sample.type.dtype) is None:
        raise unsupported("DumpTensor of this element type")
    printer, core, memory = step.core.launch.printer, step.core.name, SPACES[space]
    printer.put(core, f"DumpTensor {label}: {count} {dtype} in {memory.name}\n")
    if not count:
        return
    reading = step.core.scalar_step(step.call, storing=False)
    values, origins = reading.read(Pointer(memory, address, dtype), contiguous(dtype, count), alignment=1)
    undefined = np.zeros(count, bool) if origins is None else origins
    words = [UNDEFINED if unset else str(value) for value, unset in zip(values, undefined, strict=True)]
    for start in range(0, count, width := row or _VALUES_PER_LINE):
        printer.put(core, f"[{', '.join(words[start : start + width])}]\n")
