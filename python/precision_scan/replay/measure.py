"""A user's own measure of error, in place of the output error."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


def widened(returned: object) -> object:
    """A copy in FP32 at least, so that a measure's own arithmetic does not round."""

    def widen(tensor: Tensor) -> Tensor:
        is_narrow = tensor.is_floating_point() and tensor.itemsize < 4
        return tensor.detach().to(torch.float32 if is_narrow else tensor.dtype, copy=True)

    return tree_map_only(Tensor, widen, returned)


class Measure:
    def __init__(self, measure: Callable[[Any, Any], Any]) -> None:
        self._measure = measure
        self.raised: Exception | None = None
        """A replay goes on whatever fails in it, but a fault in the measure is for its author to see."""

    def __call__(self, found: object, reference: object) -> float:
        # A replay's dtypes apply to every module that its thread calls, and a measure may be a network itself.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(self._error_of, widened(found), widened(reference)).result()
            except Exception as error:
                self.raised = error
                raise

    def _error_of(self, found: object, reference: object) -> float:
        with torch.no_grad():
            # A difference of two scores may have either sign.
            return abs(float(self._measure(found, reference)))
