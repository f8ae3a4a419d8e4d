"""What surrounds attention: caches, rotary embeddings, and the splitting and joining of heads."""

from ttrt.card.launch import RESHAPE, RESHARD, RETYPE, Launch, accumulates_in_float32, launches
from ttrt.card.ops.attention import check_page_table
from ttrt.card.ops.layout import tilized
from ttrt.card.storage import is_sharded, matrix, place, shard, sharding, tiles, width
from ttrt.card.terms import (
    BF8,
    BF16,
    BLOCK,
    F32,
    FLOATS,
    HEIGHT,
    I32,
    INTERLEAVED,
    ROW_MAJOR,
    TILED,
    U32,
    WIDTH,
)
from ttrt.ir.types import TILE, BufferType, MemoryConfig

_PAD_HEADS = "Pad the heads, or use reshape and permute."


def _require_whole_rows(card: Launch, name: str, rows: int) -> None:
    """A sharded operand is cut between rows, into shards that divide `rows`."""
    if is_sharded(type := card[name]):
        height, length = shard(type)
        holds = place(type).layout is not WIDTH and length == matrix(type)[1] and rows % height == 0
        card.require(holds, f"the shards of `{name}` must be equal sets of whole rows", RESHARD)


def _check_cache(card: Launch) -> None:
    card.expect("cache", (F32, BF16, BF8), TILED, [INTERLEAVED])
    card.expect("input", (F32, BF16, BF8), TILED)


@launches("fill_cache")
def fill_cache(card: Launch) -> None:
    _check_cache(card)
    input = card["input"]
    card.require(input.dtype is card["cache"].dtype, "`input` must have the cache's dtype", RETYPE)
    _require_whole_rows(card, "input", input.padded_shape[-2])


@launches("update_cache")
def update_cache(card: Launch) -> None:
    card.meets_host = True  # The runtime reads the index.
    _check_cache(card)
    _require_whole_rows(card, "input", matrix(card["input"])[0])
    in_between = 8 * tiles(width(card["cache"])) * BF16.tile_bytes
    card.kernel(_update_bytes(card, TILE) + in_between)


def _update_bytes(card: Launch, users: int) -> int:
    """A row of tiles for each user, and six on their way out of tiles and back."""
    cache = card["cache"]
    return (users + 6) * tiles(width(cache)) * cache.dtype.tile_bytes


@launches("paged_fill_cache")
def paged_fill_cache(card: Launch) -> None:
    card.expect("cache input", FLOATS, sharding=[INTERLEAVED])
    card.expect("page_table", (I32,), sharding=[INTERLEAVED])
    card.expect("batch_idx_tensor", (I32, U32), ROW_MAJOR, buffer=BufferType.DRAM)
    rule = "`input` must have the cache's dtype"
    card.require(card["input"].dtype is card["cache"].dtype, rule, RETYPE)


@launches("paged_update_cache")
def paged_update_cache(card: Launch) -> None:
    input = card["input"]
    card.expect("cache", FLOATS, TILED, [INTERLEAVED])
    card.expect("input", (F32, BF16), TILED, (HEIGHT, BLOCK))
    card.expect("update_index", (I32,), ROW_MAJOR)
    if card.has("update_index") and not is_sharded(card["update_index"]):
        card.expect("update_index", buffer=BufferType.DRAM)
    if card.has("page_table"):
        check_page_table(card)
    _require_whole_rows(card, "input", matrix(input)[0])
    card.kernel(_update_bytes(card, input.shape[1]))
    if is_sharded(input):
        card.require(
            place(input).cores == input.shape[1], "each user of `input` needs a core", RESHARD
        )


