"""Watch a run op by op, and change it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor.inputs import Input, as_value
from ttrt.executor.step import Pool, Step, Submission
from ttrt.ir.ports import Port
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shards, map_shards, spread
from ttrt.tensor.tensor import Tensor


@dataclass(frozen=True)
class Frame:
    """One invocation of a program. Tensors read from it are copies, on the host."""

    binary: Binary
    program: Program
    pool: Pool
    grid: Grid
    _replaced: list[TensorRef]

    def tensor(self, ref: TensorRef) -> Tensor | None:
        """The tensor `ref`, if it is live."""
        if ref.id not in self.pool:
            return None
        value: Shards = self.pool[ref.id]
        if self.grid.transport.ranks > 1:
            value = self.grid.everywhere(value)
        whole = not ref.type.on_device and len(spread(value, 1)) == 1
        return Tensor(
            replace(ref.type, memory=None),
            lambda: map_shards(lambda shard: shard.clone(), value),
            None if whole else self.grid.shape,
        )

    def replace(self, ref: TensorRef, data: Input) -> None:
        """Give the live tensor `ref` new values: anything that `submit` takes as an input."""
        if ref.id not in self.pool:
            raise Error(f"tensor {ref} is not live in {self.program}")
        value = as_value(data, Port("input", 0, ref.type, self.grid.shape), self.grid, set())
        self.pool[ref.id] = map_shards(lambda shard: shard.clone(), value)
        self._replaced.append(ref)


@dataclass(slots=True)
class OpEvent:
    op: Op
    frame: Frame
    written: tuple[TensorRef, ...]
    """What the op produces: its results, then the operands that it updates in place."""

    @property
    def operands(self) -> list[Tensor]:
        return self._live(self.op.operands)

    @property
    def results(self) -> list[Tensor]:
        """The tensors of `written`. Meaningful after the op."""
        return self._live(self.written)

    def replace_result(self, data: Input, index: int = 0) -> None:
        """After the op, put `data` in the place of one of its results."""
        if not 0 <= index < len(self.written):
            raise Error(f"{self.op} has no result {index}")
        self.frame.replace(self.written[index], data)

    def _live(self, refs: Sequence[TensorRef]) -> list[Tensor]:
        return [tensor for tensor in map(self.frame.tensor, refs) if tensor is not None]


class Hook:
    """Subclass this and pass it to `submit`. Hooks also see the ops inside calls and traces."""

    sees_cached_ops = False
    """Whether const-eval functions run for it even if the mesh has their results."""
    sees_weights = True
    """If not, an input that only const-eval functions read may be `Deferred` in the pool."""

    def before_program(self, frame: Frame) -> None:
        pass

    def after_program(self, frame: Frame) -> None:
        pass

    def before_op(self, event: OpEvent) -> None:
        pass

    def after_op(self, event: OpEvent) -> None:
        pass


class HookedRun:
    """Runs plans one step at a time, calling hooks in the order given."""

    def __init__(self, hooks: Sequence[Hook], grid: Grid) -> None:
        self._hooks, self.grid = hooks, grid
        self.replaced: list[TensorRef] = []
        """What hooks have changed. Anything cached since may not be the program's own."""

    def run(
        self, program: Program, steps: Sequence[Step], pool: Pool, submission: Submission
    ) -> None:
        frame = Frame(submission.binary, program, pool, self.grid, self.replaced)
        for hook in self._hooks:
            hook.before_program(frame)
        for step in steps:
            event = OpEvent(step.op, frame, step.targets)
            for hook in self._hooks:
                hook.before_op(event)
            step.run(pool, submission)
            for hook in self._hooks:
                hook.after_op(event)
        for hook in self._hooks:
            hook.after_program(frame)
