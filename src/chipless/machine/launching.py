"""The caller's side of a launch of compiled kernels: its options, and the worker that it runs in."""

import numbers
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from chipless.machine import stops
from chipless.machine import watch as watching
from chipless.machine.arrays import Segment
from chipless.machine.progress import Progress
from chipless.machine.shadow import shadow_library
from chipless.machine.timeline import timeline_library
from chipless.report import InputError, Report
from chipless.toolchain import isolation
from chipless.toolchain.lines import Line
from chipless.toolchain.threads import runtime_library

# A worker stops itself at the timeout, and still has its findings and arrays to send.
_GRACE_SECONDS = 10
# The system's timers count no further, and nobody waits that long.
_LONGEST_TIMEOUT = 1e6

Job = TypeVar("Job")
Built = TypeVar("Built")
Outcome = tuple[Report, dict[int, Segment]]
"""The report, and the segments that the kernels wrote."""


class Libraries(NamedTuple):
    runtime: Path
    shadow: Path
    timeline: Path


class Options(NamedTuple):
    libraries: Libraries
    timeout: float | None
    watch: dict[str, Line]


def prepare(run: Callable[[Job], Outcome], build: Callable[[], Built]) -> tuple[Built, Libraries]:
    """Build the kernels, and meanwhile start the worker's server and build our own libraries."""
    isolation.prepare(run)
    with ThreadPoolExecutor() as pool:
        libraries = [pool.submit(library) for library in (runtime_library, shadow_library, timeline_library)]
        return build(), Libraries(*(library.result() for library in libraries))


def options(libraries: Libraries, timeout: float | None, watch: Iterable[str] | None) -> Options:
    return Options(libraries, seconds(timeout), watching.parse(watch))


def seconds(timeout: float | None) -> float | None:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds, or None, not {timeout!r}")
    return None if timeout is None or timeout > _LONGEST_TIMEOUT else float(timeout)


def in_worker(run: Callable[[Job], Outcome], job: Job, timeout: float | None) -> Outcome:
    try:
        with Progress() as progress:
            return isolation.run(run, job, timeout and timeout + _GRACE_SECONDS, progress.show)
    except isolation.WorkerLate:
        return Report(findings=[stops.late_worker(timeout or 0)]), {}
    except isolation.WorkerLost:
        return Report(findings=[stops.lost_worker()]), {}
