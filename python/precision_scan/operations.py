"""What the recorder and the replays need to know about each of PyTorch's operators."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_UNINITIALISED = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
_ZEROS = frozenset({"zeros", "zeros_like", "new_zeros", "zero_", "_efficientzerotensor"})
_UNMARKED_VIEWS = frozenset({"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "set_", "record_stream"})
# Their results are still on the wire when they return. Others' work is recorded by the rank that did it.
_SILENT_LIBRARIES = frozenset({"c10d", "_c10d_functional", "c10d_functional", "profiler", "prim"})

# A product of this kind never holds a mask, so -Inf in it is an overflow. `baddbmm` is how attention adds its mask.
_MASKLESS_PRODUCTS = frozenset(
    {"mm", "bmm", "mv", "dot", "addmm", "addmm_", "addmv", "addbmm", "_addmm_activation", "_scaled_mm", "_grouped_mm"}
    | {"convolution", "_convolution", "convolution_backward", "linear", "matmul"}
)
_PRODUCTS = _MASKLESS_PRODUCTS | {"baddbmm", "baddbmm_", "_cudnn_rnn", "mkldnn_rnn_layer"}


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    silent: bool = False
    """It makes no values: a view, say."""
    blank: bool = False
    """It makes a buffer for others to fill."""
    uninitialised: bool = False
    product: bool = False
    may_mask: bool = True
    composite: bool = False
    """Made of other operators. Autograd takes these apart, so they only arrive whole in inference mode."""
    first_result_only: bool = False
    """The other results are workspace, parts of which are never written."""
    returns_nothing: bool = False
    written: tuple[tuple[int, str], ...] = ()
    """The positions and names of the arguments that it changes."""

    def changed(self, args: Args, kwargs: Kwargs) -> list[Any]:
        return [args[at] if at < len(args) else kwargs.get(name) for at, name in self.written]

    def results(self, returned: object, args: Args, kwargs: Kwargs) -> list[Tensor]:
        if isinstance(returned, Tensor):
            return [returned]
        if self.returns_nothing:
            returned = self.changed(args, kwargs)
        results = list(tensors_in([returned]))
        return results[:1] if self.first_result_only else results


@functools.cache
def describe(operator: Any) -> Operation:
    if not isinstance(operator, torch._ops.OpOverload):
        return Operation(operator.name(), first_result_only="attention" in operator.name())
    schema = operator._schema
    name = schema.name.partition("::")[2]
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags or name in _UNMARKED_VIEWS
    is_forward_attention = ("attention" in name or "attn" in name) and "backward" not in name
    written = tuple(
        (at, argument.name)
        for at, argument in enumerate(schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    )
    return Operation(
        name,
        silent=is_view or operator.namespace in _SILENT_LIBRARIES,
        blank=name in _UNINITIALISED or name in _ZEROS,
        uninitialised=name in _UNINITIALISED,
        product=name in _PRODUCTS,
        may_mask=name not in _MASKLESS_PRODUCTS,
        composite=operator.namespace == "aten" and _is_only_composite(operator),
        first_result_only=is_forward_attention or name == "_ctc_loss",
        returns_nothing=not schema.returns,
        written=written,
    )


def _is_only_composite(operator: Any) -> bool:
    """Taking apart an operator that also has a kernel of its own would change the program's rounding."""
    if not torch._C._dispatch_has_kernel(operator.name()):
        return False
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    own_kernels = ("CPU", "CUDA", "MPS", "XPU", "CompositeExplicitAutograd")
    return has_kernel("CompositeImplicitAutograd") and not any(map(has_kernel, own_kernels))


def tensors_in(values: Iterable[object]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """For an operator's arguments and results, which are only ever nested in plain tuples, lists and dicts."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (tuple, list):
        return type(value)(map_tensors(change, item) for item in value)
    if type(value) is dict:
        return {key: map_tensors(change, item) for key, item in value.items()}
    return value
