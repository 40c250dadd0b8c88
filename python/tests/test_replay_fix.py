"""What is to blame, and the fix."""

import copy
import dataclasses
import inspect
import json
import pickle
import subprocess
import sys
from collections import UserDict
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import torch
from faulty_models import Borrower, Calendar, Direction, Gate, Loud, Map, Offset, Waves, built, faulty_line
from replaying import (
    LIMITS,
    NO_SEARCH,
    assert_close,
    error_of,
    really_run,
    relative_error,
    tried,
)
from tiny_llama import batch, planted
from torch import nn

from precision_scan.replay.call import Call
from precision_scan.replay.recipes import RECIPES
from precision_scan.replay.replayer import Replayer
from precision_scan.replay.search import Findings

HARMED = {
    Calendar: ["fp16:whole", "bf16:whole"],
    Gate: ["fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole"],
    Map: ["tf32", "fp16:whole", "bf16:whole"],
    Direction: ["fp16:whole"],
    Waves: ["tf32", "fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole"],
    Offset: ["bf16:autocast", "bf16:whole"],
    Borrower: ["bf16:autocast", "bf16:whole"],
    Loud: ["fp16:autocast", "fp16:whole"],
}


@pytest.fixture(scope="module")
def lines():
    return {kind: tried(model, *inputs) for kind in HARMED for model, inputs in [built(kind)]}


@pytest.mark.parametrize("kind", HARMED)
def test_just_the_recipes_that_harm_a_model_get_a_fix(lines, kind):
    fixed = [recipe for recipe in lines[kind]["recipes"] if recipe["fix"]]
    assert [recipe["id"] for recipe in fixed] == HARMED[kind]
    assert all(error_of(recipe["fix"]) < 0.03 for recipe in fixed)


@pytest.mark.parametrize("kind", [Gate, Map, Direction, Waves])
def test_a_fault_in_the_outermost_code_is_laid_to_its_line(lines, kind):
    for recipe in HARMED[kind]:
        result = lines[kind][recipe]
        assert any(str(source["site"]).endswith(faulty_line(kind)) for source in result["blame"])
        assert [Path(line).name for line in result["fix"]["lines"]] == [faulty_line(kind)]
        assert result["fix"]["modules"] == []


def test_an_input_is_blamed_with_the_error_that_it_causes_alone(lines):
    model, (weather, day) = built(Calendar)
    result = lines[Calendar]["bf16:whole"]
    alone = relative_error(model(weather, day.bfloat16()), model(weather, day))
    assert [(each["name"], each["error"]) for each in result["blame"]] == [("input:day", pytest.approx(alone, 1e-3))]
    assert result["blame"][0]["values"]["amax"] == pytest.approx(float(day.max()))
    assert [result["fix"][part] for part in ("inputs", "modules", "lines", "weightShare")] == [["day"], [], [], 0]


def test_a_wide_line_names_only_the_inputs_that_it_uses(lines):
    assert lines[Waves]["bf16:whole"]["fix"]["inputs"] == ["position"]
    assert lines[Gate]["bf16:whole"]["fix"]["inputs"] == []


@pytest.mark.parametrize("recipe", HARMED[Offset])
def test_a_tied_head_is_kept_wide(lines, recipe):
    result = lines[Offset][recipe]
    assert result["blame"][0]["name"] == "head/mm"
    assert result["blame"][0]["values"]["mean"] == pytest.approx(-120, abs=1)
    assert result["fix"]["modules"] == ["head"]
    assert result["fix"]["weightShare"] == 50 * 32 / lines[Offset]["weights"]["count"]


def test_a_wide_line_takes_the_weight_that_it_borrows_with_it(lines):
    fix = lines[Borrower]["bf16:whole"]["fix"]
    assert (fix["modules"], [Path(line).name for line in fix["lines"]]) == (["embed"], [faulty_line(Borrower)])


