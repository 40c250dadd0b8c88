"""Writes one of the benchmark's inputs, chosen by its file name: make_input.py PATH"""
import json
import struct
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from containers import CONTAINER_MAKERS
from safetensors.numpy import save_file

rng = np.random.default_rng(0)
STEPS = np.random.default_rng(1)
SIDE = 16384
MATRIX = (1024, 4096)
Q4_K = 12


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


def weights(shape=MATRIX, source=rng):
    return source.standard_normal(shape, "f4") * 0.02


def linear_layers(make):
    """32 matrices, which are 512 MiB as float32. `make` gives the parts of one by their names."""
    return lambda path: save_file(
        {f"model.layers.{index}.mlp.up_proj.{name}": part for index in range(32) for name, part in make().items()}, path
    )


def stepped():
    """The same weights as without it, after a step that BF16 would mostly lose."""
    return {"weight": weights() + weights(source=STEPS) * 1e-3}


def scaled_fp8():
    scales = np.full([size // 128 for size in MATRIX], 2e-4, "f4")
    return {"weight": (weights() / 2e-4).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn), "weight_scale_inv": scales}


def nvfp4():
    rows, columns = MATRIX
    return {
        "weight_packed": rng.integers(0, 256, (rows, columns // 2), "u1"),
        "weight_scale": rng.uniform(100, 448, (rows, columns // 16)).astype(ml_dtypes.float8_e4m3fn),
        "weight_global_scale": np.array([25_000], "f4"),
    }


def q4_k(file):
    """Random codes under sound scales. A block of 256 values is 144 bytes, and starts with two FP16 scales."""
    rows, columns = MATRIX
    blocks = rows * columns // 256
    file.write(b"GGUF" + struct.pack("<IQQ", 3, 32, 0))
    for index in range(32):
        name = f"blk.{index}.ffn_up.weight".encode()
        file.write(struct.pack(f"<Q{len(name)}sIQQIQ", len(name), name, 2, columns, rows, Q4_K, index * blocks * 144))
    file.write(bytes(-file.tell() % 32))
    for _ in range(32):
        data = rng.integers(0, 256, (blocks, 144), "u1")
        data[:, :4] = (rng.uniform(0.5, 1, (blocks, 2)) * (1e-4, 8e-4)).astype("<f2").view("u1")
        file.write(data.tobytes())


def model_folder(path):
    Path(path).mkdir(exist_ok=True)
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "float32"}
    Path(path, "config.json").write_text(json.dumps(config))
    MAKERS["weights.safetensors"](Path(path, "model.safetensors"))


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
        layers(64, lambda: weights((2048, 4096)).astype(ml_dtypes.bfloat16)), path
    ),
    "weights-bf16.safetensors": linear_layers(lambda: {"weight": weights((2048, 4096)).astype(ml_dtypes.bfloat16)}),
    "weights.safetensors": linear_layers(lambda: {"weight": weights()}),
    "stepped.safetensors": linear_layers(stepped),
    "gradients.safetensors": linear_layers(lambda: {"weight": gradients(*MATRIX)}),
    "weights.npy": with_file(lambda file: np.save(file, weights((SIDE // 2, SIDE)))),
    "model": model_folder,
    "fp8.safetensors": linear_layers(scaled_fp8),
    "nvfp4.safetensors": linear_layers(nvfp4),
    "q4_k.gguf": with_file(q4_k),
    "100-mb.json": lambda path: json_rows(path, 10**8),
    "1-gib.json": lambda path: json_rows(path, 2**30),
    "deflated.npz": with_file(lambda file: np.savez_compressed(file, **layers(64, lambda: gradients(1024, 4096)))),
    "checkpoint.pt": checkpoint,
    "distributed": distributed,
    **CONTAINER_MAKERS,
    "14000.safetensors": lambda path: save_file(layers(14_000, lambda: gradients(16, 16)), path),
    "140000.safetensors": lambda path: save_file(layers(140_000, lambda: gradients(16, 16)), path),
    "tiny.npy": with_file(lambda file: np.save(file, gradients(8, 8))),
    "square.npy": with_file(lambda file: np.save(file, rng.standard_normal((512, 512), "f4"))),
}

target = Path(sys.argv[1])
# An interrupted run must not leave a file that the next one would trust.
partial = target.with_name(f"partial-{target.name}")
MAKERS[target.name](str(partial))
partial.rename(target)
