"""The back end behind `torch.compile(module, backend="ttrt")`."""

import fnmatch
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule

from ttrt.frameworks import torch_private
from ttrt.frameworks.dropout import DropoutMasks
from ttrt.frameworks.model import Model
from ttrt.frameworks.settings import Settings, mesh_shape_of
from ttrt.frameworks.weight_dtypes import DEFAULT, read_weight_dtypes
from ttrt.stablehlo.extra import require_jax

if TYPE_CHECKING:
    from ttrt.card.check import Account
    from ttrt.compare.findings import Comparison

_watchers: list[list["CompiledGraph"]] = []


@dataclass(frozen=True, repr=False)
class CompiledGraph:
    """A graph that the back end ran, with the arguments of its first run."""

    role: str
    """One of "inference", "forward" and "backward"."""
    model: Model
    args: tuple[Any, ...]

    def compare(self, **settings: Any) -> "Comparison":
        return self.model.compare(*self.args, **settings)

    def check(self) -> "Account":
        return self.model.check()

    def __repr__(self) -> str:
        return (
            f"<ttrt.CompiledGraph for {self.role}, of {len(self.model.binary.programs[0].ops)} ops>"
        )


@contextmanager
def compiled_graphs() -> Iterator[list[CompiledGraph]]:
    """Gives a list, which each graph joins when the back end first runs it within the block."""
    graphs: list[CompiledGraph] = []
    _watchers.append(graphs)
    try:
        yield graphs
    finally:
        _watchers[:] = [each for each in _watchers if each is not graphs]


def backend(
    graph: GraphModule,
    examples: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Among `options`, the keywords of `ttrt.compile` mean the same, and the rest are the
    compiler's. `mode` only tunes Inductor."""
    require_jax()
    from ttrt.frameworks.aten import KEPT_WHOLE
    from ttrt.frameworks.sharding import parallel_plan

    inputs = graph.graph.find_nodes(op="placeholder")
    names = list(map(torch_private.dynamo_input_name, inputs))
    weights = [x for x, y in zip(names, examples, strict=True) if isinstance(y, torch.nn.Parameter)]
    settings = _settings(dict(options or {}), weights)
    plan = parallel_plan(torch_private.module_in_dynamo())
    compiler = partial(_Runner, names, _for_graph(settings, names, examples), plan)
    with torch_private.keeping_whole(KEPT_WHOLE):
        return torch_private.through_autograd(graph, examples, compiler)


def _settings(options: dict[str, Any], weights: list[str]) -> Settings:
    own = {each.name: options.pop(each.name) for each in fields(Settings) if each.name in options}
    settings = Settings(**own)
    return replace(
        settings,
        options={**options, **(settings.options or {})},
        weights=[*settings.weights, *weights],
        weight_dtypes=read_weight_dtypes(settings.weight_dtypes),
    )


def _for_graph(settings: Settings, names: Sequence[str], examples: Sequence[Any]) -> Settings:
    """A graph may be a part of the model, so a pattern that matches none of it is no error."""

    def applied(keyword: str, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        found = {DEFAULT: given[DEFAULT]} if DEFAULT in given else {}
        for key, value in given.items():
            if isinstance(key, torch.Tensor):
                found |= {x: value for x, y in zip(names, examples, strict=True) if y is key}
            elif matching := fnmatch.filter(names, key):
                found |= dict.fromkeys(matching, value)
            elif key != DEFAULT and settings.weights:
                warnings.warn(
                    f"ttrt: {key!r} in {keyword} matches no input of a graph", stacklevel=1
                )
        return found

    return replace(
        settings,
        mesh_shape=mesh_shape_of(settings),
        shardings=applied("shardings", settings.shardings),
        weight_dtypes=applied("weight_dtypes", settings.weight_dtypes),
    )


class _Runner:
    """Dynamo may leave sizes open, and a binary is for one shape: so there is one for each."""

    def __init__(
        self, names: Sequence[str], settings: Settings, plan: object, graph: GraphModule, role: str
    ) -> None:
        self._masks = DropoutMasks(graph)
        own = [_name(node.name, names) for node in graph.graph.find_nodes(op="placeholder")]
        self._names = [f"{name}_{at}" if name in own[:at] else name for at, name in enumerate(own)]
        self._settings, self._graph, self._role = _only(self._names, settings), graph, role
        self._models: dict[object, Model | None] = {}
        self._plan = plan

    def __call__(self, *args: Any) -> Any:
        with torch.no_grad(), torch_private.outside_modes():
            return self._run((*args, *self._masks.drawn(args)))

    def _run(self, args: tuple[Any, ...]) -> Any:
        sizes = tuple(each.shape if isinstance(each, torch.Tensor) else each for each in args)
        if sizes not in self._models:
            self._models[sizes] = self._compiled(args)
        if (model := self._models[sizes]) is None:
            return self._graph(*args)
        for graphs in _watchers:
            if all(each.model is not model for each in graphs):
                kept = tuple(map(self._kept, args, self._names))
                graphs.append(CompiledGraph(self._role, model, kept))
        return model(*args)

    def _compiled(self, args: tuple[Any, ...]) -> Model | None:
        from ttrt.frameworks.capture import run_graph
        from ttrt.frameworks.recording import NothingToCompileError
        from ttrt.frameworks.torch_model import TorchModel

        function = partial(run_graph, self._graph)
        vars(function)["tp_plan"] = self._plan
        try:
            return Model(self._role, TorchModel(function, args, {}, self._names, self._settings))
        except NothingToCompileError:
            return None

    def _kept(self, value: Any, name: str) -> Any:
        """An optimizer changes weights too, but without gradients they are not worth a copy."""
        is_lasting = self._role == "inference" and name in self._settings.weights
        return value.clone() if isinstance(value, torch.Tensor) and not is_lasting else value


def _only(names: Sequence[str], settings: Settings) -> Settings:
    """A backward graph takes some of the inputs."""

    def kept(given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {key: value for key, value in given.items() if key in (*names, DEFAULT)}

    shardings, dtypes = kept(settings.shardings), kept(settings.weight_dtypes)
    return replace(settings, shardings=shardings, weight_dtypes=dtypes)


def _name(placeholder: str, names: Sequence[str]) -> str:
    """AOTAutograd numbers the inputs of Dynamo's graph, from 1 if it makes a backward graph."""
    found = re.fullmatch(r"arg(\d+)_1|primals_(\d+)", placeholder)
    at = (int(found[1]) if found[1] else int(found[2]) - 1) if found else len(names)
    return names[at] if at < len(names) else placeholder
