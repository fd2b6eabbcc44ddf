"""The pack thread: its configuration, and its writing of DST into circular buffers."""

import re
from functools import partial

import numpy as np

from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.floats import F32
from chipless.machine.layouts import Layout, strided
from chipless.machine.log import locate
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Steps
from chipless.report.cures import Like, Where, inserting
from chipless.tensix import rules
from chipless.tensix.chips import FACE, TILE, Role
from chipless.tensix.instructions.dst import packs_section
from chipless.tensix.instructions.inits import call_first, wrong_format
from chipless.tensix.instructions.registry import Offset, Word, instruction, planned, unsupported
from chipless.tensix.instructions.unpacker import in_rows, is_word, require_format, require_movable
from chipless.tensix.model import conversions, float16
from chipless.tensix.model.circular_buffers import Ring
from chipless.tensix.model.conversions import Relu
from chipless.tensix.model.coprocessor import REDUCED_PART, Section
from chipless.tensix.model.formats import FLOAT16, UINT16, BlockFloat
from chipless.tensix.model.recording import any_set, only_in_python
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.tile_shapes import WHOLE_TILE, TileShape
from chipless.tensix.model.tiles import to_faces
from chipless.toolchain.lines import source_text

_PACKED_TO = re.compile(r"\bpack_tile\b[^(]*\([^,()]+,\s*([\w:]+)\s*[,)]")


@instruction(None)
@planned
def configure_packer(thread: Risc, format_code: Word) -> None:
    packer = thread.core.coprocessor.packer
    packer.format, packer.configured = format_code, thread.mark()


@instruction(None)
@planned
def pack_layout(thread: Risc, as_rows: Word) -> None:
    thread.core.coprocessor.packer.untilizing = thread.mark() if as_rows else None


@instruction(None)
@planned
def pack_reduce_mask(thread: Risc, on: Word, shape: Word) -> None:
    thread.core.coprocessor.packer.reduce_mask = (shape, thread.mark()) if on else None


@instruction(None)
@planned
def pack_relu(thread: Risc, kind: Word, threshold: Word) -> None:
    """The threshold has 16 bits, and is a float16 if DST holds those."""
    threshold &= 0xFFFF
    if kind >= Relu.MIN_THRESHOLD and threshold >> 15:
        fix = "use a threshold of zero or more, or clamp_tile on the SFPU."
        thread.warn(Fault(rules.BAD_FORMAT, "the threshold of the packer's ReLU is negative", fix))
    thread.core.coprocessor.packer.relu = (Relu(kind), threshold)


@instruction(None)
@planned
def pack_accumulate(thread: Risc, on: Word) -> None:
    thread.core.coprocessor.packer.accumulates = bool(on)


@instruction(None)
@planned
def pack_tiles(thread: Risc, first: Word, count: Word, index: Word, pointer: Offset, offset: Offset) -> Steps:
    ring = thread.core.ring(index)
    if untilizing := thread.core.coprocessor.packer.untilizing:
        also = [thread.locate(untilizing, "it was set up here")]
        fix = "call pack_untilize_uninit before this."
        thread.warn(Fault(rules.MISSING_INIT, "the packer is still set up to untilize", fix, also=also))
    section = yield from packs_section(thread)
    layout = strided(BYTE, (count, ring.page_size), (ring.tile.size(ring.format), 1))
    faces = _leaving(thread, ring, section, first, count).move(to_faces)
    _pack(thread, ring, faces, pointer, offset, layout, ring.tile)


@instruction(None)
@planned
def pack_rows(
    thread: Risc, first: Word, count: Word, index: Word, pointer: Offset, tile: Offset, across: Word,
    needs_init: Word, narrow: Word = 0,
) -> Steps:  # fmt: skip
    """Tiles side by side, into row-major data that is `across` tiles wide, from one of its tiles on.

    With `narrow`, only that many of each tile's columns.
    """
    ring = thread.core.ring(index)
    if needs_init and not thread.core.coprocessor.packer.untilizing:
        fix = call_first(thread, "pack_untilize_init or pack_untilize_dest_init")
        thread.warn(Fault(rules.MISSING_INIT, "the packer is not set up to untilize", fix))
    section = yield from packs_section(thread)
    height, width = ring.tile.rows, narrow or ring.tile.columns
    tiles = _leaving(thread, ring, section, first, count)
    rows = tiles.move(lambda each: each[:, :height, :width].swapaxes(0, 1).reshape(height, -1))
    offset, layout = in_rows(ring, width, tile, count, across)
    try:
        thread.core.l1.require_inside(pointer + offset, layout.high, writing=True, base=pointer)
    except Fault as overrun:
        if height > 1 or ring.page_size >= width * ring.format.dtype.itemsize:
            raise
        # A row of two faces for pages of one. The kernel does not use the face that spills, so the model goes on.
        thread.warn(overrun)
        rows = rows.move(lambda each: each[:, :-FACE])
        layout = strided(BYTE, (1, 0), (layout.high - FACE * ring.format.dtype.itemsize, 1))
    _pack(thread, ring, rows, pointer, offset, layout)


