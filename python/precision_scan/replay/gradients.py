"""The parameters' gradients in a replay, and how far they are from the reference's."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..graph import nodes_behind
from .error import Broke, norm_of
from .outputs import attached_outputs_of
from .sketch import sketch_of
from .stage import Stage

Gradients = dict[int, Tensor]
"""A sketch for each parameter, by its place in the copy."""

GRADIENTS = "the gradients"
"""In the place of an output's name."""

# As a GradScaler does, FP16 starts high and backs off. A random direction's values are larger than a mean loss's.
_LOSS_SCALES = (2.0**15, 2.0**10, 2.0**5, 1.0, 2.0**-5, 2.0**-15)
_DIRECTION_SCALE = 2.0**-7


def gradients_of(stage: Stage, returned: object, *, is_scaled: bool) -> Gradients | Broke | None:
    """None if there are none. They `Broke` if they are finite at no loss scale."""
    outputs, seeds = seeds_for(returned)
    if not outputs:
        return None
    sketches: Gradients = {}

    def add_sketch(index: int, gradient: Tensor) -> None:
        with torch._C._DisableTorchDispatch():
            sketches[index] = sketch_of(gradient) + sketches.get(index, 0.0)

    for index, parameter in enumerate(stage.copier.parameters):
        if parameter.requires_grad:
            take_gradients(parameter, functools.partial(add_sketch, index))
    for scale in _LOSS_SCALES if is_scaled else (1.0,):
        sketches.clear()
        run_backward(stage, outputs, [seed * scale for seed in seeds], retains_graph=is_scaled)
        if not sketches:
            return None
        if math.isfinite(_norm(list(sketches.values()))):
            return {index: sketch / scale for index, sketch in sketches.items()}
    return Broke("nan" if any(sketch.isnan().any() for sketch in sketches.values()) else "inf", GRADIENTS)


def take_gradients(weight: Tensor, use: Callable[[Tensor], None]) -> None:
    """Hands over each as soon as it is whole, and drops it, so that only one weight's is held at a time."""

    def take(weight: Tensor) -> None:
        if weight.grad is not None:
            use(weight.grad)
        weight.grad = None

    weight.register_post_accumulate_grad_hook(take)


def gradient_error(found: Gradients | None, reference: Gradients | None) -> float | None:
    if found is None or reference is None:
        return None
    norm = _norm(list(reference.values()))
    differences = [found.get(index, 0.0) - expected for index, expected in reference.items()]
    return _norm(differences) / norm if norm > 0 else None


def seeds_for(returned: object) -> tuple[list[Tensor], list[Tensor]]:
    """The model's own loss if it returns one. The program's is yet to come, so otherwise a fixed random direction."""
    outputs = {name: output for name, output in attached_outputs_of(returned).items() if output.is_floating_point()}
    losses = [output for name, output in outputs.items() if name in ("loss", "", "0") and output.numel() == 1]
    if losses:
        return losses[:1], [torch.ones_like(losses[0], dtype=torch.float32)]
    # A lone number beside a prediction is there to be logged, unless its name says otherwise.
    outputs = {name: output for name, output in outputs.items() if output.numel() > 1 or "loss" in name} or outputs
    seeds: list[Tensor] = []
    for output in outputs.values():
        generator = torch.Generator(output.device).manual_seed(len(seeds))
        direction = torch.randn(output.shape, generator=generator, device=output.device, dtype=torch.float32)
        seeds.append(direction.mul_(_DIRECTION_SCALE / math.sqrt(output.numel())))
    return list(outputs.values()), seeds


def run_backward(stage: Stage, outputs: list[Tensor], seeds: list[Tensor], *, retains_graph: bool = False) -> None:
    leaves = [node.variable for node, _ in nodes_behind(outputs) if hasattr(node, "variable")]
    # A global tensor may be a leaf too, and its gradient is the program's. Reentrant checkpoints allow no choice.
    own = [leaf for leaf in leaves if stage.copier.knows(leaf)]
    seeds = [seed.to(output.dtype) for seed, output in zip(seeds, outputs, strict=True)]
    with stage.computing():
        torch.autograd.backward(outputs, seeds, retains_graph, inputs=None if len(own) == len(leaves) else own)


def _norm(sketches: list[Tensor]) -> float:
    return norm_of(torch.cat([sketch.to(sketches[0].device) for sketch in sketches]))
