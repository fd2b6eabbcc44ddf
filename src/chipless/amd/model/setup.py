"""What the runtime sets up for a launch: its sizes, its hidden arguments, and each wave's ids."""

import math
import struct
from abc import ABC, abstractmethod

import numpy as np

from chipless.amd.binary.contents import Binary, Kernel
from chipless.amd.isa.locations import Places
from chipless.amd.model import hostcalls, memory
from chipless.amd.model.addresses import AddressSpace
from chipless.amd.model.geometry import Geometry
from chipless.amd.semantics.values import U8, U32, U64, Type
from chipless.machine.integers import ceil_div, round_up
from chipless.machine.layouts import Array
from chipless.machine.ranges import Ranges
from chipless.machine.storage import Footprint, Placement
from chipless.report import InputError
from chipless.report.memory_use import MemoryMap, Writers

_BATCH = 1 << 16, 16 << 20
"""The lanes that the model runs at once, and their bytes of LDS and scratch."""
LARGE_BATCH = 1 << 20, 64 << 20
"""The same, for workgroups that wait for each other."""
_MOST_SCRATCH = 1 << 18
_LARGEST_KERNARG = 1 << 20
_POINTERS = {
    "kernarg": memory.KERNARG,
    "dispatch": memory.DISPATCH,
    "queue": memory.NOWHERE,
    "src_shared_base": memory.LDS,
    "src_private_base": memory.SCRATCH,
    "src_flat_scratch_base_lo": memory.SCRATCH,
}
FIXED_INPUTS: dict[str, np.uint32 | np.uint64] = {
    **{name: np.uint64(memory.start_of(index)) for name, index in _POINTERS.items()},
    "src_flat_scratch_base_hi": np.uint64(memory.SCRATCH),
    "cluster": np.uint32(0),
    "dispatch_id": np.uint64(0),
}


