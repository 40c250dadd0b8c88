"""What FP16, BF16, TF32 and narrower formats do to your tensors, and to your model's output."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["InputError", "Result", "Run", "record", "scan", "trial"]

if TYPE_CHECKING:
    from .door.command import InputError
    from .door.functions import Run, record, scan, trial
    from .door.result import Result
else:
    # Lazily: every Python process under `precision-scan record` imports this file as it starts.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(".door.functions", __name__), name)

    def __dir__():
        return __all__
