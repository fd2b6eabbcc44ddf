"""Functions that fill, copy, select or convert."""

from typing import Any

import numpy as np

from chipless.machine.floats import BFLOAT16_MANTISSA_BITS, F32, rounded_away
from chipless.machine.layouts import Array
from chipless.tensix.instructions.sfpu_functions.table import OWN, Number, family, floats
from chipless.tensix.model.formats import FORMATS, Format
from chipless.toolchain.values import BFLOAT16

_ANY = tuple(each.enumerator for each in FORMATS.values())
_INTEGERS = ("Int32", "UInt32", "UInt16")
_BY_FORMAT: dict[str, Any] = {"takes": Number.FORMAT, "gives": Number.FORMAT}
_MOVED: dict[str, Any] = {"takes": Number.BITS, "gives": Number.BITS}


def _is_set(x: Array) -> Any:
    """SFPSETCC tests every bit, so a negative zero is not zero."""
    return (x != 0) | np.signbit(x)


def _by_nothing(_: list[Array], origins: list[Array]) -> Array:
    return np.zeros_like(origins[0])


def _by_what_the_mask_keeps(values: list[Array], origins: list[Array]) -> Any:
    return np.maximum(origins[1], np.where(_is_set(values[1]), origins[0], 0))


def _by_what_is_selected(values: list[Array], origins: list[Array]) -> Any:
    return np.maximum(origins[0], np.where(_is_set(values[0]), origins[1], origins[2]))


def _typecast(x: Array, source: Format, target: Format) -> Any:
    """The casts that use SFPSTOCHRND round ties away from zero. Documented in tt-isa-documentation."""
    if not target.is_integer:
        if source.is_integer and target.name != F32.name:
            return rounded_away(x.astype(F32), BFLOAT16_MANTISSA_BITS)
        return x.astype(F32).astype(BFLOAT16) if target.dtype == BFLOAT16 else x
    limits = np.iinfo(target.dtype)
    if source.is_integer:
        return np.clip(x, 0, limits.max) if target.name == "uint16" else x
    x = np.where(np.isnan(x), np.copysign(np.inf, x), x)
    if limits.bits == 8:
        return np.fmod(np.trunc(np.where(np.isinf(x), 0, x)), 1 << limits.bits)
    return np.clip(np.floor(x + 0.5) if target.name == "uint16" else np.trunc(x), limits.min, limits.max)


MOVES = [
    *family(
        {"fill_tile": lambda _, value: value},
        parameters=floats(1),
        truncates=True,
        defined_by=_by_nothing,
        generated=False,
    ),
    *family(
        {"fill_tile_bitcast": lambda _, value: value},
        "fill_tile_init",
        parameters=floats(1),
        truncates=True,
        defined_by=_by_nothing,
    ),
    *family(
        {"fill_tile_int": lambda _, value: value},
        "fill_tile_init",
        parameters=(Number.FORMAT,),
        formats=_INTEGERS,
        defined_by=_by_nothing,
        **_BY_FORMAT,
    ),
    *family({"identity_tile": np.positive, "identity_tile_uint32": np.positive}, "{stem}_init", **_MOVED),
    *family({"copy_dest_values": np.positive}, generated=False, **_MOVED),
    *family(
        {"mask_tile": lambda x, mask: np.where(_is_set(mask), x, 0)},
        inputs=2,
        formats=("Float16_b", "Int32"),
        defined_by=_by_what_the_mask_keeps,
        generated=False,
        **_BY_FORMAT,
    ),
    *family(
        {"mask_posinf_tile": lambda x, mask: np.where(_is_set(mask), x, np.inf)},
        "mask_tile_init",
        inputs=2,
        defined_by=_by_what_the_mask_keeps,
        generated=False,
    ),
    *family(
        {"where_tile": lambda condition, a, b: np.where(_is_set(condition), a, b)},
        constants=OWN,
        inputs=3,
        formats=("Float16_b", "Float32", "Int32", "UInt32"),
        defined_by=_by_what_is_selected,
        generated=False,
        **_BY_FORMAT,
    ),
    *family(
        {"logical_not_tile": lambda x: ~_is_set(x)},
        formats=("Float16_b", "Float32", "Bfp8_b", "Bfp4_b", *_INTEGERS),
        **_BY_FORMAT,
    ),
    *family({"typecast_tile": _typecast}, formats=_ANY, sees_formats=True, generated=False, **_BY_FORMAT),
]
