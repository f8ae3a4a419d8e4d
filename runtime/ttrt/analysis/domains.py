"""Find the inputs that reach a root, a logarithm or a divisor, and so cannot take any value."""

from collections.abc import Iterator

from ttrt.ir.dataflow import Dataflow, Node, Value
from ttrt.ir.fields import ACTIVATION_FIELDS, Record
from ttrt.ir.specs import SPECS, Domain, Work

_ACTIVATION_DOMAINS = {
    **{name: spec.domains["input"] for name, spec in SPECS.items() if "input" in spec.domains},
    **{"recip": Domain.NONZERO, "log2": Domain.POSITIVE, "log10": Domain.POSITIVE},
}


def input_domains(flow: Dataflow) -> list[frozenset[Domain]]:
    """Needs are carried backward for as long as positive operands are sure to meet them."""
    needs: dict[Value, frozenset[Domain]] = {}
    for node in reversed(flow.nodes):
        of_result = frozenset().union(*(needs.get(value, ()) for value in node.results))
        for value, domains in (*_own_needs(node), *_carried(node, of_result)):
            needs[value] = domains | needs.get(value, frozenset())
    return [needs.get(value, frozenset()) for value in flow.inputs]


def _own_needs(node: Node) -> Iterator[tuple[Value, frozenset[Domain]]]:
    if node.spec.is_opaque:  # Host code folds batch norms, and any vector may be a variance.
        yield from ((v, frozenset({Domain.POSITIVE})) for v in node.operands if v.type.is_vector)
    power = _fixed_power(node)
    for field, domain in node.spec.domains.items():
        if (value := node.operand(field)) and not (power is not None and _is_natural(power)):
            yield value, frozenset({domain})
    after, *before = (node.op.fields.get(name) for name in ACTIVATION_FIELDS)
    for value, activations in zip(node.operands, before, strict=False):
        yield value, _first_domain(activations)
    if after:
        yield from _through_formula(node, _first_domain(after))


def _first_domain(activations: list[Record] | None) -> frozenset[Domain]:
    names = (str(activation["op_type"]).lower() for activation in (activations or ())[:1])
    return frozenset(_ACTIVATION_DOMAINS[name] for name in names if name in _ACTIVATION_DOMAINS)


def _carried(node: Node, needs: frozenset[Domain]) -> Iterator[tuple[Value, frozenset[Domain]]]:
    if not node.op.fields.get(ACTIVATION_FIELDS[0]):  # Otherwise the needs are the activation's.
        yield from _through_formula(node, needs)


def _through_formula(
    node: Node, needs: frozenset[Domain]
) -> Iterator[tuple[Value, frozenset[Domain]]]:
    spec = node.spec
    if not needs or _is_square(node) or (spec.clamps and spec.clamps(node.op)[0] > 0):
        return
    if spec.work <= Work.PICKS:
        yield from ((value, needs) for value in node.data)
    elif spec.keeps_positive and needs != {Domain.UNIT}:
        yield from ((value, frozenset({Domain.POSITIVE})) for value in node.data)


def _origin(value: Value) -> Value:
    """The value that this one is a copy or a rearrangement of."""
    while (node := value.producer) and node.spec.moves_data and len(node.operands) == 1:
        value = node.operands[0]
    return value


def _is_square(node: Node) -> bool:
    """Such as the x * x of a norm, whose x is better left with both signs."""
    return node.spec.squares and len(set(map(_origin, node.operands))) == 1


def _fixed_power(node: Node) -> float | None:
    """The exponent, if the op raises to one that the program fixes."""
    if node.spec.exponent is None:
        return None
    exponent = node.operand(node.spec.exponent)
    if exponent is None:
        return float(node.op[node.spec.exponent])
    source = _origin(exponent).producer
    return source.spec.constant(source.op) if source and source.spec.constant else None


def _is_natural(power: float) -> bool:
    return power >= 0 and float(power).is_integer()
