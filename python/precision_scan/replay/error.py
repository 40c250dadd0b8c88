"""The output error: how far a replay's outputs are from the reference's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from .call import Call
from .outputs import outputs_of

Json = dict[str, Any]
Kind = Literal["logits", "float", "integer", "shape", "measure"]

_FEW_VALUES = 16
"""With no more than this, the spread about the mean says little."""
_MASK_CONSTANTS = (-1e4, -65504.0)
_LOWEST_VALUE = -1e8
"""Below it lie the other ways to write minus infinity: -1e9, and a type's lowest value."""
_CERTAIN = 0.99
_OWN_COLUMNS = ("regression", "multi_label_classification")
"""For these problems transformers also calls its output `logits`, and no softmax follows."""
_PIECE = 1 << 20
_SAME_ROW = 0.05
"""Two boxes are the same one if they are nearer than this share of the spread of all."""
_MOST_MATCHED_ROWS = 4096
_LARGEST = 1e30
"""JSON has no infinity."""


@dataclass(frozen=True, slots=True)
class OutputError:
    kind: Kind
    error: float

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("integer", "shape")


@dataclass(frozen=True, slots=True)
class Broke:
    cause: Literal["nan", "inf", "raised"]
    output: str | None = None
    message: str | None = None
    site: str | None = None
    path: str | None = None
    """Of the module that raised."""

    def as_json(self) -> Json:
        if self.cause == "raised":
            return {"cause": self.cause, "message": self.message, "site": self.site}
        return {"cause": self.cause, "output": self.output}


@dataclass(frozen=True, slots=True)
class Measured:
    outputs: dict[str, OutputError] = field(default_factory=dict)
    broke: Broke | None = None

    def worst(self, names: Iterable[str] | None = None) -> float:
        if self.broke:
            return math.inf
        return max((self.outputs[name].error for name in (self.outputs if names is None else names)), default=0.0)

    def as_json(self) -> Json:
        outputs = [
            {"name": name, "kind": each.kind, "error": min(_LARGEST, each.error)} for name, each in self.outputs.items()
        ]
        return {"broke": self.broke and self.broke.as_json(), "outputs": outputs}


