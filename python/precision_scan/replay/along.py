"""The error that has built up at each layer, in the order in which they run."""

import math

import torch
from torch import Tensor

from ..tensors import is_dense
from .call import Call
from .error import norm_of, spread_of
from .layers import is_within
from .outputs import first_float_in
from .sketch import sketch_of

_MOST_LAYERS = 64


class Along:
    """Listens to one replay."""

    def __init__(self, landmarks: frozenset[str], *, is_reference: bool) -> None:
        self._landmarks = landmarks
        self._is_reference = is_reference
        self._sketches: dict[str, Tensor] = {}
        self._spreads: dict[str, float] = {}

    def __call__(self, path: str, caller: str | None, outputs: object) -> None:
        if path not in self._landmarks or path in self._sketches:
            return
        with torch._C._DisableTorchDispatch(), torch._C._DisableAutocast(), torch.no_grad():
            values = first_float_in(outputs)
            if values is None or not is_dense(values) or values.numel() == 0:
                return
            self._sketches[path] = sketch_of(values)
            if self._is_reference:
                self._spreads[path] = spread_of(values.detach().float())

    def errors_from(self, reference: "Along") -> dict[str, float]:
        errors = {}
        for path, expected in reference._sketches.items():
            found = self._sketches.get(path)
            if found is not None and found.shape == expected.shape and 0 < reference._spreads[path] < math.inf:
                errors[path] = norm_of(found - expected) / reference._spreads[path]
        return errors


def landmarks_of(call: Call) -> frozenset[str]:
    """Each repeated block, and each layer outside those. A small model shows all its layers."""
    layers = call.layers
    paths = layers.within(call.path)
    leaves = [path for path in paths if not layers.modules[path]._modules]
    if len(leaves) <= _MOST_LAYERS // 2:
        return frozenset([*leaves, call.path])
    chosen: list[str] = []
    for path in paths:
        is_block = layers.patterns[path].endswith("*") and path != call.path
        if (is_block or not layers.modules[path]._modules) and not (chosen and is_within(path, chosen[-1])):
            chosen.append(path)
    stride = math.ceil(len(chosen) / (_MOST_LAYERS - 1))
    return frozenset([*chosen[::-stride], call.path])
