"""Copies each earlier file that a training run is about to lose, so that the command can put it back.

To refuse the write would end one rank without the others, and before it is known whether the program trains at all.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn

import torch

from .patches import Function, Inside, Patch, after_import

_EVENTS = frozenset({"open", "os.rename", "os.remove", "shutil.rmtree"})
_CLOCK_SKEW = 60


class Backups:
    def __init__(self, folder: Path, *, are_read: bool = False) -> None:
        """src/program/backups.ts reads the folder, which all ranks share. `plan` reads the files meanwhile."""
        self._folder = folder
        self._are_read = are_read
        self._has_cut = False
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

    def cut_short(self) -> None:
        """Ends the program. One that catches this and trains on comes to its own end, and keeps what it writes."""
        if self._has_cut:
            with contextlib.suppress(OSError):
                (self._folder / "cut-short").unlink()
            return
        self._has_cut = True
        self._end(0)

    def _end(self, status: int | str) -> NoReturn:
        with contextlib.suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            (self._folder / "cut-short").touch()
        sys.exit(status)

    def _refuse(self, path: Path, reason: str | None, remedy: str) -> NoReturn:
        self._end(
            f"precision-scan: The program was ended before it could change {str(path)!r}, since no copy of that"
            f" could be kept in {str(self._folder.parent)!r} ({reason}). {remedy}."
        )

    def _watch_safetensors(self, name: str) -> None:
        Patch(sys.modules[name], "serialize_file", self._write).switch(True)

    def _write(self, original: Function, first: object, path: Any, /, *args: Any, **kwargs: Any) -> Any:
        sys.audit("open", path, "w", os.O_TRUNC)
        return original(first, path, *args, **kwargs)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS or self._busy or isinstance(args[0], int) or not args[0]:
            return
        with self._busy:
            if event == "open":
                if args[2] & os.O_TRUNC:
                    self._before_overwrite(args[0])
            elif event == "os.rename":
                self._keep_all(args[0], is_removed=True)
                self._keep_all(args[1])
            # rmtree names each file from its folder's descriptor, and has been heard as a whole by then.
            elif event == "shutil.rmtree" or args[1] == -1:
                self._keep_all(args[0], is_removed=True)

    def _before_overwrite(self, name: Any) -> None:
        if os.path.islink(name):
            self._keep_all(name)
        path = Path(os.path.realpath(os.fsdecode(name)))
        if os.path.isfile(path) and os.access(path, os.W_OK) and self._keep(path) and self._are_read:
            # A new file takes the write, so that the reader keeps the old one.
            with contextlib.suppress(OSError):
                mode = path.stat().st_mode
                path.unlink()
                path.touch(mode)
                path.chmod(mode)

    def _keep_all(self, name: Any, *, is_removed: bool = False) -> None:
        given = Path(os.fsdecode(name))
        path = Path(os.path.realpath(given.parent), given.name)
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        for each in [path, *path.rglob("*")] if is_folder else [path]:
            is_kept = os.path.islink(each) or os.path.isfile(each) or os.path.isdir(each)
            if is_kept and self._is_earlier(each, is_removed=is_removed, in_folder=is_folder):
                if Path(os.path.realpath(self._folder)).is_relative_to(path):
                    self._refuse(each, "the program removes that too", "Give --save a folder elsewhere")
                self._copy(each)

    def _keep(self, path: Path) -> bool:
        return self._is_earlier(path) and self._copy(path)

    def _copy(self, path: Path) -> bool:
        """Says whether this call made the copy. Of a folder, only its mode is kept."""
        backup = self._folder / hashlib.sha256(bytes(path)).hexdigest()
        if backup.exists():
            return False
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="draft", dir=self._folder) as draft:
                status = path.lstat()
                Path(draft, "path").write_bytes(bytes(path))
                Path(draft, "inode").write_text(str(status.st_ino), encoding="utf-8")
                if stat.S_ISDIR(status.st_mode):
                    Path(draft, "file").mkdir()
                    shutil.copymode(path, Path(draft, "file"))
                else:
                    shutil.copy2(path, Path(draft, "file"), follow_symlinks=False)
                # It fails if another rank was first, and that one may have begun to write since.
                os.rename(draft, backup)
        except OSError as error:
            if not backup.exists():
                self._refuse(path, error.strerror, "Make room, or move the file")
            return False
        return True

    def _is_earlier(self, path: Path, *, is_removed: bool = False, in_folder: bool = False) -> bool:
        if path.name.endswith((".recording.jsonl", ".pyc")):
            return False
        try:
            status = path.lstat()
        except FileNotFoundError:
            return False
        # A scratch copy has its source's time of writing, but its own time of change.
        times = (status.st_mtime, status.st_ctime) if is_removed else (status.st_mtime,)
        is_new = any(self._started <= each <= time.time() + _CLOCK_SKEW for each in times)
        # An empty file may be a lock. In a folder that goes whole, it marks a checkpoint as complete.
        return not is_new and (status.st_size > 0 or in_folder)
