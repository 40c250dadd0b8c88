"""Counts steps, traces those that the schedule includes, and writes them.

On other steps of a training run, only the optimizer, the loss scaler and the outermost modules are watched.
"""

import os
import sys
import threading
import warnings
from typing import Any, ClassVar

import torch
from torch import nn
from torch.optim.optimizer import Optimizer

from .backups import Backups
from .calls import Calls, Listener
from .compiled import Eagerness, is_inside_compiled_function
from .dispatch import HIGHER_ORDER_OPERATORS, set_tap
from .evaluation import Evaluation, Evaluations, evaluation_line
from .names import Names, has_parameters, instances_of
from .patches import before_exit_at_once
from .schedule import Schedule
from .stepping import Stepping
from .tensors import is_capturing
from .trace import Trace
from .updates import Updates
from .writer import Line, Writer

_STEPS_UNDONE = 3
"""What a longer run saves before its last few steps is progress, which its user would want."""


class Session:
    _current: ClassVar["Session | None"] = None

    def __init__(
        self,
        schedule: Schedule,
        writer: Writer,
        *,
        stop: bool = False,
        stop_training: bool = False,
        listener: Listener | None = None,
        backups: Backups | None = None,
    ) -> None:
        """`stop` ends the program after the schedule's last step, and `stop_training` does so if it trains."""
        self.step = 1
        self.has_optimizer = False
        self.trace: Trace | None = None
        self._schedule = schedule
        self._writer = writer
        self._stop = stop
        self._stop_training = stop_training
        self._backups = backups
        self._has_listener = listener is not None
        self._names = Names()
        self._eagerness = Eagerness(self._ran_compiled_code)
        self._calls = Calls(self, listener)
        self._stepping = Stepping(self, schedule, self._names)
        self._exits = before_exit_at_once(self._close_with_status)
        self._evaluations = Evaluations(self._names, self._stepping.optimizers)

        self._tracing_thread = threading.get_ident()
        self._called: set[int] = set()
        """The outermost modules of this pass."""
        self._has_started = False
        self._has_model = False
        self._model_is_in_compiled_function = False
        self._trained: set[int] = set()
        """The parameters of optimizers made before the session. A notebook may hold some for other models."""
        self._expects_evaluation = True
        """Whether to see every call until the next that trains."""
        self._is_evaluating = False
        self._last_was_skipped = False

    @property
    def is_open(self) -> bool:
        return Session._current is self

    @property
    def is_recorded(self) -> bool:
        return self.is_open and self._schedule.includes(self.step)

    @property
    def has_traced(self) -> bool:
        return self.trace is not None or self._evaluations.current.trace is not None

    @property
    def steps_taken(self) -> int:
        """A program that has not stepped an optimizer is in its last step."""
        return self.step if self._has_started and not self._stepping.has_stepped else self.step - 1

    def open(self, *, find_optimizers: bool) -> None:
        if Session._current is not None:
            warnings.warn("precision-scan is already recording, so this block gets no recording.", stacklevel=4)
            return
        Session._current = self
        if find_optimizers:
            self._stepping.optimizers.update(
                found for found in instances_of(Optimizer) if "param_groups" in vars(found)
            )
        groups = (group for optimizer in self._stepping.optimizers for group in optimizer.param_groups)
        self._trained = {id(parameter) for group in groups for parameter in group["params"]}
        self._stepping.open()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        self._prepare()

    def close(self, *, failure: str | None) -> None:
        if not self.is_open:
            return
        has_stepped = self._stepping.has_stepped
        trace = self.trace if has_stepped else self._trace_of_step()
        evaluation = self._evaluations.current
        self._detach()
        last = self._fetch(trace)
        evaluated = self._fetch(evaluation.trace)

        if_failed = self._evaluation_lines(evaluation, evaluated)
        if_whole = list(if_failed)
        if trace is not None and last:
            step = trace.step_line(self.step, last[0])
            if_failed.append({**step, "unfinished": True})
            if not has_stepped:
                if_whole.append(step)
            elif not trace.has_backward:
                if_whole = self._evaluation_lines(evaluation, evaluated + last)
        self._writer.close(steps=self.steps_taken, failure=failure, if_whole=if_whole, if_failed=if_failed)

    def _trace_of_step(self) -> Trace | None:
        """A step may call its model only without gradients, to estimate them or because it never trains."""
        if self.trace is not None or not self.is_recorded:
            return self.trace
        evaluation = self._evaluations.current
        self._evaluations.current = Evaluation()
        return evaluation.trace

    def _close_with_status(self, status: int) -> None:
        self.close(failure=f"failed with exit code {status}" if status else None)

    def _detach(self) -> None:
        Session._current = None
        self.trace = None
        set_tap(None)
        self._prepare()
        self._stepping.close()

    def _forked(self) -> None:
        """A child of a process that is under way only helps it, by loading data say."""
        if self._has_started and self.is_open:
            self._detach()

    def _prepare(self) -> None:
        """Puts in place what this step needs, and no more."""
        is_traced = self.is_recorded or (self.is_open and self._is_evaluating)
        has_more = self.is_open and not self._schedule.ends_before(self.step)
        counts_calls = has_more and not self.has_optimizer
        learns_modules = self.is_open and self._expects_evaluation
        # Calls inside a compiled function can only be counted while it runs eagerly. Such steps also end inside it,
        # where that cannot be undone.
        may_miss_calls = self._model_is_in_compiled_function or not self._has_started
        stays_eager = self._has_listener or (not self.has_optimizer and may_miss_calls)
        is_eager = is_traced or (self.is_open and stays_eager)
        self._eagerness.switch(is_eager, listens=learns_modules and not self._has_started)
        self._calls.switch(is_open=self.is_open, sees_all=is_traced or counts_calls or learns_modules)
        self._stepping.switch(is_traced=is_traced)
        HIGHER_ORDER_OPERATORS.switch(is_traced)
        self._exits.switch(self.is_open)

    def _ran_compiled_code(self, is_eager: bool) -> None:
        if not is_eager:
            # It would be compiled with our patch in it, and again without.
            self._expects_evaluation = False
            self._prepare()
            return
        self._writer.warn(
            "compiled-code-ran-eagerly",
            "Compiled code ran eagerly on the recorded steps, so its results may differ in the last bits.",
        )

    def found_optimizer(self) -> None:
        if not self.has_optimizer:
            self.has_optimizer = True
            self._prepare()
            self._watch_files()

    def _stops_within(self, steps: int) -> bool:
        may_stop = self._stop or (self._stop_training and self.has_optimizer)
        return may_stop and self._schedule.ends_before(self.step + steps)

    def _watch_files(self) -> None:
        if self._backups is not None and self.has_optimizer and self._stops_within(_STEPS_UNDONE):
            self._backups.watch()

    def expect_evaluation(self) -> None:
        is_in_sight = self.has_optimizer and self._has_started and not self._model_is_in_compiled_function
        if is_in_sight and not self._expects_evaluation and self._evaluations.can_trace:
            self._expects_evaluation = True
            self._prepare()

    def enclosing_trace(self) -> Trace | None:
        traces = (self.trace, self._evaluations.current.trace if self._is_evaluating else None)
        return next((trace for trace in traces if trace is not None and trace.is_nested()), None)

    def enter(self, module: nn.Module) -> Trace | None:
        if not self.is_open:
            return None
        if self._trained and not self.has_optimizer and not self._trained.isdisjoint(map(id, module.parameters())):
            self.found_optimizer()
        if not self._has_started:
            self._has_started = True
            self._model_is_in_compiled_function = is_inside_compiled_function()
            self._writer.note_rank()
            self._prepare()
        is_model = has_parameters(module)
        if is_model and not self._model_is_in_compiled_function:
            self._calls.watch(type(module))
        if self.has_optimizer and (trace := self._enter_evaluation(module)) is not None:
            return trace

        # A loss or an activation function may be called any number of times in a pass.
        if id(module) in self._called and (is_model or not self._has_model) and not is_capturing():
            self._called.clear()
            if not self.has_optimizer:
                self.end_step()
            elif self.trace is not None:
                self.trace.start_pass()
        self._called.add(id(module))
        self._has_model |= is_model
        if self.trace is None and self.is_recorded:
            self.trace = Trace(self._names)
            self._tracing_thread = threading.get_ident()
        return self.trace

    def _enter_evaluation(self, module: nn.Module) -> Trace | None:
        trace = None if is_capturing() else self._evaluations.trace_for(module, is_recorded=self.is_recorded)
        if trace is None:
            self.leave_evaluation()
            if self._expects_evaluation and torch.is_grad_enabled() and has_parameters(module):
                self._expects_evaluation = False
                self._prepare()
        elif not self._is_evaluating:
            self._is_evaluating = True
            self._prepare()
        return trace

    def leave(self) -> None:
        """What follows a call, such as its loss, belongs with it, unless it interrupted a step."""
        if threading.get_ident() != self._tracing_thread:
            set_tap(None)
        elif self.trace is not None:
            self.leave_evaluation()

    def leave_evaluation(self) -> None:
        if self._is_evaluating:
            self._is_evaluating = False
            set_tap(None if self.trace is None else self.trace.tap)
            self._prepare()

    def trace_for_backward(self) -> Trace | None:
        """A model that gives forces or slopes runs a backward pass inside its call, also in evaluation."""
        enclosing = self.enclosing_trace()
        if enclosing is not None:
            return enclosing
        self.leave_evaluation()
        return self.trace

    def pause(self, paused: bool) -> None:
        self.leave_evaluation()
        if self.trace is not None:
            self.trace.paused = paused
            set_tap(None if paused else self.trace.tap)

    def end_step(self, *, skipped: bool = False, updates: Updates | None = None) -> None:
        was_recorded = self.is_recorded
        self.pause(True)
        trace = self._trace_of_step()
        evaluation = self._evaluations.end_step(is_recorded=was_recorded)
        if evaluation is not None:
            for line in self._evaluation_lines(evaluation, self._fetch(evaluation.trace)):
                self._writer.add(line)
        self.trace = None
        stops = self._stops_within(1)
        self._last_was_skipped = True
        if trace is not None and (fetched := self._fetch(trace)):
            line = trace.step_line(self.step, fetched[0], skipped=skipped)
            self._writer.add(line)
            self._last_was_skipped = line["skipped"]
        self.step += 1
        if updates is not None:
            if stops:
                self._stepping.measure_the_rest(updates)
            self.add_to_last_step(updates)
        self._writer.flush()

        self._called.clear()
        if was_recorded or self.is_recorded or self._expects_evaluation or not self.has_optimizer:
            self._expects_evaluation = False
            self._prepare()
        self._watch_files()
        if stops and self._backups is not None:
            self._backups.cut_short()
        elif stops:
            sys.exit(0)

    def add_to_last_step(self, updates: Updates) -> None:
        if not self._last_was_skipped:
            self._writer.add({"kind": "update", "step": self.step - 1, **updates.fetch()})
            self._writer.flush()

    def _evaluation_lines(self, evaluation: Evaluation, traced: list[dict[str, Any]]) -> list[Line]:
        is_missed = evaluation.passes > 0 and evaluation.recorded_passes == 0
        return [evaluation_line(evaluation, self.step - 1, traced)] if traced or is_missed else []

    def _fetch(self, trace: Trace | None) -> list[dict[str, Any]]:
        """The trace's figures, if it has any that can be read."""
        if trace is None:
            return []
        if is_capturing():
            self._writer.lose(self.step, "it was captured as a CUDA graph, whose replays cannot be seen")
            return []
        try:
            return [trace.fetch()]
        except RuntimeError:
            self._writer.lose(self.step, "after an error on the device, nothing could be read from it")
            return []
