"""The caller's memory, by address, and the dtypes that it can hold."""

import ctypes
from collections.abc import Sequence

import numpy as np
import torch

from ttrt.compat.binary import DataType
from ttrt.compat.runtime.arguments import expect
from ttrt.errors import Error
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES
from ttrt.ir.fields import read_dtype
from ttrt.ir.types import DType, checked_shape, whole_numbers
from ttrt.tensor.boundary import as_torch
from ttrt.tensor.casts import CARRIERS, cast
from ttrt.tensor.shards import Shard

TORCH_DTYPES = {
    DataType.Float32: torch.float32,
    DataType.BFloat16: torch.bfloat16,
    DataType.UInt32: torch.uint32,
    DataType.UInt16: torch.uint16,
    DataType.UInt8: torch.uint8,
    DataType.Int32: torch.int32,
    DataType.Float64: torch.float64,
    DataType.Float16: torch.float16,
    DataType.Int64: torch.int64,
    DataType.UInt64: torch.uint64,
    DataType.Int16: torch.int16,
    DataType.Int8: torch.int8,
    DataType.Bool: torch.bool,
}
ALIASES = {
    DataType.Float64: DType.FLOAT32,
    DataType.Float16: DType.BFLOAT16,
    DataType.Int64: DType.INT32,
    DataType.UInt64: DType.UINT32,
    DataType.Int16: DType.UINT16,
    DataType.Int8: DType.UINT8,
    DataType.Bool: DType.BFLOAT16,
}
"""What stands in for each dtype that a device does not have."""


def data_type(dtype: DType) -> DataType:
    return DataType[WIRE_NAMES[dtype]]


def device_dtype(dtype: DataType) -> DType:
    return ALIASES.get(expect(dtype, DataType, "dtype")) or read_dtype(dtype.name)


def read(
    address: int,
    shape: Sequence[int],
    stride: Sequence[int],
    itemsize: int,
    dtype: DataType,
    *,
    borrow: bool,
) -> Shard:
    """The elements at `address`: that very memory, or a dense copy in a dtype of the device."""
    if expect(dtype, DataType, "dtype") not in TORCH_DTYPES:
        raise Error(f"a host tensor cannot be made of {dtype.name}; convert one with to_layout")
    element = TORCH_DTYPES[dtype]
    # Upstream ignores `itemsize`, and scripts pass anything. Another dtype's size is a mistake.
    if itemsize in {1, 2, 4, 8} - {element.itemsize}:
        raise Error(f"an element of {dtype.name} has {element.itemsize} bytes, not {itemsize}")
    sizes, steps = checked_shape(shape), whole_numbers(stride, "a stride")
    if len(steps) != len(sizes):
        raise Error(f"the shape {list(sizes)} and the stride {list(steps)} differ in rank")
    if borrow and dtype in ALIASES:
        raise Error(f"a device has no {dtype.name}, so it cannot be borrowed; make an owned tensor")
    if 0 in sizes or (address == 0 and not borrow):
        return torch.zeros(sizes, dtype=CARRIERS[device_dtype(dtype)])

    array = _strided(address, sizes, steps, element.itemsize)
    if not borrow:
        return _converted(as_torch(array.copy()).view(element), device_dtype(dtype))
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise Error("only contiguous, aligned memory can be borrowed; make an owned tensor")
    return as_torch(array).view(element)


def write(address: int, data: bytes) -> None:
    if data:
        ctypes.memmove(_checked(address), data, len(data))


def widened(values: Shard, dtype: DataType) -> Shard:
    """A device's values as the `dtype` that they stand in for."""
    if dtype is DataType.Bool:
        return values.view(torch.int16) != 0
    target = TORCH_DTYPES[dtype]
    return values.to(target) if target.is_floating_point else _saturated(values, target)


def _converted(values: Shard, dtype: DType) -> Shard:
    if dtype.is_float:
        return cast(values, dtype, on_device=False)
    return _saturated(values, CARRIERS[dtype])


def _saturated(values: Shard, dtype: torch.dtype) -> Shard:
    if values.dtype == dtype:
        return values
    old, new = torch.iinfo(values.dtype), torch.iinfo(dtype)
    # In numpy, because torch cannot clamp its wide unsigned types.
    return as_torch(values.numpy().clip(max(old.min, new.min), min(old.max, new.max))).to(dtype)


def _strided(
    address: int, shape: Sequence[int], stride: Sequence[int], size: int
) -> np.ndarray[tuple[int, ...], np.dtype[np.generic]]:
    steps = [step * size for step in stride]
    reaches = [(length - 1) * step for length, step in zip(shape, steps, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = ctypes.c_char * (sum(map(abs, reaches)) + size)
    memory = memoryview(span.from_address(_checked(address) - before))
    return np.ndarray(shape, f"i{size}", memory, before, steps)


def _checked(address: int) -> int:
    if not isinstance(address, int) or address <= 0:
        given = address if isinstance(address, int) else type(address).__name__
        raise Error(f"expected an address, such as tensor.data_ptr(), not {given}")
    return address
