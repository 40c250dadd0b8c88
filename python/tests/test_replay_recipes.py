"""A replay's error is that of really running the model in the recipe."""

import contextlib
import copy
import math

import pytest
import torch
import torch.nn.functional as F
from replaying import NO_SEARCH, assert_close, error_of, really_run, relative_error, tried
from tiny_llama import batch, planted
from torch import nn

from precision_scan.replay import cuda_autocast
from precision_scan.replay.arithmetic import once_for_a_batch, to_tf32
from precision_scan.replay.device_asserts import check_operands

SIXTEEN_BIT = ["fp16:autocast", "fp16:whole", "bf16:autocast", "bf16:whole"]


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def convolutional():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Flatten(), nn.Linear(128, 40)]
    return nn.Sequential(*layers), torch.randn(8, 3, 8, 8)


def encoder():
    return nn.TransformerEncoderLayer(32, 2, 64, batch_first=True), torch.randn(4, 12, 32)


def recurrent():
    return Lambda(lambda gru, x: gru(x)[0], nn.GRU(16, 32)), torch.randn(10, 4, 16)


MODELS = {"llama": lambda: (planted("healthy"), batch()), "cnn": convolutional, "encoder": encoder, "gru": recurrent}


@pytest.mark.parametrize("name", MODELS)
def test_the_error_is_that_of_a_real_run(name, device):
    model, x = (each.to(device) for each in MODELS[name]())
    # A CPU's own autocast has no rule for a GRU.
    recipes = [recipe for recipe in SIXTEEN_BIT if name != "gru" or device == "cuda" or "whole" in recipe]
    line = tried(model.eval(), x, recipes=recipes, limits=NO_SEARCH)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = model(x)
    for recipe in recipes:
        assert_close(error_of(line[recipe]), relative_error(really_run(copy.deepcopy(model), recipe, x), expected))


def by_mantissa(values):
    mantissa, exponent = torch.frexp(values)
    return torch.ldexp((mantissa * 2**11).round(), exponent - 11)


def test_tf32_keeps_eleven_bits():
    values = torch.tensor([1 + 0.49 * 2**-10, 1 + 0.51 * 2**-10, -3e38, 1e-30, math.inf, 0])
    assert to_tf32(values).tolist() == [1, 1 + 2**-10, *by_mantissa(values[2:]).tolist()]


def test_tf32_rounds_the_factors_and_not_the_bias():
    model, x = nn.Linear(64, 64), torch.randn(32, 64)
    expected = relative_error(F.linear(by_mantissa(x), by_mantissa(model.weight), model.bias), model(x))
    assert error_of(tried(model, x, recipes=["tf32"])["tf32"]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["lstm", "encoder", "bilinear"])
def test_tf32_reaches_the_products_inside_fused_layers(name, mode):
    model, x = {
        "lstm": (nn.LSTM(32, 32), torch.randn(6, 2, 32)),
        "encoder": encoder(),
        "bilinear": (Lambda(lambda layer, x: layer(x, x), nn.Bilinear(32, 32, 8)), torch.randn(16, 32)),
    }[name]
    with mode():
        line = tried(model.eval(), x, recipes=["tf32"])
    assert 2e-5 < error_of(line["tf32"]) < 2e-3


@pytest.mark.parametrize(("channels", "groups", "is_rounded"), [(1, 1, False), (64, 64, False), (64, 1, True)])
def test_tf32_leaves_filters_of_one_channel_alone(channels, groups, is_rounded, device):
    model = nn.Conv2d(channels, 64, 3, groups=groups).to(device)
    line = tried(model, torch.randn(4, channels, 56, 56, device=device), recipes=["tf32"])
    assert (error_of(line["tf32"]) > 1e-5) == is_rounded


def test_a_large_weight_gives_the_same_in_pieces():
    model, x = nn.Linear(1024, 4500), torch.randn(3, 1024)
    rounded = [each.bfloat16().float() for each in (x, model.weight, model.bias)]
    expected = relative_error(F.linear(*rounded).bfloat16(), model(x))
    assert error_of(tried(model, x, recipes=["bf16:whole"])["bf16:whole"]) == pytest.approx(expected, rel=0.01)


def test_a_weight_that_is_expanded_to_the_batch_is_rounded_once():
    expanded = torch.randn(8, 8).expand(4, 8, 8)
    rounded = once_for_a_batch(to_tf32, expanded)
    assert rounded.untyped_storage().nbytes() == 8 * 8 * 4
    assert torch.equal(rounded, to_tf32(expanded))


