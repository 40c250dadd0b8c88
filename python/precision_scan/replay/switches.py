"""PyTorch's global switches of precision, set for a replay and put back after it."""

import contextlib
import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F

from ..patches import Function, patched
from ..tensors import NARROW
from .cuda_autocast import cuda_rules_on_cpu
from .recipes import Recipe

# Since PyTorch 2.9, under `torch.backends`. Each inherits from those before it, so they are read in this order.
_PRECISION_OWNERS = ("", "cudnn", "cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv")


@contextmanager
def switched_to(recipe: Recipe, device: torch.device) -> Iterator[None]:
    """Everything but autocast itself, which covers only the forward pass."""
    with ExitStack() as stack:
        stack.enter_context(_tf32(recipe.style == "tf32"))
        stack.enter_context(autocast(device, None))
        stack.enter_context(patched(torch.autocast, "__enter__", functools.partial(_enter_autocast, recipe)))
        stack.enter_context(patched(F, "scaled_dot_product_attention", _attend_without_dropout))
        default = torch.get_default_dtype()
        if default is not torch.float32:
            stack.callback(torch.set_default_dtype, default)
            torch.set_default_dtype(recipe.stored_dtype if default in NARROW else torch.float32)
        if device.type == "cpu":
            stack.enter_context(patched(torch.autocast, "__init__", _make_autocast_for_cpu))
            # It fuses whole layers, whose products could then not be rounded.
            stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            if recipe.style == "autocast":
                stack.enter_context(cuda_rules_on_cpu())
        yield


@contextmanager
def autocast(device: torch.device, dtype: torch.dtype | None) -> Iterator[None]:
    """Not `torch.autocast`, which a replay overrides."""
    before = {kind: (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)) for kind in ("cpu", device.type)}
    torch.set_autocast_enabled("cpu", False)
    if dtype is not None:
        torch.set_autocast_dtype(device.type, dtype)
    torch.set_autocast_enabled(device.type, dtype is not None)
    try:
        yield
    finally:
        for kind, (was_enabled, former_dtype) in before.items():
            torch.set_autocast_enabled(kind, was_enabled)
            torch.set_autocast_dtype(kind, former_dtype)


def _enter_autocast(recipe: Recipe, original: Function, context: Any) -> Any:
    """An autocast inside the call, such as Accelerate's, follows the recipe. Code that turns it off is obeyed."""
    entered = original(context)
    torch.set_autocast_cache_enabled(False)
    if context._enabled and context.fast_dtype in NARROW:
        torch.set_autocast_enabled(context.device, recipe.style == "autocast")
        if recipe.style == "autocast":
            torch.set_autocast_dtype(context.device, recipe.dtype)
    return entered


def _make_autocast_for_cpu(original: Function, context: object, /, device_type: str, *args: Any, **kwargs: Any) -> None:
    """The CPU stands in for a GPU, so `autocast("cuda", enabled=False)` is meant for it."""
    original(context, "cpu" if device_type == "cuda" else device_type, *args, **kwargs)


def _attend_without_dropout(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """With dropout, one type may get a fused kernel and another plain operators, which draw differently."""
    if len(args) > 4:
        return original(*args[:4], 0.0, *args[5:], **kwargs)
    return original(*args, **{**kwargs, "dropout_p": 0.0})


@contextmanager
def without_onednn() -> Iterator[None]:
    before = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(before)


def has_tf32_cores(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None and torch.cuda.get_device_capability(device)[0] >= 8


def allow_tf32(allowed: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def uses_tf32(product: str) -> bool:
    """CUDA's switches can be set on any machine, so a fix that turns them off is obeyed on a CPU too."""
    return bool(torch.backends.cudnn.allow_tf32 if "convolution" in product else torch.backends.cuda.matmul.allow_tf32)


@contextmanager
def _tf32(enabled: bool) -> Iterator[None]:
    with ExitStack() as stack:
        # The older switches cannot be read once a program has used the newer ones, and then do not matter.
        matmul, cudnn = "highest", True
        with contextlib.suppress(RuntimeError):
            matmul = torch.get_float32_matmul_precision()
        with contextlib.suppress(RuntimeError):
            cudnn = bool(torch.backends.cudnn.allow_tf32)
        for owner in map(_backend, _PRECISION_OWNERS if hasattr(torch.backends, "fp32_precision") else ()):
            stack.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
            owner.fp32_precision = "none"
        stack.callback(torch.set_float32_matmul_precision, matmul)
        stack.callback(setattr, torch.backends.cudnn, "allow_tf32", cudnn)
        torch.set_float32_matmul_precision("highest")
        allow_tf32(enabled)
        yield


def _backend(path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), torch.backends)
