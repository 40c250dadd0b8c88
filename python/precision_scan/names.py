"""The paths of modules and parameters, which are the same in every step and on every rank."""

import gc
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from .wrappers import is_wrapped_in

_Kind = TypeVar("_Kind")


class Repeats:
    """Numbers a name from its second use on."""

    def __init__(self) -> None:
        self._uses: Counter[tuple[str, str]] = Counter()

    def next(self, name: str, mark: str = "#", ending: str = "") -> str:
        self._uses[name, ending] += 1
        uses = self._uses[name, ending]
        return f"{name}{ending}" if uses == 1 else f"{name}{mark}{uses}{ending}"


class Names:
    """The first model's paths are those of its state dict. A further model's start with its class."""

    def __init__(self) -> None:
        self._paths: Any = WeakIdKeyDictionary()
        self._models: Any = WeakIdKeyDictionary()
        self._modules: weakref.WeakValueDictionary[str, nn.Module] = weakref.WeakValueDictionary()
        self._roots = Repeats()
        self._parameters = Repeats()
        self._has_model = False
        self._searched: set[type] = set()

    def of_module(self, module: nn.Module, caller: str) -> str:
        """`caller` is the path of the module that calls it, if any."""
        if module not in self._paths:
            self._learn(module, caller)
        return self._paths.get(module) or type(module).__name__

    def of_parameter(self, parameter: Tensor, user: str) -> str:
        """`user` is the path of a module that uses it, which names a parameter that belongs to none."""
        if parameter not in self._paths:
            # FSDP swaps a module's shards for whole parameters while it runs.
            held = self._modules[user].named_parameters(recurse=False) if user in self._modules else ()
            own = next((join(user, name) for name, candidate in held if candidate is parameter), None)
            self._paths[parameter] = own or self._parameters.next(join(user, "parameter"))
        return str(self._paths[parameter])

    def of_part(self, module: nn.Module, name: str) -> str:
        """A parameter that its module holds only while it runs."""
        return join(self._paths.get(module, ""), name)

    def model_of(self, module: nn.Module) -> nn.Module:
        """The whole model of which a module is a part."""
        model = self._models[module]() if module in self._models else None
        return module if model is None else model

    def _learn(self, module: nn.Module, caller: str) -> None:
        # Modules that are made afresh for each call, such as a loss or a slice of a Sequential, are not numbered.
        is_model = any(parameter not in self._paths for parameter in module.parameters())
        root = module
        if not caller and (is_model or type(module) not in self._searched):
            self._searched.add(type(module))
            root = _owner_of(module)
        prefix = join(caller, type(_unwrapped(root)).__name__)
        if is_model or root is not module:
            prefix = self._roots.next(prefix) if self._has_model or caller else ""
            self._has_model = True
        for path, part in _parts(root, prefix, set()):
            self._paths.setdefault(part, path)
            self._modules.setdefault(path, part)
            self._models.setdefault(part, weakref.ref(root))
            for name, parameter in part.named_parameters(recurse=False):
                if parameter not in self._paths:
                    self._paths[parameter] = self._parameters.next(join(self._paths[part], name))


def has_parameters(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def instances_of(kind: type[_Kind]) -> list[_Kind]:
    # Not isinstance, which would ask every lazy proxy in the process for its class.
    return [item for item in gc.get_objects() if issubclass(type(item), kind)]


def _owner_of(module: nn.Module) -> nn.Module:
    """Lightning's `training_step` and `generate` call a model's parts without calling the model."""
    parents = {
        id(child): parent for parent in instances_of(nn.Module) for child in vars(parent).get("_modules", {}).values()
    }
    # Each link is used once, because a part may hold its own model.
    while id(module) in parents:
        module = parents.pop(id(module))
    return module


def _parts(module: nn.Module, path: str, seen: set[int]) -> Iterator[tuple[str, nn.Module]]:
    seen.add(id(module))
    yield path, module
    for name, child in module.named_children():
        if id(child) not in seen:
            yield from _parts(child, path if is_wrapped_in(module, name) else join(path, name), seen)


def _unwrapped(module: nn.Module) -> nn.Module:
    for name, child in module.named_children():
        if is_wrapped_in(module, name):
            return _unwrapped(child)
    return module


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
