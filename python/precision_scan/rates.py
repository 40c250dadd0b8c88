"""The learning rate at which to judge an update: in a warm-up, the one that it is heading for."""

import contextlib
import copy
import math
import weakref
from collections.abc import Callable
from numbers import Real
from typing import Any

from torch import Tensor
from torch.optim.lr_scheduler import ConstantLR, CyclicLR, LambdaLR, LinearLR, LRScheduler
from torch.optim.optimizer import Optimizer
from torch.utils.weak import WeakIdKeyDictionary

from .names import instances_of

_LONGEST_WARM_UP = 10**6
# Each look ahead goes this much further, which finds a sharp peak to within as much.
_STRIDE = 1.05


class Rates:
    def __init__(self) -> None:
        self._earlier: Any = WeakIdKeyDictionary()
        self._schedulers: Any = WeakIdKeyDictionary()

    def note(self, optimizer: Optimizer) -> None:
        """Keeps this step's rates, by which to tell in the next whether they are rising."""
        rates = (group.get("lr") for group in optimizer.param_groups)
        self._earlier[optimizer] = [float(rate) if isinstance(rate, Real | Tensor) else 0 for rate in rates]

    def heading(self, optimizer: Optimizer, index: int) -> float:
        group = optimizer.param_groups[index]
        rate = float(group["lr"])
        peak = max((_peak_ahead(scheduler, index) for scheduler in self._schedulers_of(optimizer)), default=0)
        if peak > rate:
            return peak
        # A loop that sets the rate itself usually gives its peak to the optimizer's constructor.
        declared = float(group.get("max_lr", group.get("initial_lr", optimizer.defaults["lr"])))
        earlier = self._earlier.get(optimizer, [])
        if index < len(earlier):
            return max(rate, declared) if rate > earlier[index] else rate
        # Nothing tells a first step's warm-up from a group that has a lower rate of its own, but that all are lower.
        is_below = "initial_lr" in group or all(float(other["lr"]) < declared for other in optimizer.param_groups)
        return max(rate, declared) if is_below else rate

    def _schedulers_of(self, optimizer: Optimizer) -> list[LRScheduler]:
        if "initial_lr" not in optimizer.param_groups[0]:
            return []
        if optimizer not in self._schedulers:
            found = (scheduler for scheduler in instances_of(LRScheduler) if _drives(scheduler, optimizer))
            self._schedulers[optimizer] = [weakref.ref(scheduler) for scheduler in found]
        return [scheduler for held in self._schedulers[optimizer] if (scheduler := held()) is not None]


def _drives(scheduler: LRScheduler, optimizer: Optimizer) -> bool:
    """It may hold a wrapper of the optimizer, such as Accelerate's."""
    return getattr(vars(scheduler).get("optimizer"), "param_groups", None) is optimizer.param_groups


def _peak_ahead(scheduler: LRScheduler, index: int) -> float:
    """The rate at the end of the warm-up that a scheduler is in, or else 0."""
    if isinstance(scheduler, LambdaLR) and scheduler.last_epoch >= 0:
        factor = _top_of_rise(copy.copy(scheduler.lr_lambdas[index]), scheduler.last_epoch)
        return float(scheduler.base_lrs[index]) * factor
    if isinstance(scheduler, LinearLR) and 0 <= scheduler.last_epoch < scheduler.total_iters:
        is_rising = scheduler.start_factor < scheduler.end_factor
        return float(scheduler.base_lrs[index]) * scheduler.end_factor if is_rising else 0
    if isinstance(scheduler, ConstantLR) and 0 <= scheduler.last_epoch < scheduler.total_iters:
        return float(scheduler.base_lrs[index])
    return float(scheduler.max_lrs[index]) if isinstance(scheduler, CyclicLR) else 0


def _top_of_rise(factor_at: Callable[[int], float], epoch: int) -> float:
    """PyTorch saves no state for such a function, so to call it again does no harm."""
    now = top = 0.0
    # It may look the epoch up in a table, which ends.
    with contextlib.suppress(Exception):
        now = top = float(factor_at(epoch))
        while epoch < _LONGEST_WARM_UP:
            epoch = math.floor(epoch * _STRIDE) + 1
            factor = float(factor_at(epoch))
            if factor < top:
                break
            top = factor
        else:
            top = min(top, max(now, 1))
    return top if top > now else 0
