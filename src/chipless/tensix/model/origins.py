"""Where an undefined value came from: never-written memory, or a part of DST that holds no result."""

from chipless.machine import undefined
from chipless.machine.log import locate
from chipless.machine.memory import Origin

SFPU_SCRATCH, UNWRITTEN_DST = "a leftover of sfpu_reduce", "a never-written value"
STALE_SRC_B, UNLOADED_REGISTER = "a leftover of reduce_tile", "a value from an SFPU register that nothing loaded"
"""In an Origin, these take the place of the memory's name, and the tile that of the address."""
PAST_A_BUFFER = "a byte from past the end of a buffer in DRAM"

_NOTES_AND_FIXES = {
    SFPU_SCRATCH: (
        "only one row or column of the tile is a result",
        "use only the first row of a reduction of columns, or the first column of a reduction of rows.",
    ),
    STALE_SRC_B: (
        "beside its result, this writes what an earlier operation left in SrcB",
        "pack the tile before reduce_uninit, which zeroes the rest, or use only the result's row or column.",
    ),
    UNLOADED_REGISTER: (
        "this stores it",
        "call the function's own init first, on the same thread. The inits of the functions that chipless computes\n"
        "itself, such as log_tile_init, load no register for SFPI code.",
    ),
    UNWRITTEN_DST: (
        "the SFPU reads it here",
        "check the DST index, and that an operation writes this tile after tile_regs_acquire. Use fill_tile only "
        "if the tile is meant to start as a constant. "
        "A reduction writes only part of its tile, so pack that before reduce_uninit.",
    ),
}


def provenance(origin: Origin) -> undefined.Provenance:
    if origin.memory == PAST_A_BUFFER:
        place = locate(origin.access.engine, origin.access.site, "it was read here")
        return undefined.Provenance(PAST_A_BUFFER, [place], "check the size of this read against the page's.")
    if origin.memory not in _NOTES_AND_FIXES:
        return undefined.provenance(origin)
    note, fix = _NOTES_AND_FIXES[origin.memory]
    place = locate(origin.access.engine, origin.access.site, note)
    return undefined.Provenance(f"{origin.memory} in DST tile {origin.address}", [place], fix)
