"""Findings for a kernel whose own code faults or spins. They are the same on every target."""

import signal

from chipless.machine.clocks import Engine
from chipless.machine.log import FindingLog, Story, locate
from chipless.machine.watchdog import Limit
from chipless.report.findings import Finding
from chipless.report.rules import Documented, Kind, Rule
from chipless.toolchain.lines import Site
from chipless.toolchain.threads import Thread

CRASH = Rule(
    "kernel/crash",
    Kind.CRASH,
    Documented("the C++ standard leaves each of these undefined"),
    why="The kernel's own code followed a bad pointer, divided by zero, overflowed its 1 MB stack, or hit a trap.",
    on_silicon="An exception, or a wrong value with no warning.",
)
TIMEOUT = Rule(
    "kernel/timeout",
    Kind.TIMEOUT,
    Documented("the launch's own timeout= argument"),
    why="The launch ran for longer than timeout= allows. The default is a minute of CPU time without progress, which "
    "means that no core or wave finishes and no new byte is accessed. It is ten minutes if the arrays keep changing.",
    on_silicon="A loop that never ends holds the core until the driver's watchdog resets it.",
)

_TRAP = ("hits a trap", "look for a failed assertion, an abort, or a function that ends without returning its value.")
_SIGNALS = {
    signal.SIGFPE: ("divides an integer by zero, or overflows in a division", "check the divisor before dividing."),
    signal.SIGILL: _TRAP,
    signal.SIGTRAP: _TRAP,
    signal.SIGABRT: ("is aborted by the C library", "look at the library's own message on standard error."),
}


def report_crash(log: FindingLog, engine: Engine, site: Site, thread: Thread) -> None:
    number, address, overflowed = thread.fault()
    if overflowed:
        what, fix = "overflows its stack", "look for endless recursion, or a very large local array."
    elif number in _SIGNALS:
        what, fix = _SIGNALS[number]
    else:
        what = "follows a pointer that leads nowhere" + f" ({address:#x})" * (0 < address < 1 << 32)
        fix = (
            "check where the pointer comes from. A pointer to device memory must keep its qualifier.\n"
            "Writing past the end of a local array also does this, often on a later line or on return."
        )
    story = Story(f"the kernel {what}", [locate(engine, site, "it stops here")], fix)
    log.add(CRASH, site.place, engine, story.itself)


def overdue(limit: Limit, how_far: str) -> tuple[str, str]:
    """The message and the fix of a timeout."""
    if limit.since_progress:
        message = f"the kernel made no progress for over {limit.seconds:g} s of CPU time"
        otherwise = "If it can, and only works on the same data for long, pass timeout=None."
    else:
        message = f"the kernel was still running after {limit.seconds:g} s"
        otherwise = "If the launch is only large, raise timeout= or leave it out."
    return f"{message}, with {how_far}", f"check that the loop here can end. {otherwise}"


def report_timeout(log: FindingLog, engine: Engine, site: Site, limit: Limit, how_far: str) -> None:
    message, fix = overdue(limit, how_far)
    log.add(TIMEOUT, None, engine, Story(message, [locate(engine, site, "it was here when stopped")], fix).itself)


def late_worker(limit: Limit, how_far: str) -> Finding:
    if limit.since_progress:
        message = f"the kernel slept for {limit.seconds:g} s, with {how_far}"
        return TIMEOUT.finding(message, "look for a call of the host's C library that waits, such as sleep.")
    message, fix = overdue(limit, how_far)
    return TIMEOUT.finding(f"{message}, and had to be killed", fix)


def lost_worker() -> Finding:
    fix = "look for a call of exit, or a write through a wild pointer."
    return CRASH.finding("the process that ran the kernel ended without a result", fix)
