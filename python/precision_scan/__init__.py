"""What FP16, BF16, TF32 and narrower formats do to your tensors, and to your model's output."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["InputError", "Result", "Run", "record", "scan", "trial"]

if TYPE_CHECKING:
    from .door.errors import InputError
    from .door.recording import Run, record
    from .door.result import Result
    from .door.scanning import scan
    from .door.trying import trial
else:
    _HOMES = dict(
        InputError="errors", Result="result", Run="recording", record="recording", scan="scanning", trial="trying"
    )

    # Lazily: every Python process under `precision-scan record` imports this file as it starts.
    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".door.{_HOMES[name]}", __name__), name)

    def __dir__():
        return __all__
