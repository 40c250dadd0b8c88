"""Copies a module and its arguments, so that a replay may change whatever it likes.

`copy.deepcopy` will not do. It runs the objects' own code, refuses a tensor that has a history or an object that holds
a lock, and leaves hooks and closures pointing at the originals.
"""

import collections
import contextlib
import copy
import dis
import functools
import inspect
import io
import itertools
import logging
import random
import types
import weakref
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from ..sites import is_library
from ..tensors import NARROW, is_plain, storage_of
from ..wrappers import wrapped_by
from .caches import with_own_cache
from .unread import UnreadError

Convert = Callable[[Tensor, bool], Tensor]
"""Gives the values for a tensor's copy, told whether it is a parameter or buffer. It may return the tensor itself."""

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, torch.device, torch.Size})
_TABLES = frozenset({dict, collections.OrderedDict, set})
_SHARED = (type, types.ModuleType, Enum, logging.Logger, torch.optim.Optimizer, torch.utils.data.Dataset)
# Their objects stand for something outside the process, or are told apart by identity.
_SHARED_PACKAGES = frozenset(
    {"asyncio", "concurrent", "dataclasses", "logging", "multiprocessing", "pathlib", "socket", "threading", "typing"}
)
_SIMPLE: tuple[type, ...] = (
    random.Random,
    bytearray,
    itertools.count,
    type(iter([])),
    type(iter(())),
    type(iter(range(0))),
)
_CACHED = functools._lru_cache_wrapper
_METHODS = (types.FunctionType, staticmethod, classmethod, _CACHED)
_BACKWARD_HOOKS = ("_backward_hooks", "_backward_pre_hooks")


