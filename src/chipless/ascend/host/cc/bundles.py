"""A bundle is one file's kernels as the device runs them: a zip file of a manifest, and of code for each kind of core.

It lies in a host's object after a mark and its size, so it can be found in an object, an archive or a loaded binary.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chipless.ascend.host.build import lowered
from chipless.ascend.host.cc import dead_code
from chipless.report.errors import InputError
from chipless.toolchain import images

_MANIFEST = "manifest.json"
_MARK = b"\0chipless bundle\0"
_SIZE_BYTES = 8
_CALLS_VERSION = b"2"
"""Of the way that a kernel calls toolchain/runtime. It is the zip file's comment."""


@dataclass(frozen=True)
class Bundle:
    manifest: dict[str, Any]
    code: dict[str, bytes]
    """By the kind of core: LLVM IR, or a library once it has been assembled."""

    @staticmethod
    def unpack(data: bytes) -> "Bundle":
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if archive.comment != _CALLS_VERSION:
                raise InputError("these kernels were compiled by another release of chipless. Compile them again")
            manifest = json.loads(archive.read(_MANIFEST))
            return Bundle(manifest, {kind: archive.read(f"{kind}.so") for kind in manifest["images"]})

    @staticmethod
    def within(data: bytes) -> Iterator["Bundle"]:
        for mark in re.finditer(re.escape(_MARK), data):
            start = mark.end() + _SIZE_BYTES
            yield Bundle.unpack(data[start : start + int.from_bytes(data[mark.end() : start], "little")])

    def marked(self) -> bytes:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.comment = _CALLS_VERSION
            archive.writestr(_MANIFEST, json.dumps(self.manifest))
            for kind, code in self.code.items():
                archive.writestr(f"{kind}.so", code)
        return _MARK + packed.tell().to_bytes(_SIZE_BYTES, "little") + packed.getvalue()

    @property
    def kernels(self) -> dict[str, dict[str, Any]]:
        """By the key that a launch names each with."""
        return {key: each for image in self.manifest["images"].values() for key, each in image["kernels"].items()}

    def assembled(self, scratch: Path) -> "Bundle":
        built = {}
        for kind, image in self.manifest["images"].items():
            if image["kernels"]:
                ir = self.code[kind].decode("latin-1")
                pruned = dead_code.prune(ir, [name for name in dead_code.items(ir) if name.startswith("@chipless_")])
                built[kind] = images.assemble(lowered(pruned), scratch / kind) | image
        code = {kind: (scratch / f"{kind}.so").read_bytes() for kind in built}
        return Bundle(self.manifest | {"images": built, "symbol": None}, code)

    def as_assembly(self, file: Path, symbol: str | None) -> str:
        """Defines `symbol` and `symbol_end` around the zip file. With no symbol, the linker leaves it out."""
        file.write_bytes(self.marked())
        name, skipped = json.dumps(str(file), ensure_ascii=False), len(_MARK) + _SIZE_BYTES
        if not symbol:
            return f'.pushsection .chipless,"e"\n.incbin {name}\n.popsection\n'
        parts = f".incbin {name}, 0, {skipped}\n{symbol}: .incbin {name}, {skipped}\n{symbol}_end:"
        return f".pushsection .rodata\n{parts}\n.popsection\n"
