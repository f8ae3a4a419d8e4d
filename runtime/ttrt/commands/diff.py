"""`ttrt diff`: find where two builds of one program part."""

from ttrt.cases.results import FileResult, exit_status
from ttrt.commands.console import Console
from ttrt.commands.options import DiffOptions, warn_of_idle
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.commands.reporting import Reporter
from ttrt.commands.session import load_with_notice
from ttrt.commands.summary import say_what_failed, say_what_passed, status_of
from ttrt.compare.coverage import coverage
from ttrt.compare.diff import diff as compare_builds
from ttrt.compare.findings import Comparison
from ttrt.compare.wording import place
from ttrt.executor.generate import generate_inputs
from ttrt.executor.mesh import open_mesh
from ttrt.formats.tensors.reading import read_inputs
from ttrt.ir.program import Binary
from ttrt.report.judgement import Judgement


def diff(options: DiffOptions, console: Console) -> int:
    """Returns the exit status."""
    require_no_overwrite(options.files_written(), options.files_read())
    reporter = Reporter(options.report, options.second, options.command_line)
    with console.relaying_logs(), reporter:
        first = load_with_notice(options.first, options.schema, console)
        second = load_with_notice(options.second, options.second_schema or options.schema, console)
        found = _compare(first, second, options)
        judgement = Judgement(comparisons=[found])
        parting = found.first_difference
        # An earlier difference that does no harm would only distract from a cause.
        if parting and (not found.cause or found.cause.op is parting.op):
            judgement.notes.append(f"they first part at {place(parting.op)}")
        judgement.notes += _coverage_notes(first, second, options, console)
        console.phrases(f"{second.name}:", f"against {first.name}")
        say_what_failed(judgement, console)
        say_what_passed(judgement, console)
        reporter.write(judgement, (second, second.program(options.program_index)))
    return exit_status([FileResult(second.name, status_of(judgement))])


def _coverage_notes(
    first: Binary, second: Binary, options: DiffOptions, console: Console
) -> list[str]:
    mesh = open_mesh(arithmetic=options.chosen_arithmetic or "torch")
    if not mesh.arithmetic.models_chip:
        return []
    theirs, ours = (coverage(each, options.program_index, mesh=mesh) for each in (first, second))
    warn_of_idle((text for text in ours.idle_overrides if text in theirs.idle_overrides), console)
    return [" ".join(map(str.strip, ours.lines()))]


def _compare(first: Binary, second: Binary, options: DiffOptions) -> Comparison:
    index, trusted = options.program_index, options.allow_native_code
    if options.inputs:
        inputs = read_inputs(options.inputs, first, index)
    else:
        inputs = generate_inputs(first, index, seed=options.seed, allow_native_code=trusted)
    return compare_builds(
        first,
        second,
        inputs,
        index,
        limits=options.limits,
        allow_native_code=trusted,
        arithmetic=options.chosen_arithmetic or "torch",
    )
