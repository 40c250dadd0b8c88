"""Decides when a recipe's error is worth a search for its sources and a fix, and remembers what earlier calls found."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from torch import nn

from .blame import TO_FIX, TO_SHOW, Blame, Blamed, Depth
from .error import Broke, Measured
from .fix import FixSearch
from .gradients import GRADIENTS
from .keep import Keep, Roles
from .limits import Limits
from .recipes import Recipe
from .replayer import Fix, Replayer
from .sources import Source, Survey, Values

_MOST_BLAME_REPLAYS = 40
_CLAMPED_INFINITY = 1e20
"""No error is as large, unless the code has clamped an overflow to FP32's largest value."""
_CLAMPED_GAIN = 3
"""The fix for such an overflow must cut the error by this factor."""
_MARGIN = 1.5
"""An FP32 replay rounds other values than the recipe does, so its error may be off by this factor."""
_GROWTH = 2
"""A module is searched again when its error has grown by this factor."""


@dataclass
class Findings:
    """For one model, over all its calls."""

    entries: set[str] = field(default_factory=set)
    kept: dict[str, Keep] = field(default_factory=dict)
    """By recipe."""
    described: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By recipe: the modules, inputs and lines of its fix, as a user would make it by hand."""
    searched: dict[tuple[str, str], tuple[float, bool]] = field(default_factory=dict)
    """By module and recipe: the error at the last search, and whether that was within the limits."""
    suspects: dict[tuple[str, str], list[Source]] = field(default_factory=dict)
    """By module and style of recipe."""


class Search:
    def __init__(
        self,
        replayer: Replayer,
        recipe: Recipe,
        measured: Measured,
        limits: Limits,
        findings: Findings,
        on_stage: Callable[[str], None],
    ) -> None:
        self._replayer = replayer
        self._call = replayer.call
        self._recipe = recipe
        self._measured = measured
        self._limits = limits
        self._findings = findings
        self._on_stage = on_stage
        self._in_doubt = limits.in_doubt(measured)
        names = sorted(self._in_doubt or (name for name, each in measured.outputs.items() if each.error > limits.blame))
        # It follows floats where it can, since any change at all may flip a near tie.
        floats = [name for name in names if not measured.outputs[name].is_discrete]
        self._outputs = replayer.steady_outputs() if measured.broke else floats or names
        self._blame = Blame(self._error_of, _MOST_BLAME_REPLAYS)

    @functools.cached_property
    def _survey(self) -> Survey:
        return self._replayer.survey(self._recipe)

    def run(self) -> tuple[list[Blamed] | None, Fix | None]:
        """The blame is None if none was sought."""
        self._findings.entries.add(self._call.path)
        entries = Keep(entries=frozenset(self._findings.entries))
        known = self._replay_known_fix(entries)
        if not self._is_due(known):
            return None, known
        self._on_stage("blame")
        is_module = isinstance(self._call.function, nn.Module)
        needs_fix = is_module and self._could_be_fixed()
        blamed = self._find_blame(TO_FIX if needs_fix else TO_SHOW)
        limits = self._limits
        if is_module and limits.are_met_by(self._measured) and any(each.error == math.inf for each in blamed):
            # The code clamps an overflow. What that costs depends on the input, so it is worth a fix at any error.
            limits = replace(limits, error=self._measured.worst(self._outputs) / _CLAMPED_GAIN)
            needs_fix = True
        is_fixed = known is not None and limits.is_useful(self._measured, known.measured, known.weight_share)
        if is_fixed or not needs_fix:
            return blamed, known
        self._on_stage("fix")
        search = FixSearch(self._replayer, self._survey, limits, self._measured, self._outputs)
        fix = search.find(entries if known is None else known.keep, blamed, self._blame)
        if fix is None:
            return blamed, known
        self._findings.kept[self._recipe.id] = fix.keep
        self._describe(fix.keep, Keep() if known is None else known.keep, blamed)
        return blamed, fix

    def _could_be_fixed(self) -> bool:
        """An error is not avoidable if too much of it comes from layers that are too heavy to keep wide."""
        avoidable = self._limits.avoidable
        if not self._limits.are_met_by(self._measured):
            return True
        if avoidable is None or not self._in_doubt:
            return False
        sources = self._survey.sources()
        patterns = {source.pattern for source in sources}
        shares = {each: Roles(self._call, Keep(forwards=frozenset([each]))).weight_share for each in patterns}
        heavy = [each for each in sources if each.kind != "input" and shares[each.pattern] >= avoidable.weight_share]
        left, _ = self._replayer.replay_rounding(self._survey, heavy)
        gain = avoidable.gain / _MARGIN
        return any(left.worst([name]) * gain <= self._measured.worst([name]) for name in self._in_doubt)

    def _replay_known_fix(self, entries: Keep) -> Fix | None:
        keep = self._findings.kept.get(self._recipe.id)
        if keep is None:
            return None
        self._on_stage("fix")
        return self._replayer.replay_fixed(self._recipe, keep | entries)

    def _is_due(self, known: Fix | None) -> bool:
        if not self._outputs:
            return False
        error = self._measured.worst(self._outputs)
        is_within = self._limits.are_met_by(self._measured)
        key = (self._call.path, self._recipe.id)
        if key in self._findings.searched:
            earlier, was_within = self._findings.searched[key]
            if known is not None and self._limits.are_met_by(known.measured):
                return False
            is_worse = error > earlier * _GROWTH or (was_within and not is_within)
            if not is_worse:
                return False
        self._findings.searched[key] = (error, is_within)
        return True

    def _find_blame(self, depth: Depth) -> list[Blamed]:
        broke = self._measured.broke
        if broke is not None and broke.cause == "raised":
            return self._blame_for_raising(broke)
        key = (self._call.path, self._recipe.style)
        suspects = self._findings.suspects.get(key) or next(reversed(self._findings.suspects.values()), [])
        blamed = self._blame.find(self._survey.sources(), self._measured.worst(self._outputs), depth, suspects[:2])
        if blamed:
            self._findings.suspects[key] = [each.source for each in blamed]
        return blamed

    def _blame_for_raising(self, broke: Broke) -> list[Blamed]:
        """Code may raise over a NaN that arose long before. Otherwise the type itself is what it refuses."""
        blamed = self._blame.find(self._survey.sources(), math.inf, TO_FIX)
        pattern = self._call.layers.patterns.get(broke.path or self._call.path, "")
        return blamed or [
            Blamed(Source("operation", pattern, self._survey.failed or "forward", broke.site), math.inf, None)
        ]

    def _error_of(self, sources: Sequence[Source]) -> tuple[float, Values | None]:
        with_gradients = self._measured.broke is not None and self._measured.broke.output == GRADIENTS
        measured, values = self._replayer.replay_rounding(self._survey, sources, with_gradients=with_gradients)
        error = measured.worst(self._outputs)
        return math.inf if error > _CLAMPED_INFINITY else error, values

    def _describe(self, keep: Keep, known: Keep, blamed: list[Blamed]) -> None:
        """Adds what is new to the description of the fix. A forward's lines are those to blame, or all that round."""
        patterns = self._call.layers.patterns
        modules = set(keep.modules)
        lines = []
        for pattern in sorted(keep.forwards - known.forwards):
            sites = _sites(pattern, (each.source for each in blamed)) or _sites(pattern, self._survey.operations)
            lines += sites
            # PyTorch's own layers may have no line of the user's.
            if not sites:
                modules.add(pattern)
        inputs = {name for _, name, _ in keep.inputs}
        if patterns[self._call.path] in keep.forwards | keep.modules:
            inputs |= self._survey.direct_inputs

        parts = {
            "modules": [pattern for pattern in patterns.values() if pattern in modules],
            "inputs": [each.name for each in self._call.arguments if each.name in inputs],
            "lines": lines,
        }
        described = self._findings.described.setdefault(self._recipe.id, {})
        for kind, names in parts.items():
            described[kind] = list(dict.fromkeys([*described.get(kind, ()), *names]))


def _sites(pattern: str, sources: Iterable[Source]) -> list[str]:
    return [source.site for source in sources if source.pattern == pattern and source.site is not None]
