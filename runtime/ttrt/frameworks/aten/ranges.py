"""The least and the greatest value that each integer tensor of a graph can have."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping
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
_VALUES_AND_POSITIONS = named("sort sort.stable topk max.dim min.dim cummax cummin")
_NOT_DATA = ("condition", "index", "indices")
_NUMBERS = ("fill_value", "value", "min", "max")


def is_integral(node: Node) -> bool:
    """Whether a node is a tensor of integers or booleans, or several results with some."""
    example = node.meta["val"]
    if is_static(example):
        return not example.is_floating_point() and not example.is_complex()
    return isinstance(example, list | tuple)


def of_dtype(dtype: torch.dtype) -> Span:
    return (
        Span(0, 1) if dtype == torch.bool else Span(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )


def of_values(tensor: torch.Tensor) -> Span:
    return Span(*map(int, tensor.long().aminmax())) if tensor.numel() else EMPTY


def of_node(node: Node, known: Mapping[Node, Span]) -> Span:
    """From the spans of its operands. That of its dtype, where no rule does better."""
    whole = of_dtype(node.meta["val"].dtype)
    if not node.meta["val"].numel():
        return EMPTY
    try:
        found = _by_rule(node, known)
    except KeyError:  # There is no rule, or an operand is not an integer.
        return whole
    return found if found.within(whole) else whole


def _by_rule(node: Node, known: Mapping[Node, Span]) -> Span:
    def span(value: Any) -> Span:
        if isinstance(value, Node):
            return known[value]
        return Span(math.floor(value), math.ceil(value)) if math.isfinite(value) else known[value]

    result = 0
    if node.target is operator.getitem:
        node, result = node.args  # type: ignore[assignment]
    name = name_of(node.target)
    if name in _VALUES_AND_POSITIONS:
        return _positions(node) if result else span(node.args[0])
    if name not in SELECTIONS and name not in _RULES:
        raise KeyError(name)
    given = by_name(node.target, node.args, node.kwargs)
    if name in SELECTIONS or (name == "aten::index_put" and not given["accumulate"]):
        return _hull(*map(span, _data(given)))
    return _RULES[name](node, given, span)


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


def _corners(function: Callable[..., int], *spans: Span) -> Span:
    """For a function that is monotonic in each argument."""
    ends = list(itertools.starmap(function, itertools.product(*spans)))
    return Span(min(ends), max(ends))


def _positions(node: Node, given: Any = None, span: Any = None) -> Span:
    shape = node.all_input_nodes[0].meta["val"].shape
    dim = by_name(node.target, node.args, node.kwargs)["dim"]
    return Span(0, (math.prod(shape) if dim is None or not shape else shape[dim]) - 1)


def _arithmetic(function: Callable[[int, int], int]) -> "_Rule":
    def rule(_: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
        other = _corners(operator.mul, span(given["other"]), span(given.get("alpha", 1)))
        return _corners(function, span(given["self"]), other)

    return rule


def _quotient(_: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
    x, y = span(given["self"]), span(given["other"])
    if x.low >= 0 and y.low > 0:
        return _corners(operator.floordiv, x, y)
    return _hull(x, Span(-x.high, -x.low), Span(0, 0))


def _remainder(_: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
    y = span(given["other"])
    return Span(min(y.low + 1, 0), max(y.high - 1, 0))


def _bits(_: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
    both = _hull(*map(span, given.values()))
    bound = 1 << max(both.high, ~both.low).bit_length()
    return Span(0 if both.low >= 0 else -bound, bound - 1)


def _sum(node: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
    terms = given["self"].meta["val"].numel() // node.meta["val"].numel()
    return _corners(operator.mul, span(given["self"]), Span(terms, terms))


def _running_sum(node: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
    return _corners(operator.mul, span(given["self"]), Span(1, _positions(node).high + 1))


def _iota(_: Node, given: dict[str, Any], span: Callable[[Any], Span]) -> Span:
    return _corners(lambda at: given["start"] + given["step"] * at, Span(0, given["length"] - 1))


def _unary(function: Callable[[Span], Span]) -> "_Rule":
    return lambda node, _, span: function(span(node.args[0]))


_Rule = Callable[[Node, dict[str, Any], Callable[[Any], Span]], Span]
_RULES: dict[str, _Rule] = {
    name: rule
    for names, rule in {
        "add.Tensor add.Scalar": _arithmetic(operator.add),
        "sub.Tensor sub.Scalar": _arithmetic(operator.sub),
        "mul.Tensor mul.Scalar": _arithmetic(operator.mul),
        "div.Tensor_mode div.Scalar_mode floor_divide": _quotient,
        "remainder.Tensor remainder.Scalar": _remainder,
        "bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor": _bits,
        "bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar": _bits,
        "sum.dim_IntList": _sum,
        "cumsum": _running_sum,
        "argmax argmin": _positions,
        "prims::iota": _iota,
        "_to_copy": _unary(lambda x: x),
        "neg": _unary(lambda x: Span(-x.high, -x.low)),
        "abs": _unary(lambda x: Span(0, max(x.high, -x.low))),
        "index_put": lambda node, _, span: of_dtype(node.meta["val"].dtype),
    }.items()
    for name in named(names)
}
