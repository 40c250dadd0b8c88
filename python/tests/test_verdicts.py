"""`precision_scan.trial`, and the verdict on a block that was recorded."""

import inspect

import pytest
import torch

import precision_scan

SAMPLES = torch.rand(600, generator=torch.Generator().manual_seed(0)) + 1


def running_total(samples):
    total = samples[0] * 0
    for sample in samples:
        total = total + sample
    return total


def site_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_verdicts.py:{first + next(at for at, line in enumerate(lines) if text in line)}"


def recipes_of(result):
    return {recipe["id"]: recipe for recipe in result.report["trial"]["recipes"]}


def test_a_function_gets_the_error_of_a_real_run_and_the_line_to_blame():
    result = precision_scan.trial(running_total, (SAMPLES,), formats=["bf16:whole", "tf32"])
    recipes = recipes_of(result)
    exact = running_total(SAMPLES)
    assert recipes["bf16:whole"]["error"] == pytest.approx(
        float(abs(running_total(SAMPLES.bfloat16()) - exact) / exact)
    )
    assert recipes["bf16:whole"]["blame"][0]["site"].endswith(site_of(running_total, "total + sample"))
    assert {name: recipe["verdict"] for name, recipe in recipes.items()} == {"tf32": "holds", "bf16:whole": "degraded"}
    with pytest.raises(AssertionError, match="running_total"):
        result.check()


def test_a_module_passes_within_its_limit_and_fails_under_a_tighter_one():
    torch.manual_seed(0)
    model, batch = torch.nn.Linear(32, 32), {"input": torch.randn(8, 32)}
    precision_scan.trial(model, kwargs=batch, formats="bf16").check()
    tight = precision_scan.trial(model, kwargs=batch, formats="bf16:whole", max_output_error="0.01%")
    assert [violation["limit"] for violation in tight.report["gate"]["violations"]] == ["outputError"]
    assert model.weight.dtype is torch.float32


def test_a_measure_takes_the_place_of_the_output_error():
    doubling = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(doubling.weight, 2.001)

    def largest_difference(found, reference):
        return doubling((found["squares"] - reference["squares"]).abs().max()[None])

    def squares(values):
        return {"squares": values * values}

    result = precision_scan.trial(squares, (SAMPLES,), formats="bf16:whole", measure=largest_difference)
    real = (SAMPLES.bfloat16() * SAMPLES.bfloat16()).float() - SAMPLES * SAMPLES
    assert recipes_of(result)["bf16:whole"]["error"] == pytest.approx(2.001 * float(real.abs().max()))


def test_what_the_call_or_the_measure_raises_is_raised():
    with pytest.raises(ZeroDivisionError):
        precision_scan.trial(lambda values: 1 / 0, (SAMPLES,))
    with pytest.raises(KeyError):
        precision_scan.trial(torch.sin, (SAMPLES,), measure=lambda found, reference: {}["typo"])


def test_bad_options_are_refused_before_the_call():
    with pytest.raises(precision_scan.InputError, match="unknown recipe"):
        precision_scan.trial(pytest.fail, formats="bf16:hole")
    with pytest.raises(precision_scan.InputError, match="a tuple of its arguments"):
        precision_scan.trial(torch.sin, SAMPLES)


def test_a_recorded_block_gives_its_verdict(tmp_path):
    model = torch.nn.Linear(64, 64, bias=False, dtype=torch.bfloat16)
    torch.nn.init.constant_(model.weight, 64)
    with precision_scan.record(tmp_path / "run") as run:
        model(torch.full((1, 64), 64, dtype=torch.bfloat16))
    assert run.scan(formats="bf16").passed
    with pytest.raises(AssertionError, match="Linear/mm"):
        run.scan(formats="fp16").check()
