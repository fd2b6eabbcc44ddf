"""Runs the vector unit's functions, which work on tiles in DST. The package sfpu_functions lists them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.floats import BFLOAT16_MANTISSA_BITS, F32, flushed, rounded_away, truncated
from chipless.machine.layouts import Array
from chipless.machine.scheduler import Steps
from chipless.tensix import rules
from chipless.tensix.chips import FACE, TILE, Arithmetic
from chipless.tensix.instructions import dst
from chipless.tensix.instructions.inits import call_first, sfpu_init_cures
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.instructions.sfpu_functions import FUNCTIONS, INITS, Function, Method, Number
from chipless.tensix.instructions.sfpu_functions.primitives import greater, lesser
from chipless.tensix.model import float16
from chipless.tensix.model.configuration import ComputeSettings
from chipless.tensix.model.coprocessor import REDUCED_PART, Pool, Reduce, Section, overlaid
from chipless.tensix.model.formats import BY_CODE, Format, without_specials
from chipless.tensix.model.origins import SFPU_SCRATCH, UNWRITTEN_DST
from chipless.tensix.model.risc import Risc
from chipless.toolchain.values import BFLOAT16

# By tt-metal's VectorMode: the first face, the top two, the left two, or all.
_FACES: dict[int, Any] = {0: np.s_[:, :FACE, :FACE], 1: np.s_[:, :FACE, :], 2: np.s_[:, :, :FACE], 4: np.s_[:]}
_SHAPE = (1, TILE, TILE)
_BY_NUMBER = list(FUNCTIONS.values())
_LOADS = {each.init: each.kept_in for each in _BY_NUMBER if each.constants}
_INTEGERS = {
    Number.INT32: np.int32,
    Number.UINT32: np.uint32,
    Number.UINT16: np.uint16,
    Number.UINT8: np.uint8,
    Number.INT8: np.int8,
    Number.BITS: np.uint32,
}
_WORDS = {Number.INT32, Number.UINT32}
# An integer average is rounded towards zero as it is written.
_POOLS: dict[int, Callable[[Array], Array]] = {
    Pool.SUM: lambda lines: lines.sum(axis=1),
    Pool.AVG: lambda lines: lines.mean(axis=1),
    Pool.MAX: lambda lines: functools.reduce(greater, lines.T),
    Pool.MIN: lambda lines: functools.reduce(lesser, lines.T),
}
_NEEDS_NO_CONSTANTS = {"exp_tile": True, "gelu_tile": False}
"""With a 32-bit DST, or with a 16-bit one."""
_REDUCED_FORMATS = ("Float16_b", "Float32", "Int32", "UInt32", "UInt16")


@instruction(None)
def sfpu_init(thread: Risc, number: Word) -> None:
    unit, init = thread.core.coprocessor, INITS[number]
    unit.sfpu_inits[init] = event = thread.event()
    if place := _LOADS.get(init):
        unit.sfpu_loads[place] = init, event


@instruction(None)
def check_sfpu_init(thread: Risc, number: Word) -> None:
    _check_init(thread, _BY_NUMBER[number])


@instruction(None)
def sfpu(
    thread: Risc, number: Word, from_format: Word, to_format: Word, vector_mode: Word, out: Word,
    tile_0: Word, tile_1: Word, tile_2: Word, parameter_0: Word, parameter_1: Word, parameter_2: Word,
) -> Steps:  # fmt: skip
    function, wide = _BY_NUMBER[number], thread.core.coprocessor.settings.fp32_dest
    if vector_mode not in _FACES:
        raise unsupported(f"{function.name} with VectorMode {vector_mode}")
    source, target = (_format(function.name, function.formats, code) for code in (from_format, to_format))
    takes, gives = _kind(function.takes, source), _kind(function.gives, target)
    _check_init(thread, function)

    section, taken = (yield from dst.own_section(thread)), (tile_0, tile_1, tile_2)[: function.inputs]
    if {takes, gives} <= _WORDS and taken and all(tile in section.copied_words for tile in taken):
        # Its loads and stores of these reach all 32 bits, whatever DST's mode. Documented in SFPLOAD.md.
        dst.note_words(thread.call.site, section, out)
    else:
        _require_room(thread, function.name, takes, gives)
    inputs = [_operand(thread, section, tile) for tile in taken]
    words = np.array([parameter_0, parameter_1, parameter_2], np.uint32).view(F32)
    tiles = [_read(takes, each.values, function.method) for each in inputs]
    kinds = (_kind(kind, source) for kind in function.parameters)
    scalars = [_read(kind, word, function.method) for kind, word in zip(kinds, words, strict=False)]
    operands = [*tiles, *scalars, *((source, target) if function.sees_formats else ()), *[wide] * function.sees_width]
    values = _written(gives, np.broadcast_to(function.compute(*operands), _SHAPE))
    origins, faces = _origins(function, tiles, inputs), _FACES[vector_mode]
    if function.refuses:
        refused = np.broadcast_to(function.refuses[1](*operands), _SHAPE) & (True if origins is None else origins == 0)
        if refused[faces].any():
            raise unsupported(f"{function.name} with {function.refuses[0]}")
    if gives is Number.FLOAT:
        values = _stored(function, values, tiles, thread.core.chip.arithmetic, thread.core.coprocessor.settings)
    if function.method is Method.APPROXIMATION:
        thread.approximate.add(function.name)
    result = overlaid(section.read(out), faces, Data(values, origins).move(lambda each: each[faces]))
    section.copied_uint16.pop(out, None)
    dst.store(thread, section, out, result, faces)


@instruction(None)
def sfpu_reduce_init(thread: Risc, pool: Word) -> None:
    thread.core.coprocessor.sfpu_inits[_reduce_init(pool)] = thread.event()


@instruction(None)
def sfpu_reduce(thread: Risc, pool: Word, format_code: Word, of_columns: Word, tile: Word) -> Steps:
    """The result is the tile's first column or row. tt-metal says nothing of the rest, so that is undefined."""
    unit, kind = thread.core.coprocessor, _kind(Number.FORMAT, _format("sfpu_reduce", _REDUCED_FORMATS, format_code))
    _require_room(thread, "sfpu_reduce", kind)
    if (init := _reduce_init(pool)) not in unit.sfpu_inits:
        thread.warn(Fault(rules.MISSING_INIT, f"sfpu_reduce runs without {init}", call_first(thread, init)))

    section = yield from dst.own_section(thread)
    held = _operand(thread, section, tile)
    lines = held.move(lambda each: each[0].T if of_columns else each[0])
    result = lines.reduce(lambda each: _written(kind, _POOLS[pool](_read(kind, each, Method.LOGIC))))
    if kind is Number.FLOAT:
        result = result._replace(values=_narrowed(flushed(result.values), unit.settings))
        if pool in (Pool.SUM, Pool.AVG):
            thread.approximate.add("sfpu_reduce")
    scratch = dst.undefined(thread, held, np.ones(_SHAPE, bool), SFPU_SCRATCH, tile)
    section.reduced = True
    section.copied_uint16.pop(tile, None)
    dst.store(thread, section, tile, overlaid(scratch, REDUCED_PART[Reduce.COL if of_columns else Reduce.ROW], result))


