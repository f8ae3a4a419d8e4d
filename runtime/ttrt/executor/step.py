"""An op, bound and ready to run, and what the steps of one submit share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ttrt.errors import Error, abridged, out_of_memory
from ttrt.executor.const_eval import ConstEvalCache
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import TensorRef
from ttrt.ops.binding import Compute
from ttrt.tensor.indexing import IndexRangeError
from ttrt.tensor.shards import Shards

Pool = dict[int, Shards]
"""The live tensors of one invocation of a program, by id."""


class Observer(Protocol):
    def run(
        self, program: Program, steps: Sequence["Step"], pool: Pool, submission: "Submission"
    ) -> None:
        """Run the steps, watching each."""


@dataclass
class Submission:
    binary: Binary
    cache: ConstEvalCache
    observer: Observer | None = None
    borrowed: set[int] = field(default_factory=set)
    """The addresses of storage that the caller can write to."""
    looped_ops: int = 0


Run = Callable[[Sequence[Shards], Submission], list[Shards]]
"""Runs a program: from its inputs to its outputs, then the new values of its updated inputs."""


class Step(NamedTuple):
    """A step with no `compute` changes no value."""

    op: Op
    compute: Compute | None = None
    """From the values of the operands to those of `targets`."""
    writes: tuple[TensorRef, ...] = ()
    calls: bool = False
    """Whether it runs other programs. If so, `compute` takes the submission first."""
    frees: TensorRef | None = None
    mirrors: tuple[TensorRef, ...] = ()
    """Other names of the buffer that it writes to and returns."""
    is_pure: bool = False
    """Whether `compute` is torch's arithmetic on its operands, and the same on every device."""

    @property
    def targets(self) -> tuple[TensorRef, ...]:
        return self.op.results + self.writes

    def run(self, pool: Pool, submission: Submission) -> None:
        if self.frees:
            del pool[self.frees.id]
        if self.compute:
            values = [pool[ref.id] for ref in self.op.operands]
            try:
                results = self.compute(*([submission, *values] if self.calls else values))
            except Exception as error:
                raise self.blame(error)  # noqa: B904
            pool.update(zip((ref.id for ref in self.targets), results, strict=True))
            pool.update((ref.id, results[0]) for ref in self.mirrors)

    def blame(self, error: Exception) -> Exception:
        """What to raise for a failure of `compute`. In a call, only a hook raises no `Error`."""
        if isinstance(error, IndexRangeError):
            error.op = error.op or self.op
        from_hook = self.calls and not isinstance(error, Error)
        return error if from_hook else explained(error, self.op)


def explained(error: Exception, op: Op) -> Error:
    """Any failure of `op` as an error that names it. torch's own mean that it is ill-formed."""
    if not isinstance(error, Error):
        cause = error
        shapes = ", ".join(f"{ref.dtype}{list(ref.shape)}" for ref in op.operands[:8])
        reason = abridged(str(error).partition("\n")[0] or type(error).__name__, 240)
        misfit = f"its operands ({shapes}) and attributes do not fit together: {reason}"
        error = out_of_memory(cause) or Error(misfit)
        error.__cause__ = cause
    return error.within(repr(op))
