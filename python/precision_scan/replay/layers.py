"""The parts of a model: their paths, and which of them are repeats of one layer."""

from collections import Counter, defaultdict

from torch import Tensor, nn

from ..names import join
from ..wrappers import unwrapped

_HOLDERS = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


class Layers:
    """Paths are those of the whole model, also where a program calls only a part of it."""

    def __init__(self, model: nn.Module | None) -> None:
        self.modules: dict[str, nn.Module] = {}
        self.patterns: dict[str, str] = {}
        """Each path, with * for the number of a repeated layer."""
        self.members: defaultdict[str, list[str]] = defaultdict(list)
        """The paths of each pattern."""
        self.parents: dict[str, str] = {}
        self._paths: dict[int, str] = {}
        self._weights: dict[str, dict[str, Tensor]] = {}
        if model is not None:
            self._add(unwrapped(model), "", "")

    def _add(self, module: nn.Module, path: str, pattern: str) -> None:
        self._paths[id(module)] = path
        self.modules[path] = module
        self.patterns[path] = pattern
        self.members[pattern].append(path)
        children = {name: unwrapped(child) for name, child in module.named_children()}
        kinds = Counter(map(type, children.values()))
        for name, child in children.items():
            if id(child) in self._paths:
                continue
            # The layers of a plain Sequential are alike only in their class.
            is_block = bool(child._modules) or not isinstance(module, nn.Sequential)
            is_repeat = name.isdecimal() and kinds[type(child)] > 1 and is_block
            self.parents[join(path, name)] = path
            self._add(child, join(path, name), join(pattern, "*" if is_repeat else name))

    def path_of(self, module: object) -> str | None:
        return self._paths.get(id(module))

    def within(self, path: str) -> list[str]:
        return [other for other in self.modules if is_within(other, path)]

    def weights(self, path: str) -> dict[str, Tensor]:
        """The floating parameters and buffers of the module itself."""
        if path not in self._weights:
            module = self.modules[path]
            named = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
            self._weights[path] = {name: tensor for name, tensor in named if tensor.is_floating_point()}
        return self._weights[path]

    def below(self, pattern: str) -> set[str]:
        """The patterns of a module's layers, looking through the lists and dicts that only hold them."""
        found: set[str] = set()
        for path, parent in self.parents.items():
            if self.patterns[parent] == pattern:
                is_holder = isinstance(self.modules[path], _HOLDERS)
                found |= self.below(self.patterns[path]) if is_holder else {self.patterns[path]}
        return found

    def alike(self, pattern: str) -> set[str]:
        """The patterns with the same place in the same class of layer, as an encoder and a decoder both have."""
        place = self._place(self.members[pattern][0])
        return {self.patterns[path] for path in self.modules if self._place(path) == place}

    def _place(self, path: str) -> object:
        name = path.rpartition(".")[2]
        if not path or name.isdecimal():
            return self.patterns[path]
        return type(self.modules[self.parents[path]]), name, type(self.modules[path])


def is_within(path: str, outer: str) -> bool:
    return not outer or path == outer or path.startswith(outer + ".")
