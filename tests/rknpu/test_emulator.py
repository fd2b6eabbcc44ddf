import contextlib
import random
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from rknpu.handwritten import (
    EXTRA,
    LOOKUP,
    OTHER,
    OUT,
    A,
    B,
    advice,
    convolution,
    elementwise,
    fetching,
    pooling,
    rules,
    run,
    with_tables,
)

import chipless
from chipless import rknpu
from chipless.machine import progress
from chipless.machine.log import FindingLog
from chipless.rknpu import pack_features, pack_weights, unpack_features
from chipless.rknpu.diagnostics.description import describe
from chipless.rknpu.host.core import Core
from chipless.rknpu.instructions.casts import cast
from chipless.rknpu.instructions.products import add_products
from chipless.rknpu.model.memory import Memory
from chipless.rknpu.model.registers import FIELDS, REGISTERS


def small(shape, dtype, reach=9, seed=0):
    return np.random.default_rng(seed).integers(-reach, reach, shape).astype(dtype)


def windows(x, window, stride=1, pad=0, gap=0, fill=0):
    padded = np.pad(x.astype(np.float64), [(pad, pad), (pad, pad), (0, 0)], constant_values=fill)
    reach = (window - 1) * (gap + 1) + 1
    return sliding_window_view(padded, (reach, reach), (0, 1))[::stride, ::stride, :, :: gap + 1, :: gap + 1]


def result(tasks, a, b, shape, dtype, extra=None):
    return unpack_features(run(tasks, pack_features(a), b, extra, check="strict")[1], shape, dtype)


@settings(max_examples=40)
@given(
    st.sampled_from([("int8", "int32", 127), ("int16", "int32", 1500), ("float16", "float32", 9)]),
    st.tuples(st.integers(5, 9), st.integers(5, 9), st.integers(1, 70)),
    st.integers(1, 40),
    st.fixed_dictionaries(
        {"window": st.integers(1, 3), "stride": st.integers(1, 2), "pad": st.integers(0, 1), "gap": st.integers(0, 1)}
    ),
)
def test_a_convolution_matches_numpy(types, shape, kernels, geometry):
    given, written, reach = types
    x, w = small(shape, given, reach), small((kernels, shape[2], *[geometry["window"]] * 2), given, reach, 1)
    expected = np.einsum("hwcyx,kcyx->hwk", windows(x, **geometry), w)
    task = convolution(shape, kernels, given, written, **geometry)
    assert (result([task], x, pack_weights(w), expected.shape, written) == expected).all()


def test_a_depthwise_convolution_has_its_weights_in_blocks_of_64_bytes():
    x, w = small((6, 5, 48), np.float16), small((48, 3, 3), np.float16, seed=1)
    packed = np.concatenate([w[start : start + 32].transpose(1, 2, 0).ravel() for start in (0, 32)])
    task = convolution(x.shape, 48, written="float16", window=3, pad=1, depthwise=True)
    assert (
        result([task], x, packed, x.shape, np.float16) == np.einsum("hwcyx,cyx->hwc", windows(x, 3, pad=1), w)
    ).all()


def test_an_image_of_three_channels_is_read_packed():
    x, w = small((6, 8, 3), np.float16), small((16, 3, 3, 3), np.float16, seed=1)
    task = convolution(x.shape, 16, window=3).replace({0x100C: 0x6000A120, 0x107C: 8, 0x1080: 40})
    out = unpack_features(run([task], x, pack_weights(w))[1], (4, 6, 16), np.float32)
    assert (out == np.einsum("hwcyx,kcyx->hwk", windows(x, 3), w)).all()


@pytest.mark.parametrize("dropped", [0, 1])
def test_a_quantized_layer_takes_bias_zero_points_and_factors_from_memory(dropped):
    x, w = small((4, 4, 32), np.int8, 100), small((32, 32, 3, 3), np.int8, 100, 1)
    bias, zero, factor = small(32, np.int32, 5000), small(32, np.int16), small(32, np.int16, 4000) + 12000
    extra = np.concatenate([part.reshape(4, 8).view(np.uint8) for part in (bias, zero, factor)], axis=1)
    stage = {0x4010: 0xE0, 0x4040: 0x20140, 0x4048: 0xE01, 0x4050: 0x125, 0x4080: 4, 0x4084: 0x65C3, 0x4088: 26}
    task = convolution(x.shape, 32, "int8", "int8", window=3, pad=1)
    task = task.replace(stage | fetching(4, 4, 32, 0) | {0x1184: 4, 0x501C: 0xE, 0x5020: EXTRA}, enable=0x1D)
    task = task.replace(CLIP_TRUNCATE=dropped)
    sums = np.einsum("hwcyx,kcyx->hwk", windows(x, 3, pad=1, fill=4), w + zero[:, None, None, None]) / 2**dropped
    expected = np.clip(np.rint(np.rint((sums + bias) * factor / 2**14) * 0x65C3 / 2**26) + 4, -128, 127)
    assert len(np.unique(expected)) > 40
    assert abs(result([task], x, pack_weights(w), expected.shape, np.int8, extra) - expected).max() <= dropped


