"""An outcome on the terminal: what failed comes first, and each part leads with its reason."""

from collections.abc import Sequence

from ttrt.commands.console import Console, Tone
from ttrt.compare.outputs import check_lines
from ttrt.pipeline.outcome import Outcome

_EXPECTED_HEADING = "  against the expected outputs:"  # A comparison has lines on the outputs too.


def say_what_failed(outcome: Outcome, console: Console) -> None:
    for fault in outcome.faults:
        console.fault(fault)
    if outcome.diagnosis:
        console.paragraph(outcome.diagnosis, "bad")
    for found in outcome.failing_comparisons:
        _say_lines(found.lines(verbose=console.verbose), "bad", console)
        console.paragraph(found.heading, "quiet")
    if outcome.failing_outputs:
        if outcome.failing_comparisons:
            console.say(_EXPECTED_HEADING)
        _say_lines(check_lines(outcome.checks, verbose=console.verbose), "bad", console)


def say_what_passed(outcome: Outcome, console: Console) -> None:
    """It ends with the verdict."""
    tone: Tone = "good" if outcome.passed else "plain"
    if outcome.checks and not outcome.failing_outputs:
        if outcome.comparisons:
            console.say(_EXPECTED_HEADING)
        _say_lines(check_lines(outcome.checks, verbose=console.verbose), tone, console)
    for found in outcome.comparisons:
        if found.passed:
            console.paragraph(found.heading)
            _say_lines(found.lines(verbose=console.verbose), tone, console)
    for warning in outcome.warnings:
        console.paragraph(f"warning: {warning}", "warning")
    if outcome.parting:
        console.paragraph(outcome.conclusions[0])
    if command := outcome.extract_command:
        console.say("  to cut the op out as a case:", "quiet")
        console.say(f"    {command}")
    for note in outcome.notes:
        console.paragraph(note, "quiet")
    if outcome.passed is None:
        console.say("  ran; nothing to compare with")
    else:
        console.say(*(("  PASS", "good") if outcome.passed else ("  FAIL", "bad")))


def _say_lines(lines: Sequence[str], tone: Tone, console: Console) -> None:
    """Indented lines are evidence, which is left plain so that the reasons stand out."""
    for line in lines:
        console.say(f"  {line}", "plain" if line.startswith(" ") else tone)
