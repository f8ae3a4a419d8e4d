"""Each op's results, under the names that files give them."""

from collections import Counter

from ttrt.compare.watcher import results_of
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.files import PathLike
from ttrt.formats.tensors.files import write_tensors
from ttrt.formats.tensors.keys import keyed
from ttrt.formats.tensors.spool import TensorSpool


class ResultNames:
    def __init__(self) -> None:
        self._calls: Counter[int] = Counter()

    def enter(self, frame: Frame) -> None:
        self._calls[frame.program.index] += 1

    def of(self, event: OpEvent, result: int) -> str:
        program = event.frame.program.index
        call = f".call_{self._calls[program] - 1}" if self._calls[program] > 1 else ""
        return f"program_{program}{call}.op_{event.op.index}.result_{result}"


class Recorder(Hook):
    """A hook that keeps every op's results in a temporary file, for `save`."""

    def __init__(self) -> None:
        self._names, self._spool = ResultNames(), TensorSpool()

    def before_program(self, frame: Frame) -> None:
        self._names.enter(frame)

    def after_op(self, event: OpEvent) -> None:
        for index, ref in enumerate(results_of(event)):
            shards = event.frame.grid.everywhere(event.frame.pool[ref.id])
            for key, shard in keyed(self._names.of(event, index), shards).items():
                self._spool[key] = shard

    def save(self, path: PathLike) -> None:
        write_tensors(path, self._spool)
