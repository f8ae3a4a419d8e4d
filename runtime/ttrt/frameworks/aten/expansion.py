"""Take the operators of a graph apart, until each has a lowering or cannot be taken further."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

from ttrt.errors import Error, abridged
from ttrt.frameworks.aten import torch_private
from ttrt.frameworks.aten.table import EXAMPLES, LOWERINGS, REWRITES, is_static, name_of, named

SOURCE = "ttrt_source"
"""In a node's meta: the node of the model's own graph that it is a part of."""
REFUSAL = "ttrt_refusal"
"""In a node's meta: why it could not be taken apart."""
ASSERTIONS = frozenset(named("_assert_async _assert_async.msg _linalg_check_errors"))
_MAX_DEPTH = 24


def constant(values: torch.Tensor) -> torch.Tensor:
    """What a node calls that stands for a tensor made inside a decomposition."""
    return values


def ancestors(nodes: Iterable[Node], through: Callable[[Node], bool] = lambda _: True) -> set[Node]:
    """The nodes, and all that they are computed from."""
    found, pending = set(nodes), list(nodes)
    while pending:
        operands = filter(through, pending.pop().all_input_nodes)
        pending += (new := [each for each in operands if each not in found])
        found.update(new)
    return found


def expanded(graph: Graph) -> Graph:
    expansion = _Expansion()
    inputs = [expansion.copy(node, node, {}) for node in graph.find_nodes(op="placeholder")]
    expansion.graph.output(expansion.inline(graph, inputs))
    return expansion.graph


class _Expansion:
    def __init__(self) -> None:
        self.graph = Graph()
        self._traced: dict[str, GraphModule | str] = {}
        """Layers repeat, so each operator is traced once for each kind of operands."""

    def inline(
        self, graph: Graph, inputs: Sequence[Any], source: Node | None = None, depth: int = 0
    ) -> Any:
        values: dict[Node, Any] = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
        needed = ancestors([node for node in graph.nodes if _has_effect(node)])
        for node in graph.nodes:
            if node in needed and node.op not in ("placeholder", "output"):
                values[node] = self._add(node, source or node, values, depth)
        return map_arg(graph.output_node().args[0], values.__getitem__)

    def copy(self, node: Node, source: Node, values: dict[Node, Any]) -> Node:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        target = node.target
        if node.op == "get_attr":
            target, args = constant, (operator.attrgetter(str(target))(node.graph.owning_module),)
        kind = "placeholder" if node.op == "placeholder" else "call_function"
        made = self.graph.create_node(kind, target, args, kwargs, name="node")
        # An operand that was taken apart may come with other strides, so these are noted now.
        examples = map_arg(node.args, lambda each: each.meta.get("val"))
        made.meta = {"val": node.meta.get("val"), SOURCE: source, EXAMPLES: examples}
        return made

    def _add(self, node: Node, source: Node, values: dict[Node, Any], depth: int) -> Any:
        if node.target is operator.getitem:
            results, at = map_arg(node.args, values.__getitem__)
            if isinstance(results, Node):
                return self.copy(node, results.meta[SOURCE], values)
            if (result := results[at]) is None and node.meta.get("val") is not None:  # type: ignore[index]
                result = self.graph.call_function(constant, (None,))
                result.meta = {"val": None, SOURCE: source}
            return result
        parts = self._parts(node) if depth < _MAX_DEPTH else None
        if isinstance(parts, GraphModule):
            operands = [values[each] for each in node.all_input_nodes]
            return self.inline(parts.graph, operands, source, depth + 1)
        made = self.copy(node, source, values)
        made.meta[REFUSAL] = parts
        return made

    def _parts(self, node: Node) -> GraphModule | str | None:
        name = name_of(node.target)
        if name in LOWERINGS or name in ASSERTIONS or torch_private.writes(node.target):
            return None
        rule = REWRITES.get(name) or torch_private.decomposition(node.target)
        operands: list[Any] = [each.meta.get("val") for each in node.all_input_nodes]
        if not rule or not all(map(is_static, operands)):
            return None
        places = {each: f"operand {at}" for at, each in enumerate(node.all_input_nodes)}
        kinds = [(x.dtype, x.shape, x.stride(), x.storage_offset()) for x in operands]
        key = repr((name, map_arg((node.args, node.kwargs), places.__getitem__), kinds))
        if key not in self._traced:
            self._traced[key] = _traced(rule, node, operands)
        return self._traced[key]


def _has_effect(node: Node) -> bool:
    return (
        node.op == "output"
        or name_of(node.target) in ASSERTIONS
        or torch_private.writes(node.target)
    )


def _traced(rule: Callable[..., Any], node: Node, operands: list[Any]) -> GraphModule | str:
    def apply(*tensors: torch.Tensor) -> Any:
        given = dict(zip(node.all_input_nodes, tensors, strict=True))
        args, kwargs = map_arg((node.args, node.kwargs), given.__getitem__)
        found = rule(*map(_mutable, args), **kwargs)
        if found is NotImplemented:
            raise NotImplementedError("torch has no decomposition of this case")
        wanted = node.meta.get("val")
        if isinstance(wanted, torch.Tensor):
            return _like(found, wanted)
        return list(map(_like, found, wanted)) if wanted else found

    try:
        return torch_private.trace(apply, operands)
    except Error as error:
        return str(error)
    except Exception as error:
        reason = abridged(str(error).strip().partition("\n")[0], 240)
        if "DataDependent" in type(error).__name__:
            reason = "it needs a tensor's values to decide what to compute"
        return f"ttrt cannot lower this use of {node.target}: {reason}"


def _mutable(argument: Any) -> Any:
    """A graph's lists are frozen, and some decompositions change those that they are given."""
    return list(argument) if isinstance(argument, list) else argument


def _like(found: Any, wanted: Any) -> Any:
    """A decomposition may give its result another dtype than the operator does."""
    both = isinstance(found, torch.Tensor) and isinstance(wanted, torch.Tensor)
    return found.to(wanted.dtype) if both else found
