"""`ttrt test`: check or record saved cases."""

import time
from collections import Counter
from collections.abc import Sequence

from ttrt.cases.layout import EXPECTED, INPUTS, XFAIL, beside
from ttrt.cases.results import FileResult, Status, exit_status, write_junit
from ttrt.cases.search import find_cases
from ttrt.cases.suite import run_cases
from ttrt.commands.console import Console
from ttrt.commands.options import SuiteOptions, warn_of_idle
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.compare.wording import counted

_MESSAGES_SHOWN = 5


def run_suite(options: SuiteOptions, console: Console) -> int:
    """Returns the exit status."""
    start = time.perf_counter()
    cases = find_cases(options.paths, console.note, recording=options.update)
    parts = [beside(case, ending) for case in cases for ending in (INPUTS, EXPECTED, XFAIL)]
    require_no_overwrite(options.files_written(), [*cases, *parts, *options.files_read()])
    with console.progress(len(cases)) as advance:

        def show(result: FileResult) -> None:
            advance()
            _print_result(result, console)

        results = run_cases(
            cases,
            update=options.update,
            jobs=options.jobs,
            timeout=options.timeout,
            limits=options.limits,
            schema=options.schema,
            allow_native_code=options.allow_native_code,
            arithmetic=options.chosen_arithmetic,
            strict=options.strict,
            on_result=show,
        )
    if options.junit:
        write_junit(options.junit, results)
    _print_coverage(results, options, console)
    status, seconds = exit_status(results), time.perf_counter() - start
    tally = _tally(results, "recorded" if options.update else "passed")
    console.say(
        f"{counted(len(cases), 'case')} in {seconds:.1f} s: {tally}", "bad" if status else "good"
    )
    return status


def _print_result(result: FileResult, console: Console) -> None:
    messages = [message.removeprefix(f"{result.path}: ") for message in result.messages]
    if result.status is Status.XFAIL:
        console.say(f"XFAIL {result.path}", "quiet")
    elif not result.passed:
        console.say(f"FAIL {result.path}", "bad")
    elif messages or result.warnings:
        console.say(f"NOTE {result.path}")
    for message in messages[:_MESSAGES_SHOWN]:
        console.paragraph(message, "quiet" if result.status is Status.XFAIL else "plain")
    if others := messages[_MESSAGES_SHOWN:]:
        console.say(f"  and {len(others):,} more", "quiet")
    for warning in result.warnings:
        console.paragraph(f"warning: {warning}", "warning")


def _print_coverage(results: Sequence[FileResult], options: SuiteOptions, console: Console) -> None:
    modelled = [result for result in results if result.modelled_ops]
    if not modelled:
        return
    ops: Counter[str] = Counter()
    for result in modelled:
        ops.update(result.modelled_ops)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in ops.items())
    console.say(f"ops of {counted(len(modelled), 'case')} in the chip's arithmetic: {counts}")
    idle = (t for t in options.override if all(t in each.idle_overrides for each in modelled))
    warn_of_idle(idle, console)


def _tally(results: Sequence[FileResult], done: str) -> str:
    failed = sum(not result.passed for result in results)
    expected = sum(result.status is Status.XFAIL for result in results)
    text = f"{len(results) - failed - expected} {done}, {failed} failed"
    return f"{text}, {counted(expected, 'expected failure')}" if expected else text
