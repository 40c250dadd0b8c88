"""Ways into a program that was not written to be recorded."""

import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


class Patch:
    """While it is on, calls of `owner.name(...)` become `around(original, ...)`."""

    def __init__(self, owner: object, name: str, around: Function) -> None:
        self._owner = owner
        self._name = name
        self._original: Function = getattr(owner, name)
        self._around = around
        self._wrapper: Function | None = None

    def switch(self, on: bool) -> None:
        current = getattr(self._owner, self._name)
        if on and self._wrapper is None:
            self._original = current
            self._wrapper = _wrap(current, self._around)
            setattr(self._owner, self._name, self._wrapper)
        # If a library has since patched over this one, taking it out would take theirs too.
        elif not on and current is self._wrapper:
            setattr(self._owner, self._name, self._original)
            self._wrapper = None

    def __enter__(self) -> None:
        self.switch(True)

    def __exit__(self, *_: object) -> None:
        self.switch(False)


def _wrap(original: Function, around: Function) -> Function:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    return wrapper


def patched(owner: object, name: str, around: Function) -> Patch:
    """Only for this thread: the program's others go on with their own work."""
    thread = threading.get_ident()

    def in_this_thread(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs) if threading.get_ident() == thread else original(*args, **kwargs)

    return Patch(owner, name, in_this_thread)


def before_exit_at_once(action: Callable[[int], None]) -> Patch:
    """A forked process of multiprocessing's ends with `os._exit`, and runs no exit handlers."""

    def exit_at_once(original: Function, status: int) -> None:
        try:
            action(status)
        finally:
            original(status)

    return Patch(os, "_exit", exit_at_once)


class Inside(threading.local):
    """True while this thread is in a `with` block of it."""

    _depth = 0

    def __bool__(self) -> bool:
        return self._depth > 0

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1


def after_import(name: str, action: Callable[[], None]) -> None:
    """Runs `action` once the program has imported a module, without importing it sooner than the program would."""
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _ImportWatch(name, action))


class _ImportWatch:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name = name
        self._action = action
        self._searching = Inside()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        with self._searching:
            spec = importlib.util.find_spec(name)
        # Libraries also look for a module just to learn whether it is installed, so finding it proves nothing yet.
        if spec is not None and spec.loader is not None:
            Patch(spec.loader, "exec_module", self._execute).switch(True)
        return spec

    def _execute(self, original: Function, module: ModuleType) -> None:
        original(module)
        if module.__name__ == self._name and self in sys.meta_path:
            sys.meta_path.remove(self)
            self._action()
