"""The Python that applies a fix. A replay proves the fix by running that same Python."""

import textwrap
from collections.abc import Collection

import torch

from ..sites import FIX_FILE
from .call import Call
from .keep import Keep, Roles
from .layers import is_within
from .recipes import Recipe

# What a model holds is always a `partial` of one of these. `deepcopy` would leave a closure bound to the original
# model, and `pickle` takes only functions of the top level. No name or import may hide one of the user's.
_CAST = """
def _fix_cast(values, dtype):
    import collections.abc, copy, dataclasses

    def one(x):
        if isinstance(x, torch.Tensor):
            return x.to(dtype) if x.is_floating_point() else x
        if isinstance(x, dict):
            parts, put = x, type(x).__setitem__
        elif dataclasses.is_dataclass(type(x)):
            parts, put = {f.name: getattr(x, f.name, None) for f in dataclasses.fields(x)}, object.__setattr__
        elif isinstance(x, collections.abc.Mapping):
            parts, put = getattr(x, "__dict__", {}), object.__setattr__
        else:
            return x
        for key, old in parts.items():
            if (new := _fix_cast(old, dtype)) is not old:
                x = copy.copy(x)
                put(x, key, new)
        return x

    before, layout = torch.utils._pytree.tree_flatten(values)
    after = [one(x) for x in before]
    return values if all(a is b for a, b in zip(after, before)) else layout.unflatten(after)
"""
_INPUTS = """
def _fix_inputs(dtype, module, args, kwargs, but=()):
    args = tuple(x if at in but else _fix_cast(x, dtype) for at, x in enumerate(args))
    return args, {key: x if key in but else _fix_cast(x, dtype) for key, x in kwargs.items()}
"""
_OUTPUTS = """
def _fix_outputs(dtype, module, args, outputs):
    return _fix_cast(outputs, dtype)
"""
# The device is found at each call, since the model may be moved after the fix is applied.
_AUTOCAST = """
def _fix_autocast(enabled, module, forward, /, *args, **kwargs):
    weight = next(module.parameters(), next(module.buffers(), None))
    usual = "cuda" if torch.cuda.is_available() and not torch.is_autocast_enabled("cpu") else "cpu"
    with torch.autocast(usual if weight is None else weight.device.type, {dtype}, enabled):
        return forward(*args, **kwargs)
"""
_TF32 = """
def _fix_tf32(allowed, module, forward, /, *args, **kwargs):
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
    try:
        return forward(*args, **kwargs)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = before
"""
# Libraries read the signature of `forward`, to choose the columns of a data set say.
_WRAP = """
def _fix_forward(module, run, on):
    wrapper = functools.partial(run, on, module, module.forward)
    module.forward = functools.update_wrapper(wrapper, module.forward, ["__name__"])
"""

_LONGEST_LIST = 40

# Statements about one `{module}`.
_TF32_ON = "_fix_forward({module}, _fix_tf32, True)"
_TF32_OFF = "_fix_forward({module}, _fix_tf32, False)"
_AUTOCAST_ON = "_fix_forward({module}, _fix_autocast, True)"
_AUTOCAST_OFF = "_fix_forward({module}, _fix_autocast, False)"
_WIDEN_INPUTS = "{module}.register_forward_pre_hook(functools.partial(_fix_inputs, torch.float32), with_kwargs=True)"
_WIDEN_OUTPUTS = "{module}.register_forward_hook(functools.partial(_fix_outputs, torch.float32))"
_NARROW_INPUTS = "{module}.register_forward_pre_hook(functools.partial(_fix_inputs, {dtype}), with_kwargs=True)"
_NARROW_SOME_INPUTS = _NARROW_INPUTS.replace("{dtype}", "{dtype}, but={keys!a}")
_NARROW_OUTPUTS = "{module}.register_forward_hook(functools.partial(_fix_outputs, {dtype}))"


def apply_fix(module: object, call: Call, recipe: Recipe, keep: Keep) -> None:
    """`module` is a copy of the part of the model that is called, so the code is written for that part."""
    exec(compile(fix_code(call, recipe, keep, root=call.path), FIX_FILE, "exec"), {"model": module})


def fix_code(call: Call, recipe: Recipe, keep: Keep, *, root: str = "") -> str:
    """Turns `model`, the module at `root`, into the recipe's."""
    script = _Script(call, root, recipe.dtype)
    roles = Roles(call, keep)
    if recipe.style == "tf32":
        _write_tf32(script, roles)
    elif recipe.style == "autocast":
        _write_autocast(script, roles, recipe)
    else:
        _write_whole(script, roles, recipe, keep)
    name = f"use_{recipe.id.replace(':', '_')}"
    body = textwrap.indent("\n".join(script.lines), "    ")
    return f"import functools\nimport torch\n{''.join(script.helpers)}\ndef {name}(model):\n{body}\n\n{name}(model)\n"


