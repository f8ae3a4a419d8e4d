"""Upstream's tensor handles, and the ways to make them."""

import itertools
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakSet

import torch

from ttrt.compat.binary import DataType
from ttrt.compat.runtime import buffers
from ttrt.compat.runtime.arguments import expect
from ttrt.compat.runtime.devices import Device
from ttrt.errors import Error
from ttrt.executor.mesh import Mesh
from ttrt.ir import types
from ttrt.ir.types import DType, MemoryConfig, MeshShape, TensorType, checked_shape
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard, map_shards, raw_bytes, same_bits
from ttrt.tensor.tensor import Tensor as CoreTensor

_global_ids = itertools.count()


@dataclass(frozen=True)
class Layout:
    """All of a tensor's type but its shape."""

    dtype: DType
    layout: types.Layout
    memory: MemoryConfig | None
    mesh_shape: MeshShape = field(default=(1, 1), compare=False)  # Of the program it came from.

    @classmethod
    def of(cls, type: TensorType, mesh_shape: MeshShape = (1, 1)) -> "Layout":
        return cls(type.dtype, type.layout, type.memory, mesh_shape)

    def host_type(self, shape: Sequence[int]) -> TensorType:
        return TensorType(checked_shape(shape), self.dtype, self.layout)


@dataclass(frozen=True)
class TensorDesc:
    shape: list[int]
    stride: list[int]
    item_size: int
    dtype: DataType
    physical_volume: int


