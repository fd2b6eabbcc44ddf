"""Runs the vector unit's functions, which work on tiles in DST. sfpu_functions.py lists them."""

from typing import Any

import numpy as np

from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array
from chipless.machine.scheduler import Steps
from chipless.tensix import rules
from chipless.tensix.chips import FACE, TILE
from chipless.tensix.formats import F32
from chipless.tensix.instructions import dst
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.risc import Risc
from chipless.tensix.sfpu_functions import FUNCTIONS, INITS, Function, Number

# By tt-metal's VectorMode: the first face, the top two, the left two, or all.
_FACES: dict[int, Any] = {0: np.s_[:, :FACE, :FACE], 1: np.s_[:, :FACE, :], 2: np.s_[:, :, :FACE], 4: np.s_[:]}
_BY_NUMBER = list(FUNCTIONS.values())


@instruction(None)
def sfpu_init(thread: Risc, number: Word) -> None:
    thread.core.coprocessor.sfpu_inits.add(INITS[number])


@instruction(None)
def sfpu(
    thread: Risc, number: Word, out: Word, faces: Word,
    tile_0: Word, tile_1: Word, tile_2: Word, parameter_0: Word, parameter_1: Word, parameter_2: Word,
) -> Steps:  # fmt: skip
    function = _BY_NUMBER[number]
    if faces not in _FACES:
        raise unsupported(f"{function.name} with VectorMode {faces}")
    _check_init(thread, function)
    section = yield from dst.maths_section(thread)
    inputs = [section.read(tile) for tile in (tile_0, tile_1, tile_2)[: function.inputs]]
    words = np.array([parameter_0, parameter_1, parameter_2], np.uint64).astype(np.uint32).view(F32)
    parameters = [_as(kind, word) for kind, word in zip(function.parameters, words, strict=False)]

    def compute(*tiles: Array) -> Array:
        values = np.broadcast_to(
            function.compute(*(_as(function.takes, tile) for tile in tiles), *parameters), (1, TILE, TILE)
        )
        return (
            values.astype(F32) if function.gives is Number.FLOAT else values.astype(np.int64).astype(np.int32).view(F32)
        )

    result = elementwise(compute, *inputs)
    if function.defined_by:
        marks = [np.zeros((1, TILE, TILE), np.uint32) if each.origins is None else each.origins for each in inputs]
        origins = function.defined_by([_as(function.takes, each.values) for each in inputs], marks)
        result = Data(result.values, origins if origins.any() else None)
    dst.store(thread, section, out, _on_faces(result, section.read(out), faces), rounds=function.gives is Number.FLOAT)


def _as(kind: Number, bits: Array) -> Array:
    """Wide enough that a function's own arithmetic neither rounds nor overflows."""
    if kind in (Number.INT, Number.UINT):
        return bits.view(np.int32 if kind is Number.INT else np.uint32).astype(np.int64)
    return bits.astype(np.float64)


def _on_faces(result: Data, held: Data, faces: int) -> Data:
    chosen = np.zeros((1, TILE, TILE), bool)
    chosen[_FACES[faces]] = True
    if chosen.all():
        return result
    origins = np.where(chosen, *(np.uint32(0) if each.origins is None else each.origins for each in (result, held)))
    return Data(np.where(chosen, result.values, held.values), origins if origins.any() else None)


def _check_init(thread: Risc, function: Function) -> None:
    if function.init and function.init not in thread.core.coprocessor.sfpu_inits:
        rule = rules.MISSING_INIT if function.needs_constants else rules.SFPU_INIT
        fix = f"call {function.init}(); before {thread.call.site.place}."
        thread.warn(Fault(rule, f"{function.name} runs without {function.init}", fix))
