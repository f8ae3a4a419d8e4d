"""Softmax and the norms."""

import math

from ttrt.card.chip import BLACKHOLE
from ttrt.card.launch import (
    RECONFIGURE,
    RELAYOUT,
    RESHAPE,
    RESHARD,
    RETYPE,
    Launch,
    accumulates_in_float32,
    launches,
)
from ttrt.card.ops.layout import on_the_way, tilized
from ttrt.card.ops.sliding import MOST_CORES
from ttrt.card.storage import is_sharded, matrix, shard, shard_grid, sharding, tiles, width
from ttrt.card.terms import BF8, BF16, BLOCK, F32, HEIGHT, INTERLEAVED, ROW_MAJOR, TILED, WIDTH
from ttrt.ir.types import TILE, ceil_div, round_up

_LONG_ROW_TILES = 80
_ELEMENTS_IN_A_BLOCK = 256 * 256
_MOST_BLOCKS = 256


@launches("softmax")
def softmax(card: Launch) -> None:
    input, rank = card["input"], len(card["input"].shape)
    if not rank or not input.volume:
        return
    dim = card.op["dimension"] % rank
    # ttnn means to tile for the last dimension, but compares it after a reshape to rank 4.
    if rank <= 4 and dim + 4 - rank == rank - 1:
        tilized(card, input)
    else:
        card.expect("input", layout=TILED)
    card.expect("input", (F32, BF16, BF8))
    card.gives(input.dtype, TILED)
    if rank <= 4 and dim == rank - 1:
        card.run(softmax_bytes(card))
    elif input.dtype is F32:
        rule = "float32 needs fp32_dest_acc_en, but along the last of at most four dimensions"
        card.require(accumulates_in_float32(card.op, default=True), rule, RECONFIGURE)


@launches("rms_norm")
def rms_norm(card: Launch) -> None:
    card.expect("input", layout=TILED)
    _row_norm(card, centres=False)


@launches("layer_norm")
def layer_norm(card: Launch) -> None:
    _row_norm(card, centres=True)


def _row_norm(card: Launch, *, centres: bool) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16, BF8))
    if input.layout is ROW_MAJOR:
        rule = f"a row-major `input` is interleaved, with rows a multiple of {TILE}"
        card.require(width(input) % TILE == 0 and not is_sharded(input), rule, RELAYOUT)
    for name in filter(card.has, ("weight", "bias")):
        _check_row_parameter(card, name)
    _require_one_layout(card)
    if is_sharded(input):
        rule = "`input` cannot be height-sharded"
        card.require(sharding(input) is not HEIGHT, rule, RESHARD)
        is_full = ceil_div(matrix(input)[1], shard(input)[1]) == shard_grid(input)[1]
        card.require(is_full, "each column of cores must hold part of `input`", RESHARD)
        rule = "the result must be sharded the way that `input` is"
        card.require(sharding(card.result) is sharding(input), rule, RESHARD)
    card.gives_like(input)
    card.run(row_norm_bytes(card, centres=centres))


def _check_row_parameter(card: Launch, name: str) -> None:
    parameter, length = card[name], tiles(width(card["input"]))
    if parameter.layout is TILED:
        rule = f"a tiled `{name}` is one row, as long as those of `input`"
        card.require(parameter.padded_shape[-2:] == (TILE, length * TILE), rule, RESHAPE)
        return
    card.expect(name, (F32, BF16))
    rule = f"a row-major `{name}` is folded into rows of {TILE}"
    card.require(matrix(parameter) == (length, TILE), rule, "Tile it, or reshape it.")


def _check_split_norm(card: Launch, names: str) -> tuple[int, int]:
    """The rules of both halves of a norm across devices. Gives a row's tiles, and a sum's bytes."""
    card.expect(names, (F32, BF16, BF8), TILED)
    card.expect("input", sharding=(INTERLEAVED, WIDTH, BLOCK))
    is_wide = accumulates_in_float32(card.op)
    has_float32 = any(card[name].dtype is F32 for name in ("input", "stats") if card.has(name))
    card.require(is_wide or not has_float32, "float32 needs fp32_dest_acc_en", RECONFIGURE)
    card.require(len(card["input"].shape) == 4, "`input` must have rank 4", RESHAPE)
    if is_sharded(card["input"]):
        card.require(is_sharded(card.result), "a sharded `input` needs a sharded result", RESHARD)
    return tiles(width(card["input"])), (F32 if is_wide else BF16).tile_bytes


@launches("rms_norm_pre_all_gather", "layer_norm_pre_all_gather")
def norm_statistics(card: Launch) -> None:
    """Two whole rows of each operand, and one of their sum and of the squares."""
    row, wide_tile = _check_split_norm(card, "input residual residual_input")
    names = filter(card.has, ("input", "residual", "residual_input"))
    if not is_sharded(card["input"]) and not card.op.fields.get("use_2d_core_grid"):
        card.run(row * sum(2 * card[name].dtype.tile_bytes + wide_tile for name in names))


