"""Line up a run with the graph of another stage, as it goes, and find where they part.

Each computed result is tried against the values that its location names, and their neighbours,
since compilers fuse and reorder. The reference is replayed from our own operands, so an earlier
error does not count.

A result that matches nothing may be a harmless step of a decomposition. It *departs* only if the
program goes on to use it as a value of the reference: if nothing after it matches as things are,
and the next op does once that result is put in the value's place.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakSet, WeakValueDictionary

from ttrt.compare.account import tell
from ttrt.compare.arrangement import Arrangement
from ttrt.compare.candidates import Candidates
from ttrt.compare.graph import Graph, RunStep, RunValue, Stretch, computed, held, replay
from ttrt.compare.jitter import Rounding
from ttrt.compare.limits import Limits
from ttrt.compare.matching import Anchor, Match, Question, Replays, in_reference_form
from ttrt.compare.noise import Steps, narrowest
from ttrt.compare.rows import Row, by_dtype
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import MeshShape
from ttrt.ops.binding import unchanged
from ttrt.tensor.shards import Shards, spread

_LONGEST_GAP = 16  # Computed results in a row that may match nothing before that is looked into.
_SUSPECTS, _GUESSES = 8, 3
_MOST_PLANTED = 16


class Departure(NamedTuple):
    row: Row
    target: RunValue
    planted: Shards
    """The reference's value, with our error in it."""


