"""A bench that runs a list of intrinsic calls, so that one build serves many tests.

A call is a tuple of the intrinsic's name and its arguments. A plain array is a GM pointer, a float is passed as a
float, and `bench.ub(array)` or its kin is a pointer to a copy of the array in that memory.
"""

from typing import NamedTuple

import numpy as np
import pytest

BLOCK, FRACTAL = 32, 512
C_TYPES = {"float16": "half", "float32": "float", "bfloat16": "bfloat16_t"}
KERNEL = """
__global__ __aicore__ void bench(__gm__ uint8_t* script) {
    for (auto word = (__gm__ uint64_t*)script; word[0];) {
        switch (word[0]) {
            %s
        }
        pipe_barrier(PIPE_ALL);
    }
}
"""


class OnChip(NamedTuple):
    memory: str
    dtype: np.dtype
    array: np.ndarray | None = None
    """What the memory holds at the start. One in UB or L1 is updated at the end."""
    address: int = 0


class Bench:
    def __init__(self, build, cores):
        self._build, self._cores = build, cores
        self._kernels = []

    @staticmethod
    def ub(array):
        return OnChip("ubuf", array.dtype, array)

    @staticmethod
    def l1(array):
        return OnChip("cbuf", array.dtype, array)

    @staticmethod
    def l0a(array):
        return OnChip("ca", array.dtype, array)

    @staticmethod
    def l0b(array):
        return OnChip("cb", array.dtype, array)

    @staticmethod
    def l0c(dtype, address=0):
        return OnChip("cc", np.dtype(dtype), address=address)

    def prepare(self, calls):
        """Build one kernel for calls with these names and types, unless there is one already."""
        wanted = {statement(call) for call in stage(calls)}
        for statements, kernel in self._kernels:
            if wanted <= set(statements):
                return statements, kernel
        statements = sorted(wanted)
        cases = "\n".join(f"case {number}: {text} break;" for number, text in enumerate(statements, 1))
        self._kernels.append((statements, self._build(KERNEL % cases, cores=self._cores)))
        return self._kernels[-1]

    def run(self, *calls, check="strict"):
        statements, kernel = self.prepare(calls)
        script = []
        for call in stage(calls):
            script += [np.uint64(statements.index(statement(call)) + 1), *map(word, call[1:])]
        return kernel.launch((*script, np.uint64(0)), check=check)

    def rules_broken(self, *calls):
        return [finding.rule for finding in self.run(*calls, check=False).findings]


def stage(calls):
    """Give each on-chip array an address, and add the copies that bring it in and take it out."""
    placed, free, before, after = {}, {}, [], []

    def place(operand):
        if not isinstance(operand, OnChip) or operand.array is None:
            return operand
        memory, _, array, _ = operand
        if (memory, id(array)) not in placed:
            address = placed[memory, id(array)] = free.get(memory, 0)
            free[memory] = address + array.nbytes + -array.nbytes % FRACTAL
            host, chip = array.reshape(-1).view(np.uint8), OnChip(memory, np.dtype(np.uint8), address=address)
            if memory in ("ca", "cb"):
                before.append((f"load_gm_to_{memory}", chip, host, 0, array.nbytes // FRACTAL, 1, 0, 0, 0))
            else:
                before.append((f"copy_gm_to_{memory}", chip, host, 0, 1, array.nbytes // BLOCK, 0, 0))
                after.append((f"copy_{memory}_to_gm", host, chip, 0, 1, array.nbytes // BLOCK, 0, 0))
        return operand._replace(address=placed[memory, id(array)])

    body = [tuple(map(place, call)) for call in calls]
    return before + body + after


def statement(call):
    name, *arguments = call
    texts = ", ".join(expression(argument, f"word[{index}]") for index, argument in enumerate(arguments, 1))
    return f"{name}({texts}); word += {len(call)};"


def expression(argument, source):
    if isinstance(argument, OnChip | np.ndarray):
        element = C_TYPES.get(argument.dtype.name, f"{argument.dtype.name}_t")
        return f"(__{getattr(argument, 'memory', 'gm')}__ {element}*){source}"
    return f"float(__builtin_bit_cast(double, +{source}))" if isinstance(argument, float) else f"int64_t({source})"


def word(argument):
    if isinstance(argument, np.ndarray):
        return argument
    if isinstance(argument, float):
        return np.float64(argument)
    return np.uint64(int(argument.address if isinstance(argument, OnChip) else argument) % 2**64)


@pytest.fixture(scope="session")
def vector(build):
    return Bench(build, "vector")


@pytest.fixture(scope="session")
def cube(build):
    return Bench(build, "cube")


@pytest.fixture
def rng():
    return np.random.default_rng(910)
