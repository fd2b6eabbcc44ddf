"""The Python API's part in a run: its launches tell the server what they found, so that the run has one report."""

import contextlib
import json
import os
import socket
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from chipless.report import Finding, Report
from chipless.report.findings import Edit
from chipless.report.report import Check, checked
from chipless.report.storage import decode_finding, encode_finding
from chipless.report.text import printable
from chipless.report.waivers import with_waiver
from chipless.runtime import protocol
from chipless.runtime.host_lines import HostCall
from chipless.runtime.ledger import RunSoFar, Standing
from chipless.runtime.protocol import Code, Reply, Request
from chipless.runtime.services import Service, Session

_CONCLUDE, _CHECKS, _SO_FAR = range(Code.FIRST_OWN, Code.FIRST_OWN + 3)


class PythonService(Service, Session):
    name = "python"

    def connect(self, connection: socket.socket) -> Session:
        return self

    def answer(self, request: Request) -> Reply:
        if request.code == _CHECKS:
            return Reply(values=(self.run.ledger.checks(*json.loads(request.data)), 0))
        if request.code == _SO_FAR:
            edits, standings = self.run.ledger.so_far(list(map(decode_finding, json.loads(request.data))))
            return Reply(data=json.dumps([list(map(asdict, edits)), standings]).encode())
        names, finished, approximate, findings, advice, needed, lacks_source, tried, refuted = json.loads(request.data)
        findings, advice = (list(map(decode_finding, each)) for each in (findings, advice))
        report, ledger = Report(findings=findings, approximate=approximate, advice=advice), self.run.ledger
        report.lacks_source, report.refuted = lacks_source, set(refuted)
        report.tried_with = [Edit(**each) for each in tried]
        report.needed = {(Path(file), line) for file, line in needed}
        counting = ledger.add_launch(request.call, names, report, finished) if names else ledger.add(findings)
        return Reply(data=json.dumps(list(map(encode_finding, counting))).encode())


def is_checked(names: Sequence[str]) -> bool:
    """False for kernels that the run's `--only` leaves out."""
    if os.environ.get(protocol.FOLDER_VARIABLE) and (connection := protocol.connect(PythonService.name)):
        with connection, contextlib.suppress(ConnectionError):
            return bool(
                protocol.ask(connection, _CHECKS, HostCall("launch"), data=json.dumps(names).encode()).values[0]
            )
    return True


def run_so_far(findings: list[Finding]) -> RunSoFar:
    if os.environ.get(protocol.FOLDER_VARIABLE) and (connection := protocol.connect(PythonService.name)):
        with connection, contextlib.suppress(ConnectionError):
            data = json.dumps(list(map(encode_finding, findings))).encode()
            edits, standings = json.loads(protocol.ask(connection, _SO_FAR, HostCall("launch"), data=data).data)
            return RunSoFar([Edit(**each) for each in edits], list(map(Standing, standings)))
    return RunSoFar([], [Standing.NEW] * len(findings))


def conclude(report: Report, check: Check, names: Sequence[str] = (), *, finished: bool = True) -> Report:
    """The last step of every launch, whose kernels have these names. With none, the findings are about the host."""
    for line in report.printed:
        print(printable(line))
    if os.environ.get(protocol.FOLDER_VARIABLE) and (connection := protocol.connect(PythonService.name)):
        findings = [encode_finding(with_waiver(finding)) for finding in report.findings]
        advice, needed = list(map(encode_finding, report.advice)), [(str(file), line) for file, line in report.needed]
        # A process that only inherited the variable, and is no part of the run, is turned away.
        with connection, contextlib.suppress(ConnectionError):
            proof = report.lacks_source, list(map(asdict, report.tried_with)), list(report.refuted)
            data = json.dumps([names, finished, report.approximate, findings, advice, needed, *proof]).encode()
            reply = protocol.ask(connection, _CONCLUDE, HostCall.here("launch"), data=data)
            report.findings = list(map(decode_finding, json.loads(reply.data)))
    return checked(report, check)
