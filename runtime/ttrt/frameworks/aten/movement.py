"""Operators that make tensors, or rearrange them in a way that is known beforehand."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import lax
from jax.sharding import PartitionSpec

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.table import Array, Out, cast, filler, lifted, lowers, named

SAME_ELEMENTS = named("""
    alias clone detach lift_fresh_copy _to_copy view _unsafe_view squeeze.dim squeeze.dims unsqueeze
""")


@lowers(" ".join(SAME_ELEMENTS))
def same_elements(_: Out, x: Array, *settings: object) -> Array:
    """All that changes is the shape or the dtype, which every result is given."""
    return x


@lowers("view.dtype")
def reinterpreted(out: Out, x: Array, dtype: torch.dtype) -> Array:
    if dtype.itemsize != 4 or out.examples[0].dtype.itemsize != 4:
        raise UnsupportedError("only types of 32 bits lie in a card's memory as they do in PyTorch")
    return lax.bitcast_convert_type(x, out.dtype)


@lowers("expand")
def expand(out: Out, x: Array, size: object, implicit: bool = False) -> Array:
    return jnp.broadcast_to(x, out.shape)


@lowers("copy")
def copy(out: Out, _: Array, source: Array, non_blocking: bool = False) -> Array:
    return jnp.broadcast_to(source, out.shape)


@lowers("permute")
def permute(_: Out, x: Array, dims: Sequence[int]) -> Array:
    return jnp.transpose(x, dims)


@lowers("cat")
def cat(out: Out, tensors: Sequence[Array], dim: int = 0) -> Array:
    return jnp.concatenate([cast(each, out.dtype) for each in tensors if each.size], dim)


@lowers("split_with_sizes")
def split(out: Out, x: Array, sizes: Sequence[int], dim: int = 0) -> list[Array]:
    ends = np.cumsum(sizes).tolist()
    return [slice_(out, x, dim, end - size, end) for end, size in zip(ends, sizes, strict=True)]


@lowers("slice.Tensor")
def slice_(
    _: Out, x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    first, last, step = slice(start, end, step).indices(x.shape[dim])
    return lax.slice_in_dim(x, first, max(first, last), min(step, x.shape[dim] or 1), dim % x.ndim)


@lowers("select.int")
def select(_: Out, x: Array, dim: int, index: int) -> Array:
    return lax.index_in_dim(x, index, dim % x.ndim, keepdims=False)


def padded(x: Array, dim: int, before: int, after: int, value: Any = 0) -> Array:
    """Along one dimension. A negative amount cuts."""
    sides = [
        jnp.full((*x.shape[:dim], max(amount, 0), *x.shape[dim + 1 :]), value, x.dtype)
        for amount in (before, after)
    ]
    whole = jnp.concatenate([each for each in (sides[0], x, sides[1]) if each.shape[dim]], dim)
    return lax.slice_in_dim(whole, max(-before, 0), whole.shape[dim] + min(after, 0), axis=dim)


def spread(x: Array, dim: int, step: int) -> Array:
    """With zeros between the elements along a dimension, so that those lie `step` apart."""
    if step == 1:
        return x
    gaps = padded(jnp.expand_dims(x, dim + 1), dim + 1, 0, step - 1)
    return padded(gaps.reshape(*x.shape[:dim], -1, *x.shape[dim + 1 :]), dim, 0, 1 - step)


@lowers("slice_scatter")
def slice_scatter(
    out: Out,
    x: Array,
    source: Array,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Array:
    dim, source = dim % x.ndim, cast(source, out.dtype)
    places = range(x.shape[dim])[start:end:step]
    if not places:
        return x
    first, last = places[0], places[-1] + 1
    if step > 1:
        is_new = (np.arange(last - first) % step == 0).reshape(-1, *[1] * (x.ndim - 1 - dim))
        source = jnp.where(is_new, spread(source, dim, step), slice_(out, x, dim, first, last))
    return cat(out, [slice_(out, x, dim, 0, first), source, slice_(out, x, dim, last)], dim)


@lowers("select_scatter")
def select_scatter(out: Out, x: Array, source: Array, dim: int, index: int) -> Array:
    at = index % x.shape[dim]
    return slice_scatter(out, x, jnp.expand_dims(source, dim), dim, at, at + 1)


@lowers("diagonal")
def diagonal(out: Out, x: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    flat, width = (
        jnp.moveaxis(x, (dim1, dim2), (-2, -1)).reshape(*out.shape[:-1], -1),
        x.shape[dim2],
    )
    first = offset if offset >= 0 else -offset * width
    return slice_(out, flat, -1, first, first + (out.shape[-1] - 1) * (width + 1) + 1, width + 1)


@lowers("unfold")
def unfold(out: Out, x: Array, dimension: int, size: int, step: int) -> Array:
    x, dim = lifted(x, dimension)
    last = x.shape[dim] - size + 1
    return jnp.stack([slice_(out, x, dim, at, last + at, step) for at in range(size)], -1)


def unsplit(x: Array, dims: Sequence[int]) -> Array:
    """Whole along `dims` on a mesh. The compiler would flip or convolve each shard by itself."""
    if not dims or jax.sharding.get_abstract_mesh().empty:
        return x
    whole = {dim % x.ndim for dim in dims}
    spec = (None if dim in whole else PartitionSpec.UNCONSTRAINED for dim in range(x.ndim))
    return lax.with_sharding_constraint(x, PartitionSpec(*spec))


@lowers("flip")
def flip(_: Out, x: Array, dims: Sequence[int]) -> Array:
    return unsplit(jnp.flip(unsplit(x, dims), dims), dims) if x.ndim else x


@lowers("repeat")
def repeat(_: Out, x: Array, repeats: Sequence[int]) -> Array:
    return jnp.tile(x, repeats)


@lowers("constant_pad_nd")
def pad(out: Out, x: Array, amounts: Sequence[int], value: float = 0) -> Array:
    if not x.size:
        return full(out, None, value)
    edges = [(low, high, 0) for low, high in zip(amounts[::2], amounts[1::2], strict=True)]
    edges = [(0, 0, 0)] * (x.ndim - len(edges)) + edges[::-1]
    if min(amounts, default=0) >= 0 and not value:
        return lax.pad(x, filler(value, x.dtype), edges)
    # The compiler's pad cuts wrongly, and may round or drop any other value.
    for dim, (before, after, _) in enumerate(edges):
        x = padded(x, dim, before, after, filler(value, x.dtype))
    return x


@lowers("full")
def full(out: Out, _: object, value: float) -> Array:
    return jnp.full(out.shape, filler(value, out.dtype))


@lowers("prims::iota")
def iota(out: Out, _: object, *, start: int, step: int, requires_grad: bool = False) -> Array:
    counted = jnp.arange(out.shape[0], dtype=jnp.int32)
    stepped = counted if step == 1 else counted * cast(step, jnp.int32)
    return stepped + cast(start, jnp.int32) if start else stepped


def _places(shape: Sequence[int], strides: Sequence[int], offset: int) -> Array:
    """Where in its storage each element of a tensor lies."""
    steps = np.ix_(*(np.arange(size) * step for size, step in zip(shape, strides, strict=True)))
    return np.ravel(sum(steps, np.full(shape, offset)))


def _viewed(out: Out, size: Sequence[int], stride: Sequence[int], offset: int | None) -> Array:
    """Which of its operand's elements a strided view shows, counted in their order."""
    x = out.examples[0]
    held = _places(x.shape, x.stride(), x.storage_offset())
    wanted = _places(size, stride, x.storage_offset() if offset is None else offset)
    if not np.isin(wanted, held).all():
        raise UnsupportedError("it reads memory outside its operand; take the view of the base")
    order = np.argsort(held, kind="stable")
    return order[np.searchsorted(held, wanted, sorter=order)]


def picked(x: Array, dim: int, places: Array) -> Array:
    """The elements at known places along a dimension: a slice, if they are evenly spaced."""
    step = int(places[1] - places[0]) if len(places) > 1 else 1
    if step > 0 and (np.diff(places) == step).all():
        return lax.slice_in_dim(x, int(places[0]), int(places[-1]) + 1, step, dim)
    return jnp.take(x, places.astype(np.int32), dim, mode="clip")


@lowers("as_strided")
def as_strided(
    out: Out, x: Array, size: Sequence[int], stride: Sequence[int], storage_offset: Any = None
) -> Array:
    return picked(x.ravel(), 0, _viewed(out, size, stride, storage_offset))


@lowers("as_strided_scatter")
def as_strided_scatter(
    out: Out,
    x: Array,
    source: Array,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: Any = None,
) -> Array:
    places = np.arange(x.size)
    places[_viewed(out, size, stride, storage_offset)] = x.size + np.arange(math.prod(size))
    return picked(cat(out, [x.ravel(), source.ravel()]), 0, places)
