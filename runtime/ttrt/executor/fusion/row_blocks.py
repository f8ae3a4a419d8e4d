"""Run a chain of large results, such as attention's scores, a block at a time and in the cache."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

import torch

from ttrt.arithmetic.panel_products import multiply_panels
from ttrt.executor.fusion.work import (
    Computation,
    Elementwise,
    Storage,
    TorchCall,
    View,
    count_reads,
)
from ttrt.ir.types import Shape
from ttrt.tensor.one_call import ORIGINALS
from ttrt.tensor.shards import same_bits

_BLOCK_BYTES = 8 << 20  # Two such blocks fit in the last-level cache of most servers.
_LIBRARY_PRODUCTS = torch.bmm, torch.matmul


def in_blocks(works: Sequence[Computation], outputs: Sequence[View]) -> list[Computation]:
    reads, chains = count_reads(works, outputs), [[work] for work in works[:1]]
    for work in works[1:]:
        if _feeds(chains[-1][-1], work, reads):
            chains[-1].append(work)
        else:
            chains.append([work])
    return [work for chain in chains for work in _blocked(chain)]


def _feeds(source: Computation, work: Computation, reads: Counter[Storage]) -> bool:
    """Whether each block of `work` needs only the same block of a large result of `source`."""
    storage = source.result.storage
    if storage.nbytes <= _BLOCK_BYTES or reads[storage] != 1:
        return False
    if not (_has_rows(source) and _has_rows(work)):
        return False
    outermost = work.result.axes[0]
    return _rows(source.result) == _rows(work.result) and any(
        view.storage is storage and view.is_dense and view.axes[0] == outermost
        for view in work.operands
    )


def _has_rows(work: Computation) -> bool:
    """Whether it treats each index of its outermost axis by itself."""
    if not (work.result.is_dense and work.result.axes):
        return False
    if isinstance(work, Elementwise):
        return True
    axis, last = work.result.axes[0], len(work.result.shape) - 1
    if work.function is torch.softmax:
        return work.arguments[1] in (-1, last) and axis < last
    batches = {view.shape[:-2] for view in (work.result, *work.operands)}
    return (
        work.function in (*_LIBRARY_PRODUCTS, ORIGINALS[multiply_panels])
        and axis < last - 1
        and len(batches) == 1
    )


def _rows(view: View) -> int:
    return view.shape[view.axes[0]]


def _blocked(chain: list[Computation]) -> Iterator[Computation]:
    if len(chain) == 1:
        yield from chain
        return
    rows, passed = _rows(chain[0].result), [work.result.storage for work in chain[:-1]]
    height = max(rows * _BLOCK_BYTES // max(storage.nbytes for storage in passed), 1)
    if not all(_keeps_bits(work, height) for work in chain if isinstance(work, TorchCall)):
        yield from chain
        return
    for start in range(0, rows, height):
        count = min(height, rows - start)
        blocks = {s: Storage((math.prod(s.shape) // rows * count,), (1,), s.dtype) for s in passed}
        for work in chain:
            yield work.over(partial(_block, work.result.axes[0], start, count, blocks))


def _block(axis: int, start: int, height: int, blocks: dict[Storage, Storage], view: View) -> View:
    if view.storage in blocks:
        return view.narrow(axis, 0, height)._replace(storage=blocks[view.storage])
    return view.narrow(axis, start, height)


def _keeps_bits(call: TorchCall, height: int) -> bool:
    if call.function not in _LIBRARY_PRODUCTS:
        return True
    layouts = tuple((view.shape, view.strides) for view in call.operands)
    axis, threads = call.result.axes[0], torch.get_num_threads()
    return _sums_alike(layouts, call.result.dtype, axis, height, threads)


@cache
def _sums_alike(
    layouts: tuple[tuple[Shape, Shape], ...], dtype: torch.dtype, axis: int, height: int, _: int
) -> bool:
    """A library may order a product's sums by its batch and its threads. Random values tell."""
    generator, operands = torch.Generator().manual_seed(0), []
    for shape, strides in layouts:
        span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        values = torch.rand(span, generator=generator).sub_(0.5).to(dtype)
        operands.append(values.as_strided(shape, strides))
    a, b, whole = (t.split(height, axis) for t in (*operands, torch.matmul(*operands)))
    return all(map(same_bits, map(torch.matmul, a, b), whole))
