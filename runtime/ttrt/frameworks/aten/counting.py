"""Operators that count or rank, in terms of comparisons, sums and sorts."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.table import rewrites


def runs(ends: Tensor, count: int) -> Tensor:
    """For each of `count` places, the run that it is in, given where each run ends."""
    places = torch.arange(count, device=ends.device)
    return (ends[..., None, :] <= places[:, None]).sum(-1)


@rewrites("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        raise UnsupportedError("the shape of its result depends on values; give it output_size")
    torch.ops.aten._assert_async.msg(repeats.sum() == output_size, "output_size is not the sum")
    return runs(repeats.cumsum(0), output_size)


@rewrites("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.numel() or not x.ndim:
        return torch.full((size, x.ndim), fill_value, device=x.device)
    places = runs((x != 0).flatten().cumsum(0), size)[:, None]
    found = [places // math.prod(x.shape[dim + 1 :]) % x.shape[dim] for dim in range(x.ndim)]
    return torch.where(places < x.numel(), torch.cat(found, 1), fill_value)


@rewrites("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(
    bounds: Tensor, x: Any, *, right: bool = False, side: str | None = None, **_: Any
) -> Tensor:
    """By counting, so the bounds need no `sorter`."""
    x = x[..., None] if isinstance(x, Tensor) else x
    bounds = bounds if bounds.ndim == 1 else bounds[..., None, :]
    return torch.sum(~(bounds > x if right or side == "right" else bounds >= x), -1)


@rewrites("bucketize.Tensor bucketize.Scalar")
def bucketize(x: Any, bounds: Tensor, **settings: Any) -> Tensor:
    return searchsorted(bounds, x, **settings)


def _limits(x: Tensor, given: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    """Of a histogram: those given, or else the values', and a margin more if they are equal."""
    low, high = (x.new_full((), each) for each in given or (0, 1))
    if not given and x.numel():
        low, high = x.amin(), x.amax()
    return low - (low == high) * margin, high + (low == high) * margin


@rewrites("histc")
def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.flatten().float()
    low, high = _limits(values, None if min == max else (min, max), margin=1)
    places = ((values - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    counted = places == torch.arange(bins, device=x.device)[:, None]
    return (counted & (values <= high)).sum(1)


@rewrites("_histogramdd_from_bin_tensors")
def histogram_of_bins(
    points: Tensor, edges: Sequence[Tensor], *, weight: Tensor | None = None, density: bool = False
) -> Tensor:
    points = points.reshape(-1, len(edges))
    counts = points.new_ones(len(points)) if weight is None else weight.flatten()
    volumes = points.new_ones(())
    for x, bounds in zip(points.unbind(1), edges, strict=True):
        x = x.reshape(-1, *[1] * counts.ndim)
        inside = (x >= bounds[:-1]) & torch.cat([x < bounds[1:-1], x <= bounds[-1:]], -1)
        counts, volumes = (
            torch.where(inside, counts[..., None], 0),
            volumes[..., None] * bounds.diff(),
        )
    return counts.sum(0) / (counts.sum() * volumes) if density else counts.sum(0)


@rewrites("_histogramdd_bin_edges")
def histogram_edges(
    points: Tensor, bins: Sequence[int], *, range: Sequence[float] | None = None, **_: Any
) -> list[Tensor]:
    found = []
    for at, (x, count) in enumerate(
        zip(points.reshape(-1, len(bins)).unbind(1), bins, strict=True)
    ):
        low, high = _limits(x, range[2 * at : 2 * at + 2] if range else None, margin=0.5)
        found.append(
            low.lerp(high, torch.linspace(0, 1, count + 1, dtype=x.dtype, device=x.device))
        )
    return found


@rewrites("_histogramdd_from_bin_cts")
def histogram_of_counts(points: Tensor, bins: Any, *, range: Any = None, **settings: Any) -> Tensor:
    return histogram_of_bins(points, histogram_edges(points, bins, range=range), **settings)


@rewrites("histogram.bins_tensor histogram.bin_ct")
def histogram(x: Tensor, bins: Any = 100, *, range: Any = None, **settings: Any) -> list[Tensor]:
    edges = histogram_edges(x, [bins], range=range)[0] if isinstance(bins, int) else bins.clone()
    return [histogram_of_bins(x, [edges], **settings), edges]


@rewrites("segment_reduce")
def segment_reduce(
    x: Tensor,
    reduce: str,
    *,
    lengths: Any = None,
    offsets: Any = None,
    axis: int = 0,
    initial: float | None = None,
    **_: Any,
) -> Tensor:
    bounds = F.pad(lengths.cumsum(-1), (1, 0)) if offsets is None else offsets
    segment = runs(bounds, x.shape[axis])  # The first and the last take what is in none.
    index = segment.reshape(*segment.shape, *[1] * (x.ndim - segment.ndim)).expand(x.shape)
    starts = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}
    shape = (*x.shape[:axis], bounds.shape[-1] + 1, *x.shape[axis + 1 :])
    start = x.new_full(shape, starts[reduce] if initial is None else initial)
    method = {"mean": "sum", "max": "amax", "min": "amin"}.get(reduce, reduce)
    found = start.scatter_reduce(axis, index, x, method)
    if reduce == "mean":
        counts = x.new_zeros(shape).scatter_add(axis, index, torch.ones_like(x))
        found = found / counts.clamp(min=initial is not None)
    return found.narrow(axis, 1, shape[axis] - 2)


def _ranked(x: Tensor, dim: int, rank: Any, keepdim: bool) -> tuple[Tensor, ...]:
    """The value and the place of the element that has this rank along `dim`."""
    found = (
        each.gather(dim, rank) if isinstance(rank, Tensor) else each.narrow(dim, rank, 1)
        for each in torch.atleast_1d(x).sort(dim=dim, stable=True)
    )
    return tuple(each if keepdim and x.ndim else each.squeeze(dim) for each in found)


@rewrites("kthvalue")
def kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _ranked(x, dim, k - 1, keepdim)


def _numbers(x: Tensor, dim: int) -> Tensor:
    return torch.sum(torch.atleast_1d(x == x), dim, keepdim=True)


@rewrites("nanmedian.dim")
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _ranked(x, dim, (_numbers(x, dim) - 1).clamp(min=0) // 2, keepdim)


@rewrites("median.dim")
def median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    size, numbers = torch.atleast_1d(x).shape[dim], _numbers(x, dim)
    first_nan = numbers.clamp(max=size - 1)
    return _ranked(x, dim, torch.where(numbers < size, first_nan, (size - 1) // 2), keepdim)


rewrites("median")(lambda x: median(x.flatten(), 0)[0])
rewrites("nanmedian")(lambda x: nanmedian(x.flatten(), 0)[0])


@rewrites("mode")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    ordered = torch.atleast_1d(x).sort(dim).values.movedim(dim, -1)
    counts = (ordered[..., None] == ordered[..., None, :]).tril().sum(-1)
    return _ranked(x, dim, counts.argmax(-1, keepdim=True).movedim(-1, dim), keepdim)
