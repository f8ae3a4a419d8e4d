"""Find the inputs that are weights, and how many terms each is summed over."""

from ttrt.ir.dataflow import Dataflow, Value


def fan_ins(flow: Dataflow) -> list[int]:
    """For each input, its fan-in, or 1 if it is no weight."""
    found: dict[Value, int] = {}
    for node in reversed(flow.nodes):
        if node.spec.weight and (weight := node.operand(node.spec.weight[0])):
            sources, terms = [weight], node.spec.weight[1](node.op)
        elif node.spec.moves_data and not node.spec.indexes:
            sources, terms = node.data, found.get(node.results[0], 1)
        else:
            continue
        for value in sources:
            found[value] = max(terms, found.get(value, 1))
    return [found.get(value, 1) for value in flow.inputs]
