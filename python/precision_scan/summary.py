"""Summaries of values. They stay on the values' device until the step ends, so that nothing waits for the GPU."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .kernel import kernel_for
from .tensors import flat_pieces

# A summary is one row of float64, which counts exactly up to 2^53: these figures, then a count for each octave.
# MASKED counts the finite masks, and MASKED_INF those that are -Inf.
ZEROS, NAN, INF, MASKED, MASKED_INF, MIN_ABS, MAX_ABS, SQUARES, OCTAVES = range(9)

# Key e counts 2^(e-1) < |x| <= 2^e. Float32's keys serve every narrower type too.
_KEYS = range(-149, 129)
_FLOAT64_KEYS = range(-1022, 1025)
_FLOAT64_BIAS = 1023

_ROWS_IN_BLOCK = 512
# Values taken at once: on a CPU few enough to stay in its cache, on a GPU to need about 200 MiB.
_CPU_PIECE = 2**17
_GPU_PIECE = 2**23


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    block: Tensor
    index: int

    @property
    def address(self) -> int:
        return self.block.data_ptr() + self.index * self.block.stride(0) * self.block.itemsize

    def suits(self, values: Tensor) -> bool:
        return (self.block.device, _keys_of(self.block) is _FLOAT64_KEYS) == _kind_of_row(values)


def _kind_of_row(values: Tensor) -> tuple[torch.device, bool]:
    """Its device, and whether it has float64's keys. Other accelerators may lack float64."""
    return values.device if values.is_cuda else torch.device("cpu"), values.dtype is torch.float64


class Rows:
    """Hands out empty summaries, a block at a time."""

    def __init__(self) -> None:
        self._last: dict[tuple[torch.device, bool], Row] = {}

    def new(self, values: Tensor) -> Row:
        device, is_wide = _kind_of_row(values)
        last = self._last.get((device, is_wide))
        if last is None or last.index + 1 == _ROWS_IN_BLOCK:
            row = Row(_new_block(device, _FLOAT64_KEYS if is_wide else _KEYS), 0)
        else:
            row = Row(last.block, last.index + 1)
        self._last[device, is_wide] = row
        return row


def add(row: Row, values: Tensor, mask_limit: float) -> None:
    kernel = kernel_for(values)
    if kernel is not None:
        for piece in [values] if values.is_contiguous() else flat_pieces(values, _GPU_PIECE):
            kernel.add(row.address, piece, mask_limit)
        return
    figures = row.block[row.index]
    for piece in flat_pieces(values, _GPU_PIECE if values.is_cuda else _CPU_PIECE):
        _add_piece(figures, piece.to(figures.device).to(torch.float64, copy=True), mask_limit)


def _new_block(device: torch.device, keys: range) -> Tensor:
    with torch.inference_mode(False):
        block = torch.zeros(_ROWS_IN_BLOCK, OCTAVES + len(keys), dtype=torch.float64, device=device)
        block[:, MIN_ABS].fill_(math.inf)
    if block.is_cuda:
        # Other streams will add to it.
        torch.cuda.current_stream(device).synchronize()
    return block


def _keys_of(rows: Tensor) -> range:
    return _KEYS if rows.shape[-1] == OCTAVES + len(_KEYS) else _FLOAT64_KEYS


def _add_piece(figures: Tensor, values: Tensor, mask_limit: float) -> None:
    """`values` is a float64 copy, in which every narrower type's subnormals are normal numbers."""
    masked = values <= mask_limit
    masked_inf = (values == -math.inf).logical_and_(masked).count_nonzero()
    sizes = values.masked_fill_(masked, 0).abs_()
    non_finite = [(sizes != sizes).count_nonzero(), (sizes == math.inf).count_nonzero()]
    apart = torch.stack([*non_finite, masked.count_nonzero() - masked_inf, masked_inf])
    sizes.nan_to_num_(0, 0)
    figures[NAN : MASKED_INF + 1] += apart
    figures[MAX_ABS].clamp_(min=sizes.max())
    figures[SQUARES] += sizes.square().sum()

    # One less in the last bit takes a power of two into the exponent below it, and zero to -1.
    bits = sizes.view(torch.int64).sub_(1)
    exponents = (bits >> 52).add_(1)
    counts = exponents.histc(2048, 0, 2048) if values.is_cuda else exponents.bincount(minlength=2048)
    keys = _keys_of(figures)
    figures[ZEROS] += counts[0] - apart.sum()
    figures[OCTAVES:] += counts[keys.start + _FLOAT64_BIAS : keys.stop + _FLOAT64_BIAS]

    # Without its sign, -1 is the largest integer, so zeros lose. If all are zeros, the result is capped to Inf.
    smallest = bits.bitwise_and_(2**63 - 1).min().clamp_(max=0x7FEFFFFFFFFFFFFF).add_(1)
    figures[MIN_ABS].clamp_(max=smallest.view(torch.float64))


def fetch(rows: list[Row]) -> list[dict[str, Any]]:
    """The rows' figures, as a recording has them but for `maskedInf`."""
    blocks = {id(row.block): row.block for row in rows}
    for device in {block.device for block in blocks.values() if block.is_cuda}:
        torch.cuda.synchronize(device)
    fetched = {key: _read_block(block.cpu()) for key, block in blocks.items()}
    return [fetched[id(row.block)][row.index] for row in rows]


def _read_block(block: Tensor) -> list[dict[str, Any]]:
    keys = _keys_of(block)
    counts = block[:, OCTAVES:].long()
    used = (counts > 0).byte()
    starts = used.argmax(1).tolist()
    stops = ((len(keys) - used.flip(1).argmax(1)) * used.amax(1)).tolist()
    return [
        _figures(head, keys[start], octaves[start:stop])
        for head, octaves, start, stop in zip(block[:, :OCTAVES].tolist(), counts.tolist(), starts, stops, strict=True)
    ]


def _figures(head: list[float], lowest_key: int, octaves: list[int]) -> dict[str, Any]:
    finite = int(head[ZEROS]) + sum(octaves)
    rms = math.sqrt(head[SQUARES] / finite) if octaves else 0
    return {
        "count": finite + int(head[NAN] + head[INF] + head[MASKED] + head[MASKED_INF]),
        "zeros": int(head[ZEROS]),
        "nan": int(head[NAN]),
        "inf": int(head[INF]),
        "masked": int(head[MASKED] + head[MASKED_INF]),
        "maskedInf": int(head[MASKED_INF]),
        "minAbs": head[MIN_ABS] if octaves else None,
        "maxAbs": head[MAX_ABS] if octaves else 0,
        # Float64's squares can overflow.
        "rms": min(float(f"{rms:.6g}"), head[MAX_ABS]) if octaves else 0,
        "histogram": [lowest_key, *octaves] if octaves else [],
    }
