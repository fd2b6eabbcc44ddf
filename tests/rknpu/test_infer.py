"""`rknpu infer`, on a model and a runtime of our own that have the vendor's forms."""

import contextlib
import json
import os
import random
import struct
from pathlib import Path

import numpy as np
import pytest
from rknpu.handwritten import OUT, A, convolution, elementwise, pooling, rules

import chipless
from chipless import rknpu
from chipless.cli.main import main
from chipless.machine.log import FindingLog
from chipless.rknpu.host import errata, guests, models
from chipless.rknpu.host.core import Core
from chipless.rknpu.host.layers import LayerResults
from chipless.rknpu.model.memory import Buffer, Memory
from chipless.toolchain import native

X = np.arange(24, dtype=np.float32).reshape(1, 4, 2, 3)


def flatbuffer(root):
    """A dict is a table, a list a vector of tables, and bytes or an array a vector. What is referred to comes later."""
    data, waiting = bytearray(4), [(0, root)]
    for reference, value in waiting:
        if isinstance(value, dict):
            slots = [4 + 4 * list(value).index(field) if field in value else 0 for field in range(22)]
            data += struct.pack("<24H", 48, 4 + 4 * len(value), *slots)
        else:
            data += bytes((len(data) + 4) % 8)  # Commands lie on multiples of 8.
        struct.pack_into("<I", data, reference, len(data) - reference)
        data += struct.pack("<i", 48 if isinstance(value, dict) else len(value))
        if isinstance(value, bytes | np.ndarray):
            data += bytes(value) + bytes(-len(bytes(value)) % 4)
            continue
        for each in value.values() if isinstance(value, dict) else value:
            waiting += [] if isinstance(each, int) else [(len(data), each)]
            data += struct.pack("<I", each if isinstance(each, int) else 0)
    return bytes(data)


def model(chip="rk3588", tasks=(), mean=0, offset=0, layer=None, toolkit="2.3.0", dtype="float32", shapes=()):
    """With no early `tasks`, it has one task that reads the layer's result of 16 bytes from `offset` on."""
    blobs = [{0: b"".join(struct.pack("<2xHI", *write) for write in task.registers.items())} for task in tasks]
    graph = {0: [{2: 7, 18: number} for number in range(len(blobs))], 1: [{2: b"Mul:/twice"}]}
    told = {"attrs": {"x": {"mean": np.ravel(mean).tolist(), "dtype": dtype}}, "dynamic_shapes": dict(shapes)}
    root = {2: [graph], 3: repr(told).encode(), 4: blobs}
    if not tasks:
        words = np.array(rknpu.Stream([elementwise((1, 1, 8)).replace({0x5018: offset})]).words, "<u8")
        extents = {3: np.int32([1, 1, 1, 1, 8]), 4: np.int32([1, 4, 1, 1])}
        graph[0] = [{0: 10, 1: 64, 2: 3, **extents, 5: b"inner", 12: 16, 13: 64}, {2: 9, 18: 0}, {2: 10, 18: 1}]
        graph[1][0][5] = np.int32([0])
        graph[7] = [{0: b"inner", 1: np.int32([[offset, (words & 0xFFFF == 0x5018).argmax()]])}]
        root[20] = [{0: words.tobytes()}, {0: bytes(40)}]
    if layer:
        operator, axis, *tensors = layer
        *inputs, output = range(len(graph[0]), len(graph[0]) + len(tensors))
        graph[0] += [{0: 10, 2: 3, 4: np.int32(shape), 12: size} for shape, size in tensors]
        graph[1].append({1: operator, 2: b"/second", 4: np.int32(inputs), 5: np.int32([output]), 8: {0: axis}})
    body = flatbuffer(root)
    links = [{"left": side, "left_tensor_id": 0, "right_tensor_id": at} for at, side in enumerate(("input", "output"))]
    tensors = [{"tensor_id": at, "url": name, "size": X.shape} for at, name in enumerate(("x", "out/y"))]
    summary = json.dumps({"graph": links, "norm_tensor": tensors, "version": toolkit, "target_platform": [chip]})
    return struct.pack("<8sQQ40x", b"RKNN", 6, len(body)) + body + struct.pack("<Q", len(summary)) + summary.encode()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAY", "none")
    Path("m.rknn").write_bytes(model())
    np.save("x.npy", X)
    return tmp_path


