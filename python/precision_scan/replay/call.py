"""One call of a module or a function, as the program made it."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..tensors import NARROW
from .copies import Copier
from .layers import Layers


@dataclass(frozen=True, slots=True)
class Argument:
    name: str
    position: int | None
    value: object


class Call:
    """It holds the program's own objects, so its replays must come before the program makes the call."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        model: nn.Module | None = None,
        measure: Callable[[object, object], float] | None = None,
    ) -> None:
        """`model` is the whole of which a module is a part. `measure` takes the place of the output error."""
        self.function = function
        self.measure = measure
        self.args = args
        self.kwargs = kwargs
        module = function if isinstance(function, nn.Module) else None
        self.layers = Layers(model)
        if self.layers.path_of(module) is None:
            self.layers = Layers(module)
        self.path = self.layers.path_of(module) or ""
        self.arguments = list(_arguments(function if module is None else module.forward, args, kwargs))

        self.weights: dict[int, Tensor] = {}
        """The floating parameters and buffers, by id."""
        self.owners: dict[int, tuple[str, str]] = {}
        """The path of the first module that holds each, and its name there."""
        for path in self.layers.within(self.path):
            for name, tensor in self.layers.weights(path).items():
                self.weights[id(tensor)] = tensor
                self.owners.setdefault(id(tensor), (path, name))

        self.inputs: dict[int, str] = {}
        """The name of the argument that holds each floating tensor, by the tensor's id."""
        tensors = list(self.weights.values())
        for argument in self.arguments:
            for tensor in _floats_in(argument.value):
                self.inputs.setdefault(id(tensor), argument.name)
                tensors.append(tensor)
        self._tensors = tensors
        self.stays_wide: set[int] = set()
        """The ids of the weights and inputs that no recipe narrows."""
        self.devices = {tensor.device for tensor in tensors}
        self.device = max(self.devices, key=lambda device: (device.type != "cpu", str(device)), default=_CPU)

    @property
    def weight_count(self) -> int:
        return sum(tensor.numel() for tensor in self.weights.values())

    @property
    def weight_dtype(self) -> torch.dtype | None:
        """That of most weights."""
        counts: Counter[torch.dtype] = Counter()
        for tensor in self.weights.values():
            counts[tensor.dtype] += tensor.numel()
        return max(counts, key=counts.__getitem__, default=None)

    def keep_own_exceptions(self) -> None:
        """A program that runs whole in 16 bits has chosen what it leaves in FP32: by pasting a fix, say."""
        if self.weight_dtype in NARROW:
            self.stays_wide = {id(tensor) for tensor in self._tensors if tensor.dtype is torch.float32}

    def named(self, name: str) -> object:
        """An argument, or an item of one: some libraries pass a batch as one dict."""
        for argument in self.arguments:
            if argument.name == name:
                return argument.value
            if isinstance(argument.value, Mapping) and name in argument.value:
                return argument.value[name]
        return None


_CPU = torch.device("cpu")


def _arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Argument]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    for position, value in enumerate(args):
        yield Argument(names[position] if position < len(names) else str(position), position, value)
    for name, value in kwargs.items():
        yield Argument(name, names.index(name) if name in names else None, value)


def _floats_in(value: object) -> list[Tensor]:
    """Wherever a copy would reach them, in a cache object say."""
    found: list[Tensor] = []

    def note(tensor: Tensor, is_weight: bool) -> Tensor:
        if tensor.is_floating_point() and not is_weight:
            found.append(tensor)
        return tensor.data

    Copier(note).copy(value)
    return found
