"""Where steps begin and end."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import precision_scan
from precision_scan.schedule import Schedule
from precision_scan.session import Session
from precision_scan.writer import Writer


def identity(device="cpu"):
    """Its result shows which inputs a step saw."""
    model = nn.Sequential(nn.Linear(1, 1, bias=False)).to(device)
    nn.init.ones_(model[0].weight)
    return model


def given(value, device="cpu"):
    return torch.full((1, 1), float(value), device=device)


def seen(recording):
    """The smallest and largest input of each step."""
    results = {step: recording.results(step)["0/mm"] for step in recording.steps}
    return {step: (result["minAbs"], result["maxAbs"]) for step, result in results.items()}


def alone(*steps):
    return {step: (step, step) for step in steps}


@pytest.mark.parametrize(
    ("options", "steps"), [({}, [1, 2, 4, 8]), ({"steps": [9, 3]}, [3, 9]), ({"every": 5}, [1, 5, 10])]
)
@pytest.mark.parametrize("trains", [True, False])
def test_the_schedule(recording, options, steps, trains):
    model = identity()
    with precision_scan.record(recording.folder, **options):
        optimizer = torch.optim.SGD(model.parameters(), lr=0) if trains else None
        for step in range(1, 11):
            model(given(step)).backward()
            if trains:
                optimizer.step()
    assert seen(recording) == alone(*steps)


@pytest.mark.parametrize("options", [{"steps": []}, {"steps": [0]}, {"every": 0}, {"steps": [1], "every": 2}])
def test_a_bad_schedule_is_refused(recording, options):
    with pytest.raises(ValueError, match="steps|every"), precision_scan.record(recording.folder, **options):
        pass


@pytest.mark.parametrize(("steps", "recorded"), [([10], None), ([2, 4, 10], [2])])
def test_a_step_that_never_comes_is_a_warning(recording, steps, recorded):
    model = identity()
    missed = next(step for step in steps if step > 3)
    with (
        pytest.warns(UserWarning, match=f"step {missed}: the block ended after step 3"),
        precision_scan.record(recording.folder, steps=steps),
    ):
        for step in range(1, 4):
            model(given(step))
    assert (list(recording.steps) if any(recording.folder.iterdir()) else None) == recorded


def test_steps_that_take_no_gradients_are_still_steps(recording):
    model = identity().eval()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder), torch.no_grad():
        for step in range(1, 6):
            model(given(step))
            optimizer.step()
    assert seen(recording) == alone(1, 2, 4)


def test_accumulated_passes_pool_and_what_follows_the_last_step_is_dropped(recording):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with precision_scan.record(recording.folder, every=1):
        for value in range(1, 8):
            nn.MSELoss()(model(given(value)), given(0)).backward()
            if value % 3 == 0:
                optimizer.step()
                optimizer.zero_grad()
    assert seen(recording) == {1: (1, 3), 2: (4, 6)}
    results = recording.results(2)
    assert results["MSELoss/mse_loss"]["count"] == 3
    assert results["0.weight"]["count"] == 1
    assert results["0.weight.grad"]["maxAbs"] == 2 * 6**2
    assert results["0.weight/accumulate.grad"]["maxAbs"] == 2 * (4**2 + 5**2 + 6**2)


def test_a_program_that_never_steps_keeps_its_one_step(recording):
    model = identity()
    with precision_scan.record(recording.folder):
        torch.optim.SGD(model.parameters())
        model(given(1))
        model(given(2))
    assert seen(recording) == {1: (1, 2)}


def test_a_failure_keeps_the_step_that_was_under_way(recording):
    model = identity()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with pytest.raises(KeyboardInterrupt), precision_scan.record(recording.folder):
        model(given(1)).backward()
        optimizer.step()
        model(given(2))
        raise KeyboardInterrupt
    assert seen(recording) == alone(1, 2)
    assert recording.steps[2]["unfinished"]


def test_optimizers_that_share_a_model_take_one_step_together(recording):
    model = identity()
    optimizers = [torch.optim.SGD(model.parameters(), lr=0), torch.optim.Adam(model.parameters(), lr=0)]
    with precision_scan.record(recording.folder):
        for step in range(1, 9):
            model(given(step)).backward()
            for optimizer in optimizers:
                optimizer.step()
    assert seen(recording) == alone(1, 2, 4, 8)


def test_an_optimizer_that_extends_another_counts_once(recording):
    class Extended(torch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    model = identity()
    torch.optim.SGD(model.parameters())
    optimizer = Extended(model.parameters(), lr=0)
    with precision_scan.record(recording.folder):
        for step in range(1, 9):
            optimizer.step(lambda step=step: model(given(step)).backward())
    assert seen(recording) == alone(1, 2, 4, 8)
    assert "add_" not in recording.results(8)


def test_optimizers_that_step_inside_the_backward_pass(recording, device):
    model = identity(device).append(nn.Linear(1, 1, device=device))
    optimizers = {parameter: torch.optim.SGD([parameter], lr=0) for parameter in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(lambda parameter: optimizers[parameter].step())
    with precision_scan.record(recording.folder):
        for step in range(1, 9):
            model(given(step, device)).backward()
    assert seen(recording) == alone(1, 2, 4, 8)
    assert {"0.weight.grad", "1.weight.grad", "1.bias.grad"} <= set(recording.results(8))


@pytest.mark.parametrize("fused", [False, True])
def test_a_step_that_a_scaler_skips_ends_too(recording, fused, device):
    model = identity(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0, fused=fused)
    scaler = torch.amp.GradScaler(device, init_scale=2.0**17)
    scales = {}
    with precision_scan.record(recording.folder, steps=[1, 3, 5, 6]):
        for step in range(1, 7):
            with torch.autocast(device, torch.float16):
                loss = model(given(step, device)).float()
            before = scaler.get_scale()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            scales[step] = (before, scaler.get_scale() < before)
    assert {step: (line["lossScale"], line["skipped"]) for step, line in recording.steps.items()} == {
        step: scales[step] for step in (1, 3, 5, 6)
    }
    assert {skipped for _, skipped in scales.values()} == {True, False}
    assert seen(recording) == alone(1, 3, 5, 6)
    assert recording.results(6)["0.weight.grad"]["maxAbs"] == 6 * scales[6][0]


def test_a_module_without_parameters_does_not_end_a_model_s_step(recording):
    model = identity()
    activation = nn.ReLU()
    with precision_scan.record(recording.folder):
        for step in range(1, 5):
            activation(activation(model(given(step))))
    assert seen(recording) == alone(1, 2, 4)


def test_calls_from_a_pool_of_threads(recording):
    model = identity()
    with precision_scan.record(recording.folder):
        for step in range(1, 5):
            with ThreadPoolExecutor() as pool:
                pool.submit(model, given(step)).result()
    assert seen(recording) == alone(1, 2, 4)


def test_a_block_inside_another_warns_and_leaves_it_running(recording, tmp_path):
    model = identity()
    with precision_scan.record(recording.folder):
        with pytest.warns(UserWarning, match="already recording"), precision_scan.record(tmp_path / "inner"):
            model(given(1))
        model(given(2))
    assert seen(recording) == alone(1, 2)


def test_a_backward_pass_started_at_the_engine_as_megatron_does(recording):
    model = identity()
    engine = torch.autograd.Variable._execution_engine
    with precision_scan.record(recording.folder):
        seed = given(1)
        output = model(given(3))
        torch.autograd.Variable._execution_engine.run_backward(
            tensors=(output,),
            grad_tensors=(seed,),
            keep_graph=False,
            create_graph=False,
            inputs=(),
            allow_unreachable=True,
            accumulate_grad=True,
        )
    roles = {name: result["role"] for name, result in recording.results().items()}
    assert roles == {
        "0.weight": "weights",
        "0/mm": "activations",
        "0/mm.grad": "activation-gradients",
        "0.weight.grad": "gradients",
    }
    assert torch.autograd.Variable._execution_engine is engine


BACKWARDS = {
    "plain": lambda loss: loss.backward(),
    "averaged": lambda loss: (loss / 8).backward(),
    "multiplied": lambda loss: (loss * 1024).backward(),
    "seeded": lambda loss: loss.backward(torch.tensor(1024.0)),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("way", BACKWARDS)
def test_an_fp16_pass_that_something_unknown_has_scaled_says_so(recording, way, dtype):
    model = nn.Linear(4, 4).to(dtype)
    with precision_scan.record(recording.folder):
        BACKWARDS[way](model(torch.full((4,), 9.0, dtype=dtype)).float().square().sum())
    is_scaled = way in ("multiplied", "seeded")
    assert recording.steps[1].get("scaleUnknown", False) == (is_scaled and dtype is torch.float16)


def test_a_listener_hears_of_each_outermost_call_and_may_call_modules_unseen(recording):
    heard = []

    def listener(call):
        call.module(given(100))
        return lambda returned: heard.append((call.step, call.is_recorded, call.args[0].item(), returned.item()))

    model = identity()
    session = Session(Schedule(), Writer(recording.folder, replace=True), listener=listener)
    session.open(find_optimizers=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for step in range(1, 4):
        model(given(step)).backward()
        optimizer.step()
    session.close(failure=None)
    assert heard == [(1, True, 1, 1), (2, True, 2, 2), (3, False, 3, 3)]
    assert seen(recording) == alone(1, 2)
