"""What the program's side of `plan` answers. The command's own tests run it whole."""

import json
import sys
from types import SimpleNamespace

import torch
from torch import nn

from precision_scan.planning.keeper import Keeper
from precision_scan.planning.parts import Link, Part
from precision_scan.planning.replays import Replays


def measured_with(weight, model, scratch):
    """The answer for a model of one weight, which is 1 in the reference."""
    nn.init.ones_(model.weight)
    part = Part(model, [Link("weight", 0, 0, 0, 1)])
    part.hear(((torch.ones(1),), {}))
    load = {"kind": "load", "tensors": [[0, "float32", 4]]}
    requests = iter([{"kind": "expect", "call": 0}, load, {"kind": "measure", "call": 0, "dtype": "float32"}, None])
    answers = []
    channel = SimpleNamespace(
        receive=lambda: next(requests),
        receive_values=lambda *_: torch.tensor([weight]),
        send=lambda answer: answers.append(json.loads(json.dumps(answer, allow_nan=False))),
    )
    Replays({0: part}, channel, scratch).serve(None)
    return answers[-1]


def test_code_that_exits_on_bad_values_only_breaks_those_weights(tmp_path):
    class Careful(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y if y < 100 else sys.exit(1)

    assert measured_with(1.5, Careful(1, 1, bias=False), tmp_path)["outputs"][0]["error"] == 0.5
    assert measured_with(1000.0, Careful(1, 1, bias=False), tmp_path)["broke"]["message"] == "SystemExit: 1"


def test_running_out_of_memory_while_copying_a_call_does_not_fail_the_program(tmp_path):
    class First(nn.Module):
        def forward(self, x):
            return x[0] * 2

    keeper, model, sent = Keeper("", tmp_path, None), First(), []
    keeper._parts[0] = keeper._part_of[model] = Part(model, [])
    keeper._channel = SimpleNamespace(send=sent.append, receive=lambda: None)
    # A view of one value, whose copy would take 4 PiB.
    assert keeper._call(nn.Module.__call__, model, torch.ones(1).expand(1 << 50)) == 2
    keeper._finish(has_failed=False)
    assert [(end["calls"], end["failure"]["code"]) for end in sent] == [([], "out-of-memory")]