class Tensor:
    """A handle. Several can share one tensor, each with its own retain flag."""

    def __init__(self, core: CoreTensor, retain: bool = False, mesh: Mesh | None = None) -> None:
        self.core, self._retain = core, retain
        self.mesh = mesh or core.mesh  # A snapshot of one shard has none of its own.
        self._handles = WeakSet([self])
        self._id = next(_global_ids)

    def is_allocated(self) -> bool:
        return self.core.is_allocated and not self._lost_its_device()

    def get_retain(self) -> bool:
        return self._retain

    def set_retain(self, retain: bool) -> None:
        self._retain = retain

    def get_global_id(self) -> int:
        return self._id

    def get_shape(self) -> list[int]:
        return list(self.core.shape)

    def get_stride(self) -> list[int]:
        shape = self.core.shape
        return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]

    def get_volume(self) -> int:
        """Padding included."""
        return math.prod(self.core.padded_shape)

    def get_logical_volume(self) -> int:
        return self.core.type.volume

    def get_dtype(self) -> DataType:
        return buffers.data_type(self.core.dtype)

    def get_element_size(self) -> int:
        return max(self.core.dtype.bits // 8, 1)

    def get_tensor_desc(self) -> TensorDesc:
        size, volume = self.get_element_size(), self.get_volume()
        return TensorDesc(self.get_shape(), self.get_stride(), size, self.get_dtype(), volume)

    def get_layout(self) -> Layout:
        return Layout.of(self.core.type)

    def has_layout(self, layout: Layout) -> bool:
        return self.get_layout() == expect(layout, Layout, "layout")

    def get_data_buffer(self) -> bytearray:
        """The values in row-major order, without padding. Block floats come as float32."""
        return bytearray(raw_bytes(self.only_shard()).numpy())

    def __repr__(self) -> str:
        return f"<ttrt.runtime.Tensor {self.core.type}>"

    def _lost_its_device(self) -> bool:
        return isinstance(self.mesh, Mesh) and not self.mesh.is_open

    def live(self) -> CoreTensor:
        if not self.core.is_allocated:
            raise Error("the tensor has been deallocated; call set_retain(True) to keep it")
        if self._lost_its_device():
            raise Error("the tensor's device was closed or reshaped; call to_host before that")
        return self.core

    def only_shard(self) -> Shard:
        first, *others = self.live().contents.shards()
        if not all(same_bits(first, other) for other in others):
            raise Error("the tensor's shards differ; take them one by one from to_host")
        return first

    def alias(self, retain: bool) -> "Tensor":
        twin = Tensor(self.core, retain)
        twin.mesh, twin._handles = self.mesh, self._handles
        self._handles.add(twin)
        return twin

    def is_kept(self, *, force: bool = False) -> bool:
        """Whether deallocating this handle leaves the memory alone."""
        shared = len(self._handles) > 1
        return self._retain or not self.core.on_device or (shared and not force)


def live(tensor: Tensor, what: str = "tensor") -> CoreTensor:
    return expect(tensor, Tensor, what).live()


def deallocate_tensor(tensor: Tensor, force: bool = False) -> None:
    if not expect(tensor, Tensor, "tensor").is_kept(force=force):
        tensor.core.deallocate()


def _on_host(values: Shard, dtype: DataType, *, borrowed: bool) -> CoreTensor:
    type = TensorType(tuple(values.shape), buffers.device_dtype(dtype))
    return CoreTensor(type, values, borrowed=borrowed)


def create_owned_host_tensor(
    ptr: int, shape: Sequence[int], stride: Sequence[int], itemsize: int, dtype: DataType, /
) -> Tensor:
    values = buffers.read(ptr, shape, stride, itemsize, dtype, borrow=False)
    return Tensor(_on_host(values, dtype, borrowed=False))


def create_borrowed_host_tensor(
    ptr: int, shape: Sequence[int], stride: Sequence[int], itemsize: int, dtype: DataType, /
) -> Tensor:
    """The memory at `ptr` must outlive the tensor."""
    values = buffers.read(ptr, shape, stride, itemsize, dtype, borrow=True)
    return Tensor(_on_host(values, dtype, borrowed=True))


def create_unsafe_borrowed_host_tensor(owned_host_tensor: Tensor) -> Tensor:
    if live(owned_host_tensor).on_device:
        raise Error("only a host tensor can be borrowed; call to_host first")
    return owned_host_tensor.alias(retain=False)


def create_multi_device_host_tensor_from_shards(
    tensors: Sequence[Tensor], strategy: Mapping[str, str], mesh_shape: Sequence[int], /
) -> Tensor:
    """`strategy` is not read, here or upstream."""
    shards = [live(tensor, "a shard") for tensor in tensors]
    if any(shard.on_device or len(shard.contents.shards()) > 1 for shard in shards):
        raise Error("each shard must be a single host tensor, such as to_host returns")
    if any(shard.contents.borrowed for shard in shards):
        # memcpy writes to a borrowed tensor in place, and owned values may be shared.
        shards = [shard if shard.contents.borrowed else _copy(shard) for shard in shards]
    return Tensor(CoreTensor.from_shards(shards, mesh_shape))


def _copy(tensor: CoreTensor) -> CoreTensor:
    return CoreTensor(tensor.type, map_shards(torch.clone, tensor.contents.value()))


def create_multi_device_host_tensor(
    ptrs: Sequence[int],
    shape: Sequence[int],
    stride: Sequence[int],
    itemsize: int,
    dtype: DataType,
    strategy: Mapping[str, str],
    mesh_shape: Sequence[int],
    /,
) -> Tensor:
    shards = [create_owned_host_tensor(ptr, shape, stride, itemsize, dtype) for ptr in ptrs]
    return create_multi_device_host_tensor_from_shards(shards, strategy, mesh_shape)


def create_multi_device_borrowed_host_tensor(
    ptrs: Sequence[int],
    shape: Sequence[int],
    stride: Sequence[int],
    itemsize: int,
    dtype: DataType,
    strategy: Mapping[str, str],
    mesh_shape: Sequence[int],
    /,
) -> Tensor:
    shards = [create_borrowed_host_tensor(ptr, shape, stride, itemsize, dtype) for ptr in ptrs]
    return create_multi_device_host_tensor_from_shards(shards, strategy, mesh_shape)


def create_empty_tensor(
    device: Device, layout: Layout, shape: Sequence[int], stride: Sequence[int], itemsize: int, /
) -> Tensor:
    """A tensor of zeros."""
    type = expect(layout, Layout, "layout").host_type(shape)
    mesh = expect(device, Device, "device").mesh_for(layout.mesh_shape)
    on_device = layout.memory is not None
    # Made on first use, so that a tensor too large for the device never takes host memory.
    tensor = CoreTensor(
        TensorType(type.shape, type.dtype, type.layout, layout.memory),
        lambda: torch.zeros(type.shape, dtype=CARRIERS[type.dtype]),
        mesh.shape if on_device else None,
        mesh if on_device else None,
    )
    return Tensor(tensor)


def create_scalar_tensor(scalar: float, /) -> Tensor:
    """A program's scalar argument: the 32 bits of an integer or a float, as a uint32."""
    try:
        code = "<f" if isinstance(scalar, float) else "<i" if scalar < 0 else "<I"
        bits = struct.pack(code, scalar)
    except (struct.error, OverflowError, TypeError):
        raise Error(f"a scalar is an integer or a float of 32 bits, not {scalar!r}") from None
    return Tensor(CoreTensor.from_bytes(bits, (1,), DType.UINT32))
