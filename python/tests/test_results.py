"""What one step's results are called, and what they hold."""

import math

import pytest
import torch
import torch.nn.functional as F
from tiny_llama import batch, loss_of, planted
from torch import nn
from torch.utils.checkpoint import checkpoint

import precision_scan
from precision_scan import results as results_module


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def peak(tensor):
    return tensor.abs().max().item()


def of_role(results, role):
    return {name: result for name, result in results.items() if result["role"] == role}


def test_results_are_named_by_module_and_operation_in_the_order_of_execution(recording, device):
    model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.Tanh()).to(device)
    x = torch.randn(2, 3, device=device)
    with precision_scan.record(recording.folder):
        y = model(x)
        (y * y * y).sum().backward()
    assert [(name, result["role"]) for name, result in recording.results().items()] == [
        ("0.weight", "weights"),
        *((name, "activations") for name in ["0/mm", "1/tanh", "mul", "mul#2", "sum", "ones_like"]),
        *((f"mul{repeat}.grad", "activation-gradients") for repeat in ["#2", "#2:2", "", ":2", ":3", ":4"]),
        ("1/tanh.grad", "activation-gradients"),
        ("0/mm.grad", "activation-gradients"),
        ("0.weight.grad", "gradients"),
    ]
    assert recording.results()["1/tanh"]["maxAbs"] == peak(y)
    assert recording.results()["0.weight.grad"]["maxAbs"] == peak(model[0].weight.grad)
    assert [name for name, result in recording.results().items() if result.get("product")] == ["0/mm", "0/mm.grad"]


def test_a_result_and_its_gradient_give_the_line_of_the_forward_code(recording):
    def function(x):
        return x.exp()

    x = torch.randn(3, requires_grad=True)
    with precision_scan.record(recording.folder):
        Calls(function)(x).sum().backward()
    site = f"test_results.py:{function.__code__.co_firstlineno + 1}"
    assert recording.results()["Calls/exp"]["site"].endswith(site)
    assert recording.results()["Calls/exp.grad"]["site"].endswith(site)


@pytest.mark.parametrize("narrow", [False, True])
def test_a_loss_scale_multiplies_the_gradient_roles_and_nothing_else(recording, narrow, device):
    def recorded(scale):
        model = planted("large-residual-narrow-norm").to(device, torch.bfloat16 if narrow else torch.float32)
        seed = torch.tensor(scale, device=device)
        with precision_scan.record(recording.folder):
            loss_of(model, batch().to(device)).backward(seed)
        return recording.results()

    plain = recorded(1.0)
    scaled = recorded(1024.0)
    assert plain["norm/pow:2.derivative"]["role"] == "activations"
    for name, result in plain.items():
        factor = 1024 if result["role"].endswith("gradients") else 1
        assert scaled[name]["maxAbs"] == pytest.approx(result["maxAbs"] * factor, rel=1e-5), name


def test_a_derivative_that_goes_into_the_loss_is_an_activation(recording):
    model = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
    x = torch.randn(2, 3, requires_grad=True)
    with precision_scan.record(recording.folder):
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        slope.square().sum().backward()
    results = recording.results()
    assert results["0/addmm.derivative"]["role"] == "activations"
    assert results["0/addmm.derivative"]["maxAbs"] == peak(slope)
    assert results["0/addmm.derivative.grad"]["role"] == "activation-gradients"


def test_gradients_are_taken_before_clipping_and_in_the_type_that_computed_them(recording, device):
    model = planted("healthy").to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    with precision_scan.record(recording.folder):
        with torch.autocast(device, torch.bfloat16):
            loss = loss_of(model, batch().to(device))
        loss.backward()
        peaks = {f"{name}.grad": peak(parameter.grad) for name, parameter in model.named_parameters()}
        nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
        optimizer.step()
    gradients = of_role(recording.results(), "gradients")
    assert {name: result["maxAbs"] for name, result in gradients.items()} == peaks
    assert gradients["lm_head.weight.grad"]["dtype"] == "bfloat16"
    assert gradients["norm.weight.grad"]["dtype"] == "float32"
    assert not [
        name for name in recording.results() if any(word in name for word in ("foreach", "lerp", "vector_norm"))
    ]


