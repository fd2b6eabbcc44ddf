"""Finds the tasks in a capture dump, a word list, a C array, raw binary or a .rknn file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from chipless.report import InputError
from chipless.rknpu import capture, commands
from chipless.rknpu.chip import ATOM
from chipless.rknpu.registers import WORD
from chipless.rknpu.task import Origin, Task, from_commands, moved

LARGEST_MODEL = 1 << 30
LARGEST_STREAM = 64 << 20
_MODEL = b"RKNN"
_VENDOR_ALIGNMENT = 64
_RUN_ON = 8
"""A dump prints a few commands past a task's end."""

_COMMENT = re.compile(r"/\*.*?\*/|(?://|#)[^\n]*", re.DOTALL)
_ARRAY = re.compile(r"=\s*\{([^{}]*)(\}?)|\A\s*\{([^{}]*)(\}?)")
_ROW = re.compile(r"\s*(?:\[\s*\w+\s*\]:?|\w+:)(?=\s+\S)")
_HEX = re.compile(r"(?:0x)?([0-9a-f]{1,16})u?l{0,2}", re.IGNORECASE)
_HEADING = re.compile(r"(?im)^[ \t]*task\[\d+\]:")
_DUMPED_ROW = re.compile(r"\s*\[\s*\d+\s*\]")
_SETTING = re.compile(r"(\w+)=((?:0x)?[0-9a-f]+)\b", re.IGNORECASE)


@dataclass
class _Words:
    """Numbers from a text, each with its line."""

    file: str
    numbers: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add(self, text: str, line: int, *, in_c: bool = False) -> None:
        for token in re.findall(r"[^\s,;]+", text):
            match = _HEX.fullmatch(token)
            if not match or (in_c and int(match[1], 16) and not token.lower().startswith("0x")):
                raise InputError(f"{self.file}:{line}: {token[:40]!r} is not a hexadecimal word of 32 or 64 bits")
            self.numbers.append(int(match[1], 16))
            self.lines.append(line)

    def commands(self) -> tuple[list[int], list[int]]:
        return paired(self.numbers, self.file), self.lines if _wide(self.numbers) else self.lines[::2]


def read(path: Path) -> list[Task]:
    data = _contents(path)
    if data.startswith(_MODEL):
        return _model(data, str(path))
    if b"\0" in data:  # Every enable command has a zero byte, and no text has one.
        return _binary(data, str(path))
    text = "\n".join(data.decode("utf-8-sig", "replace").splitlines())
    return (_dump if _HEADING.search(text) or capture.HEADER.search(text) else _listing)(text, str(path))


def _contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(len(_MODEL))
            limit = LARGEST_MODEL if data == _MODEL else LARGEST_STREAM
            # A pipe has no size, so the read is bounded too.
            if path.stat().st_size <= limit and len(data := data + file.read(limit)) <= limit:
                return data
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    raise InputError(f"{path} is over the limit of {limit >> 20} MB")


def paired(numbers: Sequence[int], file: str) -> list[int]:
    """Commands, from commands or from their 32-bit halves."""
    if _wide(numbers):
        return list(numbers)
    if len(numbers) % 2:
        raise InputError(f"{file} has an odd number of 32-bit words ({len(numbers)}): a command is two, low half first")
    return [low | high << 32 for low, high in zip(numbers[::2], numbers[1::2], strict=True)]


def split(words: Sequence[int], file: str, lines: Sequence[int] = (), address: int | None = None) -> list[Task]:
    """The tasks of a run of commands that starts at `address`."""
    tasks, start = [], 0
    for end in (index + 1 for index, word in enumerate(words) if commands.is_enable(word)):
        # Padding comes before a task, but a task with no writes starts with its own empty link.
        while not words[start] and end - start > commands.TAIL:
            start += 1
        origin = Origin((address or 0) + start * commands.BYTES, file=file if lines else None)
        tasks.append(_task(words[start:end], lines[start:end], origin))
        start = end
    left = sum(map(bool, words[start:]))
    if not tasks and not any(word >> 48 == commands.target_of(word & 0xFFFF) for word in words):
        raise InputError(f"{file} holds no RK3588 NPU commands. It must be UTF-8 text, or little-endian binary")
    if left and (not tasks or not tasks[-1].next_address or left > _RUN_ON):
        raise InputError(_truncated(file, len(tasks)))
    return tasks if address is not None else _placed(tasks)


