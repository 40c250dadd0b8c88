"""`precision_scan.scan`, held to the command on files that NumPy and PyTorch wrote."""

import collections
import html
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import precision_scan
from precision_scan.door import handover

PYTHON_FOLDER = Path(__file__).parents[1]
GRADS = PYTHON_FOLDER.parent / "fixtures/grads.npy"


def command(*words):
    line = [sys.executable, "-m", "precision_scan", *map(str, words)]
    return subprocess.run(line, cwd=PYTHON_FOLDER, capture_output=True, text=True)


def stats(report):
    return {tensor["name"]: {**tensor, "file": None, "role": None} for tensor in report["tensors"]}


def test_a_path_gives_the_commands_report_and_text(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = precision_scan.scan(GRADS, formats=["fp16", "bf16"], scale=1024, ftz=True, saturate=False, budget=None)
    words = [GRADS, "-f", "fp16,bf16", "--scale", "1024", "--ftz"]
    assert result.report == json.loads(command(*words, "--json").stdout)
    assert str(result) == command(*words).stdout.rstrip()


def test_numpy_arrays_in_any_layout_give_what_their_file_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "_PIECE_BYTES", 64)
    values = np.random.default_rng(0).standard_normal((3, 5, 40)) * 1e5
    arrays = {
        "plain": values.astype("f4"),
        "transposed": values.T,
        "strided": values[::-1, ::2, 3:],
        "big-endian": (values / 100).astype(">f2"),
        "complex": values + 1j,
        "scalar": np.float32(1e-9),
        "empty": np.zeros((0, 3)),
        "integers": np.arange(3),
    }
    np.savez(tmp_path / "arrays.npz", **arrays)
    found, expected = (precision_scan.scan(given, formats="fp16,int8") for given in (arrays, tmp_path / "arrays.npz"))
    assert stats(found.report) == stats(expected.report)
    assert {tensor["file"] for tensor in found.report["tensors"]} == {"<memory>"}


def test_pytorch_tensors_and_views_give_what_their_file_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "_PIECE_BYTES", 64)
    values = torch.randn(6, 40, generator=torch.Generator().manual_seed(0)) * 1e5
    tensors = {
        "bf16": values.bfloat16().T,
        "slice": values[2:4],
        "columns": values[:, ::3].requires_grad_(),
        "expanded": values[0].expand(3, 40),
        "fp8": (values[0] / 1e4).to(torch.float8_e5m2),
        "conjugate": torch.complex(values, -2 * values).conj(),
        "scalar": torch.tensor(7e4),
        "empty": torch.zeros(0, 3),
    }
    torch.save(tensors, tmp_path / "tensors.pt")
    found, expected = (precision_scan.scan(given, formats="fp16,int8") for given in (tensors, tmp_path / "tensors.pt"))
    assert stats(found.report) == stats(expected.report)


def test_a_tree_gets_dotted_names():
    state = collections.namedtuple("State", "count mu")(np.int32(1), {"w": np.ones(2)})
    tree = {"layers": [np.ones(2), {"b": [0.5, 1]}], "opt": state, "rate": 0.1, "note": "text", "nothing": None}
    assert set(stats(precision_scan.scan(tree).report)) == {"layers.0", "layers.1.b", "opt.mu.w"}


def test_a_module_gives_its_parameters_and_their_gradients():
    module = torch.nn.ParameterDict({"table": torch.ones(4), "frozen": torch.ones(4)})
    (module["table"] * 1e-9).sum().backward()
    tensors = precision_scan.scan(module, formats="fp16").report["tensors"]
    assert {tensor["name"]: (tensor["role"], tensor["casts"]["fp16"]["underflow"]) for tensor in tensors} == {
        "table": ("weights", 0),
        "frozen": ("weights", 0),
        "table.grad": ("gradients", 4),
    }


@pytest.mark.parametrize("tensor", [torch.eye(2).to_sparse(), torch.ones(2, device="meta"), np.array([{}])])
def test_values_that_cannot_be_handed_over_fail_the_gate(tensor):
    result = precision_scan.scan({"plain": torch.ones(2), "odd": tensor}, check=True)
    assert [(found["name"], found["limit"]) for found in result.report["gate"]["violations"]] == [("odd", "unread")]


def test_a_large_array_is_not_copied_whole(tmp_path):
    values = np.ones((2**12, 2**12))
    for given, most in [(values, 2**20), (values.T, 3 * 2**24)]:
        tracemalloc.start()
        handover.write_tensors(tmp_path / "file", given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most


def test_check_raises_the_failed_gate_as_the_command_words_it(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    result = precision_scan.scan(GRADS, formats="fp16", max_underflow="1%")
    with pytest.raises(AssertionError) as raised:
        result.check()
    assert str(raised.value) == command(GRADS, "-f", "fp16", "--max-underflow", "1%", "-q").stderr.rstrip()
    assert not result.passed
    precision_scan.scan(GRADS, formats="fp16", max_underflow="1%", scale=2**16).check()


def test_with_no_limit_the_verdicts_are_the_gate():
    too_large = np.full(4, 7e4)
    assert precision_scan.scan(too_large, formats="bf16").passed
    assert not precision_scan.scan(too_large, formats="fp16")
    with pytest.raises(AssertionError, match="Gate failed"):
        precision_scan.scan(too_large, formats="fp16").check()


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("-missing.npy", {}, "^cannot read -missing.npy"),
        (GRADS, {"max_underflow": 5}, "^--max-underflow 5 is ambiguous.\nWrite 5%"),
        (GRADS, {"max_underflwo": "1%"}, "^unknown option .--max-underflwo"),
        (GRADS, {"json": True}, "no option here"),
        ({"steps": np.arange(3)}, {}, "nothing to scan.* in <memory>"),
        ({"a.b": np.ones(1), "a": {"b": np.ones(1)}}, {}, "both be named 'a.b'"),
        ({"w": object()}, {}, "cannot scan 'w'"),
    ],
)
def test_bad_input_raises_the_commands_message(inputs, options, message):
    with pytest.raises(precision_scan.InputError, match=message):
        precision_scan.scan(inputs, **options)


def test_a_notebook_gets_the_page_in_a_frame_of_its_own(tmp_path):
    shown = precision_scan.scan({'"></iframe><script>': np.ones(2)}, output=tmp_path / "page.html")._repr_html_()
    assert shown.count("<") == 2
    assert html.escape((tmp_path / "page.html").read_text(encoding="utf-8")) in shown


def test_numpy_alone_does_not_load_pytorch():
    code = (
        "import sys, numpy, precision_scan; precision_scan.scan(numpy.ones(2)).check(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PYTHON_FOLDER, text=True) == "False\n"
