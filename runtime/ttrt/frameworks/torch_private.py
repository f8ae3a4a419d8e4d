"""The front end's calls into the private parts of torch: its tracers, pytrees and AOTAutograd."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.export._trace import _ignore_backend_decomps
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from torch.fx.node import map_aggregate
from torch.utils import _python_dispatch
from torch.utils import _pytree as pytree

GLOBAL_HOOKS = (
    torch.nn.modules.module._global_forward_pre_hooks,
    torch.nn.modules.module._global_forward_hooks,
)
MEMBER_TABLES = ("_parameters", "_buffers", "_modules")
"""The attributes of a module whose own entries pass for its attributes."""
MODULE_CALL = torch.nn.Module._call_impl.__code__
"""The code of the frame in which a module, as `self`, is called."""
VALUE_NEEDED = DataDependentOutputException, GuardOnDataDependentSymNode
_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool


def is_pytree(kind: type) -> bool:
    return _node_type(kind) in pytree.SUPPORTED_NODES


def pytree_parts(value: Any) -> tuple[list[Any], Any]:
    """Its children, and the context that `pytree_from` needs."""
    return pytree.SUPPORTED_NODES[_node_type(type(value))].flatten_fn(value)


def pytree_from(kind: type, children: list[Any], context: Any) -> Any:
    return pytree.SUPPORTED_NODES[_node_type(kind)].unflatten_fn(children, context)


def _node_type(kind: type) -> Any:
    is_named = issubclass(kind, tuple) and hasattr(kind, "_fields")
    return pytree.namedtuple if is_named and kind not in pytree.SUPPORTED_NODES else kind  # type: ignore[attr-defined]


def operator_name(target: Any) -> str:
    """As in `aten.add`, without the overload."""
    if hasattr(target, "_opname"):
        return f"{target.namespace}.{target._opname}"
    return str(getattr(target, "__name__", target))


@contextmanager
def keeping_whole(operators: Sequence[Any]) -> Iterator[None]:
    """Tracers record these composite operators, and not their parts, unless a gradient is asked."""
    keys = torch._C.DispatchKey

    def in_autograd(op: Any, whole: Any, *args: Any, **kwargs: Any) -> Any:
        learns = any(getattr(each, "requires_grad", False) for each in (*args, *kwargs.values()))
        if (learns and torch.is_grad_enabled()) or torch.autograd.forward_ad._current_level >= 0:
            return op._op_dk(keys.CompositeImplicitAutograd, *args, **kwargs)
        return whole(*args, **kwargs)

    undivided = dict.fromkeys(operators, lambda *_, **__: NotImplemented)
    with _override_composite_implicit_decomp(undivided):  # It puts the kernels back.
        for op in operators:
            kernels = op.py_kernels
            kernels[keys.AutogradCPU] = partial(in_autograd, op, kernels[keys.AutogradCPU])
            op._dispatch_cache.clear()
        yield


def outside_modes() -> AbstractContextManager[Any]:
    """Sets aside the dispatch modes that watch operators, such as tracers and counters."""
    context: AbstractContextManager[Any] = _python_dispatch._disable_current_modes()
    return context


class GraphRecorder(FakeTensorMode):
    """Records operators as a graph with no side effects, on tensors that have no values.

    It takes what is left after torch's functionalization. torch.export builds on the same two
    modes, and makes three passes for the same graph.
    """

    def __init__(self) -> None:
        super().__init__(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        self.graph = Graph()
        self.literals: list[tuple[torch.Tensor, Node]] = []
        """The further inputs, for tensors that the model's code spells out."""
        self._nodes: dict[int, Node] = {}
        self._last_number: Node | None = None
        self._is_listening = False

    @contextmanager
    def recording(self) -> Iterator[None]:
        functionalize = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)
        with (
            outside_modes(),
            _compiling_state_context(),
            _ignore_backend_decomps(),
            enable_python_dispatcher(),
            self,
            torch._C._ExcludeDispatchKeyGuard(functionalize),
            FunctionalTensorMode(),
            self._listening(True),
        ):
            yield

    @property
    def is_busy(self) -> bool:
        """Whether the code that runs is the tracers' own, and not the model's."""
        return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FUNCTIONAL) is None

    def input_like(self, tensor: torch.Tensor) -> tuple[torch.Tensor, Node]:
        """A new placeholder, on the CPU wherever `tensor` is."""
        with outside_modes():
            empty = torch.empty_like(tensor.detach(), device="meta")
            fake = FakeTensor(self, empty, torch.device("cpu"))
        return FunctionalTensor.to_functional(fake), self._noted(self._placeholder(), fake)

    def node_of(self, tensor: Any) -> Node:
        """What gives a recorded tensor the value that it has by now."""
        return self._nodes[id(tensor.from_functional())]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_the_models = self._is_listening and func.namespace != "prim"
        with self._listening(False):
            result = super().__torch_dispatch__(func, types, args, kwargs or {})
            if is_the_models and not isinstance(result, bool | int | float):
                self._record(func, args, kwargs or {}, result)
        return result

    def _record(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        if func is torch.ops.aten.lift_fresh.default and not isinstance(args[0], FakeTensor):
            self.literals.append((args[0], self._noted(self._placeholder(), result)))
        elif result is not NotImplemented and (id(result) not in self._nodes or result is None):
            operands = map_aggregate((args, kwargs), self._operand)
            node = self._noted(
                self.graph.create_node("call_function", func, *operands, "n"), result
            )
            for at, each in enumerate(result if isinstance(result, list | tuple) else ()):
                self._noted(self.graph.call_function(operator.getitem, (node, at)), each)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, _SYMBOLS):  # It was taken out of a tensor, which is refused later.
            return self._last_number
        if isinstance(value, torch.Tensor) and not isinstance(value, FakeTensor):
            self.literals.append((value, self._noted(self._placeholder(), self.from_tensor(value))))
            return self.literals[-1][1]
        return self._nodes[id(value)] if isinstance(value, FakeTensor) else value

    def _placeholder(self) -> Node:
        return self.graph.placeholder(f"input_{len(self._nodes)}")

    def _noted(self, node: Node, value: Any) -> Node:
        node.meta["val"], self._nodes[id(value)] = value, node
        if isinstance(value, _SYMBOLS) or torch.Tag.dynamic_output_shape in getattr(
            node.target, "tags", ()
        ):
            self._last_number = node
        return node

    @contextmanager
    def _listening(self, is_listening: bool) -> Iterator[None]:
        was, self._is_listening = self._is_listening, is_listening
        try:
            yield
        finally:
            self._is_listening = was


