"""How tensors reach the command: as a safetensors file. It imports no array library."""

import json
from collections.abc import Mapping, Sequence


def header_for(tensors: Mapping[str, tuple[str, Sequence[int], int]]) -> bytes:
    """From each tensor's dtype, shape and size in bytes. Their values must follow it in that order."""
    header = {}
    end = 0
    for name, (dtype, shape, size) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text
