"""Comparison mode: the reference is a float64 execution that runs in step with the real one."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ttrt.arithmetic.base import FLOAT64
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.findings import Comparison
from ttrt.compare.graph import RunStep, RunValue, held, jittered
from ttrt.compare.jitter import Jitter, Rounding, steps_of
from ttrt.compare.limits import Limits
from ttrt.compare.noise import narrowest
from ttrt.compare.outputs import check_returned
from ttrt.compare.rows import Pairs, Row, by_dtype, own_error, pairs_of
from ttrt.compare.source import STABLEHLO_OP
from ttrt.compare.trial import Controls
from ttrt.compare.watcher import Watcher
from ttrt.errors import Error, UnsupportedError
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import Mesh
from ttrt.executor.step import explained
from ttrt.ir.program import Binary
from ttrt.ir.specs import Work, keeps_values, spec_of
from ttrt.ir.types import DType
from ttrt.ops.binding import bind
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, spread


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
    run, limits = RepeatableRun(binary, inputs, program, mesh), limits or Limits()
    if any(op.name == STABLEHLO_OP for op in run.program.ops):
        raise UnsupportedError(
            f"{binary.name} runs in XLA, and not in float64; compare its TTIR or TTNN"
        )
    reference = _InFloat64(run, limits)
    outputs = run.mesh.submit(binary, inputs, program, hooks=[reference.first, *hooks, reference])
    ours = {key: spread(held(x), reference.grid.size) for key, x in reference.returned.items()}
    theirs = {key: _exact(value) for key, value in reference.returned.items()}
    if not hooks:
        run.note_plain(ours)
    on_chip = run.mesh.arithmetic.models_chip
    return Comparison(
        "a float64 execution",
        reference.rows,
        check_returned(ours, theirs, limits, run),
        outputs,
        {key: [x.notes.row] for key, x in reference.returned.items() if x.notes.row},
        own_errors_fail=not (on_chip or limits.bounds_elements),
        approximate=on_chip,
    )


class _Shadow(NamedTuple):
    exact: Shards | None
    """In float64, if it differs."""
    precision: DType
    """The narrowest type behind it."""
    row: Row | None = None


def _exact(value: RunValue) -> Shards:
    return held(value) if not value.notes or value.notes.exact is None else value.notes.exact


class _Unaltered(Hook):
    """Sees results before other hooks can replace them."""

    results: Sequence[Shards] = ()

    def after_op(self, event: OpEvent) -> None:
        self.results = [event.frame.pool[ref.id] for ref in event.written]


class _InFloat64(Watcher):
    sees_cached_ops = True

    def __init__(self, run: RepeatableRun, limits: Limits) -> None:
        super().__init__(run.mesh.engine.arithmetic_for(run.binary))
        self.rows: list[Row] = []
        self.first = _Unaltered()
        self._limits, self._settled = limits, run.survey.settled
        self._steps = steps_of(self.arithmetic)

    def start(self, frame: Frame) -> None:
        for value in self.inputs:
            value.notes = _Shadow(None, value.precision)

    def examine(self, event: OpEvent, results: Sequence[RunValue]) -> None:
        unaltered, self.first.results = self.first.results, ()
        if event.frame.grid.transport.ranks > 1:
            unaltered = [joined(event.frame.grid.everywhere(value)) for value in unaltered]
        op, spec, local, exact = event.op, spec_of(event.op), unaltered, unaltered
        passes_on = bool(op.callees) or keeps_values(op)
        for at, value in enumerate(results):
            step, value.step = value.step, None
            assert step
            shadows = [x.notes or _Shadow(None, x.precision) for x in step.operands]
            if passes_on:
                exact = [_exact(step.operands[0])] * len(results)
            elif not at:
                if not spec.steers and (step.computes or step.rounding != Rounding()):
                    exact = local = self._in_float64(step, list(map(held, step.operands)))
                if not spec.steers and any(x.exact is not None for x in shadows):
                    with suppress(Error):  # It has drifted to an index that the run never uses.
                        exact = self._in_float64(step, list(map(_exact, step.operands)))
            precision = narrowest(value.precision, *(x.precision for x in shadows))
            row = Row(op, at, before=[x.row for x in shadows if x.row], decides=step.decides)
            self._add_own_error(row, step, value, local[at])
            moved = shadows[0].row if spec.work <= Work.REORDERS or passes_on else None
            if moved and held(value) is local[at] and moved.passed:  # It is as far off as it was.
                row.accumulated = moved.accumulated
            else:
                row.accumulated = by_dtype(self._pairs(value, exact[at], precision, self._limits))
            # A tie among constants is settled in the source's own type, as in T5's buckets.
            follows = op in self._settled and not row.departs
            value.notes = _Shadow(
                exact[at] if row.differs and not follows else None, precision, row
            )
            self.rows.append(row)

    def _add_own_error(self, row: Row, step: RunStep, value: RunValue, local: Shards) -> None:
        def again(jitter: Jitter | None) -> tuple[Shard, ...]:
            return spread(jittered(jitter)(step, operands)[value.index], self.grid.size)

        def judged(wanted: Shards, limits: Limits | None = None) -> None:
            pairs = self._pairs(value, wanted, value.precision, limits)
            row.own = own_error(pairs, self._steps, Controls(again, self._steps))

        operands = list(map(held, step.operands))
        judged(local)
        if row.departs and any(math.isinf(x.severity) and not x.integers for x in row.own.values()):
            past = row.own
            judged(map_shards(lambda x: x.to(value.dtype), local))
            row.is_harmless, row.own = not row.departs, past
            row.note = f"The value overflows {value.precision}" * row.is_harmless
        elif self._limits.bounds_elements and step.rounding.result and not step.computes:
            judged(local, self._limits)
            row.narrowing = step.op if row.departs and not row.is_harmless else None

    def _pairs(self, ours: RunValue, theirs: Shards, dtype: DType, limits: Limits | None) -> Pairs:
        count = self.grid.size
        return pairs_of(
            spread(held(ours), count), dict(enumerate(spread(theirs, count))), dtype, limits
        )

    def _in_float64(self, step: RunStep, operands: Sequence[Shards]) -> Sequence[Shards]:
        try:
            return bind(step.op, self.grid, FLOAT64)(*operands)
        except Exception as error:
            raise explained(error, step.op)  # noqa: B904
