"""How a tensor lies on a device, and the rules for its shard spec."""

import math

from ttrt.card.launch import RESHARD, Launch, describe
from ttrt.card.terms import BLOCK, DRAM, HEIGHT, TILED, WIDTH
from ttrt.ir.types import (
    TILE,
    BufferType,
    CoreRange,
    MemoryConfig,
    MemoryLayout,
    TensorType,
    ceil_div,
    rows_of_cores,
)


def place(type: TensorType) -> MemoryConfig:
    return type.memory or DRAM


def sharding(type: TensorType) -> MemoryLayout:
    return place(type).layout


def is_sharded(type: TensorType) -> bool:
    return place(type).is_sharded


def in_dram(type: TensorType) -> bool:
    return place(type).buffer is BufferType.DRAM


def shard(type: TensorType) -> tuple[int, int]:
    """The height and width of a sharded tensor's shards."""
    shape = place(type).shard_shape
    return math.prod(shape[:-1]), shape[-1]


def matrix(type: TensorType) -> tuple[int, int]:
    """The height and width of a tensor, padding included, with its batches stacked."""
    shape = type.padded_shape
    return math.prod(shape[:-1]), shape[-1]


def width(type: TensorType) -> int:
    return type.shape[-1] if type.shape else 1


def batches(type: TensorType) -> int:
    return math.prod(type.shape[:-2])


def tiles(size: int) -> int:
    return ceil_div(size, TILE)


def fills_tiles(type: TensorType) -> bool:
    """Whether it needs no padding to be tiled."""
    return len(type.shape) > 1 and type.shape[-1] % TILE == type.shape[-2] % TILE == 0


def row_bytes(type: TensorType) -> int:
    """Of one page of a row-major tensor: a row of it, or of its shard."""
    return (shard(type)[1] if is_sharded(type) else width(type)) * type.dtype.bits // 8


def whole_row_bytes(type: TensorType) -> int:
    """Of one row of a tensor, once it is row-major. Kernels that work on rows hold whole ones."""
    return width(type) * (16 if type.dtype.is_block_float else type.dtype.bits) // 8


def has_aligned_rows(card: Launch, type: TensorType) -> bool:
    chip = card.chip
    return (
        row_bytes(type) % (chip.dram.page_alignment if in_dram(type) else chip.l1.page_alignment)
        == 0
    )


def grid(type: TensorType) -> tuple[int, int]:
    """The rows and columns of the smallest rectangle around a sharded tensor's cores."""
    left, top, right, bottom = zip(*core_ranges(type), strict=True)
    return max(bottom) - min(top) + 1, max(right) - min(left) + 1


def core_ranges(type: TensorType) -> tuple[CoreRange, ...]:
    return place(type).ranges or rows_of_cores(place(type).cores)


def shard_grid(type: TensorType) -> tuple[int, int]:
    """How many cores share a sharded tensor's height, and how many its width."""
    memory = place(type)
    if memory.layout is BLOCK:
        rows, columns = grid(type)
        return (columns, rows) if memory.column_major else (rows, columns)
    return (1, memory.cores) if memory.layout is WIDTH else (memory.cores, 1)


def check_shards(card: Launch, type: TensorType) -> None:
    """The rules by which ttnn makes any sharded tensor."""
    if fault := _fault_of_shards(card, type):
        card.breach(fault, f"here is {describe(type)}", RESHARD)


def _fault_of_shards(card: Launch, type: TensorType) -> str | None:
    memory = place(type)
    if memory.layout not in (HEIGHT, WIDTH, BLOCK):
        return None
    if len(memory.shard_shape) != 2 or 0 in memory.shard_shape:
        return "a shard has a height and a width"
    (height, length), (rows, columns) = matrix(type), memory.shard_shape
    if type.layout is TILED and (rows % TILE or columns % TILE):
        return "a shard of a tiled tensor is whole tiles"
    if memory.layout is HEIGHT and (
        columns < length or (type.layout is TILED and columns > length)
    ):
        return "a height shard is as wide as its tensor"
    if memory.layout is WIDTH and rows != height:
        return "a width shard is as high as its tensor"
    if len(type.padded_shape) == 1 and rows != 1:
        return "a shard of a row-major vector is one row"
    if memory.layout is BLOCK and math.prod(grid(type)) != memory.cores:
        return "the cores of a block-sharded tensor form one rectangle"
    down, across = shard_grid(type)
    if ceil_div(height, rows) > down or ceil_div(length, columns) > across:
        return "each shard needs a core of its own"
    chip = card.chip
    is_off_grid = any(x >= chip.columns or y >= chip.rows for *_, x, y in core_ranges(type))
    return (
        "shards lie within the chip's grid of cores" if is_off_grid and not in_dram(type) else None
    )
