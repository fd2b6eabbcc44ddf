"""DST changing hands between math and pack, and math's part of every operation."""

from typing import Any

import numpy as np

from chipless.machine.data import Data
from chipless.machine.faults import Fault
from chipless.machine.layouts import Array
from chipless.machine.log import locate
from chipless.machine.scheduler import Steps
from chipless.report.cures import Cure, Insertion, Where, inserting
from chipless.tensix import rules
from chipless.tensix.chips import SOURCE_BANKS, Role
from chipless.tensix.instructions.registry import Word, instruction, planned
from chipless.tensix.model import matrix_unit
from chipless.tensix.model.coprocessor import Combination, Coprocessor, Section
from chipless.tensix.model.origins import UNWRITTEN_DST
from chipless.tensix.model.risc import Risc
from chipless.tensix.model.threads import Need, Thread
from chipless.tensix.model.waits import Eventually
from chipless.toolchain.lines import Site

ALL_THREADS_FIX = "run each operation in all three threads, not under UNPACK() or MATH()."


@instruction(None)
@planned
def tile_regs_acquire(thread: Risc) -> Steps:
    unit = thread.core.coprocessor
    if not unit.math_holds_dst and unit.committed.total >= len(unit.sections):
        fix = "call tile_regs_release once for each tile_regs_commit."
        pack = thread.core.threads[Role.PACK]
        yield from unit.released.take(thread, lambda: Need("pack to release DST", pack, fix, cures=releasing(unit)))
    if unit.math_holds_dst and not unit.uncommitted:
        unit.uncommitted = unit.acquired_at
    unit.math_holds_dst, unit.acquired_at = True, thread.call.site


@instruction(None)
@planned
def tile_regs_commit(thread: Risc) -> Steps:
    unit = thread.core.coprocessor
    section = yield from maths_section(thread)
    section.committed = thread.call.site
    unit.committed.advance()
    unit.math_holds_dst = False


@instruction(None)
@planned
def tile_regs_wait(thread: Risc) -> Steps:
    unit = thread.core.coprocessor
    fix = "call tile_regs_commit once for each tile_regs_wait."
    maths = thread.core.threads[Role.MATH]
    yield from unit.committed.peek(thread, lambda: Need("math to commit DST", maths, fix, cures=_committing(thread)))
    if unit.packer.holds_dst and not unit.packer.unreleased:
        unit.packer.unreleased = unit.packer.waited_at
    unit.packer.holds_dst, unit.packer.waited_at = True, thread.call.site


@instruction(None)
@planned
def tile_regs_release(thread: Risc) -> Steps:
    """Pack clears what it gives back, so a sum in DST starts from zero."""
    unit = thread.core.coprocessor
    section = yield from packs_section(thread)
    _check_packed(thread, section)
    section.clear()
    unit.committed.drop()
    unit.released.advance()
    unit.packer.holds_dst = False


@instruction(None)
@planned
def math(thread: Risc, first: Word) -> Steps:
    """Combine the operands that unpack has read with DST."""
    unit = thread.core.coprocessor
    section = yield from maths_section(thread)
    unpack = thread.core.threads[Role.UNPACK]
    bank = unit.banks[unit.operands.taken % SOURCE_BANKS]
    yield from unit.operands.take(thread, lambda: Need("operands", unpack, ALL_THREADS_FIX))
    matrix_unit.begin(thread.accesses.address_of(thread.engine), thread.call.site.index)
    if isinstance(operation := bank.contents(), Combination):
        function, constants, operands = operation
        store(thread, section, first, function(thread, section, first, *constants, *operands))
    else:
        store(thread, section, first, operation.work(section, first), operation.part)
    unit.used_banks.advance()


def store(thread: Risc, section: Section, first: int, tiles: Data, part: Any = None) -> None:
    section.write(first, tiles, thread.call.site, part)
    thread.watch("DST", first, tiles.values)


