"""Some ops of a binary, and the part of its source that they stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ttrt.compare.graph import RunStep, RunValue, computed, cone, held, replay
from ttrt.compare.matching import Match
from ttrt.compare.rows import Row
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shard, Shards, spread


@dataclass
class _Piece:
    """One match, as it was before the comparison let go of what led to it."""

    match: Match
    steps: list[RunStep]
    departs: bool


class Section:
    """The ops asked for, widened until they begin and end at values that the source has too.

    Of several passes through them, it takes the first in which they depart from the source.
    """

    def __init__(self, ops: Sequence[Op]) -> None:
        self._asked = ops
        self._pieces: dict[Op, _Piece] = {}

    def note(self, match: Match, row: Row) -> None:
        """For `compare_stages` to call on each match."""
        steps = match.question.stretch.steps
        for op in {step.op for step in steps}.intersection(self._asked):
            if op not in self._pieces or (row.departs and not self._pieces[op].departs):
                self._pieces[op] = _Piece(match, steps, row.departs)

    @property
    def ops(self) -> list[Op]:
        return sorted({step.op for step in self._steps()}, key=lambda op: op.index)

    @property
    def tolerance(self) -> float | None:
        """If an op departs, a limit that shows it: a case's own controls may be too lenient to."""
        verdicts = (x for match in self._matches() for x in match.own.values() if not x)
        errors = [x.metrics.error / min(x.severity, 100) for x in verdicts if not x.integers]
        return float(f"{min(errors):.2g}") if errors and min(errors) < math.inf else None

    def inputs(self, refs: Sequence[TensorRef]) -> list[Sequence[Shard]]:
        """The values that the ops take from the rest of the program."""
        read: dict[TensorRef, Shards] = {}
        for step in self._steps():
            for ref, value in zip(step.op.operands, step.operands, strict=True):
                if value.shards is not None:
                    read.setdefault(ref, value.shards)
        return [spread(read[ref], self._matches()[0].question.devices) for ref in refs]

    def expected(self) -> dict[TensorRef, Sequence[Shard]]:
        """What the source makes of those, for the results that no other op here goes on with."""
        given, last = self._given(), self._last()
        values = replay(
            [x.target for x in last], given, lambda x: given[x] if x in given else held(x), computed
        )
        return {
            _result(x): x.arrangement.from_reference(y, x.question.value.shape, x.question.devices)
            for x, y in zip(last, values, strict=True)
        }

    def source_ops(self) -> tuple[list[int], set[int]]:
        """The numbers of the source's ops that give those results, and of all that they need."""
        targets = [match.target for match in self._last()]
        steps = cone(targets, self._given()) or []
        return list(map(_computing, targets)), {x.op.index for x in steps if x.op.text}

    def _matches(self) -> list[Match]:
        return list(dict.fromkeys(piece.match for piece in self._pieces.values()))

    def _steps(self) -> list[RunStep]:
        program = self._asked[0].program
        steps = {x for piece in self._pieces.values() for x in piece.steps}
        own = [x for x in steps if x.op.program == program and not x.op.callees]
        if not any(match.question.op.program == program for match in self._matches()):
            raise Error(
                f"no result of {self._asked[-1]} is a value of the source on these inputs; take "
                "in the ops that follow it, or leave out the source"
            )
        return sorted(own, key=lambda step: step.number)

    def _last(self) -> list[Match]:
        matches = [x for x in self._matches() if x.question.op.program == self._asked[0].program]
        read = {value for match in matches for value in match.question.anchors.values()}
        return [match for match in matches if match.question.value not in read]

    def _given(self) -> dict[RunValue, Shards]:
        made = {match.target for match in self._matches() if match.cone}
        return {
            target: match.question.given(target)
            for match in self._matches()
            for target in match.question.boundary
            if target not in made and match.reads(target)
        }


def _result(match: Match) -> TensorRef:
    op = match.question.op
    return (*op.results, *spec_of(op).written(op))[match.question.value.index]


def _computing(value: RunValue) -> int:
    """The edge of a manual computation only passes a value on."""
    while value.step and not value.step.op.text:
        value = value.step.operands[0]
    if not value.step:
        raise Error("these ops stand for no op of the source; choose others")
    return value.step.op.index
