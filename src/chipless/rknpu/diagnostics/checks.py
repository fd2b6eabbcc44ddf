"""The checks on one task's registers. A field that nothing has written is not compared, since a capture may lack it."""

from collections.abc import Iterator

from chipless.machine.faults import Fault
from chipless.machine.integers import ceil_div, round_up
from chipless.rknpu import rules
from chipless.rknpu.chips import (
    ATOM,
    CBUF_BANK_BYTES,
    CBUF_BANKS,
    CBUF_ENTRY_BYTES,
    CONVOLUTION,
    ELEMENTWISE,
    FP16,
    FP32,
    INT8,
    JOINED_FOR_OPERAND,
    TO_MEMORY,
    TO_PPU,
    Unit,
)
from chipless.rknpu.diagnostics import agreement
from chipless.rknpu.model import commands, cubes, stages
from chipless.rknpu.model.faults import at, at_enable, place, setting
from chipless.rknpu.model.registers import FIELDS, REGISTERS, label
from chipless.rknpu.model.state import State, remembered
from chipless.rknpu.model.task import origin

_SIZES = ("SIZE_E_0", "SIZE_E_1", "SIZE_E_2")


def check(state: State) -> Iterator[Fault]:
    if caveat := origin(state.task).caveat:
        yield caveat
    if origin(state.task).overruns or not _is_sound(state):
        yield from _faults(state)


@remembered
def _is_sound(state: State) -> bool:
    return next(_faults(state), None) is None


def _faults(state: State) -> Iterator[Fault]:
    yield from _commands(state)
    yield from overruns(state)
    if broken := list(_units(state)):
        yield from broken
        return
    mismatches, meant = agreement.check(state)
    yield from mismatches
    if state.runs(Unit.DPU):
        yield from _operand_dmas(state)
    if state.runs(CONVOLUTION | Unit.DPU_RDMA) and state.has("MRDMA_DISABLE"):
        yield from _main_dma(state)
    # What follows from a wrong field would only bring advice that builds on it.
    if meant and meant.runs(CONVOLUTION):
        yield from _cbuf(meant)
        yield from _skipping(meant)
        yield from _grains(meant)
        yield from _padding(meant)
    if meant and meant.runs(Unit.DPU):
        yield from _converter(meant)
        yield from _output(meant)


def overruns(state: State) -> Iterator[Fault]:
    for _, register, tensor, size in origin(state.task).overruns:
        # Joined to MRDMA, ERDMA starts at the second surface, which may be only padding.
        if register != FIELDS["EW_BASE_ADDR"].address or not state["DPU_RDMA_COMB_USE"]:
            where = place(state.number, state.task, register, state.word(register), f"the tensor ends at {size:#x}")
            fix = "the compiler is at fault. Use another version of the toolkit, or write this layer in another way."
            yield Fault.at(rules.OUTSIDE_TENSOR, f"a layer steps past the end of {tensor}", [where], fix)


def _commands(state: State) -> Iterator[Fault]:
    for word in commands.strays(state.task.words[:-1])[:1]:  # One misplaced word often garbles all that follow.
        target, address, value = commands.split(word)
        where = place(state.number, state.task, address, value, f"the command is {word:#018x}")
        if address in REGISTERS and (proper := commands.target_of(address)):
            message, fix = f"{label(address)} is written with the target {target:#06x}", f"use {proper:#06x}."
        else:
            message = "a command writes no known register"
            fix = "correct its address, or the register that it was meant for stays unset.\n"
            fix += "In a list of 32-bit words, a command's low half comes first."
        yield Fault.at(rules.BAD_COMMAND, message, [where], fix)
        return
    for address in [each for each in state.borrowed if not _is_idle(state, each)][:1]:
        where = place(state.number, state.task, address, state.word(address), "set only in the other group")
        message = "a task relies on registers that only the unit's other ping-pong group holds"
        yield Fault.at(rules.OTHER_GROUP, message, [where], "write every register in each of a unit's first two tasks.")


