"""What must hold on each call, for a binary to compute what eager PyTorch does.

A card has 32-bit integers, and checks no index. So each int64 value must fit, and each index must
be in range. This is settled on the host, and the binary stays as a card would get it. Most demands
are proved from the spans of the operands, once or from the inputs of the call. For the others,
PyTorch computes the value itself.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node, map_arg

from ttrt.errors import Error, abridged
from ttrt.frameworks.aten import ranges
from ttrt.frameworks.aten.expansion import ASSERTIONS, SOURCE, ancestors
from ttrt.frameworks.aten.ranges import NARROW, SELECTIONS, Span, SpanRule, is_integral
from ttrt.frameworks.aten.table import is_static, name_of, named
from ttrt.frameworks.aten.torch_private import by_name

_ALONG_ONE_DIM = named("""
    index_select gather index_copy scatter.src scatter.reduce scatter_add scatter_reduce.two
""")
_SUBSCRIPTED = named("index.Tensor index_put")
_DIVISIONS = named("""
    div.Tensor_mode div.Scalar_mode floor_divide remainder.Tensor remainder.Scalar
    remainder.Scalar_Tensor fmod.Tensor fmod.Scalar
""")
_COMPARISONS = {
    f"aten::{name}.{kind}"
    for name in ("eq", "ne", "lt", "le", "gt", "ge")
    for kind in ("Tensor", "Scalar")
}
_ORDERINGS = SELECTIONS | _COMPARISONS | set(named("argmax argmin"))
_STRIDED = named("as_strided as_strided_copy as_strided_scatter")
_WHERE = "aten::where.self"
_HEADROOM = 32
"""A proof is tried for inputs this much greater, so that it lasts as many steps of decoding."""

_Values = Mapping[Node, torch.Tensor]


class _Demand(NamedTuple):
    user: Node
    """The node to name if the demand is not met."""
    value: Node
    span: Span | None
    """Where the value must lie. None: it must only be computed with no error."""
    complaint: str = ""


class Checks:
    def __init__(self, graph: Graph, place: Callable[[Node], str]) -> None:
        self._place = place
        self._inputs = list(graph.find_nodes(op="placeholder"))
        self._nodes = list(graph.nodes)
        self._varying = set(self._inputs)
        """The other nodes are the same on every call, and need to be looked at only once."""
        for node in self._nodes:
            if not self._varying.isdisjoint(node.all_input_nodes):
                self._varying.add(node)
        self._safe: dict[Node, Span] = {}
        """Spans of the inputs within which all is proved."""
        self._layouts = _layouts(self._nodes)
        self._watch([demand for node in self._nodes for demand in _demands(node)])
        self._watch(self._unproved({}))

    def __call__(self, tensors: Sequence[torch.Tensor]) -> None:
        inputs = dict(zip(self._inputs, tensors, strict=True))
        for node, user in self._layouts.items():
            if _layout(inputs[node]) != _layout(node.meta["val"]):
                raise Error(
                    f"{self._place(user)}: it depends on the strides and offset of an argument, "
                    "which are not those that it was compiled for; pass a .clone() of it"
                )
        on: dict[Node, list[_Demand]] = {}
        for demand in self._open(inputs):
            on.setdefault(demand.value, []).append(demand)
        if on:
            for node, value in self._computed(on, inputs):
                for demand in on[node]:
                    self._judge(demand, value, inputs)
            if not self._varying.issuperset(on):
                self._watch([each for each in self._demands if each.value in self._varying])

    def _open(self, inputs: _Values) -> list[_Demand]:
        """The demands that the spans of these inputs do not prove."""
        spans = {node: ranges.of_values(inputs[node]) for node in inputs if node in self._rules}
        if self._safe and all(span.within(self._safe[node]) for node, span in spans.items()):
            return []
        known = self._safe or spans
        wider = {
            node: Span(min(low, known[node].low), max(high + _HEADROOM, known[node].high))
            for node, (low, high) in spans.items()
        }
        if not self._unproved(wider):
            self._safe = wider
            return []
        return self._unproved(spans)

    def _watch(self, demands: list[_Demand]) -> None:
        self._demands = demands
        spanned = ancestors([each.value for each in demands if each.span], is_integral)
        self._rules = {
            node: SpanRule(node)
            for node in self._nodes
            if node in spanned and is_static(node.meta["val"])
        }

    def _unproved(self, inputs: Mapping[Node, Span]) -> list[_Demand]:
        narrow = {each.value for each in self._demands if each.span is NARROW}
        spans: dict[Node, Span] = {}
        assumed: dict[Node, Span] = {}
        for node, rule in self._rules.items():
            span = inputs.get(node) or rule(assumed)
            spans[node] = assumed[node] = span
            if node in narrow and not span.within(NARROW):  # Its users may count on its demand.
                assumed[node] = Span(max(span.low, NARROW.low), min(span.high, NARROW.high))
        return [x for x in self._demands if not (x.span and spans[x.value].within(x.span))]

    def _computed(self, wanted: Collection[Node], inputs: _Values) -> Iterator[tuple[Node, Any]]:
        """By eager PyTorch, in the graph's order."""
        needed = ancestors(wanted)
        nodes = [node for node in self._nodes if node in needed]
        last_user = {operand: node for node in nodes for operand in node.all_input_nodes}
        values: dict[Node, Any] = {}
        for node in nodes:
            values[node] = inputs[node].detach() if node in inputs else self._run(node, values)
            if node in wanted:
                yield node, values[node]
            for operand in node.all_input_nodes:
                if last_user[operand] is node:
                    del values[operand]

    def _run(self, node: Node, values: Mapping[Node, Any]) -> Any:
        def operand(each: Node) -> Any:
            viewed = "view" in name_of(node.target) and torch.is_tensor(values[each])
            return values[each].contiguous() if viewed else values[each]

        args, kwargs = map_arg((node.args, node.kwargs), operand)
        if "device" in kwargs:
            kwargs = {**kwargs, "device": torch.device("cpu")}
        try:
            with torch.autocast("cpu", enabled=False):
                return node.target(*args, **kwargs)  # type: ignore[operator]
        except (RuntimeError, IndexError, ValueError) as error:
            reason = abridged(str(error).strip().partition("\n")[0], 240)
            raise Error(f"{self._place(node)}: {reason}") from error

    def _judge(self, demand: _Demand, value: torch.Tensor, inputs: _Values) -> None:
        if not demand.span or ranges.of_values(value).within(demand.span):
            return
        outside = (value.long() < demand.span.low) | (value.long() > demand.span.high)
        if demand.span is NARROW:
            outside = outside & self._kept(demand.value, inputs)
        if outside.any():
            outlier = int(value.expand(outside.shape)[outside][0])
            raise Error(f"{self._place(demand.user)}: {demand.complaint.format(outlier)}")

    def _kept(self, start: Node, inputs: _Values) -> torch.Tensor:
        """The elements that matter. Code often computes nonsense that a `where` then drops."""
        reached = {start: None}
        for node in self._nodes:
            if _is_pointwise(node) and not reached.keys().isdisjoint(node.all_input_nodes):
                reached[node] = None
        choices: dict[Node, Any] = {x: x.args for x in reached if name_of(x.target) == _WHERE}
        conditions = dict(self._computed({args[0] for args in choices.values()}, inputs))
        kept: dict[Node, torch.Tensor] = {}
        for node in reversed(reached):
            kept[node] = torch.tensor(not node.users.keys() <= reached.keys(), device="cpu")
            for user in node.users.keys() & reached.keys():
                used = kept[user]
                if user in choices and choices[user][0] is not node:
                    condition, one, other = choices[user]
                    picks = conditions[condition]
                    used = used & (picks & (one is node) | ~picks & (other is node))
                kept[node] = kept[node] | used
        return kept[start]


