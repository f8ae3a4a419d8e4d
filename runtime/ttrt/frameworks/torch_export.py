"""Capture a PyTorch function of tensors with torch.export, and restate its graph in JAX."""

import operator
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import jax
import torch
import torch.fx.traceback
from torch._decomp import decomposition_table
from torch.export import ExportedProgram
from torch.fx import Node
from torch.overrides import TorchFunctionMode

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.frameworks.aten import LOWERINGS, jax_dtype
from ttrt.frameworks.aten.indexing import index_copy_by_selection
from ttrt.frameworks.aten.table import Lowering
from ttrt.frameworks.lowering import tracing_error
from ttrt.stablehlo.module import Origin, origin_of

_FRAMES = "ttrt_frames"
_TRACE_LINE = re.compile(r'File "(.*)", line (\d+)')
_SCOPE = re.compile(r"\bnode_(\d+)\b")
_STORAGE_SETTINGS = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")
_DECOMPOSITION_ROUNDS = 4


class NotingFrames(TorchFunctionMode):
    """Notes on each node the frames that made it. torch keeps only those of `forward` methods."""

    def __init__(self) -> None:
        self._outside = sys._getframe(1)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self._outside:
            frames.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        with torch.fx.traceback.annotate({_FRAMES: Origin("", frames).frame}):
            return func(*args, **(kwargs or {}))


def export(module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> ExportedProgram:
    """A graph with no side effects, in the operators that have lowerings where that can be."""
    try:
        with torch.no_grad(), torch.fx.traceback.preserve_node_meta(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # torch's, about its own calls.
            return _decomposed(torch.export.export(module, tuple(tensors), strict=False))
    except Error:
        raise
    except Exception as error:
        raise tracing_error("torch.export cannot capture the model", error) from error


def _decomposed(program: ExportedProgram) -> ExportedProgram:
    table = torch.export.default_decompositions().materialize()
    table = {op: rule for op, rule in table.items() if not _keeps(op)}
    for _ in range(_DECOMPOSITION_ROUNDS):
        program = program.run_decompositions(table)
        missing = {node.target for node in _calls(program) if _name(node) not in LOWERINGS}
        further = {op: decomposition_table[op] for op in missing if op in decomposition_table}
        if further.keys() <= table.keys():
            break
        table |= further
    return program


def _keeps(op: Any) -> bool:
    """Whether to lower an operator whole, though torch could take it apart."""
    return op._opname in ("linear", "scaled_dot_product_attention", "index_copy", "silu", "unfold")


def _calls(program: ExportedProgram) -> list[Node]:
    return [node for node in program.graph.nodes if node.op == "call_function"]


def _name(node: Node) -> str:
    return str(getattr(node.target, "_opname", None) or getattr(node.target, "__name__", ""))


def _origin(node: Node) -> Origin:
    """The module's path and the operator, and the line that called it."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    path = re.sub(r"^(model\.?|L\['self'\]\.?)", "", paths[-1] if paths else "")
    noted = (node.meta.get("custom") or {}).get(_FRAMES)
    traced = _TRACE_LINE.findall(node.meta.get("stack_trace") or "")
    frames = [noted] if noted else [(file, int(line)) for file, line in reversed(traced)]
    return Origin(f"{path}/aten.{_name(node)}".lstrip("/"), frames)


class Translation:
    """An exported graph as a JAX function of its placeholders."""

    def __init__(self, program: ExportedProgram) -> None:
        self._nodes: list[Node] = list(program.graph.nodes)

    def __call__(self, *inputs: Any) -> list[Any]:
        values: dict[Node, Any] = dict(zip(self._nodes, inputs, strict=False))
        for number, node in enumerate(self._nodes):
            if node.op == "call_function" and node.users:  # The rest only assert.
                with jax.named_scope(f"node_{number}"):
                    values[node] = _translate(node, values.__getitem__)
        return list(torch.fx.map_arg(self._nodes[-1].args[0], values.__getitem__))  # type: ignore[arg-type]

    def origin(self, location: str) -> Origin:
        """Where in the PyTorch model an op with this JAX location comes from."""
        scopes = _SCOPE.findall(location)
        if not scopes:
            return Origin(origin_of(location).name.rpartition("/")[2], ())
        return _origin(self._nodes[int(scopes[-1])])


def _translate(node: Node, value_of: Callable[[Node], Any]) -> Any:
    origin = _origin(node)
    try:
        if node.op == "call_function" and node.target is operator.getitem:
            result = value_of(node.args[0])[node.args[1]]  # type: ignore[arg-type]
            if result is None:
                raise UnsupportedError("the indices of a pool are not supported")
            return result
        return _lowered(node, value_of)
    except Error as error:
        error.within(f"{origin.place}{origin.name}")
        raise
    except Exception as error:
        reason = abridged(str(error).partition("\n")[0], 240)
        raise UnsupportedError(
            f"{origin.place}{origin.name}: ttrt cannot lower this use of {node.target}: {reason}"
        ) from error


def _lowering(node: Node) -> Lowering:
    """The compiler writes to a cache in place even if it is a constant that others share."""
    if _name(node) == "index_copy" and _name(node.all_input_nodes[0]) in ("full", "full_like"):
        return index_copy_by_selection
    return LOWERINGS[_name(node)]


def _lowered(node: Node, value_of: Callable[[Node], Any]) -> Any:
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()) and (
        _name(node) not in LOWERINGS
    ):
        raise UnsupportedError("it is random; call .eval() on the model, or pass the noise in")
    if _name(node) not in LOWERINGS:
        raise UnsupportedError("ttrt has no lowering of this operator; write it with others")
    example = node.meta["val"]
    examples = list(example) if isinstance(example, list | tuple) else [example]
    if not all(type(size) is int for each in examples for size in each.shape):
        raise UnsupportedError("the shape of its result depends on values, and a card's cannot")
    outs = [jax.ShapeDtypeStruct(each.shape, jax_dtype(each.dtype)) for each in examples]
    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), value_of)
    settings = {name: each for name, each in kwargs.items() if name not in _STORAGE_SETTINGS}
    found = _lowering(node)(outs[0], *args, **settings)
    results = [
        None if result is None else jax.numpy.asarray(result).astype(out.dtype).reshape(out.shape)
        for result, out in zip(found if isinstance(found, list) else [found], outs, strict=True)
    ]
    return results if isinstance(example, list | tuple) else results[0]