@launches("layer_norm_post_all_gather")
def norm_by_statistics(card: Launch) -> None:
    """A whole row of each operand and each step, unless even the input's has no room."""
    input, (row, wide_tile) = card["input"], _check_split_norm(card, "input stats")
    parameters = list(filter(card.has, ("weight", "bias")))
    for name in parameters:
        _check_row_parameter(card, name)
    _require_one_layout(card)
    room = int(0.95 * (card.chip.l1.size + card.chip.l1_small.size))
    if row * input.dtype.tile_bytes > room:
        row = room // input.dtype.tile_bytes // 7
    held = sum(card[name].dtype.tile_bytes for name in ("input", "result", *parameters))
    if not is_sharded(input):
        card.run(row * (held + (1 + len(parameters)) * wide_tile))


def _require_one_layout(card: Launch) -> None:
    if card.has("weight") and card.has("bias"):
        holds = card["weight"].layout is card["bias"].layout
        card.require(holds, "`weight` and `bias` must have one layout", RELAYOUT)


@launches("batch_norm_inference", "batch_norm_training")
def batch_norm(card: Launch) -> None:
    names = "running_mean running_var weight bias"
    card.require(len(card["input"].shape) == 4, "`input` must have rank 4", RESHAPE)
    card.expect(f"input {names}", (F32, BF16), TILED, [INTERLEAVED])
    parameters = [card[name] for name in names.split() if card.has(name)]
    rule = "the statistics, `weight` and `bias` must have one dtype"
    card.require(len({each.dtype for each in parameters}) <= 1, rule, RETYPE)
    rule = "the statistics, `weight` and `bias` must be [1, channels, 1, 1]"
    card.require(all(len(each.shape) == 4 for each in parameters), rule, RESHAPE)
    card.gives(card["input"].dtype, TILED, card["input"].memory)
    if card.op.name == "batch_norm_training":  # The squares of the deviations, beside those.
        on_the_way(card, "deviations")


@launches("group_norm")
def group_norm(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16), sharding=(INTERLEAVED, HEIGHT, BLOCK))
    rule = "`input` must be [batch, 1, height * width, channels]"
    if not card.require(len(input.shape) == 4 and input.shape[1] == 1, rule, RESHAPE):
        return
    rule = f"the rows of `input` must be a multiple of {TILE} in all, and in each shard"
    rows = shard(input)[0] if is_sharded(input) else matrix(input)[0]
    card.require(rows % TILE == 0, rule, RESHAPE)
    if not is_sharded(input) and card.chip.arch == BLACKHOLE:
        card.expect("input", layout=TILED)
    card.expect("weight bias", (F32, BF16), ROW_MAJOR)
    for name in filter(card.has, ("weight", "bias")):
        rule = f"`{name}` must be folded into rows of {TILE}"
        card.require(width(card[name]) == TILE, rule, RESHAPE)
    if not is_sharded(input) and not card.is_refused:
        card.run(group_norm_bytes(card))


def softmax_bytes(card: Launch) -> int:
    """Along the last dimension. A row that would not fit is taken in parts."""
    input, is_wide = card["input"], accumulates_in_float32(card.op, card["input"].dtype is F32)
    block, wide_tile = 4 if is_wide else 8, (F32 if is_wide else BF16).tile_bytes
    row, tile = round_up(tiles(width(input)), block), input.dtype.tile_bytes
    is_stable, is_padded = card.op.fields.get("numeric_stable"), width(input) % TILE
    fixed = 2 * block * tile + 5 * wide_tile
    size = (row if is_stable and not is_padded else 2 * block) * tile
    size += row * wide_tile * (2 if is_stable and is_padded else 1)
    if fixed + size > 0.9 * card.chip.l1_size:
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


def group_split(card: Launch) -> tuple[int, int]:
    """The cores that share the rows, and those that share the groups: the widest grid that fits."""
    input, groups, chip = card["input"], card.op["num_groups"], card.chip
    images, channels = input.shape[0], width(input)
    rows = math.prod(input.shape[1:-1])
    for columns in range(0 if rows % TILE else min(chip.columns, MOST_CORES), 0, -1):
        fitting = (n for n in range(1, columns + 1) if not (groups % n or channels % (n * TILE)))
        across = max(fitting, default=columns)
        for height in range(0 if columns % across else min(chip.rows, MOST_CORES), 0, -1):
            down = columns // across * height
            if not (images * rows // TILE % down or (down >= images and down % images)):
                return down, across
    return 1, 1


def group_norm_bytes(card: Launch) -> int:
    """Of an interleaved input: seven buffers, each for a block of the rows of one group."""
    input, groups, (down, across) = card["input"], card.op["num_groups"], group_split(card)
    (height, channels), images = matrix(input), input.shape[0]
    wanted = max(1, height // images * channels // (_ELEMENTS_IN_A_BLOCK * across * down))
    blocks = min(1 << (wanted - 1).bit_length(), _MOST_BLOCKS)
    rows = max(1, tiles(height) // max(down, images) // blocks)
    return (7 * rows * tiles(channels // groups) + 12) * input.dtype.tile_bytes
