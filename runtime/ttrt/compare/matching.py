"""Ask a reference what a result should be, given the operands that it really had."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch

from ttrt.compare.arrangement import Arrangement, could_hold, ranked
from ttrt.compare.graph import RunStep, RunValue, Stretch, cone, held, jittered, replay
from ttrt.compare.jitter import Jitter, Rounding
from ttrt.compare.limits import Limits
from ttrt.compare.noise import STEPS, Steps, narrowest
from ttrt.compare.rows import Pairs, Row, Verdicts, own_error, pairs_of
from ttrt.compare.trial import Controls
from ttrt.ir.program import Op
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, MeshShape
from ttrt.tensor.block_float import Packed
from ttrt.tensor.shards import Shard, Shards, distinct, spread, zip_shards

_LONGEST_CONE = 256
_PERMUTES = 4
_NEAR = 0.2  # A larger gap between samples is not worth a verdict.


@dataclass(eq=False)
class Anchor:
    """That a result stands for a value of the reference. It is kept in the result's `notes`."""

    target: RunValue
    arrangement: Arrangement
    theirs: Shards | None = None
    """The reference's own value, if that is not the result."""
    precision: DType = DType.FLOAT32
    """The narrowest type behind it, on either side."""
    row: Row | None = None
    is_whole: bool = False
    """Whether the reference has it once, so that one device's copy stands for all."""
    permutes: Sequence[Op] = ()
    """If it is in another order than the reference's, our ops that may have put it so."""


def in_reference_form(value: RunValue) -> Shards:
    anchor: Anchor = value.notes
    target, shards = anchor.target, held(value)
    if not target.step:
        return held(target)
    shards = (
        spread(shards, 1)[0]
        if anchor.is_whole and not anchor.arrangement.placement.blocks
        else shards
    )
    return anchor.arrangement.to_reference(shards, target.shape, target.dtype)


class Replays:
    """Results of the reference's steps, kept for as long as the same ones are asked about."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], list[tuple[object, Shards]]] = {}

    def clear(self) -> None:
        self._known.clear()

    def of(
        self,
        target: RunValue,
        boundary: Container[RunValue],
        given: Callable[[RunValue], tuple[object, Shards]],
    ) -> Shards:
        """`given` has a token with each value, which is the same if the value is."""

        def run(
            step: RunStep, operands: Sequence[tuple[object, Shards]]
        ) -> Sequence[tuple[object, Shards]]:
            if (key := (step, *(token for token, _ in operands))) not in self._known:
                self._known[key] = [(object(), x) for x in step.compute(*(x for _, x in operands))]
            return self._known[key]

        return replay([target], boundary, given, run)[0][1]


class Question:
    """The reference's values, as they follow from the results before one of ours."""

    def __init__(
        self,
        value: RunValue,
        live: Mapping[RunValue, RunValue],
        replays: Replays,
        mesh: MeshShape,
        steps: Steps,
    ) -> None:
        """`live` has our value for each of the reference's that is still at hand."""
        assert value.step
        self.value, self.op, self.stretch = value, value.step.op, Stretch.behind(value)
        self.mesh, self.steps, self.devices = mesh, steps, math.prod(mesh)
        self.anchors = {x.notes.target: x for x in self.stretch.anchors if x.notes}
        self.boundary = dict(self.anchors)
        self._live, self._replays = live, replays
        self._given: dict[RunValue, Shards] = {}

    @property
    def rounds_on_the_way(self) -> bool:
        """Whether we round floats that the reference lacks, as in a weight with a norm folded in.

        Floats that end as integers or decisions have no such excuse.
        """
        made = [(x, x.step) for x in self.stretch.values if x.step and x.inputs]
        is_smooth = all(x.dtype.is_floating_point and not step.decides for x, step in made)
        return is_smooth and sum(step.computes for _, step in made) > 1

    def given(self, target: RunValue) -> Shards:
        if target not in self._given:
            ours = self.boundary.get(target)
            self._given[target] = in_reference_form(ours) if ours else held(target)
        return self._given[target]

    def cone(self, target: RunValue, most: float = _LONGEST_CONE) -> list[RunStep] | None:
        steps = cone([target], self.boundary, most)
        read = (x for step in steps or () for x in step.operands)
        if steps is not None and all(x.step or x in self.anchors for x in read):
            return steps
        # It needs a value that our ops did not read, so take ours from elsewhere.
        self.boundary = {x: y for x, y in self._live.items() if y.notes.target is x} | self.anchors
        if target not in self.anchors:
            self.boundary.pop(target, None)
        return cone([target], self.boundary, most)

    def could_be(self, target: RunValue) -> bool:
        is_alike = bool(target.inputs) == bool(self.value.inputs) and not target.dtype.is_complex
        return is_alike and could_hold(self.value.shape, target.shape, self.mesh)

    def answers(
        self, targets: Sequence[RunValue], *, permuted: bool = True, near: bool = True
    ) -> Iterator["Match"]:
        """The result as each of these that it could be, in the arrangements that fit best."""
        for target in targets:
            if not self.could_be(target) or (steps := self.cone(target)) is None:
                continue
            wanted = self.wanted(target)
            fits = ranked(held(self.value), wanted, self.mesh, permuted=permuted)
            best = [x for gap, x in fits[:4] if gap <= fits[0][0] and (gap < _NEAR or not near)]
            plainest = [x for _, x in fits if not (near or x.is_permuted)][:1]
            for arrangement in dict.fromkeys([*best, *plainest]):
                yield Match(self, target, steps, wanted, arrangement)

    def wanted(self, target: RunValue, *, on_its_own: bool = False) -> Shards:
        """From our operands, or `on_its_own` from those that the reference would have had."""

        def given(each: RunValue) -> tuple[object, Shards]:
            anchor: Anchor | None = self.boundary[each].notes if each.step else None
            if on_its_own and anchor and anchor.theirs is not None:
                return (anchor, on_its_own), anchor.theirs
            return anchor or each, self.given(each)

        return self._replays.of(target, self.boundary, given)


