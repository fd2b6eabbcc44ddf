"""Links the device's code of files that were compiled with -dc, whose kernels may call each other's functions."""

from collections.abc import Iterable
from pathlib import Path

from chipless.ascend.host.cc.bundles import Bundle
from chipless.report.errors import CompileError
from chipless.toolchain import compiler, images


def objects_for(inputs: Iterable[bytes], scratch: Path) -> list[Path]:
    """Those that define the bundles which these objects and archives leave undefined."""
    found = (bundle for each in inputs for bundle in Bundle.within(each))
    units = {bundle.manifest["symbol"]: bundle for bundle in found if bundle.manifest.get("symbol")}
    assembly = ""
    for symbol, unit in units.items():
        (folder := scratch / symbol).mkdir()
        bundle = linked(unit, [other for other in units.values() if other is not unit], folder)
        assembly += "".join(f".globl {name}\n.hidden {name}\n" for name in (symbol, f"{symbol}_end"))
        assembly += bundle.as_assembly(folder / "bundle", symbol)
    if not assembly:
        return []
    (source := scratch / "bundles.s").write_text(assembly + '.section .note.GNU-stack,"",@progbits\n', "utf-8")
    compiler.run(["clang", "-c", str(source), "-o", str(source.with_suffix(".o"))])
    return [source.with_suffix(".o")]


def linked(unit: Bundle, others: list[Bundle], scratch: Path) -> Bundle:
    """One file's kernels, assembled with what they call in the others."""
    code = {
        kind: _linked_ir(unit.code[kind], [other.code[kind] for other in others if kind in other.code], scratch)
        for kind, image in unit.manifest["images"].items()
        if image["kernels"]
    }
    generated = [path for each in (unit, *others) for path in each.manifest["generated"]]
    manifest = unit.manifest | {"generated": generated, "linked_with": [each.manifest for each in others]}
    try:
        return Bundle(manifest, code).assembled(scratch)
    except CompileError as error:
        raise CompileError(f"cannot link the kernels of {unit.manifest['source']}:\n{error}") from None


def _linked_ir(own: bytes, others: list[bytes], scratch: Path) -> bytes:
    flags = [*images.NO_PASSES]
    for number, other in enumerate(others):
        # Every file has an entry and a table of its kernels, whose names begin alike. Only our own may stay.
        ir = other.decode("latin-1").replace(f"@{images.ENTRY[:-1]}", f"@other_{number}_")
        compiler.compile_ir(ir, [*images.NO_PASSES, "-c", "-o", bitcode := str(scratch / f"{number}.bc")])
        flags += ["-Xclang", "-mlink-bitcode-file", "-Xclang", bitcode]
    compiler.compile_ir(own.decode("latin-1"), [*flags, "-S", "-o", str(scratch / "linked.ll")])
    return (scratch / "linked.ll").read_bytes()
