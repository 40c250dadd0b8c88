"""The benchmark's GGUF, ONNX, Flax and HDF5 files. Each is one tensor, made by repeating a slab of rows."""

import math
import struct
import zlib
from pathlib import Path

import numpy as np

SIDE = 16384
SLAB = np.random.default_rng(0).standard_normal((64, SIDE), "f4") * np.float32(0.02)
ROWS_IN_2_GIB = 2 * SIDE


def repeat(file, slab, rows):
    for _ in range(rows // len(slab)):
        file.write(slab)


def gguf_file(path):
    import gguf

    kind = gguf.GGMLQuantizationType.Q8_0
    slab = gguf.quantize(SLAB, kind)
    rows = math.ceil(2**31 / slab.nbytes) * len(slab)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor_info("weight", (rows, slab.shape[1]), slab.dtype, rows * slab.shape[1], kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with open(path, "ab") as file:
        file.write(bytes(-file.tell() % writer.data_alignment))
        repeat(file, slab, rows)


def onnx_file(path):
    """A model of this size must keep its data outside."""
    import onnx

    tensor = onnx.TensorProto(name="weight", dims=(ROWS_IN_2_GIB, SIDE), data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="2-gib.onnx.data")
    with open(Path(path).with_name("2-gib.onnx.data"), "wb") as file:
        repeat(file, SLAB, ROWS_IN_2_GIB)
    Path(path).write_bytes(onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [tensor])).SerializeToString())


def flax_file(path):
    """Two chunks of 1 GiB, as Flax cuts them. Its own writer would hold three copies in memory."""
    from msgpack import packb

    gib = 2**30
    array = b"\x93" + packb([gib // 4]) + packb("float32") + struct.pack(">BI", 0xC6, gib)
    tree = {"weight": {"__msgpack_chunked_array__": True, "shape": {"0": ROWS_IN_2_GIB, "1": SIDE}, "chunks": {}}}
    with open(path, "wb") as file:
        # The last byte is the empty map of chunks, which becomes one of two.
        file.write(packb(tree)[:-1] + b"\x82")
        for key in "01":
            file.write(packb(key) + struct.pack(">BIB", 0xC9, len(array) + gib, 1) + array)
            repeat(file, SLAB, ROWS_IN_2_GIB // 2)


def hdf5_file(path):
    import h5py

    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("weight", (ROWS_IN_2_GIB, SIDE), "f4")
        for row in range(0, ROWS_IN_2_GIB, len(SLAB)):
            dataset[row : row + len(SLAB)] = SLAB


def deflated_hdf5_file(path):
    import h5py

    chunk = zlib.compress(SLAB[:16].tobytes())
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("weight", (ROWS_IN_2_GIB, SIDE), "f4", chunks=(512, 512), compression="gzip")
        for row, column in np.ndindex(ROWS_IN_2_GIB // 512, SIDE // 512):
            dataset.id.write_direct_chunk((512 * row, 512 * column), chunk)


CONTAINER_MAKERS = {
    "2-gib.gguf": gguf_file,
    "2-gib.onnx": onnx_file,
    "2-gib.msgpack": flax_file,
    "2-gib.h5": hdf5_file,
    "2-gib-deflated.h5": deflated_hdf5_file,
}
