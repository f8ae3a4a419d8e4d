"""Check a run, op by op, against a reference that has values for only some of its results."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.compare.findings import Comparison
from ttrt.compare.intermediates import Intermediate, IntermediateHook, results_of
from ttrt.compare.limits import Limits
from ttrt.compare.lineage import Returned, Tracer
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.rounding import Rounding
from ttrt.compare.rows import Row, note_a_flip
from ttrt.compare.verdict import Verdict, judge_shards
from ttrt.device.grid import Grid
from ttrt.errors import Error, abridged, located
from ttrt.executor.hooks import Frame, OpEvent
from ttrt.files import PathLike
from ttrt.formats.tensors.files import open_tensors
from ttrt.formats.tensors.keys import by_name
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ops.binding import bind
from ttrt.tensor.deferred import loaded_shard
from ttrt.tensor.shards import Shard, Shards, once_each, spread
from ttrt.tensor.tensor import Tensor

Expected = Mapping[int | None, Shard]
"""By device. None stands for every device."""


class Checker(IntermediateHook):
    """Subclasses define `expected`.

    Where a result fails, its op runs again on the reference's own operands, which tells an op
    that is wrong from one that only passes an error on. For that, the reference's values are
    carried through the ops for which it has none.
    """

    def __init__(self, limits: Limits | None = None, arithmetic: Arithmetic = TORCH) -> None:
        super().__init__()
        self.limits = limits or Limits()
        self.found: list[Row] = []
        self.returned: list[Returned] = []
        """Once the run is over. Each has a shard for every device."""
        self.watched_inputs: Collection[int] = ()
        """The positions of inputs to have among those, even if the program writes to none."""
        self._arithmetic, self._tracer = arithmetic, Tracer()
        self.lineage = self._tracer.lineage
        self._operands: list[list[Shards]] = []  # Of each op that is under way.

    def expected(self, item: Intermediate) -> Expected:
        """The reference's values, if it has any. Only the element count must match."""
        raise NotImplementedError

    def rounding(self, item: Intermediate) -> Rounding:
        """What the default limit follows, if the reference may have rounded more."""
        return item.rounding

    def annotate(self, row: Row) -> None:
        """Called with the row of the last item that `expected` had values for."""

    def before_run(self, frame: Frame) -> None:
        """Called with the outermost program."""

    def compared(
        self, reference: str, checks: Sequence[OutputCheck] = (), outputs: Sequence[Tensor] = ()
    ) -> Comparison:
        return Comparison(reference, self.found, [*checks], [*outputs], self.lineage)

    def before_program(self, frame: Frame) -> None:
        super().before_program(frame)
        if not self._operands:
            self._tracer.start(frame, self.watched_inputs)
            self.before_run(frame)

    def after_program(self, frame: Frame) -> None:
        if not self._operands:
            self.returned = [
                each._replace(value=frame.grid.everywhere(each.value))
                for each in self._tracer.finish(frame)
            ]
            self._tracer.forget()

    def before_op(self, event: OpEvent) -> None:
        self._operands.append([event.frame.pool[ref.id] for ref in event.op.operands])

    def after_op(self, event: OpEvent) -> None:
        op, grid, tracer, operands = event.op, event.frame.grid, self._tracer, self._operands.pop()
        rerun = _Rerun(op, grid, self._arithmetic, tracer, operands)
        for item, ref in zip(self.intermediates(event), results_of(event), strict=True):
            made = event.frame.pool[ref.id]
            trail = tracer.derive(op, ref, operands, made)
            with located(op):
                known = self._check(item._replace(rounding=trail.rounding), trail.number, rerun)
            carried = made
            if len(known) < len(item.shards):
                carried = tracer.shadow(made) if op.callees else rerun.carried(item.result, made)
            sides = (spread(side, len(grid.local)) for side in (made, carried))
            for device, shard, computed in zip(grid.local, *sides, strict=True):
                theirs = known.get(device, computed)
                shadow = None if theirs is None or theirs is shard else theirs.to(shard.dtype)
                tracer.file(shard, trail._replace(shadow=shadow))

    def _check(
        self, item: Intermediate, number: int | None, rerun: "_Rerun"
    ) -> dict[int, Shard | None]:
        """Add a row, and give the reference's values: None for a device where they are ours."""
        if not (expected := _fitted(item, self.expected(item))):
            return {}
        rounding = self.rounding(item)
        judge = partial(judge_shards, limits=self.limits, rounding=rounding)

        def judged(ours: Sequence[Shard], theirs: Mapping[int, Shard]) -> dict[int, Verdict]:
            pairs = [(ours[device], theirs[device]) for device in expected]
            return dict(zip(expected, once_each(judge, pairs), strict=True))

        row = Row(item.op, item.result, judged(item.shards, expected), number=number)
        self.found.append(row)
        if not row.passed and not spec_of(item.op).steers:
            if not rerun.operands_differ():
                row.own = row.accumulated
            elif again := rerun.on_reference(item.result):
                row.own = judged(again, expected)
                # A hook may have changed the result, which no second run would show.
                if not row.departs and (plain := rerun.on_actual(item.result)):
                    altered = judged(item.shards, dict(enumerate(plain)))
                    row.own = row.own if all(altered.values()) else altered
                note_a_flip(row)
        self.annotate(row)
        verdicts = row.accumulated.items()
        return {d: expected[d] if verdict.metrics.differing else None for d, verdict in verdicts}


