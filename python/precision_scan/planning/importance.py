"""How much each weight's error moves the outputs: the mean squared gradient along random directions."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ..names import join
from ..patches import patched
from ..replay.call import Call
from ..replay.error import Expected, Reference
from ..replay.gradients import take_gradients
from ..replay.outputs import attached_outputs_of

Followed = list[tuple[Tensor, Expected, float]]
"""Outputs that have a gradient, each with its share of the squared error."""


def followed_outputs(returned: object, call: Call) -> Followed:
    """The outputs' squared errors are added. Those of a list, such as each layer's hidden states, count as one."""
    with torch.no_grad():
        expected = Reference(returned, call).outputs
    found: list[tuple[Tensor, Expected, str]] = []
    for name, output in attached_outputs_of(returned).items():
        own = expected.get(name) or expected.get(join("output", name) if name else "output")
        if own is not None and own.shape == output.shape and not own.is_all_zero:
            found.append((output, own, re.sub(r"\d+", "", name)))
    alike = Counter(family for _, _, family in found)
    return [(output, own, 1 / alike[family]) for output, own, family in found]


def back_propagate(
    followed: Followed, weights: dict[Tensor, Callable[[Tensor], None]], directions: int, seed: int
) -> None:
    """Hands each weight's gradients to its function."""
    for weight, use in weights.items():
        take_gradients(weight, use)
    generator = torch.Generator().manual_seed(seed)
    outputs = [output for output, _, _ in followed]
    for _ in range(directions):
        seeds = [own.direction(generator).mul_(share**0.5).to(output) for output, own, share in followed]
        torch.autograd.backward(outputs, seeds, retain_graph=True, inputs=list(weights))


@contextmanager
def always_with_gradients() -> Iterator[None]:
    """For a `forward` that turns them off itself."""
    with ExitStack() as stack:
        for context in (torch.no_grad, torch.inference_mode):
            for method in ("__enter__", "__exit__"):
                stack.enter_context(patched(context, method, lambda *_: None))
        yield
