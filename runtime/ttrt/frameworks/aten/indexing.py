"""Operators that read or write where a tensor of indices says."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.table import Array, Out, cast, lowers

# torch raises on an index out of bounds, so there is nothing to fill in or to clamp.
_TRUSTED = "promise_in_bounds"


def _subscript(indices: Sequence[Array]) -> tuple[Any, ...]:
    if any(index is not None and index.dtype == bool for index in indices):
        raise UnsupportedError("a boolean index selects a number of elements that is not known")
    return tuple(slice(None) if index is None else index for index in indices)


def _along(index: Array, dim: int) -> tuple[Array, ...]:
    """The subscript that has `index` for `dim`, and each element's own position for the rest."""
    axes = range(index.ndim)
    own = [lax.broadcasted_iota(index.dtype, index.shape, axis) for axis in axes]
    return tuple(index if axis == dim % index.ndim else own[axis] for axis in axes)


@lowers("embedding")
def embedding(_: Out, table: Array, indices: Array, *gradient_settings: object) -> Array:
    return index_select(_, table, 0, indices)


@lowers("index_select")
def index_select(out: Out, x: Array, dim: int, index: Array) -> Array:
    return jnp.take(x, index, dim, mode="clip").reshape(out.shape)


@lowers("index", "_unsafe_index")
def index(_: Out, x: Array, indices: Sequence[Array]) -> Array:
    return x.at[_subscript(indices)].get(mode=_TRUSTED)


@lowers("gather")
def gather(_: Out, x: Array, dim: int, index: Array, sparse_grad: bool = False) -> Array:
    limits = [x.shape[a] if a == dim % x.ndim else n for a, n in enumerate(index.shape)]
    return jnp.take_along_axis(lax.slice(x, [0] * x.ndim, limits), index, dim, mode="clip")


@lowers("index_put", "_unsafe_index_put")
def index_put(
    out: Out, x: Array, indices: Sequence[Array], values: Array, accumulate: bool = False
) -> Array:
    values = cast(values, out.dtype)
    if len(indices) == 1 and indices[0].dtype == bool and values.size == 1:
        mask = indices[0].reshape(indices[0].shape + (1,) * (x.ndim - indices[0].ndim))
        return jnp.where(mask, x + values if accumulate else values, x)
    place = x.at[_subscript(indices)]
    return (place.add if accumulate else place.set)(values, mode=_TRUSTED)


@lowers("index_copy")
def index_copy(_: Out, x: Array, dim: int, index: Array, source: Array) -> Array:
    place = x.at[(slice(None),) * (dim % x.ndim) + (index.reshape(-1),)]
    return place.set(source, mode=_TRUSTED, wrap_negative_indices=False)


def index_copy_by_selection(out: Out, x: Array, dim: int, index: Array, source: Array) -> Array:
    """The same, with no scatter: each position looks for the index that names it."""
    names = jnp.arange(x.shape[dim])[:, None] == index.reshape(-1)
    chosen = index_select(out, source, dim, jnp.where(names, jnp.arange(index.size), 0).max(1))
    return jnp.where(names.any(1).reshape(-1, *[1] * (x.ndim - 1 - dim % x.ndim)), chosen, x)


def _sources(out: Out, source: Array, index: Array) -> Array:
    source = cast(source, out.dtype)
    return lax.slice(source, [0] * index.ndim, index.shape) if source.ndim else source


@lowers("scatter")
def scatter(
    out: Out, x: Array, dim: int, index: Array, source: Array, reduce: str | None = None
) -> Array:
    update = getattr(x.at[_along(index, dim)], reduce or "set")
    return update(_sources(out, source, index), mode=_TRUSTED)


@lowers("scatter_add")
def scatter_add(out: Out, x: Array, dim: int, index: Array, source: Array) -> Array:
    return scatter(out, x, dim, index, source, "add")


@lowers("scatter_reduce")
def scatter_reduce(
    out: Out,
    x: Array,
    dim: int,
    index: Array,
    source: Array,
    reduce: str,
    include_self: bool = True,
) -> Array:
    methods = {"sum": "add", "prod": "multiply", "amax": "max", "amin": "min"}
    if reduce not in methods or not include_self:
        raise UnsupportedError("only sum, prod, amax and amin with include_self are supported")
    return scatter(out, x, dim, index, source, methods[reduce])
