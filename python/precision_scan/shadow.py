"""Takes an optimizer's step again on copies: in float64 for the true update, and in each 16-bit type."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer

from .tensors import NARROW, UnreadableError, local, real_values

SAMPLE = 2**13
"""Values taken from a parameter. They give its shares to about 1%, and a model's far better."""

_ELEMENTWISE = frozenset(
    {"SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Adagrad", "Adadelta", "ASGD", "Rprop"}
)
_BY_MATRIX = frozenset({"Adafactor", "Muon"})
_COUNTERS = frozenset({"step", "mu_product", "eta", "mu"})
_SECOND_MOMENTS = ("exp_avg_sq", "square_avg", "sum", "variance")


@dataclass(frozen=True, slots=True)
class Sample:
    """The same places of a parameter, its gradient and its state."""

    weights: Tensor
    gradient: Tensor
    state: dict[str, Tensor]
    counters: dict[str, Tensor]

    @property
    def layout(self) -> tuple[object, ...]:
        """Samples that agree in this can be stacked."""
        return self.weights.device, self.weights.dtype, self.weights.shape, *self.state


def kind_of(optimizer: Optimizer) -> type[Optimizer]:
    """The class of PyTorch's whose step this optimizer takes. Another's may round stochastically, or compensate."""
    step = inspect.unwrap(type(optimizer).step)
    if not step.__module__.startswith("torch.optim"):
        raise UnreadableError("its step is not one of PyTorch's own")
    kind = next(kind for kind in type(optimizer).__mro__ if kind.__module__.startswith("torch.optim"))
    if kind.__name__ not in _ELEMENTWISE | _BY_MATRIX:
        raise UnreadableError("its step cannot be taken apart from the program")
    return kind


def steps_by_matrix(kind: type[Optimizer]) -> bool:
    return kind.__name__ in _BY_MATRIX


def sample_of(parameter: Tensor, gradient: Tensor, state: dict[str, Any], *, whole: bool) -> Sample:
    if parameter.is_complex():
        raise UnreadableError("it has complex parameters")
    if whole and local(parameter).shape != parameter.shape:
        raise UnreadableError("its step needs the other ranks' shards")
    count = local(parameter).numel()
    stride = math.ceil(count / SAMPLE)
    # A stride that divided the rows' length would see the same few columns in each.
    while math.gcd(stride, count) > 1:
        stride += 1

    def take(tensor: Tensor) -> Tensor:
        values = real_values(local(tensor))
        return _with_float64(values if whole else values.reshape(-1)[::stride].contiguous())

    tensors = {key: value for key, value in state.items() if isinstance(value, Tensor)}
    return Sample(
        take(parameter),
        take(gradient),
        {key: take(value) for key, value in tensors.items() if key not in _COUNTERS},
        {key: _with_float64(local(value)) for key, value in tensors.items() if key in _COUNTERS},
    )


def _with_float64(tensor: Tensor) -> Tensor:
    """Other accelerators may lack it."""
    return tensor if tensor.is_cuda else tensor.cpu()


def epsilon_of(group: dict[str, Any]) -> float | None:
    eps = group.get("eps")
    return eps if isinstance(eps, float) else None


def measure(
    kind: type[Optimizer], group: dict[str, Any], samples: Sequence[Sample], gradient_scale: Tensor | None
) -> tuple[Tensor, str | None]:
    """Gives the state's key for the second moment, and a row of sums for each sample.

    A row is the update's size, and then for each narrow type the size lost, the size whose second moment vanished,
    and the number of weights that turned to Inf or NaN.
    """
    weights = torch.stack([sample.weights for sample in samples]).double()
    gradients = torch.stack([sample.gradient for sample in samples]).double()
    if gradient_scale is not None:
        gradients /= gradient_scale.to(gradients.device)
    stepped, states = _step(kind, group, samples, weights.clone(), gradients.clone())
    second = next((key for key in _SECOND_MOMENTS if key in states[0]), None)
    is_finite = stepped.isfinite()
    size = stepped.sub_(weights).nan_to_num_(0, 0, 0).abs_()
    # Below epsilon the second moment has no say in the update.
    needs_second = gradients.abs() > (epsilon_of(group) or 0)

    columns = [size]
    for dtype in NARROW:
        narrow = weights.to(dtype)
        fits = is_finite & narrow.isfinite() & gradients.to(dtype).isfinite()
        stepped, states = _step(kind, group, samples, narrow.clone(), gradients.to(dtype))
        has_vanished = torch.zeros_like(fits)
        if second is not None:
            moments = torch.stack([state[second] for state in states])
            has_vanished = needs_second & ((moments == 0) | moments.isinf())
        columns += [size * (stepped == narrow), size * has_vanished, fits & ~stepped.isfinite()]
    return torch.stack([column.reshape(len(samples), -1).sum(1).double() for column in columns], 1), second


def _step(
    kind: type[Optimizer], group: dict[str, Any], samples: Sequence[Sample], weights: Tensor, gradients: Tensor
) -> tuple[Tensor, list[dict[str, Any]]]:
    """Steps `weights` in place, with the state in their type."""
    rows = weights.unbind()
    stacked = {
        key: torch.stack([sample.state[key] for sample in samples]).to(weights.dtype).unbind()
        for key in samples[0].state
    }
    states = [{key: counter.clone() for key, counter in sample.counters.items()} for sample in samples]
    for index, (row, gradient, state) in enumerate(zip(rows, gradients.unbind(), states, strict=True)):
        row.grad = gradient
        state.update({key: values[index] for key, values in stacked.items()})

    group = {**group, "params": list(rows), "differentiable": False}
    if not weights.is_cuda:
        group["capturable"] = False
    # RAdam is Adam with a warm-up of its own.
    if kind is torch.optim.RAdam:
        kind = torch.optim.Adam
        group.update(amsgrad=False, fused=None)
    # Its constructor and its step's wrappers would run the program's hooks, and ours.
    shadow: Any = object.__new__(kind)
    vars(shadow).update(defaults=group, param_groups=[group], state=dict(zip(rows, states, strict=True)))
    shadow._warned_capturable_if_run_uncaptured = True
    inspect.unwrap(kind.step)(shadow)
    return weights, states
