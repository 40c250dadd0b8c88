"""Follows optimizers, loss scalers and the autograd engine, to find where a training step ends and to measure it."""

import functools
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import torch
from torch._compile import _disable_dynamo
from torch.amp.grad_scaler import GradScaler
from torch.autograd import Variable
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .dispatch import IN_OPERATOR
from .graph import nodes_made
from .names import Names
from .patches import Function, Patch, after_import
from .rates import Rates
from .schedule import Schedule
from .tensors import is_capturing
from .trace import Trace, is_in_backward
from .updates import Updates

_DEEPSPEED = "deepspeed.runtime.engine"
# Callers give them by position or by name.
_ENGINE_PARAMETERS = (
    "tensors",
    "grad_tensors",
    "keep_graph",
    "create_graph",
    "inputs",
    "allow_unreachable",
    "accumulate_grad",
)


class Host(Protocol):
    step: int
    trace: Trace | None

    @property
    def is_open(self) -> bool: ...

    @property
    def has_traced(self) -> bool: ...

    def pause(self, paused: bool) -> None: ...

    def trace_for_backward(self) -> Trace | None: ...

    def found_optimizer(self) -> None: ...

    def end_step(self, *, skipped: bool = False, updates: Updates | None = None) -> None: ...

    def add_to_last_step(self, updates: Updates) -> None: ...


class _Engine(torch._C._ImperativeEngine):
    """PyTorch's own handle on the one engine has no attributes to patch. Megatron calls it directly."""


