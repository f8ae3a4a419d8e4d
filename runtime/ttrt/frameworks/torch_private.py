"""The front end's calls into the private parts of torch: its tracers, pytrees and AOTAutograd."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._export.utils import _compiling_state_context
from torch._higher_order_ops.effects import has_effects
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.export._trace import _ignore_backend_decomps
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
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
    return f"{target.namespace}.{target._opname}" if hasattr(target, "_opname") else target.__name__


def keeping_whole(operators: Iterable[Any]) -> AbstractContextManager[None]:
    """Tracers record these operators, where they would record the parts. They get no gradient."""
    composite = (each for each in operators if getattr(each, "_can_decompose", bool)())
    context: AbstractContextManager[None] = _override_composite_implicit_decomp(
        dict.fromkeys(composite, lambda *_, **__: NotImplemented)
    )
    return context


def outside_modes() -> AbstractContextManager[Any]:
    """Sets aside the dispatch modes that watch operators, such as tracers and counters."""
    context: AbstractContextManager[Any] = _python_dispatch._disable_current_modes()
    return context


class _Functionalizing(FunctionalTensorMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func._schema.returns or not has_effects(func):
            return super().__torch_dispatch__(func, types, args, kwargs)
        # It only checks or prints, and needs no token to keep its place in the graph.
        plain = pytree.tree_map_only(FunctionalTensor, FunctionalTensor.from_functional, args)
        return func(*plain, **(kwargs or {}))


class GraphRecorder:
    """Records operators as a graph with no side effects, on tensors that have no values.

    These are the tracers behind torch.export, which makes three passes for the same graph.
    """

    def __init__(self) -> None:
        self.graph = Graph()
        self._tracer = proxy_tensor.PythonKeyTracer()
        self._tracer.root, self._tracer.graph = torch.nn.Module(), self.graph
        self._tracer.tensor_attrs = {}
        self._fake = FakeTensorMode(
            allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True
        )

    @contextmanager
    def recording(self) -> Iterator[None]:
        functionalize = torch._C.DispatchKeySet(torch._C.DispatchKey.Functionalize)
        with (
            outside_modes(),
            _compiling_state_context(),
            _ignore_backend_decomps(),
            enable_python_dispatcher(),
            self._fake,
            proxy_tensor.ProxyTorchDispatchMode(self._tracer, "fake"),
            torch._C._ExcludeDispatchKeyGuard(functionalize),
            _Functionalizing(),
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
            fake = FakeTensor(self._fake, empty, torch.device("cpu"))
        proxy = self._tracer.create_proxy("placeholder", f"input_{len(self.graph.nodes)}", (), {})
        proxy_tensor.track_tensor_tree(fake, proxy, constant=None, tracer=self._tracer)
        return FunctionalTensor.to_functional(fake), proxy.node

    def node_of(self, tensor: Any) -> Node:
        """What gives a recorded tensor the value that it has by now."""
        node: Node = self._tracer.unwrap_proxy(tensor.from_functional()).node  # type: ignore[attr-defined]
        return node

    def constant(self, node: Node) -> torch.Tensor:
        """The value of a `get_attr` node."""
        value: torch.Tensor = getattr(self._tracer.root, str(node.target))
        return value


def is_recorded(tensor: torch.Tensor) -> bool:
    """Whether it was made under a recorder, or under a transform such as vmap."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return is_wrapped or isinstance(tensor, FunctionalTensor)


def was_rebound(tensor: Any) -> bool:
    """Whether a recorded input was given another shape or storage, in place."""
    changes = torch._functionalize_has_metadata_mutation, torch._functionalize_was_storage_changed  # type: ignore[attr-defined]
    return isinstance(tensor, FunctionalTensor) and any(change(tensor.elem) for change in changes)


def has_own_operators(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def through_autograd(
    graph: GraphModule, examples: Sequence[Any], compiler: Callable[[GraphModule, str], Any]
) -> Callable[..., Any]:
    """`compiler` gets each graph of operators and its role, and gives a function of its inputs."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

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
