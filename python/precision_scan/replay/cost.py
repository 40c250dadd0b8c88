"""The time and memory that a recipe takes on a GPU."""

import time
from dataclasses import dataclass

import torch

from .call import Call
from .gradients import run_backward, seeds_for
from .recipes import Recipe
from .stage import staged


@dataclass(frozen=True, slots=True)
class Cost:
    seconds: float
    peak_bytes: int


def cost_of(call: Call, recipe: Recipe, *, trains: bool) -> Cost:
    """It runs with no mode watching, so a watched replay must have gone well, and that one has warmed the kernels."""
    device = call.device
    with staged(call, recipe) as stage:
        stage.unwatch()
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
        held = torch.cuda.memory_allocated(device)
        start = time.perf_counter()
        returned = stage.run()
        if trains:
            run_backward(stage, *seeds_for(returned))
        torch.cuda.synchronize(device)
        seconds = time.perf_counter() - start
        weights = call.weight_count * recipe.stored_dtype.itemsize
        return Cost(seconds, weights + torch.cuda.max_memory_allocated(device) - held)
