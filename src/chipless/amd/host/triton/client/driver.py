"""Triton's driver for the modelled GPU. Triton's own compiler makes the code objects."""

import functools
import itertools
import operator
import os
import sys
from typing import Any

import torch
from triton._C import libtriton
from triton.backends.amd.driver import HIPDriver
from triton.backends.driver import GPUDriver
from triton.runtime import _allocation

from . import streams
from .arguments import Arguments
from .cuda import PROPERTIES
from .link import GPU, Lines, Link, host_lines
from .memory import Argument, device
from .patching import replace
from .rebuilds import rebuilt

_handles = itertools.count(1)


class _Module:
    """A loaded code object, which has one kernel."""

    def __init__(self, name: str, image: bytes) -> None:
        self.name, self.handle, self._image = name, next(_handles), image
        self._link: Link | None = None
        self.load()

    def load(self) -> None:
        if self._link is not (link := device.link):
            self.needs = link.ask(("load", self.handle, self.name), data=self._image)
            self._link = link


_modules: dict[int, _Module] = {}


class _Utilities:
    def load_binary(self, name: str, image: bytes, shared_bytes: int, index: int) -> tuple[int, ...]:
        module = _Module(name, image)
        _modules[module.handle], needs = module, module.needs
        return module.handle, module.handle, needs["registers"], needs["scratch_bytes"] // 4, needs["largest_block"]

    def unload_module(self, handle: int) -> None:
        if _modules:  # Python clears globals as it ends.
            del _modules[handle]
            device.tell_later("unload", handle)

    def get_device_properties(self, index: int) -> dict[str, Any]:
        return {
            "arch": GPU["architecture"],
            "warpSize": GPU["lanes"],
            "max_shared_mem": GPU["lds_bytes"],
            "multiprocessor_count": GPU["compute_units"],
            "max_num_regs": PROPERTIES.regs_per_multiprocessor,
            "max_threads_per_sm": PROPERTIES.max_threads_per_multi_processor,
            "cooperativeLaunch": 1,
            "sm_clock_rate": GPU["clock_khz"],
            "mem_clock_rate": GPU["memory_clock_khz"],
            "mem_bus_width": GPU["memory_bus_bits"],
        }

    def set_printf_fifo_size(self, size: int) -> None:
        """The model keeps all that is printed."""


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        names = getattr(getattr(source, "fn", None), "arg_names", ())
        self._source, self._metadata, self._parameters = source, metadata, []
        for key, kind in source.signature.items():
            name = key if isinstance(key, str) else names[key] if key < len(names) else f"argument {key}"
            self._parameters.append((name, kind))

    def __call__(self, x: int, y: int, z: int, stream: int, function: int, *rest: Any) -> None:
        __tracebackhide__ = True
        _, launch_metadata, on_entry, on_exit, *values = rest
        if getattr(self._metadata, "num_ctas", 1) > 1:
            raise NotImplementedError("chipless does not model clusters, which num_ctas asks for")
        if on_entry is not None:
            on_entry(launch_metadata)
        arguments, grid = Arguments(self._metadata), list(map(operator.index, (x, y, z)))
        for (name, kind), value in zip(self._parameters, values, strict=True):
            arguments.add(name, kind, value)
        scratch = {kind: self._scratch(kind, grid[0] * grid[1] * grid[2], stream) for kind in ("global", "profile")}
        for kind, tensor in scratch.items():
            arguments.add(f"Triton's {kind} scratch", "*i8", tensor)
        if all(grid):
            self._run(_modules[function], grid, stream or 0, arguments, host_lines())
        if on_exit is not None:
            on_exit(launch_metadata)

    def _scratch(self, kind: str, programs: int, stream: int) -> Any:
        if not (size := programs * getattr(self._metadata, f"{kind}_scratch_size", 0)):
            return None
        if kind == "profile" and not _allocation.has_profile_allocator():
            return torch.zeros(size, dtype=torch.int8, device="cuda")
        allocator = _allocation._allocator if kind == "global" else _allocation._profile_allocator
        return allocator.get()(size, getattr(self._metadata, f"{kind}_scratch_align"), stream)

    def _run(self, module: _Module, grid: list[int], stream: int, arguments: Arguments, lines: Lines) -> None:
        __tracebackhide__ = True
        if streams.is_capturing():
            arguments.hold_tensors()
            streams.keep(lambda: self._run(module, grid, streams.current_stream().stream_id, arguments, lines))
            return
        module.load()
        streams.order_a_backward_pass()
        order = {
            "module": module.handle,
            "grid": grid,
            "block": self._metadata.num_warps * self._metadata.warp_size,
            "shared_bytes": self._metadata.shared,
            "stream": stream,
            "values": [value.hex() for value in arguments.values],
            "tensors": [(name, memory.address, layout) for name, memory, layout in arguments.tensors],
            "test": os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0],
            "lines": lines,
        }
        answer = device.launch(order, functools.partial(rebuilt, self._source, self._metadata))
        for name, memory, _ in arguments.tensors:
            memory.given_as = None if answer["stopped"] else Argument(module.name, name, lines)
        for descriptor, text in ((1, answer["output"]), (2, answer["errors"])):
            if text:
                sys.stdout.flush()
                with open(descriptor, "wb", closefd=False) as file:  # As HIP does, past sys.stdout.
                    file.write(os.fsencode(text))
        if answer["stopped"]:
            raise RuntimeError(f"{module.name} did not finish:\n{answer['errors']}{answer['stopped']}")


class _Blas:
    """In place of Triton's binding of hipBLASLt, which tests use for reference values. `b` is transposed."""

    def __init__(self, workspace: torch.Tensor) -> None:
        pass

    def matmul(self, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
        c.copy_(a.float() @ b.float().T)


class Driver(HIPDriver):  # type: ignore[misc]
    def __init__(self) -> None:
        GPUDriver.__init__(self)  # HIPDriver's own would load ROCm.
        self.utils, self.launcher_cls = _Utilities(), _Launcher
        if hasattr(libtriton.amd, "hipblas"):
            replace(libtriton.amd.hipblas, HipblasLt=_Blas)
