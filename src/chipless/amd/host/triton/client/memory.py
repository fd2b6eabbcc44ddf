"""The GPU's memory. Its tensors are CPU tensors, whose storage carries a `Memory`.

The server gets a copy of a storage once the program has asked for its address, since a kernel can reach no other.
"""

import atexit
import bisect
import ctypes
import os
import weakref
from collections import deque
from typing import Any, NamedTuple

import torch

from .link import GPU, Compiler, Lines, Link, host_lines

_MARK = "_chipless_memory"
UNDECIDED = object()
"""The mark of a storage that PyTorch's C++ made to go with some other tensor, which may be on either side."""
_ADDRESSES = range(1 << 40, 1 << 46, GPU["spacing"])
"""Below these lie the model's own memories, and above them the program's heap and libraries."""
_LARGEST_POISONED = 1 << 28
_MOST_WAITING_CALLS = 1 << 14
_LARGEST = 1 << 31
_host_address = torch._C.StorageBase.data_ptr  # type: ignore[attr-defined]


class Argument(NamedTuple):
    """The latest launch that was given a tensor."""

    kernel: str
    parameter: str
    lines: Lines


class Memory:
    def __init__(self, storage: torch.UntypedStorage, *, pinned: bool = False) -> None:
        self._storage, self.pinned, self.size = weakref.ref(storage), pinned, 0
        self._address = 0
        self.unwritten: list[int] = []
        """The edges of the ranges of bytes that nothing has written: a start, a stop, a start and so on."""
        self.given_as: Argument | None = None
        self._resize(storage.nbytes())

    def __del__(self) -> None:
        if device is not None:  # Python clears globals as it ends.
            self._resize(0)

    @property
    def is_exposed(self) -> bool:
        return bool(self._address)

    @property
    def address(self) -> int:
        if (size := self.storage.nbytes()) != self.size:
            self._resize(size)
        if size and not self._address:
            self._address = device.expose(self)
        return self._address

    @property
    def storage(self) -> torch.UntypedStorage:
        storage = self._storage()
        assert storage is not None
        return storage

    @property
    def contents(self) -> memoryview:
        return memoryview((ctypes.c_char * self.storage.nbytes()).from_address(_host_address(self.storage))).cast("B")

    def poison(self, dtype: torch.dtype) -> None:
        """For torch.empty. All ones is a NaN, so that a test cannot pass on the results that an earlier one left."""
        self.unwritten = [0, self.size] * bool(self.size)
        if self.size <= _LARGEST_POISONED:
            ctypes.memset(_host_address(self.storage), 1 if dtype == torch.bool else 0xFF, self.size)

    def note_change(self) -> None:
        if self._address:
            device.changed.add(self)

    def set_written(self, span: range, written: bool = True) -> None:
        if span:
            first, last = bisect.bisect_left(self.unwritten, span.start), bisect.bisect_right(self.unwritten, span.stop)
            self.unwritten[first:last] = [span.start] * (first % 2 == written) + [span.stop] * (last % 2 == written)

    def unwritten_in(self, span: range) -> list[range]:
        first, last = bisect.bisect_right(self.unwritten, span.start), bisect.bisect_left(self.unwritten, span.stop)
        edges = [span.start] * (first % 2) + self.unwritten[first:last] + [span.stop] * (last % 2)
        return list(map(range, edges[::2], edges[1::2])) if span else []

    def _resize(self, size: int) -> None:
        """As on a GPU, a storage that is resized moves."""
        if self._address:
            device.withdraw(self._address)
        if not self.pinned:
            device.allocated += size - self.size
            device.peak = max(device.peak, device.allocated)
        self._address, self.size, self.unwritten = 0, size, []


