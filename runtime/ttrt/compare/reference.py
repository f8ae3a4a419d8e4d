"""Comparison mode: a float64 execution that runs in step with the real one.

The reference value of a shard is filed under that shard's identity. Shards pass unchanged through
calls, caches and traces, so their references follow them there, and are freed when they are.
"""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

from ttrt.arithmetic.base import FLOAT64
from ttrt.compare.findings import Comparison, Row
from ttrt.compare.limits import DEFAULT_LIMITS, UNDERFLOW, Limits
from ttrt.compare.metrics import Metrics
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.verdict import Verdict, judge_shards, narrowest
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.executor.step import explained
from ttrt.ir.program import Binary, Op
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, TensorRef
from ttrt.ops.binding import bind
from ttrt.ops.registry import KERNELS
from ttrt.tensor.shards import Shard, Shards, distinct, map_shards, once_each, spread

OWN_LIMITS = {
    dtype: Limits(tolerance=tolerance, atol=UNDERFLOW)
    for dtype, tolerance in {
        DType.FLOAT32: 1e-4,
        DType.BFLOAT16: 2.0**-7,
        DType.BFLOAT8_B: 2.0**-5,
        DType.BFLOAT4_B: 0.3,
    }.items()
}
"""What one op may add: little more than the rounding of its result."""


def compare_ops(
    binary: Binary,
    inputs: Sequence[Input],
    program: int | str = 0,
    *,
    limits: Limits | None = None,
    hooks: Sequence[Hook] = (),
    mesh: Mesh | None = None,
) -> Comparison:
    """Run a program, checking each op's results on each device against float64.

    `hooks` run before the check, so a result that one replaces is judged as the op's.
    """
    mesh = mesh or open_mesh(binary.program(program).mesh_shape)
    unaltered = _Unaltered()
    checker = _Checker(mesh.engine.grid, limits or Limits(), unaltered)
    outputs = mesh.submit(binary, inputs, program, hooks=[unaltered, *hooks, checker])
    checker.gather_ranks()
    checks = [OutputCheck(at, list(found.values())) for at, found in enumerate(checker.outputs)]
    return Comparison("a float64 execution", checker.rows, checks, outputs)


class _Shadow(NamedTuple):
    values: Shard
    precision: DType  # The narrowest type that went into the actual values.
    verdict: Verdict


class _Unaltered(Hook):
    """Sees results before other hooks can replace them: the reference of ops with no formula."""

    values: Sequence[Shards] = ()

    def after_op(self, event: OpEvent) -> None:
        self.values = [event.frame.pool[ref.id] for ref in event.written]


