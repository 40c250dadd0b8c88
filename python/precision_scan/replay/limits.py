"""The command's limits, as far as they steer the search for sources and for a fix."""

from dataclasses import dataclass
from typing import Any

from .error import Measured


@dataclass(frozen=True, slots=True)
class Avoidable:
    error: float
    weight_share: float
    gain: float


@dataclass(frozen=True, slots=True)
class Limits:
    error: float
    discrete: float
    blame: float
    avoidable: Avoidable | None

    @classmethod
    def from_json(cls, limits: dict[str, Any]) -> "Limits":
        given = limits["avoidable"]
        avoidable = given and Avoidable(given["error"], given["weightShare"], given["gain"])
        return cls(limits["error"], limits["discrete"], limits["blame"], avoidable)

    def are_met_by(self, measured: Measured) -> bool:
        return not measured.broke and not self._over_the_limit(measured)

    def in_doubt(self, measured: Measured) -> set[str]:
        """The outputs whose verdict a fix could change."""
        return self._over_the_limit(measured) | self._maybe_avoidable(measured)

    def is_useful(self, before: Measured, after: Measured, weight_share: float) -> bool:
        if not self.are_met_by(after):
            return False
        if not self.are_met_by(before):
            return True
        if self.avoidable is None or weight_share >= self.avoidable.weight_share:
            return False
        gain = self.avoidable.gain
        names = self._maybe_avoidable(before)
        return any(after.outputs[name].error * gain <= before.outputs[name].error for name in names)

    def _over_the_limit(self, measured: Measured) -> set[str]:
        outputs = measured.outputs.items()
        is_all_there_is = self.avoidable is None and all(each.is_discrete for _, each in outputs)
        discrete = self.error if is_all_there_is else self.discrete
        return {name for name, each in outputs if each.error > (discrete if each.is_discrete else self.error)}

    def _maybe_avoidable(self, measured: Measured) -> set[str]:
        if self.avoidable is None:
            return set()
        outputs = measured.outputs.items()
        return {name for name, each in outputs if each.kind != "logits" and each.error > self.avoidable.error}
