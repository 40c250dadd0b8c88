"""Records a whole process, as PRECISION_SCAN_RECORD says. Nothing here imports PyTorch before the program does."""

import atexit
import contextlib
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
    # A process on another machine, or one that outlives the command, has no such folder.
    if "scratch" in settings:
        with contextlib.suppress(OSError):
            Path(settings["scratch"], stage).write_text(text, encoding="utf-8")


def _start(settings: dict[str, Any]) -> None:
    import torch

    _mark(settings, "torch", torch.__version__)
    if not hasattr(getattr(torch, "compiler", None), "set_stance"):
        print(f"precision-scan: recording needs PyTorch 2.6 or later, not {torch.__version__}.", file=sys.stderr)
        return

    from .backups import Backups

    if "plan" in settings:
        from .planning.keeper import Keeper

        backups = Backups(Path(settings["backups"]), are_read=True)
        Keeper(settings["plan"]["address"], Path(settings["scratch"]), backups).open()
        return

    from .session import Session
    from .writer import Command, Writer

    steps = settings.get("steps")
    ranges = None if steps is None else tuple((first, last) for first, last in steps)
    command = Command(settings["run"], Path(settings["scratch"])) if "scratch" in settings else None
    writer = Writer(settings["folder"], replace=command is not None, command=command)
    trial = None
    if "trial" in settings:
        from .replay.trial import Trial
        from .replay.unrounded import keeping_originals

        keeping_originals().switch(True)
        trial = Trial(settings["trial"], writer.add, None if command is None else command.scratch)
    session = Session(
        Schedule(ranges, settings.get("every")),
        writer,
        stop=settings.get("stop", False),
        stop_training=trial is not None and settings["trial"]["stopTraining"],
        listener=trial,
        backups=Backups(Path(settings["backups"])) if "backups" in settings else None,
    )
    session.open(find_optimizers=False)

    def finish() -> None:
        session.close(failure=_uncaught())
        if session.steps_taken > 0:
            _mark(settings, "steps", str(session.steps_taken))

    atexit.register(finish)


def _uncaught() -> str | None:
    error = getattr(sys, "last_value", None)
    return None if error is None else f"raised {type(error).__name__}"
