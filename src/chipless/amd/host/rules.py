"""The checks on a host program, with HIP's documents as their evidence."""

from chipless.report.rules import Documented, Kind, Rule
from chipless.runtime import rules

_REFERENCE = "HIP's runtime API reference"

STREAM_RACE = rules.STREAM_RACE.declare(
    "amd", Documented(f"{_REFERENCE}, on hipStreamWaitEvent and hipStreamNonBlocking, and its programming model")
)
HOST_RACE = rules.HOST_RACE.declare(
    "amd", Documented(f'{_REFERENCE}, "Synchronization": launches, fills and Async copies return before they are done')
)
USE_AFTER_FREE = rules.USE_AFTER_FREE.declare("amd", Documented(f"{_REFERENCE}, on hipFree and hipFreeAsync"))
DOUBLE_FREE = rules.DOUBLE_FREE.declare("amd", Documented(f"{_REFERENCE}, on hipFree"))
HOST_OUT_OF_BOUNDS = rules.HOST_OUT_OF_BOUNDS.declare("amd", Documented(f"{_REFERENCE}, on hipMemcpy and hipMalloc"))
BAD_CALL = rules.BAD_CALL.declare("amd", Documented(f"{_REFERENCE}, on what each call returns"))
UNWRITTEN_OUTPUT = rules.UNWRITTEN_OUTPUT.declare("amd", rules.MAY_BE_PADDING)
COPY_DIRECTION = Rule(
    "amd/copy-direction",
    Kind.BAD_CONFIG,
    Documented(f"{_REFERENCE}, on hipMemcpy: pointers that do not match the kind give undefined behaviour"),
    why="A copy's hipMemcpyKind does not match its pointers. Often the source and the destination are swapped.",
    on_silicon="The pointers decide the direction.",
    doubt="ROCm ignores the kind, so the copy works if only the kind is wrong.",
)
