"""What the steps of `ttrt run` hand to each other. These hold data and do nothing."""

from dataclasses import dataclass, field

from ttrt.cases.outcome import Status
from ttrt.commands.run_inputs import Inputs
from ttrt.compare.checker import FileChecker
from ttrt.compare.findings import Comparison
from ttrt.compare.goldens import GoldenChecker
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck
from ttrt.executor.hooks import Hook
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.executor.mesh import Mesh
from ttrt.ir.program import Binary, Program
from ttrt.tensor.shards import Shards
from ttrt.tensor.tensor import Tensor


@dataclass
class References:
    """What the options say to compare the run with."""

    expected: tuple[list[Shards], Limits] | None
    intermediates: FileChecker | None
    goldens: GoldenChecker | None
    hooks: list[Hook]
    """Those of the checkers that watch the run."""


@dataclass
class Execution:
    outputs: list[Tensor] = field(default_factory=list)
    """Of the last loop."""
    comparison: Comparison | None = None
    """With `--compare`."""
    nanoseconds: list[int] = field(default_factory=list)
    """Of each loop."""


@dataclass
class ProgramRun:
    """One program that has run."""

    binary: Binary
    program: Program
    mesh: Mesh
    inputs: Inputs
    references: References
    memory: MemoryProfile | None
    execution: Execution


@dataclass
class Judgement:
    outputs: list[OutputCheck] = field(default_factory=list)
    """Against `--expected` or the goldens."""
    comparisons: list[Comparison] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Failures that are not numeric, such as a leak."""

    @property
    def mismatches(self) -> list[str]:
        lines = [str(check) for check in self.outputs if not check.passed]
        for comparison in self.comparisons:
            lines += [] if comparison.passed else comparison.summary()[1:]
        return lines

    @property
    def failures(self) -> list[str]:
        return self.faults + self.mismatches

    @property
    def status(self) -> Status:
        return Status.ERROR if self.faults else Status.MISMATCH if self.mismatches else Status.PASS
