"""Where the `chipless` command starts. It imports the rest only once it can handle Ctrl-C."""

import atexit
import gc
import signal
from collections.abc import Sequence

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # Python's last collections would only free what the end of the process frees.
    try:
        # NumPy and Python itself turn an interrupt in parts of an import into other errors, so it has to wait.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            from chipless.cli.commands import dispatch
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        return dispatch(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
