"""Errors for bad input from the caller. Faults in a running kernel are findings instead."""


class Error(Exception):
    """Base of every error that chipless raises."""


class InputError(Error, ValueError):
    """An argument, option or file that chipless cannot use."""


class CompileError(Error):
    """Source that does not build. The message holds the compiler's diagnostics."""
