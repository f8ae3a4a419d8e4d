"""Convolutions, pools and resizing: each result is made from a window of the operand."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from jax import lax

from ttrt.frameworks.aten.movement import flip, padded, picked, spread, unsplit
from ttrt.frameworks.aten.networks import Sizes, per_channel
from ttrt.frameworks.aten.pointwise import truncated_divide
from ttrt.frameworks.aten.table import Array, Lowering, Out, is_integer, lowers, widened

Table = Any
"""For each result along a dimension, a row with the places in its window. Some may lie outside."""


def each(values: Sizes | int, rank: int) -> list[int]:
    """One number stands for all spatial dimensions."""
    return list(map(int, np.broadcast_to(values, rank)))


@lowers("convolution")
def convolution(out: Out, x: Array, weight: Array, bias: Array, *settings: Any) -> Array:
    *steps, transposed, output_padding, groups = settings
    rank = x.ndim - 2
    stride, padding, dilation = (each(values, rank) for values in steps)
    edges, gaps = [(amount, amount) for amount in padding], [1] * rank
    if transposed:
        reaches = [d * (size - 1) for d, size in zip(dilation, weight.shape[2:], strict=True)]
        sides = zip(reaches, padding, each(output_padding, rank), strict=True)
        edges = [(reach - amount, reach - amount + more) for reach, amount, more in sides]
        grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        weight = flip(out, grouped.reshape(-1, *grouped.shape[2:]), range(2, x.ndim))
        stride, gaps = gaps, stride
    result = _convolved(x, weight, stride, edges, gaps, dilation, groups)
    return result if bias is None else result + bias.reshape(per_channel(x))


def _convolved(
    x: Array,
    weight: Array,
    stride: Sizes,
    edges: Sequence[tuple[int, int]],
    gaps: Sizes,
    dilation: Sizes,
    groups: int,
) -> Array:
    """With `gaps` between the operand's elements. What the compiler lacks is done beforehand."""
    rank = x.ndim - 2
    if rank == 3 or min(map(min, edges)) < 0 or is_integer(x.dtype):
        for dim in range(rank):
            x = padded(spread(x, dim + 2, gaps[dim]), dim + 2, *edges[dim])
        edges, gaps = [(0, 0)] * rank, [1] * rank
    if is_integer(x.dtype):  # A card convolves only floats.
        sides = zip(x.shape[2:], weight.shape[2:], stride, dilation, strict=True)
        counts = [(size - d * (k - 1) - 1) // s + 1 for size, k, s, d in sides]
        held = patches(x, sliding(counts, weight.shape[2:], stride, [0], dilation), groups)
        kernels = weight.reshape(groups, -1, weight.shape[1], 1, held.shape[-1])
        return (held[:, :, None] * kernels).sum((3, 5)).reshape(len(x), -1, *counts)
    if rank == 3:
        for dim in range(rank):
            weight = spread(weight, dim + 2, dilation[dim])
        dilation = [1] * rank
    spatial = range(2, x.ndim)
    x, weight = unsplit(x, spatial), unsplit(weight, spatial)
    result = lax.conv_general_dilated(
        x, weight, stride, edges, gaps, dilation, feature_group_count=groups
    )
    return unsplit(result, spatial)


def _windows(x: Array, dim: int, table: Table, outside: Any) -> Array:
    """`dim` becomes the windows, and a new last dimension has what is in each."""
    before = max(-int(table.min()), 0)
    x = padded(x, dim, before, int(table.max()) + 1 - x.shape[dim], outside)
    if np.array_equal(table.ravel() + before, np.arange(table.size)):
        return jnp.moveaxis(
            x.reshape(*x.shape[:dim], *table.shape, *x.shape[dim + 1 :]), dim + 1, -1
        )
    return jnp.stack([picked(x, dim, places + before) for places in table.T], -1)


def patches(x: Array, tables: Sequence[Table], groups: int) -> Array:
    """What a convolution reads, as [batch, group, channel, result, place in the kernel]."""
    for dim, table in enumerate(tables, 2):
        x = _windows(x, dim, table, 0)
    return x.reshape(len(x), groups, x.shape[1] // groups, math.prod(map(len, tables)), -1)


def sliding(counts: Sizes, kernel: Sizes, stride: Sizes, *settings: Sizes) -> list[Table]:
    """`settings` are the padding and the dilation."""
    steps = (each(values, len(counts)) for values in (kernel, stride or kernel, *settings))
    return [
        np.add.outer(np.arange(count) * s - p, np.arange(k) * d)
        for count, k, s, p, d in zip(counts, *steps, strict=True)
    ]


def _adaptive(out: Out, x: Array, rank: int) -> list[Table]:
    tables = []
    for size, count in zip(x.shape[-rank:], out.shape[-rank:], strict=True):
        starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
        places = np.add.outer(starts, np.arange(max(ends - starts)))
        tables.append(np.where(places < ends[:, None], places, size))
    return tables


def _sums(x: Array, tables: Sequence[Table]) -> Array:
    x = x if is_integer(x.dtype) else widened(x)
    for dim, table in enumerate(tables, x.ndim - len(tables)):
        x = _windows(x, dim, table, 0).sum(-1)
    return x


def _means(x: Array, tables: Sequence[Table], margins: Sizes, divisor: int | None = None) -> Array:
    """Places within `margins` of the operand count as zeros."""
    counts = np.ones((), np.int32)
    for table, size, margin in zip(tables, x.shape[-len(tables) :], margins, strict=True):
        counts = np.multiply.outer(counts, ((table >= -margin) & (table < size + margin)).sum(1))
    sums = _sums(x, tables)
    counts = np.asarray(divisor or (counts if np.ptp(counts) else counts.flat[0]), sums.dtype)
    return truncated_divide(sums, counts) if is_integer(x.dtype) else sums / counts


def _maxima(x: Array, tables: Sequence[Table]) -> list[Callable[[], Array]]:
    """The greatest in each window, and its first place among the pooled dimensions."""
    dims = list(enumerate(tables, x.ndim - len(tables)))[::-1]
    lowest = jnp.iinfo(x.dtype).min if is_integer(x.dtype) else -np.inf

    def values() -> Array:
        found = x
        for dim, table in dims:
            found = _windows(found, dim, table, lowest).max(-1)
        return found

    def places() -> Array:
        pooled = x.shape[-len(tables) :]
        found, count = x, math.prod(pooled)
        where = jnp.broadcast_to(jnp.arange(count).reshape(pooled), x.shape)
        for dim, table in dims:
            held, at = _windows(found, dim, table, lowest), _windows(where, dim, table, count)
            found = held.max(-1)
            where = jnp.where((held == found[..., None]) | (held != held), at, count).min(-1)
        return where

    return [values, places]


def _max_pool(rank: int) -> Lowering:
    def pool(
        out: Out,
        x: Array,
        kernel_size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        dilation: Sizes = (1,),
        ceil_mode: bool = False,
    ) -> list[Any]:
        tables = sliding(out.shape[-rank:], kernel_size, stride, padding, dilation)
        values, places = _maxima(x, tables)
        if rank == 3 or is_integer(x.dtype):
            return [values, places]
        # The compiler has an op for this one. It would pad uneven sides with zeros.
        planes, margins = x.reshape(-1, *x.shape[-3:]), each(padding, 2)
        for at, table in enumerate(tables):
            if (after := int(table.max()) + 1 - x.shape[at - 2]) > margins[at]:
                planes, margins[at] = padded(planes, at + 2, margins[at], after, -np.inf), 0
        pooled = lax.reduce_window(
            planes,
            -np.inf,
            lax.max,
            [1, 1, *each(kernel_size, 2)],
            [1, 1, *each(stride or kernel_size, 2)],
            [(margin, margin) for margin in (0, 0, *margins)],
            window_dilation=[1, 1, *each(dilation, 2)],
        )
        return [pooled, places]

    return pool


def _average_pool(rank: int) -> Lowering:
    def pool(
        out: Out,
        x: Array,
        kernel_size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Array:
        tables = sliding(out.shape[-rank:], kernel_size, stride, padding, [1])
        return _means(x, tables, each(padding if count_include_pad else 0, rank), divisor_override)

    return pool


def _adaptive_average_pool(out: Out, x: Array, sizes: Sizes) -> Array:
    return _means(x, _adaptive(out, x, len(sizes)), [0] * len(sizes))


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(_max_pool(_rank))
    lowers(f"avg_pool{_rank}d")(_average_pool(_rank))
    lowers(f"_adaptive_avg_pool{_rank}d")(_adaptive_average_pool)


@lowers("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(out: Out, x: Array, sizes: Sizes) -> list[Any]:
    return _maxima(x, _adaptive(out, x, len(sizes)))


def _antialiased(resize: Callable[..., torch.Tensor]) -> Lowering:
    """One dimension at a time, with the weights that torch's own kernel gives to an identity."""

    def resized(_: Out, x: Array, sizes: Sizes, align_corners: bool, *scales: float) -> Array:
        x = widened(x)
        for dim, count, scale in zip((2, 3), sizes, (*scales, None, None), strict=False):
            size = x.shape[dim]
            identity = torch.eye(size, dtype=torch.float32, device="cpu")[None, :, None]
            weights = resize(identity, [1, count], align_corners, None, scale)[0, :, 0].T.numpy()
            first, last = (weights != 0).argmax(1), size - (weights != 0)[:, ::-1].argmax(1)
            table = np.add.outer(first, np.arange(max(last - first)))
            table = np.where(table < last[:, None], table, size)
            weights = np.take_along_axis(np.pad(weights, [(0, 0), (0, 1)]), table, 1)
            x = (_windows(x, dim, table, 0) * (weights[:, None] if dim == 2 else weights)).sum(-1)
        return x

    return resized


for _name in ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
    lowers(_name)(_antialiased(getattr(torch.ops.aten, _name)))
