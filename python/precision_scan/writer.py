"""The recording's file: a header line, then a line for each step. It is whole at every moment."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import torch

FORMAT = "precision-scan-recording"
VERSION = 1


class Writer:
    def __init__(self, folder: str | os.PathLike[str], *, replace: bool, scratch: str | None = None) -> None:
        """Without `replace`, a file that is already there is another process's, and this one takes the next rank."""
        self._folder = Path(folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._replace = replace
        self._scratch = scratch
        self._rank: int | None = None
        self._steps: list[int] = []
        self._warnings: dict[str, str] = {}

    def warn(self, code: str, message: str) -> None:
        self._warnings.setdefault(code, message)

    def lose(self, step: int, reason: str) -> None:
        """Says that a step is missing. The program goes on: a full disk should not cost the user a training run."""
        message = f"Step {step} is not in the recording: {reason}."
        print(f"precision-scan: {message}", file=sys.stderr)
        self.warn("step-not-saved", message)
        if self._steps:
            with contextlib.suppress(OSError):
                self._write([], self._folder)

    def add(self, step: dict[str, Any]) -> None:
        try:
            self._write([step], self._folder)
        except OSError as error:
            self.lose(step["step"], f"it could not be written ({error.strerror})")
        else:
            self._steps.append(step["step"])

    def offer(self, step: dict[str, Any]) -> None:
        """Leaves a copy with one more step, for the command line to take if the exit status shows a failure.

        A process cannot see its own status, and `sys.exit(1)` is a common answer to a loss that is NaN.
        """
        if self._scratch is not None and os.access(self._scratch, os.W_OK):
            self._write([step], Path(self._scratch))

    def _write(self, new_steps: list[dict[str, Any]], folder: Path) -> None:
        if self._rank is None:
            self._rank = self._claim_rank() if folder == self._folder else _rank()
        name = _file_name(self._rank)
        header = {
            "format": FORMAT,
            "version": VERSION,
            "rank": self._rank,
            "torch": torch.__version__,
            "steps": self._steps + [step["step"] for step in new_steps],
            "warnings": [{"code": code, "message": message} for code, message in self._warnings.items()],
        }
        temporary = folder / f".{name}.{os.getpid()}.tmp"
        try:
            with temporary.open("wb") as file:
                file.write(_line(header))
                if self._steps:
                    with (self._folder / name).open("rb") as earlier:
                        earlier.readline()
                        shutil.copyfileobj(earlier, file)
                file.writelines(map(_line, new_steps))
            temporary.replace(folder / name)
        finally:
            temporary.unlink(missing_ok=True)

    def _claim_rank(self) -> int:
        rank = _rank()
        if self._replace:
            return rank
        while True:
            try:
                (self._folder / _file_name(rank)).touch(exist_ok=False)
                return rank
            except FileExistsError:
                self.warn("rank-taken", "Several processes had the same rank, so later ones took the next free number.")
                rank += 1


def _rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    given = os.environ.get("RANK", "")
    return int(given) if given.isdecimal() else 0


def _file_name(rank: int) -> str:
    return f"rank-{rank}.recording.jsonl"


def _line(value: dict[str, Any]) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"
