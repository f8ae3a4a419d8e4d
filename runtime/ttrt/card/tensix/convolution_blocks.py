"""How ttnn divides a convolution's inner dimension into blocks, between which sums leave Dst.

That follows from how it shards the input. Left to itself, it takes the way that needs least L1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ttrt.card.chip import Chip
from ttrt.ir.program import Op
from ttrt.ir.types import TILE, Layout, ceil_div, round_up

_ROW_MAJOR_ALIGNMENT = 8  # Of channels.


class Blocks(NamedTuple):
    """Each block has one slice of the channels, for a run of the kernel's taps."""

    channels: int
    taps: int


class _Sharding(NamedTuple):
    blocks: Blocks
    elements: int
    """An estimate of what each core holds."""
    cores: int


def _cores_for(units: int, most: int) -> int:
    """As many as will each have something to do."""
    return next(n for n in range(most, 0, -1) if n == 1 or -units % n < ceil_div(units, n))


def blocks_of(
    op: Op, chip: Chip, image: Sequence[int], weight: Sequence[int], positions: int
) -> Blocks:
    """`image` is the padded input's shape and `weight` the weight's, both in torch's order."""
    (batch, channels, *sides), (outputs, _, *kernel) = image, weight
    config = op.fields.get("conv2d_config") or {}
    taps, row_tiles = math.prod(kernel), max(ceil_div(positions, TILE), 1)
    is_row_major = op["input"].type.layout is Layout.ROW_MAJOR

    def sharding(down: int, across: int, alignment: int, run: int) -> _Sharding:
        down, split = _cores_for(row_tiles, down), _cores_for(ceil_div(channels, alignment), across)
        spread = _cores_for(ceil_div(outputs, TILE), across)
        inner = round_up(ceil_div(channels, split), alignment)
        outer, rows = round_up(ceil_div(outputs, spread), TILE), ceil_div(row_tiles, down) * TILE
        block = round_up(inner * run, TILE)
        # A core that has several tiles of rows and all the channels keeps the whole weight.
        weights = block * outer * (taps // run if across == 1 and rows > TILE else 1)
        pixels = batch * math.prod(sides)
        halo = min(pixels * rows // max(positions, 1) + (kernel[0] - 1) * sides[-1], pixels)
        patches = TILE * block * (3 if run == taps > kernel[-1] else 2)
        held = weights + patches + (rows + TILE) * outer + halo * inner
        return _Sharding(Blocks(inner, run), held, down * max(split, spread))

    alignment, cores = _ROW_MAJOR_ALIGNMENT if is_row_major else TILE, chip.cores
    run = taps if config.get("full_inner_dim") else kernel[-1]
    choices = {
        "HeightSharded": sharding(cores, 1, alignment, kernel[-1]),
        "BlockSharded": sharding(chip.rows, chip.columns, alignment, run),
        "WidthSharded": sharding(1, cores, TILE, taps),
    }
    memory = op["input"].type.memory
    given = memory.layout.title().replace("_", "") if memory and memory.is_sharded else None
    if chosen := choices.get(given or config.get("shard_layout") or ""):
        return chosen.blocks
    if choices["BlockSharded"].cores < chip.columns:
        del choices["BlockSharded"]
    return min(choices.values(), key=lambda each: each.elements).blocks
