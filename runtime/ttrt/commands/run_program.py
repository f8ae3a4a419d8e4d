"""The steps of `ttrt run` for one program, up to where it is judged."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ttrt.card.check import CardWarning, check_card
from ttrt.cases.arithmetic import recorded_arithmetic, with_arithmetic
from ttrt.commands import run_artifacts
from ttrt.commands.console import Console
from ttrt.commands.options import RunOptions, warn_of_idle
from ttrt.commands.run_checks import read_references
from ttrt.commands.run_inputs import Inputs, choose_inputs
from ttrt.commands.run_record import Execution, ProgramRun
from ttrt.commands.session import Session
from ttrt.compare.coverage import Coverage, coverage
from ttrt.compare.effects import rank_ops
from ttrt.compare.findings import Comparison
from ttrt.compare.intermediates import Recorder
from ttrt.compare.outputs import save_outputs
from ttrt.compare.reference import compare_ops
from ttrt.compare.source import compare_with_source
from ttrt.device.transport import Transport
from ttrt.errors import Error, located
from ttrt.executor.hooks import Hook, OpEvent
from ttrt.executor.memory_profile import MemoryProfile, profile_memory
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.formats.tensors.files import FOREIGN_SUFFIXES
from ttrt.ir.program import Binary, Program


def run_program(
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
        modelled = _coverage(mesh, binary, program, session.console)
        references = read_references(binary, program, options)
        inputs = choose_inputs(binary, program, options, references.goldens, session.console)
        recorder = Recorder() if options.save_intermediates else None
        checkers = [hook for hook in (recorder, *references.hooks, _debugger(options)) if hook]

    with mesh, ranks.together():
        with_source = _compare_with_source(binary, program, inputs, options)
        execution = _execute(mesh, binary, program, inputs, options, hooks, checkers)
        execution.with_source = with_source
    ran = ProgramRun(
        binary, program, mesh, inputs, references, memory, warnings, modelled, execution
    )

    with ranks.together():
        if session.writes:
            _save_tensors(ran, recorder, session, options)
    return ran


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


def _coverage(mesh: Mesh, binary: Binary, program: Program, console: Console) -> Coverage | None:
    if not mesh.arithmetic.models_chip:
        return None
    found = coverage(binary, program.index, mesh=mesh)
    warn_of_idle(found.idle_overrides, console)
    return found


def _compare_with_source(
    binary: Binary, program: Program, inputs: Inputs, options: RunOptions
) -> Comparison | None:
    """A run of its own, on a mesh of its own, so that it goes with any other check."""
    if not options.source:
        return None
    mesh = _open_mesh(binary, program, options, Transport())
    if mesh.arithmetic.models_chip:
        raise Error("--source needs --arithmetic torch, or the chip's rounding would be blamed")
    return compare_with_source(
        binary, list(inputs.values), options.source, program.index, limits=options.limits, mesh=mesh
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
    if options.compare and mesh.arithmetic.models_chip and mesh.engine.grid.transport.ranks == 1:
        done.ranking = rank_ops(binary, list(inputs.values), program.index, mesh=mesh)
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
