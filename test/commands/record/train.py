"""A program that knows nothing of the recorder. Its arguments are the steps to take, and what to do in the last."""

import os
import sys
import time

import torch
from tiny_llama import batch, loss_of, planted

steps = int(sys.argv[1])
ending = sys.argv[2] if len(sys.argv) > 2 else None

model = planted("healthy", layers=1)
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    torch.manual_seed(torch.distributed.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
# Its worker is a further process, which calls a module of its own.
batches = torch.utils.data.DataLoader(
    [batch() for _ in range(steps)], None, collate_fn=torch.nn.Identity(), num_workers=1
)

for step, tokens in enumerate(batches, 1):
    with torch.autocast("cpu", torch.bfloat16):
        loss = loss_of(model, tokens)
    print(f"step {step}: {loss.item()!r}", flush=True)
    if step == steps and ending is not None:
        if ending == "wait":
            time.sleep(600)
        sys.exit(int(ending))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

if "RANK" in os.environ:
    torch.distributed.destroy_process_group()
