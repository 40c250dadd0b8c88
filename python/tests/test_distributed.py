"""Two real ranks under torchrun. Each case also checks that recording leaves its last loss the same, bit for bit."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import Recording
from tiny_llama import planted

HERE = Path(__file__).parent
WRAPPERS = ["ddp", "fsdp2", "fsdp1", "fsdp1-orig"]
STAGES = ["deepspeed-0", "deepspeed-2", "deepspeed-3"]
SIZES = {name: parameter.numel() for name, parameter in planted("healthy").named_parameters()}


def launch(folder, cases):
    paths = os.pathsep.join([str(HERE.parent), str(HERE.parents[1] / "fixtures" / "make")])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command = [*torchrun, "--local-addr=127.0.0.1", HERE / "ranks_program.py", folder, *cases]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": paths}, check=True, timeout=600)
    return {case: Recording(folder / case) for case in cases}


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    return launch(tmp_path_factory.mktemp("ranks"), WRAPPERS)


@pytest.fixture(scope="module")
def deepspeed(tmp_path_factory):
    if importlib.util.find_spec("deepspeed") is None:
        pytest.skip("needs DeepSpeed")
    return launch(tmp_path_factory.mktemp("ranks"), [*STAGES, "deepspeed-skipping"])


def counts(recording, role, rank):
    _, second = recording.of_kind("step", rank)
    assert second["unread"] == []
    return {result["name"]: result["count"] for result in second["results"] if result["role"] == role}


def assert_whole(recording):
    headers = [recording.lines(rank)[0] for rank in (0, 1)]
    assert [(header["rank"], header["worldSize"]) for header in headers] == [(0, 2), (1, 2)]
    assert headers[0]["run"] == headers[1]["run"]
    for rank in (0, 1):
        assert counts(recording, "gradients", rank) == {f"{name}.grad": size for name, size in SIZES.items()}
    assert {*counts(recording, "weights", 0), *counts(recording, "weights", 1)} == set(SIZES)
    assert list(recording.evaluations) == [3]
    assert "evaluation:lm_head/mm" in [result["name"] for result in recording.evaluations[3]["results"]]


@pytest.mark.parametrize("case", WRAPPERS)
def test_each_parameter_has_its_own_gradient_and_every_weight_s_update_is_measured(wrapped, case):
    recording = wrapped[case]
    assert_whole(recording)
    updates = [entry for rank in (0, 1) for entry in recording.of_kind("update", rank)[0]["updates"]]
    assert sum(entry["count"] for entry in updates) == sum(SIZES.values()) * (2 if case == "ddp" else 1)


@pytest.mark.parametrize("case", STAGES)
def test_deepspeed_s_scale_is_found_and_its_master_weights_are_what_is_judged(deepspeed, case):
    recording = deepspeed[case]
    assert_whole(recording)
    assert [(line["lossScale"], line["skipped"]) for line in recording.steps.values()] == [(2**14, False)] * 2
    assert {entry["dtype"] for entry in recording.updates(2)} == {"float32"}


def test_a_step_that_deepspeed_skips_ends_too(deepspeed):
    steps = deepspeed["deepspeed-skipping"].steps.values()
    assert [(line["lossScale"], line["skipped"]) for line in steps] == [(2**24, True), (2**23, True)]
