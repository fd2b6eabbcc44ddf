"""Carries out a command line: compiles each source, and links the objects with our runtime."""

import shlex
import shutil
import tempfile
from pathlib import Path

from chipless.ascend.host import library, toolkit
from chipless.ascend.host.cc import device_link, system_linker, tiling_library
from chipless.ascend.host.cc.command import Command, SourceFile
from chipless.ascend.host.cc.kernels import compile_kernels
from chipless.ascend.host.front_end import added_headers
from chipless.ascend.host.library import INCLUDE, TOOLKIT
from chipless.report.errors import CompileError, InputError
from chipless.toolchain import cache, compiler
from chipless.toolchain.system_libraries import (
    FIRST_LINK_OF_CPP,
    HOST_FLAGS,
    announce,
    caching_in,
    has_built,
    system_libraries,
)


def build(command: Command) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix="chipless-") as folder:
            _build_in(Path(folder), command)
    except OSError as error:
        raise InputError(f"cannot build: {error}") from None


def _build_in(scratch: Path, command: Command) -> None:
    headers = (command.launch_headers or scratch / "include").absolute()
    headers.mkdir(parents=True, exist_ok=True)
    objects = []
    # Kernels go first, since host code may include their aclrtlaunch_ headers.
    for number, source in enumerate(sorted(command.sources, key=lambda source: source.language != "kernels")):
        (own := scratch / str(number)).mkdir()
        output = Path(source.path.stem + ".o")
        objects.append(command.output or output if command.compile_only else own / output)
        try:
            if source.language == "kernels":
                compile_kernels(command, source.path, objects[-1], own, headers)
            else:
                _compile_host(command, source, objects[-1], own, headers)
        except CompileError as error:
            raise CompileError(f"cannot compile {source.path}:\n{error}") from None
    if not command.compile_only:
        given = list(map(Path.read_bytes, _static_inputs(command)))
        objects += device_link.objects_for([*map(Path.read_bytes, objects), *given], scratch)
        _link_with_tiling(command, objects, beside_gcc=system_linker.is_needed(given))


def _static_inputs(command: Command) -> list[Path]:
    """The objects and archives that the command names, or has the linker look for."""
    folders = [Path(word[2:]) for word in command.linker if word.startswith("-L")]
    named = [Path(word) for word in command.linker if word.endswith((".o", ".a")) and not word.startswith("-")]
    sought = [folder / f"lib{word[2:]}.a" for word in command.linker if word.startswith("-l") for folder in folders]
    return [path for path in (*named, *sought) if path.is_file()]


def _compile_host(command: Command, source: SourceFile, output: Path, scratch: Path, headers: Path) -> None:
    search, forced = [headers, INCLUDE, *command.include, TOOLKIT], []
    if source.language != "c" and (root := library.find(command.include)):
        search = [added_headers(root), *search, *library.search_path(root)]
        forced = ["-include", str(TOOLKIT / "tiling_log.h")]
    flags = [*HOST_FLAGS, *(f"-I{folder}" for folder in search), *forced, *command.preprocessor]
    tool, standard = ("cc", []) if source.language == "c" else ("c++", command.standard)
    flags += [*standard, *command.host, *command.dependencies, "-Wno-nullability-completeness"]
    _zig([tool, *flags, "-c", "-x", source.language, str(source.path), "-o", str(output)], scratch / "zig")


def _link_with_tiling(command: Command, objects: list[Path], *, beside_gcc: bool) -> None:
    root, tiling = library.find(command.include), set[Path]()
    while True:
        try:
            added = [_tiling_object(root, each) for each in sorted(tiling) if root]
            return _link(command, [*objects, *added], beside_gcc=beside_gcc)
        except CompileError as error:
            if not (root and (more := tiling_library.sources_for(root, str(error)) - tiling)):
                raise
            tiling |= more


def _tiling_object(root: Path, source: Path) -> Path:
    def build(folder: Path) -> list[Path]:
        announce(f"building Huawei's {source.name}, once")
        command = Command(include=[root, source.parent], standard=["-std=c++17"], host=["-w", "-O0", "-g0"])
        command.dependencies = ["-MMD", "-MF", str(listing := folder / "read.d")]
        _compile_host(command, SourceFile(source, "c++"), folder / "tiling.o", folder / "scratch", folder)
        shutil.rmtree(folder / "scratch", ignore_errors=True)
        return [Path(word) for word in shlex.split(listing.read_text().replace("\\\n", " "))[1:]]

    return cache.cached(("ascend tiling", source, TOOLKIT), build) / "tiling.o"


def _link(command: Command, objects: list[Path], *, beside_gcc: bool) -> None:
    """zig builds each system library from source on first use, so libc++ is linked only if it is needed."""
    shared = "-shared" in command.linker
    inputs = [*map(str, objects), *command.linker, *([] if shared else [str(_runtime_object(command))])]
    flags = [*HOST_FLAGS, *inputs, "-o", output := str(command.output or "a.out")]
    with system_libraries() as folder:
        if beside_gcc:
            return _link_beside_gcc([*inputs, "-o", output], folder)
        with_cpp = has_built(folder, "libc++.a")
        if not (with_cpp or shared):
            if not has_built(folder, "*.o"):
                announce("first link: building the C start-up code, once. This takes a few seconds")
            try:
                return _zig(["cc", *flags], folder)
            except CompileError as error:
                if "undefined symbol" not in str(error):
                    raise
        if not with_cpp:
            announce(FIRST_LINK_OF_CPP)
        try:
            return _zig(["c++", *flags], folder)
        except CompileError as error:
            raise CompileError(f"cannot link:\n{error}") from None


def _link_beside_gcc(flags: list[str], folder: Path) -> None:
    try:
        return system_linker.link(flags, folder)
    except CompileError as error:
        if has_built(folder, "libc++.a") or "std::__1::" not in str(error):
            raise
    announce(FIRST_LINK_OF_CPP)
    with tempfile.TemporaryDirectory(prefix="chipless-") as scratch:
        (source := Path(scratch, "empty.cpp")).write_text("int main() {}\n")
        _zig(["c++", *HOST_FLAGS, str(source), "-o", str(source.with_suffix(""))], folder)
    return system_linker.link(flags, folder)


def _runtime_object(command: Command) -> Path:
    settings: dict[str, object] = {"chip": command.chip, "strict": command.strict, "timeout": command.timeout}
    flags = [*HOST_FLAGS, "-O1", "-g0", "-fno-exceptions", "-fno-threadsafe-statics", *toolkit.stand_in_flags(settings)]
    flags += ["-include", str(toolkit.HALVES)]  # zig's own library cannot round a double to bfloat16.

    def build(folder: Path) -> list[Path]:
        _zig(["c++", *flags, "-c", str(toolkit.STAND_IN), "-o", str(folder / "runtime.o")], folder / "zig")
        shutil.rmtree(folder / "zig")
        return [toolkit.HALVES, *toolkit.stand_in_sources()]

    return cache.cached(("ascend runtime", toolkit.STAND_IN, flags), build) / "runtime.o"


def _zig(arguments: list[str], folder: Path) -> None:
    compiler.run(arguments, environment=caching_in(folder))
