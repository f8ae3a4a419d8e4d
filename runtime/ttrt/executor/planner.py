"""Turn the programs of one binary into plans for one mesh."""

from collections import Counter
from collections.abc import Callable, Sequence

from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor import control_flow, traces
from ttrt.executor.const_eval import ConstEvalCache
from ttrt.executor.native import native_call
from ttrt.executor.plan import Plan, Submission
from ttrt.executor.step import Step, explained
from ttrt.gc_pause import gc_paused
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import mesh_text
from ttrt.ir.verify import require_same_types
from ttrt.ops.binding import Compute, bind, kernel_of, written_by
from ttrt.tensor.shards import Shards


class Planner:
    def __init__(
        self, binary: Binary, grid: Grid, stats: Counter[str], allow_native_code: bool
    ) -> None:
        self.cache = ConstEvalCache(grid.transport, stats)
        self._programs = binary.programs  # Not the binary, which must be free to go.
        self._grid = grid
        self._traces = traces.TraceCounter(stats)
        self._allow_native_code = allow_native_code
        self._plans: dict[int, Plan] = {}

    def has_planned(self, program: Program) -> bool:
        return program.index in self._plans

    def plan(self, program: Program) -> Plan:
        if program.index not in self._plans:
            self._plans[program.index] = self._plan(program)
        return self._plans[program.index]

    @gc_paused()
    def _plan(self, program: Program) -> Plan:
        inputs = {ref.id: position for position, ref in enumerate(program.inputs)}
        updated: dict[int, int] = {}
        steps = []
        for op in traces.schedule(program):
            try:
                step = CONTROL_OPS.get(op.name, Planner._formula)(self, op, program)
            except Exception as error:
                raise explained(error, op)  # noqa: B904
            updated |= {ref.id: inputs[ref.id] for ref in step.writes if ref.id in inputs}
            if op.name == "deallocate" and op["input"].id in updated:
                step = Step(op)  # The caller is still owed its new value.
            steps.append(step)
        return Plan(program, steps, list(updated.values()))

    def _formula(self, op: Op, _: Program) -> Step:
        recordable = len(self._grid.local) == 1 and kernel_of(op).is_pure
        return Step(op, bind(op, self._grid), written_by(op), recordable=recordable)

    def _deallocate(self, op: Op, _: Program) -> Step:
        return Step(op, frees=op["input"])

    def _get_device(self, op: Op, _: Program) -> Step:
        mesh = op.fields.get("mesh") or {"y": 1, "x": 1}
        if (wanted := (mesh["y"], mesh["x"])) not in ((1, 1), self._grid.shape):
            raise Error(f"it needs a {mesh_text(wanted)} mesh, not {mesh_text(self._grid.shape)}")
        return Step(op)

    def _call(self, op: Op, _: Program) -> Step:
        callee = self.plan(self._programs[op["program_id"]])
        writes = tuple(op.operands[position] for position in callee.updated)
        return Step(op, _calling(callee.run), writes, (callee,))

    def _load_cached(self, op: Op, _: Program) -> Step:
        callee = self.plan(self._programs[op["program_idx"]])
        if callee.updated:
            raise Error(f"{callee.program} writes to its inputs, so it cannot be cached")
        return Step(op, _calling(self.cache.site(callee)), (), (callee,))

    def _trace(self, op: Op, _: Program) -> Step:
        """Each submit replays the capture program, which costs no more than a recording would."""
        traces.require_plain_replay(self._programs[op["execute_program_id"]])
        capture = self.plan(self._programs[op["capture_program_id"]])
        allocation = op.fields.get("allocate_slots_program_id")
        slots = None if allocation is None else self.plan(self._programs[allocation])
        replay = traces.Replay(op, slots, capture, self._traces)
        require_same_types(replay.result_types, op.results, "results of the op")
        callees = (slots, capture) if slots else (capture,)
        return Step(op, _calling(replay.run), replay.writes, callees)

    def _while_loop(self, op: Op, _: Program) -> Step:
        plans = tuple(self.plan(self._programs[index]) for index in op.callees)
        return Step(op, control_flow.loop(op, self._grid, *plans), (), plans)

    def _case(self, op: Op, _: Program) -> Step:
        plans = tuple(self.plan(self._programs[index]) for index in op.callees)
        return Step(op, control_flow.branch(op, self._grid, plans), (), plans)

    def _begin_trace(self, op: Op, _: Program) -> Step:
        return Step(op, lambda *_: traces.new_trace_id() * len(op.results))

    def _marker(self, op: Op, _: Program) -> Step:
        return Step(op)

    def _cpu(self, op: Op, program: Program) -> Step:
        return Step(op, native_call(op, program, self._grid, allowed=self._allow_native_code))


CONTROL_OPS: dict[str, Callable[[Planner, Op, Program], Step]] = {
    "begin_trace_capture": Planner._begin_trace,
    "call": Planner._call,
    "capture_or_execute_trace": Planner._trace,
    "case": Planner._case,
    "cpu": Planner._cpu,
    "deallocate": Planner._deallocate,
    "end_trace_capture": Planner._marker,
    "execute_trace": Planner._marker,
    "get_device": Planner._get_device,
    "load_cached": Planner._load_cached,
    "while_loop": Planner._while_loop,
}
"""The ops that are not formulas."""


def _calling(run: Callable[[Sequence[Shards], Submission], Sequence[Shards]]) -> Compute:
    return lambda submission, *values: run(values, submission)
