"""Recording changes neither a program's results nor its random state, and costs nothing between recorded steps."""

import contextlib
import io
import pickle
import random

import cloudpickle
import pytest
import torch
import torch.nn.functional as F
from tiny_llama import batch, loss_of, planted
from torch import nn
from torch.optim.optimizer import _global_optimizer_post_hooks
from torch.utils.flop_counter import FlopCounterMode

import precision_scan


class Rendering(nn.Linear):
    def forward(self, x):
        transmitted = super().forward(x).sigmoid()
        return transmitted.cumprod(-1) + transmitted.prod(-1, keepdim=True)


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


class Indexing(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        y[:, 0] *= 2
        return torch.einsum("bij,bkj->bik", y[:, [0, 2]], y.sort(-1).values).softmax(-1) @ F.normalize(y)


MODELS = {
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    "convolutional": lambda: nn.Sequential(nn.Conv1d(6, 4, 3), nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout()),
    "recurrent": lambda: Recurrent(8, 8, batch_first=True),
    "rendering": lambda: Rendering(8, 16),
    "indexing": lambda: Indexing(8, 8),
}


def state_after_training(make, device, narrow, context):
    torch.manual_seed(0)
    random.seed(0)
    model = make().to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    with context, torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for _ in range(4):
            with torch.autocast(device, torch.bfloat16, enabled=narrow):
                loss = model(torch.randn(5, 6, 8, device=device)).float().square().mean()
            loss.backward()
            optimizer.step()
        with torch.inference_mode():
            output = model.eval()(torch.randn(5, 6, 8, device=device))
    gradients = [parameter.grad for parameter in model.parameters()]
    return [*model.state_dict().values(), *gradients, output, torch.rand(1, device=device), random.random()]


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_training_is_the_same_bit_for_bit(recording, model, narrow, device):
    if model == "recurrent" and narrow and device == "cpu":
        pytest.skip("oneDNN has a BF16 LSTM only on some processors")
    plain = state_after_training(MODELS[model], device, narrow, contextlib.nullcontext())
    recorded = state_after_training(MODELS[model], device, narrow, precision_scan.record(recording.folder, every=1))
    torch.testing.assert_close(recorded, plain, rtol=0, atol=0)
    assert {number: step["unread"] for number, step in recording.steps.items()} == {1: [], 2: [], 3: [], 4: []}
    assert not [result for result in recording.results(4).values() if result["nan"] or result["inf"]]


def hooks():
    is_patched = hasattr(torch.autograd.Variable._execution_engine.run_backward, "__wrapped__")
    return (nn.Module.__call__, is_patched, torch._C._len_torch_dispatch_stack())


def test_nothing_watches_the_passes_of_other_steps_or_stays_afterwards(recording):
    model = planted("healthy")
    optimizer = torch.optim.SGD(model.parameters())
    untouched = hooks()
    watched = []
    with precision_scan.record(recording.folder):
        for step in range(1, 8):
            loss_of(model, batch()).backward()
            if hooks() != untouched:
                watched.append(step)
            optimizer.step()
    assert watched == [1, 2, 4]
    assert hooks() == untouched
    assert not _global_optimizer_post_hooks
    assert "__call__" not in vars(type(model))


def test_a_class_that_is_pickled_by_value_needs_nothing_of_ours(recording):
    class Local(nn.Linear):
        pass

    model = Local(2, 2)
    optimizer = torch.optim.SGD(model.parameters())
    with precision_scan.record(recording.folder, steps=[1]):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
        pickled = cloudpickle.dumps(model)

    class Elsewhere(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("precision_scan")
            return super().find_class(module, name)

    assert torch.equal(Elsewhere(io.BytesIO(pickled)).load().eval()(torch.ones(2)), model(torch.ones(2)))


def test_the_program_s_own_dispatch_mode_may_open_and_close_within_a_step(recording):
    model = nn.Linear(3, 5, bias=False)
    with precision_scan.record(recording.folder):
        with FlopCounterMode(display=False) as counter:
            y = model(torch.ones(2, 3))
        y.exp()
    assert counter.get_total_flops() == 2 * 2 * 3 * 5
    assert list(recording.results()) == ["weight", "Linear/mm", "exp"]


def test_function_transforms_run(recording):
    model = nn.Linear(3, 1)
    per_sample = torch.func.vmap(torch.func.grad(lambda x: model(x).tanh().sum()))
    x = torch.randn(4, 3)
    with precision_scan.record(recording.folder):
        model(x)
        recorded = per_sample(x)
    assert torch.equal(recorded, per_sample(x))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_cuda_graph_can_be_captured_on_a_recorded_step(recording):
    model = nn.Linear(3, 3).cuda()
    x = torch.ones(2, 3, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with precision_scan.record(recording.folder), torch.no_grad():
        expected = model(x)
        with torch.cuda.graph(graph):
            captured = model(x)
        graph.replay()
    assert torch.equal(captured, expected)
    assert {entry["reason"] for entry in recording.steps[1]["unread"]} == {"part of a CUDA graph"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_whole_step_can_be_captured_and_is_then_said_to_be_missing(recording):
    model = nn.Linear(3, 1).cuda()
    nn.init.zeros_(model.bias)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    x = torch.ones(1, 3, device="cuda")
    graph = torch.cuda.CUDAGraph()
    warm_up = torch.cuda.stream(torch.cuda.Stream())
    torch.cuda.synchronize()
    with precision_scan.record(recording.folder):
        for context in [warm_up, warm_up, warm_up, torch.cuda.graph(graph)]:
            optimizer.zero_grad()
            with context:
                model(x).sum().backward()
                optimizer.step()
        graph.replay()
    assert model.bias.item() == -4
    assert list(recording.steps) == [1, 2]
    assert [line["step"] for line in recording.of_kind("lost")] == [4]


def test_a_recording_that_cannot_be_written_does_not_stop_the_program(recording, capsys):
    model = nn.Linear(1, 1)
    with precision_scan.record(recording.folder):
        recording.folder.rmdir()
        model(torch.ones(1))
        model(torch.ones(1))
        recording.folder.mkdir()
    assert "Step 1 is not in the recording" in capsys.readouterr().err
    assert list(recording.steps) == [2]
    assert [line["step"] for line in recording.of_kind("lost")] == [1]
