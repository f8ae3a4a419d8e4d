"""A judgement on the terminal: what failed comes first, and each part leads with its reason."""

from collections.abc import Sequence

from ttrt.cases.results import Status
from ttrt.commands.console import Console, Tone
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.wording import counted
from ttrt.report.judgement import Judgement

_CHECKS_SHOWN = 4
_EXPECTED_HEADING = "  against the expected outputs:"  # A comparison has lines on the outputs too.


def status_of(judgement: Judgement) -> Status:
    if judgement.faults:
        return Status.ERROR
    return Status.MISMATCH if judgement.passed is False else Status.PASS


def say_what_failed(judgement: Judgement, console: Console) -> None:
    for fault in judgement.faults:
        console.fault(fault)
    if judgement.diagnosis:
        console.paragraph(judgement.diagnosis, "bad")
    for found in judgement.failing_comparisons:
        heading, *findings = found.summary()
        _say_lines(findings, "bad", console)
        console.paragraph(heading, "quiet")
    if judgement.failing_outputs and judgement.failing_comparisons:
        console.say(_EXPECTED_HEADING)
    _say_checks(judgement.failing_outputs, "bad", "failed", console)


def say_what_passed(judgement: Judgement, console: Console) -> None:
    """It ends with the verdict."""
    passing = [check for check in judgement.outputs if check.passed]
    if len(passing) > _CHECKS_SHOWN:
        passing.sort(key=lambda check: check.verdict.badness, reverse=True)
    tone: Tone = "good" if judgement.passed else "plain"
    if passing and judgement.comparisons:
        console.say(_EXPECTED_HEADING)
    _say_checks(passing, tone, "passed", console)
    for found in judgement.comparisons:
        if found.passed:
            heading, *findings = found.summary()
            console.paragraph(heading)
            _say_lines(findings, tone, console)
    for warning in judgement.warnings:
        console.paragraph(f"warning: {warning}", "warning")
    for note in judgement.notes:
        console.paragraph(note, "quiet")
    if judgement.passed is None:
        console.say("  ran; nothing to compare with")
    else:
        console.say(*(("  PASS", "good") if judgement.passed else ("  FAIL", "bad")))


def _say_checks(checks: Sequence[OutputCheck], tone: Tone, result: str, console: Console) -> None:
    for check in checks[:_CHECKS_SHOWN]:
        _say_lines(check.lines(), tone, console)
    if others := checks[_CHECKS_SHOWN:]:
        indices = ", ".join(str(index) for index in sorted(check.index for check in others))
        text = f"{counted(len(others), 'more output')} {result}"
        console.paragraph(text if others[0].passed else f"{text}: {indices}", tone)


def _say_lines(lines: Sequence[str], tone: Tone, console: Console) -> None:
    """Indented lines are evidence, which is left plain so that the reasons stand out."""
    for line in lines:
        console.say(f"  {line}", "plain" if line.startswith(" ") else tone)
