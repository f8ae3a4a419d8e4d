"""What a comparison with the source found."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ttrt.compare.findings import Comparison, Finding, Row
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck, check_output, excuse_empty
from ttrt.compare.rounding import Rounding
from ttrt.compare.source.account import Account
from ttrt.compare.source.blame import harmful_departures
from ttrt.compare.source.pairing import Pairing
from ttrt.compare.wording import counted, wrapped
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.tensor.shards import Shard, Shards, joined

_CHECKS_SHOWN = 3


class SourceComparison(Comparison):
    """No op is blamed unless an output suffers, so ops are lined up only then, or on request."""

    def __init__(self, pairing: Pairing, limits: Limits | None, *, op_by_op: bool = False) -> None:
        self.reference, self.exact = "its source", []
        self._pairing, self._limits = pairing, limits or Limits()
        if op_by_op:
            pairing.record()
        self.outputs = pairing.outputs
        shards = [output.contents.shards() for output in self.outputs]
        self.checks = self._checked(shards, map(joined, pairing.expected_shards), pairing.roundings)
        self.framework, self.framework_checks = "", list[OutputCheck]()
        """The source's outputs against those of the framework that it was translated from."""

    def check_framework(self, framework: str, outputs: Sequence[Shard]) -> None:
        pairing, roundings = self._pairing, self._pairing.roundings
        if pairing.source.is_float32:  # What the binary rounds to is no concern of these two.
            roundings = [Rounding(depth=each.depth) for each in roundings]
        self.framework = framework
        self.framework_checks = self._checked(([x] for x in pairing.expected), outputs, roundings)

    def _checked(
        self,
        actual: Iterable[Sequence[Shard]],
        expected: Iterable[Shards],
        roundings: list[Rounding],
    ) -> list[OutputCheck]:
        if not roundings:
            raise Error("the program has no outputs, so nothing was compared")
        columns = enumerate(zip(actual, expected, roundings, strict=True))
        return excuse_empty([check_output(at, x, y, self._limits, r) for at, (x, y, r) in columns])

    @cached_property
    def rows(self) -> list[Row]:  # type: ignore[override]
        """The results that line up with a value of the source."""
        told = {account.match: account for account in self._harmful}
        matches = self._pairing.alignment.matches
        lined_up = (matches[each] for each in self._pairing.recording.results if each in matches)
        return [(told.get(match) or Account(match, self._pairing)).row for match in lined_up]

    @property
    def passed(self) -> bool:
        checks = [*self.checks, *self.framework_checks]
        return all(check.passed for check in checks) and not self._harmful

    @property
    def reason(self) -> str | None:
        if self._harmful:
            return self._harmful[0].sentence
        if check := next((each for each in self.checks if not each.passed), None):
            if not check.verdict.metrics.differing:
                return f"{check.name}: {check.verdict.reason}"
            return (
                f"no cause was found: {check.name} differs from the source's, but no op was seen "
                "to depart from it on operands that agree"
            )
        return None if self.passed else self._framework_reason

    @property
    def cause(self) -> Finding | None:
        return self.first_failure if self._harmful and self._harmful[0].is_certain else None

    @property
    def suspects(self) -> list[Op]:
        return self._harmful[0].suspects if self._harmful else []

    @property
    def first_failure(self) -> Finding | None:
        return self._harmful[0].finding if self._harmful else None

    def summary(self) -> list[str]:
        return [self._heading(), *self._findings()]

    def __str__(self) -> str:
        return "\n".join([*self._findings(), self._heading()])

    __repr__ = __str__

    def _heading(self) -> str:
        count = counted(len(self.checks), "output")
        if self._pairing.is_recorded:
            matches, results = self._pairing.alignment.matches, self._pairing.recording.results
            total = counted(sum(bool(each.inputs) for each in results), "op result")
            count += f" and {sum(each in matches for each in results):,} of {total}"
        return f"compared {count} with {self.reference}"

    def _findings(self) -> list[str]:
        also = f", and the source with {self.framework}" if self.framework else ""
        lines = wrapped(self.reason or f"the binary agrees with its source{also}")
        if self._harmful:
            # After one error, values can line up by chance, so others need their location too.
            first, others = self._harmful[0], [x for x in self._harmful[1:] if x.is_located]
            lines += [line for part in first.evidence() for line in wrapped(part, 2)]
            lines += [line for each in others for line in wrapped(f"also {each.sentence}")]
        if not all(check.passed for check in self.framework_checks):
            if self.reason != self._framework_reason:
                lines += wrapped(f"also {self._framework_reason}")
            lines += [f"  {line}" for line in _worst(self.framework_checks)]
            lines.append("the binary against that StableHLO:")
        return lines + _worst(self.checks)

    @property
    def _framework_reason(self) -> str:
        return (
            f"{self.framework} disagrees with its own StableHLO, through no fault of the compiler"
        )

    @cached_property
    def _harmful(self) -> list[Account]:
        return harmful_departures(self._pairing, self.checks, self._limits)


def _worst(checks: Sequence[OutputCheck]) -> list[str]:
    """A model with a cache has dozens of outputs, so only the worst few are shown."""
    ranked = sorted(checks, key=lambda check: check.verdict.badness, reverse=True)
    shown = [check for check in ranked[:_CHECKS_SHOWN] if not check.passed] or ranked[:1]
    lines = [line for check in shown for line in check.lines()]
    if others := ranked[len(shown) :]:
        failing = sum(not check.passed for check in others)
        lines.append(f"of {counted(len(others), 'more output')}, {failing or 'none'} failed")
    return lines
