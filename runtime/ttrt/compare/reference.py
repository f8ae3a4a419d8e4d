"""Comparison mode: a float64 execution that runs in step with the real one."""

from collections.abc import Sequence

from ttrt.arithmetic.base import FLOAT64
from ttrt.compare.findings import Comparison
from ttrt.compare.intermediates import results_of
from ttrt.compare.limits import OWN_LIMITS, Limits, default_limits
from ttrt.compare.lineage import Tracer, Trail
from ttrt.compare.metrics import Metrics
from ttrt.compare.outputs import OutputCheck, check_output, excuse_empty
from ttrt.compare.rounding import narrowest
from ttrt.compare.rows import Row, note_a_flip
from ttrt.compare.verdict import Verdict, judge_shards
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.executor.step import explained
from ttrt.ir.program import Binary, Op
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, TensorRef
from ttrt.ops.binding import bind
from ttrt.ops.registry import KERNELS
from ttrt.tensor.shards import Shard, Shards, joined, once_each, spread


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
    checker = _Float64Checker(mesh.engine.grid, limits or Limits(), unaltered)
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
        own_errors_fail=not mesh.arithmetic.models_chip,  # No op on a chip rounds correctly.
    )


class _Unaltered(Hook):
    """Sees results before other hooks can replace them: the reference of ops that compute none."""

    values: Sequence[Shards] = ()

    def after_op(self, event: OpEvent) -> None:
        self.values = [event.frame.pool[ref.id] for ref in event.written]


class _Float64Checker(Hook):
    sees_cached_ops = True  # Cached constants have no reference values.

    def __init__(self, grid: Grid, limits: Limits, unaltered: _Unaltered) -> None:
        self.rows: list[Row] = []
        self.checks: list[OutputCheck] = []
        self.exact: list[Shards] = []
        self.tracer = Tracer()
        self._grid, self._limits, self._unaltered = grid, limits, unaltered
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
        spec = spec_of(op)
        if spec.steers:
            local, reference = unaltered, [self.tracer.shadow(value) for value in unaltered]
        else:
            local, reference = self._in_float64(op, operands, unaltered)
        for index, ref in enumerate(targets):
            trail = self.tracer.derive(op, ref, operands, unaltered[index])
            # A value that is only put in another order is as far off as it was.
            source = unaltered[index] if spec.steers else None
            source = operands[0] if spec.work <= Work.REORDERS else source
            sides = event.frame.pool[ref.id], local[index], reference[index]
            self.rows.append(self._row(op, index, ref, trail, source, *sides))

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
        for row, *parts in zip(
            self.rows, *self._grid.transport.exchange_objects(mine), strict=True
        ):
            accumulated, own, notes = zip(*parts, strict=True)
            row.accumulated = {d: verdict for part in accumulated for d, verdict in part.items()}
            row.own = {d: verdict for part in own for d, verdict in part.items()}
            row.overflowed, row.flipped, row.note = max(notes)

    def _in_float64(
        self, op: Op, operands: list[Shards], unaltered: Sequence[Shards]
    ) -> tuple[Sequence[Shards], Sequence[Shards]]:
        """The op's results from its actual operands, and from those of the reference."""
        # Every rank must run a collective, whether or not its own operands are exact.
        drifted = self.tracer.has_shadow(operands) or "grid" in KERNELS[op.name].parameters
        cannot_round = _cannot_round(op)
        if cannot_round and not drifted:
            return unaltered, unaltered
        try:
            compute = bind(op, self._grid, FLOAT64)
            local = unaltered if cannot_round else compute(*operands)
            try:
                return local, compute(*map(self.tracer.shadow, operands)) if drifted else local
            except Error:  # The reference has drifted to an index that the real run never uses.
                return local, local
        except Exception as error:
            raise explained(error, op)  # noqa: B904

    def _row(
        self,
        op: Op,
        index: int,
        ref: TensorRef,
        trail: Trail,
        source: Shards | None,
        actual: Shards,
        local: Shards,
        reference: Shards,
    ) -> Row:
        dtype, count = narrowest(ref.dtype), len(self._grid.local)
        own_limits = self._limits.over(OWN_LIMITS[dtype])
        limits = self._limits.over(default_limits(trail.rounding))

        def check(
            ours: Shard, by_itself: Shard, wanted: Shard, origin: Shard | None = None
        ) -> tuple[Verdict, Verdict]:
            own = _judge(ours, by_itself, own_limits, dtype)
            known = None
            if origin is not None and not own.metrics.differing:
                known = self.tracer.trail(origin).verdict
            total = _judge(ours, wanted, limits, dtype) if known is None else known
            differs = total.metrics.differing
            self.tracer.file(
                ours, trail._replace(shadow=wanted, verdict=total) if differs else trail
            )
            return own, total

        columns = (side for side in (actual, local, reference, source) if side is not None)
        found = once_each(check, list(zip(*(spread(c, count) for c in columns), strict=True)))
        own, total = (
            dict(zip(self._grid.local, side, strict=True)) for side in zip(*found, strict=True)
        )
        row = Row(op, index, total, own, number=trail.number)
        if row.departs and _only_overflowed(actual, local, own_limits, ref.dtype, count):
            row.note, row.overflowed = f"The value overflows {ref.dtype}", True
        elif not row.passed:
            note_a_flip(row)
        return row


def _cannot_round(op: Op) -> bool:
    """Whether an op only moves values, into a type that is sure to hold them."""
    spec = spec_of(op)
    if not spec.moves_data:
        return False
    indices = [op.fields.get(name) for name in spec.indexes]
    data = [ref for ref in op.operands if not any(ref is index for index in indices)]
    dtypes = {ref.dtype for ref in (*data, *op.results)}
    # A block float is rounded again once its values have other neighbours.
    return len(dtypes) == 1 and (spec.copies or not dtypes.pop().is_block_float)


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
