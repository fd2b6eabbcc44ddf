"""Runs a launch again for `fix=` and `advise=`, and names the statements that it may do without."""

from collections.abc import Callable, Sequence

from chipless.machine.storage import Outcome
from chipless.tensix import rules
from chipless.tensix.model.memories import Allocation
from chipless.verify.advice import Vocabulary
from chipless.verify.launches import Wanted, verify
from chipless.verify.trials import results

_NOC = r"(?:noc_|\w+\.)async_"

_VOCABULARY = Vocabulary(
    rules.SPARE_SYNC,
    _NOC + r"(?:(?:read|write|atomic|full)_barrier|(?:posted_)?writes_flushed)\(\w*\);",
    rules.WIDE_SYNC,
    _NOC + r"write_barrier\(\w*\);",
    narrower={"write_barrier": ["writes_flushed"]},
)


def verify_with(wanted: Wanted, outcome: Outcome, buffers: Sequence[Allocation], once: Callable[[], Outcome]) -> None:
    """`once` builds the kernels and runs them."""
    storages = [each.storage for each in buffers]
    verify(wanted, outcome, storages, lambda: (again := once(), results(again, storages)), _VOCABULARY)
