"""Numbers the functions and their inits, and declares them for kernels. sfpu.h includes the result."""

from collections.abc import Iterator

from chipless.tensix.sfpu_functions.binary import BINARY
from chipless.tensix.sfpu_functions.integers import INTEGERS
from chipless.tensix.sfpu_functions.moves import MOVES
from chipless.tensix.sfpu_functions.table import Function
from chipless.tensix.sfpu_functions.unary import UNARY
from chipless.tensix.sfpu_functions.unmodelled import NOT_MODELLED

FUNCTIONS = {function.name: function for function in (*UNARY, *BINARY, *INTEGERS, *MOVES)}
INITS = sorted({function.init for function in FUNCTIONS.values()})

_INITS_WITH_OPERANDS = ("exp_tile_init", "fmod_tile_init", "remainder_tile_init")
_MOST_TILES = 3


def declarations() -> Iterator[str]:
    """Templates, which cost little until they are used, with bodies that only the math thread has to parse."""
    yield f"namespace sfpu_number {{ enum : uint32_t {{ {', '.join(FUNCTIONS)} }}; }}"
    yield f"namespace sfpu_init_number {{ enum : uint32_t {{ {', '.join(INITS)} }}; }}"
    for init in INITS:
        if init not in _INITS_WITH_OPERANDS:
            yield f"template <auto...> void {init}() {{ CHIPLESS_SFPU_INIT({init}); }}"
    yield from (_declaration(function) for function in FUNCTIONS.values() if function.generated)
    # In every thread, since kernels call some of these under PACK().
    for names in NOT_MODELLED.values():
        for name in names:
            yield f'template <auto..., class... Any> void {name}(Any...) {{ chipless::refuse("{name}"); }}'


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
