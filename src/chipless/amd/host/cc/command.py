"""Reads hipcc's command line. A flag that is not named here goes to clang."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from chipless.amd.chips import CHIPS, GFX942, Chip
from chipless.amd.host.hip.toolkit import TARGET_VARIABLE
from chipless.report.errors import InputError, choice
from chipless.toolchain.command_lines import expanded

_LANGUAGES = {"hip": "hip", "cu": "hip", "c++": "c++", "c": "c", "none": None}
_SUFFIXES = dict.fromkeys((".hip", ".cu", ".cpp", ".cc", ".cxx", ".c++", ".C"), "hip") | {".c": "c"}
_JOINED_OR_APART = re.compile(r"(-include|-isystem|-iquote|-idirafter|-MF|-MT|-MQ|-[IDULlx]|-o(?!penmp))(.*)")
_APART = ("-mllvm", "-Xclang", "-Xarch_host", "-Xarch_device", "-Xlinker", "-z", "--offload-arch", "--rocm-path")
_FOR_LINKER = re.compile(r"-(shared|rdynamic|pie|no-pie|s|static-lib\S+|Wl,.*|fuse-ld=.*)")
_IGNORED = re.compile(r"--?save-temps.*|--(no-)?offload-compress|--?parallel-jobs=.*|-flto.*|--hip-path=.*")
"""These change only how the output is made or packed."""


class Goal(Enum):
    PROGRAM = auto()
    OBJECT = auto()
    CODE_OBJECT = auto()
    STATIC_LIBRARY = auto()
    TEXT = auto()
    """Preprocessed source, dependencies or assembly."""
    VERSION = auto()


class SourceFile(NamedTuple):
    path: Path
    language: str


@dataclass
class Command:
    goal: Goal = Goal.PROGRAM
    output: Path | None = None
    compiler: list[str] = field(default_factory=list)
    """For host code and device code alike."""
    host: list[str] = field(default_factory=list)
    linker: list[str | SourceFile] = field(default_factory=list)
    """Sources, objects, libraries and flags, in their order."""
    standard: list[str] = field(default_factory=list)
    level: str = "-O3"
    """hipcc's default."""
    architectures: list[str] = field(default_factory=list)
    is_relocatable: bool = False
    only: str | None = None
    """"host" or "device"."""
    has_openmp: bool = False
    rocm: str | None = None

    @property
    def sources(self) -> list[SourceFile]:
        return [each for each in self.linker if isinstance(each, SourceFile)]

    @property
    def chips(self) -> list[Chip]:
        """Other processors are left out, since a Makefile often names all that it supports."""
        usual = [name for name in os.environ.get(TARGET_VARIABLE, "").split(",") if name] or [GFX942.name]
        named = [name for each in self.architectures or usual for name in (usual if each == "native" else [each])]
        if not (chips := [chip for chip in CHIPS.values() if any(re.match(rf"{chip.name}\b", n) for n in named)]):
            raise InputError(f"cannot build for {', '.join(named)}. chipless models {' and '.join(CHIPS)}")
        return chips


def parse(arguments: Iterable[str]) -> Command:
    command, language = Command(), None
    words = expanded(arguments)
    for word in words:
        if word in _APART or (match := _JOINED_OR_APART.fullmatch(word)):
            flag, value = (word, "") if word in _APART or not match else match.groups()
            if not (value := value or next(words, "")):
                raise InputError(f"{flag} needs a value")
            if flag == "-x":
                language = choice("the language after -x", value, _LANGUAGES)
            else:
                _take_pair(command, flag, value)
        elif word.startswith("-"):
            _take_flag(command, word)
        else:
            _take_file(command, Path(word), language)
    _check(command)
    return command


def _take_pair(command: Command, flag: str, value: str) -> None:
    match flag:
        case "-o":
            command.output = Path(value)
        case "-MF" | "-MT" | "-MQ":
            command.host += [flag, value]
        case "-L" | "-l":
            command.linker += [flag + value] * (flag + value not in ("-lamdhip64", "-lhiprtc"))
        case "-Xlinker" | "-z":
            command.linker += [flag, value]
        case "--offload-arch" | "--rocm-path":
            _take_flag(command, f"{flag}={value}")
        case _:
            command.compiler += [flag, value]


def _take_flag(command: Command, word: str) -> None:
    flag, _, value = word.partition("=")
    match flag:
        case "-c":
            command.goal = Goal.OBJECT if command.goal is Goal.PROGRAM else command.goal
        case "--genco":
            command.goal = Goal.CODE_OBJECT
        case "--emit-static-lib":
            command.goal = Goal.STATIC_LIBRARY
        case "--version":
            command.goal = Goal.VERSION
        case "-E" | "-M" | "-MM" | "-S" | "-fsyntax-only":
            command.goal = Goal.TEXT
            command.compiler.append(word)
        case "-std" | "--std":
            command.standard = [word]
        case "--offload-arch" | "--amdgpu-target" | "--cuda-gpu-arch":
            command.architectures += value.split(",")
        case "--rocm-path":
            command.rocm = value
        case "-fgpu-rdc" | "--hip-link" | "-fno-gpu-rdc":
            command.is_relocatable = flag == "-fgpu-rdc" or (flag == "--hip-link" and command.is_relocatable)
        case "--cuda-host-only" | "--offload-host-only" | "--cuda-device-only" | "--offload-device-only":
            command.only = flag.split("-")[3]
        case "-fopenmp":
            command.has_openmp = True
        case "-MD" | "-MMD" | "-MP" | "-ffast-math" | "-march" | "-mtune" | "-mcmodel":
            command.host.append(word)
        case "-pthread":
            command.compiler.append(word)
            command.linker.append(word)
        case "-static" | "-mwavefrontsize64" | "-mprintf-kind" if word != "-mprintf-kind=hostcall":
            raise InputError(f"the flag {word} is not modelled")
        case _ if re.fullmatch(r"-O(\d|s|z|g|fast)?", word):
            command.level = word
        case _ if _FOR_LINKER.fullmatch(word):
            command.linker.append(word)
        case _ if not _IGNORED.fullmatch(word):
            command.compiler.append(word)


def _take_file(command: Command, path: Path, language: str | None) -> None:
    if not path.is_file():
        raise InputError(f"there is no file at {str(path)!r}")
    if path.suffix in (".o", ".a") or ".so" in path.suffixes or not (language or path.suffix in _SUFFIXES):
        command.linker.append(str(path))
    else:
        command.linker.append(SourceFile(path, language or _SUFFIXES[path.suffix]))


def _check(command: Command) -> None:
    sources, is_linked = command.sources, command.goal in (Goal.PROGRAM, Goal.STATIC_LIBRARY)
    files = [Path(each) for each in command.linker if isinstance(each, str) and not each.startswith("-")]
    if command.only == "device" and command.goal is not Goal.TEXT:
        command.goal, is_linked = Goal.CODE_OBJECT, False
    if not (sources or (files and is_linked) or command.goal is Goal.VERSION):
        raise InputError("no input files. Try: chipless amd cc main.hip -o program")
    if command.output and not is_linked and len(sources) > 1:
        raise InputError("-o takes one source file, unless they are linked")
    if command.output and command.output.resolve() in (path.resolve() for path in (*files, *(s.path for s in sources))):
        raise InputError(f"cannot write {command.output}: that would replace an input")
