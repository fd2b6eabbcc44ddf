"""What the stand-in asks besides the requests of every device, and how a call fails."""

from enum import IntEnum

from chipless.amd import rules
from chipless.report import Finding
from chipless.runtime import diagnostics
from chipless.runtime.host_lines import HostCall
from chipless.runtime.protocol import Code

AWAITED = 1 << 62
"""Added to a stream's handle by a call that is not Async."""


class HipCode(IntEnum):
    """A request that puts work on a stream has that stream as its fourth number."""

    FINISH, UNMODELLED, PROPERTIES, LOCATE, REGISTER, UNREGISTER = range(Code.FIRST_OWN, Code.FIRST_OWN + 6)
    FILL_PATTERN, STREAM_SETTINGS, ELAPSED = range(UNREGISTER + 1, UNREGISTER + 4)
    LOAD, UNLOAD, FUNCTION, VARIABLE, BIND_MANAGED, OCCUPANCY, LAUNCH, COMPILE = range(ELAPSED + 1, ELAPSED + 9)


class Status(IntEnum):
    """Values of hipError_t."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INVALID_CONFIGURATION = 9
    INVALID_IMAGE = 200
    NO_BINARY_FOR_GPU = 209
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    ALREADY_REGISTERED = 712
    NOT_REGISTERED = 713
    LAUNCH_FAILURE = 719
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    NOT_SUPPORTED = 801


class Failed(Exception):
    """A call returns this error. One that programs provoke on purpose, as they look for a symbol, has no finding."""

    def __init__(self, status: Status, finding: Finding | None = None) -> None:
        super().__init__(status.name)
        self.status, self.finding = status, finding


def bad_call(call: HostCall, why: str, status: Status = Status.INVALID_VALUE) -> Failed:
    return Failed(status, diagnostics.bad_call("amd", call, why))


def unsupported(call: HostCall, message: str, fix: str = "") -> Failed:
    fix = f"{fix or 'do without it here.'} The call did nothing, and returned hipErrorNotSupported."
    return Failed(Status.NOT_SUPPORTED, rules.UNSUPPORTED.finding(message, fix, call.locate("here")))
