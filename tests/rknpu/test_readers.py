import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rknpu.handwritten import convolution, elementwise

import chipless
from chipless import rknpu

STREAM = rknpu.Stream([convolution((4, 1, 32), 16), elementwise((4, 1, 16))], address=0xFFFF_0000)
WORDS = st.dictionaries(st.sampled_from(range(0x4010, 0x4090, 4)), st.integers(0, 2**32 - 1), max_size=5)


def halves(words):
    return [half for word in words for half in (word & 0xFFFF_FFFF, word >> 32)]


def rows(words):
    numbers = halves(words)
    return "".join(
        f"  [{at:03}] {' '.join(f'{n:08x}' for n in numbers[at : at + 4])}\n" for at in range(0, len(numbers), 4)
    )


def dump(stream):
    """As ork-driver prints it: among log lines and other memory, with each task running on into the next."""
    text = (
        "[dump] MEM_CREATE handle=1 size=4096\n  --- submit-struct-raw (2 u32 words) ---\n  [000] 00000005 00001770\n"
    )
    for number, task in enumerate(stream.tasks):
        text += f"  task[{number}]: flags=0x0 enable={task.enable:#x} regcmd_addr={task.address:#x}\n"
        text += "  --- regcmd (many u32 words) ---\n" + rows([*task.words, *stream.words[:4]])
    return text + "  --- handle 1 (dma=0xfffff000) ---\n  [000] 00180008 00810000 00000001\nrun ret=0\n"


FORMS = {
    "dump": dump,
    "upper-case dump": lambda stream: dump(stream).upper().replace("\n", "\r\n"),
    "halves": lambda stream: "\n".join(f"{half:#010x}" for half in halves(stream.words)),
    "bare": lambda stream: "\ufeff# words\r\n\r\n" + ", ".join(f"{half:X}" for half in halves(stream.words)) + ",\r\n",
    "wide": lambda stream: "".join(f"{n}: {word:016x} // a note, 0x12\n" for n, word in enumerate(stream.words)),
    "quoted": lambda stream: str([hex(word) for word in stream.words]),
    "excerpts": lambda stream: "".join(
        "  --- regcmd (many u32 words) ---\n" + rows([*task.words, *stream.words[:4]]) for task in stream.tasks
    ),
    "rows by byte": lambda stream: "".join(f"[{8 * n:03}] {word:016x}\n" for n, word in enumerate(stream.words)),
    "rows": lambda stream: rows(stream.words),
    "c": lambda stream: (
        "#define N 2\n/* a {\n b } */ static const uint64_t OPS[N] = {\n"
        + "".join(f"{word:#x}ULL, /* 0x1 */\n" if word else "0,\n" for word in stream.words)
        + "};\n"
    ),
    "binary": lambda stream: struct.pack(f"<{len(stream.words)}Q", *stream.words),
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("streams") / "stream"

    def load(contents):
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return rknpu.load(path)

    return load


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=10)
@given(st.lists(WORDS, min_size=1, max_size=3))
def test_every_form_gives_the_same_tasks(load, form, tasks):
    loaded = load(FORMS[form](rknpu.Stream([rknpu.Task(0x18, each) for each in tasks], address=0x8000_0000)))
    assert [(task.enable, dict(task.registers)) for task in loaded.tasks] == [(0x18, each) for each in tasks]


def test_a_model_holds_its_tasks_among_other_data(load):
    tasks = rknpu.Stream(STREAM.tasks)
    body = bytes(range(256)) + FORMS["binary"](tasks) + b"\x81\x00\x08" * 50
    loaded = load(b"RKNN" + struct.pack("<IQQ", 0, 6, len(body)) + body)
    assert loaded.tasks == tasks.tasks
    assert [task.address for task in loaded.tasks] == [0, tasks.tasks[0].next_address]


def test_a_saved_stream_comes_back_with_its_addresses_and_names_its_lines(tmp_path):
    broken = rknpu.Stream([STREAM.tasks[0].replace(SIZE_E_0=0), STREAM.tasks[1]], address=0xFFFF_0000)
    broken.save(path := tmp_path / "saved.dump")
    loaded = rknpu.load(str(path))
    assert [(task.address, task) for task in loaded.tasks] == [(task.address, task) for task in broken.tasks]
    place = rknpu.lint(loaded).findings[0].locations[0]
    assert "4050 1001" in path.read_text().split("\n")[place.line - 1]


def test_a_list_may_run_on_a_little_into_a_task_that_it_lacks(load):
    first, second = STREAM.tasks
    assert load(rows([*first.words, *second.words[:4]])).tasks == [first]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (rows(STREAM.words[:20]), "task 0 ends before its enable"),
        (rows(STREAM.words[:-9]), "task 1 ends before its enable"),
        (dump(STREAM)[:900], "truncated|odd number"),
        (FORMS["binary"](STREAM)[:-3], "not a whole number"),
        (FORMS["c"](STREAM)[:-4], "no closing brace"),
        (FORMS["halves"](STREAM) + " 0", "odd number of 32-bit words"),
        ("0x1 0x2\nbanana", ":2: 'banana'"),
        ("int a[] = {10, 20};", "'10' is not a hex"),
        ("", "is empty"),
        ("1 2 3 4", "no RK3588 NPU commands"),
        (b"RKNN" + bytes(60), "no RK3588 NPU task"),
        (b"RKNN" + struct.pack("<IQQ", 0, 6, 999), "truncated"),
        ("# chipless rknpu capture, version 2\n", "version 2"),
        ("# chipless rknpu capture, version 1, tasks 3\n" + dump(STREAM), "2 of its 3 tasks"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_damaged_file_gets_a_clear_message(load, contents, words):
    with pytest.raises(chipless.InputError, match=words):
        load(contents)


def test_a_file_that_is_missing_or_too_large_is_refused(tmp_path):
    with pytest.raises(chipless.InputError, match="No such file"):
        rknpu.load(tmp_path / "none")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(chipless.InputError, match="64 MB"):
        rknpu.load(tmp_path / "huge")


@settings(max_examples=150)
@given(st.sampled_from(sorted(FORMS)), st.integers(0, 2000), st.integers(0, 40), st.binary(max_size=8))
def test_damage_anywhere_gives_a_stream_or_an_error(load, form, start, length, noise):
    contents = FORMS[form](STREAM)
    data = contents.encode() if isinstance(contents, str) else contents
    try:
        stream = load(data[:start] + noise + data[start + length :])
    except chipless.InputError as error:
        assert "stream" in str(error)
    else:
        assert str(stream).startswith("task 0")
        rknpu.lint(stream)


def test_a_dump_cut_inside_a_command_names_the_line(load):
    lines = dump(STREAM).splitlines()
    with pytest.raises(chipless.InputError, match=r"stream:7 ends an odd number .* truncated"):
        load("\n".join([*lines[:6], lines[6][:-9]]))


@pytest.mark.parametrize(("form", "first"), [("dump", 0), ("dump", 12), ("excerpts", 0), ("rows", 4)])
def test_a_lost_row_is_refused_and_a_row_of_zeros_is_not(load, form, first):
    lines = FORMS[form](STREAM).splitlines()
    at = lines.index(rows(STREAM.words).splitlines()[first // 4])
    with pytest.raises(chipless.InputError, match=f"stream:{at + 1}: words {first} to {first + 3} are missing"):
        load("\n".join(lines[:at] + lines[at + 1 :]))
    lines[at] = f"[{first}] 0 0 0 0"
    assert len(load("\n".join(lines)).tasks[0].registers) == len(STREAM.tasks[0].registers) - 2