class Copier:
    def __init__(self, convert: Convert, narrow_dtype: torch.dtype | None = None) -> None:
        """An attribute that names a 16-bit type, such as `self.compute_dtype`, becomes `narrow_dtype`."""
        self._convert = convert
        self._narrow_dtype = narrow_dtype
        self._tensors: list[Tensor] = []
        self._copies: dict[int, Any] = {}
        self._originals: list[object] = []
        """Held so that no id is used again."""
        self._weights: set[int] = set()
        self.parameters: list[nn.Parameter] = []
        """The copies, in the same order for every copy of one call."""
        self.storages: set[int | None] = set()
        """Those that belong to copies alone."""

    def knows(self, value: object) -> bool:
        return id(value) in self._copies

    def copy_of(self, original_id: int) -> Any:
        return self._copies[original_id]

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in _ATOMS:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        # Most of a module's state is empty tables of hooks.
        if kind in _TABLES and not value:
            return self._remember(value, kind())
        return self._remember(value, self._copy_new(value, kind))

    def release(self) -> None:
        """Frees the copies' memory now. Hooks and closures form cycles, which would hold it until a collection."""
        for made in self._tensors:
            if made.is_leaf and made.layout is torch.strided:
                made.grad = None
                made.data = made.data.new_empty(0)

    def _remember(self, original: object, made: Any) -> Any:
        self._originals.append(original)
        self._copies[id(original)] = made
        self._copies[id(made)] = made
        return made

    def _copy_new(self, value: Any, kind: type) -> Any:
        # Not isinstance, which would ask a lazy proxy for its class.
        if issubclass(kind, dict | list | set | collections.deque):
            return self._container(value)
        if issubclass(kind, Tensor):
            return self._tensor(value)
        if issubclass(kind, nn.Module):
            return self._module(value)
        if issubclass(kind, tuple):
            return self._tuple(value)
        if kind is torch.dtype:
            return self._narrow_dtype if self._narrow_dtype and value in NARROW else value
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.MethodType:
            return types.MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if kind is types.BuiltinMethodType and isinstance(value.__self__, dict | list | set | collections.deque):
            return getattr(self.copy(value.__self__), value.__name__)
        if kind is functools.partial:
            made = functools.partial(self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords))
            return self._fill(value, made)
        if kind is _CACHED:
            return with_own_cache(value, self.copy(value.__wrapped__))
        if kind is types.ModuleType and not is_library(vars(value).get("__file__") or "<frozen"):
            return self._python_module(value)
        if kind is weakref.ref:
            return weakref.ref(self.copy(value())) if isinstance(value(), nn.Module | Tensor | dict) else value
        return self._other(value, kind)

    def _container(self, value: Any) -> Any:
        """Fills it through its base class, as a subclass may forbid changes or act on them."""
        bases = (collections.OrderedDict, collections.defaultdict, dict, list, set, collections.deque)
        base: Any = next(base for base in bases if isinstance(value, base))
        made = self._remember(value, base.__new__(type(value)))
        if isinstance(value, dict):
            for key, item in list(base.items(value)):
                base.__setitem__(made, self.copy(key), self.copy(item))
            if base is collections.defaultdict:
                made.default_factory = value.default_factory  # type: ignore[attr-defined]
        else:
            items = [self.copy(item) for item in list(base.__iter__(value))]
            base.__init__(made, items, *([value.maxlen] if base is collections.deque else []))
        return made if type(value) is base else self._fill(value, made)

    def _tuple(self, value: Any) -> Any:
        items = [self.copy(item) for item in value]
        if all(item is original for item, original in zip(items, value, strict=True)):
            return value
        return tuple.__new__(type(value), items) if hasattr(value, "_fields") else type(value)(items)

    def _tensor(self, tensor: Tensor) -> Tensor:
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            raise UnreadError("uncopyable", "torch.func")
        if not is_plain(tensor):
            raise UnreadError("uncopyable", type(tensor).__name__)
        is_parameter = isinstance(tensor, nn.Parameter)
        values = self._convert(tensor, is_parameter or id(tensor) in self._weights)
        if values is tensor:
            # `.data` has a version counter of its own, so the program's backward pass never sees a replay.
            values = tensor.data if is_parameter and not tensor.is_inference() else tensor.detach().clone()
        if type(tensor) is not Tensor:
            values = Tensor._make_subclass(type(tensor), values, tensor.requires_grad)
        elif tensor.requires_grad:
            values = values.detach().requires_grad_()
            if not tensor.is_leaf:
                with torch.enable_grad():
                    values = values.clone()
        self._tensors.append(values)
        if storage_of(values) != storage_of(tensor):
            self.storages.add(storage_of(values))
        if isinstance(values, nn.Parameter):
            self.parameters.append(values)
        if not is_parameter:
            return self._fill(tensor, values)  # type: ignore[no-any-return]
        # Sharding and quantising libraries hang their whole state on a parameter.
        vars(values).update(vars(tensor))
        return values

    def _module(self, module: nn.Module) -> nn.Module:
        if isinstance(module, torch.jit.ScriptModule):
            return self._script_module(module)
        made: nn.Module = self._remember(module, object.__new__(type(module)))
        self._weights.update(map(id, [*module._parameters.values(), *module._buffers.values()]))
        inner = wrapped_by(module)
        if inner is not None:
            # A wrapper's own state belongs to a compiler or to other ranks, so the copy only passes the call on.
            parts = self.copy(module._modules)
            vars(made).update({**vars(module), **vars(nn.Module()), **parts})
            vars(made).update(_modules=parts, forward=self.copy(inner))
            return made
        self._fill(module, made)
        forward = getattr(type(module), "forward", None)
        is_users = isinstance(forward, types.FunctionType) and not is_library(forward.__code__.co_filename)
        if is_users and "forward" not in vars(made):
            vars(made)["forward"] = types.MethodType(self.copy(forward), made)
        for name in _methods_of(type(module)):  # type: ignore[arg-type]
            if name not in vars(made):
                vars(made)[name] = self._when_called(getattr(made, name))
        vars(made).update({name: collections.OrderedDict() for name in _BACKWARD_HOOKS})
        return made

    def _when_called(self, method: Callable[..., Any]) -> Any:
        """No sooner, as a method that the call never reaches may name a whole data set."""
        made = functools.wraps(method)(lambda *args, **kwargs: self.copy(method)(*args, **kwargs))
        return self._remember(made, made)

    def _python_module(self, module: types.ModuleType) -> object:
        """`utils.table` must lead to the same copy as `from utils import table`."""
        scope = self._scope(vars(module))

        def read(_: object, name: str) -> Any:
            return self._global(vars(module), name) if name in scope else getattr(module, name)

        return type("module", (), {"__getattribute__": read, "__setattr__": staticmethod(scope.__setitem__)})()

    def _scope(self, original: dict[str, Any]) -> Any:
        return self.copy(original) if self.knows(original) else self._remember(original, dict(original))

    def _global(self, original: dict[str, Any], name: str) -> Any:
        scope = self._scope(original)
        # A global tensor may be a whole data set. What a replay writes to one is put back afterwards.
        if scope[name] is original.get(name) and type(scope[name]) is not Tensor:
            scope[name] = self.copy(scope[name])
        return scope[name]

    def _script_module(self, module: nn.Module) -> nn.Module:
        """Its state is in C++, where only its own copying reaches."""
        made = copy.deepcopy(module)
        pairs = zip([*module.parameters(), *module.buffers()], [*made.parameters(), *made.buffers()], strict=True)
        for original, tensor in pairs:
            values = self._convert(original, True)
            if values is not original:
                tensor.data = values
        return made

    def _function(self, function: types.FunctionType) -> Any:
        """A hook often keeps its state in a closure, and a script in its globals."""
        if hasattr(function, "_torchdynamo_orig_callable"):
            return self.copy(function._torchdynamo_orig_callable)
        is_users = not is_library(function.__code__.co_filename)
        if not is_users and function.__closure__ is None:
            return function
        scope = self._scope(function.__globals__) if is_users else function.__globals__
        cells = function.__closure__ or ()
        new_cells = [cell for cell in cells if not self.knows(cell)]
        for cell in new_cells:
            self._remember(cell, types.CellType())
        made = types.FunctionType(function.__code__, scope, function.__name__, None, tuple(map(self.copy, cells)))
        self._remember(function, made)
        for cell in new_cells:
            # A cell is empty until its variable is set.
            with contextlib.suppress(ValueError):
                self.copy(cell).cell_contents = self.copy(cell.cell_contents)
        if is_users:
            for name in filter(scope.__contains__, _globals_in(function.__code__)):
                self._global(function.__globals__, name)
        made.__defaults__ = self.copy(function.__defaults__)
        made.__kwdefaults__ = self.copy(function.__kwdefaults__)
        return self._fill(function, made)

    def _other(self, value: Any, kind: type) -> Any:
        package = str(kind.__module__).partition(".")[0]
        if issubclass(kind, _SHARED) or package in _SHARED_PACKAGES:
            return value
        if issubclass(kind, torch.Generator):
            return value.clone_state()
        if package == "numpy":
            # A mapped file may be larger than memory.
            return value if kind.__name__ == "memmap" else copy.deepcopy(value)
        if kind in _SIMPLE:
            return copy.copy(value)
        if issubclass(kind, io.IOBase) and not value.closed and value.writable():
            return io.StringIO() if issubclass(kind, io.TextIOBase) else io.BytesIO()
        if kind is types.SimpleNamespace:
            return self._fill(value, types.SimpleNamespace())
        # The copy of an object with a finaliser would close what the original still uses.
        if not hasattr(kind, "__del__"):
            try:
                made = object.__new__(kind)
            except TypeError:
                pass
            else:
                return value if kind is object else self._fill(value, made)
        return _Spent(kind) if issubclass(kind, Iterator) else value

    def _fill(self, original: object, made: Any) -> Any:
        """Copies the attributes without running any code of the class's."""
        self._remember(original, made)
        if type(original).__dictoffset__:
            state = object.__getattribute__(original, "__dict__")
            object.__getattribute__(made, "__dict__").update({key: self.copy(state[key]) for key in list(state)})
        for slot in _slots_of(type(original)):  # type: ignore[arg-type]
            with contextlib.suppress(AttributeError):
                slot.__set__(made, self.copy(slot.__get__(original)))
        return made


class _Spent:
    """Stands for an iterator that cannot be copied: to advance the real one would take an item from the program."""

    def __init__(self, kind: type) -> None:
        self._name = kind.__name__

    def __iter__(self) -> "_Spent":
        return self

    def __next__(self) -> NoReturn:
        raise UnreadError("uncopyable", self._name)


@functools.cache
def _globals_in(code: types.CodeType) -> list[str]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*names, *itertools.chain.from_iterable(map(_globals_in, inner))]


@functools.cache
def _methods_of(kind: type) -> list[str]:
    """Those that the user wrote, under any decorators."""
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    methods = {name: inspect.unwrap(member) for name, member in members.items() if isinstance(member, _METHODS)}  # type: ignore[arg-type]
    codes = {name: method.__code__ for name, method in methods.items() if isinstance(method, types.FunctionType)}
    return [name for name, code in codes.items() if not name.startswith("__") and not is_library(code.co_filename)]


@functools.cache
def _slots_of(kind: type) -> list[types.MemberDescriptorType]:
    classes = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [slot for base in classes for slot in vars(base).values() if isinstance(slot, types.MemberDescriptorType)]