def _is_idle(state: State, address: int) -> bool:
    """Whether the register only places the data of a DMA that is off, or a second surface that there is not."""
    places = {
        ("EW_BASE_ADDR", "EW_SURF_STRIDE", "EW_SURF_NOTCH"): state["ERDMA_DISABLE"],
        ("DPU_RDMA_SRC_BASE_ADDR", "SURF_NOTCH_ADDR"): state["MRDMA_DISABLE"],
        ("SURF_NOTCH_ADDR",): state.runs(Unit.DPU_RDMA) and cubes.source(state).surfaces == 1,
        ("BS_BASE_ADDR",): not state["BRDMA_DATA_USE"],
        ("BN_BASE_ADDR",): not state["NRDMA_DATA_USE"],
    }
    return any(off and FIELDS[name].address == address for names, off in places.items() for name in names)


def _units(state: State) -> Iterator[Fault]:
    enable, needed = state.task.enable, Unit(0)
    if state.runs(Unit.CNA) or state.runs(Unit.CORE):
        needed |= CONVOLUTION
    if state.runs(Unit.DPU_RDMA):
        needed |= Unit.DPU
    if state.runs(Unit.PPU_RDMA) or (state.runs(Unit.DPU) and state["OUTPUT_MODE"] & TO_PPU):
        needed |= Unit.PPU
    if state.runs(Unit.PPU) and state.has("PPU_FLYING_MODE"):
        needed |= Unit.PPU_RDMA if state["PPU_FLYING_MODE"] else Unit.DPU
    if state.runs(Unit.DPU) and not state.runs(Unit.CNA):
        needed |= Unit.DPU_RDMA
    if missing := [name for name, unit in Unit.__members__.items() if unit in needed and not state.runs(unit)]:
        message = f"the task needs {' and '.join(missing)}, which its enable mask leaves off"
        yield Fault.at(rules.UNITS, message, [at_enable(state)], f"use the enable mask {enable | needed.value:#x}.")
    elif not any(state.runs(unit) for unit in Unit):
        fix = "use 0xd for a convolution, 0x18 for the DPU alone, or 0x60 for pooling."
        yield Fault.at(rules.UNITS, "the task enables no unit", [at_enable(state)], fix)
    elif state.runs(Unit.DPU) and state.has("DPU_FLYING_MODE"):
        alone = not state.runs(Unit.CNA)
        if cubes.is_flying(state) != alone:
            message = f"the DPU waits for {'a convolution' if alone else 'memory'}, and its input comes from elsewhere"
            yield _wrong(state, "DPU_FLYING_MODE", alone, message)
        elif alone and state["MRDMA_DISABLE"]:
            yield _wrong(state, "MRDMA_DISABLE", 0, "the DPU reads its input with MRDMA, which is disabled")
        elif not state["OUTPUT_MODE"]:
            yield _wrong(state, "OUTPUT_MODE", TO_MEMORY, "the DPU's output goes nowhere")


def _wrong(state: State, name: str, value: int, message: str) -> Fault:
    fix = f"set {setting(state, {name: int(value)})}."
    return Fault.at(rules.UNITS, message, [at(state, name), at_enable(state)], fix)


