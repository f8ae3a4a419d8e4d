"""Helpers between torch's tensors and the runtime's."""

from collections.abc import Sequence

import torch

from ttrt.compare.metrics import measure
from ttrt.compat.binary import BinaryHandle, DataType, GoldenTensor
from ttrt.compat.runtime import buffers
from ttrt.compat.runtime.devices import Device
from ttrt.compat.runtime.programs import get_layout
from ttrt.compat.runtime.tensors import (
    Tensor,
    create_borrowed_host_tensor,
    create_multi_device_host_tensor_from_shards,
)
from ttrt.compat.runtime.transfers import to_layout
from ttrt.errors import Error
from ttrt.tensor.tensor import Tensor as CoreTensor

_DATA_TYPES = {element: dtype for dtype, element in buffers.TORCH_DTYPES.items()}


def to_data_type(dtype: torch.dtype) -> DataType:
    if dtype not in _DATA_TYPES:
        raise Error(f"there is no DataType for {dtype}")
    return _DATA_TYPES[dtype]


def from_data_type(dtype: str) -> torch.dtype:
    if dtype not in DataType.__members__:
        raise Error(f"{dtype!r} is not the name of a DataType")
    return ttrt_datatype_to_torch_dtype(DataType[dtype])


def ttrt_datatype_to_torch_dtype(dtype: DataType) -> torch.dtype:
    if dtype not in buffers.TORCH_DTYPES:
        raise Error(f"torch has no dtype for {dtype}")
    return buffers.TORCH_DTYPES[dtype]


def get_atol_rtol_pcc(
    golden: torch.Tensor,
    calculated: torch.Tensor,
    atol: float,
    rtol: float,
    logging: object = None,
) -> tuple[float, float, float, str]:
    """The largest absolute and relative errors, the correlation, and a line with all three."""
    if golden.squeeze().shape != calculated.squeeze().shape:
        raise Error(f"the shape is {list(calculated.shape)}, and {list(golden.shape)} was expected")
    actual, expected = calculated.detach().reshape(golden.shape), golden.detach()
    found = measure(actual, expected)
    pcc = found.pcc
    if not found.correlates:  # Constants have no correlation, so closeness stands in for it.
        pcc = float(torch.allclose(actual.double(), expected.double(), rtol, atol, equal_nan=True))
    text = f"Max ATOL Delta: {found.max_abs}, Max RTOL Delta: {found.max_rel}, PCC: {pcc}"
    return found.max_abs, found.max_rel, pcc, text


def create_tensor(tensor_shards: Sequence[torch.Tensor], mesh_shape: Sequence[int]) -> Tensor:
    """A host tensor that borrows one torch tensor, or one for each device."""
    shards = [
        create_borrowed_host_tensor(
            t.data_ptr(), t.shape, t.stride(), t.itemsize, to_data_type(t.dtype)
        )
        for t in tensor_shards
    ]
    if len(shards) == 1:
        return shards[0]
    return create_multi_device_host_tensor_from_shards(shards, {}, mesh_shape)


def convert_input_layouts(
    device: Device,
    inputs: Sequence[Tensor],
    fbb: BinaryHandle,
    program_index: int,
) -> list[Tensor]:
    return [
        to_layout(tensor, device, get_layout(fbb, program_index, i), True)
        for i, tensor in enumerate(inputs)
    ]


def convert_runtime_to_torch_tensor(runtime_tensor: Tensor) -> torch.Tensor:
    return runtime_tensor.only_shard().clone(memory_format=torch.contiguous_format)


def golden_tensor_to_torch(golden_tensor: GoldenTensor) -> torch.Tensor:
    dtype = buffers.device_dtype(golden_tensor.dtype)
    data = bytes(golden_tensor.get_data_buffer())
    return CoreTensor.from_bytes(data, golden_tensor.shape, dtype).to_torch()