@pytest.mark.parametrize(
    ("registers", "expected"),
    [
        ({0x4070: 0x108202C0}, np.add),
        ({0x4070: 0x108402C0}, np.subtract),
        ({0x4070: 0x108003C4}, np.multiply),
        ({0x4070: 0x108002C0}, np.maximum),
        ({0x4070: 0x108102C0}, np.minimum),
        ({0x4070: 0x108303C0, 0x4084: 1, 0x5044: 0x17841}, np.divide),
        ({0x4070: 0x008003C4, 0x5034: 8}, lambda x, y: x * y.reshape(6, 2, 8).swapaxes(0, 1).ravel()[:16]),
        ({0x4040: 0x20040, 0x4044: 0x40400000, 0x4048: 0x40000000}, lambda x, _: (x + 3) * 2),
        ({0x4060: 0x20040, 0x4064: 0x40400000, 0x4068: 0x40000000}, lambda x, _: x * 2 + 3),
        ({0x4060: 0x92, 0x406C: 0x40C00000}, lambda x, _: x.clip(0, 6)),
        ({0x4060: 0x62, 0x4068: 0x34000000}, lambda x, _: np.where(x < 0, x / 4, x)),
        ({0x4040: 0x12}, lambda x, _: x.clip(0)),
    ],
)
def test_each_stage_computes_its_operation(registers, expected):
    x, y = small((2, 3, 16), np.float16), small((2, 3, 16), np.float16, seed=1) + 0.5
    task = elementwise(x.shape, ew_cfg=registers.get(0x4070)).replace(registers)
    assert (result([task], x, pack_features(y), x.shape, np.float16) == expected(x, y)).all()


@pytest.mark.parametrize(("shift", "expected"), [(1, [0, 2, 2, -2]), (0x40000001, [1, 2, 3, -1])])
def test_halves_round_to_even_or_upwards(shift, expected):
    x = np.array([[[1, 3, 5, -3] * 2]], np.int16)
    task = elementwise(x.shape, "int16").replace({0x4088: shift})
    assert result([task], x, None, x.shape, np.int16)[0, 0, :4].tolist() == expected


@pytest.mark.parametrize(("dtype", "half"), [("float16", 0x7800), ("int8", 0x8000)])
@pytest.mark.parametrize(("method", "reduce"), list(enumerate([np.mean, np.max, np.min])))
def test_pooling_matches_numpy(dtype, half, method, reduce):
    x = small((6, 8, 32), dtype) * 4
    task = pooling(x.shape, dtype, method, 2, 2).replace({0x6038: half, 0x603C: half})
    assert (result([task], x, None, (3, 4, 32), dtype) == reduce(windows(x, 2, 2), axis=(3, 4))).all()


def test_the_table_interpolates_and_its_slope_carries_on_past_the_end():
    x = np.array([[[-20000, -16384, -48, 0, 16, 100, 16384, 16400]]], np.int16)
    task = elementwise(x.shape, "int16").replace(LOOKUP, LUT_LO_SLOPE_OFLOW_SCALE=6, LUT_LO_SLOPE_OFLOW_SHIFT=1)
    assert rules(run([task], x, check=False)[0]) == ["not-loaded"]
    loaded = [with_tables(task, [2 * np.arange(513), 1024 + 16 * np.arange(513)])]
    assert result(loaded, x, None, x.shape, np.int16).ravel().tolist() == [0, 0, 1021, 1024, 1032, 1074, 9216, 9264]


