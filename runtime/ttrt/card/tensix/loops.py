"""The loops that apply one elementwise instruction to arrays, and that sum in float32."""

import numpy as np

from ttrt.card.tensix import matrix_unit, vector_unit
from ttrt.card.tensix.lanes import (
    WIDTH,
    Array,
    Lanes,
    any_lane,
    float_add,
    inner,
    lanes,
    load,
    store,
    where,
)
from ttrt.card.tensix.words import BFLOAT16, SIGN, flushed, packed, to_even
from ttrt.tensor.jit import kernel

PACK, MATRIX_ADD, MATRIX_SUBTRACT, MATRIX_MULTIPLY, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(8)
MAXIMUM, MINIMUM, TO_BFLOAT16 = range(8, 11)


@inner
def _read(rows: Array, row: int, start: int) -> Lanes:
    if rows.shape[1] == 1:
        return lanes(rows[np.uintp(row), 0] << 32 - 8 * rows.itemsize)
    return load(rows, row * rows.shape[1] + start)


@kernel()
def apply(
    instruction: int,
    xs: Array,
    ys: Array,
    out: Array,
    phases: int,
    wide: bool,
    wormhole: bool,
    packs: bool,
) -> None:
    """The arrays are matrices of float bits. With `packs`, the results are bfloat16.

    Rows are whole vectors, but an operand's may be one element. An operand's rows repeat.
    """
    kept = -1 if wide else BFLOAT16
    divisor = lanes(0)
    inverse = vector_unit.reciprocal(divisor, 2, wormhole)
    for row in range(len(out)):
        x_row, y_row = row % len(xs), row % len(ys)
        for start in range(0, out.shape[1], WIDTH):
            x, y = _read(xs, x_row, start) & kept, _read(ys, y_row, start) & kept
            if instruction in (MATRIX_SUBTRACT, SUBTRACT):
                y = y ^ SIGN
            if instruction in (MATRIX_ADD, MATRIX_SUBTRACT):
                x = matrix_unit.add(x, y, wide, wormhole)
            elif instruction == MATRIX_MULTIPLY:
                x = matrix_unit.multiply(y, x, phases, wide, wormhole)
            elif instruction in (ADD, SUBTRACT):
                x = vector_unit.add(x, y, wormhole)
            elif instruction == MULTIPLY:
                x = vector_unit.multiply(x, y, wide, wormhole)
            elif instruction == DIVIDE and wide:
                x = vector_unit.divide_float32(x, y, wormhole)
            elif instruction == DIVIDE:
                if any_lane(y ^ divisor):  # A whole row often has one divisor.
                    divisor, inverse = y, vector_unit.reciprocal(y, 2, wormhole)
                x = vector_unit.divide_bfloat16(x, y, inverse, wormhole)
            elif instruction == MAXIMUM:
                x = where(vector_unit.rank(x) > vector_unit.rank(y), x, y)
            elif instruction == MINIMUM:
                x = where(vector_unit.rank(x) < vector_unit.rank(y), x, y)
            elif instruction == TO_BFLOAT16:
                x = to_even(x)
            store(out, row * out.shape[1] + start, packed(x) if packs else flushed(x))


@kernel()
def multiply_add(xs: Array, ys: Array, zs: Array, out: Array, wormhole: bool) -> None:
    """Each operand is one row, as in `apply`."""
    for start in range(0, len(out), WIDTH):
        x, y, z = _read(xs, 0, start), _read(ys, 0, start), _read(zs, 0, start)
        store(out, start, vector_unit.multiply_add(x, y, z, wormhole))


@kernel()
def reciprocal(xs: Array, out: Array, steps: int, wormhole: bool) -> None:
    for start in range(0, len(out), WIDTH):
        store(out, start, vector_unit.reciprocal(load(xs, start), steps, wormhole))


@kernel()
def sum_rows(rows: Array, pairs: Array, out: Array) -> None:
    """Add the vectors of each row in order. Then add lane to lane, as `pairs` says, into lane 0."""
    words = np.empty(WIDTH, np.int32)
    floats = words.view(np.float32)
    for row in range(len(rows)):
        total = lanes(0)
        for start in range(0, rows.shape[1], WIDTH):
            total = float_add(total, flushed(load(rows, row * rows.shape[1] + start)))
        store(words, 0, total)
        for pair in range(len(pairs)):
            floats[pairs[pair, 0]] += floats[pairs[pair, 1]]
        out[row] = floats[0]
