"""Registers Rockchip's RK3588 NPU."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import numpy as np
from cyclopts import App, Parameter

from chipless.cli.demo import verdict
from chipless.cli.output import Switch, exit_status, print_report, show
from chipless.cli.registry import Target
from chipless.machine.layouts import Array
from chipless.report import InputError, files
from chipless.report.text import counted, printable
from chipless.runtime import programs
from chipless.runtime.ledger import Ledger
from chipless.runtime.services import Run, Service

if TYPE_CHECKING:
    from chipless.rknpu import Difference, Task

_FALLS_SHOWN, _LEAST_FALL = 3, 1e-5

app = App(name="rknpu", help="Work with models and command streams for Rockchip's RK3588 NPU.")


@app.command
def decode(file: Path, /, *, task: int | None = None, fields: Switch = False) -> int:
    """Print each task as the operation that it is.

    Args:
        file: A capture dump, a list of words, a C array, raw binary, or a .rknn model.
        task: Print only this task, counting from 0.
        fields: Also print every register that a task writes, field by field.
    """
    from chipless.rknpu import load
    from chipless.rknpu.diagnostics import description

    tasks = load(file).tasks
    _pick(tasks, task or 0, file)
    print(description.describe(tasks, fields=fields, only=task))
    return 0


@app.command
def diff(
    file: Path,
    other: Path | None = None,
    /,
    *,
    task: int | None = None,
    other_task: int | None = None,
    ignore_addresses: Switch = False,
) -> int:
    """Compare tasks field by field. With no task number, the two files are compared task by task.

    Args:
        file: A stream, in any form that `decode` reads.
        other: A second stream. Without it, both tasks come from the first.
        task: The task of the first stream, counting from 0.
        other_task: The task of the second. It is the same number unless given.
        ignore_addresses: Leave out the addresses of buffers and of next tasks.
    """
    from chipless.rknpu import load
    from chipless.rknpu.diagnostics import description

    if other is None and other_task is None:
        raise InputError("give a second file, or --task and --other-task to compare two tasks of one file")
    first = load(file).tasks
    second = load(other).tasks if other else first
    lines, pairs = [], [(task or 0, (task or 0) if other_task is None else other_task)]
    if task is None and other_task is None:
        pairs = [(number, number) for number in range(min(len(first), len(second)))]
        lines += [f"tasks: {len(first)} -> {len(second)}"] * (len(first) != len(second))
    for ours, theirs in pairs:
        tasks = _pick(first, ours, file), _pick(second, theirs, other or file)
        if found := description.differences(*tasks, addresses=not ignore_addresses):
            lines += [f"task {ours} -> task {theirs}", *(f"  {line}" for line in found)]
    print("\n".join(lines) or "no differences")
    return 0


@app.command
def lint(file: Path, /, *, json: Switch = False, strict: Switch = False) -> int:
    """Predict a stream's hangs and silent wrong results, without running it.

    Args:
        file: A stream, in any form that `decode` reads. Its addresses need not be relocated.
        json: Give JSON instead of text.
        strict: Count warnings as errors in the exit status.
    """
    from chipless import rknpu

    return show(rknpu.lint(rknpu.load(file)), json=json, strict=strict)


@app.command(name="exec")
def execute(
    *command: str,
    save: Path | None = None,
    report: Path | None = None,
    json: Switch = False,
    strict: Switch = False,
) -> int:
    """Run a program that uses the rknpu or rocket driver, with the model in its place. One for ARM needs qemu-user.

    The report goes to standard error. With no error finding, the exit status is the program's own.

    Args:
        command: The program and its arguments, after `--`.
        save: A folder in which to save each submit as a capture.
        report: A file in which to save the report as JSON.
        json: Give JSON instead of text.
        strict: Count warnings as errors in the exit status.
    """
    programs.require_runnable(command, "chipless rknpu exec -- python gemm.py")
    ledger = Ledger(lambda *_: None)
    ending = programs.execute(command, [lambda run: _service(run, save)], ledger)
    found, remarks = ledger.report(), [f"{counted(ledger.launches, 'submit')} to the NPU", *ending.remarks]
    if not (ledger.launches or found.findings or ending.remarks):
        remarks.append("if you expected some, check that the program is linked dynamically")
    text = "".join(f"chipless: {remark}\n" for remark in remarks) + f"{found}\n"
    print(found.to_json() if json else text, end="", file=sys.stderr)
    if report:
        found.save(report)
    return exit_status(found, strict=strict) or ending.status


@app.command
def infer(
    model: Path,
    /,
    *inputs: Path,
    runtime: Path,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    against: Path | None = None,
    cores: int = 1,
    save: Path | None = None,
    json: Switch = False,
    strict: Switch = False,
) -> int:
    """Run a .rknn model once through Rockchip's runtime, and check every task. It needs qemu-user.

    Args:
        model: The compiled model.
        inputs: A .npy file for each input, in the original network's shape, or an image with its channels last.
        runtime: Rockchip's librknnrt.so, for aarch64 or armhf.
        output: A folder in which to save each output as NAME.npy.
        against: The original network as ONNX. Outputs and inner layers are compared with what ONNX Runtime gives.
        cores: How many of the NPU's three cores share the work.
        save: A folder in which to save each submit as a capture.
        json: Give the report as JSON. The outputs are then listed on standard error.
        strict: Count warnings as errors in the exit status.
    """
    from chipless import rknpu

    arrays = [_array(path) for path in inputs]
    if output:
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {output}: {error.strerror}") from None
    result = rknpu.infer(model, *arrays, runtime=runtime, cores=cores, against=against, save=save, check=False)
    for remark in result.remarks:
        print(f"chipless: {printable(remark)}", file=sys.stderr)
    for line in _falls(result.layers):
        print(printable(line), file=sys.stderr if json else sys.stdout)
    for name, values in result.outputs.items():
        line = (
            f"{name} {values.shape}: {result.differences.get(name) or f'from {values.min():.6g} to {values.max():.6g}'}"
        )
        print(printable(line), file=sys.stderr if json else sys.stdout)
        if output:
            np.save(stored := io.BytesIO(), values)
            files.write_whole(output / f"{quote(name, safe='')}.npy", stored.getvalue())
    return show(result.report, json=json, strict=strict)


def _falls(layers: "dict[str, Difference]") -> list[str]:
    """The few layers at which the cosine falls most, below the lowest that it had been before."""
    cosines = np.nan_to_num([1.0, *(each.cosine for each in layers.values())], nan=-1)
    falls, names = -np.diff(np.minimum.accumulate(cosines)), list(layers)
    worst = sorted(at for at in np.argsort(-falls)[:_FALLS_SHOWN] if falls[at] > _LEAST_FALL)
    heading = f"{counted(len(layers), 'layer')} compared" + (". The cosine falls most at:" if worst else "")
    lines = [f"  {names[at]}: from {cosines[: at + 1].min():.6f} to {layers[names[at]].cosine:.6f}" for at in worst]
    return [heading, *lines] if layers else []


def _array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} is not an array as numpy.save writes it: {error}") from None


def _pick(tasks: "list[Task]", number: int, file: Path) -> "Task":
    if not 0 <= number < len(tasks):
        raise InputError(f"{file} has {counted(len(tasks), 'task')}, counted from 0, so it has no task {number}")
    return tasks[number]


def _demo() -> int:
    """A command stream has no source to edit, so its bug is made in a register."""
    from chipless import rknpu

    q, k, v = np.random.default_rng(0).standard_normal((3, 256, 64)).astype(np.float16)
    chain = rknpu.attention(q, k, v)
    print(f"1. Attention on a modelled RK3588 NPU, in one submit: {len(q)} queries and keys, head size {q.shape[1]}")
    print("".join(f"   {line}\n" for line in str(chain.stream).split("\n") if line.startswith("task")), end="")
    report = chain.submit(check=False)
    terms = np.exp(q.astype(np.float64) @ k.T.astype(np.float64) / np.sqrt(q.shape[1]))
    error = np.abs(chain.output - terms / terms.sum(1, keepdims=True) @ v).max()
    print(f"   Largest error against the NumPy reference: {error:.1e}\n")
    print_report(report)

    print("\n2. The same chain, with the output sizes of fp32 left in its first task. A board says only errno 110\n")
    chain.tasks[0] = chain.tasks[0].replace(SIZE_E_0=3, SIZE_E_1=3, SIZE_E_2=3)
    return verdict(error <= 1e-2 and not report.findings, chain.submit(check=False))


def _service(run: Run, captures: Path | None = None) -> Service:
    from chipless.rknpu.host.service import NpuService

    return NpuService(run, captures)


TARGET = Target(
    name="rknpu",
    rules=("chipless.rknpu.rules",),
    chips=lambda: ["rk3588"],
    services=(_service,),
    commands=app,
    demo=_demo,
)
