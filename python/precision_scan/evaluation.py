"""Tells a training program's evaluation from its steps, and chooses the passes of it to trace.

Nothing says that an evaluation is the last until the program ends. So later ones are traced in case they are, within
a budget, and dropped when another step follows.
"""

import math
import weakref
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from .compiled import is_inside_compiled_function
from .names import Names, has_parameters
from .trace import Trace

PREFIX = "evaluation:"

# In passes. One evaluation may take a quarter of what is left, and each step adds a little.
_BUDGET = 256
_SHARE = 1 / 4
_FOR_A_STEP = 1 / 50


def are_gradients_off() -> bool:
    """The forward pass of an autograd Function, as in activation checkpointing, also turns forward-mode ones off."""
    return torch.is_inference_mode_enabled() or (not torch.is_grad_enabled() and torch._C._is_fwd_grad_enabled())


class Evaluation:
    """The passes between two steps."""

    def __init__(self) -> None:
        self.trace: Trace | None = None
        self.passes = 0
        self.recorded_passes = 0
        self.has_trained_module = False
        self.called: set[int] = set()
        """The outermost modules of this pass."""
        self.traces_pass = False


class Evaluations:
    def __init__(self, names: Names, optimizers: weakref.WeakSet[Optimizer]) -> None:
        self.current = Evaluation()
        self._names = names
        self._optimizers = optimizers
        self._trained: Any = WeakIdKeyDictionary()
        """The modules that were called with gradients, and whether in training mode."""
        self._routine_passes = math.inf
        """Those of the last step, such as a teacher's or a GAN's generator's, which are no evaluation."""
        self._budget = float(_BUDGET)
        self._has_kept_one = False

    @property
    def can_trace(self) -> bool:
        return self._budget > 0

    def trace_for(self, module: nn.Module, *, is_recorded: bool) -> Trace | None:
        """The trace for an outermost call, if it is part of an evaluation and is to be traced."""
        current = self.current
        has_left_training = not is_recorded and not module.training and self._trained.get(module, False)
        if not are_gradients_off() and not has_left_training:
            if module not in self._trained and any(parameter.requires_grad for parameter in module.parameters()):
                self._trained[module] = module.training
            current.called.clear()
            current.traces_pass = False
            return None

        if has_parameters(module):
            if not current.called or id(module) in current.called:
                self._start_pass(is_recorded=is_recorded)
            current.called.add(id(module))
            if not current.traces_pass and self._wants(module, is_recorded=is_recorded):
                self._trace_pass(module, is_recorded=is_recorded)
        return current.trace if current.traces_pass else None

    def _start_pass(self, *, is_recorded: bool) -> None:
        current = self.current
        current.called.clear()
        current.traces_pass = False
        current.passes += 1
        current.recorded_passes += is_recorded

    def _wants(self, module: nn.Module, *, is_recorded: bool) -> bool:
        is_routine = self.current.passes <= self._routine_passes
        if is_routine and (module.training or not are_gradients_off()):
            return False
        if is_recorded:
            return self._is_trained(module)
        if self.current.recorded_passes >= self._budget * _SHARE or (is_routine and not self._is_trained(module)):
            return False
        return not is_inside_compiled_function()

    def _trace_pass(self, module: nn.Module, *, is_recorded: bool) -> None:
        current = self.current
        # Before any step, it may prove to be all that the program does.
        current.trace = current.trace or Trace(self._names, is_evaluation=True, weighs=self._routine_passes == math.inf)
        current.trace.start_pass()
        current.traces_pass = True
        current.recorded_passes += not is_recorded
        current.has_trained_module = current.has_trained_module or self._is_trained(module)

    def _is_trained(self, module: nn.Module) -> bool:
        if module in self._trained:
            return True
        first = next((parameter for parameter in module.parameters() if parameter.requires_grad), None)
        if first is None:
            return False
        # DDP's model is evaluated without its wrapper, and DeepSpeed's optimizer holds only master weights.
        model = self._names.model_of(module)
        groups = (group for optimizer in self._optimizers for group in optimizer.param_groups)
        return model in self._trained or any(first is parameter for group in groups for parameter in group["params"])

    def end_step(self, *, is_recorded: bool) -> Evaluation | None:
        """Gives the evaluation that came before the step's end, if it is one to keep."""
        ended = self.current
        self.current = Evaluation()
        self._routine_passes = ended.passes
        spent = 0 if is_recorded else ended.recorded_passes
        self._budget = min(_BUDGET, self._budget - spent + _FOR_A_STEP)
        if not ended.has_trained_module or (self._has_kept_one and not is_recorded):
            return None
        self._has_kept_one = True
        return ended


def evaluation_line(evaluation: Evaluation, step: int, traced: list[dict[str, Any]]) -> dict[str, Any]:
    """`traced` has the figures of its traces. Of two results with one name, the second is numbered."""
    results: dict[str, dict[str, Any]] = {}
    for result in (result for figures in traced for result in figures["results"] if result["role"] == "activations"):
        name = PREFIX + result["name"]
        while name in results:
            name += "#2"
        results[name] = {**result, "name": name}
    return {
        "kind": "evaluation",
        "step": step,
        "passes": max(evaluation.passes, 1),
        "recordedPasses": max(evaluation.recorded_passes, 1 if traced else 0),
        "results": list(results.values()),
        "unread": [{**entry, "name": PREFIX + entry["name"]} for figures in traced for entry in figures["unread"]],
    }
