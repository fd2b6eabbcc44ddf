"""Builds code objects from HIP or assembly, with no ROCm."""

import platform
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from chipless.amd.binary import array_bounds, pointers
from chipless.amd.chips import CHIPS, GFX942, Chip
from chipless.report.errors import CompileError, InputError, choice
from chipless.toolchain import cache, compiler, sources
from chipless.toolchain.overlays import overlaid
from chipless.toolchain.recipes import Folders, PathLike, Source

INCLUDE = Path(__file__).parents[1] / "include"
HOST_TARGET = ("-target", f"{platform.machine()}-linux-gnu")
TO_IR = ("-g", "-S", "-emit-llvm", "-o", "-")
NO_SINKING = ("-mllvm", "-disable-machine-sink")
"""LLVM 22 would move a load past a barrier or a fence, into a branch that uses it (its issue 181708)."""
BACK_END = ("-mllvm", "-amdgpu-dpp-combine=false", *NO_SINKING)
"""LLVM 22 would also move the wrong source of a reversed instruction."""

_LANGUAGES = {".hip": "hip", ".cpp": "hip", ".cu": "hip", ".cc": "hip", ".cxx": "hip", ".s": "asm", ".S": "asm"}
_CODE, _LIBRARY = "code.hsaco", "library.bc"
_PRINTING = Path(__file__).with_name("printing.hip")
_BUILDERS = {_PRINTING, Path(array_bounds.__file__), Path(pointers.__file__)}
_ASSEMBLER_INCLUDE = re.compile(r'^\s*\.(?:include|incbin)\s+"([^"\n\0]+)"', re.MULTILINE)
_BFLOAT16_FEATURES = {"bf16-pk-insts": r"v_pk_\w+_bf16", "fma-mix-bf16-insts": r"v_fma_mix\w+_bf16"}
"""gfx1250's instructions whose inline constants LLVM 22 gets wrong. Only a source that names one may use them."""
_STANDARD_LIBRARY = {
    "__GLIBC_MINOR__": 31,
    "_LIBCPP_ABI_VERSION": 1,
    "_LIBCPP_ABI_NAMESPACE": "__1",
    "_LIBCPP_HARDENING_MODE": "_LIBCPP_HARDENING_MODE_NONE",
    "_LIBCPP_ASSERTION_SEMANTIC_DEFAULT": "_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
    "_LIBCPP_HAS_MUSL_LIBC": 0,
    "_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS": 0,
    "_LIBCPP_PSTL_BACKEND_SERIAL": 1,
    **{
        f"_LIBCPP_HAS_{feature}": 1
        for feature in ("THREADS", "MONOTONIC_CLOCK", "FILESYSTEM", "RANDOM_DEVICE", "LOCALIZATION", "WIDE_CHARACTERS")
    },
}
"""How zig configures its libc++ headers. `zig c++` would do it, but that driver cannot compile HIP."""


def code_object(
    source: PathLike,
    chip: str,
    *,
    defines: Mapping[str, object] | None = None,
    include: Folders = (),
    opt: int | str = 2,
) -> Path:
    """The cached file that holds the device code of a HIP or assembly file. Host code is checked but not built."""
    target, level, checked = (
        choice("chip", chip, CHIPS),
        _level(opt),
        overlaid(Source.checked(source, include, defines)),
    )
    if checked.path.suffix not in _LANGUAGES:
        raise InputError(f"cannot build {checked.path.name}: its name must end in one of {', '.join(_LANGUAGES)}")
    # The assembler looks for its own includes in the current folder first.
    here = Path.cwd() if _LANGUAGES[checked.path.suffix] == "asm" else None
    recipe = ("amd", checked, target.name, level, INCLUDE, here, cache.digest(checked.path), cache.digest(__file__))
    return cache.cached(recipe, lambda folder: _build_into(folder, checked, target, level)) / _CODE


def assemble(text: str, chip: Chip) -> bytes:
    """A linked code object from assembly text. Nothing is cached."""
    with tempfile.TemporaryDirectory(prefix="chipless-") as folder:
        unlinked = Path(folder, "code.o")
        compiler.run([*clang_for(chip), "-x", "assembler", "-c", "-", "-o", str(unlinked)], text)
        return _link(unlinked).read_bytes()


def device_pass(chip: Chip) -> list[str]:
    """The compiler for the device code of a HIP source. With `TO_IR`, it prints what `code_from_ir` takes."""
    only_device = ("--cuda-device-only", f"--offload-arch={chip.name}", "--no-gpu-bundle-output")
    return ["clang", *HOST_TARGET, "-x", "hip", "-nogpuinc", *only_device]


def wave_size_macros(chip: Chip) -> list[str]:
    """LLVM 22 has dropped these, and ROCm 6's headers and many programs need them."""
    return [f"-D__AMDGCN_WAVEFRONT_SIZE{end}={chip.lanes}" for end in ("", "__")]


def own_library(chip: Chip) -> list[str]:
    """The flags that link our device library in place of ROCm's."""

    def build(folder: Path) -> list[Path]:
        flags = ["-nogpulib", "-nostdinc", "-O2", "-fgpu-rdc", "-fuse-cuid=none", "-emit-llvm", "-c"]
        compiler.run([*device_pass(chip), *flags, str(_PRINTING), "-o", str(folder / _LIBRARY)])
        return [_PRINTING, Path(__file__)]

    library = cache.cached(("amd library", _PRINTING, chip.name), build) / _LIBRARY
    return ["-nogpulib", "-Xclang=-mlink-builtin-bitcode", f"-Xclang={library}"]