def _leaving(thread: Risc, ring: Ring, section: Section, first: int, count: int) -> Data:
    data, mask = section.read(first, count), thread.core.coprocessor.packer.reduce_mask
    if ring.tile != WHOLE_TILE:
        data = data.move(lambda each: np.where(ring.tile.covers(), each, each.dtype.type(0)))
    section.packed |= dict.fromkeys(range(first, first + count), thread.call.site)
    if ring.format is UINT16:
        _check_half(thread, section, range(first, first + count))
    if not thread.core.coprocessor.settings.fp32_dest:
        _require_one_width(ring, section)
    if not mask:
        return data
    shape, mark = mask
    if not section.reduced:
        message = "a tile that is no reduction is packed under the mask of reduce_init"
        fix = "call reduce_uninit after the last reduction is packed."
        also = [thread.locate(mark, "the mask was set here")]
        cures = inserting("reduce_uninit();", mark.site.own_lines, Where.BLOCK_END)
        cures += inserting("reduce_uninit();", thread.call.site.own_lines, Where.BEFORE)
        thread.warn(Fault(rules.REDUCE_UNINIT, message, fix, also=also, cause=mark.site.place, cures=cures))
    kept = np.zeros((1, TILE, TILE), bool)
    kept[REDUCED_PART[shape]] = True
    return data.move(lambda each: np.where(kept, each, each.dtype.type(0)))


def _pack(
    thread: Risc, ring: Ring, data: Data, pointer: int, offset: int, layout: Layout, shape: TileShape = WHOLE_TILE
) -> None:
    unit, stored = thread.core.coprocessor, ring.format
    packer, (relu, threshold) = unit.packer, unit.packer.relu
    if packer.format != stored.code:
        at = thread.call.site.own_lines
        # A helper may pack to several circular buffers, so the fix names this one as the line does.
        named = at and _PACKED_TO.search(source_text(at[0]) or "")
        fix = f"call pack_reconfig_data_format({named[1] if named else ring.index}) before this."
        cures = inserting("pack_reconfig_data_format({1});", at, Where.BEFORE, like=Like(r"pack_(?:tile|block)\w*"))
        cures += inserting(f"pack_reconfig_data_format({ring.index});", at, Where.BEFORE)
        thread.warn(wrong_format(thread, "the packer", packer.format, packer.configured, ring, fix, cures))
    require_format(thread, stored)
    require_movable(thread, stored)
    wide = unit.settings.fp32_dest
    halves = unit.settings.float16 and not wide
    if not wide and not is_word(stored):
        data = _of_its_kind(thread, ring, data)
    if stored.is_integer:
        if relu and (relu, stored.name) != (Relu.ZERO, "int32"):
            raise unsupported(f"this ReLU of the packer's on {stored.name}")
        values = data.values.view(np.int32)
        values = np.maximum(values, 0) if relu else values
    else:
        values = conversions.narrowed(data.values, stored, fp32_dest=wide, from_float16=halves)
        values = conversions.rectified(values, relu, threshold, from_float16=halves) if relu else values
        # tt-metal has the packer round a 32-bit DST to bfloat16 first, even for float16.
        values = float16.narrowed(values) if wide and stored is FLOAT16 else values
    data = data._replace(values=values)
    if packer.accumulates:
        if stored.is_integer or isinstance(stored, BlockFloat):
            raise unsupported(f"accumulation into L1 in {stored.name}")
        earlier = shape.widened(stored, thread.read(pointer + offset, layout, base=pointer))
        earlier = earlier.convert(stored.unpack, stored.by_element)
        data = elementwise(partial(conversions.accumulated, stored), data, earlier)
    thread.write(
        pointer + offset, layout, shape.narrowed(stored, data.convert(stored.pack, stored.by_byte)), base=pointer
    )


def _of_its_kind(thread: Risc, ring: Ring, data: Data) -> Data:
    """Of a 16-bit DST, the model holds an integer in the low half of a word, and a float in the high half."""
    below_a_float = 0x1FFF if thread.core.coprocessor.settings.float16 else 0xFFFF
    halves = data.values.view(np.uint32) & np.uint32(0xFFFF_0000 if ring.format.is_integer else below_a_float)
    if not any_set(halves if data.origins is None else halves[data.origins == 0]):
        return data
    only_in_python()
    keeps_bits = ring.format is UINT16 and not thread.core.coprocessor.settings.float16
    message = f"DST holds {'floats' if ring.format.is_integer else 'integers'}, but {ring.name} is {ring.format.name}"
    rule = rules.FLOATS_AS_UINT16 if keeps_bits else rules.BAD_FORMAT
    thread.warn(Fault(rule, message, "convert them with typecast_tile first.", cause=ring.index))
    if not keeps_bits:
        return data
    return data._replace(values=np.where(halves, conversions.dst_bits(data.values).view(F32), data.values))


def _require_one_width(ring: Ring, section: Section) -> None:
    """32-bit integers can pass through a 16-bit DST, but each tile then takes the rows of two others."""
    if not section.copied_words and not is_word(ring.format):
        return
    if not is_word(ring.format) or section.copied_words != {
        at: site for at, site in enumerate(section.written) if site
    }:
        raise unsupported("32-bit integers beside 16-bit values in a 16-bit DST (fp32_dest=False)")


def _check_half(thread: Risc, section: Section, tiles: range) -> None:
    for site in (section.copied_uint16[tile] for tile in tiles if tile in section.copied_uint16):
        clue = locate(thread.core.threads[Role.MATH].engine, site, "it was copied to the low half here")
        message, fix = "a uint16 is packed from the high half of a 32-bit DST", "pass fp32_dest=False, or use uint32."
        thread.warn(Fault(rules.UINT16_HALF, message, fix, also=[clue], cause=site.place))
