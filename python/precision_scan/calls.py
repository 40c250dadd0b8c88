"""Sees the calls of modules, and tells the outermost from those inside them."""

import functools
import threading
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import nn

from .dispatch import is_in_operator, set_tap, untapped
from .patches import Function, Patch
from .trace import Trace, is_in_backward
from .wrappers import only_passes_on


@dataclass(frozen=True, slots=True)
class Call:
    """Of an outermost module."""

    step: int
    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_recorded: bool
    """Whether the schedule includes the step."""
    has_optimizer: bool


class Listener(Protocol):
    """Hears of every outermost call, on every step, looking through wrappers such as DDP.

    The modules and operations that it runs are not recorded.
    """

    def before_call(self, call: Call) -> None: ...

    def after_call(self, call: Call, returned: object) -> None: ...


class Host(Protocol):
    @property
    def step(self) -> int: ...

    @property
    def is_recorded(self) -> bool: ...

    @property
    def has_optimizer(self) -> bool: ...

    def enclosing_trace(self) -> Trace | None:
        """The trace that this thread is inside."""

    def enter(self, module: nn.Module) -> Trace | None:
        """An outermost module is about to be called. Gives the trace for the call, if it is traced."""

    def leave(self) -> None:
        """A traced outermost call has ended."""

    def expect_evaluation(self) -> None: ...


class _Thread(threading.local):
    in_unrecorded_call = False
    in_heard_call = False


class _Unpickled(functools.partial[Any]):
    """cloudpickle saves a script's class with its methods, and the copy must not need the recorder."""

    def __reduce__(self) -> tuple[Any, tuple[()]]:
        return bool, ()


def _watching_call(kind: Any, own: Function | None, around: Function) -> Function:
    watcher: Any = _Unpickled(around)

    def original(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        return super(kind, module).__call__(*args, **kwargs) if own is None else own(module, *args, **kwargs)

    def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or (module.training and torch.is_grad_enabled()) or not watcher:
            return original(module, *args, **kwargs)
        return watcher(original, module, *args, **kwargs)

    return call


class _ClassWatch:
    """Gives one class a `__call__`, which passes a call that may be no training to `around`."""

    def __init__(self, kind: Any, around: Function) -> None:
        self._kind = kind
        self._own: Function | None = vars(kind).get("__call__")
        self._call = _watching_call(kind, self._own, around)
        kind.__call__ = self._call

    def remove(self) -> None:
        if vars(self._kind).get("__call__") is not self._call:
            return
        if self._own is None:
            del self._kind.__call__
        else:
            self._kind.__call__ = self._own


class Calls:
    def __init__(self, host: Host, listener: Listener | None) -> None:
        self._host = host
        self._listener = listener
        self._thread = _Thread()
        self._every_call = Patch(nn.Module, "__call__", self._call)
        self._mode_changes = Patch(nn.Module, "train", self._change_mode)
        self._watched: dict[type, _ClassWatch] = {}
        """By the outermost modules' classes."""

    def switch(self, *, is_open: bool, sees_all: bool) -> None:
        self._every_call.switch(sees_all or (is_open and self._listener is not None))
        self._mode_changes.switch(is_open)
        while self._watched and not is_open:
            self._watched.popitem()[1].remove()

    def watch(self, kind: type[nn.Module]) -> None:
        """Lets an evaluation be seen on any step, for one more Python call in each pass."""
        if kind not in self._watched:
            self._watched[kind] = _ClassWatch(kind, self._call)

    def _change_mode(self, original: Function, module: nn.Module, /, mode: bool = True) -> Any:
        """An evaluation may start with a module that no step has called: DDP's own model, say."""
        if not torch.compiler.is_compiling() and not mode:
            self._host.expect_evaluation()
        return original(module, mode)

    def _call(self, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or is_in_operator():
            return original(module, *args, **kwargs)
        if self._listener is not None and not self._thread.in_heard_call:
            original = functools.partial(self._tell, self._listener, original)
        if self._thread.in_unrecorded_call:
            return original(module, *args, **kwargs)
        if torch._C._is_tracing():
            with untapped():
                return original(module, *args, **kwargs)
        trace = self._host.enclosing_trace()
        if trace is not None:
            with trace.inside(module):
                return original(module, *args, **kwargs)
        if is_in_backward() or _prepares_data(module):
            return self._run(None, original, module, args, kwargs)
        return self._run(self._host.enter(module), original, module, args, kwargs)

    def _tell(self, listener: Listener, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if only_passes_on(module):
            return original(module, *args, **kwargs)
        self._thread.in_heard_call = True
        try:
            if is_in_operator() or is_in_backward() or _prepares_data(module):
                return original(module, *args, **kwargs)
            host = self._host
            call = Call(host.step, module, args, kwargs, host.is_recorded, host.has_optimizer)
            with untapped():
                listener.before_call(call)
            returned = original(module, *args, **kwargs)
            with untapped():
                listener.after_call(call, returned)
            return returned
        finally:
            self._thread.in_heard_call = False

    def _run(
        self, trace: Trace | None, original: Function, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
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
            self._host.leave()


def _prepares_data(module: nn.Module) -> bool:
    """Transforms of images and sound are modules too, and run once for each sample."""
    return ".transforms" in type(module).__module__ or torch.utils.data.get_worker_info() is not None