def test_fp8_rounds_both_operands_by_row():
    def by_row(values):
        values = values.bfloat16().float()
        scale = values.abs().amax(1, keepdim=True) / 448
        return (values / scale).to(torch.float8_e4m3fn).float() * scale

    model, x = nn.Linear(64, 48, bias=False), torch.randn(32, 64) * torch.logspace(-3, 3, 32)[:, None]
    expected = relative_error((by_row(x) @ by_row(model.weight).T).bfloat16(), model(x))
    line = tried(model, x, recipes=["fp8"], limits=NO_SEARCH)
    assert error_of(line["fp8"]) == pytest.approx(expected, rel=0.01)


def test_every_operator_that_cuda_autocasts_has_a_rule():
    names = {name.partition(".")[0] for name in cuda_autocast.operators_with_a_rule("AutocastCUDA")}
    assert len(names) > 90
    assert names - {"_cudnn_rnn"} <= set(cuda_autocast.RULES)


WIDE_ON_CUDA = {
    "softmax": lambda x: x.softmax(-1),
    "layer_norm": lambda x: F.layer_norm(x, [8]),
    "sum": lambda x: x.sum(0),
    "pow": lambda x: x**2,
    "normalize": F.normalize,
    "interpolate": lambda x: F.interpolate(x[None], scale_factor=2),
}
NARROW_ON_CUDA = {
    "einsum": lambda x: torch.einsum("ab,cb->ac", x.float(), x.float()),
    "told": lambda x: x.sum(0, dtype=torch.bfloat16),
    "avg_pool3d": lambda x: F.avg_pool3d(x.view(1, 4, 4, 4), 2),
    "reflection": lambda x: F.pad(x, [1, 1], "reflect"),
}


@pytest.mark.parametrize("name", [*WIDE_ON_CUDA, *NARROW_ON_CUDA])
def test_autocast_gives_cuda_s_types(name, device):
    def is_narrow(linear, x):
        return torch.tensor((WIDE_ON_CUDA | NARROW_ON_CUDA)[name](linear(x)).dtype is torch.bfloat16)

    model = Lambda(is_narrow, nn.Linear(8, 8)).to(device)
    line = tried(model, torch.randn(8, 8, device=device), recipes=["bf16:autocast"], limits=NO_SEARCH)
    if name != "told":
        assert error_of(line["bf16:autocast"]) == (name in NARROW_ON_CUDA)
    else:
        assert line["returned"] and error_of(line["bf16:autocast"]) == 0


def test_the_cpu_gets_its_own_autocast_back():
    tried(nn.Linear(4, 4), torch.ones(4))
    with torch.autocast("cpu"):
        assert torch.ones(4).bfloat16().softmax(0).dtype is torch.bfloat16
        assert torch.fft.rfft(torch.ones(4).bfloat16()).dtype is torch.complex64


@pytest.mark.parametrize(
    ("function", "recipe"),
    [
        (lambda linear, x: F.binary_cross_entropy(linear(x).sigmoid(), (x > 0).to(x.dtype)), "fp16:autocast"),
        (lambda linear, x: torch.fft.rfft(linear(x)).abs(), "bf16:autocast"),
        (lambda linear, x: linear(x) @ torch.eye(8, device=x.device), "fp16:whole"),
    ],
)
def test_what_raises_on_cuda_breaks(function, recipe, device):
    model = Lambda(function, nn.Linear(8, 8)).to(device)
    result = tried(model, torch.randn(8, 8, device=device), recipes=[recipe])[recipe]
    assert result["broke"]["cause"] == "raised"
    assert "test_replay_recipes.py:" in result["broke"]["site"]
    assert result["blame"][0]["site"] == result["broke"]["site"]
    assert error_of(result["fix"]) < 0.01


