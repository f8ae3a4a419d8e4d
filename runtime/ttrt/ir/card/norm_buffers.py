"""The circular buffers of softmax and the norms. Sizes are in tiles unless they say bytes."""

import math

from ttrt.ir.card.launch import BF16, F32, ROW_MAJOR, TILED, Launch, accumulates_in_float32
from ttrt.ir.card.sliding import largest_divisor
from ttrt.ir.card.storage import is_sharded, matrix, shard, shard_grid, tiles, width
from ttrt.ir.types import TILE, round_up

_LONG_ROW_TILES = 80
_ELEMENTS_IN_A_BLOCK = 256 * 256
_MOST_BLOCKS = 256


def softmax_bytes(card: Launch) -> int:
    """Along the last dimension. A row that would not fit is taken in parts."""
    input, is_wide = card["input"], accumulates_in_float32(card.op, card["input"].dtype is F32)
    block, wide_tile = 4 if is_wide else 8, (F32 if is_wide else BF16).tile_bytes
    row, tile = round_up(tiles(width(input)), block), input.dtype.tile_bytes
    is_stable, is_padded = card.op.fields.get("numeric_stable"), width(input) % TILE
    fixed = 2 * block * tile + 5 * wide_tile
    size = (row if is_stable and not is_padded else 2 * block) * tile
    size += row * wide_tile * (2 if is_stable and is_padded else 1)
    if fixed + size > 0.9 * card.target.l1_size:
        size = _LONG_ROW_TILES * (tile + wide_tile * (2 if is_stable else 1))
    return fixed + size


def row_norm_bytes(card: Launch, *, centres: bool) -> int:
    """The least that it needs: it takes a row in parts, unless its weights are row-major."""
    input, is_wide = card["input"], accumulates_in_float32(card.op, default=centres)
    block, wide_tile = 4 if is_wide else 8, (F32 if is_wide else BF16).tile_bytes
    weights = [card[name] for name in ("weight", "bias") if card.has(name)]
    weight_tiles = sum(type.dtype.tile_bytes for type in weights)
    if is_sharded(input):
        rows, columns = map(tiles, shard(input))
        statistics = (3 * rows + shard_grid(input)[1]) * (1 + centres)
        return (2 * rows * columns + statistics) * wide_tile + columns * weight_tiles
    is_whole = input.layout is TILED and any(type.layout is ROW_MAJOR for type in weights)
    row = round_up(tiles(width(input)), block) if is_whole else min(block, tiles(width(input)))
    count = (1 if is_whole else 2) * row + 2 * block * bool(weights) + 11 + 2 * centres
    count += row * (is_whole and centres)
    size = (row + 2 * block) * input.dtype.tile_bytes + row * weight_tiles
    return size + count * wide_tile + 4 * BF16.tile_bytes


def group_norm_bytes(card: Launch) -> int:
    """Of an interleaved input: seven buffers, each for a block of the rows of one group."""
    input, groups, target = card["input"], card.op["num_groups"], card.target
    (height, channels), images = matrix(input), input.shape[0]
    across = largest_divisor(math.gcd(tiles(channels), groups), target.columns)
    down = largest_divisor(tiles(height), target.columns // across * target.rows)
    wanted = max(1, height // images * channels // (_ELEMENTS_IN_A_BLOCK * across * down))
    blocks = min(1 << (wanted - 1).bit_length(), _MOST_BLOCKS)
    rows = max(1, tiles(height) // max(down, images) // blocks)
    return (7 * rows * tiles(channels // groups) + 12) * input.dtype.tile_bytes
