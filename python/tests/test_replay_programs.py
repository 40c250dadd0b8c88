"""Which of a program's calls are tried, in loops of its own and in those of libraries."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from faulty_models import Gate, Loud, Waves, built
from replaying import LIMITS, assert_close, error_of, relative_error
from test_frameworks import small_llama
from tiny_llama import batch, loss_of, planted
from torch import nn

from precision_scan.replay.trial import Trial
from precision_scan.schedule import Schedule
from precision_scan.session import Session
from precision_scan.writer import Writer

RECIPES = ["fp16:autocast", "bf16:whole"]


@contextmanager
def trial(recording, recipes=RECIPES, scratch=None):
    """Gives a list, which holds the lines after the block."""
    writer = Writer(recording.folder, replace=True)
    listener = Trial({"recipes": recipes, "limits": LIMITS}, writer.add, scratch)
    session = Session(Schedule(((1, 2),)), writer, listener=listener)
    session.open(find_optimizers=False)
    lines = []
    try:
        yield lines
    finally:
        session.close(failure=None)
    lines += recording.of_kind("replay")


def calls_of(lines):
    return [(line["step"], line["module"]) for line in lines]


def assert_healthy(lines, *, trains=False, program="plain"):
    assert lines
    for line in lines:
        assert (line["unread"], line["program"], line["training"]) == (None, program, trains)
        fp16, bf16 = line["recipes"]
        assert 1e-5 < error_of(fp16) < error_of(bf16) < 0.03
        assert fp16["fix"] is None and bf16["fix"] is None
        if trains:
            assert 0 < fp16["gradientError"] < bf16["gradientError"] < 0.2


def test_a_module_is_tried_on_its_first_call_and_once_in_each_chosen_step(recording):
    with trial(recording) as lines:
        model, judge = nn.Linear(8, 8), nn.Linear(8, 8)
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(4):
            for _ in range(2):
                nn.MSELoss()(model(torch.randn(4, 8)), torch.ones(4, 8)).backward()
            optimizer.step()
        with torch.no_grad():
            for _ in range(2):
                judge(model(torch.randn(4, 8)))
    assert calls_of(lines) == [(1, "Linear"), (1, "MSELoss"), (2, "Linear"), (2, "MSELoss"), (5, "Linear#2")]
    assert [line["training"] for line in lines] == [True] * 4 + [False]


def test_a_validation_before_training_does_not_take_the_first_step_s_turn(recording):
    with trial(recording) as lines:
        model = nn.Linear(8, 8)
        optimizer = torch.optim.SGD(model.parameters())
        with torch.no_grad():
            model(torch.randn(4, 8))
        model(torch.randn(4, 8)).sum().backward()
        optimizer.step()
    assert [(line["step"], line["training"]) for line in lines] == [(1, False), (1, True)]


def test_the_recording_s_own_results_are_those_of_a_plain_recording(recording):
    import precision_scan

    def train():
        model = planted("healthy", layers=1)
        optimizer = torch.optim.AdamW(model.parameters())
        loss_of(model, batch()).backward()
        optimizer.step()

    with trial(recording):
        train()
    with_replays = recording.steps
    with precision_scan.record(recording.folder):
        train()
    assert with_replays == recording.steps


def test_each_model_of_a_pipeline_gets_its_own_figures(recording):
    encoder, denoiser, decoder = nn.Linear(4, 2), Waves(), nn.Sequential(nn.Linear(3, 20), Gate())
    with trial(recording, ["bf16:autocast"]) as lines, torch.inference_mode():
        x = encoder(torch.randn(64, 4))
        for _ in range(4):
            y = denoiser(x)
        decoder(y)
    assert calls_of(lines) == [(1, "Linear"), (1, "Waves"), (2, "Waves"), (4, "Sequential")]
    assert [line["recipes"][0]["fix"] is not None for line in lines] == [False, True, True, True]


def test_a_fix_for_a_part_is_written_for_the_whole_model(recording):
    class System(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = Loud(), Loud()

    system, (x,) = System(), Loud.inputs()
    with trial(recording, ["fp16:whole"]) as lines:
        expected = system.second(system.first(x))
    assert [(line["model"], line["module"]) for line in lines] == [
        ("System", "System.first"),
        ("System", "System.second"),
    ]
    fix = lines[-1]["recipes"][0]["fix"]
    assert {"first.blocks.*.down", "second.blocks.*.down"} <= set(fix["modules"])
    exec(fix["code"], {"model": system})
    assert relative_error(system.second(system.first(x)), expected) < 0.01


def test_a_lazy_module_is_tried_once_it_has_weights(recording):
    with trial(recording) as lines:
        nn.LazyLinear(32)(torch.randn(8, 32))
    assert_healthy(lines)


def test_cond_runs_as_ever(recording):
    class Choice(nn.Linear):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (super().forward(x),))

    with trial(recording) as lines, torch.no_grad():
        Choice(16, 16)(torch.rand(4, 16))
    assert_healthy(lines)


def test_weights_that_are_passed_in_are_narrowed_too(recording):
    model = nn.Linear(16, 16)
    with trial(recording) as lines:
        doubled = {name: 2 * weight for name, weight in model.named_parameters()}
        torch.func.functional_call(model, doubled, torch.randn(4, 16))
    assert_healthy(lines)


def test_progress_is_shown_while_a_call_is_tried(recording, tmp_path):
    class Reader(nn.Linear):
        seen = []

        def forward(self, x):
            self.seen.extend(json.loads(path.read_text()) for path in tmp_path.glob("progress"))
            return super().forward(x)

    with trial(recording, scratch=tmp_path):
        Reader(4, 4)(torch.ones(4))
    assert [each["replays"] for each in Reader.seen] == [1, 2, 3, 4]
    assert Reader.seen[-1] == {"module": "Reader", "step": 1, "recipe": "bf16:whole", "stage": "replay", "replays": 4}


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_keeps_its_cache(recording, cache, device):
    model, prompt = small_llama().to(device).eval(), batch()[:2].to(device)
    mask = torch.ones_like(prompt)
    mask[0, :5] = 0

    def generate():
        torch.manual_seed(1)
        options = {"max_new_tokens": 4, "do_sample": True, "cache_implementation": cache, "disable_compile": True}
        return model.generate(prompt, attention_mask=mask, **options)

    with trial(recording) as lines:
        tokens = generate()
    assert torch.equal(tokens, generate())
    assert calls_of(lines) == [(1, "LlamaForCausalLM"), (2, "LlamaForCausalLM")]
    assert [output["name"] for output in lines[1]["outputs"]] == ["logits"]
    assert_healthy(lines)


def train_with_trainer(folder, device, *, lora=False, **options):
    from transformers import Trainer, TrainingArguments

    torch.manual_seed(0)
    model = small_llama()
    if lora:
        from peft import LoraConfig, get_peft_model

        model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.1))
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True}
    arguments = TrainingArguments(folder, max_steps=2, use_cpu=device == "cpu", **quiet, **options)
    Trainer(model, arguments, train_dataset=[{"input_ids": row, "labels": row} for row in batch()]).train()
    return model.state_dict()


@pytest.fixture
def _fresh_accelerator():
    from accelerate.state import AcceleratorState

    yield
    AcceleratorState._reset_state(reset_partial_state=True)


REENTRANT = {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": True}}
TRAINERS = {
    "fp32": {},
    "bf16": {"bf16": True},
    "checkpointing": {"bf16": True, "gradient_checkpointing": True},
    "reentrant": REENTRANT,
    "lora": {"lora": True},
}


@pytest.mark.usefixtures("_fresh_accelerator")
@pytest.mark.parametrize("name", TRAINERS)
def test_a_trainer_trains_the_same_weights(recording, tmp_path, name, device):
    with trial(recording) as lines:
        weights = train_with_trainer(tmp_path, device, **TRAINERS[name])
    assert [line["step"] for line in lines] == [1, 2]
    assert_healthy(lines, trains=True, program="trainer")
    exactly = {"rtol": 0, "atol": 0} if device == "cpu" else {}
    torch.testing.assert_close(weights, train_with_trainer(tmp_path, device, **TRAINERS[name]), **exactly)


def test_lightning_logs_once(recording, tmp_path, device):
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = planted("healthy", layers=1)

        def forward(self, tokens):
            self.log("calls", 1.0, on_step=False, on_epoch=True, reduce_fx="sum")
            return self.net(tokens)

        def training_step(self, tokens):
            return loss_of(self, tokens)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "default_root_dir": tmp_path}
    trainer = lightning.Trainer(max_epochs=1, precision="bf16-mixed", accelerator=device, **quiet)
    with trial(recording) as lines:
        trainer.fit(Task(), torch.utils.data.DataLoader([batch() for _ in range(3)], batch_size=None))
    assert calls_of(lines) == [(1, "Task"), (2, "Task")]
    assert_healthy(lines, trains=True, program="lightning")
    assert trainer.callback_metrics["calls"] == 3


@pytest.mark.parametrize("style", ["module", "in place", "forward", "part"])
def test_a_compiled_model_is_tried_under_its_own_names(recording, style):
    def refuse(*_):
        raise AssertionError("Nothing is compiled in a trial.")

    model, inputs = built(Loud)
    with trial(recording, ["fp16:whole"]) as lines:
        if style == "in place":
            model.compile(backend=refuse)
        elif style == "forward":
            model.forward = torch.compile(model.forward, backend=refuse)
        elif style == "part":
            model.blocks = torch.compile(model.blocks, backend=refuse)
        expected = (torch.compile(model, backend=refuse) if style == "module" else model)(*inputs)
    assert calls_of(lines) == [(1, "Loud")]
    fix = lines[0]["recipes"][0]["fix"]
    fresh, _ = built(Loud)
    exec(fix["code"], {"model": fresh})
    assert_close(relative_error(fresh(*inputs), expected), error_of(fix))


def run_under_trial(recording, source, *launcher):
    script = recording.folder.with_name("program.py")
    script.write_text(source, encoding="utf-8")
    trial = {"recipes": ["bf16:autocast"], "limits": LIMITS, "stopTraining": True}
    settings = json.dumps({"folder": str(recording.folder), "steps": [[1, 2]], "trial": trial})
    tests = Path(__file__).parent
    path = os.pathsep.join([str(tests.parent / "boot"), str(tests)])
    environment = {**os.environ, "PYTHONPATH": path, "PRECISION_SCAN_RECORD": settings}
    command = [sys.executable, *launcher, script]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=600).stdout


def test_a_program_that_does_not_train_runs_to_its_end(recording):
    source = "import torch\nmodel = torch.nn.Linear(4, 4)\nfor _ in range(5):\n    model(torch.ones(4))\nprint('done')"
    assert run_under_trial(recording, source) == "done\n"
    assert [line["step"] for line in recording.of_kind("replay")] == [1, 2]


TWO_RANKS = """
import os, sys, torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from faulty_models import Waves

