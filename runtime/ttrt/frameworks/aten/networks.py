"""Products, attention and norms."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.pointwise import scaled
from ttrt.frameworks.aten.table import Array, Out, is_integer, lifted, lowers, widened, working

Sizes = Sequence[int]


@lowers("mm bmm")
def matmul(out: Out, x: Array, y: Array) -> Array:
    if not x.size:
        return jnp.zeros(out.shape, out.dtype)
    if is_integer(x.dtype):  # A card multiplies matrices as floats.
        return jnp.sum(working(x)[..., None] * working(y)[..., None, :, :], -2)
    return x @ y


@lowers("addmm")
def addmm(out: Out, bias: Array, x: Array, y: Array, *, beta: float = 1, alpha: float = 1) -> Array:
    product = scaled(matmul(out, x, y), alpha)
    return product + scaled(bias, beta) if beta else product


@lowers("linear")
def linear(out: Out, x: Array, weight: Array, bias: Array = None) -> Array:
    product = matmul(out, x, jnp.atleast_2d(weight).T).reshape(out.shape)
    return product if bias is None else product + bias


def _softmax(x: Array, dim: int) -> Array:
    """In the form that the compiler fuses."""
    powers = jnp.exp(x - jnp.max(x, dim, keepdims=True))
    return powers / jnp.sum(powers, dim, keepdims=True)


@lowers("_softmax")
def softmax(_: Out, x: Array, dim: int, half_to_float: bool) -> Array:
    return _softmax(*lifted(widened(x), dim))


@lowers("_log_softmax")
def log_softmax(_: Out, x: Array, dim: int, half_to_float: bool) -> Array:
    x, dim = lifted(widened(x), dim)
    shifted = x - jnp.max(x, dim, keepdims=True)
    return shifted - jnp.log(jnp.sum(jnp.exp(shifted), dim, keepdims=True))


def scores(query: Array, key: Array, is_causal: bool, scale: float | None) -> Array:
    factor = query.shape[-1] ** -0.5 if scale is None else scale
    found = scaled(widened(query) @ widened(key).swapaxes(-1, -2), factor)
    if is_causal:
        return jnp.where(jnp.tri(query.shape[-2], key.shape[-2], dtype=bool), found, -np.inf)
    return found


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
    logits = scores(query, key, is_causal, scale)
    if attn_mask is None:
        return _softmax(logits, -1).astype(out.dtype) @ value
    bias = jnp.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else widened(attn_mask)
    attended = _softmax(logits + bias, -1).astype(out.dtype) @ value
    # A query that may see no key gives zeros.
    return jnp.where(jnp.max(bias, -1, keepdims=True) > -np.inf, attended, 0)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    out: Out,
    query: Array,
    key: Array,
    value: Array,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Array = None,
    scale: float | None = None,
) -> list[Any]:
    """What attention becomes on the way through autograd, with each row's log of its sum."""
    key, value = (jnp.repeat(t, query.shape[-3] // t.shape[-3], -3) for t in (key, value))

    def log_sums() -> Array:
        logits = scores(query, key, is_causal, scale)
        found = jax.nn.logsumexp(logits if attn_mask is None else logits + attn_mask, -1)
        return jnp.where(found > -np.inf, found, 0)

    attended = attention(out, query, key, value, attn_mask, dropout_p, is_causal, scale=scale)
    return [attended, log_sums]


def _normalized(x: Array, axes: Sizes, eps: float) -> tuple[Array, Array, Array]:
    mean = jnp.mean(widened(x), axes, keepdims=True)
    centred = widened(x) - mean
    factor = lax.rsqrt(jnp.mean(centred * centred, axes, keepdims=True) + eps)
    return centred * factor, mean, factor


def _affine(x: Array, weight: Array, bias: Array, shape: Sizes) -> Array:
    x = x if weight is None else x * widened(weight).reshape(shape)
    return x if bias is None else x + widened(bias).reshape(shape)


def per_channel(x: Array) -> Sizes:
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
    result = _affine(normal.reshape(x.shape), weight, bias, per_channel(x))
    return [result, mean[..., 0], factor[..., 0]]


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(_: Out, x: Array, weight: Array, bias: Array, *settings: Any) -> list[Array]:
    mean, variance, _, eps = settings
    mean, variance = (widened(each).reshape(per_channel(x)) for each in (mean, variance))
    normal = (widened(x) - mean) * lax.rsqrt(variance + eps)
    return [_affine(normal, weight, bias, per_channel(x)), jnp.zeros(0), jnp.zeros(0)]
