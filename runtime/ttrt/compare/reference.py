"""Comparison mode: a float64 execution that runs in step with the real one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ttrt.compare.findings import Comparison
from ttrt.compare.float64 import InFloat64
from ttrt.compare.intermediates import results_of
from ttrt.compare.limits import OWN_LIMITS, DefaultLimits, Limits, default_limits
from ttrt.compare.lineage import Tracer, Trail
from ttrt.compare.metrics import Metrics
from ttrt.compare.outputs import OutputCheck, check_output, excuse_empty
from ttrt.compare.rounding import narrowest
from ttrt.compare.rows import Row, note_a_flip
from ttrt.compare.verdict import Verdict, judge_shards
from ttrt.executor.engine import Engine
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.program import Binary
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, TensorRef
from ttrt.tensor.shards import Shard, Shards, distinct, joined, once_each, spread

_WORTH_SPARING = 1 << 16  # Elements. The own error of a smaller result is always measured.
_AS_GOOD_AS_EXACT = 0.01  # Of the limit, in float32.
_NOT_MEASURED = "All of its error is within the limit for one op, so its own was not measured apart"


def compare_ops(
    binary: Binary,
    inputs: Inputs,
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
    checker = _Float64Checker(mesh.engine, limits or Limits(), unaltered)
    try:
        outputs = mesh.submit(binary, inputs, program, hooks=[unaltered, *hooks, checker])
    finally:
        checker.tracer.forget()
    checker.gather_ranks()
    return Comparison(
        "a float64 execution",
        checker.rows,
        excuse_empty(checker.checks),
        outputs,
        checker.tracer.lineage,
        checker.exact,
        own_errors_fail=not mesh.arithmetic.models_chip,
        approximate=mesh.arithmetic.models_chip,
    )


class _Unaltered(Hook):
    """Sees results before other hooks can replace them: the reference of ops that compute none."""

    values: Sequence[Shards] = ()

    def after_op(self, event: OpEvent) -> None:
        self.values = [event.frame.pool[ref.id] for ref in event.written]


class _Float64Checker(Hook):
    sees_cached_ops = True  # Cached constants have no reference values.

    def __init__(self, engine: Engine, limits: Limits, unaltered: _Unaltered) -> None:
        self.rows: list[Row] = []
        self.checks: list[OutputCheck] = []
        self.exact: list[Shards] = []
        self.tracer = Tracer()
        self._engine, self._grid = engine, engine.grid
        self._limits, self._unaltered = limits, unaltered
        self._operands: list[list[Shards]] = []  # Of each op that is under way.

    def before_program(self, frame: Frame) -> None:
        if not self._operands:
            self.tracer.start(frame)

    def before_op(self, event: OpEvent) -> None:
        self._operands.append([event.frame.pool[ref.id] for ref in event.op.operands])

    def after_op(self, event: OpEvent) -> None:
        op, operands = event.op, self._operands.pop()
        unaltered, self._unaltered.values = self._unaltered.values, ()
        if not (targets := results_of(event)):
            return
        spec, sides = spec_of(op), InFloat64(op, self._engine, self.tracer, operands, unaltered)
        for index, ref in enumerate(targets):
            trail = self.tracer.derive(op, ref, operands, unaltered[index])
            # A value that is only put in another order is as far off as it was.
            source = unaltered[index] if spec.steers else None
            source = operands[0] if spec.work <= Work.REORDERS else source
            actual, reference = event.frame.pool[ref.id], sides.from_reference[index]
            source = source if sides.exact and actual is unaltered[index] else None
            total = self._accumulated(actual, reference, source, trail)
            self.rows.append(row := Row(op, index, total, number=trail.number))
            self._add_own_error(row, ref, actual, sides)
            if row.flipped and self._are_as_good_as_exact(operands):
                # It was a tie, which the source's float32 may settle either way too.
                for shard in distinct(actual):
                    self.tracer.file(shard, trail)

    def after_program(self, frame: Frame) -> None:
        for each in () if self._operands else self.tracer.finish(frame):
            ours, exact = map(self._grid.everywhere, (each.value, self.tracer.shadow(each.value)))
            self.checks.append(
                check_output(
                    each.position, ours, exact, self._limits, each.rounding, in_place=each.in_place
                )
            )
            self.exact += [] if each.in_place else [joined(exact)]

    def gather_ranks(self) -> None:
        if self._grid.transport.ranks == 1:
            return
        mine = [(r.accumulated, r.own, (r.overflowed, r.flipped, r.note)) for r in self.rows]
        everyone = self._grid.transport.exchange_objects(mine)
        for row, *parts in zip(self.rows, *everyone, strict=True):
            accumulated, own, notes = zip(*parts, strict=True)
            row.accumulated = {d: verdict for part in accumulated for d, verdict in part.items()}
            row.own = {d: verdict for part in own for d, verdict in part.items()}
            row.overflowed, row.flipped, row.note = max(notes)

    def _accumulated(
        self, actual: Shards, reference: Shards, source: Shards | None, trail: Trail
    ) -> dict[int, Verdict]:
        """Also files `trail` for each shard, with its reference."""
        limits = self._limits.over(default_limits(trail.rounding))

        def check(ours: Shard, wanted: Shard, origin: Shard | None = None) -> Verdict:
            verdict = None if origin is None else self.tracer.trail(origin).verdict
            if verdict is None:
                verdict = _judge(ours, wanted, limits, trail.rounding.dtype)
            drifted = Trail(trail.number, trail.rounding, wanted, verdict)
            self.tracer.file(ours, drifted if verdict.metrics.differing else trail)
            return verdict

        return self._by_device(check, actual, reference, *([] if source is None else [source]))

    def _add_own_error(self, row: Row, ref: TensorRef, actual: Shards, sides: InFloat64) -> None:
        dtype = narrowest(ref.dtype)
        limits = self._limits.over(OWN_LIMITS[dtype])
        if sides.costs_a_run and ref.type.volume >= _WORTH_SPARING:
            bounds = {device: _bound(each, limits) for device, each in row.accumulated.items()}
            if all(bound.severity <= 1 for bound in bounds.values()):
                row.own, row.note = bounds, _NOT_MEASURED
                return
        local = sides.from_actual[row.result]
        row.own = self._by_device(partial(_judge, limits=limits, precision=dtype), actual, local)
        count = len(self._grid.local)
        if row.departs and _only_overflowed(actual, local, limits, ref.dtype, count):
            row.note, row.overflowed = f"The value overflows {ref.dtype}", True
        elif not row.passed:
            note_a_flip(row)

    def _are_as_good_as_exact(self, values: Sequence[Shards]) -> bool:
        trails = (self.tracer.trail(shard) for value in values for shard in distinct(value))
        return all(
            trail.rounding.dtype is DType.FLOAT32 and trail.verdict.severity < _AS_GOOD_AS_EXACT
            for trail in trails
            if trail.verdict is not None
        )

    def _by_device(self, judge: Callable[..., Verdict], *sides: Shards) -> dict[int, Verdict]:
        devices = self._grid.local
        if tuple not in map(type, sides):
            return dict.fromkeys(devices, judge(*sides))
        rows = list(zip(*(spread(side, len(devices)) for side in sides), strict=True))
        return dict(zip(devices, once_each(judge, rows), strict=True))


def _bound(accumulated: Verdict, own_limits: Limits) -> Verdict:
    """A result's accumulated error, held to the limit for one op."""
    limits = accumulated.limits
    if not (isinstance(limits, DefaultLimits) and isinstance(own_limits, DefaultLimits)):
        return accumulated
    alike = limits.precision is own_limits.precision
    stricter = max(limits.row_error / own_limits.row_error, limits.gain / own_limits.gain)
    severity = accumulated.severity * stricter if alike else math.inf
    return replace(accumulated, limits=own_limits, severity=severity)


def _judge(actual: Shard, expected: Shard, limits: Limits, precision: DType) -> Verdict:
    if actual is expected:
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
