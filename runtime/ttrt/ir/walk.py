"""The one walk of a program, through all that it calls, for analyses to build on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from ttrt.errors import Error
from ttrt.ir.calls import Body, Branch, CachedCall, Loop, Trace
from ttrt.ir.program import Op
from ttrt.ir.types import TensorRef

_T = TypeVar("_T")


class Walk(ABC, Generic[_T]):
    """Carries a fact of type `_T` for each tensor, in the order of execution.

    A loop's body is walked once, and so is each branch.
    """

    def body(self, body: Body, inputs: Sequence[_T]) -> list[_T]:
        """The facts of the outputs, then of the updated inputs."""
        facts = {ref.id: fact for ref, fact in zip(body.program.inputs, inputs, strict=True)}
        for op in body.ops:
            targets = op.results + body.writes(op)
            try:
                made = self.step(body, op, [facts[ref.id] for ref in op.operands], targets)
            except Error as error:
                error.within(repr(op))
                raise
            facts.update(zip((ref.id for ref in targets), made, strict=True))
        return [facts[ref.id] for ref in body.returned]

    def step(
        self, body: Body, op: Op, operands: list[_T], targets: Sequence[TensorRef]
    ) -> Sequence[_T]:
        match link := body.links.get(op):
            case None:
                return self.op(op, operands, targets)
            case CachedCall():
                return self.cached_call(link.callees[0], operands)
            case Trace():
                return self.trace(link, operands)
            case Loop():
                passes = [self.nested(callee, operands) for callee in link.callees]
                return self.either(op, [passes[0], [operands[at] for at in link.state]])
            case Branch():
                taken = [self.nested(callee, operands[1:]) for callee in link.callees]
                return self.either(op, taken)
        return self.body(link.callees[0], operands)

    @abstractmethod
    def op(self, op: Op, operands: list[_T], targets: Sequence[TensorRef]) -> Sequence[_T]:
        """The facts of `targets`, which are the op's results and then what it writes in place."""

    @abstractmethod
    def either(self, op: Op, choices: list[list[_T]]) -> Sequence[_T]:
        """The facts of the results of a loop or branch, which are one of `choices`."""

    def cached_call(self, callee: Body, operands: list[_T]) -> Sequence[_T]:
        return self.body(callee, operands)

    def trace(self, trace: Trace, operands: list[_T]) -> Sequence[_T]:
        return trace.follow(operands, self.body)

    def nested(self, callee: Body, operands: list[_T]) -> list[_T]:
        """Only outputs leave a loop's body or a branch: what it writes in place is its own copy."""
        return self.body(callee, operands)[: len(callee.outputs)]
