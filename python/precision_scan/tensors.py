"""Gets at a tensor's plain values, or says why it has none to summarise."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

NARROW = (torch.float16, torch.bfloat16)
_SUMMARISED = (torch.bfloat16, torch.float32, torch.float16, torch.float64)


class UnreadableError(Exception):
    """A tensor stands for floating values that cannot be summarised."""


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_capturing() -> bool:
    """While a CUDA graph is being captured nothing runs, and to wait for the GPU would spoil the capture."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def is_plain(tensor: Tensor) -> bool:
    kind = type(tensor)
    return kind is Tensor or kind is nn.Parameter or kind.__torch_dispatch__ is Tensor.__torch_dispatch__


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def local(tensor: Tensor) -> Tensor:
    """This rank's shard of a DTensor."""
    return tensor if type(tensor) is Tensor else getattr(tensor, "_local_tensor", tensor)


def storage_of(tensor: Tensor) -> int | None:
    tensor = local(tensor)
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else None


def holds_floats(tensor: Tensor) -> bool:
    """False for integers, and for the stand-ins with which PyTorch works out shapes."""
    if not (tensor.is_floating_point() or tensor.is_complex() or tensor.is_quantized):
        return False
    return not (tensor.is_meta or isinstance(tensor, torch._subclasses.FakeTensor) or tensor.numel() == 0)


def real_values(tensor: Tensor) -> Tensor:
    if not is_plain(tensor):
        raise UnreadableError(f"a tensor of the class {type(tensor).__name__}")
    if tensor.is_nested:
        raise UnreadableError("a nested tensor")
    if tensor.layout is not torch.strided:
        raise UnreadableError(f"a tensor of the layout {str(tensor.layout).removeprefix('torch.')}")
    if tensor.is_quantized:
        raise UnreadableError("a quantised tensor")
    if tensor.untyped_storage().data_ptr() == 0:
        raise UnreadableError("a tensor with no memory")
    if tensor.is_cuda and is_capturing():
        raise UnreadableError("part of a CUDA graph")
    if tensor.dtype in _SUMMARISED:
        return tensor
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def flat_pieces(values: Tensor, limit: int) -> Iterator[Tensor]:
    """All the values, in any order, as vectors of at most `limit`. Only values with gaps between them are copied."""
    if not values.is_contiguous():
        values = values.permute(sorted(range(values.dim()), key=values.stride, reverse=True))
    if values.is_contiguous() or values.numel() <= limit:
        yield from values.contiguous().view(-1).split(limit)
        return
    longest = max(range(values.dim()), key=values.size)
    for half in values.chunk(2, longest):
        yield from flat_pieces(half, limit)
