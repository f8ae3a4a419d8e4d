"""Attention over whole sequences, and over a cache."""

from ttrt.card.launch import DECOMPOSE, LAUNCHERS, RECONFIGURE, RELAYOUT, RESHAPE, Launch, launches
from ttrt.card.storage import batches, is_sharded, matrix, tiles, width
from ttrt.card.terms import BF4, BF8, BF16, HEIGHT, I32, INTERLEAVED, ROW_MAJOR, TILED, U16
from ttrt.ir.fields import Record
from ttrt.ir.types import TILE, BufferType, ceil_div

_LARGEST_CHUNK = 512
_DYNAMIC_CHUNK_TILES = 8
_USUAL_CORES_FOR_A_HEAD = 16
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


@launches("scaled_dot_product_attention", "flash_mla_prefill")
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


@launches("chunked_scaled_dot_product_attention")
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


@launches(
    "scaled_dot_product_attention_decode",
    "paged_scaled_dot_product_attention_decode",
    "paged_flash_multi_latent_attention_decode",
)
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
    card.gives_like(query)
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


def _config(card: Launch) -> Record:
    return card.op.fields.get("program_config") or {}


def _cores(card: Launch) -> int:
    grid = _config(card).get("compute_with_storage_grid_size")
    return int(grid["x"] * grid["y"]) if grid else card.chip.cores


def _key_and_value_bytes(card: Launch, chunk: int) -> int:
    """Two chunks of each, so that one is read while the other is used."""
    key, value = card["key"], card["value" if card.has("value") else "key"]
    row = (
        tiles(width(key)) * key.dtype.tile_bytes
        + tiles(width(card.result)) * value.dtype.tile_bytes
    )
    return 2 * chunk * row


def prefill_bytes(card: Launch) -> int:
    """A core takes a chunk of queries past each chunk of keys."""
    query, config, made = card["query"], _config(card), tiles(width(card.result))
    rows, columns = tiles(config.get("q_chunk_size", TILE)), key_tiles(card)
    chunks = ceil_div(tiles(query.shape[2]), rows)
    takes_pairs = card.op.fields.get("is_causal", True) and chunks % 2 == 0
    depth = 2 if takes_pairs or batches(query) * chunks > _cores(card) else 1
    size = (depth * rows * tiles(width(query)) + 2 * made) * query.dtype.tile_bytes
    size += (rows * columns + 2 * rows * made + 5 * rows + 3) * BF16.tile_bytes
    if card.has("attention_mask"):
        size += 2 * rows * columns * card["attention_mask"].dtype.tile_bytes
    return size + _key_and_value_bytes(card, columns)


def decode_chunk(card: Launch) -> int:
    """How many positions of the cache a core takes at once. 0 leaves that to the kernel."""
    if chosen := _config(card).get("k_chunk_size"):
        return int(chosen)
    if card.has("page_table"):
        return 0 if _config(card) else TILE
    length = card["key"].shape[2]
    return min(length & -length, _LARGEST_CHUNK)


def key_tiles(card: Launch) -> int:
    """The tiles in a chunk of keys, for the circular buffers and for the arithmetic alike."""
    if LAUNCHERS[card.op.name] is decode:
        return tiles(decode_chunk(card)) or _DYNAMIC_CHUNK_TILES
    return tiles(_config(card).get("k_chunk_size") or TILE)


def cores_for_a_head(card: Launch) -> int:
    config, heads = _config(card), card["query"].shape[1] * card["key"].shape[1]
    most = 1 if card.has("page_table") else _cores(card)
    if config:
        most = config.get("max_cores_per_head_batch") or _USUAL_CORES_FOR_A_HEAD
    return max(1, min(most, _cores(card) // heads))


def decode_bytes(card: Launch) -> int:
    """The first core of a head also holds the partial results of all its others."""
    query, chunk = card["query"], key_tiles(card)
    rows, made = tiles(query.shape[2]), tiles(width(card.result))
    partials = (cores_for_a_head(card) - 1) * (made + 2)
    count = rows * (2 * tiles(width(query)) + 2 * chunk + 4 * made + 13 + partials) + 2
    is_halved = card.op["is_causal"] and query.shape[2] <= TILE // 2 and query.dtype is BF16
    size = count * BF16.tile_bytes // (2 if is_halved else 1)
    size += 0 if is_sharded(card.result) else rows * made * query.dtype.tile_bytes
    return size + _key_and_value_bytes(card, chunk)
