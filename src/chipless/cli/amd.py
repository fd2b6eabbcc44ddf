"""`chipless amd`. Each command imports the target itself, so that the other commands start without loading it."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from chipless.report import InputError

app = App(name="amd", help="Work with code objects for AMD's gfx1250 and gfx942.")


@app.command
def inspect(
    file: Path,
    other: Path | None = None,
    /,
    *,
    chip: Annotated[tuple[str, ...], Parameter(negative="", show_default=False)] = (),
    kernel: str | None = None,
) -> int:
    """Show each kernel's arguments, descriptor and disassembly. With two files, show how they differ.

    Args:
        file: A code object, an offload bundle, or a HIP executable or library.
        other: A second file to compare it with.
        chip: gfx1250 or gfx942, for a file that has code for both. Give it twice to choose for each of two files.
        kernel: Show only this kernel, by its symbol or its C++ name.
    """
    from chipless.amd import inspection
    from chipless.amd.binary.files import read

    if len(chip) > (2 if other else 1):
        raise InputError("give --chip at most once for each file")
    first = read(file, chip[0] if chip else None)
    if other:
        second = read(other, chip[-1] if chip else None)
        print(inspection.differences(first, second, (str(file), str(other)), kernel))
    else:
        print(inspection.describe(first, str(file), kernel))
    return 0
