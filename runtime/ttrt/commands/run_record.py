"""What the steps of `ttrt run` hand to each other. These hold data and do nothing."""

from dataclasses import dataclass, field

from ttrt.card.check import CardWarning
from ttrt.commands.run_inputs import Inputs
from ttrt.compare.checker import FileChecker
from ttrt.compare.coverage import Coverage
from ttrt.compare.effects import Ranking
from ttrt.compare.findings import Comparison
from ttrt.compare.goldens import GoldenChecker
from ttrt.compare.limits import Limits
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
    with_source: Comparison | None = None
    """With `--source`."""
    ranking: Ranking | None = None
    """With `--compare`, in the chip's arithmetic."""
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
    card_warnings: list[CardWarning]
    coverage: Coverage | None
    """In the chip's arithmetic."""
    execution: Execution
