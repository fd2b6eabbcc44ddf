"""Each misuse of TPipe and its queues, beside its fixed twin. All are one kernel, so that they share a build."""

import numpy as np
import pytest
from findings import labels, summary

import chipless
from chipless import ascend

SOURCE = r"""
#include "kernel_operator.h"
using namespace AscendC;
constexpr int COUNT = 64;
__global__ __aicore__ void kernel(int which, bool bug, __gm__ float* x, __gm__ float* out) {
    GlobalTensor<float> input, output;
    input.SetGlobalBuffer(x);
    output.SetGlobalBuffer(out);
    TPipe pipe;  // @pipe
    TQue<TPosition::VECIN, 1> in, spare;
    TQue<TPosition::VECOUT, 1> done;
    TBuf<> scratch;
    pipe.InitBuffer(in, 2, COUNT * 4);  // @make_in
    pipe.InitBuffer(done, 1, COUNT * 4);  // @make_done
    const auto is = [&](int number) { return bug && which == number; };
    const auto load = [&] {
        const auto tile = in.AllocTensor<float>();  // @alloc
        if (is(0)) in.EnQue(tile);  // @early_enque
        DataCopy(tile, input, is(1) ? COUNT - 1 : COUNT);  // @load
        if (!is(0) && !is(2) && !is(3)) in.EnQue(tile);  // @enque
        return tile;
    };
    for (int round = 0; round < 3; ++round) {
        auto tile = load();
        if (is(4)) load();
        if (!is(2) && !is(5)) tile = in.DeQue<float>();  // @deque
        auto result = done.AllocTensor<float>();
        Muls(result, tile, 2.0f, is(1) ? COUNT - 8 : COUNT);  // @compute
        if (is(1)) return;
        if (is(5)) in.DeQue<float>();
        if (is(6)) done.FreeTensor(tile);  // @wrong_queue
        if (!is(7)) in.FreeTensor(tile);  // @free
        if (is(8)) in.FreeTensor(tile);  // @free_again
        done.EnQue(result);
        DataCopy(output, done.DeQue<float>(), COUNT);
        done.FreeTensor(result);
        PipeBarrier<PIPE_ALL>();
    }
    if (which == 9) {
        load();
        if (!bug) in.DeQue<float>();
    }
    if (which == 10) {
        if (!bug) pipe.InitBuffer(spare, 1, 32);
        spare.AllocTensor<float>();  // @no_buffers
    }
    if (which == 11) {
        if (!bug) pipe.InitBuffer(scratch, 32);
        Duplicate(scratch.Get<float>(), 0.0f, 8);  // @no_memory
    }
    if (which == 12) {
        pipe.InitBuffer(scratch, bug ? COUNT : COUNT * 4);  // @make_scratch
        Duplicate(scratch.Get<float>(), 0.0f, COUNT);  // @fill
    }
    if (which == 13) {
        pipe.InitBuffer(scratch, 256 * 1024);  // @too_large
        Duplicate(scratch.Get<float>()[48 * 1024 - 3 * COUNT - 8], 0.0f, 8 + bug);  // @beyond_ub
    }
    if (which == 14) {
        if (!bug) pipe.Destroy();
        TPipe second;  // @second_pipe
    }
    if (which == 15) {
        pipe.InitBuffer(spare, 7, 32);
        if (!bug) in.FreeAllEvent();
        for (int each = 0; each < 7; ++each) {
            auto tensor = spare.AllocTensor<float>();
            spare.FreeTensor(tensor);  // @last_event
        }
    }
    if (which == 16) {
        TBufPool<TPosition::VECCALC> pool;
        pipe.InitBufPool(pool, 64);
        pool.InitBuffer(spare, 2, 32 + bug);  // @pool
    }
    if (which == 17) {
        TBuf<> many[62];
        for (int each = 0; each < 61 + bug; ++each) pipe.InitBuffer(many[each], 32);  // @many
    }
    if (which == 18) {
        TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> through;
        pipe.InitBuffer(through, 1, COUNT * 4);
        const auto tile = bug ? in.AllocTensor<float>() : through.AllocTensor<float>();
        DataCopy(tile, input, COUNT);  // @pass_in
        if (bug) in.EnQue(tile), in.DeQue<float>();
        else through.EnQue(tile), through.DeQue<float>();
        DataCopy(output[COUNT], tile, COUNT);  // @pass_out
    }
    if (which == 19) {
        pipe.InitBuffer(scratch, 64);
        const auto tile = scratch.Get<half>();
        Duplicate(tile, half(1), 16);
        const auto mode = bug ? RoundMode::CAST_NONE : RoundMode::CAST_RINT;
        Cast(tile[16].ReinterpretCast<int16_t>(), tile, mode, 16);  // @cast
    }
    if (which == 20) {
        const LocalTensor<float> tile(bug ? TPosition::A1 : TPosition::VECCALC, 4096, 8);
        Duplicate(tile, 0.0f, 8);  // @position
    }
    if (which == 21) {
        const LocalTensor<float> tile(TPosition::VECCALC, 4096, 256 * 64);
        Duplicate(tile, 0.0f, 64, 255 + bug, 1, 8);  // @repeats
    }
    if (which == 22) {
        const LocalTensor<float> tile(TPosition::VECCALC, 4096, 64);
        Duplicate(tile, 1.0f, 64);  // @set
        Adds(tile, tile, 1.0f, 64);  // @bump
        tile.SetValue(0, tile.GetValue(1));  // @scalar
    }
    if (which == 23) {
        const LocalTensor<float> tile(TPosition::VECCALC, 4096, 8);
        tile.SetValue(0, 1.5f);
        tile.SetValue(1, -2);
        printf("plain\n");
        AscendC::printf("%s %d %u %x ", "text", int8_t(-3), 7u, int16_t(-1));
        AscendC::printf("%.2f%% %f\n", half(0.25), tile.GetValue(2));
        const uint32_t shape[] = {2, 2};
        DumpTensor(tile, 5, 4, ShapeInfo(2, shape));
        DumpTensor(input[1], 6, 2);
        if (bug) printf("%d\n", 1.0f);  // @format
    }
    if (which == 24) ascendc_assert(!bug, "which is %d\n", which);  // @assert
    if (which == 25 && bug) DataCopy(in.AllocTensor<float>(), input, Nd2NzParams{1, 8, 8, 0, 8, 8, 1, 0});  // @fractals
    if (which >= 26) {
        TBuf<> neighbour;
        pipe.InitBuffer(scratch, 64);  // @make_small
        pipe.InitBuffer(neighbour, 4096);  // @make_large
        const auto small = scratch.Get<float>(), next = small[16], far = small[64], large = neighbour.Get<float>();
        Duplicate(small, 1.0f, 16), Duplicate(neighbour.Get<float>(), 1.0f, 1024);
        if (which == 26) Duplicate(next, 2.0f, bug ? 8 : 0), Duplicate(neighbour.Get<float>(), 2.0f, 8);  // @next
        if (which == 27) Abs(small, (bug ? far : small).ReinterpretCast<float>(), 8);  // @far
        if (which == 28) small.GetValue(15 + bug);  // @get
        if (which == 29) small.SetValue(15 + bug, 2.0f);  // @put
        if (which == 30) Duplicate(scratch.GetWithOffset<float>(8, 32 + 32 * bug), 2.0f, 8);  // @carve
        if (which == 31) ReduceMax(large, large, small, bug ? 1024 : 512);  // @work
        if (which == 32) ReduceMax(large, large, small, bug ? 512 : 256, true);  // @work
        if (which == 33) {
            const auto offsets = large[8].ReinterpretCast<uint32_t>();
            Duplicate(offsets, 60u + 4 * bug, 8);
            Gather(large, small, offsets, 0, 8);  // @gather
        }
        if (which == 34) {
            uint64_t to[16], from[16];
            for (int row = 0; row < 16; ++row)
                to[row] = uint64_t(large[512 + row * 8].GetPhyAddr()), from[row] = uint64_t(large.GetPhyAddr());
            from[15] = uint64_t(small.GetPhyAddr());
            TransDataTo5HD<float>(to, from, TransDataTo5HDParams(false, false, 2 + bug, 16, 1));  // @rows
        }
        if (which == 35) {
            pipe.InitBuffer(spare, 1, 32);
            const auto unset = spare.AllocTensor<int32_t>();
            Muls(unset, unset, int32_t(bug), 8);  // @times
            if (unset.GetValue(0)) small.SetValue(0, 1.0f);  // @decide
        }
        if (which == 37) Duplicate(large[8][bug ? -16 : -8], 2.0f, 8);  // @back
        if (which == 36) ascendc_assert(!bug);  // @plain_assert
    }
}
"""
X = np.arange(64, dtype=np.float32)

