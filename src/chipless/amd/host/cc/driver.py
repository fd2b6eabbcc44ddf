"""Carries out a command line. As with hipcc, host code uses the system's C++ library and linker."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from chipless.amd.binary import build, bundles
from chipless.amd.chips import Chip
from chipless.amd.host.cc import relocatable, rocm
from chipless.amd.host.cc.command import Command, Goal, SourceFile
from chipless.amd.host.hip import recipes, toolkit
from chipless.report.errors import CompileError, Error, InputError
from chipless.report.files import write_whole
from chipless.toolchain import compiler

_PRELUDE = build.INCLUDE / "hip" / "parts" / "prelude.h"
_OPENMP = Path(__file__).with_name("openmp")
# A finding names the line of a host call from its return address.
_FOR_HOST_LINES = ("-gline-tables-only", "-fno-optimize-sibling-calls")
_LEVELS = {"-O0": 0, "-O": 1, "-O1": 1, "-Og": 1, "-O2": 2, "-Os": 2, "-Oz": 2}


def carry_out(command: Command) -> None:
    if not shutil.which("g++"):
        raise Error("amd cc needs the system's C++ library and linker, as hipcc does. Install g++")
    try:
        with tempfile.TemporaryDirectory(prefix="chipless-") as folder:
            _Driver(command, Path(folder)).run()
    except OSError as error:
        raise InputError(f"cannot build: {error}") from None


def device_code(command: Command, scratch: Path) -> tuple[bytes, str]:
    """The code object of the one source for the first chip, and the IR that it was made from."""
    return _Driver(command, scratch).device_code(command.sources[0], command.chips[0])


class _Driver:
    def __init__(self, command: Command, scratch: Path) -> None:
        self._command, self._scratch, self._chips = command, scratch, command.chips
        self._rocm, self._level = rocm.find(command.rocm, self._chips), _LEVELS.get(command.level, 3)

    def run(self) -> None:
        command = self._command
        if command.goal is Goal.VERSION:
            version = re.findall(r"_M\w+ (\d+)", (build.INCLUDE / "hip" / "hip_version.h").read_text())[:2]
            print(
                f"HIP version: {'.'.join(version)}.0-chipless\n{compiler.run(['clang', '--version']).splitlines()[0]}"
            )
            print(f"Headers and device libraries: {self._rocm.home if self._rocm else 'chipless'}")
        elif command.goal in (Goal.PROGRAM, Goal.STATIC_LIBRARY):
            self._link([each if isinstance(each, str) else self._object(each) for each in command.linker])
        for source in command.sources if command.goal in (Goal.OBJECT, Goal.CODE_OBJECT, Goal.TEXT) else ():
            self._compile(source, command.output)

    def _compile(self, source: SourceFile, output: Path | None) -> None:
        if self._command.goal is Goal.TEXT:
            on_device = self._command.only == "device"
            words = self._device_pass(source, self._chips[0]) if on_device else self._host_pass(source)
            _run([*words, *(["-o", str(output)] if output else [])], f"compile {source.path}")
        elif self._command.goal is Goal.CODE_OBJECT:
            write_whole(output or Path(f"{source.path.stem}.co"), self._fat_binary(source))
        else:
            self._compile_object(source, output or Path(f"{source.path.stem}.o"))

    def _object(self, source: SourceFile) -> str:
        output = Path(tempfile.mkdtemp(dir=self._scratch), f"{source.path.stem}.o")
        self._compile_object(source, output)
        return str(output)

    def _compile_object(self, source: SourceFile, output: Path) -> None:
        words = [*self._host_pass(source), "-c", "-o", str(output)]
        if source.language == "hip" and self._command.only != "host":
            (fat_binary := self._scratch / "device.hipfb").write_bytes(self._fat_binary(source))
            if self._command.is_relocatable:
                words += [f"-Xclang=-fembed-offload-object={fat_binary}"]
            else:
                words += ["-Xclang=-fcuda-include-gpubinary", f"-Xclang={fat_binary}"]
        _run(words, f"compile {source.path}")

    def _fat_binary(self, source: SourceFile) -> bytes:
        return bundles.fat_binary({chip.name: self.device_code(source, chip)[0] for chip in self._chips})

    def device_code(self, source: SourceFile, chip: Chip) -> tuple[bytes, str]:
        """Code that is relocatable stays bitcode, and has no IR as text."""
        words = [*self._device_pass(source, chip), "-w"]
        try:
            if self._command.is_relocatable:
                bitcode = compiler.run([*words, *recipes.TO_BITCODE]).encode("latin-1")
                recipes.remember(bitcode, words, chip, self._level)
                return bitcode, ""
            ir = compiler.run([*words, *build.TO_IR])
            recipes.remember(code := build.code_from_ir(ir, chip, self._level), words, chip, self._level)
            return code, ir
        except CompileError as error:
            raise CompileError(f"cannot compile {source.path} for {chip.name}:\n{error}") from None

    def _device_pass(self, source: SourceFile, chip: Chip) -> list[str]:
        libraries = self._rocm.library_flags if self._rocm else build.own_library(chip)
        flags = [*libraries, f"-O{self._level}", *build.wave_size_macros(chip), *self._shared_flags(source)]
        return [*build.device_pass(chip), *flags, str(source.path)]

    def _host_pass(self, source: SourceFile) -> list[str]:
        words = ["clang", *build.HOST_TARGET, "-x", source.language, "-fPIC", *_FOR_HOST_LINES, self._command.level]
        if source.language == "hip":
            chip = self._chips[0]
            words += ["--cuda-host-only", f"--offload-arch={chip.name}", "-nogpuinc", "-nogpulib"]
            words += [f"-DCHIPLESS_HOST_LANES={chip.lanes}", *build.wave_size_macros(chip)]
        return [*words, *self._shared_flags(source), *self._command.host, str(source.path)]

    def _shared_flags(self, source: SourceFile) -> list[str]:
        command, words = self._command, ["-D__HIP_PLATFORM_AMD__=1", "-Wno-unused-command-line-argument"]
        if command.has_openmp:
            words += [f"-I{_OPENMP}", "-Wno-source-uses-openmp"]
        if self._rocm:
            words += self._rocm.header_flags if source.language == "hip" else [f"-isystem{self._rocm.home / 'include'}"]
        else:
            words += [f"-I{build.INCLUDE}", "--system-header-prefix=hip/"]
            words += ["-include", str(_PRELUDE)] * (source.language == "hip")
        if source.language == "hip":
            # Both passes add this to the names of a unit's static kernels and variables.
            unit = hashlib.sha256(os.fsencode(repr((source.path.resolve(), command.compiler)))).hexdigest()[:16]
            words += [f"-cuid={unit}", *["-fgpu-rdc"] * command.is_relocatable]
        words += [f"-resource-dir={compiler.home() / 'lib'}", *command.compiler]
        return words + command.standard * (source.language != "c" or "++" not in "".join(command.standard))

    def _link(self, inputs: list[str]) -> None:
        inputs += relocatable.link(inputs, self._level, self._scratch)
        home, output = toolkit.folder(), self._command.output or Path("a.out")
        if self._command.goal is Goal.STATIC_LIBRARY:
            objects = [each for each in inputs if each.endswith(".o")]
            compiler.run(
                ["ar", "rcs", str(archive := self._scratch / "library.a"), *objects, str(home / toolkit.HALVES)]
            )
            write_whole(output, archive.read_bytes())
            return
        runtime = [
            str(home / toolkit.HALVES),
            str(home / toolkit.LIBRARY),
            f"-Wl,-rpath,{(home / toolkit.LIBRARY).parent}",
        ]
        runtime += ["-Wl,--as-needed", "-lgomp"] * self._command.has_openmp  # For objects from g++.
        _run(["clang", "--driver-mode=g++", *build.HOST_TARGET, *inputs, *runtime, "-o", str(output)], "link")


def _run(words: list[str], what: str) -> None:
    """The compiler prints its own warnings and errors."""
    if subprocess.run([compiler.home() / "zig", *words], check=False).returncode:
        raise CompileError(f"cannot {what}")
