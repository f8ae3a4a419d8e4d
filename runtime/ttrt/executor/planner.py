"""Turn the programs of one binary into plans for one mesh."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import torch

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor import control_flow
from ttrt.executor.plan import Plan
from ttrt.executor.step import Run, Step, Submission, explained
from ttrt.executor.trace_counter import TraceCounter
from ttrt.gc_pause import gc_paused
from ttrt.ir.calls import Body, Branch, CachedCall, Link, Linker, Loop, Trace
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import mesh_text
from ttrt.ops.binding import Compute, bind, kernel_of
from ttrt.tensor.shards import Shards


class Planner:
    def __init__(
        self,
        binary: Binary,
        grid: Grid,
        arithmetic: Arithmetic,
        stats: Counter[str],
        allow_native_code: bool,
    ) -> None:
        self._linker = Linker(binary.programs)  # The binary itself must be free to go.
        self._grid, self._arithmetic = grid, arithmetic
        self._traces = TraceCounter(stats)
        self._host_functions, self._allow_native_code = binary.host_functions, allow_native_code
        self._plans: dict[int, Plan] = {}

    def has_planned(self, program: Program) -> bool:
        return program.index in self._plans

    def plan(self, program: Program) -> Plan:
        if program.index not in self._plans:
            with gc_paused():
                body = self._linker.body(program.index)
                self._plans[program.index] = Plan(body, [self._step(body, op) for op in body.ops])
        return self._plans[program.index]

    def _step(self, body: Body, op: Op) -> Step:
        try:
            if op.name == "stablehlo":  # A whole function, which brings its own way to run.
                return Step(op, op["function"].bind(self._grid))
            spec = spec_of(op)
            if link := body.links.get(op):
                run = self._follow(op, link)
                return Step(op, lambda state, *values: run(values, state), body.writes(op), True)
            if spec.frees:  # Of an updated input, the caller is still owed the new value.
                freed = op[spec.frees]
                return Step(op, frees=None if freed.id in body.returned_ids else freed)
            if spec.steers:
                return Step(op, self._steering(op, body.program))
            compute = bind(op, self._grid, self._arithmetic)
            is_pure = self._arithmetic is TORCH and kernel_of(op).is_local
            mirrors = body.mirrors.get(op, ())
            return Step(op, compute, body.writes(op), mirrors=mirrors, is_pure=is_pure)
        except Exception as error:
            raise explained(error, op)  # noqa: B904

    def _follow(self, op: Op, link: Link) -> Run:
        runs: dict[Body, Run] = {callee: self.plan(callee.program).run for callee in link.callees}
        first = runs[link.callees[0]]
        match link:
            case CachedCall():
                return partial(_load_cached, op, link.callees[0], first)
            case Trace():
                return partial(_replay, op, link, runs, self._traces)
            case Loop():
                return control_flow.loop(op, link, runs, self._grid)
            case Branch():
                return control_flow.branch(op, [runs[each] for each in link.callees], self._grid)
        return first

    def _steering(self, op: Op, program: Program) -> Compute | None:
        match op.name:
            case "cpu":
                return self._bind_host_call(op, program)
            case "begin_trace_capture":
                return lambda: [torch.zeros((), dtype=torch.uint32) for _ in op.results]
            case "get_device":
                self._require_mesh(op)
        return None

    def _bind_host_call(self, op: Op, program: Program) -> Compute:
        from ttrt.executor.host.call import bind_host_call  # LLVM is slow to import.

        return bind_host_call(
            op, program, self._host_functions, self._grid, allow_native_code=self._allow_native_code
        )

    def _require_mesh(self, op: Op) -> None:
        mesh = op.fields.get("mesh") or {"y": 1, "x": 1}
        if (wanted := (mesh["y"], mesh["x"])) not in ((1, 1), self._grid.shape):
            raise Error(f"it needs a {mesh_text(wanted)} mesh, not {mesh_text(self._grid.shape)}")


def _load_cached(
    op: Op, callee: Body, run: Run, inputs: Sequence[Shards], submission: Submission
) -> list[Shards]:
    return submission.cache.load(
        op, callee, inputs, submission.borrowed, lambda values: run(values, submission)
    )


def _replay(
    op: Op,
    trace: Trace,
    runs: dict[Body, Run],
    counter: TraceCounter,
    inputs: Sequence[Shards],
    submission: Submission,
) -> list[Shards]:
    """Each submit runs the capture program, which costs no more than a recording would."""
    counter.count(op)
    return trace.follow(inputs, lambda body, values: runs[body](values, submission))
