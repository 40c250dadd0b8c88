"""Finds the few sources of a recipe's error, by halving the set of those that are rounded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .sources import Source, Values

_LEADING_SHARE = 0.4
"""Errors add as squares. With no source above this share of the whole there are at least seven, and it is spread."""
_LUCK = 3
"""Parts that fall short of the whole by more than this factor do not explain it."""
_NEARLY_ALL = 0.97
_LITTLE = 0.3


@dataclass(frozen=True, slots=True)
class Blamed:
    source: Source
    error: float
    """Infinite if it breaks the call."""
    values: Values | None


@dataclass(frozen=True, slots=True)
class Depth:
    most_sources: int
    least_share: float
    """Of the whole error, for a source after the first."""


TO_SHOW = Depth(3, 0.35)
TO_FIX = Depth(6, 0.15)
"""Whatever is in the way of cutting the error fivefold."""


@dataclass(frozen=True, slots=True)
class _Part:
    sources: list[Source]
    error: float
    is_measured: bool = False
    values: Values | None = None


class Blame:
    def __init__(self, error_of: Callable[[Sequence[Source]], tuple[float, Values | None]], replays: int) -> None:
        """`error_of` replays the call with only the given sources rounded."""
        self._error_of = error_of
        self._replays_left = replays

    def find(self, sources: list[Source], total: float, depth: Depth, suspects: Sequence[Source] = ()) -> list[Blamed]:
        """The largest first. `suspects` were to blame in another recipe, and often spare the search."""
        parts = [self._measure([suspect]) for suspect in suspects if suspect in sources]
        rest = [source for source in sources if source not in suspects]
        if rest:
            parts.append(self._measure(rest) if parts else _Part(rest, total))
        found: list[Blamed] = []
        while parts and len(found) < depth.most_sources:
            whole = _whole(total, [*(each.error for each in parts), *(each.error for each in found)])
            if found:
                # Code that clamps its overflows has a finite error, where an FP32 replay rounds to infinity.
                whole = max(whole, found[0].error)
            part = max(parts, key=lambda each: each.error)
            parts.remove(part)
            if part.error == 0 or part.error < whole * (depth.least_share if found else _LEADING_SHARE):
                break
            if len(part.sources) > 1:
                parts += self._split(part)
            elif part.is_measured:
                found.append(Blamed(part.sources[0], part.error, part.values))
            else:
                parts.append(self._measure(part.sources))
        return sorted(found, key=lambda blamed: -blamed.error)

    def _measure(self, sources: list[Source]) -> _Part:
        if self._replays_left == 0:
            return _Part(sources, 0.0, is_measured=True)
        self._replays_left -= 1
        error, values = self._error_of(sources)
        return _Part(sources, error, True, values)

    def _split(self, part: _Part) -> list[_Part]:
        """Where one half has nearly all of the error, or little of it, the other's follows with no replay."""
        middle = len(part.sources) // 2
        first, second = self._measure(part.sources[:middle]), part.sources[middle:]
        if first.error < part.error * _LITTLE:
            return [first, _Part(second, math.sqrt(part.error**2 - first.error**2))]
        if part.is_measured and part.error * _NEARLY_ALL <= first.error <= part.error / _NEARLY_ALL < math.inf:
            return [first, _Part(second, math.sqrt(max(part.error**2 - first.error**2, 0.0)))]
        return [first, self._measure(second)]


def _whole(total: float, errors: list[float]) -> float:
    """The parts are judged against each other: with one token's logits, say, all may round luckily in FP32."""
    return min(total, max(math.hypot(*errors), total / _LUCK))