# By the table of CUDA's types in PyTorch's own tests (`op_db`). On a GPU, the test holds them against the kernels.
NO_NARROW_KERNEL = {
    "log_ndtr": torch.special.log_ndtr,
    "ndtri": torch.special.ndtri,
    "erfcx": torch.special.erfcx,
    "bessel_j0": torch.special.bessel_j0,
    "zeta": lambda x: torch.special.zeta(x + 2, x),
    "legendre": lambda x: torch.special.legendre_polynomial_p(x, 3),
    "pdist": F.pdist,
    "ormqr": lambda x: torch.ormqr(x, x[0], x),
    "polar": lambda x: torch.polar(x, x).real,
    "angle": lambda x: (x - 0.5).angle(),
    "histc": torch.histc,
    "igamma": lambda x: torch.igamma(x, x),
    "igammac": lambda x: torch.igammac(x, x),
}
NARROW_KERNEL = {
    "i1": torch.special.i1,
    "entr": torch.special.entr,
    "avg_pool3d": lambda x: F.avg_pool3d(x.view(1, 4, 4, 4), 2),
    "antialias": lambda x: F.interpolate(x[None, None], 4, mode="bilinear", antialias=True),
    "multi_margin_loss": lambda x: F.multi_margin_loss(x, torch.arange(8, device=x.device)),
}


@pytest.mark.parametrize("recipe", ["fp16:whole", "bf16:whole"])
@pytest.mark.parametrize("name", [*NO_NARROW_KERNEL, *NARROW_KERNEL])
def test_an_operator_breaks_if_cuda_has_no_narrow_kernel_for_it(name, recipe, device):
    model, x = Lambda((NO_NARROW_KERNEL | NARROW_KERNEL)[name]), 0.1 + 0.8 * torch.rand(8, 8, device=device)
    broke = tried(model, x, recipes=[recipe], limits=NO_SEARCH)[recipe]["broke"]
    assert (broke and broke["cause"]) == ("raised" if name in NO_NARROW_KERNEL else None)
    if device == "cuda":
        with pytest.raises(RuntimeError) if broke else contextlib.nullcontext():
            really_run(model, recipe, x)


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
def test_code_that_turns_cuda_s_autocast_off_is_obeyed(device):
    def exact(linear, x):
        with torch.autocast("cuda", enabled=False):
            return linear(x)

    line = tried(Lambda(exact, nn.Linear(8, 8)).to(device), torch.randn(8, 8, device=device))
    assert error_of(line["bf16:autocast"]) == 0


@pytest.mark.parametrize("where", ["around", "inside"])
def test_the_reference_is_fp32_whatever_the_program_runs_in(where, device):
    model, x = planted("healthy").to(device), batch().to(device)
    expected = tried(model, x, limits=NO_SEARCH)
    if where == "inside":
        model.forward = torch.autocast(device, torch.bfloat16)(model.forward)
    with torch.autocast(device, torch.bfloat16, enabled=where == "around"):
        line = tried(model, x, limits=NO_SEARCH)
    assert line["returned"].dtype is torch.bfloat16
    assert [error_of(each) for each in line["recipes"]] == [error_of(each) for each in expected["recipes"]]


def test_weights_that_are_already_narrow_are_widened_for_the_reference():
    model, x = nn.Linear(32, 32).bfloat16(), torch.randn(8, 32).bfloat16()
    line = tried(model, x)
    assert line["weights"] == {"count": 32 * 33, "dtype": "bfloat16"}
    assert_close(error_of(line["bf16:whole"]), relative_error(line["returned"], model.float()(x.float())), 1.05)


def test_narrow_weights_under_autocast_do_not_mean_that_the_inputs_stay_wide():
    with torch.autocast("cpu"):
        line = tried(nn.Linear(32, 32).bfloat16(), torch.randn(8, 32))
    assert 0 < error_of(line["fp16:whole"]) < error_of(line["bf16:whole"])


@pytest.mark.parametrize("default", [torch.bfloat16, torch.float64])
def test_the_default_type_follows_the_recipe(default):
    torch.set_default_dtype(default)
    try:
        line = tried(Lambda(lambda linear, x: linear(x) @ torch.eye(32), nn.Linear(32, 32)), torch.randn(8, 32))
        assert torch.get_default_dtype() is default
    finally:
        torch.set_default_dtype(torch.float32)
    assert 0 < error_of(line["fp16:autocast"]) < error_of(line["bf16:autocast"])


def test_every_replay_gets_the_reference_s_draws(device):
    def noisy(layer, x):
        x = F.dropout(layer(x), 0.5)
        return x + torch.randn_like(x) + torch.rand(x.shape, dtype=x.dtype, device=x.device).normal_()

    model = Lambda(noisy, nn.TransformerEncoderLayer(32, 2, 64, dropout=0.3)).to(device)
    line = tried(model, torch.randn(12, 4, 32, device=device), trains=True)
    assert line["floor"] == 0
    assert 0 < error_of(line["fp16:whole"]) < 0.002
    assert 0 < error_of(line["bf16:autocast"]) < 0.01
    assert line["fp16:whole"]["gradientError"] < 0.05


