"""The optimizer's step, against real steps in float64 and in 16 bits."""

import copy
import math

import pytest
import torch
from torch import nn, optim
from torch.optim import lr_scheduler

import precision_scan

OWN = [
    "SGD",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "RMSprop",
    "Adagrad",
    "Adadelta",
    "ASGD",
    "Rprop",
    "Adafactor",
    "Muon",
]
VARIANTS = [
    *((name, {}) for name in OWN if hasattr(optim, name)),
    ("SGD", {"momentum": 0.9, "nesterov": True, "foreach": True}),
    ("Adam", {"amsgrad": True, "foreach": True}),
    ("AdamW", {"fused": True, "weight_decay": 0.1}),
]


def layer(dtype, device="cpu", width=48):
    return nn.Linear(width, width, bias=False).to(device, dtype)


def backward(model, gain=1.0):
    weight = next(model.parameters())
    model.zero_grad()
    (model(torch.randn(32, weight.shape[1]).to(weight)).float().square().mean() * gain).backward()


def train(model, optimizer, steps, scheduler=None):
    for _ in range(steps):
        backward(model)
        optimizer.step()
        if scheduler is not None:
            scheduler.step()


def step_of_twin(model, optimizer, dtype):
    """The weights after the step that a copy in another type takes."""
    weight = nn.Parameter(model.weight.detach().to(dtype, copy=True))
    weight.grad = model.weight.grad.to(dtype, copy=True)
    twin = type(optimizer)([weight])
    twin.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    if "mu_product" in twin.state[weight]:
        twin.state[weight]["mu_product"] = optimizer.state[model.weight]["mu_product"].clone()
    twin.step()
    return weight.detach()


def share(updates, dtype, figure="lost"):
    return sum(entry[dtype][figure] for entry in updates) / sum(entry["size"] for entry in updates)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_what_is_lost_is_what_the_real_step_leaves_unmoved(recording, name, options, device):
    model = layer(torch.bfloat16, device)
    optimizer = getattr(optim, name)(
        model.parameters(),
        lr={"SGD": 0.02, "Adadelta": 0.05, "RMSprop": 4e-5, "Adafactor": 2e-3, "Muon": 2e-3}.get(name, 2e-4),
        **options,
    )
    train(model, optimizer, 2)
    random_state = torch.get_rng_state()
    backward(model)
    before = model.weight.detach().clone()
    true_update = (step_of_twin(model, optimizer, torch.float64) - before).abs()
    plain = step_of_twin(model, optimizer, torch.bfloat16)
    torch.set_rng_state(random_state)
    with precision_scan.record(recording.folder):
        train(model, optimizer, 1)

    assert torch.equal(model.weight, plain)
    assert recording.of_kind("update")[0]["unjudged"] == []
    (entry,) = recording.updates()
    assert (entry["name"], entry["optimizer"], entry["dtype"], entry["count"]) == ("weight", name, "bfloat16", 48 * 48)
    assert entry["size"] == pytest.approx(true_update.sum().item(), rel=1e-4)
    really_lost = (true_update[model.weight == before].sum() / true_update.sum()).item()
    assert really_lost > 0.05
    assert share([entry], "bfloat16") == pytest.approx(really_lost, abs=0.005)


