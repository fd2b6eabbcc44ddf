"""Each primitive operation gives the same bits in the executor as on NumPy, and leaves the same ones undefined.

One kernel has an instruction for each case, whose meaning the test supplies. conftest.py compares the bytes.
"""

import random
from itertools import product

import numpy as np
from amd import assembly, random_instructions

from chipless.amd.host import launch
from chipless.amd.host.arguments import Binding
from chipless.amd.host.code import binary_of, run
from chipless.amd.model.arithmetic import OPERATIONS
from chipless.amd.model.executor import plans
from chipless.amd.model.executor.aftermath import Spans
from chipless.amd.model.geometry import Geometry
from chipless.amd.model.lanes import Lanes
from chipless.amd.semantics.step import split
from chipless.amd.semantics.table import MEANINGS
from chipless.amd.semantics.values import BOOL, TYPES, U32, U64, unsigned
from chipless.amd.semantics.wave import Access

GROUPS, LANES = 4, 4 * assembly.LANES
GEOMETRY = Geometry((GROUPS, 1, 1), (assembly.LANES, 1, 1), 0)
ROWS = 4 * 2 + 4 * 2 + 2
"""For a case: the two words of each operand, their undefined bits, and the bits of the result to store."""
INTEGERS, FLOATS = "u16 i16 u32 i32 u64 i64", "f16 f32 f64"
# The types of the operands, and then of the result. T is each of the types in turn.
SIGNATURES = [
    ("add sub mul and or xor min max", INTEGERS, "T T T"),
    ("shl shr", INTEGERS, "T count T"),
    ("add_sat sub_sat", "u16 i16 u32 i32", "T T T"),
    ("eq lt le", f"{INTEGERS} {FLOATS}", "T T bool"),
    ("and or xor eq", "bool", "T T T"),
    ("not", "bool u16 u32 u64", "T T"),
    ("ctpop ctlz cttz bitreverse", "u32 u64", "T T"),
    ("select", "bool u16 u32 f64", "bool T T T"),
    ("perm", "u32", "T T selector T"),
    ("add sub mul min max min_ieee max_ieee minimum maximum", FLOATS, "T T T"),
    ("fma div_fixup", FLOATS, "T T T T"),
    ("neg abs flush floor ceil trunc roundeven frexp_mant rcp rsq sqrt", FLOATS, "T T"),
    ("exp2 log2 sin cos", "f16 f32", "T T"),
    ("fract", "f32 f64", "T T"),
    ("frexp_exp", FLOATS, "T i32"),
    ("ldexp", FLOATS, "T exponent T"),
    ("class", FLOATS, "T u32 bool"),
    ("div_scale", "f32 f64", "T T bool T"),
    ("div_scaled", "f32 f64", "T T bool bool"),
    ("div_fmas", "f32", "T T T bool T"),
    *(("convert", "u8 i8 u16 i16 u32 i32 u64 i64", f"{each} T") for each in ("bool", "u8", "i16", "u32", "i32", "i64")),
    *(("convert", "u8 u16 i16 u32 i32 f16 f32 f64", f"{each} T") for each in FLOATS.split()),
    *(("convert", FLOATS, f"{each} T") for each in ("u16", "i16", "u32", "i32")),
]
CASES = [
    (operation, *signature.replace("T", type).split())
    for operations, types, signature in SIGNATURES
    for operation, type in product(operations.split(), types.split())
    if (operation, signature) != ("convert", f"{type} T")
]
SHIFTS = [(operation, type, by, type) for operation in ("shl", "shr") for type in ("u64", "i64") for by in (5, 32, 40)]
CASES += SHIFTS
DERIVED = {"ne": lambda a, b: a.ne(b), "scale": lambda a, count: a.to(U64) * count}
"""What takes the executor fewer steps than it takes operations."""
CASES += [("ne", type, type, "bool") for type in ("u32", "u64")] + [
    ("scale", type, by, "u64") for type in ("i32", "u64") for by in (2, 16)
]


def type_of(name):
    return BOOL if name == "bool" else TYPES[{"exponent": "i32", "selector": "u32"}.get(name, name)]


def edge_bits(rng, name):
    if name == "exponent":
        return rng.randrange(-300, 300) * rng.choice((1, 8)) % (1 << 32)
    if name in ("count", "selector", "bool"):
        return rng.getrandbits(32) & (0x0F0F0F0F if name == "selector" else 0xFF)
    return random_instructions.edge(rng, name if name[0] == "f" else f"i{max(16, int(name[1:]))}")


