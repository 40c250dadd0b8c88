"""A few thousand numbers from which the distance between two large tensors can be told.

Keeping every gradient and every layer's output of the reference would take more memory than the model.
"""

import functools

import torch
from torch import Tensor

_LENGTH = 4093
"""A prime, so that the rows of a layer do not line up. The distance is then right to about 1%."""
_ROWS_AT_ONCE = 256


def sketch_of(values: Tensor) -> Tensor:
    """Folds the values into rows, and adds those with random signs. Squared distances stay the same on average."""
    flat = (values.to_dense() if values.is_sparse else values).detach().reshape(-1)
    if len(flat) <= _LENGTH:
        return flat.to(torch.float32, copy=True)
    rows = len(flat) // _LENGTH
    folded = flat[: rows * _LENGTH].view(rows, _LENGTH)
    signs = _signs(1 << rows.bit_length(), flat.device)[:rows, None]
    total = flat.new_zeros(_LENGTH, dtype=torch.float32)
    total[: len(flat) % _LENGTH] = flat[rows * _LENGTH :]
    # Not as a product, which the recipe's switches would round.
    for piece, piece_signs in zip(folded.split(_ROWS_AT_ONCE), signs.split(_ROWS_AT_ONCE), strict=True):
        total += (piece * piece_signs).sum(0)
    return total


@functools.lru_cache(maxsize=64)
def _signs(count: int, device: torch.device) -> Tensor:
    bits = torch.randint(2, (count,), generator=torch.Generator().manual_seed(0), device="cpu")
    return (bits * 2 - 1).to(device, torch.float32)
