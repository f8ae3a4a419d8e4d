"""Products of a few rows with a weight that has each column in one piece, as in a decode step.

Reading the weight is all the cost, so the threads read it once between them, in its own dtype. A
step has hundreds of these, which is why the threads run only compiled code and need no GIL.
"""

import ctypes
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba import intp, types, uintp

from ttrt.tensor.block_kernels import Array
from ttrt.tensor.jit import callback, instruction, kernel, pointer
from ttrt.tensor.one_call import one_call
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import on_threads

_COLUMNS = 32  # A thread takes this many at a time.

_array: Any = numba.carray  # type: ignore[attr-defined]
_Task = ctypes.c_ssize_t * 8
"""The first column not yet taken, three addresses, three sizes, and the bytes of a weight."""


@one_call
def multiply_rows(rows: Shard, weight: Shard, out: Shard | None = None) -> Shard:
    """`rows @ weight.T`, for dense float32 rows and a dense float32 or bfloat16 weight."""
    width, depth = weight.shape
    product = rows.new_empty((*rows.shape[:-1], width)) if out is None else out
    addresses = product.data_ptr(), rows.data_ptr(), weight.data_ptr()
    task = _Task(0, *addresses, rows.numel() // depth, depth, width, weight.itemsize)
    on_threads(_worker().ctypes, task, torch.get_num_threads())
    return product


@cache
def _worker() -> Any:
    return callback(_work)


def _work(address: Any) -> None:
    task = _array(address, 8, np.intp)
    _, product_at, rows_at, weight_at, count, depth, width, itemsize = task
    product = _array(_at(product_at), (count, width), np.float32)
    rows = _array(_at(rows_at), (count, depth), np.float32)
    if itemsize == 2:
        _fill_all(product, rows, _array(_at(weight_at), (width, depth), np.uint16), task)
    else:
        _fill_all(product, rows, _array(_at(weight_at), (width, depth), np.uint32), task)


@kernel()
def _fill_all(product: Array, rows: Array, columns: Array, counter: Array) -> None:
    first = _take(counter.ctypes.data, _COLUMNS)
    while first < len(columns):
        _fill(product, rows, columns, first, min(first + _COLUMNS, len(columns)))
        first = _take(counter.ctypes.data, _COLUMNS)


@kernel(fastmath={"reassoc", "contract"})
def _fill(product: Array, rows: Array, columns: Array, first: int, last: int) -> None:
    """Four columns at once keep four streams of memory in flight. The last may repeat."""
    step = (last - first + 3) // 4
    for a in range(first, first + step):
        b, c, d = min(a + step, last - 1), min(a + 2 * step, last - 1), min(a + 3 * step, last - 1)
        for row in range(len(rows)):
            w = x = y = z = np.float32(0)
            for at in range(rows.shape[1]):
                factor = rows[row, at]
                w += factor * _as_float(columns[a, at])
                x += factor * _as_float(columns[b, at])
                y += factor * _as_float(columns[c, at])
                z += factor * _as_float(columns[d, at])
            product[row, a], product[row, b], product[row, c], product[row, d] = w, x, y, z


@instruction
def _as_float(_: Any, bits: Any) -> Any:
    """A bfloat16 is the upper half of a float32."""

    def generate(context: Any, build: Any, _: Any, arguments: Any) -> Any:
        word = build.zext(arguments[0], context.get_value_type(types.uint32))
        shifted = build.shl(word, word.type(32 - bits.bitwidth))
        return build.bitcast(shifted, context.get_value_type(types.float32))

    return types.float32(bits), generate


@instruction
def _take(_: Any, counter: Any, count: Any) -> Any:
    """Add `count` to a counter that threads share, and give what it was."""

    def generate(_: Any, build: Any, __: Any, arguments: Any) -> Any:
        address, count = arguments
        return build.atomic_rmw("add", pointer(build, address, count.type), count, "monotonic")

    return intp(uintp, intp), generate


@instruction
def _at(_: Any, address: Any) -> Any:
    def generate(context: Any, build: Any, _: Any, arguments: Any) -> Any:
        return build.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(intp), generate
