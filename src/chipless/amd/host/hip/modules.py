"""The code that a program has loaded, and the chip that runs it."""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from chipless.amd.binary import elf, files
from chipless.amd.binary.contents import Argument, Binary, Kernel
from chipless.amd.chips import CHIPS, GFX942, GFX1250, Chip
from chipless.amd.host import rules
from chipless.amd.host.hip import recipes
from chipless.amd.host.hip.requests import Failed, Status, bad_call
from chipless.amd.model.addresses import Buffer, loaded
from chipless.amd.transpiler.loading import transpiled
from chipless.machine import ranges
from chipless.report import InputError
from chipless.runtime.allocations import Allocation
from chipless.runtime.host_lines import HostCall

_NAME = "the program's device code"
_FUNCTION, _ARGUMENT = struct.Struct("=Q7I"), struct.Struct("=2I")


@dataclass(frozen=True)
class Loaded:
    """A code object in the device's memory."""

    binary: Binary
    allocation: Allocation
    address: int
    refusals: Mapping[str, str]
    """Why each kernel that could not be transpiled was not."""

    @property
    def buffer(self) -> Buffer:
        return Buffer(self.allocation.name, self.allocation.storage, self.address)

    def variable(self, name: str) -> tuple[int, int] | None:
        """Its address and size."""
        found = (each for each in self.binary.symbols if each.name == name and not each.is_function)
        return next(((self.address + each.address, each.size) for each in found), None)


class Module:
    """A code object, or a bundle of them. It is read only when it is first used."""

    def __init__(self, image: bytes) -> None:
        self._image = image
        self.managed: dict[str, int] = {}
        """The address of each __managed__ variable, by the name of the pointer that kernels reach it through."""
        self.loaded: Loaded | None = None

    @cached_property
    def code(self) -> dict[str, bytes]:
        """For each processor. Raises InputError."""
        if not self._image:
            raise InputError(f"{_NAME} is no code object or offload bundle, or is a compressed bundle of version 1")
        return {name: bytes(contents) for name, contents in files.code_objects(memoryview(self._image), _NAME)}

    @property
    def chips(self) -> set[str]:
        try:
            return self.code.keys() & CHIPS.keys()
        except InputError:  # It is reported if the module is used.
            return set()

    def load(self, call: HostCall, chip: Chip, allocate: Callable[[int], tuple[Allocation, int]]) -> Loaded:
        if self.loaded:
            return self.loaded
        try:
            binary, refusals = self._binary(call, chip)
        except InputError as error:
            raise bad_call(call, str(error), Status.INVALID_IMAGE) from None
        allocation, address = allocate(len(binary.image))
        allocation.name, allocation.unwritten, allocation.undefined = "the code object", ranges.NONE, ranges.NONE
        self.loaded, image = Loaded(binary, allocation, address, refusals), loaded(binary, address)
        for symbol in (each for each in binary.symbols if each.name in self.managed):
            image[symbol.address : symbol.address + 8] = list(self.managed[symbol.name].to_bytes(8, "little"))
        allocation.arena.write(allocation.offset, image)
        return self.loaded

    def rebuilder(self, call: HostCall, chip: Chip) -> Callable[[], Binary] | None:
        """For code that `chipless amd cc` has built from sources that are still there."""
        build = recipes.builder_of(self.code.get(chip.name) or self.code[GFX1250.name])
        return build and (lambda: Module(build())._binary(call, chip)[0])

    def _binary(self, call: HostCall, chip: Chip) -> tuple[Binary, Mapping[str, str]]:
        if chip.name in self.code:
            return elf.parse(self.code[chip.name], _NAME), {}
        if chip is GFX942 and GFX1250.name in self.code:
            translation = transpiled(elf.parse(self.code[GFX1250.name], _NAME))
            return elf.parse(translation.code, "the transpiled code"), translation.refusals
        built = ", ".join(sorted(self.code)) or "no AMD GPU"
        message = f"{call.name}: the code was built for {built}, and the device is a {chip.name}"
        fix = f"build it with --offload-arch={chip.name}." + " Or leave out --chip." * bool(self.chips)
        raise Failed(Status.NO_BINARY_FOR_GPU, rules.BAD_CALL.finding(message, fix, call.locate("here")))


@dataclass(frozen=True)
class Function:
    module: int
    code: Loaded
    kernel: Kernel

    @property
    def parameters(self) -> list[Argument]:
        return [argument for argument in self.kernel.arguments if not argument.is_hidden]

    def packed(self, handle: int) -> bytes:
        """The stand-in's ihipModuleSymbol_t."""
        kernel, parameters = self.kernel, self.parameters
        lds, scratch = (kernel.descriptor[f"{kind}_SEGMENT_FIXED_SIZE"] for kind in ("GROUP", "PRIVATE"))
        size = max((each.offset + each.size for each in parameters), default=0)
        facts = kernel.largest_block, kernel.metadata.get(".vgpr_count", 0), lds, scratch
        head = _FUNCTION.pack(handle, *facts, max(0, self.code.binary.chip.lds_bytes - lds), size, len(parameters))
        return head + b"".join(_ARGUMENT.pack(each.offset, each.size) for each in parameters)


def chips_for(modules: Iterable[Module], wanted: str | None) -> tuple[Chip, Chip]:
    """The chip that the program was built for, and the one that runs it."""
    only_gfx1250 = any(module.chips == {GFX1250.name} for module in modules)
    runs_on = CHIPS.get(wanted or "", GFX1250 if only_gfx1250 else GFX942)
    return GFX1250 if only_gfx1250 else runs_on, runs_on
