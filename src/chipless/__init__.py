"""Run accelerator kernels on a CPU, and name each fault with its source line and fix."""

from typing import TYPE_CHECKING

from chipless.exports import on_first_use

if TYPE_CHECKING:
    from chipless.machine.mismatches import Mismatch, assert_close
    from chipless.machine.poison import empty
    from chipless.report import (
        CompileError,
        Error,
        Finding,
        InputError,
        KernelFault,
        KernelWarning,
        Location,
        Report,
        Timing,
        Watched,
    )
    from chipless.report.waivers import waive
else:
    __getattr__, __dir__ = on_first_use(
        __name__, ".report", ".report.waivers", ".machine.poison", ".machine.mismatches"
    )

__all__ = [
    "CompileError",
    "Error",
    "Finding",
    "InputError",
    "KernelFault",
    "KernelWarning",
    "Location",
    "Mismatch",
    "Report",
    "Timing",
    "Watched",
    "assert_close",
    "empty",
    "waive",
]
