"""Reads the opcode tables, gfx942.txt and gfx1250.txt.

A line that starts in the first column is a form, and the indented lines list its opcodes, in hexadecimal:

    VOP2 _e32 | vdst:f32:v | src0:f32:vsc src1:f32:v | |
      1=v_add_f32 2=v_sub_f32

Its columns are the format with the mnemonic's suffix, the results, the sources, the modifiers, and the bits that must
have one value (mask=value). An operand is field:type:what it may be:flags. It may be a VGPR (v), an AGPR (a), a scalar
register (s), a constant (c) or a raw number (n). A modifier that uses only some of its bits has their mask after "&",
and VOP3's op_sel has the length of its printed list after "/". A DPP or SDWA opcode has the plain opcode's name.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from chipless.amd.isa.formats import Field, Format, formats_by_name

TRAITS = ("halved", "dotted", "odd")
"""The flags that have no bit in the instruction."""


@dataclass(frozen=True, eq=False)
class Slot:
    """One operand of a form."""

    name: str
    """A field of the format, or "vcc" or "literal", which have none."""
    field: Field | None
    type: str
    """Such as "f32", "i16", "2xbf16", or "i128" for anything else of that width."""
    bits: int
    floating: bool
    accepts: str
    flags: tuple[tuple[str, int], ...]
    """Each flag that applies (neg, abs, sext, high, acc, scalar), with its bit in the instruction."""
    halved: bool
    """The top bit of a VGPR's number picks its upper half."""
    dotted: bool
    """A VGPR is printed with .l or .h."""
    odd: bool
    """A run of VGPRs may start at an odd one."""


@dataclass(frozen=True, eq=False)
class Form:
    format: Format
    suffix: str
    slots: tuple[Slot, ...]
    results: int
    modifiers: tuple[tuple[str, Field, int], ...]
    """Each with the mask of the bits of its value that count."""
    op_sel_length: int
    fixed_mask: int
    fixed_value: int


def _slot(layout: Format, entry: str) -> Slot:
    name, kind, accepts, *flags = entry.split(":")
    count, _, element = kind.rpartition("x")
    fields = layout.operands
    # Outside SDWA an integer's sext shares its bit with a float's neg.
    bits = [(f, fields.get(f"{name}.{f}") or fields[f"{name}.neg"]) for f in flags if f not in TRAITS]
    return Slot(
        name,
        fields.get(name),
        kind,
        bits=int(count or 1) * int(element.lstrip("bfi")),
        floating="f" in element,
        accepts=accepts,
        flags=tuple((flag, field.mask) for flag, field in bits),
        halved="halved" in flags,
        dotted="halved" in flags or "dotted" in flags,
        odd="odd" in flags,
    )


@cache
def _form(chip: str, line: str) -> Form:
    (name, *suffix), results, sources, modifiers, fixed = (column.split() for column in line.split("|"))
    layout = formats_by_name(chip)[name]
    masks = dict(entry.partition("/")[0].partition("&")[::2] for entry in modifiers)
    fixed_mask, fixed_value = fixed[0].split("=") if fixed else ("0", "0")
    return Form(
        layout,
        "".join(suffix),
        tuple(_slot(layout, entry) for entry in results + sources),
        len(results),
        tuple((key.partition(".")[0], layout.modifiers[key], int(mask or "-1", 16)) for key, mask in masks.items()),
        sum(int(entry.partition("/")[2] or 0) for entry in modifiers),
        int(fixed_mask, 16),
        int(fixed_value, 16),
    )


@cache
def _sections(chip: str) -> dict[str, list[str]]:
    """Each format's forms with their opcodes, unparsed, since a kernel uses few of them."""
    sections: dict[str, list[str]] = {}
    for entry in Path(__file__).with_name(f"{chip}.txt").read_text().replace("\n  ", "\t").splitlines():
        if entry and not entry.startswith("#"):
            sections.setdefault(entry[: entry.index(" ")], []).append(entry)
    return sections


@cache
def opcodes(chip: str, format_name: str) -> dict[int, tuple[str, str]]:
    """The mnemonic and the form's line for each opcode."""
    table = {}
    for entry in _sections(chip).get(format_name, ()):
        line, _, listed = entry.partition("\t")
        for item in listed.split():
            number, _, name = item.partition("=")
            opcode = int(number, 16)
            table[opcode] = name or opcodes(chip, format_name.partition(".")[0])[opcode][0], line
    return table


@cache
def lookup(chip: str, format_name: str, opcode: int) -> tuple[str, Form] | None:
    entry = opcodes(chip, format_name).get(opcode)
    return entry and (entry[0], _form(chip, entry[1]))


@cache
def form_named(chip: str, format_name: str, mnemonic: str) -> Form | None:
    return next((_form(chip, line) for name, line in opcodes(chip, format_name).values() if name == mnemonic), None)


def mnemonics(chip: str) -> set[str]:
    return {name for format_name in _sections(chip) for name, _ in opcodes(chip, format_name).values()}
