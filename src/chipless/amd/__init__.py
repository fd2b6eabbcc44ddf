"""AMD gfx1250 and gfx942: runs, checks and transpiles code objects."""

from typing import TYPE_CHECKING

from chipless.exports import on_first_use

if TYPE_CHECKING:
    from chipless.amd.host.code import CodeObject, compile, lint, load, transpile
    from chipless.amd.host.comparison import Comparison, Difference, compare
    from chipless.amd.transpiler.refusal import Untranslatable
else:
    __getattr__, __dir__ = on_first_use(__name__, ".host.code", ".host.comparison", ".transpiler.refusal")

__all__ = [
    "CodeObject",
    "Comparison",
    "Difference",
    "Untranslatable",
    "compare",
    "compile",
    "lint",
    "load",
    "transpile",
]
