"""The rules for ops across devices, which are numbered row by row."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ttrt.errors import Error
from ttrt.formats.mlir.older_text import read_mesh_shard
from ttrt.formats.mlir.syntax import Dense
from ttrt.formats.ttir.creation import integers
from ttrt.formats.ttir.rules import lowers, same_as
from ttrt.formats.ttir.site import Site, other_axes
from ttrt.ir.shapes import axis
from ttrt.ir.types import DType, TensorRef, TensorType, mesh_text

same_as("all_gather all_reduce all_reduce_async mesh_partition reduce_scatter")


@lowers("mesh_shard")
def _mesh_shard(site: Site, input: TensorRef, **attributes: Any) -> TensorRef:
    result = TensorRef(next(site.ids), site.types[0])
    site.ops.append(replace(site.model, operands=(input,), results=(result,)))
    read_mesh_shard(site.ops[-1], attributes)
    return result


def _devices(site: Site, groups: Dense) -> list[list[int]]:
    devices = range(math.prod(site.mesh_shape))
    if math.prod(max(size, 1) for size in groups.type.shape) <= 2 * len(devices):
        rows = integers(groups)
        if all(device in devices for row in rows for device in row):
            return rows
    raise Error(f"it names devices that a {mesh_text(site.mesh_shape)} mesh does not have")


def _exchanged(site: Site, rows: TensorRef, wanted: Sequence[Sequence[int]]) -> TensorRef:
    """Device `d` gets the rows `wanted[d]`, counted through the matrices of all devices in turn."""
    for cluster_axis in (1, 0):
        if (length := site.mesh_shape[cluster_axis]) > 1:
            shape = rows.shape[0] * length, rows.shape[1]
            rows = site.op(
                "all_gather", rows, all_gather_dim=0, cluster_axis=cluster_axis, out=shape
            )
    data = array("i", [row for chosen in wanted for row in chosen])
    table = site.constant(data.tobytes(), DType.INT32, TensorType((len(data),), DType.INT32))
    own = site.op("mesh_partition", table, dim=0, out=[len(wanted[0])])
    return site.op("embedding", own, rows, dtype=rows.dtype)


def _from_devices(site: Site, input: TensorRef, sources: dict[int, int]) -> TensorRef:
    """A device that has no source gets zeros."""
    rows = site.pad(site.reshape(input, [1, input.type.volume]), {0: (0, 1)}, 0)
    devices = range(math.prod(site.mesh_shape))
    wanted = [[2 * sources[device] if device in sources else 1] for device in devices]
    return site.reshape(_exchanged(site, rows, wanted), input.shape)


@lowers("collective_permute")
def _permute(site: Site, input: TensorRef, *, source_target_pairs: Dense) -> TensorRef:
    pairs = _devices(site, source_target_pairs)
    return _from_devices(site, input, {target: source for source, target in pairs})


@lowers("collective_broadcast")
def _broadcast(site: Site, input: TensorRef, *, replica_groups: Dense) -> TensorRef:
    groups = _devices(site, replica_groups)
    return _from_devices(site, input, {device: group[0] for group in groups for device in group})


@lowers("all_to_all")
def _all_to_all(
    site: Site,
    input: TensorRef,
    *,
    split_dim: int,
    concat_dim: int,
    split_count: int,
    replica_groups: Dense,
) -> TensorRef:
    rank = len(input.shape)
    split, joined = axis(split_dim, rank), axis(concat_dim, rank)
    piece = [size // split_count if at == split else size for at, size in enumerate(input.shape)]
    pieces = site.reshape(input, [*piece[:split], split_count, *piece[split:]])
    wanted = {
        device: [sender * split_count + place for sender in group]
        for group in _devices(site, replica_groups)
        for place, device in enumerate(group)
    }
    rows = site.grouped(pieces, [split], other_axes(rank + 1, [split]))
    received = _exchanged(site, rows, [wanted[at] for at in range(math.prod(site.mesh_shape))])
    stacked = site.reshape(received, [split_count, *piece])
    groups = [[0, at + 1] if at == joined else [at + 1] for at in range(rank)]
    return site.grouped(stacked, *groups)
