"""Reads one linked code object."""

import functools
from collections.abc import Mapping
from typing import Any

import msgpack

from chipless.amd.binary import array_bounds, descriptor, dwarf, layout
from chipless.amd.binary.contents import Argument, Binary, Kernel, Lines, Symbol
from chipless.amd.binary.layout import SIZE_LIMIT, Elf, SymbolEntry
from chipless.amd.binary.parameters import described
from chipless.amd.binary.processors import processor
from chipless.amd.chips import CHIPS, LARGEST_WORKGROUP, Chip
from chipless.report.errors import InputError

_ELFOSABI_AMDGPU_HSA = 64
_CODE_OBJECT_VERSIONS = {2: 4, 3: 5, 4: 6}
"""By the ELF header's ABI version."""
_METADATA_NOTE = (b"AMDGPU", 32)
_R_AMDGPU_NONE, _R_AMDGPU_ABS64, _R_AMDGPU_RELATIVE64 = 0, 3, 13
_POINTER = 8
_CH_SIZE = slice(8, 16)
_LARGEST_DEBUG_INFO = 256 << 10
"""pyelftools takes about a second for this much. Beyond it, parameter types come from the symbols alone."""
_COUNTS = (
    ".kernarg_segment_size",
    ".kernarg_segment_align",
    ".group_segment_fixed_size",
    ".private_segment_fixed_size",
    ".wavefront_size",
    ".sgpr_count",
    ".vgpr_count",
    ".agpr_count",
    ".max_flat_workgroup_size",
)
"""A kernel's metadata that, if present, is sure to be a number that is not negative."""


def parse(data: bytes, name: str, *, with_parameters: bool = True) -> Binary:
    """`name` stands for the file in errors. Reading the parameters from DWARF takes most of the time."""
    if len(data) > SIZE_LIMIT:
        raise InputError(f"{name} has {len(data):,} bytes. The limit for a code object is {SIZE_LIMIT >> 20} MiB")
    elf = Elf(data, name)
    chip = _chip(elf)
    image, writable = _load(elf)
    metadata, symbols = _metadata(elf), _symbols(elf, len(image))
    debug = _debug_sizes(elf)
    is_described = with_parameters and 0 < debug.get(".debug_info", 0) <= _LARGEST_DEBUG_INFO
    parameters = dwarf.parameters(data) if is_described else {}
    kernels = {kernel.name: kernel for kernel in _kernels(elf, chip, image, metadata, symbols, parameters)}
    taken = {address for kernel in kernels.values() for address in (kernel.entry, kernel.descriptor_address)}
    return Binary(
        chip=chip,
        file=data,
        image=image,
        writable=writable,
        relocations=_relocations(elf, len(image)),
        kernels=kernels,
        symbols=tuple(
            Symbol(symbol.name, symbol.address, symbol.size, symbol.type == layout.STT_FUNC)
            for symbol in symbols
            if symbol.address not in taken and not symbol.name.startswith("__hip_cuid_")
        ),
        metadata=metadata,
        lines=Lines(functools.partial(dwarf.lines, data)) if ".debug_line" in debug else Lines(),
        bounds=array_bounds.parse(_section(elf, array_bounds.SECTION)),
        atomics=array_bounds.parse_atomics(_section(elf, array_bounds.ATOMICS)),
    )


def _section(elf: Elf, name: str) -> bytes:
    return b"".join(elf.contents(each) for each in elf.sections if each.name == name)


def _chip(elf: Elf) -> Chip:
    if elf.machine != layout.EM_AMDGPU:
        raise InputError(f"{elf.name} is not a code object for an AMD GPU")
    if (name := processor(elf)) not in CHIPS:
        raise InputError(f"{elf.name} was built for {name}. chipless models {' and '.join(CHIPS)}")
    if elf.type == layout.ET_REL:
        raise InputError(f"{elf.name} is an object file that is not linked yet. Link it with ld.lld -shared")
    if elf.type != layout.ET_DYN:
        raise elf.damaged(f"its ELF type is {elf.type}, but a code object is a shared object")
    if elf.os_abi != _ELFOSABI_AMDGPU_HSA:
        raise InputError(f"{elf.name} was not built for the HSA runtime (amdgcn-amd-amdhsa)")
    if elf.abi_version not in _CODE_OBJECT_VERSIONS:
        raise InputError(f"{elf.name} is a code object of version {elf.abi_version + 2}. chipless reads 4, 5 and 6")
    return CHIPS[name]


