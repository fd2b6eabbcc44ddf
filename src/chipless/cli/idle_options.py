"""Tells of an option of `chipless run` that had no effect, since a mistake in one would otherwise pass unseen."""

from collections.abc import Iterator

from chipless.cli.registry import targets
from chipless.cli.reruns import Orders
from chipless.report.text import printable
from chipless.runtime.ledger import Ledger
from chipless.runtime.programs import Ending

_MOST_NAMES = 8


def remarks(orders: Orders, ledger: Ledger, ending: Ending) -> Iterator[str]:
    if not ledger.launches:
        return
    used = [target for target in targets().values() if any(service in ending.used for service in target.services)]
    if orders.chip and used and not any(orders.chip in target.chips() for target in used):
        chips = ", ".join(chip for target in used for chip in target.chips())
        yield f"--chip {orders.chip} had no effect. The chips for this program are {chips}"
    if ledger.unmatched:
        names = ", ".join([*ledger.kernels][:_MOST_NAMES]) + ", ..." * (len(ledger.kernels) > _MOST_NAMES)
        consequence = ", so none was checked" * (ledger.unchecked == ledger.launches)
        globs = " or ".join(ledger.unmatched)
        yield printable(f"--only matched no kernel with {globs}{consequence}. The kernels were {names}")
    report = ledger.report()
    for number, waiver in enumerate(orders.waivers, 1):
        is_used = any((each.rule, each.waiver) == (waiver.rule, waiver.reason) for each in report.waived)
        if not is_used and any(each.rule == waiver.rule for each in report.findings):
            yield f"waiver {number} is for {waiver.rule}, but its `at` is on the lines of no such finding"
