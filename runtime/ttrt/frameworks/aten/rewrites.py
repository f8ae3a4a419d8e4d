"""Operators that torch cannot take apart itself, in terms of those that it can."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.counting import runs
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


@rewrites("frexp.Tensor frexp")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """By halving the range of the exponent, with products that are exact."""
    rest, exponent = x.float(), torch.zeros_like(x, dtype=torch.int32)
    for step in (64, 64, 32, 16, 8, 4, 2, 1):
        large, small = rest.abs() >= 2.0 ** (step - 1), rest.abs() < 2.0**-step
        rest = torch.where(large, rest * 2.0**-step, torch.where(small, rest * 2.0**step, rest))
        exponent = exponent + step * (large.int() - small.int())
    return rest, torch.where((x == 0) | ~x.isfinite(), 0, exponent)


@rewrites("resize")
def resize(x: Tensor, size: Sequence[int], **_: Any) -> Tensor:
    if math.prod(size) > x.numel() or not x.is_contiguous():
        raise UnsupportedError("only a contiguous tensor can be resized, and not to a larger size")
    return x.flatten()[: math.prod(size)].view(size)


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


@rewrites("addbmm")
def addbmm(x: Tensor, left: Tensor, right: Tensor, **factors: Any) -> Tensor:
    return x.addmm(left.transpose(0, 1).flatten(1), right.flatten(0, 1), **factors)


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


@rewrites("embedding_renorm")
def embedding_renorm(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    rows = table[indices.flatten()].renorm(norm_type, 0, max_norm)
    return table.index_put([indices.flatten()], rows)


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
    bag = torch.where(indices == padding_idx, bags, runs(offsets[1:], len(indices)))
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
    own = runs(offs, size) == torch.arange(len(offs), device=x.device)[:, None]
    if x.ndim == y.ndim:
        return torch.where(own[:, None], x, 0) @ torch.where(own[..., None], y, 0)
    return torch.where(own[..., None] if x.ndim == 2 else own[:, None], x @ y, 0).sum(0)
