"""Fits a program to a device: places its circular buffers in L1, resolves its bindings, and builds its kernels."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from chipless.report import InputError
from chipless.tensix.chips import MEMORY_MAP, Coordinates
from chipless.tensix.host import descriptors
from chipless.tensix.host.arguments import identifier
from chipless.tensix.host.buffers import Buffer
from chipless.tensix.host.build import Recipe, build_all
from chipless.tensix.host.program import DeclaredRing, Kernel, Placed, Program, Semaphore
from chipless.tensix.model import matrix_unit
from chipless.tensix.model.configuration import CircularBuffer, CorePlan, PlacedRing, Plan, ThreadPlan
from chipless.tensix.model.formats import RING_FORMATS, only_float16
from chipless.tensix.model.grid import Grid

_NAMESPACES: dict[type, str] = {CircularBuffer: "dfb", int: "dfb", Buffer: "tensor", Semaphore: "sem"}


def plan(program: Program, grid: Grid, buffers: Sequence[Placed]) -> Plan:
    grid.require(program.cores, "the program")
    if not program._kernels:
        raise InputError("the program has no kernel. Add one with reader(), compute() or writer()")
    cores: dict[Coordinates, CorePlan] = defaultdict(CorePlan)
    for ring in program._rings:
        _place(ring, grid, cores, buffers)
    for semaphore, initial, where in program._semaphores:
        grid.require(where, f"semaphore {semaphore.id}")
        for core in where:
            cores[core].semaphores[semaphore.address] = initial
    recipes: list[Recipe] = []
    for kernel in program._kernels:
        grid.require(kernel.cores, kernel.source.path.name)
        bindings = dict(_binding(name, bound, buffers) for name, bound in kernel.bindings.items())
        views, settings = _views(kernel, cores), kernel.compute
        halves = only_float16((RING_FORMATS[view.format] for view in views.values()), by_default=settings.float16)
        kernel = kernel._replace(compute=settings._replace(float16=halves))
        header, named = descriptors.describe(kernel, grid, views, bindings)
        corner = min(x for x, _ in kernel.cores), min(y for _, y in kernel.cores)
        tables = {core: (own.words, kernel.common_args.words, named[core]) for core, own in kernel.args.items()}
        for role in kernel.roles:
            shared = functools.cache(ThreadPlan)  # Equal plans then travel as one.
            for core, own in tables.items():
                cores[core].threads[role] = shared(len(recipes), own, corner, kernel.noc, kernel.compute)
            recipes.append(Recipe(kernel.source, role, grid.chip, header))
    builds = build_all(recipes)
    semaphores = len({semaphore.id for semaphore, _, _ in program._semaphores})
    return Plan(grid, dict(cores), builds, semaphores, matrix_unit.library())


def _place(ring: DeclaredRing, grid: Grid, cores: dict[Coordinates, CorePlan], buffers: Sequence[Placed]) -> None:
    """Circular buffers fill L1 from the bottom, each at one address on all of its cores."""
    chip, name = grid.chip, f"circular buffer {ring.views[0].index}"
    grid.require(ring.cores, name)
    if (highest := max(view.index for view in ring.views)) >= chip.circular_buffers:
        raise InputError(f"a {chip.name} has circular buffers 0 to {chip.circular_buffers - 1}, not {highest}")
    if ring.backed_by:
        address = _on_device(ring.backed_by, name, buffers).address
        if missing := set(ring.cores) - set(ring.backed_by._paging.banks):
            raise InputError(f"{name} is on core {min(missing)}, where its backing buffer has no shard")
    else:
        ends = (
            each.address + each.size for core in ring.cores for each in cores[core].rings.values() if not each.backed
        )
        address = max(ends, default=MEMORY_MAP.first_free)
        address += -address % chip.dram_alignment
        limit = min((buffer.address for buffer in buffers if not buffer._paging.in_dram), default=chip.l1_size)
        if address + ring.size > limit:
            raise InputError(
                f"{name} overflows L1 by {address + ring.size - limit} bytes. It needs {ring.size}. Of a core's "
                f"{chip.l1_size}, the firmware takes {MEMORY_MAP.first_free}, earlier circular buffers "
                f"{address - MEMORY_MAP.first_free}, and L1 buffers {chip.l1_size - limit}"
            )
    placed = {view.index: PlacedRing(view, address, ring.size, bool(ring.backed_by)) for view in ring.views}
    for core in ring.cores:
        cores[core].rings |= placed


def _views(kernel: Kernel, cores: dict[Coordinates, CorePlan]) -> dict[int, CircularBuffer]:
    """A kernel is compiled once for all its cores, with the format of each circular buffer built in."""
    views: dict[int, CircularBuffer] = {}
    for core in kernel.cores:
        for index, ring in cores[core].rings.items():
            if views.setdefault(index, ring.view).format != ring.view.format:
                raise InputError(
                    f"circular buffer {index} has two formats among the cores of {kernel.source.path.name}"
                )
    return views


def _binding(key: str, bound: Any, buffers: Sequence[Placed]) -> tuple[tuple[str, str], Any]:
    """A name goes into the namespace of what it is bound to, unless it states one."""
    stated, _, name = str(key).rpartition("::")
    several = isinstance(bound, list | tuple) and all(isinstance(each, Buffer) for each in bound)
    natural = "tensor" if several else _NAMESPACES.get(type(bound))
    if not natural or stated not in ("", natural, "scratch" * (natural == "dfb")):
        raise InputError(
            f"cannot bind {key!r} to {bound!r}. dfb:: and scratch:: take a circular buffer or its index, tensor:: a "
            "buffer or a list of them, and sem:: a semaphore"
        )
    if natural == "tensor":
        tensors = tuple(_on_device(each, f"the binding {key}", buffers) for each in (bound if several else [bound]))
        bound = tensors if several else bound
    elif isinstance(bound, CircularBuffer):
        bound = bound.index
    return (stated or natural, identifier("bindings", name)), bound


def _on_device(buffer: Placed, user: str, buffers: Sequence[Placed]) -> Placed:
    if buffer not in buffers:
        raise InputError(f"{user} uses {buffer._name}, which is freed or on another device")
    return buffer
