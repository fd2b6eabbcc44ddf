"""`chipless svdquant`. The commands import PyTorch and rich themselves, so that the others start without them."""

import itertools
import json
import math
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Group, Parameter, validators

from chipless.report import InputError
from chipless.report.text import counted, printable

if TYPE_CHECKING:
    from chipless.svdquant import LayerResult
    from chipless.svdquant.sources.texts import Texts

app = App(name="svdquant", help="Quantize models to 4-bit weights and activations.")

_FEW_TOKENS = 2048
_POSITIVE = validators.Number(gt=0)
_PIPELINES = Group("For a pipeline")

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Repeated = Annotated[tuple[str, ...], Parameter(negative="", show_default=False)]
PipelineSize = Annotated[int | None, Parameter(validator=_POSITIVE, group=_PIPELINES)]


@app.command
def quantize(
    model: str,
    /,
    *,
    calibration: Path | None = None,
    output: Output,
    rank: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 32,
    tokens: Annotated[int, Parameter(validator=_POSITIVE)] = 8192,
    skip: Repeated = (),
    field: Repeated = (),
    variant: str | None = None,
    device: str = "cpu",
    calls: Annotated[int, Parameter(validator=_POSITIVE, group=_PIPELINES)] = 128,
    steps: PipelineSize = None,
    height: PipelineSize = None,
    width: PipelineSize = None,
    argument: Annotated[Repeated, Parameter(group=_PIPELINES)] = (),
) -> int:
    """Quantize a language model or a diffusers pipeline, and save it for `from_pretrained` and `svdquant.load`.

    Args:
        model: A Hugging Face hub name, or a folder.
        calibration: A UTF-8 file of text like that which the model will see, or for a pipeline a prompt on each line.
            It may be JSON Lines.
        output: The folder to write to.
        rank: The rank of each layer's 16-bit branch.
        tokens: For a language model, use at most this many tokens of the text.
        skip: Leave the layers that match this pattern, such as `*.down_proj`, as they are. It may be repeated.
        field: The field of a JSON record that holds its text. It may be repeated, to join several.
        variant: Which of the model's files to load, such as `fp16`.
        device: Where to run the model while it is calibrated.
        calls: Keep at most this many calls of the denoiser.
        steps: The number of denoising steps, if not the pipeline's default.
        height: Of the images, if not the pipeline's default.
        width: Likewise.
        argument: Another argument for the pipeline, such as `guidance_scale=3.5`. It may be repeated.
    """
    from chipless.svdquant.extras import require

    require("this command", "torch", "safetensors", "transformers")
    from chipless.svdquant.sources import pipelines, texts

    read = None if calibration is None else texts.read(calibration, field)
    sizes = {"num_inference_steps": steps, "height": height, "width": width}
    options = {name: size for name, size in sizes.items() if size} | dict(map(_named_value, argument))
    _check_output(output, Path(model))
    _check_device(device)
    if read and read.summary:
        print(printable(read.summary))
    if pipelines.is_pipeline(model):
        _quantize_pipeline(pipelines.Source.open(model, variant), read, output, device, calls, options, rank, skip)
    elif options:
        raise InputError(f"{next(iter(options))} is for a pipeline, and {model} has no {pipelines.INDEX}")
    elif read is None:
        raise InputError("a language model needs --calibration")
    else:
        _quantize_language_model(model, variant, read, output, device, tokens, rank, skip)
    return 0


@app.command
def to_nunchaku(model: Path, /, *, output: Output) -> int:
    """Write a quantized Flux or Qwen-Image transformer as a nunchaku INT4 checkpoint.

    Args:
        model: The folder of the transformer, or of its pipeline.
        output: The .safetensors file to write.
    """
    from chipless import svdquant
    from chipless.svdquant.extras import require

    require("this command", "torch", "diffusers", extra="diffusers")
    from chipless.svdquant.sources import precision

    folder = model / "transformer" if (model / "transformer").is_dir() else model
    svdquant.save_nunchaku(svdquant.load(folder, dtype=precision.stored_dtype(precision.weight_files(folder))), output)
    return 0


@app.command
def from_nunchaku(checkpoint: Path, /, *, output: Output) -> int:
    """Write a nunchaku INT4 checkpoint as a folder for diffusers' `from_pretrained`.

    Args:
        checkpoint: nunchaku's one file, or deepcompressor's folder with the transformer's config.json in it.
        output: The folder to write to.
    """
    from chipless import svdquant
    from chipless.svdquant.extras import require

    require("this command", "torch", "diffusers", extra="diffusers")
    from chipless.svdquant.sources import precision

    _check_output(output, checkpoint)
    dtype = precision.stored_dtype(precision.weight_files(checkpoint) if checkpoint.is_dir() else [checkpoint])
    svdquant.load_nunchaku(checkpoint, dtype=dtype).save_pretrained(output)
    return 0