class _Device:
    def __init__(self) -> None:
        self.allocated = self.peak = 0
        self.exposed: weakref.WeakValueDictionary[int, Memory] = weakref.WeakValueDictionary()
        self.changed: weakref.WeakSet[Memory] = weakref.WeakSet()
        """Those of which the server's copy is out of date."""
        self._link = Link()
        # A freed address is used again as late as possible, so that a stale pointer is caught.
        self._free = deque(_ADDRESSES)
        os.register_at_fork(after_in_child=lambda: self._link.close())
        atexit.register(self._finish)

    @property
    def link(self) -> Link:
        if self._link.broken:
            self._link = Link()
            for address, memory in list(self.exposed.items()):
                self._announce(address, memory)
        return self._link

    def tell_later(self, *call: Any) -> None:
        """For a finalizer, which must not start a new link."""
        self._link.tell(*call)

    def expose(self, memory: Memory) -> int:
        if len(self.link) > _MOST_WAITING_CALLS:
            self.link.ask()
        if not self._free:
            raise torch.OutOfMemoryError(f"chipless cannot give addresses to more than {len(self.exposed)} tensors")
        self._announce(address := self._free.popleft(), memory)
        self.exposed[address] = memory
        return address

    def withdraw(self, address: int) -> None:
        self.exposed.pop(address, None)
        self.tell_later("free", address, host_lines())
        self._free.append(address)

    def launch(self, order: dict[str, Any], compiler: Compiler) -> Any:
        """Send what has changed, run the kernel, and take in what it wrote."""
        with (link := self.link).lock:
            with link.whole():
                # The program writes pinned memory unseen. The model refuses a kernel that reaches a larger tensor.
                changed = [each for each in list(self.changed) if each.address and each.size <= _LARGEST]
                self.changed = weakref.WeakSet(each for each in changed if each.pinned)
                storages = [each.storage for each in changed]
                offsets = link.ask(("write", [(each.address, each.unwritten) for each in changed])) if changed else []
                for memory, offset in zip(changed, offsets, strict=True):
                    link.write(offset, memory.contents)
            answer = link.ask(("launch", order), compiler=compiler)
            del storages  # Held until here, in case another thread drops their tensors.
            with link.whole():
                for address, offset, parts, unwritten in answer["written"]:
                    if written := self.exposed.get(address):
                        written.unwritten = unwritten
                        for start, size in parts:
                            link.read(offset + start, written.contents[start : start + size])
        return answer

    def _announce(self, address: int, memory: Memory) -> None:
        self._link.tell("allocate", address, memory.size)
        self.changed.add(memory)

    def _finish(self) -> None:
        """An operator since the last launch may have raced with it."""
        if not self._link.broken and self._link.holds("operate"):
            self._link.ask()
        self._link.close()


device = _Device()


def _holder(tensor: torch.Tensor) -> Any:
    """What carries the mark. A sparse tensor has no storage, and carries it itself."""
    try:
        return torch._C.TensorBase.untyped_storage(tensor)
    except (NotImplementedError, RuntimeError):
        functorch = torch._C._functorch
        return _holder(functorch.get_unwrapped(tensor)) if functorch.is_functorch_wrapped_tensor(tensor) else tensor


def mark_of(tensor: torch.Tensor) -> Any:
    return getattr(_holder(tensor), _MARK, None)


def memory_of(holder: torch.Tensor | torch.UntypedStorage) -> Memory | None:
    mark = mark_of(holder) if isinstance(holder, torch.Tensor) else getattr(holder, _MARK, None)
    return mark if isinstance(mark, Memory) else None


def is_on_gpu(tensor: torch.Tensor) -> bool:
    mark = mark_of(tensor)
    return isinstance(mark, Memory) and not mark.pinned


def put_on_gpu(tensor: torch.Tensor | torch.UntypedStorage, *, pinned: bool = False) -> Memory:
    holder = _holder(tensor) if isinstance(tensor, torch.Tensor) else tensor
    if not (memory := memory_of(holder)):
        memory = Memory(holder if isinstance(holder, torch.UntypedStorage) else _NO_BYTES, pinned=pinned)
        setattr(holder, _MARK, memory)
    return memory


def put_on_host(tensor: torch.Tensor, *, undecided: bool = False) -> None:
    setattr(_holder(tensor), _MARK, UNDECIDED if undecided else None)


_NO_BYTES = torch.UntypedStorage()