def test_masks_are_counted_apart_but_not_in_a_product_or_a_gradient(recording, device):
    def function(x):
        masked = x.masked_fill(torch.tensor([True, False], device=device), torch.finfo(x.dtype).min)
        return masked, x @ -x

    x = torch.full((2, 2), 300.0, dtype=torch.float16, device=device, requires_grad=True)
    with precision_scan.record(recording.folder):
        masked, _ = Calls(function)(x)
        masked.backward(torch.full_like(masked, -math.inf))
    counts = {name: (result["masked"], result["inf"]) for name, result in recording.results().items()}
    assert counts["Calls/masked_fill"] == (2, 0)
    assert counts["Calls/mm"] == (0, 4)
    assert counts["Calls/masked_fill.grad"] == (0, 2)


def test_fp16_s_lowest_value_is_a_mask_in_bf16_too_but_a_lower_constant_is_not(recording, device):
    def function(keep):
        zeros = torch.zeros(4, dtype=torch.bfloat16, device=device)
        F.pad(torch.where(keep, zeros, -65504.0), (0, 4))
        zeros.masked_fill(keep, -1e9)

    with precision_scan.record(recording.folder):
        Calls(function)(torch.tensor([True, True, True, False], device=device))
    assert {name: (result["masked"], result["maxAbs"] > 0) for name, result in recording.results().items()} == {
        "Calls/scalar_tensor": (1, False),
        "Calls/where": (1, False),
        "Calls/constant_pad_nd": (1, False),
        "Calls/masked_fill": (0, True),
    }


def test_a_16_bit_loss_has_a_gradient_of_its_own(recording):
    with precision_scan.record(recording.folder):
        nn.Linear(2, 1).bfloat16()(torch.ones(2).bfloat16()).mean().backward()
    assert (recording.results()["loss.grad"]["role"], recording.results()["loss.grad"]["maxAbs"]) == (
        "activation-gradients",
        1,
    )


def test_only_the_cubic_of_a_written_out_gelu_may_overflow_harmlessly(recording, device):
    def gelu(x, cube_factor=0.044715):
        return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + cube_factor * torch.pow(x, 3.0))))

    x = torch.tensor([-60000, -50, 50, 60000], dtype=torch.float16, device=device)
    with precision_scan.record(recording.folder):
        y = Calls(gelu)(x)
        gelu(x, cube_factor=-0.044715)
        x.pow(3).mul(0.044715).add(x).mul(math.sqrt(2 / math.pi)).exp().tanh()
    assert torch.equal(y, F.gelu(x.float()).half())
    saturating = {name: result["inf"] for name, result in recording.results().items() if result.get("saturates")}
    assert saturating == dict.fromkeys(["Calls/pow", "Calls/mul#2", "Calls/add", "Calls/mul#3"], 2)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_gives_the_same_results_under_the_same_names(recording, reentrant, device):
    def recorded(call):
        model = planted("healthy").to(device)
        for layer in model.layers:
            layer.forward = lambda x, forward=layer.forward: call(forward, x)
        with precision_scan.record(recording.folder):
            loss_of(model, batch().to(device)).backward()
        return {name: (r["role"], r["count"], r["maxAbs"]) for name, r in recording.results().items()}

    plain = recorded(lambda forward, x: forward(x))
    assert recorded(lambda forward, x: checkpoint(forward, x, use_reentrant=reentrant)) == plain


def test_inference_mode_shows_the_same_operations_as_no_grad(recording, device):
    def recorded(mode):
        model = planted("healthy").to(device, torch.bfloat16)
        with precision_scan.record(recording.folder), mode():
            model(batch().to(device))
        return {name: result["histogram"] for name, result in recording.results().items()}

    assert recorded(torch.inference_mode) == recorded(torch.no_grad)


