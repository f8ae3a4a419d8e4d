"""Products, softmax and norms."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ttrt.frameworks.aten.pointwise import scaled
from ttrt.frameworks.aten.table import Array, Out, lifted, lowers, widened, working

Sizes = Sequence[int]


@lowers("mm bmm")
def matmul(out: Out, x: Array, y: Array) -> Array:
    return working(x) @ working(y) if x.size else jnp.zeros(out.shape, out.dtype)


@lowers("addmm")
def addmm(out: Out, bias: Array, x: Array, y: Array, *, beta: float = 1, alpha: float = 1) -> Array:
    product = scaled(matmul(out, x, y), alpha)
    return product + scaled(bias, beta) if beta else product


@lowers("linear")
def linear(out: Out, x: Array, weight: Array, bias: Array = None) -> Array:
    product = matmul(out, x, jnp.atleast_2d(weight).T).reshape(out.shape)
    return product if bias is None else product + bias


def powers_over_sum(x: Array, dim: int) -> Array:
    """Softmax, in the form that the compiler fuses."""
    powers = jnp.exp(x - jnp.max(x, dim, keepdims=True))
    return powers / jnp.sum(powers, dim, keepdims=True)


@lowers("_softmax")
def softmax(_: Out, x: Array, dim: int, half_to_float: bool) -> Array:
    return powers_over_sum(*lifted(widened(x), dim))


@lowers("_log_softmax")
def log_softmax(_: Out, x: Array, dim: int, half_to_float: bool) -> Array:
    x, dim = lifted(widened(x), dim)
    shifted = x - jnp.max(x, dim, keepdims=True)
    return shifted - jnp.log(jnp.sum(jnp.exp(shifted), dim, keepdims=True))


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
