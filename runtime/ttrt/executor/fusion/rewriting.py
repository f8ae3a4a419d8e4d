"""Record one run of a tape, and replace each stretch of steps that can be replayed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from ttrt.executor.fusion.arena import plan_places
from ttrt.executor.fusion.loops import fused
from ttrt.executor.fusion.recording import CallLog, storage_like
from ttrt.executor.fusion.replay import FusedSteps
from ttrt.executor.fusion.row_blocks import in_blocks
from ttrt.executor.fusion.work import Computation, Storage, View
from ttrt.executor.step import Submission
from ttrt.executor.tape import SUBMISSION, Tape, TapeEntry
from ttrt.gc_pause import gc_paused
from ttrt.tensor import buffers
from ttrt.tensor.shards import Shard, Shards


@dataclass
class _Stretch:
    """Entries of the tape in a row, and the work that they come to. Values go by register."""

    entries: list[TapeEntry] = field(default_factory=list)
    works: list[Computation] = field(default_factory=list)
    views: dict[int, View] = field(default_factory=dict)
    inputs: dict[int, Storage] = field(default_factory=dict)
    outputs: dict[int, View] = field(default_factory=dict)
    places: dict[Storage, int] = field(default_factory=dict)

    def optimize(self, needed: set[int]) -> None:
        made = (register for each in self.entries for register in each.targets)
        self.outputs = {register: self.views[register] for register in made if register in needed}
        outputs = list(self.outputs.values())
        self.works = in_blocks(fused(self.works, outputs), outputs)
        self.places = plan_places(self.works, outputs)

    def as_entry(self, arena: Shard) -> TapeEntry:
        inputs, outputs = list(self.inputs), list(self.outputs)
        placed = {s: arena[at : at + s.nbytes].view(s.dtype) for s, at in self.places.items()}
        steps = Tape(self.entries, inputs, outputs).run
        given, made = list(self.inputs.values()), list(self.outputs.values())
        compute = FusedSteps(given, self.works, made, placed, steps)
        return TapeEntry(compute, [SUBMISSION, *inputs], outputs)


def run_and_rewrite(
    tape: Tape, inputs: Sequence[Shards], submission: Submission
) -> tuple[list[Shards], Tape]:
    """The results of this run, and a faster tape for the later ones."""
    parts: list[_Stretch | TapeEntry] = []
    noting = [each._replace(compute=partial(_note, parts, each)) for each in tape.entries]
    results = Tape(noting, tape.inputs, tape.outputs).run(inputs, submission)
    with gc_paused():
        return results, Tape(_rewritten(parts, set(tape.outputs)), tape.inputs, tape.outputs)


def _note(parts: list[_Stretch | TapeEntry], entry: TapeEntry, *operands: Any) -> Any:
    is_plain = all(type(operand) is Shard and operand.numel() for operand in operands)
    if not (is_plain and entry.step and entry.step.is_pure):
        parts.append(entry)
        return entry.compute(*operands)
    stretch = parts[-1] if parts and isinstance(parts[-1], _Stretch) else _Stretch()
    # Each register gets a tensor of its own, since two may hold the same one only this time.
    given = {r: operand.detach() for r, operand in zip(entry.sources, operands, strict=True)}
    new = {r: storage_like(tensor) for r, tensor in given.items() if r not in stretch.views}
    known = {r: new[r].whole if r in new else stretch.views[r] for r in given}
    with CallLog(list(given.values()), list(known.values())) as log:
        results = entry.compute(*(tensors := [given[r] for r in entry.sources]))
    views = log.views_of(results)
    if views is None and len(results) == 1:
        views = log.as_one_call(entry.compute, tensors, results[0])
    if views is None:
        parts.append(entry)
        return results
    if not stretch.entries:
        parts.append(stretch)
    stretch.entries.append(entry)
    stretch.works += log.works
    stretch.inputs |= new
    stretch.views |= known | dict(zip(entry.targets, views, strict=True))
    return results


def _rewritten(parts: list[_Stretch | TapeEntry], needed: set[int]) -> list[TapeEntry]:
    size = 0
    for part in reversed(parts):
        if isinstance(part, _Stretch):
            part.optimize(needed)
            size = max([size, *(at + storage.nbytes for storage, at in part.places.items())])
        needed.update(part.inputs if isinstance(part, _Stretch) else part.sources)
    arena = buffers.empty((size,), torch.uint8)  # No stretch needs it after its end.
    return [part.as_entry(arena) if isinstance(part, _Stretch) else part for part in parts]
