"""What a bundle keeps of its command line, so that `--fix` and `--advise` can build its kernels again."""

from pathlib import Path
from typing import Any

from chipless.ascend.chips import TaskType
from chipless.ascend.host.cc.command import Command
from chipless.ascend.host.units import Unit
from chipless.toolchain import cache, sources


def recipe_of(command: Command, unit: Unit, scratch: Path, headers: Path) -> dict[str, Any]:
    read = sources.files(unit.own)
    pairs = zip(command.preprocessor[::2], command.preprocessor[1::2], strict=True)
    return {
        "preprocessor": [
            word
            for flag, value in pairs
            for word in (flag, str(Path(value).absolute()) if flag == "-include" and Path(value).is_file() else value)
        ],
        "standard": command.standard,
        "relocatable": command.relocatable,
        "task_type": command.task_type and command.task_type.name,
        "headers": {path.name: path.read_text() for path in read if path.match(f"{headers}/aclrtlaunch_*.h")},
        "inputs": {str(path): cache.digest(path) for path in read if not path.is_relative_to(scratch.parent)},
    }


def is_current(manifest: dict[str, Any]) -> bool:
    """Whether it has a recipe, and the sources are still those that it was built from."""
    if "recipe" not in manifest or not all(map(is_current, manifest.get("linked_with", ()))):
        return False
    return all(cache.digest(path) == was for path, was in manifest["recipe"]["inputs"].items())


def command_of(manifest: dict[str, Any], headers: Path) -> Command:
    """The headers that other files' kernels gave are put into that folder."""
    recipe = manifest["recipe"]
    for name, text in recipe["headers"].items():
        (headers / name).write_text(text)
    return Command(
        include=list(map(Path, manifest["include"])),
        preprocessor=recipe["preprocessor"],
        standard=recipe["standard"],
        relocatable=recipe.get("relocatable", False),
        task_type=recipe["task_type"] and TaskType[recipe["task_type"]],
        auto_sync=manifest["auto_sync"],
    )
