"""Summaries against Python's own arithmetic on the same values."""

import math
from collections import Counter

import pytest
import torch

from precision_scan import summary
from precision_scan.masks import NO_MASKS, own_limit
from precision_scan.results import Results


@pytest.fixture(params=["fastest", "portable"] if torch.cuda.is_available() else ["fastest"], autouse=True)
def _each_path(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(summary, "kernel_for", lambda _: None)


def key_of(size):
    fraction, exponent = math.frexp(size)
    return exponent - 1 if fraction == 0.5 else exponent


def expected(tensor, may_mask):
    values = tensor.cpu().double().flatten().tolist()
    unmasked = [x for x in values if not (may_mask and x <= torch.finfo(tensor.dtype).min / 2)]
    finite = [abs(x) for x in unmasked if math.isfinite(x)]
    sizes = [x for x in finite if x > 0]
    keys = Counter(map(key_of, sizes))
    return {
        "count": len(values),
        "zeros": finite.count(0),
        "nan": sum(map(math.isnan, unmasked)),
        "inf": sum(map(math.isinf, unmasked)),
        "masked": len(values) - len(unmasked),
        "minAbs": min(sizes, default=None),
        "maxAbs": max(sizes, default=0),
        "rms": pytest.approx(math.hypot(*sizes) / math.sqrt(len(finite)) if sizes else 0, rel=1e-5, abs=0),
        "histogram": [min(keys), *(keys[key] for key in range(min(keys), max(keys) + 1))] if sizes else [],
    }


def summarised(*tensors, may_mask=False):
    results = Results()
    for tensor in tensors:
        results.add("x", "activations", tensor, mask_limit=own_limit(tensor.dtype) if may_mask else NO_MASKS)
    fetched = results.fetch()
    assert fetched["unread"] == []
    (result,) = fetched["results"]
    return {key: value for key, value in result.items() if key not in ("name", "role", "dtype", "shape")}


@pytest.mark.parametrize("may_mask", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_pattern(dtype, may_mask, device):
    values = torch.arange(-(2**15), 2**15, dtype=torch.int16, device=device).view(dtype)
    assert summarised(values, may_mask=may_mask) == expected(values, may_mask)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_every_8_bit_pattern_and_none_is_a_mask(dtype, device):
    values = torch.arange(256, device=device).byte().view(dtype)
    assert summarised(values, may_mask=True) == expected(values, False)


@pytest.mark.parametrize("may_mask", [False, True])
def test_float32_at_and_beside_every_power_of_two(may_mask, device):
    powers = torch.tensor([2.0**e for e in range(-149, 128)] + [math.inf]).view(torch.int32)
    sizes = torch.cat([powers - 1, powers, powers + 1]).view(torch.float32)
    values = torch.cat([sizes, -sizes]).to(device)
    assert summarised(values, may_mask=may_mask) == expected(values, may_mask)


def test_float64_far_beyond_float32(device):
    values = torch.tensor([1e-300, -(2.0**-200), 0, 3e150, math.nan, -math.inf], dtype=torch.float64, device=device)
    assert summarised(values) == expected(values, False)


@pytest.mark.parametrize("value", [0, math.nan, -math.inf, 1e-30, 1e30])
def test_one_value_repeated(value, device):
    values = torch.full((100,), value, dtype=torch.float32, device=device)
    assert summarised(values, may_mask=True) == expected(values, True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[3:, 1::2],
        lambda x: x[5].expand(7, -1),
        lambda x: x[2, 3],
        lambda x: x.flatten()[1:],
    ],
)
def test_any_layout_in_several_pieces(view, device, monkeypatch):
    monkeypatch.setattr(summary, "_CPU_PIECE", 1000)
    monkeypatch.setattr(summary, "_GPU_PIECE", 1000)
    values = view(torch.randn(150, 211, device=device))
    assert summarised(values) == expected(values, False)


def test_passes_pool(device):
    parts = [torch.randn(50, device=device) * 1e4, torch.zeros(3, device=device), torch.randn(9, device=device)]
    assert summarised(*parts) == expected(torch.cat(parts), False)


def test_complex_values_count_as_their_parts(device):
    values = torch.randn(20, dtype=torch.complex64, device=device)
    assert summarised(values) == expected(torch.view_as_real(values), False)


def test_more_results_than_fit_in_a_block(device):
    results = Results()
    for number in range(1, 1100):
        results.add(str(number), "activations", torch.tensor(float(number), device=device))
    assert [result["maxAbs"] for result in results.fetch()["results"]] == list(range(1, 1100))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_more_values_than_32_bits_can_count():
    values = torch.ones(2**32 + 5, dtype=torch.bfloat16, device="cuda")
    values[-1] = 3
    result = summarised(values)
    assert result["histogram"] == [0, 2**32 + 4, 0, 1]
    assert result["maxAbs"] == 3
