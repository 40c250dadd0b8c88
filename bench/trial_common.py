"""What the benchmarks of `trial` share: trying one call, and really running it with nothing of ours in the way."""

import math
import sys
from collections.abc import Mapping
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
from precision_scan.replay.attempt import Attempt  # noqa: E402
from precision_scan.replay.call import Call  # noqa: E402
from precision_scan.replay.search import Findings  # noqa: E402

RECIPES = ["tf32", "fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole"]
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
LIMITS = {"error": 0.1, "discrete": 0.5, "blame": 0.01, "avoidable": {"error": 0.01, "weightShare": 0.05, "gain": 5}}
NO_SEARCH = {"error": math.inf, "discrete": 1, "blame": math.inf, "avoidable": None}


def tried(model, inputs, *, limits=LIMITS, trains=False, **options):
    """The recording's line, and what the call itself returned."""
    settings = {"recipes": RECIPES, "limits": limits}
    attempt = Attempt(lambda: Call(model, (), inputs), settings, Findings(), trains=trains, **options)
    returned = model(**inputs)
    line = attempt.finish(returned)
    assert line["unread"] is None, line["unread"]
    return line, returned


def error_of(measured):
    return None if measured["broke"] else max(output["error"] for output in measured["outputs"])


def describe_fix(fix):
    return ", ".join(f"`{part}`" for part in [*fix["modules"], *fix["inputs"], *fix["lines"]])


def allow_tf32(allowed):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def in_recipe(model, recipe):
    """A function that calls the model as a user of the recipe would. A whole recipe changes the model."""
    name, _, style = recipe.partition(":")
    allow_tf32(name == "tf32")
    if style == "autocast":
        return torch.autocast(next(model.parameters()).device.type, DTYPES[name])(model.__call__)
    if style == "whole":
        model.to(DTYPES[name])
        return lambda **inputs: model(
            **{key: x.to(DTYPES[name]) if x.is_floating_point() else x for key, x in inputs.items()}
        )
    return model


def real_error(model, inputs, expected, recipe="fp32", code=""):
    """The output error as the docs define it, worked out apart from the code that it checks."""
    run = in_recipe(model, recipe)
    exec(code, {"model": model})
    found = run(**inputs)
    allow_tf32(False)
    if not isinstance(expected, Mapping):
        found, expected = {"output": found}, {"output": expected}
    errors = [_error(name, found[name], values) for name, values in expected.items() if torch.is_tensor(values)]
    return max(errors) if all(map(math.isfinite, errors)) else None


def _error(name, found, expected):
    found, expected = found.detach().double(), expected.detach().double()
    if name == "logits":
        found, expected = found.log_softmax(-1), expected.log_softmax(-1)
        return float((expected.exp() * (found - expected).square()).sum(-1).mean().sqrt())
    return float((found - expected).norm() / (expected - (expected.mean() if expected.numel() > 16 else 0)).norm())


def worst_ratio(pairs):
    """Two runs that both break agree."""
    ratios = [math.inf if None in pair else max(pair) / max(min(pair), 1e-12) for pair in pairs if pair != (None, None)]
    return max(ratios, default=1)