def code_from_ir(ir: str, chip: Chip, level: int) -> bytes:
    """A linked code object from optimised LLVM IR."""
    unnamed = "".join(f",-{feature}" for feature, names in _BFLOAT16_FEATURES.items() if not re.search(names, ir))
    text = _assembly(re.sub(r'("target-features"="[^"]+)"', rf'\1{unnamed}"', ir), chip, level)
    text = re.sub(r'(?m)^(\t\.amdhsa_kernel )([^"\n]+)$', r'\1"\2"', text)  # LLVM forgets to quote a name like größe.
    return assemble(_with_write_backs_awaited(text) if chip is GFX942 else text, chip)


def _assembly(ir: str, chip: Chip, level: int) -> str:
    inline = [*clang_for(chip), "-O0", "-w", "-x", "ir", "-S", "-emit-llvm", "-", "-o", "-"]
    ir = pointers.with_arrays_inlined(ir, lambda marked: compiler.run(inline, marked))
    flags = [f"-O{level}", "-w", "-Xclang=-disable-llvm-passes", *BACK_END]
    flags += ["-mllvm", "-amdgpu-hard-clause-length-limit=1"]  # All of a clause would get its first access's line.
    command = [*clang_for(chip), *flags, "-x", "ir", "-S", "-", "-o", "-"]
    return array_bounds.assembly(ir, lambda tagged, more: compiler.run([*command, *more], tagged))


def _link(unlinked: Path) -> Path:
    """Turn an object file into a code object beside it."""
    linked = unlinked.with_name(_CODE)
    compiler.run(["ld.lld", "-shared", "--no-undefined", "--threads=1", str(unlinked), "-o", str(linked)])
    return linked


def _level(opt: object) -> int:
    if not isinstance(opt, int | str) or not (match := re.fullmatch("(?:-?O)?([0-3])", str(opt))):
        raise InputError(f'opt must be 0, 1, 2 or 3, or a flag such as "-O2", not {opt!r}')
    return int(match[1])


def _build_into(folder: Path, source: Source, chip: Chip, level: int) -> set[Path | str]:
    is_hip = _LANGUAGES[source.path.suffix] == "hip"
    search = (INCLUDE, *source.include) if is_hip else (source.path.parent, *source.include)
    command = _hip_compiler(chip, level) if is_hip else [*clang_for(chip), "-x", "assembler-with-cpp"]
    command += [*(f"-I{path}" for path in search), *(f"-D{name}={value}" for name, value in source.defines)]
    command += ["-w", "-ferror-limit=5", *source.overlay_flags, str(source.path)]
    try:
        text = compiler.run([*command, "-E", "-o", "-"])
        if is_hip:
            ir = compiler.run([*command, "-fdebug-compilation-dir=/", *TO_IR])
            (folder / _CODE).write_bytes(code_from_ir(ir, chip, level))
        else:
            # Assembly that has a line table of its own keeps it.
            lines = [] if re.search(r"(?m)^\s*\.loc\s", text) else ["-g", "-fdebug-compilation-dir=/"]
            compiler.run([*command, *lines, "-c", "-o", str(unlinked := folder / "code.o")])
            _link(unlinked)
            unlinked.unlink()
    except CompileError as error:
        raise CompileError(f"cannot build {source.path.name} for {chip.name}:\n{error}") from None
    return sources.inputs(text, search) | (_BUILDERS if is_hip else _assembler_inputs(text, search))


def _with_write_backs_awaited(assembly: str) -> str:
    """LLVM 22 drops a release's wait where nothing else is in flight (its pull request 178316 mends that)."""
    inline, harmless = r";;#ASMSTART(?s:.*?);;#ASMEND", r"(?:\s*(?:[.;]|v_|s_(?!\w*(?:branch|pc_b64|barrier))).*\n)*?"
    pattern = rf"{inline}|(\tbuffer_wbl2.*\n)(?!{harmless}\s*s_waitcnt vmcnt\(0\))"
    return re.sub(pattern, lambda found: found[0] + "\ts_waitcnt vmcnt(0)\n" * bool(found[1]), assembly)


def _assembler_inputs(text: str, search: tuple[Path, ...]) -> set[Path]:
    """The files that .include and .incbin may read, which the preprocessor does not see."""
    found: set[Path] = set()
    pending = [text]
    while pending:
        names = _ASSEMBLER_INCLUDE.findall(pending.pop())
        new = {folder / name for name in names for folder in (Path.cwd(), *search)} - found
        new = {path.resolve() for path in new} - found
        found |= new
        pending += [path.read_text(encoding="latin-1") for path in new if path.is_file()]
    return found


def clang_for(chip: Chip) -> list[str]:
    return ["clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={chip.name}", "-nogpulib"]


def _hip_compiler(chip: Chip, level: int) -> list[str]:
    return [
        *(*device_pass(chip), *own_library(chip), *wave_size_macros(chip)),
        *("-std=gnu++17", f"-O{level}", "-fuse-cuid=none"),
        *("-nostdinc", *(f"-isystem{folder}" for folder in compiler.standard_folders())),
        *(f"-D{name}={value}" for name, value in _STANDARD_LIBRARY.items()),
        *("-DCHIPLESS_KERNELS_ONLY", "-include", str(INCLUDE / "hip" / "hip_runtime.h")),
    ]
