"""Split a whole tensor over a mesh, and put one together again.

`dims[k]` is the tensor dimension that mesh axis k splits, or None to replicate along it. With one
entry, the mesh counts as a line.
"""

import math
from collections.abc import Sequence

import torch

from ttrt.errors import Error
from ttrt.ir.types import Shape, ceil_div, mesh_text
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each

Dims = Sequence[int | None]


def _axes(mesh_shape: Shape, dims: Dims, rank: int) -> list[tuple[int, int | None]]:
    """Each mesh axis's length, with the dimension that it splits, counted from the front."""
    if not isinstance(dims, Sequence) or len(dims) not in (1, len(mesh_shape)):
        raise Error(f"{dims!r} must name a dimension for each axis of {mesh_text(mesh_shape)}")
    lengths = (math.prod(mesh_shape),) if len(dims) == 1 else mesh_shape
    for dim in dims:
        if dim is not None and not (isinstance(dim, int) and -rank <= dim < rank):
            raise Error(f"dimension {dim} is out of range for a tensor of rank {rank}")
    axes = [(n, None if dim is None else dim % rank) for n, dim in zip(lengths, dims, strict=True)]
    split = [dim for _, dim in axes if dim is not None]
    if len(set(split)) != len(split):
        raise Error(f"dimension {split[0]} cannot be split along two mesh axes")
    return axes


def distribute(whole: Shard, mesh_shape: Shape, dims: Dims) -> list[Shard]:
    """The shards in row-major mesh order. A line may get fewer than it has devices."""
    shards = [whole]
    for length, dim in _axes(mesh_shape, dims, whole.dim()):
        if dim is None:
            shards = [shard for shard in shards for _ in range(length)]
            continue
        size = whole.shape[dim]
        piece = ceil_div(size, length)
        if size % max(piece, 1) or (len(dims) > 1 and piece * length != size):
            raise Error(f"dimension {dim}, of size {size}, does not split evenly {length} ways")
        count = size // piece if piece else length
        pieces = once_each(torch.tensor_split, [(shard, count, dim) for shard in shards])
        shards = [shard for group in pieces for shard in group]
    return shards


def split_whole(whole: Shard, mesh_shape: Shape, dims: Dims) -> Shards:
    """Dense shards of a tensor that is known to split evenly. Both axes may split one dimension."""
    shards = [whole]
    for length, dim in zip(mesh_shape, dims, strict=True):
        cuts = once_each(_pieces, [(shard, length, dim) for shard in shards])
        shards = [piece for pieces in cuts for piece in pieces]
    return map_shards(Shard.contiguous, joined(shards))


def _pieces(shard: Shard, count: int, dim: int | None) -> Sequence[Shard]:
    return [shard] * count if dim is None else shard.tensor_split(count, dim)


def aggregate(shards: Sequence[Shard], mesh_shape: Shape, dims: Dims) -> Shard:
    """The inverse of `distribute`. Along a replicated axis, the first copy is taken."""
    axes = _axes(mesh_shape, dims, shards[0].dim())
    if len(axes) > 1 and len(shards) != math.prod(mesh_shape):
        raise Error("aggregating along two axes needs a shard on every device")
    for length, dim in reversed(axes):
        groups = [list(shards[start : start + length]) for start in range(0, len(shards), length)]
        shards = [group[0] if dim is None else torch.cat(group, dim) for group in groups]
    return shards[0]
