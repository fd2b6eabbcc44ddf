"""AscendC's printf and DumpTensor. include/ascendc/printf.h sends the text and the arguments ahead of each."""

import numpy as np

from chipless.ascend import rules
from chipless.ascend.chips import SPACES
from chipless.ascend.instructions.format_strings import UNDEFINED, BadFormat, formatted
from chipless.ascend.instructions.parameters import u8, u32, u64
from chipless.ascend.instructions.registry import instruction
from chipless.ascend.model.scalar_unit import ScalarStep
from chipless.ascend.model.step import Pointer, Step, unsupported
from chipless.machine.calls import Scalar
from chipless.machine.faults import Fault
from chipless.machine.layouts import contiguous

_VALUES_PER_LINE = 32


@instruction(None)
def ascendc_spell(step: ScalarStep, characters: u64) -> None:
    step.unit.transcript.spell(step.core.name, characters)


@instruction(None)
def ascendc_print_string(step: ScalarStep) -> None:
    step.core.to_print.append(step.unit.transcript.take_spelt(step.core.name))


@instruction(None)
def ascendc_print_value(step: Step, value: Scalar) -> None:
    step.core.to_print.append(value)


@instruction(None)
def ascendc_print(step: ScalarStep) -> None:
    transcript, core = step.unit.transcript, step.core.name
    template, arguments = transcript.take_spelt(core), step.core.to_print
    try:
        transcript.put(core, formatted(template, arguments))
    except BadFormat as error:
        fix = "give each conversion one argument: %d, %u or %x an integer, %f a float, and %s a string."
        step.warn(Fault(rules.PRINT_FORMAT, f"printf has {error}", fix))
        transcript.put(core, template)
    arguments.clear()


@instruction(None)
def ascendc_dump(step: ScalarStep, space: u8, address: u64, sample: Scalar, label: u32, count: u32, row: u32) -> None:
    """`sample` gives the element type, and `row` the length of a line, or 0."""
    if (dtype := sample.type.dtype) is None:
        raise unsupported("DumpTensor of this element type")
    transcript, core, memory = step.unit.transcript, step.core.name, SPACES[space]
    transcript.put(core, f"DumpTensor {label}: {count} {dtype} in {memory.name}\n")
    if not count:
        return
    reading = step.unit.access(step.call, step.core.scalar, cached=None)
    values, origins = reading.read(Pointer(memory, address, dtype), contiguous(dtype, count), alignment=1)
    undefined = np.zeros(count, bool) if origins is None else origins
    words = [UNDEFINED if unset else str(value) for value, unset in zip(values, undefined, strict=True)]
    for start in range(0, count, width := row or _VALUES_PER_LINE):
        transcript.put(core, f"[{', '.join(words[start : start + width])}]\n")
