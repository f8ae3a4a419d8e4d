"""Large float64 products, faster than MKL's on AMD's CPUs, where it leaves AVX-512 unused.

The rows of the first factor go into the lanes of vectors. The weight is widened a panel at a time,
and each of its values is read as a scalar, whichever way the matrix lies.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import intp, types, uintp
from numba.core import cgutils
from torch.nn import functional

from ttrt.tensor import buffers
from ttrt.tensor.block_kernels import Array
from ttrt.tensor.jit import call, cpu_features, instruction, kernel, pointer
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import share_out

_LANES, _VECTORS = (8, 4) if "+avx512f" in cpu_features() else (4, 2)
_COLUMNS = 6  # The sums take three quarters of the registers.
_ROWS = _LANES * _VECTORS
_STEPS_AT_ONCE = 96  # Their factors stay in the first-level cache.
_PANEL_WIDTH = 16 * _COLUMNS
_CACHE_LINE = 64

_WORD, _DOUBLES = ir.IntType(32), ir.VectorType(ir.DoubleType(), _LANES)


def multiply_float64(a: Shard, weight: Shard) -> Shard:
    """`a @ weight`, for a float64 `a` and a matrix of any float type."""
    depth, width = weight.shape
    rows = a.reshape(-1, depth)
    padded = functional.pad(rows, (0, 0, 0, -len(rows) % _ROWS)) if len(rows) % _ROWS else rows
    lanes = padded.reshape(-1, _ROWS, depth).mT.contiguous().numpy()
    product = buffers.empty((len(rows), width), torch.float64)
    upright = weight.stride(1) == 1
    piece = _PANEL_WIDTH * weight.itemsize  # A panel of the weight has `depth` such pieces.
    to_next_piece = weight.stride(0) * weight.itemsize if upright else piece

    def multiply(starts: range) -> None:
        panel = rows.new_zeros(depth, _PANEL_WIDTH)
        panel = panel if upright else panel.view(_PANEL_WIDTH, depth).T
        sums = np.empty((len(lanes), _PANEL_WIDTH, _ROWS))
        for start in starts:
            source = weight[:, start : start + _PANEL_WIDTH]
            panel[:, : source.shape[1]] = source
            ahead = source.data_ptr() + piece * weight.stride(1), to_next_piece, piece
            _multiply_panel(sums, lanes, panel.data_ptr(), panel.stride(0), panel.stride(1), *ahead)
            _store(sums, product.numpy(), start)

    share_out(multiply, range(0, width, _PANEL_WIDTH))
    return product.view(*a.shape[:-1], width)


@kernel()
def _multiply_panel(
    sums: Array,
    lanes: Array,
    panel: int,
    down: int,
    across: int,
    ahead: int,
    to_next_piece: int,
    piece: int,
) -> None:
    """`sums` is [groups of rows, columns, rows], and `lanes` is [groups, steps, rows].

    The next panel, at `ahead`, is fetched into the cache meanwhile.
    """
    groups, depth, _ = lanes.shape
    sums[:] = 0
    for step in range(0, depth, _STEPS_AT_ONCE):
        steps, offset = min(_STEPS_AT_ONCE, depth - step), 0
        for group in range(groups):
            factors = lanes[group, step].ctypes.data
            for column in range(0, _PANEL_WIDTH, _COLUMNS):
                target = sums[group, column].ctypes.data
                weights = uintp(panel + 8 * (step * down + column * across))
                fetched = uintp(ahead + step * to_next_piece + offset // _CACHE_LINE * _CACHE_LINE)
                _add_products(target, factors, weights, steps, down, across, fetched, to_next_piece)
                offset = min(offset + _CACHE_LINE // min(groups, 4) // 2, piece)


@kernel()
def _store(sums: Array, product: Array, start: int) -> None:
    rows, width = product.shape
    for row in range(rows):
        for column in range(min(_PANEL_WIDTH, width - start)):
            value = sums[uintp(row // _ROWS), uintp(column), uintp(row % _ROWS)]
            product[uintp(row), uintp(start + column)] = value


@instruction
def _add_products(
    _: Any,
    sums: Any,
    factors: Any,
    weights: Any,
    steps: Any,
    down: Any,
    across: Any,
    ahead: Any,
    stride: Any,
) -> Any:
    """To `sums` [columns, rows], add the product of `weights` and `factors` [steps, rows]."""

    def generate(_: Any, build: Any, __: Any, arguments: Any) -> None:
        sums, factors, weights, steps, down, across, ahead, stride = arguments
        number, weights = steps.type, pointer(build, weights, ir.DoubleType())
        sums, factors = pointer(build, sums, _DOUBLES), pointer(build, factors, _DOUBLES)
        places = [build.gep(sums, [number(at)]) for at in range(_COLUMNS * _VECTORS)]
        cells = [cgutils.alloca_once_value(build, build.load(at, align=8)) for at in places]
        everywhere = ir.VectorType(_WORD, _LANES)(None)
        with cgutils.for_range(build, steps) as step:
            fetched = pointer(build, build.add(ahead, build.mul(step.index, stride)), ir.IntType(8))
            call(build, "llvm.prefetch.p0", ir.VoidType(), fetched, _WORD(0), _WORD(2), _WORD(1))
            first = build.gep(factors, [build.mul(step.index, number(_VECTORS))])
            rows = [build.load(build.gep(first, [number(at)]), align=8) for at in range(_VECTORS)]
            line = build.gep(weights, [build.mul(step.index, down)])
            for column in range(_COLUMNS):
                weight = build.load(build.gep(line, [build.mul(across, number(column))]))
                weight = build.insert_element(_DOUBLES(None), weight, number(0))
                weight = build.shuffle_vector(weight, weight, everywhere)
                for cell, row in zip(cells[column * _VECTORS :], rows, strict=False):
                    terms = row, weight, build.load(cell)
                    build.store(call(build, f"llvm.fmuladd.v{_LANES}f64", _DOUBLES, *terms), cell)
        for cell, place in zip(cells, places, strict=True):
            build.store(build.load(cell), place, align=8)

    return types.void(uintp, uintp, uintp, intp, intp, intp, uintp, intp), generate
