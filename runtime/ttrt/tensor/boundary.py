"""Take in the caller's arrays: without a copy where possible, and never changing an integer."""

from typing import Any, TypeGuard

import numpy as np
import torch

from ttrt.errors import Error
from ttrt.ir.types import DType, TensorType, checked_shape
from ttrt.tensor.casts import CARRIERS, cast
from ttrt.tensor.shards import Shard

Array = torch.Tensor | np.ndarray[Any, Any]

_DTYPES = {
    torch.float64: DType.FLOAT32,
    torch.float32: DType.FLOAT32,
    torch.float16: DType.BFLOAT16,
    torch.bfloat16: DType.BFLOAT16,
    torch.bool: DType.BFLOAT16,
    torch.int64: DType.INT32,
    torch.int32: DType.INT32,
    torch.int16: DType.INT32,
    torch.int8: DType.INT32,
    torch.uint64: DType.UINT32,
    torch.uint32: DType.UINT32,
    torch.uint16: DType.UINT16,
    torch.uint8: DType.UINT8,
}
_EXACT = {dtype: carrier for dtype, carrier in CARRIERS.items() if not dtype.is_block_float}


def as_torch(array: object) -> Shard:
    if isinstance(array, np.ndarray | np.generic):
        array = _from_numpy(np.asarray(array))
    if not isinstance(array, torch.Tensor):
        raise Error(f"expected a torch tensor or a numpy array, not {type(array).__name__}")
    if array.dtype not in _DTYPES:
        raise Error(f"a device cannot hold {array.dtype}; convert it to a real or integer dtype")
    if not array.is_cpu or array.layout != torch.strided or array.is_nested:
        raise Error("only dense tensors on the CPU can be used; try .to_dense().cpu()")
    return (array.detach() if array.requires_grad else array).resolve_neg()


def is_ready(data: object, declared: TensorType) -> TypeGuard[Shard]:
    """Whether `data` can be a shard of that type just as it is."""
    return (
        type(data) is torch.Tensor
        and data.dtype is _EXACT.get(declared.dtype)
        and data.is_cpu
        and data.layout is torch.strided
        and not (data.requires_grad or data.is_nested or data.is_neg())
        and data.shape == declared.shape
    )


def _from_numpy(array: np.ndarray[Any, Any]) -> Shard:
    if array.dtype.name == "bfloat16":  # From ml_dtypes, as JAX makes them.
        return _from_numpy(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise Error(f"a device cannot hold {array.dtype}; convert it to a real or integer dtype")
    flags = array.flags
    backwards = min(array.strides, default=0) < 0
    if backwards or not (array.dtype.isnative and flags.writeable and flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    # numpy has two types of some widths, such as long and long long, and torch knows only one.
    return torch.from_numpy(array.view(f"{array.dtype.kind}{array.itemsize}"))


def natural_dtype(values: Shard) -> DType:
    return _DTYPES[values.dtype]


def coerce(values: Shard, dtype: DType) -> Shard:
    """`values` as `dtype`. Floats are rounded; a value that is to be an integer must fit."""
    checked_shape(values.shape)
    if values.dtype == CARRIERS[dtype] or dtype.is_float:
        return cast(values, dtype, on_device=False)
    bounds = torch.iinfo(CARRIERS[dtype])
    if values.dtype is torch.int64 and values.numel():  # How indices usually come.
        low, high = map(int, values.aminmax())
        if bounds.min <= low and high <= bounds.max:
            return values.to(CARRIERS[dtype])
    wide = values.double()
    misfits = (wide < bounds.min) | (wide > bounds.max) | (wide != wide.trunc())
    if misfits.any():
        position = misfits.nonzero()[0].tolist()
        value = values[tuple(position)].item()
        raise Error(f"the value {value} at {position} does not fit in {dtype}")
    return wide.long().to(CARRIERS[dtype])
