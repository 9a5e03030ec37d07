"""Puts arrays on the build's device and reads them back."""

from __future__ import annotations

import ctypes
import importlib
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from .references import Array

# DLPack's numbers.
CPU, CUDA = 1, 2
_TORCH_DEVICES = {CPU: "cpu", CUDA: "cuda", 8: "mps", 10: "cuda", 14: "xpu"}


class DataType(NamedTuple):
    name: str
    code: int
    bits: int
    # A result may be off by this much, times one more than its size.
    tolerance: float

    def pack(self, values: Sequence[float]) -> bytes:
        if self.name == "bfloat16":
            wide = struct.unpack(f"{len(values)}I", struct.pack(f"{len(values)}f", *values))
            return struct.pack(f"{len(values)}H", *(bits >> 16 for bits in wide))
        return struct.pack(f"{len(values)}{'f' if self.bits == 32 else 'e'}", *values)

    def unpack(self, data: bytes) -> list[float]:
        count = len(data) * 8 // self.bits
        if self.name == "bfloat16":
            wide = (bits << 16 for bits in struct.unpack(f"{count}H", data))
            return list(struct.unpack(f"{count}f", struct.pack(f"{count}I", *wide)))
        return list(struct.unpack(f"{count}{'f' if self.bits == 32 else 'e'}", data))


DATA_TYPES = [
    DataType("float32", 2, 32, 1e-4),
    DataType("float16", 2, 16, 1e-2),
    DataType("bfloat16", 4, 16, 6e-2),
]


class Tensors(Protocol):
    def make(self, array: Array, dtype: DataType) -> Any: ...

    def read(self, tensor: Any, dtype: DataType) -> Array:
        """Waits for the device."""


class TorchTensors:
    def __init__(self, device_type: int, backend: str) -> None:
        self._torch = importlib.import_module("torch")
        self._device = _TORCH_DEVICES.get(device_type, backend)
        # A device that is not there is no fault of an operation.
        self._torch.empty(1, device=self._device)

    def make(self, array: Array, dtype: DataType) -> Any:
        flat = self._torch.tensor(array.values, dtype=getattr(self._torch, dtype.name))
        return flat.reshape(array.shape).to(self._device)

    def read(self, tensor: Any, dtype: DataType) -> Array:
        if not isinstance(tensor, self._torch.Tensor):
            tensor = self._torch.from_dlpack(tensor)
        return Array(tuple(tensor.shape), tensor.cpu().flatten().tolist())


class _ManagedTensor(ctypes.Structure):
    """DLPack's `DLManagedTensor`, flattened."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    ]


class HostTensors:
    """For tvm-ffi, whose kernels need no array library. They last as long as the process."""

    device_type = CPU

    def __init__(self) -> None:
        self._kept: list[object] = []

    def upload(self, data: bytes) -> int:
        alignment = 256
        buffer = ctypes.create_string_buffer(len(data) + alignment)
        self._kept.append(buffer)
        address = -(-ctypes.addressof(buffer) // alignment) * alignment
        ctypes.memmove(address, data, len(data))
        return address

    def download(self, address: int, size: int) -> bytes:
        return ctypes.string_at(address, size)

    def make(self, array: Array, dtype: DataType) -> Any:
        shape = array.shape
        extents = ctypes.c_int64 * len(shape)
        managed = _ManagedTensor(
            self.upload(dtype.pack(array.values)),
            (self.device_type, 0),
            len(shape),
            dtype.code,
            dtype.bits,
            1,
            extents(*shape),
            extents(*(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))),
        )
        self._kept.append(managed)
        new_capsule = ctypes.pythonapi.PyCapsule_New
        new_capsule.restype = ctypes.py_object
        capsule = new_capsule(ctypes.byref(managed), b"dltensor", None)
        return importlib.import_module("tvm_ffi").from_dlpack(capsule)

    def read(self, tensor: Any, dtype: DataType) -> Array:
        shape = tuple(tensor.shape)
        if str(tensor.dtype) != dtype.name:
            raise TypeError(f"the result is {tensor.dtype}")
        data = self.download(tensor.data_ptr(), math.prod(shape) * dtype.bits // 8)
        return Array(shape, dtype.unpack(data))


class CudaTensors(HostTensors):
    """On the first device, in the context that the CUDA runtime uses too."""

    device_type = CUDA

    def __init__(self) -> None:
        super().__init__()
        self._driver = ctypes.CDLL("libcuda.so.1")
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._driver, function)(*arguments)
        if status != 0:
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(status, ctypes.byref(name))
            raise RuntimeError(f"{function}: {name.value.decode() if name.value else status}")

    def upload(self, data: bytes) -> int:
        address, size = ctypes.c_uint64(), ctypes.c_size_t(len(data))
        self._call("cuMemAlloc_v2", ctypes.byref(address), size)
        self._call("cuMemcpyHtoD_v2", address, data, size)
        self._call("cuCtxSynchronize")
        return address.value

    def download(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyDtoH_v2", buffer, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return buffer.raw