def _cbuf(state: State) -> Iterator[Fault]:
    if not state.has("DATA_BANK", "DATAIN_HEIGHT", "DATA_ENTRIES", "WEIGHT_BYTES"):
        return
    data, weights = state["DATA_BANK"], state["WEIGHT_BANK"]
    cube = cubes.features(state)
    # A row takes the entries that it is given, but a wrong DATA_ENTRIES must not hide its real size.
    row, rows = cubes.row_bytes(state), cube.height
    if state["WEIGHT_BYTES"] <= weights * CBUF_BANK_BYTES:
        rows = min(rows, state["WEIGHT_HEIGHT"])
    needed = max(ceil_div(rows * row, CBUF_BANK_BYTES), 1)
    if needed > data or data + weights > CBUF_BANKS or not weights:
        message = f"{data} data banks and {weights} weight banks do not share CBUF's {CBUF_BANKS}"
        if needed > data:
            message = f"the input needs {needed} banks of CBUF, and DATA_BANK gives it {data}"
        fix = f"split the input into tasks of at most {(CBUF_BANKS - 1) * CBUF_BANK_BYTES // max(row, 1)} rows."
        if (whole := max(ceil_div(cube.height * row, CBUF_BANK_BYTES), 1)) < CBUF_BANKS:
            fix = f"set {setting(state, {'DATA_BANK': whole, 'WEIGHT_BANK': CBUF_BANKS - whole})}."
        yield Fault.at(rules.CBUF_OVERFLOW, message, [at(state, "DATA_BANK"), at(state, "DATAIN_HEIGHT")], fix)
        return
    # rockchip-npu-notes found its failing shapes by trial. They are just those that this rounding pushes over.
    rounded = cube.height * round_up(row, CBUF_ENTRY_BYTES)
    if cube.height * row <= data * CBUF_BANK_BYTES < rounded and not cubes.packed_channels(state):
        whole, taken = ceil_div(rounded, CBUF_BANK_BYTES), round_up(row, CBUF_ENTRY_BYTES)
        message = f"each row of {row} bytes takes {taken} in CBUF, so the input needs {whole} banks and has {data}"
        fix = f"split the input into tasks of at most {data * CBUF_BANK_BYTES // taken} rows."
        if whole < CBUF_BANKS:
            fix = f"set {setting(state, {'DATA_BANK': whole, 'WEIGHT_BANK': CBUF_BANKS - whole})}."
        yield Fault.at(rules.BANK_SLACK, message, [at(state, "DATA_BANK"), at(state, "DATA_ENTRIES")], fix)
    group = min(state["WEIGHT_KERNELS"], cube.precision.kernels) * state["WEIGHT_BYTES_PER_KERNEL"]
    if group > weights * CBUF_BANK_BYTES:
        message = f"a group of kernels needs {ceil_div(group, CBUF_BANK_BYTES)} banks of CBUF, and has {weights}"
        fix = "give the task fewer rows and more weight banks, or split its input channels."
        yield Fault.at(rules.WEIGHT_BANKS, message, [at(state, "WEIGHT_BANK")], fix)


def _skipping(state: State) -> Iterator[Fault]:
    if state["FC_DATA_BANK"] and not state["FC_SKIP_EN"]:
        message = "the convolution has a bank for zero skipping, which is off, so it reads the wrong features"
        fix = f"set {setting(state, {'FC_DATA_BANK': 0})}."
        yield Fault.at(rules.SKIPPING_BANK, message, [at(state, "FC_DATA_BANK"), at(state, "FC_SKIP_EN")], fix)


def _grains(state: State) -> Iterator[Fault]:
    window = min(state["WEIGHT_HEIGHT"], state["DATAIN_HEIGHT"])
    # allbilly's gemm.py passes on a board with 0 for a window of one row.
    if state.has("FEATURE_GRAINS") and max(state["FEATURE_GRAINS"], 1) < window:
        message = f"the convolution starts when {state['FEATURE_GRAINS']} rows are in CBUF, and its window has {window}"
        fix = f"set {setting(state, {'FEATURE_GRAINS': state['CONV_Y_STRIDE'] + state['WEIGHT_HEIGHT'] + 1})}."
        yield Fault.at(rules.FEATURE_GRAINS, message, [at(state, "FEATURE_GRAINS"), at(state, "WEIGHT_HEIGHT")], fix)


def _padding(state: State) -> Iterator[Fault]:
    low, high = state["CNA_PAD_VALUE"] & 0xFF, state["CNA_PAD_VALUE"] >> 8 & 0xFF
    reach = state["DATAOUT_HEIGHT"] * state["CONV_Y_STRIDE"] + state["WEIGHT_HEIGHT"]
    pads = state["CNA_PAD_TOP"] or state["CNA_PAD_LEFT"] or reach > state["DATAIN_HEIGHT"]
    if pads and low != high and cubes.is_depthwise(state) and state.precision("CNA_PROC_PRECISION") is INT8:
        message = f"some channels are padded with {high:#04x}, and the others with {low:#04x}"
        fix = f"give the value in both low bytes: set {setting(state, {'CNA_PAD_VALUE': low * 0x101})}."
        yield Fault.at(rules.DEPTHWISE_PADDING, message, [at(state, "CNA_PAD_VALUE")], fix)


