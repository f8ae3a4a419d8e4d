"""A PyTorch module or function, as a function of tensors and then as StableHLO."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import torch
from torch.export.graph_signature import InputKind, OutputKind

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.frameworks import structures
from ttrt.frameworks.aten import Translation, jax_dtype
from ttrt.frameworks.lowering import Argument, stablehlo_of
from ttrt.frameworks.structures import Flattener, Structure, rebuild
from ttrt.frameworks.torch_export import NotingFrames, export, origin_of_node
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.shards import Shard


class _Flat(torch.nn.Module):
    """The model as a function of its arguments' tensors. It returns the results' tensors, and
    those that the model puts into its arguments."""

    def __init__(self, function: Callable[..., Any], before: Structure) -> None:
        super().__init__()
        owner = getattr(function, "__self__", function)
        self.model = owner if isinstance(owner, torch.nn.Module) else None
        self.layout = _Layout(function, before)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if isinstance(self.model, torch.fx.GraphModule):  # Its nodes have their own frames.
            return self.layout.run(tensors, torch.fx.Interpreter(self.model).run)
        with NotingFrames():
            return self.layout.run(tensors)


class _Layout:
    def __init__(self, function: Callable[..., Any], before: Structure) -> None:
        self.function, self.before = function, before
        self.after: Structure = before
        self.result: Structure = before
        self.changes_objects = False
        self.sources: list[int] = []
        """For each slot of `after` and `result`, its position among the inputs, then outputs."""

    def run(
        self, tensors: Sequence[torch.Tensor], function: Callable[..., Any] | None = None
    ) -> tuple[torch.Tensor, ...]:
        objects: dict[int, Any] = {}
        args, kwargs = rebuild(self.before, tensors, objects)
        result = (function or self.function)(*args, **kwargs)
        flattener = Flattener(list(objects.values()))
        self.after = flattener.flatten((args, kwargs))
        held = flattener.tensors[:]
        self.changes_objects = self.after != self.before or any(map(_differ, held, tensors))
        self.result = flattener.flatten(result)
        known = {id(tensor): at for at, tensor in enumerate(tensors)}
        new = {id(tensor): tensor for tensor in flattener.tensors if id(tensor) not in known}
        known |= {key: at for at, key in enumerate(new, len(tensors))}
        self.sources = [known[id(tensor)] for tensor in flattener.tensors]
        return tuple(new.values())


def _differ(one: object, other: object) -> bool:
    return one is not other


class TorchModel:
    framework = "PyTorch"
    is_translated = True

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        names: Sequence[str],
        weights: Sequence[str],
    ) -> None:
        """`names` has one for each positional argument, and `weights` those that are weights."""
        given, before = _flatten(args, kwargs)
        self.types = [(tensor.shape, tensor.dtype) for tensor in given.tensors]
        self.flat = _Flat(function, before)
        self.layout: _Layout = self.flat.layout
        # Copies, since export takes an argument that is passed twice for one input.
        program = export(self.flat, [tensor.detach().clone() for tensor in given.tensors])
        inputs, outputs = program.graph_signature.input_specs, program.graph_signature.output_specs
        state = [spec for spec in inputs if spec.kind is not InputKind.USER_INPUT]
        self.state_names = [str(spec.target) for spec in state]
        self.state = [_getter(self.flat, program.constants, name) for name in self.state_names]
        keys = [spec.target or spec.arg.name for spec in inputs]
        writes = [spec.target for spec in outputs if spec.kind is not OutputKind.USER_OUTPUT]
        self.written = [keys.index(target) for target in writes]
        """The inputs that the first outputs replace."""
        self.arguments = [
            Argument(name.removeprefix("model."), at not in self.written)
            for at, name in enumerate(self.state_names)
        ]
        named = zip(
            [*names, *sorted(kwargs)], [*args, *map(kwargs.get, sorted(kwargs))], strict=True
        )
        for name, value in named:
            part = Flattener()
            leaves = structures.slot_names(part.flatten(value), name)
            for leaf, tensor in zip(leaves, part.tensors, strict=True):
                fixed = name in weights or isinstance(tensor, torch.nn.Parameter)
                self.arguments.append(
                    Argument(leaf, fixed and len(self.arguments) not in self.written)
                )
        del self.arguments[len(inputs) :]
        self.dtypes = [node.meta["val"].dtype for node in program.graph.output_node().args[0]]
        if not self.dtypes:
            raise UnsupportedError("the model computes no tensor, so there is nothing to compile")
        tensors = [get() for get in self.state] + given.tensors
        types = [jax.ShapeDtypeStruct(t.shape, jax_dtype(t.dtype)) for t in tensors]
        self.translation = translation = Translation(program.graph, origin_of_node)
        self.text = stablehlo_of(translation, types, self.arguments, translation.origin)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Call":
        given, structure = _flatten(args, kwargs)
        if structure != self.layout.before:
            raise Error(
                "the arguments differ from those that the model was compiled for, in their "
                "structure or in a value that is not a tensor; compile it again for these"
            )
        arguments = self.arguments[len(self.state) :]
        for tensor, (shape, dtype), argument in zip(
            given.tensors, self.types, arguments, strict=True
        ):
            if tensor.shape != shape or tensor.dtype != dtype:
                raise Error(
                    f"{abridged(argument.name)} is {tensor.dtype}{list(tensor.shape)}, and the "
                    f"model was compiled for {dtype}{list(shape)}; compile it again for this one"
                )
        return _Call(self, given)

    def shards(self, array: torch.Tensor, placement: Placement) -> list[Shard]:
        return placement.split(array.detach())

    def version(self, array: torch.Tensor) -> object:
        return None if array.is_inference() else (array._version, array.data_ptr())


def _flatten(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Flattener, Structure]:
    flattener = Flattener()
    return flattener, flattener.flatten((args, dict(sorted(kwargs.items()))))


def _getter(root: torch.nn.Module, constants: dict[str, Any], path: str) -> Callable[[], Any]:
    """Fetches a tensor at each call, so that one assigned to the module later is seen."""
    *owners, name = path.split(".")
    try:
        owner: Any = root
        for part in owners:
            owner = getattr(owner, part)
        getattr(owner, name)
    except AttributeError:
        return partial(constants.__getitem__, path)
    return partial(getattr, owner, name)


class _Call:
    def __init__(self, model: TorchModel, given: Flattener) -> None:
        self._model, self._given = model, given
        self.inputs = [get() for get in model.state] + given.tensors
        model.translation.check(self.inputs)

    def finish(self, outputs: Sequence[Sequence[Shard]], placements: Sequence[Placement]) -> Any:
        model, layout = self._model, self._model.layout
        values = [shards[0].to(dtype) for shards, dtype in zip(outputs, model.dtypes, strict=True)]
        with torch.no_grad():
            for at, value in zip(model.written, values, strict=False):
                self.inputs[at].copy_(value)
        known = self._given.tensors + values[len(model.written) :]
        tensors = [known[at] for at in layout.sources]
        objects = dict(enumerate(self._given.objects))
        if layout.changes_objects:
            rebuild(layout.after, tensors, objects)
        return rebuild(layout.result, tensors, objects)

    def expected(self) -> list[Shard]:
        model, count = self._model, len(self._model.state)
        inputs = [x.clone() if at in model.written else x for at, x in enumerate(self.inputs)]
        state = {model.state_names[at]: inputs[at] for at in model.written if at < count}
        eager = _Eager(model.flat.model, _Layout(model.layout.function, model.layout.before))
        with torch.no_grad():
            results = torch.func.functional_call(eager, state, tuple(inputs[count:]))
            after = {model.state_names.index(name): value for name, value in state.items()}
            written = (after.get(at, inputs[at]) for at in model.written)
            return [each.detach() for each in itertools.chain(written, results)]


class _Eager(torch.nn.Module):
    def __init__(self, model: torch.nn.Module | None, layout: _Layout) -> None:
        super().__init__()
        self.model, self.layout = model, layout

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.layout.run(tensors)
