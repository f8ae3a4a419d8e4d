"""What came of a job. The exit status, the terminal, JUnit and the page only show it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from ttrt.card.check import Account, CardWarning, summary
from ttrt.compare.coverage import Coverage
from ttrt.compare.effects import Ranking
from ttrt.compare.findings import Comparison
from ttrt.compare.goldens import GoldenChecker
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.rows import Finding
from ttrt.compare.wording import counted, place
from ttrt.device.memory import Allocation
from ttrt.executor.mesh import Mesh
from ttrt.ir.program import Binary, Op, Program
from ttrt.pipeline.inputs import Feed
from ttrt.pipeline.job import Job
from ttrt.tensor.tensor import Tensor


@dataclass
class Execution:
    """One program that has run."""

    binary: Binary
    program: Program
    mesh: Mesh
    feed: Feed
    goldens: GoldenChecker | None
    outputs: list[Tensor] = field(default_factory=list)
    """Of the last loop."""
    nanoseconds: list[int] = field(default_factory=list)
    """Of each loop."""


@dataclass(kw_only=True)
class Outcome:
    job: Job = field(default_factory=Job)
    error: str | None = None
    """What kept the job from its end."""
    execution: Execution | None = None
    checks: list[OutputCheck] = field(default_factory=list)
    """Against expected outputs or goldens."""
    comparisons: list[Comparison] = field(default_factory=list)
    """That with the source comes first."""
    card: Account | None = None
    coverage: Coverage | None = None
    """In the chip's arithmetic."""
    ranking: Ranking | None = None
    """With `--compare`, in the chip's arithmetic."""

    @property
    def outputs(self) -> list[Tensor]:
        return self.execution.outputs if self.execution else []

    @property
    def card_warnings(self) -> list[CardWarning]:
        return self.card.warnings if self.card else []

    @property
    def faults(self) -> list[str]:
        """Failures that are not numeric."""
        faults = [self.error] if self.error else []
        if self.job.check_memory_leak and self.card and self.card.leaks:
            faults.append(_leak(self.card.leaks))
        if self.job.strict and self.card_warnings:
            faults.append(summary(self.card_warnings, with_rule=True))
        return faults

    @property
    def warnings(self) -> list[str]:
        warnings = [warning for found in self.comparisons for warning in found.warnings]
        if not (warnings or self.comparisons):
            warnings += [check.warning for check in self.checks if check.warning][:1]
        if self.card_warnings and not self.job.strict:
            warnings.append(f"{summary(self.card_warnings)}; see `ttrt check`")
        return warnings

    @property
    def notes(self) -> list[str]:
        """What helps to read the verdict, and does not change it."""
        job, notes = self.job, []
        if self.failing_outputs and not (self.comparisons or self.diagnosis):
            notes.append(
                "to find the op, add --source with the StableHLO or TTIR that was compiled"
            )
        if (job.strict or job.check_memory_leak) and self.card and not self.card.usages:
            notes.append(self.card.headline)
        elif job.strict and not self.card_warnings:
            notes.append("it breaks none of the card's rules that ttrt knows")
        if self.coverage:
            notes.append(" ".join(map(str.strip, self.coverage.lines())))
            if job.compare and not self.ranking:
                notes.append("ops are not ranked by their effect under torchrun")
        return notes

    @property
    def parting(self) -> Finding | None:
        """Where two builds first differ, unless that would only distract from a later cause."""
        if not (self.job.first_build and self.comparisons):
            return None
        parting, cause = self.comparisons[0].first_difference, self.comparisons[0].cause
        return parting if parting and (not cause or cause.op is parting.op) else None

    @property
    def shown(self) -> Comparison | None:
        """The comparison that tells the most."""
        return next(iter([*self.failing_comparisons, *self.comparisons]), None)

    @property
    def focus(self) -> Finding | None:
        """The op of that comparison to look at first. Drift that does no harm gives none."""
        found = self.shown
        return None if found is None else found.cause or self.parting or found.first_failure

    @property
    def conclusions(self) -> list[str]:
        """The answer in whole sentences, with the most telling first."""
        parting = [f"the builds first part at {place(self.parting.op)}"] if self.parting else []
        return parting + (self.reasons or [self._why_it_passes()])

    def _why_it_passes(self) -> str:
        if self.passed is None:
            return "it ran, with nothing to compare with"
        if not (self.checks or any(found.checks for found in self.comparisons)):
            return "no op is past its limit"
        return "the outputs are within their limits"

    @property
    def extract_command(self) -> str | None:
        """What cuts the op that is blamed out of the program."""
        cause = next((each.cause for each in self.failing_comparisons), None)
        if not (cause and (ran := self.execution)) or ran.binary.stage not in ("TTNN", "TTIR"):
            return None
        job, op = self.job, cause.op
        flags: list[tuple[str, object]] = [("--inputs", path) for path in job.inputs]
        flags += [("--seed", job.seed), ("--program-index", ran.program.index)]
        flags += [
            ("--source", job.source),
            ("--function", op.program != ran.program.name and op.program),
        ]
        words = [str(word) for flag in flags if flag[1] for word in flag]
        return shlex.join(
            ["ttrt", "extract", ran.binary.name, *words, "--ops", str(op.index), "-o", "cut"]
        )

    @property
    def passed(self) -> bool | None:
        """None if there was nothing to judge."""
        if self.faults:
            return False
        results = [each.passed for each in self.checks] + [c.passed for c in self.comparisons]
        return all(results) if results else None

    @property
    def failing_outputs(self) -> list[OutputCheck]:
        """The worst first."""
        failing = (check for check in self.checks if not check.passed)
        return sorted(failing, key=lambda check: check.verdict.badness, reverse=True)

    @property
    def failing_comparisons(self) -> list[Comparison]:
        """Those that name a cause first."""
        failing = (found for found in self.comparisons if not found.passed)
        return sorted(failing, key=lambda found: found.cause is None)

    @property
    def diagnosis(self) -> str | None:
        """What wrong outputs mean, when no op is to blame for them."""
        job, ran = self.job, self.execution
        if not any(check.differs for check in self.failing_outputs):
            return None
        if ran and ran.feed.generated and ran.feed.values:
            return (
                "the inputs were generated, so the outputs are not the expected ones; "
                "give --inputs with those that the expected outputs came from"
            )
        if job.source and self.comparisons[0].passed:
            return (
                "the binary agrees with its source, but not with the expected outputs; "
                "check that those are of this model and these inputs"
            )
        is_measured = all(check.verdict.basis for check in self.failing_outputs)
        if job.compare and self.comparisons[-1].passed and is_measured:
            return (
                "the binary computes something other than its source: "
                f"{self.failing_outputs[0].name} is not as expected, although each op is right"
            )
        return None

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


def _leak(leaks: Sequence[Allocation]) -> str:
    first, count = leaks[0], counted(len(leaks), "tensor")
    owner = place(first.owner) if isinstance(first.owner, Op) else first.owner
    return (
        f"memory leak: the program neither frees nor returns {count}; "
        f"the first is {first.type}, from {owner}"
    )
