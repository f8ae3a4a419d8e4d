"""Pools and upsampling."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from ttrt.card.chip import Chip
from ttrt.card.launch import RECONFIGURE, RELAYOUT, RESHAPE, RETYPE, UNSHARD, Launch, launches
from ttrt.card.ops.layout import untilized
from ttrt.card.ops.sliding import (
    SHARDINGS,
    Image,
    L1Plan,
    Split,
    busy_cores,
    largest_divisor,
    most_cores,
    require_room_for_slices,
    run_in_l1,
)
from ttrt.card.storage import fills_tiles, in_dram, is_sharded, place, tiles, width
from ttrt.card.terms import (
    BF8,
    BF16,
    BLOCK,
    F32,
    HEIGHT,
    I32,
    ROW_MAJOR,
    TILED,
    U8,
    U16,
    U32,
    WIDTH,
)
from ttrt.ir.types import TILE, DType, Layout, MemoryLayout, ceil_div, round_up
from ttrt.ir.windows import padding_sides, windows

_FACE = TILE // 2
_ROW_MAJOR_CHANNELS = 8
_TILES_REDUCED_AT_ONCE = 8


@dataclass(frozen=True)
class _Pool:
    image: Image
    channels: int
    dtype: DType
    layout: Layout
    results: int


@launches("avg_pool2d", "max_pool2d", "max_pool2d_with_indices")
def pool(card: Launch) -> None:
    op, input = card.op, card["input"]
    sizes, sides = (op["input_height"], op["input_width"]), padding_sides(op.name, op["padding"])
    down, across = windows(sizes, op["kernel_size"], op["stride"], op["dilation"], sides)
    # The halo op takes other integers for bfloat16, which shows in the result's type.
    is_refused = input.dtype in (F32, U16) or (input.dtype, input.layout) == (U8, ROW_MAJOR)
    card.require(not is_refused, f"`input` cannot be {input.dtype}", RETYPE)
    fits = max(down.before, down.after) <= down.kernel // 2 and across.before <= across.kernel // 2
    card.require(fits, "the padding is at most half the kernel", "Pad in an op of its own.")
    asked = SHARDINGS.get(op.fields.get("applied_shard_scheme") or "")
    if is_sharded(input):
        card.require(not asked, "a sharded `input` excludes applied_shard_scheme", RECONFIGURE)
        card.require(not place(input).column_major, "shards must be in row-major order", UNSHARD)
    card.gives(BF16, ROW_MAJOR)
    if len(op.results) > 1:
        card.gives(U16 if math.prod(sizes) < 1 << 16 else U32, position=1)
    if card.is_refused:
        return
    image = Image(op["batch_size"], down, across, bool(op.fields.get("ceil_mode")))
    if image.result_size == (1, 1) and len(op.results) == 1:
        return  # ttnn takes a reduction for a window over the whole image.
    whole = _Pool(image, op["channels"], input.dtype, input.layout, len(op.results))
    if is_sharded(input):
        chosen = _plan(whole, Split.of(input))
    else:
        layout = asked or _best_layout(whole, card.chip)
        planner = partial(_plan_on_grid, whole, layout, card.chip)
        if in_dram(input) and whole.results == 1:
            require_room_for_slices(card, image, planner, {}, unit=1)
            return
        chosen = planner(image)
    run_in_l1(card, chosen, moves_halo=bool(op.fields.get("reallocate_halo_output")))


@lru_cache(maxsize=1024)
def _best_layout(pool: _Pool, chip: Chip) -> MemoryLayout:
    """ttnn counts a core's result in whole tiles, and leaves the halo out."""

    def size(layout: MemoryLayout) -> int:
        plan = _plan_on_grid(pool, layout, chip, pool.image)
        rows, columns = place(plan.result).shard_shape
        return plan.buffer_bytes + round_up(rows, TILE) * columns * BF16.bits // 8

    return min((HEIGHT, WIDTH, BLOCK), key=size)


def _plan_on_grid(pool: _Pool, layout: MemoryLayout, chip: Chip, image: Image) -> L1Plan:
    rows, columns = most_cores(layout, chip)
    unit = TILE if pool.layout is TILED or layout is BLOCK else _FACE
    across = largest_divisor(ceil_div(pool.channels, unit), columns)
    split = Split(layout, busy_cores(image.result_pixels, rows), across)
    return _plan(replace(pool, image=image), split)


@lru_cache(maxsize=1024)
def _plan(pool: _Pool, split: Split) -> L1Plan:
    """Two readers each gather two windows at a time."""
    image, is_tiled = pool.image, pool.layout is TILED
    own = ceil_div(pool.channels, split.across)
    channels = round_up(own, TILE if is_tiled else _ROW_MAJOR_CHANNELS)
    rows = round_up(ceil_div(image.pixels, split.down), TILE if is_tiled else 1)
    share, area = ceil_div(image.result_pixels, split.down), image.down.kernel * image.across.kernel
    window = tiles(min(tiles(own), _TILES_REDUCED_AT_ONCE) * (area if area <= _FACE else TILE))
    return L1Plan(
        split.tensor(rows, channels, pool.dtype, pool.layout),
        split.tensor(image.halo_pixels(share), channels, BF16, ROW_MAJOR),
        split.tensor(share * pool.results, round_up(own, _FACE), BF16, ROW_MAJOR),
        (3 + 4 * window) * BF16.tile_bytes,
    )


@launches("global_avg_pool2d")
def global_pool(card: Launch) -> None:
    """A reduction over the pixels, which first become the rows of one matrix."""
    input = card["input"]
    card.expect("input", (F32, BF16, BF8, U32, I32))
    if input.layout is TILED and input.shape[-2] % TILE and not card.is_refused:
        untilized(card, input)


@launches("upsample")
def upsample(card: Launch) -> None:
    input = card["input"]
    if card.op["mode"] == "bilinear":
        card.expect("input", (BF16,), ROW_MAJOR)
        rule = f"bilinear needs a multiple of {TILE} channels"
        card.require(width(input) % TILE == 0, rule, RESHAPE)
    else:
        rule = "a tiled `input` must fill its tiles"
        card.require(input.layout is ROW_MAJOR or fills_tiles(input), rule, RELAYOUT)
        rule = "a sharded result needs a sharded `input`"
        card.require(is_sharded(input) or not is_sharded(card.result), rule, UNSHARD)
