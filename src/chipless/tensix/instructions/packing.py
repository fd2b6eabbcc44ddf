"""The pack thread: its configuration, and its writing of DST into circular buffers."""

import numpy as np

from chipless.machine.data import Data, elementwise
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array, Layout, strided
from chipless.machine.scalars import BYTE
from chipless.machine.scheduler import Steps
from chipless.tensix import rules
from chipless.tensix.chips import TILE
from chipless.tensix.coprocessor import REDUCED_PART, Section
from chipless.tensix.formats import F32
from chipless.tensix.instructions.dst import packs_section
from chipless.tensix.instructions.inits import call_first, wrong_format
from chipless.tensix.instructions.registry import Word, instruction, unsupported
from chipless.tensix.instructions.unpacking import in_rows
from chipless.tensix.rings import Ring
from chipless.tensix.risc import Risc
from chipless.tensix.tiles import to_faces

_MIN_THRESHOLD, _MAX_THRESHOLD = 2, 3


@instruction(None)
def configure_packer(thread: Risc, format_code: Word) -> None:
    packer = thread.core.coprocessor.packer
    packer.format, packer.configured = format_code, thread.event()


@instruction(None)
def pack_layout(thread: Risc, as_rows: Word) -> None:
    thread.core.coprocessor.packer.untilizing = thread.event() if as_rows else None


@instruction(None)
def pack_reduce_mask(thread: Risc, on: Word, shape: Word) -> None:
    thread.core.coprocessor.packer.reduce_mask = (shape, thread.event()) if on else None


@instruction(None)
def pack_relu(thread: Risc, kind: Word, threshold: Word) -> None:
    thread.core.coprocessor.packer.relu = (kind, threshold)


@instruction(None)
def pack_accumulate(thread: Risc, on: Word) -> None:
    thread.core.coprocessor.packer.accumulates = bool(on)


@instruction(None)
def pack_tiles(thread: Risc, first: Word, count: Word, index: Word, pointer: Word, offset: Word) -> Steps:
    ring = thread.core.ring(index)
    if untilizing := thread.core.coprocessor.packer.untilizing:
        also = [untilizing.locate("it was set up here")]
        fix = "call pack_untilize_uninit before this."
        thread.warn(Fault(rules.MISSING_INIT, "the packer is still set up to untilize", fix, also=also))
    section = yield from packs_section(thread)
    layout = strided(BYTE, (count, ring.page_size), (ring.format.tile_bytes, 1))
    _pack(thread, ring, _leaving(thread, section, first, count).move(to_faces), pointer, offset, layout)


@instruction(None)
def pack_rows(
    thread: Risc, first: Word, count: Word, index: Word, pointer: Word, tile: Word, across: Word, needs_init: Word
) -> Steps:
    """Tiles side by side, into row-major data that is `across` tiles wide, from one of its tiles on."""
    ring = thread.core.ring(index)
    if needs_init and not thread.core.coprocessor.packer.untilizing:
        fix = call_first(thread, "pack_untilize_init or pack_untilize_dest_init")
        thread.warn(Fault(rules.MISSING_INIT, "the packer is not set up to untilize", fix))
    section = yield from packs_section(thread)
    rows = _leaving(thread, section, first, count).move(lambda each: each.swapaxes(0, 1).reshape(TILE, -1))
    _pack(thread, ring, rows, pointer, *in_rows(ring.format, tile, count, across))


def _leaving(thread: Risc, section: Section, first: int, count: int) -> Data:
    data, mask = section.read(first, count), thread.core.coprocessor.packer.reduce_mask
    section.packed |= dict.fromkeys(range(first, first + count), thread.call.site)
    if not mask:
        return data
    shape, event = mask
    if not section.reduced:
        message = "a tile that is no reduction is packed under the mask of reduce_init"
        fix = "call reduce_uninit after the last reduction is packed."
        also = [event.locate("the mask was set here")]
        thread.warn(Fault(rules.REDUCE_UNINIT, message, fix, also=also, cause=event.site.place))
    kept = np.zeros((1, TILE, TILE), bool)
    kept[REDUCED_PART[shape]] = True
    return data.move(lambda each: np.where(kept, each, each.dtype.type(0)))


def _pack(thread: Risc, ring: Ring, data: Data, pointer: int, offset: int, layout: Layout) -> None:
    packer, stored = thread.core.coprocessor.packer, ring.format
    if packer.format != stored.code:
        fix = f"call pack_reconfig_data_format({ring.index}) before this."
        thread.warn(wrong_format("the packer", packer.format, packer.configured, ring, fix))
    if stored.is_integer:
        if packer.relu[0]:
            raise unsupported(f"the packer's ReLU on {stored.name}")
        data = data._replace(values=data.values.view(np.int32))
    elif packer.relu[0]:
        data = data._replace(values=_relu(data.values, *packer.relu))
    if packer.accumulates:
        earlier = thread.read(pointer + offset, layout, base=pointer).convert(stored.decode, stored.by_element)
        data = elementwise(np.add, data, earlier)
    thread.write(pointer + offset, layout, data.convert(stored.encode, stored.by_byte), base=pointer)


def _relu(values: Array, kind: int, threshold_bits: int) -> Array:
    threshold = np.uint32(threshold_bits << 16).view(F32)
    if kind == _MAX_THRESHOLD:
        return np.clip(values, 0, threshold)
    return np.where(values > (threshold if kind == _MIN_THRESHOLD else 0), values, F32.type(0))