class _Rerun:
    """One op, run again when that is asked for. All ranks decide alike, since it may exchange."""

    def __init__(
        self, op: Op, grid: Grid, arithmetic: Arithmetic, tracer: Tracer, operands: list[Shards]
    ) -> None:
        def run(values: list[Shards]) -> Sequence[Shards] | None:
            # The reference may hold an index that the real run never uses.
            with suppress(Error):
                return bind(op, grid, arithmetic)(*values)
            return None

        differ, shadows = tracer.has_shadow(operands), list(map(tracer.shadow, operands))
        self.operands_differ = cache(lambda: any(grid.transport.exchange_objects(differ)))
        self._on_reference = cache(partial(run, shadows))
        self._on_actual = cache(partial(run, operands))
        self._grid, self._has_formula = grid, not spec_of(op).steers

    def carried(self, index: int, ours: Shards) -> Shards:
        """What the reference would hold for a result, on the local devices."""
        results = self._on_reference() if self._has_formula and self.operands_differ() else None
        return results[index] if results else ours

    def on_reference(self, index: int) -> tuple[Shard, ...] | None:
        return self._everywhere(self._on_reference(), index)

    def on_actual(self, index: int) -> tuple[Shard, ...] | None:
        return self._everywhere(self._on_actual(), index)

    def _everywhere(self, results: Sequence[Shards] | None, index: int) -> tuple[Shard, ...] | None:
        ran = all(self._grid.transport.exchange_objects(results is not None))
        return self._grid.everywhere(results[index]) if ran and results else None


def _fitted(item: Intermediate, expected: Expected) -> dict[int, Shard]:
    """For each device that has one, in the result's shape: cards report flat buffers."""
    shape = item.shards[0].shape

    def fit(wanted: Shard) -> Shard:
        if wanted.numel() != shape.numel():
            raise Error(f"it has shape {list(shape)}, and {list(wanted.shape)} is expected")
        return wanted.reshape(shape)

    found = {d: expected.get(d, expected.get(None)) for d in range(len(item.shards))}
    rows = {device: (wanted,) for device, wanted in found.items() if wanted is not None}
    return dict(zip(rows, once_each(fit, list(rows.values())), strict=True))


class FileChecker(Checker):
    """A hook that checks each op's results against a file of intermediates."""

    def __init__(self, path: PathLike, limits: Limits | None = None) -> None:
        super().__init__(limits)
        self._path = path
        self._pending = by_name(open_tensors(path, "program")[0])

    def expected(self, item: Intermediate) -> Expected:
        stored = self._pending.get(item.name, {})
        if all(device is None or device < len(item.shards) for device in stored):
            self._pending.pop(item.name, None)
        return {device: loaded_shard(tensor) for device, tensor in stored.items()}

    def comparison(self) -> Comparison:
        if self._pending or not self.found:
            name = abridged(next(iter(self._pending), "tensor"))
            raise Error(f"{self._path}: this run has no {name}; is the file from another binary?")
        return self.compared(str(self._path))
