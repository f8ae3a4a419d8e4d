"""`ttrt.compile`, and the model that it gives."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ttrt.cases.writing import Contents, write_case
from ttrt.compare.findings import Comparison
from ttrt.compare.limits import Limits
from ttrt.errors import Error, located
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import open_mesh
from ttrt.files import PathLike
from ttrt.formats.loader import load
from ttrt.frameworks.structures import Flattener
from ttrt.ir.types import TensorRef
from ttrt.stablehlo.extra import require_jax
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.boundary import coerce
from ttrt.tensor.shards import Shard, joined, map_shards
from ttrt.tensor.tensor import Tensor

if TYPE_CHECKING:
    from ttrt.frameworks.lowering import Call, Traced
    from ttrt.stablehlo.compiler import Compiled
    from ttrt.stablehlo.program import Source

# The caller may make JAX arrays for the arguments before `compile` is entered.
with suppress(Error):
    require_jax()


def compile(
    function: Callable[..., Any],
    /,
    *args: Any,
    system: PathLike | None = None,
    options: Mapping[str, str | int | float | bool] | None = None,
    weights: Sequence[str] = (),
    **kwargs: Any,
) -> "Model":
    """Compile a JAX function, or a PyTorch module or function, for arguments like these.

    `system` is a system's name or a `.ttsys` file, and `options` go to the compiler. A module's
    parameters and the arrays that a function closes over are weights; `weights` names arguments
    that are too. Other keywords are the model's own.
    """
    require_jax()
    from ttrt.stablehlo.compiler import compile_stablehlo, progress

    if not callable(function):
        raise Error(f"compile takes a function or a module, not {type(function).__name__}")
    names = _argument_names(function, len(args))
    weights = [weights] if isinstance(weights, str) else weights
    if unknown := set(weights) - {*names, *kwargs}:
        choices = ", ".join([*names, *kwargs])
        raise Error(f"weights names {min(unknown)!r}, and the arguments are: {choices}")
    with progress("tracing the model"):
        traced = _front_end(function, args, kwargs)(function, args, kwargs, names, weights)
    name = getattr(function, "__name__", type(function).__name__)
    return Model(name, traced, compile_stablehlo(traced.text, system, options))


def _front_end(function: object, *arguments: object) -> Callable[..., "Traced"]:
    found = Flattener()
    found.flatten(arguments)
    if found.tensors or isinstance(getattr(function, "__self__", function), torch.nn.Module):
        from ttrt.frameworks.torch_model import TorchModel

        return TorchModel
    from ttrt.frameworks.jax_model import JaxModel

    return JaxModel


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(TypeError, ValueError):
        called = function.forward if isinstance(function, torch.nn.Module) else function
        parameters = inspect.signature(called).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [names[at] if at < len(names) else f"args_{at}" for at in range(count)]


class _Placed(NamedTuple):
    array: Any
    version: object
    tensor: Tensor


class Model:
    """A compiled model. Call it as the function or module that it came from."""

    def __init__(self, name: str, traced: "Traced", compiled: "Compiled") -> None:
        self.binary = load(compiled.data)
        self.binary.name = name
        self.source = traced.text
        """The StableHLO that was compiled."""
        self.mesh = open_mesh(self.binary.mesh_shape)
        self._traced = traced
        program = self.binary.programs[0]
        self._inputs = compiled.inputs or [Placement()] * len(program.inputs)
        self._outputs = compiled.outputs or [Placement()] * len(program.outputs)
        updated = self.mesh.engine.plan(self.binary, 0).body.updated
        self._placed: dict[int, _Placed | None] = {
            at: None
            for at, each in enumerate(traced.arguments)
            if each.is_weight and at not in updated
        }

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = self._call(args, kwargs)
        outputs = self.mesh.submit(self.binary, self._admitted(call))
        return call.finish([output.contents.shards() for output in outputs], self._outputs)

    def compare(self, *args: Any, limits: Limits | None = None, **kwargs: Any) -> Comparison:
        """Check the binary against its source on these arguments, which are left as they are."""
        from ttrt.compare.source.comparison import SourceComparison
        from ttrt.compare.source.pairing import Pairing

        call = self._call(args, kwargs)
        pairing = Pairing(self.binary, self._admitted(call), self._parsed, mesh=self.mesh)
        found = SourceComparison(pairing, limits)
        if self._traced.is_translated:
            found.check_framework(self._traced.framework, call.expected())
        return found

    def save(self, name: PathLike, /, *args: Any, **kwargs: Any) -> Path:
        """Write a saved case, with the framework's outputs as expected. Returns the binary's path.

        The source goes beside it, for `ttrt run --source` and `ttrt extract --source`.
        """
        call, refs = self._call(args, kwargs), self.binary.programs[0].outputs
        inputs = list(map(self._traced.shards, call.inputs, self._inputs))
        expected = [
            [shard.reshape(ref.shape) for shard in placement.split(whole)]
            for whole, placement, ref in zip(call.expected(), self._outputs, refs, strict=True)
        ]
        return write_case(
            name, Contents(bytes(self.binary.data), inputs, expected, None, self.source)
        )

    def inputs(self, *args: Any, **kwargs: Any) -> list[Input]:
        """What `submit`, `compare_ops` and the like take for a call of `binary` with these."""
        return [self._input(at, array) for at, array in enumerate(self._call(args, kwargs).inputs)]

    def __repr__(self) -> str:
        return f"<ttrt.Model {self.binary.name}, from {self._traced.framework}>"

    @cached_property
    def _parsed(self) -> "Source":
        from ttrt.stablehlo.program import Source

        source = Source(self.source, f"the StableHLO of {self.binary.name}")
        source.input_placements, source.output_placements = [*self._inputs], [*self._outputs]
        return source

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call":
        with located(self.binary.name):
            return self._traced.call(args, kwargs)

    def _admitted(self, call: "Call") -> list[Input]:
        placed = self._placed
        return [
            self._weight(at, array) if at in placed else self._input(at, array)
            for at, array in enumerate(call.inputs)
        ]

    def _input(self, position: int, array: Any) -> Shard | list[Shard]:
        shards = self._traced.shards(array, self._inputs[position])
        return shards if len(shards) > 1 else shards[0]

    def _weight(self, position: int, array: Any) -> Input:
        """A weight stays on the mesh, and in the const-eval cache, until it changes."""
        placed, version = self._placed[position], self._traced.version(array)
        if placed and placed.array is array and placed.version == version:
            return placed.tensor
        if version is None:
            return self._input(position, array)
        self._placed[position] = placed = None  # Frees its device memory first.
        with located(f"{self.binary.name}: {self._traced.arguments[position].name}"):
            shards = self._traced.shards(array, self._inputs[position])
            tensor = self._resident(shards, self.binary.programs[0].inputs[position])
        self._placed[position] = _Placed(array, version, tensor)
        return tensor

    def _resident(self, shards: list[Shard], ref: TensorRef) -> Tensor:
        """Shares the framework's storage, so that a model's weights are in memory once."""
        value = map_shards(lambda shard: coerce(shard, ref.dtype), joined(shards))
        return Tensor(ref.type, value, self.mesh.shape, self.mesh if ref.type.on_device else None)
