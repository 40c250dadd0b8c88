"""Makes each operator compute what a CUDA GPU would, and draw what the reference drew."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..operations import Args, Kwargs, describe, map_tensors, tensors_in
from ..tensors import NARROW, is_dense, storage_of
from .device_asserts import check_operands
from .modes import Mode, factors_of, is_attention, is_product
from .recipes import Recipe
from .switches import allow_tf32, has_tf32_cores, uses_tf32

# Prefixes of the operators that have no 16-bit kernel on CUDA, by the table of PyTorch's own tests (`op_db`).
# A CPU has none for these either, so the error that it raises is the answer.
_NEVER_NARROW = (
    *("linalg_", "_linalg_", "cholesky", "triangular_solve", "geqrf", "ormqr", "lu_", "_fft_", "special_", "polar"),
    *("_cdist", "_pdist", "_ctc_loss", "histogram", "_histogram"),
)
_NARROW_ONLY_ON_CPU = ("angle", "histc", "igamma", "igamma_", "igammac", "igammac_")
_SCATTERS = ("index_copy_", "index_put_")
LINEAR_PRODUCTS = ("mm", "addmm")
_WHOLE = 1 << 22
_PIECE = 1 << 20
_E4M3_MAX = 448.0
_TF32_DROPPED_BITS = 13


class Arithmetic(Mode):
    def __init__(self, recipe: Recipe, device: torch.device, inputs: set[int | None]) -> None:
        """`inputs` are the storages of the call's arguments."""
        super().__init__()
        self._recipe = recipe
        self._inputs = inputs
        self._is_cpu = device.type == "cpu"
        self._rounds_tf32 = recipe.style == "tf32" and not has_tf32_cores(device)
        self._is_cuda = device.type == "cuda"
        self.has_drawn = False

    def apply(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        if self._is_cuda:
            check_operands(name, args)
        if is_product(name):
            return self._product(func, name, args, kwargs)
        if name in _SCATTERS and self._recipe.style == "autocast" and self._is_wide_input(args[0]):
            # A static cache that had been filled in this recipe would have the type of what is written to it.
            args = map_tensors(_widen, args)
        if _draws(func):
            # From one random state, the draws are equal if their type is.
            self.has_drawn = True
            return _in_fp32(func, args, kwargs)
        try:
            results = func(*args, **kwargs)
        except RuntimeError as error:
            if not self._is_cpu or "not implemented for" not in str(error) or name.startswith(_NEVER_NARROW):
                raise
            return _in_fp32(func, args, kwargs)
        if self._is_cpu and name in _NARROW_ONLY_ON_CPU and results.dtype in NARROW:
            raise RuntimeError(f'"{name}" not implemented for {results.dtype} on CUDA')
        return results

    def _is_wide_input(self, tensor: Tensor) -> bool:
        return tensor.dtype is torch.float32 and storage_of(tensor) in self._inputs

    def _product(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        if is_attention(name):
            args, kwargs = _without_dropout(func, args, kwargs)
        if self._is_cuda and self._recipe.style != "tf32":
            # The call's own code may have turned it on.
            allow_tf32(False)
        dtype = args[0].dtype
        is_narrow = dtype in NARROW and _is_of_one_type(name, args)
        if is_narrow and self._recipe.has_fp8_products and name in LINEAR_PRODUCTS:
            return func(*with_fp8_factors(name, map_tensors(_widen, args)), **kwargs).to(dtype)
        # A GPU sums 16-bit products in FP32 and rounds once. Many CPUs do otherwise, and a hundred times slower.
        if is_narrow and self._is_cpu:
            return _by_columns(name, args, lambda piece: _in_fp32(func, piece, kwargs))
        if self._rounds_tf32 and uses_tf32(name):
            return _by_columns(name, args, lambda piece: func(*with_tf32_factors(name, piece), **kwargs))
        return func(*args, **kwargs)


def _by_columns(name: str, args: Args, multiply: Callable[[Args], Any]) -> Any:
    """A large weight goes a piece at a time, so that its rounded copy stays in the cache."""
    if name not in LINEAR_PRODUCTS or args[-1].numel() <= _WHOLE or args[-1].stride(0) != 1:
        return multiply(args)
    *bias, left, right = args
    columns = max(_PIECE // len(right), 256)
    results = []
    for start in range(0, right.size(1), columns):
        added = [each.expand(len(left), right.size(1))[:, start : start + columns] for each in bias]
        results.append(multiply((*added, left, right[:, start : start + columns])))
    return torch.cat(results, 1)


def tf32_factors(name: str, args: Args) -> tuple[int, ...]:
    """The arguments that TF32 rounds. CUDA ignores the switch in fused attention, and in filters of one channel."""
    if is_attention(name):
        # In FP32 that kernel cannot share keys among heads.
        shares_keys = "backward" not in name and args[0].size(1) != args[1].size(1)
        return (0, 1, 2) if shares_keys else ()
    has_one_channel = name == "convolution" and args[1].size(1) == 1 and not args[6]
    return () if has_one_channel else factors_of(name)


def with_tf32_factors(name: str, args: Args) -> Args:
    factors = tf32_factors(name, args)
    return tuple(once_for_a_batch(to_tf32, arg) if at in factors else arg for at, arg in enumerate(args))


def with_fp8_factors(name: str, args: Args) -> Args:
    left, right = factors_of(name)
    return (*args[:left], _to_e4m3(args[left], 1), _to_e4m3(args[right], 0), *args[right + 1 :])


def _is_of_one_type(name: str, args: Args) -> bool:
    """Mixed operands must raise, as they would on a GPU."""
    operands = args[:3] if is_attention(name) else args
    return len({tensor.dtype for tensor in tensors_in(operands)}) == 1


def _widen(tensor: Tensor) -> Tensor:
    return once_for_a_batch(Tensor.float, tensor) if tensor.dtype in NARROW else tensor


def _in_fp32(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """Computes a 16-bit operator in FP32, and rounds its results."""
    asked = kwargs.get("dtype")
    dtype = asked or next((tensor.dtype for tensor in tensors_in(args) if tensor.dtype in NARROW), None)
    if dtype not in NARROW:
        return func(*args, **kwargs)
    wide_args = map_tensors(_widen, args)
    wide_kwargs = {**map_tensors(_widen, kwargs), **({"dtype": torch.float32} if asked else {})}
    results = func(*wide_args, **wide_kwargs)
    changed = describe(func).changed
    pairs = zip(tensors_in(changed(args, kwargs)), tensors_in(changed(wide_args, wide_kwargs)), strict=True)
    written = {id(wide): given.copy_(wide) for given, wide in pairs}

    def narrow(tensor: Tensor) -> Tensor:
        if id(tensor) in written:
            return written[id(tensor)]
        return tensor.to(dtype) if tensor.dtype is torch.float32 else tensor

    if func is torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default:
        output, log_sum_exp = results
        return narrow(output), log_sum_exp
    return map_tensors(narrow, results)


@functools.cache
def _draws(func: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in func.tags and "rnn" not in func._schema.name


def _without_dropout(func: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """Each of attention's kernels drops by a pattern of its own, and the type chooses the kernel."""
    names = [argument.name for argument in func._schema.arguments]
    args = tuple(0.0 if name == "dropout_p" else arg for name, arg in zip(names, args, strict=False))
    return args, {name: 0.0 if name == "dropout_p" else arg for name, arg in kwargs.items()}


def to_tf32(values: Tensor) -> Tensor:
    """To nearest. Adding half of the last kept bit carries into it exactly when the dropped bits are half or more."""
    if values.dtype is not torch.float32 or values.layout is not torch.strided:
        return values
    bits = values.view(torch.int32) + (1 << (_TF32_DROPPED_BITS - 1))
    return bits.bitwise_and_(-1 << _TF32_DROPPED_BITS).view(torch.float32)


def _to_e4m3(values: Tensor, dim: int) -> Tensor:
    """With one scale for each vector along `dim`."""
    wide = values.float()
    scale = wide.abs().amax(dim, keepdim=True).clamp_min(1e-12) / _E4M3_MAX
    return (wide / scale).clamp_(-_E4M3_MAX, _E4M3_MAX).to(torch.float8_e4m3fn).float().mul_(scale)


def once_for_a_batch(convert: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """`matmul` may expand a weight to the whole batch, which a conversion would then copy for each sample."""
    if is_dense(values) and values.dim() == 3 and len(values) > 1 and values.stride(0) == 0:
        return convert(values[:1]).expand_as(values)
    return convert(values)
