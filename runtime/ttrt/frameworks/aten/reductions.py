"""Operators that reduce, scan or order a dimension."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ttrt.frameworks.aten.table import LOWERINGS, Array, Lowering, Out, cast, lowers, widened

Dims = Sequence[int] | int | None


def _axes(x: Array, dim: Dims) -> Any:
    """To torch, an empty list of dimensions means all, and a scalar has a dimension 0."""
    return None if dim in (None, []) or not x.ndim else dim


def _reduction(function: Callable[..., Any]) -> Lowering:
    def reduce(out: Out, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
        return function(cast(x, out.dtype), _axes(x, dim)).reshape(out.shape)

    return reduce


def _extreme(value: Callable[..., Any], position: Callable[..., Any]) -> Lowering:
    def extreme(out: Out, x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is None:
            return value(x)
        return [each(x, dim, keepdims=keepdim) for each in (value, position)]

    return extreme


def _position(function: Callable[..., Any]) -> Lowering:
    return lambda _, x, dim=None, keepdim=False: function(x, dim, keepdims=keepdim)


LOWERINGS.update(
    {
        name: _reduction(getattr(jnp, name))
        for name in ("all", "amax", "amin", "any", "mean", "prod", "sum")
    },
    argmax=_position(jnp.argmax),
    argmin=_position(jnp.argmin),
    max=_extreme(jnp.max, jnp.argmax),
    min=_extreme(jnp.min, jnp.argmin),
    cumsum=lambda out, x, dim: jnp.cumsum(cast(x, out.dtype), dim),
    cumprod=lambda out, x, dim: jnp.cumprod(cast(x, out.dtype), dim),
)


@lowers("var")
def var(
    out: Out, x: Array, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> Array:
    ddof = 1 if correction is None else correction
    return jnp.var(widened(x), _axes(x, dim), correction=ddof).reshape(out.shape)


@lowers("cummax")
def cummax(_: Out, x: Array, dim: int) -> list[Array]:
    return _running(lax.cummax, x, dim % x.ndim)


@lowers("cummin")
def cummin(_: Out, x: Array, dim: int) -> list[Array]:
    return _running(lax.cummin, x, dim % x.ndim)


def _running(scan: Callable[..., Any], x: Array, dim: int) -> list[Array]:
    values, positions = scan(x, dim), lax.broadcasted_iota(jnp.int32, x.shape, dim)
    return [values, lax.cummax(jnp.where(x == values, positions, 0), dim)]


@lowers("sort")
def sort(
    _: Out, x: Array, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Array]:
    order = jnp.argsort(x, dim, descending=descending)
    return [jnp.sort(x, dim, descending=descending), order]


@lowers("topk")
def topk(
    out: Out, x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Array]:
    if not largest:
        return [lax.slice_in_dim(each, 0, k, axis=dim % x.ndim) for each in sort(out, x, dim)]
    return [jnp.moveaxis(each, -1, dim) for each in lax.top_k(jnp.moveaxis(x, dim, -1), k)]
