"""The circular buffers of the attention kernels. Sizes are in tiles unless they say bytes."""

from ttrt.ir.card.launch import BF16, Launch
from ttrt.ir.card.storage import batches, is_sharded, tiles, width
from ttrt.ir.fields import Record
from ttrt.ir.types import TILE, ceil_div

_LARGEST_CHUNK = 512
_DYNAMIC_CHUNK_TILES = 8
_USUAL_CORES_FOR_A_HEAD = 16


def _config(card: Launch) -> Record:
    return card.op.fields.get("program_config") or {}


def _cores(card: Launch) -> int:
    grid = _config(card).get("compute_with_storage_grid_size")
    return int(grid["x"] * grid["y"]) if grid else card.target.cores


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
    rows, columns = (tiles(config.get(f"{name}_chunk_size", TILE)) for name in "qk")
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


def cores_for_a_head(card: Launch) -> int:
    config, heads = _config(card), card["query"].shape[1] * card["key"].shape[1]
    most = 1 if card.has("page_table") else _cores(card)
    if config:
        most = config.get("max_cores_per_head_batch") or _USUAL_CORES_FOR_A_HEAD
    return max(1, min(most, _cores(card) // heads))


def decode_bytes(card: Launch) -> int:
    """The first core of a head also holds the partial results of all its others."""
    query, chunk = card["query"], tiles(decode_chunk(card)) or _DYNAMIC_CHUNK_TILES
    rows, made = tiles(query.shape[2]), tiles(width(card.result))
    partials = (cores_for_a_head(card) - 1) * (made + 2)
    count = rows * (2 * tiles(width(query)) + 2 * chunk + 4 * made + 13 + partials) + 2
    is_halved = card.op["is_causal"] and query.shape[2] <= TILE // 2 and query.dtype is BF16
    size = count * BF16.tile_bytes // (2 if is_halved else 1)
    size += 0 if is_sharded(card.result) else rows * made * query.dtype.tile_bytes
    return size + _key_and_value_bytes(card, chunk)
