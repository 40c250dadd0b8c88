"""The line of the user's or the model's code that asked for an operation."""

import functools
import os
import sys
from types import FrameType

import torch

_TORCH = os.path.dirname(torch.__file__) + os.sep
_INNER = (_TORCH, os.path.dirname(__file__) + os.sep)
_UPDATING = tuple(os.path.join(_TORCH, *path.split("/")) for path in ("optim/", "amp/grad_", "nn/utils/clip_grad"))

UPDATE = "(update)"
"""The site of PyTorch's own scaling, clipping and averaging, which belong to the optimizer rather than the model."""


def current_site() -> str | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file = _shown(frame.f_code.co_filename)
        if file is UPDATE:
            return UPDATE
        if file is not None:
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return None


@functools.cache
def _shown(path: str) -> str | None:
    """A short path that says nothing of the machine, or None for a file to look past."""
    if path.startswith(_UPDATING):
        return UPDATE
    if path.startswith(_INNER):
        return None
    for packages in ("site-packages", "dist-packages"):
        if packages + os.sep in path:
            return path.rpartition(packages + os.sep)[2]
    here = os.getcwd() + os.sep
    return path.removeprefix(here) if path.startswith(here) else os.path.basename(path)
