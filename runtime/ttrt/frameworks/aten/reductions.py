"""Operators that reduce, scan or order a dimension."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttrt.frameworks.aten.movement import unsplit
from ttrt.frameworks.aten.table import (
    Array,
    Lowering,
    Out,
    cast,
    is_integer,
    lifted,
    lowers,
    widened,
    working,
)

Dims = Sequence[int] | int | None
Function = Callable[..., Array]


def _axes(x: Array, dim: Dims) -> Any:
    """To torch, an empty list of dimensions means all, and a scalar has a dimension 0."""
    return None if dim in (None, [], ()) or not x.ndim else dim


def _reduction(function: Function) -> Lowering:
    def reduce(out: Out, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
        if not x.size:
            return jnp.full(out.shape, function(np.zeros(0, np.float32)))
        return function(cast(x, out.dtype), _axes(x, dim))

    return reduce


lowers("sum.dim_IntList")(_reduction(jnp.sum))
lowers("mean mean.dim")(_reduction(jnp.mean))
lowers("prod prod.dim_int")(_reduction(jnp.prod))
lowers("amax")(_reduction(jnp.max))
lowers("amin")(_reduction(jnp.min))


@lowers("any any.dim any.dims")
def any_(out: Out, x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    x = cast(x, bool)
    return x if dim in ([], ()) else _reduction(jnp.any)(out._replace(dtype=bool), x, dim)


@lowers("var.correction")
def var(
    out: Out, x: Array, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> Array:
    x, axes = widened(x), _axes(x, dim)
    freedom = x.size // math.prod(out.shape) - (1 if correction is None else correction)
    squares = jnp.square(x - jnp.mean(x, axes, keepdims=True))
    return jnp.sum(squares, axes) / np.float32(max(freedom, 0))


def place_of(find: Function, x: Array, axis: int) -> Array:
    """By `jnp.argmax` or `jnp.argmin`, which the compiler refuses along a single element."""
    if x.shape[axis] <= 1:
        return jnp.zeros(np.delete(x.shape, axis), jnp.int32)
    return find(x.astype(jnp.int32) if x.dtype == bool else x, axis)


def _position(find: Function) -> Lowering:
    def position(_: Out, x: Array, dim: int | None = None, keepdim: bool = False) -> Array:
        return place_of(find, *lifted(x.ravel() if dim is None else x, dim or 0))

    return position


def _extreme(value: Function, find: Function) -> Lowering:
    def extreme(out: Out, x: Array, dim: int, keepdim: bool = False) -> list[Any]:
        return [lambda: value(*lifted(x, dim)), lambda: _position(find)(out, x, dim)]

    return extreme


lowers("argmax")(_position(jnp.argmax))
lowers("argmin")(_position(jnp.argmin))
lowers("max.dim")(_extreme(jnp.max, jnp.argmax))
lowers("min.dim")(_extreme(jnp.min, jnp.argmin))


def _scan(function: Function, x: Array, dim: int) -> Array:
    """By doubling, which takes any function. The compiler's own sum of integers rounds."""
    x, dim = lifted(x, dim)
    size, reach = x.shape[dim], 1
    while reach < size:
        done, earlier, later = (
            lax.slice_in_dim(x, start, end, axis=dim)
            for start, end in ((0, reach), (0, size - reach), (reach, size))
        )
        x, reach = jnp.concatenate([done, function(earlier, later)], dim), 2 * reach
    return x


@lowers("cumsum")
def cumsum(out: Out, x: Array, dim: int) -> Array:
    if is_integer(out.dtype) and x.dtype != bool:
        return _scan(jnp.add, working(cast(x, out.dtype)), dim)
    x, dim = lifted(cast(x, out.dtype), dim)
    return unsplit(jnp.cumsum(unsplit(x, [dim]), dim), [dim])


@lowers("cumprod")
def cumprod(out: Out, x: Array, dim: int) -> Array:
    x = cast(x, out.dtype)
    return _scan(jnp.multiply, working(x) if is_integer(x.dtype) else widened(x), dim)


@lowers("logcumsumexp")
def logcumsumexp(_: Out, x: Array, dim: int) -> Array:
    return _scan(jnp.logaddexp, widened(x), dim)


def _running(choose: Function) -> Lowering:
    def running(_: Out, x: Array, dim: int) -> list[Any]:
        x, dim = lifted(x, dim)
        values, places = _scan(choose, x, dim), lax.broadcasted_iota(jnp.int32, x.shape, dim)
        leads = (x == values) | (x != x)
        return [values, lambda: _scan(jnp.maximum, jnp.where(leads, places, 0), dim)]

    return running


lowers("cummax")(_running(jnp.maximum))
lowers("cummin")(_running(jnp.minimum))


@lowers("sort sort.stable")
def sort(
    _: Out, x: Array, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Any]:
    x, dim = lifted(x, dim)
    flipped = [dim] if descending else []
    x = unsplit(x, flipped)
    return [
        lambda: unsplit(jnp.sort(x, dim, descending=descending), flipped),
        lambda: unsplit(jnp.argsort(x, dim, descending=descending), flipped),
    ]


@lowers("topk")
def topk(
    out: Out, x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Array]:
    x, dim = lifted(x, dim)
    if not largest:
        return [lax.slice_in_dim(each(), 0, k, axis=dim) for each in sort(out, x, dim)]
    return [jnp.moveaxis(each, -1, dim) for each in lax.top_k(jnp.moveaxis(x, dim, -1), k)]
