"""Where a recipe rounds, and an FP32 replay that rounds at only some of those places.

A replay in the recipe shows which results are narrow. Rounding them in an FP32 replay then gives each one's error
alone, and with none chosen it gives exactly the reference.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from ..names import join
from ..operations import Args, Kwargs, map_tensors, tensors_in
from ..sites import replay_site
from ..tensors import NARROW, is_dense, storage_of
from .arithmetic import LINEAR_PRODUCTS, once_for_a_batch, tf32_factors, with_fp8_factors, with_tf32_factors
from .call import Call
from .modes import Mode, factors_of, is_attention
from .recipes import FP32, Recipe
from .stage import Stage, casts

# Their results are some of their operands' values, so they add no error.
_EXACT = frozenset(
    """abs amax amin argmax cat clone constant_pad_nd copy embedding empty empty_like flip gather index index_put
    index_select lift_fresh_copy masked_fill max max_pool2d_with_indices maximum min minimum neg new_empty new_ones
    new_zeros ones ones_like reflection_pad1d reflection_pad2d relu repeat roll sort stack topk tril triu unsafe_split
    where zero zeros zeros_like _to_copy""".split()  # noqa: SIM905
)
_FP16_MAX = torch.finfo(torch.float16).max
_MASK = -1e30
"""Narrow code would mask with its own lowest value."""


@dataclass(frozen=True, slots=True)
class Source:
    """An input, a weight or an operation, in all the repeats of its layer."""

    kind: Literal["input", "weight", "operation"]
    pattern: str
    """That of its module."""
    part: str
    site: str | None = None

    @property
    def name(self) -> str:
        if self.kind == "input":
            return f"input:{self.part}"
        if self.kind == "weight":
            return join(self.pattern, self.part)
        return f"{self.pattern}/{self.part}" if self.pattern else self.part


@dataclass(frozen=True, slots=True)
class Values:
    mean: float
    std: float
    amax: float


def stored_sources(call: Call) -> dict[int, Source]:
    """The inputs and the weights, by id."""
    sources = {key: Source("input", call.layers.patterns.get(call.path, ""), name) for key, name in call.inputs.items()}
    for key, (path, name) in call.owners.items():
        sources[key] = Source("weight", call.layers.patterns[path], name)
    return {key: source for key, source in sources.items() if key not in call.stays_wide}


def _operation(call: Call, stage: Stage, name: str) -> Source:
    # The type chooses the kernel, and a source must have one name in FP32 and in the recipe.
    if is_attention(name):
        name = "scaled_dot_product_attention"
    elif "batch_norm" in name:
        name = "batch_norm"
    return Source("operation", call.layers.patterns.get(stage.path, ""), name.strip("_"), replay_site())


class Survey(Mode):
    """Watches a replay in the recipe."""

    def __init__(self, call: Call, recipe: Recipe, stage: Stage) -> None:
        super().__init__()
        self._call = call
        self.recipe = recipe
        self._stage = stage
        self.operations: dict[Source, None] = {}
        """In the order in which they ran."""
        self.narrow_results: set[Source] = set()
        self.not_finite: set[Source] = set()
        self.narrowed_operands: defaultdict[Source, dict[int, Source]] = defaultdict(dict)
        """An FP32 replay has no casts, so the operation that uses one's result rounds it: at which places, for whom."""
        self.callees: defaultdict[str, set[str]] = defaultdict(set)
        """The modules that each one's own code calls, as patterns."""
        self.lenders: defaultdict[str, set[str]] = defaultdict(set)
        """The layers whose weights each module's own code uses, as a head may use the embedding's."""
        self._weights = {storage_of(stage.copier.copy(weight)): key for key, weight in call.weights.items()}
        self.direct_inputs: set[str] = set()
        """The narrow inputs with which the outermost code itself computes."""
        self.failed: str | None = None
        """The operator that raised, if one did."""
        self._casts: dict[int | None, Source] = {}

    def __call__(self, path: str, caller: str | None, outputs: object) -> None:
        if caller is not None:
            self.callees[self._call.layers.patterns[caller]].add(self._call.layers.patterns[path])

    def apply(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        self.failed = name.strip("_")
        returned = func(*args, **kwargs)
        self.failed = None
        if self.recipe.style == "tf32":
            if tf32_factors(name, args) and args[0].dtype is torch.float32:
                self.operations[_operation(self._call, self._stage, name)] = None
            return returned
        result = next(tensors_in([returned]), None)
        operands = list(tensors_in(args))
        if result is not None and any(tensor.dtype in NARROW for tensor in (result, *operands)):
            self._note(_operation(self._call, self._stage, name), operands, result)
        return returned

    def _note(self, source: Source, operands: list[Tensor], result: Tensor) -> None:
        is_outermost = self._stage.path == self._call.path
        for at, operand in enumerate(operands):
            if is_outermost and operand.dtype in NARROW and storage_of(operand) in self._stage.inputs:
                self.direct_inputs.add(self._stage.inputs[storage_of(operand)])
            self._note_lender(source, operand)
            cast = self._casts.get(storage_of(operand)) if operand.dtype in NARROW else None
            if cast is not None:
                is_autocast = (cast.pattern, cast.site) == (source.pattern, source.site)
                self.narrowed_operands[source][at] = source if is_autocast else cast
                self.operations[source if is_autocast else cast] = None
        self._casts.pop(storage_of(result), None)
        if result.dtype not in NARROW:
            return
        is_cast = source.part in ("to_copy", "copy") and operands[-1].dtype not in NARROW
        if is_cast and source.part == "to_copy" and operands[0].dtype is torch.float32:
            self._casts[storage_of(result)] = replace(source, part="to")
        elif is_cast or source.part not in _EXACT and source.part != "to_copy":
            self.narrow_results.add(source)
            if is_dense(result) and not result.isfinite().all():
                self.not_finite.add(source)
            self.operations[source] = None

    def _note_lender(self, source: Source, operand: Tensor) -> None:
        layers = self._call.layers
        key = self._weights.get(storage_of(operand))
        if key is not None and key not in map(id, layers.weights(self._stage.path).values()):
            self.lenders[source.pattern].add(layers.patterns[self._call.owners[key][0]])

    def counterpart(self, source: Source) -> tuple[Source, dict[int, Source]]:
        """What an operation of an FP32 replay was here, with its narrowed operands.

        A cast makes a slice contiguous, so one line's product may be an `mm` here and a `bmm` there.
        """
        places = factors_of(source.part)
        if places and source not in self.operations:
            for other in self.operations:
                if factors_of(other.part) and (other.pattern, other.site) == (source.pattern, source.site):
                    operands = self.narrowed_operands.get(other, {})
                    pairs = zip(places, factors_of(other.part), strict=False)
                    return other, {place: operands[at] for place, at in pairs if at in operands}
        return source, self.narrowed_operands.get(source, {})

    def sources(self) -> list[Source]:
        """Those of one module are together, and the modules are in the order in which they ran."""
        stored = stored_sources(self._call).values() if self.recipe.style == "whole" else ()
        sources = list(dict.fromkeys([*stored, *self.operations]))
        order = {pattern: at for at, pattern in enumerate(dict.fromkeys(each.pattern for each in self.operations))}
        return sorted(sources, key=lambda each: (each.kind != "input", order.get(each.pattern, -1), each.pattern))


class Rounding(Mode):
    """Rounds an FP32 replay at the chosen sources."""

    def __init__(self, call: Call, survey: Survey, chosen: Collection[Source]) -> None:
        super().__init__()
        self._call = call
        self._recipe = survey.recipe
        self._survey = survey
        self._chosen = frozenset(chosen)
        self._stored = stored_sources(call)
        self._widen = casts(call, FP32)
        self.stage: Stage
        self.values: Values | None = None
        """Of the tensor with the largest values, if only one source is chosen."""

    def convert(self, tensor: Tensor, is_weight: bool) -> Tensor:
        values = self._widen(tensor, is_weight)
        if self._stored.get(id(tensor)) not in self._chosen:
            return values
        self._describe(values)
        return self._round(values)

    def apply(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        source, operands = self._survey.counterpart(_operation(self._call, self.stage, name))
        is_chosen = source in self._chosen
        if is_chosen and self._recipe.style == "tf32":
            args = with_tf32_factors(name, args)
        places = {at for at, cast in operands.items() if cast in self._chosen}
        if places:
            args = self._round_operands(args, places, changes_first=name.endswith("_"))
        if is_chosen and self._recipe.has_fp8_products and name in LINEAR_PRODUCTS:
            args = with_fp8_factors(name, args)
        returned = func(*args, **kwargs)
        result = next(tensors_in([returned]), None)
        if is_chosen and result is not None and result.dtype is torch.float32:
            self._describe(result)
            if source in self._survey.narrow_results:
                self._round_result(source, result)
        return returned

    def _round_result(self, source: Source, result: Tensor) -> None:
        # Its values may be too large only here, where the code's clamps have FP32's bounds.
        if self._recipe.dtype is torch.float16 and source not in self._survey.not_finite:
            result.clamp_(-_FP16_MAX, _FP16_MAX)
        result.copy_(self._round(result))

    def _round_operands(self, args: Args, places: set[int], *, changes_first: bool) -> Args:
        count = 0

        def round_next(tensor: Tensor) -> Tensor:
            nonlocal count
            at, count = count, count + 1
            if at not in places:
                return tensor
            return tensor.copy_(self._round(tensor)) if changes_first and at == 0 else self._round(tensor)

        return tuple(map_tensors(round_next, args))

    def _round(self, values: Tensor) -> Tensor:
        if not values.is_floating_point() or values.numel() == 0:
            return values
        rounded = once_for_a_batch(lambda each: each.to(self._recipe.dtype).to(each.dtype), values)
        return torch.where(values < _MASK, values, rounded) if float(values.amin()) < _MASK else rounded

    def _describe(self, values: Tensor) -> None:
        if len(self._chosen) > 1 or values.numel() == 0:
            return
        amax = max(abs(float(end)) for end in torch.aminmax(values))
        if amax < -_MASK and (self.values is None or amax > self.values.amax):
            mean = float(values.mean())
            std = float(torch.linalg.vector_norm(values - mean, dim=-1).norm()) / math.sqrt(values.numel())
            self.values = Values(mean, min(std, amax), amax)