def _load(elf: Elf) -> tuple[bytes, tuple[range, ...]]:
    segments = [segment for segment in elf.segments if segment.type == layout.PT_LOAD]
    if not segments:
        raise elf.damaged("it has nothing to load")
    if (size := max(segment.address + segment.size for segment in segments)) > SIZE_LIMIT:
        raise InputError(f"{elf.name} needs {size:,} bytes once loaded. The limit is {SIZE_LIMIT >> 20} MiB")
    image, end = bytearray(size), 0
    for segment in segments:
        if segment.file_size > segment.size or segment.address < end:
            raise elf.damaged(f"the segment at {segment.address:#x} overlaps another, or is smaller than its contents")
        end = segment.address + segment.size
        contents = elf.part(segment.offset, segment.file_size, "a segment")
        image[segment.address : segment.address + segment.file_size] = contents
    writable = (range(part.address, part.address + part.size) for part in segments if part.flags & layout.PF_W)
    return bytes(image), tuple(writable)


def _metadata(elf: Elf) -> dict[str, Any]:
    """Linking several objects leaves one note from each, so their kernels are gathered."""
    merged: dict[str, Any] = {}
    for owner, kind, contents in elf.notes():
        if (owner, kind) != _METADATA_NOTE:
            continue
        try:
            note = msgpack.unpackb(contents)
        except (ValueError, TypeError, msgpack.UnpackException):
            raise elf.damaged("its metadata is not valid MessagePack") from None
        if not isinstance(note, dict) or not _is_records(kernels := note.get("amdhsa.kernels", [])):
            raise elf.damaged("its metadata has no list of kernels")
        merged |= note | {"amdhsa.kernels": [*merged.get("amdhsa.kernels", []), *kernels]}
    return merged


def _symbols(elf: Elf, size: int) -> list[SymbolEntry]:
    """Functions and variables, in order of address."""
    # There is at most one table of each kind.
    tables = {
        section.type: section for section in elf.sections if section.type in (layout.SHT_DYNSYM, layout.SHT_SYMTAB)
    }
    found = {
        (symbol.address, symbol.name): symbol
        for table in tables.values()
        for symbol in elf.symbols(table)
        if symbol.type in (layout.STT_FUNC, layout.STT_OBJECT)
        and symbol.section not in (layout.SHN_UNDEF, layout.SHN_ABS)
    }
    for symbol in found.values():
        if symbol.address + symbol.size > size:
            raise elf.damaged(f"the symbol {symbol.name} lies outside what is loaded")
    return [found[key] for key in sorted(found)]


def _relocations(elf: Elf, size: int) -> dict[int, int]:
    pointers = {}
    for table in elf.sections:
        if table.type != layout.SHT_RELA or not table.flags & layout.SHF_ALLOC:
            continue
        for address, kind, symbol, addend in elf.relocations(table):
            if kind == _R_AMDGPU_NONE:
                continue
            if kind not in (_R_AMDGPU_ABS64, _R_AMDGPU_RELATIVE64):
                raise InputError(f"{elf.name} has a relocation of type {kind} at {address:#x}, which is not supported")
            if kind == _R_AMDGPU_ABS64 and symbol.section == layout.SHN_UNDEF:
                raise InputError(f"{elf.name} uses {symbol.name}, which it does not define. Link that in first")
            if address + _POINTER > size:
                raise elf.damaged(f"the relocation at {address:#x} lies outside what is loaded")
            pointers[address] = addend + (symbol.address if kind == _R_AMDGPU_ABS64 else 0)
    return pointers


