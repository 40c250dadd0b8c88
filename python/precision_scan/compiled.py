"""Compiled code fuses its operations out of sight, so it has to run eagerly on the steps that are recorded."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .dispatch import untapped
from .patches import Function, Patch, after_import
from .replay.modes import outside_replay_modes

_EVAL_FRAME = "torch._dynamo.eval_frame"
_OWN_COMPILERS = ("torch._higher_order_ops.", "torch.nn.attention.flex_attention")
_SET_UP = "_set_compilation_env"


class Eagerness:
    def __init__(self, on_compiled_call: Callable[[bool], None] = lambda _: None) -> None:
        """`on_compiled_call` is told whether the code runs eagerly."""
        self._on_compiled_call = on_compiled_call
        self._wanted = False
        self._listens = False
        self._stance: Any = None
        self._compiled_calls: Patch | None = None
        self._own_compiling: dict[str, Patch] = {}
        after_import("torch._dynamo", self._attach)

    def switch(self, on: bool, *, listens: bool = False) -> None:
        """While it `listens`, compiled calls are reported though they stay compiled."""
        self._wanted = on
        self._listens = listens
        if self._compiled_calls is None:
            return
        self._compiled_calls.switch(on or listens)
        if on and self._stance is None:
            self._stance = torch.compiler.set_stance("force_eager")
            self._find_own_compiling()
        elif not on and self._stance is not None:
            self._stance.__exit__(None, None, None)
            self._stance = None
        for patch in self._own_compiling.values():
            patch.switch(on)

    def _find_own_compiling(self) -> None:
        """In PyTorch 2.6, each operator's module has imported the function by name."""
        for name, module in list(sys.modules.items()):
            if name.startswith(_OWN_COMPILERS) and name not in self._own_compiling and _SET_UP in vars(module):
                self._own_compiling[name] = Patch(module, _SET_UP, self._let_torch_compile)

    def _attach(self) -> None:
        self._compiled_calls = Patch(sys.modules[_EVAL_FRAME], "_callback_from_stance", self._enter_compiled)
        self.switch(self._wanted, listens=self._listens)

    @contextmanager
    def _let_torch_compile(self, original: Function) -> Iterator[None]:
        """`torch.cond` and `flex_attention` need the compiler even in eager code, to find what their functions use."""
        was_eager = self._wanted
        self.switch(False)
        try:
            with untapped(), outside_replay_modes(), original():
                yield
        finally:
            self.switch(was_eager)

    def _enter_compiled(self, original: Function, compiler: object) -> Any:
        # `torch.compiler.disable` comes this way too, with no compiler.
        if compiler:
            self._on_compiled_call(self._wanted)
        return original(compiler)


def is_inside_compiled_function() -> bool:
    """Whether the caller would be part of a compiled graph, if compiled code were not running eagerly."""
    return any(
        frame.f_globals.get("__name__") == _EVAL_FRAME and frame.f_code.co_name in ("compile_wrapper", "_fn")
        for frame, _ in traceback.walk_stack(None)
    )
