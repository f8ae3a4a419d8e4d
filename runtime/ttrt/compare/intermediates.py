"""Per-op tensors: record them, save them, and compare a run with those from elsewhere."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ttrt.compare.findings import Comparison, Row
from ttrt.compare.limits import Limits
from ttrt.compare.verdict import Verdict, judge, narrowest
from ttrt.errors import Error, abridged, located
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.files import PathLike
from ttrt.formats.tensors.files import by_name, keyed, read_safetensors, write_safetensors
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard, once_each, spread


class Intermediate(NamedTuple):
    name: str
    op: Op
    result: int
    shards: tuple[Shard, ...]
    """One for each device of the mesh."""
    precision: DType
    """The narrowest type that the run has rounded a value to so far."""


class IntermediateHook(Hook):
    """Names each result as the files do, and passes it to `on_result`."""

    def __init__(self) -> None:
        self._calls: Counter[int] = Counter()
        self._precision = DType.FLOAT32

    def before_program(self, frame: Frame) -> None:
        self._calls[frame.program.index] += 1

    def after_op(self, event: OpEvent) -> None:
        for item in self._results(event):
            self.on_result(item)

    def on_result(self, item: Intermediate) -> None:
        raise NotImplementedError

    def _results(self, event: OpEvent) -> Iterator[Intermediate]:
        op, frame = event.op, event.frame
        call = self._calls[frame.program.index] - 1
        stem = f"program_{frame.program.index}{f'.call_{call}' if call else ''}.op_{op.index}"
        for index, ref in enumerate(() if op.name == "begin_trace_capture" else event.written):
            if not spec_of(op).discrete:  # Booleans are exact.
                self._precision = narrowest(self._precision, ref.dtype)
            shards = frame.grid.everywhere(frame.pool[ref.id])
            yield Intermediate(f"{stem}.result_{index}", op, index, shards, self._precision)


class Recorder(IntermediateHook):
    """A hook that keeps every op's results, for `save`."""

    def __init__(self) -> None:
        super().__init__()
        self.items: list[Intermediate] = []

    def on_result(self, item: Intermediate) -> None:
        self.items.append(item)

    def save(self, path: PathLike) -> None:
        entries = (keyed(item.name, item.shards) for item in self.items)
        write_safetensors(path, {key: shard for entry in entries for key, shard in entry.items()})


def judge_devices(
    item: Intermediate, expected: dict[int | None, Shard], limits: Limits
) -> dict[int, Verdict]:
    """Only the element count of an expected tensor must match, since cards report flat buffers."""

    def judge_one(actual: Shard, wanted: Shard) -> Verdict:
        if wanted.numel() != actual.numel():
            raise Error(f"it has shape {list(actual.shape)}, and {list(wanted.shape)} is expected")
        return judge(actual, wanted.reshape(actual.shape), limits, item.precision)

    pairs = {
        device: (shard, wanted)
        for device, shard in enumerate(spread(item.shards, 1))
        if (wanted := expected.get(device, expected.get(None))) is not None
    }
    with located(item.op):
        return dict(zip(pairs, once_each(judge_one, list(pairs.values())), strict=True))


class FileChecker(IntermediateHook):
    """A hook that checks each op's results against a file of intermediates."""

    def __init__(self, path: PathLike, limits: Limits | None = None) -> None:
        super().__init__()
        self._path, self._limits = path, limits or Limits()
        self._pending = by_name(read_safetensors(path)[0])
        self._rows: list[Row] = []

    def on_result(self, item: Intermediate) -> None:
        expected = self._pending.get(item.name, {})
        if verdicts := judge_devices(item, expected, self._limits):
            self._rows.append(Row(item.op, item.result, verdicts))
            if all(device is None or device in verdicts for device in expected):
                del self._pending[item.name]

    def comparison(self) -> Comparison:
        if self._pending or not self._rows:
            name = abridged(next(iter(self._pending), "tensor"))
            raise Error(f"{self._path}: this run has no {name}; is the file from another binary?")
        return Comparison(str(self._path), self._rows)
