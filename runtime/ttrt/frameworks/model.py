"""`ttrt.compile`, and the model that it gives."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from ttrt.card.check import Account, check_program
from ttrt.card.choice import arithmetic_named
from ttrt.cases.writing import CaseContents, write_case
from ttrt.compare.effects import Ranking, rank_ops
from ttrt.compare.findings import Comparison
from ttrt.compare.limits import Limits
from ttrt.errors import Error, abridged, located
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import open_mesh
from ttrt.files import PathLike
from ttrt.formats.loader import load
from ttrt.frameworks.feeding import Feeder
from ttrt.frameworks.settings import Settings, Shardings, WeightDtypes
from ttrt.frameworks.structures import Flattener
from ttrt.gc_pause import gc_paused
from ttrt.pipeline.job import Job
from ttrt.pipeline.run import run
from ttrt.stablehlo.extra import defer_plugin, require_jax
from ttrt.stablehlo.placement import Placement

if TYPE_CHECKING:
    from ttrt.frameworks.lowering import Invocation, Traced
    from ttrt.frameworks.precision.plan import PrecisionPlan
    from ttrt.frameworks.precision.search import Metric
    from ttrt.stablehlo.program import Source

# The caller may make JAX arrays for the arguments before `compile` is entered.
defer_plugin()


@gc_paused()
def compile(
    function: Callable[..., Any],
    /,
    *args: Any,
    system: PathLike | None = None,
    options: Mapping[str, str | int | float | bool] | None = None,
    weights: Sequence[str] = (),
    mesh_shape: Sequence[int] | None = None,
    shardings: Shardings = None,
    weight_dtypes: WeightDtypes = None,
    arithmetic: str = "torch",
    **kwargs: Any,
) -> "Model":
    """Compile a JAX function, or a PyTorch module or function, for arguments like these.

    `system` is a system's name or a `.ttsys` file, and `options` go to the compiler. A module's
    parameters and the arrays that a function closes over are weights; `weights` names arguments
    that are too. The axes of `mesh_shape` are "batch" and "model", and `shardings` gives one of
    them or None for each dimension: by a pattern over names, by the tensor itself, or "auto".
    `weight_dtypes` maps patterns to "bfp_bf8", "bfp_bf4" or "bf16". `arithmetic` is that of
    `open_mesh`. Other keywords are the model's own.
    """
    require_jax()
    from ttrt.stablehlo.progress import progress

    if not callable(function):
        raise Error(f"compile takes a function or a module, not {type(function).__name__}")
    arithmetic_named(arithmetic)  # To refuse a wrong one before the wait.
    names = _argument_names(function, len(args))
    weights = [weights] if isinstance(weights, str) else weights
    if unknown := set(weights) - {*names, *kwargs}:
        choices = ", ".join([*names, *kwargs])
        raise Error(f"weights names {min(unknown)!r}, and the arguments are: {choices}")
    settings = Settings(
        system=system,
        options=options,
        weights=weights,
        mesh_shape=mesh_shape,
        shardings=shardings,
        weight_dtypes=weight_dtypes,
        arithmetic=arithmetic,
    )
    with progress("tracing the model"):
        traced = _front_end(function, args, kwargs)(function, args, kwargs, names, settings)
    return Model(getattr(function, "__name__", type(function).__name__), traced)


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


class Model:
    """A compiled model. Call it as the function or module that it came from.

    If a PyTorch module has changed in more than its tensors' values, it is compiled again first.
    """

    def __init__(self, name: str, traced: "Traced") -> None:
        self._name = name
        self._compile(traced)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = self._call(args, kwargs)
        with self._feeder.admitted(call.inputs) as inputs:
            outputs = self.mesh.submit(self.binary, inputs)
        return call.finish([output.contents.shards() for output in outputs], self._outputs)

    @gc_paused()
    def check(self) -> Account:
        """Whether a card would run it, and what fills the card's memory. It needs no values."""
        self._follow_changes()
        kinds = {at: str(leaf.role) for at, leaf in enumerate(self._traced.arguments)}
        return check_program(self.binary, kinds=kinds)

    def compare(self, *args: Any, limits: Limits | None = None, **kwargs: Any) -> Comparison:
        """Check the binary against its source on these arguments, which are left as they are."""
        from ttrt.triage.recompiling import wrong_stage

        call, traced, source = self._call(args, kwargs), self._traced, self._parsed_source()
        eager = (traced.framework, call.expected()) if traced.is_translated else None
        job = Job(source=source, framework=eager, limits=limits or Limits())
        with self._feeder.admitted(call.inputs) as inputs:
            (found,) = run(self.binary, job, values=inputs, mesh=self.mesh).comparisons
            if not found and (found.first_failure or not all(x.passed for x in found.checks)):
                system, options = traced.settings.system, traced.settings.options
                found.stage = wrong_stage(
                    self.source, self.binary, inputs, found, system, options, limits
                )
        return found

    def rank_ops(self, *args: Any, **kwargs: Any) -> Ranking:
        """Which ops cost most accuracy: in the model's arithmetic if that is a chip's, or else in
        "chip". The arguments are left as they are."""
        inputs = self.inputs(*args, **kwargs)
        mesh = self.mesh if self.mesh.arithmetic.models_chip else None
        return rank_ops(self.binary, inputs, mesh=mesh)

    def search_precision(
        self,
        *args: Any,
        max_error: float,
        batches: Iterable[Any] = (),
        metric: "Metric | None" = None,
        **kwargs: Any,
    ) -> "PrecisionPlan":
        """The dtypes with the fewest bytes of weights that keep the chip's error in `max_error`.

        Each of `batches` is more arguments: a tuple, a dict of keywords, or one tensor.
        `metric(found, expected)` takes the place of the RMS error as a share of the RMS value.
        """
        from ttrt.frameworks.precision.search import Build, as_arguments, search_precision

        calls = [self._call(*each) for each in as_arguments(args, kwargs, batches)]

        def build(settings: Settings | None) -> Build:
            model = Model(self._name, self._traced.again(settings)) if settings else self
            return Build(model.binary, model._inputs, model._outputs)

        return search_precision(self._traced, calls, build, max_error, metric)

    def save(self, name: PathLike, /, *args: Any, **kwargs: Any) -> Path:
        """Write a saved case, with the framework's outputs as expected. Returns the binary's path.

        The source goes beside it, for `ttrt run --source` and `ttrt extract --source`.
        """
        call = self._call(args, kwargs)
        refs = self.binary.programs[0].outputs
        inputs = list(map(self._traced.shards, call.inputs, self._inputs))
        expected = [
            [shard.reshape(ref.shape) for shard in placement.split(whole)]
            for whole, placement, ref in zip(call.expected(), self._outputs, refs, strict=True)
        ]
        return write_case(
            name, CaseContents(bytes(self.binary.data), inputs, expected, None, self.source)
        )

    def inputs(self, *args: Any, **kwargs: Any) -> list[Input]:
        """What `submit`, `compare_ops` and the like take for a call of `binary` with these."""
        arrays = self._call(args, kwargs).inputs
        return [self._feeder.on_host(at, array) for at, array in enumerate(arrays)]

    def __repr__(self) -> str:
        return f"<ttrt.Model {self._name}, from {self._traced.framework}>"

    def _compile(self, traced: "Traced") -> None:
        from ttrt.frameworks.sharding import require_ordered_gathers
        from ttrt.stablehlo.compiler import compile_stablehlo

        settings, (text, inputs, outputs) = traced.settings, traced.lowered
        compiled = compile_stablehlo(text, settings.system, settings.options)
        binary = load(compiled.data)
        binary.name, program = self._name, binary.programs[0]
        with located(self._name):
            binary.require_supported(program)
        if inputs:  # The shardings are ttrt's. JAX's own are compiled as written, for `compare`.
            require_ordered_gathers(binary)
        mesh = open_mesh(binary.mesh_shape, arithmetic=settings.arithmetic)
        inputs = inputs or compiled.inputs or [Placement()] * len(program.inputs)
        self._feeder = Feeder(traced, binary, inputs, mesh)
        self._traced, self._inputs = traced, inputs
        self._parsed: Source | None = None
        self._outputs = outputs or compiled.outputs or [Placement()] * len(program.outputs)
        self.binary, self.mesh = binary, mesh
        self.source = text
        """The StableHLO that was compiled."""

    def _follow_changes(self) -> None:
        if path := self._traced.change():
            with located(f"{self._name}, compiled again as {abridged(path)} has changed"):
                traced = self._traced.again()
                if traced.lowered == self._traced.lowered:
                    self._traced = traced
                else:
                    self._compile(traced)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Invocation":
        self._follow_changes()
        with located(self._name):
            return self._traced.call(args, kwargs)

    def _parsed_source(self) -> "Source":
        from ttrt.stablehlo.program import Source

        if self._parsed is None:
            source = self._parsed = Source(self.source, f"the StableHLO of {self._name}")
            source.input_placements, source.output_placements = [*self._inputs], [*self._outputs]
        return self._parsed
