import os

import numpy as np
import pytest

import chipless
from chipless import ascend
from chipless.toolchain import compiler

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


def test_a_cache_that_cannot_be_written_is_named(project, monkeypatch):
    monkeypatch.setenv("CHIPLESS_CACHE", str(project / "k.cpp" / "cache"))
    with pytest.raises(chipless.Error, match="Set CHIPLESS_CACHE"):
        result(project)
