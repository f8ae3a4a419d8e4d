"""A program as a list of bound steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from ttrt.executor.step import Pool, Step
from ttrt.executor.tape import Tape
from ttrt.ir.program import Binary, Program
from ttrt.tensor.shards import Shards


class Observer(Protocol):
    def run(self, plan: "Plan", pool: Pool, submission: "Submission") -> None:
        """Run the plan's steps, watching each."""


@dataclass
class Submission:
    """What the steps of one submit share."""

    binary: Binary
    observer: Observer | None = None
    borrowed: set[int] = field(default_factory=set)
    """The addresses of storage that the caller can write to."""
    looped_ops: int = 0


class Plan:
    """A program is a pure function: from its inputs to its outputs and its `updated` inputs."""

    def __init__(self, program: Program, steps: Sequence[Step], updated: Sequence[int]) -> None:
        self.program = program
        self.steps = steps
        self.updated = updated  # The positions of the inputs that it writes in place.
        self.length: int = 1 + len(steps) + sum(c.length for step in steps for c in step.callees)
        """How many ops a run takes, with each loop counted once."""
        self._input_ids = [ref.id for ref in program.inputs]
        freed = {op["input"].id for op in program.ops if op.name == "deallocate"}
        self.freed = [position for position, id in enumerate(self._input_ids) if id in freed]
        self._output_ids = [ref.id for ref in program.outputs]
        self._output_ids += [self._input_ids[position] for position in updated]

    def run(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        """The outputs, then the new values of the updated inputs."""
        if not submission.observer:
            return self._tape.run(inputs, submission)
        pool = dict(zip(self._input_ids, inputs, strict=True))
        submission.observer.run(self, pool, submission)
        return [pool[id] for id in self._output_ids]

    @cached_property
    def largest_tensor(self) -> int:
        """In elements, on one device."""
        results = (ref for step in self.steps for ref in step.op.results)
        sizes = [ref.type.volume for ref in (*self.program.inputs, *results)]
        sizes += [callee.largest_tensor for step in self.steps for callee in step.callees]
        return max(sizes, default=0)

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.steps, self._input_ids, self._output_ids)
