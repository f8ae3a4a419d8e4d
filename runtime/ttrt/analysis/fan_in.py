"""Find the inputs that are weights, and how many terms each is summed over."""

from collections.abc import Iterator

from ttrt.ir.dataflow import Dataflow, Node, Value


def fan_ins(flow: Dataflow) -> list[int]:
    """For each input, its fan-in, or 1 if it is no weight."""
    found: dict[Value, int] = {}
    for node in reversed(flow.nodes):
        for value, terms in _weights(node, [found.get(result, 1) for result in node.results]):
            found[value] = max(terms, found.get(value, 1))
    return [found.get(value, 1) for value in flow.inputs]


def _weights(node: Node, of_results: list[int]) -> Iterator[tuple[Value, int]]:
    """The operands that are weights or become weights, each with its fan-in."""
    spec, matrices = node.spec, [value for value in node.data if not value.type.is_vector]
    if spec.weight and (weight := node.operand(spec.weight[0])):
        yield weight, spec.weight[1](node.op)
    elif spec.is_opaque:  # A weight most likely becomes the result that is most like it.
        results = list(zip((result.type for result in node.results), of_results, strict=True))
        by_shape = {type.shape: terms for type, terms in results}
        by_volume = {type.volume: terms for type, terms in results}
        for value in matrices:
            terms = by_shape.get(value.type.shape) or by_volume.get(value.type.volume)
            yield value, terms or max(of_results)
    elif spec.indexes:
        return
    elif spec.moves_data:
        yield from ((value, of_results[0]) for value in node.data)
    elif len(matrices) == 1 < len(node.data):  # As when a batch norm is folded into a weight.
        yield matrices[0], of_results[0]
