"""Rockchip's RK3588 NPU: decodes, checks, runs and builds its command streams, and runs whole models."""

from typing import TYPE_CHECKING

from chipless.exports import on_first_use

if TYPE_CHECKING:
    from chipless.rknpu.host.chain import Chain
    from chipless.rknpu.host.inference import Inference, infer
    from chipless.rknpu.host.reference import Difference
    from chipless.rknpu.host.softmax import attention
    from chipless.rknpu.host.stream import Stream, lint, load
    from chipless.rknpu.host.tensor import Tensor
    from chipless.rknpu.model.layouts import pack_features, pack_weights, unpack_features
    from chipless.rknpu.model.task import Task
else:
    __getattr__, __dir__ = on_first_use(
        __name__,
        ".model.task",
        ".model.layouts",
        ".host.tensor",
        ".host.stream",
        ".host.reference",
        ".host.inference",
        ".host.chain",
        ".host.softmax",
    )

__all__ = [
    "Chain",
    "Difference",
    "Inference",
    "Stream",
    "Task",
    "Tensor",
    "attention",
    "infer",
    "lint",
    "load",
    "pack_features",
    "pack_weights",
    "unpack_features",
]
