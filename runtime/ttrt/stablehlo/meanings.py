"""What the compiler's custom calls compute, in jax.numpy. None of this uses ttrt's formulas.

A function takes the call's operands, and its attributes by name. Attention is over [batch, heads,
length, width], a step of decoding over [1, batch, heads, width], and a paged cache is [pages,
heads, page length, width]. Floats arrive as float32, and each result is rounded once.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ttrt.errors import UnsupportedError

SUM_OVER_CLUSTER = "ttrt.sum_over_cluster"
"""A call that stands for an all_reduce along the call's `cluster_axis`."""


def _attend(
    query: Array,
    key: Array,
    value: Array,
    *,
    scale: float | None,
    mask: Array | None = None,
    positions: Array | None = None,
    window: int | None = None,
) -> Array:
    """`positions` are the queries' own, and they see no later key."""
    key, value = (jnp.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query @ key.swapaxes(2, 3) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        mask = mask[:, None] if mask.ndim == 3 else mask
        scores = jnp.where(mask, scores, -jnp.inf) if mask.dtype == bool else scores + mask
    if positions is not None:
        ages = positions[..., None] - jnp.arange(key.shape[2])
        scores = jnp.where((ages >= 0) & (ages < (window or jnp.inf)), scores, -jnp.inf)
    elif window:
        raise UnsupportedError("a sliding window has a meaning here only if it is causal")
    return jax.nn.softmax(scores, where=scores != -jnp.inf) @ value


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    *,
    is_causal: bool = True,
    scale: float | None = None,
    sliding_window_size: int | None = None,
) -> Array:
    positions = jnp.arange(query.shape[2]) if is_causal else None
    window = sliding_window_size
    return _attend(query, key, value, scale=scale, mask=mask, positions=positions, window=window)


def _optional(given: tuple[Array, ...], *present: bool) -> list[Any]:
    if sum(present) != len(given):
        raise UnsupportedError("its attributes do not match its operands")
    remaining = iter(given)
    return [next(remaining) if is_there else None for is_there in present]


def latent_attention(
    query: Array,
    key: Array,
    *rest: Array,
    head_dim_v: int,
    has_value: bool = False,
    has_attention_mask: bool = False,
    **others: Any,
) -> Array:
    value, mask = _optional(rest, has_value, has_attention_mask)
    return attention(query, key, key[..., :head_dim_v] if value is None else value, mask, **others)


def decode(
    query: Array,
    key: Array,
    value: Array,
    positions: Array | None,
    mask: Array | None = None,
    *,
    is_causal: bool = True,
    scale: float | None = None,
    sliding_window_size: int | None = None,
    has_attention_mask: bool = False,
    has_attention_sink: bool = False,
) -> Array:
    if has_attention_sink:
        raise UnsupportedError("the front end gives an attention sink no meaning on the CPU")
    if mask is not None:
        mask = mask.reshape(-1, mask.shape[-2], 1, mask.shape[-1])
    seen = positions[:, None, None] if is_causal and positions is not None else None
    tokens, window = query[0, :, :, None], sliding_window_size
    found = _attend(tokens, key, value, scale=scale, mask=mask, positions=seen, window=window)
    return found[None, :, :, 0]


def _unpaged(cache: Array, table: Array) -> Array:
    pages = jnp.take(cache, table, 0, mode="clip").swapaxes(1, 2)
    return pages.reshape(*pages.shape[:2], -1, cache.shape[-1])


def paged_decode(
    query: Array,
    key: Array,
    value: Array,
    table: Array,
    *rest: Array,
    has_attention_mask: bool = False,
    has_cur_pos_tensor: bool = False,
    **others: Any,
) -> Array:
    sink = others.get("has_attention_sink", False)
    mask, positions, _ = _optional(rest, has_attention_mask, has_cur_pos_tensor, sink)
    return decode(query, _unpaged(key, table), _unpaged(value, table), positions, mask, **others)


