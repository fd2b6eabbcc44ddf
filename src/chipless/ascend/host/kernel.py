"""Loading and launching: the caller's side."""

import functools
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from chipless.ascend.chips import CHIPS, Chip, TaskType
from chipless.ascend.host import operators
from chipless.ascend.host.arguments import Binding
from chipless.ascend.host.build import Build, Interface, Recipe, build
from chipless.ascend.host.launch import GivenArray, Job, run
from chipless.ascend.host.synchronisation import VOCABULARY
from chipless.ascend.model.native_state import executor_library
from chipless.machine import launcher
from chipless.machine.storage import Outcome
from chipless.machine.watchdog import Timeout
from chipless.report import InputError, Report
from chipless.report.errors import choice, entry_point
from chipless.report.report import Check, validate_check
from chipless.runtime.arena import Arena
from chipless.runtime.arrays import ArrayLaunch
from chipless.runtime.python_api import conclude, is_checked
from chipless.toolchain.overlays import overlaid
from chipless.toolchain.recipes import Folders, PathLike, Source
from chipless.verify.launches import Wanted, verify
from chipless.verify.trials import results

MOST_BLOCKS = 65535
"""Documented by the Ascend C programming guide as the range of numBlocks."""

_MOST_BYTES_IN_A_JOB = 1 << 14
"""Arrays this small cost less to send than to map."""
_empty_arena = functools.cache(Arena)
_CORES = {"vector": TaskType.VECTOR, "cube": TaskType.CUBE, "mix": TaskType.MIX_1_2}
_KERNEL_NAME = re.compile(r"[\w:]+\s*(<[^;{}#\"\n]*>)?", re.ASCII)


class Kernel:
    """A compiled kernel. `load` makes one."""

    def __init__(
        self,
        recipe: Recipe,
        built: Build,
        interface: Interface,
        chip: Chip,
        auto_sync: bool | None,
        libraries: launcher.Libraries,
    ) -> None:
        self._recipe = recipe
        self._build = built
        self._interface = interface
        self._chip = chip
        self._auto_sync = auto_sync
        self._libraries = libraries

    def __repr__(self) -> str:
        return f"<Ascend kernel {self._build.name} on {self._chip.name}>"

    @entry_point
    def launch(
        self,
        *arguments: Any,
        blocks: int = 1,
        check: Check = True,
        timeout: Timeout = "auto",
        watch: Iterable[str] | None = None,
        auto_sync: bool | None = None,
        warm_l2: bool = False,
        fix: bool = False,
        advise: bool = False,
    ) -> Report:
        """Run the kernel, and update its arrays in place.

        An error finding raises KernelFault; with check="strict" so does a warning, and with check=False nothing does.
        `watch` names lines, such as "add.cpp:97", whose writes are kept in the report. `auto_sync` overrides load's.
        `warm_l2` estimates the time of a launch that follows the same launch, as in a benchmark's loop.
        `fix` puts a proven patch in the report, and `advise` names the synchronisation that this launch did not need.
        """
        validate_check(check)
        if not isinstance(blocks, numbers.Integral) or not 1 <= blocks <= MOST_BLOCKS:
            raise InputError(f"blocks must be an integer from 1 to {MOST_BLOCKS}, not {blocks!r}")
        built, wanted = self._build, Wanted.by_caller(fix, advise)
        options = launcher.options(self._libraries, timeout, watch, checked=is_checked([built.name]))
        options = options._replace(lists_lines=wanted.advise)
        if keys := self._interface.untold_keys:
            raise InputError(
                f"{built.name} does nothing without a key that it tests. Pass tiling_key=, one of {', '.join(keys)}"
            )
        parameters = next(iter(built.images.values())).parameters
        binding = Binding(built.name, parameters, built.parameter_names, arguments, self._interface)
        auto_sync = self._auto_sync if auto_sync is None else _checked_auto_sync(auto_sync)

        def once(built: Build, options: launcher.Options) -> tuple[Outcome, ArrayLaunch]:
            is_small = sum(array.nbytes for _, array in binding.arrays) <= _MOST_BYTES_IN_A_JOB
            arena = _empty_arena() if is_small else Arena()
            on_device = ArrayLaunch(binding.arrays, None if is_small else arena)
            job = Job(
                build=built,
                options=options,
                chip=self._chip,
                blocks=int(blocks),
                words=binding.words,
                arrays=list(map(GivenArray, on_device.placements, binding.elements, on_device.host_addresses)),
                auto_sync=auto_sync,
                warm_l2=bool(warm_l2),
            )
            outcome = launcher.in_worker(run, job, options, arena.file, before_run=on_device.fill_arena)
            outcome.report.timing = job.timing(outcome)
            return outcome, on_device

        def again() -> tuple[Outcome, bytes | None]:
            rebuilt, _ = build(replace(self._recipe, source=overlaid(self._recipe.source)))
            outcome, on_device = once(rebuilt, launcher.options(self._libraries, timeout, None))
            return outcome, results(outcome, on_device.storages)

        outcome, on_device = once(built, options)
        wanted = wanted.if_(options.checked)
        verify(wanted, outcome, on_device.storages, again, VOCABULARY, is_current=self._is_current)
        return conclude(on_device.finish(outcome), check, [built.name], finished=outcome.finished)

    def _is_current(self) -> bool:
        return build(self._recipe)[0].images == self._build.images


@entry_point
def load(
    source: PathLike,
    name: str | None = None,
    *,
    include: Folders = (),
    defines: Mapping[str, object] | None = None,
    chip: str = "910B3",
    cores: str | None = None,
    auto_sync: bool | None = None,
    tiling_key: int | None = None,
) -> Kernel:
    """Compile a kernel, or take it from the cache.

    `name` may be a template instance such as "add<float, 64>", and may be left out if the file has one kernel.
    `cores` is "vector", "cube" or "mix", and counts only if the source states no task type.
    `auto_sync` says that the real build inserts the barriers between vector operations (--cce-auto-sync).
    Left out, an operator's own build files decide. Failing those, it is assumed of code on AscendC's tensors only.
    `tiling_key` is the value of TILING_KEY_VAR.
    """
    if name is not None and not (isinstance(name, str) and _KERNEL_NAME.fullmatch(name)):
        raise InputError(f'{name!r} is not the name of a kernel, such as "add" or "add<float, 64>"')
    checked = Source.checked(source, include, defines)
    defines = operators.build_macros(checked.path) | dict(checked.defines)
    if tiling_key is not None:
        if not isinstance(tiling_key, numbers.Integral) or not 0 <= tiling_key < 1 << 64:
            raise InputError(f"tiling_key must be an integer that is not negative, not {tiling_key!r}")
        defines = {**defines, "TILING_KEY_VAR": f"{tiling_key:d}UL"}
    checked = Source.checked(source, checked.include, defines)
    recipe = Recipe(checked, name, None if cores is None else choice("cores", cores, _CORES))
    chosen_chip = choice("chip", chip, CHIPS)
    auto_sync = operators.auto_sync(checked.path) if auto_sync is None else _checked_auto_sync(auto_sync)
    (built, interface), libraries = launcher.prepare(run, lambda: build(recipe), executor_library)
    return Kernel(recipe, built, interface, chosen_chip, auto_sync, libraries)


def _checked_auto_sync(auto_sync: bool | None) -> bool | None:
    if auto_sync not in (True, False, None):
        raise InputError(f"auto_sync must be True, False or None, not {auto_sync!r}")
    return None if auto_sync is None else bool(auto_sync)