@dataclass(eq=False)
class Match:
    """A result, taken for a value of the reference."""

    question: Question
    target: RunValue
    cone: list[RunStep]
    """The reference's steps, over the stretch that ours took."""
    wanted: Shards
    arrangement: Arrangement

    @cached_property
    def ours(self) -> tuple[Shard, ...]:
        return self._ordered(held(self.question.value))

    def _ordered(self, ours: Shards) -> tuple[Shard, ...]:
        return spread(self.arrangement.ordered(ours, self.target.shape), self.question.devices)

    def pairs(self, theirs: Shards, dtype: DType, limits: Limits | None = None) -> Pairs:
        parts = self.arrangement.split(theirs, self.question.devices)
        return pairs_of(self.ours, dict(enumerate(parts)), dtype, limits)

    @cached_property
    def precisions(self) -> tuple[DType, DType]:
        """The narrowest types that are rounded to on the way: by us, and by the reference."""
        ours = [x.precision for x in self.question.stretch.values if _was_rounded(x)]
        theirs = [step.rounding.result for step in self.cone if step.rounding.result]
        return narrowest(*ours), narrowest(*theirs, self.target.precision)

    @property
    def narrowing(self) -> RunStep | None:
        """A cast of ours to a type that is narrower than any of the reference's."""
        ours, theirs = self.precisions
        if STEPS[ours] <= STEPS[theirs] or not self.target.dtype.is_floating_point:
            return None
        casts = (x for x in self.question.stretch.values if x.precision is ours and _was_rounded(x))
        return next((x.step for x in casts if x.step and not x.step.computes), None)

    @cached_property
    def own(self) -> Verdicts:
        question, (ours, theirs) = self.question, self.precisions
        is_narrower = STEPS[ours] > STEPS[theirs] and self.target.dtype.is_floating_point

        def again(jitter: Jitter | None) -> tuple[Shard, ...]:
            def given(target: RunValue) -> Shards:
                data = question.given(target)
                return jitter.after(Rounding(ours), (), data) if jitter and is_narrower else data

            value = self.wanted
            if jitter:
                (value,) = replay([self.target], question.boundary, given, jittered(jitter))
            return self.arrangement.split(value, question.devices)

        least = 0 if ours.is_block_float or not is_narrower else question.steps[ours]
        steps = {dtype: max(step, least) for dtype, step in question.steps.items()}
        sides = [Controls(again, steps, any(step.decides for step in self.cone))]
        if question.rounds_on_the_way:
            sides.insert(0, Controls(self._ours_again, steps))
        return own_error(self._own_pairs, steps, *sides)

    def _ours_again(self, jitter: Jitter | None) -> tuple[Shard, ...]:
        return self._ordered(replay([self.question.value], (), held, jittered(jitter))[0])

    @cached_property
    def _own_pairs(self) -> Pairs:
        return self.pairs(self.wanted, narrowest(*self.precisions))

    @property
    def distance(self) -> float:
        return sum(pair.metrics.rms for pair in self._own_pairs.values())

    @property
    def agrees(self) -> bool:
        return all(self.own.values())

    def reads(self, target: RunValue) -> bool:
        return self.target is target or any(target in step.operands for step in self.cone)

    def anchor(self) -> Anchor:
        replicated = not isinstance(self.wanted, tuple)
        anchor = Anchor(self.target, self.arrangement, is_whole=replicated and self.agrees)
        if self.arrangement.is_permuted:
            earlier = (op for x in self.question.anchors.values() for op in x.notes.permutes)
            ops = (x.op for x in self.question.stretch.steps if spec_of(x.op).work is Work.REORDERS)
            anchor.permutes = [*dict.fromkeys([*earlier, *ops])][-_PERMUTES:]
        return anchor

    def planted(self, theirs: Shards) -> Shards:
        """The reference's own value, wrong in the way that ours is, and only where ours is."""
        dtype, step = self.target.dtype, self.question.steps[narrowest(*self.precisions)]
        step *= not self.agrees  # If it only breaks the user's limits, all of its error counts.
        ours = self.arrangement.to_reference(held(self.question.value), self.target.shape, dtype)
        return zip_shards(partial(_with_error, step=step), ours, self.wanted, theirs)


def _was_rounded(value: RunValue) -> bool:
    """Truth values and small integers pass through narrow types unharmed."""
    step = value.step
    if not (step and step.rounding.result and step.operands) or step.decides:
        return False
    if step.computes or value.shards is None or step.operands[0].shards is None:
        return True
    before, after = distinct(step.operands[0].shards)[0], distinct(value.shards)[0]
    return isinstance(after, Packed) or not torch.equal(after.float(), before.float())


def _with_error(ours: Shard, wanted: Shard, own: Shard, step: float) -> Shard:
    if not own.is_floating_point():
        return ours.long().where(ours.long() != wanted.long(), own.long()).to(own.dtype)
    x, y = ours.double(), wanted.double()
    wrong = ~torch.isclose(x, y, step, 0, equal_nan=True)
    shifted = (own.double() + x - y).to(own.dtype)
    return shifted.where(shifted.isfinite(), ours).where(wrong, own)
