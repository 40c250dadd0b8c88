"""A module that the program calls and that holds the file's weights, with the calls that are kept of it."""

import hashlib
import random
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..replay.copies import Copier
from ..tensors import is_dense

_MOST_CALLS = 12


@dataclass(frozen=True, slots=True)
class Link:
    """A run of one of the module's weights that is a run of one of the file's tensors. Usually both are whole."""

    weight: str
    weight_start: int
    tensor: int
    tensor_start: int
    count: int

    def of_weight(self, flat: Tensor) -> Tensor:
        return flat[self.weight_start : self.weight_start + self.count]

    def of_tensor(self, flat: Tensor) -> Tensor:
        return flat[self.tensor_start : self.tensor_start + self.count]


Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass
class Part:
    module: nn.Module
    links: list[Link]
    calls: dict[bytes, Arguments] = field(default_factory=dict)
    """By a digest of their tensors: the same input twice would pass for one that was held out."""
    _heard: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    def hear(self, arguments: Arguments) -> None:
        """Keeps a fair sample of the whole run, since a data set may be sorted by length or by class."""
        self._heard += 1
        if len(self.calls) == _MOST_CALLS and self._random.randrange(self._heard) >= _MOST_CALLS:
            return
        digest, copy = _snapshot(arguments)
        self.calls.setdefault(digest, copy)
        if len(self.calls) > _MOST_CALLS:
            del self.calls[list(self.calls)[self._random.randrange(_MOST_CALLS)]]


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    named = (*module.named_parameters(), *module.named_buffers())
    return {name: each for name, each in named if each.is_floating_point() and each.layout is torch.strided}


def _bytes_of(values: Tensor) -> bytearray:
    """Without NumPy, which PyTorch does not need."""
    buffer = bytearray(values.numel() * values.element_size())
    if buffer:
        torch.frombuffer(buffer, dtype=values.dtype).view(values.shape).copy_(values)
    return buffer


def _snapshot(arguments: Arguments) -> tuple[bytes, Arguments]:
    digest = hashlib.blake2b()
    has_tensors = False

    def clone(tensor: Tensor, is_weight: bool) -> Tensor:
        nonlocal has_tensors
        if is_weight:
            return tensor.data
        if is_dense(tensor):
            has_tensors = True
            digest.update(_bytes_of(tensor.detach()))
        return tensor.detach().clone()

    with torch.inference_mode(False), torch.no_grad():
        copy = Copier(clone).copy(arguments)
    if not has_tensors:
        digest.update(repr(arguments).encode(errors="replace"))
    return digest.digest(), copy
