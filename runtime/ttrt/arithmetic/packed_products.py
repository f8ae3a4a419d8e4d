"""Products with a block-float weight, which is widened a tile at a time and never held whole.

The rows of the other factor go into the lanes of vectors, a tile's height of them at once. Each
weight is then read once, as a scalar, whichever way the matrix lies.
"""

from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types, uintp
from numba.core import cgutils
from torch.nn import functional

from ttrt.ir.types import TILE
from ttrt.tensor.block_float import Packed
from ttrt.tensor.block_kernels import Array, tile_bytes, widen_tile
from ttrt.tensor.jit import LANES, call, cpu_features, instruction, kernel, pointer, spread
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import share_out

_FEATURES = cpu_features()
# One instruction then multiplies two pairs of bfloat16, which holds a block float exactly.
_MULTIPLIES_PAIRS = "+avx512bf16" in _FEATURES
_COLUMNS_AT_ONCE = 8 if "+avx512f" in _FEATURES else 2  # Their sums must fit in registers.
_ROWS_AT_ONCE = 8 * TILE  # They are read again for each column of tiles, and must stay in cache.
_PRODUCTS_WORTH_A_THREAD = 1 << 24
_CACHE_LINE = 64

_WORD, _FLOATS = ir.IntType(32), ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(_WORD, LANES)


def multiply_packed(a: Shard, weight: Packed) -> Shard:
    """`a @ weight` in float32, for a weight that is one matrix."""
    rows = a.reshape(-1, a.shape[-1])
    product = rows.new_empty((len(rows), weight.shape[-1]), dtype=torch.float32)
    for part, target in zip(rows.split(_ROWS_AT_ONCE), product.split(_ROWS_AT_ONCE), strict=True):
        _multiply_rows(part, weight, target)
    return product.view(*a.shape[:-1], -1)


def _multiply_rows(rows: Shard, weight: Packed, product: Shard) -> None:
    # A pair must be two steps of one sum, and lie side by side in the weight's tile.
    in_pairs = _MULTIPLIES_PAIRS and rows.dtype is torch.bfloat16 and weight.is_transposed
    padding = 0, -rows.shape[1] % TILE, 0, -len(rows) % TILE
    words = functional.pad(rows if in_pairs else rows.float(), padding).contiguous()
    words = words.view(torch.int32).view(-1, TILE, words.shape[1] * words.itemsize // 4)
    lanes, packed = words.mT.contiguous().numpy(), np.frombuffer(weight.blocks.data, np.uint8)

    def multiply(columns: range) -> None:
        tile = np.empty((TILE, TILE), np.int16 if in_pairs else np.int32)
        weights = packed, weight.blocks.dtype.bits, weight.is_transposed
        _multiply_columns(product.numpy(), columns.start, columns.stop, lanes, *weights, tile)

    most = 1 + words.numel() * product.shape[1] // _PRODUCTS_WORTH_A_THREAD
    share_out(multiply, range(-(-product.shape[1] // TILE)), most)


@kernel()
def _multiply_columns(
    product: Array,
    first: int,
    last: int,
    lanes: Array,
    packed: Array,
    bits: int,
    is_transposed: bool,
    tile: Array,
) -> None:
    """Fill those columns of tiles. `lanes` is [groups of rows, steps of the sum, rows]."""
    (rows, width), (groups, steps, _) = product.shape, lanes.shape
    steps_in_tile, size = TILE * tile.itemsize // 4, tile_bytes(bits)
    down, across = steps // steps_in_tile, -(-width // TILE)
    to_next_step, to_next_column = (size, down * size) if is_transposed else (across * size, size)
    sums = np.empty((groups, TILE, TILE), np.float32)
    for column in range(first, last):
        sums[:] = 0
        for depth in range(down):
            source = packed.ctypes.data + uintp(column * to_next_column + depth * to_next_step)
            for offset in range(0, size, _CACHE_LINE):
                _prefetch(source + uintp(2 * to_next_step + offset))
            widen_tile(source, bits, tile)
            for group in range(groups):
                start = (group * steps + depth * steps_in_tile) * lanes.strides[1]
                factors = lanes.ctypes.data + uintp(start)
                target = sums.ctypes.data + uintp(group * sums.strides[0])
                _add_products(target, factors, tile, is_transposed)
        for row in range(rows):
            for at in range(min(TILE, width - column * TILE)):
                product[row, column * TILE + at] = sums[row // TILE, at, row % TILE]


@instruction
def _prefetch(_: Any, address: Any) -> Any:
    """Any address will do, even one past the end."""

    def generate(_: Any, build: Any, __: Any, arguments: Any) -> None:
        place = pointer(build, arguments[0], ir.IntType(8))
        call(build, "llvm.prefetch.p0", ir.VoidType(), place, _WORD(0), _WORD(3), _WORD(1))

    return types.void(uintp), generate


@instruction
def _add_products(_: Any, sums: Any, factors: Any, tile: Any, is_transposed: Any) -> Any:
    """To `sums` [columns, rows], add the product of a widened tile and `factors` [steps, rows]."""
    in_pairs = tile.dtype.bitwidth == 16
    steps, vectors = TILE // (1 + in_pairs), TILE // LANES

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        sums, factors, tile, is_transposed = arguments
        number, columns = sums.type, range(_COLUMNS_AT_ONCE)
        sums, factors = pointer(build, sums, _FLOATS), pointer(build, factors, _WORDS)
        weights = context.make_array(signature.args[2])(context, build, tile).data
        weights = build.bitcast(weights, _WORD.as_pointer())
        totals = [[cgutils.alloca_once(build, _FLOATS) for _ in range(vectors)] for _ in columns]

        def at(base: Any, *terms: tuple[Any, int], offset: int) -> Any:
            indices = [build.mul(index, number(stride)) for index, stride in terms]
            return build.gep(base, [reduce(build.add, indices, number(offset))])

        def multiply(column_stride: int, step_stride: int) -> None:
            with cgutils.for_range(build, number(TILE // len(columns))) as outer:
                for total in chain(*totals):
                    build.store(_FLOATS(0), total)
                with cgutils.for_range(build, number(steps)) as inner:
                    places = (at(factors, (inner.index, vectors), offset=v) for v in range(vectors))
                    rows = [build.load(place, align=4) for place in places]
                    corner = (outer.index, len(columns) * column_stride), (inner.index, step_stride)
                    for column in columns:
                        weight = build.load(at(weights, *corner, offset=column * column_stride))
                        for total, row in zip(totals[column], rows, strict=True):
                            operands = build.load(total), row, spread(build, weight)
                            build.store(_multiply_add(build, *operands, in_pairs), total)
                for offset, total in enumerate(chain(*totals)):
                    place = at(sums, (outer.index, len(columns) * vectors), offset=offset)
                    earlier = build.load(place, align=4)
                    build.store(build.fadd(earlier, build.load(total)), place, align=4)

        with build.if_else(is_transposed) as (transposed, upright):
            with transposed:
                multiply(steps, 1)
            with upright:
                multiply(1, steps)

    return types.void(uintp, uintp, tile, types.boolean), generate


class _Bfloat16(ir.Type):  # type: ignore[misc]
    """LLVM has this type, and llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


_PAIRS = ir.VectorType(_Bfloat16(), 2 * LANES)


def _multiply_add(build: Any, total: Any, a: Any, b: Any, in_pairs: bool) -> Any:
    a, b = (build.bitcast(words, _PAIRS if in_pairs else _FLOATS) for words in (a, b))
    if in_pairs:
        return call(build, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, a, b)
    return call(build, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, total)