def test_a_short_task_inherits_from_the_task_before_last():
    x, y = small((1, 4, 8), np.float16), small((1, 4, 8), np.float16, seed=1)
    add, multiply = (elementwise(x.shape, ew_cfg=mode).replace({0x4020: OTHER}) for mode in (0x108202C0, 0x108003C4))
    assert (result([add, multiply, rknpu.Task(0x18, {0x4020: OUT})], x, y, x.shape, np.float16) == x + y).all()


def test_weights_are_reused_from_cbuf_only_once_loaded():
    x, w = small((4, 1, 32), np.float16), small((16, 32), np.float16, seed=1)
    first = convolution(x.shape, 16)
    again = first.replace(WEIGHT_REUSE=1, DECOMPRESS_ADDR0=0)
    assert rules(run([again], pack_features(x), pack_weights(w), check=False)[0]) == ["not-loaded"]
    assert (
        result([first.replace({0x4020: OTHER}), again], x, pack_weights(w), (4, 1, 16), np.float32) == x @ w.T
    ).all()


def test_weights_stay_in_their_own_banks_until_others_take_them():
    x, w = small((4, 1, 32), np.float16), small((2, 16, 32), np.float16, seed=1)
    stored = np.concatenate([pack_weights(each) for each in w])
    first = convolution(x.shape, 16)
    second = first.replace(DATA_BANK=2, WEIGHT_BANK=10, DECOMPRESS_ADDR0=B + w[0].nbytes)
    for task, weights in ((first, w[0]), (second, w[1])):
        again = task.replace(WEIGHT_REUSE=1, DECOMPRESS_ADDR0=0)
        assert (result([first, second, again], x, stored, (4, 1, 16), np.float32) == x @ weights.T).all()
    tall = convolution((32, 32, 32), 16).replace(FEATURE_BASE_ADDR=OTHER, DATA_BANK=3, WEIGHT_BANK=9)
    report, _ = run([first, tall, first.replace(WEIGHT_REUSE=1)], pack_features(x), stored, check=False)
    assert rules(report) == ["not-loaded"]


def test_weights_that_a_task_has_rewritten_are_read_again():
    x, w = small((4, 1, 32), np.float16), small((16, 32), np.float16, seed=1)
    product = convolution(x.shape, 16)
    double = elementwise((1, 64, 8), ew_cfg=0x108202C0).replace({0x5018: B, 0x4020: B})
    assert (result([product, double, product], x, pack_weights(w), (4, 1, 16), np.float32) == x @ (2 * w).T).all()


@pytest.mark.parametrize(("rows", "kernels", "depth"), [(1, 1, 3), (5, 7, 147), (3, 9, 140_001), (300, 301, 1500)])
def test_products_of_bytes_are_exact_in_any_shape_and_on_any_number_of_cores(rows, kernels, depth, monkeypatch):
    monkeypatch.setenv("CHIPLESS_CORES", "3")
    inputs, weights = (np.random.default_rng(n).integers(-128, 128, (n, depth), np.int16) for n in (rows, kernels))
    inputs[0] = weights[0] = -128
    totals = np.ones((rows, kernels + 1), np.int64)
    add_products(totals[:, :-1], inputs, weights)
    assert (totals[:, :-1] == 1 + inputs.astype(float) @ weights.T).all() and (totals[:, -1] == 1).all()


