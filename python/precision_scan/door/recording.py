"""`precision_scan.record`."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .result import Result


@dataclass(frozen=True)
class Run:
    folder: Path

    def scan(self, **options: object) -> Result:
        """Judges the recording, once the block has ended. `options` are the command's flags in snake_case."""
        with tempfile.TemporaryDirectory(prefix="precision-scan-") as scratch:
            return Result("scan", [str(self.folder)], options, Path(scratch))


@contextmanager
def record(
    folder: str | os.PathLike[str], *, steps: Iterable[int] | None = None, every: int | None = None
) -> Iterator[Run]:
    """Records the steps that run inside the block into `folder`, in place of an earlier recording there.

    Steps count from 1. It records the listed `steps`, or the first and then each multiple of `every`, or else
    1, 2, 4, 8 and so on.
    """
    # Not at the top, so that `Run` can be named without PyTorch.
    from ..schedule import Schedule
    from ..session import Session
    from ..writer import Writer

    schedule = Schedule(None if steps is None else tuple((step, step) for step in steps), every)
    session = Session(schedule, Writer(folder, replace=True))
    session.open(find_optimizers=True)
    try:
        yield Run(Path(folder).absolute())
    except BaseException as error:
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        session.close(failure=None if is_clean_exit else f"raised {type(error).__name__}")
        raise
    if not session.is_open:
        return
    session.close(failure=None)
    if session.steps_taken == 0:
        warnings.warn("precision-scan recorded nothing: the block took no step in this process.", stacklevel=3)
    elif (missed := schedule.first_after(session.steps_taken)) is not None:
        message = f"precision-scan could not record step {missed}: the block ended after step {session.steps_taken}."
        warnings.warn(message, stacklevel=3)
