"""The line to the command: one JSON object to a line, and a tensor's bytes after the line that announces them."""

import json
import socket
import sys
from typing import Any, BinaryIO, cast

import torch
from torch import Tensor

Json = dict[str, Any]


class Channel:
    def __init__(self, address: str) -> None:
        if sys.platform == "win32":
            self._stream: BinaryIO = open(address, "r+b")  # noqa: SIM115
        else:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(None)
                connection.connect(address)
                self._stream = cast(BinaryIO, connection.makefile("rwb"))

    def send(self, message: Json) -> None:
        self._stream.write(json.dumps(message, allow_nan=False).encode() + b"\n")
        self._stream.flush()

    def receive(self) -> Json | None:
        """None once the command wants no more."""
        line = self._stream.readline()
        return json.loads(line) if line else None

    def receive_values(self, dtype: str, size: int) -> Tensor:
        buffer = bytearray(size)
        if self._stream.readinto(buffer) < size:  # type: ignore[attr-defined]
            raise ConnectionResetError
        return torch.frombuffer(buffer, dtype=getattr(torch, dtype))

    def close(self) -> None:
        self._stream.close()