def test_every_half_is_converted_as_numpy_does():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, -1).T
    singles = np.random.default_rng(0).integers(0, 1 << 32, 1 << 16, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        for values, dtype in ((halves, np.float32), (singles, np.float16)):
            assert cast(values, dtype).tobytes() == values.astype(dtype).tobytes()


def test_weights_are_kept_between_submits_only_while_their_bytes_stay():
    core, x, w = Core(FindingLog()), np.ones((4, 32), np.float16), np.ones((16, 32), np.float16)
    buffers = {A: pack_features(x), B: pack_weights(w), OUT: np.zeros(64, np.float32)}
    for last in (1, 1, 1, 5, 5):
        buffers[B][-1] = last
        output, _ = core.execute(core.load(0, convolution((4, 1, 32), 16)), Memory.of_arrays(buffers))
        assert output.values.max() == 31 + last


def test_int8_sums_are_exact_past_the_24_bits_of_float32():
    x, w = np.full((1, 1, 4096), 127, np.int8), np.full((32, 4096), 127, np.int8)
    x[0, 0, 0] = 126
    task = convolution(x.shape, 32, "int8", "int32")
    assert (result([task], x, pack_weights(w), (1, 1, 32), np.int32) == 127 * (127 * 4096 - 1)).all()


@pytest.mark.parametrize("padded", [False, True])
def test_weights_that_are_packed_without_their_padding_channels_are_noticed(padded):
    x, w = small((4, 1, 24), np.int8), small((32, 24), np.int8, seed=1)
    stored = np.pad(w, [(0, 0), (0, 8)], constant_values=3) if padded else np.pad(w.ravel(), (0, 32 * 8))
    report, _ = run([convolution(x.shape, 32, "int8", "int32")], pack_features(x), stored, check=False)
    assert rules(report) == ([] if padded else ["weight-padding"])


@pytest.mark.parametrize(
    ("change", "rule", "words"),
    [
        ({"FEATURE_BASE_ADDR": 0x1000}, "out-of-bounds", "outside every buffer"),
        ({"DECOMPRESS_ADDR0": B + 16}, "out-of-bounds", "16 bytes past the end"),
        ({"DPU_DST_BASE_ADDR": OTHER - 16}, "out-of-bounds", "DPU writes"),
        ({"DECOMP_CONTROL": 1}, "unsupported", "decompression"),
        ({"FC_DATA_BANK": 1, "FC_SKIP_EN": 1}, "unsupported", "zero skipping"),
        ({"TP_EN": 1}, "unsupported", "transposing"),
        ({"CONV_Y_STRIDE": 0}, "geometry", "CONV_Y_STRIDE is 0"),
        ({"CONV_Y_STRIDE": 2}, "geometry", "more input than there is"),
    ],
)
def test_a_task_that_cannot_run_is_a_finding_and_writes_nothing(change, rule, words):
    report, out = run([convolution((4, 1, 32), 16).replace(**change)], *np.ones((2, 512), np.float16), check=False)
    assert (rules(report), out.any()) == ([rule], False)
    assert words in report.findings[0].message


def test_a_bank_for_zero_skipping_is_an_error_in_a_job_that_ends():
    task, data = convolution((4, 1, 32), 16).replace(FC_DATA_BANK=1), np.ones((2, 512), np.float16)
    report, out = run([task], *data, check=False)
    assert (rules(report), report.ok, out.any()) == (["skipping-bank"], False, True)
    assert run([task.replace(advice(str(report)))], *data)[0].findings == []


def test_int32_output_is_scaled_as_narrower_output_is():
    x, w = small((4, 32), np.int8), small((32, 32), np.int8)
    task = convolution((4, 1, 32), 32, "int8", "int32").replace(OUT_CVT_SCALE=20259, OUT_CVT_SHIFT=3)
    _, out = run([task], rknpu.pack_features(x), rknpu.pack_weights(w))
    assert (rknpu.unpack_features(out.view(np.int32)[:128], (4, 32)) == np.rint(x @ w.T.astype(int) * 20259 / 8)).all()


def test_an_input_that_nobody_wrote_is_found():
    x, task = chipless.empty(128, np.float16), convolution((4, 1, 32), 16)
    with pytest.raises(chipless.KernelFault, match="rknpu/uninitialized"):
        run([task], x, np.ones(512, np.float16))
    x[:] = 1
    assert run([task], x, np.ones(512, np.float16))[0].findings == []


def test_a_watched_task_keeps_what_it_wrote_and_a_late_one_stops():
    x = small((1, 4, 8), np.float16)
    report, _ = run([elementwise(x.shape)], x, watch="task 0")
    assert (report.watched["task 0"][0].values == x).all()
    assert rules(run([elementwise(x.shape)], x, timeout=1e-9, check=False)[0]) == ["kernel/timeout"]


def test_a_mismatch_names_the_last_task_to_write_the_element_or_none():
    x = np.ones((1, 4, 8), np.float16)
    half = elementwise((1, 2, 8), ew_cfg=0x108202C0)
    report, out = run([elementwise(x.shape), half], x, x)
    for pixel, words in ((1, "by task 1 at 0xf2000000: fp16 element-wise add"), (2, "by task 0"), (4, "did not write")):
        expected = np.repeat([2, 2, 1, 1, 0], 8).reshape(5, 8)
        expected[pixel] = 9
        for actual in (out.view(np.float16)[:40].reshape(5, 8), unpack_features(out, (5, 8), np.float16)):
            with pytest.raises(chipless.Mismatch, match=words):
                chipless.assert_close(actual, expected, report)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_run_shows_progress_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    run([elementwise((1, 4, 8))] * 3, np.ones(32, np.float16))
    assert ("chipless: 2 of 3 tasks run" in capsys.readouterr().err) == terminal


@pytest.mark.parametrize(
    ("buffers", "options", "words"),
    [
        ([], {}, "must map"),
        ({-1: np.ones(4)}, {}, "32-bit"),
        ({A: [1]}, {}, "NumPy array"),
        ({A: np.ones((4, 4))[:, 0]}, {}, "contiguous"),
        ({A: np.ones(4, ">f2")}, {}, "byte order"),
        ({A: np.ones(4), A + 8: np.ones(4)}, {}, "runs into"),
        ({A: np.ones(16), OUT: np.frombuffer(bytes(128))}, {}, "read-only"),
        ({}, {"watch": ["task 1"]}, "watch must be"),
        ({}, {"check": "yes"}, "check must be"),
    ],
)
def test_bad_arguments_are_refused(buffers, options, words):
    with pytest.raises(chipless.InputError, match=words):
        rknpu.Stream([elementwise((1, 4, 8))]).run(buffers, **options)


def mutated(chance):
    tasks = [
        convolution((4, 4, 32), 16, "int8", "int16", window=3, pad=1),
        convolution((4, 4, 32), 32, written="float16", depthwise=True),
        elementwise((2, 4, 16), ew_cfg=0x108003C4),
        elementwise((2, 4, 16), "int16").replace(LOOKUP),
        pooling((4, 4, 16), "float16", 0, 2, 2),
    ]
    while True:
        task = chance.choice(tasks)
        units = {address >> 12 for address in task.registers}
        fields = [field for each in REGISTERS.values() if each.address >> 12 in units for field in each.fields]
        registers = dict(task.registers)
        for field in chance.sample(fields, chance.randint(1, 6)):
            value = chance.choice([0, 1, 2, 3, -1, chance.getrandbits(32)])
            registers[field.address] = field.into(registers.get(field.address, 0), value)
        for address in chance.sample(sorted(registers), chance.choice([0, 0, 1, 3])):
            del registers[address]
        yield rknpu.Task(chance.choice([task.enable] * 8 + [task.enable | 0x10, chance.getrandbits(7)]), registers)


def test_random_fields_give_a_result_or_a_finding():
    tasks, seen = mutated(random.Random(0)), set()
    for _ in range(800):
        task = next(tasks)
        assert describe([task], fields=True)
        seen.add(tuple(rules(run([task], *np.ones((2, 8192), np.float16), check=False)[0])[:1]))
    assert {(), ("unsupported",), ("out-of-bounds",), ("geometry",)} <= seen


def test_random_words_give_a_finding_or_an_error():
    chance, loaded = random.Random(1), 0
    addresses = sorted({field.address for field in FIELDS.values()})
    for _ in range(300):
        words = [
            chance.choice([0x101, 0x201, 0x801, 0x1001, 0x2001, 0x4001, 0x8001, chance.getrandbits(16)]) << 48
            | chance.getrandbits(chance.choice([2, 32])) << 16
            | chance.choice(addresses)
            for _ in range(chance.randint(0, 200))
        ]
        for _ in range(chance.randint(0, 3)):
            words.insert(chance.randint(len(words) // 2, len(words) + 50), 0x81 << 48 | chance.getrandbits(7) << 16 | 8)
        with contextlib.suppress(chipless.Error):
            stream = rknpu.Stream.from_words(words)
            loaded += bool(str(stream))
            stream.run({0: np.zeros(4096, np.uint8)})
    assert loaded > 30


def test_an_operand_for_each_pixel_is_not_taken_for_a_constant():
    x, by_constant = small((1, 8, 8), np.int16), elementwise((1, 8, 8), "int16", ew_cfg=0x384)
    by_constant = by_constant.replace(ERDMA_DISABLE=1, **{f"EW_OPERAND_{lane}": 3 for lane in range(8)})
    assert (result([by_constant], x, None, x.shape, np.int16) == 3 * x).all()
    assert "a pixel" not in describe([by_constant])

    by_pixel = by_constant.replace(ERDMA_DISABLE=0, ERDMA_DATA_MODE=2, EW_DATA_MODE=2)
    factors = np.arange(-4, 4, dtype=np.int32)
    assert (result([by_pixel], x, factors, x.shape, np.int16) == x * factors[:, None]).all()
    assert f"multiply, with one value a pixel at {B:#x}" in describe([by_pixel])