def test_parts_that_are_called_alone_keep_their_model_s_names_and_other_models_get_their_class(recording):
    first = nn.ModuleDict({"encoder": nn.Linear(2, 2), "head": nn.Linear(2, 2)})
    second = nn.Sequential(nn.Linear(2, 2))
    third = nn.Sequential(nn.Linear(2, 2))
    x = torch.ones(1, 2)
    with precision_scan.record(recording.folder):
        nn.Softmax(-1)(third(second(first["head"](first["encoder"](x)))))
    assert list(of_role(recording.results(), "activations")) == [
        "encoder/addmm",
        "head/addmm",
        "Sequential.0/addmm",
        "Sequential#2.0/addmm",
        "Softmax/_softmax",
    ]


def test_lazy_parameters_and_those_of_no_module_are_taken(recording):
    model = nn.Sequential(nn.LazyLinear(2))
    code = nn.Parameter(torch.ones(1, 3))
    with precision_scan.record(recording.folder):
        model(code).sum().backward()
    assert set(of_role(recording.results(), "weights")) == {"0.weight", "0.bias", "0.parameter"}
    assert recording.results()["0.parameter.grad"]["maxAbs"] == peak(code.grad)


def test_stale_memory_is_not_recorded(recording, device):
    def fill_in_halves(x):
        buffer = torch.empty(2, 64, device=device)
        for half in range(2):
            buffer.index_copy_(0, torch.tensor([half], device=device), x)

    x = torch.ones(1, 64, device=device)
    stale = [torch.full((2, 64), math.nan, device=device) for _ in range(50)]
    del stale
    with precision_scan.record(recording.folder):
        Calls(fill_in_halves)(x)
    assert {name: result["zeros"] for name, result in recording.results().items()} == {
        "Calls/index_copy_": 64,
        "Calls/index_copy_#2": 0,
    }


def test_a_custom_operator_that_writes_its_argument_is_recorded(recording):
    @torch.library.custom_op("precision_scan_tests::fill", mutates_args=["out"])
    def fill(out: torch.Tensor) -> None:
        out.fill_(7)

    with precision_scan.record(recording.folder):
        Calls(fill)(torch.zeros(3))
    assert recording.results()["Calls/fill"]["maxAbs"] == 7


def test_what_cannot_be_summarised_is_unread_and_the_run_goes_on(recording):
    model = nn.Embedding(5, 3, sparse=True)
    with precision_scan.record(recording.folder):
        model(torch.tensor([1])).sum().backward()
        torch.nested.nested_tensor([torch.ones(1, 2), torch.ones(3, 2)], layout=torch.jagged).sin()
    unread = {entry["name"]: entry["reason"] for entry in recording.steps[1]["unread"]}
    assert unread["weight.grad"] == "a tensor of the layout sparse_coo"
    assert unread["sin"] == "a tensor of the class NestedTensor"
    assert model.weight.grad.to_dense().sum() == 3


def test_running_out_of_memory_for_a_summary_is_unread(recording, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("out of memory\nand advice")

    monkeypatch.setattr(results_module.summary, "add", fail)
    with precision_scan.record(recording.folder):
        assert Calls(F.relu)(torch.ones(1)) == 1
    assert recording.steps[1]["unread"] == [{"name": "Calls/relu", "reason": "OutOfMemoryError: out of memory"}]


def test_results_past_the_limit_are_unread(recording, monkeypatch):
    monkeypatch.setattr(results_module, "MOST_RESULTS", 2)
    with precision_scan.record(recording.folder):
        Calls(lambda x: x.sin().cos().tan())(torch.ones(1))
    assert list(recording.results()) == ["Calls/sin", "Calls/cos"]
    assert [entry["name"] for entry in recording.steps[1]["unread"]] == ["(further results)"]
