"""Answers the stand-in for libamdhip64: its modules and launches here, and the rest in the classes below this."""

import math
import socket
import struct
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property, partial

import numpy as np

from chipless.amd.binary.contents import Argument
from chipless.amd.binary.names import plain_name
from chipless.amd.chips import Chip
from chipless.amd.host.hip import properties, rtc
from chipless.amd.host.hip.advice import for_the_host, reworded
from chipless.amd.host.hip.memory import MemorySession
from chipless.amd.host.hip.modules import Function, Loaded, Module, chips_for
from chipless.amd.host.hip.requests import Failed, HipCode, Status, bad_call, unsupported
from chipless.amd.host.launch import Launched, launch
from chipless.amd.host.verification import verify_with
from chipless.amd.model.addresses import Arguments, Buffer
from chipless.amd.model.geometry import MOST_WORK_ITEMS, Geometry
from chipless.amd.semantics.wave import NotModelled
from chipless.machine import ranges
from chipless.machine.integers import round_up
from chipless.machine.storage import Outcome, Use
from chipless.report import InputError
from chipless.report.rules import Severity
from chipless.runtime.host_lines import HostCall
from chipless.runtime.protocol import Reply, Request
from chipless.runtime.services import Run, require_waiting
from chipless.verify.launches import Wanted

_SHAPE, _EFFECT = struct.Struct("=6I2Q"), struct.Struct("=3Q")
_GRID_SYNC = struct.Struct("<Q2I2Q2II4x")
"""ockl's mg_info: other grids' barrier, this grid's number, the grids, two sums, a barrier, the blocks."""
_SMALLER = "give the program a smaller problem."


class _Effect(IntEnum):
    STANDARD_OUTPUT, STANDARD_ERROR, STORE = range(3)