def _operand(thread: Risc, section: Section, tile: int) -> Data:
    """Unlike the matrix unit, the SFPU does not read released rows as zeros. Documented in ZEROACC.md."""
    return dst.undefined(thread, section.read(tile), section.unwritten(tile), UNWRITTEN_DST, tile)


def _reduce_init(pool: int) -> str:
    return f"sfpu_reduce_init<{Pool(pool).name}>"


def _require_room(thread: Risc, name: str, *kinds: Number) -> None:
    if not thread.core.coprocessor.settings.fp32_dest and {*kinds} & _WORDS:
        raise unsupported(f"{name} on 32-bit integers in a 16-bit DST (fp32_dest=False)")


def _format(name: str, allowed: tuple[str, ...], code: int) -> Format:
    """A function that takes no DataFormat is passed Float32."""
    named = BY_CODE.get(code)
    if not named or (allowed and named.enumerator not in allowed):
        raise unsupported(f"{name} for DataFormat {named.enumerator if named else code}")
    return named


def _kind(kind: Number, named: Format) -> Number:
    if kind is not Number.FORMAT:
        return kind
    return Number[named.name.upper()] if named.is_integer else Number.FLOAT


def _read(kind: Number, bits: Array, method: Method) -> Array:
    """Wide enough that a function's own arithmetic neither rounds nor overflows."""
    if kind is Number.FLOAT:
        return (bits if method is Method.LOGIC else flushed(bits)).astype(np.float64)
    return bits.view(np.uint32).astype(_INTEGERS[kind]).astype(np.int64)


