"""Trains three small models in each recipe, to see whether the errors of a first call foretell how they end.

    python bench/trial_training.py [MODEL...]

It is meant for a GPU: a CPU has no TF32. The first call is tried on the CPU and on the GPU. FP16 has a GradScaler under
autocast, and a fixed loss scale as a whole model. Each figure is a final loss on held-out data, over FP32's.
"""

import copy
import json
import math
import os
import sys
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from trial_common import DTYPES, RECIPES, allow_tf32, describe_fix, error_of, in_recipe, tried

import precision_scan  # isort: skip

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
STEPS = int(os.environ.get("STEPS", 600))
WHOLE_FP16_SCALE = 1024


class Picture(nn.Module):
    """Learns fine stripes from their coordinates, through Fourier features."""

    rate = 3e-3

    def __init__(self):
        super().__init__()
        self.register_buffer("waves", torch.cat([torch.tensor([[310.0, 45], [-70, 260]]), 200 * torch.randn(2, 62)], 1))
        self.layers = nn.Sequential(nn.Linear(128, 128), nn.GELU(), nn.Linear(128, 128), nn.GELU(), nn.Linear(128, 1))

    def forward(self, x):
        angles = x @ self.waves
        return self.layers(torch.cat([angles.cos(), angles.sin()], 1))

    @staticmethod
    def batch():
        x = torch.rand(1024, 2, device=DEVICE)
        return x, (310 * x[:, :1] - 70 * x[:, 1:]).sin() * (45 * x[:, :1] + 260 * x[:, 1:]).cos()

    loss = staticmethod(F.mse_loss)


class Characters(nn.Module):
    """Predicts the next byte of the source of Python's own argparse."""

    rate = 2e-3
    text = torch.tensor(list(Path(os.__file__).with_name("argparse.py").read_bytes()), device=DEVICE)

    def __init__(self):
        super().__init__()
        self.embed, self.places = nn.Embedding(256, 128), nn.Embedding(64, 128)
        options = {"dropout": 0, "batch_first": True, "norm_first": True}
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(128, 4, 256, **options) for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 256))

    def forward(self, x):
        future = torch.ones(64, 64, dtype=torch.bool, device=x.device).triu(1)
        x = self.embed(x) + self.places.weight
        for layer in self.layers:
            x = layer(x, future, is_causal=True)
        return {"logits": self.head(x)}

    @classmethod
    def batch(cls):
        starts = torch.randint(len(cls.text) - 65, (64, 1), device=DEVICE)
        windows = cls.text[starts + torch.arange(65, device=DEVICE)]
        return windows[:, :-1], windows[:, 1:]

    @staticmethod
    def loss(logits, targets):
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Gratings(nn.Module):
    """Tells the direction of a grating under noise."""

    rate = 2e-3

    def __init__(self):
        super().__init__()
        blocks = [(nn.Conv2d(width, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()) for width in (1, 32, 32)]
        self.layers = nn.Sequential(*sum(blocks, ()), nn.Flatten(), nn.Linear(288, 12))

    def forward(self, x):
        return {"logits": self.layers(x)}

    @staticmethod
    def batch():
        classes = torch.randint(12, (256,), device=DEVICE)
        angle = (classes * math.pi / 12).view(-1, 1, 1, 1)
        ramp = torch.arange(32, device=DEVICE) / 2
        grating = (angle.cos() * ramp + angle.sin() * ramp[:, None] + 7 * torch.rand_like(angle)).sin()
        return grating + 4 * torch.randn_like(grating), classes

    loss = staticmethod(F.cross_entropy)


def final_loss(start, recipe, code=None, steps=STEPS):
    model = copy.deepcopy(start)
    run = in_recipe(model, "fp32" if code else recipe)
    exec(code or "", {"model": model})

    def loss():
        x, target = model.batch()
        found = run(x=x)
        return model.loss((found["logits"] if isinstance(found, dict) else found).float(), target)

    torch.manual_seed(1)
    optimizer = torch.optim.Adam(model.parameters(), model.rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    scaler = torch.amp.GradScaler(DEVICE, enabled=recipe == "fp16:autocast")
    for _ in range(steps):
        optimizer.zero_grad()
        scaler.scale(loss() * (WHOLE_FP16_SCALE if recipe == "fp16:whole" else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
    with torch.no_grad():
        result = sum(loss().item() for _ in range(50)) / 50
    allow_tf32(False)
    return result


def first_updates(model):
    """What `record` sees of the optimizer's first three steps in FP32."""
    with tempfile.TemporaryDirectory() as folder:
        with precision_scan.record(folder, steps=[1, 2, 3]):
            final_loss(model, "fp32", steps=3)
        lines = map(json.loads, next(Path(folder).glob("*.jsonl")).read_text(encoding="utf-8").splitlines())
    return [update for line in lines for update in line.get("updates", ())]


def describe_updates(updates, recipe):
    name, _, style = recipe.partition(":")
    if style != "whole":
        return ""
    figures = [update[str(DTYPES[name]).removeprefix("torch.")] for update in updates]
    lost = sum(each["lost"] for each in figures) / sum(update["size"] for update in updates)
    return f"{lost:.1%} lost" + (", Inf or NaN" if any(each["nonFinite"] for each in figures) else "")


def print_rows(kind):
    torch.manual_seed(0)
    model = kind()
    x, _ = kind.batch()
    on_cpu, _ = tried(model, {"x": x.cpu()}, trains=True)
    line, _ = tried(model.to(DEVICE), {"x": x}, trains=True)
    updates = first_updates(model)
    exact = final_loss(model, "fp32")
    for name, answer, recipe in zip(RECIPES, on_cpu["recipes"], line["recipes"]):
        cells = [kind.__name__, name, f"{error_of(answer):.2%}, {error_of(recipe):.2%}"]
        cells.append(describe_updates(updates, name))
        cells.append(f"{final_loss(model, name) / exact:.3f}")
        fix = recipe["fix"]
        cells.append(f"{describe_fix(fix)}: {final_loss(model, name, fix['code']) / exact:.3f}" if fix else "")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    allow_tf32(False)
    print(
        "| Model | Recipe | Error of the first call: CPU, GPU | First updates | Loss | With the fix |\n|---|---|---|---|---|---|"
    )
    for kind in (Picture, Characters, Gratings):
        if kind.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print_rows(kind)
