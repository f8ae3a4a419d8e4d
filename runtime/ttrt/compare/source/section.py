"""Some ops of a binary, and the part of the source that they stand for."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ttrt.compare.source.match import Match
from ttrt.compare.source.pairing import Pairing
from ttrt.compare.source.recording import Result, Visit
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.types import TensorRef
from ttrt.stablehlo.excerpt import excerpt
from ttrt.stablehlo.trace import Replay, Value
from ttrt.tensor.shards import Shard


class Reference(NamedTuple):
    inputs: list[Sequence[Shard]]
    expected: dict[TensorRef, Sequence[Shard]]
    """What the source makes of the inputs, for the outputs that it has a value for."""
    tolerance: float | None
    """If an op departs, the limit that shows it. The default limits may be too wide to."""
    text: str


class Section:
    """The ops asked for, widened until they begin and end at values that the source has too.

    Of several passes through them, it takes the first in which they depart from the source.
    """

    def __init__(self, pairing: Pairing, ops: Sequence[Op]) -> None:
        self._pairing, self._alignment = pairing, pairing.alignment
        visits = [visit for visit in pairing.recording.visits if ops[0] in visit.reads]
        if not visits:
            raise Error(f"{ops[0]} does not run on these inputs, so it has no operands to save")
        departures = self._alignment.departures
        departing = (visit for visit in visits if _through(departures, _made(visit, ops)))
        self._visit = next(departing, visits[0])
        self.ops = self._widened(ops)

    def between(self, inputs: Sequence[TensorRef], outputs: Sequence[TensorRef]) -> Reference:
        """`inputs` and `outputs` are what the ops take from the program, and leave for it."""
        visit, matches = self._visit, self._alignment.matches
        read = {
            ref: result
            for op in reversed(self.ops)
            for ref, result in zip(op.operands, visit.reads[op], strict=True)
        }
        left = {ref: result for op in self.ops for ref, result in visit.writes[op].items()}
        checked = {ref: matches[left[ref]] for ref in outputs if left[ref] in matches}
        if not checked:
            raise Error(
                f"no result of {self.ops[-1]} is a value of the source; take in the ops that "
                "follow it, or leave out the source"
            )
        given = [read[ref] for ref in inputs]
        inside = [matches[x] for x in _leading_to(left.values(), set(given)) if x in matches]
        own = {match.value for match in inside}
        settled = {x: data for x, data in self._alignment.settled.items() if x not in own}
        replay = Replay(self._alignment.given(given), settled)
        expected: dict[TensorRef, Sequence[Shard]] = {
            ref: match.arrangement.to_binary(replay[match.value], match.result.shards)
            for ref, match in checked.items()
        }
        tolerance = max((match.tolerance for match in inside if match.departs), default=None)
        text = self._text([match.value for match in checked.values()], replay)
        return Reference([result.shards for result in given], expected, tolerance, text)

    def _widened(self, ops: Sequence[Op]) -> list[Op]:
        visit, matches = self._visit, self._alignment.matches
        makers: dict[Result, Op] = {}
        writers: dict[TensorRef, Op] = {}
        feeders: dict[Op, list[Op | None]] = {}
        for op, written in visit.writes.items():
            feeders[op] = [writers.get(ref) for ref in op.operands]
            writers |= dict.fromkeys(written, op)
            for result in written.values():
                makers.setdefault(result, op)
        local = [match for result, match in matches.items() if result in makers]
        stand_ins = {match.stand_in for match in local}
        loose = (x for x in _made(visit, ops) if x in stand_ins or (x.inputs and x not in matches))
        ends = (
            _through((x for x in local if x.result is not result), {result})[:1] for result in loose
        )
        found = {*ops, *(makers[match.result] for end in ends for match in end)}
        pending = list(found)
        while pending:
            op = pending.pop()
            for feeder, result in zip(feeders[op], visit.reads[op], strict=True):
                # A change of layout between two ops of the section keeps them connected.
                is_inside = result not in matches or makers.get(result) in found
                if feeder and feeder not in found and is_inside:
                    found.add(feeder)
                    pending.append(feeder)
        return [op for op in visit.reads if op in found]

    def _text(self, values: Sequence[Value], replay: Replay) -> str:
        nodes = {node for value in values for node in replay.cone(value)}
        last = (value.node and value.node.computing for value in values)
        roots = [node.step.number for node in last if node]
        numbers = {step.number for node in nodes for step in node.steps if not step.blocks}
        return excerpt(self._pairing.source, roots, numbers, labelled=self._pairing.is_labelled)


def _made(visit: Visit, ops: Iterable[Op]) -> set[Result]:
    return {result for op in ops for result in visit.writes[op].values()}


def _through(matches: Iterable[Match], results: set[Result]) -> list[Match]:
    """The matches that any of the results is a step to."""
    return [x for x in matches if x.stand_in in results or not results.isdisjoint(x.steps)]


def _leading_to(results: Iterable[Result], boundary: Collection[Result]) -> set[Result]:
    found, pending = set(), list(results)
    while pending:
        if (result := pending.pop()) not in found and result not in boundary:
            found.add(result)
            pending += result.operands
    return found