class Alignment:
    def __init__(
        self,
        reference: Graph,
        mesh: MeshShape,
        steps: Steps,
        limits: Limits,
        without_activation: Callable[[RunValue], RunValue | None],
    ) -> None:
        self.departures: list[Departure] = []
        """The first few."""
        self.on_match: Callable[[Match, Row], None] = lambda match, row: None
        self._rows: list[tuple[int, Row]] = []
        self._reference, self._candidates = reference, Candidates(reference)
        self._mesh, self._steps, self._limits = mesh, steps, limits
        self._without_activation = without_activation
        self._live: WeakValueDictionary[RunValue, RunValue] = WeakValueDictionary()
        self._replays = Replays()
        self._passed: set[RunStep] = set()
        self._explained: WeakSet[RunValue] = WeakSet()
        self._wrong_kinds: set[object] = set()

    @property
    def rows(self) -> list[Row]:
        return [row for _, row in sorted(self._rows, key=lambda each: each[0])]

    def take_input(self, value: RunValue, position: int) -> None:
        target = self._reference.inputs[position]
        value.notes = Anchor(
            target, Arrangement(), precision=narrowest(value.precision, target.precision)
        )

    def add(self, value: RunValue) -> None:
        """Results that are only moved, or constant, are checked with the ops that use them."""
        if not _is_computed(value):
            return
        if self._align(value):
            self._replays.clear()
            return
        gap = _gap(value)
        # What went wrong in one layer need not be waited for in the next.
        is_known = not self._wrong_kinds.isdisjoint(map(_kind, gap[:-1]))
        if is_known or self._length(gap) > _LONGEST_GAP:
            self._explain(value)
            if self._length(_gap(value)) > 2 * _LONGEST_GAP:
                self._give_up(value)

    def finish(self, value: RunValue, target: RunValue, arrangement: Arrangement) -> list[Row]:
        """Which value an output stands for is known. Returns the last rows before it."""

        def as_output() -> Match:
            question = self._question(value)
            steps = question.cone(target, math.inf) or []
            return Match(question, target, steps, question.wanted(target), arrangement)

        anchor: Anchor | None = value.notes
        if (
            anchor
            and anchor.row
            and (anchor.target, anchor.arrangement.is_permuted) != (target, False)
        ):
            # It was taken for another value, which may be the same.
            step = RunStep(
                anchor.row.op, len(self._rows) << 32, [value], unchanged, Rounding(), False
            )
            value = replace(value, step=step, index=anchor.row.result, notes=None)
            if not (match := as_output()).agrees:
                self._accept(match, lost=target)
        elif value.step:
            if not (match := as_output()).agrees:
                self._explain(value, as_output)
                match = as_output() if value.step else match
            is_telling = match.cone or any(x.computes for x in match.question.stretch.steps)
            if value.step and (is_telling or not match.agrees or match.narrowing):
                self._accept(match)
        before = Stretch.behind(value).anchors
        return [each.notes.row for each in before if each.notes and each.notes.row]

    def theirs(self, target: RunValue) -> Shards:
        """The reference's own value."""
        self._replays.clear()
        live = dict(self._live)

        def given(each: RunValue) -> Shards:
            if (ours := live.get(each)) is None:
                return held(each)
            return in_reference_form(ours) if ours.notes.theirs is None else ours.notes.theirs

        return replay([target], live, given, computed)[0]

    def _length(self, gap: Sequence[Op]) -> int:
        """One op of the reference, such as erfc, may have become a hundred. They count as one."""
        located = [self._candidates.located(op) for op in gap]
        return len({x[0] if len(x) == 1 else at for at, x in enumerate(located)})

    def _question(self, value: RunValue) -> Question:
        return Question(value, self._live, self._replays, self._mesh, self._steps)

    def _targets(self, question: Question) -> list[RunValue]:
        anchors, inputs = [*question.anchors], question.value.inputs
        return self._candidates.likeliest(question.op, inputs, anchors, question.could_be)

    def _find(self, value: RunValue) -> Match | None:
        """A moved result must be in the reference's order: a wrong permute would match too."""
        question, is_computed = self._question(value), _is_computed(value)
        computes = any(map(_is_computed, question.stretch.values))
        refuted: Match | None = None
        for match in question.answers(self._targets(question), permuted=is_computed):
            if computes and not any(step.computes for step in match.cone):
                continue
            # Controls are not spent on what is no nearer than a value that they have ruled out.
            if not refuted or match.distance < refuted.distance:
                if match.agrees:
                    return match
                refuted = match
        return None

    def _align(self, value: RunValue) -> bool:
        if match := self._find(value):
            self._accept(match)
        return match is not None

    def _accept(
        self, match: Match, *, is_guess: bool = False, lost: RunValue | None = None
    ) -> None:
        """`lost` is a value of the reference in whose place the op has read another."""
        question, value, anchor = match.question, match.question.value, match.anchor()
        assert value.step
        before = [x.notes for x in question.anchors.values()]
        # If the reference had to go over old ground, it was not given our operands.
        is_proven = not (is_guess or lost) and self._passed.isdisjoint(match.cone[:-1])
        row = Row(question.op, value.index, own=match.own, is_proven=is_proven)
        row.before = [each.row for each in before if each.row]
        row.decides = any(step.decides for step in match.cone)
        anchor.row, anchor.precision = (
            row,
            narrowest(*match.precisions, *(x.precision for x in before)),
        )
        theirs = question.wanted(match.target, on_its_own=True)
        row.accumulated = by_dtype(match.pairs(theirs, anchor.precision, self._limits))
        anchor.theirs = theirs if row.differs else None
        if cast := match.narrowing:
            row.narrowing = cast.op
        if cast and match.agrees and self._limits.bounds_elements:
            row.own = by_dtype(match.pairs(match.wanted, anchor.precision, self._limits))
        fused = self._fused_steps(match) if not match.agrees else []
        tell(row, match, self._reference, self._candidates, fused, lost)
        if row.departs and not is_guess and len(self.departures) < _MOST_PLANTED:
            self.departures.append(Departure(row, match.target, match.planted(theirs)))
        self.on_match(match, row)
        self._passed.update(step for step in match.cone[-1:] if step.computes and step.inputs)
        self._rows.append((value.step.number, row))
        value.step, value.notes, self._live[match.target] = None, anchor, value

    def _fused_steps(self, match: Match) -> list[RunStep]:
        """The reference's steps that a fused activation stands for, if all before it is right."""
        bare = self._without_activation(match.question.value)
        if not bare:
            return []
        inside = dict.fromkeys(x for step in match.cone for x in step.operands)
        answers = self._question(bare).answers([x for x in inside if x.inputs])
        before = next((each for each in answers if each.agrees), None)
        return [step for step in match.cone if step not in before.cone] if before else []

    def _explain(self, end: RunValue, as_output: Callable[[], Match] | None = None) -> None:
        """Go over the results that match nothing, from the first, for one that departs."""
        for value in Stretch.behind(end).values:
            if value is end and as_output:
                if as_output().agrees:
                    return
                self._find_departure(
                    value, lambda: next((x for x in [as_output()] if x.agrees), None)
                )
            elif value.step and value.shards is not None and not spec_of(value.step.op).writes:
                is_fresh = _is_computed(value) and value not in self._explained
                self._explained.add(value)
                find = partial(self._find, value)
                if not self._align(value) and is_fresh and self._find_departure(value, find):
                    self._align(value)

    def _find_departure(self, user: RunValue, find: Callable[[], Match | None]) -> bool:
        """Whether an earlier result, put in a value's place, makes `user` right."""
        question = self._question(user)
        cones = (question.cone(target) or () for target in self._targets(question)[:_SUSPECTS])
        needed = dict.fromkeys(x for steps in cones for step in steps for x in step.operands)
        for suspect, assumed in self._assumptions(question, [*needed]):
            was = suspect.step, suspect.notes
            suspect.step, suspect.notes = (
                None,
                assumed.anchor() if isinstance(assumed, Match) else assumed,
            )
            target, match = suspect.notes.target, find()
            suspect.step, suspect.notes = was
            if not (match and match.reads(target)):
                continue
            if _is_uniform(user) and sum(step.computes for step in match.cone) > 1:
                continue
            if isinstance(assumed, Match):
                self._accept(assumed)
                self._wrong_kinds.add(_kind(assumed.question.op))
                return True
            # One value on both sides of a decision is a tie, which would explain any result.
            own = suspect.notes.target
            if own is not target and match.reads(own) and any(x.decides for x in match.cone):
                continue
            # The operand is right as what it is, so the error is to use it here.
            steps, wanted = question.cone(match.target) or [], question.wanted(match.target)
            unassumed = Match(question, match.target, steps, wanted, match.arrangement)
            self._accept(unassumed, lost=target)
            return False
        return False

    def _assumptions(
        self, question: Question, needed: Sequence[RunValue]
    ) -> Iterator[tuple[RunValue, Match | Anchor]]:
        unmatched = [x for x in question.stretch.values[:-1] if x.shards is not None]
        suspects = sorted(unmatched, key=lambda x: bool(x.step and x.step.computes))[-_SUSPECTS:]
        for suspect in (x for x in unmatched if x in suspects):
            own = self._question(suspect)
            located = [x for x in self._candidates.located(own.op) if x in needed]
            alike = [x for x in needed if x.inputs == suspect.inputs]
            last = [x for x in located[-1:] if x in alike]  # In a composite, that is the result.
            likely = dict.fromkeys([*last, *self._targets(own), *alike])
            targets = [x for x in likely if x in needed and (x in alike or x not in own.anchors)]
            answers = own.answers(targets, permuted=_is_computed(suspect), near=False)
            yield from ((suspect, x) for x, _ in zip(answers, range(2 * _GUESSES), strict=False))
        # An op was left out, or a permute, or the wrong value is read.
        for operand in () if _is_uniform(question.value) else question.anchors.values():
            anchor: Anchor = operand.notes
            plain = Arrangement(anchor.arrangement.placement)
            for target in [x for x in needed if x.shape == anchor.target.shape][:_SUSPECTS]:
                if target.step and (target is not anchor.target or anchor.arrangement.is_permuted):
                    yield operand, Anchor(target, plain, is_whole=anchor.is_whole)

    def _give_up(self, value: RunValue) -> None:
        """Start afresh from the likeliest value, or from none, so that memory stays bounded."""
        question = self._question(value)
        self._replays.clear()
        if match := next(question.answers(self._targets(question), near=False), None):
            self._accept(match, is_guess=True)
        else:
            value.step = None


def _is_computed(value: RunValue) -> bool:
    return bool(value.step and value.step.computes and value.inputs)


def _gap(value: RunValue) -> list[Op]:
    """The ops that have computed it since the last results that matched."""
    return [x.step.op for x in Stretch.behind(value).values if x.step and _is_computed(x)]


def _kind(op: Op) -> object:
    """The same for an op and its like in other layers."""
    return op.name, source_line(op.location)


def _is_uniform(value: RunValue) -> bool:
    """A result whose elements are all alike, such as zeros, matches too much by chance."""
    shard = spread(held(value), 1)[0]
    return shard.numel() > 1 and bool((shard == shard[(0,) * shard.dim()]).all())
