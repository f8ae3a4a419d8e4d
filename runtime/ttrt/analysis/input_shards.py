"""Find the inputs of which each device has a part of its own, and along which mesh axes."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from ttrt.ir.dataflow import Dataflow, Node, Value
from ttrt.ir.ports import Port
from ttrt.ir.specs import Axes

_BOTH: Axes = frozenset((0, 1))


def sharded_axes(flow: Dataflow, ports: list[Port]) -> list[Axes]:
    """By the binary's record where it has one, and otherwise by what its collectives combine."""
    lengths = ports[0].mesh_shape if ports else ()
    combined = {axis: _combined(flow, axis) for axis, length in enumerate(lengths) if length > 1}
    return [
        frozenset(
            axis
            for axis, inputs in combined.items()
            if (port.sharding[axis] is not None if port.sharding else inputs >> port.index & 1)
        )
        for port in ports
    ]


def _combined(flow: Dataflow, axis: int) -> int:
    """A bit for each input that a collective along `axis` must see differ to be tested at all.

    Any input may be alike on all devices, and a replica must be. So where there is a choice, a sum
    gets only weights that differ, and inputs that also go round it stay alike, as a residual does.
    """
    sources = {value: 1 << position for position, value in enumerate(flow.inputs)}
    direct = dict(sources)  # Those that have passed no collective on the way.
    feeds, replicated, weights = [], 0, 0
    for node in flow.nodes:
        reaching = _union(direct, node.operands)
        if weight := node.operand(node.spec.weight and node.spec.weight[0]):
            is_activation = weight.producer and sources[weight] & weights
            weights |= 0 if is_activation else sources[weight]
        if node.spec.splits_replicas:
            replicated, reaching = replicated | reaching, 0
        elif axis in _crossed_axes(node):
            fed = _union(direct, node.data)
            feeds.append(fed if node.spec.moves_data else fed & weights or fed)
            reaching = 0
        sources.update(dict.fromkeys(node.results, _union(sources, node.operands)))
        direct.update(dict.fromkeys(node.results, reaching))
    replicated |= _union(sources, flow.steering)
    integers = _union(sources, [value for value in flow.inputs if not value.type.dtype.is_float])
    best_alike = integers | _union(direct, flow.outputs)
    candidates = [inputs & ~replicated for inputs in feeds]
    return reduce(or_, (inputs & ~best_alike or inputs for inputs in candidates), 0)


def _union(bits: dict[Value, int], values: Sequence[Value]) -> int:
    return reduce(or_, map(bits.__getitem__, values), 0)


def _crossed_axes(node: Node) -> Axes:
    varies = node.spec.varies
    return (
        (_BOTH - varies(node.op, _BOTH)) | varies(node.op, frozenset()) if varies else frozenset()
    )