def test_a_large_tensor_is_sampled_in_every_column(recording, device):
    model = layer(torch.bfloat16, device, width=512)
    with torch.no_grad():
        model.weight.fill_(2**-20)[:, ::4] = 1
    with precision_scan.record(recording.folder):
        train(model, optim.Adam(model.parameters(), 1e-4, eps=1e-20), 1)
    assert recording.updates()[0]["size"] == pytest.approx(512 * 512 * 1e-4, rel=1e-3)
    assert share(recording.updates(), "bfloat16") == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}, {"eps": 1e-4}])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_wider_run_predicts_what_adam_does_in_fp16(recording, dtype, options, device):
    model = layer(dtype, device)
    optimizer = optim.Adam(model.parameters(), **options)
    with precision_scan.record(recording.folder):
        train(model, optimizer, 1)
    half = nn.Parameter(torch.zeros_like(model.weight, dtype=torch.float16))
    half.grad = model.weight.grad.half()
    real = optim.Adam([half], **options)
    real.step()

    (entry,) = recording.updates()
    assert entry["float16"]["nonFinite"] == (~half.isfinite()).sum().item()
    assert (entry["float16"]["nonFinite"] > 0) == ("fused" not in options and "eps" not in options)
    gradient = model.weight.grad.double().abs()
    size = gradient / (gradient + entry["eps"])
    vanished = (real.state[half]["exp_avg_sq"] == 0) & (gradient > entry["eps"])
    assert share([entry], "float16", "vanished") == pytest.approx((size[vanished].sum() / size.sum()).item(), rel=1e-3)
    assert (entry["bfloat16"]["vanished"], entry["bfloat16"]["nonFinite"]) == (0, 0)


def test_the_first_inf_of_an_fp16_run_is_the_optimizer_s(recording, device):
    model = layer(torch.float16, device)
    with precision_scan.record(recording.folder):
        train(model, optim.Adam(model.parameters()), 1)
    assert not [result for result in recording.results().values() if result["inf"] or result["nan"]]
    (result,) = recording.of_kind("update")[0]["results"]
    assert (result["name"], result["inf"]) == ("weight/Adam.step", model.weight.isinf().sum().item())
    assert "test_updates.py:" in result["site"]


def by_hand(optimizer):
    class Loop:
        steps = 0

        def step(self):
            self.steps += 1
            optimizer.param_groups[0]["lr"] = 1e-2 * self.steps / 1000

    loop = Loop()
    loop.step()
    return loop


WARM_UPS = {
    "lambda": lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda n: min(n / 1000, max(0, 2 - n / 1000))),
    "linear": lambda optimizer: lr_scheduler.LinearLR(optimizer, 1e-3, total_iters=1000),
    "constant": lambda optimizer: lr_scheduler.ConstantLR(optimizer, 1e-3, total_iters=1000),
    "one cycle": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=1000, div_factor=1000),
    "sequential": lambda optimizer: lr_scheduler.SequentialLR(
        optimizer,
        [lr_scheduler.LinearLR(optimizer, 1e-3, total_iters=1000), lr_scheduler.CosineAnnealingLR(optimizer, 10)],
        [1000],
    ),
    "by hand": by_hand,
}


@pytest.mark.parametrize("warm_up", WARM_UPS)
def test_a_warm_up_is_judged_at_the_rate_that_it_is_heading_for(recording, warm_up):
    model = layer(torch.bfloat16)
    optimizer = optim.AdamW(model.parameters(), 1e-2)
    with precision_scan.record(recording.folder):
        train(model, optimizer, 4, WARM_UPS[warm_up](optimizer))
    for step in (1, 2, 4):
        (entry,) = recording.updates(step)
        assert entry["rate"] < 1e-4
        assert entry["judgedRate"] == pytest.approx(1e-2, rel=0.05)
        assert share([entry], "bfloat16") < 0.01


def test_a_schedule_s_peak_need_not_be_the_optimizer_s_rate(recording):
    model = layer(torch.bfloat16)
    optimizer = optim.Adam(model.parameters(), 1.0)
    scheduler = lr_scheduler.LambdaLR(optimizer, lambda n: 1e-3 * min((n + 1) ** -0.5, (n + 1) * 4000**-1.5))
    with precision_scan.record(recording.folder):
        train(model, optimizer, 2, scheduler)
    for step in (1, 2):
        assert recording.updates(step)[0]["judgedRate"] == pytest.approx(1e-3 / math.sqrt(4000), rel=0.05)


