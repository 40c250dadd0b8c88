"""`precision_scan.scan`."""

import os
import tempfile
from pathlib import Path

from .command import MEMORY_FILE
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
    with tempfile.TemporaryDirectory(prefix="precision-scan-") as name:
        folder = Path(name)
        if len(paths) < len(items):
            is_mixed = len(paths) > 0
            in_memory = [None if isinstance(item, os.PathLike) else item for item in items] if is_mixed else inputs
            write_tensors(folder / MEMORY_FILE, in_memory)
            paths.append(str(folder / MEMORY_FILE))
        return Result("scan", paths, options, folder)
