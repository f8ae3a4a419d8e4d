"""Large float32 products, faster than MKL's on AMD's CPUs.

A thread copies a panel of the second factor into its cache, and multiplies tiles of the first by it
while the next panel is fetched. No copy outlives the product. The order of each sum depends on its
length alone: not on the threads, the layouts or the other sizes.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from ttrt.ir.types import ceil_div, round_up
from ttrt.tensor.assembler import Assembler, Integer
from ttrt.tensor.shards import Shard
from ttrt.tensor.tasks import Task, native

_ROWS, _COLUMNS = 6, 16  # Of a tile. Its sums take 12 of AVX2's 16 registers.
_DEPTH, _WIDTH = 384, 96  # Of a panel. It and the next fit in the second-level cache.
_MOST_ROWS, _LEAST_ROWS = 516, 48  # That share one copy of a panel.
_UNROLLED = 4
_FLOATS = f"<{_COLUMNS} x float>"

_Fetch = Callable[[Integer], None]
_N = TypeVar("_N", int, Integer)


class _Sizes(NamedTuple, Generic[_N]):
    """A unit of work is a panel's width of `height` rows, in one matrix of the batch."""

    units: _N
    threads: _N
    height: _N
    rows: _N
    depth: _N
    width: _N
    inner_batch: _N
    a_outer: _N  # These are the strides of the factors.
    a_inner: _N
    a_down: _N
    b_outer: _N
    b_inner: _N
    b_down: _N
    b_across: _N


@native(lambda a, b, _: (*a.shape[:-1], b.shape[-1]))
def multiply_panels(product: Shard, a: Shard, b: Shard, bias: Shard | None) -> Task:
    """`a @ b + bias`, with up to two batch axes.

    The rows of `a` must be dense, and the rows or columns of `b`.
    """
    *batch, rows, depth = a.shape
    width, threads = b.shape[-1], torch.get_num_threads()
    panels = a.shape[:-2].numel() * ceil_div(width, _WIDTH)
    wanted = round_up(ceil_div(rows, ceil_div(4 * threads, panels)), _ROWS)
    height = min(max(wanted, _LEAST_ROWS), _MOST_ROWS)
    sizes = panels * ceil_div(rows, height), threads, height, rows, depth, width, [1, *batch][-1]
    strides = *(0, 0, *a.stride())[-4:-1], *(0, 0, *b.stride())[-4:]
    fields = product, a, b, 0 if bias is None else bias, *sizes, *strides
    return Task(_kernel(b.stride(-1) != 1), fields, threads)


@cache
def _kernel(is_transposed: bool) -> Any:
    return _KernelWriter(is_transposed).write()


