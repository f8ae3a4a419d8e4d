"""`Tensor`: logical values, plus where and how they are stored."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, Self

import torch

from ttrt.errors import Error
from ttrt.ir.shapes import reshaped
from ttrt.ir.types import (
    DType,
    Layout,
    MemoryConfig,
    MeshShape,
    Shape,
    TensorType,
    checked_mesh_shape,
    checked_shape,
    mesh_text,
    whole_numbers,
)
from ttrt.tensor import block_float, sharding, tiles
from ttrt.tensor.boundary import Array, as_torch, coerce, natural_dtype
from ttrt.tensor.casts import cast
from ttrt.tensor.contents import Contents
from ttrt.tensor.indexing import look_up
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each, spread


class Reserver(Protocol):
    def require_open(self) -> None: ...

    def reserve(self, type: TensorType, *, has_room: bool = False) -> object:
        """Take device memory, for as long as the returned object lives."""


class Devices(Protocol):
    """What a tensor needs of the mesh that it lies on."""

    @property
    def shape(self) -> MeshShape: ...

    @property
    def engine(self) -> Reserver: ...


class Tensor:
    """A tensor on the host, on the host with a shard for each device, or on a mesh.

    Make one with `from_torch`, `from_shards` or `from_bytes`. Methods return new tensors. `shape`
    is that of one shard, without padding.
    """

    retain = True
    """Whether the tensor outlives a program that deallocates it."""

    def __init__(
        self,
        type: TensorType,
        value: Shards | Callable[[], Shards],
        mesh_shape: MeshShape | None = None,
        mesh: Devices | None = None,
        *,
        borrowed: bool = False,
        has_room: bool = False,
    ) -> None:
        self.type = type
        self.mesh = mesh
        self.contents = Contents(value, mesh_shape, borrowed)
        self._reservation = mesh.engine.reserve(type, has_room=has_room) if mesh else None

    @classmethod
    def from_torch(cls, data: Array, dtype: str | None = None) -> Self:
        """A row-major host tensor that borrows `data` if no conversion is needed."""
        values = as_torch(data)
        target = DType(dtype) if dtype else natural_dtype(values)
        type = TensorType(tuple(values.shape), target)
        converted = coerce(values, target)
        return cls(type, converted, borrowed=converted is values)

    @classmethod
    def from_shards(cls, shards: Sequence["Array | Tensor"], mesh_shape: Sequence[int]) -> Self:
        """A multi-device host tensor, from a shard for each device in row-major mesh order."""
        grid = checked_mesh_shape(mesh_shape)
        if len(shards) != math.prod(grid):
            raise Error(f"got {len(shards)} shards for the devices of a {mesh_text(grid)} mesh")
        parts = once_each(_as_host_tensor, [(shard,) for shard in shards])
        if different := next((part for part in parts if part.type != parts[0].type), None):
            raise Error(f"shards must be alike, but are {parts[0].type} and {different.type}")
        value = joined([part.contents.whole() for part in parts])
        tensor = cls(
            parts[0].type, value, grid, borrowed=any(part.contents.borrowed for part in parts)
        )
        tensor.contents.shared = any(part.contents.shared for part in parts)
        return tensor

    @classmethod
    def from_bytes(
        cls, data: bytes, shape: Sequence[int], dtype: str, layout: str = "row_major"
    ) -> Self:
        """A host tensor from the physical buffer that ttnn would hold."""
        type = TensorType(checked_shape(shape), DType(dtype), Layout(layout))
        data = data if isinstance(data, bytes) else memoryview(data).tobytes()
        if len(data) != type.physical_bytes:
            raise Error(f"{type} takes {type.physical_bytes:,} bytes, not {len(data):,}")
        return cls(type, lambda: tiles.from_bytes(data, type))

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def mesh_shape(self) -> MeshShape | None:
        return self.contents.mesh_shape

    @property
    def padded_shape(self) -> Shape:
        return self.type.padded_shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def layout(self) -> Layout:
        return self.type.layout

    @property
    def memory_config(self) -> MemoryConfig | None:
        return self.type.memory

    @property
    def on_device(self) -> bool:
        return self.type.on_device

    @property
    def is_allocated(self) -> bool:
        return self.contents.source is not None

    def deallocate(self) -> None:
        self.contents.source = self._reservation = None

    def to_torch(self) -> torch.Tensor:
        """The values, which all devices must agree on. Block floats come as float32."""
        self.contents.lend()
        return self.contents.whole().contiguous()

    def shards(self) -> list[torch.Tensor]:
        """A torch tensor for each device that has a shard, in row-major mesh order."""
        self.contents.lend()
        return self.contents.separate_shards()

    def to_bytes(self, device: int | None = None) -> bytes:
        """The physical buffer, padding included: of `device`, or that all devices agree on."""
        if device is not None and not 0 <= device < len(self.contents.shards()):
            raise Error(f"the tensor has no shard on device {device}")
        return tiles.to_bytes(
            self.contents.whole() if device is None else self.contents.shards()[device], self.type
        )

    def to_layout(self, layout: str) -> "Tensor":
        return self._retyped(replace(self.type, layout=Layout(layout)))

    def to_memory_config(self, memory: MemoryConfig) -> "Tensor":
        if not self.on_device:
            raise Error("a host tensor has no memory config; use to_device(mesh, memory)")
        return self._retyped(replace(self.type, memory=memory))

    def typecast(self, dtype: str) -> "Tensor":
        """Convert by the host's rules on the host, and by the device's on a device."""
        type = self.type.cast_to(DType(dtype))
        if type == self.type:
            return self._retyped(type)
        # `_holding` takes float32 the rest of the way to a block float.
        target = DType.FLOAT32 if type.dtype.is_block_float else type.dtype
        value = map_shards(
            partial(cast, dtype=target, on_device=self.on_device), self.contents.value()
        )
        return self._holding(type, value, self.mesh_shape, borrowed=False)

    def reshape(self, shape: Sequence[int]) -> "Tensor":
        """Reshape each shard. One size may be -1."""
        type = replace(self.type, shape=reshaped(self.shape, whole_numbers(shape, "a shape")))
        value = map_shards(lambda shard: shard.reshape(type.shape), self.contents.value())
        return self._holding(type, value, self.mesh_shape, borrowed=self.contents.borrowed)

    def distribute(self, mesh_shape: Sequence[int], dims: sharding.Dims) -> "Tensor":
        """Split dimension `dims[k]` along mesh axis k; None replicates. One entry means a line."""
        if self.on_device or isinstance(self.contents.value(), tuple):
            raise Error("only a whole host tensor can be distributed; aggregate this one first")
        grid = checked_mesh_shape(mesh_shape)
        shards = sharding.distribute(self.contents.whole(), grid, dims)
        value = joined(shards) if len(shards) == math.prod(grid) else tuple(shards)
        type = replace(self.type, shape=tuple(shards[0].shape))
        return self._holding(type, value, grid, borrowed=self.contents.borrowed)

    def aggregate(self, dims: sharding.Dims) -> "Tensor":
        """The whole host tensor that `distribute` with these `dims` would have split."""
        whole = sharding.aggregate(self.contents.shards(), self.mesh_shape or (1, 1), dims)
        type = replace(self.type, shape=tuple(whole.shape), memory=None)
        return self._holding(type, whole, None, borrowed=self.contents.borrowed)

    def to_device(self, mesh: Devices, memory: MemoryConfig | None = None) -> "Tensor":
        """Copy to `mesh`, into interleaved DRAM by default. A whole host tensor is replicated."""
        if not hasattr(mesh, "engine"):
            raise Error(f"expected a mesh from open_mesh, not {mesh.__class__.__name__}")
        mesh.engine.require_open()
        require_reachable(self, mesh)
        value = self.contents.over(mesh.shape)
        type = replace(self.type, memory=memory or self.type.memory or MemoryConfig())
        # A new object even when nothing is copied, so that the const-eval cache sees a new tensor.
        copy = map_shards(torch.clone if self.contents.borrowed else torch.detach, value)
        tensor = Tensor(type, copy, mesh.shape, mesh)
        return self._derived(tensor)

    def from_device(self) -> "Tensor":
        return self._retyped(replace(self.type, memory=None))

    def __repr__(self) -> str:
        across = f" on {mesh_text(self.mesh_shape)}" if self.mesh_shape else ""
        return f"<ttrt.Tensor {self.type}{across}>"

    def _derived(self, tensor: "Tensor") -> "Tensor":
        self.contents.note_sharing(tensor.contents)
        return tensor

    def _retyped(self, type: TensorType) -> "Tensor":
        """The same values, stored another way."""
        mesh = self.mesh if type.on_device else None
        tensor = Tensor(
            type, self.contents.value(), self.mesh_shape, mesh, borrowed=self.contents.borrowed
        )
        return self._derived(tensor)

    def _holding(
        self, type: TensorType, value: Shards, mesh_shape: MeshShape | None, *, borrowed: bool
    ) -> "Tensor":
        """A tensor of new values. Those of a block float are grouped and rounded afresh."""
        mesh = self.mesh if type.on_device else None
        if not type.dtype.is_block_float:
            return self._derived(Tensor(type, value, mesh_shape, mesh, borrowed=borrowed))
        return Tensor(
            type, map_shards(partial(block_float.pack, dtype=type.dtype), value), mesh_shape, mesh
        )


def require_reachable(tensor: Tensor, mesh: Devices) -> None:
    if tensor.mesh is not None and tensor.mesh is not mesh:
        raise Error("the tensor is on another mesh; bring it back with from_device() first")


def _as_host_tensor(data: Array | Tensor) -> Tensor:
    return data.from_device() if isinstance(data, Tensor) else Tensor.from_torch(data)


def embedding(indices: Array | Tensor, table: Array | Tensor) -> Tensor:
    """The rows of `table` that `indices` select, on each device; on the host if both are there."""
    ids, rows = (t if isinstance(t, Tensor) else Tensor.from_torch(t) for t in (indices, table))
    if ids.mesh is not rows.mesh:
        raise Error("embedding: the indices and the table must be on one mesh, or both on the host")
    mesh_shape = ids.mesh_shape or rows.mesh_shape
    if rows.mesh_shape not in (None, mesh_shape):
        raise Error("embedding: the indices and the table are distributed over different meshes")
    count = math.prod(mesh_shape or ())
    pairs = list(
        zip(spread(ids.contents.value(), count), spread(rows.contents.value(), count), strict=False)
    )
    shards: list[Shard] = []
    for device, (chosen, source) in enumerate(pairs):
        same = device and chosen is pairs[device - 1][0] and source is pairs[device - 1][1]
        try:
            shards.append(shards[-1] if same else look_up(chosen, source))
        except Error as error:
            error.within(f"embedding, device {device}" if mesh_shape else "embedding, on the host")
            raise
    memory = MemoryConfig() if rows.on_device else None
    type = replace(rows.type, shape=tuple(shards[0].shape), memory=memory)
    value = joined(shards) if len(shards) == count else tuple(shards)
    return rows._holding(type, value, mesh_shape, borrowed=False)
