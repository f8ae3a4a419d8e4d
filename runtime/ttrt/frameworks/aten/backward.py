"""The backward operators that torch has no decomposition of."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import lax
from torch import Tensor

from ttrt.frameworks.aten import torch_private, windows
from ttrt.frameworks.aten.rewrites import grouped_mm
from ttrt.frameworks.aten.table import (
    LOWERINGS,
    REWRITES,
    Array,
    Lowering,
    Out,
    lowers,
    rewrites,
    widened,
)

aten = torch.ops.aten


@lowers("convolution_backward")
def convolution_backward(
    out: Out, gradient: Array, x: Array, weight: Array, bias_sizes: object, *settings: Any
) -> list[Any]:
    *steps, transposed, _, groups, _ = settings
    stride, padding, dilation = (windows.each(values, x.ndim - 2) for values in steps)

    def of_operand() -> Array:
        """The convolution that goes the other way."""
        sides = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
        unseen = [(size + 2 * p - d * (k - 1) - 1) % s for size, k, s, p, d in sides]
        found = windows.convolution(
            out, gradient, weight, None, *steps, not transposed, unseen, groups
        )
        return lax.slice(found, [0] * x.ndim, x.shape)

    def of_weight() -> Array:
        """For each place in the kernel, a product of the operand's slice and the gradient."""
        wide, narrow = (gradient, x) if transposed else (x, gradient)
        tables = windows.sliding(narrow.shape[2:], weight.shape[2:], stride, padding, dilation)
        narrow = narrow.reshape(len(x), groups, -1, narrow[0, 0].size)
        return jnp.einsum("bgop,bgipk->goik", narrow, windows.patches(wide, tables, groups))

    return [of_operand, of_weight, lambda: gradient.sum([0, *range(2, x.ndim)])]


def _max_pool_backward(rank: int) -> Callable[..., Tensor]:
    def backward(gradient: Tensor, x: Tensor, *settings: Any) -> Tensor:
        places, terms = settings[-1].flatten(-rank), gradient.flatten(-rank)
        return torch.zeros_like(x).flatten(-rank).scatter_add(-1, places, terms).view(x.shape)

    return backward


def _average_pool_backward(name: str) -> Lowering:
    def backward(_: Out, gradient: Array, x: Array, *settings: Any) -> Array:
        pooled = Out(gradient.shape, gradient.dtype)
        settings = settings or (gradient.shape[-int(name[-2]) :],)
        forward = LOWERINGS[f"aten::{name}"]
        return jax.vjp(lambda x: forward(pooled, x, *settings), widened(x))[1](widened(gradient))[0]

    return backward


for _rank in (2, 3):
    _names = f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward"
    rewrites(_names)(_max_pool_backward(_rank))
    for _name in (f"avg_pool{_rank}d", f"_adaptive_avg_pool{_rank}d"):
        lowers(f"{_name}_backward")(_average_pool_backward(_name))


def _gradients(name: str, gradient: Tensor, operands: Sequence[Tensor], *settings: Any) -> Any:
    """By autograd, through the decomposition of the forward operator."""
    parts = REWRITES.get(f"aten::{name}") or torch_private.decomposition(
        getattr(aten, name).default
    )
    assert parts
    return torch.func.vjp(lambda *each: parts(*each, *settings), *operands)[1](gradient)


def _resize_backward(name: str) -> Callable[..., Any]:
    return lambda gradient, size, before, *settings: _gradients(
        name, gradient, [gradient.new_zeros(before)], size, *settings
    )[0]


def _pad_backward(name: str) -> Callable[..., Any]:
    return lambda gradient, x, amounts: _gradients(name, gradient, [x], amounts)[0]


def _sampler_backward(name: str) -> Callable[..., Any]:
    return lambda gradient, x, grid, *settings: _gradients(name, gradient, [x, grid], *settings[:3])


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    for _kind in ("upsample_nearest", "_upsample_nearest_exact", f"upsample_{_linear}"):
        rewrites(f"{_kind}{_rank}d_backward")(_resize_backward(f"{_kind}{_rank}d"))
    rewrites(f"replication_pad{_rank}d_backward")(_pad_backward(f"replication_pad{_rank}d"))
rewrites("upsample_bicubic2d_backward")(_resize_backward("upsample_bicubic2d"))
rewrites("grid_sampler_2d_backward")(_sampler_backward("grid_sampler_2d"))
rewrites("hardshrink_backward softshrink_backward")(
    lambda gradient, x, limit: torch.where(x.abs() <= limit, 0, gradient)
)


@rewrites("_weight_norm_interface_backward")
def weight_norm_backward(
    gradient: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    of_length = (gradient * direction).sum_to_size(norms.shape) / norms
    return length / norms * (gradient - direction * of_length / norms), of_length


@rewrites("transformers::grouped_mm_fallback_backward")
def grouped_mm_backward(x: Tensor, weight: Tensor, offs: Tensor, gradient: Tensor) -> list[Tensor]:
    return [grouped_mm(gradient, weight.mT, offs), grouped_mm(x.mT, gradient, offs)]
