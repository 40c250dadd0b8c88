"""Records a summary of every operation of a PyTorch program, for `precision-scan` to judge."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

__all__ = ["record"]


@contextmanager
def record(
    folder: str | os.PathLike[str], *, steps: Iterable[int] | None = None, every: int | None = None
) -> Iterator[None]:
    """Records the steps that run inside the block into `folder`, replacing this rank's earlier recording there.

    Steps count from 1. It records the listed `steps`, or the first and then each multiple of `every`, or else
    1, 2, 4, 8 and so on.
    """
    # Not at the top: every Python process under `precision-scan record` imports this file, with or without PyTorch.
    from .schedule import Schedule
    from .session import Session
    from .writer import Writer

    schedule = Schedule(None if steps is None else tuple((step, step) for step in steps), every)
    session = Session(schedule, Writer(folder, replace=True))
    session.open(find_optimizers=True)
    try:
        yield
    except BaseException:
        session.close(failed=True)
        raise
    session.close(failed=False)
