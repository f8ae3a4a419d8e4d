"""References that are saved tensors: values for some results, and no ops of their own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.compare.findings import Comparison
from ttrt.compare.graph import RunValue, Stretch, held, jittered, replay
from ttrt.compare.intermediates import ResultNames
from ttrt.compare.jitter import Jitter, Rounding, steps_of
from ttrt.compare.limits import Limits
from ttrt.compare.noise import narrowest
from ttrt.compare.rows import Row, Verdicts, by_dtype, own_error, pairs_of
from ttrt.compare.trial import Controls
from ttrt.compare.watcher import Watcher
from ttrt.errors import Error, abridged
from ttrt.executor.hooks import Frame, OpEvent
from ttrt.files import PathLike
from ttrt.formats.tensors.files import open_tensors
from ttrt.formats.tensors.keys import by_name
from ttrt.ir.specs import spec_of
from ttrt.ir.types import DType
from ttrt.tensor.deferred import loaded_shard
from ttrt.tensor.shards import Shard, Shards, joined, once_each, spread

Expected = Mapping[int | None, Shard]
"""By device. None stands for every device."""


class _Saved(NamedTuple):
    theirs: Shards
    """Ours, on the devices for which there is none."""
    precision: DType
    """The narrowest type behind it."""
    row: Row


class Checker(Watcher):
    """Subclasses define `expected`.

    A saved value should follow from the saved values before it, by the program's own ops. So an op
    that only passes an error on is told from one that is wrong.
    """

    def __init__(self, limits: Limits | None = None, arithmetic: Arithmetic = TORCH) -> None:
        super().__init__(arithmetic)
        self.limits = limits or Limits()
        self.found: list[Row] = []

    def expected(self, event: OpEvent, result: int, ours: tuple[Shard, ...]) -> Expected:
        """The reference's values, if it has any. Only the element count must match."""
        raise NotImplementedError

    def compared(self, reference: str) -> Comparison:
        ends = {key: _rows(Stretch.behind(value)) for key, value in self.returned.items()}
        strict = not self.limits.bounds_elements and self.limits.pcc is None
        return Comparison(reference, self.found, ends=ends, own_errors_fail=strict)

    def release(self, value: RunValue) -> None:
        if value.step:  # It can be computed again.
            value.shards = None

    def examine(self, event: OpEvent, results: Sequence[RunValue]) -> None:
        for at, value in enumerate(results):
            ours = spread(held(value), self.grid.size)
            if expected := _fitted(ours, self.expected(event, at, ours)):
                self._check(value, event, at, expected)

    def _check(self, value: RunValue, event: OpEvent, at: int, saved: dict[int, Shard]) -> None:
        ours, stretch = spread(held(value), self.grid.size), Stretch.behind(value)
        behind = (x.notes.precision if x.notes else x.precision for x in stretch.anchors)
        precision = narrowest(*behind, *(x.precision for x in stretch.values))
        changing = (
            x for x in stretch.steps if x.rounding != Rounding() or not spec_of(x.op).copies
        )
        suspects = list(dict.fromkeys(x.op for x in changing if not x.op.callees))
        decides = any(step.decides for step in stretch.steps)
        row = Row(event.op, at, before=_rows(stretch), suspects=suspects, decides=decides)
        row.accumulated = by_dtype(pairs_of(ours, saved, precision, self.limits))
        with suppress(Error):  # The reference may hold an index that the real run never uses.
            row.own = self._own_error(value, saved, decides) if row.differs else row.accumulated
        self.found.append(row)
        theirs = [saved.get(device, shard) for device, shard in enumerate(ours)]
        converted = once_each(lambda x: x.to(value.dtype), [(x,) for x in theirs])
        value.step, value.notes = None, _Saved(joined(converted), precision, row)

    def _own_error(self, value: RunValue, saved: dict[int, Shard], decides: bool) -> Verdicts:
        def again(jitter: Jitter | None, *, on_saved: bool = True) -> tuple[Shard, ...]:
            def given(anchor: RunValue) -> Shards:
                return anchor.notes.theirs if on_saved and anchor.notes else held(anchor)

            return spread(replay([value], (), given, jittered(jitter))[0], self.grid.size)

        steps = steps_of(self.arithmetic)
        pairs = pairs_of(again(None), saved, value.precision)
        own = own_error(pairs, steps, Controls(again, steps, decides))
        if not all(own.values()):
            return own
        # A hook may have changed a result, which no second run would show.
        plain = dict(enumerate(again(None, on_saved=False)))
        ours = spread(held(value), self.grid.size)
        altered = own_error(pairs_of(ours, plain, value.precision), steps)
        return own if all(altered.values()) else altered


def _rows(stretch: Stretch) -> list[Row]:
    return [anchor.notes.row for anchor in stretch.anchors if anchor.notes]


def _fitted(ours: Sequence[Shard], expected: Expected) -> dict[int, Shard]:
    """For each device that has one, in the result's shape: cards report flat buffers."""
    shape = ours[0].shape

    def fit(wanted: Shard) -> Shard:
        if wanted.numel() != shape.numel():
            raise Error(f"it has shape {list(shape)}, and {list(wanted.shape)} is expected")
        return wanted.reshape(shape)

    found = {d: expected.get(d, expected.get(None)) for d in range(len(ours))}
    rows = {device: (wanted,) for device, wanted in found.items() if wanted is not None}
    return dict(zip(rows, once_each(fit, list(rows.values())), strict=True))


class FileChecker(Checker):
    """A hook that checks each op's results against a file of intermediates."""

    def __init__(
        self, path: PathLike, limits: Limits | None = None, arithmetic: Arithmetic = TORCH
    ) -> None:
        super().__init__(limits, arithmetic)
        self._path, self._names = path, ResultNames()
        self._pending = by_name(open_tensors(path, "program")[0])

    def before_program(self, frame: Frame) -> None:
        self._names.enter(frame)
        super().before_program(frame)

    def expected(self, event: OpEvent, result: int, ours: tuple[Shard, ...]) -> Expected:
        stored = self._pending.get(name := self._names.of(event, result), {})
        if all(device is None or device < len(ours) for device in stored):
            self._pending.pop(name, None)
        return {device: loaded_shard(tensor) for device, tensor in stored.items()}

    def comparison(self) -> Comparison:
        if self._pending or not self.found:
            name = abridged(next(iter(self._pending), "tensor"))
            raise Error(f"{self._path}: this run has no {name}; is the file from another binary?")
        return self.compared(str(self._path))