def _write_tf32(script: "_Script", roles: Roles) -> None:
    script.helpers += [_TF32, _WRAP]
    script.lines.append("torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True")
    script.each(roles.wide - roles.tied, _TF32_OFF)
    script.each(roles.narrow, _TF32_ON)


def _write_autocast(script: "_Script", roles: Roles, recipe: Recipe) -> None:
    script.helpers += [_AUTOCAST.format(dtype=recipe.dtype), _WRAP, _CAST, _INPUTS]
    # All weights are FP32 here, so a tied layer needs nothing.
    narrow, narrowed = roles.narrow, roles.narrowed - roles.tied
    if narrow or narrowed:
        script.helpers.append(_OUTPUTS)
    script.each(roles.entries, _AUTOCAST_ON)
    script.each(roles.wide - roles.tied, _AUTOCAST_OFF, _WIDEN_INPUTS)
    script.each(narrow, _AUTOCAST_ON, _WIDEN_OUTPUTS)
    script.each(narrowed, _NARROW_OUTPUTS)


def _write_whole(script: "_Script", roles: Roles, recipe: Recipe, keep: Keep) -> None:
    script.helpers += [_CAST, _INPUTS]
    if roles.narrow or roles.narrowed:
        script.helpers.append(_OUTPUTS)
    if roles.holders:
        script.lines.append("wide = set()")
        script.each(roles.holders, "wide.update({module}.parameters(False), {module}.buffers(False))")
        script.lines += [
            "for weight in [*model.parameters(), *model.buffers()]:",
            "    if weight.is_floating_point():",
            f"        weight.data = weight.data.to(torch.float32 if weight in wide else {recipe.dtype})",
        ]
    else:
        script.lines.append("model.half()" if recipe.dtype is torch.float16 else "model.bfloat16()")
    with_wide_inputs = roles.entries & {path for path, _, _ in keep.inputs}
    script.each(roles.entries - with_wide_inputs, _NARROW_INPUTS)
    for entry in sorted(with_wide_inputs):
        inputs = sorted(each[1:] for each in keep.inputs if each[0] == entry)
        keys = [key for name_and_position in inputs for key in name_and_position if key is not None]
        script.each([entry], _NARROW_SOME_INPUTS, keys=keys)
    script.each(roles.wide, _WIDEN_INPUTS)
    script.each(roles.narrow, _NARROW_INPUTS, _WIDEN_OUTPUTS)
    script.each(roles.narrowed, _NARROW_OUTPUTS)


class _Script:
    """Names from the model enter it only as string literals, in ASCII."""

    def __init__(self, call: Call, root: str, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._layers = call.layers
        self._root = root
        self.helpers: list[str] = []
        self.lines: list[str] = []

    def each(self, paths: Collection[str], *statements: str, **fields: object) -> None:
        by_pattern: dict[str, list[str]] = {}
        for path, pattern in self._layers.patterns.items():
            if path in paths and is_within(path, self._root):
                name = path.removeprefix(self._root).removeprefix(".")
                by_pattern.setdefault(pattern, []).append(name)
        items = [item for names in by_pattern.values() for item in _list_items(names)]
        if items == [ascii("")]:
            self.lines += [statement.format(module="model", dtype=self._dtype, **fields) for statement in statements]
        elif items:
            listed = ", ".join(items)
            if len(listed) > _LONGEST_LIST:
                listed = "\n" + "".join(f"    {item},\n" for item in items)
            self.lines.append(f"for module in map(model.get_submodule, [{listed}]):")
            self.lines += ["    " + each.format(module="module", dtype=self._dtype, **fields) for each in statements]


def _list_items(names: list[str]) -> list[str]:
    """Repeats that are numbered in a row make one."""
    parts = names[0].split(".")
    for at, part in enumerate(parts):
        if len(names) > 2 and part.isascii() and part.isdecimal():
            numbers = range(int(part), int(part) + len(names))
            before, after = ".".join([*parts[:at], ""]), ".".join(["", *parts[at + 1 :]])
            if names == [f"{before}{number}{after}" for number in numbers]:
                template = "{}".join(text.replace("{", "{{").replace("}", "}}") for text in (before, after))
                return [f"*map({template!a}.format, range({numbers.start}, {numbers.stop}))"]
    return list(map(ascii, names))
