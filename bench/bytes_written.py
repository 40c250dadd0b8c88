"""Records 12 steps of about 4,000 results into a folder, and prints the bytes that Linux saw it write meanwhile."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import precision_scan  # noqa: E402
import torch  # noqa: E402
from torch import nn  # noqa: E402

LAYERS = 370
STEPS = 12


def bytes_written() -> int:
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["wchar"])


model = nn.Sequential(*(part for _ in range(LAYERS) for part in (nn.Linear(16, 16), nn.Tanh())))
optimizer = torch.optim.AdamW(model.parameters())
before = bytes_written()
with precision_scan.record(sys.argv[1], every=1):
    for _ in range(STEPS):
        model(torch.randn(8, 16)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
print(bytes_written() - before)
