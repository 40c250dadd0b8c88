"""Why a call cannot be replayed."""

import traceback
from typing import Literal

import torch

from ..sites import site_in_replay

Code = Literal[
    "uncopyable",
    "offloaded",
    "sharded",
    "collective",
    "by-name",
    "reference-raised",
    "narrow-reference",
    "not-repeatable",
    "no-output",
    "out-of-memory",
    "failed",
    # Only in a plan.
    "changed",
    "backward-raised",
    "no-gradient",
]

_LONGEST_MESSAGE = 300


class UnreadError(Exception):
    def __init__(self, code: Code, detail: str | None = None, site: str | None = None) -> None:
        super().__init__(code, detail)
        self.json = {"code": code, "detail": detail, "site": site}


def as_unread(error: BaseException, code: Code = "failed") -> UnreadError:
    if isinstance(error, UnreadError):
        return error
    if is_out_of_memory(error):
        return UnreadError("out-of-memory")
    return UnreadError(code, message_of(error), raised_at(error))


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)


def message_of(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"[:_LONGEST_MESSAGE]


def raised_at(error: BaseException) -> str | None:
    return site_in_replay(reversed(list(traceback.walk_tb(error.__traceback__))))
