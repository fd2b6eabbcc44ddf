"""A .rknn model through Rockchip's runtime, beside ONNX Runtime and beside the least that any such run must pay.

Usage: rknpu_infer.py MODEL.rknn MODEL.onnx INPUT.npy librknnrt.so, since we ship neither a model nor the runtime.
"""

import subprocess
import sys
from pathlib import Path

from measure import fastest, print_ratio, seconds

# isort: split
import numpy as np
import onnxruntime

from chipless import rknpu

COMMAND = "import sys; from chipless.cli.main import main; sys.exit(main())"


def python(*arguments):
    subprocess.run([sys.executable, "-c", *arguments], check=True, capture_output=True)


def main(model, original, given, runtime):
    options, values = onnxruntime.SessionOptions(), np.load(given)
    options.intra_op_num_threads = 1

    def peer():
        session = onnxruntime.InferenceSession(original, options)
        return session.run(None, {session.get_inputs()[0].name: values})

    first = seconds(lambda: rknpu.infer(model, values, runtime=runtime))
    reference, called, bare, whole = fastest(
        peer,
        lambda: rknpu.infer(model, values, runtime=runtime),
        lambda: python("import numpy"),
        lambda: python(COMMAND, "rknpu", "infer", model, given, "--runtime", runtime),
    )
    print(Path(model).name)
    print_ratio("rknpu.infer, the first call", first, "ONNX Runtime's load and run", reference)
    print_ratio("rknpu.infer, a later call", called, "ONNX Runtime's load and run", reference)
    print_ratio("chipless rknpu infer", whole, "starting Python with NumPy", bare)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
