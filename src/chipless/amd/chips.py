"""The chips. Figures are from LLVM's AMDGPUUsage and its tables of subtarget features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str
    lanes: int
    lds_bytes: int
    sgprs: int
    vgprs: int


GFX942 = Chip("gfx942", lanes=64, lds_bytes=64 << 10, sgprs=102, vgprs=512)
GFX1250 = Chip("gfx1250", lanes=32, lds_bytes=320 << 10, sgprs=106, vgprs=1024)
CHIPS = {chip.name: chip for chip in (GFX942, GFX1250)}
LARGEST_WORKGROUP = 1024
