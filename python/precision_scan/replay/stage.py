"""One replay: a fresh copy of a call, with everything set for a recipe."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..patches import Function, patched
from ..tensors import NARROW, storage_of
from .arithmetic import Arithmetic
from .call import Call
from .copies import Convert, Copier
from .error import Broke
from .isolation import Guard, Shared, isolated
from .modes import Mode
from .recipes import Recipe
from .switches import autocast, switched_to, without_onednn
from .unread import UnreadError, as_unread, is_out_of_memory, message_of, raised_at
from .unrounded import unrounded

Listener = Callable[[str, str | None, object], None]
"""Hears of each module that has returned: its path, its caller's, and its outputs."""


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
        self._stack: list[str] = []
        """The paths of the modules that are running."""
        self._failed_in: str | None = None
        self.has_autocast = False
        self.listener: Listener | None = None
        self.inputs = {storage_of(self.copier.copy_of(key)): name for key, name in call.inputs.items()}
        """The name of the argument that holds each storage."""
        self.arithmetic = None if recipe is None else Arithmetic(recipe, call.device, set(self.inputs))
        self.shared = Shared()
        self._guard: Guard | None = Guard(self.shared, self.copier.storages)

    @property
    def path(self) -> str:
        return self._stack[-1] if self._stack else self._call.path

    def run(self, observer: Mode | None = None) -> object:
        with self.computing(), ExitStack() as stack:
            if self._recipe is not None and self._recipe.style == "autocast":
                stack.enter_context(autocast(self._call.device, self._recipe.dtype))
            if observer is not None:
                stack.enter_context(observer)
            return self.function(*self._args, **self._kwargs)

    def must_run(self, observer: Mode | None = None) -> object:
        """For a reference, without which nothing can be measured."""
        try:
            return self.run(observer)
        except (Exception, SystemExit) as error:
            raise as_unread(error, "reference-raised") from error

    def try_run(self, observer: Mode | None = None) -> object:
        """What the call returned, or how it `Broke`. Code may answer a NaN with `sys.exit`."""
        try:
            return self.run(observer)
        except (Exception, SystemExit) as error:
            if isinstance(error, UnreadError) or is_out_of_memory(error):
                raise
            return Broke("raised", message=message_of(error), site=raised_at(error), path=self._failed_in)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """For the call's own operators, and not for those that measure it."""
        with ExitStack() as stack:
            for mode in (self.arithmetic, self._guard):
                if mode is not None:
                    stack.enter_context(mode)
            yield

    def unwatch(self) -> None:
        self.arithmetic = None
        self._guard = None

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
        self._stack.append(path)
        try:
            # Not `original`, which leads to the recorder and to compiled code.
            outputs = module._call_impl(*args, **kwargs)
        except Exception:
            self._failed_in = path if self._failed_in is None else self._failed_in
            raise
        finally:
            self._stack.pop()
        if self.listener is not None:
            self.listener(path, self._stack[-1] if self._stack else None, outputs)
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
            return unrounded(tensor).to(torch.float32) if tensor.dtype in widths else tensor
        if is_weight or id(tensor) in call.inputs:
            is_cast = tensor.dtype in widths or (tensor.dtype is torch.float64 and recipe.style == "whole")
            return unrounded(tensor).to(recipe.stored_dtype) if is_cast else tensor
        # A plain attribute keeps its type, unless the program made it in its own 16 bits.
        return tensor.to(recipe.stored_dtype) if tensor.dtype in NARROW else tensor

    return convert


def _unchanged(tensor: Tensor, _is_weight: bool) -> Tensor:
    return tensor
