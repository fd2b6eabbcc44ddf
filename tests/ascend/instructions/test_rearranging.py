"""Compare, select, gather, sort and transpose, with the fused conversions and atomic copies."""

import operator

import numpy as np
import pytest

F16, F32, U8, U16, U32 = np.float16, np.float32, np.uint8, np.uint16, np.uint32
TESTS = ("eq", "ne", "lt", "le", "gt", "ge")
DENSE = (1, 1, 1, 8, 8, 8)
FUSED = {
    "vaddreluconv_f322f16": (F32, F16, lambda a, b: np.maximum(a + b, 0)),
    "vsubreluconv_f322f16": (F32, F16, lambda a, b: np.maximum(a - b, 0)),
    "vaddreluconv_f162s8": (F16, np.int8, lambda a, b: np.clip(np.rint(a + b), 0, 127)),
    "vsubreluconv_f162s8": (F16, np.int8, lambda a, b: np.clip(np.rint(a - b), 0, 127)),
    "vaddreluconv_s162s8": (np.int16, np.int8, lambda a, b: np.clip(a + b, 0, 127)),
    "vsubreluconv_s162s8": (np.int16, np.int8, lambda a, b: np.clip(a - b, 0, 127)),
    "vmulconv_f162s8": (F16, np.int8, lambda a, b: np.clip(np.rint(a * b), -128, 127)),
    "vmulconv_f162u8": (F16, U8, lambda a, b: np.clip(np.rint(a * b), 0, 255)),
}
ATOMIC_TYPES = {"f32": F32, "f16": F16, "bf16": "bfloat16", "s32": np.int32, "s16": np.int16, "s8": np.int8}


@pytest.fixture(scope="module")
def bench(vector):
    """One build for the whole file. A call is given by its pointers' types and its count of other arguments."""

    def like(name, types, others=0):
        return name, *(vector.ub(np.zeros(32, each)) for each in types), *[0] * others

    calls = [like(f"vcmpv_{test}", (U8, F32, F32), 7) for test in TESTS]
    calls += [like(f"vcmp_{test}", (F32, F32), 7) for test in TESTS]
    calls += [(*like(f"vcmpvs_{test}", (U8, F16)), 0.0, *[0] * 5) for test in TESTS]
    calls += [like(name, (target, source, source), 7) for name, (source, target, _) in FUSED.items()]
    calls += [like("vsel", (F32, F32, last), 8) for last in (F32, U8)]
    calls += [like("set_cmpmask", [each]) for each in (U8, F32, U32)] + [like("get_cmpmask", [U8])]
    calls += [like("vgather", (F16, U32), 3), like("vgatherb", (U32, U32), 4), like("vreducev2", (U16, U16, U8), 5)]
    calls += [like("vbitsort", (each, each, U32), 1) for each in (F16, F32)] + [like("vmrgsort4", [F32] * 5, 2)]
    calls += [like("vtranspose", (F16, F16)), like("set_va_reg_sb", (), 9), like("vcopy", (U16, U16), 5)]
    calls += [like(f"scatter_vnchwconv_b{bits}", (), 7) for bits in (8, 16, 32)]
    calls += [like("set_vector_mask", (), 2), ("set_mask_count",), ("set_mask_norm",)]
    calls += [(f"set_atomic_{mode}",) for mode in (*ATOMIC_TYPES, "add", "max", "min", "none")]
    vector.prepare(calls)
    return vector


def bits_of(packed):
    return np.unpackbits(packed, bitorder="little").astype(bool)


@pytest.mark.parametrize("test", TESTS)
def test_a_comparison_gives_one_bit_for_each_lane(bench, rng, test):
    a, b = rng.integers(0, 3, (2, 256)).astype(F32)
    a[5], halves, expect = np.nan, b.astype(F16), getattr(operator, test)
    pairs, scalar, register = np.zeros((3, 32), U8)
    bench.run(
        (f"vcmpv_{test}", bench.ub(pairs), bench.ub(a), bench.ub(b), 4, *DENSE),
        (f"vcmpvs_{test}", bench.ub(scalar), bench.ub(halves), 1.0, 2, 1, 1, 8, 8),
        (f"vcmp_{test}", bench.ub(a), bench.ub(b), 1, *DENSE),
        ("get_cmpmask", bench.ub(register)),
    )
    np.testing.assert_array_equal(bits_of(pairs), expect(a, b))
    np.testing.assert_array_equal(bits_of(scalar), expect(halves, 1))
    np.testing.assert_array_equal(bits_of(register)[:64], expect(a, b)[:64])


