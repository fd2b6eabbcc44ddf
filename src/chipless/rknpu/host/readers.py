"""Finds the tasks in a capture dump, a word list, a C array, raw binary or a .rknn file."""

import contextlib
import re
from pathlib import Path

import numpy as np

from chipless.report import InputError, files
from chipless.rknpu.chips import Unit
from chipless.rknpu.host import capture, models
from chipless.rknpu.host.words import COMMENT, NUMBERED_ROW, Words, split
from chipless.rknpu.model import commands
from chipless.rknpu.model.registers import REGISTERS
from chipless.rknpu.model.task import Origin, Task, from_commands, with_writes

LARGEST_MODEL = 1 << 30
LARGEST_STREAM = 64 << 20
_ARRAY = re.compile(r"(?:=|\A)\s*\{(?P<body>[^{}]*)(?P<closed>\}?)")
_ROW_LABEL = re.compile(r"\s*(?:\[\s*\w+\s*\]:?|\w+:)(?=\s+\S)")


def read(path: Path) -> list[Task]:
    data, file = files.read_whole(path, LARGEST_MODEL), str(path)
    if data.startswith(models.MAGIC):
        return _model(data, file)
    if len(data) > LARGEST_STREAM:
        raise InputError(f"{file} is no .rknn model, and is over the limit of {LARGEST_STREAM >> 20} MB")
    if not data:
        raise InputError(f"{file} is empty")
    if b"\0" in data:  # Every enable command has a zero byte, and no text has one.
        return _binary(data, file)
    text = "\n".join(data.decode("utf-8-sig", "replace").splitlines())
    if capture.is_dump(text):
        return capture.decode(text, file)
    text = COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    numbers, lines = (_arrays(text, file) if _ARRAY.search(text) else _word_list(text, file)).commands()
    return split(numbers, file, lines)


def _binary(data: bytes, file: str) -> list[Task]:
    words = np.frombuffer(data, "<u8", len(data) // commands.BYTES).tolist()
    if len(data) % commands.BYTES and any(map(commands.is_enable, words)):
        raise InputError(f"{file} is truncated: its {len(data)} bytes are not a whole number of 8-byte commands")
    return split(words, file)


def _model(data: bytes, file: str) -> list[Task]:
    """A .rknn file holds its tasks as aligned words. Their links count from the first task."""
    words = np.frombuffer(data, "<u8", len(data) // commands.BYTES)
    if len(words) < 3 or int(words[2]) > len(data):
        raise InputError(f"{file} is truncated: it is shorter than its header says")
    waits = np.flatnonzero(words[:-1] == commands.WAIT << 48)
    tasks, first, overruns = [], None, {}
    with contextlib.suppress(InputError):
        overruns = models.overruns(data, file)
    for end in (wait + 2 for wait in waits.tolist() if commands.is_enable(int(words[wait + 1]))):
        start = max(end - commands.TAIL, 0)
        while start and commands.written(int(words[start - 1])) is not None:
            start -= 1
        if end - start <= commands.TAIL:
            continue  # The compiler leaves stray tails in its padding.
        first = start if first is None else first
        places = range(start * commands.BYTES, end * commands.BYTES, commands.BYTES) if overruns else ()
        past = tuple(overruns[place] for place in places if place in overruns)
        found = Origin((start - first) * commands.BYTES, layer=past[0].layer if past else None, overruns=past)
        tasks.append(from_commands(words[start:end].tolist(), found))
    with contextlib.suppress(InputError):
        if not tasks and models.parse(data, file).chip == "rk3588":
            tasks = [task for writes in models.bare_tasks(data, file) if (task := _completed(writes))]
    if not tasks:
        raise InputError(f"{file} holds no RK3588 NPU task: it is for another chip, or all of it runs on the CPU")
    return tasks


def _completed(writes: list[tuple[int, int]]) -> Task | None:
    """It enables each unit that it writes to, and links to nothing."""
    units = {REGISTERS[address].unit for address, _ in writes if address in REGISTERS}
    enable = sum(unit.value for name, unit in Unit.__members__.items() if name in units)
    known = [(address, value) for address, value in writes if commands.target_of(address)]
    return with_writes(Task(enable), known) if enable else None


def _arrays(text: str, file: str) -> Words:
    words, line, position = Words(file), 1, 0
    for array in _ARRAY.finditer(text):
        if not array["closed"]:
            raise InputError(f"{file} is truncated, or nests its braces: an array has no closing brace")
        line += text.count("\n", position, array.start("body"))
        position = array.start("body")
        for number, row in enumerate(array["body"].split("\n"), line):
            words.add(row, number, in_c=True)
    return words


def _word_list(text: str, file: str) -> Words:
    words = Words(file)
    for line, row in enumerate(text.split("\n"), 1):
        if label := _ROW_LABEL.match(row):
            numbered = NUMBERED_ROW.match(row)
            words.add(row[label.end() :].strip().strip("[]"), line, label=int(numbered[1]) if numbered else None)
        else:
            words.add(row.strip().strip("[]"), line)
    return words
