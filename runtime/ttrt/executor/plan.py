"""A program as a list of bound steps."""

from collections.abc import Sequence
from functools import cached_property

import torch

from ttrt.executor.step import Step, Submission
from ttrt.executor.tape import Tape, tape_of
from ttrt.ir.calls import Body
from ttrt.ir.ports import input_ports
from ttrt.tensor.shards import Shards

RUNS_BEFORE_FUSING = 2
"""Recording and compiling take longer than a small program does, and most run only once."""


class Plan:
    def __init__(self, body: Body, steps: Sequence[Step]) -> None:
        self.body, self.program, self.steps = body, body.program, steps
        self.ports = input_ports(body.program)
        self._input_ids = [ref.id for ref in body.program.inputs]
        self._returned_ids = [ref.id for ref in body.returned]
        self._runs = 0
        self._fused: tuple[int, Tape] | None = None  # With the threads that it was made for.

    def run(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        """The outputs, then the new values of the updated inputs."""
        if not submission.observer:
            return self._run_plain(inputs, submission)
        pool = dict(zip(self._input_ids, inputs, strict=True))
        submission.observer.run(self.program, self.steps, pool, submission)
        return [pool[id] for id in self._returned_ids]

    def _run_plain(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        threads = torch.get_num_threads()
        if self._fused and self._fused[0] == threads:
            return self._fused[1].run(inputs, submission)
        self._runs += 1
        if self._runs <= RUNS_BEFORE_FUSING or not any(step.is_pure for step in self.steps):
            return self._tape.run(inputs, submission)
        from ttrt.executor.fusion.rewriting import run_and_rewrite  # LLVM is slow to import.

        results, tape = run_and_rewrite(self._tape, inputs, submission)
        self._fused, self._runs = (threads, tape), 0
        return results

    @cached_property
    def _tape(self) -> Tape:
        return tape_of(self.steps, self._input_ids, self._returned_ids)