class Expected:
    """One output of the reference."""

    def __init__(self, name: str, values: Tensor, call: Call) -> None:
        self.shape = values.shape
        self._kept_rows = _kept_rows(name, values, call)
        """False at padding, over the first two dimensions."""
        problem = getattr(getattr(call.function, "config", None), "problem_type", None)
        self.kind: Kind = "integer"
        if values.is_floating_point():
            self.kind = "logits" if problem not in _OWN_COLUMNS and _feeds_softmax(name, values) else "float"
        if name.endswith("logits") and values.dim() == 2 and values.size(-1) > 1:
            self._kept_rows = None
        self._finite_padding = None if self._kept_rows is None else self._padding_of(values).isfinite()
        self.values = self._without_padding(values).clone()
        self.counted: Tensor | None = None
        """False where the reference is not finite, or is a mask. None if it is neither anywhere."""
        if self.kind != "integer":
            counted = _is_ordinary(self.values)
            self.counted = None if counted.all() else counted
        ordinary = self.values if self.counted is None else self.values[self.counted]
        self.is_empty = ordinary.numel() == 0
        self.is_all_zero = not ordinary.any()
        self._norm = spread_of(ordinary) if self.kind == "float" and not self.is_empty else 0.0
        if problem == "regression" and name.endswith("logits") and ordinary.dim() == 2 and len(ordinary) > _FEW_VALUES:
            # Each target has its own offset.
            self._norm = norm_of(ordinary - ordinary.mean(0)) or self._norm

    def _without_padding(self, values: Tensor) -> Tensor:
        if self._kept_rows is not None:
            values = values[self._kept_rows.to(values.device)]
        return values.float() if values.is_floating_point() and values.itemsize < 4 else values

    def _padding_of(self, values: Tensor) -> Tensor:
        return values[~self._kept_rows.to(values.device)]  # type: ignore[union-attr]

    def compare(self, name: str, found: Tensor | None) -> OutputError | Broke:
        if found is None or found.numel() == 0:
            return OutputError("shape", 1.0)
        is_same_shape = found.shape == self.shape
        if is_same_shape and self._finite_padding is not None:
            # A program drops its padding by a product with zero, which keeps a NaN. Minus infinity is a mask.
            padding = self._padding_of(found).to(self.values.device)[self._finite_padding]
            if not (padding < math.inf).all():
                return Broke("nan" if padding.isnan().any() else "inf", name)
        found = (self._without_padding(found) if is_same_shape else found).to(self.values.device)
        if self.counted is not None and is_same_shape:
            found = torch.where(self.counted, found, 0)
        if found.is_floating_point() and (is_same_shape or self.counted is None) and not _is_finite(found):
            return Broke("nan" if found.isnan().any() else "inf", name)
        if not is_same_shape:
            return OutputError("shape", _share_unmatched(found, self.values))
        if self.kind == "integer":
            return OutputError("integer", int((found != self.values).sum()) / found.numel())
        if self.kind == "logits":
            return OutputError("logits", self._log_probability_error(found))
        expected = self.values if self.counted is None else torch.where(self.counted, self.values, 0)
        distance = norm_of(found - expected)
        # Nothing is relative to zero, so any other value is wholly wrong.
        return OutputError("float", distance / self._norm if self._norm > 0 else float(distance > 0))

    def direction(self, generator: torch.Generator) -> Tensor:
        """Random, and scaled so that its product with a small change of the output is, in rms, that change's error."""
        noise = torch.randint(2, self.values.shape, generator=generator, device="cpu").to(self.values).mul_(2).sub_(1)
        if self.counted is not None:
            noise *= self.counted
        if self.kind == "logits":
            values = self.values if self.counted is None else self.values.masked_fill(~self.counted, -1e30)
            probability = values.softmax(-1)
            noise *= probability.sqrt()
            noise -= probability * noise.sum(-1, keepdim=True)
            noise /= math.sqrt(values.numel() / values.size(-1))
        else:
            noise /= self._norm
        if self._kept_rows is None:
            return noise
        return noise.new_zeros(self.shape).index_put_((self._kept_rows.to(noise.device),), noise)

    def _log_probability_error(self, found: Tensor) -> float:
        classes = self.values.size(-1)
        rows = max(1, _PIECE // classes)
        expected_rows, found_rows = self.values.reshape(-1, classes), found.reshape(-1, classes)
        total, count = 0.0, 0
        for start in range(0, len(expected_rows), rows):
            expected, other = expected_rows[start : start + rows], found_rows[start : start + rows]
            if self.counted is not None:
                counted = self.counted.reshape(-1, classes)[start : start + rows]
                expected, other = (each.masked_fill(~counted, -1e30)[counted.any(-1)] for each in (expected, other))
            log_probability = expected.log_softmax(-1)
            change = other.log_softmax(-1).sub_(log_probability).clamp_(-1e15, 1e15)
            total += float(change.square_().mul_(log_probability.exp_()).sum())
            count += len(expected)
        return math.sqrt(total / count)


class Reference:
    def __init__(self, returned: object, call: Call) -> None:
        found = outputs_of(returned)
        self._absent = [name for name, values in found.items() if values.numel() == 0]
        """No box was found, say."""
        outputs = {name: Expected(name, each, call) for name, each in found.items() if each.numel()}
        self.outputs = {name: output for name, output in outputs.items() if not output.is_empty}

    def compare(self, returned: object) -> Measured:
        if isinstance(returned, Broke):
            return Measured(broke=returned)
        found = outputs_of(returned)
        errors = {name: OutputError("shape", float(name in found and found[name].numel() > 0)) for name in self._absent}
        for name, expected in self.outputs.items():
            result = expected.compare(name, found.get(name))
            if isinstance(result, Broke):
                return Measured(broke=result)
            errors[name] = result
        return Measured(errors)


def norm_of(values: Tensor) -> float:
    """By pieces: a long FP32 sum loses its later terms, and squares may overflow."""
    pieces = values.reshape(-1).split(1 << 16)
    norm = math.hypot(*torch.stack([torch.linalg.vector_norm(piece) for piece in pieces]).tolist())
    if norm == math.inf and _is_finite(values):
        amax = float(values.abs().max())
        return amax * norm_of(values / amax)
    return norm


def spread_of(values: Tensor) -> float:
    """The L2 about the mean, so that an offset does not hide the loss of what varies. A constant has only its size."""
    if values.numel() > _FEW_VALUES and bool(values.amax() > values.amin()):
        return norm_of(values - values.mean())
    return norm_of(values)


def _feeds_softmax(name: str, values: Tensor) -> bool:
    """Where one class is certain in every row, a softmax would show no change: they may be labels or targets."""
    if not name.endswith("logits") or values.dim() == 0 or values.size(-1) == 1:
        return False
    is_batch = values.dim() == 2 and len(values) > _FEW_VALUES
    return not (is_batch and float(values.float().softmax(-1).mean(0).amax()) > _CERTAIN)


def _is_finite(values: Tensor) -> bool:
    return all(math.isfinite(end) for end in torch.aminmax(values))


def _is_ordinary(values: Tensor) -> Tensor:
    if _is_finite(values) and float(values.amin()) > max(_MASK_CONSTANTS):
        return values.new_ones((), dtype=torch.bool)
    ordinary = values.isfinite() & (values > _LOWEST_VALUE)
    for constant in _MASK_CONSTANTS:
        ordinary &= values != constant
    # Where all values are that low they are real: a sum of log-likelihoods, say.
    return ordinary if ordinary.any() else values.isfinite()


def _share_unmatched(found: Tensor, expected: Tensor) -> float:
    """One box more or less moves all that follow it, so each row is looked for among the others."""
    if min(found.dim(), expected.dim()) == 0 or found.shape[1:] != expected.shape[1:]:
        return 1 - min(found.numel(), expected.numel()) / max(found.numel(), expected.numel())
    ours, theirs = (each[:_MOST_MATCHED_ROWS].reshape(-1, each[0].numel()).float() for each in (expected, found))
    distances = torch.cdist(ours, theirs, compute_mode="donot_use_mm_for_euclid_dist").amin(1)
    tolerance = _SAME_ROW * spread_of(ours) / math.sqrt(len(ours)) if expected.is_floating_point() else 0.0
    matched = float((distances <= tolerance).float().mean()) * len(expected)
    return 1 - min(matched, len(found)) / max(len(found), len(expected))


def _kept_rows(name: str, values: Tensor, call: Call) -> Tensor | None:
    config = getattr(call.function, "config", None)
    has_decoder = any(call.named(each) is not None for each in ("decoder_input_ids", "decoder_inputs_embeds"))
    has_decoder |= getattr(config, "is_encoder_decoder", False) is True and call.named("labels") is not None
    mask = call.named("decoder_attention_mask" if has_decoder and not name.startswith("encoder") else "attention_mask")
    if not isinstance(mask, Tensor) or mask.dim() != 2 or values.dim() < 2 or mask.all() or (mask < 0).any():
        return None
    # With a cache, the mask also covers the tokens before this call's.
    if any(call.named(each) is not None for each in ("past_key_values", "cache")) and values.dim() > 2:
        mask = mask[:, -values.size(1) :]
    return mask != 0 if mask.shape == values.shape[:2] and mask.any() else None
