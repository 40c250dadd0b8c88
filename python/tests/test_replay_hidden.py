"""Faults that a call's own outputs do not show."""

import copy

import pytest
import torch
from replaying import NO_SEARCH, assert_close, error_of, relative_error, tried
from test_replay_programs import calls_of, trial
from torch import nn

from precision_scan.replay.unrounded import keeping_originals


class Deviation(nn.Module):
    """Pools as a speaker model does. FP16 rounds its epsilon to zero."""

    def __init__(self):
        super().__init__()
        self.frames, self.head = nn.Linear(8, 16), nn.Linear(16, 4)

    def forward(self, x):
        return self.head(torch.sqrt(self.frames(x).tanh().var(1) + 1e-8))


def has_finite_gradients(model, x):
    with torch.autocast("cpu", torch.float16):
        output = model(x)
    assert output.isfinite().all()
    output.float().mean().backward()
    return all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_gradients_that_are_nan_at_every_scale_break_and_the_fix_mends_them():
    torch.manual_seed(0)
    model, x = Deviation(), torch.randn(32, 20, 8)
    x[0] = 0
    assert not has_finite_gradients(copy.deepcopy(model), x)
    line = tried(model, x, recipes=["fp16:autocast", "bf16:autocast"], trains=True)
    assert line["bf16:autocast"]["broke"] is None
    half = line["fp16:autocast"]
    assert half["broke"] == {"cause": "nan", "output": "the gradients"}
    assert [source["name"] for source in half["blame"]] == ["add"]
    pasted = {"model": model}
    exec(half["fix"]["code"].replace('"cuda"', '"cpu"'), pasted)
    assert has_finite_gradients(pasted["model"], x)


def test_gradients_are_not_asked_of_a_call_that_does_not_train():
    x = torch.zeros(4, 20, 8)
    assert tried(Deviation(), x, recipes=["fp16:autocast"])["fp16:autocast"]["broke"] is None


def test_a_number_that_is_only_logged_takes_no_gradient():
    class Logging(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return {"prediction": y, "floor": torch.sqrt(y.abs().sum() * 0 + 1e-8)}

    half = tried(Logging(8, 8), torch.randn(4, 8), recipes=["fp16:whole"], limits=NO_SEARCH, trains=True)["fp16:whole"]
    assert half["broke"] is None and half["gradientError"] < 0.01


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("frequencies", torch.rand(16) + 0.5)
        self.head = nn.Linear(16, 8)

    def forward(self, positions):
        return self.head(torch.sin(positions[:, None].float() * self.frequencies.float()).to(self.head.weight.dtype))


def test_a_buffer_that_the_program_has_rounded_is_whole_in_the_reference():
    torch.manual_seed(0)
    model, positions = Positions(), torch.arange(2048)
    expected = model(positions)
    with keeping_originals():
        model.bfloat16().cpu()
    line = tried(model, positions, recipes=["bf16:whole"])
    assert_close(error_of(line["bf16:whole"]), relative_error(line["returned"], expected))
    assert error_of(line["bf16:whole"]) > 0.5

    model.frequencies.mul_(2)
    assert error_of(tried(model, positions, recipes=["bf16:whole"])["bf16:whole"]) < 0.01


def test_the_largest_result_leaves_out_masks():
    def attend(x):
        return (x * 1000).masked_fill(x < 0, torch.finfo(x.dtype).min).softmax(-1)

    x = torch.tensor([[1.0, -3.0, 2.0]])
    assert tried(attend, x, recipes=["tf32"])["largest"] == 3000


@pytest.mark.parametrize(("second", "unread"), [(nn.Linear(8, 8), "by-name"), (nn.ReLU(), None)])
def test_layers_do_not_speak_for_a_forward_that_is_called_by_name(recording, second, unread):
    model = nn.Sequential(nn.Linear(8, 8), second)
    with trial(recording) as lines:
        model.forward(torch.randn(4, 8))
    assert [line["unread"] and line["unread"]["code"] for line in lines] == [None, unread]
    assert lines[1]["weights"]["count"] == sum(parameter.numel() for parameter in second.parameters())


class Scale(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.register_buffer("factor", torch.tensor(factor))

    def forward(self, x):
        return x * self.factor


def test_two_weightless_modules_of_a_class_are_both_tried_but_not_each_that_is_made_afresh(recording):
    x = torch.randn(4, 8)
    with trial(recording) as lines:
        small, large = Scale(0.5), Scale(1e5)
        large(small(x))
        for _ in range(5):
            nn.CrossEntropyLoss(torch.rand(8))(x, torch.arange(4))
    assert {name for _, name in calls_of(lines)} == {"Scale", "Scale#2", "CrossEntropyLoss"}


def test_a_transform_is_tried_if_it_has_weights(recording):
    coupling = type("Coupling", (nn.Linear,), {"__module__": "flows.transforms"})(8, 8)
    flip = type("Flip", (nn.ReLU,), {"__module__": "flows.transforms"})()
    with trial(recording) as lines:
        coupling(flip(torch.randn(4, 8)))
    assert calls_of(lines) == [(1, "Coupling")]
