"""The edits that `fix=True` tries for a race."""

from chipless.amd.binary.contents import Binary
from chipless.amd.chips import GFX942
from chipless.amd.isa.locations import in_assembly, in_hip
from chipless.amd.model.memory import Clash
from chipless.amd.model.queues import wait_instructions
from chipless.amd.model.races import Race
from chipless.report.cures import Cure, Quote, Where, inserting

# Each with what finds the file's name for the module.
_TRITON_BARRIERS = {
    "{gl}.barrier()": r"\bgluon(?:\.| import )language as (?P<gl>\w+)",
    "{tl}.debug_barrier()": r"\btriton(?:\.| import )language as (?P<tl>\w+)",
    "{language}.debug_barrier()": r"(?P<language>\btriton\.language)\.store\(",
}


def of_race(binary: Binary, race: Race, *, between_groups: bool) -> list[Cure]:
    at, action, place, clash, unawaited, _ = race.pair
    if race.wave == race.other and not unawaited:
        return []
    if between_groups:
        write, read = (place, at) if action == "load" else (at, place)
        release = in_hip(binary, write, "__threadfence();", Where.AFTER)
        release += _barrier_in_triton(binary, write, Where.AFTER, read)
        return [*release, *in_hip(binary, read, "__threadfence();", Where.BEFORE)]
    # A barrier between a read and the write that depends on it would only hide the race. So it goes around both.
    if clash == Clash.LOST_UPDATE:
        return _barriers(binary, race.read_at or at, place)
    if race.is_tested and clash == Clash.WITH_READ:
        return _barriers(binary, place, at)
    cures = in_assembly(binary, place, wait_instructions(binary.chip, {unawaited: 0}), Where.AFTER) if unawaited else []
    cures += _barriers(binary, at, place, unawaited)
    # A compiler may move a condition's body behind what follows it. Then the accesses ran against the source's order.
    second, first = binary.lines.at(at), binary.lines.at(place)
    if first and second and first.file == second.file and first.number > second.number:
        cures += in_hip(binary, place, "__syncthreads();", Where.BEFORE_FOR_ALL, apart_from=at)
    return cures


def _barriers(binary: Binary, before: int, after: int, unawaited: str | None = None) -> list[Cure]:
    barrier = "s_barrier" if binary.chip is GFX942 else "s_barrier_signal -1\ns_barrier_wait -1"
    cures = in_assembly(binary, before, f"{wait_instructions(binary.chip, {unawaited or 'ds': 0})}\n{barrier}")
    for address, where, other in ((before, Where.BEFORE_FOR_ALL, after), (after, Where.AFTER_FOR_ALL, before)):
        cures += in_hip(binary, address, "__syncthreads();", where, apart_from=other)
        cures += _barrier_in_triton(binary, address, where, other)
    return cures


def _barrier_in_triton(binary: Binary, address: int, where: Where, apart_from: int) -> list[Cure]:
    line, other = binary.lines.at(address), binary.lines.at(apart_from)
    if not line or line.file.suffix != ".py":
        return []
    return [
        cure
        for code, module in _TRITON_BARRIERS.items()
        for cure in inserting(code, [line], where, apart_from=[other] if other else [], quotes=(Quote(module),))
    ]
