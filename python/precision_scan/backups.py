"""Copies each earlier file that a training run is about to lose, so that the command can put it back.

To refuse the write would end one rank without the others, and before it is known whether the program trains at all.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from .patches import Function, Inside, Patch, after_import

_EVENTS = frozenset({"open", "os.rename", "os.remove", "shutil.rmtree"})
_CLOCK_SKEW = 60


class Backups:
    def __init__(self, folder: Path) -> None:
        """src/program/backups.ts reads the folder, which all ranks share."""
        self._folder = folder
        self._started = time.time()
        self._is_watching = False
        self._busy = Inside()

    def watch(self) -> None:
        if self._is_watching:
            return
        self._is_watching = True
        sys.addaudithook(self._hear)
        # These write from C++ and Rust, which Python does not audit.
        Patch(torch.serialization._open_zipfile_writer_file, "__init__", self._write).switch(True)
        for name in ("safetensors.torch", "safetensors.numpy"):
            after_import(name, functools.partial(self._watch_safetensors, name))

    def note_cut_short(self) -> None:
        """The copies are dropped if the program comes to its own end."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            (self._folder / "cut-short").touch()

    def _watch_safetensors(self, name: str) -> None:
        Patch(sys.modules[name], "serialize_file", self._write).switch(True)

    def _write(self, original: Function, first: object, path: Any, /, *args: Any, **kwargs: Any) -> Any:
        sys.audit("open", path, "w", os.O_TRUNC)
        return original(first, path, *args, **kwargs)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS or self._busy or isinstance(args[0], int):
            return
        with self._busy:
            if event == "open":
                if args[2] & os.O_TRUNC:
                    self._before_overwrite(args[0])
            elif event == "os.rename":
                self._keep_all(args[0])
                self._keep_all(args[1])
            # rmtree names each file from its folder's descriptor, and has been heard as a whole by then.
            elif event == "shutil.rmtree" or args[1] == -1:
                self._keep_all(args[0])

    def _before_overwrite(self, name: Any) -> None:
        if os.path.islink(name):
            self._keep_all(name)
        path = Path(os.path.realpath(os.fsdecode(name)))
        if os.path.isfile(path) and os.access(path, os.W_OK) and self._keep(path):
            # A new file takes the write, as the old one may have other names, or be the one that `plan` is reading.
            with contextlib.suppress(OSError):
                mode = path.stat().st_mode
                path.unlink()
                path.touch(mode)

    def _keep_all(self, name: Any) -> None:
        given = Path(os.fsdecode(name))
        path = Path(os.path.realpath(given.parent), given.name)
        for each in path.rglob("*") if os.path.isdir(path) and not os.path.islink(path) else [path]:
            if os.path.islink(each) or os.path.isfile(each):
                self._keep(each)

    def _keep(self, path: Path) -> bool:
        """Says whether this call made the copy."""
        backup = self._folder / hashlib.sha256(bytes(path)).hexdigest()
        if backup.exists() or not self._is_earlier(path):
            return False
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="draft", dir=self._folder) as draft:
                Path(draft, "path").write_bytes(bytes(path))
                shutil.copy2(path, Path(draft, "file"), follow_symlinks=False)
                # It fails if another rank was first, and that one may have begun to write since.
                os.rename(draft, backup)
        except OSError as error:
            if not backup.exists():
                sys.exit(
                    f"precision-scan: The program was ended before it could change {str(path)!r}, since no copy of that"
                    f" could be kept in {str(self._folder.parent)!r} ({error.strerror}). Make room, or move the file."
                )
            return False
        return True

    def _is_earlier(self, path: Path) -> bool:
        if path.name.endswith((".recording.jsonl", ".pyc")):
            return False
        try:
            status = path.lstat()
        except FileNotFoundError:
            return False
        # An empty file may be a lock.
        return status.st_size > 0 and not self._started <= status.st_mtime <= time.time() + _CLOCK_SKEW
