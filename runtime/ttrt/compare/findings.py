"""What an op-by-op comparison found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ttrt.compare.blame import Blame, Evidence
from ttrt.compare.lineage import Lineage
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.rows import Finding as Finding
from ttrt.compare.rows import Row as Row
from ttrt.compare.wording import counted, wrapped
from ttrt.ir.program import Op
from ttrt.tensor.shards import Shards
from ttrt.tensor.tensor import Tensor

_CHECKS_SHOWN = 4


@dataclass
class Comparison:
    """The outcome of `compare_ops`, `diff` or a checker."""

    reference: str
    rows: list[Row]
    """In the order of execution."""
    checks: list[OutputCheck] = field(default_factory=list)
    """The outputs against the reference's. If there are any, they decide on accumulated error."""
    outputs: list[Tensor] = field(default_factory=list)
    lineage: Lineage | None = None
    exact: list[Shards] = field(default_factory=list)
    """The outputs in float64, if that is the reference."""
    own_errors_fail: bool = False
    """Whether an op that is wrong by itself fails it, even if no output suffers."""
    approximate: bool = False
    """Whether the run had a chip's arithmetic, in which most ops add more than their limit."""
    known_outputs: Sequence[OutputCheck] = ()
    """Checks that are reported elsewhere, but tell which outputs suffer."""

    @property
    def passed(self) -> bool:
        # Programs overflow in branches that they discard, so that alone is not a fault.
        if self.own_errors_fail and any(row.departs and not row.overflowed for row in self.rows):
            return False
        deciding = self.checks or self.rows
        return bool(deciding) and all(each.passed for each in deciding)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def reason(self) -> str | None:
        """Why it fails, in one sentence."""
        return self._blame.reason or None

    @property
    def cause(self) -> Finding | None:
        """The op that is wrong although its operands were right, if an output suffers from it."""
        return self._blame.cause

    @property
    def suspects(self) -> list[Op]:
        """The ops among which the cause lies. If it fails and there are none, none was found."""
        return list(self._blame.suspects)

    @property
    def first_failure(self) -> Finding | None:
        """The cause, or else where the failure first shows. None if it passes."""
        return self._blame.first_failure

    @property
    def first_difference(self) -> Finding | None:
        """The first op whose result is not exactly the reference's."""
        row = self._evidence.first_difference()
        return row.finding("accumulated") if row else None

    def largest(self, kind: str) -> Finding | None:
        """The finding with the most "own" or "accumulated" error, as a share of its limit."""
        found = (row.finding(kind) for row in self.rows if getattr(row, kind))
        return max(found, key=lambda finding: finding.verdict.badness, default=None)

    def summary(self) -> list[str]:
        """A heading on one line, then the reason and the evidence."""
        devices = {device for row in self.rows for device in row.accumulated}
        compared = f"{counted(len(self.rows), 'op result')} on {counted(len(devices), 'device')}"
        heading = f"compared {compared if self.rows else 'only the outputs'} with {self.reference}"
        lines = [heading, *wrapped(self.reason or self._why_it_passes())]
        if first := self.first_failure:
            lines += first.lines("" if first.kind == "own error" else "it first shows in ")
        ranked = sorted(self.checks, key=lambda check: check.verdict.badness, reverse=True)
        lines += [line for check in ranked[:_CHECKS_SHOWN] for line in check.lines()]
        if others := ranked[_CHECKS_SHOWN:]:
            failing = sum(not check.passed for check in others)
            lines.append(f"of {counted(len(others), 'more output')}, {failing or 'none'} failed")
        return lines

    def _why_it_passes(self) -> str:
        if not any(row.differs for row in self.rows):
            return "all of them are equal" if self.rows else "no op could be compared"
        drifting = sum(not row.passed for row in self.rows)
        if not drifting:
            return "no op is past its limit"
        return f"the outputs are right, although {counted(drifting, 'result')} on the way differed"

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.rows, self.lineage, self.checks or self.known_outputs)

    @cached_property
    def _blame(self) -> Blame:
        return Blame("") if self.passed else self._evidence.blame(self.approximate)

    def __str__(self) -> str:
        return "\n".join(self.summary())


def diagnosis(checks: Sequence[OutputCheck], comparison: Comparison | None) -> str | None:
    """What it means that expected outputs fail while the run agrees with float64."""
    failing = [check for check in checks if not check.passed and check.differs]
    if not (failing and comparison and comparison.exact):
        return None
    if departing := [check for check in failing if not check.verdict.float64_agrees]:
        return (
            f"the binary computes something other than its source: {departing[0].name} is not "
            "what was expected, even when its ops run in float64"
        )
    return (
        f"rounding takes {failing[0].name} past its limit: "
        "in float64, the binary's ops give what was expected"
    )
