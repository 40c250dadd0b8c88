"""Tries one call in each recipe, and gives the figures as the recording holds them."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

import torch

from ..tensors import name_of
from .blame import Blamed
from .call import Call
from .error import Json
from .fix_code import fix_code
from .limits import Limits
from .recipes import FP32, RECIPES, Recipe
from .replayer import Fix, Replayer
from .search import Findings, Search
from .unread import as_unread

_SHOWN_SOURCES = 3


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
        settings: Json,
        findings: Findings,
        *,
        trains: bool,
        on_progress: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        """`settings` are the command's `recipes` and `limits`."""
        self._recipes = [RECIPES[name] for name in settings["recipes"]]
        self._limits = Limits.from_json(settings["limits"])
        self._findings = findings
        self._trains = trains
        self._on_progress = on_progress
        self._progress = Progress()
        self._about: Json = {"device": "cpu", "weights": {"count": 0, "dtype": None}}
        try:
            self._figures = self._measure(make_call())
        except Exception as error:
            self._figures = _unread(error)
        # The program may need all of the memory.
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def finish(self, returned: object) -> Json:
        if self._figures["unread"] is None:
            try:
                self._own.confirm(returned)
            except Exception as error:
                self._figures = _unread(error)
        return {"training": self._trains, **self._about, **self._figures, "replays": self._progress.replays}

    def _count_replay(self) -> None:
        self._progress.replays += 1
        self._on_progress(self._progress)

    def _enter(self, stage: str) -> None:
        self._progress.stage = stage

    def _measure(self, call: Call) -> Json:
        weights = {"count": call.weight_count, "dtype": call.weight_dtype and name_of(call.weight_dtype)}
        self._about = {"device": call.device.type, "weights": weights}
        replayer = Replayer(call, trains=self._trains, on_replay=self._count_replay)
        self._own = replayer.own
        outputs = [
            {"name": name, "kind": output.kind, "shape": list(output.shape), "allZero": output.is_all_zero}
            for name, output in replayer.reference.outputs.items()
        ]
        return {
            "unread": None,
            "floor": replayer.floor,
            "largest": replayer.largest,
            "outputs": outputs,
            "fp32": replayer.cost(FP32),
            "recipes": [self._try(replayer, recipe) for recipe in self._recipes],
        }

    def _try(self, replayer: Replayer, recipe: Recipe) -> Json:
        self._progress.recipe = recipe.id
        self._enter("replay")
        replayed = replayer.replay(recipe)
        measured = replayed.measured
        cost = None if measured.broke else replayer.cost(recipe)
        try:
            blame, fix = Search(replayer, recipe, measured, self._limits, self._findings, self._enter).run()
        except Exception:
            # Without the search, an avoidable error would pass.
            if self._limits.are_met_by(measured) and self._limits.in_doubt(measured):
                raise
            blame, fix = None, None
        whole_name = type(replayer.call.function).__name__
        return {
            "id": recipe.id,
            **measured.as_json(),
            "gradientError": _finite(replayed.gradient_error),
            "cost": cost,
            "along": [{"name": path or whole_name, "error": _finite(error)} for path, error in replayed.along.items()],
            "blame": None if blame is None else list(map(_source, blame[:_SHOWN_SOURCES])),
            "fix": fix and self._fix(replayer.call, recipe, fix),
            "limitGiven": self._limits.avoidable is None,
        }

    def _fix(self, call: Call, recipe: Recipe, fix: Fix) -> Json:
        return {
            **self._findings.described[recipe.id],
            "weightShare": fix.weight_share,
            **fix.measured.as_json(),
            "code": None if recipe.has_fp8_products else fix_code(call, recipe, fix.keep),
        }


def _unread(error: Exception) -> Json:
    """The error itself is not kept: its traceback would hold the replay's tensors while the program makes its call."""
    return {"unread": as_unread(error).json, "floor": None, "outputs": [], "fp32": None, "recipes": []}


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
