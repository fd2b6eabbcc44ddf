"""The registers that change what later instructions do. An instruction sees them as they were when it was issued."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from chipless.machine.data import Data
from chipless.toolchain.lines import Site

FULL_MASK = (1 << 128) - 1

# Bits of CTRL. 48 and 59 are documented on the SetCtrlSpr page; 56 is what Ascend C tests to learn the mask mode.
HF32, HF32_TIES_AWAY = 1 << 46, 1 << 47
"""As PTO's SetMadTF32Mode sets them."""
KEEP_INFINITIES = 1 << 48
COLUMNS_FIRST = 1 << 51
"""The order in which mad works through its fractals, which changes no result."""
COUNT_MODE = 1 << 56
WRAP_INTEGERS = 1 << 59


COUNT_SETTING, MASK_SETTING = range(2)


class Setting(NamedTuple):
    """Who set the mask or its mode. A kept one counts as the own of whatever uses it."""

    site: Site
    kept: bool = False


class Modes(NamedTuple):
    control: int
    mask: int
    mask_known: bool
    mask_setting: Setting | None = None
    count_setting: Setting | None = None
    pad_value: int | None = None
    feature_map: int | None = None
    feature_map_b: int | None = None
    nd_parameters: int | None = None
    dequantize_scale: Data | None = None
    feature_padding: int | None = None
    feature_repeats: int = 1
    feature_boundary: int = 0
    quantization: int | None = None
    fixpipe: int | None = None
    atomic_type: np.dtype[Any] | None = None
    atomic_operation: str = "add"
    address_lists: Mapping[int, tuple[int, ...]] = {}
    signal_address: int | None = None
    dequantize_word: int | None = None

    @property
    def mask_count(self) -> int:
        """In count mode, only the low word of the mask matters."""
        return self.mask & (1 << 64) - 1

    def renewals(self, earlier: "Modes") -> int:
        """A bit for each setting that has been made since."""
        count, mask = self.count_setting is not earlier.count_setting, self.mask_setting is not earlier.mask_setting
        return count << COUNT_SETTING | mask << MASK_SETTING

    def with_mask(self, mask: int, setting: Setting) -> "Modes":
        """Kernels set the mask all the time, and `_replace` is several times slower."""
        return Modes._make((self.control, mask, True, setting, *self[4:]))

    @staticmethod
    def at_entry(*, mask_known: bool) -> "Modes":
        # The reference gives both defaults for bit 48. Its page on reductions says that infinities are kept.
        return Modes(KEEP_INFINITIES, FULL_MASK, mask_known)
