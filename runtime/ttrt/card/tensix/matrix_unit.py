"""The matrix unit (FPU), bit for bit.

It multiplies 7 bits of one operand by 5 of the other, so a full product takes up to four phases,
one for each pair of high and low parts. Eight products are rounded to the exponent of the largest
and summed. Two such sums then meet the accumulator, Dst, in one adder. Dst holds float32 if `wide`,
and otherwise bfloat16. No value is special: an infinity or NaN is just a large number.
"""

import numpy as np

from ttrt.card.tensix.lanes import (
    WIDTH,
    Array,
    Lanes,
    float_add,
    float_multiply,
    float_multiply_add,
    inner,
    lanes,
    larger,
    leading_zeros,
    load,
    smaller,
    store,
    to_float,
    where,
)
from ttrt.card.tensix.words import (
    BFLOAT16,
    HIDDEN_BIT,
    INFINITY,
    NAN,
    SIGN,
    exponent,
    flushed,
    is_nan,
    signed,
    significand,
    to_even,
)
from ttrt.ir.types import TILE
from ttrt.tensor.jit import kernel

ROWS_AT_ONCE = 128
_SPLIT = 3 * WIDTH  # An operand's exponents, then its high parts, then its low parts.
_EXPONENT_OF_ZERO = -1024
# A float32 sum that starts at 1.5 * 2**23 rounds each addend to a whole number. Scaling the addends
# by 1 + 2**-14 breaks their ties away from zero, and moves no other product past a half.
_WHOLE_NUMBERS, _TIE_BREAKER = 0x4B400000, 0x3F800200


@inner
def _shifted(x: Lanes, places: Lanes) -> Lanes:
    """x / 2**places, with ties upwards."""
    places = smaller(places, 30)
    return (x + (1 << places >> 1)) >> places


@inner
def _accumulate(
    dst: Lanes, x: Lanes, x_at: Lanes, y: Lanes, y_at: Lanes, wide: bool, wormhole: bool
) -> Lanes:
    """Dst plus two sums of products, which have 10 bits below their exponents."""
    common = larger(larger(x_at, y_at), exponent(dst))
    x = _shifted(where(x_at > 0, x << 13, 0), common - x_at)
    y = _shifted(where(y_at > 0, y << 13, 0), common - y_at)
    held = _shifted(significand(dst), common - exponent(dst))
    if not wide:
        x, y, held = (x + 4096) & -8192, (y + 4096) & -8192, (held + 4096) & -8192
    total = x + y + signed(held, dst)

    magnitude = signed(total, total)
    zeros = leading_zeros(magnitude | 1)
    at = common + 8 - zeros
    if wormhole:  # It miscounts the leading bits of minus one.
        at = where(total == -1, at + 27, at)
    leading = magnitude << (zeros - 2)
    rounded = (leading + 32) >> 6 if wide else (leading + (1 << 21)) >> 6 & BFLOAT16
    word = where(at >= 255, INFINITY, ((at - 1) << 23) + rounded)
    return where((word < HIDDEN_BIT) | (total == 0), 0, word | total & SIGN)


@inner
def _parts(x: Lanes, left: bool) -> tuple[Lanes, Lanes]:
    """The high and low part of the 11 bits that the unit reads. A right operand loses the last."""
    bits = significand(x) >> 13
    high, low = (bits >> 4, (bits & 15) << 3) if left else (bits >> 6, bits >> 1 & 31)
    return signed(high, x), signed(low, x)


@inner
def _bias(phase: int) -> int:
    """What to take from the sum of two exponents to get that of the product."""
    return 127 + 5 * (phase & 1) + 7 * (phase >> 1)


@inner
def add(x: Lanes, y: Lanes, wide: bool, wormhole: bool) -> Lanes:
    """The smaller operand is first rounded to the 11 bits of the larger."""
    common, zero = larger(exponent(x), exponent(y)), lanes(0)
    total = signed(_shifted(significand(x) >> 13, common - exponent(x)), x)
    total = total + signed(_shifted(significand(y) >> 13, common - exponent(y)), y)
    return _accumulate(zero, total, common, zero, zero, wide, wormhole)


@inner
def multiply(left: Lanes, right: Lanes, phases: int, wide: bool, wormhole: bool) -> Lanes:
    lefts, rights = _parts(left, True), _parts(right, False)
    at = where(
        (left & INFINITY != 0) & (right & INFINITY != 0), exponent(left) + exponent(right), 0
    )
    dst = zero = lanes(0)
    for phase in range(phases):
        product = lefts[phase >> 1] * rights[phase & 1]
        dst = _accumulate(dst, product, at - _bias(phase), zero, zero, wide, wormhole)
    return dst


@inner
def _read_tile(matrix: Array, row: int, column: int, transposed: bool, parts: Array) -> None:
    """Put each row of a tile at the start of its place in `parts`, with zeros past the edges."""
    if transposed:
        row, column = column, row
    rows, columns = min(TILE, matrix.shape[0] - row), min(TILE, matrix.shape[1] - column)
    if rows < TILE or columns < TILE:
        for start in range(0, TILE * _SPLIT, _SPLIT):
            store(parts, start, lanes(0))
    for i in range(rows):
        if columns == TILE and not transposed:
            store(parts, i * _SPLIT, load(matrix, (row + i) * matrix.shape[1] + column))
            continue
        for j in range(columns):
            word = matrix[np.uintp(row + i), np.uintp(column + j)] << 32 - 8 * matrix.itemsize
            parts[np.uintp(j * _SPLIT + i if transposed else i * _SPLIT + j)] = word


