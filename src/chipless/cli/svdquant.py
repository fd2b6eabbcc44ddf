"""`chipless svdquant`. The command imports PyTorch itself, so that the other commands start without it."""

import itertools
import re
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter, validators
from rich.console import Console
from rich.progress import Progress

from chipless.report import InputError
from chipless.report.text import counted, printable

if TYPE_CHECKING:
    from chipless.svdquant import LayerResult

app = App(name="svdquant", help="Quantize models to 4-bit weights and activations.")

_FEW_TOKENS = 2048


@app.command
def quantize(
    model: str,
    /,
    *,
    calibration: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    rank: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 32,
    tokens: Annotated[int, Parameter(validator=validators.Number(gt=0))] = 8192,
    skip: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = (),
) -> int:
    """Quantize a causal language model, and save it for `svdquant.load`.

    Args:
        model: A Hugging Face hub name, or a folder.
        calibration: A UTF-8 file of text like that which the model will see.
        output: The folder to write the checkpoint and the tokenizer to.
        rank: The rank of each layer's 16-bit branch.
        tokens: Use at most this many tokens of the text.
        skip: Leave the layers that match this pattern, such as `*.down_proj`, as they are. It may be repeated.
    """
    from chipless import svdquant
    from chipless.svdquant.extras import require

    require("this command", "torch", "safetensors", "transformers")
    from chipless.svdquant import checkpoint, language_models

    text = language_models.read_text(calibration)
    _check_output(output, Path(model))
    network, tokenizer = language_models.open_model(model)
    batches = language_models.windows(text, network, tokenizer, tokens)
    used = sum(batch["input_ids"].numel() for batch in batches)
    print(f"calibrating on {counted(used, 'token')}" + (", which is few: more text fits better" * (used < _FEW_TOKENS)))
    before = sum(parameter.nbytes for parameter in network.parameters())
    stored = {parameter: parameter.dtype for parameter in network.parameters()}

    # Most CPUs are far quicker in float32. What is not quantized goes back to its own type, with no loss.
    with _showing_progress() as show:
        results = svdquant.quantize(network.float(), batches, rank=rank, skip=skip, progress=show)
    for parameter in network.parameters():
        parameter.data = parameter.data.to(stored[parameter])
    svdquant.save(network, output, tokenizer=tokenizer)

    worst, after = max(results, key=lambda result: result.error), (output / checkpoint.FILE).stat().st_size
    mean = statistics.fmean(result.error for result in results)
    print(printable(f"not quantized: {_largest_left(network)}"))
    print(printable(f"{counted(len(results), 'layer')}: mean error {mean:.2%}, worst {worst.error:.2%} ({worst.name})"))
    print(printable(f"size: {before / 1e6:.1f} MB before, {after / 1e6:.1f} MB after, in {output}"))
    return 0


@contextmanager
def _showing_progress() -> Iterator[Callable[["LayerResult", int], None]]:
    """A line for each layer, above a bar if there is a terminal."""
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
        print(printable(f"{count}  {result.name:44} error {result.error:6.2%}  {how}"), flush=True)

    with bar:
        yield show


def _largest_left(network: Any) -> str:
    """Most of a model may be in weights that are not linear layers, as stacked experts are."""
    sizes: Counter[str] = Counter()
    for name, parameter in network.named_parameters():
        sizes[re.sub(r"\.\d+\.", ".*.", name)] += parameter.nbytes
    largest = [f"{name} {size / 1e6:.1f} MB" for name, size in sizes.most_common(3) if size > sizes.total() / 20]
    return f"{sizes.total() / 1e6:.1f} MB" + (f" ({', '.join(largest)})" if largest else "")


def _check_output(output: Path, model: Path) -> None:
    """Before the work, which takes minutes."""
    try:
        if output.exists() and model.exists() and output.samefile(model):
            raise InputError(f"cannot write {output}: that is the model's own folder")
        tempfile.TemporaryFile(dir=next(folder for folder in (output, *output.parents) if folder.exists())).close()
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
