"""The dispatch mode through which every operator passes on a recorded step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C import DispatchKey, _len_torch_dispatch_stack
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from .operations import Args, Kwargs, Operation, describe, tensors_in
from .patches import Function, Inside, Patch
from .tensors import is_plain

Observer = Callable[[Operation, Args, Kwargs, object], None]

IN_OPERATOR = Inside()
"""A module that an operator calls, as `torch.cond` calls its branches, is no part of the program's own pass."""


class Tap(TorchDispatchMode):
    def __init__(self, observe: Observer) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._observe = observe

    def __torch_dispatch__(self, func: Any, types: object, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs = kwargs or {}
        operation = describe(func)
        if operation.composite and all(is_plain(tensor) and not tensor.is_nested for tensor in tensors_in(args)):
            return run_in_parts(self, func, DispatchKey.CompositeImplicitAutograd, args, kwargs)
        with IN_OPERATOR:
            returned = func(*args, **kwargs)
        self._observe(operation, args, kwargs, returned)
        return returned


def run_in_parts(mode: TorchDispatchMode, func: Any, key: DispatchKey, args: Args, kwargs: Kwargs) -> Any:
    """Runs a kernel that is made of other operators, so that the mode sees those."""
    _push_mode(mode)
    try:
        return func._op_dk(key, *args, **kwargs)
    finally:
        _pop_mode()


def _dispatch_higher_order(original: Function, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Such an operator raises under a mode for which it has no rule. Only from PyTorch 2.9 can a mode take them all."""
    if Tap not in operator.python_key_table:
        operator.py_impl(Tap)(lambda tap, /, *args, **kwargs: tap.__torch_dispatch__(operator, (), args, kwargs))
    return original(operator, *args, **kwargs)


HIGHER_ORDER_OPERATORS = Patch(torch._ops.HigherOrderOperator, "dispatch", _dispatch_higher_order)


def set_tap(tap: Tap | None) -> Tap | None:
    """Makes `tap` this thread's only one, and returns the former.

    Steps do not nest with the program's `with` blocks, so it goes beneath the program's own modes.
    """
    others = [_pop_mode() for _ in range(_len_torch_dispatch_stack())]
    if tap is not None:
        _push_mode(tap)
    former = None
    for mode in reversed(others):
        if isinstance(mode, Tap):
            former = mode
        else:
            _push_mode(mode)
    return former


@contextmanager
def untapped() -> Iterator[None]:
    """Treats the block as the inside of one operator."""
    tap = set_tap(None)
    try:
        with IN_OPERATOR:
            yield
    finally:
        set_tap(tap)


@contextmanager
def unobserved() -> Iterator[None]:
    """For the recorder's own operations, which neither it nor the program should see."""
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield
