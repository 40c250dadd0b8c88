"""Answers the command, once the program has made its calls. Every replay runs on weights that the command has sent."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from ..door.handover import write_tensors
from ..replay.call import Call
from ..replay.error import Reference
from ..replay.recipes import FP32, RECIPES, Recipe
from ..replay.stage import Stage, casts, staged
from ..replay.unread import UnreadError, as_unread, is_out_of_memory, message_of
from .channel import Channel, Json
from .importance import always_with_gradients, back_propagate, followed_outputs
from .parts import Link, Part, weights_of

_RECIPES = {"float32": FP32, "float16": RECIPES["fp16:whole"], "bfloat16": RECIPES["bf16:whole"]}


class Replays:
    def __init__(self, parts: dict[int, Part], channel: Channel, scratch: Path) -> None:
        self._parts = parts
        self._channel = channel
        self._scratch = scratch
        self._calls = [(number, arguments) for number, part in parts.items() for arguments in part.calls.values()]
        self._links: dict[Tensor, list[Link]] = {}
        self._values: dict[Tensor, Tensor] = {}
        """What stands in for each of the program's weights, flat and in FP32."""
        self._squares: dict[int, Tensor] = {}

    def serve(self, failure: Json | None) -> None:
        answers = {"load": self._load, "learn": self._learn, "write": self._write}
        answers |= {"expect": self._expect, "measure": self._measure}
        try:
            with torch.inference_mode(False):
                self._find_weights()
        except (UnreadError, RuntimeError) as error:
            self._calls, failure = [], as_unread(error).json
        self._channel.send({"kind": "end", "calls": [number for number, _ in self._calls], "failure": failure})
        while (request := self._channel.receive()) is not None:
            try:
                with torch.inference_mode(False), torch.no_grad():
                    answer = answers[request["kind"]](request)
            except ConnectionError:
                raise
            except (Exception, SystemExit) as error:
                self._channel.send({"failure": as_unread(error).json})
                return
            self._channel.send(answer)

    def _find_weights(self) -> None:
        for part in self._parts.values():
            weights = weights_of(part.module)
            links: defaultdict[Tensor, list[Link]] = defaultdict(list)
            for link in part.links:
                weight = weights.get(link.weight)
                if weight is None or weight.is_meta or weight.numel() < link.weight_start + link.count:
                    raise UnreadError("changed", link.weight)
                links[weight].append(link)
            self._links.update(links)
        self._values = {weight: weight.detach().to(torch.float32, copy=True).reshape(-1) for weight in self._links}

    def _load(self, request: Json) -> Json:
        """The file's own values come this way too, as the program may hold them in fewer bits, or have trained them."""
        users: defaultdict[int, list[tuple[Tensor, Link]]] = defaultdict(list)
        for weight, links in self._links.items():
            for link in links:
                users[link.tensor].append((self._values[weight], link))
        for index, dtype, size in request["tensors"]:
            received = self._channel.receive_values(dtype, size)
            for values, link in users[index]:
                link.of_weight(values).copy_(link.of_tensor(received))
        return {}

    def _call(self, index: int) -> Call:
        number, (args, kwargs) = self._calls[index]
        return Call(self._parts[number].module, args, kwargs)

    def _wide_in(self, call: Call, recipe: Recipe) -> set[int]:
        """What transformers keeps in FP32 within a 16-bit model: the layers that it names, and rotary frequencies."""
        lists = ["_keep_in_fp32_modules_strict", *(["_keep_in_fp32_modules"] if recipe.dtype is torch.float16 else [])]
        modules = call.layers.modules.values()
        layers = {layer for module in modules for name in lists for layer in getattr(module, name, None) or ()}

        def is_wide(weight: Tensor, path: str, name: str) -> bool:
            is_computed = weight not in self._values and not isinstance(weight, nn.Parameter)
            if is_computed and weight.dim() == 1 and weight.dtype is torch.float32:
                return True
            return any(f".{layer}." in f".{path}.{name}." for layer in layers)

        return {key for key, weight in call.weights.items() if is_wide(weight, *call.owners[key])}

    @contextlib.contextmanager
    def _staged(self, call: Call, recipe: Recipe) -> Iterator[Stage]:
        wide = self._wide_in(call, recipe)
        cast = casts(call, recipe, wide)

        def convert(tensor: Tensor, is_weight: bool) -> Tensor:
            if tensor not in self._values:
                return cast(tensor, is_weight)
            values = self._values[tensor].view(tensor.shape)
            return values if id(tensor) in wide else values.to(recipe.stored_dtype)

        with staged(call, recipe, convert) as stage:
            # A checkpoint is made to be run, and a loader leaves it in this mode.
            if isinstance(stage.function, nn.Module):
                stage.function.eval()
            yield stage

    def _learn(self, request: Json) -> Json:
        """Adds one call's squared gradients to those of the tensors that are planned."""
        for index, count in request["tensors"]:
            if index not in self._squares:
                self._squares[index] = torch.zeros(count, dtype=torch.float32, device="cpu")
        call = self._call(request["call"])
        for mode in (contextlib.nullcontext, always_with_gradients):
            with torch.enable_grad(), self._staged(call, FP32) as stage:
                weights = self._follow_weights(stage, request["share"] / request["directions"])
                with mode():
                    returned = stage.must_run()
                followed = followed_outputs(returned, call)
                if not followed:
                    continue
                try:
                    back_propagate(followed, weights, request["directions"], seed=request["call"])
                except RuntimeError as error:
                    if is_out_of_memory(error):
                        raise
                    raise UnreadError("backward-raised", message_of(error)) from error
                return {}
        raise UnreadError("no-gradient", type(call.function).__name__)

    def _follow_weights(self, stage: Stage, share: float) -> dict[Tensor, Callable[[Tensor], None]]:
        def add_squares(links: list[Link], gradient: Tensor) -> None:
            flat = gradient.to_dense().reshape(-1).cpu()
            for link in links:
                piece = link.of_weight(flat)
                link.of_tensor(self._squares[link.tensor]).addcmul_(piece, piece, value=share)

        for parameter in stage.copier.parameters:
            parameter.requires_grad_(False)
        followed: dict[Tensor, Callable[[Tensor], None]] = {}
        for weight, links in self._links.items():
            planned = [link for link in links if link.tensor in self._squares]
            if planned and stage.copier.knows(weight):
                followed[stage.copier.copy(weight).requires_grad_()] = functools.partial(add_squares, planned)
        return followed

    def _write(self, request: Json) -> Json:
        """In BF16, and as roots: the command squares them again, as it does any gradient."""
        squares = self._squares
        if not all(square.isfinite().all() for square in squares.values()):
            raise UnreadError("backward-raised", "its gradients hold NaN or Inf")
        roots = {index: squares.pop(index).sqrt_().bfloat16().view(shape) for index, shape in request["shapes"]}
        write_tensors(Path(request["path"]), roots)
        return {}

    def _reference_file(self, index: int) -> Path:
        """On disk, as a language model's logits for a few calls may be larger than its weights."""
        return self._scratch / f"reference-{index}"

    def _expect(self, request: Json) -> Json:
        call = self._call(request["call"])
        with self._staged(call, FP32) as stage:
            reference = Reference(stage.must_run(), call)
        if all(output.kind == "integer" or output.is_all_zero for output in reference.outputs.values()):
            raise UnreadError("no-output")
        torch.save(reference, self._reference_file(request["call"]))
        return {}

    def _measure(self, request: Json) -> Json:
        reference: Reference = torch.load(self._reference_file(request["call"]), weights_only=False)
        with self._staged(self._call(request["call"]), _RECIPES[request["dtype"]]) as stage:
            return reference.compare(stage.try_run()).as_json()
