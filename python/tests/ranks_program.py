"""What each rank runs for test_distributed.py: ranks_program.py FOLDER CASE..."""

import contextlib
import functools
import sys
from pathlib import Path

import torch
from tiny_llama import Layer, batch, loss_of, planted
from torch.distributed import fsdp

import precision_scan


def sharded(model):
    mesh = torch.distributed.init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    for part in [*model.layers, model]:
        fsdp.fully_shard(part, mesh=mesh)
    return model


def flattened(model, use_orig_params):
    policy = fsdp.wrap.ModuleWrapPolicy([Layer])
    options = {"auto_wrap_policy": policy, "device_id": torch.device("cpu"), "use_orig_params": use_orig_params}
    return fsdp.FullyShardedDataParallel(model, **options)


def train_wrapped(wrap):
    model = wrap(planted("healthy").bfloat16())
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    torch.manual_seed(torch.distributed.get_rank())
    for _ in range(3):
        loss_of(model, batch()).backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        return loss_of(model.eval(), batch())


def train_with_deepspeed(stage, power=14):
    import deepspeed

    # It asks for a processor with FP16 arithmetic, which PyTorch can do without, and would spend minutes compiling.
    deepspeed.get_accelerator().is_fp16_supported = lambda: True
    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
    config = {
        "train_micro_batch_size_per_gpu": 4,
        "fp16": {"enabled": True, "initial_scale_power": power, "hysteresis": 1},
        "zero_optimization": {"stage": stage},
        "zero_allow_untested_optimizer": True,
    }
    model = planted("healthy")
    engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(model.parameters(), 1e-4), config=config)
    torch.manual_seed(torch.distributed.get_rank())
    for _ in range(3):
        engine.backward(loss_of(engine, batch()))
        engine.step()
    with torch.no_grad():
        engine.eval()
        return loss_of(engine, batch())


CASES = {
    "ddp": functools.partial(train_wrapped, torch.nn.parallel.DistributedDataParallel),
    "fsdp2": functools.partial(train_wrapped, sharded),
    "fsdp1": functools.partial(train_wrapped, functools.partial(flattened, use_orig_params=False)),
    "fsdp1-orig": functools.partial(train_wrapped, functools.partial(flattened, use_orig_params=True)),
    **{f"deepspeed-{stage}": functools.partial(train_with_deepspeed, stage) for stage in (0, 2, 3)},
    "deepspeed-skipping": functools.partial(train_with_deepspeed, 2, power=24),
}

if __name__ == "__main__":
    folder, *cases = sys.argv[1:]
    torch.distributed.init_process_group("gloo")
    for case in cases:
        losses = []
        for context in [contextlib.nullcontext(), precision_scan.record(Path(folder, case))]:
            with context:
                losses.append(CASES[case]())
        assert torch.equal(*losses), case
    torch.distributed.destroy_process_group()
