"""`ttrt diff`: find where two builds of one program part."""

from dataclasses import replace

from ttrt.cases.results import FileResult, exit_status, status_of
from ttrt.commands.console import Console
from ttrt.commands.options import DiffOptions, warn_of_idle
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.commands.reporting import Reporter
from ttrt.commands.session import load_with_notice
from ttrt.commands.summary import say_what_failed, say_what_passed
from ttrt.compare.coverage import coverage
from ttrt.pipeline import run as pipeline


def diff(options: DiffOptions, console: Console) -> int:
    """Returns the exit status."""
    require_no_overwrite(options.files_written(), options.files_read())
    reporter = Reporter(options.report, options.second, options.command_line)
    with console.relaying_logs(), reporter:
        first = load_with_notice(options.first, options.schema, console, options.stage)
        schema = options.second_schema or options.schema
        second = load_with_notice(options.second, schema, console, options.second_stage)
        job = replace(options.job(), first_build=first)
        outcome = pipeline.run(second, job, options.program_index)
        if outcome.execution and outcome.coverage and first.stage == "TTNN":
            theirs = coverage(first, options.program_index, mesh=outcome.execution.mesh)
            ours = outcome.coverage.idle_overrides
            warn_of_idle((text for text in ours if text in theirs.idle_overrides), console)
        console.phrases(f"{second.name}:", f"against {first.name}")
        say_what_failed(outcome, console)
        say_what_passed(outcome, console)
        reporter.write(outcome)
    return exit_status([FileResult(second.name, status_of(outcome))])
