"""Answers acl.cpp, the stand-in for Huawei's runtime library. Each process has a device of its own."""

import json
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from chipless.ascend.chips import CHIPS, GM
from chipless.ascend.host.acl_protocol import AclCode, split_fields
from chipless.ascend.host.binaries import Binaries
from chipless.ascend.host.build import Build
from chipless.ascend.host.cc import recipes
from chipless.ascend.host.graphs import Graphs
from chipless.ascend.host.kernel import MOST_BLOCKS
from chipless.ascend.host.launch import Job, run
from chipless.ascend.host.synchronisation import VOCABULARY, WAITS
from chipless.ascend.model.global_memory import Freed
from chipless.ascend.model.native_state import executor_library
from chipless.machine import launcher
from chipless.machine.storage import Outcome, Placement, Storage, array_at
from chipless.report.rules import Severity
from chipless.report.text import counted
from chipless.report.timing import headline
from chipless.runtime.host_lines import HostCall
from chipless.runtime.protocol import Code, Reply, Request
from chipless.runtime.services import Run, require_waiting
from chipless.runtime.sessions import DeviceSession
from chipless.toolchain import overlays
from chipless.toolchain.values import CType
from chipless.verify.launches import Wanted, verify
from chipless.verify.trials import results

TIMING = "CHIPLESS_TIMING"
"""The variable that asks for an estimate of each launch's time."""

_DEFAULTS = {"chip": "910B3", "strict": False, "timeout": "auto"}
"""For a program that another compiler has linked."""
_SOC_NAMES = {"910B3": b"Ascend910B3", "910B2": b"Ascend910B2", "A3": b"Ascend910_9391"}
"""CANN has six names for an A3. That ours is this one is assumed."""


class AclSession(DeviceSession):
    def __init__(self, run_: Run, connection: socket.socket) -> None:
        super().__init__(run_, "ascend", WAITS)
        self._connection = connection
        self._settings: dict[str, Any] = _DEFAULTS
        self._folder = tempfile.TemporaryDirectory(dir=run_.folder, ignore_cleanup_errors=True)
        self._binaries, self._graphs = Binaries(self, Path(self._folder.name)), Graphs(self, self._perform)
        self._libraries: launcher.Libraries | None = None
        self._microseconds = 0.0
        """The estimates of all launches since the first event was recorded."""
        self._recorded_at: dict[int, float] = {}

    def close(self) -> None:
        self._folder.cleanup()

    def carry_out(self, request: Request) -> Reply:
        return self._binaries.answer(request) or self._graphs.answer(request) or self._perform(request)

    def _perform(self, request: Request) -> Reply:
        first, second, third, _ = request.numbers
        match request.code:
            case Code.HELLO:
                chosen = {"chip": self.run.chip} if self.run.chip in CHIPS else {}
                self._settings = _DEFAULTS | json.loads(request.data) | chosen
            case AclCode.LAUNCH:
                key, *words = split_fields(request.data)
                return self._launch(request.call, first, key.decode("latin-1"), second, third, words)
            case AclCode.CORES:
                chip = CHIPS[self._settings["chip"]]
                return Reply(values=(chip.vector_cores if first else chip.cube_cores, 0), data=_SOC_NAMES[chip.name])
            case Code.RECORD_EVENT:
                self._recorded_at[first] = self._microseconds
            case Code.DESTROY_EVENT:
                self._recorded_at.pop(first, None)
            case AclCode.ELAPSED:
                if not {first, second} <= self._recorded_at.keys():
                    raise self.bad_call(request.call, "an event has not been recorded")
                nanoseconds = round((self._recorded_at[second] - self._recorded_at[first]) * 1000)
                return Reply(values=(max(nanoseconds, 0), max(-nanoseconds, 0)))
            case AclCode.FINISH:
                # Under `chipless run`, errors set the run's status, so that a failure does not stop the next program.
                strict, alone = self._settings["strict"], first
                failed = self.severities if strict else alone and Severity.ERROR in self.severities
                return Reply(values=(bool(failed), 0))
        return super().carry_out(request)

    def _launch(self, call: HostCall, bundle: int, key: str, blocks: int, stream: int, words: list[bytes]) -> Reply:
        build, kernel = self._binaries.build_of(call, bundle, key)
        if not 1 <= blocks <= MOST_BLOCKS:
            raise self.bad_call(call, f"{build.name} needs from 1 to {MOST_BLOCKS} blocks, not {blocks}")
        parameters = self._name_allocations(build, kernel["signature"], words)

        # The key is __PRETTY_FUNCTION__, which ends in a template's arguments.
        names = [build.name, *[f"{build.name} [{key.rpartition(') [')[2]}"] * key.endswith("]")]

        def find(index: int) -> Placement | Freed | None:
            if not (allocation := self.allocation(index)):
                return None
            name = parameters.get(index, allocation.name)
            if allocation.freed_by:
                return Freed(name, allocation.freed_by.locate("the host freed it here"))
            return Placement(name, allocation.storage, 0, allocation.size)

        ledger, manifest = self.run.ledger, self._binaries.bundles[bundle].manifest
        checked = ledger.checks(*names)

        def once(build: Build, kernel: dict[str, Any]) -> Outcome:
            self._libraries = self._libraries or launcher.prepare(run, lambda: None, executor_library)[1]
            options = launcher.options(self._libraries, self._settings["timeout"], None, checked=checked)
            job = Job(
                build=build,
                options=options._replace(lists_lines=ledger.advise and not overlays.edited()),
                chip=CHIPS[self._settings["chip"]],
                blocks=blocks,
                words=[kernel["entry"].to_bytes(8, "little"), *words],
                auto_sync=manifest["auto_sync"],
                timed=bool(os.environ.get(TIMING) or self._recorded_at or ledger.advise),
            )
            memory = self.device.arena.file
            outcome = launcher.in_worker(run, job, job.options, memory, find, lambda: require_waiting(self._connection))
            outcome.report.timing = job.timing(outcome)
            return outcome

        def again() -> tuple[Outcome, bytes | None]:
            outcome = once(*self._binaries.build_of(call, bundle, key))
            return outcome, results(outcome, self._storages(outcome))

        def in_worker() -> Outcome:
            outcome = once(build, kernel)
            timing = outcome.report.timing
            self._microseconds += timing.microseconds if timing else 0
            if timing and os.environ.get(TIMING):
                print(
                    f"chipless: {build.name} on {counted(blocks, 'block')}: {headline(timing)}",
                    file=sys.stderr,
                    flush=True,
                )
            if any(wanted := Wanted.by_run(ledger, outcome.report).if_(checked)):
                rerun = again if recipes.is_current(manifest) else None
                verify(wanted, outcome, self._storages(outcome), rerun, VOCABULARY)
            return outcome

        return self.launch(call, stream, names, in_worker)

    def _storages(self, outcome: Outcome) -> list[Storage]:
        return [self.device.allocations[number].storage for number in outcome.footprints]

    def _name_allocations(self, build: Build, signature: list[int], words: list[bytes]) -> dict[int, str]:
        """Findings call an allocation after the first parameter that points into it."""
        names: dict[int, str] = {}
        for name, code, word in zip(build.parameter_names, signature, words, strict=True):
            index, _ = array_at(int.from_bytes(word, "little"))
            if CType.decode(code).space == GM.number and index not in names and (allocation := self.allocation(index)):
                names[index], allocation.name = name, f"allocation {allocation.number} ({name})"
        return names
