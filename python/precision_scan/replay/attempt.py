"""Tries one call in each recipe, and gives the figures as the recording holds them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch

from .blame import Blamed
from .call import Call
from .cost import Cost
from .error import Measured
from .fix import Fix
from .fix_code import fix_code
from .limits import Limits
from .recipes import FP32, Recipe
from .replayer import Replayer
from .search import Findings, Found, Search
from .unread import UnreadError, as_unread

Json = dict[str, Any]

_SHOWN_SOURCES = 3
_LARGEST = 1e30
"""JSON has no infinity."""


@dataclass
class Progress:
    recipe: str | None = None
    stage: str = "reference"
    replays: int = 0


class Attempt:
    """Make it before the program's own call, and finish it after. Neither raises."""

    def __init__(
        self,
        make_call: Callable[[], Call],
        recipes: Sequence[Recipe],
        limits: Limits,
        findings: Findings,
        *,
        trains: bool,
        on_progress: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        self._limits = limits
        self._findings = findings
        self._trains = trains
        self._on_progress = on_progress
        self._progress = Progress()
        self._about: Json = {"device": "cpu", "weights": {"count": 0, "dtype": None}}
        self._unread: UnreadError | None = None
        try:
            self._figures = self._measure(make_call(), recipes)
        except Exception as error:
            self._give_up(error)
        # The program may need all of the memory.
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def finish(self, returned: object) -> Json:
        if self._unread is None:
            try:
                self._own.confirm(returned)
            except Exception as error:
                self._give_up(error)
        unread = self._unread
        return {
            "training": self._trains,
            **self._about,
            "unread": unread and {"code": unread.code, "detail": unread.detail, "site": unread.site},
            **self._figures,
            "replays": self._progress.replays,
        }

    def _give_up(self, error: Exception) -> None:
        unread = as_unread(error, "failed")
        # A new one, since a traceback would hold the replay's tensors while the program makes its call.
        self._unread = UnreadError(unread.code, unread.detail, unread.site)
        self._figures = {"floor": None, "outputs": [], "fp32": None, "recipes": []}

    def _count_replay(self) -> None:
        self._progress.replays += 1
        self._on_progress(self._progress)

    def _enter(self, stage: str) -> None:
        self._progress.stage = stage

    def _measure(self, call: Call, recipes: Sequence[Recipe]) -> Json:
        self._about = _about(call)
        replayer = Replayer(call, trains=self._trains, on_replay=self._count_replay)
        self._own = replayer.own
        outputs = [
            {"name": name, "kind": output.kind, "shape": list(output.shape), "allZero": output.is_all_zero}
            for name, output in replayer.reference.outputs.items()
        ]
        return {
            "floor": replayer.floor,
            "outputs": outputs,
            "fp32": _cost(replayer.cost(FP32)),
            "recipes": [self._try(replayer, recipe) for recipe in recipes],
        }

    def _try(self, replayer: Replayer, recipe: Recipe) -> Json:
        self._progress.recipe = recipe.id
        self._enter("replay")
        replayed = replayer.replay(recipe)
        measured = replayed.measured
        cost = None if measured.broke else replayer.cost(recipe)
        try:
            found = Search(replayer, recipe, measured, self._limits, self._findings, self._enter).run()
        except Exception:
            # Without the search, an avoidable error would pass.
            if self._limits.are_met_by(measured) and self._limits.in_doubt(measured):
                raise
            found = Found()
        whole_name = type(replayer.call.function).__name__
        return {
            "id": recipe.id,
            **_measured(measured),
            "gradientError": _finite(replayed.gradient_error),
            "cost": _cost(cost),
            "along": [{"name": path or whole_name, "error": _finite(error)} for path, error in replayed.along.items()],
            "blame": None if found.blame is None else list(map(_source, found.blame[:_SHOWN_SOURCES])),
            "fix": found.fix and self._fix(replayer.call, recipe, found.fix),
        }

    def _fix(self, call: Call, recipe: Recipe, fix: Fix) -> Json:
        return {
            **asdict(self._findings.described[recipe.id]),
            "weightShare": fix.weight_share,
            **_measured(fix.measured),
            "code": None if recipe.has_fp8_products else fix_code(call, recipe, fix.keep),
        }


def _cost(cost: Cost | None) -> Json | None:
    return None if cost is None else {"seconds": cost.seconds, "peakBytes": cost.peak_bytes}


def _about(call: Call) -> Json:
    dtype = call.weight_dtype and str(call.weight_dtype).removeprefix("torch.")
    return {"device": call.device.type, "weights": {"count": call.weight_count, "dtype": dtype}}


def _measured(measured: Measured) -> Json:
    broke = measured.broke
    how: Json | None = None
    if broke is not None and broke.cause == "raised":
        how = {"cause": broke.cause, "message": broke.message, "site": broke.site}
    elif broke is not None:
        how = {"cause": broke.cause, "output": broke.output}
    outputs = [
        {"name": name, "kind": each.kind, "error": min(_LARGEST, each.error)} for name, each in measured.outputs.items()
    ]
    return {"broke": how, "outputs": outputs}


def _source(blamed: Blamed) -> Json:
    source = blamed.source
    values = blamed.values and asdict(blamed.values)
    return {
        "kind": source.kind,
        "name": source.name,
        "site": source.site,
        "error": _finite(blamed.error),
        "values": values,
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
