"""Ops that read or write at indices. Every index is checked."""

import torch

from ttrt.errors import UnsupportedError
from ttrt.ir.program import Op
from ttrt.ops.registry import Operands, op
from ttrt.tensor.indexing import checked_indices, look_up
from ttrt.tensor.shards import Shard

_SCATTER_REDUCTIONS = {"Sum": "sum", "Prod": "prod", "Min": "amin", "Max": "amax"}


def _table_rows(op: Op) -> int:
    return int(op["weight"].shape[-2])


def _indexed_size(op: Op) -> int:
    return int(op["input"].shape[op["dim"]])


@op("embedding", operands=Operands.STORED, indexes={"input": _table_rows})
def embedding(input: Shard, weight: Shard) -> Shard:
    return look_up(input, weight)


@op("embedding_bw", indexes={"input": _table_rows})
def embedding_backward(input: Shard, weight: Shard, in_grad: Shard) -> Shard:
    rows, width = weight.shape[-2:]
    chosen = checked_indices(input, rows, "rows of the table").flatten()
    return in_grad.new_zeros(rows, width).index_add_(0, chosen, in_grad.reshape(-1, width))


@op("gather", operands=Operands.STORED, indexes={"index": _indexed_size})
def gather(input: Shard, index: Shard, dim: int) -> Shard:
    return input.gather(dim, checked_indices(index, input.shape[dim], f"places of dimension {dim}"))


@op("scatter", indexes={"index": _indexed_size})
def scatter(input: Shard, index: Shard, source: Shard, dim: int, scatter_reduce_type: str) -> Shard:
    places = checked_indices(index, input.shape[dim], f"places of dimension {dim}")
    return scatter_reduction(input, dim, places, source.to(input.dtype), scatter_reduce_type)


def scatter_reduction(input: Shard, dim: int, places: Shard, source: Shard, kind: str) -> Shard:
    if kind == "Invalid":  # No reduction.
        return input.scatter(dim, places, source)
    if kind not in _SCATTER_REDUCTIONS:
        raise UnsupportedError(f"the reduction {kind} is not supported")
    return torch.scatter_reduce(input, dim, places, source, _SCATTER_REDUCTIONS[kind])
