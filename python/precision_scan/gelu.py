"""Recognises GELU when it is written out, as in GPT-2 and T5: tanh(sqrt(2/pi) * (x + 0.044715 * x^3)).

The cube overflows FP16 from x = 41, and those models do go that high. It does no harm: the Inf keeps its sign all
the way to tanh, which gives the same +-1 as it would for the true value.
"""

import math
from typing import Any

from torch import Tensor

_OPERATIONS = (("pow", 3), ("mul", 0.044715), ("add", None), ("mul", math.sqrt(2 / math.pi)), ("tanh", None))


class Gelu:
    def __init__(self) -> None:
        self._names: list[str] = []
        self._last = 0

    def follow(self, operator: str, args: tuple[Any, ...], name: str, result: Tensor) -> list[str]:
        """Takes each forward operation in turn. At the tanh, gives the names of the results that led to it."""
        if self._names and not self._continues(operator, args):
            self._names = []
        if not self._names and not self._continues(operator, args):
            return []
        if operator == "tanh":
            names = self._names
            self._names = []
            return names
        self._names.append(name)
        self._last = result._cdata
        return []

    def _continues(self, operator: str, args: tuple[Any, ...]) -> bool:
        expected, constant = _OPERATIONS[len(self._names)]
        if operator != expected:
            return False
        if self._names and not any(isinstance(arg, Tensor) and arg._cdata == self._last for arg in args):
            return False
        return constant is None or (isinstance(args[1], int | float) and math.isclose(args[1], constant, rel_tol=1e-3))
