"""Modules that compile, spread or shard another."""

from torch import nn

# By name, so that none of their packages need be imported.
_INNER = {
    "OptimizedModule": "_orig_mod",
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "DeepSpeedEngine": "module",
    "_FabricModule": "_forward_module",
}
_PREFIXES = frozenset({"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"})
_SHARDING = frozenset({"FSDPModule", "FullyShardedDataParallel", "DTensor"})


def _inner_name(module: nn.Module) -> str | None:
    return next((_INNER[kind.__name__] for kind in type(module).__mro__ if kind.__name__ in _INNER), None)


def wrapped_by(module: nn.Module) -> nn.Module | None:
    name = _inner_name(module)
    return None if name is None else module._modules.get(name)


def is_wrapped_in(module: nn.Module, child: str) -> bool:
    """Whether a child's name is a wrapper's prefix, and no part of the model's own paths."""
    return child in _PREFIXES or child == _inner_name(module)


def unwrapped(module: nn.Module) -> nn.Module:
    inner = wrapped_by(module)
    return module if inner is None else unwrapped(inner)


def only_passes_on(module: nn.Module) -> bool:
    """Whether its call is a way to reach other modules, in this thread."""
    if isinstance(module, nn.DataParallel):
        return len(module.device_ids) <= 1
    # Lightning sends `training_step` through DDP in the guise of the module's `forward`.
    redirected = getattr(vars(module).get("forward"), "__qualname__", "")
    return wrapped_by(module) is not None or redirected.startswith("_ForwardRedirection.")


def is_sharded(module: nn.Module) -> bool:
    """Every rank finds the same, so none waits for another."""
    parameters = list(module.parameters())
    kinds = {type(part) for part in (*module.modules(), *parameters)}
    if any(base.__name__ in _SHARDING for kind in kinds for base in kind.__mro__):
        return True
    # DeepSpeed's ZeRO-3 marks its parameters.
    return any(hasattr(parameter, "ds_id") for parameter in parameters)
