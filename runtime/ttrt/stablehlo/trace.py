"""One run of the source, as a flat graph with every value. Loops are unrolled as they go."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import or_

from ttrt import limits
from ttrt.errors import Error, UnsupportedError
from ttrt.stablehlo import xla
from ttrt.stablehlo.module import origin_of
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.program import Block, Step, Type, in_float64
from ttrt.tensor.shards import Shard, once_each

Data = Sequence[Shard]
"""A whole tensor, or inside a manual computation one for each device."""


@dataclass(eq=False)
class Value:
    number: int
    """Values are numbered in the order of execution."""
    type: Type
    data: Data
    inputs: int
    """A bit for each of the program's inputs that it depends on."""
    node: "Node | None" = None
    users: list["Node"] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    steps: list[Step]
    """Ops that do the same to the same operands are one node, as they are after compilation."""
    operands: Sequence[Value]
    compute: Callable[..., Sequence[Data]]
    results: list[Value] = field(default_factory=list)

    @property
    def step(self) -> Step:
        return self.steps[0]

    @property
    def computing(self) -> "Node | None":
        """Itself, or at the edge of a manual computation, the node whose result it passes on."""
        if not self.step.blocks:
            return self
        before = self.operands[0].node
        return before and before.computing


class Trace:
    def __init__(self, body: Block, inputs: Sequence[Shard], devices: int) -> None:
        self.nodes: list[Node] = []
        self._devices = devices
        self._known: dict[object, Node] = {}
        self._count, self._steps = len(inputs), 0
        typed = enumerate(zip(body.types, inputs, strict=True))
        self.inputs = [Value(at, type, [data], 1 << at) for at, (type, data) in typed]
        self.outputs = self._block(body, self.inputs, {})

    def outputs_with(self, changes: Mapping[Value, Callable[[Data], Data]]) -> list[Data]:
        """What the outputs would have been, had some values been changed as they were made."""
        known: dict[Value, Data] = {}
        for node in self.nodes:
            if any(each in known for each in node.operands):
                operands = [known.get(each, each.data) for each in node.operands]
                known.update(zip(node.results, node.compute(operands), strict=True))
            for value in filter(changes.__contains__, node.results):
                known[value] = changes[value](known.get(value, value.data))
        return [known.get(each, each.data) for each in self.outputs]

    def _block(
        self, block: Block, arguments: Sequence[Value], scope: dict[int, Value]
    ) -> list[Value]:
        scope.update(zip(block.arguments, arguments, strict=True))
        self._steps += len(block.steps) + 1
        if self._steps > limits.OPS:
            raise Error(f"its loops run past the limit of {limits.OPS:,} ops")
        for step in block.steps:
            results = self._step(step, [scope[each] for each in step.operands], scope)
            scope.update(zip(step.results, results, strict=True))
        return [scope[each] for each in block.returned]

    def _step(self, step: Step, operands: list[Value], scope: dict[int, Value]) -> list[Value]:
        match step.name:
            case "stablehlo.while":
                condition, body = step.blocks
                while _scalar(self._block(condition, operands, scope)[0]):
                    operands = self._block(body, operands, scope)
                return operands
            case "stablehlo.if":
                return self._block(step.blocks[not _scalar(operands[0])], [], scope)
            case "stablehlo.case":
                index = _scalar(operands[0])
                return self._block(
                    step.blocks[index if 0 <= index < len(step.blocks) else -1], [], scope
                )
            case "sdy.manual_computation":
                return self._manual(step, operands, scope)
        compute = partial(_run, step=step, devices=self._devices)
        return self._node(step.function, step, operands, compute, step.types)

    def _manual(self, step: Step, operands: list[Value], scope: dict[int, Value]) -> list[Value]:
        def each(move: Callable[..., Sequence[Data]], *columns: Iterable[object]) -> list[Value]:
            return [
                self._node((move, place), step, [value], partial(move, place), [type])[0]
                for value, place, type in zip(*columns, strict=False)
            ]

        if any(len(value.data) > 1 for value in operands):
            raise UnsupportedError("a shard_map inside another cannot be compared")
        (body,) = step.blocks
        results = self._block(body, each(_split, operands, step.placements, body.types), scope)
        return each(_join, results, step.placements[len(operands) :], step.types)

    def _node(
        self,
        kind: object,
        step: Step,
        operands: list[Value],
        compute: Callable[..., Sequence[Data]],
        types: Sequence[Type],
    ) -> list[Value]:
        if node := self._known.get((kind, *operands)):
            node.steps.append(step)
            return node.results
        node = self._known[kind, *operands] = Node([step], operands, compute)
        inputs = reduce(or_, (each.inputs for each in operands), 0)
        for type, data in zip(types, compute([each.data for each in operands]), strict=True):
            node.results.append(Value(self._count, type, data, inputs, node))
            self._count += 1
        for operand in dict.fromkeys(operands):
            operand.users.append(node)
        self.nodes.append(node)
        return node.results


