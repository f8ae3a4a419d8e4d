"""A program as a list of bound steps."""

from collections.abc import Sequence
from functools import cached_property

from ttrt.executor.step import Step, Submission
from ttrt.executor.tape import Tape
from ttrt.ir.calls import Body
from ttrt.ir.ports import input_ports
from ttrt.tensor.shards import Shards


class Plan:
    def __init__(self, body: Body, steps: Sequence[Step]) -> None:
        self.body, self.program, self.steps = body, body.program, steps
        self.ports = input_ports(body.program)
        self._input_ids = [ref.id for ref in body.program.inputs]
        self._returned_ids = [ref.id for ref in body.returned]

    def run(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        """The outputs, then the new values of the updated inputs."""
        if not submission.observer:
            return self._tape.run(inputs, submission)
        pool = dict(zip(self._input_ids, inputs, strict=True))
        submission.observer.run(self.program, self.steps, pool, submission)
        return [pool[id] for id in self._returned_ids]

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self.steps, self._input_ids, self._returned_ids)
