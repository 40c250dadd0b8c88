"""Follows one step, and gives each result its name and role."""

import functools
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor, nn

from .dispatch import Tap, set_tap, unobserved
from .gelu import Gelu
from .graph import Backward, Node, Origin, Origins, nodes_behind
from .masks import NO_MASKS, own_limit
from .names import Names, Repeats
from .operations import Args, Kwargs, Operation, tensors_in
from .results import Results, Role
from .sharding import is_flat, own_values, parts_of
from .sites import HOUSEKEEPING, current_site
from .tensors import UnreadableError, is_capturing, is_plain

# Under any dispatch mode PyTorch differentiates these by another formula, which rounds differently.
_MODE_SENSITIVE_NODES = frozenset({"CumprodBackward0", "ProdBackward0", "ProdBackward1"})


class _Thread(threading.local):
    def __init__(self) -> None:
        self.modules: list[str] = []
        self.origins = Origins()
        self.gelu = Gelu()
        self.node: Node | None = None
        self.widened: dict[int, torch.dtype] = {}
        """The last result's former type, under its address, if that result was a gradient's cast."""


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


class Trace:
    def __init__(self, names: Names, *, is_evaluation: bool = False, weighs: bool = True) -> None:
        self.is_evaluation = is_evaluation
        self.has_backward = False
        self.loss_scale: float | None = None
        self.results = Results()
        self.tap = Tap(self._observe)
        self.paused = False
        self._names = names
        self._thread = _Thread()
        self._weighs = weighs
        self._odd_seeds: list[Tensor] = []
        """For each gradient from which a backward pass started, whether it is other than 1."""
        self._weighed: set[str] = set()
        self._models: set[int] = set()
        self.start_pass()

    def start_pass(self) -> None:
        """Names start again, so that accumulated passes pool."""
        self._repeats = Repeats()
        self._replayed = Repeats()

    def fetch(self) -> dict[str, Any]:
        with unobserved():
            return self.results.fetch()

    def step_line(self, step: int, fetched: dict[str, Any], *, skipped: bool = False) -> dict[str, Any]:
        gradients = [result for result in fetched["results"] if result["role"].endswith("gradients")]
        # A fused optimizer skips inside its own kernel, and a second optimizer has yet to be asked.
        overflowed = any(result["role"] == "gradients" and result["nan"] + result["inf"] > 0 for result in gradients)
        skipped = skipped or (self.loss_scale is not None and overflowed)
        line = {"kind": "step", "step": step, "lossScale": self.loss_scale, "skipped": skipped}
        if self.loss_scale is None and self._may_be_scaled(gradients):
            line["scaleUnknown"] = True
        return {**line, **fetched}

    def _may_be_scaled(self, gradients: list[dict[str, Any]]) -> bool:
        """A loss scale is the gradient of the loss, or comes in with the seed from a later stage of a pipeline."""
        if all(result["dtype"] != "float16" for result in gradients):
            return False
        scalars = takewhile(lambda result: math.prod(result["shape"]) == 1, gradients)
        with unobserved():
            return any(result["maxAbs"] >= 2 or result["inf"] > 0 for result in scalars) or any(self._odd_seeds)

    def is_nested(self) -> bool:
        return bool(self._thread.modules) or is_in_backward()

    @contextmanager
    def inside(self, module: nn.Module) -> Iterator[None]:
        modules = self._thread.modules
        path = self._names.of_module(module, modules[-1] if modules else "")
        model = self._names.model_of(module)
        if self._weighs and id(model) not in self._models:
            self._models.add(id(model))
            for parameter in model.parameters():
                self._weigh(parameter, path)
        modules.append(path)
        try:
            yield
        finally:
            modules.pop()

    @contextmanager
    def backward(
        self, outputs: Sequence[Any], seeds: Sequence[Tensor | None], *, builds_graph: bool, accumulates: bool
    ) -> Iterator[None]:
        thread = self._thread
        self.has_backward = True
        backward = Backward(builds_graph, is_scaled=accumulates or not builds_graph)
        if backward.is_scaled and not is_in_backward():
            self._add_seeds(seeds)
        hooks = []
        for node, feeder in nodes_behind(outputs):
            leaf = node.variable if node.name() == "torch::autograd::AccumulateGrad" else None
            origin = thread.origins.of(node if leaf is None else feeder)
            if leaf is not None:
                hooks.append(node.register_prehook(functools.partial(self._enter_leaf, origin, backward, leaf)))
            elif node.name() in _MODE_SENSITIVE_NODES:
                hooks.append(node.register_prehook(_enter_untapped))
                hooks.append(node.register_hook(functools.partial(self._leave_untapped, origin, backward)))
            else:
                hooks.append(node.register_prehook(functools.partial(self._enter_node, origin, backward)))
        modules = thread.modules
        running = thread.node
        thread.modules = []
        try:
            yield
        finally:
            thread.modules = modules
            thread.node = running
            for hook in hooks:
                hook.remove()

    def _add_seeds(self, seeds: Sequence[Tensor | None]) -> None:
        """The gradient of a 16-bit loss is the loss scale itself, so in FP16 that cannot reach 2^16."""
        with unobserved():
            for seed in tensors_in(seeds):
                if is_plain(seed) and seed.layout is torch.strided and not is_capturing():
                    self._odd_seeds.append((seed != 1).any())
                if seed.itemsize == 2:
                    self.results.add(self._repeats.next("loss", ":", ".grad"), "activation-gradients", seed)

    def _weigh(self, parameter: Tensor, user: str) -> None:
        with unobserved():
            for name, values in self._named(parameter, own_values(parameter), user):
                # A lazy module's parameters get their values in its first call, and are taken with their gradients.
                if name in self._weighed or nn.parameter.is_lazy(parameter):
                    continue
                self._weighed.add(name)
                if parameter.is_meta:
                    self.results.could_not_read(name, UnreadableError("offloaded, or not yet loaded"))
                self.results.add(name, "weights", values)

    def _named(self, parameter: Tensor, values: Tensor, user: str) -> list[tuple[str, Tensor]]:
        """`values` are the parameter's or its gradient's."""
        if is_flat(parameter):
            return [(self._names.of_part(module, name), part) for module, name, part in parts_of(parameter, values)]
        return [(self._names.of_parameter(parameter, user), values)]

    def _enter_node(self, origin: Origin, backward: Backward, incoming: Sequence[Tensor | None]) -> None:
        self._thread.node = Node(origin, backward, incoming)

    def _leave_untapped(self, origin: Origin, backward: Backward, outgoing: Sequence[Tensor | None], _: object) -> None:
        node = Node(origin, backward, outgoing)
        self._thread.node = node
        with unobserved():
            self._add_backward(Operation(origin.name), node, list(tensors_in(outgoing)), is_gradient=True)
        set_tap(self.tap)

    def _enter_leaf(self, origin: Origin, backward: Backward, leaf: Tensor, incoming: Sequence[Tensor | None]) -> None:
        """Takes a parameter's gradient as this pass made it: before it is summed, averaged, unscaled or clipped."""
        thread = self._thread
        gradient = incoming[0]
        if gradient is not None and isinstance(leaf, nn.Parameter):
            self._weigh(leaf, origin.path)
            computed_in = thread.widened.get(gradient._cdata)
            with unobserved():
                for name, part in self._named(leaf, gradient, origin.path):
                    self.results.add(f"{name}.grad", "gradients", part, origin.site, computed_in=computed_in)
            origin = Origin(f"{self._names.of_parameter(leaf, origin.path)}/accumulate", origin.path, origin.site)
        thread.node = Node(origin, backward, incoming, is_leaf=True)

    def _observe(self, operation: Operation, args: Args, kwargs: Kwargs, returned: object) -> None:
        # An evaluation's tap stays on between its calls, and until the next step's first.
        if self.paused or (self.is_evaluation and torch.is_grad_enabled() and not self._thread.modules):
            return
        try:
            node = self._thread.node if is_in_backward() else None
            if operation.silent:
                if self._thread.origins.has_new_nodes():
                    self._new_origin(operation, node)
                return
            results = operation.results(returned, args, kwargs)
            with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
                if operation.uninitialised:
                    _clear(results)
                operands = (*args, *kwargs.values())
                if node is None:
                    self._observe_forward(operation, operands, results)
                else:
                    self._observe_backward(operation, node, list(tensors_in(operands)), results)
        except Exception as error:
            self.results.could_not_read(operation.name, error)

    def _new_origin(self, operation: Operation, node: Node | None) -> Origin:
        thread = self._thread
        outside = "" if node is None else node.origin.path
        path = thread.modules[-1] if thread.modules else outside
        repeats = self._repeats if node is None else self._replayed
        origin = Origin(repeats.next(f"{path}/{operation.name}" if path else operation.name), path, current_site())
        if thread.origins.has_new_nodes():
            thread.origins.claim_new_nodes(origin)
        return origin

    def _observe_forward(self, operation: Operation, args: Args, results: list[Tensor]) -> None:
        origin = self._new_origin(operation, None)
        masks = self.results.masks
        if operation.blank and not operation.uninitialised:
            masks.follow(operation, args, results[0], None)
        if operation.blank or origin.site is HOUSEKEEPING:
            return
        for index, result in enumerate(results):
            name = origin.name if index == 0 else f"{origin.name}:{index + 1}"
            mask_limit = masks.limit_for(operation, args, result)
            row = self.results.add(
                name, "activations", result, origin.site, product=operation.product, mask_limit=mask_limit
            )
            if row is not None:
                masks.follow(operation, args, result, row)
            self.results.saturating.update(self._thread.gelu.follow(operation.name, args, name, result))

    def _observe_backward(self, operation: Operation, node: Node, inputs: list[Tensor], results: list[Tensor]) -> None:
        thread = self._thread
        # Activation checkpointing runs forward code again. Its values are already counted, but its nodes need names.
        if thread.modules or (torch.is_grad_enabled() and not node.backward.builds_graph):
            self._new_origin(operation, node)
            node.mark(results, gradients=False)
            return
        if thread.origins.has_new_nodes():
            thread.origins.claim_new_nodes(Origin(f"{node.origin.name}.derivative", node.origin.path, node.origin.site))
        # A blank buffer counts as a gradient, because a custom kernel may fill it unseen.
        is_gradient = operation.blank or node.has_gradients_in(inputs)
        node.mark(results, gradients=is_gradient)
        # At a leaf only the running sum is new. The rest is copying, into DDP's buckets for one.
        if operation.blank or not inputs or (node.is_leaf and operation.name not in ("add_", "add")):
            return
        if not node.is_leaf and current_site() is HOUSEKEEPING:
            return
        self._add_backward(operation, node, results, is_gradient=is_gradient)
        is_widening = operation.name == "_to_copy" and inputs[0].itemsize < results[0].itemsize
        thread.widened = {results[0]._cdata: inputs[0].dtype} if is_widening else {}

    def _add_backward(self, operation: Operation, node: Node, results: list[Tensor], *, is_gradient: bool) -> None:
        is_scaled = is_gradient and node.backward.is_scaled
        role: Role = "activation-gradients" if is_scaled else "activations"
        for result in results:
            name = self._repeats.next(node.origin.name, ":", ".grad" if is_scaled else ".derivative")
            mask_limit = own_limit(result.dtype) if operation.may_mask and not is_gradient else NO_MASKS
            self.results.add(name, role, result, node.origin.site, product=operation.product, mask_limit=mask_limit)


def _enter_untapped(_: object) -> None:
    set_tap(None)


def _clear(buffers: list[Tensor]) -> None:
    """What was in the memory before would show in the results of a buffer that is filled a part at a time."""
    for buffer in buffers:
        is_captured = buffer.is_cuda and is_capturing()
        if buffer.is_floating_point() and is_plain(buffer) and buffer.layout is torch.strided and not is_captured:
            buffer.zero_()
