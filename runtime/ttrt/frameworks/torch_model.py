"""A PyTorch module or function, as StableHLO for as long as it stays what it is."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import torch
from torch.fx import Node

from ttrt.errors import Error, UnsupportedError, abridged, located
from ttrt.frameworks.aten import Translation, jax_dtype
from ttrt.frameworks.aten.expansion import ancestors
from ttrt.frameworks.capture import origin_of_node
from ttrt.frameworks.lowering import lowered, resolved
from ttrt.frameworks.recording import Recording
from ttrt.frameworks.settings import Leaf, Role, Settings
from ttrt.frameworks.sharding import with_names
from ttrt.frameworks.state import ModelState
from ttrt.frameworks.structures import Flattener, Structure, difference, rebuild
from ttrt.gc_pause import gc_paused
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.shards import Shard, span_of


class TorchModel:
    framework = "PyTorch"
    is_translated = True

    @gc_paused()
    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        names: Sequence[str],
        settings: Settings = Settings(),  # noqa: B008
    ) -> None:
        """`names` has one for each positional argument."""
        self._function, self._names = function, names
        given, structure = self._flatten(args, kwargs)
        self._roots = [function, *given.fixed]
        self.state = ModelState(self._roots)
        self.recording = Recording(function, len(args), structure, given.tensors, self.state)
        self._held = self.recording.held(self.state)
        self.known_apart: object = None
        """Where the inputs lay when they were last found to share no memory that is written."""
        is_optimized = str((settings.options or {}).get("optimization_level", 0)) != "0"
        self.translation = Translation(self.recording.graph, origin_of_node, is_optimized)

        self.leaves = [_as_weight(leaf, settings.weights) for leaf in self.recording.leaves]
        results = [self.leaves[at] for at in self.recording.written] + self.recording.made
        _require_no_float64(self.recording, len(given.tensors))
        unused = _leaves_of(self.state)
        read = zip(given.tensors + self._held, self.leaves, strict=True)
        self.settings = with_names(settings, [*read, *((each.example, each) for each in unused)])
        module = getattr(function, "__self__", function)
        settings = resolved(self.settings, module, [*self.leaves, *results, *unused])
        self.arguments = [self.leaves[at] for at in self.recording.order]
        types = list(map(_jax_type, self.arguments))
        origin = self.translation.origin
        self.lowered = lowered(self.translation, types, self.arguments, results, settings, origin)

    @property
    def text(self) -> str:
        return self.lowered.text

    def change(self) -> str | None:
        """Other tensors and objects of the same kinds are taken as they come."""
        if not self.state.is_current():
            now = ModelState(self._roots)
            if path := now.difference(self.state):
                return path
            self.state, self._held = now, self.recording.held(now)
        return _first_misfit(self._held, self.leaves[len(self.leaves) - len(self._held) :])[0]

    def again(self, settings: Settings | None = None) -> "TorchModel":
        examples = [leaf.example for leaf in self.leaves]
        items = list(rebuild(self.recording.arguments, examples, {}).items())
        args, kwargs = items[: len(self._names)], dict(items[len(self._names) :])
        values = tuple(value for _, value in args)
        return TorchModel(self._function, values, kwargs, self._names, settings or self.settings)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_TorchCall":
        given, structure = self._flatten(args, kwargs)
        if structure != self.recording.arguments:
            raise Error(
                "the arguments differ from those that the model was compiled for: "
                f"{difference(self.recording.arguments, structure)}; compile it again for these"
            )
        name, how = _first_misfit(given.tensors, self.leaves)
        if name:
            raise Error(f"{abridged(name)} {how}; compile it again for this one")
        return _TorchCall(self, given, given.tensors + self._held)

    def shards(self, array: torch.Tensor, placement: Placement) -> list[Shard]:
        return placement.split(array.detach())

    def _flatten(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Flattener, Structure]:
        names = [*self._names, *(f"args_{at}" for at in range(len(self._names), len(args)))]
        named = dict(zip(names, args, strict=False))
        if twice := named.keys() & kwargs:
            raise Error(f"{min(twice)} is given both by position and by name")
        flattener = Flattener()
        return flattener, flattener.flatten(named | dict(sorted(kwargs.items())))


def _as_weight(leaf: Leaf, arguments: Sequence[str]) -> Leaf:
    is_named = any(f"{leaf.name}.".startswith(f"{name}.") for name in arguments)
    return leaf._replace(role=Role.WEIGHT) if is_named and leaf.role is Role.ACTIVATION else leaf


def _require_no_float64(recording: Recording, given: int) -> None:
    """A card has none. Constants and scalars may be narrowed, but not what a caller relies on."""
    inputs = zip(recording.graph.find_nodes(op="placeholder"), recording.order, strict=True)
    for node, at in inputs:
        name, example = recording.leaves[at].name, recording.leaves[at].example
        is_data = at < given or isinstance(example, torch.nn.Parameter)
        if is_data and example.dtype == torch.float64 and example.ndim:
            for user in (each for each in node.users if not _narrows(each)):
                raise _no_float64(user, abridged(name))
    for node in recording.graph.output_node().all_input_nodes:
        if node.meta["val"].dtype == torch.float64 and not _is_from_scalars(node):
            raise _no_float64(node, "a result of the model")


def _is_from_scalars(node: Node) -> bool:
    """Dynamo makes such tensors of Python's floats, and keeps them for the backward pass."""
    return not any(getattr(each.meta["val"], "ndim", 0) for each in ancestors([node]))


