"""What an op-by-op comparison found."""

from dataclasses import dataclass, field

from ttrt.compare.outputs import OutputCheck
from ttrt.compare.verdict import Verdict
from ttrt.ir.program import Op
from ttrt.tensor.tensor import Tensor


@dataclass
class Row:
    """One result of one op. Verdicts are by device."""

    op: Op
    result: int
    accumulated: dict[int, Verdict]
    """Against the reference: all the error since the inputs."""
    own: dict[int, Verdict] = field(default_factory=dict)
    """Against float64 on the op's actual operands: the error that it added by itself."""
    note: str = ""
    overflowed: bool = False
    """Its own error is only that right values are too large for its dtype."""


@dataclass(frozen=True)
class Finding:
    row: Row
    device: int
    kind: str  # "own error" or "accumulated error"
    verdict: Verdict

    @property
    def op(self) -> Op:
        return self.row.op

    def __str__(self) -> str:
        result = f", result {self.row.result}" if self.row.result else ""
        note = f". {self.row.note}" if self.row.note else ""
        return f"{self.op}{result}, device {self.device}: {self.kind}: {self.verdict}{note}"


@dataclass
class Comparison:
    """The outcome of `compare_ops` or `diff`."""

    reference: str
    rows: list[Row]
    """In the order of execution."""
    checks: list[OutputCheck] = field(default_factory=list)
    """The outputs against the reference's. If there are any, they decide on accumulated error."""
    outputs: list[Tensor] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        if self.checks:
            return all(check.passed for check in self.checks) and not self._first("own")
        return bool(self.rows) and not self.first_failure

    @property
    def first_failure(self) -> Finding | None:
        """The first op whose own error is past the limit, or else whose accumulated error is."""
        return self._first("own") or self._first("accumulated")

    @property
    def first_difference(self) -> Finding | None:
        """The first op whose result is not exactly the reference's."""
        for row in self.rows:
            for device, verdict in row.accumulated.items():
                if verdict.metrics.differing:
                    return Finding(row, device, "accumulated error", verdict)
        return None

    def largest(self, kind: str) -> Finding | None:
        """The finding with the most "own" or "accumulated" error."""
        found = (
            Finding(row, device, f"{kind} error", verdict)
            for row in self.rows
            for device, verdict in getattr(row, kind).items()
        )
        return max(found, key=lambda finding: finding.verdict.metrics.error, default=None)

    def summary(self) -> list[str]:
        devices = {device for row in self.rows for device in row.accumulated}
        lines = [
            f"compared {len(self.rows):,} op result{'s' * (len(self.rows) != 1)} on {len(devices)} "
            f"device{'s' * (len(devices) != 1)} with {self.reference}"
        ]
        if first := self.first_failure:
            harmless = ", though the outputs are within theirs" if self.passed else ""
            lines.append(f"first op past the limit{harmless}: {first}")
            if (flip := self._first_flip()) and flip.row is not first.row:
                lines.append(f"first flipped decision: {flip}")
        elif self.first_difference:
            largest = self.largest("own") or self.largest("accumulated")
            lines.append(f"no op is past the limit; the largest error is in {largest}")
        elif self.rows:
            lines.append("all of them are equal")
        return lines + [f"against that reference, {check}" for check in self.checks]

    def _first(self, kind: str) -> Finding | None:
        for row in self.rows:
            # Programs overflow in branches that they discard, so that alone is not a fault.
            for device, verdict in getattr(row, kind).items():
                if not verdict and not (kind == "own" and row.overflowed):
                    return Finding(row, device, f"{kind} error", verdict)
        return None

    def _first_flip(self) -> Finding | None:
        flips = [row for row in self.rows if row.note and row.own and not row.overflowed]
        return Comparison(self.reference, flips)._first("accumulated")

    def __str__(self) -> str:
        return "\n".join(self.summary())
