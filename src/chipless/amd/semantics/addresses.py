"""Where a memory instruction reads or writes. Buffers follow the ISA guides, and what AMD's emulator has observed."""

from functools import partial, reduce
from operator import add, or_

from chipless.amd.chips import GFX942
from chipless.amd.isa.instruction import Instruction, Operand
from chipless.amd.semantics.step import Step
from chipless.amd.semantics.values import I32, U32, U64, Value
from chipless.amd.semantics.wave import DEVICE_SCOPE, M0, Access, NotModelled

BUFFER_LAYOUT = "a buffer's layout"
_ABSENT = ("off", "null")
_UNCHECKED = 1 << 62
"""The limit of a buffer whose offsets are all in range."""
_SWIZZLE, _ADD_LANE = 1 << 31, 1 << 23
"""In the second and the fourth word of gfx942's descriptor."""


def access_of(step: Step, size: int, *, every_lane: bool = False) -> Access:
    """`every_lane` says that the addresses of lanes that are switched off matter too."""
    instruction, wave = step.instruction, step.wave
    if step["gds"] or step["tfe"]:
        raise NotModelled("gds or tfe on a memory instruction")
    name, sources = instruction.name, step.sources
    scale, immediate = size if step["scale_offset"] else 1, wave.constant(step["offset"], U64)
    access = partial(Access, size=size, enabled=wave.active, coherent=is_coherent(instruction), narrow=_is_narrow(step))
    if instruction.encoding == "SMEM":
        return access("constant", *_scalar_address(step, scale, min(size, 4)), enabled=None)
    if instruction.encoding == "DS":
        base = run_in_lds(step) if "addtid" in name else step.words(sources[0], every_lane=every_lane)[0]
        return access("lds", base, immediate.half(0))
    if instruction.encoding == "BUFFER":
        base, offset, limit = (_in_gfx942_buffer if wave.chip is GFX942 else _in_gfx1250_buffer)(step, size)
        return access("global", base, offset, limit=limit)
    vector, scalar = sources[-2 if "_to_lds" in name else 0], sources[-1]
    if instruction.encoding == "SCRATCH":
        return access("scratch", step.value(scalar) + step.value(vector) * scale, immediate.half(0))
    access = partial(access, "flat" if instruction.encoding == "FLAT" else "global")
    if "addtid" in name:
        return access(step.value(scalar, U64), (wave.given("lane") * 4).to(U64) + immediate)
    words = step.words(vector, every_lane=every_lane)
    if scalar.kind in ("v", "a", *_ABSENT):
        return access(words[0].join(words[1]), immediate)
    # gfx1250 takes the lane's offset as signed.
    offset = words[0].view(U32 if wave.chip is GFX942 else I32).to(U64)
    return access(step.value(scalar, U64), offset * scale + immediate)


def is_coherent(instruction: Instruction) -> bool:
    """Whether a memory instruction goes past a cache, as an atomic load or store does."""
    flag = instruction.modifiers.get
    return bool(flag("scope") or flag("sc1") or flag("glc") or (flag("sc0") and "atomic" not in instruction.name))


def _is_narrow(step: Step) -> bool:
    """gfx942 encodes a workgroup's atomic update as it does the device's."""
    if step.wave.chip is GFX942:
        return bool(step["sc0"]) and not step["sc1"] and "atomic" not in step.instruction.name
    return step["scope"] < DEVICE_SCOPE and step.instruction.encoding != "SMEM"


def run_in_lds(step: Step) -> Value:
    """A word for each lane, from the address in M0 on."""
    wave = step.wave
    return wave.get(M0).field(0, (wave.chip.lds_bytes - 1).bit_length()) + wave.given("lane") * 4


def _scalar_address(step: Step, scale: int, alignment: int) -> tuple[Value, Value]:
    """The base and the offset. The ISA guides drop the low bits of each part, so those never carry."""
    place, register = step.instruction.operands[-2:]
    in_buffer = "_buffer_" in step.instruction.name
    base = _base(step, step.words(place)) if in_buffer else step.value(place, U64)
    index = step.value(register).to(U64) * (1 if in_buffer else scale)
    offset, low = index + step["offset"], alignment - 1
    if step["offset"] & low or (register.kind not in (*_ABSENT, "integer") and scale % alignment):
        # The address keeps a low bit if any part has one, so that it is reported.
        parts = (base & low, index & low, base.like(step["offset"] & low))
        offset += reduce(or_, parts) - reduce(add, parts)
    return base, offset


