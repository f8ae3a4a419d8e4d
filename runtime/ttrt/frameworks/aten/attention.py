"""Scaled dot-product attention, forward and backward."""

import operator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttrt.errors import UnsupportedError
from ttrt.frameworks.aten.networks import powers_over_sum
from ttrt.frameworks.aten.pointwise import scaled
from ttrt.frameworks.aten.table import Array, Out, lowers, widened


def _scale(query: Array, given: float | None) -> float:
    return query.shape[-1] ** -0.5 if given is None else given


def _for_each_head(query: Array, *shared: Array) -> list[Array]:
    return [jnp.repeat(each, query.shape[-3] // each.shape[-3], -3) for each in shared]


def _scores(query: Array, key: Array, is_causal: bool, scale: float) -> Array:
    found = scaled(widened(query) @ widened(key).mT, scale)
    if is_causal:
        return jnp.where(jnp.tri(*_lengths(query, key), dtype=bool), found, -np.inf)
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
    scale = _scale(query, scale)

    def formula(query: Array, key: Array, value: Array, *bias: Array, **_: object) -> Array:
        key, value = _for_each_head(query, key, value) if enable_gqa else (key, value)
        scores = sum(map(widened, bias), _scores(query, key, is_causal, scale))
        return powers_over_sum(scores, -1).astype(out.dtype) @ value

    attend = formula
    # At level 0, the compiler would expand the composite with scores in bfloat16.
    if out.is_optimized and _suits_the_card(query, key, value, attn_mask, is_causal):
        fused = lax.composite(formula, "tenstorrent.scaled_dot_product_attention")
        attend = partial(fused, is_causal=is_causal, scale=np.float32(scale))
    if attn_mask is None:
        return attend(query, key, value)
    bias = attn_mask
    if attn_mask.dtype == bool:
        rows = jnp.broadcast_shapes(bias.shape, (*[1] * (query.ndim - 2), *_lengths(query, key)))
        bias = jnp.where(jnp.broadcast_to(bias, rows), 0, -np.inf).astype(out.dtype)
    # A query that may see no key gives zeros.
    return jnp.where(jnp.max(bias, -1, keepdims=True) > -np.inf, attend(query, key, value, bias), 0)


def _lengths(query: Array, key: Array) -> tuple[int, int]:
    return query.shape[-2], key.shape[-2]


def _suits_the_card(query: Array, key: Array, value: Array, mask: Array, is_causal: bool) -> bool:
    """Whether to ask for its own op, as tt-xla does. The compiler may scale a mask of numbers."""
    if query.dtype != jnp.bfloat16 or query.ndim != 4 or key.shape != value.shape or not key.size:
        return False
    is_grouped = key.ndim == 4 and len(query) == len(key) and query.shape[1] % key.shape[1] == 0
    if is_causal:
        return is_grouped and mask is None and operator.eq(*_lengths(query, key))
    return is_grouped and (mask is None or mask.dtype == bool)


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

    def log_sums() -> Array:
        logits = _scores(query, _for_each_head(query, key)[0], is_causal, _scale(query, scale))
        found = jax.nn.logsumexp(logits if attn_mask is None else logits + attn_mask, -1)
        return jnp.where(found > -np.inf, found, 0)

    attended = attention(
        out, query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=True
    )
    return [attended, log_sums]


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    _: Out, gradient: Array, query: Array, key: Array, value: Array, *saved: Any, **settings: Any
) -> list[Array]:
    attended, log_sums, _dropout, is_causal = saved
    copies = query.shape[-3] // key.shape[-3]
    key, value = map(widened, _for_each_head(query, key, value))
    scale = _scale(query, settings.get("scale"))
    scores = _scores(query, key, is_causal, scale)
    if (mask := settings.get("attn_mask")) is not None:
        scores = scores + mask
    weights, gradient = jnp.exp(scores - log_sums[..., None]), widened(gradient)
    of_scores = weights * (gradient @ value.mT - (gradient * attended).sum(-1, keepdims=True))
    of_scores *= scale
    shared = (of_scores.mT @ widened(query), weights.mT @ gradient)
    return [
        of_scores @ key,
        *(each.reshape(len(each), -1, copies, *each.shape[-2:]).sum(2) for each in shared),
    ]
