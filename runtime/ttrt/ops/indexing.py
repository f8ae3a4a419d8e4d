"""Ops that read or write at indices. Every index is checked."""

import torch

from ttrt.errors import UnsupportedError
from ttrt.ops.registry import Operands, op
from ttrt.tensor.indexing import checked_indices, look_up
from ttrt.tensor.shards import Shard

_SCATTER_REDUCTIONS = {"Sum": "sum", "Prod": "prod", "Min": "amin", "Max": "amax"}


@op("embedding", operands=Operands.STORED)
def embedding(input: Shard, weight: Shard) -> Shard:
    return look_up(input, weight)


@op("embedding_bw")
def embedding_backward(input: Shard, weight: Shard, in_grad: Shard) -> Shard:
    rows, width = weight.shape[-2:]
    chosen = checked_indices(input, rows, "rows of the table").flatten()
    return in_grad.new_zeros(rows, width).index_add_(0, chosen, in_grad.reshape(-1, width))


@op("gather", operands=Operands.STORED)
def gather(input: Shard, index: Shard, dim: int) -> Shard:
    return input.gather(dim, checked_indices(index, input.shape[dim], f"places of dimension {dim}"))


@op("scatter")
def scatter(input: Shard, index: Shard, source: Shard, dim: int, scatter_reduce_type: str) -> Shard:
    places = checked_indices(index, input.shape[dim], f"places of dimension {dim}")
    return scatter_reduction(input, dim, places, source.to(input.dtype), scatter_reduce_type)


def scatter_reduction(input: Shard, dim: int, places: Shard, source: Shard, kind: str) -> Shard:
    if kind == "Invalid":  # No reduction.
        return input.scatter(dim, places, source)
    if kind not in _SCATTER_REDUCTIONS:
        raise UnsupportedError(f"the reduction {kind} is not supported")
    return torch.scatter_reduce(input, dim, places, source, _SCATTER_REDUCTIONS[kind])
