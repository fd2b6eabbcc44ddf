"""Where an undefined value came from: never-written memory, or a tile of DST as the SFPU finds or leaves it."""

from chipless.machine import undefined
from chipless.machine.log import locate
from chipless.machine.memory import Origin

SFPU_SCRATCH, UNWRITTEN_DST = "a leftover of sfpu_reduce", "a never-written value"
"""In an Origin, these take the place of the memory's name, and the tile that of the address."""

_NOTES_AND_FIXES = {
    SFPU_SCRATCH: (
        "only one row or column of the tile is a result",
        "use only the first row of a reduction of columns, or the first column of a reduction of rows.",
    ),
    UNWRITTEN_DST: (
        "the SFPU reads it here",
        "check the DST index, or write the tile after tile_regs_acquire: with copy_tile, or fill_tile for zeros.",
    ),
}


def provenance(origin: Origin) -> undefined.Provenance:
    if origin.memory not in _NOTES_AND_FIXES:
        return undefined.provenance(origin)
    note, fix = _NOTES_AND_FIXES[origin.memory]
    place = locate(origin.access.engine, origin.access.site, note)
    return undefined.Provenance(f"{origin.memory} in DST tile {origin.address}", [place], fix)
