"""Which of a training program's evaluations are recorded."""

import contextlib

import pytest
import torch
from test_steps import given, identity, seen
from torch import nn
from torch.utils.checkpoint import checkpoint

import precision_scan


@contextlib.contextmanager
def evaluating(model, style):
    model.train("eval" not in style)
    with torch.inference_mode() if "inference" in style else torch.set_grad_enabled("no_grad" not in style):
        yield
    model.train()


def step(model, optimizer, value):
    model(given(value)).backward()
    optimizer.step()


def evaluated(recording, name="evaluation:0/mm"):
    """The smallest and largest input of each evaluation, by the step before it."""
    return {
        number: next((result["minAbs"], result["maxAbs"]) for result in line["results"] if result["name"] == name)
        for number, line in recording.evaluations.items()
    }


@pytest.mark.parametrize("style", ["eval no_grad", "eval inference", "no_grad", "eval"])
def test_the_first_and_the_last_are_kept(recording, style):
    model = identity()
    with precision_scan.record(recording.folder, steps=[1, 2]):
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for number in range(1, 13):
            step(model, optimizer, number)
            if number % 3 == 0:
                with evaluating(model, style):
                    model(given(100 * number))
                    model(given(100 * number + 1))
    assert evaluated(recording) == {3: (300, 301), 12: (1200, 1201)}
    assert seen(recording) == {1: (1, 1), 2: (2, 2)}
    assert (recording.evaluations[12]["passes"], recording.evaluations[12]["recordedPasses"]) == (2, 2)


def test_one_before_a_recorded_step_is_kept_and_apart_from_it(recording):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder):
        for number in range(1, 7):
            with evaluating(model, "eval no_grad"):
                model(given(100 * number))
            step(model, optimizer, number)
    assert evaluated(recording) == {0: (100, 100), 1: (200, 200), 3: (400, 400)}
    assert seen(recording) == {1: (1, 1), 2: (2, 2), 4: (4, 4)}


@pytest.mark.parametrize("steps", [3, 5])
def test_its_loss_is_part_of_it(recording, steps):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder):
        for number in range(steps):
            step(model, optimizer, number)
        with evaluating(model, "eval no_grad"):
            nn.MSELoss()(model(given(3)), given(0)).neg()
    assert evaluated(recording, "evaluation:neg") == {steps: (9, 9)}


def test_it_may_call_a_part_of_the_model_after_a_pass_that_never_stepped(recording):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder):
        for number in range(4):
            step(model, optimizer, number)
        model(given(5)).backward()
        with evaluating(model, "eval no_grad"):
            model[0](given(7))
    assert evaluated(recording) == {4: (7, 7)}


def test_a_long_one_is_recorded_in_part_and_says_so(recording):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder, steps=[1]):
        step(model, optimizer, 1)
        with evaluating(model, "eval no_grad"):
            for value in range(1, 101):
                model(given(value))
    assert evaluated(recording) == {1: (1, 64)}
    assert (recording.evaluations[1]["passes"], recording.evaluations[1]["recordedPasses"]) == (100, 64)


class Watched(nn.Linear):
    """Notes whether its calls are traced."""

    def __init__(self):
        super().__init__(1, 1)
        self.traced = []

    def forward(self, x):
        self.traced.append(torch._C._len_torch_dispatch_stack() > 0)
        return super().forward(x)


def test_frequent_ones_soon_cost_little(recording):
    model = Watched()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder, steps=[1]):
        for number in range(100):
            step(model, optimizer, number)
            with evaluating(model, "eval no_grad"):
                for _ in range(20):
                    model(given(1))
    assert sum(model.traced[-21 * 50 :]) <= 2


@pytest.mark.parametrize("helper", ["teacher", "generator", "checkpoint"])
def test_what_every_step_runs_without_gradients_is_part_of_the_step(recording, helper):
    model = Watched()
    other = Watched().eval() if helper == "teacher" else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder):
        for _ in range(7):
            if helper == "checkpoint":
                checkpoint(model, given(1).requires_grad_(), use_reentrant=True).backward()
            else:
                with torch.no_grad():
                    target = other(given(1))
                model(target).backward()
            optimizer.step()
    assert recording.evaluations == {}
    calls = len(other.traced) // 7
    assert other.traced == [number in (1, 2, 4) for number in range(1, 8) for _ in range(calls)]


def test_a_program_that_only_evaluates_keeps_its_one_step(recording):
    model = identity()
    with precision_scan.record(recording.folder):
        torch.optim.SGD(model.parameters())
        with evaluating(model, "eval no_grad"):
            model(given(1))
            model(given(2))
    assert seen(recording) == {1: (1, 2)}
    assert "0.weight" in recording.results()


def test_a_model_may_differentiate_inside_its_call(recording):
    class Forces(nn.Linear):
        @torch.enable_grad()
        def forward(self, x):
            x = x.clone().requires_grad_()
            return torch.autograd.grad(super().forward(x).square().sum(), x, create_graph=True)[0].neg()

    model = Forces(1, 1, bias=False)
    nn.init.ones_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder, steps=[1]):
        step(model, optimizer, 1)
        with evaluating(model, "eval no_grad"):
            model(given(3))
    assert evaluated(recording, "evaluation:Forces/neg") == {1: (6, 6)}
