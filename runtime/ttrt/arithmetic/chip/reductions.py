"""Sums. The matrix unit makes them as products with a constant, and the vector unit one by one."""

import math

import numpy as np
import torch
from torch.nn import functional

from ttrt.arithmetic.base import Dims
from ttrt.arithmetic.chip.core import Core, flushed, truncated
from ttrt.ir.types import TILE, DType
from ttrt.tensor.shards import Shard


def row_sums(core: Core, values: Shard, scale: float = 1) -> Shard:
    """Along the last dimension, which is kept. `scale` is cut to bfloat16."""
    factor = truncated(torch.tensor(float(scale)), 7)
    if not core.wide:
        return core.matmul(values[None], factor.expand(values.shape[-1], 1))[0]
    read = flushed(truncated(values.float(), 10 if core.phases > 2 else 6))
    return read.sum(-1, keepdim=True) * truncated(factor, 9 if core.phases > 1 else 4)


def _column_sums(core: Core, values: Shard, scale: float) -> Shard:
    """The same for the dimension before the last. The values are now the right operand."""
    factor = truncated(torch.tensor(float(scale)), 7)
    if not core.wide:
        return core.matmul(factor.expand(1, values.shape[-2]), values)
    read = flushed(truncated(values.float(), 9 if core.phases > 1 else 4))
    return read.sum(-2, keepdim=True) * truncated(factor, 10 if core.phases > 2 else 6)


def _vector_sums(values: Shard, dim: int) -> Shard:
    """In float32: tile after tile, and then within the last."""
    rows = values.movedim(dim, -1)
    tiles = torch.unflatten(functional.pad(rows, (0, -rows.shape[-1] % TILE)), -1, (-1, TILE))
    with np.errstate(all="ignore"):  # Unlike torch, numpy adds them in order.
        lanes = torch.from_numpy(tiles.contiguous().numpy().sum(-2))
    return flushed(lanes.sum(-1, keepdim=True)).movedim(-1, dim)


def reduce(core: Core, values: Shard, dims: Dims, keep: bool, dtype: DType, mean: bool) -> Shard:
    """One dimension at a time, with the sums so far stored as `dtype`."""
    order = sorted({dim % values.dim() - values.dim() for dim in dims or range(values.dim())})
    scale = 1 / max(math.prod(values.shape[dim] for dim in order), 1) if mean else 1
    for dim in reversed(order):
        factor = scale if dim == order[0] else 1
        if core.wide and dtype is DType.FLOAT32:
            values = _vector_sums(values, dim) * factor
        elif dim == -1:
            values = core.pack(row_sums(core, values, factor), dtype)
        else:
            sums = _column_sums(core, values.transpose(dim, -2), factor)
            values = core.pack(sums, dtype).transpose(dim, -2)
    return values if keep else values.squeeze(order)
