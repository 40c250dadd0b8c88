"""Ways into a program that was not written to be recorded."""

import functools
import importlib.util
import sys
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


def _wrap(original: Function, around: Function) -> Function:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    return wrapper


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
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        # Libraries also look for a module just to learn whether it is installed, so finding it proves nothing yet.
        if spec is not None and spec.loader is not None:
            Patch(spec.loader, "exec_module", self._execute).switch(True)
        return spec

    def _execute(self, original: Function, module: ModuleType) -> None:
        original(module)
        if module.__name__ == self._name and self in sys.meta_path:
            sys.meta_path.remove(self)
            self._action()
