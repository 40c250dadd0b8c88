"""Ties the backward pass to the forward operations that it differentiates."""

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .operations import tensors_in
from .tensors import storage_of


@dataclass(frozen=True, slots=True)
class Origin:
    """A forward operation."""

    name: str
    path: str
    site: str | None


def nodes_made() -> int:
    """By this thread, so far."""
    return torch._C._autograd._get_sequence_nr()


class Origins:
    """The operations that made one thread's autograd nodes, which PyTorch numbers in order."""

    def __init__(self) -> None:
        self._next_node = nodes_made()
        self._first_nodes: list[int] = []
        self._origins: list[Origin] = []

    def has_new_nodes(self) -> bool:
        return nodes_made() != self._next_node

    def claim_new_nodes(self, origin: Origin) -> None:
        """Autograd makes an operation's node just before the operation runs."""
        self._first_nodes.append(self._next_node)
        self._origins.append(origin)
        self._next_node = nodes_made()

    def of(self, node: Any) -> Origin:
        number = node._sequence_nr()
        at = bisect.bisect_right(self._first_nodes, number) - 1
        if at < 0 or number >= self._next_node:
            return Origin(node.name().rpartition("::")[2], "", None)
        return self._origins[at]


def nodes_behind(outputs: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each node of the graph once, with a node that feeds it gradients, or else itself."""
    roots = (output.grad_fn if isinstance(output, Tensor) else output.node for output in outputs)
    waiting = [(root, root) for root in roots if root is not None]
    seen = set()
    while waiting:
        node, feeder = waiting.pop()
        if node not in seen:
            seen.add(node)
            yield node, feeder
            waiting.extend((following, node) for following, _ in node.next_functions if following is not None)


@dataclass(frozen=True, slots=True)
class Backward:
    """One run of the autograd engine."""

    builds_graph: bool
    is_scaled: bool
    """False for derivatives that go into the loss, such as a gradient penalty's."""


class Node:
    """The autograd node that is running, and which memory holds gradients meanwhile.

    A node also computes values that no loss scale touches: the backward pass of x^2 computes 2x before it
    multiplies by the gradient. Only what descends from an incoming gradient is a gradient.
    """

    def __init__(
        self, origin: Origin, backward: Backward, incoming: Iterable[object], *, is_leaf: bool = False
    ) -> None:
        self.origin = origin
        self.backward = backward
        self.is_leaf = is_leaf
        self._storages = set(map(storage_of, tensors_in(incoming)))

    def has_gradients_in(self, tensors: Iterable[Tensor]) -> bool:
        return not self._storages.isdisjoint(map(storage_of, tensors))

    def mark(self, tensors: Iterable[Tensor], *, gradients: bool) -> None:
        if gradients:
            self._storages.update(map(storage_of, tensors))
        else:
            self._storages.difference_update(map(storage_of, tensors))
