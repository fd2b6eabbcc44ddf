"""Huawei Ascend 910B and A3: runs kernels written on CCE intrinsics, or on libraries over them such as PTO."""

from typing import TYPE_CHECKING

from chipless.exports import on_first_use

if TYPE_CHECKING:
    from chipless.ascend.host.kernel import Kernel, load
else:
    __getattr__, __dir__ = on_first_use(__name__, ".host.kernel")

__all__ = ["Kernel", "load"]
