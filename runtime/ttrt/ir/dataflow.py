"""A program as one flat graph, with its calls followed, for analyses that go backward."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttrt.ir.calls import Body, Branch, Linker, Loop
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import OpSpec, Work, spec_of
from ttrt.ir.types import TensorRef, TensorType
from ttrt.ir.walk import Walk

_CHOICE = OpSpec(work=Work.PICKS, steers=True)


@dataclass(eq=False, slots=True)
class Value:
    """One version of one tensor: an update in place makes another."""

    type: TensorType
    producer: "Node | None" = None


@dataclass(eq=False, slots=True)
class Node:
    """One execution of an op. A loop or branch has a node for each result, that picks its value."""

    op: Op
    spec: OpSpec
    operands: Sequence[Value]
    results: Sequence[Value] = ()
    """Followed by the new versions of what it writes in place."""

    def operand(self, field: str | None) -> Value | None:
        wanted = self.op.fields.get(field) if field else None
        pairs = zip(self.op.operands, self.operands, strict=False)
        return next((value for ref, value in pairs if ref is wanted), None)

    @property
    def data(self) -> list[Value]:
        """The operands that are neither indices nor a condition."""
        fields = (*self.spec.indexes, self.spec.condition, self.spec.expert_mapping)
        if not any(fields):
            return list(self.operands)
        steering = [self.op.fields.get(name) for name in fields if name]
        pairs = zip(self.op.operands, self.operands, strict=True)
        return [value for ref, value in pairs if not any(ref is other for other in steering)]


class Dataflow(Walk[Value]):
    def __init__(self, binary: Binary, program: Program) -> None:
        binary.require_supported(program)
        body: Body = Linker(binary.programs).body(program.index)
        self.nodes: list[Node] = []
        """In the order of execution."""
        self.steering: list[Value] = []
        """What the path through loops and branches may depend on."""
        self.inputs = [Value(ref.type) for ref in program.inputs]
        returned = self.body(body, self.inputs)
        self.outputs = returned[: len(body.outputs)]
        self.updated = dict(zip(body.updated, returned[len(body.outputs) :], strict=True))
        """The last version of each input that is written in place, by its position."""

    def step(
        self, body: Body, op: Op, operands: list[Value], targets: Sequence[TensorRef]
    ) -> Sequence[Value]:
        match link := body.links.get(op):
            case Branch():
                self.steering.append(operands[0])
            case Loop():
                self.steering += [
                    v for v in operands if link.condition or not v.type.dtype.is_float
                ]
        return super().step(body, op, operands, targets)

    def op(self, op: Op, operands: list[Value], targets: Sequence[TensorRef]) -> Sequence[Value]:
        return self._add(Node(op, spec_of(op), operands), targets) if targets else ()

    def either(self, op: Op, choices: list[list[Value]]) -> Sequence[Value]:
        columns = zip(op.results, *choices, strict=False)
        return [self._add(Node(op, _CHOICE, values), [ref])[0] for ref, *values in columns]

    def _add(self, node: Node, targets: Sequence[TensorRef]) -> Sequence[Value]:
        node.results = [Value(ref.type, node) for ref in targets]
        self.nodes.append(node)
        return node.results
