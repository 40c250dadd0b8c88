"""Finds the tensors in whatever a call returns, and names them."""

import sys
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..names import join

_CACHES = ("past_key_value", "cache", "mems")


def outputs_of(returned: object) -> dict[str, Tensor]:
    is_unnamed = isinstance(returned, Tensor | list | float) or type(returned) is tuple
    found = _walk(returned, "output" if is_unnamed else "", set())
    return {name or "output": _plain(tensor.detach()) for name, tensor in found}


def attached_outputs_of(returned: object) -> dict[str, Tensor]:
    """Those from which a backward pass can start."""
    return {name: tensor for name, tensor in _walk(returned, "", set()) if tensor.requires_grad and tensor.numel() > 0}


def first_float_in(returned: object) -> Tensor | None:
    return next((tensor for _, tensor in _walk(returned, "", set()) if tensor.is_floating_point()), None)


def _walk(value: object, name: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    numpy = sys.modules.get("numpy")
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, float):
        yield name, torch.tensor(value)
    elif numpy is not None and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.kind in "biuf":
            yield name, torch.from_numpy(numpy.array(value))
    elif id(value) not in seen:
        for key, item in _items(value):
            if not str(key).startswith(_CACHES):
                yield from _walk(item, join(name, str(key)), seen | {id(value)})


def _items(value: object) -> list[tuple[object, object]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, nn.Module | type | type(sys)) or callable(value) or "Cache" in type(value).__name__:
        return []
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__dataclass_fields__", ())]
    items = [(name, getattr(value, name, None)) for name in dict.fromkeys(names)]
    # A number that an object holds is a setting, not a result.
    return [(name, item) for name, item in items if not isinstance(item, float)]


def _plain(tensor: Tensor) -> Tensor:
    if tensor.is_nested:
        return tensor.to_padded_tensor(0.0)
    if tensor.layout is not torch.strided:
        return tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.as_subclass(Tensor)


def widened(returned: object) -> object:
    """A copy in FP32 at least, so that a measure's own arithmetic does not round."""

    def widen(tensor: Tensor) -> Tensor:
        is_narrow = tensor.is_floating_point() and tensor.itemsize < 4
        return tensor.detach().to(torch.float32 if is_narrow else tensor.dtype, copy=True)

    return tree_map_only(Tensor, widen, returned)
