"""Looks for the least that must stay in FP32, starting from what is to blame."""

from collections.abc import Iterator
from dataclasses import replace

from .blame import TO_FIX, Blame, Blamed
from .error import Measured
from .keep import Keep, Roles
from .layers import is_within
from .limits import Limits
from .replayer import Fix, Replayer
from .sources import Source, Survey, stored_sources

_MOST_REPLAYS = 18
_MOST_ROUNDS = 3
_MOST_WEIGHTS = 0.6
"""A fix that keeps more than this share wide is hardly the recipe any longer."""
_ABOUT_EQUAL = 1.25
_WORTH_MORE = 3
"""Of two fixes that would do, the larger must cut the error by this factor."""
_SMALL_MODEL = 1 << 20
"""With fewer weights than this, the share that stays wide costs little."""
_MOST_OF_A_SMALL_MODEL = 0.9


class FixSearch:
    def __init__(
        self, replayer: Replayer, survey: Survey, limits: Limits, before: Measured, outputs: list[str]
    ) -> None:
        """`outputs` are those whose error it follows."""
        self._replayer = replayer
        self._call = replayer.call
        self._layers = replayer.call.layers
        self._survey = survey
        self._limits = limits
        self._before = before
        self._outputs = outputs
        self._tried: dict[Keep, Fix] = {}

    def find(self, known: Keep, blamed: list[Blamed], blame: Blame) -> Fix | None:
        """`known` is what earlier calls needed."""
        sources = self._follow_blame(known, [each.source for each in blamed], blame)
        if not any(map(self._is_useful, self._tried.values())):
            for keep in self._last_resorts(sources):
                self._try(known | keep)
        useful = [fix for fix in self._tried.values() if self._is_useful(fix)]
        least = min(map(self._error, useful), default=0.0)
        good = [fix for fix in useful if self._error(fix) <= least * _WORTH_MORE]
        return self._pruned(min(good, key=self._size), known) if good else None

    def _follow_blame(self, known: Keep, sources: list[Source], blame: Blame) -> list[Source]:
        """Tries to keep the sources wide, and then also those that they had hidden. Gives them all."""
        for _ in range(_MOST_ROUNDS):
            for keep in self._candidates(sources):
                fix = self._try(known | keep)
                if fix is not None and self._is_ample(fix):
                    return sources
            best = min(self._tried.values(), key=self._error, default=None)
            if best is None or (best.measured.broke and not self._before.broke):
                break
            left = [source for source in self._survey.sources() if not _covers(best.keep, source)]
            more = [each.source for each in blame.find(left, self._error(best), TO_FIX) if each.source not in sources]
            if not more:
                break
            sources = sources + more
        return sources

    def _error(self, fix: Fix) -> float:
        return fix.measured.worst(self._outputs)

    def _size(self, fix: Fix) -> tuple[float, int, float]:
        keep = fix.keep
        return fix.weight_share, len(keep.inputs) + len(keep.modules) + len(keep.forwards), self._error(fix)

    def _is_useful(self, fix: Fix) -> bool:
        return self._limits.is_useful(self._before, fix.measured, fix.weight_share)

    def _is_ample(self, fix: Fix) -> bool:
        """Nothing larger is worth a try."""
        return self._is_useful(fix) and not self._limits.in_doubt(fix.measured)

    def _try(self, keep: Keep) -> Fix | None:
        if keep in self._tried:
            return self._tried[keep]
        share = Roles(self._call, keep).weight_share
        if len(self._tried) >= _MOST_REPLAYS or share >= self._most_weights() or keep == Keep(entries=keep.entries):
            return None
        self._tried[keep] = self._replayer.replay_fixed(self._survey.recipe, keep)
        return self._tried[keep]

    def _most_weights(self) -> float:
        if self._limits.are_met_by(self._before) and self._limits.avoidable is not None:
            return self._limits.avoidable.weight_share
        return _MOST_WEIGHTS if self._call.weight_count >= _SMALL_MODEL else _MOST_OF_A_SMALL_MODEL

    def _candidates(self, sources: list[Source]) -> Iterator[Keep]:
        """The smallest first."""
        if not sources:
            return
        inputs, patterns = self._holders(sources)
        if not patterns:
            yield inputs
            patterns = {self._layers.patterns[self._call.path]}
        # A wide result makes what follows it wide too, so the code around a layer may need nothing.
        layers = {pattern for pattern in patterns if pattern not in self._survey.callees}
        callers = self._callers(patterns)
        for kept in (layers, patterns, patterns | callers):
            if kept:
                yield inputs | self._keep(kept)
                yield inputs | _with_wide_results(self._keep(kept))
        yield inputs | Keep(modules=frozenset(patterns | callers))

    def _last_resorts(self, sources: list[Source]) -> Iterator[Keep]:
        """The usual suspects: the last layer, the norms, and the outermost code."""
        layers = self._layers
        inputs, patterns = self._holders(sources)
        norms = set()
        for path in layers.within(self._call.path):
            weights = layers.weights(path).values()
            if weights and all(weight.dim() < 2 for weight in weights) and not layers.modules[path]._modules:
                norms.add(layers.patterns[path])
        ran = [source.pattern for source in self._survey.operations]
        last = [pattern for pattern in ran if layers.weights(layers.members[pattern][0])][-1:]
        yield inputs | _with_wide_results(self._keep({*patterns, *last}))
        yield inputs | self._keep(patterns | norms)
        yield inputs | _with_wide_results(self._keep(patterns)) | self._keep(norms)
        yield _with_wide_results(self._keep(patterns | {layers.patterns[self._call.path]})) | self._keep(norms)

    def _holders(self, sources: list[Source]) -> tuple[Keep, set[str]]:
        """The inputs among the sources, and the modules of the rest."""
        inputs = self._keep_inputs({source.part for source in sources if source.kind == "input"})
        operations = self._affordable(set(), [source.pattern for source in sources if source.kind == "operation"])
        # A tied weight goes by the name of its first holder, but may be to blame in another.
        held = Roles(self._call, self._keep(operations)).weights
        unheld = {source for key, source in stored_sources(self._call).items() if key not in held}
        weights = [source.pattern for source in sources if source.kind == "weight" and source in unheld]
        patterns = self._affordable(operations, weights)
        alike = {other for pattern in patterns for other in self._layers.alike(pattern)}
        return inputs, self._affordable(patterns, sorted(alike))

    def _affordable(self, patterns: set[str], more: list[str]) -> set[str]:
        """Adds each that leaves the fix light enough: it may do without the others."""
        for pattern in more:
            if Roles(self._call, self._keep(patterns | {pattern})).weight_share < self._most_weights():
                patterns = patterns | {pattern}
        return patterns

    def _keep_inputs(self, names: set[str]) -> Keep:
        kept = [(self._call.path, each.name, each.position) for each in self._call.arguments if each.name in names]
        return Keep(inputs=frozenset(kept))

    def _keep(self, patterns: set[str]) -> Keep:
        """Of a module that calls others, only its own code. The outermost has a line to name, even if it calls none."""
        outermost = self._layers.patterns[self._call.path]
        has_lines = any(source.site for source in self._survey.operations if source.pattern == outermost)
        patterns = patterns.union(*(self._survey.lenders[pattern] for pattern in patterns))
        forwards = patterns & {*self._survey.callees, *([outermost] if has_lines else [])}
        pairs = {(pattern, callee) for pattern in forwards for callee in self._callees(pattern)}
        return Keep(modules=frozenset(patterns - forwards), forwards=frozenset(forwards), callees=frozenset(pairs))

    def _callees(self, pattern: str) -> set[str]:
        """Those with weights, also where this call has not reached them. The others compute in what they are given."""
        layers = self._layers
        called = self._survey.callees.get(pattern)
        callees = called | layers.below(pattern) if called else set()
        return {each for each in callees if any(map(layers.weights, layers.within(layers.members[each][0])))}

    def _callers(self, patterns: set[str]) -> set[str]:
        return {caller for caller, callees in self._survey.callees.items() if callees & patterns}

    def _pruned(self, fix: Fix, known: Keep) -> Fix:
        """Leaves out each part without which the error is about the same."""
        allowed = self._error(fix) * _ABOUT_EQUAL
        added = fix.keep - known
        parts = [Keep(modules=frozenset([each]), forwards=frozenset([each])) for each in added.modules | added.forwards]
        parts += [Keep(inputs=frozenset([each])) for each in added.inputs]
        for part in sorted(parts, key=str) if len(parts) > 1 else []:
            smaller = self._try(fix.keep - part)
            if smaller is not None and self._is_useful(smaller) and self._error(smaller) <= allowed:
                fix = smaller
        return fix


def _covers(keep: Keep, source: Source) -> bool:
    if source.kind == "input":
        is_kept = any(name == source.part for _, name, _ in keep.inputs)
        return is_kept or source.pattern in keep.forwards | keep.modules
    return source.pattern in keep.forwards or any(is_within(source.pattern, module) for module in keep.modules)


def _with_wide_results(keep: Keep) -> Keep:
    return replace(keep, wide_results=keep.modules | keep.forwards)
