"""Products of a few rows with a weight that has each column in one piece, as in a decode step.

Reading the weight is all the cost, so the threads read it once between them, in its own dtype. A
step has hundreds of these, which is why the threads run only compiled code and need no GIL.
"""

from functools import cache
from typing import Any

import torch

from ttrt.tensor.assembler import Assembler, Integer
from ttrt.tensor.shards import Shard
from ttrt.tensor.tasks import Task, native

_STREAMS, _RUN = 4, 8  # A thread reads this many runs of columns at once, each of this length.
_LANES = 16


@native(lambda rows, weight: (*rows.shape[:-1], len(weight)))
def multiply_rows(product: Shard, rows: Shard, weight: Shard) -> Task:
    """`rows @ weight.T`, for dense float32 rows and a dense float32 or bfloat16 weight."""
    width, depth = weight.shape
    fields = product, rows, weight, rows.numel() // depth, depth, width
    return Task(_kernel(f"i{8 * weight.itemsize}"), fields, torch.get_num_threads())


@cache
def _kernel(word: str) -> Any:
    emit = Assembler()
    product, rows, weight = map(emit.address, range(3))
    count, depth, width = map(emit.field, range(3, 6))
    whole = depth - depth % _LANES
    with emit.shared_loop(width, _STREAMS * _RUN) as first, emit.loop(_RUN) as within:
        # Past the last column, a stream repeats it.
        columns = [(first + within + at * _RUN).at_most(width - 1) for at in range(_STREAMS)]
        with emit.loop(count) as row:
            sums = ["0.0"] * _STREAMS
            for start, steps, lanes in (0, whole, _LANES), (whole, depth - whole, 1):
                factors = emit.moved(rows, row * depth + start)
                streams = [emit.moved(weight, each * depth + start, word) for each in columns]
                sums = _add_products(emit, sums, factors, streams, word, steps, lanes)
            for column, total in zip(columns, sums, strict=True):
                emit.do(f"store float {total}, ptr {emit.moved(product, row * width + column)}")
    return emit.compiled()


def _add_products(
    emit: Assembler,
    sums: list[str],
    factors: str,
    streams: list[str],
    word: str,
    steps: Integer,
    lanes: int,
) -> list[str]:
    floats, words, stored = (f"<{lanes} x {element}>" for element in ("float", "i32", word))
    cells = [emit.cell(floats, "zeroinitializer") for _ in streams]
    with emit.loop(steps, lanes) as step:
        factor = emit(f"load {floats}, ptr {emit.moved(factors, step)}, align 4")
        for stream, cell in zip(streams, cells, strict=True):
            bits = emit(f"load {stored}, ptr {emit.moved(stream, step, word)}, align 2")
            if word == "i16":  # A bfloat16 is the upper half of a float32.
                bits = emit(
                    f"shl {words} {emit(f'zext {stored} {bits} to {words}')}, splat (i32 16)"
                )
            emit.add_product(cell, lanes, factor, emit(f"bitcast {words} {bits} to {floats}"))
    reduce = f"call reassoc float @llvm.vector.reduce.fadd.v{lanes}f32"
    return [
        emit(f"{reduce}(float {total}, {floats} {emit(f'load {floats}, ptr {cell}')})")
        for total, cell in zip(sums, cells, strict=True)
    ]
