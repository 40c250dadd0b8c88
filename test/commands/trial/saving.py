"""Saves in the usual ways, after every step and as it ends: python saving.py FOLDER STEPS"""

import atexit
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy
import torch
from safetensors.torch import save_file

os.chdir(sys.argv[1])
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def save():
    weights = model.state_dict()
    torch.save(weights, "best.pt")
    save_file(weights, "model.safetensors")
    numpy.save("bias.npy", weights["bias"].numpy())
    Path("draft").write_bytes(pickle.dumps(weights))
    os.replace("draft", "weights.pkl")
    for earlier in Path().glob("step-*"):
        shutil.rmtree(earlier)
    Path(f"step-{step}").mkdir()
    torch.save(weights, f"step-{step}/weights.pt")
    Path("latest").unlink(missing_ok=True)
    Path("latest").symlink_to(f"step-{step}")


atexit.register(lambda: torch.save(model.state_dict(), "exit.pt"))
try:
    for step in range(1, int(sys.argv[2]) + 1):  # noqa: B007
        model(torch.randn(4, 8)).square().mean().backward()
        optimizer.step()
        save()
finally:
    torch.save(model.state_dict(), "last.pt")
