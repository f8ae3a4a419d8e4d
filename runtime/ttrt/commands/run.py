"""`ttrt run`: run binaries, and check whatever the options ask for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import xxhash

import ttrt
from ttrt.cases.outcome import Outcome, Status
from ttrt.commands import run_artifacts
from ttrt.commands.console import Console, counted
from ttrt.commands.options import RunOptions
from ttrt.commands.program_run import ProgramRun
from ttrt.commands.run_summary import summarise
from ttrt.commands.session import CommandResult, Session, SkipError
from ttrt.compare.outputs import save_outputs
from ttrt.device.transport import ProcessGroupTransport, Transport
from ttrt.errors import Error, located
from ttrt.executor.mesh import open_mesh
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary, Program


def run(options: RunOptions, console: Console, *, distributed: bool = False) -> CommandResult:
    ranks = ProcessGroupTransport() if distributed else Transport()
    with ranks.together():
        session = Session("run", options, console, writes=ranks.rank == 0)
        files = session.files(".ttnn", ".ttm")
        ranks.require_alike({"the number of binaries": len(files), **options.settings()})
    Runner(session, options, ranks).run_files(files)
    with ranks.together():  # No rank exits before the first has written its files.
        if session.writes:
            session.side_file(None, "query_results.json", [session.entry(Outcome("", Status.PASS))])
        return ranks.exchange_objects(session.finish())[0]


class Runner:
    """Takes each program of each file through its steps. `ttrt perf` extends two of them."""

    def __init__(self, session: Session, options: RunOptions, ranks: Transport) -> None:
        if options.benchmark:
            options = replace(options, loops=2, program_index=0, enable_golden=False)
        self.session, self._options, self._ranks = session, options, ranks

    def run_files(self, files: Sequence[Path]) -> None:
        session, paths = self.session, self._options.paths
        index = str(self._options.program_index)
        if not files:
            with session.attempt(" ".join(paths), program_index=index):
                raise Error(f"{', '.join(paths) or 'no binary'}: there are no .ttnn files here")
        for path in files:
            with session.attempt(path, program_index=index) as (outcome, entry):
                timings = self._run_file(path, outcome)
                if outcome.passed:
                    entry["program_results"] = timings

    def execute(self, job: ProgramRun) -> None:
        job.execute()

    def conclude(self, job: ProgramRun, outcome: Outcome) -> None:
        """Write the files, print the summary, and put any failure into `outcome`."""
        options, console, checks = self._options, self.session.console, job.checks
        if options.save_outputs:
            save_outputs(options.save_outputs, job.outputs)
        if job.recorder and options.save_intermediates:
            job.recorder.save(options.save_intermediates)
        if options.save_artifacts:
            run_artifacts.save_run(self.session.artifacts, job)
        summarise(job, console)
        if failures := checks.judge(job.outputs):
            outcome.status = Status.MISMATCH
            outcome.messages += failures
        if options.report:
            shown = min(checks.comparisons, key=lambda found: found.passed, default=None)
            ttrt.write_report(options.report, job.binary.name, shown, checks.outputs, job.memory)
        if options.check_memory_leak:
            _require_no_leak(job)
        if checks.outputs or checks.comparisons:
            if failures and options.compare and job.inputs.generated:
                console.say("  random weights can amplify rounding; try real --inputs", "quiet")
            console.verdict("FAIL" if failures else "PASS", not failures)
        else:
            console.say("  ran; nothing to compare with")

    def _run_file(self, path: Path, outcome: Outcome) -> Record:
        session, options, ranks = self.session, self._options, self._ranks
        with ranks.together():
            binary = session.load(path)
            ranks.require_alike({"their binary": xxhash.xxh3_128_digest(binary.data)})
            programs = _chosen_programs(binary, options)
            if options.save_artifacts and session.writes:
                run_artifacts.save_binary(session.artifacts, binary)
        timings = {}
        for program in programs:
            with ranks.together():
                job = self._prepare(binary, program)
            with job.mesh, ranks.together():
                self.execute(job)
            with ranks.together():
                if session.writes:
                    self.conclude(job, outcome)
            timings[f"program_index_{program.index}"] = _timings(job.nanoseconds)
        return timings

    def _prepare(self, binary: Binary, program: Program) -> ProgramRun:
        options = self._options
        with located(binary.name):
            mesh = open_mesh(
                program.mesh_shape,
                system=options.system,
                l1_small_size=options.l1_small_size,
                trace_region_size=options.trace_region_size,
                allow_native_code=options.allow_native_code,
                distributed=self._ranks.ranks > 1,
            )
        return ProgramRun(binary, program, mesh, options, self.session.console)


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


def _require_no_leak(job: ProgramRun) -> None:
    if job.memory and job.memory.leaks:
        first, count = job.memory.leaks[0], counted(len(job.memory.leaks), "tensor")
        raise Error(
            f"{job.binary.name}: memory leak: the program neither frees nor returns {count}; "
            f"the first is {first.type}, from {first.owner}"
        )


def _timings(nanoseconds: Sequence[int]) -> Record:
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
