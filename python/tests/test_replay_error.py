"""How outputs are found, and how their error is measured."""

import math
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from replaying import log_probability_error, relative_error

from precision_scan.replay.call import Call
from precision_scan.replay.error import Reference
from precision_scan.replay.outputs import outputs_of


def compare(found, expected, **arguments):
    return Reference(expected, Call(lambda **_: None, (), arguments)).compare(found)


def errors(found, expected, **arguments):
    outputs = compare(found, expected, **arguments).outputs
    return {name: (output.kind, pytest.approx(output.error, rel=1e-3)) for name, output in outputs.items()}


def test_outputs_are_found_in_any_nest_but_not_in_a_cache():
    @dataclass
    class Result:
        states: tuple
        posterior: object
        past_key_values: object

    x = torch.ones(2)
    pair = namedtuple("Pair", "first second")(x, [x, None, "text"])
    result = Result((x, {"deep": pair}), torch.distributions.Normal(x, x), [x])
    names = ["states.0", "states.1.deep.first", "states.1.deep.second.0", "posterior.loc", "posterior.scale"]
    assert list(outputs_of(result)) == names
    assert list(outputs_of(x)) == list(outputs_of(x.numpy())) == list(outputs_of(0.5)) == ["output"]
    assert list(outputs_of((x, x))) == ["output.0", "output.1"]


def test_an_offset_does_not_hide_the_loss_of_what_varies():
    expected = 1000 + torch.randn(200)
    found = expected.bfloat16()
    assert errors(found, expected) == {"output": ("float", relative_error(found, expected))}
    assert relative_error(found, expected) > 0.5


@pytest.mark.parametrize("expected", [1000 + torch.arange(16.0), torch.full([100], 1000.0)])
def test_a_few_values_or_a_constant_are_measured_about_zero(expected):
    assert errors(expected * 1.01, expected) == {"output": ("float", 0.01)}


def test_logits_are_measured_as_log_probabilities():
    expected = 3 * torch.randn(2, 5, 300)
    found = expected + 0.1 * torch.randn_like(expected)
    error = log_probability_error(found, expected)
    assert errors({"logits": found + 50}, {"logits": expected}) == {"logits": ("logits", error)}
    divergence = torch.nn.functional.kl_div(found.log_softmax(-1), expected.softmax(-1), reduction="sum") / 10
    assert error**2 / 2 == pytest.approx(float(divergence), rel=0.1)


def test_a_single_logit_is_a_plain_float():
    expected = torch.randn(40, 1)
    assert compare({"logits": expected + 1}, {"logits": expected}).outputs["logits"].kind == "float"


@pytest.mark.parametrize("mask", [-math.inf, math.nan, -1e9, -1e4, torch.finfo(torch.float32).min])
@pytest.mark.parametrize("name", ["logits", "scores"])
def test_masks_are_left_out(mask, name):
    expected = torch.randn(6, 50)
    found = expected + 0.01 * torch.randn_like(expected)
    error = (log_probability_error if name == "logits" else relative_error)(found[:, 10:], expected[:, 10:])
    expected[:, :10], found[:, :10] = mask, -math.inf
    assert compare({name: found}, {name: expected}).outputs[name].error == pytest.approx(error, rel=1e-3)


def test_padding_is_left_out_but_an_encoder_s_is_not_the_decoder_s():
    mask = torch.tensor([[1, 1, 1], [1, 0, 0]])
    expected = torch.randn(2, 3, 20)
    found = expected.masked_fill(mask[..., None] == 0, -math.inf)
    assert errors(found, expected, attention_mask=mask) == {"output": ("float", 0)}
    assert compare(found, expected, attention_mask=mask, decoder_input_ids=mask).broke.cause == "inf"


@pytest.mark.parametrize(("value", "cause"), [(math.nan, "nan"), (math.inf, "inf")])
def test_new_nan_in_the_padding_breaks_since_pooling_would_keep_it(value, cause):
    mask = torch.tensor([[1, 1, 1], [1, 0, 0]])
    expected = torch.randn(2, 3, 20)
    found = expected.masked_fill(mask[..., None] == 0, value)
    assert (found * mask[..., None]).sum(1).isnan().any()
    assert compare(found, expected, attention_mask=mask).broke.cause == cause
    assert errors(found, found, attention_mask=mask) == {"output": ("float", 0)}


def test_logits_of_which_one_is_always_certain_are_measured_as_floats():
    expected = torch.randn(64, 2) + torch.tensor([60.0, 10.0])
    found = expected + torch.randn(64, 2)
    assert log_probability_error(found, expected) < 1e-6
    assert errors({"logits": found}, {"logits": expected}) == {"logits": ("float", relative_error(found, expected))}


def test_each_target_of_a_regression_is_measured_about_its_own_mean():
    def model():
        pass

    model.config = SimpleNamespace(problem_type="regression")
    expected = torch.randn(64, 2) + torch.tensor([1990.0, 5.0])
    found = expected.bfloat16().float()
    measured = Reference({"logits": expected}, Call(model, (), {})).compare({"logits": found})
    assert measured.worst() == pytest.approx(float((found - expected).norm() / (expected - expected.mean(0)).norm()))


@pytest.mark.parametrize(("value", "cause"), [(math.nan, "nan"), (-math.inf, "inf")])
def test_a_new_nan_or_inf_breaks(value, cause):
    broke = compare({"y": torch.tensor([1, value])}, {"y": torch.ones(2)}).broke
    assert (broke.cause, broke.output) == (cause, "y")


def test_huge_values_have_a_finite_error():
    expected = torch.rand(100) * 1e30
    assert errors(expected * 1.5, expected) == {"output": ("float", relative_error(expected * 1.5, expected))}


def test_integers_give_the_share_that_differ():
    assert errors(torch.tensor([1, 2, 3, 9]), torch.tensor([1, 2, 3, 4])) == {"output": ("integer", 0.25)}


def test_one_box_fewer_is_one_that_differs():
    boxes = 500 * torch.rand(10, 4)
    assert errors(boxes[1:] + 0.1, boxes) == {"output": ("shape", 0.1)}
    assert errors(boxes[:0], boxes) == {"output": ("shape", 1)}


def test_boxes_where_the_reference_has_none_all_differ():
    assert errors({"boxes": torch.ones(2, 4)}, {"boxes": torch.ones(0, 4), "x": torch.ones(1)})["boxes"] == ("shape", 1)


def test_an_all_zero_output_is_marked():
    reference = Reference((torch.zeros(30), torch.ones(30)), Call(lambda: None, (), {}))
    assert [output.is_all_zero for output in reference.outputs.values()] == [True, False]
