"""How ttnn lays a convolution out in L1: its shards, its blocks and its circular buffers."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from ttrt.ir.card.launch import BF16, BLOCK, F32, HEIGHT, ROW_MAJOR, TILED, WIDTH, Target
from ttrt.ir.card.sliding import Image, Plan, Split, busy_cores, largest_divisor, most_cores
from ttrt.ir.card.storage import tiles
from ttrt.ir.types import TILE, DType, Layout, MemoryLayout, ceil_div, round_up

_ROW_MAJOR_CHANNELS = 8


@dataclass(frozen=True)
class Convolution:
    """All that decides the plan."""

    image: Image
    in_channels: int
    out_channels: int
    layout: Layout
    dtype: DType
    weight_dtype: DType
    result_dtype: DType
    has_bias: bool
    has_wide_sums: bool
    is_depthwise_line: bool
    """One-dimensional, with a group for each channel and no bias. It has a kernel of its own."""
    sharding: MemoryLayout | None
    block_height: int
    """In tiles. 0 stands for a core's whole share."""
    act_buffers: int
    weight_buffers: int

    @property
    def is_matmul(self) -> bool:
        axes = self.image.down, self.image.across
        is_pointwise = all((a.span, a.stride, a.before, a.after) == (1, 1, 0, 0) for a in axes)
        return is_pointwise and self.sharding is not WIDTH


@lru_cache(maxsize=1024)
def best_plan(convolution: Convolution, target: Target) -> Plan:
    """Unless the config says, ttnn takes the sharding that needs the least L1."""
    if layout := convolution.sharding or (convolution.is_depthwise_line and HEIGHT):
        return plan(convolution, _split(convolution, layout, target), target)
    layouts = HEIGHT, BLOCK, WIDTH
    plans = {each: plan(convolution, _split(convolution, each, target), target) for each in layouts}
    if plans[BLOCK].cores < target.columns:
        del plans[BLOCK]
    return min(plans.values(), key=lambda each: each.kernel_bytes)


def slice_plan(convolution: Convolution, target: Target, image: Image) -> Plan:
    """A slice is spread over as many cores as will take it, whatever the height of a block."""
    part = replace(convolution, image=image)
    layout = best_plan(part, target).layout
    in_rows = ROW_MAJOR if image != convolution.image else part.layout
    return plan(part, _split(replace(part, block_height=0, layout=in_rows), layout, target), target)


def _channel_unit(convolution: Convolution, layout: MemoryLayout) -> int:
    is_fine = convolution.layout is ROW_MAJOR and layout is not WIDTH and not convolution.is_matmul
    return _ROW_MAJOR_CHANNELS if is_fine else TILE


def _split(convolution: Convolution, layout: MemoryLayout, target: Target) -> Split:
    rows, columns = most_cores(layout, target)
    down = busy_cores(tiles(convolution.image.result_pixels), rows, convolution.block_height or 1)
    groups = ceil_div(convolution.in_channels, _channel_unit(convolution, layout))
    if convolution.is_matmul:
        common = math.gcd(groups, tiles(convolution.out_channels))
        return Split(layout, down, largest_divisor(common, columns))
    return Split(layout, down, busy_cores(groups, columns))


@lru_cache(maxsize=1024)
def plan(convolution: Convolution, split: Split, target: Target) -> Plan:
    image, made, layout = convolution.image, tiles(convolution.out_channels), split.layout
    across = split.across
    if not convolution.is_matmul:
        across = busy_cores(made, most_cores(layout, target)[1])
    height, width = ceil_div(tiles(image.result_pixels), split.down), ceil_div(made, across)
    channels = ceil_div(convolution.in_channels, split.across)
    channels = round_up(channels, _channel_unit(convolution, layout))
    rows = round_up(ceil_div(image.pixels, split.down), TILE)
    unpacked = F32 if convolution.dtype is F32 else BF16
    made_on = replace(split, across=across)
    return Plan(
        split.tensor(rows, channels, convolution.dtype, convolution.layout),
        split.tensor(image.halo_pixels(height * TILE), channels, unpacked, ROW_MAJOR),
        made_on.tensor(height * TILE, width * TILE, convolution.result_dtype, TILED),
        _buffer_bytes(convolution, layout, channels, height, width),
    )


def _buffer_bytes(
    convolution: Convolution, layout: MemoryLayout, channels: int, height: int, width: int
) -> int:
    """A core makes `height` by `width` tiles, from blocks of windows that it gathers and tiles."""
    image, result_tile = convolution.image, convolution.result_dtype.tile_bytes
    dtype, weight_tile = (
        F32 if convolution.dtype is F32 else BF16,
        convolution.weight_dtype.tile_bytes,
    )
    block = largest_divisor(height, min(convolution.block_height or height, height))
    if convolution.is_depthwise_line and layout is HEIGHT:
        return block * (width * weight_tile + tiles(channels) * (result_tile + dtype.tile_bytes))
    inner = tiles(channels * image.across.kernel * (image.down.kernel if layout is WIDTH else 1))
    keeps_all_weights = layout is HEIGHT and block < height
    copies = image.down.kernel if keeps_all_weights else convolution.weight_buffers
    size = (copies * inner + convolution.has_bias) * width * weight_tile
    if convolution.is_matmul:
        return size
    gathered = convolution.act_buffers * block * inner
    size += block * inner * result_tile
    size += gathered * (dtype.tile_bytes if layout is HEIGHT else result_tile)
    if layout is WIDTH:
        size += 2 * inner * dtype.tile_bytes
    elif layout is BLOCK and dtype is not convolution.result_dtype:
        size += gathered * dtype.tile_bytes
    if convolution.has_wide_sums and convolution.result_dtype is not F32:
        size += block * width * F32.tile_bytes
    return size
