"""Rounds FP32 values to a narrower format, and leaves them in FP32."""

import torch
from torch import Tensor

_E4M3_MAX = 448.0
_TF32_DROPPED_BITS = 13


def to_tf32(values: Tensor) -> Tensor:
    """To nearest. Adding half of the last kept bit carries into it exactly when the dropped bits are half or more."""
    if values.dtype is not torch.float32 or values.layout is not torch.strided:
        return values
    bits = values.view(torch.int32) + (1 << (_TF32_DROPPED_BITS - 1))
    return bits.bitwise_and_(-1 << _TF32_DROPPED_BITS).view(torch.float32)


def to_e4m3(values: Tensor, dim: int) -> Tensor:
    """With one scale for each vector along `dim`."""
    wide = values.float()
    scale = wide.abs().amax(dim, keepdim=True).clamp_min(1e-12) / _E4M3_MAX
    return (wide / scale).clamp_(-_E4M3_MAX, _E4M3_MAX).to(torch.float8_e4m3fn).float().mul_(scale)