def _written(kind: Number, values: Array) -> Array:
    if kind is Number.FLOAT:
        return values.astype(F32)
    stored = np.uint8 if kind is Number.INT8 else _INTEGERS[kind]
    return values.astype(np.int64).astype(stored).astype(np.uint32).view(F32)


def _stored(
    function: Function, values: Array, operands: list[Array], chip: Arithmetic, settings: ComputeSettings
) -> Array:
    """Assumed: a NaN that an approximation makes is positive, as the constant in most of them is."""
    values, method = flushed(values), function.method
    if method is not Method.LOGIC and chip.ieee_multiply_add:
        values = np.where(np.isnan(values), F32.type(np.nan), values)
    elif method is Method.APPROXIMATION:
        values = np.where(np.isnan(values) & ~np.isnan(operands).any(axis=0), F32.type(np.nan), values)
    elif method is Method.MULTIPLY_ADD:
        values = values + F32.type(0)
    if not (settings.fp32_dest or function.truncates or (settings.float16 and method is Method.LOGIC)):
        rounds_away = method is Method.APPROXIMATION
        values = (
            rounded_away(without_specials(values), BFLOAT16_MANTISSA_BITS)
            if rounds_away
            else values.astype(BFLOAT16).astype(F32)
        )
    return _narrowed(values, settings)


def _narrowed(values: Array, settings: ComputeSettings) -> Array:
    """SFPSTORE."""
    if settings.fp32_dest:
        return values
    return float16.stored_by_sfpu(values) if settings.float16 else truncated(values, BFLOAT16_MANTISSA_BITS)


def _origins(function: Function, tiles: list[Array], inputs: list[Data]) -> Array | None:
    if all(each.origins is None for each in inputs):
        return None
    marks = [each.all_origins() for each in inputs]
    origins = function.defined_by(tiles, marks) if function.defined_by else functools.reduce(np.maximum, marks)
    return origins if origins.any() else None


@functools.cache
def _inits_that_load(constants: str | None) -> frozenset[str]:
    return frozenset(each.init for each in _BY_NUMBER if constants and each.constants == constants)


def _check_init(thread: Risc, function: Function) -> None:
    unit, suitable = thread.core.coprocessor, {function.init, *_inits_that_load(function.constants)}
    calls = [unit.sfpu_inits[init] for init in suitable if init in unit.sfpu_inits]
    if not calls:
        rule = rules.MISSING_INIT if function.constants else rules.SFPU_INIT
        thread.warn(
            Fault(
                rule,
                f"{function.name} runs without {function.init}",
                call_first(thread, function.init),
                cures=sfpu_init_cures(thread, function.init),
            )
        )
    elif function.constants and _NEEDS_NO_CONSTANTS.get(function.name) != unit.settings.fp32_dest:
        other, event = unit.sfpu_loads[function.kept_in]
        # One call of the API may stand for several of the model's inits.
        if other not in suitable and all(each.site.lines != event.site.lines for each in calls):
            message = f"{other} has replaced the {function.kept_in} that {function.name} needs"
            also = [event.locate("they were replaced here")]
            thread.warn(
                Fault(
                    rules.SFPU_INIT_REPLACED,
                    message,
                    call_first(thread, function.init),
                    also=also,
                    cures=sfpu_init_cures(thread, function.init),
                )
            )