class Stepping:
    def __init__(self, host: Host, schedule: Schedule, names: Names) -> None:
        self.optimizers: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._host = host
        self._schedule = schedule
        self._names = names
        self._rates = Rates()
        self._updates: Updates | None = None

        self._stepping: Optimizer | None = None
        """The optimizer whose `step` is running."""
        self._in_scaler = False
        self._pending_end: Optimizer | None = None
        """An optimizer that stepped inside a scaler or a backward pass, at the end of which the step ends."""
        self._last_end: tuple[int, int] | None = None
        """The id of the optimizer that ended the last step, and the number of autograd nodes by then."""

        self._engine = _Engine()
        self._when_traced = [
            Patch(GradScaler, "scale", self._scale),
            Patch(self._engine, "run_backward", self._run_backward),
        ]
        self._while_open = ExitStack()

    @property
    def has_stepped(self) -> bool:
        return self._last_end is not None

    def open(self) -> None:
        stack = self._while_open
        stack.enter_context(register_optimizer_step_pre_hook(self._before_update))
        stack.enter_context(register_optimizer_step_post_hook(self._after_update))
        stack.enter_context(Patch(Optimizer, "__init__", self._make_optimizer))
        stack.enter_context(Patch(GradScaler, "step", self._step_scaler))
        stack.callback(setattr, Variable, "_execution_engine", Variable._execution_engine)
        Variable._execution_engine = self._engine
        after_import(_DEEPSPEED, self._attach_to_deepspeed)

    def close(self) -> None:
        self._while_open.close()

    def switch(self, *, is_traced: bool) -> None:
        for patch in self._when_traced:
            patch.switch(is_traced)

    def _attach_to_deepspeed(self) -> None:
        if self._host.is_open:
            engine = sys.modules[_DEEPSPEED].DeepSpeedEngine
            self._while_open.enter_context(Patch(engine, "_take_model_step", self._step_deepspeed))

    def _make_optimizer(self, original: Function, optimizer: Optimizer, /, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        self.optimizers.add(optimizer)
        self._host.found_optimizer()

    def _run_backward(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        trace = None if IN_OPERATOR else self._host.trace_for_backward()
        if trace is None:
            return original(*args, **kwargs)
        given = dict(zip(_ENGINE_PARAMETERS, args, strict=False), **kwargs)
        builds_graph, accumulates = given["create_graph"], given.get("accumulate_grad", False)
        with trace.backward(
            given["tensors"], given["grad_tensors"], builds_graph=builds_graph, accumulates=accumulates
        ):
            returned = original(*args, **kwargs)
        if self._pending_end is not None and not is_in_backward() and not self._in_scaler:
            self._end_step(self._pending_end)
        return returned

    @_disable_dynamo
    def _before_update(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, Any] | None:
        within = self._stepping
        self._stepping = optimizer
        self._host.pause(True)
        step = self._host.step
        if not self._schedule.includes(step) and not self._schedule.includes(step - 1):
            return None
        # Lightning and L-BFGS run the whole pass inside the optimizer's step.
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": functools.partial(self._run_closure, optimizer, kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], functools.partial(self._run_closure, optimizer, args[1]), *args[2:]), kwargs
        self._measure(optimizer, within)
        return None

    def _run_closure(self, optimizer: Optimizer, closure: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._host.pause(False)
        try:
            returned = closure(*args, **kwargs)
        finally:
            self._host.pause(True)
        self._measure(optimizer, None)
        return returned

    @_disable_dynamo
    def _measure(self, optimizer: Optimizer, within: Optimizer | None) -> None:
        step = self._host.step if self._has_run(optimizer) else self._host.step - 1
        if not self._schedule.includes(step) or is_capturing():
            return
        self._updates = self._updates or Updates(self._names, self._rates)
        # A scaler may step one optimizer for each group of parameters, as DeepSpeed does.
        if self._in_scaler or optimizer not in self._updates.optimizers:
            self._updates.before(optimizer, within=None if within is optimizer else within)

    def measure_the_rest(self, updates: Updates) -> None:
        """For a program that is about to be stopped, before its other optimizers have stepped."""
        for optimizer in sorted(self.optimizers, key=lambda optimizer: type(optimizer).__name__):
            if optimizer not in updates.optimizers:
                updates.before(optimizer)

    @_disable_dynamo
    def _after_update(self, optimizer: Optimizer, *_: object) -> None:
        # An optimizer that wraps or extends another reports twice.
        if self._stepping is None:
            return
        self._stepping = None
        if self._updates is not None:
            self._updates.after(optimizer)
        step = self._host.step
        if (self._schedule.includes(step + 1) or self._schedule.includes(step)) and not is_capturing():
            self._rates.note(optimizer)
        if self._in_scaler or (self._host.trace is not None and is_in_backward()):
            self._pending_end = self._pending_end or optimizer
            self._host.pause(self._in_scaler)
        else:
            self._end_step(optimizer)

    def _scale(self, original: Function, scaler: GradScaler, /, *args: Any, **kwargs: Any) -> Any:
        self._note_scale(scaler)
        return original(scaler, *args, **kwargs)

    def _note_scale(self, scaler: GradScaler) -> None:
        trace = self._host.trace
        if trace is not None and trace.loss_scale is None and scaler.is_enabled() and not is_capturing():
            trace.loss_scale = scaler.get_scale()

    @_disable_dynamo
    def _step_scaler(
        self, original: Function, scaler: GradScaler, /, optimizer: Optimizer, *args: Any, **kwargs: Any
    ) -> Any:
        self._note_scale(scaler)
        if self._in_scaler:
            return original(scaler, optimizer, *args, **kwargs)
        with self._inside_scaler():
            returned = original(scaler, optimizer, *args, **kwargs)
        self._end_step(optimizer, skipped=scaler.is_enabled() and self._pending_end is None)
        return returned

    @_disable_dynamo
    def _step_deepspeed(self, original: Function, engine: Any, /, *args: Any, **kwargs: Any) -> None:
        """DeepSpeed has a loss scaler of its own, and steps the optimizer only if no gradient has overflowed."""
        trace = self._host.trace
        scale = None if trace is None else getattr(engine.optimizer, "loss_scale", None)
        if trace is not None and scale is not None and (scale != 1 or engine.fp16_enabled()):
            trace.loss_scale = float(scale)
        self._host.pause(True)
        with self._inside_scaler():
            original(engine, *args, **kwargs)
        self._end_step(engine, skipped=bool(getattr(engine.optimizer, "overflow", False)))

    @contextmanager
    def _inside_scaler(self) -> Iterator[None]:
        self._in_scaler = True
        try:
            yield
        finally:
            self._in_scaler = False

    def _has_run(self, stepper: object) -> bool:
        """Optimizers that share a model step one after the other, with no forward pass between them."""
        if self._schedule.includes(self._host.step):
            return self._host.has_traced
        return self._last_end is None or id(stepper) == self._last_end[0] or nodes_made() != self._last_end[1]

    def _end_step(self, stepper: object, *, skipped: bool = False) -> None:
        updates = self._updates
        self._updates = None
        self._pending_end = None
        self._host.found_optimizer()
        if self._has_run(stepper):
            self._last_end = (id(stepper), nodes_made())
            self._host.end_step(skipped=skipped, updates=updates)
        elif updates is not None:
            self._host.add_to_last_step(updates)
