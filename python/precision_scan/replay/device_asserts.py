"""Raises where a CUDA kernel would assert.

A failed assertion on the device ends every later use of it, the program's own included. A replay can get there when
the program does not: with NaN among its probabilities, or with an index that was rounded up.
"""

from torch import Tensor

from ..operations import Args

_ALONG_A_DIMENSION = frozenset(
    {"index_select", "gather", "index_add", "index_copy", "scatter", "scatter_add", "scatter_reduce"}
)


def check_operands(name: str, args: Args) -> None:
    operator = name.removesuffix("_")
    if not _are_valid(operator, args):
        raise RuntimeError(f"{operator} was given values outside its range")


def _are_valid(operator: str, args: Args) -> bool:
    if operator in ("bernoulli", "binary_cross_entropy"):
        probabilities = args[0] if operator != "bernoulli" or len(args) == 1 else args[1]
        return not isinstance(probabilities, Tensor) or bool(((probabilities >= 0) & (probabilities <= 1)).all())
    if operator == "multinomial":
        return bool(args[0].isfinite().all() and (args[0] >= 0).all() and (args[0].sum(-1) > 0).all())
    if operator == "_assert_async":
        return bool(args[0])
    if operator == "embedding":
        return _lie_within(args[1], 0, len(args[0]))
    if operator in _ALONG_A_DIMENSION:
        return args[0].dim() == 0 or _lie_within(args[2], 0, args[0].size(args[1]))
    if operator in ("index", "index_put"):
        return _are_valid_subscripts(args[0], args[1])
    return True


def _are_valid_subscripts(indexed: Tensor, subscripts: list[Tensor | None]) -> bool:
    dim = 0
    for subscript in subscripts:
        is_mask = subscript is not None and subscript.itemsize == 1
        if subscript is not None and not is_mask and not _lie_within(subscript, -indexed.size(dim), indexed.size(dim)):
            return False
        dim += subscript.dim() if subscript is not None and is_mask else 1
    return True


def _lie_within(indices: Tensor, start: int, end: int) -> bool:
    return bool(((indices >= start) & (indices < end)).all())
