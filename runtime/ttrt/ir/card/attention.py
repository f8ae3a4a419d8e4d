"""Attention over whole sequences, and over a cache."""

from ttrt.ir.card.attention_buffers import (
    cores_for_a_head,
    decode_bytes,
    decode_chunk,
    prefill_bytes,
)
from ttrt.ir.card.launch import (
    BF4,
    BF8,
    BF16,
    DECOMPOSE,
    HEIGHT,
    I32,
    INTERLEAVED,
    RECONFIGURE,
    RELAYOUT,
    RESHAPE,
    ROW_MAJOR,
    TILED,
    U16,
    Launch,
)
from ttrt.ir.card.storage import is_sharded, matrix, width
from ttrt.ir.types import TILE, BufferType

_NARROW_FLOATS = (BF16, BF8, BF4)
_FOLD_INTO_MASK = "Put it all in the mask, and turn is_causal off."
_MOST_CORES_FOR_A_HEAD = 64
_PAGES_IN_A_READ = 8


def _check_heads(card: Launch) -> None:
    card.expect("query key value", _NARROW_FLOATS, TILED, [INTERLEAVED])
    query, key = card["query"].shape, card["key"].shape
    rule = f"the width of a head must be a multiple of {TILE}"
    card.require(query[3] % TILE == 0, rule, "Pad the heads with zeros, and state the scale.")
    rule = "the heads of `key` must divide those of `query`"
    card.require(query[1] % key[1] == 0, rule, "Repeat the keys and values.")
    if card.has("value") and not card.has("head_dim_v"):
        card.require(
            card["value"].shape[3] == query[3], "`value` must be as wide as `query`", RESHAPE
        )
    if config := card.op.fields.get("program_config"):
        chunks = config["q_chunk_size"], config["k_chunk_size"]
        rule = f"chunk sizes are positive multiples of {TILE}"
        card.require(all(size and size % TILE == 0 for size in chunks), rule, RECONFIGURE)
    card.gives(card["query"].dtype, TILED)


def prefill(card: Launch) -> None:
    query, key = card["query"].shape, card["key"].shape
    card.expect("attention_mask attention_sink", _NARROW_FLOATS, TILED, buffer=BufferType.DRAM)
    card.require(query[0] == key[0], "`query` and `key` must have the same batch", RESHAPE)
    if card.op["is_causal"]:
        rule = "causal attention needs as many queries as keys"
        card.require(query[2] == key[2], rule, _FOLD_INTO_MASK)
    if card.has("attention_mask"):
        is_alone = not card.op["is_causal"] and not card.op.fields.get("sliding_window_size")
        card.require(is_alone, "a mask excludes is_causal and a sliding window", _FOLD_INTO_MASK)
        rule = "the mask needs a row for each query and a column for each key"
        card.require(
            card["attention_mask"].shape[2:] == (query[2], key[2]), rule, "Repeat the mask."
        )
    if card.has("attention_sink"):
        holds = card["attention_sink"].shape == (1, query[1], 1, 1)
        card.require(holds, "`attention_sink` must be [1, heads, 1, 1]", RESHAPE)
    _check_heads(card)
    card.run(prefill_bytes(card))


def chunked_prefill(card: Launch) -> None:
    card.expect("chunk_start_idx", (I32,))
    card.expect("page_table", (I32,), ROW_MAJOR)
    pages = width(card["page_table"])
    rule = f"a row of `page_table` must have a multiple of {_PAGES_IN_A_READ} pages"
    card.require(pages % _PAGES_IN_A_READ == 0, rule, "Pad the table.")
    rule = "the cache must be at least as long as `query`"
    card.require(pages * card["key"].shape[2] >= card["query"].shape[2], rule, RESHAPE)
    _check_heads(card)
    card.run(prefill_bytes(card))


def decode(card: Launch) -> None:
    query, key = card["query"], card["key"]
    card.expect("query", _NARROW_FLOATS, sharding=(INTERLEAVED, HEIGHT))
    card.expect("key value", _NARROW_FLOATS, TILED, buffer=BufferType.DRAM)
    card.expect("result", sharding=(INTERLEAVED, HEIGHT))
    card.expect("attention_sink", (BF16,), TILED, buffer=BufferType.DRAM)
    if not is_sharded(query):
        card.expect("query", buffer=BufferType.DRAM)
    if query.layout is ROW_MAJOR:
        rule = "a row-major `query` and its result must be sharded"
        card.require(is_sharded(query) and is_sharded(card.result), rule, RELAYOUT)
    if key.shape[1] > 1:
        card.expect("query", (BF16,))
        card.expect("result", sharding=[INTERLEAVED])
    if card.has("head_dim_v"):
        card.require(card.op["is_causal"], "latent attention must be causal", DECOMPOSE)
    if card.has("attention_mask"):
        _check_decode_mask(card)
    if card.op["is_causal"] and card.has("cur_pos_tensor"):
        positions = card["cur_pos_tensor"]
        rule = "`cur_pos_tensor` must be one row-major row"
        card.require(is_sharded(positions) or matrix(positions)[0] == 1, rule, RELAYOUT)
    if card.has("page_table"):
        check_page_table(card)
        if card.op["is_causal"]:
            card.expect("cur_pos_tensor", (I32,), ROW_MAJOR)
    else:
        rule = f"the length of the cache must be a multiple of {TILE}, and of k_chunk_size"
        card.require(key.shape[2] % max(decode_chunk(card), TILE) == 0, rule, RESHAPE)
    _check_decode_config(card)
    card.gives(query.dtype, query.layout)
    card.run(decode_bytes(card))


def _check_decode_config(card: Launch) -> None:
    chunk = (card.op.fields.get("program_config") or {}).get("k_chunk_size") or TILE
    rule = f"k_chunk_size must be a power of two, from {TILE}"
    card.require(chunk >= TILE and chunk.bit_count() == 1, rule, RECONFIGURE)
    rule = f"at most {_MOST_CORES_FOR_A_HEAD} cores can share a head"
    card.require(cores_for_a_head(card) <= _MOST_CORES_FOR_A_HEAD, rule, "Give a program config.")


def _check_decode_mask(card: Launch) -> None:
    card.expect("attention_mask", _NARROW_FLOATS)
    card.require(not card.op["is_causal"], "a mask excludes is_causal", _FOLD_INTO_MASK)
    mask, query = card["attention_mask"], card["query"]
    holds = (mask.shape[2], mask.padded_shape[2]) == (query.shape[2], query.padded_shape[2])
    card.require(
        holds, "the mask needs a row for each head, in the layout of `query`", "Repeat the mask."
    )


def check_page_table(card: Launch) -> None:
    card.expect("page_table", (U16 if is_sharded(card["page_table"]) else I32,), ROW_MAJOR)
