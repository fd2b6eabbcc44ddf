"""Rockchip's runtime with a model loaded, in the program of infer.cpp.

Starting it takes longer than running a small network. So the program waits a few seconds for more inputs.
"""

import atexit
import os
import shutil
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from chipless.machine.layouts import Array
from chipless.report import InputError
from chipless.rknpu.host import guests
from chipless.rknpu.host.layers import LayerResults
from chipless.rknpu.host.service import NpuService
from chipless.runtime import programs
from chipless.runtime.ledger import Ledger
from chipless.runtime.services import Run
from chipless.toolchain.memory_files import memory_file

TYPES = ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool")
"""In the order of rknn_tensor_type."""
_PROGRAM = Path(__file__).with_name("infer.cpp")
_INPUT = struct.Struct("=2I")
_GO_ON, _ENDED = b"\1", b"\0"
_SECONDS_TO_END = 5


class VendorRuntime:
    """It starts with its first inputs. A thread serves it from then until it ends."""

    def __init__(self, library: Path, model: Path, cores: int, layers: Sequence[str], captures: Path | None) -> None:
        self.ledger = Ledger(lambda *_: None)
        self._program, self._layers, self._captures, self._owner = _program(library), layers, captures, os.getpid()
        arrays, error, again, done = memory_file("arrays"), memory_file("error"), os.pipe(), os.pipe()
        for descriptor in (arrays, error, *again, *done):
            weakref.finalize(self, os.close, descriptor).atexit = False
        self._arrays, self._error, self._again, self._done = _path(arrays), _path(error), again[1], done
        settings = {
            **{"RUNTIME": library.absolute(), "MODEL": model.absolute(), "SIZE": model.stat().st_size},
            **{"ARRAYS": self._arrays, "ERROR": self._error, "AGAIN": _path(again[0]), "DONE": _path(done[1])},
            "CORES": 2**cores - 1,
        }
        self._variables = {f"CHIPLESS_INFER_{key}": str(value) for key, value in settings.items()}
        self._thread: threading.Thread | None = None
        self._ending, self._kill = Future[programs.Ending](), Future[Callable[[], None]]()

    def run(self, inputs: Sequence[Array], results: LayerResults) -> list[Array] | None:
        """Each output is flat. None if the program has ended."""
        self._results = results
        self._arrays.write_bytes(
            b"".join(_INPUT.pack(each.nbytes, TYPES.index(each.dtype.name)) + each.tobytes() for each in inputs)
        )
        if self._thread:
            os.write(self._again, _GO_ON)
        else:
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()
            atexit.register(self.close)
        if os.read(self._done[0], 1) != _GO_ON:
            return None
        outputs, words = [], np.fromfile(self._arrays, np.uint32)
        while len(words):
            output, words = np.split(words[1:], [words[0] // words.itemsize])
            outputs.append(output.view(np.float32))
        return outputs

    def why_it_ended(self) -> str:
        """Once `run` has given None. This raises what kept it from starting."""
        ending = self._ending.result()
        return self._error.read_text(errors="replace") or "; ".join(ending.remarks) or f"exit status {ending.status}"

    def close(self) -> None:
        """In a child of the process that made it, this leaves the program alone."""
        atexit.unregister(self.close)
        if self._thread and self._owner == os.getpid():
            self._kill.add_done_callback(lambda kill: kill.result()())
            self._thread.join(_SECONDS_TO_END)

    def _serve(self) -> None:
        command = [str(self._program)]

        def service(run: Run) -> NpuService:
            (copy := shutil.copyfile(self._program, run.folder / "infer")).chmod(0o700)
            command[0] = str(copy)
            return NpuService(run, self._captures, self._layers, lambda *write: self._results.written(*write))

        try:
            kill = self._kill.set_result
            self._ending.set_result(programs.execute(command, [service], self.ledger, None, self._variables, kill))
        except BaseException as error:
            self._ending.set_exception(error)
        os.write(self._done[1], _ENDED)


def _path(descriptor: int) -> Path:
    return Path(f"/proc/{os.getpid()}/fd/{descriptor}")


def _program(library: Path) -> Path:
    if not (cpu := guests.cpu_of(library)):
        why = "is not a library for ARM" if library.is_file() else "is not a file"
        raise InputError(f"{library} {why}. Give Rockchip's librknnrt.so for Linux, for aarch64 or armhf")
    if not guests.is_native(cpu):
        guests.requirements(cpu, str(library), os.environ)
    return guests.executable(_PROGRAM, cpu)
