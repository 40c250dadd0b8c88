"""One replay: a fresh copy of a call, with everything set for a recipe."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ..patches import Function
from ..tensors import storage_of
from .arithmetic import Arithmetic
from .call import Call
from .copies import Convert, Copier
from .isolation import Guard, Shared, isolated
from .modes import Mode
from .recipes import NARROW, Recipe
from .switches import autocast, patched, switched_to, without_onednn


class Listener(Protocol):
    def __call__(self, path: str, caller: str | None, outputs: object) -> None:
        """Hears of each module that has returned."""


class Stage:
    def __init__(self, call: Call, recipe: Recipe | None, convert: Convert) -> None:
        """Without a recipe, the call runs just as the program would run it."""
        self._call = call
        self._recipe = recipe
        self.copier = Copier(convert, None if recipe is None else recipe.dtype)
        self.function: Callable[..., Any] = self.copier.copy(call.function)
        self._args = self.copier.copy(call.args)
        self._kwargs = self.copier.copy(call.kwargs)
        modules = call.layers.modules.items()
        self._paths = {id(self.copier.copy(module)): path for path, module in modules if self.copier.knows(module)}
        self.stack: list[str] = []
        """The paths of the modules that are running."""
        self.failed_in: str | None = None
        self.has_autocast = False
        self.listeners: list[Listener] = []
        self.inputs = {storage_of(self.copier.copy_of(key)): name for key, name in call.inputs.items()}
        """The name of the argument that holds each storage."""
        self.arithmetic = None if recipe is None else Arithmetic(recipe, call.device, set(self.inputs))
        self.shared = Shared()
        self.guard: Guard | None = Guard(self.shared, self.copier.storages)

    @property
    def path(self) -> str:
        return self.stack[-1] if self.stack else self._call.path

    def run(self, *observers: Mode) -> object:
        with self.computing(), ExitStack() as stack:
            if self._recipe is not None and self._recipe.style == "autocast":
                stack.enter_context(autocast(self._call.device, self._recipe.dtype))
            for observer in observers:
                stack.enter_context(observer)
            return self.function(*self._args, **self._kwargs)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """For the call's own operators, and not for those that measure it."""
        with ExitStack() as stack:
            for mode in (self.arithmetic, self.guard):
                if mode is not None:
                    stack.enter_context(mode)
            yield

    def unwatch(self) -> None:
        self.arithmetic = None
        self.guard = None

    def call_module(self, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return original(module, *args, **kwargs)
        # Code may reach a module through a global, or through an object that could not be copied.
        if self.copier.knows(module) or next(module.parameters(), next(module.buffers(), None)) is not None:
            module = self.copier.copy(module)
        if isinstance(module, nn.RNNBase) and self._recipe is not None:
            # cuDNN draws from a state of its own, and oneDNN would hide the products.
            module.dropout = 0.0
            with without_onednn():
                return self._call_copy(module, args, kwargs)
        return self._call_copy(module, args, kwargs)

    def _call_copy(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.has_autocast |= torch.is_autocast_enabled(self._call.device.type)
        path = self._paths.get(id(module))
        if path is None:
            return module._call_impl(*args, **kwargs)
        self.stack.append(path)
        try:
            # Not `original`, which leads to the recorder and to compiled code.
            outputs = module._call_impl(*args, **kwargs)
        except Exception:
            self.failed_in = path if self.failed_in is None else self.failed_in
            raise
        finally:
            self.stack.pop()
        for listener in self.listeners:
            listener(path, self.stack[-1] if self.stack else None, outputs)
        return outputs

    def log(self, original: Function, /, *args: Any) -> None:
        """The first replay may log, or a message that comes only once would be lost."""
        if self._recipe is None:
            original(*args)


@contextmanager
def staged(call: Call, recipe: Recipe | None, convert: Convert | None = None) -> Iterator[Stage]:
    """`convert` takes the place of the recipe's own casts of weights and inputs."""
    with ExitStack() as stack:
        stack.enter_context(isolated(call.devices))
        with torch.no_grad():
            stage = Stage(call, recipe, convert or (_unchanged if recipe is None else casts(call, recipe)))
        stack.callback(stage.shared.restore)
        stack.enter_context(patched(nn.Module, "__call__", stage.call_module))
        stack.enter_context(patched(logging.Logger, "handle", stage.log))
        if recipe is not None:
            stack.enter_context(switched_to(recipe, call.device))
        try:
            yield stage
        finally:
            stage.copier.release()


def casts(call: Call, recipe: Recipe, wide: Iterable[int] = ()) -> Convert:
    """As `.to(dtype)` would on the model and on its inputs, but for the tensors whose ids are in `wide`."""
    kept = {*wide, *call.stays_wide}
    # An FP32 model that is handed some doubles means them.
    widths = (*NARROW, torch.float32, *([torch.float64] if call.weight_dtype is torch.float64 else []))

    def convert(tensor: Tensor, is_weight: bool) -> Tensor:
        if id(tensor) in kept:
            return tensor.to(torch.float32) if tensor.dtype in widths else tensor
        if is_weight or id(tensor) in call.inputs:
            is_cast = tensor.dtype in widths or (tensor.dtype is torch.float64 and recipe.style == "whole")
            return tensor.to(recipe.stored_dtype) if is_cast else tensor
        # A plain attribute keeps its type, unless the program made it in its own 16 bits.
        return tensor.to(recipe.stored_dtype) if tensor.dtype in NARROW else tensor

    return convert


def _unchanged(tensor: Tensor, _is_weight: bool) -> Tensor:
    return tensor
