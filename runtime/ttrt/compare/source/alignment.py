"""Line up a binary's values with its source's, and find where they part.

Each result is tried against the source ops that its location names, and against their neighbours,
since the compiler fuses and reorders. The source is replayed from the binary's own operands, so an
earlier error does not count.

A result that matches nothing may be a harmless step inside a decomposition. It is a *departure*
only if the binary goes on to use it as a value of the source: if a later op fails to match as
things are, and matches once that result is put in the value's place.
"""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_

import torch

from ttrt.compare.source.arrangement import Arrangement, could_hold, likeliest, misses
from ttrt.compare.source.locating import LocationIndex
from ttrt.compare.source.match import Match, is_rounding, tolerance_of
from ttrt.compare.source.recording import Recording, Result
from ttrt.ir.types import MeshShape
from ttrt.stablehlo.trace import Data, Node, Replay, Trace, Value
from ttrt.tensor.shards import Shard, once_each

# How far each search goes.
_LOCATED, _NEIGHBOURS, _SUSPECTS, _LONGEST_GAP = 10, 24, 8, 48


class _Stretch:
    """What leads to a result: the unmatched steps, and the matches before those."""

    def __init__(self, result: Result, matches: Mapping[Result, Match]) -> None:
        self.anchors: dict[Result, Match] = {}
        steps, pending = {result}, list(result.operands)
        while pending:
            each = pending.pop()
            if match := matches.get(each):
                self.anchors[each] = match
            elif each not in steps:
                steps.add(each)
                pending += each.operands
        self.steps = sorted(steps, key=lambda each: each.number)
        self.values = [match.value for match in self.anchors.values()]
        # A binary that has gone wrong may have lost its dependence on an input.
        self.inputs = reduce(or_, (value.inputs for value in self.values), result.inputs)


