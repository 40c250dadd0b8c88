"""Shows the command each module that the program calls, and keeps some calls of those that hold the file's weights."""

import atexit
import contextlib
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from ..backups import Backups
from ..calls import forward_around
from ..compiled import Eagerness
from ..patches import Function, Inside, Patch, after_import, before_exit_at_once
from ..replay.unread import UnreadError, as_unread
from ..tensors import is_capturing, is_plain
from ..wrappers import is_sharded, only_passes_on, unwrapped
from .channel import Channel, Json
from .generation import as_one_call, continues_a_cache, inputs_of_generate
from .parts import Arguments, Link, Part, weights_of
from .replays import Replays

_GENERATION = "transformers.generation.utils"
_LAST_STEP = 3


class Keeper:
    def __init__(self, address: str, scratch: Path, backups: Backups) -> None:
        self._address = address
        self._scratch = scratch
        self._backups = backups
        self._channel: Channel | None = None
        self._is_open = True
        self._parts: dict[int, Part] = {}
        self._part_of: Any = WeakIdKeyDictionary()
        self._passed_over: Any = WeakIdKeyDictionary()
        """How often each module that is not the file's has been called."""
        self._failure: Json | None = None
        self._steps = 0
        self._in_call = Inside()
        self._one_at_a_time = threading.Lock()

    def open(self) -> None:
        Eagerness().switch(True)
        Patch(nn.Module, "__call__", self._call).switch(True)
        before_exit_at_once(lambda status: self._finish(has_failed=status != 0)).switch(True)
        after_import(_GENERATION, self._watch_generate)
        Patch(Optimizer, "__init__", self._make_optimizer).switch(True)
        register_optimizer_step_pre_hook(self._before_step)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)
        atexit.register(lambda: self._finish(has_failed=hasattr(sys, "last_value")))

    def _watch_generate(self) -> None:
        Patch(sys.modules[_GENERATION].GenerationMixin, "generate", self._generate).switch(True)

    @property
    def _is_listening(self) -> bool:
        return self._is_open and not self._in_call and not torch._C._is_tracing() and not is_capturing()

    def _call(self, original: Function, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not self._is_listening or only_passes_on(module):
            return original(module, *args, **kwargs)
        with self._in_call:
            part = self._part(unwrapped(module))
            if part is not None and not continues_a_cache(kwargs):
                self._keep(part, (args, kwargs))
            return original(module, *args, **kwargs)

    def _generate(self, original: Function, model: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        inputs = inputs_of_generate(model, args, kwargs) if self._is_listening else None
        part = None if inputs is None else self._part(model)
        if inputs is None or part is None:
            return original(model, *args, **kwargs)
        with self._in_call:
            generated = original(model, *args, **kwargs)
        arguments = as_one_call(model, inputs, generated)
        if arguments is not None:
            self._keep(part, arguments)
        return generated

    def _keep(self, part: Part, arguments: Arguments) -> None:
        with self._one_at_a_time:
            try:
                part.hear(arguments)
            except Exception as error:
                self._failure = as_unread(error).json

    def _part(self, module: nn.Module) -> Part | None:
        with self._one_at_a_time:
            if module not in self._part_of:
                times = self._passed_over[module] = self._passed_over.get(module, 0) + 1
                # A program may call its model once before it loads the weights, so ask again, ever more seldom.
                if times.bit_count() == 1 and (part := self._offer(module)) is not None:
                    self._part_of[module] = part
            return self._part_of.get(module)  # type: ignore[no-any-return]

    def _offer(self, module: nn.Module) -> Part | None:
        parameters = list(module.parameters())
        if not parameters or any(map(nn.parameter.is_lazy, parameters)):
            return None
        weights = {name: each for name, each in weights_of(module).items() if is_plain(each) and not each.is_meta}
        if is_sharded(module) or any(parameter.is_meta for parameter in parameters):
            self._failure = UnreadError("sharded" if is_sharded(module) else "offloaded").json
            weights = {}
        try:
            channel = self._channel = self._channel or Channel(self._address)
            channel.send({"kind": "module", **_described(module, weights)})
            while (request := channel.receive()) is not None and request["kind"] == "sample":
                channel.send({"values": [_sample(weights[name], places) for name, places in request["samples"]]})
        except OSError:
            # A process on another machine, or one that outlives the command.
            request = None
        if request is None:
            self._is_open = False
        if request is None or request["part"] is None:
            return None
        links = [Link(*link) for link in request["links"]]
        return self._parts.setdefault(request["part"], Part(module, links))

    def _make_optimizer(self, original: Function, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self._backups.watch()

    def _before_step(self, optimizer: Optimizer, *_: object) -> None:
        """A program that trains the model may run for days, and then save over the file."""
        trained = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        if any(id(parameter) in trained for module in self._part_of for parameter in module.parameters()):
            self._steps += 1
            # An optimizer that was unpickled has not been seen before.
            self._backups.watch()
            if self._steps >= _LAST_STEP:
                self._backups.cut_short()

    def _forked(self) -> None:
        """A child of a process that is under way only helps it, by loading data say."""
        if self._channel is not None:
            self._channel.close()
            self._channel = None
            self._is_open = False

    def _finish(self, *, has_failed: bool) -> None:
        channel, self._channel = self._channel, None
        self._is_open = False
        if channel is None or has_failed or os.environ.get("RANK", "0") != "0":
            return
        try:
            # The program's own output then comes before the wait.
            with contextlib.suppress(AttributeError, OSError, ValueError):
                sys.stdout.flush()
            Replays(self._parts, channel, self._scratch).serve(self._failure)
        except ConnectionError:
            pass
        except KeyboardInterrupt:
            # Python ignores what an exit handler raises, and the program would seem to have ended well.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)


def _described(module: nn.Module, weights: dict[str, Tensor]) -> Json:
    caller = forward_around()
    return {
        "name": type(module).__name__,
        "caller": None if caller is None else type(caller).__name__,
        "weights": [
            {"name": name, "shape": list(each.shape), "isParameter": isinstance(each, nn.Parameter)}
            for name, each in weights.items()
        ],
    }


def _sample(weight: Tensor, places: list[int]) -> list[float]:
    return weight.detach().reshape(-1)[places].float().nan_to_num(0.0, 0.0, 0.0).tolist()