def _scalar(value: Value) -> int:
    numbers = {int(shard.item()) for shard in value.data}
    if len(numbers) > 1:
        raise UnsupportedError("the devices take different paths through the source")
    return numbers.pop()


def _split(placement: Placement, operands: Sequence[Data]) -> list[Data]:
    return [placement.split(operands[0][0])]


def _join(placement: Placement, operands: Sequence[Data]) -> list[Data]:
    return [[placement.join(operands[0])]]


def _widened(data: Data) -> Data:
    return [shard.double() if shard.is_floating_point() else shard for shard in data]


def _run(operands: Sequence[Data], *, step: Step, devices: int) -> Sequence[Data]:
    count = devices if step.is_collective else max(map(len, operands), default=1)
    spread = [[data[at % len(data)] for at in range(count)] for data in operands]
    try:
        if step.is_collective:
            return xla.run_together(step.function, spread, count)
        rows = [[shards[at] for shards in spread] for at in range(count)]
        return list(zip(*once_each(lambda *row: xla.run(step.function, row), rows), strict=True))
    except Error as error:
        error.within(f"{origin_of(step.location).place}{step.name}")
        raise


def cone(values: Iterable[Value], *boundaries: Container[Value]) -> list[Node]:
    """The nodes that compute `values` from those in the boundaries, in the order of execution."""
    found: set[Node] = set()
    pending = [value.node for value in values]
    while pending:
        if (node := pending.pop()) and node not in found:
            found.add(node)
            inner = (each for each in node.operands if not any(each in b for b in boundaries))
            pending += [each.node for each in inner]
    return sorted(found, key=lambda node: node.results[0].number)


class Replay:
    """The source's values as they follow from some that are `given`.

    Where a value does not follow from those, it is the `settled` one, or else the source's own.
    """

    def __init__(self, given: Mapping[Value, Data], settled: Mapping[Value, Data]) -> None:
        self.given, self._settled = given, settled
        self._known = dict(given)

    def cone(self, value: Value) -> list[Node]:
        return [] if value in self.given else cone([value], self.given, self._settled)

    def in_float64(self, value: Value) -> Data:
        """The value, with no rounding after those that it follows from."""
        known: dict[Value, Data] = {}
        for node in self.cone(value):
            operands = [known.get(x) or _widened(self._start(x)) for x in node.operands]
            if not operands:
                results: Sequence[Data] = [_widened(each.data) for each in node.results]
            elif node.step.blocks:
                results = node.compute(operands)
            else:
                step = replace(node.step, function=in_float64(node.step.function))
                results = node.compute(operands, step=step)
            known.update(zip(node.results, results, strict=True))
        return known.get(value) or _widened(self[value])

    def _start(self, value: Value) -> Data:
        return self._known.get(value) or self._settled.get(value) or value.data

    def __getitem__(self, value: Value) -> Data:
        for node in [] if value in self._known else self.cone(value):
            if all(each in self._known for each in node.results):
                continue
            operands = list(map(self._start, node.operands))
            changed = any(
                data is not x.data for data, x in zip(operands, node.operands, strict=True)
            )
            results = node.compute(operands) if changed else [each.data for each in node.results]
            self._known = dict(zip(node.results, results, strict=True)) | self._known
        return self._known[value]
