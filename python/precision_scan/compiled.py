"""Compiled code fuses its operations out of sight, so it has to run eagerly on the steps that are recorded."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from .patches import Function, Patch, after_import

_EVAL_FRAME = "torch._dynamo.eval_frame"


class Eagerness:
    def __init__(self, on_compiled_call: Callable[[], None]) -> None:
        self._on_compiled_call = on_compiled_call
        self._wanted = False
        self._stance: Any = None
        self._watch: Patch | None = None
        after_import("torch._dynamo", self._attach)

    def switch(self, on: bool) -> None:
        self._wanted = on
        if self._watch is None:
            return
        self._watch.switch(on)
        if on and self._stance is None:
            self._stance = torch.compiler.set_stance("force_eager")
        elif not on and self._stance is not None:
            self._stance.__exit__(None, None, None)
            self._stance = None

    def _attach(self) -> None:
        self._watch = Patch(sys.modules[_EVAL_FRAME], "_callback_from_stance", self._enter_compiled)
        self.switch(self._wanted)

    def _enter_compiled(self, original: Function, compiler: object) -> Any:
        # `torch.compiler.disable` comes this way too, with no compiler.
        if compiler:
            self._on_compiled_call()
        return original(compiler)


def is_inside_compiled_function() -> bool:
    """Whether the caller would be part of a compiled graph, if compiled code were not running eagerly."""
    return any(
        frame.f_globals.get("__name__") == _EVAL_FRAME and frame.f_code.co_name in ("compile_wrapper", "_fn")
        for frame, _ in traceback.walk_stack(None)
    )
