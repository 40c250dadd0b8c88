"""Keeps a replay from touching the program: its random state, its tensors, its output and the other ranks."""

import random
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from ..operations import Args, Kwargs, describe, tensors_in
from ..sites import replay_site
from ..tensors import storage_of
from .modes import Mode
from .unread import UnreadError

_COLLECTIVES = frozenset({"c10d", "_c10d_functional", "c10d_functional", "_c10d_functional_autograd", "_dtensor"})
_BATCH_NORMS = frozenset({"native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"})


@contextmanager
def isolated(devices: Iterable[torch.device]) -> Iterator[None]:
    """Every block starts from the random state with which the program will make the call."""
    with ExitStack() as stack:
        _keep_random_state(stack, devices)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(redirect_stdout(cast(TextIO, _Muted(sys.stdout))))
        stack.enter_context(redirect_stderr(cast(TextIO, _Muted(sys.stderr))))
        stack.enter_context(_disable_current_modes())
        # Inference mode hands a dispatch mode whole layers, where autograd takes them apart.
        builds_graph = torch.is_grad_enabled()
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(builds_graph))
        # A checkpoint around the call counts the tensors that are saved inside it.
        if _has_saved_tensors_hooks():
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        # The cache would hold the copies' casts until the program leaves its own autocast.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        yield


def _has_saved_tensors_hooks() -> bool:
    """Ours would be in the way of `torch.func.grad`, so they are only for hiding the program's."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return False
    except RuntimeError:
        return True


def _keep_random_state(stack: ExitStack, devices: Iterable[torch.device]) -> None:
    stack.callback(random.setstate, random.getstate())
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random is not None:
        stack.callback(numpy_random.set_state, numpy_random.get_state())
    stack.callback(torch.set_rng_state, torch.get_rng_state())
    for device in devices:
        if device.type != "cpu":
            backend = torch.get_device_module(device)
            stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)


class _Muted:
    """Drops what this thread writes: a `print` in `forward` would otherwise come once for each replay."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self._thread = threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        # A handler that was made during a replay keeps this stream afterwards.
        is_in_replay = self in (sys.stdout, sys.stderr) and threading.get_ident() == self._thread
        return len(text) if is_in_replay or self._stream is None else self._stream.write(text)


class Shared:
    """What a call changes although it was not copied: a parameter that `forward` clamps, or a global tensor."""

    def __init__(self) -> None:
        self._storages: dict[int | None, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        self._generators: dict[int, tuple[torch.Generator, Tensor]] = {}

    def save(self, tensor: Tensor) -> None:
        if storage_of(tensor) not in self._storages:
            storage = tensor.untyped_storage()
            self._storages[storage_of(tensor)] = (storage, storage.clone())

    def save_generator(self, generator: torch.Generator) -> None:
        self._generators.setdefault(generator._cdata, (generator, generator.get_state()))  # type: ignore[attr-defined]

    def __bool__(self) -> bool:
        return bool(self._storages or self._generators)

    def restore(self) -> None:
        for storage, saved in self._storages.values():
            storage.copy_(saved)
        for generator, state in self._generators.values():
            generator.set_state(state)


class Guard(Mode):
    """Saves what is about to be changed and is not the replay's own, and refuses to talk to other ranks."""

    def __init__(self, shared: Shared, own: set[int | None]) -> None:
        super().__init__()
        self._shared = shared
        self._own = own

    def pass_over(self, func: Any, args: Args) -> None:
        # How the result of `torch.tensor` arrives.
        if func is torch.ops.aten.lift_fresh.default:
            self._own.add(storage_of(args[0]))

    def apply(self, func: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
        # Ranks make different numbers of replays, so one would wait for ever.
        if func.namespace in _COLLECTIVES:
            raise UnreadError("collective", name.strip("_"), replay_site())
        if kwargs.get("generator") is not None:
            self._shared.save_generator(kwargs["generator"])
        changed = describe(func).changed(args, kwargs)
        for tensor in tensors_in([changed, _running_statistics(name, args)]):
            if storage_of(tensor) not in self._own and storage_of(tensor) is not None:
                self._shared.save(tensor)
        results = func(*args, **kwargs)
        if not changed:
            self._own.update(map(storage_of, tensors_in([results])))
        return results


def _running_statistics(name: str, args: Args) -> Args:
    """Batch norms update them in training, though their schemas declare no write."""
    if (name in _BATCH_NORMS and args[5]) or name.startswith("batch_norm_gather_stats"):
        return args[3:5]
    return args[1:3] if name == "batch_norm_update_stats" else ()