@inner
def _split_tile(parts: Array, left: bool, wide: bool) -> None:
    for start in range(0, TILE * _SPLIT, _SPLIT):
        x = load(parts, start) & (-1 if wide else BFLOAT16)
        high, low = _parts(x, left)
        high, low = to_float(high), to_float(low)
        if left:
            high, low = float_multiply(high, _TIE_BREAKER), float_multiply(low, _TIE_BREAKER)
        store(parts, start, where(x & INFINITY, exponent(x), _EXPONENT_OF_ZERO))
        store(parts, start + WIDTH, high)
        store(parts, start + 2 * WIDTH, low)


@inner
def _sum_eight(lefts: Array, at: int, rights: Array, group: int, phases: int, sums: Array) -> None:
    """Write the largest exponent among eight products, then their sum in each phase."""
    first, top = 8 * group, lanes(2 * _EXPONENT_OF_ZERO)
    for k in range(first, first + 8):
        top = larger(top, load(rights, k * _SPLIT) + lefts[np.uintp(at + k)])
    offset = 127 - top
    sum0 = sum1 = sum2 = sum3 = lanes(_WHOLE_NUMBERS)
    for k in range(first, first + 8):
        scale = larger(load(rights, k * _SPLIT) + lefts[np.uintp(at + k)] + offset, 0) << 23
        right_high, right_low = (
            load(rights, k * _SPLIT + WIDTH),
            load(rights, k * _SPLIT + 2 * WIDTH),
        )
        high = float_multiply(scale, lefts[np.uintp(at + k + WIDTH)])
        sum0 = float_multiply_add(high, right_high, sum0)
        sum1 = float_multiply_add(high, right_low, sum1)
        if phases > 2:
            low = float_multiply(scale, lefts[np.uintp(at + k + 2 * WIDTH)])
            sum2 = float_multiply_add(low, right_high, sum2)
            sum3 = float_multiply_add(low, right_low, sum3)
    store(sums, group * WIDTH, top)
    for phase, total in enumerate((sum0, sum1, sum2, sum3)):
        store(sums, (4 * phase + 4 + group) * WIDTH, total - _WHOLE_NUMBERS)


@inner
def _add_tile(
    dst: Array, lefts: Array, rights: Array, sums: Array, phases: int, wide: bool, wormhole: bool
) -> None:
    """Add the product of two split tiles to the rows of `dst`."""
    for row in range(len(dst) // WIDTH):
        for group in range(4):
            _sum_eight(lefts, row * _SPLIT, rights, group, phases, sums)
        total = load(dst, row * WIDTH)
        for phase in range(phases):
            for top in (0, 2 * WIDTH):
                at = top + (4 * phase + 4) * WIDTH
                x, x_at = load(sums, at), load(sums, top) - _bias(phase)
                y, y_at = load(sums, at + WIDTH), load(sums, top + WIDTH) - _bias(phase)
                total = _accumulate(total, x, x_at, y, y_at, wide, wormhole)
        store(dst, row * WIDTH, total)


@inner
def _add_in_memory(totals: Array, dst: Array, wide: bool) -> None:
    """The packer's own adder, which rounds ties to even. It leaves `dst` zero."""
    for start in range(0, len(dst), WIDTH):
        before = load(totals, start)
        if not wide:  # It then reads a NaN as a finite number that is too large to store.
            before = where(
                is_nan(before), where(exponent(load(dst, start)) == 255, 0, INFINITY), before
            )
        total = float_add(before, load(dst, start))
        total = where(is_nan(total), NAN, flushed(total))
        store(totals, start, total if wide else to_even(total))
        store(dst, start, lanes(0))


@kernel()
def matmul(
    left: Array,
    right: Array,
    out: Array,
    first: int,
    last: int,
    transposed: bool,
    phases: int,
    wide: bool,
    wormhole: bool,
    block: int,
    apart: int,
) -> None:
    """out += left @ right, for the strips of `out` from `first` up to `last`.

    The arrays are batches of float bits, and a strip is a column of tiles, ROWS_AT_ONCE high. The
    first `apart` tiles of the inner dimension are summed `block` at a time, and the packer adds
    those sums. If any tiles remain, Dst goes on from that total.
    """
    rows, tiles = left.shape[1], -(-left.shape[2] // TILE)
    down, across = -(-rows // ROWS_AT_ONCE), -(-out.shape[2] // TILE)
    lefts = np.empty((tiles, -(-min(rows, ROWS_AT_ONCE) // TILE) * TILE * _SPLIT), np.int32)
    rights, sums = np.empty(TILE * _SPLIT, np.int32), np.empty(20 * WIDTH, np.int32)
    for strip in range(first, last):
        batch, top = strip // across // down, strip // across % down * ROWS_AT_ONCE
        height, column = min(ROWS_AT_ONCE, rows - top), strip % across * TILE
        if strip == first or column == 0:
            for tile in range(tiles):
                for row in range(0, height, TILE):
                    parts = lefts[tile, row * _SPLIT :]
                    _read_tile(left[batch], top + row, tile * TILE, False, parts)
                    _split_tile(parts, True, wide)
        target = out[batch, top : top + height, column : column + TILE]
        dst, totals = np.zeros(height * WIDTH, np.int32), np.zeros(height * WIDTH, np.int32)
        _copy(target, dst.reshape(height, WIDTH))
        for tile in range(tiles):
            _read_tile(right[batch], tile * TILE, column, transposed, rights)
            _split_tile(rights, False, wide)
            _add_tile(dst, lefts[tile], rights, sums, phases, wide, wormhole)
            if tile < apart and (tile + 1) % block == 0:
                _add_in_memory(totals, dst, wide)
            if tile + 1 == apart:
                dst = totals
        _copy(dst.reshape(height, WIDTH), target)


@inner
def _copy(source: Array, target: Array) -> None:
    for row in range(len(source)):
        for column in range(min(source.shape[1], target.shape[1])):
            target[row, column] = source[row, column]
