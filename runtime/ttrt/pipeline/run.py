"""From a program and a job to an outcome. Each `together()` block fails on all ranks or on none."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ttrt.compare.checker import FileChecker
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.coverage import coverage
from ttrt.compare.effects import rank_ops
from ttrt.compare.findings import Comparison
from ttrt.compare.float64 import compare_ops
from ttrt.compare.goldens import GoldenChecker
from ttrt.compare.interface import Interface, read_reference
from ttrt.compare.outputs import check_outputs, read_expected
from ttrt.compare.stages import compare_stages
from ttrt.device.transport import Transport
from ttrt.errors import Error, OutOfMemoryError, located
from ttrt.executor.hooks import Hook
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.program import Binary, Program
from ttrt.pipeline.inputs import Feed, choose_inputs
from ttrt.pipeline.job import Job
from ttrt.pipeline.outcome import Execution, Outcome
from ttrt.pipeline.recorded import recorded_arithmetic


def run(
    binary: Binary,
    job: Job,
    program: int | str = 0,
    *,
    values: Sequence[Input] | None = None,
    mesh: Mesh | None = None,
    hooks: Sequence[Hook] = (),
    first_loop_hooks: Sequence[Hook] = (),
    ranks: Transport | None = None,
) -> Outcome:
    """Run a program and judge it. `values` and `mesh` replace those that the job describes."""
    chosen, ranks = binary.program(program), ranks or Transport()
    if mesh is None:
        with ranks.together():
            mesh = _open_mesh(binary, chosen, job, distributed=ranks.ranks > 1)
        with mesh:
            return run(
                binary,
                job,
                program,
                values=values,
                mesh=mesh,
                hooks=hooks,
                first_loop_hooks=first_loop_hooks,
                ranks=ranks,
            )

    with ranks.together():  # All that can fail before anything runs.
        ranks.require_alike({"their arithmetic": str(mesh.arithmetic)})
        outcome = _foresee(binary, chosen, job, mesh)
        arithmetic = mesh.engine.arithmetic_for(binary)
        goldens = GoldenChecker(binary, job.limits, arithmetic) if job.enable_golden else None
        path = job.expected_intermediates
        intermediates = FileChecker(path, job.limits, arithmetic) if path else None
        expected = read_expected(job.expected, chosen) if job.expected else None
        feed = (
            choose_inputs(binary, chosen, job, goldens) if values is None else Feed(chosen, values)
        )
        comparisons = _comparisons(binary, feed, job)
        repeatable = RepeatableRun(binary, feed.values, program, mesh)

    execution = outcome.execution = Execution(binary, chosen, mesh, feed, goldens)
    checkers = (intermediates, None if job.disable_ttrt_callbacks else goldens)
    try:
        with ranks.together():
            watching = [*first_loop_hooks, *filter(None, checkers)]
            _execute(outcome, execution, comparisons, hooks, watching)
    except OutOfMemoryError as error:
        if not job.memory:
            raise
        return Outcome(job=job, error=str(error), card=outcome.card)  # It says what fills the card.
    if not (hooks or first_loop_hooks):
        repeatable.note_plain(execution.outputs)

    with ranks.together():
        if expected:
            wanted, stated = expected
            limits = job.limits.over(stated)
            outcome.checks += check_outputs(repeatable, execution.outputs, wanted, limits)
        if intermediates:
            outcome.comparisons.append(intermediates.comparison())
        if goldens:
            outcome.checks += (checks := goldens.check_outputs(repeatable, execution.outputs))
            if not checks and not goldens.rows:
                raise Error(f"{binary.name} has no goldens for this run, so nothing was compared")
            outcome.comparisons += [goldens.comparison()] if goldens.rows else []
    return outcome


def _open_mesh(binary: Binary, program: Program, job: Job, *, distributed: bool = False) -> Mesh:
    """A mesh with the program planned on it, so that what it cannot run is refused first."""
    arithmetic = job.arithmetic or (recorded_arithmetic(job.expected) if job.expected else "torch")
    with located(binary.name):
        mesh = open_mesh(
            program.mesh_shape,
            system=job.system,
            l1_small_size=job.l1_small_size,
            trace_region_size=job.trace_region_size,
            allow_native_code=job.allow_native_code,
            distributed=distributed,
            arithmetic=arithmetic,
        )
    mesh.engine.plan(binary, program.index)
    return mesh


def _foresee(binary: Binary, program: Program, job: Job, mesh: Mesh) -> Outcome:
    """What is known without values."""
    outcome = Outcome(job=job, card=mesh.engine.residency.account_of(binary, program.index))
    if mesh.arithmetic.models_chip:
        outcome.coverage = coverage(binary, program.index, mesh=mesh)
    return outcome


def _execute(
    outcome: Outcome,
    execution: Execution,
    comparisons: Sequence[Callable[..., Comparison]],
    hooks: Sequence[Hook],
    first_loop_hooks: Sequence[Hook],
) -> None:
    """Comparisons see only the first loop, which alone runs cached functions."""
    binary, program, mesh = execution.binary, execution.program, execution.mesh
    job = outcome.job
    for loop, values in enumerate(execution.feed.for_loops(job.loops)):
        watching = [*hooks, *(first_loop_hooks if loop == 0 else ())]
        execution.outputs = []  # Free the last loop's first.
        start = time.perf_counter_ns()
        if comparisons and loop == 0:
            # Each makes a run of its own, and the last one's is the run that counts.
            *others, last = comparisons
            outcome.comparisons += [compare(values, mesh=mesh) for compare in others]
            outcome.comparisons.append(last(values, hooks=watching, mesh=mesh))
            execution.outputs = outcome.comparisons[-1].outputs
        else:
            execution.outputs = mesh.submit(binary, values, program.index, hooks=watching)
        execution.nanoseconds.append(time.perf_counter_ns() - start)
    if job.compare and mesh.arithmetic.models_chip and mesh.engine.grid.transport.ranks == 1:
        outcome.ranking = rank_ops(binary, list(execution.feed.values), program.index, mesh=mesh)


def _comparisons(binary: Binary, feed: Feed, job: Job) -> list[Callable[..., Comparison]]:
    """Generated inputs are also made to suit the references, which know what is replicated."""
    found: list[Callable[..., Comparison]] = []
    program = feed.program
    settings: dict[str, Any] = {"program": program.index, "limits": job.limits}
    source = (
        read_reference(job.source, program, job.source_stage)
        if isinstance(job.source, str | os.PathLike)
        else job.source
    )
    for reference in filter(None, (source, job.first_build)):
        if feed.generated:
            feed.values = Interface(reference, binary, program).with_equal_replicas(feed.values)
        role: dict[str, Any] = (
            {"framework": job.framework} if reference is source else {"as_source": False}
        )
        found.append(partial(compare_stages, reference, binary, **role, **settings))
    if job.compare:
        found.append(partial(compare_ops, binary, **settings))
    return found