# The number of the case, its one finding with the lines, and words that the finding must have.
BUGS = {
    "EnQue before the copy": (0, ("pipe-race", "compute", "load", "early_enque", "make_in"), "move the EnQue"),
    "a count in part of a block": (1, ("count-rounded-down", "load"), "drops the last 28"),
    "no EnQue or DeQue": (2, ("pipe-race", "compute", "load", "make_in"), "call EnQue after"),
    "DeQue with no EnQue": (3, ("queue-misuse", "deque", "make_in"), "VECIN queue empty"),
    "EnQue beyond the depth": (4, ("queue-misuse", "enque", "enque", "make_in"), "its depth is 1"),
    "use before DeQue": (5, ("pipe-race", "compute", "load", "enque", "make_in"), "call DeQue before"),
    "another queue's tensor": (6, ("queue-misuse", "wrong_queue", "make_done", "make_in"), "not one of its own"),
    "no FreeTensor": (7, ("queue-exhausted", "alloc", "deque", "make_in"), "has 2 buffers"),
    "FreeTensor twice": (8, ("queue-misuse", "free_again", "free"), "already freed"),
    "a tensor left queued": (9, ("queue-not-drained", "enque"), "left in the VECIN queue"),
    "a queue with no InitBuffer": (10, ("queue-misuse", "no_buffers"), "call InitBuffer"),
    "a TBuf with no InitBuffer": (11, ("queue-misuse", "no_memory"), "no memory"),
    "a size in elements": (12, ("tensor-overrun", "fill", "make_scratch"), "192 bytes past the end of a TBuf"),
    "more than UB holds": (13, ("ub-overflow", "beyond_ub", "too_large"), "holds 192 KB"),
    "two TPipes": (14, ("tpipe-limit", "second_pipe", "pipe"), "second TPipe"),
    "nine event IDs": (15, ("tpipe-limit", "last_event", "free", "last_event"), "V_MTE2"),
    "more than a pool holds": (16, ("tpipe-limit", "pool"), "128 bytes"),
    "65 buffers": (17, ("tpipe-limit", "many"), "at most 64"),
    "a store from VECIN": (18, ("pipe-race", "pass_out", "pass_in", "make_in"), "orders only MTE2 and V"),
    "a mode that the cast lacks": (19, ("parameter-range", "cast"), "no such rounding mode"),
    "a vector operation on L1": (20, ("wrong-unit", "position"), "at A1"),
    "256 repeats": (21, ("parameter-range", "repeats"), "256"),
    "a float for %d": (23, ("print-format", "format"), "%d cannot print"),
    "a false assertion": (24, ("crash", "assert"), "trap"),
    "a call that is not modelled": (25, ("unsupported", "fractals"), "Nd2NzParams into UB"),
    "an offset of the whole length": (26, ("tensor-overrun", "next", "make_small"), "at byte 64 of a TBuf"),
    "an offset in bytes": (27, ("tensor-overrun", "far", "make_small"), "at byte 256 of a TBuf"),
    "GetValue past the end": (28, ("tensor-overrun", "get", "make_small"), "has only 64"),
    "SetValue past the end": (29, ("tensor-overrun", "put", "make_small"), "has only 64"),
    "GetWithOffset past the end": (30, ("tensor-overrun", "carve", "make_small"), "has only 64"),
    "a small work tensor": (31, ("tensor-overrun", "work", "make_small"), "past the end"),
    "no room for the index's rounds": (32, ("tensor-overrun", "work", "make_small"), "TBuf"),
    "a gather past its source": (33, ("tensor-overrun", "gather", "make_small"), "4 bytes past the end"),
    "a listed row that runs on": (34, ("tensor-overrun", "rows", "make_small"), "32 bytes past the end"),
    "a product with 1, where 0 would clear": (35, ("uninitialized-decision", "decide", "times"), "never-written"),
    "an offset before the buffer": (37, ("tensor-overrun", "back", "make_large"), "at byte -32 of a TBuf"),
    "an assertion with no message": (36, ("crash", "plain_assert"), "trap"),
}
# Huawei's headers convert these in their own ways, or need less room, and so give the model no sign.
ONLY_IN_SUBSET = {11, 19, 20, 21, 25, 32}


