"""`ttrt diff`: find where two builds of one program part."""

from ttrt.cases.outcome import Outcome, Status, exit_status
from ttrt.commands.console import Console
from ttrt.commands.options import DiffOptions
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.commands.session import load_with_notice
from ttrt.compare.diff import diff as compare_builds
from ttrt.executor.generate import generate_inputs
from ttrt.formats.tensors.reading import read_inputs
from ttrt.report.page import write_report


def diff(options: DiffOptions, console: Console) -> int:
    """Returns the exit status."""
    require_no_overwrite(options.files_written(), options.files_read())
    first = load_with_notice(options.first, options.schema, console)
    second = load_with_notice(options.second, options.second_schema or options.schema, console)
    index, trusted = options.program_index, options.allow_native_code
    if options.inputs:
        inputs = read_inputs(options.inputs, first, index)
    else:
        inputs = generate_inputs(first, index, seed=options.seed, allow_native_code=trusted)
    found = compare_builds(
        first, second, inputs, index, limits=options.limits, allow_native_code=trusted
    )
    heading, *findings = found.summary()
    console.say(f"{second.name}: {heading}")
    if parting := found.first_difference:
        console.say(f"  they first part at {parting}")
    for line in [*findings, "PASS" if found.passed else "FAIL"]:
        console.verdict(line, found.passed)
    if options.report:
        write_report(options.report, second.name, found)
    return exit_status([Outcome(second.name, Status.PASS if found.passed else Status.MISMATCH)])
