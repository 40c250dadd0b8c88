"""A replay's stand-in for a function under `functools.lru_cache`."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_shared: weakref.WeakSet[Any] = weakref.WeakSet()


def with_own_cache(cached: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """What one recipe has computed must reach neither another nor the program.

    One that loads a model or draws random numbers would not give the same again, so it keeps the program's cache.
    """
    own = functools.lru_cache(**cached.cache_parameters())(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        if cached not in _shared:
            before = torch.get_rng_state()
            made = own(*args, **kwargs)
            with torch._C._DisableTorchDispatch():
                if not isinstance(made, nn.Module) and torch.equal(torch.get_rng_state(), before):
                    return made
                torch.set_rng_state(before)
            _shared.add(cached)
        return cached(*args, **kwargs)

    vars(call).update(cache_clear=own.cache_clear, cache_info=own.cache_info)
    return functools.update_wrapper(call, function)