def _main_dma(state: State) -> Iterator[Fault]:
    """After a convolution, MRDMA's only use is to share with ERDMA the reading of an operand for each element."""
    joined, places = state["DPU_RDMA_COMB_USE"] == JOINED_FOR_OPERAND, [at(state, "MRDMA_DISABLE"), at_enable(state)]
    fetching = stages.fetches_second_operand(state)
    if fetching and state["ERDMA_DATA_MODE"] == cubes.PER_ELEMENT:
        if not joined or state["MRDMA_DISABLE"]:
            cube = cubes.operand(state)
            gap = 2 * cube.surface - (cube.height - 1) * cube.line - cube.width
            fields = {"MRDMA_DISABLE": 0, "DPU_RDMA_COMB_USE": JOINED_FOR_OPERAND}
            if not joined:
                fields |= {"DPU_RDMA_SRC_BASE_ADDR": cube.address, "EW_BASE_ADDR": cube.address + cube.surface * ATOM}
                fields |= {"SURF_NOTCH_ADDR": gap, "EW_SURF_NOTCH": gap, "LINE_NOTCH_ADDR": cube.line - cube.width}
            fix = f"let MRDMA read the even surfaces, and ERDMA the odd ones: set\n{setting(state, fields)}."
            yield Fault.at(rules.ERDMA_ALONE, "ERDMA alone fetches a convolution's operand", places, fix)
    elif not state["MRDMA_DISABLE"] and not (joined and fetching):
        fix = f"set {setting(state, {'MRDMA_DISABLE': 1, 'DPU_RDMA_COMB_USE': 0})}."
        yield Fault.at(rules.UNFED_MRDMA, "MRDMA is on after a convolution, and nothing takes its data", places, fix)


def _operand_dmas(state: State) -> Iterator[Fault]:
    for step in stages.steps(state):
        if not step.source:
            continue
        dma = stages.DMAS.get(step.stage)
        name, value = (dma, state[dma] | step.use) if dma else ("ERDMA_DISABLE", 0)
        message = f"the {step.stage} stage waits for an operand from memory, and its DMA is not enabled"
        base = f"{step.stage}_BASE_ADDR"
        without = f"\nOnly if the result is not meant to have this {step.action}, "
        if not state.runs(Unit.DPU_RDMA):
            mask = state.task.enable | ELEMENTWISE.value
            fix = f"to fetch it, set up DPU_RDMA with the operand at {base}, and use the enable mask {mask:#x}."
            fix += f"{without}set {_bypassing(state, step)}."
            yield Fault.at(rules.OPERAND_DMA, message, [at(state, step.source), at_enable(state)], fix)
        elif state[name] != value:
            # The parts that a DMA fetches lie interleaved, so one that no step uses would shift the others.
            used = sum(each.use for each in stages.steps(state) if each.source and each.stage == step.stage)
            fix = f"put the operand at {base}, and set {setting(state, {name: used})}.{without}bypass it."
            yield Fault.at(rules.OPERAND_DMA, message, [at(state, step.source), at(state, name)], fix)


def _bypassing(state: State, step: stages.Step) -> str:
    """The setting that leaves the step out, and keeps what its stage does with no operand from memory."""
    stage = step.stage
    others = [each for each in stages.steps(state) if each.stage == stage and not each.source]
    if step.use == stages.USE_CPEND:
        fields = {"OD_BYPASS": 1}
    elif all(each.action in ("shift", "zero point") for each in others):
        parts = ("OP", "LUT", "OP_CVT", "RELU") if stage == "EW" else ("ALU", "MUL", "RELU")
        fields = {f"REG_DPU_{stage}_CFG": 0, f"{stage}_BYPASS": 1} | {f"{stage}_{part}_BYPASS": 1 for part in parts}
    elif step.use == stages.USE_TRUNCATE:
        fields = {f"{stage}_TRUNCATE_SRC": 0}
    else:
        part = "OP" if stage == "EW" else "ALU" if step.use == stages.USE_ALU else "MUL"
        return setting(state, {f"{stage}_{part}_SRC": 0, f"{stage}_{part}_BYPASS": 1})
    return setting(state, fields).rpartition(" (")[0]  # Without the list of fields, which may be long.


