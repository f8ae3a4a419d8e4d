"""Sums. The matrix unit makes them as products with a constant, and the vector unit one by one."""

import math

import numpy as np
import torch
from torch.nn import functional

from ttrt.arithmetic.base import Dims
from ttrt.card.tensix import loops
from ttrt.card.tensix.core import Core, flushed, truncated
from ttrt.card.tensix.lanes import Array
from ttrt.ir.types import TILE, DType, ceil_div
from ttrt.tensor.shards import Shard

# How the vector unit adds up the 32 elements of a tile's row or column: each pair is `x += y`.
_ALONG_A_ROW = np.array(
    [(x + at, y + at) for at in range(0, 16, 2) for x, y in ((16, 17), (1, 16), (0, 1))]
    + [(at, at + gap) for gap in (8, 4, 2) for at in range(0, gap, 2)]
)
_DOWN_A_COLUMN = np.array(
    [(face + at, face + at + 4) for face in (0, 16) for at in reversed(range(12))]
    + [(at, at + 16) for at in range(4)]
    + [(2, 3), (1, 2), (0, 1)]
)
# From these sizes in tiles, ttnn shares one long sum between cores that would be idle.
_SPLIT_HEIGHT, _SPLIT_WIDTH = 20, 128


def row_sums(core: Core, values: Shard, scale: float = 1.0) -> Shard:
    """Along the last dimension, which is kept. `scale` is cut to bfloat16."""
    factor = truncated(torch.tensor(scale), 7)
    if not core.wide:
        return core.matmul(values[None], factor.expand(values.shape[-1], 1))[0]
    read = core.flush(truncated(values, 10 if core.phases > 2 else 6))
    sums = read.sum(-1, keepdim=True, dtype=torch.float32)
    return sums * truncated(factor, 9 if core.phases > 1 else 4)


def _column_sums(core: Core, values: Shard, scale: float) -> Shard:
    """The same for the dimension before the last. The values are the right operand here."""
    factor = truncated(torch.tensor(scale), 7)
    if not core.wide:
        return core.matmul(factor.expand(1, values.shape[-2]), values)
    read = core.flush(truncated(values, 9 if core.phases > 1 else 4))
    sums = read.sum(-2, keepdim=True, dtype=torch.float32)
    return sums * truncated(factor, 10 if core.phases > 2 else 6)


def _vector_sums(values: Shard, pairs: Array) -> Shard:
    """Along the last dimension, in float32: tile after tile, and then within the last."""
    missing, count = -values.shape[-1] % TILE, values.shape[:-1].numel()
    rows = (functional.pad(values, (0, missing)) if missing else values).float().contiguous()
    sums = torch.empty(*values.shape[:-1], 1)
    words = rows.view(torch.int32).numpy().reshape(count, rows.shape[-1])
    loops.sum_rows(words, pairs, sums.numpy().reshape(count))
    return sums


def _across(core: Core, values: Shard, scale: float, cores: int) -> Shard:
    if not (core.wide and values.dtype is torch.float32):
        return row_sums(core, values, scale)
    *outer, height, width = (1, *values.shape)
    tile_rows, tiles = max(math.prod(outer) * ceil_div(height, TILE), 1), width // TILE
    if scale == 1 and not width % TILE and tiles // tile_rows >= _SPLIT_WIDTH:
        divisors = (n for n in range(1, max(cores // tile_rows, 1) + 1) if not tiles % n)
        chunks = min(divisors, key=lambda n: tiles // n + n)
        partial = _vector_sums(torch.unflatten(values, -1, (chunks, -1)), _ALONG_A_ROW)
        return _vector_sums(partial.squeeze(-1), _DOWN_A_COLUMN)
    sums = _vector_sums(values, _ALONG_A_ROW)
    return sums if scale == 1 else flushed(sums * scale)


def _down(core: Core, values: Shard, scale: float, cores: int) -> Shard:
    *outer, height, width = values.shape
    tiles, busy = ceil_div(height, TILE), math.prod(outer) * ceil_div(width, TILE)
    if tiles >= _SPLIT_HEIGHT and (slices := min(cores // max(busy, 1), tiles)) > 1:
        padded = functional.pad(values, (0, 0, 0, ceil_div(tiles, slices) * slices * TILE - height))
        values = _down(core, torch.unflatten(padded, -2, (slices, -1)), 1.0, 1).squeeze(-2)
    if core.wide and values.dtype is torch.float32:
        return flushed(_vector_sums(values.mT, _DOWN_A_COLUMN).mT * scale)
    return _column_sums(core, values, scale)


def reduce(core: Core, values: Shard, dims: Dims, keep: bool, mean: bool, cores: int) -> Shard:
    """One dimension at a time. float32 `values` go to the vector unit if Dst is wide."""
    if not values.dim():
        return values
    order = sorted({dim % values.dim() - values.dim() for dim in dims or range(values.dim())})
    scale = 1 / max(math.prod(values.shape[dim] for dim in order), 1) if mean else 1.0
    narrow, everything = values.dtype is torch.bfloat16, len(order) == values.dim()
    for dim in reversed(order):
        factor = scale if dim == order[0] else 1.0
        if dim == -1:
            values = _across(core, values, factor, cores)
        else:
            values = _down(core, values.transpose(dim, -2), factor, cores).transpose(dim, -2)
        if narrow and (mean if dim == -1 else everything):  # Otherwise they stay in float32.
            values = core.pack(values, DType.BFLOAT16)
    return values if keep else values.squeeze(order)
