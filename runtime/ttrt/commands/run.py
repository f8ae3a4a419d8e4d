"""`ttrt run`: run binaries, and check whatever the options ask for.

Each `ranks.together()` block fails on all ranks or on none.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from ttrt.cases.results import FileResult, Status, status_of
from ttrt.commands import run_artifacts
from ttrt.commands.card_warnings import warning_record
from ttrt.commands.console import Console
from ttrt.commands.options import RunOptions
from ttrt.commands.overwrites import UsageError
from ttrt.commands.reporting import Reporter
from ttrt.commands.run_summary import print_summary
from ttrt.commands.session import CommandResult, Session, SkipError
from ttrt.compare.intermediates import Recorder
from ttrt.compare.outputs import save_outputs
from ttrt.device.transport import ProcessGroupTransport, Transport
from ttrt.errors import Error
from ttrt.executor.hooks import Hook, OpEvent
from ttrt.formats.tensors.files import FOREIGN_SUFFIXES
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary, Program
from ttrt.pipeline import run as pipeline
from ttrt.pipeline.outcome import Execution, Outcome
from ttrt.pipeline.recorded import with_arithmetic


def run(options: RunOptions, console: Console, *, distributed: bool = False) -> CommandResult:
    ranks = ProcessGroupTransport() if distributed else Transport()
    with ranks.together():
        if distributed and options.source:
            raise UsageError("--source works in one process; start this without torchrun")
        session = Session("run", options, console, writes=ranks.rank == 0)
        files = binaries_to_run(session, options)
        ranks.require_alike({"the number of binaries": len(files), **options.settings()})
    for path in files:
        run_binary(path, session, options, ranks)
    with ranks.together():  # No rank exits before the first has written its files.
        if session.writes:
            session.side_file(
                None, "query_results.json", [session.entry(FileResult("", Status.PASS))]
            )
        return ranks.exchange_objects(session.finish())[0]


def binaries_to_run(session: Session, options: RunOptions) -> list[Path]:
    files = session.files(".ttnn", ".ttm")
    session.require_one(files, "save_outputs", "save_intermediates", "report", "source")
    if not files:
        with session.attempt(" ".join(options.paths), program_index=str(options.program_index)):
            raise Error(f"{', '.join(options.paths) or 'no binary'}: there are no .ttnn files here")
    return files


def run_binary(
    path: Path, session: Session, options: RunOptions, ranks: Transport, hooks: Sequence[Hook] = ()
) -> None:
    """Run the chosen programs of one file, and record its result. `hooks` see every loop."""
    if options.benchmark:
        options = replace(options, loops=2, program_index=0, enable_golden=False)
    page = options.report if session.writes else None
    with (
        session.attempt(path, program_index=str(options.program_index)) as (result, entry),
        Reporter(page, str(path), options.command_line) as reporter,
    ):
        with ranks.together():
            binary = session.load(path)
            ranks.require_alike({"their binary": xxhash.xxh3_128_digest(binary.data)})
            programs = _chosen_programs(binary, options)
            if options.save_artifacts and session.writes:
                run_artifacts.save_binary(session.artifacts, binary)
        timings = {}
        for program in programs:
            recorder = Recorder() if options.save_intermediates else None
            debugs = options.debugger and not options.disable_ttrt_callbacks
            outcome = pipeline.run(
                binary,
                options.job(),
                program.index,
                hooks=hooks,
                first_loop_hooks=[hook for hook in (recorder, debugs and _Debugger()) if hook],
                ranks=ranks,
            )
            ran = outcome.execution
            with ranks.together():
                if session.writes:
                    if ran:
                        _save_tensors(ran, recorder, session, options)
                    print_summary(outcome, options, session.console)
                    reporter.write(outcome)
                    result.add(status_of(outcome), outcome.failures)
            _add_findings(entry, outcome)
            times = ran.nanoseconds if ran else ()
            timings[f"program_index_{program.index}"] = _upstream_timings(times)
            del outcome, ran  # Their tensors must not be held through the next program's run.
        if result.passed:
            entry["program_results"] = timings


def _chosen_programs(binary: Binary, options: RunOptions) -> Sequence[Program]:
    index = str(options.program_index)
    if index != "all":
        try:
            return [binary.program(int(index) if index.isdecimal() else index)]
        except Error as error:
            raise SkipError(*error.args) from None
    public = [program for program in binary.programs if not program.private]
    if not public:
        raise Error(f"{binary.name} has only private programs; choose one with --program-index")
    # A tensor file, a source or a report is about one program.
    read = options.inputs, options.expected, options.expected_intermediates, options.source
    written = options.save_outputs, options.save_intermediates, options.report
    return public[:1] if any((*read, *written)) else public


def _save_tensors(
    ran: Execution, recorder: Recorder | None, session: Session, options: RunOptions
) -> None:
    if options.save_outputs:
        has_metadata = Path(options.save_outputs).suffix.lower() not in FOREIGN_SUFFIXES
        metadata = with_arithmetic({}, ran.mesh.arithmetic) if has_metadata else None
        save_outputs(options.save_outputs, ran.outputs, metadata)
    if recorder and options.save_intermediates:
        recorder.save(options.save_intermediates)
    if options.save_artifacts:
        run_artifacts.save_run(session.artifacts, ran, options)


class _Debugger(Hook):
    def after_op(self, event: OpEvent) -> None:
        print(f"after {event.op}; see `event`", file=sys.stderr)
        breakpoint()


def _add_findings(entry: Record, outcome: Outcome) -> None:
    """To a binary's entry in the result file, over all of its programs."""
    if outcome.card_warnings:
        entry.setdefault("card_warnings", []).extend(map(warning_record, outcome.card_warnings))
    if outcome.coverage:
        entry["arithmetic"] = outcome.coverage.arithmetic
        entry.setdefault("arithmetic_ops", Counter()).update(outcome.coverage.counts())


def _upstream_timings(nanoseconds: Sequence[int]) -> Record:
    return {
        f"loop_{loop}": {
            "total_submit_duration_ns": elapsed,
            "total_get_outputs_duration_ns": 0,  # They are on the host already.
            "total_submit_plus_get_outputs_duration_ns": elapsed,
            "total_ttnn_api_duration_ns": None,
            "total_device_kernel_duration_ns": None,
        }
        for loop, elapsed in enumerate(nanoseconds)
    }
