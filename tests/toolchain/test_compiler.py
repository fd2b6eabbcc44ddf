import os
import subprocess

import pytest

from chipless.toolchain import compiler, precompiled
from chipless.toolchain.system_libraries import caching_in


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"])
def test_the_standard_headers_are_found_and_configured_as_by_zig_s_own_driver(tmp_path, triple):
    def settings(macros):
        return {line for line in macros.splitlines() if line.startswith(("#define _LIBC", "#define __GLIBC"))}

    (source := tmp_path / "empty.cpp").touch()
    command = [compiler.home() / "zig", "c++", "-target", triple, "-v", "-E", "-dM", source]
    theirs = subprocess.run(
        command, env=os.environ | caching_in(tmp_path), cwd=tmp_path, capture_output=True, text=True
    )
    folders = [line[1:] for line in theirs.stderr.splitlines() if line.startswith(f" {compiler.home()}/lib/")]
    assert list(map(str, compiler.standard_folders(triple.partition("-")[0]))) == folders
    assert (
        settings(compiler.preprocess(source, language=["-target", triple, "-dM"])) == settings(theirs.stdout) != set()
    )


def test_a_preamble_ends_at_the_first_text_from_elsewhere():
    library = '\n# 1 "/k.cpp"\n\n# 1 "/lib/a.h" 1 3\nint a;\n\n# 2 "/k.cpp" 2\n# 5 "/lib/b.h" 1\nint b;'
    own = '\n# 3 "/k.cpp" 2\nint k;\n# 1 "/lib/c.h" 1\nint c;\n# 4 "/k.cpp" 2\n'
    expected = '\n# 1 "/lib/a.h" 3\nint a;\n# 5 "/lib/b.h"\nint b;'
    assert precompiled.preamble(library + own, ("/lib/",)) == (expected, len(library))
    assert precompiled.preamble(own, ("/lib/",)) == ("", 0)