class Alignment:
    def __init__(
        self,
        recording: Recording,
        trace: Trace,
        mesh: MeshShape,
        inputs: Sequence[Arrangement],
        outputs: Sequence[Arrangement],
        without_activation: Callable[[Result], Result | None],
    ) -> None:
        self._without_activation = without_activation
        self.matches: dict[Result, Match] = {}
        self.departures: list[Match] = []
        self.settled: dict[Value, Data] = {}
        """The binary's version of each value that has been matched."""
        self._held: dict[Result, Data] = {}
        self._mesh, self._index = mesh, LocationIndex(trace.nodes)
        for result, value, arrangement in zip(recording.inputs, trace.inputs, inputs, strict=True):
            self.matches[result] = Match(result, value, arrangement, value.data, 0, [], [])
            self._held[result] = self.settled[value] = value.data
        for result in recording.results:
            self._align(result)
        for result, value, arrangement in zip(
            recording.outputs, trace.outputs, outputs, strict=True
        ):
            self._align_output(result, value, arrangement)
        self.departures.sort(key=lambda match: match.result.number)

    def given(self, results: Iterable[Result]) -> dict[Value, Data]:
        """The source's values as the binary has them in these results, or just before."""
        found: dict[Value, Data] = {}
        for result in results:
            anchors = [result] if result in self.matches else _Stretch(result, self.matches).anchors
            found |= {self.matches[each].value: self._held[each] for each in anchors}
        return found

    def located(self, result: Result) -> list[Node]:
        """The source ops that a result's location names."""
        return self._index.find(result.op.location) if result.op else []

    def _replay(self, result: Result, assumed: Match | None = None) -> Replay:
        given = self.given(result.operands)
        return Replay(given | {assumed.value: assumed.held} if assumed else given, self.settled)

    def _align(self, result: Result) -> None:
        if not result.inputs:
            return  # Constants are folded and shared, and are checked with the ops that use them.
        stretch = _Stretch(result, self.matches)
        candidates = self._candidates(result, stretch)
        replay = self._replay(result)
        match = self._first_match(result, stretch, candidates, replay)
        if not match and result.computes:
            match = self._explain(result, stretch, candidates, replay)
        if not match and sum(bool(each.inputs) for each in stretch.steps) > _LONGEST_GAP:
            guesses = (self._attempt(result, stretch, value, replay) for value in candidates)
            if match := next(filter(None, guesses), None):
                match.confirmed = False
        if match:
            self._accept(match)

    def _align_output(self, result: Result, value: Value, arrangement: Arrangement) -> None:
        """Which value an output stands for is known, however it was matched before."""
        if not could_hold(result.shards[0], value.type, self._mesh):
            return
        known = self.matches.get(result)
        if known and known.value is value and known.arrangement == arrangement:
            known.confirmed = True
            return
        stretch = _Stretch(result, self.matches)
        if known and known.departs:  # It may have been found as another value that is the same.
            replay = Replay({known.value: self._held[result]}, self.settled)
        else:
            replay = self._replay(result)
        match = self._attempt(result, stretch, value, replay, [arrangement])
        if match and match.departs:
            self._accept(self._explain(result, stretch, [value], replay, [arrangement]) or match)

    def _accept(self, match: Match) -> None:
        if match.departs:
            self._examine(match)
        self.matches[match.result] = match
        held = match.held
        same = len(held) == len(match.value.data) and all(map(torch.equal, held, match.value.data))
        self._held[match.result] = self.settled[match.value] = match.value.data if same else held
        if match.departs:
            self.departures.append(match)

    def _candidates(self, result: Result, stretch: _Stretch) -> list[Value]:
        """The values that a result may stand for, the likeliest first."""
        newest = max((value.number for value in stretch.values), default=0)

        def remoteness(value: Value) -> tuple[bool, bool, int]:
            distance = value.number - newest
            return value.inputs != stretch.inputs, distance <= 0, abs(distance)

        named = (value for node in self.located(result) for value in node.results)
        located = sorted(named, key=remoteness)[:_LOCATED]
        anchors = sorted(stretch.values, key=lambda value: -value.number)
        after = itertools.islice(_following([*located[:2], *anchors], stretch.inputs), _NEIGHBOURS)
        # An op that only moves data may leave a value as it was, in another arrangement.
        ordered = [*located, *after] if result.computes else [*located, *anchors, *after]
        shard = result.shards[0]
        return [
            x for x in dict.fromkeys(ordered) if x.inputs and could_hold(shard, x.type, self._mesh)
        ]

    def _first_match(
        self,
        result: Result,
        stretch: _Stretch,
        candidates: Sequence[Value],
        replay: Replay,
        arrangements: Sequence[Arrangement] = (),
    ) -> Match | None:
        attempts = (self._attempt(result, stretch, x, replay, arrangements) for x in candidates)
        return next((match for match in attempts if match and not match.departs), None)

    def _attempt(
        self,
        result: Result,
        stretch: _Stretch,
        value: Value,
        replay: Replay,
        arrangements: Sequence[Arrangement] = (),
    ) -> Match | None:
        """The result as that value, in the arrangement that fits best, whether or not it agrees."""
        nodes = replay.cone(value)
        if (
            sum(bool(node.results[0].inputs) for node in nodes) > 4 * _LONGEST_GAP
            and not arrangements
        ):
            return None
        wanted, tolerance = replay[value], tolerance_of(stretch.steps, nodes)
        arrangements = arrangements or likeliest(result.shards, wanted, value.type, self._mesh)
        for arrangement in arrangements:
            held = arrangement.held(result.shards, value.type)
            pairs = list(zip(held, arrangement.wanted(wanted, len(held)), strict=True))
            if not any(once_each(lambda x, y: misses(x, y, tolerance).any(), pairs)):
                return Match(result, value, arrangement, wanted, tolerance, stretch.steps, nodes)
        if not arrangements:
            return None
        return Match(result, value, arrangements[0], wanted, tolerance, stretch.steps, nodes, True)

    def _explain(
        self,
        result: Result,
        stretch: _Stretch,
        candidates: Sequence[Value],
        replay: Replay,
        arrangements: Sequence[Arrangement] = (),
    ) -> Match | None:
        """Match a result by finding an earlier one that stands for a value of the source."""
        # A result whose elements are all alike, such as zeros, matches too much by chance.
        if all(map(_is_uniform, result.shards)):
            candidates = [x for x in candidates if x.node in self.located(result)]
        for assumed in self._assumptions(result, stretch, candidates, replay):
            under = self._replay(result, assumed)
            users = [
                x for x in candidates if any(assumed.value in n.operands for n in under.cone(x))
            ]
            after = _Stretch(result, ChainMap({assumed.result: assumed}, self.matches))
            match = self._first_match(result, after, users[:4], under, arrangements)
            if not (match and match.agrees_throughout):
                continue
            if assumed.result not in self.matches:
                self._accept(assumed)
                return match
            # The operand is right as what it is, so the error is to use it here.
            found = self._attempt(result, stretch, match.value, replay, [match.arrangement])
            if found and assumed.value.node:
                found.narrowed = assumed.nodes or [assumed.value.node]
                found.stand_in = assumed.result
            return found
        return None

    def _examine(self, match: Match) -> None:
        """Clear a departure that rounding explains, and narrow one to a fused activation."""
        if is_rounding(match, self._replay(match.result)):
            match.departs = False
        elif not match.narrowed and (bare := self._without_activation(match.result)):
            stretch, replay = _Stretch(bare, self.matches), self._replay(bare)
            values = (value for node in match.nodes for value in node.results)
            candidates = [x for x in values if could_hold(bare.shards[0], x.type, self._mesh)]
            if before := self._first_match(bare, stretch, candidates, replay):
                match.narrowed = [node for node in match.nodes if node not in before.nodes]

    def _assumptions(
        self, result: Result, stretch: _Stretch, candidates: Sequence[Value], replay: Replay
    ) -> Iterator[Match]:
        nodes = dict.fromkeys(node for value in candidates[:4] for node in replay.cone(value))
        needed = dict.fromkeys(value for node in nodes for value in node.operands if value.inputs)
        unmatched = [each for each in stretch.steps[:-1] if each.inputs][-_SUSPECTS:]
        # First as what their own locations suggest. Then an operand as any value that is needed,
        # which finds an op that was left out, a wrong permutation, and an overwritten buffer.
        suspects = [(x, False) for x in unmatched] + [(x, True) for x in result.operands]
        for suspect, anything in suspects:
            if not (suspect.op and suspect.inputs):
                continue
            before, own_replay = _Stretch(suspect, self.matches), self._replay(suspect)
            known = self.matches.get(suspect)
            suggested = [x for x in self._candidates(suspect, before) if x in needed]
            for value in [*suggested, *needed][:_SUSPECTS] if anything else suggested[:3]:
                taken = value in replay.given and not (known and known.value is value)
                if taken or not could_hold(suspect.shards[0], value.type, self._mesh):
                    continue
                if known and known.value is value:
                    if known.arrangement.order.dims == (0,):
                        continue
                    plain = [Arrangement(known.arrangement.placement)]
                    match = self._attempt(suspect, before, value, own_replay, plain)
                else:
                    match = self._attempt(suspect, before, value, own_replay)
                if match:
                    yield match


def _following(values: Sequence[Value], inputs: int) -> Iterator[Value]:
    """What is computed from `values` with no other inputs than these, the nearest first."""
    found, seen = list(values), set(values)
    for value in found:
        for result in (each for node in value.users for each in node.results):
            if result not in seen and not result.inputs & ~inputs:
                seen.add(result)
                found.append(result)
                yield result


def _is_uniform(values: Shard) -> bool:
    return values.numel() > 1 and bool((values == values[(0,) * values.dim()]).all())
