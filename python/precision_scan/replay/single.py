"""Tries one call of a module or a function, outside any session."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..compiled import Eagerness
from ..wrappers import unwrapped
from ..writer import header_of
from .attempt import Attempt
from .call import Call
from .outputs import widened
from .search import Findings

_eagerness = Eagerness()


class _Measure:
    """A user's own measure of error, in place of the output error."""

    def __init__(self, measure: Callable[[Any, Any], Any]) -> None:
        self._measure = measure
        self.raised: Exception | None = None
        """A replay goes on whatever fails in it, but a fault in the measure is for its author to see."""

    def __call__(self, found: object, reference: object) -> float:
        # A replay's dtypes apply to every module that its thread calls, and a measure may be a network itself.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(self._error_of, widened(found), widened(reference)).result()
            except Exception as error:
                self.raised = error
                raise

    def _error_of(self, found: object, reference: object) -> float:
        with torch.no_grad():
            # A difference of two scores may have either sign.
            return abs(float(self._measure(found, reference)))


def record_one_call(
    path: Path,
    settings: dict[str, Any],
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    measure: Callable[[Any, Any], object] | None,
) -> None:
    """Writes a recording that has nothing but the call's replays. What the call or `measure` raises is raised."""
    bare = unwrapped(function) if isinstance(function, nn.Module) else function
    own_measure = _Measure(measure) if measure else None
    _eagerness.switch(True)
    try:
        attempt = Attempt(lambda: Call(bare, args, kwargs, measure=own_measure), settings, Findings(), trains=False)
        if own_measure and own_measure.raised:
            raise own_measure.raised
        figures = attempt.finish(function(*args, **kwargs))
    finally:
        _eagerness.switch(False)
    name = getattr(bare, "__name__", type(bare).__name__)
    lines = [
        header_of("one call", rank=0, world_size=1),
        {"kind": "replay", "step": 1, "module": name, "model": name, "program": "plain", **figures},
        {"kind": "end", "steps": 1, "failure": None},
    ]
    path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines), encoding="utf-8")
