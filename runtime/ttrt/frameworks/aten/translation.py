"""A graph of PyTorch's operators as a JAX function."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import lax
from torch.fx import Graph, Node, map_arg

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.frameworks.aten import torch_private
from ttrt.frameworks.aten.checks import Checks
from ttrt.frameworks.aten.expansion import REFUSAL, SOURCE, ancestors, constant, expanded
from ttrt.frameworks.aten.table import (
    LOWERINGS,
    Lowering,
    Out,
    cast,
    is_static,
    jax_dtype,
    name_of,
)
from ttrt.stablehlo.arrays import to_numpy
from ttrt.stablehlo.module import Origin, origin_of

_SCOPE = re.compile(r"\bnode_(\d+)\b")
_STORAGE_SETTINGS = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")


class Translation:
    """A graph with no side effects, as a function of its placeholders.

    `origin` says where in the model each node of `graph` comes from. `is_optimized` is whether
    the compiler's optimization level is above 0.
    """

    def __init__(
        self, graph: Graph, origin: Callable[[Node], Origin], is_optimized: bool = False
    ) -> None:
        self._is_optimized = is_optimized
        core = expanded(graph)
        self._nodes: list[Node] = list(core.nodes)
        self._origin_of_source = origin
        self._checks = Checks(core, self._place)

    def __call__(self, *inputs: Any) -> list[Any]:
        values: dict[Node, Any] = dict(zip(self._nodes, inputs, strict=False))
        writing = [node for node in self._nodes if torch_private.writes(node.target)]
        needed = ancestors([self._nodes[-1], *writing])
        for number, node in enumerate(self._nodes):
            if node.op == "call_function" and node in needed:
                with jax.named_scope(f"node_{number}"):
                    values[node] = self._translated(node, values.__getitem__)
        return list(map_arg(self._nodes[-1].args[0], values.__getitem__))  # type: ignore[arg-type]

    def check(self, inputs: Sequence[torch.Tensor]) -> None:
        """Raise if, on these values of the placeholders, the translation would not be the graph."""
        self._checks(inputs)

    def origin(self, location: str) -> Origin:
        """Where in the PyTorch model an op with this JAX location comes from."""
        scopes = _SCOPE.findall(location)
        if not scopes:
            return Origin(origin_of(location).name.rpartition("/")[2], ())
        return self._origin(self._nodes[int(scopes[-1])])

    def _origin(self, node: Node) -> Origin:
        return self._origin_of_source(node.meta[SOURCE])

    def _place(self, node: Node) -> str:
        origin = self._origin(node)
        return f"{origin.place}{origin.name}"

    def _translated(self, node: Node, value_of: Callable[[Node], Any]) -> Any:
        try:
            return _lowered(node, value_of, self._is_optimized)
        except Error as error:
            error.within(self._place(node))
            raise
        except Exception as error:
            reason = abridged(str(error).partition("\n")[0], 240)
            raise UnsupportedError(
                f"{self._place(node)}: ttrt cannot lower this use of {node.target}: {reason}"
            ) from error


def _lowered(node: Node, value_of: Callable[[Node], Any], is_optimized: bool) -> Any:
    args: Any
    args, kwargs = map_arg((node.args, node.kwargs), value_of)
    example = node.meta["val"]
    if node.target is constant and isinstance(args[0], torch.Tensor):
        return jnp.asarray(to_numpy(args[0]).astype(jax_dtype(args[0].dtype)))
    if node.target is constant:
        raise UnsupportedError("ttrt cannot compute one of its results that is used")
    if node.target is operator.getitem:
        out = _out(example)
        result = jnp.zeros(out.shape, out.dtype) if 0 in out.shape else args[0][args[1]]
        return _as(out, result() if callable(result) else result)
    lowering = _lowering(node)
    several = isinstance(example, list | tuple)
    examples = [each for each in example if each is not None] if several else [example]
    out = _out(examples[0])._replace(node=node, is_optimized=is_optimized)
    if all(0 in each.shape for each in examples):
        return None if several else jnp.zeros(out.shape, out.dtype)
    settings = {name: each for name, each in kwargs.items() if name not in _STORAGE_SETTINGS}
    found = lowering(out, *args, **settings)
    return found if several else _as(out, found)


def _lowering(node: Node) -> Lowering:
    name = name_of(node.target)
    if name in LOWERINGS:
        return LOWERINGS[name]
    tags = getattr(node.target, "tags", ())
    if torch.Tag.nondeterministic_seeded in tags:
        raise UnsupportedError("it is random; call .eval() on the model, or pass the noise in")
    if torch.Tag.dynamic_output_shape in tags:
        raise UnsupportedError("the shape of its result depends on values, and a card's cannot")
    if torch.Tag.data_dependent_output in tags:
        raise UnsupportedError("it takes a value out of a tensor; keep the value in one")
    raise UnsupportedError(
        node.meta[REFUSAL] or f"ttrt has no lowering of {name}; write it with other operators"
    )


def _out(example: torch.Tensor) -> Out:
    if not is_static(example):
        raise UnsupportedError("the shape of its result depends on values, and a card's cannot")
    return Out(tuple(example.shape), jax_dtype(example.dtype))


def _as(out: Out, result: Any) -> Any:
    result = cast(result if isinstance(result, jax.Array) else jnp.asarray(result), out.dtype)
    return result if result.shape == out.shape else lax.reshape(result, out.shape)
