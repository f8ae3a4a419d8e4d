"""The fast way to run steps, for when nothing is watching.

Values get registers. A step that only renames a value or frees one leaves no instruction, and each
value is dropped right after its last use. The functions are the steps' own, so the results are
those of a watched run, bit for bit.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ttrt.executor.step import Step, Submission
from ttrt.gc_pause import gc_paused
from ttrt.ops.binding import Compute, unchanged
from ttrt.tensor.shards import Shards

_SUBMISSION = 0  # Its register. The inputs come next.


class _Instruction(NamedTuple):
    compute: Compute
    fetch: Callable[[list[Any]], Sequence[Any]]
    targets: slice
    dead: list[int]
    step: Step


class Tape:
    @gc_paused()
    def __init__(
        self, steps: Sequence[Step], input_ids: Sequence[int], output_ids: Sequence[int]
    ) -> None:
        self._instructions: list[_Instruction] = []
        self._size = first_result = 1 + len(input_ids)
        homes = {id: register for register, id in enumerate(input_ids, start=1)}
        last_use: dict[int, _Instruction] = {}
        for step in steps:
            if not step.compute:
                continue
            registers = sources = [homes[ref.id] for ref in step.op.operands]
            if step.compute is not unchanged:
                registers = self._emit(step, step.compute, sources)
                last_use.update(dict.fromkeys(sources + registers, self._instructions[-1]))
            homes.update(zip((ref.id for ref in step.targets), registers, strict=True))
            homes.update((ref.id, registers[0]) for ref in step.mirrors)
        self._outputs = [homes[id] for id in output_ids]
        for register in last_use.keys() - self._outputs:
            if register >= first_result:
                last_use[register].dead.append(register)

    def run(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        registers: list[Any] = [None] * self._size
        registers[: len(inputs) + 1] = submission, *inputs
        for compute, fetch, targets, dead, step in self._instructions:
            try:
                registers[targets] = compute(*fetch(registers))
            except Exception as error:
                raise step.blame(error)  # noqa: B904
            for register in dead:
                registers[register] = None
        return [registers[register] for register in self._outputs]

    def _emit(self, step: Step, compute: Compute, sources: list[int]) -> list[int]:
        """The registers of the step's targets."""
        first, self._size = self._size, self._size + len(step.targets)
        fetch = _getter([_SUBMISSION, *sources] if step.calls else sources)
        self._instructions.append(_Instruction(compute, fetch, slice(first, self._size), [], step))
        return list(range(first, self._size))


def _getter(registers: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter`, but giving a sequence for no register or one as well."""
    if len(registers) > 1:
        return itemgetter(*registers)
    return itemgetter(slice(registers[0], registers[0] + 1) if registers else slice(0))