@pytest.mark.parametrize("recipe", HARMED[Loud])
def test_repeated_layers_are_one_source(lines, recipe):
    result = lines[Loud][recipe]
    assert result["broke"] == {"cause": "nan", "output": "output"}
    assert ("blocks.*.down/addmm", None) in [(each["name"], each["error"]) for each in result["blame"]]
    assert "blocks.*.down" in result["fix"]["modules"]


PASTED = """
import json, sys, torch, faulty_models
from replaying import log_probability_error, relative_error
errors = []
for name, code in json.load(sys.stdin):
    model, inputs = faulty_models.built(getattr(faulty_models, name))
    expected = model(*inputs)
    exec(code, {"model": model})
    found = model(*inputs)
    if isinstance(found, dict):
        errors.append(log_probability_error(found["logits"], expected["logits"]))
    else:
        errors.append(relative_error(found, expected))
print(json.dumps(errors))
"""


def test_the_code_gives_the_promised_error_in_a_fresh_program(lines):
    # A CPU has no TF32 of its own.
    fixes = [(kind, lines[kind][recipe]["fix"]) for kind in HARMED for recipe in HARMED[kind] if recipe != "tf32"]
    assert not any("precision_scan" in fix["code"] for _, fix in fixes)
    folder = Path(__file__).parent
    given = json.dumps([(kind.__name__, fix["code"]) for kind, fix in fixes])
    program = f"import sys; sys.path += {[str(folder), str(folder.parent)]!r}{PASTED}"
    errors = json.loads(
        subprocess.run(
            [sys.executable, "-c", program], input=given, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
    )
    for (_, fix), error in zip(fixes, errors, strict=True):
        assert_close(error + 1e-9, error_of(fix) + 1e-9)


@pytest.mark.parametrize("kind", [Calendar, Waves, Offset, Loud])
def test_a_program_that_has_pasted_its_fix_is_tried_with_it(lines, kind, device):
    for recipe in HARMED[kind]:
        model, inputs = built(kind, device)
        fix = lines[kind][recipe]["fix"]
        with torch.backends.cudnn.flags(enabled=True):
            exec(fix["code"], {"model": model})
            result = tried(model, *inputs, recipes=[recipe], limits=NO_SEARCH)[recipe]
        torch.backends.cuda.matmul.allow_tf32 = False
        assert error_of(fix) / 3 < error_of(result) < error_of(fix) * 1.25


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("recipe", ["tf32", "bf16:autocast", "bf16:whole"])
def test_a_copy_of_a_fixed_model_runs_its_own_weights(lines, recipe, duplicate, monkeypatch, request):
    program = ModuleType("program")
    monkeypatch.setitem(sys.modules, "program", program)
    model, inputs = built(Waves)
    keys, signature = list(model.state_dict()), inspect.signature(model.forward)
    program.model = model
    # A TF32 fix turns this on for the whole process.
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    exec(lines[Waves][recipe]["fix"]["code"], vars(program))
    before, snapshot = model(*inputs), duplicate(model)
    for weight in model.state_dict().values():
        weight.zero_()
    assert torch.equal(snapshot(*inputs), before) and not model(*inputs).any()
    assert (list(snapshot.state_dict()), inspect.signature(snapshot.forward)) == (keys, signature)


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    x: torch.Tensor


class Columns(dict):
    pass


class View(Mapping):
    def __init__(self, **columns):
        self._columns = columns

    def __getitem__(self, key):
        return self._columns[key]

    def __iter__(self):
        return iter(self._columns)

    def __len__(self):
        return len(self._columns)


class Unpacking(Calendar):
    def forward(self, batch, day):
        return super().forward(x_of(batch), day)


def x_of(batch):
    return batch["x"] if isinstance(batch, Mapping) else batch.x


@pytest.mark.parametrize("kind", [Record, Columns, UserDict, View, SimpleNamespace])
def test_a_fix_runs_on_the_batch_as_the_program_gives_it(kind):
    model, (weather, day) = built(Unpacking)
    given = kind(x=weather)
    line = tried(model, given, day, recipes=["bf16:whole"])
    fix = line["bf16:whole"]["fix"]
    exec(fix["code"], {"model": model})
    assert_close(relative_error(model(given, day), line["returned"]), error_of(fix))
    assert x_of(given) is weather
    # The code does not look into any other object, so there the outermost code must stay wide.
    assert (fix["inputs"] == ["day"]) == (kind is not SimpleNamespace)


def test_a_fix_is_proved_with_a_cache_as_the_fixed_model_would_have_filled_it():
    class Cache:
        sums = 0

    class Summing(Calendar):
        def forward(self, weather, day, past):
            past.sums = past.sums + weather
            return super().forward(past.sums, day)

    def filled():
        past = Cache()
        model(*inputs, past)
        return past

    model, inputs = built(Summing)
    line = tried(model, *inputs, filled(), recipes=["bf16:whole"])
    fix = line["bf16:whole"]["fix"]
    assert (fix["inputs"], fix["lines"]) == (["day"], [])
    exec(fix["code"], {"model": model})
    assert_close(relative_error(model(*inputs, filled()), line["returned"]), error_of(fix))


def test_names_from_the_model_stay_text_in_the_code():
    name = "a'\"]):\n@{0}\\ \x1b\u202e, but="
    first, inputs = built(Waves)

    def make():
        return nn.Sequential(*(nn.Sequential() for _ in range(3)))

    model = make()
    for block, layer in zip(model, [first, nn.Linear(3, 3), nn.Linear(3, 3)], strict=True):
        block.add_module(name, layer)
    fix = tried(model, *inputs, recipes=["bf16:autocast"])["bf16:autocast"]["fix"]
    assert fix["code"].isascii() and "\x1b" not in fix["code"]
    expected = model(*inputs)
    exec(fix["code"], {"model": model})
    assert_close(relative_error(model(*inputs), expected), error_of(fix))


def test_a_model_learns_as_well_with_its_fix(lines):
    def final_loss(prepare):
        model, _ = built(Waves)
        target = nn.Linear(24, 3).requires_grad_(False)
        run = prepare(model)
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 150)
        for _ in range(150):
            position = torch.rand(64, 2)
            loss = (run(position).float() - target((position @ model.pitch).sin())).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        return loss.item()

    def fixed(model):
        exec(lines[Waves]["bf16:autocast"]["fix"]["code"], {"model": model})
        return model

    exact = final_loss(lambda model: model)
    assert final_loss(lambda model: lambda x: really_run(model, "bf16:autocast", x)) > 10 * exact
    assert final_loss(fixed) < 10**0.2 * exact