def _converter(state: State) -> Iterator[Fault]:
    if state.precision("OUT_PRECISION") is not FP16 or not state.has("OUT_PRECISION"):
        return
    places = [at(state, "OUT_PRECISION"), at(state, "FP32TOFP16_EN")]
    if not state.precision("DPU_PROC_PRECISION").floating:
        if state.runs(CONVOLUTION):
            fix = (
                "give the task fp16 inputs. Or, if the scaled sums fit int16 and whatever reads them takes integers,\n"
                f"set {setting(state, {'OUT_PRECISION': 1, 'FP32TOFP16_EN': 0})}."
            )
            yield Fault.at(
                rules.INTEGER_TO_FP16, "an int32 accumulator is written as fp16, which has given zeros", places, fix
            )
    elif state.has("FP32TOFP16_EN") and not state["FP32TOFP16_EN"]:
        widened = state["MRDMA_FP16TOFP32_EN"] or state.precision("DPU_IN_PRECISION") is FP32
        if state.runs(CONVOLUTION) or widened:
            fix = f"set {setting(state, {'FP32TOFP16_EN': 1})}."
            yield Fault.at(rules.FP16_CONVERTER, "fp32 results are written as fp16 with the converter off", places, fix)


def _output(state: State) -> Iterator[Fault]:
    for name in ("DPU_DST_BASE_ADDR", "DECOMPRESS_ADDR0"):
        if state[name] % ATOM:
            fix = f"move the data itself to a multiple of {ATOM}, and tell all that read or write it."
            yield Fault.at(rules.MISALIGNED, f"{name} is not a multiple of {ATOM}", [at(state, name)], fix)
    if cubes.rearranges(state) or not state.has("SIZE_E_0", "OUT_PRECISION"):
        return
    cube, group = cubes.result(state), cubes.surfaces_per_group(state)
    strides = _strides(state, cube, group)
    changes = {name: value for name, value in strides.items() if state[name] != value}
    if any(state[name] != group - 1 for name in _SIZES):
        message = f"the output is {cube.precision}, so the SIZE_E fields must be {group - 1}"
        fix = f"if {cube.precision} is the type that is meant, set {setting(state, dict.fromkeys(_SIZES, group - 1))}."
        if changes:
            fix += f"\nFor an output with no gaps, also set {setting(state, changes)}."
        yield Fault.at(rules.OUTPUT_SIZE, message, [at(state, "SIZE_E_0"), at(state, "OUT_PRECISION")], fix)
    elif changes and state.has("SURF_ADD", "DPU_DST_SURF_STRIDE") and cube.overlaps_itself():
        if cube.height * cube.width == 1 and not cube.surface:
            return  # The vendor's LSTM gives one pixel no strides at all.
        message = f"the strides are too small for the {cube.precision} output, so it overwrites itself"
        places = [at(state, name) for name in changes if name != "NOTCH_ADDR_1"]
        yield Fault.at(rules.OUTPUT_OVERLAP, message, places, f"set {setting(state, changes)}.")


def _strides(state: State, cube: cubes.Cube, group: int) -> dict[str, int]:
    """Those of the layout that the task's strides come closest to."""
    pixels = (cube.height - 1) * cube.line + cube.width
    # Rows of channels have a surface stride of one atom, and their line gap skips the other surfaces.
    by_stride = cube.surface == 1 and (cube.height > 1 or cube.line > 1)
    by_gap = cube.line == cube.surfaces > 1 and cube.surface < pixels
    if cube.width == 1 and (by_stride or by_gap):
        gaps = dict.fromkeys(("NOTCH_ADDR_0", "NOTCH_ADDR_1"), cube.surfaces - 1)
        return {"DPU_DST_SURF_STRIDE": 1, "SURF_ADD": group, **gaps}
    surface = pixels if cube.surface < pixels or state["SURF_ADD"] == pixels * group else cube.surface
    return {"DPU_DST_SURF_STRIDE": surface, "SURF_ADD": surface * group}
