"""Compare a program with an earlier stage of itself, or with another build."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.compare.alignment import Alignment, Departure
from ttrt.compare.arrangement import Arrangement
from ttrt.compare.candidates import is_labelled
from ttrt.compare.controls import RepeatableRun, by_key
from ttrt.compare.findings import Comparison
from ttrt.compare.graph import (
    Graph,
    Key,
    Returned,
    RunStep,
    RunValue,
    computed,
    held,
    jittered,
    replay,
)
from ttrt.compare.interface import Interface
from ttrt.compare.jitter import Jitter, steps_of
from ttrt.compare.limits import Limits
from ttrt.compare.matching import Match
from ttrt.compare.outputs import check_returned
from ttrt.compare.rows import Row
from ttrt.compare.source import STABLEHLO_OP, graph_inside, graph_of
from ttrt.compare.watcher import Watcher
from ttrt.errors import Error, located
from ttrt.executor.generate import generate_inputs
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.fields import without_activation
from ttrt.ir.program import Binary, Op
from ttrt.ops.binding import Compute, bind, unchanged
from ttrt.tensor.shards import Shard, Shards, spread
from ttrt.tensor.torch_state import default_torch_state

if TYPE_CHECKING:
    from ttrt.stablehlo.program import Source

_SMALL = 1 << 16  # Elements. Larger steps towards a prepared weight are not kept for a look.
_MOST_CAUSES = 4


def diff(
    first: Binary,
    second: Binary,
    inputs: Inputs | None = None,
    program: int | str = 0,
    *,
    limits: Limits | None = None,
    allow_native_code: bool = False,
    arithmetic: str = "torch",
) -> Comparison:
    """Compare `second` with `first`: two builds, or two stages, of one program."""
    chosen = second.program(program)
    if inputs is None:
        generated = generate_inputs(second, program, allow_native_code=allow_native_code)
        inputs = Interface(first, second, chosen).with_equal_replicas(generated)
    mesh = open_mesh(chosen.mesh_shape, allow_native_code=allow_native_code, arithmetic=arithmetic)
    return compare_stages(first, second, inputs, program, limits=limits, mesh=mesh, as_source=False)


def compare_stages(
    reference: "Source | Binary",
    binary: Binary,
    inputs: Inputs,
    program: int | str = 0,
    *,
    limits: Limits | None = None,
    hooks: Sequence[Hook] = (),
    mesh: Mesh | None = None,
    as_source: bool = True,
    framework: tuple[str, Sequence[Shard]] | None = None,
    on_match: Callable[[Match, Row], None] | None = None,
) -> Comparison:
    """Run a program, checking each op against the reference on the operands that it really got.

    `hooks` run before the check, so a result that one replaces is judged as the op's. With the
    reference `as_source`, a wrong op fails it even if the outputs are within their default limits.
    `framework` has a name, and the whole outputs of what the reference was translated from.
    """
    run, limits = RepeatableRun(binary, inputs, program, mesh), limits or Limits()
    if not (run.program.outputs or run.body.updated):
        raise Error("the program has no outputs, so nothing was compared")
    interface = Interface(reference, binary, run.program)
    # What the chip adds to an op is no error of the compiler's, so ops are compared without it.
    is_build = isinstance(reference, Binary) and reference.stage == "TTNN" and not as_source
    on_chip = run.mesh.arithmetic.models_chip and not is_build
    watched = run.in_arithmetic(TORCH) if on_chip else run
    aligner = _Aligner(watched, interface, limits, on_match)
    with default_torch_state():
        outputs = watched.submit([aligner] if on_chip else [*hooks, aligner])
        ours, theirs, ends = aligner.finish()
        if on_chip:
            outputs = run.submit(hooks)
            ours = by_key(outputs)
            theirs = {key: theirs[key] for key in ours}
        elif not hooks:
            run.note_plain(ours)
        found = Comparison(
            "its source" if as_source else reference.name,
            aligner.alignment.rows,
            check_returned(ours, theirs, limits, run, aligner.rerun),
            outputs,
            ends,
            own_errors_fail=as_source and not limits.bounds_elements,
            approximate=on_chip,
        )
        aligner.clear_the_harmless(theirs, outputs_agree=all(x.passed for x in found.checks))
        if framework:
            eager = aligner.as_ours({(at, False): x for at, x in enumerate(framework[1])})
            found.framework = framework[0]
            found.framework_checks = check_returned(theirs, eager, limits, watched, aligner.rerun)
    return found


class _Recorder(Watcher):
    """The graph of a binary that serves as a reference."""

    sees_cached_ops = True

    def __init__(self, run: RepeatableRun) -> None:
        super().__init__()
        self._values: list[RunValue] = []
        plans = (
            run.mesh.engine.plan(run.binary, x.index) for x in run.binary.reachable(run.program)
        )
        self._computes = {step.op: step.compute for plan in plans for step in plan.steps}
        run.submit([self])
        for value in self._values:
            value.shards = None
        self.graph = Graph(self.inputs, self._values, self.returned)

    def compute_of(self, op: Op, results: Sequence[Shards]) -> Compute:
        return self._computes[op] or unchanged

    def examine(self, event: OpEvent, results: Sequence[RunValue]) -> None:
        self._values += results

    def release(self, value: RunValue) -> None:
        value.shards = None if value.step else value.shards


class _Aligner(Watcher):
    sees_cached_ops = True

    def __init__(
        self,
        run: RepeatableRun,
        interface: Interface,
        limits: Limits,
        on_match: Callable[[Match, Row], None] | None,
    ) -> None:
        super().__init__(run.mesh.engine.arithmetic_for(run.binary))
        self._run, self._interface, self._limits, self._on_match = run, interface, limits, on_match
        self._arrangements: dict[Key, Arrangement] = {}

    def start(self, frame: Frame) -> None:
        inputs = self._interface.reference_inputs(list(map(held, self.inputs)))
        self._reference = self._graph(inputs, self._run.mesh.arithmetic)
        steps = steps_of(self.arithmetic)
        self.alignment = Alignment(
            self._reference, self.grid.shape, steps, self._limits, self._bare
        )
        self.alignment.on_match = self._on_match or self.alignment.on_match
        for position, value in enumerate(self.inputs):
            self.alignment.take_input(value, position)

    def examine(self, event: OpEvent, results: Sequence[RunValue]) -> None:
        if event.op.name == STABLEHLO_OP:
            self._look_inside(event.op, results)
        elif not self.is_in_cached_call:
            for value in results:
                self.alignment.add(value)

    def release(self, value: RunValue) -> None:
        if self.is_in_cached_call and value.step and math.prod(value.shape) > _SMALL:
            value.shards = None

    def finish(self) -> tuple[Returned, Returned, dict[Key, list[Row]]]:
        """What both sides return, as our devices hold it, and the last rows before each."""
        keys = sorted({*self.returned, *self._reference.returned}, key=lambda key: key[::-1])
        if not isinstance(self._interface.reference, tuple):  # A source writes to no argument.
            keys = [key for key in keys if not key[1]]
        self._ours = {key: self.returned.get(key) or self.inputs[key[0]] for key in keys}
        self._targets = {
            x: self._reference.returned.get(x) or self._reference.inputs[x[0]] for x in keys
        }
        ends = {}
        for key, value in self._ours.items():
            target, self._arrangements[key] = self._targets[key], Arrangement()
            if not key[1]:
                whole = (
                    self.alignment.theirs(target) if self._interface.is_ambiguous(key[0]) else None
                )
                self._arrangements[key] = self._interface.output_arrangement(
                    key[0], held(value), whole
                )
            comparable = math.prod(target.shape) and not target.dtype.is_complex
            ends[key] = (
                self.alignment.finish(value, target, self._arrangements[key]) if comparable else []
            )
        ours = {key: spread(held(x), self.grid.size) for key, x in self._ours.items()}
        theirs = {key: self.alignment.theirs(target) for key, target in self._targets.items()}
        return ours, self.as_ours(theirs), ends

    def as_ours(self, theirs: Mapping[Key, Shards]) -> Returned:
        return {
            key: self._arrangements[key].from_reference(x, self._ours[key].shape, self.grid.size)
            for key, x in theirs.items()
        }

    def rerun(self, jitter: Jitter | None, planted: Mapping[RunValue, Shards] = {}) -> Returned:
        """A whole run of the reference, as a control or with some of its values replaced."""
        targets = list(self._targets.values())
        results = replay(
            targets, planted, lambda x: planted[x] if x in planted else held(x), jittered(jitter)
        )
        return self.as_ours(dict(zip(self._targets, results, strict=True)))

    def clear_the_harmless(self, theirs: Returned, *, outputs_agree: bool) -> None:
        """A departure counts only if the reference, given that error, goes wrong as we do.

        So a value that is later masked out is harmless, and so is one that a later op makes up for.
        """

        def kind(row: Row) -> object:
            return row.op.name, row.finding("own").source

        harms: dict[object, bool] = {}
        for each in self.alignment.departures:
            if sum(harms.values()) < _MOST_CAUSES and not harms.get(kind(each.row)):
                harms[kind(each.row)] = self._harms(each, theirs)
        for row in (row for row in self.alignment.rows if row.departs):
            # One that was not tried counts only if nothing else explains what is known to be wrong.
            is_suspect = (row.is_proven or not outputs_agree) and not any(harms.values())
            row.is_harmless = not harms.get(kind(row), is_suspect)

    def _harms(self, departure: Departure, theirs: Returned) -> bool:
        try:
            changed = self.rerun(None, {departure.target: departure.planted})
        except Error:  # It has become an index out of range.
            return True
        for key, value in self._ours.items():
            sides = held(value), theirs[key], changed[key]
            for ours, right, wrong in zip(*(spread(x, self.grid.size) for x in sides), strict=True):
                ours = ours.bool() if right.dtype is torch.bool else ours
                if _distance(wrong, right) and _distance(ours, wrong) <= 2 * _distance(ours, right):
                    return True
        return False

    def _graph(self, inputs: list[Shards], arithmetic: Arithmetic) -> Graph:
        reference, run = self._interface.reference, self._run
        if isinstance(reference, tuple):
            binary, program = reference
            trusted = run.mesh.engine.allow_native_code
            mesh = open_mesh(self.grid.shape, allow_native_code=trusted, arithmetic=str(arithmetic))
            return _Recorder(RepeatableRun(binary, inputs, program.index, mesh)).graph
        with located(reference.name):
            return graph_of(
                reference, [spread(x, 1)[0] for x in inputs], labelled=is_labelled(run.binary)
            )

    def _look_inside(self, op: Op, results: Sequence[RunValue]) -> None:
        """StableHLO has run in one piece. Run it again op by op, as if those were the program's.

        Their results are the ones to judge, since XLA rounds otherwise when it has the whole.
        """
        assert results[0].step
        operands = results[0].step.operands
        graph = graph_inside(op, list(map(held, operands)))
        made: dict[RunStep | None, list[RunValue]] = {}
        for value in graph.values:
            made.setdefault(value.step, []).append(value)

        def given(value: RunValue) -> RunValue:
            return replace(value, notes=operands[value.inputs.bit_length() - 1].notes)

        def run(step: RunStep, operands: Sequence[RunValue]) -> list[RunValue]:
            ours, data = replace(step, operands=operands), computed(step, list(map(held, operands)))
            values = [
                replace(x, step=ours, shards=y) for x, y in zip(made[step], data, strict=True)
            ]
            for value in values:
                self.alignment.add(value)
            return values

        inside = replay([*graph.returned.values()], (), given, run)
        for result, value in zip(results, inside, strict=True):
            result.step, result.inputs, result.index = value.step, value.inputs, 0
            result.shards = value.shards

    def _bare(self, value: RunValue) -> RunValue | None:
        """What a result would be without the activation that is fused into its op, if any is."""
        step = value.step
        if not step or (fields := without_activation(step.op.fields)) == step.op.fields:
            return None
        compute = bind(replace(step.op, fields=fields), self.grid, self.arithmetic)
        return replace(value, shards=compute(*map(held, step.operands))[value.index])


def _distance(one: Shard, other: Shard) -> float:
    """A NaN or Inf that only one side has counts for more than any finite error."""
    x, y = one.double(), other.double()
    gaps = (x - y).where((x != y) & ~(x.isnan() & y.isnan()), 0)
    return float(gaps.nan_to_num(1e100, 1e100, 1e100).norm())
