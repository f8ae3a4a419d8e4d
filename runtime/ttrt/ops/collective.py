"""Ops across devices: choose groups, then apply a pure function to each, in a fixed order."""

import functools
import math
from collections.abc import Callable

import torch

from ttrt.device.grid import Grid
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ir.types import Shape, TensorRef, mesh_text
from ttrt.ops.registry import Operands, op
from ttrt.tensor import sharding
from ttrt.tensor.shards import Shard, Shards, joined, once_each, spread

_EXTREMES = {2: torch.maximum, 3: torch.minimum}  # By `reduce_type`, where 0 is a sum.


def require_device(op: Op) -> None:
    for ref in () if op.origin else op.operands:  # TTIR has no places yet.
        if not ref.type.on_device:
            raise Error(
                f"a collective needs device storage, and tensor {ref} is on the host; "
                "move it with to_device first"
            )


def require_room(result: TensorRef, count: int, volume: int) -> None:
    """Check before joining pieces, since only the declared result is known to fit in memory."""
    if count * volume > result.type.volume:
        raise Error(
            f"{count} pieces of {volume:,} values do not fit a result of shape {list(result.shape)}"
        )


def on_each_device(formula: Callable[..., Shard], grid: Grid, *values: Shards | None) -> Shards:
    """A step of a collective that needs no other device. Values that are None are left out."""
    columns = [spread(value, len(grid.local)) for value in values if value is not None]
    return joined(once_each(formula, list(zip(*columns, strict=True))))


def _reduce(shards: list[Shard], reduce_type: int) -> Shard:
    if reduce_type in _EXTREMES:
        return functools.reduce(_EXTREMES[reduce_type], shards)
    if reduce_type:
        raise UnsupportedError(f"reduce_type {reduce_type} is not supported, only sum, max and min")
    first, *others = shards
    narrow = first.dtype == torch.bfloat16
    total = first.float() if narrow else first.clone()
    for shard in others:
        total += shard
    return total


def _split(shard: Shard, parts: int, dim: int) -> tuple[Shard, ...]:
    if shard.shape[dim] % parts:
        raise Error(f"dimension {dim} of {list(shard.shape)} does not split {parts} ways")
    return shard.tensor_split(parts, dim)


@op("all_gather", operands=Operands.STORED)
def all_gather(input: Shards, all_gather_dim: int, cluster_axis: int, op: Op, grid: Grid) -> Shards:
    require_device(op)
    require_room(op.results[0], len(grid.group(0, cluster_axis)), op["input"].type.volume)
    return grid.collect(input, cluster_axis, lambda shards: torch.cat(shards, all_gather_dim))


@op("all_reduce", "all_reduce_async", operands=Operands.MATCHED)
def all_reduce(input: Shards, reduce_type: int, cluster_axis: int, op: Op, grid: Grid) -> Shards:
    require_device(op)
    return grid.collect(input, cluster_axis, lambda shards: _reduce(shards, reduce_type))


@op("reduce_scatter", operands=Operands.MATCHED)
def reduce_scatter(
    input: Shards, scatter_dim: int, reduce_type: int, cluster_axis: int, op: Op, grid: Grid
) -> Shards:
    require_device(op)
    return grid.collect(
        input,
        cluster_axis,
        lambda shards: _split(_reduce(shards, reduce_type), len(shards), scatter_dim),
    )


@op("mesh_partition", operands=Operands.STORED)
def mesh_partition(input: Shards, dim: int, cluster_axis: int | None, op: Op, grid: Grid) -> Shards:
    require_device(op)
    groups = [grid.group(device, cluster_axis) for device in grid.local]
    parts = once_each(
        lambda shard: _split(shard, len(groups[0]), dim),
        [(shard,) for shard in spread(input, len(grid.local))],
    )
    places = (group.index(device) for group, device in zip(groups, grid.local, strict=True))
    return joined([pieces[place] for pieces, place in zip(parts, places, strict=True)])


@op("point_to_point", operands=Operands.MATCHED)
def point_to_point(
    input: Shards,
    optional_output_tensor: Shards | None,
    sender_coord: list[int],
    receiver_coord: list[int],
    op: Op,
    grid: Grid,
) -> Shards | tuple[Shards, Shards]:
    """Devices that receive nothing keep what the output held, or get zeros."""
    require_device(op)
    sent = grid.everywhere(input)[grid.device_at(sender_coord)].contiguous()
    receiver = grid.device_at(receiver_coord)
    before = torch.zeros_like(sent) if optional_output_tensor is None else optional_output_tensor
    kept = zip(grid.local, spread(before, len(grid.local)), strict=True)
    after = joined([sent if device == receiver else shard for device, shard in kept])
    return after if optional_output_tensor is None else (after, after)


def _arrangement(grid: Grid, override: list[int] | None) -> tuple[Shape, list[int]]:
    """The shape over which to distribute or aggregate, and its devices in row-major order."""
    shape = tuple(override or grid.shape)
    if not 0 < math.prod(shape) <= grid.size:
        raise Error(f"a {mesh_text(shape)} arrangement does not fit {mesh_text(grid.shape)}")
    if len(shape) == 2 and shape[0] <= grid.shape[0] and shape[1] <= grid.shape[1]:
        return shape, [grid.device_at((y, x)) for y in range(shape[0]) for x in range(shape[1])]
    return shape, list(range(math.prod(shape)))


@op("distribute_tensor", operands=Operands.STORED)
def distribute_tensor(input: Shards, mapper_config: Record, op: Op, grid: Grid) -> Shards:
    if op["input"].type.on_device or isinstance(input, tuple):
        raise Error("only a whole tensor on the host can be distributed")
    shape, devices = _arrangement(grid, mapper_config["mesh_shape_override"])
    dims = [p["dim"] if p["type"] == "Shard" else None for p in mapper_config["placements"]]
    placed = dict(zip(devices, sharding.distribute(input, shape, dims), strict=False))
    unused = placed[0].new_zeros(()).expand(placed[0].shape)
    return joined([placed.get(device, unused) for device in grid.local])


@op("aggregate_tensor", operands=Operands.STORED)
def aggregate_tensor(input: Shards, composer_config: Record, op: Op, grid: Grid) -> Shards:
    shape, devices = _arrangement(grid, composer_config["mesh_shape_override"])
    lengths = shape if len(composer_config["dims"]) > 1 else (math.prod(shape),)
    # An axis of length 1 joins nothing, and its dimension is a filler.
    dims = [d if n > 1 else None for d, n in zip(composer_config["dims"], lengths, strict=True)]
    require_room(op.results[0], len(devices), op["input"].type.volume)
    shards = grid.everywhere(input)
    return sharding.aggregate([shards[device].contiguous() for device in devices], shape, dims)
