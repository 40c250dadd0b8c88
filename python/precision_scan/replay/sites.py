"""The user's line that a replay has reached."""

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType

from ..sites import HOUSEKEEPING, shown_path

FIX_FILE = "<precision-scan fix>"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_STAGE = os.path.join(os.path.dirname(__file__), "stage.py")


def current_site() -> str | None:
    return site_of(traceback.walk_stack(sys._getframe(1)))


def site_of(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """Of the innermost frame outside PyTorch. A model made only of PyTorch's layers has none."""
    for frame, line in frames:
        path = frame.f_code.co_filename
        if path == _STAGE and frame.f_code.co_name == "run":
            break
        file = shown_path(path)
        if file is not None and file is not HOUSEKEEPING and path != FIX_FILE:
            return f"{file}:{line}"
    return None


@functools.cache
def is_library(path: str) -> bool:
    is_installed = any(folder + os.sep in path for folder in ("site-packages", "dist-packages"))
    return is_installed or path.startswith((_STANDARD_LIBRARY, "<frozen")) or shown_path(path) is None
