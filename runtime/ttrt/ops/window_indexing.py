"""StableHLO's gather and scatter, as jax-tt-plugin 0.1.3 lowers them.

A table is [batch, rows, ...], and its rows enumerate axes of lengths `sizes`. Indices are
[batch or 1, axes, positions]. Each position starts a window, of `windows` places along each axis.
With `column`, the last axis is the one within a row.
"""

import math

import torch

from ttrt.errors import Error
from ttrt.ops.indexing import scatter_reduction
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.shards import Shard


def _entries(table: Shard, sizes: list[int], column: bool) -> Shard:
    """[batch, places, whatever one place holds]."""
    entries = (table.flatten(1) if column else table)[..., None].flatten(2)
    if entries.shape[1] != math.prod(sizes):
        raise Error(f"a table of shape {list(table.shape)} does not have axes of lengths {sizes}")
    return entries


def _places(
    entries: Shard, indices: Shard, sizes: list[int], windows: list[int], declared: int
) -> tuple[Shard, Shard]:
    """The entries in each window, moved within bounds, and whether their window already was.

    They are counted through all batches, and must hold the `declared` number of values.
    """
    batch, count, width = entries.shape
    fits = all(0 < window <= size for size, window in zip(sizes, windows, strict=True))
    if not fits or indices.shape[:-1] not in ((1, len(sizes)), (batch, len(sizes))):
        raise Error(f"indices of shape {list(indices.shape)} cannot start {windows} in {sizes}")
    shape = batch, indices.shape[-1], math.prod(windows)
    if not declared or math.prod(shape) * width != declared:
        raise Error(f"{shape[1]} windows of {windows} do not hold {declared} values")
    first, offsets, inside = torch.tensor(0), torch.tensor([0]), torch.tensor(True)
    for index, size, window in zip(indices.long().unbind(1), sizes, windows, strict=True):
        start = index.clamp(0, size - window)
        first, inside = first * size + start, inside & (start == index)
        offsets = (offsets[:, None] * size + torch.arange(window)).flatten()
    places = (torch.arange(batch)[:, None] * count + first)[..., None] + offsets
    return places.flatten(), inside[..., None].expand(shape).flatten()


@op("rows_gather", operands=Operands.STORED)
def rows_gather(
    input: Shard,
    indices: Shard,
    sizes: list[int],
    windows: list[int],
    column: bool,
    fill_out_of_bounds: bool,
    result: Result,
) -> Shard:
    """A window that is out of bounds moves back in, or with `fill_out_of_bounds` reads zeros."""
    entries = _entries(input, sizes, column)
    places, inside = _places(entries, indices, sizes, windows, result.type.volume)
    chosen = entries.flatten(0, 1).index_select(0, places)
    if fill_out_of_bounds:
        chosen[~inside] = 0
    return chosen.view(result.shape)


@op("rows_scatter")
def rows_scatter(
    input: Shard,
    indices: Shard,
    source: Shard,
    sizes: list[int],
    windows: list[int],
    column: bool,
    reduce: str,
) -> Shard:
    """A window that is out of bounds is dropped. Of those that overlap, the last one stays."""
    entries = _entries(input, sizes, column)
    places, inside = _places(entries, indices, sizes, windows, source.numel())
    updates = source.reshape(len(places), -1)[inside].to(input.dtype)
    targets = places[inside, None].expand_as(updates)
    return scatter_reduction(entries.flatten(0, 1), 0, targets, updates, reduce).view(input.shape)
