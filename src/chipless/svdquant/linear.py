"""The quantized layer."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from chipless.machine.integers import round_up
from chipless.report import InputError
from chipless.svdquant import torch_ops
from chipless.svdquant.backends import check_backend
from chipless.svdquant.cpu import packing
from chipless.svdquant.operands import K_BLOCK, check_contract, check_matrices, check_shift
from chipless.svdquant.reference import unpack_nibbles
from chipless.svdquant.tensors import to_array, to_tensor

# The axis of each tensor that runs along the output.
_OUTPUT_AXES = {"wgt": 0, "wscales": 1, "lora_up": 0, "bias": 0, "wcscales": 0}


class Linear(nn.Module):
    """Stands in for `nn.Linear`, for inference. `quantize`, `load` and `from_nunchaku` make one.

    The tensors are those of the two operators. K is `in_features` rounded up to a multiple of 64, and the input is
    padded with zeros to match. `backend=None` follows the device: "cpu" on the CPU, and "triton" on a GPU.
    """

    def __init__(
        self, wgt: Tensor, wscales: Tensor, lora_down: Tensor, lora_up: Tensor,
        smooth: Tensor | None = None, bias: Tensor | None = None, *, wcscales: Tensor | None = None,
        in_features: int | None = None, act_unsigned: bool = False, shift: float = 0.0, backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        optional = {"smooth": smooth, "bias": bias, "wcscales": wcscales}
        given = {"wgt": wgt, "wscales": wscales, "lora_down": lora_down, "lora_up": lora_up}
        given |= {name: tensor for name, tensor in optional.items() if tensor is not None}
        _check(given)
        check_shift(shift)
        k = 2 * wgt.shape[1]
        if in_features is not None and not (isinstance(in_features, int) and round_up(in_features, K_BLOCK) == k):
            raise InputError(f"in_features must round up to wgt's K of {k}, but is {in_features!r}")
        self.in_features, self.out_features, self.rank = in_features or k, len(wgt), lora_up.shape[1]
        self.act_unsigned, self.shift = bool(act_unsigned), float(shift)
        self._names = tuple(given)
        self._hold(given, wgt.device, backend)

    @property
    def backend(self) -> str:
        return self._backend or torch_ops.default_backend(self._device)

    @backend.setter
    def backend(self, name: str | None) -> None:
        self._hold(self.tensors(), self._device, name)

    def tensors(self) -> dict[str, Tensor]:
        """The tensors that the layer was made from, by the names of the arguments. `state_dict` has the same."""
        held = self._tensors
        if self._packed is not None:
            held = {name: to_tensor(array) for name, array in packing.unpack(self._packed.numpy()).items()}
        cut = {
            name: held[name].narrow(axis, 0, self.out_features) for name, axis in _OUTPUT_AXES.items() if name in held
        }
        return {name: cut.get(name, held[name]).contiguous() for name in self._names}

    @property
    def weight(self) -> Tensor:
        """The float32 matrix that the layer stands for, rebuilt on each use, for models that read their layers'."""
        return self._dequantized()[0]

    @property
    def bias(self) -> Tensor | None:
        """The float32 bias that goes with `weight`."""
        return self._dequantized()[1] if "bias" in self._names or self.shift else None

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.dtype not in torch_ops.FLOAT_TYPES:
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise InputError(f"the input must be a tensor of float32, float16 or bfloat16, not {found}")
        if x.is_nested or x.layout != torch.strided:
            raise InputError("the input must be a dense tensor, not a nested or sparse one")
        if not x.ndim or x.shape[-1] != self.in_features:
            raise InputError(f"the input's last size must be {self.in_features}, but its shape is {tuple(x.shape)}")
        if x.device != self._device:
            raise InputError(f"the input is on {x.device}, but the layer is on {self._device}")
        if self._packed is None:
            return self._by_operators(x.detach())
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return torch_ops.packed_linear_op(x.detach(), self._packed, self.out_features)  # type: ignore[no-any-return]
        # For one token of a small model, the dispatcher would cost more than the layer.
        return torch_ops.packed_linear(x, self._packed, self.out_features)

    def extra_repr(self) -> str:
        shown = "in_features", "out_features", "rank", "act_unsigned", "backend"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)

    def _by_operators(self, x: Tensor) -> Tensor:
        held, rows = self._tensors, x.reshape(-1, self.in_features)
        if missing := -self.in_features % K_BLOCK:
            rows = pad(rows, (0, missing))
        act, ascales, lora_act = torch_ops.quantize_w4a4_act_fuse_lora(
            rows, held["lora_down"], held.get("smooth"), self.backend, self.act_unsigned, self.shift
        )
        y: Tensor = torch_ops.gemm_w4a4(
            act, held["wgt"], ascales, held["wscales"], lora_act, held["lora_up"],
            held.get("bias"), self.backend, held.get("wcscales"), self.act_unsigned,
        )  # fmt: skip
        return y[:, : self.out_features].to(x.dtype).contiguous().view(*x.shape[:-1], self.out_features)

    def _hold(self, tensors: dict[str, Tensor], device: torch.device, backend: str | None) -> None:
        """Keeps one copy, in the form that the back end reads. As buffers, `model.float()` would convert them."""
        if backend is not None:
            check_backend(backend)
        self._backend, self._device = backend, device
        self._packed: Tensor | None = None
        self._tensors: dict[str, Tensor] = {}
        if self.backend == "cpu" and device.type == "cpu":
            arrays = {name: to_array(tensor) for name, tensor in tensors.items()}
            sizes = self.out_features, self.in_features
            self._packed = to_tensor(packing.pack(arrays, *sizes, act_unsigned=self.act_unsigned, shift=self.shift))
            return
        for name, tensor in tensors.items():
            if name in _OUTPUT_AXES:
                later_axes = tensor.ndim - 1 - _OUTPUT_AXES[name]
                tensor = pad(tensor, (*(0, 0) * later_axes, 0, -self.out_features % K_BLOCK))
            self._tensors[name] = tensor.detach().to(device).contiguous()

    def _dequantized(self) -> tuple[Tensor, Tensor]:
        given = self.tensors()
        values = to_tensor(unpack_nibbles(to_array(given.pop("wgt")))).to(self._device)
        wide = {name: tensor.float() for name, tensor in given.items()}
        main = values * wide["wscales"].T.repeat_interleave(K_BLOCK, dim=1) / wide.get("smooth", 1)
        gain = wide.get("wcscales", main.new_ones(1))
        weight = (main + wide["lora_up"] @ wide["lora_down"].T) * gain[:, None]
        return weight[:, : self.in_features], wide.get("bias", 0) + self.shift * main.sum(dim=1) * gain

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        device = fn(torch.empty(0, device=self._device)).device
        if device != self._device:
            self._hold(self.tensors(), device, self._backend)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: tensor for name, tensor in self.tensors().items()})

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: Any, strict: bool,
        missing_keys: list[str], unexpected_keys: list[str], error_msgs: list[str],
    ) -> None:  # fmt: skip
        current = self.tensors()
        found = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        missing_keys += [prefix + name for name in current if name not in found]
        unexpected_keys += [prefix + name for name in found if name not in current]
        merged = {name: found.get(name, tensor) for name, tensor in current.items()}
        _check(merged)
        if any(merged[name].shape != tensor.shape for name, tensor in current.items()):
            error_msgs.append(f"size mismatch for {prefix}wgt or {prefix}lora_up")
        else:
            self._hold(merged, self._device, self._backend)


def _check(tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise InputError(f"{name} must be a PyTorch tensor, not {type(tensor).__name__}")
    check_matrices(tensors, "wgt", "lora_up")
    n, k = len(tensors["wgt"]), 2 * tensors["wgt"].shape[1]
    if not n or not k or k % K_BLOCK:
        raise InputError(f"wgt must have rows, each with a multiple of {K_BLOCK} values, but has {n} rows of {k}")
    check_contract(tensors, "lora_up", n=n, k=k)
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise InputError(f"{name} holds NaN or infinity")
    if "smooth" in tensors and not tensors["smooth"].all():
        raise InputError("smooth holds a zero, and the input is divided by it")
