"""The parameters that FSDP1 and DeepSpeed keep in other tensors."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn


def is_flat(parameter: Tensor) -> bool:
    """FSDP1 joins the parameters of each unit that it wraps into one vector."""
    return hasattr(parameter, "_param_infos")


def parts_of(flat: Any, values: Tensor) -> Iterator[tuple[nn.Module, str, Tensor]]:
    """Each parameter's module, its name there, and its part of `values`: the whole vector's, or this rank's shard's."""
    if values.numel() < sum(flat._numels_with_padding):
        for info, shard in zip(flat._param_infos, flat._shard_param_infos, strict=True):
            start = shard.offset_in_shard or 0
            yield info.module, info.param_name, values[start : start + (shard.numel_in_shard or 0)]
        return
    pieces = values[: sum(flat._numels_with_padding)].split(list(flat._numels_with_padding))
    parts = (piece for piece, is_padding in zip(pieces, flat._is_padding_mask, strict=True) if not is_padding)
    for info, shape, part in zip(flat._param_infos, flat._shapes, parts, strict=True):
        yield info.module, info.param_name, part.view(shape)


def own_values(parameter: Tensor) -> Tensor:
    """DeepSpeed's stage 3 empties a parameter between its uses, and keeps this rank's part beside it."""
    return getattr(parameter, "ds_tensor", parameter)
