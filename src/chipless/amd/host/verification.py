"""Runs a launch again on rebuilt code, for `fix=` and `advise=`."""

import functools
import re
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from chipless.amd import rules
from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.host.launch import Launched, exchanges_of_lanes, launch
from chipless.amd.isa.decoder import decode
from chipless.amd.isa.instruction import Instruction
from chipless.amd.model.addresses import AddressSpace, Arguments, Buffer, loaded
from chipless.amd.model.geometry import Geometry
from chipless.amd.model.setup import Setup
from chipless.amd.semantics.addresses import is_coherent
from chipless.machine import ranges
from chipless.machine.storage import Outcome, Storage
from chipless.machine.watchdog import Timeout
from chipless.report.cures import ASSEMBLY
from chipless.toolchain import overlays
from chipless.verify.advice import Vocabulary
from chipless.verify.launches import Wanted, verify
from chipless.verify.trials import results

Rebuild: TypeAlias = Callable[[], Binary]
"""Builds the same code again, on the current overlay."""

_VOCABULARY = Vocabulary(
    rules.SPARE_SYNC,
    r"__(?:syncthreads|threadfence(?:_block|_system)?)\(\);|[\w.]+\.(?:debug_)?barrier\(\)"
    r"|s_barrier|s_wait(?:cnt|_(?:load|store|ds|km)cnt).*",
)


def verify_with(
    wanted: Wanted,
    launched: Launched,
    outcome: Outcome,
    rebuild: Rebuild | None,
    timeout: Timeout = "auto",
    is_current: Callable[[], bool] = lambda: True,
) -> None:
    setup = launched.memory.setup
    arguments = setup.space.arguments

    def rebuilt() -> tuple[Binary, Kernel, Geometry, Arguments]:
        assert rebuild
        binary = rebuild()
        given = arguments._replace(image=_image(binary, setup.binary, arguments.image))
        return binary, binary.kernels[setup.kernel.name], setup.geometry, given

    def again() -> tuple[Outcome, bytes | None]:
        other = launch(*(parts := rebuilt()), timeout)
        moved = {parts[3].image.storage.number: parts[3].image.address - arguments.image.address}
        return (outcome := other.outcome(with_reads=False)), results(outcome, _storages(other), moved)

    def exchanges(binary: Binary, kernel: Kernel, geometry: Geometry, given: Arguments) -> set[tuple[int, int]]:
        return exchanges_of_lanes(Setup(binary, kernel, geometry, AddressSpace(given), False), timeout)

    as_written = functools.cache(lambda: exchanges(setup.binary, setup.kernel, setup.geometry, arguments))

    def keeps_lanes_apart() -> bool:
        if all(path.suffix in ASSEMBLY for path in overlays.edited()):
            return True
        return not (found := exchanges(*rebuilt())) or found <= as_written()

    if wanted.advise:
        outcome.report.reached = set(filter(None, map(setup.binary.lines.at, launched.addresses)))
        if sum(_may_race(decode(setup.binary.chip, setup.binary.image, each)) for each in launched.addresses) > 1:
            wanted, outcome.report.needed = wanted._replace(advise=False), set(outcome.report.reached)
    files = functools.cache(lambda: {line.file for line in setup.binary.lines.values()})
    verify(
        wanted,
        outcome,
        _storages(launched),
        rebuild and again,
        _VOCABULARY._replace(allows=keeps_lanes_apart),
        is_current=is_current,
        is_made_from=lambda path: path in files() and path.is_file(),
    )


def _may_race(instruction: Instruction) -> bool:
    """Two such accesses never count as a race, so nothing would show that a barrier between them is needed."""
    if instruction.encoding == "DS":
        return "_rtn_" in instruction.name
    return "atomic" in instruction.name or (
        is_coherent(instruction) and bool(re.search("_load|_store", instruction.name))
    )


def _storages(launched: Launched) -> list[Storage]:
    return [buffer.storage for buffer in launched.memory.setup.space.buffers]


def _image(rebuilt: Binary, original: Binary, image: Buffer) -> Buffer:
    """Its variables have the addresses of the original's, and the values that those have come to hold."""
    spans = list(zip(original.writable, rebuilt.writable, strict=False))
    address = image.address + (spans[-1][0].start - spans[-1][1].start if spans else 0)
    contents, now = loaded(rebuilt, address), image.storage.view()
    changed = now != loaded(original, image.address)
    # A __constant__ variable is in no writable span, but the host sets it.
    starts = {each.name: each.address for each in rebuilt.symbols}
    for each in (each for each in original.symbols if not each.is_function and each.name in starts):
        spans.append(
            (range(each.address, each.address + each.size), range(start := starts[each.name], start + each.size))
        )
    for ours, theirs in spans:
        offsets = np.flatnonzero(changed[ours.start : ours.stop])
        contents[theirs.start + offsets] = now[ours.start + offsets]
    return image._replace(
        storage=Storage(image.storage.number, contents, 0, contents.size, ranges.NONE), address=address
    )
