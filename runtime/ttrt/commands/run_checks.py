"""What `ttrt run` judges a program by."""

from collections.abc import Sequence

from ttrt.commands.console import Console
from ttrt.commands.describe import worst_elements
from ttrt.commands.options import RunOptions
from ttrt.compare.findings import Comparison
from ttrt.compare.goldens import GoldenChecker
from ttrt.compare.intermediates import FileChecker
from ttrt.compare.outputs import OutputCheck, block_precision, check_values, read_expected
from ttrt.errors import Error
from ttrt.executor.hooks import Hook
from ttrt.ir.program import Binary, Program
from ttrt.tensor.tensor import Tensor


class RunChecks:
    """The references that the options name. They are read here, before anything runs."""

    def __init__(
        self, binary: Binary, program: Program, options: RunOptions, console: Console
    ) -> None:
        self._binary, self._options, self._console = binary, options, console
        self.outputs: list[OutputCheck] = []
        self.comparisons: list[Comparison] = []
        self.goldens: GoldenChecker | None = None
        if options.enable_golden:
            self.goldens = GoldenChecker(binary, options.limits)
        path = options.expected_intermediates
        self._intermediates = FileChecker(path, options.limits) if path else None
        self._expected = read_expected(options.expected, program) if options.expected else None

    @property
    def hooks(self) -> list[Hook]:
        goldens = None if self._options.disable_ttrt_callbacks else self.goldens
        return [hook for hook in (self._intermediates, goldens) if hook]

    def judge(self, outputs: Sequence[Tensor]) -> list[str]:
        """Print every verdict, and return those that failed."""
        if self._expected:
            values, stated = self._expected
            limits = self._options.limits.over(stated)
            for check in check_values(outputs, values, limits, block_precision(self._binary)):
                self._add(check)
        if self._intermediates:
            self.comparisons.append(self._intermediates.comparison())
        if self.goldens:
            self._judge_by_goldens(self.goldens, outputs)
        failures = [str(check) for check in self.outputs if not check.passed]
        for comparison in self.comparisons:
            heading, *findings = comparison.summary()
            self._console.say(f"  {heading}")
            for line in findings:
                self._console.verdict(line, comparison.passed)
            failures += [] if comparison.passed else findings
        return failures

    def _judge_by_goldens(self, checker: GoldenChecker, outputs: Sequence[Tensor]) -> None:
        checks = checker.check_outputs(outputs)
        if not checks and not checker.rows:
            raise Error(f"{self._binary.name} has no goldens for this run, so nothing was compared")
        self.comparisons += [checker.comparison()] if checker.rows else []
        for check in checks:
            self._add(check)
            if not check.passed:
                actual = outputs[check.index].contents.shards()[check.device]
                golden = checker.goldens[f"output_{check.index}"][check.device]
                for line in worst_elements(actual, golden, self._options.golden_diff_topk):
                    self._console.say(f"    {line}", "quiet")

    def _add(self, check: OutputCheck) -> None:
        self.outputs.append(check)
        self._console.verdict(str(check), check.passed)
