"""All that `precision_scan` offers."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .command import MEMORY_FILE, InputError, flags_of, run, temporary_folder
from .handover import is_module, write_tensors
from .result import Result

_ROLES_IN_A_MODULE = ["weights", "*.grad=gradients"]


def scan(inputs: object, **options: object) -> Result:
    """Judges what each format does to some tensors, as `precision-scan scan` does.

    `inputs` is a path or a list of paths; a NumPy, PyTorch or JAX array, or a dict or list of them; or a module, which
    gives its parameters and their gradients. `options` are the command's flags in snake_case, such as
    `formats="fp16", scale=65536, max_underflow="1%"`.
    """
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    if is_module(inputs):
        options.setdefault("role", _ROLES_IN_A_MODULE)
    with temporary_folder() as folder:
        if len(paths) < len(items):
            is_mixed = len(paths) > 0
            in_memory = [None if isinstance(item, os.PathLike) else item for item in items] if is_mixed else inputs
            write_tensors(folder / MEMORY_FILE, in_memory)
            paths.append(str(folder / MEMORY_FILE))
        return Result("scan", paths, options, folder)


def trial(
    function: Callable[..., object],
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    *,
    formats: str | Sequence[str] | None = None,
    max_output_error: float | str | None = None,
    measure: Callable[[Any, Any], object] | None = None,
) -> Result:
    """Calls a PyTorch module or any function once, and measures what each precision does to its outputs.

    `formats` and `max_output_error` are as for `precision-scan trial`. `measure(found, reference)` takes the place of
    the output error: it is given what the call returns in a recipe and in FP32, and gives a number that is 0 when the
    two agree.
    """
    if not callable(function) or not isinstance(args, tuple | list):
        raise InputError("trial takes a function or a module, and a tuple of its arguments: trial(model, (batch,)).")
    options = {"formats": formats, "max_output_error": max_output_error, "check": True}
    with temporary_folder() as folder:
        settings = json.loads(run(["trial", *flags_of(options), "--replay-settings", "--json", "-"], folder).stdout)
        # Not at the top, so that `from precision_scan import *` needs no PyTorch.
        from ..replay.single import record_one_call

        record_one_call(folder / MEMORY_FILE, settings, function, tuple(args), dict(kwargs or {}), measure)
        return Result("scan", [str(folder / MEMORY_FILE)], options, folder)


@dataclass(frozen=True)
class Run:
    folder: Path

    def scan(self, **options: object) -> Result:
        """Judges the recording, once the block has ended. `options` are the command's flags in snake_case."""
        with temporary_folder() as scratch:
            return Result("scan", [str(self.folder)], options, scratch)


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
