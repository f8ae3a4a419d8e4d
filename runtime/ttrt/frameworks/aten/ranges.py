"""The least and the greatest value that each integer tensor of a graph can have."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from ttrt.frameworks.aten.table import INT32, is_static, name_of, named
from ttrt.frameworks.aten.torch_private import by_name


class Span(NamedTuple):
    low: int
    high: int

    def within(self, other: "Span") -> bool:
        return self.low > self.high or (other.low <= self.low and self.high <= other.high)


EMPTY, NARROW = Span(0, -1), Span(INT32.min, INT32.max)

SELECTIONS = frozenset(
    named("""
    alias clone detach lift_fresh_copy view _unsafe_view squeeze.dim squeeze.dims unsqueeze expand
    permute cat slice.Tensor select.int split_with_sizes slice_scatter select_scatter diagonal flip
    unfold repeat constant_pad_nd copy full where.self amax amin maximum minimum clamp clamp.Tensor
    embedding index_select index.Tensor _unsafe_index.Tensor gather index_copy scatter.src
    """)
)
"""Each element of the result is an element of an operand, or a number that is given."""
_VALUES_AND_PLACES = named("sort sort.stable topk max.dim min.dim cummax cummin")
_NOT_DATA = ("condition", "index", "indices")
_NUMBERS = ("fill_value", "value", "min", "max")


def is_integral(node: Node) -> bool:
    """Whether a node is a tensor of integers or booleans, or several results with some."""
    example = node.meta["val"]
    if is_static(example):
        return not example.is_floating_point() and not example.is_complex()
    return isinstance(example, list | tuple)


def _of_dtype(dtype: torch.dtype) -> Span:
    return (
        Span(0, 1) if dtype == torch.bool else Span(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )


def of_values(tensor: torch.Tensor) -> Span:
    if tensor.numel() == 1:
        return Span(value := int(tensor), value)
    return Span(*map(int, tensor.long().aminmax())) if tensor.numel() else EMPTY


class SpanRule:
    """A node's span, from those of its operands. That of its dtype, where no rule does better."""

    def __init__(self, node: Node) -> None:
        self._whole = _of_dtype(node.meta["val"].dtype) if node.meta["val"].numel() else EMPTY
        has_rule = node.meta["val"].numel() and node.op != "placeholder"
        rule = _rule(node) if has_rule else None
        self._rule = rule if rule and all(map(_has_span, rule[1])) else None

    def __call__(self, known: Mapping[Node, Span]) -> Span:
        if not self._rule:
            return self._whole
        function, operands = self._rule
        spans = (
            known[x] if isinstance(x, Node) else Span(math.floor(x), math.ceil(x)) for x in operands
        )
        found = function(*spans)
        return found if found.within(self._whole) else self._whole


def _has_span(operand: Any) -> bool:
    return is_integral(operand) if isinstance(operand, Node) else math.isfinite(operand)


def _rule(node: Node) -> tuple[Callable[..., Span], Sequence[Any]] | None:
    """A function of spans, and the nodes or numbers whose spans it takes."""
    result = 0
    if node.target is operator.getitem:
        node, result = node.args  # type: ignore[assignment]
    name = name_of(node.target)
    if not hasattr(node.target, "overloadpacket"):
        return None
    given = by_name(node.target, node.args, node.kwargs)
    if name in SELECTIONS or (name == "aten::index_put" and not given["accumulate"]):
        return _hull, list(_data(given))
    if name == "aten::_to_copy" or (name in _VALUES_AND_PLACES and not result):
        return _hull, node.args[:1]
    if name in (*_VALUES_AND_PLACES, "aten::argmax", "aten::argmin"):
        return _hull, [0, _length(given) - 1]
    if name == "prims::iota":
        return _hull, [given["start"], given["start"] + given["step"] * (given["length"] - 1)]
    if name == "aten::sum.dim_IntList":
        terms = given["self"].meta["val"].numel() // node.meta["val"].numel()
        return _product, [given["self"], terms]
    if name == "aten::cumsum":
        return lambda x, terms: _hull(x, _product(x, terms)), [given["self"], _length(given)]
    return (
        (_POINTWISE[name], list(given.values())[: 2 + ("alpha" in given)])
        if name in _POINTWISE
        else None
    )


def _length(given: dict[str, Any]) -> int:
    """Of the dimension that an operator works along."""
    shape, dim = given["self"].meta["val"].shape, given["dim"]
    return int(math.prod(shape) if dim is None or not shape else shape[dim])


def _data(given: dict[str, Any]) -> Iterator[Any]:
    for name, value in given.items():
        if name in _NUMBERS and value is not None:
            yield value
        elif name not in _NOT_DATA:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (each for each in values if isinstance(each, Node))


def _hull(*spans: Span) -> Span:
    ends = [end for span in spans if span.low <= span.high for end in span]
    return Span(min(ends), max(ends)) if ends else EMPTY


def _product(x: Span, y: Span) -> Span:
    ends = [one * other for one in x for other in y]
    return Span(min(ends), max(ends))


def _negative(x: Span) -> Span:
    return Span(-x.high, -x.low)


def _sum(x: Span, y: Span, factor: Span) -> Span:
    term = _product(y, factor)
    return Span(x.low + term.low, x.high + term.high)


def _quotient(x: Span, y: Span) -> Span:
    if x.low >= 0 and min(y) > 0:
        return Span(x.low // y.high, x.high // y.low)
    return _hull(x, _negative(x), Span(0, 0))


def _bits(x: Span, y: Span) -> Span:
    both = _hull(x, y)
    bound = 1 << max(both.high, ~both.low).bit_length()
    return Span(0 if both.low >= 0 else -bound, bound - 1)


_BY_NAMES: dict[str, Callable[..., Span]] = {
    "add.Tensor add.Scalar": _sum,
    "sub.Tensor sub.Scalar": lambda x, y, factor: _sum(x, _negative(y), factor),
    "mul.Tensor mul.Scalar": _product,
    "div.Tensor_mode div.Scalar_mode floor_divide": _quotient,
    "remainder.Tensor remainder.Scalar": lambda _, y: Span(min(y.low + 1, 0), max(y.high - 1, 0)),
    "bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor": _bits,
    "bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar": _bits,
    "neg": _negative,
    "abs": lambda x: Span(0, max(x.high, -x.low)),
}
_POINTWISE = {name: rule for names, rule in _BY_NAMES.items() for name in named(names)}
