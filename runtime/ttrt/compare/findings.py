"""What an op-by-op comparison found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ttrt.compare.blame import Blame, behind, blame
from ttrt.compare.graph import Key
from ttrt.compare.outputs import OutputCheck, check_lines
from ttrt.compare.rows import Finding, Row
from ttrt.compare.wording import counted, place, wrapped
from ttrt.ir.program import Op
from ttrt.tensor.tensor import Tensor

_MORE_CAUSES = 3


@dataclass(repr=False)
class Comparison:
    """The outcome of `Model.compare`, `compare_ops`, `diff` or a checker. True if it passed."""

    reference: str
    rows: list[Row]
    """In the order of execution."""
    checks: list[OutputCheck] = field(default_factory=list)
    """The outputs against the reference's, where it has them."""
    outputs: list[Tensor] = field(default_factory=list)
    ends: Mapping[Key, Sequence[Row]] = field(default_factory=dict)
    """The last rows before each output."""
    own_errors_fail: bool = False
    """Whether an op that is wrong by itself fails it, even if the outputs are within limits."""
    approximate: bool = False
    """Whether the run had a chip's arithmetic, in which an op may add much more than rounding."""
    known_outputs: Sequence[OutputCheck] = ()
    """Checks that are reported elsewhere, but tell which outputs suffer."""
    stage: str = ""
    """Where in the compiler it goes wrong, in words, if that was looked for."""
    framework: str = ""
    framework_checks: Sequence[OutputCheck] = ()
    """The reference's outputs against those of the framework that it was translated from."""

    @property
    def passed(self) -> bool:
        return self._agrees and all(check.passed for check in self.framework_checks)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def reason(self) -> str | None:
        """Why it fails, in one sentence."""
        return self._blame.reason or (None if self.passed else self._framework_reason)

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
        """Where the difference begins that reaches an output, or else the first small one."""
        ends = (row for rows in self.ends.values() for row in rows)
        small = (row for row in self.rows if row.differs and row.passed)
        row = next(iter(behind(self.rows, ends, lambda row: row.differs)), None) or next(
            small, None
        )
        return row.finding("accumulated") if row else None

    @property
    def warnings(self) -> list[str]:
        """What a pass should not hide."""
        warnings = []
        narrowing = dict.fromkeys(row.narrowing for row in self.rows if row.narrowing)
        # Block floats come only where someone asked for them.
        if casts := [op for op in narrowing if not op.results[0].dtype.is_block_float]:
            more = f", and so do {counted(len(casts) - 1, 'more op')}" if casts[1:] else ""
            dtype = casts[0].results[0].dtype
            warnings.append(
                f"the compiler narrowed a value: {place(casts[0])} makes it {dtype}{more}"
            )
        if check := next((each for each in self.checks if each.warning), None):
            lossy = behind(self.rows, self.ends.get(check.key, ()), lambda row: not row.passed)
            where = f"; it first shows in {place(lossy[0].op)}" if lossy else ""
            warnings.append(f"{check.warning}{where}")
        return warnings

    @property
    def heading(self) -> str:
        devices = {device for row in self.rows for device in row.accumulated}
        compared = f"{counted(len(self.rows), 'op result')} on {counted(len(devices), 'device')}"
        return f"compared {compared if self.rows else 'only the outputs'} with {self.reference}"

    def lines(self, *, verbose: bool = False) -> list[str]:
        """The reason and the evidence, or why it passes."""
        lines, first = wrapped(self.reason or self._why_it_passes()), self.first_failure
        if first and first.row.account:
            lines += [line for part in first.row.account[1:] for line in wrapped(part, 2)]
            others = (x for x in self.rows if x.account and x.is_proven and not x.is_harmless)
            sentences = dict.fromkeys(row.account[0] for row in others if row is not first.row)
            lines += [x for each in list(sentences)[:_MORE_CAUSES] for x in wrapped(f"also {each}")]
        elif first:
            lines += first.lines("" if first.kind == "own error" else "it first shows in ")
        lines += wrapped(self.stage)
        if not all(check.passed for check in self.framework_checks):
            lines += wrapped(f"also {self._framework_reason}") if self._blame.reason else []
            lines += [f"  {line}" for line in check_lines(self.framework_checks, verbose=verbose)]
            lines.append("the binary against that StableHLO:")
        return lines + check_lines(self.checks, verbose=verbose, remedies=not self.suspects)

    def summary(self) -> list[str]:
        return [self.heading, *self.lines()]

    def __str__(self) -> str:
        warnings = (line for each in self.warnings for line in wrapped(f"warning: {each}"))
        return "\n".join([*self.lines(), *warnings, self.heading, "PASS" if self else "FAIL"])

    __repr__ = __str__

    @property
    def _agrees(self) -> bool:
        if self.own_errors_fail and any(row.departs and not row.is_harmless for row in self.rows):
            return False
        if self.checks or not self.rows:
            return bool(self.checks) and all(check.passed for check in self.checks)
        return self.own_errors_fail or all(row.passed for row in self.rows)

    @property
    def _framework_reason(self) -> str:
        return (
            f"{self.framework} disagrees with its own StableHLO, through no fault of the compiler"
        )

    def _why_it_passes(self) -> str:
        if not any([*(x.differs for x in self.rows), *(x.differs for x in self.checks)]):
            return "all of them are equal" if self.rows else "no op could be compared"
        also = f", and the source with {self.framework}" if self.framework else ""
        if departing := sum(row.departs for row in self.rows):
            results = counted(departing, "result")
            return f"the outputs agree{also}, although {results} on the way did not"
        return f"every op agrees with {self.reference}{also}"

    @cached_property
    def _blame(self) -> Blame:
        if self._agrees:
            return Blame("")
        checks = self.checks or self.known_outputs
        return blame(self.rows, self.ends, checks, approximate=self.approximate)