def test_vsel_takes_its_bits_from_the_register_or_from_ub(bench, rng):
    a, b = rng.random((2, 128), F32)
    bits, (same, scalar, fresh) = rng.integers(0, 256, 32).astype(U8), np.zeros((3, 128), F32)
    ub = bench.ub
    bench.run(
        ("set_cmpmask", ub(bits)),  # The first array, so it lies at address 0.
        ("vsel", ub(same), ub(a), ub(b), 2, *DENSE, 0),
        ("set_cmpmask", ub(np.full(8, 2.5, F32))),
        ("vsel", ub(scalar), ub(a), ub(bits), 2, *DENSE, 1),
        ("set_cmpmask", ub(np.zeros(8, U32))),
        ("vsel", ub(fresh), ub(a), ub(b), 2, *DENSE, 2),
    )
    chosen = bits_of(bits)[:128]
    np.testing.assert_array_equal(same, np.where(np.tile(chosen[:64], 2), a, b))
    np.testing.assert_array_equal(scalar, np.where(chosen, a, 2.5))
    np.testing.assert_array_equal(fresh, np.where(chosen, a, b))


@pytest.mark.parametrize(("byte", "broken"), [(0xFF, []), (0xFE, ["ascend/uninitialized-output"])])
def test_vsel_passes_on_only_the_undefined_values_that_it_takes(bench, byte, broken):
    ones = bench.ub(np.ones(64, F32))
    never_written = ones._replace(array=None, address=0x8000)
    select = ("vsel", bench.ub(np.zeros(64, F32)), ones, never_written, 1, *DENSE, 0)
    assert bench.rules_broken(("set_cmpmask", bench.ub(np.full(32, byte, U8))), select) == broken


def test_gathers_take_offsets_in_bytes(bench, rng):
    table, picks, blocks = rng.random(256).astype(F16), rng.integers(0, 240, 256), rng.integers(0, 16, 16)
    elements, whole = np.zeros(256, F16), np.zeros(128, U32)
    bench.run(
        ("vgather", bench.ub(table), bench.ub(np.zeros(256, U32)), 0, 8, 0),  # Places the table at 0.
        ("vgather", bench.ub(elements), bench.ub((2 * picks).astype(U32)), 32, 8, 2),
        ("vgatherb", bench.ub(whole), bench.ub((32 * blocks).astype(U32)), 0, 8, 1, 2),
    )
    np.testing.assert_array_equal(elements, table[picks + 16])
    np.testing.assert_array_equal(whole.view(F16).reshape(16, 16), table.reshape(16, 16)[blocks])


@pytest.mark.parametrize(("offset", "rule"), [(1, "ascend/misaligned"), (192 * 1024, "ascend/ub-overflow")])
def test_a_gather_checks_each_offset(bench, offset, rule):
    gather = ("vgather", bench.ub(np.zeros(128, F16)), bench.ub(np.full(128, offset, U32)), 0, 8, 1)
    assert bench.rules_broken(gather) == [rule]


@pytest.mark.parametrize(("pattern", "kept"), [(0, None), (1, np.s_[::2]), (2, np.s_[1::2]), (5, np.s_[2::4])])
def test_vreducev2_packs_what_each_repeat_keeps(bench, rng, pattern, kept):
    rows, bits, out = np.arange(96, dtype=U16), rng.integers(0, 256, 32).astype(U8), np.zeros(96, U16)
    bench.run(
        ("set_mask_count",),
        ("set_vector_mask", 0, 42),
        ("vreducev2", bench.ub(out), bench.ub(rows), bench.ub(bits), 2, 1, pattern, 3, 0),
    )
    expected = rows.reshape(2, 48)[:, :42][:, kept or bits_of(bits)[:42]].reshape(-1)
    np.testing.assert_array_equal(out, np.pad(expected, (0, 96 - expected.size)))


