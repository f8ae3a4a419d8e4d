"""Run a PyTorch model on stand-ins for its tensors: to record its graph, or to spare them."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Interpreter, Node
from torch.overrides import TorchFunctionMode

from ttrt.errors import Error, UnsupportedError
from ttrt.frameworks import torch_private
from ttrt.frameworks.aten import KEPT_WHOLE, Plainer
from ttrt.frameworks.lowering import tracing_error
from ttrt.stablehlo.module import Origin

_ORIGIN = "ttrt_origin"
_TRACE_LINE = re.compile(r'File "(.*)", line (\d+)')
_SET_DATA, _GET_GRAD = torch.Tensor.data.__set__, torch.Tensor.grad.__get__  # type: ignore


class Substitution(TorchFunctionMode):
    """Gives torch's functions stand-ins in the place of tensors, wherever the model keeps those.

    Under any such mode, torch's own modules leave their fast paths, some of which give other
    values. So an eager run under it takes the path that was recorded.
    """

    def __init__(self) -> None:
        self._stand_ins: dict[int, torch.Tensor] = {}
        self._originals: dict[int, torch.Tensor] = {}

    def replace(self, tensor: torch.Tensor, stand_in: torch.Tensor) -> None:
        self._stand_ins[id(tensor)], self._originals[id(stand_in)] = stand_in, tensor

    def stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._stand_ins.get(id(tensor), tensor)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func == _SET_DATA:  # That would bind a stand-in anew, and nobody would know.
            if len({(each.shape, each.dtype) for each in args}) > 1:
                raise ValueError("setting .data to another shape or dtype is not supported")
            func = torch.Tensor.copy_
        keywords = {name: self._swapped(each) for name, each in (kwargs or {}).items()}
        result = func(*self._swapped(args), **keywords)
        return self._originals.get(id(result), result)  # As from `self.total += x`.

    def _swapped(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.stand_in(value)
        return type(value)(map(self._swapped, value)) if type(value) in (list, tuple) else value


class GraphInput(NamedTuple):
    tensor: torch.Tensor
    stand_in: torch.Tensor
    node: Node


class Capture(Substitution):
    """Each tensor that the model touches becomes an input of the graph."""

    def __init__(self, path_of: Callable[[object], str]) -> None:
        super().__init__()
        self.inputs: list[GraphInput] = []
        self._recorder = torch_private.GraphRecorder()
        self._path_of = path_of
        self._outside: FrameType | None = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._outside = sys._getframe(2)
        try:
            with (
                torch.no_grad(),
                nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"),
                torch_private.keeping_whole(KEPT_WHOLE),
                self._recorder.recording(),
                Plainer(),  # type: ignore[no-untyped-call]
            ):
                yield
        except Error:
            raise
        except torch_private.VALUE_NEEDED as error:
            reason = "it needs a tensor's value, as for an `if` or a size; try torch.where"
            raise tracing_error("PyTorch cannot trace the model", error, reason) from error
        except Exception as error:
            raise tracing_error("PyTorch cannot trace the model", error) from error

    def new_input(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout != torch.strided or torch_private.has_own_operators(tensor):
            kind = type(tensor).__name__ if tensor.layout == torch.strided else tensor.layout
            raise UnsupportedError(f"a tensor of the kind {kind} is not supported; make it dense")
        self.inputs.append(GraphInput(tensor, *self._recorder.input_like(tensor)))
        return self.inputs[-1].stand_in

    def stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._stand_ins and not torch_private.is_recorded(tensor):
            self.replace(tensor, self.new_input(tensor))
        return super().stand_in(tensor)

    def node_of(self, tensor: torch.Tensor) -> Node:
        return self._recorder.node_of(self.stand_in(tensor))

    def finished(self, outputs: Sequence[Node]) -> Graph:
        """The tensors that the model's code spells out become further inputs."""
        self.inputs += [GraphInput(x, x, node) for x, node in self._recorder.literals]
        self._recorder.graph.output(tuple(outputs))
        return self._recorder.graph

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if self._recorder.is_busy:
            return func(*args, **(kwargs or {}))
        if func == _GET_GRAD and not torch_private.is_recorded(args[0]):
            raise ValueError("reading .grad is not supported; pass the gradient as an argument")
        result = super().__torch_function__(func, types, args, kwargs)
        nodes = reversed(self._recorder.graph.nodes)
        if new := list(takewhile(lambda node: _ORIGIN not in node.meta, nodes)):
            origin = self._caller()
            for node in new:
                node.meta[_ORIGIN] = origin
        return result

    def _swapped(self, value: Any) -> Any:
        """A model on the meta device is recorded as if on the CPU."""
        is_meta = isinstance(value, torch.device) and value.type == "meta"
        return torch.device("cpu") if is_meta else super()._swapped(value)

    def _caller(self) -> Origin:
        frames, path = [], ""
        frame: FrameType | None = sys._getframe(2)
        while frame and frame is not self._outside:
            if frame.f_code is run_graph.__code__:
                return _noted(frame.f_locals["node"])
            frames.append((frame.f_code.co_filename, frame.f_lineno))
            if not path and frame.f_code is torch_private.MODULE_CALL:
                path = self._path_of(frame.f_locals["self"])
            frame = frame.f_back
        return Origin(path, [Origin(path, frames).frame or frames[0]])


def run_graph(module: GraphModule, *args: Any) -> Any:
    """Call it node by node, so that a capture can tell where in the model each one comes from."""
    interpreter = Interpreter(module, garbage_collect_values=False)
    interpreter.args_iter = iter(args)
    for node in module.graph.nodes:
        interpreter.env[node] = interpreter.run_node(node)
    return interpreter.env[node]


def _noted(node: Node) -> Origin:
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    paths = [torch_private.dynamo_path(path) for path, _ in modules.values()]
    lines = _TRACE_LINE.findall(node.meta.get("stack_trace") or "")
    return Origin(paths[-1] if paths else "", [(file, int(line)) for file, line in lines[::-1]])


def origin_of_node(node: Node) -> Origin:
    """The module's path and the operator, and the line that called it."""
    path, frames = node.meta.get(_ORIGIN, ("", ()))
    return Origin(f"{path}/{torch_private.operator_name(node.target)}".lstrip("/"), frames)
