"""Products, attention, norms, convolutions and pools."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.pointwise import scaled
from ttrt.frameworks.aten.table import LOWERINGS, Array, Lowering, Out, lowers, widened

Sizes = Sequence[int]


@lowers("mm", "bmm")
def matmul(_: Out, x: Array, y: Array) -> Array:
    return x @ y


@lowers("addmm")
def addmm(_: Out, bias: Array, x: Array, y: Array, *, beta: float = 1, alpha: float = 1) -> Array:
    product = scaled(x @ y, alpha)
    return product + scaled(bias, beta) if beta else product


@lowers("linear")
def linear(_: Out, x: Array, weight: Array, bias: Array = None) -> Array:
    product = x @ weight.T
    return product if bias is None else product + bias


def _softmax(x: Array, dim: int) -> Array:
    """In the form that the compiler fuses."""
    powers = jnp.exp(x - jnp.max(x, dim, keepdims=True))
    return powers / jnp.sum(powers, dim, keepdims=True)


@lowers("_softmax")
def softmax(_: Out, x: Array, dim: int, half_to_float: bool) -> Array:
    return _softmax(widened(x), dim)


@lowers("_log_softmax")
def log_softmax(_: Out, x: Array, dim: int, half_to_float: bool) -> Array:
    shifted = widened(x - jnp.max(x, dim, keepdims=True))
    return shifted - jnp.log(jnp.sum(jnp.exp(shifted), dim, keepdims=True))


@lowers("scaled_dot_product_attention")
def attention(
    out: Out,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    if dropout_p:
        raise UnsupportedError("dropout is random; call .eval() on the model")
    if enable_gqa:
        key, value = (jnp.repeat(t, query.shape[-3] // t.shape[-3], -3) for t in (key, value))
    factor = query.shape[-1] ** -0.5 if scale is None else scale
    scores = scaled(widened(query) @ widened(key).swapaxes(-1, -2), factor)
    if is_causal:
        scores = jnp.where(jnp.tri(query.shape[-2], key.shape[-2], dtype=bool), scores, -np.inf)
    if attn_mask is None:
        return _softmax(scores, -1).astype(out.dtype) @ value
    bias = jnp.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else widened(attn_mask)
    attended = _softmax(scores + bias, -1).astype(out.dtype) @ value
    # A query that may see no key gives zeros.
    return jnp.where(jnp.max(bias, -1, keepdims=True) > -np.inf, attended, 0)


def _normalized(x: Array, axes: Sizes, eps: float) -> tuple[Array, Array, Array]:
    mean = jnp.mean(widened(x), axes, keepdims=True)
    centred = widened(x) - mean
    factor = lax.rsqrt(jnp.mean(centred * centred, axes, keepdims=True) + eps)
    return centred * factor, mean, factor


def _affine(x: Array, weight: Array, bias: Array, shape: Sizes) -> Array:
    x = x if weight is None else x * widened(weight).reshape(shape)
    return x if bias is None else x + widened(bias).reshape(shape)


def _per_channel(x: Array) -> Sizes:
    return (-1, *[1] * (x.ndim - 2))


@lowers("native_layer_norm")
def layer_norm(
    _: Out, x: Array, shape: Sizes, weight: Array, bias: Array, eps: float
) -> list[Array]:
    normal, *statistics = _normalized(x, range(x.ndim - len(shape), x.ndim), eps)
    return [_affine(normal, weight, bias, shape), *statistics]


@lowers("native_group_norm")
def group_norm(_: Out, x: Array, weight: Array, bias: Array, *settings: Any) -> list[Array]:
    batch, _, _, groups, eps = settings
    normal, mean, factor = _normalized(x.reshape(batch, groups, -1), [2], eps)
    result = _affine(normal.reshape(x.shape), weight, bias, _per_channel(x))
    return [result, mean[..., 0], factor[..., 0]]


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(_: Out, x: Array, weight: Array, bias: Array, *settings: Any) -> list[Array]:
    mean, variance, _, eps = settings
    mean, variance = (widened(each).reshape(_per_channel(x)) for each in (mean, variance))
    normal = (widened(x) - mean) * lax.rsqrt(variance + eps)
    return [_affine(normal, weight, bias, _per_channel(x)), jnp.zeros(0), jnp.zeros(0)]


def _each(values: Sizes | int, rank: int) -> list[int]:
    """One number stands for all spatial dimensions."""
    return list(map(int, np.broadcast_to(values, rank)))


@lowers("convolution")
def convolution(out: Out, x: Array, weight: Array, bias: Array, *settings: Any) -> Array:
    *windows, transposed, output_padding, groups = settings
    rank = x.ndim - 2
    stride, padding, dilation = (_each(each, rank) for each in windows)
    edges, spread = [(amount, amount) for amount in padding], None
    if transposed:
        reaches = [d * (size - 1) for d, size in zip(dilation, weight.shape[2:], strict=True)]
        sides = zip(reaches, padding, _each(output_padding, rank), strict=True)
        edges = [(reach - amount, reach - amount + more) for reach, amount, more in sides]
        grouped = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        weight = jnp.flip(grouped.reshape(-1, *grouped.shape[2:]), range(2, x.ndim))
        stride, spread = [1] * rank, stride
    result = lax.conv_general_dilated(
        x, weight, stride, edges, spread, dilation, feature_group_count=groups
    )
    return result if bias is None else result + bias.reshape(_per_channel(x))


def _pooled(out: Out, x: Array, start: Any, function: Any, *windows: Sequence[int]) -> Array:
    """Pads the far side by as much as `out` needs, which covers ceil_mode."""
    kernel, stride, _, dilation = windows
    batch = x.ndim - len(kernel)
    edges = [
        (p, max(p, (after - 1) * s + d * (k - 1) + 1 - before - p))
        for before, after, k, s, p, d in zip(
            x.shape[batch:], out.shape[batch:], *windows, strict=True
        )
    ]
    ones = [1] * batch
    pooled = lax.reduce_window(
        x,
        start,
        function,
        [*ones, *kernel],
        [*ones, *stride],
        [(0, 0)] * batch + edges,
        window_dilation=[*ones, *dilation],
    )
    return lax.slice(pooled, [0] * x.ndim, out.shape)


def _max_pool(rank: int) -> Lowering:
    def pool(
        out: Out,
        x: Array,
        kernel_size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        dilation: Sizes = (1,),
        ceil_mode: bool = False,
    ) -> list[Array]:
        windows = (kernel_size, stride or kernel_size, padding, dilation)
        values = _pooled(out, x, -np.inf, lax.max, *(_each(each, rank) for each in windows))
        return [values, None]

    return pool


def _average_pool(rank: int) -> Lowering:
    def pool(
        out: Out,
        x: Array,
        kernel_size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Array:
        windows = [_each(each, rank) for each in (kernel_size, stride or kernel_size, padding, 1)]
        counts = np.ones((), np.float32)
        for before, after, k, s, p, _ in zip(
            x.shape[-rank:], out.shape[-rank:], *windows, strict=True
        ):
            starts, margin = np.arange(after) * s - p, p * count_include_pad
            inside = np.minimum(starts + k, before + margin) - np.maximum(starts, -margin)
            counts = np.multiply.outer(counts, inside.astype(np.float32))
        divisor = divisor_override or (counts if np.ptp(counts) else float(counts.flat[0]))
        return _pooled(out, x, 0.0, lax.add, *windows) / divisor

    return pool


def _adaptive_average_pool(out: Out, x: Array, sizes: Sizes) -> Array:
    """A mean along one dimension at a time, as a product with a matrix of weights."""
    x = widened(x)
    for dim in range(x.ndim - len(sizes), x.ndim):
        before, after = x.shape[dim], out.shape[dim]
        weights = np.zeros((before, after), np.float32)
        for at in range(after):
            start, end = at * before // after, math.ceil((at + 1) * before / after)
            weights[start:end, at] = 1 / (end - start)
        x = x if before == after else jnp.moveaxis(jnp.moveaxis(x, dim, -1) @ weights, -1, dim)
    return x


for _rank in (2, 3):
    LOWERINGS[f"max_pool{_rank}d_with_indices"] = _max_pool(_rank)
    LOWERINGS[f"avg_pool{_rank}d"] = _average_pool(_rank)
    LOWERINGS[f"_adaptive_avg_pool{_rank}d"] = _adaptive_average_pool