@pytest.fixture
def runtime():
    try:
        guests.requirements(guests.ARMHF, "the test", os.environ)
    except chipless.InputError as error:
        pytest.skip(str(error))
    return str(native.library(Path(__file__).with_name("runtime.cpp"), flags=guests.ARMHF.compiler_flags))


def test_the_command_saves_each_output_and_says_that_the_runtime_is_older(folder, runtime, capfd):
    assert main(["rknpu", "infer", "m.rknn", "--runtime", runtime, "x.npy", "-o", "out", "--cores", "3"]) == 0
    out, err = capfd.readouterr()
    assert "cores 7" in out and "out/y (1, 4, 2, 3): from 0 to 46" in out and "the runtime is 1.6.0" in err
    assert (np.load("out/out%2Fy.npy") == 2 * X).all()


def test_the_runtime_stays_for_the_next_call_until_something_changes_or_is_found(folder, runtime, capfd):
    def starts(given):
        assert (rknpu.infer("m.rknn", given, runtime=runtime).outputs["out/y"] == 2 * given).all()
        return capfd.readouterr().out.count("loaded")

    assert [starts(X), starts(X + 1), starts(-X)] == [1, 0, 0]
    Path("m.rknn").write_bytes(model(toolkit="2.3.1"))
    assert [starts(X), starts(X + 2)] == [1, 0]
    with pytest.raises(chipless.KernelFault, match=r"Mul:/twice \(submit 1, task 1\)"):
        rknpu.infer("m.rknn", X + 1000, runtime=runtime)
    with pytest.raises(chipless.InputError, match="ended by a signal"):
        starts(X), rknpu.infer("m.rknn", X + 2000, runtime=runtime)


def test_a_finding_names_its_layer_and_a_refusal_its_call(folder, runtime, monkeypatch):
    monkeypatch.setenv("WAY", "address")
    with pytest.raises(chipless.KernelFault, match=r"Mul:/twice \(submit 1, task 1\)"):
        rknpu.infer("m.rknn", X, runtime=runtime)
    monkeypatch.setenv("REFUSE", "")
    with pytest.raises(chipless.InputError, match="rknn_init returned -6"):
        rknpu.infer("m.rknn", X, runtime=runtime)


@pytest.mark.parametrize(
    ("offset", "way", "rule"),
    [(0, "square 255 and padding", None), (0, "square 256", "overflow"), (16, "none", "outside-tensor")],
)
def test_an_overflow_or_a_step_past_a_tensor_names_the_layer(folder, runtime, monkeypatch, offset, way, rule):
    monkeypatch.setenv("WAY", way)
    Path("m.rknn").write_bytes(model(offset=offset))
    report = rknpu.infer("m.rknn", X, runtime=runtime, check=False).report
    assert rules(report) == [rule] * bool(rule) and (not rule or "Mul:/twice" in str(report))
    assert rules(rknpu.lint(rknpu.load("m.rknn"))) == [rule] * bool(offset)


def recurrent(operator, inputs=24, hidden=32, copy=1):
    steps, weights = (4, 1, inputs), [((hidden, size, 1, 1), 0) for size in (inputs, hidden)]
    return operator, 0, (steps, 8 * inputs), *weights, (steps, copy), ((4, 1, 2 * hidden), 16 * hidden)