def test_an_overflow_that_the_code_clamps_gets_a_fix_though_its_error_is_within_the_limit():
    class Clamping(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(32, 32), nn.Linear(32, 32)
            self.second.weight.data *= 70_000

        def forward(self, x):
            x = self.second(self.first(x))
            return x.clamp(-torch.finfo(x.dtype).max, torch.finfo(x.dtype).max)

    result = tried(Clamping(), torch.randn(256, 32), recipes=["fp16:autocast"])["fp16:autocast"]
    assert 0.01 < error_of(result) < 0.1
    assert [(each["name"], each["error"]) for each in result["blame"]] == [("second/addmm", None)]
    assert result["fix"]["modules"] == ["second"] and error_of(result["fix"]) < 0.001


def test_a_fix_does_not_chase_what_is_spread():
    from transformers import LlamaConfig, LlamaModel

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaModel(LlamaConfig(vocab_size=64, initializer_range=0.3, **sizes))
    far_apart = 300 * torch.arange(32)[None]
    result = tried(model, torch.randint(64, (1, 32)), position_ids=far_apart, recipes=["bf16:whole"])["bf16:whole"]
    assert [source["name"] for source in result["blame"]] == ["rotary_emb.inv_freq"]
    assert (result["fix"]["modules"], result["fix"]["lines"]) == (["rotary_emb"], [])
    assert 0.01 < error_of(result["fix"]) < error_of(result) / 10


def test_one_token_s_logits_are_enough_to_find_the_head():
    model, _ = built(Offset)
    calls = (tried(model, torch.tensor([[token]]), recipes=["bf16:autocast"]) for token in range(30))
    results = [call["bf16:autocast"] for call in calls if error_of(call["bf16:autocast"]) > 0.1]
    assert len(results) > 5
    assert all(result["blame"][0]["name"] == "head/mm" for result in results)
    assert all(result["fix"]["modules"] == ["head"] for result in results)


def test_a_product_is_blamed_although_a_cast_changes_its_operator():
    model, (tokens,) = built(Offset)
    model.head.register_forward_pre_hook(lambda _, args: args[0][:, -3:])
    with torch.no_grad():
        result = tried(model.requires_grad_(False), tokens, recipes=["bf16:autocast"])["bf16:autocast"]
    assert [source["name"] for source in result["blame"]] == ["head/mm"]
    assert_close(result["blame"][0]["error"], error_of(result))


def test_a_spread_error_has_no_source_and_no_fix():
    model = nn.Sequential(*(layer for _ in range(12) for layer in (nn.Linear(32, 32, bias=False), nn.Tanh())))
    result = tried(model, torch.randn(64, 32), limits={**LIMITS, "error": 0.002, "blame": 0.002})["bf16:autocast"]
    assert error_of(result) > 0.002
    assert (result["blame"], result["fix"]) == ([], None)


def test_a_healthy_model_gets_no_fix():
    assert [recipe["fix"] for recipe in tried(planted("healthy"), batch())["recipes"]] == [None] * 5


@pytest.mark.parametrize(
    "fault", ["residual-overflows", "scores-overflow", "mlp-overflows", "large-residual-narrow-norm"]
)
def test_a_llama_that_overflows_runs_with_its_fix(fault):
    model, tokens = planted(fault), batch()
    line = tried(model, tokens, recipes=["fp16:whole"])
    fix = line["fp16:whole"]["fix"]
    exec(fix["code"], {"model": model})
    assert relative_error(model(tokens), line["returned"]) < 0.01
    assert_close(relative_error(model(tokens), line["returned"]), error_of(fix))


@pytest.mark.parametrize("name", RECIPES)
def test_rounding_at_no_source_gives_the_reference_and_at_all_the_recipe(name, device):
    replayer = Replayer(Call(planted("healthy").to(device), (batch().to(device),), {}), trains=False)
    recipe = RECIPES[name]
    survey = replayer.survey(recipe)
    assert replayer.replay_rounding(survey, [])[0].worst() == 0
    assert_close(
        replayer.replay_rounding(survey, survey.sources())[0].worst(), replayer.replay(recipe).measured.worst()
    )


def test_a_later_call_proves_the_known_fix_with_one_replay():
    model, _ = built(Waves)
    findings = Findings()
    first, second = (tried(model, *Waves.inputs(), recipes=["bf16:whole"], findings=findings) for _ in range(2))
    assert second["replays"] == 4
    assert second["bf16:whole"]["blame"] is None
    assert second["bf16:whole"]["fix"]["code"] == first["bf16:whole"]["fix"]["code"]
    assert error_of(second["bf16:whole"]["fix"]) != error_of(first["bf16:whole"]["fix"])


def test_a_plain_function_is_blamed_too():
    def running_total(values):
        total = torch.zeros_like(values[0])
        for value in values:
            total += value
        return total

    result = tried(running_total, torch.rand(400) + 1, recipes=["bf16:whole"])["bf16:whole"]
    assert [source["name"] for source in result["blame"]] == ["add"]
    assert result["blame"][0]["site"].endswith(f":{running_total.__code__.co_firstlineno + 3}")
