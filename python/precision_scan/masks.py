"""Mask values, which stand for minus infinity and say nothing of a model's range."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from .operations import Operation, tensors_in
from .tensors import storage_of

NO_MASKS = math.nan
"""Values at or below a limit are masks, and nothing is below NaN."""

# cuDNN's attention masks with this in every type. It is FP16's lowest value, which BF16 rounds to one that overflows.
_FIXED_MASK = -65504.0
_FILLING = frozenset({"scalar_tensor", "full", "full_like", "new_full", "fill_", "masked_fill", "masked_fill_"})
# These make no new values, so a real overflow that they let pass for a mask has already been seen.
_MOVING = frozenset({"where", "constant_pad_nd", "clone", "_to_copy", "cat", "repeat", "triu"})


@functools.cache
def own_limit(dtype: torch.dtype) -> float:
    """An 8-bit type's lowest values are ordinary ones."""
    return torch.finfo(dtype).min / 2 if dtype.is_floating_point and dtype.itemsize > 1 else NO_MASKS


class Masks:
    def __init__(self) -> None:
        self._with_fixed_mask: set[int | None] = set()

    def limit_for(self, operation: Operation, args: tuple[Any, ...], result: Tensor) -> float:
        if not operation.may_mask:
            return NO_MASKS
        if self._passes_fixed_mask(operation.name, args):
            self._with_fixed_mask.add(storage_of(result))
            return max(own_limit(result.dtype), _FIXED_MASK)
        return own_limit(result.dtype)

    def _passes_fixed_mask(self, operator: str, args: tuple[Any, ...]) -> bool:
        if operator in _FILLING:
            return any(isinstance(arg, int | float) and arg == _FIXED_MASK for arg in args)
        if operator in _MOVING and self._with_fixed_mask:
            return not self._with_fixed_mask.isdisjoint(map(storage_of, tensors_in(args)))
        return False
