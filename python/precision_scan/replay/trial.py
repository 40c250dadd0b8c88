"""Chooses which of a program's calls are tried, and writes a line for each."""

import contextlib
import functools
import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..calls import OutermostCall, forward_around
from ..names import Names, Repeats, join
from ..tensors import is_capturing
from ..wrappers import unwrapped
from .attempt import Attempt, Progress
from .call import Call
from .error import Json
from .layers import Layers
from .search import Findings
from .unread import UnreadError

_FRAMEWORKS = {"transformers.trainer": "trainer", "lightning.pytorch": "lightning", "pytorch_lightning": "lightning"}


@dataclass
class _Model:
    name: str
    findings: Findings = field(default_factory=Findings)


@dataclass
class _Module:
    name: str
    model: _Model
    last_tried: tuple[int, bool] | None = None
    """The step, and whether it trained: a validation may come before a step's training call."""


class Trial:
    """Listens to a session."""

    def __init__(self, settings: Json, write: Callable[[Json], None], scratch: Path | None = None) -> None:
        self._settings = settings
        self._write = write
        self._progress_file = scratch and scratch / "progress"
        self._names = Names()
        self._repeats = Repeats()
        self._modules: Any = WeakIdKeyDictionary()
        self._models: Any = WeakIdKeyDictionary()
        self._holders: Any = WeakIdKeyDictionary()
        """For each first parameter, the models that begin with it."""
        self._weightless: dict[object, _Model] = {}
        self._first_layers: Any = WeakIdKeyDictionary()
        """For each model whose `forward` is called by name, the name of the first part with weights that it calls."""
        self._parts: dict[str, _Module] = {}
        self._one_at_a_time = threading.Lock()

    def __call__(self, call: OutermostCall) -> Callable[[object], None]:
        attempt = self._attempt(call) if self._is_due(call) else None
        return functools.partial(self._after_call, call, attempt)

    def _after_call(self, call: OutermostCall, attempt: Attempt | None, returned: object) -> None:
        if attempt is not None:
            self._add_line(call, attempt.finish(returned))
        elif self._is_due(call):
            # A lazy module has only now got its weights. Its draws are gone, and then its next call must do.
            figures = self._attempt(call).finish(returned)
            if figures["unread"] is None or figures["unread"]["code"] != "not-repeatable":
                self._add_line(call, figures)

    def _is_due(self, call: OutermostCall) -> bool:
        if is_capturing() or _is_no_model(call.module):
            return False
        last = self._module(call.module).last_tried
        is_new = last is None or (call.is_recorded and (call.step, _trains(call)) > last)
        return is_new and not _is_lazy(call.module)

    def _attempt(self, call: OutermostCall) -> Attempt:
        module = unwrapped(call.module)
        known = self._module(module)
        # The switches of precision belong to the whole process.
        with self._one_at_a_time:
            try:
                return Attempt(
                    lambda: self._call_of(module, call),
                    self._settings,
                    known.model.findings,
                    trains=_trains(call),
                    on_progress=lambda progress: self._show(known.name, call.step, progress),
                )
            finally:
                self._clear_progress()

    def _call_of(self, module: nn.Module, call: OutermostCall) -> Call:
        """Layers that each hold on FP32 inputs say nothing of the code between them, or of their errors' sum."""
        caller = forward_around()
        if caller is not None and next(module.parameters(), None) is not None:
            name = self._module(module).name
            if self._first_layers.setdefault(caller, name) != name:
                raise UnreadError("by-name", f"{type(caller).__name__}.forward")
        return Call(module, call.args, call.kwargs, self._names.model_of(module))

    def _add_line(self, call: OutermostCall, figures: Json) -> None:
        known = self._module(call.module)
        known.last_tried = (call.step, _trains(call))
        about = {"module": known.name, "model": known.model.name, "program": _framework(call.module)}
        if figures["unread"] is not None and figures["weights"]["count"] == 0:
            # It failed before its weights were counted, and must not pass for a loss, which no verdict waits for.
            figures["weights"]["count"] = sum(each.numel() for each in call.module.parameters())
        self._write({"kind": "replay", "step": call.step, **about, **figures})

    def _module(self, module: nn.Module) -> _Module:
        module = unwrapped(module)
        if module not in self._modules:
            self._names.of_module(module, "")
            root = unwrapped(self._names.model_of(module))
            path = Layers(root).path_of(module)
            model = self._model(module if path is None else root)
            name = join(model.name, path) if path else model.name
            self._modules[module] = self._parts.setdefault(name, _Module(name, model))
        return self._modules[module]  # type: ignore[no-any-return]

    def _model(self, root: nn.Module) -> _Model:
        """A loss, or a slice of a Sequential, may be made afresh for each call and is still the same one."""
        if root not in self._models:
            parameters = list(root.parameters())
            alike = self._holders.setdefault(parameters[0], {}) if parameters else self._weightless
            # Two scalers with their own statistics are two models, and only where they are called tells them apart.
            place = None if parameters or next(root.buffers(), None) is None else _place_of_call()
            key = (type(root), len(parameters), tuple(type(part) for part in root.modules()), place)
            if key not in alike:
                alike[key] = _Model(self._repeats.next(type(root).__name__))
            self._models[root] = alike[key]
        return self._models[root]  # type: ignore[no-any-return]

    def _show(self, module: str, step: int, progress: Progress) -> None:
        if self._progress_file is not None:
            with contextlib.suppress(OSError):
                draft = self._progress_file.with_suffix(f".{os.getpid()}")
                draft.write_text(json.dumps({"module": module, "step": step, **asdict(progress)}), encoding="utf-8")
                draft.replace(self._progress_file)

    def _clear_progress(self) -> None:
        if self._progress_file is not None:
            with contextlib.suppress(OSError):
                self._progress_file.unlink()


def _place_of_call() -> object:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("torch", "precision_scan"):
            return frame.f_code, frame.f_lasti
    return None


def _trains(call: OutermostCall) -> bool:
    return call.has_optimizer and torch.is_grad_enabled()


def _is_lazy(module: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, (*module.parameters(), *module.buffers())))


def _is_no_model(module: nn.Module) -> bool:
    """A metric is a module too, and so is each copy that DataParallel makes for a call."""
    is_metric = any(kind.__module__.startswith("torchmetrics.") for kind in type(module).__mro__)
    return is_metric or vars(module).get("_is_replica", False)


def _framework(module: nn.Module) -> str:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        caller = str(frame.f_globals.get("__name__"))
        for package, name in _FRAMEWORKS.items():
            if caller.startswith(package):
                return name
    return "accelerate" if vars(unwrapped(module)).get("_is_accelerate_prepared") else "plain"