def note_words(site: Site, section: Section, tile: int) -> None:
    """The unpacker and the packer move 32-bit integers whatever DST's mode. Documented in tt-metal's cpack_common.h."""
    if tile >= (room := len(section.written) // 2):
        message = f"DST tile {tile} is used, but this kernel's DST holds {room} of 32-bit integers at a time"
        raise Fault(rules.DST_CAPACITY, message, "pass fp32_dest=True, and work on fewer tiles.", cause="capacity")
    section.copied_words[tile] = site


def undefined(thread: Thread, held: Data, where: Array, why: str, tile: int) -> Data:
    """The tile, with some of its elements marked as undefined by what math is running."""
    if not where.any():
        return held
    origin = thread.origin(why, tile, wrote=why != UNWRITTEN_DST)
    return Data(held.values, np.where(where, np.uint32(origin), held.all_origins()))


def maths_section(thread: Risc) -> Eventually[Section]:
    unit = thread.core.coprocessor
    if not unit.math_holds_dst:
        fix = "call tile_regs_acquire before this, and tile_regs_commit only after the last operation."
        thread.warn(
            Fault(
                rules.DST_PROTOCOL,
                "math uses DST without having acquired it",
                fix,
                cures=_opening("acquire", "commit", thread),
            )
        )
        yield from tile_regs_acquire(thread)
    return unit.sections[unit.committed.total % len(unit.sections)]


def packs_section(thread: Risc) -> Eventually[Section]:
    unit = thread.core.coprocessor
    if not unit.packer.holds_dst:
        fix = "call tile_regs_wait before this, and tile_regs_release only after the last pack."
        thread.warn(
            Fault(
                rules.DST_PROTOCOL,
                "pack uses DST without having waited for math",
                fix,
                cures=_opening("wait", "release", thread),
            )
        )
        yield from tile_regs_wait(thread)
    return unit.sections[unit.committed.taken % len(unit.sections)]


def _opening(step: str, closing: str, thread: Thread) -> list[Cure]:
    """An empty section is no cure. It evens out the counts, and leaves every section since the fault one behind."""
    is_empty = thread.call.name == f"tile_regs_{closing}"
    return [] if is_empty else inserting(f"tile_regs_{step}();", thread.call.site.own_lines, Where.BEFORE)


def _committing(pack: Risc) -> list[Cure]:
    code, acquire = "tile_regs_commit();", pack.core.coprocessor.uncommitted
    cures = inserting(code, pack.call.site.own_lines, Where.BEFORE)
    if not acquire:
        return cures
    before_wait = Insertion(code, Where.NEXT, acquire.own_lines, landmark="tile_regs_wait")
    return [(before_wait,), *cures, *inserting(code, acquire.own_lines, Where.BLOCK_END)]


def releasing(unit: Coprocessor) -> list[Cure]:
    """For the section that pack has kept."""
    if not (wait := unit.packer.unreleased or unit.packer.waited_at):
        return []
    code, at = "tile_regs_release();", wait.own_lines
    before_push = Insertion(code, Where.NEXT, at, landmark="push_back|tile_regs_acquire")
    return [(before_push,), *inserting(code, at, Where.BLOCK_END, Where.LATER)]


def own_section(thread: Risc) -> Eventually[Section]:
    """Either thread can drive the SFPU, on the part of DST that it holds."""
    return packs_section(thread) if thread.role is Role.PACK else maths_section(thread)


def _check_packed(thread: Risc, section: Section) -> None:
    """Kernels do pack untouched tiles for their zeros. It shows a wrong index only if no result is packed as well."""
    if not section.packed or any(section.written[tile] for tile in section.packed):
        return
    if written := {tile: site for tile, site in enumerate(section.written) if site}:
        taken, meant = min(section.packed), min(written)
        clue = locate(thread.core.threads[Role.MATH].engine, written[meant], f"math wrote tile {meant} here")
        message = f"DST tile {taken} is packed, which nothing wrote, and tile {meant} is not"
        fault = Fault(rules.DST_UNWRITTEN, message, "give the operation and the pack the same DST index.", also=[clue])
        thread.warn(fault, section.packed[taken])
