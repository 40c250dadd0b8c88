"""The figures of the optimizers' step. They stay on the device until the step has been taken."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer

from . import shadow
from .dispatch import unobserved
from .names import Names
from .rates import Rates
from .results import Results, reason_for
from .sites import current_site
from .tensors import NARROW, UnreadableError, local, name_of

_Entry = dict[str, Any]

# A step by matrix is taken on whole copies, which need about 80 bytes for each value.
_LARGEST_MATRIX = 2**26


@dataclass(frozen=True, slots=True)
class _Batch:
    entries: list[_Entry]
    sampled: int
    sums: Tensor


class Updates:
    def __init__(self, names: Names, rates: Rates) -> None:
        self.optimizers: list[Optimizer] = []
        self._names = names
        self._rates = rates
        self._batches: list[_Batch] = []
        self._unjudged: dict[tuple[int, str], _Entry] = {}
        self._results = Results()

    def before(self, optimizer: Optimizer, *, within: Optimizer | None = None) -> None:
        """It never raises. An optimizer `within` another takes the step for it, on master weights say."""
        self.optimizers.append(optimizer)
        self._unjudged = {key: entry for key, entry in self._unjudged.items() if key[0] != id(within)}
        with unobserved():
            for index, group in enumerate(optimizer.param_groups):
                parameters = [parameter for parameter in group["params"] if _has_update(parameter)]
                try:
                    self._measure(optimizer, index, parameters)
                except Exception as error:
                    for dtype in dict.fromkeys(name_of(parameter.dtype) for parameter in parameters):
                        entry = {"optimizer": type(optimizer).__name__, "dtype": dtype, "reason": reason_for(error)}
                        self._unjudged[id(optimizer), dtype] = entry

    def after(self, optimizer: Optimizer) -> None:
        """Looks for the Inf and NaN that the real step wrote, whoever's optimizer it is."""
        site = current_site(past_housekeeping=True)
        with unobserved():
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    if parameter.dtype in NARROW and _has_update(parameter):
                        name = f"{self._names.of_parameter(parameter, '')}/{type(optimizer).__name__}.step"
                        self._results.add(name, "weights", parameter, site)

    def _measure(self, optimizer: Optimizer, index: int, parameters: list[Tensor]) -> None:
        if not parameters:
            return
        kind = shadow.kind_of(optimizer)
        whole = shadow.steps_by_matrix(kind)
        group = {**optimizer.param_groups[index], "lr": self._rates.heading(optimizer, index)}
        settings = {"rate": float(optimizer.param_groups[index]["lr"]), "judgedRate": group["lr"]}
        stacks: defaultdict[object, list[tuple[Tensor, shadow.Sample]]] = defaultdict(list)
        for parameter in parameters:
            assert parameter.grad is not None
            if whole and parameter.numel() > _LARGEST_MATRIX:
                raise UnreadableError(f"its step takes whole matrices, and one has over {_LARGEST_MATRIX:,} values")
            sample = shadow.sample_of(parameter, parameter.grad, optimizer.state.get(parameter, {}), whole=whole)
            stacks[id(parameter) if whole else sample.layout].append((parameter, sample))

        for stack in stacks.values():
            samples = [sample for _, sample in stack]
            # A GradScaler leaves the unscaling to a fused optimizer.
            sums, second = shadow.measure(kind, group, samples, getattr(optimizer, "grad_scale", None))
            entries = [
                {
                    "name": self._names.of_parameter(parameter, ""),
                    "optimizer": type(optimizer).__name__,
                    "dtype": name_of(parameter.dtype),
                    "stateDtype": second and name_of(sample.state.get(second, parameter).dtype),
                    "count": local(parameter).numel(),
                    **settings,
                    "eps": shadow.epsilon_of(group),
                }
                for parameter, sample in stack
            ]
            self._batches.append(_Batch(entries, samples[0].weights.numel(), sums))

    def fetch(self) -> dict[str, Any]:
        with unobserved():
            updates = [
                {**entry, **_figures(sums, entry["count"] / batch.sampled)}
                for batch in self._batches
                for entry, sums in zip(batch.entries, batch.sums.nan_to_num().tolist(), strict=True)
            ]
            fetched = self._results.fetch()
        non_finite = [result for result in fetched["results"] if result["nan"] + result["inf"] > 0]
        return {"updates": updates, "unjudged": list(self._unjudged.values()), **fetched, "results": non_finite}


def _has_update(parameter: Tensor) -> bool:
    return parameter.grad is not None and local(parameter).numel() > 0


def _figures(sums: list[float], factor: float) -> dict[str, Any]:
    largest = torch.finfo(torch.float32).max
    size, *by_type = (float(f"{min(value * factor, largest):.6g}") for value in sums)
    figures: dict[str, Any] = {"size": size}
    for index, dtype in enumerate(NARROW):
        lost, vanished, non_finite = by_type[3 * index : 3 * index + 3]
        figures[name_of(dtype)] = {"lost": lost, "vanished": vanished, "nonFinite": round(non_finite)}
    return figures
