"""`precision_scan.trial`."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .command import MEMORY_FILE, flags_of, run
from .errors import InputError
from .result import Result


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
    with tempfile.TemporaryDirectory(prefix="precision-scan-") as name:
        folder = Path(name)
        settings = json.loads(run(["trial", *flags_of(options), "--replay-settings", "--json", "-"], folder).stdout)
        # Not at the top, so that `from precision_scan import *` needs no PyTorch.
        from ..replay.single import record_one_call

        record_one_call(folder / MEMORY_FILE, settings, function, tuple(args), dict(kwargs or {}), measure)
        return Result("scan", [str(folder / MEMORY_FILE)], options, folder)
