"""`chipless svdquant`. The command imports PyTorch itself, so that the other commands start without it."""

import tempfile
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter, validators
from rich.console import Console
from rich.progress import Progress

from chipless.report import InputError
from chipless.report.text import counted, printable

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
    from chipless.svdquant import checkpoint, hub

    text = hub.read_text(calibration)
    _check_output(output, Path(model))
    network, tokenizer = hub.language_model(model)
    batches = hub.windows(text, network, tokenizer, tokens)
    used = sum(batch["input_ids"].numel() for batch in batches)
    print(f"calibrating on {counted(used, 'token')}" + (", which is few: more text fits better" * (used < _FEW_TOKENS)))
    before = sum(parameter.nbytes for parameter in network.parameters())
    stored = {name: parameter.dtype for name, parameter in network.named_parameters()}

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=_on_terminal()
    ) as bar:
        task = bar.add_task("calibrating", total=None)
        done: list[Any] = []

        def show(result: svdquant.LayerResult, total: int) -> None:
            done.append(result)
            bar.update(task, description="quantizing", completed=len(done), total=total)
            how = "no smoothing" if result.alpha is None else f"alpha {result.alpha}"
            count = f"{len(done):>{len(str(total))}}/{total}"
            print(printable(f"{count}  {result.name:44} error {result.error:6.2%}  {how}"), flush=True)

        # Most CPUs are far quicker in float32. What is not quantized goes back to its own type, with no loss.
        results = svdquant.quantize(network.float(), batches, rank=rank, skip=skip, progress=show)
    for name, parameter in network.named_parameters():
        parameter.data = parameter.data.to(stored[name])
    svdquant.save(network, output, tokenizer=tokenizer)

    worst, after = max(results, key=lambda result: result.error), (output / checkpoint.FILE).stat().st_size
    mean = sum(result.error for result in results) / len(results)
    print(printable(f"{counted(len(results), 'layer')}: mean error {mean:.2%}, worst {worst.error:.2%} ({worst.name})"))
    print(printable(f"size: {before / 1e6:.1f} MB before, {after / 1e6:.1f} MB after, in {output}"))
    return 0


def _on_terminal() -> bool:
    return Console().is_terminal


def _check_output(output: Path, model: Path) -> None:
    """Before the work, which takes minutes."""
    try:
        if output.exists() and model.exists() and output.samefile(model):
            raise InputError(f"cannot write {output}: that is the model's own folder")
        tempfile.TemporaryFile(dir=next(folder for folder in (output, *output.parents) if folder.exists())).close()
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
