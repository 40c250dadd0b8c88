"""Finds where steps begin and end, and traces those that the schedule includes.

On other steps of a training run, only the hooks on the optimizer and the GradScaler are in place.
"""

import functools
import os
import sys
import threading
import warnings
from typing import Any, ClassVar

import torch
from torch import nn
from torch._compile import _disable_dynamo
from torch.amp.grad_scaler import GradScaler
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.hooks import RemovableHandle

from .compiled import Eagerness, is_inside_compiled_function
from .dispatch import is_in_operator, set_tap, unobserved, untapped
from .graph import nodes_made
from .names import Names, has_parameters, instances_of
from .patches import Function, Patch
from .schedule import Schedule
from .tensors import is_capturing
from .trace import Trace, is_in_backward
from .writer import Writer


class _Thread(threading.local):
    in_unrecorded_call = False


class Session:
    _current: ClassVar["Session | None"] = None

    def __init__(self, schedule: Schedule, writer: Writer, *, stop: bool = False) -> None:
        self._schedule = schedule
        self._writer = writer
        self._stop = stop
        self._names = Names()
        self._thread = _Thread()

        self._step = 1
        self._trace: Trace | None = None
        self._tracing_thread = 0
        self._loss_scale: float | None = None
        self._called: set[int] = set()
        """The outermost modules of this pass."""

        self._has_started = False
        self._has_model = False
        self._model_is_in_compiled_function = False
        self._has_optimizer = False
        self._trained: set[int] = set()
        """The parameters of optimizers made before the session. A notebook may hold some for other models."""
        self._in_optimizer = False
        self._in_scaler = False
        self._pending_end: Optimizer | None = None
        """An optimizer that stepped inside a GradScaler or a backward pass, at the end of which the step ends."""
        self._last_end: tuple[int, int] | None = None
        """The id of the optimizer that ended the last step, and the number of autograd nodes by then."""

        self._eagerness = Eagerness(self._ran_compiled_code)
        self._module_calls = Patch(nn.Module, "__call__", self._call_module)
        self._new_optimizers = Patch(Optimizer, "__init__", self._make_optimizer)
        self._scaler_steps = Patch(GradScaler, "step", self._step_scaler)
        self._scalings = Patch(GradScaler, "scale", self._scale)
        self._backwards = Patch(torch.autograd, "_engine_run_backward", self._run_backward)
        self._hooks: list[RemovableHandle] = []

    @property
    def steps_taken(self) -> int:
        return self._step - 1

    def open(self, *, find_optimizers: bool) -> None:
        if Session._current is not None:
            warnings.warn("precision-scan is already recording, so this block gets no recording.", stacklevel=4)
            return
        Session._current = self
        self._trained = _trained_parameters() if find_optimizers else set()
        self._hooks = [
            register_optimizer_step_pre_hook(self._before_update),
            register_optimizer_step_post_hook(self._after_update),
        ]
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        self._prepare()

    def close(self, *, failed: bool) -> None:
        if Session._current is not self:
            return
        Session._current = None
        has_stepped = self._last_end is not None
        step = self._take_trace()
        self._prepare()
        for hook in self._hooks:
            hook.remove()
        if step is not None:
            if failed:
                self._writer.add({**step, "unfinished": True})
            elif has_stepped:
                self._writer.offer({**step, "unfinished": True})
            else:
                self._writer.add(step)
        if self._has_started and not has_stepped:
            self._step += 1

    def _forked(self) -> None:
        """A child of a process that is under way only helps it, by loading data say."""
        if self._has_started and Session._current is self:
            self._trace = None
            set_tap(None)
            self.close(failed=False)

    def _prepare(self) -> None:
        """Puts in place what this step needs, and no more."""
        is_open = Session._current is self and not self._schedule.ends_before(self._step)
        is_recorded = is_open and self._schedule.includes(self._step)
        counts_calls = is_open and not self._has_optimizer
        # Calls inside a compiled function can only be counted while it runs eagerly. Such steps also end inside it,
        # where that cannot be undone.
        may_miss_calls = self._model_is_in_compiled_function or not self._has_started
        stays_eager = Session._current is self and not self._has_optimizer and may_miss_calls
        self._eagerness.switch(is_recorded or stays_eager)
        self._module_calls.switch(is_recorded or counts_calls)
        self._new_optimizers.switch(counts_calls)
        self._scaler_steps.switch(is_open)
        self._scalings.switch(is_recorded)
        self._backwards.switch(is_recorded)

    def _ran_compiled_code(self) -> None:
        self._writer.warn(
            "compiled-code-ran-eagerly",
            "Compiled code ran eagerly on the recorded steps, so its results may differ in the last bits.",
        )

    def _call_module(self, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or self._thread.in_unrecorded_call or is_in_operator():
            return original(module, *args, **kwargs)
        if torch._C._is_tracing():
            with untapped():
                return original(module, *args, **kwargs)
        trace = self._trace
        if trace is not None and trace.is_nested():
            with trace.inside(module):
                return original(module, *args, **kwargs)

        trace = self._enter_outermost(module)
        if trace is None:
            self._thread.in_unrecorded_call = True
            try:
                return original(module, *args, **kwargs)
            finally:
                self._thread.in_unrecorded_call = False
        try:
            with trace.inside(module):
                trace.paused = False
                set_tap(trace.tap)
                return original(module, *args, **kwargs)
        finally:
            if threading.get_ident() != self._tracing_thread:
                set_tap(None)

    def _enter_outermost(self, module: nn.Module) -> Trace | None:
        if Session._current is not self or is_in_backward() or _prepares_data(module):
            return None
        is_model = has_parameters(module)
        if self._trained and not self._has_optimizer and not self._trained.isdisjoint(map(id, module.parameters())):
            self._has_optimizer = True
            self._prepare()
        # A loss or an activation function may be called any number of times in a pass.
        if id(module) in self._called and (is_model or not self._has_model) and not is_capturing():
            self._called.clear()
            if not self._has_optimizer:
                self._end_step()
            elif self._trace is not None:
                self._trace.start_pass()
        self._called.add(id(module))
        self._has_model |= is_model
        if not self._has_started:
            self._has_started = True
            self._model_is_in_compiled_function = is_inside_compiled_function()
            self._prepare()
        if self._trace is None and self._schedule.includes(self._step):
            self._trace = Trace(self._names)
            self._tracing_thread = threading.get_ident()
        return self._trace

    def _run_backward(self, original: Function, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self._trace is None or is_in_operator():
            return original(outputs, *args, **kwargs)
        seeds, _retains_graph, builds_graph, *_ = args
        with self._trace.backward(outputs, seeds, builds_graph=builds_graph, accumulates=kwargs["accumulate_grad"]):
            returned = original(outputs, *args, **kwargs)
        if self._pending_end is not None and not is_in_backward() and not self._in_scaler:
            self._end_training_step(self._pending_end)
        return returned

    def _make_optimizer(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self._has_optimizer = True
        self._prepare()

    @_disable_dynamo
    def _before_update(self, _: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any] | None:
        self._in_optimizer = True
        if not self._schedule.includes(self._step):
            return None
        self._pause(True)
        # Lightning and L-BFGS run the whole pass inside the optimizer's step.
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": functools.partial(self._run_closure, kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], functools.partial(self._run_closure, args[1]), *args[2:]), kwargs
        return None

    def _run_closure(self, closure: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._pause(False)
        try:
            return closure(*args, **kwargs)
        finally:
            self._pause(True)

    def _pause(self, paused: bool) -> None:
        if self._trace is not None:
            self._trace.paused = paused
            set_tap(None if paused else self._trace.tap)

    @_disable_dynamo
    def _after_update(self, optimizer: Optimizer, *_: object) -> None:
        # An optimizer that wraps or extends another reports twice.
        if not self._in_optimizer:
            return
        self._in_optimizer = False
        if self._in_scaler or (self._trace is not None and is_in_backward()):
            self._pending_end = self._pending_end or optimizer
            self._pause(False)
        else:
            self._end_training_step(optimizer)

    def _scale(self, original: Function, scaler: GradScaler, /, *args: Any, **kwargs: Any) -> Any:
        self._note_scale(scaler)
        return original(scaler, *args, **kwargs)

    def _note_scale(self, scaler: GradScaler) -> None:
        if self._trace is not None and self._loss_scale is None and scaler.is_enabled() and not is_capturing():
            self._loss_scale = scaler.get_scale()

    @_disable_dynamo
    def _step_scaler(
        self, original: Function, scaler: GradScaler, /, optimizer: Optimizer, *args: Any, **kwargs: Any
    ) -> Any:
        self._note_scale(scaler)
        self._in_scaler = True
        try:
            returned = original(scaler, optimizer, *args, **kwargs)
        finally:
            self._in_scaler = False
        self._end_training_step(optimizer, skipped=scaler.is_enabled() and self._pending_end is None)
        return returned

    def _end_training_step(self, optimizer: Optimizer, *, skipped: bool = False) -> None:
        self._pending_end = None
        self._has_optimizer = True
        nodes = nodes_made()
        if self._schedule.includes(self._step):
            has_run = self._trace is not None
        else:
            # Optimizers that share a model step one after the other, with no forward pass between them.
            has_run = self._last_end is None or id(optimizer) == self._last_end[0] or nodes != self._last_end[1]
        if has_run:
            self._last_end = (id(optimizer), nodes)
            self._end_step(skipped=skipped)

    def _end_step(self, *, skipped: bool = False) -> None:
        step = self._take_trace(skipped=skipped)
        if step is not None:
            self._writer.add(step)
        self._step += 1
        self._called.clear()
        self._prepare()
        if self._stop and self._schedule.ends_before(self._step):
            sys.exit(0)

    def _take_trace(self, *, skipped: bool = False) -> dict[str, Any] | None:
        trace = self._trace
        if trace is None:
            return None
        self._pause(True)
        loss_scale = self._loss_scale
        self._trace = None
        self._loss_scale = None
        if is_capturing():
            self._writer.lose(self._step, "it was captured as a CUDA graph, whose replays cannot be seen")
            return None
        try:
            with unobserved():
                fetched = trace.results.fetch()
        except RuntimeError:
            self._writer.lose(self._step, "after an error on the device, nothing could be read from it")
            return None
        # A fused optimizer skips inside its own kernel, and a second optimizer has yet to be asked.
        overflowed = any(
            result["role"] == "gradients" and result["nan"] + result["inf"] > 0 for result in fetched["results"]
        )
        skipped = skipped or (loss_scale is not None and overflowed)
        return {"step": self._step, "lossScale": loss_scale, "skipped": skipped, **fetched}


def _trained_parameters() -> set[int]:
    groups = (group for optimizer in instances_of(Optimizer) for group in vars(optimizer).get("param_groups", ()))
    return {id(parameter) for group in groups for parameter in group["params"]}


def _prepares_data(module: nn.Module) -> bool:
    """Transforms of images and sound are modules too, and run once for each sample."""
    return ".transforms" in type(module).__module__ or torch.utils.data.get_worker_info() is not None
