"""What `ttrt run` judges a program by."""

from collections.abc import Sequence

from ttrt.cases.card import mention, refusal
from ttrt.commands.describe import worst_elements
from ttrt.commands.options import RunOptions
from ttrt.commands.run_record import ProgramRun, References
from ttrt.compare.checker import FileChecker
from ttrt.compare.goldens import GoldenChecker
from ttrt.compare.outputs import check_outputs, read_expected
from ttrt.compare.wording import counted, place
from ttrt.errors import Error
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.ir.program import Binary, Op, Program
from ttrt.report.judgement import Judgement
from ttrt.tensor.tensor import Tensor


def read_references(binary: Binary, program: Program, options: RunOptions) -> References:
    goldens = GoldenChecker(binary, options.limits) if options.enable_golden else None
    path = options.expected_intermediates
    intermediates = FileChecker(path, options.limits) if path else None
    expected = read_expected(options.expected, program) if options.expected else None
    watching = (intermediates, None if options.disable_ttrt_callbacks else goldens)
    return References(expected, intermediates, goldens, [hook for hook in watching if hook])


def judge_run(ran: ProgramRun, options: RunOptions) -> Judgement:
    judgement, references, execution = Judgement(), ran.references, ran.execution
    if references.expected:
        values, stated = references.expected
        limits = options.limits.over(stated)
        judgement.outputs += check_outputs(
            ran.binary, ran.program, execution.outputs, values, limits, execution.comparison
        )
    if execution.with_source:
        judgement.comparisons.append(execution.with_source)
        judgement.agrees_with_source = execution.with_source.passed
    if execution.comparison:
        judgement.comparisons.append(execution.comparison)
        if not execution.comparison.passed and ran.inputs.generated:
            judgement.notes.append("random weights can amplify rounding; try real --inputs")
    if references.intermediates:
        judgement.comparisons.append(references.intermediates.comparison())
    if references.goldens:
        _judge_by_goldens(judgement, ran.binary, references.goldens, execution.outputs, options)
    if options.check_memory_leak and ran.memory and ran.memory.leaks:
        judgement.faults.append(_leak(ran.memory))
    if ran.card_warnings and options.strict:
        judgement.faults.append(refusal(ran.card_warnings))
    elif ran.card_warnings:
        judgement.warnings.append(mention(ran.card_warnings))
    elif options.strict:
        judgement.notes.append("it breaks none of the card's rules that ttrt knows")
    if ran.coverage:
        judgement.notes.append(" ".join(map(str.strip, ran.coverage.lines())))
        if options.compare and not execution.ranking:
            judgement.notes.append("ops are not ranked by their effect under torchrun")
    return judgement


def _judge_by_goldens(
    judgement: Judgement,
    binary: Binary,
    checker: GoldenChecker,
    outputs: Sequence[Tensor],
    options: RunOptions,
) -> None:
    checks = checker.check_outputs(outputs)
    if not checks and not checker.rows:
        raise Error(f"{binary.name} has no goldens for this run, so nothing was compared")
    judgement.comparisons += [checker.comparison()] if checker.rows else []
    judgement.outputs += checks
    for check in checks:
        if not check.passed:
            actual = outputs[check.index].contents.shards()[check.device]
            golden = checker.goldens[f"output_{check.index}"][check.device]
            worst = worst_elements(actual, golden, options.golden_diff_topk)
            judgement.notes += [f"output {check.index}, {line}" for line in worst]


def _leak(memory: MemoryProfile) -> str:
    first, count = memory.leaks[0], counted(len(memory.leaks), "tensor")
    owner = place(first.owner) if isinstance(first.owner, Op) else first.owner
    return (
        f"memory leak: the program neither frees nor returns {count}; "
        f"the first is {first.type}, from {owner}"
    )
