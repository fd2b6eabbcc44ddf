"""Run accelerator kernels on a CPU, and name each fault with its source line and fix."""

from chipless.machine.poison import empty
from chipless.report import CompileError, Error, Finding, InputError, KernelFault, Location, Report, Timing, Watched

__all__ = [
    "CompileError",
    "Error",
    "Finding",
    "InputError",
    "KernelFault",
    "Location",
    "Report",
    "Timing",
    "Watched",
    "empty",
]
