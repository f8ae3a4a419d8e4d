"""The one verdict on a run, which the exit status, the summary and the page all show."""

from dataclasses import dataclass, field

from ttrt.compare.findings import Comparison, diagnosis
from ttrt.compare.outputs import OutputCheck


@dataclass
class Judgement:
    outputs: list[OutputCheck] = field(default_factory=list)
    """Against expected outputs or goldens."""
    comparisons: list[Comparison] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Failures that are not numeric, such as a leak."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What helps to read the verdict, and does not change it."""
    agrees_with_source: bool = False
    """Whether one of the comparisons is with the binary's source, and passed."""

    @property
    def passed(self) -> bool | None:
        """None if there was nothing to judge."""
        if self.faults:
            return False
        results = [each.passed for each in self.outputs] + [c.passed for c in self.comparisons]
        return all(results) if results else None

    @property
    def failing_outputs(self) -> list[OutputCheck]:
        """The worst first."""
        failing = (check for check in self.outputs if not check.passed)
        return sorted(failing, key=lambda check: check.verdict.badness, reverse=True)

    @property
    def failing_comparisons(self) -> list[Comparison]:
        """Those that name a cause first."""
        failing = (found for found in self.comparisons if not found.passed)
        return sorted(failing, key=lambda found: found.cause is None)

    @property
    def diagnosis(self) -> str | None:
        """What wrong outputs mean, when no op is to blame for them."""
        if self.agrees_with_source and self.failing_outputs:
            return (
                "the binary agrees with its source, but not with the expected outputs; "
                "check that those are of this model and these inputs"
            )
        meanings = (diagnosis(self.outputs, found) for found in self.comparisons)
        return next(filter(None, meanings), None)

    @property
    def reasons(self) -> list[str]:
        """Why it fails, in whole sentences, with the most telling first."""
        blames = (found.reason for found in self.failing_comparisons)
        outputs = (f"{c.name}: {c.verdict.reason}" for c in self.failing_outputs[:1])
        return list(filter(None, [*self.faults, self.diagnosis, *blames, *outputs]))

    @property
    def failures(self) -> list[str]:
        """The reasons with their evidence, for result files."""
        lines: list[object] = [*self.faults, self.diagnosis]
        for found in self.failing_comparisons:
            lines += [found.reason, found.first_failure]
            lines += [check for check in found.checks if not check.passed]
        return [str(line) for line in (*lines, *self.failing_outputs) if line is not None]
