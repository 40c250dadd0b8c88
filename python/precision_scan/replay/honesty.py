"""The two checks without which a replay proves nothing."""

import math
from typing import Any

import torch
from torch import Tensor

from ..masks import own_limit
from ..operations import Args, Kwargs, describe, tensors_in
from ..sites import replay_site
from ..tensors import NARROW, is_dense
from .call import Call
from .error import Measured, Reference
from .modes import Mode, is_product
from .outputs import outputs_of
from .switches import autocast
from .unread import UnreadError

_SAME = 1e-3
"""Kernels that add in no fixed order differ by less than this in FP32."""


class WideOnly(Mode):
    """A reference that rounds would hide the error of the recipe that rounds alike."""

    def __init__(self) -> None:
        super().__init__()
        self.largest = 0.0
        """Of all results, without masks. A recorded result that is larger came from a call that was not replayed."""

    def apply(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        is_narrow = is_product(name) and any(tensor.dtype in NARROW for tensor in tensors_in(args))
        if is_narrow or name == "_scaled_mm":
            raise UnreadError("narrow-reference", name, replay_site())
        returned = func(*args, **kwargs)
        for result in () if describe(func).uninitialised else tensors_in([returned]):
            if result.is_floating_point() and result.itemsize > 1 and is_dense(result) and result.numel() > 0:
                self.largest = max(self.largest, _largest_in(result))
        return returned


def _largest_in(values: Tensor) -> float:
    lowest = own_limit(values.dtype)
    with torch._C._DisableTorchDispatch():
        values = values.detach()
        low, high = torch.stack(torch.aminmax(values)).tolist()
        if low > lowest and high < math.inf:
            return float(max(-low, high))
        return float(torch.where((values > lowest) & values.isfinite(), values, 0).abs().amax())


class OwnReplay:
    """The outputs of a replay in the program's own precision, which must be those that the program then gets."""

    def __init__(self, call: Call, returned: object) -> None:
        self._call = call
        # They wait through the program's call, which may need all of the device's memory.
        self._outputs = {name: values.to("cpu", copy=True) for name, values in outputs_of(returned).items()}
        self._measured = Measured()

    def measure(self, reference: Reference) -> Measured:
        self._measured = reference.compare(self._outputs)
        return self._measured

    def confirm(self, returned: object) -> None:
        with torch.no_grad(), autocast(self._call.device, None):
            difference = Reference(returned, self._call).compare(self._outputs)
        if difference.broke:
            raise UnreadError("not-repeatable", difference.broke.output)
        for name, output in difference.outputs.items():
            # Two runs in 16 bits may differ by a good part of their error, once one rounding has gone the other way.
            own = self._measured.outputs.get(name)
            if output.error > max(_SAME, 0.0 if own is None else own.error / 2):
                raise UnreadError("not-repeatable", name)
