"""Tensors on the device."""

import numpy as np

from chipless.machine import poison, ranges
from chipless.machine.layouts import Array
from chipless.machine.tolerances import Precision
from chipless.report import InputError, Report
from chipless.report.errors import entry_point
from chipless.report.findings import Location
from chipless.report.memory_use import Writers
from chipless.runtime import allocations, diagnostics
from chipless.runtime.device import Device
from chipless.runtime.host_lines import HostCall
from chipless.runtime.python_api import conclude
from chipless.tensix.chips import FACE, WORD
from chipless.tensix.model.memories import Allocation
from chipless.tensix.model.pages import Paging

# The matrix unit and the unpacker keep 10 bits of a float32's mantissa.
_PRECISIONS = {
    "float32": Precision(2**-10),
    "float16": Precision(2**-10),
    "bfloat16": Precision(2**-7),
    "bfp8_b": Precision(2**-6, block=FACE),
    "bfp4_b": Precision(2**-2, block=FACE),
}


class Buffer:
    """A tensor in DRAM or L1. A Device makes one.

    `address` is the same in every bank. `accessor_args` are the compile-time arguments of its TensorAccessorArgs.
    """

    def __init__(self, device: Device, paging: Paging, address: int, values: Array | None, *, truncate: bool) -> None:
        """With no values, nothing counts as written."""
        self.address, self.shape, self.format = address, paging.shape, paging.format.name
        self.memory = "dram" if paging.in_dram else "l1"
        self.pages, self.page_size, self.accessor_args = paging.pages, paging.page_size, paging.accessor_args
        self._paging = paging
        self._name = f"the {'x'.join(map(str, self.shape))} {self.format} buffer at {self.memory.upper()} {address:#x}"
        self._writers: Writers | None = None
        banks = None if values is None else paging.encode(values, truncate=truncate)
        self._device, self._memory = device, device.allocate(len(paging.banks) * paging.bank_bytes, self._name)
        if banks is None:
            device.arena.fill(self._memory.offset, self._memory.size, poison.filled(WORD))
        else:
            device.copy(HostCall("to_tiles"), None, allocations.Span(self._memory, 0, banks.size), None)
            device.arena.write(self._memory.offset, banks)

    def __repr__(self) -> str:
        return f"<{self._name}>"

    @entry_point
    def numpy(self) -> Array:
        """A copy of the tensor, without padding. Floats come as float32, and what nothing has written as NaN.

        If there is any such element, a KernelWarning says so.
        """
        memory = self._live()
        if self._meets_pages(unwritten := self._device.unwritten(allocations.Span(memory, 0, memory.size))):
            elements = self._elements_under(unwritten)
            if count := np.count_nonzero(elements):
                first = list(map(int, np.unravel_index(elements.argmax(), self.shape)))
                message = f"nothing has written {count} of the {elements.size} elements of {self._name}, first {first}"
                finding = diagnostics.unwritten_output(self._device.target, HostCall.here("numpy"), message)
                conclude(Report(findings=[finding]), check=True)
        return self._values()

    def free(self) -> None:
        """Give the memory back to the device."""
        if not self._memory.freed_by:
            self._device.free(HostCall("free"), self._memory)

    def _values(self) -> Array:
        memory, paging = self._live(), self._paging
        values, is_whole = paging.decode(memory.contents()), not self._meets_pages(memory.undefined)
        if is_whole and paging.format.is_integer:
            return values
        # An array of this kind tells `assert_close` its precision, and what was never written from a computed NaN.
        marked = poison.written(values)
        if not is_whole:
            poison.mark_unwritten(marked, self._elements_under(memory.undefined).repeat(values.itemsize))
        if not paging.format.is_integer:
            poison.mark_precision(marked, _PRECISIONS[self.format])
        return marked

    def _meets_pages(self, table: ranges.Ranges) -> bool:
        """The last banks may have room for a page more than they hold."""
        return bool(len(table) and len(ranges.intersection(table, ranges.union(self._paging.spans()))))

    def _elements_under(self, table: ranges.Ranges) -> Array:
        paging = self._paging
        return paging.from_pages(paging.format.by_element(paging.from_banks(ranges.to_mask(table, self._memory.size))))

    def _last_write(self, index: tuple[int, ...]) -> Location | None:
        """For `assert_close`."""
        marked, writers = np.zeros(self.shape, bool), self._writers
        marked[index] = True
        # A block format's element also has a shared exponent, which comes first.
        offset = np.flatnonzero(self._paging.bytes_under(marked))[-1]
        return writers.at(int(offset)) if writers else None

    def _allocation(self) -> Allocation:
        return Allocation(self._name, self.address, self._paging, self._live().storage)

    def _live(self) -> allocations.Allocation:
        if self._memory.freed_by:
            raise InputError(f"{self._name} has been freed")
        return self._memory
