"""Feeds one of our readers damaged copies of sample files, under a cap on memory and on time.

    python tools/fuzz.py report 600 tests/report/version_1.json

Anything but a result or a chipless.Error is printed once for each place that raises it, and its input is kept.
"""

import argparse
import contextlib
import io
import json
import random
import resource
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import chipless
from chipless.cli.main import main as command

MOST_BYTES, MOST_SECONDS = 6 << 30, 10
NUMBERS = [0, 1, -1, 2, 64, 255, 1 << 15, 1 << 16, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 40, (1 << 63) - 1]
ODD_VALUES = [
    *NUMBERS,
    10**400,
    0.5,
    float("nan"),
    float("inf"),
    None,
    True,
    "",
    "x",
    "\0",
    "\ud800",
    [],
    [[]],
    {},
    {"": 0},
]


def code_object(path):
    command(["amd", "inspect", str(path)])
    if command(["amd", "lint", str(path)]) != 2:
        command(["amd", "transpile", str(path), "-o", f"{path}.out"])


def stream(path):
    command(["rknpu", "decode", "--fields", str(path)])
    command(["rknpu", "lint", str(path)])


def report(path):
    for suffix in ("txt", "html", "sarif", "json"):
        command(["view", str(path), "-o", f"{path}.{suffix}"])


def checkpoint(path):
    from chipless import svdquant

    svdquant.load(path)


READERS = {reader.__name__: reader for reader in (code_object, stream, report, checkpoint)}


def damaged(data, draw):
    if data.startswith(b"{") and draw.random() < 0.9:
        return json.dumps(changed(json.loads(data), draw)).encode()
    if data[8:9] == b"{" and draw.random() < 0.8:  # safetensors has a length, and then JSON.
        end = 8 + int.from_bytes(data[:8], "little")
        header = damaged(data[8:end], draw)
        return struct.pack("<Q", len(header)) + header + data[end:]
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 4, 16])):
        at, other, size = draw.randrange(len(data) + 1), draw.randrange(len(data) + 1), draw.choice([1, 2, 4, 8])
        edits = [
            (at, at + size, draw.randbytes(size)),
            (at, at + 1, bytes([draw.choice(b"0123456789abcdef")])),
            (at - at % size, at - at % size + size, (draw.choice(NUMBERS) % 256**size).to_bytes(size, "little")),
            (at, at + 8 * size, data[other : other + 8 * size]),
            (at, draw.choice([at, at + size, len(data)]), data[other : other + draw.choice([0, size])]),
        ]
        start, stop, replacement = draw.choices(edits, [4, 3, 4, 2, 1])[0]
        data[start:stop] = replacement
    return bytes(data)


def changed(value, draw):
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(changed(json.loads(value), draw))
    if not value or not isinstance(value, dict | list) or draw.random() < 0.08:
        return draw.choice(ODD_VALUES)
    keys = list(value) if isinstance(value, dict) else range(len(value))
    (key,) = draw.choices(keys, [len(str(value[key])) ** 0.5 for key in keys])
    if draw.random() < 0.05:
        del value[key]
    else:
        value[key] = changed(value[key], draw)
    return value


class Hang(BaseException):
    pass


def hang(*_):
    raise Hang


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("seconds", type=float)
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    read, draw, folder = READERS[options.reader], random.Random(options.seed), Path(tempfile.mkdtemp(prefix="fuzz-"))
    samples, places, runs = [path.read_bytes() for path in options.samples], set(), 0
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(chipless.Error):
        (folder / "input").write_bytes(samples[0])
        read(folder / "input")  # Imports happen before the caps.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, hang)
    warnings.simplefilter("error", RuntimeWarning)
    deadline = time.monotonic() + options.seconds
    while time.monotonic() < deadline:
        runs += 1
        (folder / "input").write_bytes(damaged(draw.choice(samples), draw))
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                read(folder / "input")
        except chipless.Error:
            pass
        except (Exception, Hang) as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "/chipless/" in frame.filename]
            if (place := f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}") not in places:
                places.add(place)
                print(
                    f"{place}: {str(error)[:200]!a}, from {(folder / 'input').rename(folder / str(runs))}", flush=True
                )
    print(f"{runs} inputs, {len(places)} kinds of failure")
    return bool(places)


if __name__ == "__main__":
    sys.exit(main())
