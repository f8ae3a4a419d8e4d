"""Find the inputs that end up as indices, and how large they may be."""

from collections.abc import Iterator
from dataclasses import dataclass

from ttrt.errors import Error
from ttrt.ir.dataflow import Dataflow, Node, Value
from ttrt.ir.program import Op
from ttrt.ir.specs import Work
from ttrt.ir.types import DType

_EXACT_IN_FLOATS = {
    DType.FLOAT32: 2**24,
    DType.BFLOAT16: 2**8,
    DType.BFLOAT8_B: 2**7,
    DType.BFLOAT4_B: 8,
}


@dataclass(frozen=True)
class Bound:
    """Values below `size` are wanted. `sure` says that they suffice, with no trial needed."""

    size: int
    sure: bool = True
    clamped: bool = False  # Whether the program itself brings any value into range.
    mapping: tuple[int, int] | None = None
    """The experts and devices, if it places one on the other."""

    def __and__(self, other: "Bound | None") -> "Bound":
        other = other or self
        return Bound(
            min(self.size, other.size),
            self.sure and other.sure,
            self.clamped and other.clamped,
            self.mapping if self.mapping == other.mapping else None,
        )


def exact_integers(dtype: DType) -> int:
    """How many whole numbers, from zero, the dtype holds without a gap."""
    return _EXACT_IN_FLOATS.get(dtype) or 1 << dtype.bits - (dtype is DType.INT32)


def index_bounds(flow: Dataflow, only: Op | None = None) -> list[Bound | None]:
    """Carry bounds backward, from the ops that take indices (or `only` one) to the inputs."""
    bounds: dict[Value, Bound] = {}
    for node in reversed(flow.nodes):
        wanted = list(_own_bounds(node)) if only in (None, node.op) else []
        # The positions that a sort gives are in range, whatever it sorts.
        values = (x for at, x in enumerate(node.results) if at not in node.spec.index_results)
        if carried := _carried(node, next(filter(None, map(bounds.get, values)), None)):
            wanted += [(value, carried) for value in node.data]
        for value, bound in wanted:
            bounds[value] = bound & bounds.get(value)
    return [bounds.get(value) for value in flow.inputs]


def _own_bounds(node: Node) -> Iterator[tuple[Value, Bound]]:
    op = node.op
    try:
        for field, size_of in node.spec.indexes.items():
            if value := node.operand(field):
                yield value, Bound(size_of(op), node.spec.independent_indexes)
        if value := node.operand(node.spec.expert_mapping):
            yield value, Bound(1, sure=False, mapping=(value.type.shape[-2], value.type.shape[-1]))
    except Error as error:
        raise error.within(repr(op)) from None
    except (IndexError, ValueError, ArithmeticError):
        raise Error(f"{op}: its attributes do not fit its operands") from None


def _carried(node: Node, bound: Bound | None) -> Bound | None:
    """The bound on an op's operands that a bound on its result calls for."""
    spec = node.spec
    if bound is None or spec.work is Work.TESTS:
        return None
    if spec.clamps and bound.sure:
        low, high = spec.clamps(node.op)
        if 0 <= low <= high < bound.size:
            return Bound(int(high) + 1, clamped=True)
    if bound.clamped:  # Floats that merely decide an index keep their usual distribution.
        from_floats = all(value.type.dtype.is_float for value in node.operands)
        return None if from_floats and not spec.copies else bound
    if bound.mapping and spec.work <= Work.REORDERS:
        return bound
    exact = bound.size <= exact_integers(node.results[0].type.dtype)
    return Bound(bound.size, bound.sure and spec.work <= Work.PICKS and exact)