class Setup:
    def __init__(self, binary: Binary, kernel: Kernel, geometry: Geometry, space: AddressSpace, checked: bool) -> None:
        """Unless it is `checked`, only what stops the launch matters."""
        self.checked = checked
        self.binary, self.kernel, self.geometry, self.space = binary, kernel, geometry, space
        self.image_address = space.arguments.image.address
        fields, lanes = kernel.descriptor, binary.chip.lanes
        self.groups, self.waves_per_group = math.prod(geometry.grid), ceil_div(math.prod(geometry.block), lanes)
        self.has_partial_waves = math.prod(geometry.block) % lanes != 0
        self.lds_bytes = fields["GROUP_SEGMENT_FIXED_SIZE"] + geometry.shared_bytes
        stack = space.arguments.stack_bytes * fields["USES_DYNAMIC_STACK"]
        self.scratch_bytes = fields["PRIVATE_SEGMENT_FIXED_SIZE"] + stack
        if self.scratch_bytes > _MOST_SCRATCH:
            raise InputError(
                f"the kernel needs {self.scratch_bytes} bytes of scratch for each lane. The most is {_MOST_SCRATCH}"
            )

    def groups_in_a_batch(self, together: bool = False) -> int:
        lanes = self.waves_per_group * self.binary.chip.lanes
        most_lanes, most_bytes = LARGE_BATCH if together else _BATCH
        return max(1, min(most_lanes // lanes, most_bytes // max(1, self.lds_bytes + self.scratch_bytes * lanes)))

    def given(self, name: str, waves: Array) -> Array | None:
        group, wave = np.divmod(waves[:, None], self.waves_per_group)
        match name.split("_"):
            case ["wave"]:
                return wave
            case ["group"]:
                return group
            case ["group", axis]:
                return _along(axis, group, self.geometry.grid)
            case ["item", axis]:
                return _along(axis, self.items(waves), self.geometry.block)
            case ["launched"]:
                return self.items(waves) < math.prod(self.geometry.block)
            case ["image"]:
                return np.array([[self.image_address]], U64)
            case ["private", "size"]:
                return np.array([[self.scratch_bytes]], U32)
        return np.array([[FIXED_INPUTS[name]]]) if name in FIXED_INPUTS else None

    def items(self, waves: Array) -> Array:
        """Each lane's number in its workgroup."""
        lanes = self.binary.chip.lanes
        return np.asarray(waves[:, None] % self.waves_per_group * lanes + np.arange(lanes, dtype=U32))

    def group_of(self, wave: int) -> int:
        return int(wave) // self.waves_per_group

    def name_of(self, wave: int) -> str:
        return ", ".join(self.core_and_engine(wave))

    def core_and_engine(self, wave: int) -> tuple[str, str]:
        place = np.unravel_index(self.group_of(wave), self.geometry.grid[::-1])[::-1]
        shown = 3 if self.geometry.grid[2] > 1 else 2 if self.geometry.grid[1] > 1 else 1
        return f"workgroup {','.join(map(str, place[:shown]))}", f"wave {wave % self.waves_per_group}"

    def how_far(self, waves: int, instructions: int) -> str:
        return (
            f"{waves:,} of {self.groups * self.waves_per_group:,} waves finished and {instructions:,} instructions run"
        )

    def writable_from(self, index: int) -> int:
        """A region's bytes before this are constant."""
        if index != memory.CONSTANTS:
            return 0
        return min((span.start for span in self.binary.writable), default=self.space.arguments.image.storage.size)

    def kernarg(self) -> tuple[Array, Array]:
        """The bytes of the kernel's arguments, and which of them nothing sets."""
        geometry, arguments = self.geometry, self.kernel.arguments
        hidden = {"hidden_grid_dims": self._dimensions(), "hidden_dynamic_lds_size": geometry.shared_bytes}
        hidden |= hostcalls.ADDRESSES
        if (grid_sync := self.space.arguments.grid_sync) is not None:
            hidden["hidden_multigrid_sync_arg"] = grid_sync
        for axis, groups, items in zip("xyz", geometry.grid, geometry.block, strict=True):
            hidden |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": items}
            hidden |= {f"hidden_remainder_{axis}": 0, f"hidden_global_offset_{axis}": 0}
        size = max((argument.offset + argument.size for argument in arguments), default=0)
        if size > _LARGEST_KERNARG:
            raise InputError(f"the kernel's arguments fill {size} bytes. The most is {_LARGEST_KERNARG}")
        data, unset = np.zeros(round_up(size, 64), U8), np.ones(round_up(size, 64), bool)
        filled = [(a.offset, hidden[a.kind].to_bytes(8, "little")[: a.size]) for a in arguments if a.kind in hidden]
        for offset, packed in (*self.space.arguments.kernarg, *filled):
            data[offset : offset + len(packed)], unset[offset : offset + len(packed)] = np.frombuffer(packed, U8), False
        return data, unset

    def packet(self) -> Array:
        """HSA's hsa_kernel_dispatch_packet_t."""
        grid, block, kernel_dispatch = self.geometry.grid, self.geometry.block, 2
        items = (groups * size for groups, size in zip(grid, block, strict=True))
        pointers = self.image_address + self.kernel.descriptor_address, memory.start_of(memory.KERNARG)
        fields = (kernel_dispatch, self._dimensions(), *block, *items, self.scratch_bytes, self.lds_bytes, *pointers)
        return np.frombuffer(struct.pack("<5H2x5I2Q16x", *fields), U8)

    def _dimensions(self) -> int:
        return max(
            (axis + 1 for axis in range(3) if self.geometry.grid[axis] * self.geometry.block[axis] > 1), default=1
        )


class Aftermath(ABC):
    """What a launch leaves in memory."""

    setup: Setup

    @abstractmethod
    def reached(self) -> dict[int, Array]:
        """The bytes of each allocation that it may have touched, by its region."""

    @abstractmethod
    def runs(self, index: int, *, with_reads: bool) -> Ranges:
        """Rows of start, stop, an instruction's address and a `Use`. In LDS they are of one workgroup."""

    @abstractmethod
    def result(self, place: Placement, type: Type) -> tuple[Array, Array]:
        """An array's elements, and which of them were never written."""

    def lds_map(self) -> list[MemoryMap]:
        if not (size := self.setup.lds_bytes):
            return []
        runs, places = self._located(self.runs(memory.LDS, with_reads=False))
        return [Writers(runs[:, :3], tuple(places)).as_map("LDS of one workgroup", size)]

    def footprints(self, *, with_reads: bool) -> dict[int, Footprint]:
        found = {}
        for index, data in sorted(self.reached().items()):
            if len(runs := self.runs(index, with_reads=with_reads)):
                storage = self.setup.space.buffers[index - memory.CONSTANTS].storage
                found[storage.number] = Footprint.of(data, *self._located(runs))
        return found

    def _located(self, runs: Ranges) -> tuple[Ranges, Places]:
        addresses, runs[:, 2] = np.unique(runs[:, 2], return_inverse=True)
        return runs, Places(self.setup.binary, addresses.tolist())


def _along(axis: str, numbers: Array, sizes: tuple[int, int, int]) -> Array:
    """One coordinate of each number, where x counts fastest."""
    index = "xyz".index(axis)
    return np.asarray(numbers // math.prod(sizes[:index]) % sizes[index])
