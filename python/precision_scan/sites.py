"""The line of the user's or the model's code that asked for an operation."""

import functools
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType

import torch

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(__file__) + os.sep
_HOUSEKEEPERS = tuple(
    os.path.join(_TORCH, *path.split("/"))
    for path in ("optim/", "amp/grad_", "nn/utils/clip_grad", "distributed/fsdp/")
)
# Not its stage 3's linear layers, which are the model's own arithmetic.
_DEEPSPEED_HOUSEKEEPING = re.compile(
    r"deepspeed.(comm.|runtime.(engine|utils|base_optimizer|bf16_optimizer|fp16.|zero.(stage|partition|parameter)))"
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_PACKAGES = ("site-packages" + os.sep, "dist-packages" + os.sep)
_STAGE = os.path.join(_OURS, "replay", "stage.py")
_STARTERS = (_OURS + "calls.py", _OURS + "stepping.py")

FIX_FILE = "<precision-scan fix>"
HOUSEKEEPING = "(housekeeping)"
"""The site of a framework's own scaling, clipping, averaging and sharding, which are no part of the model."""


def current_site(*, past_housekeeping: bool = False) -> str | None:
    frame: FrameType | None = sys._getframe(1)
    # Whatever called a module or the backward pass only started it. Both calls go through our patches.
    is_direct = not past_housekeeping
    while frame is not None:
        path = frame.f_code.co_filename
        file = _shown_path(path)
        if file is None:
            is_direct = is_direct and path not in _STARTERS
        elif file is not HOUSEKEEPING:
            return f"{file}:{frame.f_lineno}"
        elif is_direct:
            return HOUSEKEEPING
        frame = frame.f_back
    return None


def replay_site() -> str | None:
    return site_in_replay(traceback.walk_stack(sys._getframe(1)))


def site_in_replay(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """Of the innermost frame outside PyTorch. A model made only of PyTorch's layers has none."""
    for frame, line in frames:
        path = frame.f_code.co_filename
        if path == _STAGE and frame.f_code.co_name == "run":
            break
        file = _shown_path(path)
        if file is not None and file is not HOUSEKEEPING and path != FIX_FILE:
            return f"{file}:{line}"
    return None


@functools.cache
def _shown_path(path: str) -> str | None:
    """A short path that says nothing of the machine, or None for a file to look past."""
    if path.startswith(_HOUSEKEEPERS) or _DEEPSPEED_HOUSEKEEPING.search(path):
        return HOUSEKEEPING
    if path.startswith((_TORCH, _OURS)):
        return None
    for packages in _PACKAGES:
        if packages in path:
            return path.rpartition(packages)[2]
    here = os.getcwd() + os.sep
    return path.removeprefix(here) if path.startswith(here) else os.path.basename(path)


@functools.cache
def is_library(path: str) -> bool:
    is_installed = any(packages in path for packages in _PACKAGES)
    return is_installed or path.startswith((_STANDARD_LIBRARY, "<frozen")) or _shown_path(path) is None
