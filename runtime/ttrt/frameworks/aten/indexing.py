"""Operators that read or write where a tensor of indices says.

The compiler takes few forms of gather and scatter. So several indices are made into one, which
counts the rows of a table. Indices are in range: each call is checked for that.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.movement import SAME_ELEMENTS
from ttrt.frameworks.aten.pointwise import floor_divide
from ttrt.frameworks.aten.table import (
    Array,
    Out,
    cast,
    is_integer,
    lifted,
    lowers,
    name_of,
    working,
)

_TRUSTED = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class _Rows(NamedTuple):
    """A subscript of a tensor, as row numbers in a table."""

    table: Array
    numbers: Array
    shape: tuple[int, ...]
    """Of what the subscript selects, with the dimensions of `numbers` first."""
    at: int
    """Where torch puts those dimensions."""
    restore: Callable[[Array], Array]
    """From the table back to the tensor."""


def _rows(x: Array, indices: Sequence[Array]) -> _Rows:
    dims = [dim for dim, index in enumerate(indices) if index is not None]
    numbers: Array = None
    for dim in dims:
        if indices[dim].dtype in (bool, jnp.uint8):
            raise UnsupportedError("a mask selects a number of elements that is not known")
        index, size = indices[dim].astype(jnp.int32), x.shape[dim]
        index = jnp.where(index < 0, index + size, index)
        numbers = index if numbers is None else numbers * size + index
    front = range(len(dims))
    moved = jnp.moveaxis(x, dims, front)
    rest = moved.shape[len(dims) :]
    return _Rows(
        moved.reshape(-1, math.prod(rest)),
        numbers,
        (*numbers.shape, *rest),
        dims[0] if dims[-1] - dims[0] < len(dims) else 0,
        lambda table: jnp.moveaxis(table.reshape(moved.shape), front, dims),
    )


@lowers("embedding")
def embedding(out: Out, table: Array, indices: Array, *gradient_settings: object) -> Array:
    return index_select(out, table, 0, indices)


@lowers("index_select")
def index_select(_: Out, x: Array, dim: int, index: Array) -> Array:
    x, dim = lifted(x, dim)
    return jnp.take(x, jnp.atleast_1d(index), dim, mode="clip")


@lowers("one_hot")
def one_hot(out: Out, x: Array, num_classes: int = -1) -> Array:
    return x[..., None] == jnp.arange(out.shape[-1])


@lowers("index.Tensor _unsafe_index.Tensor")
def index(out: Out, x: Array, indices: Sequence[Array]) -> Array:
    rows = _rows(x, indices)
    found = index_select(out, rows.table, 0, rows.numbers.ravel()).reshape(rows.shape)
    own = range(rows.numbers.ndim)
    return jnp.moveaxis(found, own, [rows.at + each for each in own])


@lowers("gather")
def gather(_: Out, x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    (x, dim), index = lifted(x, dim), jnp.atleast_1d(index)
    limits = [x.shape[axis] if axis == dim else size for axis, size in enumerate(index.shape)]
    return jnp.take_along_axis(lax.slice(x, [0] * x.ndim, limits), index, dim, mode="clip")


@lowers("index_put _unsafe_index_put")
def index_put(
    out: Out, x: Array, indices: Sequence[Array], values: Array, accumulate: bool = False
) -> Array:
    values, (*skipped, mask) = cast(values, out.dtype), indices
    if mask is not None and mask.dtype == bool and all(each is None for each in skipped):
        rest = x.ndim - len(skipped) - mask.ndim
        if values.size == 1 or values.ndim <= rest:  # The same for each element that is selected.
            values = values.reshape(()) if values.size == 1 else values
            mask = mask.reshape(mask.shape + (1,) * rest)
            return jnp.where(mask, x + values if accumulate else values, x)
    rows = _rows(x, indices)
    if not rows.numbers.size:
        return x
    own = range(rows.numbers.ndim)
    values = values.reshape(((1,) * len(rows.shape) + values.shape)[values.ndim :])
    values = jnp.moveaxis(values, [rows.at + each for each in own], own)
    updates = jnp.broadcast_to(values, rows.shape).reshape(rows.numbers.size, -1)
    method = "add" if accumulate else "set"
    return rows.restore(_updated(rows.table, rows.numbers.ravel(), updates, method))


@lowers("index_copy")
def index_copy(out: Out, x: Array, dim: int, index: Array, source: Array) -> Array:
    """The compiler takes any scatter of this shape for the update of a cache. That writes in place,
    and where an input says, whatever is computed from it. So only such an update gets the form."""
    (x, dim), (cache, _, position, _) = lifted(x, dim), out.node.args
    is_cache = cache.op == "placeholder" and len(cache.users) == 1
    if (x.ndim, dim, index.size) == (4, 2, 1) and is_cache and _is_an_input(position):
        return x.at[:, :, index.ravel()].set(source, **_TRUSTED)
    if not index.size:
        return x
    names = jnp.arange(x.shape[dim])[:, None] == index.ravel()
    chosen = index_select(out, source, dim, jnp.where(names, jnp.arange(index.size), 0).max(1))
    return jnp.where(names.any(1).reshape(-1, *[1] * (x.ndim - 1 - dim)), chosen, x)


def _is_an_input(position: Any) -> bool:
    """Whether a node of one element has the value of a placeholder, as `arange(1) + length` has."""
    name = name_of(position.target)
    if name in SAME_ELEMENTS:
        return _is_an_input(position.args[0])
    if name == "aten::add.Tensor" and not position.kwargs and len(position.all_input_nodes) == 2:
        terms = [each for each in position.args if each.kwargs.get("start") != 0]
        return len(terms) == 1 and _is_an_input(terms[0])
    return bool(position.op == "placeholder")


def _updated(x: Array, numbers: Array, updates: Array, method: str) -> Array:
    """The rows of `x` with these numbers, set to the updates or combined with them."""
    x = x.astype(jnp.int32) if x.dtype == bool else working(x)
    return getattr(x.at[numbers], method)(updates.astype(x.dtype), **_TRUSTED)


@lowers("scatter.src scatter.reduce")
def scatter(
    out: Out, x: Array, dim: int, index: Array, source: Array, reduce: str | None = None
) -> Array:
    if not index.size:
        return x
    (x, dim), index = lifted(x, dim), jnp.atleast_1d(index)
    source = lax.slice(jnp.atleast_1d(source), [0] * index.ndim, index.shape)
    numbers: Array = 0
    for axis, size in enumerate(x.shape):
        place = index if axis == dim else lax.broadcasted_iota(jnp.int32, index.shape, axis)
        numbers = numbers * size + place if axis else place
    return _updated(x.ravel(), jnp.ravel(numbers), source.ravel(), reduce or "set")


@lowers("scatter_add")
def scatter_add(out: Out, x: Array, dim: int, index: Array, source: Array) -> Array:
    return scatter(out, x, dim, index, source, "add")


@lowers("scatter_reduce.two")
def scatter_reduce(
    out: Out,
    x: Array,
    dim: int,
    index: Array,
    source: Array,
    reduce: str,
    include_self: bool = True,
) -> Array:
    method = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}[reduce]
    if not include_self:  # Any of the sources will do to start a maximum or a minimum from.
        start = {"add": jnp.zeros_like(source), "multiply": jnp.ones_like(source)}
        x = scatter(out, x, dim, index, start.get(method, source)).reshape(x.shape).astype(x.dtype)
    total = scatter(out, x, dim, index, source, method)
    if reduce != "mean":
        return total
    counted = jnp.full(x.shape, include_self, jnp.int32)
    counts = scatter(out, counted, dim, index, jnp.ones(source.shape, jnp.int32), "add")
    counts = jnp.maximum(counts, 1)
    return floor_divide(total, counts) if is_integer(x.dtype) else total / counts