@launches("rotary_embedding")
def rotary_embedding(card: Launch) -> None:
    input, cos, sin = (tilized(card, card[name]) for name in ("input", "cos_cache", "sin_cache"))
    card.expect("result", sharding=(INTERLEAVED, HEIGHT, BLOCK))
    length = input.padded_shape[-1]
    rule = "a head is one tile wide, or an even number of tiles"
    card.require(length == TILE or length % (2 * TILE) == 0, rule, _PAD_HEADS)
    card.require(cos.dtype is sin.dtype, "the two tables must have one dtype", RETYPE)
    holds = cos.padded_shape == sin.padded_shape == (1, 1, cos.padded_shape[-2], length)
    card.require(holds, "the tables must be [1, 1, positions, the width of a head]", RESHAPE)
    index = card.op.fields.get("token_index")
    rows = input.shape[-2] if index is None else index + 1
    rule = "the tables need a row for each position, and do not broadcast"
    card.require(cos.shape[-2] >= rows, rule, "Repeat the tables.")
    card.require(index is None or input.shape[0] == 1, "token_index needs a batch of 1", RESHAPE)
    _require_whole_rows(card, "input", matrix(input)[0])
    card.gives(input.dtype, TILED)
    # Two rows of tiles each of the input, its rotation and the result, and four of the tables.
    in_passing = 2 + 2 * (not is_sharded(input)) + 2 * (not is_sharded(card.result))
    tables = 4 * cos.dtype.tile_bytes + (0 if index is None else 2 * cos.dtype.tile_bytes)
    card.run(tiles(length) * (in_passing * input.dtype.tile_bytes + tables))


@launches("rotary_embedding_llama")
def rotary_embedding_llama(card: Launch) -> None:
    input, cos, names = card["input"], card["cos_cache"], "input cos_cache sin_cache trans_mat"
    card.expect(names, (BF16,), TILED)
    card.expect("result", sharding=[sharding(input)])
    most = 128 if accumulates_in_float32(card.op) else 256
    card.require(
        width(input) <= most, f"with its compute config, a head is at most {most} wide", RESHAPE
    )
    if card.op["is_decode_mode"]:
        card.expect(names, sharding=[HEIGHT])
        card.require(
            input.shape[:2] == cos.shape[:2], "the tables need a row for each user", RESHAPE
        )
        return
    card.expect("input", sharding=[INTERLEAVED])
    card.expect("cos_cache trans_mat", sharding=(INTERLEAVED, HEIGHT))
    card.expect("sin_cache", sharding=[sharding(cos)])
    holds = cos.shape[0] == 1 and width(cos) == width(input)
    card.require(
        holds, "the tables must be [1, heads or 1, positions, the width of a head]", RESHAPE
    )
    card.run(11 * tiles(width(input)) * BF16.tile_bytes)


@launches("nlp_concat_heads")
def join_heads(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16, BF8), TILED, (INTERLEAVED, HEIGHT, BLOCK))
    if is_sharded(input):
        card.require(is_sharded(card.result), "a sharded `input` needs a sharded result", RESHARD)
        holds = (
            shard(input)[0] % input.padded_shape[-2] == 0 and shard(input)[1] == matrix(input)[1]
        )
        card.require(holds, "a shard of `input` must be whole heads", RESHARD)
    else:  # Two rows of tiles of the result.
        card.run(2 * tiles(width(card.result)) * input.dtype.tile_bytes)
    card.gives(input.dtype, TILED)


@launches("concatenate_heads")
def concatenate_heads(card: Launch) -> None:
    rule = f"the width of a head must be a multiple of {TILE}"
    card.require(width(card["input"]) % TILE == 0, rule, _PAD_HEADS)
    join_heads(card)


@launches("nlp_concat_heads_decode")
def join_heads_decode(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16), TILED, [HEIGHT])
    card.require(input.shape[1] <= TILE, f"there are at most {TILE} users", RESHAPE)
    if is_sharded(input):
        holds = place(input).cores == input.shape[1] and shard(input) == input.padded_shape[2:]
        card.require(holds, "each user of `input` needs a core", RESHARD)


@launches("split_query_key_value_and_split_heads")
def split_heads(card: Launch) -> None:
    card.expect("input kv_input", (F32, BF16, BF8), TILED)
    rule = f"the width of a head must be a multiple of {TILE}"
    card.require(width(card.result) % TILE == 0, rule, _PAD_HEADS)


@launches("nlp_create_qkv_heads_decode")
def split_heads_decode(card: Launch) -> None:
    card.expect("input", (F32, BF16), TILED, (INTERLEAVED, WIDTH))
    card.require(card["input"].shape[2] <= TILE, f"there are at most {TILE} users", RESHAPE)
    rule = f"the width of a head must be a multiple of {TILE}"
    card.require(width(card.result) % TILE == 0, rule, _PAD_HEADS)
    card.gives(memory=MemoryConfig("l1", HEIGHT, (TILE, TILE), 1))
