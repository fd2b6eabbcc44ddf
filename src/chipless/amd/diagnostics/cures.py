"""The edits that `fix=True` tries for a race."""

from chipless.amd.binary.contents import Binary
from chipless.amd.chips import GFX942
from chipless.amd.isa.locations import in_assembly, in_hip
from chipless.amd.model.memory import Clash
from chipless.amd.model.queues import wait_instructions
from chipless.amd.model.races import Race
from chipless.report.cures import Cure, Where


def of_race(binary: Binary, race: Race, *, between_groups: bool) -> list[Cure]:
    """A barrier would hide a lost update, or a race between a test and its write, and cure neither."""
    at, action, place, clash, unawaited, _ = race.pair
    if clash == Clash.LOST_UPDATE or (race.wave == race.other and not unawaited):
        return []
    if between_groups:
        write, read = (place, at) if action == "load" else (at, place)
        release = in_hip(binary, write, "__threadfence();", Where.AFTER)
        return [*release, *in_hip(binary, read, "__threadfence();", Where.BEFORE)]
    if race.is_tested and clash == Clash.WITH_READ:
        return []
    wait = wait_instructions(binary.chip, {unawaited or "ds": 0})
    barrier = "s_barrier" if binary.chip is GFX942 else "s_barrier_signal -1\ns_barrier_wait -1"
    cures = in_assembly(binary, place, wait, Where.AFTER) if unawaited else []
    cures += in_assembly(binary, at, f"{wait}\n{barrier}")
    cures += in_hip(binary, at, "__syncthreads();", Where.BEFORE_FOR_ALL, apart_from=place)
    return cures + in_hip(binary, place, "__syncthreads();", Where.AFTER_FOR_ALL, apart_from=at)
