"""Line up the ops of two builds of one program, without running them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from ttrt.compare.blame import can_change_values
from ttrt.ir.calls import Body
from ttrt.ir.dataflow import Dataflow, Node, Value
from ttrt.ir.fields import ACTIVATION_FIELDS
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import TensorRef, squeezed

Pass = tuple[Value, int]
"""A value, and the pass of the loops around it."""


class Build(Dataflow):
    def __init__(self, binary: Binary, program: Program) -> None:
        self._cached: set[Node] = set()
        super().__init__(binary, program)
        self._versions: defaultdict[tuple[Op, int], list[Value]] = defaultdict(list)
        self._runs: Counter[tuple[Op, int]] = Counter()
        for node in self.nodes:
            for index, value in enumerate(node.results):
                self._versions[node.op, index].append(value)

    def cached_call(self, callee: Body, operands: list[Value]) -> Sequence[Value]:
        start = len(self.nodes)
        returned = super().cached_call(callee, operands)
        self._cached.update(self.nodes[start:])
        return returned

    def next_value(self, op: Op, result: int) -> Pass | None:
        """The value that a run has just made. Ask once for each, in the order of execution."""
        if not (versions := self._versions.get((op, result))):
            return None
        passes, at = divmod(self._runs[op, result], len(versions))
        self._runs[op, result] += 1
        return versions[at], passes

    def groups(self) -> dict[Hashable, list[Value]]:
        """Results by source location, kind of work, shape, and the inputs that they derive from.

        Many ops share a location, and the inputs tell one layer's matmul from the next's. Weight
        preparation and changes of storage are left out, so a difference shows where it is used.
        """
        sources = {value: 1 << position for position, value in enumerate(self.inputs)}
        groups: defaultdict[Hashable, list[Value]] = defaultdict(list)
        for node in self.nodes:
            bits = 0
            for operand in node.operands:
                bits |= sources[operand]
            sources.update(dict.fromkeys(node.results, bits))
            if not (node.spec.steers or node.spec.copies or node in self._cached):
                for index, value in enumerate(node.results):
                    shape = squeezed(value.type.shape)
                    groups[node.op.location, _work(node), index, shape, bits].append(value)
        return groups


class Pairing:
    def __init__(self, first: Build, second: Build) -> None:
        theirs = first.groups()
        self.partners: dict[Value, Value] = {
            value: partner
            for key, values in second.groups().items()
            if len(values) == len(theirs.get(key, ()))  # Otherwise any pairing is a guess.
            for value, partner in zip(values, theirs[key], strict=True)
        }
        """The first build's value for each of the second's that has one."""
        self.wanted = set(self.partners.values())
        self._recipes: dict[Hashable, int] = {}
        made = self._recipes_of(first, {value: value for value in self.wanted})
        ours = self._recipes_of(second, self.partners)
        shared = {*made.values()} & {*ours.values()}
        self._only_first = {node for node, recipe in made.items() if recipe not in shared}
        self._order = {node: at for at, node in enumerate(first.nodes)}
        unlike = {node.op for node, recipe in ours.items() if recipe not in shared}
        self.alike = {node.op for node in ours} - unlike
        """The second's ops that the first has too, with the same attributes and operands."""

    def unmatched(self, values: Iterable[Value]) -> tuple[Op, ...]:
        """The first build's ops that lead to its `values`, and have nothing like them."""
        pending, found = list(values), set()
        while pending:
            node = (value := pending.pop()).producer
            if node and value not in self.wanted and node not in found:
                found.add(node)
                pending += node.operands
        nodes = sorted(found & self._only_first, key=self._order.__getitem__)
        return tuple(dict.fromkeys(node.op for node in nodes))

    def _recipes_of(self, build: Build, paired: dict[Value, Value]) -> dict[Node, int]:
        """For each op that can change values, a number for what it computes, and from what."""
        names: dict[Value, Hashable] = {
            value: ("input", at) for at, value in enumerate(build.inputs)
        }
        recipes = {}
        for node in build.nodes:
            operands = tuple(names[value] for value in node.operands)
            if not can_change_values(node.op) and len(operands) == 1:
                names.update(dict.fromkeys(node.results, operands[0]))
                continue
            types = tuple((value.type.dtype, value.type.shape) for value in node.results)
            recipe = node.op.name, _attributes(node.op), types, operands
            recipes[node] = number = self._recipes.setdefault(recipe, len(self._recipes))
            names.update((v, paired.get(v, (number, at))) for at, v in enumerate(node.results))
        return {node: recipe for node, recipe in recipes.items() if not node.spec.steers}


def _work(node: Node) -> Hashable:
    """An op that has absorbed another, as a bias or an activation, does other work than before."""
    fields = node.op.fields
    configs = [fields, *(value for value in fields.values() if isinstance(value, dict))]
    names = (*ACTIVATION_FIELDS, "activation", "fused_activation")
    fused = sum(bool(config.get(name)) for config in configs for name in names)
    return "product" if node.spec.weight else node.op.name, len(node.operands), fused


def _attributes(op: Op) -> Hashable:
    return tuple(
        (name, bytes(value) if isinstance(value, memoryview) else repr(value))
        for name, value in op.fields.items()
        if not isinstance(value, TensorRef | tuple)
    )
