"""Numbers the functions and their inits, and declares them for kernels. sfpu.h includes the result."""

import re
from collections.abc import Iterator

from chipless.tensix.instructions.sfpu_functions.binary import BINARY
from chipless.tensix.instructions.sfpu_functions.coarse import COARSE
from chipless.tensix.instructions.sfpu_functions.integers import INTEGERS
from chipless.tensix.instructions.sfpu_functions.moves import MOVES
from chipless.tensix.instructions.sfpu_functions.table import Function
from chipless.tensix.instructions.sfpu_functions.unary import UNARY
from chipless.tensix.instructions.sfpu_functions.unmodelled import FROM_THE_WHEEL, NOT_MODELLED

FUNCTIONS = {function.name: function for function in (*UNARY, *BINARY, *COARSE, *INTEGERS, *MOVES)}
INITS = sorted({function.init for function in FUNCTIONS.values()})

_INITS_WRITTEN_OUT = tuple(f"{name}_tile_init" for name in ("exp", "fmod", "gelu", "remainder", "sigmoid", "tanh"))
_MOST_TILES = 3


def declarations() -> Iterator[str]:
    """Templates, which cost little until they are used, with bodies that only the math thread has to parse."""
    yield f"namespace sfpu_number {{ enum : uint32_t {{ {', '.join(map(_symbol, FUNCTIONS))} }}; }}"
    yield f"namespace sfpu_init_number {{ enum : uint32_t {{ {', '.join(map(_symbol, INITS))} }}; }}"
    for init in INITS:
        if not init.startswith(_INITS_WRITTEN_OUT):
            yield f"template <auto...> void {init}() {{ CHIPLESS_SFPU_INIT({init}); }}"
    yield from (_declaration(function) for function in FUNCTIONS.values() if function.generated)
    yield from map(refusal, NOT_MODELLED)
    for family, (_, names) in FROM_THE_WHEEL.items():
        yield from (
            f"#ifndef CHIPLESS_WHEEL_{family}",
            *(refusal(name, ", without the ttnn wheel's headers,") for name in names),
            "#endif",
        )


def refusal(name: str, unless: str = "") -> str:
    """Declares a function that takes anything, and is refused if it runs."""
    return f'template <auto..., class... Any> void {name}(Any&&...) {{ chipless::refuse("{name}{unless}"); }}'


def _symbol(name: str) -> str:
    """gelu_tile<true> is gelu_tile_true."""
    return "_".join(re.findall(r"\w+", name))


def _declaration(function: Function) -> str:
    tiles = [f"tile{index}" for index in range(function.inputs)]
    values = [f"value{index}" for index in range(len(function.parameters))]
    out = "out" if function.inputs > 1 else tiles[0]
    parameters = [f"uint32_t {name}" for name in dict.fromkeys([*tiles, out, *values])]
    parameters += ["chipless::Faces faces = {}"] * function.vector_mode
    template = f"DataFormat FORMAT = DataFormat::{function.formats[0]}, " if function.formats else ""
    formats = "uint32_t(FORMAT), uint32_t(FORMAT)" if function.formats else "0, 0"
    faces = "faces.mode" if function.vector_mode else "chipless::ALL_FACES"
    arguments = [function.name, formats, faces, out, *tiles, *["0"] * (_MOST_TILES - len(tiles)), *values]
    return (
        f"template <{template}auto...> void {function.name}({', '.join(parameters)}) "
        f"{{ CHIPLESS_SFPU({', '.join(arguments)}); }}"
    )