def paged_latent_decode(
    query: Array, key: Array, *rest: Array, head_dim_v: int, has_value: bool = False, **others: Any
) -> Array:
    values = () if has_value else (key[..., :head_dim_v],)
    return paged_decode(query, key, *values, *rest, **others)


def chunked_attention(
    query: Array,
    key: Array,
    value: Array,
    table: Array,
    start: Array,
    *,
    scale: float | None = None,
) -> Array:
    positions = start.ravel()[0] + jnp.arange(query.shape[2])
    key, value = _unpaged(key, table), _unpaged(value, table)
    return _attend(query, key, value, scale=scale, positions=positions)


def fill_cache(cache: Array, values: Array, *, batch_offset: int = 0) -> Array:
    return lax.dynamic_update_slice(cache, values, (batch_offset, 0, 0, 0))


def update_cache(cache: Array, values: Array, position: Array, *, batch_offset: int = 0) -> Array:
    if batch_offset:
        raise UnsupportedError("the front end gives a batch_offset no meaning on the CPU")
    if values.shape[0] == 1 and values.shape[2] == len(cache):  # As [1, heads, batch, width].
        values = values.swapaxes(0, 2)
    return cache.at[:, :, position].set(values)


def paged_update_cache(
    cache: Array, values: Array, positions: Array, table: Array, *, share_cache: bool = False
) -> Array:
    """A user whose position is negative is passed over."""
    heads, length = cache.shape[1:3]
    pages = table[jnp.arange(len(positions)), positions // length]
    pages = jnp.where(positions < 0, len(cache), pages)
    return cache.at[pages, :, positions % length].set(values[0, :, :heads], mode="drop")


def paged_fill_cache(cache: Array, values: Array, table: Array, user: Array | None = None) -> Array:
    places, length = jnp.arange(values.shape[2]), cache.shape[2]
    users = jnp.arange(len(values)) if user is None else user.ravel()
    pages = table[users[:, None], places // length]
    return cache.at[pages, :, places % length].set(values.swapaxes(1, 2))


def sparse_matmul(
    a: Array,
    b: Array,
    sparsity: Array,
    *,
    is_input_a_sparse: bool = False,
    is_input_b_sparse: bool = True,
    nnz: int = 0,
) -> Array:
    """`b` has a matrix for each expert. A product is zero where `sparsity` is."""
    products = a @ b if is_input_a_sparse else jnp.einsum("abmk,cekn->abcemn", a, b)
    return jnp.where(sparsity.reshape(*products.shape[:-2], 1, 1) != 0, products, 0)


def dispatch(
    tokens: Array, experts: Array, _mapping: Array, *, num_devices: int, cluster_axis: int
) -> tuple[Array, ...]:
    """Seen as a whole, each device gets every token."""
    return tuple(jnp.tile(x.swapaxes(0, 1), (1, num_devices, 1, 1)) for x in (tokens, experts))


def combine(
    results: Array,
    experts: Array,
    _mapping: Array,
    *,
    num_devices: int,
    cluster_axis: int,
    num_experts_per_tok: int,
    output_shard_dim: int = 1,
) -> Array:
    """For each token, the results of the experts that it chose."""
    count = experts.shape[2] // num_devices
    by_expert = results.reshape(len(results), -1, results.shape[-1])
    chosen = by_expert[experts[0, 0, :count].T, jnp.arange(count)]
    return jnp.expand_dims(chosen, 3 - output_shard_dim)


def remap(
    scores: Array, _mapping: Array, experts: Array, *, reduction_size: int, num_devices: int = 1
) -> tuple[Array, Array]:
    """The scores of the chosen experts, and which experts each group of tokens needs."""
    chosen = (experts[..., None] == jnp.arange(scores.shape[-1])).any(-2)
    padded = jnp.pad(chosen[0, 0], ((0, -chosen.shape[2] % reduction_size), (0, 0)))
    needed = padded.reshape(1, 1, -1, reduction_size, scores.shape[-1]).any(-2)
    return jnp.where(chosen, scores, 0), needed


def rms_norm(
    x: Array,
    weight: Array | float = 1.0,
    bias: Array | float = 0.0,
    *,
    normalized_shape: tuple[int, ...] = (0,),
    epsilon: float = 1e-12,
) -> Array:
    axes = tuple(range(-len(normalized_shape), 0))
    return x * lax.rsqrt(jnp.mean(x * x, axes, keepdims=True) + epsilon) * weight + bias


def distributed_rms_norm(
    x: Array,
    weight: Array | float = 1.0,
    residual: Array | float = 0.0,
    *,
    cluster_axis: int,
    epsilon: float = 1e-12,
) -> Array:
    x = x + residual
    squares = jnp.sum(x * x, -1, keepdims=True)
    both = jnp.stack([squares, jnp.full_like(squares, x.shape[-1])])
    total, count = jax.ffi.ffi_call(SUM_OVER_CLUSTER, jax.ShapeDtypeStruct(both.shape, x.dtype))(
        both
    )
    return x * lax.rsqrt(total / count + epsilon) * weight


def gather(x: Array, index: Array, *, dim: int = 0, sparse_grad: bool = False) -> Array:
    """As torch.gather, whose index may be the smaller in any dimension."""
    sizes = [None if at == dim % x.ndim else size for at, size in enumerate(index.shape)]
    return jnp.take_along_axis(x[tuple(map(slice, sizes))], index, dim, mode="clip")


def topk(
    x: Array, *, k: int = 1, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    indices = jnp.argsort(x, dim, descending=largest).take(jnp.arange(k), dim)
    return jnp.take_along_axis(x, indices, dim), indices


def argmax(x: Array, *, dim: int = -1, keepdim: bool = False) -> Array:
    return x.argmax(dim)


def indexer_scores(
    query: Array, key: Array, weights: Array, *, chunk_start_idx: int = 0, cluster_axis: int = 0
) -> Array:
    scores = (jax.nn.relu(query @ key.swapaxes(2, 3)) * weights).sum(1)
    return jnp.where(jnp.tril(jnp.ones_like(scores, bool), chunk_start_idx), scores, -jnp.inf)


_RANKING: dict[str, Callable[..., Any]] = {
    "tenstorrent.topk": topk,
    "tenstorrent.topk_values": lambda x, **options: topk(x, **options)[0],
    "tenstorrent.topk_indices": lambda x, **options: topk(x, **options)[1],
    "tenstorrent.argmax": argmax,
}
MEANINGS: dict[str, Callable[..., Any]] = {
    "tt.scaled_dot_product_attention": attention,
    "tt.scaled_dot_product_attention_decode": decode,
    "tt.paged_scaled_dot_product_attention_decode": paged_decode,
    "tt.chunked_scaled_dot_product_attention": chunked_attention,
    "tt.flash_mla_prefill": latent_attention,
    "tt.paged_flash_mla_decode": paged_latent_decode,
    "tt.fill_cache": fill_cache,
    "tt.update_cache": update_cache,
    "tt.paged_fill_cache": paged_fill_cache,
    "tt.paged_update_cache": paged_update_cache,
    "tt.sparse_matmul": sparse_matmul,
    "tt.all_to_all_dispatch": dispatch,
    "tt.all_to_all_combine": combine,
    "tt.moe_expert_token_remap": remap,
    "tenstorrent.scaled_dot_product_attention": attention,
    "tenstorrent.rms_norm": rms_norm,
    "tenstorrent.distributed_rms_norm": distributed_rms_norm,
    "tenstorrent.gather": gather,
    "tenstorrent.gather_dim": gather,
    "tt.indexer_score_dsa": indexer_scores,
    **_RANKING,
}
WHOLE_ONLY = (dispatch, combine, remap, indexer_scores, *_RANKING.values())
"""These are stated for whole tensors, and mean something else for one device's share."""
