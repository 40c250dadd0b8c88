"""Writes one of the benchmark's inputs, chosen by its file name: make_input.py PATH"""
import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

rng = np.random.default_rng(0)
SIDE = 16384


def gradients(*shape):
    """Magnitudes are log-normal around 2^-14, so FP16 holds the smaller ones only as subnormals."""
    return np.exp2(rng.standard_normal(shape, "f4") * 3 - 14) * (rng.integers(0, 2, shape, "i1") * 2 - 1)


def npy(path, rows, dtype="<f4", fortran_order=False):
    shape = (SIDE, rows) if fortran_order else (rows, SIDE)
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": fortran_order, "shape": shape})
        for _ in range(rows // 1024):
            file.write(gradients(1024, SIDE).astype(dtype).tobytes())


def json_rows(path, size):
    rows = [json.dumps(row) for row in gradients(272, SIDE).tolist()]
    with open(path, "w") as file:
        file.write(f"[{rows[0]}")
        for index in range(1, size // len(rows[0])):
            file.write(f", {rows[index % len(rows)]}")
        file.write("]")


def layers(count, make):
    return {f"model.layers.{index // 8}.experts.{index % 8}.weight": make() for index in range(count)}


def checkpoint(path):
    import torch

    torch.save(layers(64, lambda: torch.from_numpy(gradients(1024, 4096))), path)


def save_as_rank(rank, path):
    import torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh

    dist.init_process_group("gloo", store=dist.FileStore(f"{path}.store", 2), rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    half = torch.from_numpy(np.tile(gradients(1024, SIDE).astype("f4"), (8, 1)))
    by_rows = DTensor.from_local(half, mesh, [Shard(0)])
    by_columns = DTensor.from_local(half.view(SIDE, -1), mesh, [Shard(1)])
    dcp.save({"by_rows": by_rows, "by_columns": by_columns}, checkpoint_id=path)
    dist.destroy_process_group()


def distributed(path):
    """Two tensors of 1 GiB, which two ranks share along different axes."""
    import torch

    torch.multiprocessing.start_processes(save_as_rank, (path,), 2, start_method="fork")


def with_file(save):
    def write(path):
        with open(path, "wb") as file:
            save(file)

    return write


MAKERS = {
    "float32.npy": lambda path: npy(path, SIDE),
    "float64.npy": lambda path: npy(path, SIDE // 2, "<f8"),
    "transposed.npy": lambda path: npy(path, SIDE, fortran_order=True),
    "5-gib.npy": lambda path: npy(path, 5 * SIDE),
    "bfloat16.safetensors": lambda path: save_file(
        layers(64, lambda: (rng.standard_normal((2048, 4096), "f4") * 0.02).astype(ml_dtypes.bfloat16)), path
    ),
    "100-mb.json": lambda path: json_rows(path, 10**8),
    "1-gib.json": lambda path: json_rows(path, 2**30),
    "deflated.npz": with_file(lambda file: np.savez_compressed(file, **layers(64, lambda: gradients(1024, 4096)))),
    "checkpoint.pt": checkpoint,
    "distributed": distributed,
    "14000.safetensors": lambda path: save_file(layers(14_000, lambda: gradients(16, 16)), path),
    "140000.safetensors": lambda path: save_file(layers(140_000, lambda: gradients(16, 16)), path),
    "tiny.npy": with_file(lambda file: np.save(file, gradients(8, 8))),
    "square.npy": with_file(lambda file: np.save(file, rng.standard_normal((512, 512), "f4"))),
}

target = Path(sys.argv[1])
# An interrupted run must not leave a file that the next one would trust.
partial = target.with_name("partial")
MAKERS[target.name](str(partial))
partial.rename(target)
