"""A layer as one block of bytes, in the order that the kernels read it. layer.h is the other half of this file.

The layout is the same for every instruction set, and loses nothing, so a layer need keep no other copy.
"""

import struct
from collections.abc import Mapping

import numpy as np

from chipless.machine.integers import round_up
from chipless.machine.layouts import Array
from chipless.svdquant.cpu.library import TYPES
from chipless.svdquant.operands import K_BLOCK

_PANEL, _RANK_UNIT, _LINE = 64, 32, 64
_HEADER = struct.Struct("10q2if")
_TO_UNSIGNED = np.uint32(0x88888888)
_SECTIONS = ("wgt", "wscales", "lora_up", "wcscales", "bias", "lora_down", "smooth")


def pack(arrays: Mapping[str, Array | None], n: int, k: int, *, act_unsigned: bool, shift: float = 0.0) -> Array:
    """`arrays` has lora_up, and whichever other _SECTIONS the call will read. n and k are the caller's own widths."""
    given = {name: array for name in _SECTIONS if (array := arrays.get(name)) is not None}
    half, rank = given["lora_up"].dtype, given["lora_up"].shape[1]
    columns, depth = round_up(n, _PANEL), round_up(k, K_BLOCK)
    empty = np.zeros((0, 0), half)
    words = np.ascontiguousarray(given.get("wgt", np.zeros((0, 4), np.uint8))).reshape(-1).view(np.uint32)
    sections = [
        _panels(_padded(words.reshape(len(given.get("wgt", ())), depth // 8), columns, depth // 8) ^ _TO_UNSIGNED),
        _panels(_padded(given.get("wscales", empty).T, columns, depth // K_BLOCK)),
        _panels(_padded(given["lora_up"], columns, rank)),
        _padded(given.get("wcscales", np.ones(n, half)), columns),
        _padded(given.get("bias", np.zeros(n, half)), columns),
        _padded(given["lora_down"], depth, round_up(rank, _RANK_UNIT)) if "lora_down" in given else empty,
        given.get("smooth", np.ones(depth, half)),
    ]
    ends = np.cumsum([round_up(_HEADER.size, _LINE), *(section.nbytes for section in sections)]).tolist()
    spare = np.zeros(ends[-1] + _LINE, np.uint8)
    packed = spare[-spare.ctypes.data % _LINE :][: ends[-1]]
    _HEADER.pack_into(packed.data, 0, n, k, rank, *ends[:-1], TYPES[half.name], act_unsigned, shift)
    for start, section in zip(ends, sections, strict=False):
        packed[start : start + section.nbytes].view(section.dtype).reshape(section.shape)[...] = section
    return packed


def unpack(packed: Array) -> dict[str, Array]:
    """Every section of a whole layer, padded to whole panels and blocks."""
    n, k, rank, *starts, code, _, _ = _HEADER.unpack_from(packed.data)
    half = np.dtype(list(TYPES)[code])
    columns, depth = round_up(n, _PANEL), round_up(k, K_BLOCK)
    wgt, *rest = np.split(packed, starts)[1:]
    wscales, lora_up, wcscales, bias, lora_down, smooth = (section.view(half) for section in rest)
    arrays = (
        np.ascontiguousarray(_rows(wgt.view(np.uint32), columns) ^ _TO_UNSIGNED).view(np.uint8),
        _rows(wscales, columns).T,
        _rows(lora_up, columns),
        wcscales,
        bias,
        lora_down.reshape(depth, -1)[:, :rank],
        smooth,
    )
    return {name: array.copy() for name, array in zip(_SECTIONS, arrays, strict=True)}


def _padded(array: Array, *shape: int) -> Array:
    if array.shape == shape:
        return array
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def _panels(rows: Array) -> Array:
    return rows.reshape(len(rows) // _PANEL, _PANEL, rows.shape[1]).transpose(0, 2, 1)


def _rows(panels: Array, count: int) -> Array:
    return panels.reshape(count // _PANEL, -1, _PANEL).transpose(0, 2, 1).reshape(count, -1)
