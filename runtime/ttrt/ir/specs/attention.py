"""Attention, with the ops on its heads, positions and caches."""

from functools import partial

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.shapes import broadcast
from ttrt.ir.specs.spec import Work, declare, differs_in_cluster
from ttrt.ir.types import Shape, TensorRef


def attention_shape(op: Op, *, is_cached: bool = False) -> Shape:
    query, key, value = op["query"].shape, op["key"].shape, (op.fields["value"] or op["key"]).shape
    # torch's fused kernel does not check these, and kills the process.
    if 0 in key or key[:-1] != value[:-1]:
        raise Error(
            f"its keys, {list(key)}, are empty or do not pair with its values, {list(value)}"
        )
    batch = query[:1] if is_cached else broadcast(query[:1], key[:1])
    return *batch, *query[1:-1], op.fields.get("head_dim_v", value[-1])


def _indexer_shape(op: Op) -> Shape:
    batch, _, queries, _ = op["query"].shape
    return batch, 1, queries, op["key"].shape[2]


def _cache_of(op: Op) -> TensorRef:
    cache: TensorRef = op["cache" if "cache" in op.fields else "key"]
    return cache


def capacity(op: Op) -> int:
    """How many positions the cache of `op` has for each user."""
    table = op.fields.get("page_table")
    if table and len(table.shape) != 2:
        raise Error(f"a page table has shape [users, pages], not {list(table.shape)}")
    return int(_cache_of(op).shape[2] * (table.shape[-1] if table else 1))


def _early_positions(op: Op) -> int:
    """Any position below the capacity is valid, but attention takes longer with each."""
    return min(capacity(op), 128)


def _page_count(op: Op) -> int:
    return _cache_of(op).shape[0]


def chunk_starts(op: Op) -> int:
    return capacity(op) - int(op["query"].shape[2]) + 1


def batch_offsets(op: Op) -> int:
    return int(op["input"].shape[2] - op["slice_size"] + 1)


declare("scaled_dot_product_attention", "flash_mla_prefill", shape=attention_shape)
declare("indexer_score_dsa", shape=_indexer_shape, varies=differs_in_cluster)

_over_cache = partial(declare, shape=partial(attention_shape, is_cached=True))
_over_cache("scaled_dot_product_attention_decode", indexes={"cur_pos_tensor": _early_positions})
_over_cache(
    *("paged_scaled_dot_product_attention_decode", "paged_flash_multi_latent_attention_decode"),
    indexes={"page_table": _page_count, "cur_pos_tensor": _early_positions},
)
_over_cache(
    "chunked_scaled_dot_product_attention",
    indexes={"page_table": _page_count, "chunk_start_idx": chunk_starts},
)

declare("concatenate_heads", "nlp_concat_heads", work=Work.REORDERS)
declare("nlp_concat_heads_decode", "split_query_key_value_and_split_heads", work=Work.MOVES)
declare("nlp_create_qkv_heads_decode", work=Work.MOVES, indexes={"batch_offset": batch_offsets})
declare("rotary_embedding", "rotary_embedding_llama")

_cache_update = partial(declare, work=Work.MOVES, writes=("cache",))
_cache_update("fill_cache")
_cache_update("update_cache", indexes={"update_index": capacity})
_cache_update(
    "paged_fill_cache",
    indexes={"page_table": _page_count, "batch_idx_tensor": lambda op: op["page_table"].shape[0]},
)
_cache_update("paged_update_cache", indexes={"update_index": capacity, "page_table": _page_count})