def is_recorded(tensor: torch.Tensor) -> bool:
    """Whether it was made under a recorder, or under a transform such as vmap."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return is_wrapped or isinstance(tensor, FunctionalTensor)


def was_rebound(tensor: Any) -> bool:
    """Whether a recorded input was given another shape or storage, in place."""
    changes = torch._functionalize_has_metadata_mutation, torch._functionalize_was_storage_changed
    return isinstance(tensor, FunctionalTensor) and any(change(tensor.elem) for change in changes)


def has_own_operators(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def through_autograd(
    graph: GraphModule, examples: Sequence[Any], compiler: Callable[[GraphModule, str], Any]
) -> Callable[..., Any]:
    """`compiler` gets each graph of operators and its role, and gives a function of its inputs."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch._aot_autograd.utils import make_boxed_func

    def compiling(role: str) -> Callable[..., Any]:
        return lambda part, _: make_boxed_func(compiler(part, role))

    backend = aot_autograd(
        inference_compiler=compiling("inference"),
        fw_compiler=compiling("forward"),
        bw_compiler=compiling("backward"),
        keep_inference_input_mutations=True,
    )
    compiled: Callable[..., Any] = backend(graph, examples)
    return compiled


def sizes_given(sizes: Sequence[Any], symbols: Sequence[Any], values: Sequence[Any]) -> list[int]:
    """Sizes that Dynamo has left open, when a graph's inputs `symbols` have these values."""
    pairs = zip(symbols, values, strict=True)
    known = {each.node.expr: value for each, value in pairs if isinstance(each, torch.SymInt)}
    return [size if isinstance(size, int) else int(size.node.expr.subs(known)) for size in sizes]


def dynamo_input_name(node: Node) -> str:
    source = getattr(node, "_dynamo_source", None)
    text = source.name if source else node.name
    return dynamo_path(text() if callable(text) else text) or node.name


def dynamo_path(source: str) -> str:
    """From `L['self']._modules['fc']._parameters['weight']` to `fc.weight`."""
    inner = re.sub(r"^(\w+\()+|\)+$|\b[LG](?=\[)|\b___stack\d+", "", source)
    words = (word for word in re.findall(r"\w+", inner) if word not in MEMBER_TABLES)
    return re.sub(r"^((self|fn)(\.|$)|(args\.0|kwargs)\.)", "", ".".join(words))


def module_in_dynamo() -> object:
    """The `self` of the frame that Dynamo is compiling, if it has one."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    variables = InstructionTranslator.current_tx().f_locals
    found = variables.get("self"), variables.get("fn"), *variables.get("args", ())[:1]
    return next((each for each in found if isinstance(each, torch.nn.Module)), None)