def _task(words: Sequence[int], lines: Sequence[int], origin: Origin) -> Task:
    by_register = {word & 0xFFFF: line for word, line in zip(words, lines, strict=False)}
    return from_commands(words, Origin(origin.address, False, origin.file, by_register, origin.ends_submit))


def _truncated(file: str, number: int) -> str:
    return f"{file} is truncated: task {number} ends before its enable command (target {commands.ENABLE:#06x})"


def _wide(numbers: Iterable[int]) -> bool:
    return max(numbers, default=0) > WORD


def _placed(tasks: list[Task]) -> list[Task]:
    """Give addresses to tasks that have only offsets. Most links lead to the next task, which tells the base."""
    offsets = [task.address or 0 for task in tasks]
    bases = Counter(task.next_address - at for task, at in zip(tasks, offsets[1:], strict=False) if task.next_address)
    base = next((base for base, _ in bases.most_common(1) if base >= 0 and not base % ATOM), None)
    # If all links but one agree, and padding cannot explain that one, the addresses are sure and that link is wrong.
    others = list((bases - Counter({base or 0: len(tasks)})).elements())
    sure = base is not None and bases[base] > 1 and len(others) == 1 and not 0 < others[0] - base < _VENDOR_ALIGNMENT
    return [
        moved(task, None if base is None else base + offset, guessed=not sure)
        for task, offset in zip(tasks, offsets, strict=True)
    ]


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
    tasks, first = [], None
    for end in (wait + 2 for wait in waits.tolist() if commands.is_enable(int(words[wait + 1]))):
        start = max(end - commands.TAIL, 0)
        while start and (word := int(words[start - 1])) >> 48 == commands.target_of(word & 0xFFFF):
            start -= 1
        if end - start <= commands.TAIL:
            continue  # The compiler leaves stray tails in its padding.
        first = start if first is None else first
        tasks.append(from_commands(words[start:end].tolist(), Origin((start - first) * commands.BYTES)))
    if not tasks:
        raise InputError(f"{file} holds no RK3588 NPU task: it is for another chip, or all of it runs on the CPU")
    return tasks


def _listing(text: str, file: str) -> list[Task]:
    text = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    words, line, position = _Words(file), 1, 0
    arrays = list(_ARRAY.finditer(text))
    for array in arrays:
        group = 1 if array[1] is not None else 3
        if not array[group + 1]:
            raise InputError(f"{file} is truncated, or nests its braces: an array has no closing brace")
        line, position = line + text.count("\n", position, array.start(group)), array.start(group)
        for number, row in enumerate(array[group].split("\n"), line):
            words.add(row, number, in_c=True)
    for number, row in enumerate([] if arrays else text.split("\n"), 1):
        index = _ROW.match(row)
        words.add(row[index.end() if index else 0 :].strip().strip("[]"), number)
    numbers, lines = words.commands()
    return split(numbers, file, lines)


def _dump(text: str, file: str) -> list[Task]:
    promised = capture.promised_tasks(text, file)
    sections = _sections(text, file)
    tasks = []
    for number, (settings, words) in enumerate(sections):
        if len(words.numbers) % 2 and not _wide(words.numbers):
            raise InputError(f"{file}:{words.lines[-1]}: task {number} is truncated, or lacks half of a command")
        numbers, lines = words.commands()
        end = next((index + 1 for index, word in enumerate(numbers) if commands.is_enable(word)), None)
        if end is None:
            raise InputError(_truncated(file, number))
        last = number + 1 == len(sections) or "first" in sections[number + 1][0]
        address = int(settings["regcmd_addr"], 16) & WORD if "regcmd_addr" in settings else None
        tasks.append(_task(numbers[:end], lines, Origin(address, file=file, ends_submit=last)))
    if not tasks or len(tasks) < promised:
        raise InputError(f"{file} is truncated: it has {len(tasks)} of its {promised} tasks")
    return tasks


def _sections(text: str, file: str) -> list[tuple[dict[str, str], _Words]]:
    """Each task's heading and words. A dump also has log lines, and rows of other memory under `--- title ---`."""
    sections: list[tuple[dict[str, str], _Words]] = []
    inside = False
    for number, row in enumerate(text.split("\n"), 1):
        row = _COMMENT.sub("", row).lower()
        if _HEADING.match(row):
            settings = dict(_SETTING.findall(row)) | ({"first": ""} if "task[0]" in row else {})
            sections.append((settings, _Words(file)))
            inside = True
        elif row.lstrip().startswith("---"):
            inside = inside and "regcmd" in row
        elif inside and (index := _DUMPED_ROW.match(row)):
            sections[-1][1].add(row[index.end() :], number)
    return sections
