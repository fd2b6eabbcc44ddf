"""A cure goes into a C++ file in that file's own style, and the patch applies."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chipless.report import patches
from chipless.report.cures import Insertion, Like, Move, Where
from chipless.verify.drafts import Draft
from chipless.verify.statements import Syntax

SOURCE = """using namespace ns;
struct Op {
    int size = 3;
    void run(int n) {
        first("; }", n);  // A comment {
        #pragma unroll
        for (int i = 0; i < n; ++i) {
            if (i % 2)
                queue.push_back<4>(f(i, 1), 2);
            else if (i) other();
            last([&] { inner(); },
                 i);
#if NEVER
            unused();
#endif
        }
        return;
    }
};
"""
CASES = [
    (Where.BEFORE, 5, "        first(", "        new();\n        first("),
    (Where.AFTER, 5, "{\n        #pragma", "{\n        new();\n        #pragma"),
    (Where.BEFORE_LOOP, 9, "        #pragma", "        new();\n        #pragma"),
    (Where.AFTER_LOOP, 9, "        return;", "        new();\n        return;"),
    (Where.BEFORE_FOR_ALL, 10, "            if (i % 2)", "            new();\n            if (i % 2)"),
    (Where.AFTER_FOR_ALL, 9, "            last(", "            new();\n            last("),
    (Where.BEFORE, 10, "if (i) other();", "if (i) { new(); other(); }"),
    (Where.AFTER, 12, "#if NEVER", "            new();\n#if NEVER"),
    (Where.EARLIER, 12, "            if (i % 2)", "            new();\n            if (i % 2)"),
    (Where.BLOCK_END, 12, "#endif\n", "#endif\n            new();\n"),
    (Where.KERNEL_START, 9, "        first(", "        new();\n        first("),
    (Where.KERNEL_END, 9, "        return;", "        new();\n        return;"),
    (
        Where.AFTER,
        9,
        "2)\n                queue.push_back<4>(f(i, 1), 2);\n",
        "2) {\n                queue.push_back<4>(f(i, 1), 2);\n                new();\n            }\n",
    ),
]


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "kernel.cpp").write_text(SOURCE)
    return path


def first(path, change):
    return next(Draft().cured((change,))).texts[path]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("where", "line", "old", "new"), CASES)
def test_a_statement_goes_where_it_is_asked_for(source, where, line, old, new, newline):
    source.write_text(SOURCE, newline=newline)
    expected = SOURCE.replace(old, new).replace("\n", newline)
    assert first(source, Insertion("ns::new();", where, [(source, line)])) == expected


def test_it_takes_the_spelling_of_the_authors_call(source):
    change = Insertion("{prefix}reserve{template}({1}, {args});", Where.BEFORE, [(source, 9)], Like("push_back"))
    assert "queue.reserve<4>(2, f(i, 1), 2);\n" in first(source, change)
    assert list(Draft().cured((change._replace(like=Like("pop_front")),))) == []


def test_a_statement_is_moved_whole(source):
    moved = first(source, Move([(source, 5)], Where.AFTER_LOOP, [(source, 9)]))
    assert moved.count("first(") == 1
    assert '        }\n        first("; }", n);\n        return;' in moved


@pytest.mark.parametrize("line", [0, 1, 3, 99])
def test_nothing_goes_outside_a_function(source, line):
    assert list(Draft().cured((Insertion("new();", Where.BEFORE, [(source, line)]),))) == []


@given(st.lists(st.sampled_from([*"{}();\n\"':,", "if", "else", "for", "do", " x ", "/*", "*/", "//", "#if", "case"])))
def test_any_text_is_read_to_its_end(pieces):
    syntax = Syntax(text := "".join(pieces))
    assert len(syntax.code) == len(text)
    for statement in filter(None, map(syntax.at_line, range(text.count("\n") + 2))):
        assert 0 <= statement.start <= statement.stop <= len(text) + 1


@given(*[st.lists(st.sampled_from("abc"), max_size=8)] * 2)
def test_edits_lead_from_one_text_to_the_other(old, new):
    old, new = ("\n".join(each) for each in (old, new))
    assert patches.edited(old, patches.edits_between(Path("file"), old, new)) == new


@pytest.mark.parametrize(
    "saved",
    [
        SOURCE.encode(),
        SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        SOURCE.replace("A comment", "注释").encode("gbk"),
    ],
    ids=["plain", "from Windows", "GBK"],
)
def test_git_applies_the_patch_to_a_file_as_it_was_saved(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "my kernel.cpp").write_bytes(saved.rstrip())
    draft = next(Draft().cured(tuple(Insertion("new();", Where.BEFORE, [(path, line)]) for line in (5, 17))))
    subprocess.run(["git", "apply"], input=patches.bytes_of(patches.unified(draft.edits)), check=True)
    assert path.read_bytes().count(b"new();") == 2
    assert b"".join(line for line in path.read_bytes().splitlines(True) if b"new();" not in line) == saved.rstrip()


def test_a_reserve_goes_after_its_names_and_before_the_page_is_filled(tmp_path):
    start, rest = (
        "void f() {\nconstexpr int n = 2;\nBuffer out(n);\n",
        "auto page = out.start();\nout.push_back(n);\n}\n",
    )
    (path := tmp_path / "k.cpp").write_text(start + rest)
    cure = Insertion("{prefix}reserve_back({args});", Where.EARLIER, [(path, 5)], Like("push_back"))
    assert next(Draft().cured((cure,))).texts[path] == f"{start}out.reserve_back(n);\n{rest}"


HELPERS = """template <bool On> void open(Ring& ring, int n) {
    if constexpr (On) ring.reserve_back(n);
}
template <bool On> void close(Ring& ring, int n) {
    if constexpr (On) {
    }
}
void run() {
    load();
    FOR_EACH_TILE(i, 4) {
        const auto id = next();
        for (int j = 0; j < 4; ++j)
            WaitFlag<V_S>(id);
    }
}
"""


@pytest.mark.parametrize(
    ("where", "line", "options", "old", "new"),
    [
        (Where.IDLE_TWIN, 2, {}, "(On) {\n", "(On) {\n        ring.push_back(n);\n"),
        (Where.BEFORE_LOOP, 13, {}, "        for (", "        SetFlag<V_S>(id);\n        for ("),
        (Where.KERNEL_START, 13, {}, "    load(", "    literal();\n    load("),
        (Where.BEFORE, 13, {"apart_from": 9}, "    FOR_", "    literal();\n    FOR_"),
        (Where.BEFORE, 13, {"apart_from": 11}, "        for (", "        SetFlag<V_S>(id);\n        for ("),
    ],
)
def test_a_call_is_hoisted_out_of_loops_and_names_only_what_is_in_scope(source, where, line, options, old, new):
    source.write_text(HELPERS)
    like = Like("reserve_back", swap=("reserve", "push")) if line == 2 else Like("WaitFlag", swap=("wait", "set"))
    options = {name: [(source, number)] for name, number in options.items()}
    change = Insertion("{prefix}{name}{template}({args});", where, [(source, line)], like, **options)
    assert first(source, change._replace(otherwise="literal();")) == HELPERS.replace(old, new)