class _Checker(Hook):
    sees_cached_ops = True  # Cached constants have no reference values.

    def __init__(self, grid: Grid, limits: Limits, unaltered: _Unaltered) -> None:
        self.rows: list[Row] = []
        self.outputs: list[dict[int, Verdict]] = []
        self._grid, self._limits, self._unaltered = grid, limits, unaltered
        self._shadows: dict[int, _Shadow] = {}  # A shard that has none is exact.
        self._operands: list[list[Shards]] = []  # Of each op that is under way.

    def before_op(self, event: OpEvent) -> None:
        self._operands.append([event.frame.pool[ref.id] for ref in event.op.operands])

    def after_op(self, event: OpEvent) -> None:
        op, operands = event.op, self._operands.pop()
        unaltered, self._unaltered.values = self._unaltered.values, ()
        if not event.written or op.name == "begin_trace_capture":
            return
        if not spec_of(op).steers:
            local, reference = self._in_float64(op, operands)
        else:
            local, reference = unaltered, list(map(self._reference, unaltered))
            operands = list(unaltered)
        precision = narrowest(*(shadow.precision for shadow in self._shadows_of(operands)))
        for index, ref in enumerate(event.written):
            actual = event.frame.pool[ref.id]
            sides = (
                operands[0] if spec_of(op).work is Work.REORDERS else None,
                local[index],
                reference[index],
            )
            self.rows.append(self._row(op, index, ref, precision, actual, *sides))

    def after_program(self, frame: Frame) -> None:
        if not self._operands:
            self.outputs = [
                self._standing(ref, frame.pool[ref.id]) for ref in frame.program.outputs
            ]

    def gather_ranks(self) -> None:
        mine = (
            [row.accumulated for row in self.rows] + [row.own for row in self.rows] + self.outputs
        )
        notes = [(row.note, row.overflowed) for row in self.rows]
        everyone = self._grid.transport.exchange_objects((mine, notes))
        for at, verdicts in enumerate(mine):
            merged = {d: verdict for theirs, _ in everyone for d, verdict in theirs[at].items()}
            verdicts.clear()
            verdicts.update(merged)
        for at, row in enumerate(self.rows):
            row.note, row.overflowed = max(theirs[at] for _, theirs in everyone)

    def _shadows_of(self, values: Sequence[Shards]) -> list[_Shadow]:
        found = (self._shadows.get(id(shard)) for value in values for shard in distinct(value))
        return [shadow for shadow in found if shadow]

    def _reference(self, value: Shards) -> Shards:
        def of_shard(shard: Shard) -> Shard:
            return self._shadows[id(shard)].values if id(shard) in self._shadows else shard

        return map_shards(of_shard, value)

    def _in_float64(
        self, op: Op, operands: list[Shards]
    ) -> tuple[Sequence[Shards], Sequence[Shards]]:
        """The op's results from its actual operands, and from those of the reference."""
        try:
            compute = bind(op, self._grid, FLOAT64)
            local = compute(*operands)
            # Every rank must run a collective, whether or not its own operands are exact.
            if not self._shadows_of(operands) and "grid" not in KERNELS[op.name].parameters:
                return local, local
            try:
                return local, compute(*map(self._reference, operands))
            except Error:  # The reference has drifted to an index that the real run never uses.
                return local, local
        except Exception as error:
            raise explained(error, op)  # noqa: B904

    def _row(
        self,
        op: Op,
        index: int,
        ref: TensorRef,
        inherited: DType,
        actual: Shards,
        source: Shards | None,
        local: Shards,
        reference: Shards,
    ) -> Row:
        precision = narrowest(inherited, ref.dtype)
        own_limits = self._limits.over(OWN_LIMITS[narrowest(ref.dtype)])
        limits = self._limits.over(DEFAULT_LIMITS[precision])

        def check(
            ours: Shard, origin: Shard, by_itself: Shard, wanted: Shard
        ) -> tuple[Verdict, ...]:
            own = _judge(ours, by_itself, own_limits, narrowest(ref.dtype))
            known = None if own.metrics.differing else self._shadows.get(id(origin))
            total = known.verdict if known else _judge(ours, wanted, limits, precision)
            if total.metrics.differing:
                if id(ours) not in self._shadows:
                    weakref.finalize(ours, self._shadows.pop, id(ours)).atexit = False
                self._shadows[id(ours)] = _Shadow(wanted, precision, total)
            return own, total

        count = len(self._grid.local)
        columns = (actual, actual if source is None else source, local, reference)
        found = once_each(check, list(zip(*(spread(c, count) for c in columns), strict=True)))
        own, total = (
            dict(zip(self._grid.local, side, strict=True)) for side in zip(*found, strict=True)
        )
        if not all(own.values()) and _only_overflowed(actual, local, own_limits, ref.dtype, count):
            return Row(op, index, total, own, f"The value overflows {ref.dtype}", overflowed=True)
        return Row(op, index, total, own, _flip_note(op, ref, own, total))

    def _standing(self, ref: TensorRef, value: Shards) -> dict[int, Verdict]:
        exact = Verdict(Metrics(), self._limits.over(DEFAULT_LIMITS[narrowest(ref.dtype)]))
        shards = spread(value, len(self._grid.local))
        shadows = (self._shadows.get(id(shard)) for shard in shards)
        return {
            d: s.verdict if s else exact for d, s in zip(self._grid.local, shadows, strict=True)
        }


def _judge(actual: Shard, expected: Shard, limits: Limits, precision: DType) -> Verdict:
    if actual.dtype == expected.dtype and actual.is_set_to(expected):  # Views of the same values.
        return Verdict(Metrics(), limits)
    return judge_shards(actual, expected, limits, precision)


def _only_overflowed(
    actual: Shards, local: Shards, limits: Limits, dtype: DType, count: int
) -> bool:
    pairs = zip(spread(actual, count), spread(local, count), strict=True)
    return dtype.is_float and all(
        ours.isinf().any() and judge_shards(ours, wanted.to(ours.dtype), limits, dtype)
        for ours, wanted in pairs
        if not judge_shards(ours, wanted, limits, dtype)
    )


def _flip_note(op: Op, ref: TensorRef, own: dict[int, Verdict], total: dict[int, Verdict]) -> str:
    from_float = any(operand.dtype.is_float for operand in op.operands)
    spec = spec_of(op)
    decides = not spec.steers and from_float and (spec.discrete or not ref.dtype.is_float)
    flipped = [verdict.metrics.differing for d, verdict in total.items() if own[d] and not verdict]
    if not (decides and flipped):
        return ""
    return (
        f"This is a flipped decision: {op.name} is right for its operands, but their rounding "
        f"error carried {max(flipped):,} of its results across a tie or a threshold"
    )
