import numpy as np
import pytest

import chipless
from chipless import amd, tensix

RIGHT = np.random.default_rng(0).uniform(1, 2, (64, 64)).astype(np.float32)


def complaint(actual, expected=RIGHT, report=None, **options):
    with pytest.raises(chipless.Mismatch) as caught:
        chipless.assert_close(actual, expected, report, **options)
    return str(caught.value)


def spoiled(where, how):
    wrong = RIGHT.copy()
    wrong[where] = how(RIGHT[where])
    return wrong


@pytest.mark.parametrize(
    ("wrong", "clue", "absent"),
    [
        (spoiled(np.s_[3:9], lambda x: 2 * x), ["only in rows 3 to 8", "2 times the right one"], "columns"),
        (spoiled(np.s_[:, 1::4], lambda x: 0), ["only in columns 1 of every 4", "values are zero"], "times"),
        (spoiled(np.s_[32:, :32], lambda x: x + 3), ["1 of the 4 whole 32x32 tiles: (1, 0)", "off by +3"], "zero"),
        (spoiled(np.s_[5, 7], lambda x: 2.0**31), ["1 of 4,096", "first at [5, 7]", "near 2^31"], "times"),
        (spoiled(np.s_[60:], lambda x: np.nan), ["rows 60 to 63", "NaN or infinite"], "never written"),
        (RIGHT.T, ["the reference transposed"], "times"),
        (chipless.empty((64, 64)), ["all of the wrong values are never written"], "NaN or"),
        (RIGHT[:3], ["shape (3, 64), and the reference (64, 64)"], "first at"),
    ],
)
def test_the_message_says_what_the_errors_have_in_common(wrong, clue, absent):
    message = complaint(wrong)
    assert [each for each in clue if each not in message] == [] and absent not in message


def test_floats_have_a_tolerance_and_integers_none():
    chipless.assert_close(RIGHT.astype(np.float16), RIGHT)
    chipless.assert_close([np.inf, np.nan], [np.inf, np.nan])
    assert "off by more than 0\n" in complaint(RIGHT.astype(np.float16), tolerance=0)
    assert "1 of 1 " in complaint(np.int64(2**60 + 1), 2**60)
    with pytest.raises(chipless.InputError, match="expected must hold real numbers"):
        chipless.assert_close(RIGHT, "text")


def test_it_names_the_ascend_line_and_block_that_wrote_the_first_wrong_element(build):
    kernel = build("""extern "C" __global__ [aicore] void fill(__gm__ int* out) {
        if (get_block_idx() == 0) out[0] = 1;
        if (get_block_idx() == 1) out[64] = 7;
    }""")
    out, expected = np.zeros(256, np.int32), np.zeros(256, np.int32)
    report, expected[[0, 64]] = kernel.launch(out, blocks=2, check=False), 1
    assert "last written by S of block 1 vector at kernel.cpp:3: if (get" in complaint(out[32:], expected[32:], report)
    assert "did not write that element" in complaint(out[65:], expected[65:] + 1, report)


def test_it_names_the_amd_line(tmp_path):
    (tmp_path / "k.hip").write_text("""__global__ void fill(short* out) {
        out[threadIdx.x] = 1;
        if (threadIdx.x == 5) out[101] = 2;
    }""")
    out = np.ones(128, np.int16)
    report = amd.compile(tmp_path / "k.hip", "gfx942").launch("fill", out, grid=1, block=64)
    assert " at k.hip:3: " in complaint(out, np.ones(128), report)


@pytest.mark.parametrize("memory", ["dram", "l1"])
def test_it_names_the_tensix_line_and_core(saved, memory):
    device = tensix.Device("wormhole")
    source, out = device.to_tiles(RIGHT, "float32"), device.empty_tiles(RIGHT.shape, "float32", memory=memory)
    program = tensix.Program(cores=[(x, 0) for x in range(4)])
    program.circular_buffer(0, pages=1, format="float32")
    text = """void kernel_main() {
        const uint32_t tile = get_arg_val<uint32_t>(0);
        cb_reserve_back(0, 1);
        noc_async_read_page(tile == 2 ? 0 : tile, TensorAccessor(tensor::in), get_write_ptr(0));
        noc_async_read_barrier();
        noc_async_write_page(tile, TensorAccessor(tensor::out), get_write_ptr(0));
        noc_async_write_barrier();
    }"""
    program.reader(saved(text), args=lambda core: [core[0]], bindings={"in": source, "out": out})
    message = complaint(out, report=device.run(program))
    assert "whole 32x32 tiles: (1, 0)" in message and "of core (2, 0) at kernel.cpp:6: " in message
