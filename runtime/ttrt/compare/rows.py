"""The verdicts on one op's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ttrt.compare.jitter import Jitter
from ttrt.compare.limits import Limits
from ttrt.compare.noise import Steps
from ttrt.compare.trial import Controls, Trial, settle
from ttrt.compare.verdict import Pair, Verdict, worst_of
from ttrt.compare.wording import packed, place
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard, once_each

Verdicts = dict[int, Verdict]
"""By device."""


@dataclass(eq=False)
class Row:
    op: Op
    result: int
    accumulated: Verdicts = field(default_factory=dict)
    """Against the reference's own value: all the error since the inputs, by the rule by dtype."""
    own: Verdicts = field(default_factory=dict)
    """With the same operands on both sides: the error that it added, against its rounding."""
    before: Sequence["Row"] = field(default=(), repr=False)
    """The rows that it was computed from."""
    suspects: Sequence[Op] = ()
    """The ops since those rows that can have made its own error."""
    counterpart: Op | None = None
    """The reference's op that it stands for, where the reference has ops of its own."""
    account: Sequence[str] = ()
    """If it departs from that op: a sentence that says so, and the evidence."""
    note: str = ""
    is_proven: bool = True
    """Whether its own error is sure to lie in the suspects, and not in an op that was lost."""
    is_harmless: bool = False
    """Whether its own error need be no fault: an overflow, or one that is shown to vanish."""
    narrowing: Op | None = None
    """A cast on the way to it, to a narrower type than the reference's."""
    decides: bool = False

    @property
    def passed(self) -> bool:
        return all(self.accumulated.values())

    @property
    def departs(self) -> bool:
        """Whether its own error is past the limit."""
        return not all(self.own.values())

    @property
    def differs(self) -> bool:
        return any(verdict.metrics.differing for verdict in self.accumulated.values())

    @property
    def flipped(self) -> bool:
        """Whether it is right for its operands, whose rounding error turned a decision."""
        return self.decides and not (self.passed or self.departs or not self.own)

    def finding(self, kind: str) -> "Finding":
        """Its "own" or "accumulated" error, on the device where that is worst."""
        verdicts = self.own if kind == "own" else self.accumulated
        device = worst_of(verdicts)
        return Finding(self, device, f"{kind} error", verdicts[device])


@dataclass(frozen=True)
class Finding:
    row: Row
    device: int
    kind: str  # "own error" or "accumulated error"
    verdict: Verdict

    @property
    def op(self) -> Op:
        return self.row.op

    @property
    def counterpart(self) -> Op | None:
        return self.row.counterpart

    @property
    def source(self) -> str | None:
        """`model.py:47`. The reference's op comes first, since a compiled op may have lost it."""
        lines = (source_line(op.location) for op in (self.counterpart, self.op) if op)
        return next(filter(None, lines), None)

    def lines(self, lead: str = "") -> list[str]:
        first, *rest = replace(self.verdict, remedy="").parts()
        return packed(lead + self._heading(first), [*rest, *filter(None, [self.row.note])])

    def _heading(self, text: str) -> str:
        result = f", result {self.row.result}" if self.row.result else ""
        return f"{place(self.op)}{result}, device {self.device}: {self.kind}: {text}"

    def __str__(self) -> str:
        return self._heading(str(self.verdict)) + (f". {self.row.note}" if self.row.note else "")


Pairs = dict[int, Pair]


def pairs_of(
    ours: Sequence[Shard], theirs: Mapping[int, Shard], dtype: DType, limits: Limits | None = None
) -> Pairs:
    """For each device that the reference has a value for. Replicas share one."""
    rows = [(ours[device], wanted) for device, wanted in theirs.items()]
    pairs = once_each(lambda x, y: Pair(x, y, limits or Limits(), dtype), rows)
    return dict(zip(theirs, pairs, strict=True))


def by_dtype(pairs: Pairs) -> Verdicts:
    return dict(zip(pairs, once_each(Pair.by_dtype, [(x,) for x in pairs.values()]), strict=True))


def own_error(pairs: Pairs, steps: Steps, *sides: Controls) -> Verdicts:
    """Each of `sides` computes the value again, on all devices, by the ops that made it."""

    def judged(side: Controls, jitter: Jitter | None) -> list[Shard]:
        return list(map(side.run(jitter).__getitem__, pairs))

    trials = once_each(lambda pair: Trial(pair, steps), [(x,) for x in pairs.values()])
    controls = (side._replace(run=partial(judged, side)) for side in sides)
    return dict(zip(pairs, settle(trials, controls), strict=True))
