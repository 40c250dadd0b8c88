"""The folder of a recording, which the ranks of a run share, and in which an earlier run may lie."""

import json
import os
import re
import uuid
from pathlib import Path
from typing import Any

from .ranks import Place

Header = dict[str, Any]

_FILE_NAME = re.compile(r"rank-(\d+)\.recording\.jsonl")
_LONGEST_HEADER = 2**12


def file_name(number: int) -> str:
    return f"rank-{number}.recording.jsonl"


def headers_in(folder: Path) -> dict[int, Header]:
    """By their files' numbers. That of version 1, or of a damaged file, is empty."""
    matches = (_FILE_NAME.fullmatch(name) for name in os.listdir(folder))
    return {int(match[1]): _header_of(folder / match[0]) for match in matches if match}


def _header_of(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline(_LONGEST_HEADER))
        return {"run": str(header["run"]), "started": float(header["started"]), **header}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def latest_run(folder: Path) -> list[Header]:
    headers = [header for header in headers_in(folder).values() if header]
    latest = max(headers, key=lambda header: header["started"], default={})
    return [header for header in headers if header["run"] == latest["run"]]


def run_to_join(folder: Path, place: Place) -> str:
    """For ranks that cannot talk: the latest run if it lacks this rank, or else a name that each derives alike."""
    headers = latest_run(folder)
    latest: str = headers[0]["run"] if headers else ""
    sizes = {place.world_size, *(header.get("worldSize") for header in headers)} - {None}
    has_room = len(sizes) <= 1 and all(header.get("rank") != place.rank for header in headers)
    return latest if headers and has_room else uuid.uuid5(uuid.NAMESPACE_OID, latest).hex


def remove_stale_ranks(folder: Path, run: str, world_size: int) -> None:
    """Only those that this run lacks: to remove another would race with the rank that is replacing it."""
    for number, header in headers_in(folder).items():
        if number >= world_size and header.get("run") != run:
            (folder / file_name(number)).unlink(missing_ok=True)


def replace_whole(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