def scalar_buffer_size(step: Step) -> Value:
    """The scalar unit counts records of the stride, where there is one."""
    words = step.words(step.instruction.operands[-2])
    stride = words[1].field(16, 14) if step.wave.chip is GFX942 else words[3].field(12, 14)
    return _records(step, words) * stride.call("max", 1).to(U64)


def _base(step: Step, words: list[Value]) -> Value:
    return words[0].join(words[1].field(0, 16 if step.wave.chip is GFX942 else 25))


def _records(step: Step, words: list[Value]) -> Value:
    if step.wave.chip is GFX942:
        return words[2].to(U64)
    return words[2].join(words[3] & 63) << 7 | (words[1] >> 25).to(U64)


def _buffer_operands(step: Step) -> tuple[list[Value], Value | None, Value, Value]:
    """The descriptor, the lane's index and offset, and the scalar offset."""
    vector, resource, scalar = step.instruction.operands[-3:]
    if step["offset"] < 0:
        raise NotModelled("a negative immediate offset in a buffer")
    index = step.value(vector) if step["idxen"] else None
    own = Operand(vector.kind, vector.number + step["idxen"]) if step["offen"] else Operand("off")
    return step.words(resource), index, step.value(own), step.value(scalar).to(U64)


def _in_gfx942_buffer(step: Step, size: int) -> tuple[Value, Value, Value]:
    """The base, the offset and its limit. Only the sum of the lane's offset and the immediate wraps.

    The ISA guide leaves the scalar offset unchecked, but AMD's emulator and LLVM's developers have observed otherwise
    (ROCm/rocm-systems PR 10928, LLVM PR 207796).
    """
    wave, (words, index, own, scalar) = step.wave, _buffer_operands(step)
    own, limit, data_format = (own + step["offset"]).to(U64), _records(step, words), words[3].field(15, 4)
    flags = wave.number(words[1] & _SWIZZLE | words[3] & _ADD_LANE, BUFFER_LAYOUT)
    if not flags & _ADD_LANE:
        wave.require(data_format.ne(0) | words[2].eq(0), "a buffer whose data format is 0, or unbound")
        if index is None:
            return _base(step, words), own + scalar, limit
    if flags == _SWIZZLE:
        raise NotModelled("a swizzled buffer that does not add the lane's number, on which sources disagree,")
    stride, swizzled = words[1].field(16, 14), flags & _SWIZZLE
    if index is None:
        index, limit = wave.constant(0), limit.like(_UNCHECKED)
    else:
        limit = stride.eq(0).choose(limit, (index < words[2]).choose(limit.like(_UNCHECKED), 0))
    if flags & _ADD_LANE and (swizzled or not step["idxen"]):
        index, stride = index + wave.given("lane"), stride | data_format << 14
    if not swizzled:
        return _base(step, words), index.to(U64) * stride.to(U64) + own + scalar, limit
    if size > 4:
        raise NotModelled("an access of several words in a swizzled buffer")
    return _base(step, words), _swizzled(index, stride, own, words[3].field(21, 2) + 3, 4) + scalar, limit


def _in_gfx1250_buffer(step: Step, size: int) -> tuple[Value, Value, Value]:
    """Nothing wraps, and the size is in bytes. A flag checks the offset within the record too."""
    wave, (words, index, own, scalar) = step.wave, _buffer_operands(step)
    offset, limit = own.to(U64) + step["offset"] + scalar, _records(step, words)
    if index is None:
        wave.require((words[3] >> 28).eq(0), "a buffer with a type, a swizzle or a check of each record, but no index,")
        return _base(step, words), offset, limit
    wave.require((words[3] >> 30).eq(0), "a buffer with a type")
    scaling = words[3].field(26, 2)
    stride = words[3].field(12, 14) << scaling.eq(3).choose(5, scaling.eq(0).choose(0, scaling + 1))
    start, swizzled = index.to(U64) * stride.to(U64), words[3].field(28, 1).ne(0)
    limit = words[3].field(29, 1).ne(0).choose(limit.call("min", start + stride.to(U64)), limit)
    wave.require(~swizzled | ((offset & 15) + size <= 16) | ~wave.active, "an access across two swizzled elements")
    place = swizzled.choose(_swizzled(index, stride, offset, wave.constant(5), 16), start + offset)
    return _base(step, words), place, swizzled.choose(_UNCHECKED, limit)


def _swizzled(index: Value, stride: Value, offset: Value, log_group: Value, element: int) -> Value:
    """The records of a group are cut into elements, which take turns."""
    group, member = (index >> log_group).to(U64), (index & (index.like(1) << log_group) - 1).to(U64)
    return (group * stride.to(U64) + (offset & -element) << log_group) + member * element + (offset & element - 1)
