"""Turns each primitive operation into steps on words of 32 bits.

A value of 64 bits is two words. A narrower one is zero-extended, and a truth value has all of its bits alike.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from chipless.amd.model.executor.slots import bits_in, constant
from chipless.amd.model.executor.steps import ALL, Steps
from chipless.amd.semantics.values import BOOL, F16, F32, F64, I32, U32, Type, width
from chipless.amd.semantics.wave import NotModelled

Words: TypeAlias = Sequence[int]
_SIGNED = frozenset(("lt", "le", "min", "max", "shr", "add_sat", "sub_sat"))
"""The operations on integers whose bits depend on the sign."""
_EXTREMES = ("min", "max", "min_ieee", "max_ieee", "minimum", "maximum")
_ON_HALVES = frozenset((*_EXTREMES, "flush", "class", "rcp", "rsq", "sqrt", "exp2", "log2", "sin", "cos"))
_AS_SINGLES = frozenset(
    ("add", "sub", "mul", "eq", "lt", "le", "floor", "ceil", "trunc", "roundeven", "ldexp", "div_fixup")
) | {"frexp_mant", "frexp_exp"}
_IN_WORDS = _SIGNED | {"add", "sub", "mul", "eq", "shl", "ctpop"}


class Operand(NamedTuple):
    type: Type
    words: Words


def lowered(steps: Steps, operation: str, type: Type, operands: Sequence[Operand]) -> Words:
    first, words = operands[0].type, [each.words for each in operands]
    match operation:
        case "view":
            return words[0]
        case "join" if type.itemsize == 8:
            return words[0][0], words[1][0]
        case "join":
            return [steps.logic("or", words[0][0], steps.shifted("shl u32", words[1][0], width(first)))]
        case "low":
            return [_cut(steps, words[0][0], type)]
        case "high":
            return words[0][1:] or [steps.shifted("shr u32", words[0][0], width(type))]
        case "convert":
            return _converted(steps, operands[0], type)
        case "select":
            return [steps.select(words[0][0], yes, no) for yes, no in zip(words[1], words[2], strict=True)]
        case "and" | "or" | "xor":
            return [steps.logic(operation, a, b) for a, b in zip(*words, strict=True)]
        case "not" if type == BOOL:
            return [steps.negated(words[0][0])]
        case "not":
            return [steps.logic("xor", word, constant(_ones(type))) for word in words[0]]
        case "neg" | "abs":
            sign = 1 << (width(type) - 1) % 32
            how, bits = ("xor", sign) if operation == "neg" else ("and", sign - 1)
            return [*words[0][:-1], steps.logic(how, words[0][-1], constant(bits))]
    if first == F16 and operation not in _ON_HALVES:
        return _through_wider_floats(steps, operation, type, operands)
    if first.kind != "f":
        return _of_integers(steps, operation, type, operands)
    return _step(steps, operation, first, type, words)


def _name(type: Type) -> str:
    return f"{type.kind}{width(type)}"


def _ones(type: Type) -> int:
    return ALL if type == BOOL else (1 << min(width(type), 32)) - 1


def _step(steps: Steps, operation: str, on: Type, type: Type, operands: Sequence[Words]) -> Words:
    sources = [word for words in operands for word in words]
    return steps.add(f"{operation} {_name(on)}", sources, 2 if type.itemsize == 8 else 1)


def _cut(steps: Steps, word: int, type: Type) -> int:
    return steps.logic("and", word, constant(_ones(type)))


def _extended(steps: Steps, word: int, type: Type) -> int:
    """To 32 bits, as its sign says."""
    above = max(32 - width(type), 0) * (type.kind == "i")
    return steps.shifted("shr i32", steps.shifted("shl u32", word, above), above)


def _converted(steps: Steps, value: Operand, type: Type) -> Words:
    given, words = value
    if type == BOOL or (
        (given.kind == "f") != (type.kind == "f") and (type if given.kind == "f" else given).itemsize == 8
    ):
        raise NotModelled(f"a conversion from {given} to {type}")
    if given == BOOL:
        return _converted(steps, Operand(U32, [steps.logic("and", words[0], constant(1))]), type)
    if given == type:
        return words
    if given.kind != "f" and type.kind != "f":
        low = _extended(steps, words[0], given) if type.itemsize > given.itemsize else words[0]
        if type.itemsize < 8:
            return [_cut(steps, low, type)]
        return low, *(words[1:] or [steps.shifted("shr i32", low, 31) if given.kind == "i" else constant(0)])
    if (given == F16 and type != F32) or (type == F16 and given.kind != "f"):
        return _converted(steps, Operand(F32, _converted(steps, value, F32)), type)
    if given.kind != "f" and given.itemsize < 4:
        return _converted(steps, Operand(I32, [_extended(steps, words[0], given)]), type)
    if type.kind != "f" and type.itemsize < 4:
        return _saturated(steps, _converted(steps, value, I32), type)
    return steps.add(f"{_name(given)} to {_name(type)}", words, 2 if type == F64 else 1)


def _saturated(steps: Steps, words: Words, type: Type) -> Words:
    least = -(1 << width(type) - 1) * (type.kind == "i")
    above = steps.add("max i32", (*words, constant(least & ALL)))
    return [_cut(steps, steps.add("min i32", (*above, constant(least + _ones(type))))[0], type)]


def _through_wider_floats(steps: Steps, operation: str, type: Type, operands: Sequence[Operand]) -> Words:
    if operation != "fma" and operation not in _AS_SINGLES:
        raise NotModelled(f"{operation} of float16")
    wide = F64 if operation == "fma" else F32
    words = [_converted(steps, each, wide) if each.type == F16 else each.words for each in operands]
    result = _step(steps, operation, wide, wide, words)
    return _converted(steps, Operand(wide, result), F16) if type == F16 else [_cut(steps, result[0], type)]


def _of_integers(steps: Steps, operation: str, type: Type, operands: Sequence[Operand]) -> Words:
    first, words = operands[0].type, [each.words for each in operands]
    is_signed = first.kind == "i" and operation in _SIGNED
    count = bits_in(words[-1][0])
    if operation in ("shl", "shr") and count is not None and count >= width(type):
        raise NotModelled("a shift by the whole width")
    name = f"{operation} {'i' if is_signed else 'u'}{max(width(first), 32)}"
    if first.itemsize == 8:
        # Addresses are full of these.
        if (operation, *map(bits_in, words[-1])) == ("add", 0, 0):
            return words[0]
        if operation == "mul" and bits_in(words[1][1]) == 0 and count and count.bit_count() == 1:
            return _scaled_pair(steps, words[0], count)
        if operation in ("shl", "shr") and count is not None:
            return _shifted_pair(steps, operation, is_signed, words[0], count)
        if operation == "bitreverse":
            return [steps.add("bitreverse u32", [word])[0] for word in reversed(words[0])]
        return steps.add(name, [word for each in words for word in each], 1 if type == BOOL else 2)
    if first.itemsize < 4 and operation not in _IN_WORDS:
        raise NotModelled(f"{operation} of {first}")
    sources = [_extended(steps, each[0], first) if is_signed else each[0] for each in words]
    if first.itemsize < 4 and operation.endswith("_sat"):
        return _saturated(steps, steps.add(f"{operation[:3]} u32", sources), type)
    return [_cut(steps, steps.add(name, sources)[0], type)]


def _scaled_pair(steps: Steps, words: Words, power_of_two: int) -> Words:
    if power_of_two == 1:
        return words
    if (sign := steps.sources_of(words[1], "shr i32")) and (sign[0], bits_in(sign[1])) == (words[0], 31):
        return steps.add("scale i32", words[:1], 2, [power_of_two.bit_length() - 1])
    return steps.add("short mul u64", (*words, constant(power_of_two), constant(0)), 2)


def _shifted_pair(steps: Steps, operation: str, is_signed: bool, words: Words, count: int) -> Words:
    (low, high), right, shifted = words, "shr i32" if is_signed else "shr u32", steps.shifted
    if not count:
        return words
    if count >= 32 and operation == "shl":
        return constant(0), shifted("shl u32", low, count - 32)
    if count >= 32:
        return shifted(right, high, count - 32), shifted(right, high, 31) if is_signed else constant(0)
    if operation == "shl":
        return steps.add("short shl u64", (low, high, constant(count), constant(0)), 2)
    middle = steps.logic("or", shifted("shl u32", high, 32 - count), shifted("shr u32", low, count))
    return middle, shifted(right, high, count)