@pytest.mark.parametrize("dtype", [F16, F32])
def test_vbitsort_sorts_each_32_scores_with_their_indices(bench, rng, dtype):
    scores, out = rng.integers(-9, 9, 64).astype(dtype), np.zeros(512, U8).view(dtype)
    bench.run(("vbitsort", bench.ub(out), bench.ub(scores), bench.ub(np.arange(64, dtype=U32)), 2))
    order = sorted(range(64), key=lambda index: (index // 32, -scores[index]))
    assert out.view(U32)[1::2].tolist() == order
    np.testing.assert_array_equal(out.reshape(64, -1)[:, 0], scores[order])


@pytest.mark.parametrize("stops", [False, True])
def test_vmrgsort4_merges_sorted_lists(bench, rng, stops):
    lists = [[(score, 100 * at + score) for score in sorted(rng.choice(30, 8, False))[::-1]] for at in range(3)]
    arrays, out = [np.array(each, F32) for each in lists], np.zeros((24, 2), F32)
    lengths, config = 8 | 8 << 16 | 8 << 32, 1 | 0b0111 << 8 | stops << 12
    bench.run(("vmrgsort4", bench.ub(out), *map(bench.ub, [*arrays, arrays[0]]), lengths, config))
    merged = sorted((record for each in lists for record in each), key=lambda record: -record[0])
    count = min(merged.index(each[-1]) for each in lists) + 1 if stops else 24
    np.testing.assert_array_equal(out, merged[:count] + [(0, 0)] * (24 - count))


def test_vtranspose_turns_a_square(bench, rng):
    square, out = rng.random((16, 16)).astype(F16), np.zeros((16, 16), F16)
    bench.run(("vtranspose", bench.ub(out), bench.ub(square)))
    np.testing.assert_array_equal(out, square.T)


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_vnchwconv_transposes_the_listed_blocks(bench, rng, bits):
    memory = rng.integers(0, 256, 2048).astype(U8)
    source, before = memory[:1024].view(f"u{bits // 8}").reshape(2, 16, -1).copy(), memory[1024:].copy()
    staged = bench.ub(memory.view(U16))
    lists = [("set_va_reg_sb", at, *range(start, start + 256, 32)) for at, start in enumerate((1024, 1280, 0, 256))]
    bench.run(("vcopy", staged, staged, 0, 1, 1, 8, 8), *lists, (f"scatter_vnchwconv_b{bits}", 0, 2, 2, 16, 16, 0, 1))
    out = memory[1024:].view(source.dtype)
    if bits == 8:
        np.testing.assert_array_equal(out.reshape(2, 16, 32)[..., :16], source[..., 16:].swapaxes(1, 2))
        np.testing.assert_array_equal(out.reshape(32, 32)[:, 16:], before.reshape(32, 32)[:, 16:])
    else:
        np.testing.assert_array_equal(out, source.swapaxes(1, 2).reshape(-1))


def test_a_transpose_needs_its_lists(bench):
    assert bench.rules_broken(("scatter_vnchwconv_b16", 0, 2, 1, 0, 0, 0, 0)) == ["ascend/register-unset"]


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_conversion_rounds_and_saturates(bench, rng, name):
    source, target, expect = FUSED[name]
    (a, b), out = (rng.normal(0, 1, (2, 128)) * [[90], [9]]).astype(source), np.zeros(128, target)
    repeats = a.nbytes // 256
    bench.run((name, bench.ub(out), bench.ub(a), bench.ub(b), repeats, 1, 1, 1, 4, 8, 8))
    np.testing.assert_array_equal(out, expect(a, b).astype(target))


@pytest.mark.parametrize(
    ("kind", "name", "combine"),
    [*((kind, "add", np.add) for kind in ATOMIC_TYPES), ("f32", "max", np.maximum), ("s16", "min", np.minimum)],
)
def test_an_atomic_copy_combines_with_what_gm_holds(bench, rng, kind, name, combine):
    tile, out = rng.integers(-50, 50, (2, 32)).astype(ATOMIC_TYPES[kind])
    expected = combine(out, tile)
    copy = ("copy_ubuf_to_gm", out.view(U8), bench.ub(tile.view(U8)), 0, 1, tile.nbytes // 32, 0, 0)
    bench.run((f"set_atomic_{kind}",), (f"set_atomic_{name}",), copy, ("set_atomic_none",))
    np.testing.assert_array_equal(out, expected)
