"""The checks on a host program. They are the same everywhere, but each vendor's documents are the evidence.

So a target declares those that apply to it, in its own `rules.py` and under its own name.
"""

from typing import NamedTuple

from chipless.report.rules import RULES, Assumed, Evidence, Kind, Rule


class HostCheck(NamedTuple):
    name: str
    kind: Kind
    why: str
    on_silicon: str

    def declare(self, target: str, evidence: Evidence) -> Rule:
        return Rule(f"{target}/{self.name}", self.kind, evidence, self.why, self.on_silicon)

    def of(self, target: str) -> Rule:
        return RULES[f"{target}/{self.name}"]


STREAM_RACE = HostCheck(
    "stream-race",
    Kind.RACE,
    "Two streams access the same bytes, at least one writes, and no event or synchronisation orders them.",
    "The result depends on which stream runs first, so it changes with load and size.",
)
HOST_RACE = HostCheck(
    "host-race",
    Kind.RACE,
    "The host and a launch or asynchronous copy access the same bytes, at least one writes, and the host has not "
    "waited for that stream.",
    "The host reads old or half-written data, or changes an input before it is read. A short kernel often hides it.",
)
USE_AFTER_FREE = HostCheck(
    "use-after-free",
    Kind.OUT_OF_BOUNDS,
    "Memory is used after it was freed, or is freed while unfinished work still uses it.",
    "A fault, or silent damage to whatever is allocated there next.",
)
DOUBLE_FREE = HostCheck(
    "double-free",
    Kind.OUT_OF_BOUNDS,
    "Memory that has been freed is freed again.",
    "The call fails, or frees whatever was allocated there in between.",
)
HOST_OUT_OF_BOUNDS = HostCheck(
    "host-out-of-bounds",
    Kind.OUT_OF_BOUNDS,
    "A copy or a fill goes outside its allocation, or the host dereferences a pointer to device memory.",
    "The call fails or damages a neighbouring allocation, or the program crashes.",
)
BAD_CALL = HostCheck(
    "bad-call",
    Kind.BAD_CONFIG,
    "A call to the runtime has an invalid argument, such as a destroyed stream.",
    "The call returns an error, which many programs do not check.",
)
UNWRITTEN_OUTPUT = HostCheck(
    "unwritten-output",
    Kind.UNINITIALIZED,
    "The host reads bytes of device memory that no kernel, copy or fill has written.",
    "They hold whatever was there before, which is often the right answer from an earlier run.",
)
MAY_BE_PADDING = Assumed("the host uses every byte that it reads back. It may ignore padding, so this only warns")
ALL = (STREAM_RACE, HOST_RACE, USE_AFTER_FREE, DOUBLE_FREE, HOST_OUT_OF_BOUNDS, BAD_CALL, UNWRITTEN_OUTPUT)
"""What a `DeviceSession` may report."""
