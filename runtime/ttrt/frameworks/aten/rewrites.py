"""Operators that torch cannot take apart itself, in terms of those that it can."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.table import rewrites


@rewrites("scalar_tensor")
def scalar_tensor(value: float, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return torch.full((), value, dtype=dtype or torch.float32)


@rewrites("full_like fill.Scalar")
def full_like(x: Tensor, value: float, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return torch.full(x.shape, value, dtype=dtype or x.dtype, device=x.device)


@rewrites("empty.memory_format empty_strided empty_permuted")
def empty(
    size: Sequence[int], *_: Any, dtype: torch.dtype | None = None, **settings: Any
) -> Tensor:
    return torch.full(size, 0, dtype=dtype or torch.float32, device=settings.get("device"))


rewrites("max")(lambda x: x.amax())
rewrites("min")(lambda x: x.amin())
rewrites("angle")(lambda x: torch.where(x != x, x, (x < 0) * math.pi))
rewrites("_conj _conj_physical")(torch.clone)


@rewrites("scatter.value scatter.value_reduce")
def scatter_value(x: Tensor, dim: int, index: Tensor, value: float, **settings: Any) -> Tensor:
    return torch.scatter(x, dim, index, x.new_full(index.shape, value), **settings)


def _along(index: Tensor, dim: int, source: Tensor) -> Tensor:
    """A list of places along one dimension, as an index for each element of `source`."""
    sizes = [-1 if axis == dim % source.ndim else 1 for axis in range(source.ndim)]
    return index.long().reshape(sizes).expand(source.shape)


@rewrites("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    index = _along(index, dim, source)
    return x.scatter_reduce(dim, index, source, reduce, include_self=include_self)


rewrites("take")(lambda x, index: x.flatten()[index.flatten()].view(index.shape))


@rewrites("diagonal_scatter")
def diagonal_scatter(
    x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    moved = x.movedim((dim1, dim2), (-2, -1))
    width = moved.shape[-1]
    first = offset if offset >= 0 else -offset * width
    end = first + source.shape[-1] * (width + 1)
    flat = moved.flatten(-2).slice_scatter(source, -1, first, end, width + 1)
    return flat.view(moved.shape).movedim((-2, -1), (dim1, dim2))


@rewrites("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put([index.flatten()], source.flatten(), accumulate).view(x.shape)


@rewrites("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    taken = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    found = source.flatten().index_select(0, taken) if source.numel() else x
    return torch.where(mask, found.view(x.shape), x)


def _ranks(ends: Tensor, count: int) -> Tensor:
    """For each of `count` places, the run that it is in, given where each run ends."""
    places = torch.arange(count, device=ends.device)
    return (ends[..., None, :] <= places[:, None]).sum(-1)


@rewrites("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    if output_size is None:
        raise UnsupportedError("the shape of its result depends on values; give it output_size")
    torch.ops.aten._assert_async.msg(repeats.sum() == output_size, "output_size is not the sum")
    return _ranks(repeats.cumsum(0), output_size)


@rewrites("nonzero_static")
def nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.numel() or not x.ndim:
        return torch.full((size, x.ndim), fill_value, device=x.device)
    places = _ranks((x != 0).flatten().cumsum(0), size)[:, None]
    found = [places // math.prod(x.shape[dim + 1 :]) % x.shape[dim] for dim in range(x.ndim)]
    return torch.where(places < x.numel(), torch.cat(found, 1), fill_value)


@rewrites("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(
    bounds: Tensor, x: Any, *, right: bool = False, side: str | None = None, **_: Any
) -> Tensor:
    """By counting, so the bounds need no `sorter`."""
    x = x[..., None] if isinstance(x, Tensor) else x
    bounds = bounds if bounds.ndim == 1 else bounds[..., None, :]
    return (~(bounds > x if right or side == "right" else bounds >= x)).sum(-1)


@rewrites("bucketize.Tensor bucketize.Scalar")
def bucketize(x: Any, bounds: Tensor, **settings: Any) -> Tensor:
    return searchsorted(bounds, x, **settings)


@rewrites("histc")
def histc(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.flatten().float()
    low, high = values.new_full((), min), values.new_full((), max)
    if min == max and x.numel():
        low, high = values.amin(), values.amax()
    low, high = low - (low == high).float(), high + (low == high).float()
    places = ((values - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    counted = places == torch.arange(bins, device=x.device)[:, None]
    return (counted & (values <= high)).sum(1)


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
    return torch.atleast_1d(x == x).sum(dim, keepdim=True)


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


@rewrites("addbmm")
def addbmm(x: Tensor, left: Tensor, right: Tensor, **factors: float) -> Tensor:
    return torch.addmm(x, left.transpose(0, 1).flatten(1), right.flatten(0, 1), **factors)


@rewrites("_trilinear")
def trilinear(*arguments: Any) -> Tensor:
    operands, spread, summed = list(arguments[:3]), arguments[3:6], arguments[6]
    for at, dims in enumerate(spread):
        for dim in sorted(dims):
            operands[at] = operands[at].unsqueeze(dim)
    first, second, third = (each.float() for each in operands)
    return (first * second * third).sum(summed)  # type: ignore[no-any-return]


@rewrites("_cdist_forward")
def cdist(x: Tensor, y: Tensor, p: float, compute_mode: int | None = None) -> Tensor:
    differences = x[..., None, :] - y[..., None, :, :]
    return torch.linalg.vector_norm(differences, p, -1) if x.shape[-1] else differences.sum(-1)


@rewrites("_pdist_forward")
def pdist(x: Tensor, p: float = 2) -> Tensor:
    distances = cdist(x, x, p)
    return torch.cat([x.new_zeros(0), *(distances[at, at + 1 :] for at in range(len(x)))])


@rewrites("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor | None, ...]:
    rows, bags = F.embedding(indices, table).float(), len(offsets) - include_last_offset
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    # One more bag takes what belongs in none.
    bag = torch.where(indices == padding_idx, bags, _ranks(offsets[1:], len(indices)))
    found = rows.new_zeros(bags + 1, table.shape[1]).scatter_reduce(
        0, _along(bag, 0, rows), rows, ("sum", "mean", "amax")[mode], include_self=False
    )
    return found[:bags], None, None, None


@rewrites("grid_sampler_3d")
def grid_sampler_3d(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    """Each plane is sampled by itself. Sampling an identity then gives each plane's weight."""
    (batch, channels, depth), points = x.shape[:3], grid.float().flatten(1, 3)[:, None]
    planes = torch.grid_sampler_2d(x.float().flatten(1, 2), points[..., :2], mode, padding, corners)
    identity = torch.eye(depth, device=x.device)[:, None].expand(batch, -1, -1, -1)
    weights = torch.grid_sampler_2d(
        identity, F.pad(points[..., 2:], (0, 1)), mode, padding, corners
    )
    planes, weights = planes.unflatten(1, (channels, depth)), weights[:, None]
    found = torch.where(weights == 0, 0, planes * weights).sum(2)
    return found.reshape(batch, channels, *grid.shape[1:4])


@rewrites("_grouped_mm transformers::grouped_mm_fallback")
def grouped_mm(
    x: Tensor, y: Tensor, offs: Tensor | None = None, bias: None = None, out_dtype: object = None
) -> Tensor:
    """Every group takes all the rows, and keeps its own: the shapes may not depend on routing."""
    if bias is not None:
        raise UnsupportedError("a bias is not supported; add it to the result")
    if offs is None:
        return x @ y
    size = y.shape[-1] if x.ndim == 3 else x.shape[y.ndim == 2]
    own = _ranks(offs, size) == torch.arange(len(offs), device=x.device)[:, None]
    if x.ndim == y.ndim:
        return torch.where(own[:, None], x, 0) @ torch.where(own[..., None], y, 0)
    return torch.where(own[..., None] if x.ndim == 2 else own[:, None], x @ y, 0).sum(0)
