"""Attention over a key and value cache, plain or paged: decode, and prefill in chunks."""

from collections.abc import Sequence

import torch

from ttrt.ir.program import Op
from ttrt.ir.specs.attention import capacity, chunk_starts
from ttrt.ops.attention import attend, attend_within, latent_values, require_one_mask, score_scale
from ttrt.ops.kv_cache import SKIPPED, checked_pages, checked_positions
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.indexing import checked_indices
from ttrt.tensor.pages import has_packed_pages, read_pages
from ttrt.tensor.shards import Shard


def _history(
    caches: Sequence[Shard], page_table: Shard | None, user: int, positions: slice
) -> list[Shard]:
    """What each cache holds for one user, as a batch of one."""
    if page_table is None:
        own = (read_pages(c, [user]) if has_packed_pages(c) else c[user, None] for c in caches)
        return [tokens[:, :, positions] for tokens in own]
    size = caches[0].shape[2]
    first, skip = divmod(positions.start, size)
    entries = page_table[user, first : -(-positions.stop // size)]
    pages = checked_pages(entries, caches[0]).tolist()
    return [_tokens(c, pages)[None, :, skip : positions.stop - first * size] for c in caches]


def _tokens(cache: Shard, pages: list[int]) -> Shard:
    """Those pages end to end, as [heads, positions, width]."""
    return read_pages(cache, pages).transpose(0, 1).flatten(1, 2)


def _wide(result: Result) -> torch.dtype:
    """Caches come as they are stored, so that only the part in use is converted."""
    return torch.promote_types(result.dtype, torch.float32)


@op("chunked_scaled_dot_product_attention", operands=Operands.STORED)
def chunked_prefill(
    query: Shard,
    key: Shard,
    value: Shard,
    page_table: Shard,
    chunk_start_idx: Shard,
    scale: float | None,
    result: Result,
    op: Op,
) -> Shard:
    start = int(checked_indices(chunk_start_idx, chunk_starts(op), "starts that fit the cache"))
    end, scale, dtype = start + query.shape[2], score_scale(scale, query), _wide(result)
    parts = []
    for user, chunk in enumerate(query.to(dtype)[:, None]):
        history = _history((key, value), page_table, user, slice(0, end))
        keys, values = (tokens.to(dtype) for tokens in history)
        parts.append(
            attend_within(result.arithmetic, range(end), chunk, keys, values, scale, start=start)
        )
    return torch.cat(parts)


@op(
    "scaled_dot_product_attention_decode",
    "paged_scaled_dot_product_attention_decode",
    operands=Operands.STORED,
)
def decode(
    query: Shard,
    key: Shard,
    value: Shard,
    page_table: Shard | None,
    attention_mask: Shard | None,
    cur_pos_tensor: Shard | None,
    attention_sink: Shard | None,
    is_causal: bool,
    scale: float | None,
    sliding_window_size: int | None,
    result: Result,
    op: Op,
) -> Shard:
    """One token for each user, as [1, users, heads, width]. A skipped user gets zeros.

    Unless it is causal, the card reads no positions, and puts every user at the end of the cache.
    """
    require_one_mask(attention_mask, is_causal)
    (_, users, heads, _), length = query.shape, capacity(op)
    scale, dtype = score_scale(scale, query), _wide(result)
    positions = [length - 1] * users
    if is_causal and cur_pos_tensor is not None:
        positions = checked_positions(cur_pos_tensor, users, op)
    masks = sink = None
    if attention_mask is not None:  # Batch and heads may each be 1.
        masks = (attention_mask.to(dtype) * scale).flatten(0, 1).expand(users, -1, length)
    if attention_sink is not None:  # Padded to a tile, of which the first column counts.
        sink = attention_sink[:heads, 0] if attention_sink.dim() == 2 else attention_sink
        sink = sink.to(dtype) * scale

    output = torch.zeros(users, heads, value.shape[-1], dtype=dtype)
    for user, position in enumerate(positions):
        if position == SKIPPED:
            continue
        seen = slice(max(position + 1 - (sliding_window_size or length), 0), position + 1)
        keys, values = (each.to(dtype) for each in _history((key, value), page_table, user, seen))
        token = query[:, user, :, None].to(dtype)
        mask = None if masks is None else masks[user, None, :, None, seen]
        output[user] = attend(result.arithmetic, token, keys, values, scale, mask, sink)[0, :, 0]
    return output[None]


@op("paged_flash_multi_latent_attention_decode", operands=Operands.STORED)
def latent_decode(
    query: Shard,
    key: Shard,
    value: Shard | None,
    page_table: Shard,
    attention_mask: Shard | None,
    cur_pos_tensor: Shard | None,
    attention_sink: Shard | None,
    head_dim_v: int,
    is_causal: bool,
    scale: float | None,
    result: Result,
    op: Op,
) -> Shard:
    tensors = query, key, latent_values(key, value, head_dim_v), page_table, attention_mask
    return decode(*tensors, cur_pos_tensor, attention_sink, is_causal, scale, None, result, op)
