"""Gives autocast on a CPU the rules that it has on CUDA.

The lists are those of PyTorch's `ATen/autocast_mode.h`. The rules go into the dispatcher, where CUDA's are, so that
they also reach the operators of which others are made: the norm in `normalize`, or the softmax in `cross_entropy`.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

from ..operations import Args, Kwargs, map_tensors, tensors_in

_LOWER = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution
    cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm
    baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell
    rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention scaled_dot_product_attention
"""
# On CUDA these become one call of cuDNN, which has the rule.
_RECURRENT = [
    f"{name}.{overload}" for name in ("lstm", "gru", "rnn_tanh", "rnn_relu") for overload in ("input", "data")
]
_FP32 = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss
    cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss
    margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d _upsample_nearest_exact1d
    upsample_nearest2d _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
"""
_FP32_UNLESS_TOLD = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum norm"
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"

Rule = Literal["lower", "fp32", "fp32-unless-told", "widest", "banned"]
RULES: dict[str, Rule] = {
    **dict.fromkeys(_LOWER.split(), "lower"),
    **dict.fromkeys(_FP32.split(), "fp32"),
    **dict.fromkeys(_FP32_UNLESS_TOLD.split(), "fp32-unless-told"),
    **dict.fromkeys(_WIDEST.split(), "widest"),
    "binary_cross_entropy": "banned",
}


def _dtype_for(rule: Rule, args: Args, kwargs: Kwargs) -> torch.dtype | None:
    """The type to which an operator's operands are cast."""
    if rule == "banned":
        raise RuntimeError("torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.")
    if rule == "lower":
        return torch.get_autocast_dtype("cpu")
    if rule == "widest" and not any(tensor.dtype is torch.float32 for tensor in tensors_in(args)):
        return None
    if rule == "fp32-unless-told" and any(isinstance(arg, torch.dtype) for arg in (*args, *kwargs.values())):
        return None
    return torch.float32


def operators_with_a_rule(key: str) -> list[str]:
    """Every build of PyTorch registers CUDA's rules, so the overloads that have one are this version's own."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return [name.removeprefix("aten::") for name in names if name.startswith("aten::")]


@functools.cache
def _kernels() -> dict[str, Callable[..., Any]]:
    kernels: dict[str, Callable[..., Any]] = dict.fromkeys(
        operators_with_a_rule("AutocastCPU"), torch.library.fallthrough_kernel
    )
    rules = {name: RULES.get(name.partition(".")[0]) for name in operators_with_a_rule("AutocastCUDA")}
    rules.update(dict.fromkeys(_RECURRENT, "lower"))
    for name, rule in rules.items():
        if rule is not None:
            packet, _, overload = name.partition(".")
            operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
            kernels[name] = functools.partial(_run, operator, rule)
    return kernels


def _run(operator: Any, rule: Rule, /, *args: Any, **kwargs: Any) -> Any:
    dtype = _dtype_for(rule, args, kwargs)

    def cast(tensor: Tensor) -> Tensor:
        is_eligible = tensor.is_floating_point() and tensor.dtype is not torch.float64
        return tensor.to(dtype) if is_eligible and dtype is not None else tensor

    with torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.AutocastCPU)):
        return operator(*map_tensors(cast, args), **map_tensors(cast, kwargs))


@contextmanager
def cuda_rules_on_cpu() -> Iterator[None]:
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name, kernel in _kernels().items():
            library.impl(name, kernel, "AutocastCPU")
        yield