def _debug_sizes(elf: Elf) -> dict[str, int]:
    """The size of each debug section once decompressed. Nothing, if they would pass the size limit."""
    sizes = {}
    for section in elf.sections:
        if section.name.startswith(".zdebug"):  # An obsolete form of compression, whose size has no such check.
            return {}
        if section.name.startswith(".debug"):
            packed = section.flags & layout.SHF_COMPRESSED
            sizes[section.name] = int.from_bytes(elf.contents(section)[_CH_SIZE], "little") if packed else section.size
    return sizes if sum(sizes.values()) <= SIZE_LIMIT else {}


def _kernels(
    elf: Elf,
    chip: Chip,
    image: bytes,
    metadata: Mapping[str, Any],
    symbols: list[SymbolEntry],
    parameters: Mapping[int, list[dwarf.Parameter]],
) -> list[Kernel]:
    descriptors = {symbol.name: symbol.address for symbol in symbols if symbol.name.endswith(".kd")}
    sizes = {symbol.address: symbol.size for symbol in symbols if symbol.type == layout.STT_FUNC}
    entries = metadata.get("amdhsa.kernels", [])
    if descriptors and not entries:
        raise InputError(
            f"{elf.name} has no metadata for its kernels, so no runtime could launch them. "
            "In assembly, add an .amdgpu_metadata block"
        )
    located = []
    for entry in entries:
        symbol = _field(elf, entry, ".symbol", str)
        if (address := descriptors.get(symbol)) is None or address + descriptor.SIZE > len(image):
            raise elf.damaged(f"its metadata names the kernel descriptor {symbol}, which is missing")
        fields = descriptor.decode(chip, image[address : address + descriptor.SIZE])
        located.append((entry, symbol.removesuffix(".kd"), address, fields))
    starts = {address + fields["KERNEL_CODE_ENTRY_BYTE_OFFSET"] for _, _, address, fields in located}
    kernels = []
    for entry, name, address, fields in located:
        start = address + fields["KERNEL_CODE_ENTRY_BYTE_OFFSET"]
        code = next((part for part in elf.sections if _holds_code(part, start, len(image))), None)
        if code is None:
            raise elf.damaged(f"the descriptor of {name} points to {start:#x}, where there is no code")
        _check_sizes(elf, entry)
        # Hand-written assembly often has no .size, and then the kernel reaches to whatever comes next.
        size = sizes.get(start) or min(at for at in (*starts, *sizes, code.address + code.size) if at > start) - start
        kernel = Kernel(name, start, size, address, fields, _arguments(elf, entry), entry)
        kernels.append(described(kernel, parameters.get(start, [])))
    return kernels


def _holds_code(section: layout.Section, address: int, size: int) -> bool:
    return (
        bool(section.flags & layout.SHF_EXECINSTR)
        and section.address <= address < section.address + section.size <= size
    )


def _arguments(elf: Elf, entry: Mapping[str, Any]) -> tuple[Argument, ...]:
    if not _is_records(listed := entry.get(".args", [])):
        raise elf.damaged("a kernel's .args is not a list of arguments")
    return tuple(
        Argument(
            _field(elf, argument, ".name", str, ""),
            _field(elf, argument, ".value_kind", str),
            _field(elf, argument, ".offset", int),
            _field(elf, argument, ".size", int),
        )
        for argument in listed
    )


def _check_sizes(elf: Elf, entry: Mapping[str, Any]) -> None:
    for key in _COUNTS:
        _field(elf, entry, key, int, 0)
    block = _field(elf, entry, ".reqd_workgroup_size", list, [1, 1, 1])
    if len(block) != 3 or not all(isinstance(size, int) and 0 <= size <= LARGEST_WORKGROUP for size in block):
        raise elf.damaged("its metadata has no valid .reqd_workgroup_size")


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(record, dict) and all(isinstance(key, str) for key in record) for record in value
    )


def _field(elf: Elf, record: Mapping[str, Any], key: str, kind: type, default: object = None) -> Any:
    value = record.get(key, default)
    if not isinstance(value, kind) or (isinstance(value, int) and not 0 <= value < 1 << 32):
        raise elf.damaged(f"its metadata has no valid {key}")
    return value
