"""Rounds FP32 values to a narrower format, and leaves them in FP32."""

from collections.abc import Callable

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


def once_for_a_batch(convert: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """`matmul` may expand a weight to the whole batch, which a conversion would then copy for each sample."""
    is_plain = values.layout is torch.strided and not values.is_nested
    if is_plain and values.dim() == 3 and len(values) > 1 and values.stride(0) == 0:
        return convert(values[:1]).expand_as(values)
    return convert(values)