class _KernelWriter:
    def __init__(self, is_transposed: bool) -> None:
        self.emit = emit = Assembler()
        self.is_transposed = is_transposed
        self.product, self.a, self.b, self.bias = map(emit.address, range(4))
        self.task = _Sizes(*map(emit.field, range(4, 4 + len(_Sizes._fields))))
        self.panel = emit.cell(f"[{_DEPTH * _WIDTH} x float]")
        self.zeros = emit.cell(_FLOATS, "zeroinitializer")

    def write(self) -> Any:
        emit, task = self.emit, self.task
        with emit.shared_loop(task.units) as unit, emit.loop(task.depth, _DEPTH) as step:
            self._multiply_panel(unit, step)
        return emit.compiled()

    def _multiply_panel(self, unit: Integer, step: Integer) -> None:
        emit, task, (matrix, top, left) = self.emit, self.task, self._place(unit)
        depth, width = (task.depth - step).at_most(_DEPTH), (task.width - left).at_most(_WIDTH)
        self._copy_panel(self._panel_in_b(unit, step), depth, width)
        # After its last panel, a thread will most likely take the unit that is this far on.
        next_unit = unit + (step + depth) // task.depth * task.threads
        ahead = self._panel_in_b(next_unit, (step + depth) % task.depth)
        a = emit.moved(self._matrix(self.a, matrix, task.a_outer, task.a_inner), step)
        product = emit.moved(self.product, matrix * task.rows * task.width + left)
        with emit.loop((task.rows - top).at_most(task.height), _ROWS) as row:
            # Past the last row, a tile repeats it.
            rows = [(top + row + at).at_most(task.rows - 1) for at in range(_ROWS)]
            factors = self._copy_rows([emit.moved(a, each * task.a_down) for each in rows], depth)
            starts = [emit.moved(product, each * task.width) for each in rows]
            with emit.loop(width, _COLUMNS) as column:
                targets = [emit.moved(start, column) for start in starts]
                for target in targets:
                    self._prefetch(target)
                below = emit.moved(a, (top + row + _ROWS + column // _COLUMNS) * task.a_down)
                fetch = self._fetcher(below, ahead, row // _ROWS, column // _COLUMNS)
                sums = self._sums(factors, emit.moved(self.panel, column * depth), depth, fetch)
                self._add(sums, targets, step, self._bias(left + column), width - column)

    def _bias(self, column: Integer) -> str:
        emit, lacks = self.emit, self.emit(f"icmp eq ptr {self.bias}, null")
        return emit(f"select i1 {lacks}, ptr {self.zeros}, ptr {emit.moved(self.bias, column)}")

    def _place(self, unit: Integer) -> tuple[Integer, Integer, Integer]:
        """The matrix, and the first row and column."""
        task = self.task
        across = (task.width + _WIDTH - 1) // _WIDTH
        down = (task.rows + task.height - 1) // task.height
        return unit // across // down, unit // across % down * task.height, unit % across * _WIDTH

    def _matrix(self, first: str, index: Integer, outer: Integer, inner: Integer) -> str:
        count = self.task.inner_batch
        return self.emit.moved(first, index // count * outer + index % count * inner)

    def _panel_in_b(self, unit: Integer, step: Integer) -> str:
        task, (matrix, _, left) = self.task, self._place(unit)
        b = self._matrix(self.b, matrix, task.b_outer, task.b_inner)
        return self.emit.moved(b, step * task.b_down + left * task.b_across)

    def _copy_panel(self, source: str, depth: Integer, width: Integer) -> None:
        """As strips of a tile's width, each of them row after row."""
        emit, task = self.emit, self.task
        if not self.is_transposed:
            with emit.loop(depth) as row, emit.loop(width, _COLUMNS) as column:
                mask = _first(emit, width - column, _COLUMNS)
                values = self._load(emit.moved(source, row * task.b_down + column), mask)
                target = emit.moved(self.panel, column * depth + row * _COLUMNS)
                emit.do(f"store {_FLOATS} {values}, ptr {target}")
            return
        # What lies past the end of a strip is overwritten by the next.
        with emit.loop(width, _COLUMNS) as column, emit.loop(depth, 8) as row:
            mask = _first(emit, depth - row, 8)
            with emit.loop(_COLUMNS, 8) as half:
                columns = ((column + half + at).at_most(width - 1) for at in range(8))
                starts = (emit.moved(source, each * task.b_across + row) for each in columns)
                square = _transposed(emit, [self._load(start, mask, 8) for start in starts])
                for at, values in enumerate(square):
                    target = emit.moved(self.panel, column * depth + (row + at) * _COLUMNS + half)
                    emit.do(f"store <8 x float> {values}, ptr {target}")

    def _copy_rows(self, rows: list[str], depth: Integer) -> list[str]:
        """Where they lie, rows may all fall on the same few lines of the first-level cache."""
        emit, length = self.emit, _DEPTH + _COLUMNS
        first = emit.cell(f"[{_ROWS * length} x float]")
        copies = [emit.moved(first, at * length) for at in range(_ROWS)]
        with emit.loop(depth, _COLUMNS) as step:
            mask = _first(emit, depth - step, _COLUMNS)
            for row, copy in zip(rows, copies, strict=True):
                values = self._load(emit.moved(row, step), mask)
                emit.do(f"store {_FLOATS} {values}, ptr {emit.moved(copy, step)}")
        return copies

    def _fetcher(self, row: str, panel: str, down: Integer, across: Integer) -> _Fetch:
        """As it sums, each tile brings one of the next rows and a share of the next panel."""
        emit, task, down = self.emit, self.task, down.at_most(_COLUMNS - 1)
        if self.is_transposed:
            share = emit.moved(panel, (down * (_WIDTH // _COLUMNS) + across) * task.b_across)
        else:
            share = emit.moved(panel, down * (_DEPTH // _COLUMNS) * task.b_down + across * _COLUMNS)

        def fetch(step: Integer) -> None:
            self._prefetch(emit.moved(row, step))
            offset = step if self.is_transposed else step // _COLUMNS * task.b_down
            self._prefetch(emit.moved(share, offset))

        return fetch

    def _prefetch(self, address: str) -> None:
        """Any address will do, even one past the end."""
        self.emit.do(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 2, i32 1)")

    def _sums(self, rows: list[str], strip: str, depth: Integer, fetch: _Fetch) -> list[str]:
        emit, cells = self.emit, [self.emit.cell(_FLOATS, "zeroinitializer") for _ in rows]

        def add_products(step: Integer) -> None:
            weights = emit(f"load {_FLOATS}, ptr {emit.moved(strip, step * _COLUMNS)}")
            for row, cell in zip(rows, cells, strict=True):
                factor = _spread(emit, "float", emit(f"load float, ptr {emit.moved(row, step)}"))
                emit.add_product(cell, _COLUMNS, factor, weights)

        unrolled = depth - depth % _UNROLLED
        with emit.loop(unrolled, _UNROLLED) as step:
            fetch(step)
            for at in range(_UNROLLED):
                add_products(step + at)
        with emit.loop(depth - unrolled) as step:
            add_products(unrolled + step)
        return [emit(f"load {_FLOATS}, ptr {cell}") for cell in cells]

    def _add(
        self, sums: list[str], targets: list[str], step: Integer, bias: str, count: Integer
    ) -> None:
        """The first panel's sums are added to the bias, and the others to the product so far."""
        emit, is_first = self.emit, step < 1
        starts = [emit(f"select i1 {is_first}, ptr {bias}, ptr {target}") for target in targets]
        for is_cut, test in (True, count < _COLUMNS), (False, emit.integer(_COLUMNS - 1) < count):
            with emit.when(test):  # Masks are slow, so a whole tile has code without them.
                mask = _first(emit, count if is_cut else emit.integer(_COLUMNS), _COLUMNS)
                earlier = [self._load(start, mask) for start in starts]
                for target, old, new in zip(targets, earlier, sums, strict=True):
                    total = emit(f"fadd {_FLOATS} {old}, {new}")
                    arguments = f"{_FLOATS} {total}, ptr {target}, i32 4, {mask}"
                    emit.do(f"call void @llvm.masked.store.v{_COLUMNS}f32.p0({arguments})")

    def _load(self, address: str, mask: str, lanes: int = _COLUMNS) -> str:
        type = f"<{lanes} x float>"
        arguments = f"ptr {address}, i32 4, {mask}, {type} zeroinitializer"
        return self.emit(f"call {type} @llvm.masked.load.v{lanes}f32.p0({arguments})")


def _spread(emit: Assembler, type: str, value: str, lanes: int = _COLUMNS) -> str:
    one = emit(f"insertelement <1 x {type}> poison, {type} {value}, i32 0")
    return emit(
        f"shufflevector <1 x {type}> {one}, <1 x {type}> poison, <{lanes} x i32> zeroinitializer"
    )


def _first(emit: Assembler, count: Integer, lanes: int) -> str:
    """The mask of the first `count` lanes, with its type."""
    limit = _spread(emit, "i32", emit(f"trunc i64 {count} to i32"), lanes)
    return f"<{lanes} x i1> {emit(f'icmp slt {_numbers(range(lanes))}, {limit}')}"


def _numbers(values: Iterable[int]) -> str:
    each = [f"i32 {value}" for value in values]
    return f"<{len(each)} x i32> <{', '.join(each)}>"


def _transposed(emit: Assembler, rows: list[str]) -> list[str]:
    """Each round swaps the off-diagonal quarters of squares twice the size of the last."""
    for size in 1, 2, 4:
        for upper in (at for at in range(8) if not at & size):
            pair = f"<8 x float> {rows[upper]}, <8 x float> {rows[upper + size]}"
            for shift in 0, size:
                lanes = (shift + (lane + 8 - size if lane & size else lane) for lane in range(8))
                rows[upper + shift] = emit(f"shufflevector {pair}, {_numbers(lanes)}")
    return rows