def test_a_rate_that_has_fallen_is_judged_as_it_is(recording):
    model = layer(torch.bfloat16)
    optimizer = optim.Adam(model.parameters(), 1e-2)
    with precision_scan.record(recording.folder, steps=[1, 7]):
        train(model, optimizer, 7, lr_scheduler.StepLR(optimizer, 4, 1e-3))
    assert [recording.updates(step)[0]["judgedRate"] for step in (1, 7)] == pytest.approx([1e-2, 1e-5])


def test_radam_s_own_warm_up_is_no_loss(recording):
    model = layer(torch.bfloat16)
    with precision_scan.record(recording.folder):
        train(model, optim.RAdam(model.parameters(), 1e-2), 1)
    assert share(recording.updates(), "bfloat16") < 0.01


class Compensated(optim.SGD):
    """Kahan summation."""

    @torch.no_grad()
    def step(self):
        for weight in self.param_groups[0]["params"]:
            owed = self.state[weight].setdefault("owed", torch.zeros_like(weight))
            owed -= self.defaults["lr"] * weight.grad
            before = weight.clone()
            owed += before - weight.add_(owed)


class WithMasterWeights(optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})
        self.pairs = [(weight, weight.detach().float()) for weight in self.param_groups[0]["params"]]
        self.inner = optim.Adam([master for _, master in self.pairs], lr)

    @torch.no_grad()
    def step(self):
        for weight, master in self.pairs:
            master.grad = weight.grad.float()
        self.inner.step()
        for weight, master in self.pairs:
            weight.copy_(master)


def test_another_s_optimizer_is_named_and_not_judged(recording):
    model = layer(torch.bfloat16)
    with precision_scan.record(recording.folder):
        train(model, Compensated(model.parameters(), 1e-5), 1)
    (line,) = recording.of_kind("update")
    assert line["updates"] == []
    assert [(entry["optimizer"], entry["dtype"]) for entry in line["unjudged"]] == [("Compensated", "bfloat16")]


def test_master_weights_are_judged_in_place_of_the_model_s(recording):
    model = layer(torch.bfloat16)
    with precision_scan.record(recording.folder):
        train(model, WithMasterWeights(model.parameters(), 1e-5), 2)
    assert [line["unjudged"] for line in recording.of_kind("update")] == [[], []]
    assert [entry["dtype"] for entry in recording.updates(2)] == ["float32"]


def test_every_optimizer_of_a_step_is_measured(recording):
    model = nn.Linear(8, 8).bfloat16()
    optimizers = [optim.SGD([model.weight]), optim.Adam([model.bias])]
    with precision_scan.record(recording.folder):
        for _ in range(6):
            backward(model)
            for optimizer in optimizers:
                optimizer.step()
    measured = {step: [entry["optimizer"] for entry in recording.updates(step)] for step in range(1, 7)}
    assert measured == {step: ["SGD", "Adam"] if step in (1, 2, 4) else [] for step in range(1, 7)}


def test_a_closure_s_gradients_are_the_ones_measured(recording):
    model = layer(torch.float32)
    before = model.weight.detach().clone()
    with precision_scan.record(recording.folder):
        optim.SGD(model.parameters(), 0.1).step(lambda: backward(model))
    assert recording.updates()[0]["size"] == pytest.approx((model.weight - before).abs().sum().item(), rel=1e-3)


@pytest.mark.parametrize("fused", [False, True])
def test_a_loss_scale_is_no_part_of_the_update_and_a_skipped_step_has_none(recording, fused, device):
    model = layer(torch.float32, device)
    optimizer = optim.SGD(model.parameters(), 0.1, fused=fused)
    scaler = torch.amp.GradScaler(device)
    before = model.weight.detach().clone()
    with precision_scan.record(recording.folder):
        for gain in (math.inf, 1):
            model.zero_grad()
            scaler.scale(model(torch.randn(4, 48, device=device)).mean() * gain).backward()
            scaler.step(optimizer)
            scaler.update()
    assert recording.updates(1) == []
    assert recording.updates(2)[0]["size"] == pytest.approx((model.weight - before).abs().sum().item(), rel=1e-3)