class Kernel:
    def __init__(self, folder, patch):
        patch.setattr(plans, "_plans", {})
        patch.setitem(MEANINGS, "s_sleep", self.meaning)
        lines = ["s_load_dwordx4 s[60:63], s[0:1], 0", "v_lshl_add_u32 v63, s2, 7, v0", "s_waitcnt lgkmcnt(0)"]
        self.code = assembly.kernel(folder, "gfx942", [*lines, *(f"s_sleep {n}" for n in range(len(CASES)))])
        self.binary = binary_of(self.code)
        self.kernel = self.binary.kernels["test"]
        self.undefined = np.zeros((len(CASES), 2, LANES), np.uint32)

    def meaning(self, step):
        wave, number = step.wave, step.sources[0].number
        operation, *names, result = CASES[number]

        def access(base, row):
            pointer = wave.get(("s", base)).join(wave.get(("s", base + 1)))
            return Access("global", pointer, (wave.get(("v", 63)) * 4 + 4 * LANES * row).to(U64), 4, wave.active)

        def word(row):
            return wave.load(access(60, ROWS * number + row))[0]

        def operand(index, name):
            if isinstance(name, int):
                return wave.constant(name, type_of(names[0]))
            type, never_set = type_of(names[0] if name == "count" else name), wave.kept(("v", 50))
            low, high = ((word(at) & ~word(8 + at)) | (never_set & word(8 + at)) for at in (2 * index, 2 * index + 1))
            if name == "bool":
                return (low & 1).ne(0)
            value = low.join(high).to(unsigned(type)).view(type)
            return value & 8 * type.itemsize - 1 if name == "count" else value

        first, *others = (operand(*each) for each in enumerate(names))
        if operation in DERIVED:
            value = DERIVED[operation](first, names[1] if isinstance(names[1], int) else others[0])
        else:
            value = first.apply(operation, type_of(result), *others)
        for index, each in enumerate(split(value.view(unsigned(value.type)).to(U64))):
            if isinstance(each, Lanes):
                self.undefined[number, index] = np.broadcast_to(each.mask, (LANES // 64, 64)).ravel()
            wave.store(access(62, 2 * number + index), [(each & word(16 + index)).view(U32)])
        wave.wait("load", 0)

    def run(self, inputs, **options):
        arguments = inputs, np.zeros((len(CASES), 2, LANES), np.uint32)
        return run(self.code, "test", arguments, GROUPS, assembly.LANES, **options)[0]


def test_the_cases_have_every_operation_but_one():
    assert set(OPERATIONS) - {each[0] for each in CASES} == {"trig_preop"}


def test_each_gives_the_same_bits_and_leaves_the_same_ones_undefined(tmp_path, monkeypatch):
    rng, noise = random.Random(0), np.random.default_rng(0)
    names = {name for case in CASES for name in case[1:-1] if isinstance(name, str)}
    pools = {name: np.array([edge_bits(rng, name) for _ in range(4 * LANES)], U64) for name in sorted(names)}
    inputs = np.zeros((len(CASES), ROWS, LANES), np.uint32)
    for rows, (_, *operands, _) in zip(inputs, CASES, strict=True):
        for index, name in enumerate(each for each in operands if each in pools):
            rows[2 * index : 2 * index + 2] = noise.choice(pools[name], LANES).view(U32).reshape(-1, 2).T
        rows[2:4, ::8] = rows[:2, ::8] if operands[:1] == operands[1:2] else rows[2:4, ::8]
        # The last waves have an undefined bit here and there.
        rows[8:16, -128:] = (1 << noise.integers(-16, 32, (8, 128)).clip(0)) * (noise.random((8, 128)) < 0.2)

    kernel = Kernel(tmp_path, monkeypatch)
    assert kernel.run(inputs, natively=False).report.findings == []
    inputs[:, 16:] = ~(undefined := kernel.undefined.copy())

    assert isinstance(kernel.run(inputs).memory, Spans)

    # With any one of the undefined bits in its output, the executor leaves the launch to the model.
    monkeypatch.setattr(launch, "_on_model", lambda *_, **__: None)
    binding = Binding(kernel.kernel, (inputs, np.zeros_like(undefined)), np.zeros(1, np.uint8))
    for number, marks in enumerate(undefined):
        word, lane = rng.choice(np.argwhere(marks).tolist())
        bit = rng.choice([1 << at for at in range(32) if marks[word, lane] >> at & 1])
        inputs[number, 16 + word, lane] ^= bit
        assert launch.launch(kernel.binary, kernel.kernel, GEOMETRY, binding.arguments) is None, CASES[number]
        inputs[number, 16 + word, lane] ^= bit
