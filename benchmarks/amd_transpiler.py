"""The transpiler beside a native compile."""

import itertools
import os
import statistics
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from measure import fastest

# isort: split
from chipless import amd
from chipless.amd.host.code import run

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from amd.suite import CASES, KERNELS


def instruction_counts(opt):
    ratios, transpiled = {False: {}, True: {}}, cache(lambda path: amd.transpile(amd.load(path)))
    for case in (case for case in CASES if opt or not case.from_triton):
        translated, native = transpiled(case.code("gfx1250", opt)), amd.load(case.code("gfx942", opt))
        ours, theirs = (
            run(code, case.kernel, case.arguments(), **case.launch(chip))[0].instructions
            for code, chip in ((translated, "gfx1250"), (native, "gfx942"))
        )
        ratios[case.uses_lanes].setdefault(case.kernel, []).append(ours / theirs)
    print(f"instructions executed at -O{opt}, transpiled over native, with each kernel counted once")
    for uses_lanes, kernels in ratios.items():
        each = {name: statistics.geometric_mean(values) for name, values in kernels.items()}
        worst, kind = max(each, key=each.get), "with" if uses_lanes else "without"
        mean = statistics.geometric_mean(each.values())
        print(
            f"{len(each)} {kind} lane or matrix operations: geometric mean {mean:.2f}, most {each[worst]:.2f} ({worst})"
        )


def transpiling_time(folder):
    caches, ratios = itertools.count(), {}

    def cold_compile(source):
        os.environ["CHIPLESS_CACHE"] = str(folder / f"cache-{next(caches)}")
        amd.compile(source, "gfx942")

    for source in sorted(KERNELS.glob("*.hip")):
        ours, theirs = fastest(partial(amd.transpile, amd.compile(source, "gfx1250")), partial(cold_compile, source))
        ratios[source.name] = ours / theirs
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.get)
    print("time to transpile a file, over the time to compile it for gfx942")
    print(f"{len(ratios)} files: geometric mean {mean:.2f}, most {ratios[worst]:.2f} ({worst})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        instruction_counts(2)
        instruction_counts(0)
        transpiling_time(Path(scratch))