@pytest.fixture(scope="module")
def launch(build, headers):
    kernel = build(SOURCE, include=headers)

    def run(which, bug, **options):
        out = chipless.empty(128, np.float32)
        return kernel.launch(which, bug, X, out, check=False, **options), out

    return run


@pytest.mark.parametrize("name", BUGS)
def test_each_misuse_gives_one_finding_in_the_terms_of_its_queue(launch, headers, name):
    which, expected, words = BUGS[name]
    if headers and which in ONLY_IN_SUBSET:
        pytest.skip("only our subset finds it")
    report, _ = launch(which, True)
    assert summary(report) == [expected[:2] if headers and which == 15 else expected]
    assert words in str(report)


@pytest.mark.parametrize("name", [name for name in BUGS if BUGS[name][0] >= 8])
def test_each_twin_is_silent(launch, name):
    """The cases before 8 share the twin of 8."""
    report, out = launch(BUGS[name][0], False)
    assert report.findings == []
    assert (out[:64] == 2 * X).all()


def test_an_assertion_with_no_message_prints_its_condition(launch):
    assert launch(36, True)[0].printed == ["block 0 vector: assertion failed: !bug"]


@pytest.mark.parametrize(("size", "blocks", "call"), [(60, 1, "DataCopyPad"), (64, 2, "SyncAll()")])
def test_the_fix_for_an_overrun_or_a_shared_output_names_an_ascendc_call(build, size, blocks, call):
    (finding,) = build(SOURCE).launch(8, False, X, np.zeros(size, np.float32), blocks=blocks, check=False).findings
    assert call in finding.fix


