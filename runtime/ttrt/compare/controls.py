"""Control runs: the program again, with each rounded value moved by about one rounding step."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ttrt.arithmetic.base import Arithmetic
from ttrt.compare.graph import Key, Returned, held, jittered, replay
from ttrt.compare.jitter import Jitter, Rounding, rounding_of
from ttrt.compare.source import STABLEHLO_OP, graph_inside
from ttrt.errors import located
from ttrt.executor.engine import Engine
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.inputs import Input, Inputs, in_order
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.calls import Body
from ttrt.ir.dataflow import Dataflow, Node, Value
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shards
from ttrt.tensor.tensor import Tensor


class RepeatableRun:
    """A program with its inputs, which can be run any number of times.

    Make it before the caller's own submit, which may write to a tensor on the mesh, or free it.
    """

    def __init__(
        self, binary: Binary, inputs: Inputs, program: int | str = 0, mesh: Mesh | None = None
    ) -> None:
        self.binary, self.program = binary, binary.program(program)
        self.mesh = mesh or open_mesh(self.program.mesh_shape)
        plan = self.mesh.engine.plan(binary, program)
        self.body = plan.body
        with located(binary.name), located(self.program):
            self.inputs = list(in_order(inputs, plan.ports))
        for at in (*self.body.updated, *self.body.freed):
            self.inputs[at] = _apart(self.inputs[at], written=at in self.body.updated)
        self._known: dict[object, Returned] = {}

    def submit(self, hooks: Sequence[Hook] = ()) -> list[Tensor]:
        outputs = self.mesh.submit(self.binary, self.inputs, self.program.index, hooks=hooks)
        if not hooks:
            self.note_plain(outputs)
        return outputs

    def note_plain(self, returned: Returned | Sequence[Tensor]) -> None:
        """Spare the controls a plain run, with what one gave that no hook could change."""
        self._known[None] = by_key(returned) if isinstance(returned, Sequence) else returned

    def control(self, jitter: Jitter | None) -> Returned:
        """What a control run leaves behind, on all devices. With no jitter, it is a plain run."""
        key = jitter and (jitter.seed, jitter.gain, *jitter.steps.values())
        if key in self._known:
            return self._known[key]
        hook, stats = _Control(self, jitter), self.mesh.stats.copy()
        try:
            self.submit([hook])
        finally:
            self.mesh.stats.clear()
            self.mesh.stats.update(stats)
        if not jitter or (jitter.seed, jitter.gain) == (0, 1):  # All that most verdicts need.
            self._known[key] = hook.returned
        return hook.returned

    def in_arithmetic(self, arithmetic: Arithmetic) -> "RepeatableRun":
        engine = self.mesh.engine
        other = Engine(engine.grid, engine.residency, arithmetic, engine.allow_native_code)
        inputs = [_apart(data, written=True) for data in self.inputs]
        return RepeatableRun(self.binary, inputs, self.program.index, Mesh(other))

    @cached_property
    def survey(self) -> "Survey":
        if self.program not in _SURVEYS:
            _SURVEYS[self.program] = _survey(Dataflow(self.binary, self.program))
        return _SURVEYS[self.program]


def by_key(outputs: Sequence[Tensor]) -> Returned:
    return {(at, False): output.contents.shards() for at, output in enumerate(outputs)}


def returned_refs(body: Body) -> dict[Key, TensorRef]:
    keys = [(at, False) for at in range(len(body.outputs))] + [(at, True) for at in body.updated]
    return dict(zip(keys, body.returned, strict=True))


def _apart(data: Input, *, written: bool) -> Input:
    if isinstance(data, Tensor) and data.mesh and (written or not data.retain):
        contents = data.contents
        return Tensor(data.type, contents.value(), contents.mesh_shape, borrowed=contents.borrowed)
    return data


class Survey(NamedTuple):
    roundings: dict[Op, Rounding]
    """Of the ops that a control moves."""
    settled: set[Op]
    """Decisions that no float input bears on, as of positions and masks, and what leads to them."""
    decides: bool
    """Whether there are other decisions, which rounding may turn."""


_SURVEYS: WeakKeyDictionary[Program, Survey] = WeakKeyDictionary()


def _survey(flow: Dataflow) -> Survey:
    varying = {value for value in flow.inputs if value.type.dtype.is_float}
    for node in flow.nodes:
        if not varying.isdisjoint(node.operands):
            varying.update(node.results)
    wanted: set[Value] = set()
    settled, decides = set(), False
    for node in reversed(flow.nodes):
        if not varying.isdisjoint(node.operands):
            decides = decides or _decides(node)
        elif _decides(node) or not wanted.isdisjoint(node.results):
            settled.add(node.op)
            wanted.update(node.operands)
    ops = (x.op for x in flow.nodes if x.op not in settled and x.op.name != STABLEHLO_OP)
    roundings = {op: rounding_of(op) for op in ops}
    moved = {op: each for op, each in roundings.items() if each != Rounding()}
    return Survey(moved, settled, decides)


def _decides(node: Node) -> bool:
    to_integers = not all(value.type.dtype.is_float for value in node.results)
    reads_floats = any(value.type.dtype.is_float for value in node.operands)
    return reads_floats and (node.spec.discrete or to_integers or node.op.name == STABLEHLO_OP)


class _Control(Hook):
    """The first control takes prepared weights from the mesh's cache. Later ones prepare them
    again, in a cache of their own, and so show the rounding in that too."""

    sees_weights = False

    def __init__(self, run: RepeatableRun, jitter: Jitter | None) -> None:
        self.returned: Returned = {}
        self.sees_cached_ops = bool(jitter and jitter.seed)
        self._body, self._jitter = run.body, jitter
        self._roundings = run.survey.roundings if jitter else {}
        self._spared = 0  # Cached calls under way whose results the mesh will keep.
        self._operands: list[Shards] = []

    def before_op(self, event: OpEvent) -> None:
        op, pool = event.op, event.frame.pool
        if op.name == "load_cached":
            self._spared += not self.sees_cached_ops
        elif (rounding := self._roundings.get(op)) and self._jitter and not self._spared:
            self._operands = [pool[ref.id] for ref in op.operands]
            pool[op.operands[0].id] = self._jitter.before(rounding, self._operands[0])

    def after_op(self, event: OpEvent) -> None:
        op, pool = event.op, event.frame.pool
        if op.name == "load_cached":
            self._spared -= not self.sees_cached_ops
        elif op.name == STABLEHLO_OP and self._jitter:
            operands = [pool[ref.id] for ref in op.operands]
            graph = graph_inside(op, operands)
            results = replay([*graph.returned.values()], (), held, jittered(self._jitter))
            pool.update(zip((ref.id for ref in op.results), results, strict=True))
        elif self._operands and self._jitter:
            operands, self._operands = self._operands, []
            if op.operands[0] not in event.written:
                pool[op.operands[0].id] = operands[0]
            for ref in event.written:
                pool[ref.id] = self._jitter.after(self._roundings[op], operands, pool[ref.id])

    def after_program(self, frame: Frame) -> None:
        if frame.program is self._body.program:
            refs = returned_refs(self._body).items()
            self.returned = {key: frame.grid.everywhere(frame.pool[ref.id]) for key, ref in refs}
