"""The saved form of a stream: a capture dump like ork-driver's, under a line that gives our version."""

import re
from collections.abc import Sequence

from chipless.report import InputError
from chipless.rknpu import commands
from chipless.rknpu.registers import WORD
from chipless.rknpu.task import Task, origin

VERSION = 1
HEADER = re.compile(r"chipless\s+rknpu\s+capture,\s+version\s+(\d{1,9})(?:,\s+tasks\s+(\d{1,9}))?", re.IGNORECASE)
_PER_ROW = 2


def encode(tasks: Sequence[Task]) -> str:
    rows, number = [f"# chipless rknpu capture, version {VERSION}, tasks {len(tasks)}"], 0
    for task in tasks:
        place = "" if task.address is None or origin(task).guessed else f" regcmd_addr={task.address:#x}"
        amount = max(len(task.words) - commands.TAIL, 0)
        rows.append(f"task[{number}]: enable={task.enable:#x} regcfg_amount={amount}{place}")
        for start in range(0, len(task.words), _PER_ROW):
            halves = (f"{word & WORD:08x} {word >> 32:08x}" for word in task.words[start : start + _PER_ROW])
            rows.append(f"  [{2 * start:03}] {' '.join(halves)}")
        number = 0 if origin(task).ends_submit else number + 1
    return "\n".join(rows) + "\n"


def promised_tasks(text: str, file: str) -> int:
    """How many tasks the header announces. Other people's dumps have no header."""
    if not (header := HEADER.search(text)):
        return 0
    if int(header[1]) != VERSION:
        raise InputError(f"{file} has capture version {header[1]}; this chipless reads {VERSION}")
    return int(header[2] or 0)
