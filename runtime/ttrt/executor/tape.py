"""The fast way to run steps, for when nothing is watching.

Values get registers. A step that only renames a value or frees one leaves no entry, and each
value is dropped right after its last use.
"""

from collections.abc import Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from ttrt.executor.step import Step, Submission
from ttrt.gc_pause import gc_paused
from ttrt.ops.binding import Compute, unchanged
from ttrt.tensor.shards import Shards

SUBMISSION = 0  # Its register.


class TapeEntry(NamedTuple):
    compute: Compute
    sources: Sequence[int]
    targets: Sequence[int]
    step: Step | None = None
    """What to blame for a failure. None if it stands for several steps, and does that itself."""


class Tape:
    """Each register is written once."""

    def __init__(
        self, entries: Sequence[TapeEntry], inputs: Sequence[int], outputs: Sequence[int]
    ) -> None:
        self.entries, self.inputs, self.outputs = entries, inputs, outputs
        self._dead: list[list[int]] = [[] for _ in entries]
        last_use = {
            register: dead
            for each, dead in zip(entries, self._dead, strict=True)
            for register in (*each.sources, *each.targets)
        }
        for register in last_use.keys() - outputs:
            last_use[register].append(register)

    def run(self, inputs: Sequence[Shards], submission: Submission) -> list[Shards]:
        registers: dict[int, Any] = dict(zip(self.inputs, inputs, strict=True))
        registers[SUBMISSION], fetch = submission, registers.__getitem__
        for (compute, sources, targets, step), dead in zip(self.entries, self._dead, strict=True):
            try:
                if len(targets) == 1:
                    (registers[targets[0]],) = compute(*map(fetch, sources))
                else:
                    registers.update(zip(targets, compute(*map(fetch, sources)), strict=True))
            except Exception as error:
                raise step.blame(error) if step else error  # noqa: B904
            for register in dead:
                del registers[register]
        return list(map(fetch, self.outputs))


@gc_paused()
def tape_of(steps: Sequence[Step], input_ids: Sequence[int], output_ids: Sequence[int]) -> Tape:
    unused, entries = count(SUBMISSION + 1), []
    inputs = list(islice(unused, len(input_ids)))
    homes = dict(zip(input_ids, inputs, strict=True))
    for step in steps:
        if not step.compute:
            continue
        registers = sources = [homes[ref.id] for ref in step.op.operands]
        if step.compute is not unchanged:
            registers = list(islice(unused, len(step.targets)))
            sources = [SUBMISSION, *sources] if step.calls else sources
            entries.append(TapeEntry(step.compute, sources, registers, step))
        homes.update(zip((ref.id for ref in step.targets), registers, strict=True))
        homes.update((ref.id, registers[0]) for ref in step.mirrors)
    return Tape(entries, inputs, [homes[id] for id in output_ids])
