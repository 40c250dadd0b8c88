"""Records a whole process, as PRECISION_SCAN_RECORD says. Nothing here imports PyTorch before the program does."""

import atexit
import json
import os
import sys
from pathlib import Path
from typing import Any

from .patches import after_import
from .schedule import Schedule


def wait_for_torch() -> None:
    settings = json.loads(os.environ["PRECISION_SCAN_RECORD"])
    # The program may change its directory, and then start others.
    settings["folder"] = os.path.abspath(settings["folder"])
    os.environ["PRECISION_SCAN_RECORD"] = json.dumps(settings)
    _mark(settings, "python")
    after_import("torch", lambda: _start(settings))


def _mark(settings: dict[str, Any], stage: str, text: str = "") -> None:
    """Tells the command line how far the program came, so that it can say why nothing was recorded."""
    scratch = settings.get("scratch")
    # A process on another machine, or one that outlives the command, has no such folder.
    if scratch is not None and os.access(scratch, os.W_OK):
        Path(scratch, stage).write_text(text, encoding="utf-8")


def _start(settings: dict[str, Any]) -> None:
    import torch

    _mark(settings, "torch", torch.__version__)
    if not hasattr(getattr(torch, "compiler", None), "set_stance"):
        print(f"precision-scan: recording needs PyTorch 2.6 or later, not {torch.__version__}.", file=sys.stderr)
        return

    from .session import Session
    from .writer import Writer

    steps = settings.get("steps")
    ranges = None if steps is None else tuple((first, last) for first, last in steps)
    writer = Writer(settings["folder"], replace=False, scratch=settings.get("scratch"))
    session = Session(Schedule(ranges, settings.get("every")), writer, stop=settings.get("stop", False))
    session.open(find_optimizers=False)

    def finish() -> None:
        session.close(failed=hasattr(sys, "last_value"))
        if session.steps_taken > 0:
            _mark(settings, "steps", str(session.steps_taken))

    atexit.register(finish)