@pytest.mark.parametrize("recipe", SIXTEEN_BIT)
def test_the_gradient_error_is_that_of_a_real_backward_pass(recipe, device):
    def with_loss(first, second, x):
        return {"loss": second(first(x).tanh()).float().square().mean() / 1000}

    def gradients(model, loss):
        return torch.cat([each.flatten().double() for each in torch.autograd.grad(loss * 2**15, model.parameters())])

    model, x = Lambda(with_loss, nn.Linear(64, 200), nn.Linear(200, 64)).to(device), torch.randn(32, 64, device=device)
    line = tried(model, x, recipes=[recipe], trains=True)
    expected = gradients(model, line["returned"]["loss"])
    found = gradients(model, really_run(model, recipe, x)["loss"])
    assert_close(line[recipe]["gradientError"], float((found - expected).norm() / expected.norm()))


@pytest.mark.parametrize("inplace", [False, True])
def test_an_operator_that_writes_to_a_second_argument_has_a_real_run_s_errors(inplace, device):
    def with_loss(linear, x):
        # It writes its slopes to `noise`, for the backward pass. With equal bounds, every run draws the same.
        y = F.rrelu(linear(x), 0.25, 0.25, training=True, inplace=inplace)
        return {"loss": y.float().square().mean()}

    model, x = Lambda(with_loss, nn.Linear(64, 64, bias=False)).to(device), torch.randn(32, 64, device=device)
    line = tried(model, x, recipes=["bf16:autocast"], limits=NO_SEARCH, trains=True)
    (expected,) = torch.autograd.grad(line["returned"]["loss"], model.parameters())
    (found,) = torch.autograd.grad(really_run(model, "bf16:autocast", x)["loss"], model.parameters())
    assert_close(line["bf16:autocast"]["gradientError"], float((found - expected).norm() / expected.norm()))


def test_the_error_along_the_model_is_that_of_each_layer_s_output():
    model, x = nn.Sequential(nn.Linear(64, 300), nn.Tanh(), nn.Linear(300, 8)), torch.randn(64, 64)
    along = tried(model, x)["bf16:whole"]["along"]
    assert [layer["name"] for layer in along] == ["0", "1", "2", "Sequential"]
    for count, layer in enumerate(along, 1):
        start = copy.deepcopy(model[:count])
        assert_close(layer["error"], relative_error(really_run(start, "bf16:whole", x), model[:count](x)), 1.1)


def test_time_and_memory_are_measured_only_on_a_gpu(device):
    line = tried(nn.Linear(512, 512).to(device), torch.randn(4096, 512, device=device))
    if device == "cpu":
        assert line["fp32"] is None and line["bf16:whole"]["cost"] is None
    else:
        assert line["fp32"]["seconds"] > 0
        assert_close(line["fp32"]["peakBytes"], 4 * 512 * (513 + 4096))
        assert_close(line["bf16:whole"]["cost"]["peakBytes"], 2 * 512 * (513 + 4096))


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("multinomial", [torch.ones(3)], [torch.tensor([math.nan, 1])]),
        ("bernoulli", [torch.ones(3)], [torch.tensor([1.01])]),
        ("embedding", [torch.ones(4, 2), torch.tensor([3])], [torch.ones(4, 2), torch.tensor([4])]),
        ("gather", [torch.ones(4, 2), 0, torch.tensor([[3]])], [torch.ones(4, 2), 1, torch.tensor([[3]])]),
        ("index", [torch.ones(4, 2), [None, torch.tensor([-2])]], [torch.ones(4, 2), [None, torch.tensor([2])]]),
    ],
)
def test_operands_that_would_trip_a_kernel_s_assertion_raise_first(name, valid, invalid):
    check_operands(name, valid)
    with pytest.raises(RuntimeError, match="outside its range"):
        check_operands(name, invalid)


def test_an_index_that_is_rounded_out_of_range_breaks_only_the_replay(device):
    model = Lambda(lambda table, x: table((x * 1000).long()), nn.Embedding(1000, 4)).to(device)
    line = tried(model, torch.tensor([0.9991], device=device), recipes=["bf16:whole"])
    assert line["bf16:whole"]["broke"]["cause"] == "raised"
    assert torch.equal(line["returned"][0], model.layers[0].weight[999])