def _quantize_language_model(
    name: str,
    variant: str | None,
    read: "Texts",
    output: Path,
    device: str,
    tokens: int,
    rank: int,
    skip: Sequence[str],
) -> None:
    from chipless import svdquant
    from chipless.svdquant import checkpoint
    from chipless.svdquant.sources import language_models

    model, tokenizer = language_models.open_model(name, variant)
    batches = language_models.windows(language_models.joined(read, tokenizer), model.to(device), tokenizer, tokens)
    used = sum(batch["input_ids"].numel() for batch in batches)
    print(f"calibrating on {counted(used, 'token')}" + (", which is few: more text fits better" * (used < _FEW_TOKENS)))
    before = _bytes(model)
    with _showing_progress() as show:
        results = svdquant.quantize(model, batches, rank=rank, skip=skip, progress=show)
    svdquant.save(model, output, tokenizer=tokenizer)
    _summarize(model, results, before, (output / checkpoint.FILE).stat().st_size, output)


def _quantize_pipeline(
    source: Any, read: "Texts | None", output: Path, device: str,
    calls: int, options: dict[str, Any], rank: int, skip: Sequence[str],
) -> None:  # fmt: skip
    from chipless import svdquant
    from chipless.svdquant import recipes

    kind = type(source.pipeline).__name__
    if source.conditional and read is None:
        raise InputError(f"a {kind} needs --calibration, with a prompt on each line")
    if read is not None and not source.conditional:
        print(f"a {kind} takes no prompts, so the calibration file is not used")
    prompts = read.prompts() if read and source.conditional else []
    for denoiser in source.denoisers.values():  # A bad pattern should not wait for the prompts to run.
        recipes.choose(denoiser, list(skip))
    source.pipeline.to(device)
    fitted, held_out = source.record(
        prompts, calls, options, lambda done, total: print(f"run {done}/{total}", flush=True)
    )
    done = {}
    for name, denoiser in source.denoisers.items():
        if not fitted[name]:
            print(f"the pipeline never called its {name}, which stays as it is")
            continue
        print(f"calibrating the {name} on {counted(len(fitted[name]), 'call')}, with {len(held_out[name])} held out")
        before, validation = _bytes(denoiser), held_out[name] or None
        with _showing_progress() as show:
            results = svdquant.quantize(
                denoiser, fitted[name], rank=rank, skip=skip, progress=show, validation=validation
            )
        done[name] = denoiser, results, before, _bytes(denoiser)
    if not done:
        raise InputError("the pipeline never called its denoiser")
    source.save(output, done)
    for name, figures in done.items():
        _summarize(*figures, output / name)


def _named_value(argument: str) -> tuple[str, Any]:
    name, equals, value = argument.partition("=")
    if not equals:
        raise InputError(f"--argument takes NAME=VALUE, not {argument!r}")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


@contextmanager
def _showing_progress() -> Iterator[Callable[["LayerResult", int], None]]:
    """A line for each layer, above a bar if there is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console, numbers = Console(stderr=True), itertools.count(1)
    bar = Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    task = bar.add_task("calibrating", total=None)

    def show(result: "LayerResult", total: int) -> None:
        number = next(numbers)
        bar.update(task, description="quantizing", completed=number, total=total)
        how = "no smoothing" if result.alpha is None else f"alpha {result.alpha}"
        count = f"{number:>{len(str(total))}}/{total}"
        error = "unmeasured" if math.isnan(result.error) else f"{result.error:6.2%}"
        print(printable(f"{count}  {result.name:44} error {error}  {how}"), flush=True)

    with bar:
        yield show


def _summarize(model: Any, results: list["LayerResult"], before: int, after: int, output: Path) -> None:
    errors = "no input was left over to measure their error"
    if measured := [result for result in results if not math.isnan(result.error)]:
        mean, worst = sum(each.error for each in measured) / len(measured), max(measured, key=lambda each: each.error)
        errors = f"mean error {mean:.2%} on held-out inputs, worst {worst.error:.2%} ({worst.name})"
    print(printable(f"not quantized: {_largest_left(model)}"))
    print(printable(f"{counted(len(results), 'layer')}: {errors}"))
    print(printable(f"size: {before / 1e6:.1f} MB before, {after / 1e6:.1f} MB after, in {output}"))


def _bytes(model: Any) -> int:
    return sum(parameter.nbytes for parameter in model.parameters())


def _largest_left(model: Any) -> str:
    """Much of a model may be in weights that are not linear layers, as embeddings and convolutions are."""
    sizes: Counter[str] = Counter()
    for name, parameter in model.named_parameters():
        if parameter.is_floating_point():
            sizes[re.sub(r"\.\d+\.", ".*.", name)] += parameter.nbytes
    largest = [f"{name} {size / 1e6:.1f} MB" for name, size in sizes.most_common(3) if size > sizes.total() / 20]
    return f"{sizes.total() / 1e6:.1f} MB" + (f" ({', '.join(largest)})" if largest else "")


def _check_device(device: str) -> None:
    import torch

    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {device!r}: {str(error).splitlines()[0]}") from None


def _check_output(output: Path, model: Path) -> None:
    """Before the work, which takes minutes."""
    try:
        if output.exists() and model.exists() and output.samefile(model):
            raise InputError(f"cannot write {output}: that is the model's own folder")
        if (model / "model_index.json").is_file() and model.resolve() in output.resolve().parents:
            raise InputError(f"cannot write {output}: that is inside the pipeline's own folder")
        tempfile.TemporaryFile(dir=next(folder for folder in (output, *output.parents) if folder.exists())).close()
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
