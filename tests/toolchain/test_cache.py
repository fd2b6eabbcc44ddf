import os
import pwd
import subprocess
import sys
import time

import numpy as np
import pytest

import chipless
from chipless import amd, ascend
from chipless.toolchain import cache, compiler

KERNEL = "#include <value.h>\n__global__ void k(__gm__ int* out) { *out = VALUE + EXTRA; }"


@pytest.fixture
def project(tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
    (tmp_path / "k.cpp").write_text(KERNEL)
    (tmp_path / "second/value.h").write_text('#include "inner.h"')
    (tmp_path / "second/inner.h").write_text("#define VALUE 1")
    return tmp_path


def result(project, extra=0):
    out = np.zeros(1, np.int32)
    ascend.load(project / "k.cpp", include=[project / "first", project / "second"], defines={"EXTRA": extra}).launch(
        out
    )
    return out[0]


def test_an_unchanged_kernel_is_not_compiled_again(project, monkeypatch):
    assert result(project) == 1
    monkeypatch.setattr(compiler, "run", lambda *_, **__: pytest.fail("the compiler ran"))
    (project / "second/inner.h").touch()
    assert result(project) == 1


def test_a_change_of_flag_source_or_header_is_compiled(project):
    assert result(project) == 1
    assert result(project, extra=10) == 11
    header = project / "second/inner.h"
    before = header.stat()
    header.write_text("#define VALUE 2")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert result(project) == 2
    (project / "first/value.h").write_text("#define VALUE 3")
    assert result(project) == 3
    (project / "k.cpp").write_text(KERNEL.replace("+", "- 8 +"))
    assert result(project) == -5


def test_a_library_s_precompiled_header_serves_other_kernels_until_it_changes(project, monkeypatch):
    def value(extra):
        commands.clear()
        return result(project, extra), sum("-emit-pch" in each for each in commands)

    run, commands = compiler.run, []
    monkeypatch.setattr(compiler, "run", lambda words, *rest: commands.append(words) or run(words, *rest))
    header = "inline int value() { return %d; }\n#define VALUE value()"
    (project / "second/inner.h").write_text(header % 1)
    assert [value(0), value(10)] == [(1, 1), (11, 0)]
    (project / "second/inner.h").write_text(header % 2)
    assert value(10) == (12, 1)


def test_a_cache_that_cannot_be_written_is_named(project, monkeypatch):
    monkeypatch.setenv("CHIPLESS_CACHE", str(project / "k.cpp" / "cache"))
    with pytest.raises(chipless.Error, match="Set CHIPLESS_CACHE"):
        result(project)


def test_so_is_a_missing_home(monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME", "CHIPLESS_CACHE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(chipless.Error, match="no home folder"):
        cache.cached("anything", lambda _: [])


def stored_by(source, **options):
    out = np.zeros(1, np.int32)
    if source.suffix == ".hip":
        amd.compile(source, "gfx942", **options).launch("k", out, grid=1, block=1)
    else:
        ascend.load(source, **options).launch(out)
    return out[0]


def kernel_after(project, suffix, lines):
    source = project / f"k{suffix}"
    source.write_text(f"{lines}\n__global__ void k({'__gm__' * (suffix == '.cpp')} int* out) {{ *out = VALUE; }}")
    time.sleep(0.02)  # A file as new as the build keeps it out of the cache.
    return source


@pytest.mark.parametrize("suffix", [".cpp", ".hip"])
@pytest.mark.parametrize(
    ("lines", "shadow", "text"),
    [
        ("#include HEADER", "first/value.h", "#define VALUE 2"),
        ("#include HEADER", "value.h", "#define VALUE 2"),
        ("#if __has_include(NEW)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif", "first/new.h", ""),
        (
            "#include <cfloat>\n#ifndef VALUE\n#define VALUE 1\n#endif",
            "first/float.h",
            "#include_next <float.h>\n#define VALUE 2",
        ),
    ],
)
def test_a_header_that_now_resolves_elsewhere_is_compiled(project, suffix, lines, shadow, text):
    options = {"include": [project / "first", project / "second"], "defines": {"HEADER": '"value.h"', "NEW": "<new.h>"}}
    source = kernel_after(project, suffix, lines)
    assert stored_by(source, **options) == 1
    (project / shadow).write_text(text)
    assert stored_by(source, **options) == 2


@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_the_environment_s_folders_count_too(project, monkeypatch, variable):
    source = kernel_after(project, ".cpp", "#include <value.h>")
    monkeypatch.setenv(variable, f"{project / 'first'}:{project / 'second'}")
    assert stored_by(source) == 1
    (project / "first/value.h").write_text("#define VALUE 2")
    assert stored_by(source) == 2
    monkeypatch.setenv(variable, str(project / "second"))
    assert stored_by(source) == 1


@pytest.fixture
def filled(tmp_path, monkeypatch):
    """Makes an entry of 100 KB in a cache of its own, and counts the builds."""
    monkeypatch.setenv("CHIPLESS_CACHE", str(tmp_path / "cache"))

    def fill(recipe, *inputs):
        def build(folder):
            (folder / "result").write_bytes(b"x" * 100_000)
            fill.builds += 1
            return inputs

        return cache.cached(recipe, build)

    fill.builds = 0
    return fill


@pytest.mark.parametrize("file", ["result", "manifest.json"])
@pytest.mark.parametrize("damage", [None, b"", b"[1]", b'{"inputs": 1}', b"y" * 100_000], ids=range(5))
def test_a_damaged_entry_is_built_again(filled, file, damage):
    damaged = filled("recipe") / file
    damaged.unlink() if damage is None else damaged.write_bytes(damage)
    assert (filled("recipe") / "result").read_bytes() == b"x" * 100_000
    filled("recipe")
    assert filled.builds == 2


def test_a_loaded_kernel_outlives_damage_to_the_cache(project):
    script = f"""
import numpy as np, os, pathlib
from chipless import amd, ascend
kernel, code = ascend.load({str(kernel_after(project, ".cpp", "#define VALUE 1"))!r}), amd.compile(
    {str(kernel_after(project, ".hip", "#define VALUE 2"))!r}, "gfx942")
out = np.zeros(2, np.int32)
code.launch("k", out.copy(), grid=1, block=1)
for file in pathlib.Path(os.environ["CHIPLESS_CACHE"]).rglob("*.*"):
    os.truncate(file, 100)
kernel.launch(out), code.launch("k", out[1:], grid=1, block=1)
print(out)"""
    environment = os.environ | {"CHIPLESS_CACHE": str(project / "cache")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"[1 2]\n"


def age(entry):
    os.utime(entry, (entry.stat().st_mtime - 1000,) * 2)


def test_the_entries_used_longest_ago_make_room(filled, monkeypatch, tmp_path):
    monkeypatch.setenv("CHIPLESS_CACHE_MB", "1")
    entries = []
    for number in range(30):
        entries.append(filled(number))
        age(entries[-1])
        filled(0)
    (notes := tmp_path / "cache/notes.txt").write_text("The user's own.")
    filled("one more")
    kept = [number for number, entry in enumerate(entries) if entry.exists()]
    assert kept[0] == 0 and kept[1:] == list(range(kept[1], 30)) and 5 < len(kept) < 11 and notes.exists()


def test_only_the_last_versions_of_one_recipe_are_kept(filled, tmp_path):
    for number in range(20):
        (header := tmp_path / "header.h").write_text(str(number))
        age(header)
        age(entry := filled("recipe", header))
    assert len(list(entry.parent.iterdir())) == 8


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o755), (0o007, 0o770)])
def test_entries_follow_the_umask(filled, umask, mode):
    before = os.umask(umask)
    try:
        entry = filled("recipe")
    finally:
        os.umask(before)
    assert [each.stat().st_mode & 0o777 for each in (entry.parent, entry, entry / "result")] == [
        mode,
        mode,
        mode & 0o666,
    ]