def _narrows(node: Node) -> bool:
    is_cast = node.target is torch.ops.aten._to_copy.default
    return is_cast and node.meta["val"].dtype in (torch.float32, torch.bfloat16)


def _no_float64(node: Node, what: str) -> Error:
    return UnsupportedError(
        f"{origin_of_node(node).place}{what} is float64, which a card would compute in float32; "
        "convert it with .float()"
    )


def _leaves_of(state: ModelState) -> list[Leaf]:
    """A pattern may speak of a weight that these arguments leave unused."""
    tensors = (each for each in state.objects if isinstance(each, torch.nn.Parameter))
    return [Leaf(tuple(state.names_of(each)), each, Role.WEIGHT) for each in tensors]


def _jax_type(leaf: Leaf) -> Any:
    with located(abridged(leaf.name)):
        return jax.ShapeDtypeStruct(leaf.example.shape, jax_dtype(leaf.example.dtype))


def _first_misfit(
    tensors: Sequence[torch.Tensor], leaves: Sequence[Leaf]
) -> tuple[str | None, str]:
    for tensor, (names, wanted, _) in zip(tensors, leaves, strict=False):
        if tensor.shape != wanted.shape or tensor.dtype != wanted.dtype:
            now, was = (f"{each.dtype}{list(each.shape)}" for each in (tensor, wanted))
            return names[0], f"is {now}, and the model was compiled for {was}"
    return None, ""


class _TorchCall:
    def __init__(self, model: TorchModel, given: Flattener, tensors: list[torch.Tensor]) -> None:
        self._recording, self._state = model.recording, model.state
        self._given, self._tensors = given, tensors
        self.inputs = [tensors[at] for at in model.recording.order]
        for tensor, leaf in zip(self.inputs, model.arguments, strict=True):
            if not tensor.is_cpu or tensor.layout is not torch.strided:
                raise Error(_unreadable(tensor, abridged(leaf.name)))
        if model.recording.written:
            places = [(tensor.data_ptr(), tensor.stride()) for tensor in self.inputs]
            if places != model.known_apart:
                _require_apart(self.inputs, model.arguments)
                model.known_apart = places
        model.translation.check(self.inputs)

    def finish(self, outputs: Sequence[Sequence[Shard]], placements: Sequence[Placement]) -> Any:
        values = self._typed(map(Placement.join, placements, outputs))
        given = (x for x in self._given.tensors if not isinstance(x, torch.nn.Parameter))
        if torch.is_grad_enabled() and (learning := [x for x in given if x.requires_grad]):
            barred: Any = _NoGradient.apply
            values = [barred(value, *learning) for value in values]
        return self._recording.replay(self._tensors, values, self._given.objects, self._state)

    def result(self, values: Sequence[Shard]) -> Any:
        return self._recording.result(self._tensors, self._typed(values), self._state)

    def expected(self) -> list[Shard]:
        return self._recording.eager(self._tensors, self._state)

    def _typed(self, values: Iterable[Shard]) -> list[torch.Tensor]:
        pairs = zip(values, self._recording.outputs, strict=True)
        return [
            x
            if x.dtype is like.dtype and x.shape == like.shape
            else x.to(like.dtype).reshape(like.shape)
            for x, like in pairs
        ]


def _unreadable(tensor: torch.Tensor, name: str) -> str:
    if tensor.is_meta:
        return f"{name} is on the meta device, and has no values; only check() needs none"
    return f"{name} is not a dense tensor on the CPU; try .to_dense().cpu()"


def _require_apart(tensors: Sequence[torch.Tensor], leaves: Sequence[Leaf]) -> None:
    """A binary's inputs are separate, so a write to one would not show in another."""
    filled = ((at, x) for at, x in enumerate(tensors) if x.numel())
    spans = sorted((x.data_ptr(), span_of(x) * x.itemsize, at) for at, x in filled)
    reaching: list[tuple[int, Leaf]] = []
    for start, extent, at in spans:
        reaching = [each for each in reaching if each[0] > start]
        for _, other in reaching:
            if Role.CACHE in (other.role, leaves[at].role):
                both = " and ".join(sorted(abridged(x.name) for x in (other, leaves[at])))
                raise Error(f"{both} share memory, and the model writes to it; pass a .clone()")
        reaching.append((start + extent, leaves[at]))


class _NoGradient(torch.autograd.Function):
    """Stops a backward pass that would otherwise go round the model, and miss its share."""

    @staticmethod
    def forward(_: Any, value: torch.Tensor, *arguments: torch.Tensor) -> torch.Tensor:
        return value.clone()

    @staticmethod
    def backward(_: Any, *gradients: torch.Tensor) -> None:
        raise UnsupportedError(
            'ttrt.compile gives no gradients; use torch.compile(backend="ttrt"), or .detach()'
        )
