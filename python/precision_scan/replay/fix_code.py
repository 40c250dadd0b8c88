"""The Python that applies a fix. A replay proves the fix by running that same Python."""

import textwrap
from collections.abc import Collection

import torch

from ..sites import FIX_FILE
from .call import Call
from .keep import Keep, Roles
from .layers import is_within
from .recipes import Recipe

_CAST = """
def cast(values, dtype):
    def one(x):
        return x.to(dtype) if x.is_floating_point() else x

    return torch.utils._pytree.tree_map_only(torch.Tensor, one, values)
"""
_CAST_INPUTS = """
def cast_inputs(module, dtype):
    module.register_forward_pre_hook(lambda _, *given: cast(given, dtype), with_kwargs=True)
"""
_CAST_SOME_INPUTS = """
def cast_inputs(module, dtype, but=()):
    def hook(_, args, kwargs):
        args = tuple(x if at in but else cast(x, dtype) for at, x in enumerate(args))
        return args, {key: x if key in but else cast(x, dtype) for key, x in kwargs.items()}

    module.register_forward_pre_hook(hook, with_kwargs=True)
"""
_CAST_OUTPUTS = """
def cast_outputs(module, dtype):
    module.register_forward_hook(lambda _, args, outputs: cast(outputs, dtype))
"""
_AUTOCAST = """
@contextlib.contextmanager
def autocast(enabled):
    with torch.autocast({device}, {dtype}, enabled):
        yield
"""
_TF32 = """
@contextlib.contextmanager
def tf32(allowed):
    before = torch.backends.cuda.matmul.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = before
"""

_LONGEST_LIST = 40

# Statements about one `{module}`.
_TF32_ON = "{module}.forward = tf32(True)({module}.forward)"
_TF32_OFF = "{module}.forward = tf32(False)({module}.forward)"
_AUTOCAST_ON = "{module}.forward = autocast(True)({module}.forward)"
_AUTOCAST_OFF = "{module}.forward = autocast(False)({module}.forward)"
_WIDEN_INPUTS = "cast_inputs({module}, torch.float32)"
_WIDEN_OUTPUTS = "cast_outputs({module}, torch.float32)"
_NARROW_INPUTS = "cast_inputs({module}, {dtype})"
_NARROW_OUTPUTS = "cast_outputs({module}, {dtype})"


def apply_fix(module: object, call: Call, recipe: Recipe, keep: Keep) -> None:
    """`module` is a copy of the part of the model that is called, so the code is written for that part."""
    exec(compile(fix_code(call, recipe, keep, root=call.path), FIX_FILE, "exec"), {"model": module})


def fix_code(call: Call, recipe: Recipe, keep: Keep, *, root: str = "") -> str:
    """Turns `model`, the module at `root`, into the recipe's. As a function, it hides none of the user's names."""
    script = _Script(call, root, recipe.dtype)
    roles = Roles(call, keep)
    if recipe.style == "tf32":
        _write_tf32(script, roles)
    elif recipe.style == "autocast":
        _write_autocast(script, roles, recipe)
    else:
        _write_whole(script, roles, recipe, keep)
    name = f"use_{recipe.id.replace(':', '_')}"
    imports = "import torch\n" if recipe.style == "whole" else "import contextlib\nimport torch\n"
    body = "\n\n".join([*(helper.strip() for helper in script.helpers), "\n".join(script.lines)])
    return f"{imports}\ndef {name}(model):\n{textwrap.indent(body, '    ')}\n\n{name}(model)\n"


def _write_tf32(script: "_Script", roles: Roles) -> None:
    script.helpers.append(_TF32)
    script.lines.append("torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True")
    script.each(roles.wide - roles.tied, _TF32_OFF)
    script.each(roles.narrow, _TF32_ON)


def _write_autocast(script: "_Script", roles: Roles, recipe: Recipe) -> None:
    # It is found at each call, since the model may be moved after the fix is applied.
    device = "next(model.parameters()).device.type"
    if not script.has_parameters:
        device = '"cuda" if torch.cuda.is_available() else "cpu"'
    script.helpers += [_AUTOCAST.format(device=device, dtype=recipe.dtype), _CAST, _CAST_INPUTS]
    # All weights are FP32 here, so a tied layer needs nothing.
    narrow, narrowed = roles.narrow, roles.narrowed - roles.tied
    if narrow or narrowed:
        script.helpers.append(_CAST_OUTPUTS)
    script.each(roles.entries, _AUTOCAST_ON)
    script.each(roles.wide - roles.tied, _AUTOCAST_OFF, _WIDEN_INPUTS)
    script.each(narrow, _AUTOCAST_ON, _WIDEN_OUTPUTS)
    script.each(narrowed, _NARROW_OUTPUTS)


def _write_whole(script: "_Script", roles: Roles, recipe: Recipe, keep: Keep) -> None:
    script.helpers += [_CAST, _CAST_SOME_INPUTS if keep.inputs else _CAST_INPUTS]
    if roles.narrow or roles.narrowed:
        script.helpers.append(_CAST_OUTPUTS)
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
        script.each([entry], "cast_inputs({module}, {dtype}, but={keys!a})", keys=keys)
    script.each(roles.wide, _WIDEN_INPUTS)
    script.each(roles.narrow, _NARROW_INPUTS, _WIDEN_OUTPUTS)
    script.each(roles.narrowed, _NARROW_OUTPUTS)


class _Script:
    """Names from the model enter it only as string literals, in ASCII."""

    def __init__(self, call: Call, root: str, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._layers = call.layers
        self._root = root
        self.has_parameters = next(call.layers.modules[root].parameters(), None) is not None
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
