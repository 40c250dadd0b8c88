"""Tries one call of a module or a function, outside any session."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from ..compiled import Eagerness
from ..wrappers import unwrapped
from ..writer import header_of
from .attempt import Attempt
from .call import Call
from .limits import Limits
from .measure import Measure
from .recipes import RECIPES
from .search import Findings

_eagerness = Eagerness(lambda _: None)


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
    own_measure = Measure(measure) if measure else None
    _eagerness.switch(True)
    try:
        attempt = Attempt(
            lambda: Call(bare, args, kwargs, measure=own_measure),
            [RECIPES[name] for name in settings["recipes"]],
            Limits.from_json(settings["limits"]),
            Findings(),
            trains=False,
        )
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
