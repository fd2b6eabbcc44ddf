"""Loading and launching: the caller's side."""

import numbers
import os
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from chipless.ascend import launch as launching
from chipless.ascend.arguments import Binding
from chipless.ascend.build import Build, Recipe, build
from chipless.ascend.chips import CHIPS, Chip, TaskType
from chipless.machine import arrays, stops
from chipless.machine import watch as watching
from chipless.machine.shadow import shadow_library
from chipless.report import InputError, KernelFault, Report
from chipless.report.report import Check, passes, validate_check
from chipless.toolchain import isolation
from chipless.toolchain.threads import runtime_library

MOST_BLOCKS = 65535
"""Documented by the Ascend C programming guide as the range of numBlocks."""

_CORES = {"vector": TaskType.VECTOR, "cube": TaskType.CUBE, "mix": TaskType.MIX_1_2}
_KERNEL_NAME = re.compile(r"[\w:]+\s*(<[^;{}#\"\n]*>)?", re.ASCII)
# A worker stops itself at the timeout, and still has its findings and arrays to send.
_GRACE_SECONDS = 10
# The system's timers count no further, and nobody waits that long.
_LONGEST_TIMEOUT = 1e6

PathLike = str | os.PathLike[str]
Choice = TypeVar("Choice")


class Kernel:
    """A compiled kernel. `load` makes one."""

    def __init__(self, built: Build, chip: Chip, auto_sync: bool, libraries: launching.Libraries) -> None:
        self._build = built
        self._chip = chip
        self._auto_sync = auto_sync
        self._libraries = libraries

    def __repr__(self) -> str:
        return f"<Ascend kernel {self._build.name} on {self._chip.name}>"

    def launch(
        self,
        *arguments: Any,
        blocks: int = 1,
        check: Check = True,
        timeout: float | None = 60,
        watch: Iterable[str] | None = None,
        auto_sync: bool | None = None,
    ) -> Report:
        """Run the kernel, and update its arrays in place.

        An error finding raises KernelFault; with check="strict" so does a warning, and with check=False nothing does.
        `watch` names lines, such as "add.cpp:97", whose writes are kept in the report. `auto_sync` overrides load's.
        """
        validate_check(check)
        if not isinstance(blocks, numbers.Integral) or not 1 <= blocks <= MOST_BLOCKS:
            raise InputError(f"blocks must be an integer from 1 to {MOST_BLOCKS}, not {blocks!r}")
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds, or None, not {timeout!r}")
        built = self._build
        parameters = next(iter(built.images.values())).parameters
        binding = Binding(built.name, parameters, built.parameter_names, arguments)
        segments, placements = arrays.pack(binding.arrays)
        job = launching.Job(
            build=built,
            libraries=self._libraries,
            chip=self._chip,
            blocks=int(blocks),
            words=binding.words,
            segments=segments,
            placements=placements,
            auto_sync=self._auto_sync if auto_sync is None else auto_sync,
            timeout=None if timeout is None or timeout > _LONGEST_TIMEOUT else float(timeout),
            watch=watching.parse(watch),
        )
        report, written = _run(job)
        arrays.unpack([array for _, array in binding.arrays], placements, written)
        if not passes(report, check):
            raise KernelFault(report)
        return report


def load(
    source: PathLike,
    name: str | None = None,
    *,
    include: Iterable[PathLike] | PathLike = (),
    defines: Mapping[str, object] | None = None,
    chip: str = "910B3",
    cores: str = "vector",
    auto_sync: bool = False,
) -> Kernel:
    """Compile a kernel, or take it from the cache.

    `name` may be a template instance such as "add<float, 64>", and may be left out if the file has one kernel.
    `cores` is "vector", "cube" or "mix", and counts only if the source states no task type.
    `auto_sync` says that the real build inserts the barriers between vector operations (--cce-auto-sync).
    """
    if name is not None and not (isinstance(name, str) and _KERNEL_NAME.fullmatch(name)):
        raise InputError(f'{name!r} is not the name of a kernel, such as "add" or "add<float, 64>"')
    folders = [include] if isinstance(include, str | os.PathLike) else include or ()
    recipe = Recipe(
        _existing(source, "source file", folder=False),
        name,
        tuple(_existing(folder, "include folder", folder=True) for folder in folders),
        _definitions(defines or {}),
        _choice("cores", cores, _CORES),
    )
    chosen_chip = _choice("chip", chip, CHIPS)
    isolation.prepare(launching.run)
    with ThreadPoolExecutor() as pool:
        runtime, shadow = pool.submit(runtime_library), pool.submit(shadow_library)
        return Kernel(build(recipe), chosen_chip, auto_sync, launching.Libraries(runtime.result(), shadow.result()))


def _run(job: launching.Job) -> tuple[Report, dict[int, arrays.Segment]]:
    try:
        return isolation.run(launching.run, job, job.timeout and job.timeout + _GRACE_SECONDS)
    except isolation.WorkerLate:
        return Report(findings=[stops.late_worker(job.timeout or 0)]), {}
    except isolation.WorkerLost:
        return Report(findings=[stops.lost_worker()]), {}


def _existing(path: PathLike, role: str, *, folder: bool) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the {role} must be a path, not {path!r}")
    if not (os.path.isdir(path) if folder else os.path.isfile(path)):  # noqa: PTH112, PTH113  These never raise.
        raise InputError(f"there is no {role} at {os.fspath(path)!r}")
    return Path(os.path.abspath(path))  # noqa: PTH100  Unlike resolve(), this keeps the name that the user knows.


def _definitions(defines: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    if not isinstance(defines, Mapping):
        raise InputError(f'defines must be a dict, such as {{"TILE": 256}}, not {defines!r}')
    texts = {
        str(name): str(1 if value is None else int(value) if isinstance(value, bool) else value)
        for name, value in defines.items()
    }
    for name, text in texts.items():
        if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name) or not text.isprintable():
            raise InputError(f"cannot define {name!r} as {text!r}: it takes a C name, and a value on one line")
    return tuple(sorted(texts.items()))


def _choice(option: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices[value]
