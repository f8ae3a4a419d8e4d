"""Attention: softmax(query @ key^T * scale + mask) @ value, over [batch, heads, length, width].

Several query heads may share a key head. A sink is one more score for each head, with no value.
The card's kernels add the mask and the sink before they scale, so both are scaled too. Only
`scaled_dot_product_attention` makes up for that, and only for its mask.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ops.registry import op
from ttrt.tensor.shards import Shard, Shards, joined, spread

_BLOCK = 128
"""How many queries are scored at once, so that memory does not grow with the length squared."""


def score_scale(scale: float | None, query: Shard) -> float:
    return query.shape[-1] ** -0.5 if scale is None else scale


def query_blocks(length: int) -> Iterator[slice]:
    return (slice(start, min(start + _BLOCK, length)) for start in range(0, length, _BLOCK))


def key_ages(rows: slice, columns: slice, start: int = 0) -> Shard:
    """How far each key lies before each query, when query 0 is at position `start`."""
    queries = torch.arange(start + rows.start, start + rows.stop)
    return queries[:, None] - torch.arange(columns.start, columns.stop)


def require_one_mask(mask: Shard | None, is_causal: bool) -> None:
    if is_causal and mask is not None:
        raise Error("it cannot be causal and also have a mask")


def attend(
    arithmetic: Arithmetic,
    query: Shard,
    key: Shard,
    value: Shard,
    scale: float,
    mask: Shard | None = None,
    sink: Shard | None = None,
    *,
    is_causal: bool = False,
) -> Shard:
    """`mask` and `sink` join the scores after scaling. A query that sees nothing gives zeros."""
    if sink is not None:  # A key of zeros, whose whole score comes from the mask.
        rows = (1 if mask is None else len(mask), *query.shape[1:3])
        mask = query.new_zeros(()) if mask is None else mask
        columns = mask.expand(*rows, key.shape[2]), sink.reshape(rows[1], 1, 1).expand(*rows, 1)
        mask = torch.cat(columns, -1)
        key, value = (functional.pad(values, (0, 0, 0, 1)) for values in (key, value))
    if query.shape[-1] != key.shape[-1]:
        raise Error(f"its queries have width {query.shape[-1]}, and its keys {key.shape[-1]}")
    return arithmetic.attend(query, key, value, mask, scale, is_causal)


def attend_within(
    arithmetic: Arithmetic,
    ages: range,
    query: Shard,
    key: Shard,
    value: Shard,
    scale: float,
    mask: Shard | None = None,
    sink: Shard | None = None,
    start: int = 0,
) -> Shard:
    """Each query sees only the keys whose age is one of `ages`."""
    length, parts = key.shape[2], []
    for rows in query_blocks(query.shape[2]):
        oldest, newest = start + rows.start - ages[-1], start + rows.stop - ages[0]
        columns = slice(min(max(oldest, 0), length - 1), min(newest, length))
        age = key_ages(rows, columns, start)
        if mask is None:
            given = query.new_zeros(1, 1, 1, 1)
        else:
            given = mask.expand(-1, -1, query.shape[2], length)[:, :, rows, columns]
        bias = torch.where((age >= ages.start) & (age < ages.stop), given, -torch.inf)
        parts.append(
            attend(
                arithmetic,
                query[:, :, rows],
                key[:, :, columns],
                value[:, :, columns],
                scale,
                bias,
                sink,
            )
        )
    return torch.cat(parts, 2)


@op("scaled_dot_product_attention")
def prefill(
    query: Shard,
    key: Shard,
    value: Shard,
    attention_mask: Shard | None,
    attention_sink: Shard | None,
    is_causal: bool,
    scale: float | None,
    sliding_window_size: int | None,
    arithmetic: Arithmetic,
) -> Shard:
    """A causal window ends at its query. Any other reaches half its size to each side."""
    require_one_mask(attention_mask, is_causal)
    queries, keys, scale = query.shape[2], key.shape[2], score_scale(scale, query)
    if is_causal and queries != keys:
        raise Error(f"causal attention needs as many queries as keys, not {queries} and {keys}")
    if attention_sink is None and not sliding_window_size:
        return attend(arithmetic, query, key, value, scale, attention_mask, is_causal=is_causal)
    window = sliding_window_size or 2 * max(queries, keys)
    ages = range(window) if is_causal else range(-(window // 2), window // 2 + 1)
    sink = None if attention_sink is None else attention_sink * scale
    return attend_within(arithmetic, ages, query, key, value, scale, attention_mask, sink)


def latent_values(key: Shard, value: Shard | None, head_dim_v: int) -> Shard:
    return (key if value is None else value)[..., :head_dim_v]


@op("flash_mla_prefill")
def latent_prefill(
    query: Shard,
    key: Shard,
    value: Shard | None,
    attention_mask: Shard | None,
    head_dim_v: int,
    is_causal: bool,
    scale: float | None,
    arithmetic: Arithmetic,
) -> Shard:
    mask = None if attention_mask is None else attention_mask * score_scale(scale, query)
    value = latent_values(key, value, head_dim_v)
    return prefill(query, key, value, mask, None, is_causal, scale, None, arithmetic)


def _index_scores(
    arithmetic: Arithmetic, query: Shard, key: Shard, weights: Shard, start: int
) -> Shard:
    batch, heads, queries, _ = query.shape
    scores = query.new_zeros(batch, queries, key.shape[2])
    for head in range(heads):
        scores.addcmul_(arithmetic.product(query[:, head], key[:, 0].mT).relu(), weights[:, head])
    future = torch.ones(scores.shape[1:], dtype=torch.bool).triu_(start + 1)
    return scores.masked_fill_(future, -torch.inf)[:, None]


@op("indexer_score_dsa")
def indexer_score(
    query: Shards,
    key: Shards,
    weights: Shards,
    chunk_start_idx: int,
    cluster_axis: int | None,
    op: Op,
    grid: Grid,
    arithmetic: Arithmetic,
) -> Shards:
    """The devices along `cluster_axis` hold consecutive parts of one chunk of queries."""
    ranks = (grid.group(device, cluster_axis).index(device) for device in grid.local)
    starts = (chunk_start_idx + rank * op["query"].shape[2] for rank in ranks)
    columns = (spread(value, len(grid.local)) for value in (query, key, weights))
    return joined(list(map(partial(_index_scores, arithmetic), *columns, starts)))
