"""One step's results, by name, in the order in which they first appeared."""

import threading
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from . import summary
from .masks import NO_MASKS, Masks
from .sites import HOUSEKEEPING
from .tensors import UnreadableError, holds_floats, local, name_of, real_values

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


def reason_for(error: Exception) -> str:
    reason = str(error).partition("\n")[0][:200]
    return reason if isinstance(error, UnreadableError) else f"{type(error).__name__}: {reason}"


class Results:
    def __init__(self) -> None:
        self.saturating: set[str] = set()
        """The results whose overflow is harmless."""
        self.masks = Masks()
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
    ) -> summary.Row | None:
        """Pools the values with any earlier ones of that name. It never raises: what it cannot do is `unread`."""
        try:
            tensor = local(tensor)
            if not holds_floats(tensor):
                return None
            values = real_values(tensor)
            dtype = computed_in or values.dtype
            key = (name, role, dtype, values.device)
            with self._lock:
                result = self._results.get(key)
                if result is None:
                    if len(self._results) == MOST_RESULTS:
                        self._unread["(further results)"] = f"the step has over {MOST_RESULTS:,} results"
                        return None
                    result = _Result(name, role, dtype, values.shape, product, site, self._rows.new(values))
                summary.add(result.row, values, mask_limit)
                self._results[key] = result
            return result.row
        except Exception as error:
            self.could_not_read(name, error)
            return None

    def could_not_read(self, name: str, error: Exception) -> None:
        self._unread[name] = reason_for(error)

    def fetch(self) -> dict[str, list[dict[str, Any]]]:
        with self._lock:
            results = list(self._results.values())
        taken: set[str] = set()
        entries = []
        rows = [result.row for result in results]
        by_row = dict(zip(rows, summary.fetch(rows), strict=True))
        self.masks.settle(by_row)
        for result in results:
            figures = by_row[result.row]
            del figures["maskedInf"]
            dtype = name_of(result.dtype)
            name = result.name
            # Passes that differ can give one name to results that cannot be pooled.
            while name in taken:
                name += f"@{dtype}"
            taken.add(name)
            entry = {"name": name, "role": result.role, "dtype": dtype, "shape": list(result.shape), **figures}
            if result.product:
                entry["product"] = True
            if result.name in self.saturating:
                entry["saturates"] = True
            if result.site not in (None, HOUSEKEEPING):
                entry["site"] = result.site
            entries.append(entry)
        unread = [{"name": name, "reason": reason} for name, reason in self._unread.items()]
        return {"results": entries, "unread": unread}
