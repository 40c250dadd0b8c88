"""Runs the command for a Python caller. Every figure, verdict and sentence is the command's."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from .errors import InputError
from .node import command_line

MEMORY_FILE = "memory"
"""In a call's own folder. The report says `<memory>` for it."""

_GATE_FAILED = 1
_PRINTING_ONLY = ("json", "quiet", "help", "version")


def flags_of(options: Mapping[str, object]) -> list[str]:
    """`max_underflow="1%"` is `--max-underflow=1%`. A list repeats its flag, and None and False leave it out."""
    flags: list[str] = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name in _PRINTING_ONLY:
            raise InputError(f"{name} is no option here: the result has the report, and prints only when asked.")
        if value is None or value is False:
            continue
        if value is True:
            flags.append(flag)
        elif not isinstance(value, list | tuple | set):
            flags.append(f"{flag}={value}")
        elif name == "shape":
            flags.append(f"{flag}={','.join(map(str, value))}")
        else:
            flags += [f"{flag}={item}" for item in value]
    return flags


def run(words: Iterable[str], folder: Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Its stdout has the answer, and its stderr the warnings and a failed gate."""
    environment = {
        **os.environ,
        "FORCE_COLOR": "0",
        "COLUMNS": str(shutil.get_terminal_size((100, 24)).columns),
        "PRECISION_SCAN_MEMORY_FILE": str(folder / MEMORY_FILE),
    }
    done = subprocess.run(
        [*command_line(), *words], input=stdin, capture_output=True, encoding="utf-8", env=environment, check=False
    )
    if done.returncode in (0, _GATE_FAILED):
        return done
    if said := re.search(r"^error: (.*)", done.stderr, re.MULTILINE | re.DOTALL):
        raise InputError(re.sub(r"\n {7}", "\n", said[1]).rstrip())
    raise RuntimeError(f"precision-scan ended with status {done.returncode}.\n{done.stderr}")
