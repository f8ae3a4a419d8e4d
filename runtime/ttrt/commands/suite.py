"""`ttrt test`: check or record saved cases."""

import time

from ttrt.cases.outcome import Outcome, exit_status, write_junit
from ttrt.cases.suite import find_cases, run_cases
from ttrt.commands.console import Console, counted
from ttrt.commands.options import SuiteOptions


def run_suite(options: SuiteOptions, console: Console) -> int:
    """Returns the exit status."""
    start = time.perf_counter()
    cases = find_cases(options.paths)
    with console.progress(len(cases)) as advance:

        def show(outcome: Outcome) -> None:
            advance()
            if not outcome.passed:
                console.say(f"FAIL {outcome.path}", "bad")
            for message in outcome.messages:
                console.say(f"  {message.removeprefix(f'{outcome.path}: ')}")

        outcomes = run_cases(
            cases,
            update=options.update,
            jobs=options.jobs,
            timeout=options.timeout,
            limits=options.limits,
            schema=options.schema,
            allow_native_code=options.allow_native_code,
            on_outcome=show,
        )
    if options.junit:
        write_junit(options.junit, outcomes)
    failed = sum(not outcome.passed for outcome in outcomes)
    done = f"{len(cases) - failed} {'recorded' if options.update else 'passed'}, {failed} failed"
    took = f"{time.perf_counter() - start:.1f} s"
    console.say(f"{counted(len(cases), 'case')} in {took}: {done}", "bad" if failed else "good")
    return exit_status(outcomes)
