"""Where an undefined value came from: never-written memory, or the part of a tile that a reduction works in."""

from chipless.machine import undefined
from chipless.machine.log import locate
from chipless.machine.memory import Origin

SFPU_SCRATCH = "DST"


def provenance(origin: Origin) -> undefined.Provenance:
    if origin.memory != SFPU_SCRATCH:
        return undefined.provenance(origin)
    return undefined.Provenance(
        f"a leftover of sfpu_reduce in DST tile {origin.address}",
        [locate(origin.access.engine, origin.access.site, "only one row or column of the tile is a result")],
        "use only the first row of a reduction of columns, or the first column of a reduction of rows.",
    )