@pytest.mark.parametrize(
    ("operator", "hidden", "wrong"), [(b"exGRU", 24, True), (b"exGRU", 32, False), (b"exLSTM", 24, False)]
)
def test_a_gru_that_the_toolkit_pads_in_part_is_an_error_with_its_own_runtime_too(operator, hidden, wrong):
    layers = models.layers(model(layer=recurrent(operator, hidden=hidden)), "m", errata.OPERATORS)
    assert [each.rule.name for each in errata.faults("2.3.0", "2.3.0", layers)] == ["rknpu/miscompiled"] * wrong


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (recurrent(b"exGRU"), None),
        (recurrent(b"exGRU", inputs=20), "24 elements apart, and the runtime's 20"),
        (recurrent(b"exLSTM", hidden=12), "hidden size to a multiple of 8"),
        (recurrent(b"exLSTM", copy=256), "a copy of its input or result"),
        ((b"LogSoftmax", 1, ((1, 8, 1, 1), 16), ((1, 8, 1, 1), 16)), None),
        ((b"LogSoftmax", 3, ((1, 8, 2, 3), 96), ((1, 8, 2, 3), 96)), None),
        ((b"LogSoftmax", 2, ((1, 8, 2, 3), 96), ((1, 8, 2, 3), 96)), "axis 2 and all later axes"),
    ],
)
def test_a_layer_that_an_older_runtime_gets_wrong_is_an_error(layer, words):
    layers = models.layers(model(layer=layer), "m", errata.OPERATORS)
    found = [f"{each.also[0].note} {each.fix}" for each in errata.faults("1.6.0", "2.3.0", layers)]
    assert [words in each for each in found] == [True] * bool(words)
    for runtime, toolkit in (("2.3.0", "2.3.0"), ("1.6.0", "1.6.0"), ("", "2.3.0")):
        assert not list(errata.faults(runtime, toolkit, layers))


def test_infer_raises_on_a_layer_that_its_runtime_gets_wrong(folder, runtime):
    Path("m.rknn").write_bytes(model(layer=recurrent(b"exGRU", inputs=20)))
    with pytest.raises(chipless.KernelFault, match=r"old-runtime.*runtime 1.6.0 runs /second wrongly"):
        rknpu.infer("m.rknn", X, runtime=runtime)
    Path("m.rknn").write_bytes(model(layer=recurrent(b"exGRU", inputs=20), toolkit="1.6.0"))
    assert rknpu.infer("m.rknn", X, runtime=runtime).report.findings == []


@pytest.mark.parametrize("dtype", ["int64", "int8", ">f8"])
def test_an_input_of_any_type_gives_the_same_result(folder, runtime, dtype):
    assert (rknpu.infer("m.rknn", X.astype(dtype), runtime=runtime).outputs["out/y"] == 2 * X).all()


@pytest.mark.parametrize(
    ("shape", "mean", "wrong"),
    [
        ((1, 4, 2, 2), [1, 2, 3, 4], 0),
        ((1, 5, 2, 2), [1, 2, 3, 4, 5], 1),
        ((1, 2, 8), [1, 2], 1),
        ((1, 2, 8), [7, 7], 0),
    ],
)
def test_an_older_runtime_normalises_only_four_channels_of_an_image(shape, mean, wrong):
    ports = [models.Port("x", shape, "float32", True, mean, [1])]
    assert [len(list(errata.misnormalised(each, ports))) for each in ("1.6.0", "2.3.0")] == [wrong, 0]


def test_an_inner_layer_is_compared_with_the_tensor_of_its_name(folder, runtime, monkeypatch, capfd):
    onnx, _ = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    text = """<ir_version: 8, opset_import: ["": 17]> g (float[1,4,2,3] x) => (float[1,4,2,3] y) {
        inner = Constant <value = float[4] {65024, 65024, 65024, 0}> ()
        y = Add(x, x)
    }"""
    graph = onnx.parser.parse_model(text)
    graph.graph.output[0].name = graph.graph.node[1].output[0] = "out/y"
    onnx.save(graph, "m.onnx")
    monkeypatch.setenv("WAY", "square 255")
    assert main(["rknpu", "infer", "m.rknn", "x.npy", "--runtime", runtime, "--against", "m.onnx"]) == 0
    assert f"Mul:/twice: from 1.000000 to {0.75**0.5:.6f}" in capfd.readouterr().out


