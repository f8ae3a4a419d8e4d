import sys
import time
from typing import Any

import click

from ttrt.cases.outcome import Outcome, exit_status, write_junit
from ttrt.cases.suite import find_cases, run_cases
from ttrt.commands.console import counted
from ttrt.compare.limits import Limits
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("test", cls=flags.Command)
@flags.paths
@flags.switch("--update", "Record the cases. Existing inputs and tolerances are kept.")
@click.option("-j", "--jobs", type=click.IntRange(1), default=1, metavar="N", help="Workers.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="S",
    help="Seconds that one case may take.",
)
@click.option("--junit", type=flags.PATH, help="Write the results as JUnit XML.")
@flags.limits
@flags.schema
@flags.native_code
def command(
    paths: tuple[str, ...],
    junit: str | None,
    pcc: float | None,
    atol: float | None,
    rtol: float | None,
    tolerance: float | None,
    **options: Any,
) -> None:
    """Check or record saved cases. Each is a NAME.ttnn with .inputs and .expected files."""
    if options["update"] and (pcc, atol, rtol) != (None, None, None):
        raise click.UsageError("--update stores only --tolerance, not --pcc, --atol or --rtol")
    limits = Limits(pcc, atol, rtol, tolerance)
    console, start = open_console(), time.perf_counter()
    cases = find_cases(paths)
    with console.progress(len(cases)) as advance:

        def show(outcome: Outcome) -> None:
            advance()
            if not outcome.passed:
                console.say(f"FAIL {outcome.path}", "bad")
            for message in outcome.messages:
                console.say(f"  {message.removeprefix(f'{outcome.path}: ')}")

        outcomes = run_cases(cases, limits=limits, on_outcome=show, **options)
    if junit:
        write_junit(junit, outcomes)
    failed = sum(not outcome.passed for outcome in outcomes)
    done = f"{len(cases) - failed} {'recorded' if options['update'] else 'passed'}, {failed} failed"
    took = f"{time.perf_counter() - start:.1f} s"
    console.say(f"{counted(len(cases), 'case')} in {took}: {done}", "bad" if failed else "good")
    sys.exit(exit_status(outcomes))
