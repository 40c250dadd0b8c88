"""Runs summarise.cu, which does in one launch what takes PyTorch's own operators about thirty.

It uses the NVRTC that comes with PyTorch. Triton and PyTorch's own loaders would need a C compiler or a CUDA toolkit.
"""

import ctypes
import functools
import sys
from ctypes import byref, c_char_p, c_float, c_int, c_longlong, c_size_t, c_void_p
from pathlib import Path

import torch
from torch import Tensor

_ENTRIES = {torch.float32: b"float32", torch.float16: b"float16", torch.bfloat16: b"bfloat16"}
_THREADS = 512
_VALUES_FOR_A_BLOCK = _THREADS * 16
_BLOCKS_FOR_A_PROCESSOR = 3


class Kernel:
    def __init__(self, device: int) -> None:
        properties = torch.cuda.get_device_properties(device)
        binary = _compile(f"sm_{properties.major}{properties.minor}")
        self._device = device
        self._most_blocks = properties.multi_processor_count * _BLOCKS_FOR_A_PROCESSOR
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._context = c_void_p()
        self._entries = {dtype: c_void_p() for dtype in _ENTRIES}

        handle = c_int()
        module = c_void_p()
        _check(self._driver.cuDeviceGet(byref(handle), device))
        _check(self._driver.cuDevicePrimaryCtxRetain(byref(self._context), handle))
        _check(self._driver.cuCtxPushCurrent_v2(self._context))
        try:
            _check(self._driver.cuModuleLoadData(byref(module), binary))
            for dtype, name in _ENTRIES.items():
                _check(self._driver.cuModuleGetFunction(byref(self._entries[dtype]), module, name))
        finally:
            self._driver.cuCtxPopCurrent_v2(None)

    def add(self, row_address: int, values: Tensor, mask_limit: float) -> None:
        """`values` must be contiguous."""
        count = values.numel()
        arguments = (c_void_p(values.data_ptr()), c_longlong(count), c_float(mask_limit), c_void_p(row_address))
        pointers = (c_void_p * 4)(*map(ctypes.addressof, arguments))
        blocks = min(count // _VALUES_FOR_A_BLOCK + 1, self._most_blocks)
        stream = c_void_p(torch._C._cuda_getCurrentRawStream(self._device))
        entry = self._entries[values.dtype]
        self._driver.cuCtxPushCurrent_v2(self._context)
        status = self._driver.cuLaunchKernel(entry, blocks, 1, 1, _THREADS, 1, 1, 0, stream, pointers, None)
        self._driver.cuCtxPopCurrent_v2(None)
        _check(status)


def kernel_for(values: Tensor) -> Kernel | None:
    return _load(values.get_device()) if values.is_cuda and values.dtype in _ENTRIES else None


@functools.cache
def _load(device: int) -> Kernel | None:
    try:
        return Kernel(device)
    except OSError as error:
        print(f"precision-scan: recorded steps will be slower without the CUDA kernel: {error}", file=sys.stderr)
        return None


def _compile(architecture: str) -> bytes:
    if torch.version.cuda is None:
        raise OSError("this PyTorch is not built for CUDA")
    nvrtc = ctypes.CDLL(f"libnvrtc.so.{torch.version.cuda.partition('.')[0]}")
    source = Path(__file__).with_name("summarise.cu").read_bytes()
    options = (c_char_p * 1)(f"--gpu-architecture={architecture}".encode())
    program = c_void_p()
    size = c_size_t()
    _check(nvrtc.nvrtcCreateProgram(byref(program), source, b"summarise.cu", 0, None, None))
    try:
        _check(nvrtc.nvrtcCompileProgram(program, len(options), options))
        _check(nvrtc.nvrtcGetCUBINSize(program, byref(size)))
        binary = ctypes.create_string_buffer(size.value)
        _check(nvrtc.nvrtcGetCUBIN(program, binary))
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))
    return binary.raw


def _check(status: int) -> None:
    if status != 0:
        raise OSError(f"CUDA returned the error {status}")
