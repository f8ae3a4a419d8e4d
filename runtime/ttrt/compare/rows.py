"""The verdicts on one op's result."""

from dataclasses import dataclass, field

from ttrt.compare.verdict import Verdict, worst_of
from ttrt.compare.wording import packed, place
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of


@dataclass(eq=False)
class Row:
    """One result of one op. Verdicts are by device."""

    op: Op
    result: int
    accumulated: dict[int, Verdict]
    """Against the reference: all the error since the inputs."""
    own: dict[int, Verdict] = field(default_factory=dict)
    """With the same operands on both sides: the error that it added by itself."""
    note: str = ""
    overflowed: bool = False
    """Its own error is only that right values are too large for its dtype."""
    flipped: bool = False
    """It is right for its operands, whose rounding error changed a decision."""
    number: int | None = None
    """Of its value, in the comparison's lineage."""
    unmatched: tuple[Op, ...] = ()
    """The reference's own ops just before this result, which line up with none of ours."""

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
    def worst_device(self) -> int:
        return worst_of(self.own if self.departs else self.accumulated)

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
    def source(self) -> str | None:
        """`model.py:47`, where the op has such a location."""
        return source_line(self.op.location)

    def lines(self, lead: str = "") -> list[str]:
        first, *rest = self.verdict.parts()
        return packed(lead + self._heading(first), [*rest, *filter(None, [self.row.note])])

    def _heading(self, text: str) -> str:
        result = f", result {self.row.result}" if self.row.result else ""
        return f"{place(self.op)}{result}, device {self.device}: {self.kind}: {text}"

    def __str__(self) -> str:
        return self._heading(str(self.verdict)) + (f". {self.row.note}" if self.row.note else "")


def note_a_flip(row: Row) -> None:
    """Explain it if an op that decides is right for its operands, and yet its result is not."""
    op, spec = row.op, spec_of(row.op)
    from_float = any(operand.dtype.is_float for operand in op.operands)
    flips = [
        verdict.metrics.differing
        for device, verdict in row.accumulated.items()
        if row.own[device] and not verdict and (spec.discrete or verdict.integers)
    ]
    if flips and from_float and not (spec.steers or row.departs):
        row.flipped = True
        row.note = (
            f"This is a flipped decision: {op.name} is right for its operands, but their rounding "
            f"error carried {max(flips):,} of its results across a tie or a threshold"
        )
