"""What a fix keeps in FP32."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from ..tensors import NARROW
from .call import Argument, Call
from .layers import is_within


@dataclass(frozen=True, slots=True)
class Keep:
    """Modules are given by their patterns."""

    inputs: frozenset[tuple[str, str, int | None]] = frozenset()
    """The path of the module that the program calls, and its argument's name and position."""
    modules: frozenset[str] = frozenset()
    forwards: frozenset[str] = frozenset()
    """Modules whose own code and weights are wide."""
    callees: frozenset[tuple[str, str]] = frozenset()
    """Each of those with a layer that it calls, which stays narrow."""
    wide_results: frozenset[str] = frozenset()
    """The modules and forwards whose results are not narrowed again."""
    entries: frozenset[str] = frozenset()
    """The paths of the parts that the program calls directly, which must take the recipe upon themselves."""

    def __or__(self, other: "Keep") -> "Keep":
        return Keep(*(getattr(self, each.name) | getattr(other, each.name) for each in fields(self)))

    def __sub__(self, other: "Keep") -> "Keep":
        return Keep(*(getattr(self, each.name) - getattr(other, each.name) for each in fields(self)))


class Roles:
    """What each module does in a fix, as sets of paths."""

    def __init__(self, call: Call, keep: Keep) -> None:
        self._call = call
        layers = call.layers
        modules = self._paths_of(keep.modules)
        inside = {path for path in layers.modules if any(is_within(path, module) for module in modules)}
        kept = inside | self._paths_of(keep.forwards)
        held = self._weights_of(kept)

        self.tied = {path for path in layers.modules if path not in kept and held & self._weights_of([path])}
        """A weight has one type, so its other holders are wide too."""
        self.weights = held | self._weights_of(self.tied)
        """The ids of the wide ones."""
        self.holders = {path for path in kept | self.tied if layers.weights(path)}
        self.wide = {path for path in kept | self.tied if layers.parents.get(path) not in inside}
        """They take FP32 inputs, and run without autocast."""
        callees = self._paths_of(callee for caller, callee in keep.callees if caller in keep.forwards)
        self.narrow = callees - kept - self.tied
        """Wide code calls them, and widens their results."""
        self.narrowed = self.wide - callees - self._paths_of(keep.wide_results) - {"", call.path}
        """They are wide, and their results are narrowed again."""
        self.entries = {"", call.path, *keep.entries} - kept - self.tied

        names = {name for path, name, _ in keep.inputs if path == call.path}
        if call.weight_dtype not in NARROW:
            # The fix's own code must narrow what the program hands it. Only a cache was filled by the model.
            names |= {each.name for each in call.arguments if not _is_cache(each)}
        self.inputs = {key for key, name in call.inputs.items() if name in names or call.path in kept}
        """The ids of this call's inputs that reach the fix in FP32."""

    @property
    def weight_share(self) -> float:
        wide = sum(weight.numel() for key, weight in self._call.weights.items() if key in self.weights)
        return wide / max(self._call.weight_count, 1)

    def _paths_of(self, patterns: Iterable[str]) -> set[str]:
        return {path for pattern in patterns for path in self._call.layers.members[pattern]}

    def _weights_of(self, paths: Iterable[str]) -> set[int]:
        return {id(weight) for path in paths for weight in self._call.layers.weights(path).values()}


def _is_cache(argument: Argument) -> bool:
    return "cache" in argument.name or "Cache" in type(argument.value).__name__
