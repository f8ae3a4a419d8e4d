"""An op, bound and ready to run."""

from typing import TYPE_CHECKING, NamedTuple

from ttrt.errors import Error, abridged
from ttrt.ir.program import Op
from ttrt.ir.types import TensorRef
from ttrt.ops.binding import Compute
from ttrt.tensor.shards import Shards

if TYPE_CHECKING:
    from ttrt.executor.plan import Plan, Submission

Pool = dict[int, Shards]
"""The live tensors of one invocation of a program, by id."""


class Step(NamedTuple):
    """A step with no `compute` changes no value."""

    op: Op
    compute: Compute | None = None
    """From the values of the operands to those of `targets`; after the submission, if it calls."""
    writes: tuple[TensorRef, ...] = ()
    callees: tuple["Plan", ...] = ()
    frees: TensorRef | None = None
    recordable: bool = False
    """Whether `compute` works on single shards, and does nothing but give its results."""

    @property
    def targets(self) -> tuple[TensorRef, ...]:
        return self.op.results + self.writes

    def run(self, pool: Pool, submission: "Submission") -> None:
        if self.frees:
            del pool[self.frees.id]
        if self.compute:
            values = [pool[ref.id] for ref in self.op.operands]
            try:
                results = self.compute(*([submission, *values] if self.callees else values))
            except Exception as error:
                raise self.blame(error)  # noqa: B904
            pool.update(zip((ref.id for ref in self.targets), results, strict=True))

    def blame(self, error: Exception) -> Exception:
        """What to raise for a failure of `compute`. In a call, only a hook raises no `Error`."""
        from_hook = self.callees and not isinstance(error, Error)
        return error if from_hook else explained(error, self.op)


def explained(error: Exception, op: Op) -> Error:
    """Any failure of `op` as an error that names it. torch's own mean that it is ill-formed."""
    if not isinstance(error, Error):
        cause = error
        shapes = ", ".join(f"{ref.dtype}{list(ref.shape)}" for ref in op.operands[:8])
        reason = abridged(str(error).partition("\n")[0] or type(error).__name__, 240)
        error = Error(f"its operands ({shapes}) and attributes do not fit together: {reason}")
        error.__cause__ = cause
    return error.within(repr(op))
