"""Mask values, which stand for minus infinity and say nothing of a model's range.

A value cannot tell a mask from an overflow to -Inf. Where it came from can: a mask is filled in, comes from outside,
or descends from another. Which results hold any is known only when the figures are fetched, and is settled then.
"""

import functools
import math
import weakref
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from . import summary
from .operations import Operation, tensors_in
from .summary import Row
from .tensors import UnreadableError, holds_floats, local, real_values, storage_of

NO_MASKS = math.nan
"""Values at or below a limit are masks, and nothing is below NaN."""

# cuDNN's attention masks with this in every type. It is FP16's lowest value, which BF16 rounds to one that overflows.
_FIXED_MASK = -65504.0
_LOWEST = frozenset(
    {-math.inf, *(torch.finfo(dtype).min for dtype in (torch.half, torch.bfloat16, torch.float, torch.double))}
)
_FILLING = frozenset({"scalar_tensor", "full", "full_like", "new_full", "fill_", "masked_fill", "masked_fill_"})
_FILLING_IN_PART = frozenset({"fill", "index_fill", "index_fill_", "scatter", "scatter_", "constant_pad_nd"})
# These make no new values, so a real overflow that they let pass for a mask has already been seen.
_MOVING = frozenset({"where", "constant_pad_nd", "clone", "_to_copy", "cat", "repeat", "triu"})
_LOGARITHMS = frozenset({"log", "log_", "log2", "log10", "log1p", "xlogy", "logit"})


@functools.cache
def own_limit(dtype: torch.dtype) -> float:
    """An 8-bit type's lowest values are ordinary ones."""
    return torch.finfo(dtype).min / 2 if dtype.is_floating_point and dtype.itemsize > 1 else NO_MASKS


class Masks:
    def __init__(self) -> None:
        self._with_fixed_mask: set[int | None] = set()
        self._writers: weakref.WeakKeyDictionary[Any, set[Row]] = weakref.WeakKeyDictionary()
        """The results in each storage that this step made."""
        self._sources: defaultdict[Row, set[Row]] = defaultdict(set)
        """What each result of arithmetic was made from."""
        self._logarithms: set[Row] = set()
        self._rows = summary.Rows()
        self._outsiders: dict[tuple[Row, int], Row] = {}
        """Summaries of operands that this step did not make, such as inputs and buffers."""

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

    def follow(self, operation: Operation, operands: tuple[Any, ...], result: Tensor, row: Row | None) -> None:
        """Notes what a result was made from. It has no `row` if it is all zeros."""
        tensors = [local(tensor) for tensor in tensors_in(operands)]
        if row is not None and operation.may_mask and not _makes_masks(operation.name, operands, result):
            sources = self._sources[row]
            for place, tensor in enumerate(tensors):
                sources.update(self._rows_of(tensor, (row, place)))
            if operation.name in _LOGARITHMS:
                self._logarithms.add(row)
        storage = _storage(local(result))
        if storage is None:
            return
        # To write into an outsider leaves the rest of it unknown.
        if storage not in self._writers and all(_storage(tensor) is not storage for tensor in tensors):
            self._writers[storage] = set()
        if row is not None and storage in self._writers:
            self._writers[storage].add(row)

    def _rows_of(self, operand: Tensor, use: tuple[Row, int]) -> set[Row]:
        if not holds_floats(operand) or (isinstance(operand, nn.Parameter) and operand.requires_grad):
            return set()
        storage = _storage(operand)
        if storage is not None and storage in self._writers:
            return self._writers[storage]
        try:
            values = real_values(operand)
        except UnreadableError:
            return set()
        row = self._outsiders.get(use)
        if row is None or not row.suits(values):
            row = self._outsiders[use] = self._rows.new(values)
        summary.add(row, values, own_limit(values.dtype))
        return {row}

    def settle(self, figures: dict[Row, dict[str, Any]]) -> None:
        """Counts the -Inf that no mask accounts for as Inf."""
        suspects = {row for row in self._sources if row in figures and figures[row]["masked"] > 0}
        suspects -= {row for row in self._logarithms & suspects if _is_log_of_flags(figures[row])}
        if not any(figures[row]["maskedInf"] for row in suspects):
            return
        outsiders = list({source for row in suspects for source in self._sources[row] if source not in figures})
        known = {**figures, **dict(zip(outsiders, summary.fetch(outsiders), strict=True))}
        masks = {row for row, own in known.items() if own["masked"] > 0} - suspects
        while heirs := {row for row in suspects if not masks.isdisjoint(self._sources[row])}:
            masks |= heirs
            suspects -= heirs
        for row in suspects:
            figures[row]["masked"] -= figures[row]["maskedInf"]
            figures[row]["inf"] += figures[row]["maskedInf"]


def _storage(tensor: Tensor) -> torch.UntypedStorage | None:
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else None


def _makes_masks(operator: str, operands: tuple[Any, ...], result: Tensor) -> bool:
    if operator in _FILLING or operator in _FILLING_IN_PART:
        return True
    # The logarithm of zero is exact. Only in FP16 may the zero have been a small number.
    if operator in _LOGARITHMS and result.dtype is not torch.float16:
        return True
    return any(isinstance(operand, float) and -abs(operand) in _LOWEST for operand in operands)


def _is_log_of_flags(figures: dict[str, Any]) -> bool:
    return bool(figures["zeros"] > 0 and figures["maxAbs"] == 0)
