"""Compiled code fuses its operations out of sight, so it has to run eagerly on the steps that are recorded."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .dispatch import untapped
from .patches import Function, Patch, after_import

_EVAL_FRAME = "torch._dynamo.eval_frame"


class Eagerness:
    def __init__(self, on_compiled_call: Callable[[], None]) -> None:
        self._on_compiled_call = on_compiled_call
        self._wanted = False
        self._stance: Any = None
        self._patches: list[Patch] = []
        after_import("torch._dynamo", self._attach)

    def switch(self, on: bool) -> None:
        self._wanted = on
        if not self._patches:
            return
        for patch in self._patches:
            patch.switch(on)
        if on and self._stance is None:
            self._stance = torch.compiler.set_stance("force_eager")
        elif not on and self._stance is not None:
            self._stance.__exit__(None, None, None)
            self._stance = None

    def _attach(self) -> None:
        self._patches = [
            Patch(sys.modules[_EVAL_FRAME], "_callback_from_stance", self._enter_compiled),
            Patch(sys.modules["torch._higher_order_ops.utils"], "_set_compilation_env", self._let_torch_compile),
        ]
        self.switch(self._wanted)

    @contextmanager
    def _let_torch_compile(self, original: Function) -> Iterator[None]:
        """`torch.cond` and `flex_attention` need the compiler even in eager code, to find what their functions use."""
        was_eager = self._wanted
        self.switch(False)
        try:
            with untapped(), original():
                yield
        finally:
            self.switch(was_eager)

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
