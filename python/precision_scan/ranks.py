"""This process's place among those of its run, as the launcher tells it."""

import os
from dataclasses import dataclass

import torch


@dataclass(frozen=True, slots=True)
class Place:
    rank: int
    world_size: int | None
    run: str | None
    """A name that all the ranks have for this run, and no other run has. None if they have no means to agree."""


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def find_place(token: str, *, is_inherited: bool, recording: int) -> Place:
    """`token` is new for this run, and `is_inherited` if this machine's ranks all have it from one parent.

    `recording` tells one process's recordings apart.
    """
    attempt = f"{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{recording}"
    if is_distributed():
        rank = torch.distributed.get_rank()
        return Place(rank, torch.distributed.get_world_size(), _agree_on(token, attempt))

    rank, world_size = _from_environment()
    if world_size == 1 or (is_inherited and world_size is not None and world_size == _number("LOCAL_WORLD_SIZE")):
        return Place(rank, world_size, token)
    if "SLURM_STEP_ID" in os.environ and world_size is not None:
        step = ".".join(os.environ.get(f"SLURM_{name}", "0") for name in ("JOB_ID", "STEP_ID", "RESTART_COUNT"))
        return Place(rank, world_size, f"slurm-{step}/{attempt}")
    return Place(rank, world_size, None)


def _agree_on(token: str, attempt: str) -> str | None:
    """The first rank's offer wins. It is no collective, so no rank waits for one that does not record."""
    try:
        store = torch.distributed.distributed_c10d._get_default_store()
        return store.compare_set(f"precision-scan/{attempt}", "", token).decode()
    except RuntimeError:
        return None


def _from_environment() -> tuple[int, int | None]:
    rank = _number("RANK")
    if rank is not None:
        return rank, _number("WORLD_SIZE")
    task = _number("SLURM_PROCID")
    if task is None or "SLURM_PTY_PORT" in os.environ:
        return 0, 1
    # A batch script is task 0 of SLURM_NTASKS too, and runs alone. Only srun sets the step's count.
    return task, _number("SLURM_STEP_NUM_TASKS") or (_number("SLURM_NTASKS") if task > 0 else None)


def _number(name: str) -> int | None:
    given = os.environ.get(name, "")
    return int(given) if given.isdecimal() else None
