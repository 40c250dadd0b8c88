"""Writes tensors that are in memory to a safetensors file, for the command to read. It imports no array library."""

import array
import ctypes
import dataclasses
import json
import math
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .command import InputError

_PIECE_BYTES = 2**24
"""A view, or a tensor on another device, is copied this much at a time."""


class _Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    size: int
    pieces: Iterable[Any]


def is_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def write_tensors(path: Path, value: object) -> None:
    tensors: dict[str, _Tensor] = {}
    for name, tensor in _tensors_in(value, ""):
        if tensors.setdefault(name or "tensor", tensor) is not tensor:
            raise InputError(f"two tensors would both be named {name!r}.\nGive one of them another key.")
    with path.open("wb") as file:
        file.write(_header_for(tensors))
        for tensor in tensors.values():
            for piece in tensor.pieces:
                file.write(piece)


def _header_for(tensors: dict[str, _Tensor]) -> bytes:
    header = {}
    end = 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [end, end + tensor.size]}
        end += tensor.size
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text


def _tensors_in(value: Any, name: str) -> Iterator[tuple[str, _Tensor]]:
    """Lone numbers and strings are settings, as they are in a file."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        yield name, _from_torch(value)
    elif hasattr(value, "__array__") and not isinstance(value, str):
        yield name, _from_numpy(value.__array__())
    elif isinstance(value, list | tuple) and _are_floats(value):
        yield name, _Tensor("float64", (len(value),), 8 * len(value), [array.array("d", value)])
    elif not isinstance(value, numbers.Number | str | None):
        for key, child in _children(value, name):
            yield from _tensors_in(child, f"{name}.{key}" if name else str(key))


def _are_floats(items: list[object] | tuple[object, ...]) -> bool:
    return all(isinstance(item, int | float) for item in items) and any(isinstance(item, float) for item in items)


def _children(value: Any, name: str) -> Iterable[tuple[object, object]]:
    if is_module(value):
        parameters = list(value.named_parameters())
        return [*parameters, *((f"{key}.grad", parameter.grad) for key, parameter in parameters)]
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    raise InputError(
        f"cannot scan {repr(name) if name else 'the input'}, which is a {type(value).__name__}.\n"
        "Give a path, a tensor or array, a dict or list of them, or a module."
    )


def _pieces(values: Any, item_bytes: int) -> Iterator[Any]:
    """Views that together have all the values in C order."""
    size = math.prod(values.shape) * item_bytes
    if size <= _PIECE_BYTES:
        yield values
    elif len(values) == 1:
        yield from _pieces(values[0], item_bytes)
    else:
        rows = max(len(values) * _PIECE_BYTES // size, 1)
        for first in range(0, len(values), rows):
            yield from _pieces(values[first : first + rows], item_bytes)


def _from_numpy(values: Any) -> _Tensor:
    dtype = values.dtype
    if dtype.hasobject:
        return _Tensor("object", values.shape, 0, [])
    native = dtype if dtype.isnative else dtype.newbyteorder()
    pieces = (piece.astype(native, order="C", copy=False) for piece in _pieces(values, dtype.itemsize))
    return _Tensor(dtype.name, values.shape, values.nbytes, (piece.reshape(-1).view("u1") for piece in pieces))


def _from_torch(tensor: Any) -> _Tensor:
    """One whose values we cannot get has its kind for a dtype, so that the command counts it as unread."""
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        return _Tensor("uninitialised", (), 0, [])
    tensor = tensor.detach()
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return _Tensor(type(tensor).__name__, (), 0, [])
    if tensor.layout != torch.strided:
        return _Tensor(str(tensor.layout).removeprefix("torch."), (), 0, [])
    for kind in ("meta", "nested", "quantized"):
        if getattr(tensor, f"is_{kind}"):
            return _Tensor(kind, (), 0, [])

    def pieces() -> Iterator[Any]:
        for piece in _pieces(tensor, tensor.element_size()) if tensor.nbytes > 0 else []:
            if not (piece.is_cpu and piece.is_contiguous()) or piece.is_conj() or piece.is_neg():
                piece = torch.empty(piece.shape, dtype=piece.dtype, device="cpu").copy_(piece)
            # NumPy has no BF16, and may not be installed.
            yield (ctypes.c_char * piece.nbytes).from_address(piece.data_ptr())

    return _Tensor(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.nbytes, pieces())
