"""Records models in BF16, runs them in FP16, and prints what happened as JSON: real_runs.py FOLDER [DEVICE]"""

import contextlib
import copy
import json
import sys
from pathlib import Path

import torch
import transformers
from tiny_llama import FAULTS, batch, loss_of, planted

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "python"))
import precision_scan  # noqa: E402

FOLDER = Path(sys.argv[1])
DEVICE = sys.argv[2] if len(sys.argv) > 2 else "cpu"
SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
TRAINING_STEPS = 32
# FP16 that works is within a few tenths of a percent of FP32.
WRONG = 0.05


def narrowed(model, way, dtype):
    """A copy of the model, and the context in which to call it."""
    model = copy.deepcopy(model).to(DEVICE)
    if way == "autocast":
        return model, torch.autocast(DEVICE, dtype)
    return model.to(dtype), contextlib.nullcontext()


def planted_outcome(fault, way):
    original = planted(fault)
    tokens = batch().to(DEVICE)

    model, context = narrowed(original, way, torch.bfloat16)
    with precision_scan.record(FOLDER / f"{fault}-{way}"):
        with context:
            loss = loss_of(model, tokens)
        loss.backward()

    model, context = narrowed(original, way, torch.float16)
    with context:
        logits = model(tokens[:, :-1]).float()
    exact = original.to(DEVICE)(tokens[:, :-1])
    if not logits.isfinite().all():
        return "not finite"
    return "wrong" if (logits - exact).norm() > WRONG * exact.norm() else "fine"


def gelu_outcome():
    """GPT-2's GELU, on values whose cube overflows FP16."""
    gelu = transformers.activations.NewGELUActivation()
    x = torch.linspace(-100, 100, 2000, device=DEVICE)
    with precision_scan.record(FOLDER / "gelu"):
        gelu(x.bfloat16())
    return "fine" if torch.allclose(gelu(x.half()).float(), gelu(x), rtol=0.01, atol=0.01) else "wrong"


def largest_finite_scale(original, way, inputs):
    """The exponent of the largest loss scale at which FP16's gradients are finite."""
    model, context = narrowed(original, way, torch.float16)
    with context:
        loss = model(**inputs).loss
    for exponent in range(30, -10, -1):
        gradients = torch.autograd.grad(loss.float() * 2.0**exponent, list(model.parameters()), retain_graph=True)
        if all(gradient.isfinite().all() for gradient in gradients):
            return exponent
    return None


def healthy_scales(name, make, way):
    """Trains in BF16, and gives the largest scale of FP16 at each recorded step."""
    torch.manual_seed(0)
    model, context = narrowed(make(), way, torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    moments = {}
    with precision_scan.record(FOLDER / f"{name}-{way}"):
        for step in range(1, TRAINING_STEPS + 1):
            tokens = torch.cat([batch(), batch()]).to(DEVICE)
            inputs = {"input_ids": tokens, "labels": tokens}
            if name == "bert":
                hidden = torch.rand(tokens.shape, device=DEVICE) < 0.25
                padding = torch.arange(tokens.shape[1], device=DEVICE).expand_as(tokens) >= 15
                inputs["input_ids"] = tokens.masked_fill(hidden, 64)
                inputs["labels"] = tokens.masked_fill(~hidden | padding, -100)
                inputs["attention_mask"] = ~padding
            if step.bit_count() == 1:
                moments[step] = (copy.deepcopy(model), inputs)
            with context:
                loss = model(**inputs).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    return {step: largest_finite_scale(model, way, inputs) for step, (model, inputs) in moments.items()}


HEALTHY = {
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=256, **SIZES)),
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=256, **SIZES)),
}
WAYS = ["whole", "autocast"]

outcomes = {f"{fault}-{way}": planted_outcome(fault, way) for fault in FAULTS for way in WAYS}
scales = {f"{name}-{way}": healthy_scales(name, make, way) for name, make in HEALTHY.items() for way in WAYS}
outcomes["gelu"] = gelu_outcome()
print(json.dumps({"outcomes": outcomes, "scales": scales}))
