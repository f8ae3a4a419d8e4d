"""Operators that make tensors, or rearrange them in a way that is known beforehand."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttrt.frameworks.aten.table import Array, Out, cast, lowers


@lowers("alias", "clone", "contiguous", "detach", "lift_fresh_copy", "_to_copy")
def unchanged(_: Out, x: Array) -> Array:
    return x


@lowers("convert_element_type")
def converted(_: Out, x: Array, dtype: object) -> Array:
    return x


@lowers("view", "_unsafe_view", "reshape", "squeeze", "unsqueeze")
def reshape(out: Out, x: Array, size: object = None) -> Array:
    if not isinstance(size, Sequence | int | None):  # The overload that takes a dtype.
        return lax.bitcast_convert_type(x, out.dtype).reshape(out.shape)
    return x.reshape(out.shape)


@lowers("expand")
def expand(out: Out, x: Array, size: object, implicit: bool = False) -> Array:
    return jnp.broadcast_to(x, out.shape)


@lowers("broadcast_in_dim")
def broadcast_in_dim(out: Out, x: Array, shape: object, dims: Sequence[int]) -> Array:
    return lax.broadcast_in_dim(x, out.shape, dims)


@lowers("copy")
def copy(out: Out, _: Array, source: Array, non_blocking: bool = False) -> Array:
    return jnp.broadcast_to(source, out.shape)


@lowers("permute")
def permute(_: Out, x: Array, dims: Sequence[int]) -> Array:
    return jnp.transpose(x, dims)


@lowers("cat")
def cat(out: Out, tensors: Sequence[Array], dim: int = 0) -> Array:
    parts = [cast(each, out.dtype) for each in tensors if each.size]
    return jnp.concatenate(parts, dim) if parts else jnp.zeros(out.shape)


@lowers("split_with_sizes")
def split(_: Out, x: Array, sizes: Sequence[int], dim: int = 0) -> list[Array]:
    ends = np.cumsum(sizes)
    return [
        lax.slice_in_dim(x, end - n, end, axis=dim % x.ndim)
        for end, n in zip(ends, sizes, strict=True)
    ]


@lowers("slice")
def slice_(
    _: Out, x: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    first, last, _ = slice(start, end, step).indices(x.shape[dim])
    return lax.slice_in_dim(x, first, max(first, last), step, dim % x.ndim)


@lowers("select")
def select(_: Out, x: Array, dim: int, index: int) -> Array:
    return lax.index_in_dim(x, index, dim % x.ndim, keepdims=False)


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
    if step != 1:
        return x.at[(slice(None),) * (dim % x.ndim) + (slice(start, end, step),)].set(source)
    first = slice(start, end).indices(x.shape[dim])[0]
    before, after = slice_(out, x, dim, 0, first), slice_(out, x, dim, first + source.shape[dim])
    return cat(out, [before, source, after], dim)


@lowers("select_scatter")
def select_scatter(out: Out, x: Array, source: Array, dim: int, index: int) -> Array:
    return slice_scatter(out, x, jnp.expand_dims(source, dim), dim, index % x.shape[dim])


@lowers("diagonal")
def diagonal(_: Out, x: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    return jnp.diagonal(x, offset, dim1, dim2)


@lowers("unfold")
def unfold(_: Out, x: Array, dimension: int, size: int, step: int) -> Array:
    dim = dimension % x.ndim
    last = x.shape[dim] - size + 1
    return jnp.stack([lax.slice_in_dim(x, at, last + at, step, dim) for at in range(size)], -1)


@lowers("flip")
def flip(_: Out, x: Array, dims: Sequence[int]) -> Array:
    return jnp.flip(x, dims)


@lowers("repeat")
def repeat(_: Out, x: Array, repeats: Sequence[int]) -> Array:
    return jnp.tile(x, repeats)


@lowers("constant_pad_nd")
def pad(_: Out, x: Array, amounts: Sequence[int], value: float = 0) -> Array:
    edges = [(low, high, 0) for low, high in zip(amounts[::2], amounts[1::2], strict=True)]
    return lax.pad(x, cast(value, x.dtype), [(0, 0, 0)] * (x.ndim - len(edges)) + edges[::-1])


@lowers("full", "full_like", "fill")
def full(out: Out, _: object, value: Array) -> Array:
    return jnp.full(out.shape, cast(value, out.dtype))


@lowers("scalar_tensor")
def scalar_tensor(out: Out, value: float) -> Array:
    return cast(value, out.dtype)


@lowers("empty", "empty_like", "empty_strided", "empty_permuted")
def empty(out: Out, *_: object) -> Array:
    return jnp.zeros(out.shape, out.dtype)


@lowers("arange")
def arange(out: Out, start: float, end: float | None = None, step: float = 1) -> Array:
    return iota(out, None, start=0 if end is None else start, step=step)


@lowers("iota")
def iota(out: Out, _: object, *, start: float, step: float, requires_grad: bool = False) -> Array:
    counted = jnp.arange(out.shape[0], dtype=jnp.int32)
    stepped = counted if step == 1 else counted * step
    return stepped + start if start else stepped