def test_a_layers_surfaces_have_room_for_a_multiple_of_four_pixels():
    x = np.arange(3 * 16, dtype=np.float16).reshape(1, 3, 16)
    result = models.Result("inner", 0, x.dtype, (1, 16, 1, 3), (1, 2, 1, 3, 8), 1, 0)
    task = elementwise(x.shape).replace(DPU_DST_SURF_STRIDE=4, SURF_ADD=4)
    memory = Memory([Buffer(A, rknpu.pack_features(x).view(np.uint8)), Buffer(OUT, np.zeros(128, np.uint8), asked=128)])
    kept, core = LayerResults(128, {"": result}, {""}), Core(FindingLog())
    kept.written(memory, core, state := core.load(0, task), core.execute(state, memory)[0])
    assert (kept.values()[""] == x.transpose(2, 0, 1)).all()


def test_an_image_may_have_its_channels_last_and_onnx_shows_where_an_output_differs(folder, runtime):
    onnx, _ = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    ports = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, X.shape)] for name in ("x", "out/y")]
    terms = onnx.numpy_helper.from_array(X + 5 + 3 * (X == 13).astype(np.float32), "terms")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", ["x", "terms"], ["out/y"])], "g", *ports, [terms])
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]), "m.onnx")
    Path("m.rknn").write_bytes(model(mean=5))
    result = rknpu.infer("m.rknn", X[0].transpose(1, 2, 0).astype(np.uint8), runtime=runtime, against="m.onnx")
    difference = result.differences["out/y"]
    assert (difference.index, difference.actual, difference.expected, difference.largest) == ((0, 2, 0, 1), 26, 29, 3)
    assert 0.999 < difference.cosine < 1 and (result.outputs["out/y"] == 2 * X).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x.npy", "x.npy"], "not a .rknn model"),
        (["other.rknn", "x.npy"], "compiled for rk3566"),
        (["dynamic.rknn", "x.npy"], "compiled with dynamic_input"),
        (["flags.rknn", "x.npy"], "values that its type, bool, cannot hold"),
        (["m.rknn"], "takes 1 input, not 0: x (1, 4, 2, 3)"),
        (["m.rknn", "m.rknn"], "not an array as numpy.save writes it"),
        (["m.rknn", "flat.npy"], "must have the shape (1, 4, 2, 3), not (24,)"),
        (["m.rknn", "x.npy", "--cores", "4"], "1, 2 or 3"),
        (["m.rknn", "x.npy"], "not a library for ARM"),
    ],
)
def test_bad_input_is_named(folder, capsys, arguments, words):
    Path("other.rknn").write_bytes(model("rk3566"))
    Path("dynamic.rknn").write_bytes(model(shapes={"x": [X.shape, (1, 4, 8, 8)]}))
    Path("flags.rknn").write_bytes(model(dtype="bool"))
    np.save("flat.npy", X.ravel())
    assert main(["rknpu", "infer", *arguments, "--runtime", "x.npy"]) == 2
    assert words in capsys.readouterr().err


def test_an_early_toolkits_tasks_have_no_targets_and_no_enable(folder):
    tasks = [convolution((4, 1, 32), 16), pooling((4, 4, 8), "float16", 1, 2, 2)]
    Path("m.rknn").write_bytes(model(tasks=tasks))
    assert [(each.enable, each.registers) for each in rknpu.load("m.rknn").tasks] == [
        (each.enable, each.registers) for each in tasks
    ]


def test_a_damaged_model_is_read_or_refused():
    chance, early, read = random.Random(0), model(tasks=[pooling((4, 4, 8), "float16", 1, 2, 2)]), 0
    for whole in (early, model(offset=16, layer=recurrent(b"exGRU"))) * 500:
        data = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        with contextlib.suppress(chipless.InputError):
            for reader in (models.parse, models.bare_tasks, models.results, models.overruns):
                reader(bytes(data), "m")
            list(errata.faults("1.6", "2.3", models.layers(bytes(data), "m", errata.OPERATORS)))
            read += 1
    assert 100 < read < 900