class HipSession(MemorySession):
    def __init__(self, run: Run, connection: socket.socket) -> None:
        super().__init__(run)
        self._connection = connection
        self._modules: dict[int, Module] = {}
        self._functions: dict[int, Function] = {}

    @cached_property
    def _chips(self) -> tuple[Chip, Chip]:
        """Chosen when the program first needs one, from the code that it has by then."""
        return chips_for(self._modules.values(), self.run.chip)

    def carry_out(self, request: Request) -> Reply:
        try:
            return self._carry_out(request)
        except Failed as failure:
            self.device.findings += [failure.finding] if failure.finding else []
            return Reply(failure.status)
        finally:
            self.device.findings = list(map(for_the_host, self.device.findings))

    def _carry_out(self, request: Request) -> Reply:
        call, (first, second, third, fourth) = request.call, request.numbers
        match request.code:
            case HipCode.FINISH:
                # Under `chipless run`, errors set the run's status, so that a failure does not stop the next program.
                return Reply(values=(bool(first) and Severity.ERROR in self.severities, 0))
            case HipCode.UNMODELLED:
                part = f"{request.data.decode()} in " * bool(request.data)
                raise unsupported(call, f"chipless does not model {part}{call.name}")
            case HipCode.PROPERTIES:
                return Reply(data=properties.packed(*self._chips, self.used_bytes))
            case HipCode.LOAD:
                self._modules[handle := next(self.handles)] = Module(request.data)
                if first:
                    self._loaded(call, handle)
                return Reply(values=(handle, 0))
            case HipCode.UNLOAD:
                allocation = self._loaded(call, first).allocation
                self.device.synchronize()
                self.device.free(call, allocation)
                self._functions = {key: each for key, each in self._functions.items() if each.module != first}
                del self._modules[first]
            case HipCode.BIND_MANAGED:
                self._modules[first].managed[request.data.decode()] = second
            case HipCode.FUNCTION:
                code, name = self._loaded(call, first), request.data.decode(errors="replace")
                if name not in code.binary.kernels:
                    raise _not_found(call, f"the kernel {plain_name(name)}", required=bool(second))
                self._functions[handle := next(self.handles)] = Function(first, code, code.binary.kernels[name])
                return Reply(data=self._functions[handle].packed(handle))
            case HipCode.VARIABLE:
                if not (found := self._loaded(call, first).variable(name := request.data.decode(errors="replace"))):
                    raise _not_found(call, f"the variable {plain_name(name)}", required=bool(second))
                return Reply(values=found)
            case HipCode.OCCUPANCY:
                kernel, chip = self._function(call, first).kernel, self._chips[1]
                items = properties.best_block(chip, kernel, second) if fourth else second
                units = properties.BOARDS[chip.name].compute_units if fourth else 1
                return Reply(values=(units * properties.resident_blocks(chip, kernel, items, third), items))
            case HipCode.LAUNCH:
                return self._launch(request)
            case HipCode.COMPILE:
                return rtc.compile_program(request, self._chips[0], self.run.folder)
            case _:
                return super().carry_out(request)
        return Reply()

    def _loaded(self, call: HostCall, handle: int) -> Loaded:
        module = self.look_up(call, "module", self._modules, handle)
        return module.load(call, self._chips[1], lambda size: self.allocate_for_runtime(call, size))

    def _function(self, call: HostCall, handle: int) -> Function:
        return self.look_up(call, "function's module", self._functions, handle)

    def _launch(self, request: Request) -> Reply:
        call, (handle, cooperative, _, stream) = request.call, request.numbers
        function, (*sizes, shared_bytes, stack_bytes) = self._function(call, handle), _SHAPE.unpack_from(request.data)
        code, kernel, kernarg = function.code, function.kernel, request.data[_SHAPE.size :]
        if refusal := code.refusals.get(kernel.name):
            self.has_failed = True
            raise unsupported(call, refusal, "run it on the chip that it was built for, by leaving out --chip.")
        geometry = _geometry(call, function, sizes[:3], sizes[3:], shared_bytes)
        arguments = Arguments(
            [(0, kernarg)],
            code.buffer,
            list(self._buffers(call, function, kernarg)),
            lambda address: self.buffer_at(call, address),
            grid_sync=self._grid_sync(call, function, geometry) if cooperative else 0,
            stack_bytes=stack_bytes,
        )
        try:
            checked, reprieve = (
                self.run.ledger.checks(plain_name(kernel.name)),
                partial(require_waiting, self._connection),
            )
            launched = launch(code.binary, kernel, geometry, arguments, on_reprieve=reprieve, checked=checked)
        except (InputError, NotModelled) as error:
            self.has_failed = True
            raise unsupported(call, f"chipless does not model this launch: {error}", _SMALLER) from None
        strays = [
            parameter.name or f"argument {function.parameters.index(parameter) + 1}"
            for parameter, address in _pointers(function, kernarg)
            if address and not self.reach(call, address)
        ]
        launched.report.findings = [reworded(finding, strays) for finding in launched.report.findings]
        outcome = launched.outcome()
        if any(wanted := Wanted.by_run(self.run.ledger, outcome.report).if_(checked)):
            verify_with(wanted, launched, outcome, self._modules[function.module].rebuilder(call, code.binary.chip))
        self.launch(call, stream, [plain_name(kernel.name)], lambda: outcome)
        self.has_failed |= not launched.finished
        return Reply(
            data=b"".join(_EFFECT.pack(*head, len(data)) + data for *head, data in self._effects(launched, outcome))
        )

    def _buffers(self, call: HostCall, function: Function, kernarg: bytes) -> Iterator[Buffer]:
        """Findings call an allocation after the first parameter that points into it."""
        seen = {function.code.allocation}
        for parameter, address in _pointers(function, kernarg):
            if (span := self.reach(call, address)) and (allocation := span.allocation) not in seen:
                seen.add(allocation)
                if parameter.name:
                    allocation.name = f"{allocation.name.partition(' (')[0]} ({parameter.name})"
                name, start = parameter.name or allocation.name, address - span.start
                buffer = Buffer(name, allocation.storage, start, freed_by=allocation.freed_by)
                yield buffer._replace(element=np.dtype(parameter.type[:-1])) if parameter.type.endswith("*") else buffer

    def _grid_sync(self, call: HostCall, function: Function, geometry: Geometry) -> int:
        chip, blocks, items = self._chips[1], math.prod(geometry.grid), math.prod(geometry.block)
        per_unit = properties.resident_blocks(chip, function.kernel, items, geometry.shared_bytes)
        if blocks > (most := per_unit * properties.BOARDS[chip.name].compute_units):
            why = f"all {blocks} blocks must run at once, but the device holds {most}"
            raise bad_call(call, why, Status.COOPERATIVE_LAUNCH_TOO_LARGE)
        allocation, address = self.allocate_for_runtime(call, _GRID_SYNC.size)
        allocation.name, allocation.unwritten, allocation.undefined = "the grid's barrier", ranges.NONE, ranges.NONE
        state = _GRID_SYNC.pack(0, 0, 1, 0, blocks * items, 0, 0, blocks)
        allocation.arena.write(allocation.offset, np.frombuffer(state, np.uint8))
        return address

    def _effects(self, launched: Launched, outcome: Outcome) -> Iterator[tuple[_Effect, int, bytes]]:
        for _, to_standard_error, text in launched.printed:
            yield _Effect.STANDARD_ERROR if to_standard_error else _Effect.STANDARD_OUTPUT, 0, text
        for allocation, address in self.registered.items():
            if footprint := outcome.footprints.get(allocation.number):
                contents = allocation.contents()
                for start, stop in ranges.union(footprint.runs[footprint.runs[:, 3] != Use.READ]).tolist():
                    yield _Effect.STORE, address + start, contents[start:stop].tobytes()


def _pointers(function: Function, kernarg: bytes) -> Iterator[tuple[Argument, int]]:
    for parameter in (each for each in function.parameters if each.kind == "global_buffer"):
        yield parameter, int.from_bytes(kernarg[parameter.offset : parameter.offset + parameter.size], "little")


def _not_found(call: HostCall, what: str, *, required: bool) -> Failed:
    return bad_call(call, f"the device code lacks {what}", Status.NOT_FOUND) if required else Failed(Status.NOT_FOUND)


def _geometry(call: HostCall, function: Function, grid: list[int], block: list[int], shared_bytes: int) -> Geometry:
    chip, name = function.code.binary.chip, plain_name(function.kernel.name)
    if max(groups * items for groups, items in zip(grid, block, strict=True)) >> 32:
        raise bad_call(call, f"cannot launch {name}: an axis has 2^32 work-items or more", Status.INVALID_CONFIGURATION)
    if (lanes := math.prod(grid) * round_up(math.prod(block), chip.lanes)) > MOST_WORK_ITEMS:
        raise unsupported(call, f"{name} has {lanes:,} lanes. chipless models at most {MOST_WORK_ITEMS:,}", _SMALLER)
    try:
        return Geometry.checked(chip, function.kernel, grid, block, shared_bytes)
    except InputError as error:
        raise bad_call(call, f"cannot launch {name}: {error}", Status.INVALID_CONFIGURATION) from None
