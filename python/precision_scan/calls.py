"""Sees the calls of modules, and tells the outermost from those inside them."""

import functools
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import nn

from .dispatch import IN_OPERATOR, set_tap, untapped
from .patches import Function, Inside, Patch
from .trace import Trace, is_in_backward
from .wrappers import only_passes_on


@dataclass(frozen=True, slots=True)
class OutermostCall:
    step: int
    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_recorded: bool
    """Whether the schedule includes the step."""
    has_optimizer: bool


Listener = Callable[[OutermostCall], Callable[[object], None]]
"""Hears of every outermost call before it is made, looking through wrappers such as DDP. The function that it gives
hears what the call returned. The modules and operations that they run are not recorded."""


class Host(Protocol):
    step: int
    has_optimizer: bool

    @property
    def is_recorded(self) -> bool: ...

    def enclosing_trace(self) -> Trace | None:
        """The trace that this thread is inside."""

    def enter(self, module: nn.Module) -> Trace | None:
        """An outermost module is about to be called. Gives the trace for the call, if it is traced."""

    def leave(self) -> None:
        """A traced outermost call has ended."""

    def expect_evaluation(self) -> None: ...


class _Unpickled(functools.partial[Any]):
    """cloudpickle saves a script's class with its methods, and the copy must not need the recorder."""

    def __reduce__(self) -> tuple[Any, tuple[()]]:
        return bool, ()


def _watch_class(kind: Any, around: Function) -> Callable[[], None]:
    """Gives one class a `__call__`, which passes a call that may be no training to `around`. Gives what undoes it."""
    own: Function | None = vars(kind).get("__call__")
    watcher: Any = _Unpickled(around)

    def original(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        return super(kind, module).__call__(*args, **kwargs) if own is None else own(module, *args, **kwargs)

    def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or (module.training and torch.is_grad_enabled()) or not watcher:
            return original(module, *args, **kwargs)
        return watcher(original, module, *args, **kwargs)

    def remove() -> None:
        if vars(kind).get("__call__") is not call:
            return
        if own is None:
            del kind.__call__
        else:
            kind.__call__ = own

    kind.__call__ = call
    return remove


class Calls:
    def __init__(self, host: Host, listener: Listener | None) -> None:
        self._host = host
        self._listener = listener
        self._in_unrecorded_call = Inside()
        self._in_heard_call = Inside()
        self._every_call = Patch(nn.Module, "__call__", self._call)
        self._mode_changes = Patch(nn.Module, "train", self._change_mode)
        self._watched: dict[type, Callable[[], None]] = {}
        """What stops the watch on each outermost module's class."""

    def switch(self, *, is_open: bool, sees_all: bool) -> None:
        self._every_call.switch(sees_all or (is_open and self._listener is not None))
        self._mode_changes.switch(is_open)
        while self._watched and not is_open:
            _, stop_watching = self._watched.popitem()
            stop_watching()

    def watch(self, kind: type[nn.Module]) -> None:
        """Lets an evaluation be seen on any step, for one more Python call in each pass."""
        if kind not in self._watched:
            self._watched[kind] = _watch_class(kind, self._call)

    def _change_mode(self, original: Function, module: nn.Module, /, mode: bool = True) -> Any:
        """An evaluation may start with a module that no step has called: DDP's own model, say."""
        if not torch.compiler.is_compiling() and not mode:
            self._host.expect_evaluation()
        return original(module, mode)

    def _call(self, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or IN_OPERATOR:
            return original(module, *args, **kwargs)
        if self._listener is not None and not self._in_heard_call:
            original = functools.partial(self._tell, self._listener, original)
        if self._in_unrecorded_call:
            return original(module, *args, **kwargs)
        if torch._C._is_tracing():
            with untapped():
                return original(module, *args, **kwargs)
        trace = self._host.enclosing_trace()
        if trace is not None:
            with trace.inside(module):
                return original(module, *args, **kwargs)
        trace = None if is_in_backward() or _prepares_data(module) else self._host.enter(module)
        if trace is None:
            with self._in_unrecorded_call:
                return original(module, *args, **kwargs)
        try:
            with trace.inside(module):
                trace.paused = False
                set_tap(trace.tap)
                return original(module, *args, **kwargs)
        finally:
            self._host.leave()

    def _tell(self, listener: Listener, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if only_passes_on(module):
            return original(module, *args, **kwargs)
        with self._in_heard_call:
            if IN_OPERATOR or is_in_backward() or _prepares_data(module):
                return original(module, *args, **kwargs)
            host = self._host
            with untapped():
                after_call = listener(
                    OutermostCall(host.step, module, args, kwargs, host.is_recorded, host.has_optimizer)
                )
            returned = original(module, *args, **kwargs)
            with untapped():
                after_call(returned)
            return returned


def forward_around() -> nn.Module | None:
    """A model whose `forward` the program called by name, so that its layers pass for outermost calls."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        owner = frame.f_locals.get(code.co_varnames[0]) if code.co_name == "forward" and code.co_argcount else None
        if isinstance(owner, nn.Module) and not only_passes_on(owner):
            return owner
    return None


def _prepares_data(module: nn.Module) -> bool:
    """Transforms of images and sound are modules too, and run once for each sample. A flow's have weights."""
    is_transform = ".transforms" in type(module).__module__ and next(module.parameters(), None) is None
    return is_transform or torch.utils.data.get_worker_info() is not None
