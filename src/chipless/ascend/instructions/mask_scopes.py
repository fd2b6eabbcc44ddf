"""Whether the vector mask is the running code's own, or was left behind by an earlier call.

A setting's scope is the calls that it shares with the first instruction to use it. An instruction that shares fewer has
inherited it.
"""

import functools
import itertools

from chipless.ascend import rules
from chipless.ascend.model.core import INTRINSIC_FRAMES
from chipless.ascend.model.modes import COUNT_MODE, COUNT_SETTING, MASK_SETTING, Setting
from chipless.ascend.model.native_state import ALL_CALLS
from chipless.ascend.model.step import Step
from chipless.machine.faults import Fault
from chipless.machine.log import locate
from chipless.report.cures import Cure, Stack, Where, inserting
from chipless.toolchain.lines import Site

RESET_MASK = "set_mask_norm(); set_vector_mask(-1, -1);"


def reset_mask(at: Stack, *wheres: Where) -> list[Cure]:
    return inserting(RESET_MASK.replace("; ", ";\n"), at, *wheres)


def claim_mask(step: Step) -> None:
    """For a vector instruction that ignores the mask. It still shows which call the mask was set for."""
    for which, setting in ((COUNT_SETTING, step.modes.count_setting), (MASK_SETTING, step.modes.mask_setting)):
        if setting and not setting.kept:
            step.inherits(which, _shared_calls(setting.site, step.call.site), lambda: 0)


def check_mask_is_own(step: Step) -> None:
    """For an instruction that runs under a count, or under a mask that leaves lanes out."""
    modes = step.modes
    if not (modes.control & COUNT_MODE and _inherits(step, COUNT_SETTING, modes.count_setting)):
        _inherits(step, MASK_SETTING, modes.mask_setting)


@functools.lru_cache(maxsize=4096)
def _shared_calls(setter: Site, user: Site) -> int:
    pairs = zip(setter.stack[::-1], user.stack[::-1], strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _calls_that_excuse(step: Step, shared: int) -> int:
    """How many of the calls that led to the setting must still be running, for inheriting it to be no fault."""
    # Huawei's operations set the mask that they need, unless the caller asks them to leave it as it stands.
    if step.is_from_library:
        return 0
    # A library's helpers may hand a mask on to each other, until the function that called both has returned.
    user = step.call.site
    apart = user.lines[: len(user.stack) - shared - INTRINSIC_FRAMES]
    return ALL_CALLS + 1 if any(line in user.own_lines for line in apart) else shared + 1


def _inherits(step: Step, which: int, setting: Setting | None) -> bool:
    """Report the instruction if it runs outside the call that made this setting for its own use."""
    if setting is None or setting.kept:
        return False
    shared = _shared_calls(setting.site, step.call.site)
    if not step.inherits(which, shared, lambda: _calls_that_excuse(step, shared)):
        return False
    modes = step.modes
    mask = f"a count of {modes.mask_count}" if modes.control & COUNT_MODE else f"the bits {modes.mask:#x}"
    step.warn(
        Fault(
            rules.MASK_LEFT_SET,
            f"{step.call.name} runs under a mask that an earlier call left behind: {mask}",
            f"add {RESET_MASK} at the end of that call, or just before {step.call.site.place}.",
            note="inherits the mask here",
            also=[locate(step.core.scalar, setting.site, "set here, for that call's own work")],
            cause=setting.site.own_lines,
            cures=[
                *reset_mask(setting.site.own_lines[:1], Where.BLOCK_END),
                *reset_mask(step.call.site.own_lines, Where.BEFORE),
            ],
        )
    )
    return True
