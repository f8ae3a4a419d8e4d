"""Move tensors between layouts, the host and a device."""

from dataclasses import replace
from functools import partial

import torch

from ttrt.compat.binary import DataType
from ttrt.compat.runtime import buffers
from ttrt.compat.runtime.arguments import expect
from ttrt.compat.runtime.devices import Device
from ttrt.compat.runtime.tensors import Layout, Tensor, deallocate_tensor, live
from ttrt.errors import Error
from ttrt.ir import types
from ttrt.ir.types import DType, TensorType
from ttrt.tensor import tiles
from ttrt.tensor.casts import cast
from ttrt.tensor.shards import Shard, joined, map_shards, once_each, raw_bytes
from ttrt.tensor.tensor import Tensor as CoreTensor


def to_layout(tensor: Tensor, device: Device, layout: Layout, retain: bool | None = None) -> Tensor:
    """`tensor` as `layout`. Unless the result is retained, the source is deallocated."""
    source = live(tensor)
    mesh = expect(device, Device, "device").mesh_for(expect(layout, Layout, "layout").mesh_shape)
    if tensor.mesh not in (None, mesh):
        raise Error("the tensor is on another device; bring it back with to_host first")
    retain = tensor.get_retain() if retain is None else retain
    if tensor.has_layout(layout) and (source.mesh or not source.on_device):
        return tensor.alias(retain)

    value = source.contents.value()
    if layout.dtype is not source.dtype:
        value = map_shards(partial(cast, dtype=layout.dtype, on_device=source.on_device), value)
    elif source.contents.borrowed:
        value = map_shards(torch.clone, value)
    result = CoreTensor(layout.host_type(source.shape), value, source.mesh_shape)
    if layout.memory is not None:
        result = result.to_device(mesh, layout.memory)
    if not retain:
        deallocate_tensor(tensor)
    return Tensor(result, retain)


def get_num_shards(tensor: Tensor) -> int:
    return len(live(tensor).contents.shards())


def get_device_tensors(tensor: Tensor) -> list[Tensor]:
    """A tensor for each shard, left where it is."""
    shards = _split(tensor, live(tensor).type)
    for shard in shards:
        shard.mesh = tensor.mesh
    return shards


def to_host(tensor: Tensor, untilize: bool = False, blocking: bool = True) -> list[Tensor]:
    """A host tensor for each shard, in row-major mesh order."""
    type = replace(live(tensor).type, memory=None)
    if untilize:
        dtype = DType.FLOAT32 if type.dtype.is_block_float else type.dtype
        type = TensorType(type.shape, dtype, types.Layout.ROW_MAJOR)
    return _split(tensor, type)


def _split(tensor: Tensor, type: TensorType) -> list[Tensor]:
    core = tensor.core
    return [
        Tensor(CoreTensor(type, shard, borrowed=core.contents.borrowed), tensor.get_retain())
        for shard in core.contents.shards()
    ]


def memcpy(dst: Tensor | int, src: Tensor, dstDataType: DataType | None = None) -> None:
    """Copy the bytes of `src` to a tensor or an address. Tiles stay tiles."""
    live(src, "src")
    if not isinstance(dst, Tensor):
        buffers.write(dst, _bytes_as(src, dstDataType or src.get_dtype()))
    elif dstDataType is None:
        _copy_between(dst, src)
    else:
        raise Error("memcpy: dstDataType goes only with an address; a tensor has its own dtype")


def _bytes_as(src: Tensor, dtype: DataType) -> bytes:
    type = src.core.type
    if src.get_volume() != type.volume:
        raise Error(
            f"memcpy: the padded tiles of {type} would overrun a buffer of its shape; "
            "use to_host(tensor, untilize=True) first"
        )
    stand_in = buffers.device_dtype(dtype)
    if type.dtype is not stand_in and (type.dtype, dtype) != (DType.UINT32, DataType.Int64):
        raise Error(f"memcpy: a {src.get_dtype().name} tensor cannot be copied as {dtype.name}")
    if dtype not in buffers.ALIASES:
        return tiles.to_bytes(src.only_shard(), type)
    if type.on_device or type.layout is types.Layout.TILE:
        raise Error(f"memcpy: to copy as {dtype.name}, use to_host(tensor, untilize=True) first")
    return raw_bytes(buffers.widened(src.only_shard(), dtype)).numpy().tobytes()


def _copy_between(dst: Tensor, src: Tensor) -> None:
    target, source = live(dst, "dst"), src.core
    if target.dtype is not source.dtype or dst.get_volume() != src.get_volume():
        raise Error(
            f"memcpy: the dtypes and padded sizes must be equal, but {source.type} has "
            f"{source.type.physical_bytes:,} bytes and {target.type} has "
            f"{target.type.physical_bytes:,}; convert with to_layout or to_host first"
        )
    if target.on_device and source.on_device:
        raise Error("memcpy: one of the tensors must be on the host; use to_host first")
    if target.on_device and target.mesh is None:
        raise Error("memcpy: dst is a read-only view of a device's tensor; write to the whole one")
    places = target.contents.shards()
    shards = source.contents.shards() if len(places) > 1 else (src.only_shard(),)
    if len(shards) not in (1, len(places)):
        raise Error(f"memcpy: src has {len(shards)} shards, and dst has {len(places)}")

    def reinterpreted(shard: Shard) -> Shard:
        if (target.shape, target.layout) == (source.shape, source.layout):
            return shard.clone()
        return tiles.from_bytes(tiles.to_bytes(shard, source.type), target.type)

    values = once_each(reinterpreted, [(shard,) for shard in shards * (len(places) // len(shards))])
    if target.contents.borrowed:
        for place, value in zip(places, values, strict=True):
            place.copy_(value)
    else:
        target.contents.rebind(joined(values))
