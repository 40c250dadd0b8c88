"""What the tests of replays share."""

import json

import torch

from precision_scan.replay.attempt import Attempt
from precision_scan.replay.call import Call
from precision_scan.replay.search import Findings

DEFAULT_RECIPES = ["tf32", "fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole"]
LIMITS = {"error": 0.1, "discrete": 0.5, "blame": 0.01, "avoidable": {"error": 0.01, "weightShare": 0.05, "gain": 5}}
NO_SEARCH = {"error": 1e30, "discrete": 1, "blame": 1e30, "avoidable": None}
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def tried(function, *args, recipes=DEFAULT_RECIPES, limits=LIMITS, trains=False, findings=None, **kwargs):
    """Tries a call, makes it as the program would, and gives the line. `returned` is what the program got."""
    settings = {"recipes": recipes, "limits": limits}
    attempt = Attempt(lambda: Call(function, args, kwargs), settings, findings or Findings(), trains=trains)
    returned = function(*args, **kwargs)
    line = json.loads(json.dumps(attempt.finish(returned), allow_nan=False))
    return {**line, **{recipe["id"]: recipe for recipe in line["recipes"]}, "returned": returned}


def error_of(measured):
    assert measured["broke"] is None, measured["broke"]
    return max(output["error"] for output in measured["outputs"])


def relative_error(found, expected):
    found, expected = found.detach().double(), expected.detach().double()
    return float((found - expected).norm() / (expected - expected.mean()).norm())


def log_probability_error(found, expected):
    found, expected = (logits.detach().double().log_softmax(-1) for logits in (found, expected))
    return float((expected.exp() * (found - expected).square()).sum(-1).mean().sqrt())


def really_run(model, recipe, *inputs):
    """With nothing of ours in the way. A whole recipe changes the model."""
    name, style = recipe.split(":")
    if style == "whole":
        return model.to(DTYPES[name])(*(x.to(DTYPES[name]) if x.is_floating_point() else x for x in inputs))
    with torch.autocast(inputs[0].device.type, DTYPES[name]):
        return model(*inputs)


def assert_close(found, expected, factor=1.25):
    assert expected / factor <= found <= expected * factor
