"""Each op's results, under the names that files give them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ttrt.compare.rounding import Rounding
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.files import PathLike
from ttrt.formats.tensors.files import write_tensors
from ttrt.formats.tensors.keys import keyed
from ttrt.formats.tensors.spool import TensorSpool
from ttrt.ir.program import Op
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shard


class Intermediate(NamedTuple):
    name: str
    op: Op
    result: int
    shards: tuple[Shard, ...]
    """One for each device of the mesh."""
    rounding: Rounding = Rounding()


def results_of(event: OpEvent) -> tuple[TensorRef, ...]:
    """All that an op writes, but for the id of a trace, which is no value."""
    return () if event.op.name == "begin_trace_capture" else event.written


class IntermediateHook(Hook):
    def __init__(self) -> None:
        self._calls: Counter[int] = Counter()

    def before_program(self, frame: Frame) -> None:
        self._calls[frame.program.index] += 1

    def intermediates(self, event: OpEvent) -> Iterator[Intermediate]:
        op, frame = event.op, event.frame
        call = self._calls[frame.program.index] - 1
        stem = f"program_{frame.program.index}{f'.call_{call}' if call else ''}.op_{op.index}"
        for index, ref in enumerate(results_of(event)):
            shards = frame.grid.everywhere(frame.pool[ref.id])
            yield Intermediate(f"{stem}.result_{index}", op, index, shards)


class Recorder(IntermediateHook):
    """A hook that keeps every op's results in a temporary file, for `save`."""

    def __init__(self) -> None:
        super().__init__()
        self._spool = TensorSpool()

    def after_op(self, event: OpEvent) -> None:
        for item in self.intermediates(event):
            for key, shard in keyed(item.name, item.shards).items():
                self._spool[key] = shard

    def save(self, path: PathLike) -> None:
        write_tensors(path, self._spool)
