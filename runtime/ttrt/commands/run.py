"""`ttrt run`: run binaries, and check whatever the options ask for.

`run_binary` and `_run_program` list the steps.
Each `ranks.together()` block fails on all ranks or on none.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

from ttrt.analysis.card import CardWarning, check_card
from ttrt.cases.arithmetic import recorded_arithmetic, with_arithmetic
from ttrt.cases.outcome import Outcome, Status
from ttrt.commands import run_artifacts
from ttrt.commands.card_warnings import warning_record
from ttrt.commands.console import Console
from ttrt.commands.options import RunOptions
from ttrt.commands.reporting import reporting
from ttrt.commands.run_checks import judge_run, read_references
from ttrt.commands.run_inputs import Inputs, choose_inputs
from ttrt.commands.run_record import Execution, ProgramRun
from ttrt.commands.run_summary import print_summary
from ttrt.commands.session import CommandResult, Session, SkipError
from ttrt.commands.summary import status_of
from ttrt.compare.intermediates import Recorder
from ttrt.compare.outputs import save_outputs
from ttrt.compare.reference import compare_ops
from ttrt.device.transport import ProcessGroupTransport, Transport
from ttrt.errors import Error, located
from ttrt.executor.hooks import Hook, OpEvent
from ttrt.executor.memory_profile import MemoryProfile, profile_memory
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.formats.tensors.files import FOREIGN_SUFFIXES
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary, Program


def run(options: RunOptions, console: Console, *, distributed: bool = False) -> CommandResult:
    ranks = ProcessGroupTransport() if distributed else Transport()
    with ranks.together():
        session = Session("run", options, console, writes=ranks.rank == 0)
        files = binaries_to_run(session, options)
        ranks.require_alike({"the number of binaries": len(files), **options.settings()})
    for path in files:
        run_binary(path, session, options, ranks)
    with ranks.together():  # No rank exits before the first has written its files.
        if session.writes:
            session.side_file(None, "query_results.json", [session.entry(Outcome("", Status.PASS))])
        return ranks.exchange_objects(session.finish())[0]


def binaries_to_run(session: Session, options: RunOptions) -> list[Path]:
    files = session.files(".ttnn", ".ttm")
    session.require_one(files, "save_outputs", "save_intermediates", "report")
    if not files:
        with session.attempt(" ".join(options.paths), program_index=str(options.program_index)):
            raise Error(f"{', '.join(options.paths) or 'no binary'}: there are no .ttnn files here")
    return files


def run_binary(
    path: Path, session: Session, options: RunOptions, ranks: Transport, hooks: Sequence[Hook] = ()
) -> None:
    """Run the chosen programs of one file, and record its outcome. `hooks` see every loop."""
    if options.benchmark:
        options = replace(options, loops=2, program_index=0, enable_golden=False)
    page = options.report if session.writes else None
    with (
        session.attempt(path, program_index=str(options.program_index)) as (outcome, entry),
        reporting(page, str(path), options) as report,
    ):
        with ranks.together():
            binary = session.load(path)
            ranks.require_alike({"their binary": xxhash.xxh3_128_digest(binary.data)})
            programs = _chosen_programs(binary, options)
            if options.save_artifacts and session.writes:
                run_artifacts.save_binary(session.artifacts, binary)
        timings = {}
        for program in programs:
            ran = _run_program(binary, program, session, options, ranks, hooks)
            with ranks.together():
                if session.writes:
                    judgement = judge_run(ran, options)
                    print_summary(ran, judgement, options, session.console)
                    report(judgement, program, ran.memory)
                    outcome.add(status_of(judgement), judgement.failures)
            if ran.card_warnings:
                entry.setdefault("card_warnings", []).extend(map(warning_record, ran.card_warnings))
            timings[f"program_index_{program.index}"] = _upstream_timings(ran.execution.nanoseconds)
            del ran  # Its tensors must not be held through the next program's run.
        if outcome.passed:
            entry["program_results"] = timings


def _run_program(
    binary: Binary,
    program: Program,
    session: Session,
    options: RunOptions,
    ranks: Transport,
    hooks: Sequence[Hook],
) -> ProgramRun:
    with ranks.together():  # All that can fail before anything runs.
        mesh = _open_mesh(binary, program, options, ranks)
        ranks.require_alike({"their arithmetic": str(mesh.arithmetic)})
        memory = _profile_memory(mesh, binary, program, options)
        warnings = _check_card(binary, program, options)
        references = read_references(binary, program, options)
        inputs = choose_inputs(binary, program, options, references.goldens, session.console)
        recorder = Recorder() if options.save_intermediates else None
        checkers = [hook for hook in (recorder, *references.hooks, _debugger(options)) if hook]

    with mesh, ranks.together():
        execution = _execute(mesh, binary, program, inputs, options, hooks, checkers)
    ran = ProgramRun(binary, program, mesh, inputs, references, memory, warnings, execution)

    with ranks.together():
        if session.writes:
            _save_tensors(ran, recorder, session, options)
    return ran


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
    # A tensor file or a report is about one program.
    files = (options.inputs, options.expected, options.expected_intermediates, options.report)
    return public[:1] if any((*files, options.save_outputs, options.save_intermediates)) else public


def _open_mesh(binary: Binary, program: Program, options: RunOptions, ranks: Transport) -> Mesh:
    """A mesh with the program planned on it, so that what it cannot run is refused first."""
    arithmetic = options.chosen_arithmetic
    if not arithmetic:
        arithmetic = recorded_arithmetic(options.expected) if options.expected else "torch"
    with located(binary.name):
        mesh = open_mesh(
            program.mesh_shape,
            system=options.system,
            l1_small_size=options.l1_small_size,
            trace_region_size=options.trace_region_size,
            allow_native_code=options.allow_native_code,
            distributed=ranks.ranks > 1,
            arithmetic=arithmetic,
        )
    mesh.engine.plan(binary, program.index)
    return mesh


def _profile_memory(
    mesh: Mesh, binary: Binary, program: Program, options: RunOptions
) -> MemoryProfile | None:
    if not (options.memory or options.check_memory_leak):
        return None
    return profile_memory(mesh, binary, program.index, with_blocks=options.save_artifacts)


def _check_card(binary: Binary, program: Program, options: RunOptions) -> list[CardWarning]:
    return check_card(
        binary,
        program.index,
        system=options.system,
        l1_small_size=options.l1_small_size,
        trace_region_size=options.trace_region_size,
    )


def _execute(
    mesh: Mesh,
    binary: Binary,
    program: Program,
    inputs: Inputs,
    options: RunOptions,
    hooks: Sequence[Hook],
    checkers: Sequence[Hook],
) -> Execution:
    """`checkers` and `--compare` see only the first loop, which alone runs cached functions."""
    done = Execution()
    for loop, values in enumerate(inputs.for_loops(options.loops)):
        watching = [*hooks, *(checkers if loop == 0 else ())]
        done.outputs = []  # Free the last loop's first.
        start = time.perf_counter_ns()
        if options.compare and loop == 0:
            done.comparison = compare_ops(
                binary, values, program.index, limits=options.limits, hooks=watching, mesh=mesh
            )
            done.outputs = done.comparison.outputs
        else:
            done.outputs = mesh.submit(binary, values, program.index, hooks=watching)
        done.nanoseconds.append(time.perf_counter_ns() - start)
    return done


def _save_tensors(
    ran: ProgramRun, recorder: Recorder | None, session: Session, options: RunOptions
) -> None:
    if options.save_outputs:
        has_metadata = Path(options.save_outputs).suffix.lower() not in FOREIGN_SUFFIXES
        metadata = with_arithmetic({}, ran.mesh.arithmetic) if has_metadata else None
        save_outputs(options.save_outputs, ran.execution.outputs, metadata)
    if recorder and options.save_intermediates:
        recorder.save(options.save_intermediates)
    if options.save_artifacts:
        run_artifacts.save_run(session.artifacts, ran, options.save_golden_tensors)


class _Debugger(Hook):
    def after_op(self, event: OpEvent) -> None:
        print(f"after {event.op}; see `event`", file=sys.stderr)
        breakpoint()


def _debugger(options: RunOptions) -> Hook | None:
    return _Debugger() if options.debugger and not options.disable_ttrt_callbacks else None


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
