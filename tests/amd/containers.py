"""Writes the files that hold code objects: offload bundles, and host programs with bundles inside."""

import hashlib
import platform
import struct
import zlib

from chipless.amd.binary.bundles import zstd
from chipless.toolchain import compiler

HOST = "host-x86_64-unknown-linux-gnu-"


def target(chip):
    return f"hipv4-amdgcn-amd-amdhsa--{chip}"


def bundle(codes):
    """`codes` maps chips to their code objects."""
    entries = {HOST: b""} | {target(chip): code for chip, code in codes.items()}
    header, body = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)), b""
    start = len(header) + sum(24 + len(name) for name in entries)
    for name, code in entries.items():
        header += struct.pack("<QQQ", start + len(body), len(code), len(name)) + name.encode()
        body += code
    return header + body


def compressed(plain, method="zstd", version=3, claimed_size=None):
    packed = zlib.compress(plain) if method == "zlib" else zstd.compress(plain)
    size = len(plain) if claimed_size is None else claimed_size
    if version == 1:
        sizes = struct.pack("<I", size)
    else:
        sizes = (
            struct.pack("<II", 24 + len(packed), size) if version == 2 else struct.pack("<QQ", 32 + len(packed), size)
        )
    return b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes + hashlib.md5(plain).digest()[:8] + packed


def program(folder, bundles, *, shared=False):
    """A host program with one translation unit for each bundle, each embedded by clang as it does for hipcc."""
    host = ["clang", "-target", f"{platform.machine()}-linux-gnu", "-fPIC", "-c"]
    objects = [str(folder / "start.o")]
    compiler.run([*host, "-x", "c", "-", "-o", objects[0]], "void _start(void) {}")
    for number, contents in enumerate(bundles):
        (folder / "unit.hipfb").write_bytes(contents)
        objects.append(str(folder / f"unit{number}.o"))
        embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(folder / "unit.hipfb"), f"-cuid={number}"]
        hip = ["-x", "hip", "--cuda-host-only", "--no-offload-new-driver", "-nogpuinc", "-nogpulib"]
        compiler.run([*host, *hip, *embed, "-", "-o", objects[-1]], f"__attribute__((device)) int unit{number};")
    path = folder / ("libapp.so" if shared else "app")
    compiler.run(["ld.lld", "-shared" if shared else "--unresolved-symbols=ignore-all", *objects, "-o", str(path)])
    return path
