"""The recording's file: a header, and then lines that are only ever appended. docs/record.md has the format."""

import contextlib
import itertools
import json
import os
import sys
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .folder import file_name, headers_in, latest_run, remove_stale_ranks, replace_whole, run_to_join
from .ranks import Place, find_place, is_distributed

FORMAT = "precision-scan-recording"
VERSION = 2

Line = dict[str, Any]
"""Its `kind` comes first and its `step` second, so that a reader can place it without parsing it."""

_recordings_made: Counter[Path] = Counter()


@dataclass(frozen=True, slots=True)
class Command:
    """The `precision-scan` that started this program."""

    token: str
    scratch: Path

    def is_within_reach(self) -> bool:
        """It is not for a process on another machine, or one that has outlived it."""
        return os.access(self.scratch, os.W_OK)


def header_of(run: str, rank: int, world_size: int | None) -> Line:
    about = {"run": run, "started": time.time(), "rank": rank, "worldSize": world_size, "torch": torch.__version__}
    return {"format": FORMAT, "version": VERSION, **about}


class Writer:
    def __init__(self, folder: str | os.PathLike[str], *, replace: bool, command: Command | None = None) -> None:
        """Without `replace`, a file that is already there stays, and this process takes the next free number."""
        self._folder = Path(folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._replace = replace
        self._command = command
        _recordings_made[self._folder] += 1
        self._recording = _recordings_made[self._folder]
        self._place: Place | None = None
        self._number: int | None = None
        self._size = 0
        """Of the file's whole lines."""
        self._waiting: list[Line] = []
        self._warned: set[str] = set()

    def note_rank(self) -> None:
        """The program may destroy its process group before there is a step to write."""
        if is_distributed():
            self._find_place()

    def add(self, line: Line) -> None:
        """The line waits for the next `flush`."""
        self._waiting.append(line)

    def warn(self, code: str, message: str) -> None:
        if code not in self._warned:
            self._warned.add(code)
            self.add({"kind": "warning", "code": code, "message": message})

    def lose(self, step: int, reason: str) -> None:
        """Says that a step is missing. The program goes on: a full disk should not cost the user a training run."""
        print(f"precision-scan: Step {step} is not in the recording: {reason}.", file=sys.stderr)
        self.add({"kind": "lost", "step": step, "reason": reason})
        if self._command is not None:
            with contextlib.suppress(OSError):
                (self._command.scratch / "lost").write_text(reason, encoding="utf-8")

    def flush(self) -> None:
        """An earlier recording stays until there is a step to put in its place."""
        if not self._waiting or not self._is_worth_writing([]):
            return
        try:
            self._write(self._content([]))
            self._waiting = []
        except OSError as error:
            self._give_up(error)

    def close(self, *, steps: int, failure: str | None, if_whole: Sequence[Line], if_failed: Sequence[Line]) -> None:
        """Ends the file with what was under way, which is worth keeping in another form if the program failed.

        A process cannot see its own exit status, and `sys.exit(1)` is a common answer to a loss that is NaN. So both
        endings are left for the command to choose from, where there is one.
        """
        end: Line = {"kind": "end", "steps": steps, "failure": failure}
        ending = if_whole if failure is None else if_failed
        if not self._is_worth_writing([*if_whole, *if_failed]):
            return
        if self._command is not None and self._command.is_within_reach():
            with contextlib.suppress(OSError):
                self._offer(self._command.scratch, None if failure else [*if_whole, end], [*if_failed, end])
                return
        if failure is not None and self._size == 0 and self._replace and self._has_earlier():
            return
        self._waiting += ending
        self.flush()
        if self._size > 0:
            self.add(end)
            self.flush()

    def _has_earlier(self) -> bool:
        return self._folder.is_dir() and bool(headers_in(self._folder))

    def _offer(self, scratch: Path, whole: list[Line] | None, failed: list[Line]) -> None:
        def text_of(lines: list[Line]) -> str:
            return self._content(lines).decode() if self._is_worth_writing(lines) else ""

        endings = {"whole": None if whole is None else text_of(whole), "failed": text_of(failed)}
        replace_whole(scratch / f"{file_name(self._claim_number())}.endings", json.dumps(endings).encode())

    def _is_worth_writing(self, more: Sequence[Line]) -> bool:
        return self._size > 0 or any(line["kind"] == "step" for line in [*self._waiting, *more])

    def _content(self, more: Sequence[Line]) -> bytes:
        header = [] if self._size > 0 else [self._header()]
        lines = [*header, *sorted([*self._waiting, *more], key=_order)]
        return "".join(json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n" for line in lines).encode()

    def _write(self, content: bytes) -> None:
        path = self._folder / file_name(self._claim_number())
        if self._size == 0:
            replace_whole(path, content)
            self._remove_stale_ranks()
        else:
            # Not "ab", which would start a file with no header if this one had been removed.
            try:
                with path.open("r+b") as file:
                    file.seek(self._size)
                    file.write(content)
            except OSError:
                os.truncate(path, self._size)
                raise
        self._size += len(content)

    def _remove_stale_ranks(self) -> None:
        place = self._find_place()
        if self._replace and self._number == 0 and place.run is not None and place.world_size is not None:
            with contextlib.suppress(OSError):
                remove_stale_ranks(self._folder, place.run, place.world_size)

    def _give_up(self, error: OSError) -> None:
        """Keeps only the short lines that say what went wrong, to try again with."""
        lines = self._waiting
        self._waiting = [line for line in lines if line["kind"] in ("warning", "lost")]
        for step in sorted({line["step"] for line in lines if "step" in line and line["kind"] != "lost"}):
            self.lose(step, f"it could not be written ({error.strerror})")

    def _find_place(self) -> Place:
        if self._place is None:
            token = uuid.uuid4().hex if self._command is None else self._command.token
            self._place = find_place(token, is_inherited=self._command is not None, recording=self._recording)
        return self._place

    def _header(self) -> Line:
        self._claim_number()
        place = self._find_place()
        return header_of(self._run_of(place), place.rank, place.world_size)

    def _run_of(self, place: Place) -> str:
        # The folder began empty, so what is in it came from the same job: `python a.py; python b.py`, say.
        if not self._replace and place.world_size == 1 and (headers := latest_run(self._folder)):
            return str(headers[0]["run"])
        return place.run or run_to_join(self._folder, place)

    def _claim_number(self) -> int:
        """The number in the file's name, which is the rank unless another process has that too."""
        if self._number is None:
            rank = self._find_place().rank
            self._number = next(filter(self._claims, itertools.count(rank)))
            if self._number != rank:
                self.warn("rank-taken", "Several processes had the same rank, so later ones took the next free number.")
        return self._number

    def _claims(self, number: int) -> bool:
        try:
            if not self._replace:
                (self._folder / file_name(number)).touch(exist_ok=False)
            elif self._command is not None and self._command.is_within_reach():
                (self._command.scratch / f"{file_name(number)}.claimed").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


def _order(line: Line) -> float:
    return float("inf") if line["kind"] == "end" else int(line.get("step", -1))