def test_the_compiler_orders_vector_and_scalar_work_on_tensors_unless_told_not_to(launch):
    assumed = launch(22, False)[0]
    assert assumed.findings == [] and [each.rule for each in assumed.advice] == ["ascend/assumed-auto-sync"]
    assert "advice[ascend/assumed-auto-sync]" in str(assumed) and labels(assumed.advice[0]) == ["bump", "set"]
    assert launch(22, False, auto_sync=True)[0].advice == []
    found = {each[:3] for each in summary(launch(22, False, auto_sync=False)[0])}
    assert found == {("missing-vector-barrier", "bump", "set"), ("pipe-race", "scalar", "bump")}


def test_what_is_printed_is_in_the_report_and_on_the_screen(launch, capsys):
    lines = [
        "plain",
        "text -3 7 ffff 0.25% ?",
        *("DumpTensor 5: 4 float32 in UB", "[1.5, -2.0]", "[?, ?]"),
        *("DumpTensor 6: 2 float32 in GM", "[1.0, 2.0]"),
    ]
    report, _ = launch(23, False)
    assert report.printed == [f"block 0 vector: {line}" for line in lines]
    assert capsys.readouterr().out.splitlines() == report.printed


def test_a_false_assertion_prints_its_message(launch):
    assert launch(24, True)[0].printed == ["block 0 vector: assertion failed: !bug", "block 0 vector: which is 24"]


def test_advice_fails_no_strict_launch_and_is_saved(build, tmp_path):
    report = build(SOURCE).launch(22, False, X, np.zeros(128, np.float32), check="strict")
    report.save(tmp_path / "report.json")
    assert chipless.Report.load(tmp_path / "report.json").advice == report.advice != []


def test_queues_that_one_line_makes_in_the_same_memory_are_told_apart(tmp_path, monkeypatch, headers):
    monkeypatch.undo()  # The last round must go from plans back to Python, as it does by default.
    (source := tmp_path / "twins.cpp").write_text("""
        #include "kernel_operator.h"
        using namespace AscendC;
        __global__ __aicore__ void kernel(int count, __gm__ float* out) {
            GlobalTensor<float> output;
            output.SetGlobalBuffer(out);
            TPipe pipe;
            TBufPool<TPosition::VECCALC> pools[2];
            TQue<TPosition::VECOUT, 1> queues[2];
            pipe.InitBufPool(pools[0], 32);
            pipe.InitBufPool(pools[1], 32, pools[0]);
            for (int each = 0; each < count; ++each) pools[each].InitBuffer(queues[each], 1, 32);
            for (int round = 0; round < 2000; ++round) {
                if (TBuf<> spare; round == 1999) pipe.InitBuffer(spare, 32);
                auto tile = queues[0].AllocTensor<float>();
                Duplicate(tile, float(round), 8);
                queues[0].EnQue(tile);
                DataCopy(output[8 * round], queues[0].DeQue<float>(), 8);
                queues[0].FreeTensor(tile);
            }
        }""")
    out = chipless.empty(8 * 2000, np.float32)
    assert ascend.load(source, include=headers).launch(2, out).findings == []
    assert out.tolist() == np.repeat(range(2000), 8).tolist()


def test_an_alloc_that_the_library_would_spin_in_stops_the_kernel(build):
    """These are the calls that Huawei's headers are given, so the test needs no copy of those."""
    kernel = build("""extern "C" __global__ __aicore__ void k() {
        ascendc_saw_pipe(1), ascendc_saw_queue(1, 2, 9, 1, 0), ascendc_saw_buffer(1, 2, 2, 2, 0, 64);
        ascendc_saw_alloc(2), ascendc_saw_alloc(2);
        for (volatile bool is_free = false; !is_free;) {}
    }""")
    assert [each.rule for each in kernel.launch(check=False, timeout=5).findings] == ["ascend/queue-exhausted"]
