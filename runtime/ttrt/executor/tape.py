"""The fast way to run steps, for when nothing is watching.

Values get registers. A step that only renames a value or frees one leaves no instruction, and each
value is dropped right after its last use. A program that is run again has its formulas replaced by
the torch calls that they make, and those overwrite an operand that nothing else can see.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ttrt.executor.recording import Call, Recording, Slot, record
from ttrt.executor.step import Step
from ttrt.gc_pause import gc_paused
from ttrt.ops.binding import unchanged
from ttrt.tensor.shards import Shards

_CONTEXT = 0  # The register of what a step that calls takes first.


class _Instruction(NamedTuple):
    function: Callable[..., Any]
    fetch: Callable[[list[Any]], Sequence[Any]]
    target: int | slice
    dead: list[int]
    step: Step


class Tape:
    def __init__(
        self, steps: Sequence[Step], input_ids: Sequence[int], output_ids: Sequence[int]
    ) -> None:
        self._steps, self._input_ids, self._output_ids = steps, input_ids, output_ids
        self._recordings: dict[int, Recording] = {}  # By the position of the step.
        self._runs = 0
        self._assemble()

    def run(self, inputs: Sequence[Shards], context: object) -> list[Shards]:
        if self._runs in (1, 2):  # The second run records, and the third is the first to gain.
            self._assemble()
        registers = self._registers.copy()
        registers[: len(inputs) + 1] = context, *inputs
        for function, fetch, target, dead, step in self._instructions:
            try:
                registers[target] = function(*fetch(registers))
            except Exception as error:
                raise step.blame(error)  # noqa: B904
            for register in dead:
                registers[register] = None
        self._runs += 1
        return [registers[register] for register in self._outputs]

    @gc_paused()
    def _assemble(self) -> None:
        self._instructions: list[_Instruction] = []
        self._registers: list[Any] = [None] * (len(self._input_ids) + 1)
        self._last_use: dict[int, _Instruction] = {}
        self._origins: list[tuple[list[int], Call | None]] = []  # Of each instruction.
        homes = {id: register for register, id in enumerate(self._input_ids, start=1)}
        for position, step in enumerate(self._steps):
            if step.compute:
                sources = [homes[ref.id] for ref in step.op.operands]
                targets = self._emit_step(position, step.compute, sources)
                homes.update(zip((ref.id for ref in step.targets), targets, strict=True))
        self._outputs = [homes[id] for id in self._output_ids]
        for register in self._last_use.keys() - self._outputs:
            self._last_use[register].dead.append(register)
        self._reuse_dead_buffers()

    def _reuse_dead_buffers(self) -> None:
        private: set[object] = set()  # Registers that are the only way to their storage.
        for at, (sources, call) in enumerate(self._origins):
            instruction = self._instructions[at]
            spent = any(first in private and first in instruction.dead for first in sources[:1])
            if call and call.in_place and spent:
                self._instructions[at] = instruction._replace(function=call.in_place)
            if not (call and call.allocates):
                private.difference_update(sources)
            if call and (call.allocates or (call.reshapes and spent)):
                private.add(instruction.target)

    def _emit_step(
        self, position: int, compute: Callable[..., Any], sources: list[int]
    ) -> Sequence[int]:
        """The registers of the step's targets."""
        step = self._steps[position]
        if compute is unchanged:
            return sources
        if position in self._recordings:
            return self._emit_calls(step, self._recordings[position], sources)
        if step.recordable and self._runs == 1:
            compute = self._recording(position, compute)
        targets = [self._new_register() for _ in step.targets]
        span = slice(len(self._registers) - len(targets), len(self._registers))
        self._emit(step, compute, [_CONTEXT, *sources] if step.callees else sources, span)
        self._last_use.update(dict.fromkeys(targets, self._instructions[-1]))
        return targets

    def _emit_calls(self, step: Step, recording: Recording, sources: list[int]) -> list[int]:
        slots = list(sources)
        for call in recording.calls:
            places = [
                slots[argument.number] if type(argument) is Slot else self._new_register(argument)
                for argument in call.arguments
            ]
            slots.append(self._new_register())
            self._emit(step, call.function, places, slots[-1], call)
            self._last_use[slots[-1]] = self._instructions[-1]
        return [slots[slot.number] for slot in recording.results]

    def _emit(
        self,
        step: Step,
        function: Callable[..., Any],
        sources: list[int],
        target: int | slice,
        call: Call | None = None,
    ) -> None:
        self._origins.append((sources, call))
        self._instructions.append(_Instruction(function, _getter(sources), target, [], step))
        computed = (register for register in sources if register in self._last_use)
        self._last_use.update(dict.fromkeys(computed, self._instructions[-1]))

    def _new_register(self, constant: object = None) -> int:
        self._registers.append(constant)
        return len(self._registers) - 1

    def _recording(self, position: int, compute: Callable[..., Any]) -> Callable[..., Any]:
        recordings = self._recordings

        def compute_and_record(*operands: Any) -> Sequence[Shards]:
            results, recording = record(compute, operands)
            if recording:
                recordings[position] = recording
            return results

        return compute_and_record


def _getter(registers: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter`, but giving a sequence for no register or one as well."""
    if len(registers) > 1:
        return itemgetter(*registers)
    return itemgetter(slice(registers[0], registers[0] + 1) if registers else slice(0))
