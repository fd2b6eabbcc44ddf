"""Sources as people save them give the same findings as clean ones, on every target."""

import numpy as np
import pytest

from chipless import amd, ascend, tensix


def on_ascend(path):
    return ascend.load(path).launch(np.zeros(8, np.int32), check=False)


def on_amd(path):
    return amd.compile(path, "gfx1250").launch("k", np.zeros(8, np.int32), grid=1, block=1, check=False)


def on_tensix(path):
    program = tensix.Program(cores=[(0, 0)])
    program.reader(path)
    return tensix.Device("wormhole").run(program, check=False)


TARGETS = {
    on_ascend: ('extern "C" __global__ [aicore] void k(__gm__ int* out) {', "out[9] = 1;"),
    on_amd: ("__global__ void k(int* out) {", "out[9] = 1;"),
    on_tensix: ("void kernel_main() {", "cb_reserve_back(3, 1);"),
}


@pytest.mark.parametrize("run", TARGETS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_crlf_a_mark_chinese_comments_and_an_awkward_path_change_nothing(tmp_path, run, encoding):
    head, fault = TARGETS[run]
    (clean := tmp_path / "k.cpp").write_text(f"//\n{head}\n{fault}\n}}\n")
    (awkward := tmp_path / "mes données 算子" / "noyau é.cpp").parent.mkdir()
    awkward.write_text(f"// 向量加法\n{head} /* 注释 */\n{fault}\n}}\n", encoding=encoding, newline="\r\n")
    (expected,), (found,) = run(clean).findings, run(awkward).findings
    assert (found.rule, found.message) == (expected.rule, expected.message)
    assert (found.locations[0].file, found.locations[0].line, found.locations[0].source) == (str(awkward), 3, fault)


@pytest.mark.parametrize("run", TARGETS)
def test_a_terminal_escape_in_a_source_line_is_spelled_out(tmp_path, run):
    head, fault = TARGETS[run]
    (tmp_path / "k.cpp").write_text(f"{head}\n{fault} // \x1b[2J<b>\n}}\n")
    text = str(run(tmp_path / "k.cpp"))
    assert "// \\x1b[2J<b>" in text and "\x1b" not in text
