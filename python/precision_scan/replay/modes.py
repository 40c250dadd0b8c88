"""What the dispatch modes of a replay have in common."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode, _pop_mode, _push_mode

from ..dispatch import run_in_parts
from ..operations import Args, Kwargs, describe, tensors_in

# Where each matrix product or convolution has its two factors.
_FACTORS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "convolution", "_convolution", "_grouped_mm"), (0, 1)),
    **dict.fromkeys(("addmm", "addmm_", "addmv", "addbmm", "baddbmm", "baddbmm_", "_addmm_activation"), (1, 2)),
    **dict.fromkeys(("convolution_backward", "_trilinear", "mkldnn_rnn_layer"), (0, 1, 2)),
}


class Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Compiled code runs eagerly in a replay, so the guard against the compiler would only cost time."""
        return False

    def __torch_dispatch__(self, func: Any, types: object, args: Args = (), kwargs: Kwargs | None = None) -> Any:
        kwargs = kwargs or {}
        name = _name_of(func)
        if name is None:
            self.pass_over(func, args)
            return func(*args, **kwargs)
        key = _key_of_parts(func)
        if key is None or any(tensor.is_nested for tensor in tensors_in(args)):
            return self.apply(func, name, args, kwargs)
        return run_in_parts(self, func, key, args, kwargs)

    def apply(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        raise NotImplementedError

    def pass_over(self, func: Any, args: Args) -> None:
        """Hears of an operator that computes nothing."""


@contextmanager
def outside_replay_modes() -> Iterator[None]:
    """The compiler gives up on a function for good if it first meets it under a mode."""
    with ExitStack() as stack:
        while isinstance(_get_current_dispatch_mode(), Mode):
            stack.callback(_push_mode, _pop_mode())
        yield


@functools.cache
def _name_of(func: Any) -> str | None:
    """None for an operator that computes nothing itself: a view, or one that calls a function."""
    if not isinstance(func, torch._ops.OpOverload) or func.is_view or func._schema.name == "aten::_unsafe_view":
        return None
    return describe(func).name


@functools.cache
def _key_of_parts(func: Any) -> DispatchKey | None:
    """The kernel that takes an operator apart, for those that must be."""
    # That of `cdist` calls a matrix product, which a mode would not see.
    if _name_of(func) == "_euclidean_dist" and func.has_kernel_for_dispatch_key(DispatchKey.CompositeExplicitAutograd):
        return DispatchKey.CompositeExplicitAutograd
    return DispatchKey.CompositeImplicitAutograd if describe(func).composite else None


def factors_of(name: str) -> tuple[int, ...]:
    return _FACTORS.get(name, ())


def is_attention(name: str) -> bool:
    return name.startswith("_scaled_dot_product_")


def is_product(name: str) -> bool:
    return name in _FACTORS or is_attention(name) or name == "_cudnn_rnn"