def _is_pointwise(node: Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return torch.Tag.pointwise in tags or name_of(node.target) == "aten::_to_copy"


def _demands(node: Node) -> Iterator[_Demand]:
    name, example = name_of(node.target), node.meta.get("val", ())
    if name in ASSERTIONS:
        yield _Demand(node, node, None)
    if not is_static(example):
        return
    for index, size, from_the_end in _indices(node):
        if is_integral(index) and index.meta["val"].dtype.is_signed and example.numel():
            span = Span(-size * from_the_end, size - 1)
            yield _Demand(node, index, span, f"index {{}} is out of range for a size of {size}")
    if not is_integral(node):
        return
    if name in _DIVISIONS and example.numel():
        divisor = node.args[1]
        if isinstance(divisor, Node) or not divisor:
            yield _Demand(node, node, None)
    if example.dtype == torch.int64 and node.users and not _is_only_ordered(node):
        complaint = "the int64 value {} does not fit in a card's 32-bit integers"
        user = next(iter(node.users)) if node.op == "placeholder" else node
        yield _Demand(user if SOURCE in user.meta else node, node, NARROW, complaint)


def _indices(node: Node) -> Iterator[tuple[Node, int, bool]]:
    """Each tensor of indices, the size that it indexes, and whether it may count from the end."""
    name = name_of(node.target)
    if name not in ("aten::embedding", "aten::one_hot", *_ALONG_ONE_DIM, *_SUBSCRIPTED):
        return
    given = by_name(node.target, node.args, node.kwargs)
    shape = node.all_input_nodes[0].meta["val"].shape or (1,)
    if name == "aten::embedding":
        yield given["indices"], shape[0], False
    elif name == "aten::one_hot":
        yield given["self"], given["num_classes"], False
    elif name in _ALONG_ONE_DIM:
        yield given["index"], shape[given["dim"]], False
    else:
        dim = 0
        for index in given["indices"]:
            if index is not None:
                yield index, shape[dim], True
            is_mask = index is not None and index.meta["val"].dtype == torch.bool
            dim += index.meta["val"].ndim if is_mask else 1


def _is_only_ordered(node: Node) -> bool:
    """Such a value may be a limit of int64, for which that of int32 does as well."""
    users = (name_of(user.target) for user in node.users)
    return name_of(node.target) in SELECTIONS and all(name in _ORDERINGS for name in users)


def _layouts(nodes: Sequence[Node]) -> dict[Node, Node]:
    """The inputs whose place in memory the model looks at, each with the node that does."""
    sources = {node.meta[SOURCE]: node for node in nodes if SOURCE in node.meta}
    return {
        sources[each]: node
        for source, node in sources.items()
        if name_of(source.target) in _STRIDED and not _is_reshape(source)
        for each in ancestors([source])
        if each.op == "placeholder"
    }


def _is_reshape(node: Node) -> bool:
    """torch's own kernels use as_strided to set the strides of dimensions of size 1."""
    before, after = node.all_input_nodes[0].meta["val"], node.meta["val"]
    return name_of(node.target) == "aten::as_strided" and _layout(before) == _layout(after)


def _layout(tensor: torch.Tensor) -> object:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return [(size, stride) for size, stride in steps if size > 1], tensor.storage_offset()
