"""One step's results, by name, in the order in which they first appeared."""

import threading
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from . import summary
from .masks import NO_MASKS
from .tensors import UnreadableError, holds_floats, local, real_values

Role = Literal["activations", "activation-gradients", "weights", "gradients"]

MOST_RESULTS = 100_000
"""Some fifty times a 100M transformer's. Their summaries take 220 MiB."""


@dataclass(frozen=True, slots=True)
class _Result:
    name: str
    role: Role
    dtype: torch.dtype
    shape: torch.Size
    product: bool
    site: str | None
    row: summary.Row


class Results:
    def __init__(self) -> None:
        self.saturating: set[str] = set()
        """The results whose overflow is harmless."""
        self._rows = summary.Rows()
        self._results: dict[tuple[str, Role, torch.dtype, torch.device], _Result] = {}
        self._unread: dict[str, str] = {}
        # Each GPU has its own thread for the backward pass.
        self._lock = threading.Lock()

    def add(
        self,
        name: str,
        role: Role,
        tensor: Tensor,
        site: str | None = None,
        *,
        product: bool = False,
        mask_limit: float = NO_MASKS,
        computed_in: torch.dtype | None = None,
    ) -> None:
        """Pools the values with any earlier ones of that name. It never raises: what it cannot do is `unread`."""
        try:
            tensor = local(tensor)
            if not holds_floats(tensor):
                return
            values = real_values(tensor)
            dtype = computed_in or values.dtype
            key = (name, role, dtype, values.device)
            with self._lock:
                result = self._results.get(key)
                if result is None:
                    if len(self._results) == MOST_RESULTS:
                        self._unread["(further results)"] = f"the step has over {MOST_RESULTS:,} results"
                        return
                    result = _Result(name, role, dtype, values.shape, product, site, self._rows.new(values))
                summary.add(result.row, values, mask_limit)
                self._results[key] = result
        except Exception as error:
            self.could_not_read(name, error)

    def could_not_read(self, name: str, error: Exception) -> None:
        reason = str(error).partition("\n")[0][:200]
        self._unread[name] = reason if isinstance(error, UnreadableError) else f"{type(error).__name__}: {reason}"

    def fetch(self) -> dict[str, list[dict[str, Any]]]:
        with self._lock:
            results = list(self._results.values())
        taken: set[str] = set()
        entries = []
        for result, figures in zip(results, summary.fetch([result.row for result in results]), strict=True):
            dtype = str(result.dtype).removeprefix("torch.")
            name = result.name
            # Passes that differ, as training and evaluation may, can give one name to results that cannot be pooled.
            while name in taken:
                name += f"@{dtype}"
            taken.add(name)
            entry = {"name": name, "role": result.role, "dtype": dtype, "shape": list(result.shape), **figures}
            if result.product:
                entry["product"] = True
            if result.name in self.saturating:
                entry["saturates"] = True
            if result.site is not None:
                entry["site"] = result.site
            entries.append(entry)
        unread = [{"name": name, "reason": reason} for name, reason in self._unread.items()]
        return {"results": entries, "unread": unread}
