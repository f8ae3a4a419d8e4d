"""Reshapes. One that moves the elements of tiles leaves a table of their moves in DRAM."""

import math
from collections import Counter
from dataclasses import replace
from functools import lru_cache

from ttrt.card.launch import RESHAPE, RETYPE, Launch, launches
from ttrt.card.ops.layout import require_stays_on_host
from ttrt.card.storage import in_dram, is_sharded, tiles, width
from ttrt.card.terms import BF16, DRAM, F32, I32, ROW_MAJOR, U32
from ttrt.ir.types import TILE, Shape, TensorType

_FACE = TILE // 2
_WORDS_IN_A_MOVE = 4
_ENDS_SAMPLED = 32

Stack = tuple[int, int, int]
"""A number of matrices, and the height and width of each."""


@launches("reshape")
def reshape(card: Launch) -> None:
    input = card["input"]
    if input.on_device and not is_view(input, card.result):
        _move(card, input, card.result, is_result=True)
    card.gives_like(input)
    require_stays_on_host(card, input)


def reshaped(card: Launch, type: TensorType, shape: Shape) -> TensorType:
    """`type` in another shape, which is a temporary unless it is a view."""
    result = replace(type, shape=shape)
    if not is_view(type, result):
        _move(card, type, result, is_result=False)
    return result


def reshape_into_result(card: Launch, type: TensorType) -> None:
    _move(card, type, card.result, is_result=True)


def is_view(before: TensorType, after: TensorType) -> bool:
    old, new = (1, 1, *before.shape)[-2:], (1, 1, *after.shape)[-2:]
    same_rows = old[0] == new[0] or old[0] % TILE == new[0] % TILE == 0
    same_place = is_sharded(before) == is_sharded(after) and in_dram(before) == in_dram(after)
    is_same = same_place and old[1] == new[1] and (same_rows or before.layout is ROW_MAJOR)
    return is_same or not before.volume


def _move(card: Launch, before: TensorType, after: TensorType, *, is_result: bool) -> None:
    if before.shape != after.shape:
        rule = "uint8 and uint16 tensors are reshaped only where no element moves"
        is_wide = before.dtype in (F32, BF16, I32, U32) or before.dtype.is_block_float
        card.require(is_wide, rule, RETYPE)
        card.require(
            before.shape or before.layout is not ROW_MAJOR,
            "a row-major scalar is reshaped only where it lies",
            RESHAPE,
        )
    if before.dtype.is_block_float:
        card.temporary(replace(before, dtype=BF16), "bfloat16 copy")
        card.temporary(replace(after, dtype=BF16), "bfloat16 result")
    if is_result:
        card.place_results()
    else:
        card.temporary(after, "reshaped copy")
    if before.layout is ROW_MAJOR and width(before) != width(after):
        card.kernel(_row_buffer_bytes(card, before, after))
    stacks = _stack(before.shape), _stack(after.shape)
    is_small = _tile_count(stacks[1]) <= card.chip.cores  # Its table, if it has one, is tiny.
    if before.layout is not ROW_MAJOR and before.shape != after.shape and not is_small:
        table = TensorType(_table_shape(*stacks), U32, ROW_MAJOR, DRAM)
        card.temporary(table, "table of moves", (stacks, before.dtype, before.memory, after.memory))


def _row_buffer_bytes(card: Launch, before: TensorType, after: TensorType) -> int:
    """Two rows of the source and one of the result, for each of up to two kernels."""
    source, target = (width(type) * type.dtype.bits // 8 for type in (before, after))
    is_even = max(source, target) % min(source, target) == 0
    is_aligned = target % card.chip.l1.page_alignment == 0 or not in_dram(after)
    return (2 * source + target) * (2 if is_even and is_aligned else 1)


def _stack(shape: Shape) -> Stack:
    *batch, height, width = (1, 1, *shape)
    return math.prod(batch), height, width


@lru_cache(maxsize=1024)
def _table_shape(source: Stack, target: Stack) -> Shape:
    """A row for each tile of the result, as long as the longest list of moves into one tile.

    ttnn looks at every tile. The patterns repeat, and the longest are where a row, a band of tiles
    or a matrix ends, so a few of each are enough.
    """
    _, height, width = source
    strides = width, width * TILE, width * height, target[1] * target[2]
    ends = (stride * count for stride in strides for count in range(1, _ENDS_SAMPLED + 1))
    sample = {0} | {_tile_of(end % math.prod(source), target) for end in ends}
    longest = max(_moves_into(tile, source, target) for tile in sample)
    return _tile_count(target), _WORDS_IN_A_MOVE * (longest + longest % 16)


def _tile_count(stack: Stack) -> int:
    return stack[0] * tiles(stack[1]) * tiles(stack[2])


def _tile_of(element: int, stack: Stack) -> int:
    _, height, width = stack
    matrix, row = divmod(element // width, height)
    return (matrix * tiles(height) + row // TILE) * tiles(width) + element % width // TILE


def _moves_into(tile: int, source: Stack, target: Stack) -> int:
    """A move is a run within one row of a face. Every source tile gets the busiest one's slots."""
    _, height, width = target
    band, across = divmod(tile, tiles(width))
    matrix, down = divmod(band, tiles(height))
    left, right = across * TILE, min(across * TILE + TILE, width)
    runs: Counter[tuple[int, int, int]] = Counter()
    previous_end = None
    for row in range(down * TILE, min(down * TILE + TILE, height)):
        column = left
        while column < right:
            source_row, x = divmod((matrix * height + row) * width + column, source[2])
            source_matrix, y = divmod(source_row, source[1])
            length = min(_FACE - column % _FACE, right - column, _FACE - x % _FACE, source[2] - x)
            origin = source_matrix, y // TILE, x // TILE
            offsets = _offset_in_tile(y, x), _offset_in_tile(row, column)
            runs[origin] += (origin, *offsets) != previous_end
            previous_end = origin, offsets[0] + length, offsets[1] + length
            column += length
    return len(runs) * max(runs.values())


def _offset_in_tile(row: int, column: int) -> int:
    face = row % TILE // _FACE * 2 + column % TILE // _FACE
    return (face * _FACE + row % _FACE) * _FACE + column % _FACE
