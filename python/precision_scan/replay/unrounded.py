"""What a buffer held before the program cast its model to 16 bits.

Rounded frequencies or positions are a fault of the recipe, and a reference that shared them would hide it.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ..patches import Function, Patch
from ..tensors import NARROW, is_dense

_MOST_VALUES = 1 << 22
"""A larger buffer is a mask or a table of weights, and its copy would cost the program memory."""

_originals: Any = WeakIdKeyDictionary()


def keeping_originals() -> Patch:
    return Patch(nn.Module, "_apply", _apply)


def unrounded(tensor: Tensor) -> Tensor:
    """The tensor itself if it has changed since its cast, as running statistics do."""
    original = _originals.get(tensor)
    if original is None or not torch.equal(original.to(tensor), tensor):
        return tensor
    return original.to(tensor.device, copy=True)  # type: ignore[no-any-return]


def _apply(original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    before = dict(module._buffers)
    returned = original(module, *args, **kwargs)
    for name, old in before.items():
        new = module._buffers.get(name)
        if old is None or new is None or new.dtype not in NARROW or new.is_meta:
            continue
        if old in _originals:
            _originals[new] = _originals[old]
        elif _is_worth_keeping(old):
            _originals[new] = old.detach().cpu()
    return returned


def _is_worth_keeping(buffer: Tensor) -> bool:
    is_ordinary = type(buffer) is Tensor and is_dense(buffer) and not buffer.is_meta
    return is_ordinary and buffer.dtype is torch.float32 and buffer.numel() <= _MOST_VALUES
