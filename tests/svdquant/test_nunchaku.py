"""The stored layouts are built here lane by lane, as a warp holds them, while the import permutes axes."""

import itertools

import pytest
import torch
from svdquant.definitions import random_layer

import chipless
from chipless import svdquant

N, K, RANK = 256, 128, 32


def fragments(matrix, piece, per_register):
    """A piece of 16 rows as the 32 lanes hold it: two registers for each 8 rows."""
    row, column = piece
    return [
        matrix[row + lane // 4 + 8 * lower, column + (lane % 4 + 4 * right) * per_register :][:per_register]
        for lane, lower, right in itertools.product(range(32), range(2), range(2))
    ]


def stored_scales(scales):
    order = [16 * (lane // 4) + 2 * (lane % 4) + offset for lane in range(32) for offset in (0, 1, 8, 9)]
    rows = scales.view(-1, scales.shape[-1])
    return torch.cat([row[tile:][order] for tile in range(0, rows.shape[1], 128) for row in rows]).view(scales.shape)


@pytest.fixture(scope="module")
def layer():
    _, plain = random_layer(K, N, RANK, torch.bfloat16)
    del plain["wcscales"]
    weights = [
        (tile + row, byte) for tile in range(0, N, 128) for byte in range(0, K // 2, 32) for row in range(0, 128, 16)
    ]
    ups = itertools.product(range(0, N, 16), range(0, RANK, 16))
    downs = [(rank, k) for k in range(0, K, 16) for rank in range(0, RANK, 16)]

    def stored(matrix, pieces, per_register):
        return torch.cat([register for piece in pieces for register in fragments(matrix, piece, per_register)])

    return plain, {
        "fc.qweight": stored(plain["wgt"], weights, 4).view(N, -1).view(torch.int8),
        "fc.wscales": stored_scales(plain["wscales"]),
        "fc.proj_up": stored(plain["lora_up"], ups, 2).view(N, RANK),
        "fc.proj_down": stored(plain["lora_down"].T, downs, 2).view(K, RANK),
        "fc.smooth_factor": stored_scales(plain["smooth"]),
        "fc.bias": stored_scales(plain["bias"]),
    }


@pytest.mark.parametrize(("unsigned", "shift"), [(False, 0), (True, 0.171875)])
def test_every_tensor_comes_back_in_plain_order(layer, unsigned, shift):
    plain, stored = layer
    if unsigned:  # The names in checkpoint files.
        stored = {key.replace("proj", "lora").removesuffix("_factor"): tensor for key, tensor in stored.items()}
    imported = svdquant.from_nunchaku(stored, "fc", act_unsigned=unsigned)
    torch.testing.assert_close(imported.tensors(), plain, rtol=0, atol=0)
    assert (imported.act_unsigned, imported.shift) == (unsigned, shift)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fc.qweight": None}, "no tensor fc.qweight"),
        ({"fc.wscales": torch.zeros(8, N, dtype=torch.float8_e4m3fn)}, "NVFP4"),
        ({"fc.qweight": torch.zeros(N, 16, dtype=torch.int32)}, "matrix of int8"),
        ({"fc.qweight": torch.zeros(64, 64, dtype=torch.int8)}, "multiples of 128"),
        ({"fc.bias": torch.zeros(3)}, "fc.bias must have shape"),
    ],
)
def test_what_is_not_an_int4_layer_is_refused(layer, change, message):
    with pytest.raises(chipless.InputError, match=message):
        svdquant.from_nunchaku(layer[1] | change, "fc", act_unsigned=False)
