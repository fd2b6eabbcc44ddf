"""Loading, building, launching and transpiling: the caller's side."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from chipless.amd.binary import build, elf, files
from chipless.amd.binary.contents import Binary
from chipless.amd.binary.names import find_kernel, plain_name
from chipless.amd.chips import GFX942, GFX1250
from chipless.amd.host.arguments import IMAGE_ADDRESS, Binding
from chipless.amd.host.launch import Launched, launch
from chipless.amd.host.verification import Rebuild, verify_with
from chipless.amd.linter.checks import lint_binary
from chipless.amd.model.addresses import loaded
from chipless.amd.model.geometry import Geometry, Sizes
from chipless.amd.transpiler.translation import translate
from chipless.machine.layouts import Array
from chipless.machine.watchdog import Timeout
from chipless.report import InputError, Report
from chipless.report.errors import choice, entry_point
from chipless.report.files import write_whole
from chipless.report.report import Check, checked, validate_check
from chipless.runtime.python_api import conclude, is_checked
from chipless.toolchain.recipes import Folders, PathLike, Source
from chipless.verify.launches import Wanted


class CodeObject:
    """The kernels of one chip. `load`, `compile` and `transpile` make one."""

    def __init__(self, binary: Binary, rebuild: Rebuild | None = None) -> None:
        self._binary, self._rebuild = binary, rebuild

    @functools.cached_property
    def _image(self) -> Array:
        """With the variables as the last launch left them."""
        return loaded(self._binary, IMAGE_ADDRESS)

    def __repr__(self) -> str:
        return f"<{self.chip} code object: {', '.join(self.kernels)}>"

    @property
    def chip(self) -> str:
        return self._binary.chip.name

    @property
    def kernels(self) -> list[str]:
        return [plain_name(symbol) for symbol in self._binary.kernels]

    def save(self, path: PathLike) -> None:
        """An existing file is replaced whole or not at all."""
        write_whole(Path(path), self._binary.file)

    @entry_point
    def launch(
        self,
        kernel: str,
        /,
        *arguments: Any,
        grid: Sizes,
        block: Sizes,
        shared_bytes: int = 0,
        check: Check = True,
        timeout: Timeout = "auto",
        watch: Iterable[str] | None = None,
        fix: bool = False,
        advise: bool = False,
    ) -> Report:
        """Run a kernel, and update its arrays in place. `grid` counts workgroups. The report includes lint's findings.

        A __device__ variable keeps its value for this code object's next launch.
        An error finding raises KernelFault; with check="strict" so does a warning, and with check=False nothing does.
        `watch` names lines, such as "add.hip:12", whose stores are kept in the report.
        `fix` puts a proven patch in the report, and `advise` names the synchronisation that this launch did not need.
        Both need code from `compile`.
        """
        validate_check(check)
        wanted = Wanted.by_caller(fix, advise)
        launched, binding = run(self, kernel, arguments, grid, block, shared_bytes, timeout, watch, self._image)
        outcome = launched.outcome(with_reads=False)
        wanted = wanted.if_(launched.memory.setup.checked)
        verify_with(wanted, launched, outcome, self._rebuild, timeout, self._is_current)
        report = binding.on_device.finish(outcome)
        return conclude(report, check, [plain_name(launched.memory.setup.kernel.name)], finished=launched.finished)

    def _is_current(self) -> bool:
        return bool(self._rebuild and self._rebuild().file == self._binary.file)


@entry_point
def load(path: PathLike, chip: str | None = None) -> CodeObject:
    """Read a code object, an offload bundle, or a HIP executable or library. `chip` picks one if it has both."""
    return CodeObject(files.read(path, chip))


@entry_point
def compile(
    source: PathLike,
    chip: str,
    *,
    defines: Mapping[str, object] | None = None,
    include: Folders = (),
    opt: int | str = 2,
) -> CodeObject:
    """Build the device code of a HIP or assembly file, or take it from the cache."""
    given = Source.checked(source, include, defines)

    def built() -> Binary:
        file = build.code_object(given.path, chip, defines=dict(given.defines), include=given.include, opt=opt)
        return elf.parse(file.read_bytes(), f"the code built from {given.path.name}")

    return CodeObject(built(), built)


@entry_point
def lint(code: CodeObject) -> Report:
    """Check every kernel without running it."""
    return checked(lint_binary(binary_of(code)), check=False)


@entry_point
def transpile(code: CodeObject, chip: str = GFX942.name) -> CodeObject:
    """The same kernels for gfx942, with the same arguments and launch sizes. Raises Untranslatable if it cannot."""
    choice("chip", chip, {GFX942.name: GFX942})
    if binary_of(code).chip is not GFX1250:
        raise InputError(f"only {GFX1250.name} code can be transpiled, and this is for {code.chip}")
    rebuild = code._rebuild
    return CodeObject(_transpiled(binary_of(code)), rebuild and (lambda: _transpiled(rebuild())))


def _transpiled(binary: Binary) -> Binary:
    return elf.parse(translate(binary), "the transpiled code")


def binary_of(code: CodeObject) -> Binary:
    if not isinstance(code, CodeObject):
        raise InputError(f"expected a code object from amd.load or amd.compile, not a {type(code).__name__}")
    return code._binary


def run(
    code: CodeObject,
    name: str,
    arguments: Sequence[Any],
    grid: Sizes,
    block: Sizes,
    shared_bytes: int = 0,
    timeout: Timeout = "auto",
    watch: Iterable[str] | None = None,
    image: Array | None = None,
    natively: bool = True,
) -> tuple[Launched, Binding]:
    """Lint and run a kernel, on copies of the arrays."""
    binary = binary_of(code)
    kernel = find_kernel(binary, name)
    geometry = Geometry.checked(binary.chip, kernel, grid, block, shared_bytes)
    binding = Binding(kernel, arguments, loaded(binary, IMAGE_ADDRESS) if image is None else image)
    options = {"checked": is_checked([plain_name(kernel.name)]), "natively": natively}
    launched = launch(binary, kernel, geometry, binding.arguments, timeout, watch, lambda: None, **options)
    launched.report.findings += binding.findings(launched.memory)
    launched.report.memories = launched.memory.lds_map()
    return launched, binding
