"""An outcome on the terminal: what failed comes first, and each part leads with its reason."""

from collections.abc import Sequence

from ttrt.commands.console import Console, Tone
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.wording import counted
from ttrt.pipeline.outcome import Outcome

_CHECKS_SHOWN = 4
_EXPECTED_HEADING = "  against the expected outputs:"  # A comparison has lines on the outputs too.


def say_what_failed(outcome: Outcome, console: Console) -> None:
    for fault in outcome.faults:
        console.fault(fault)
    if outcome.diagnosis:
        console.paragraph(outcome.diagnosis, "bad")
    for found in outcome.failing_comparisons:
        heading, *findings = found.summary()
        _say_lines(findings, "bad", console)
        console.paragraph(heading, "quiet")
    if outcome.failing_outputs and outcome.failing_comparisons:
        console.say(_EXPECTED_HEADING)
    _say_checks(outcome.failing_outputs, "bad", "failed", console)


def say_what_passed(outcome: Outcome, console: Console) -> None:
    """It ends with the verdict."""
    passing = [check for check in outcome.checks if check.passed]
    if len(passing) > _CHECKS_SHOWN:
        passing.sort(key=lambda check: check.verdict.badness, reverse=True)
    tone: Tone = "good" if outcome.passed else "plain"
    if passing and outcome.comparisons:
        console.say(_EXPECTED_HEADING)
    _say_checks(passing, tone, "passed", console)
    for found in outcome.comparisons:
        if found.passed:
            heading, *findings = found.summary()
            console.paragraph(heading)
            _say_lines(findings, tone, console)
    for warning in outcome.warnings:
        console.paragraph(f"warning: {warning}", "warning")
    for note in outcome.notes:
        console.paragraph(note, "quiet")
    if outcome.passed is None:
        console.say("  ran; nothing to compare with")
    else:
        console.say(*(("  PASS", "good") if outcome.passed else ("  FAIL", "bad")))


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