class Pooled(nn.Linear):
    def forward(self, x):
        total = x.sum(0)
        distributed.all_reduce(total)
        return super().forward(x - total)

def train(rank):
    distributed.init_process_group("gloo", "file://" + sys.argv[0] + ".store", rank=rank, world_size=2)
    spread = nn.parallel.DistributedDataParallel(Waves())
    sharded = fully_shard(nn.Sequential(nn.Linear(3, 4)), mesh=distributed.init_device_mesh("cpu", (2,)))
    pooled = Pooled(4, 4)
    optimizer = torch.optim.SGD(spread.parameters())
    for _ in range(5):
        # Only rank 1 has an error to search, so the ranks make different numbers of replays.
        pooled(sharded(spread(torch.rand(32, 2) * (1 if rank else 1e-3)))).sum().backward()
        optimizer.step()
    print("overwrote the checkpoint")

ranks = [torch.multiprocessing.get_context("fork").Process(target=train, args=(rank,)) for rank in range(2)]
for rank in ranks:
    rank.start()
for rank in ranks:
    rank.join()
sys.exit(any(rank.exitcode for rank in ranks))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks")
def test_ranks_replay_alone_never_wait_for_each_other_and_are_ended_after_the_last_step(recording):
    assert run_under_trial(recording, TWO_RANKS) == ""
    for rank in range(2):
        lines = recording.of_kind("replay", rank)
        expected = [("Waves", None), ("Sequential", "sharded"), ("Pooled", "collective")] * 2
        assert [
            (line["module"].removeprefix("FSDP"), line["unread"] and line["unread"]["code"]) for line in lines
        ] == expected
        assert (lines[0]["recipes"][0]["fix"] is not None) == (rank == 1)
