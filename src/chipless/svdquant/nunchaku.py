"""Imports a nunchaku INT4 layer, whose tensors are in the order that NVIDIA's matrix instruction takes them."""

from collections.abc import Mapping

import torch
from torch import Tensor

from chipless.report import InputError
from chipless.svdquant.linear import Linear
from chipless.svdquant.operands import HALVES, K_BLOCK, type_name

_GELU_SHIFT = 0.171875  # SHIFT_GELU in nunchaku's gemm_w4a4_launch_impl.cuh.
_TILE, _RANK_UNIT = 128, 16
# Checkpoint files use the last of each, and nunchaku's own modules the first.
_KEYS = {
    "wgt": ("qweight",),
    "wscales": ("wscales",),
    "lora_down": ("proj_down", "lora_down"),
    "lora_up": ("proj_up", "lora_up"),
    "smooth": ("smooth_factor", "smooth"),
}


def from_nunchaku(
    tensors: Mapping[str, Tensor], prefix: str = "", *, act_unsigned: bool, backend: str | None = None
) -> Linear:
    """The layer whose keys start with `prefix`, such as "transformer_blocks.0.mlp_fc2".

    The tensors do not show `act_unsigned`, and the wrong value gives wrong numbers, so it has no default. In nunchaku
    it is true for the layer after a fused GELU. Such a layer takes the GELU's plain output, and adds the shift itself.
    """
    if not isinstance(tensors, Mapping):
        raise InputError(f"expected a mapping from names to tensors, not a {type(tensors).__name__}")
    prefix = f"{prefix.removesuffix('.')}." if prefix else ""
    found = {}
    for name, keys in (_KEYS | {"bias": ("bias",)}).items():
        tensor = next((tensors[prefix + key] for key in keys if prefix + key in tensors), None)
        if isinstance(tensor, Tensor):
            found[name] = tensor.detach()
        elif name != "bias" or tensor is not None:
            raise InputError(f"there is no tensor {prefix}{keys[0]}, so this is not a nunchaku W4A4 layer")
    if type_name(found["wscales"]) not in HALVES or any(prefix + key in tensors for key in ("wcscales", "wtscale")):
        raise InputError(f"{prefix}wscales belongs to an NVFP4 layer, and only INT4 layers can be imported")
    _check_shapes(found, prefix)
    rest = {name: _scales(found[name]).view(-1) for name in ("smooth", "bias") if name in found}
    return Linear(
        _weights(found["wgt"]),
        _scales(found["wscales"]).view(found["wscales"].shape),
        _fragments(found["lora_down"]).permute(0, 5, 3, 6, 1, 4, 2).reshape(found["lora_down"].shape),
        _fragments(found["lora_up"]).permute(0, 4, 2, 1, 5, 3, 6).reshape(found["lora_up"].shape),
        rest["smooth"],
        rest.get("bias"),
        act_unsigned=act_unsigned,
        shift=_GELU_SHIFT if act_unsigned else 0.0,
        backend=backend,
    )


def _check_shapes(found: dict[str, Tensor], prefix: str) -> None:
    wgt, up = found["wgt"], found["lora_up"]
    if wgt.dtype not in (torch.int8, torch.uint8) or wgt.ndim != 2 or up.ndim != 2:
        raise InputError(f"{prefix}qweight must be a matrix of int8, and its up projection a matrix")
    n, k, rank = len(wgt), 2 * wgt.shape[1], up.shape[1]
    if n % _TILE or k % _TILE or rank % _RANK_UNIT:
        raise InputError(
            f"nunchaku pads N and K to multiples of {_TILE} and the rank to one of {_RANK_UNIT}, "
            f"but {prefix}qweight has N = {n}, K = {k} and rank {rank}"
        )
    shapes = {"wscales": (k // K_BLOCK, n), "lora_down": (k, rank), "lora_up": (n, rank), "smooth": (k,), "bias": (n,)}
    for name, shape in shapes.items():
        if name in found and found[name].shape != shape:
            raise InputError(f"{prefix}{name} must have shape {shape}, not {tuple(found[name].shape)}")


def _weights(stored: Tensor) -> Tensor:
    n, row_bytes = stored.shape
    # Stored by: tile of 128 rows, K-block, 16 rows, row of 8, quarter of a half block, 8 rows, half block, byte.
    axes = stored.view(torch.uint8).reshape(n // _TILE, 2 * row_bytes // K_BLOCK, 8, 8, 4, 2, 2, 4)
    return axes.permute(0, 2, 5, 3, 1, 6, 4, 7).reshape(n, row_bytes)


def _scales(stored: Tensor) -> Tensor:
    # Stored by: tile of 128 columns, K-block, 16 columns, pair of 4, 8 columns, column of 2.
    axes = stored.reshape(stored.shape[-1] // _TILE, stored.shape[:-1].numel(), 8, 4, 2, 2)
    return axes.permute(1, 0, 2, 4, 3, 5).contiguous()


def _fragments(stored: Tensor) -> Tensor:
    # Stored by 16x16 piece, and in it by: row of 8, pair of 4, 8 rows, 8 columns, column of 2.
    # A piece's rows are the projection's outputs.
    return stored.reshape(len(stored) // _RANK_UNIT, stored.shape[1] // _RANK_UNIT, 8, 4, 2, 2, 2)
