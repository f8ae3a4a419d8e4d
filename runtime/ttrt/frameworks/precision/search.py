"""`Model.search_precision`: measure each weight's effect, choose, and confirm by compiling."""

import glob
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

import torch

from ttrt.arithmetic.base import FLOAT32
from ttrt.arithmetic.overrides import PHASES
from ttrt.compare.coverage import computing_ops
from ttrt.compare.isolation import relative_error
from ttrt.errors import Error, abridged
from ttrt.executor.hooks import Hook
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.frameworks.lowering import Invocation, Traced
from ttrt.frameworks.precision.frontier import Level, smallest_choice
from ttrt.frameworks.precision.narrowing import (
    Choice,
    Narrowing,
    NarrowWeights,
    RoundingShares,
    Sensitivity,
)
from ttrt.frameworks.precision.plan import PrecisionPlan
from ttrt.frameworks.precision.weights import DTYPE_NAMES, WeightGroup, weight_groups
from ttrt.frameworks.settings import Role, Settings
from ttrt.ir.program import Binary
from ttrt.ir.types import DType
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.progress import progress
from ttrt.tensor.shards import Shard
from ttrt.tensor.tensor import Tensor

Metric = Callable[[Any, Any], Any]
"""From what ttrt and the framework return for one batch to an error, where less is better."""
_Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_DTYPE_OPTION = "experimental_weight_dtype"


class Build(NamedTuple):
    binary: Binary
    inputs: Sequence[Placement]
    outputs: Sequence[Placement]


def as_arguments(
    args: tuple[Any, ...], kwargs: dict[str, Any], batches: Iterable[Any]
) -> list[_Arguments]:
    if isinstance(batches, Mapping) or hasattr(batches, "shape"):
        raise Error("batches takes several batches; put this one in a list")
    others = [
        ((), dict(x)) if isinstance(x, Mapping) else (x if isinstance(x, tuple) else (x,), {})
        for x in batches
    ]
    return others if others and not (args or kwargs) else [(args, kwargs), *others]


def search_precision(
    traced: Traced,
    calls: Sequence[Invocation],
    build: Callable[[Settings | None], Build],
    max_error: float,
    metric: Metric | None,
) -> PrecisionPlan:
    """`build` compiles the model with other settings, or gives it as it is."""
    if not (isinstance(max_error, Real) and math.isfinite(max_error)):
        raise Error(f"max_error must be a finite number, not {abridged(repr(max_error), 60)}")
    if metric is not None and not callable(metric):
        raise Error("metric must be a function of what ttrt and the framework return")
    options = {k: v for k, v in (traced.settings.options or {}).items() if k != _DTYPE_OPTION}
    settings = replace(traced.settings, options=options, weight_dtypes=None)
    is_narrowed = traced.settings.weight_dtypes or _DTYPE_OPTION in (traced.settings.options or {})
    data = _Calibration(traced, calls, metric)
    widest = _Candidate(data, build(settings if is_narrowed else None))
    if not widest.groups:
        raise Error(
            "no weight of the model is the second operand of a matrix product, and the compiler "
            "narrows no others; if the weights are arguments, name them in compile's weights="
        )

    search = _Search(widest)
    choice = search.smallest(max_error)
    final = widest
    if choice:
        final = _Candidate(data, build(replace(settings, weight_dtypes=data.weight_dtypes(choice))))
    with progress("confirming the plan"):
        error = final.error() if choice else search.error({})
        fidelities = search.lower_fidelities(choice)
    return PrecisionPlan(
        weight_dtypes=data.weight_dtypes({group: group.dtype for group in final.groups}),
        error=error,
        max_error=float(max_error),
        bytes=sum(group.size() for group in final.groups),
        original_bytes=search.size({}),
        fidelities=fidelities,
        tried=sorted(search.tried),
    )


class _Calibration:
    """The batches, and how to judge what a binary gives for them."""

    def __init__(self, traced: Traced, calls: Sequence[Invocation], metric: Metric | None) -> None:
        self.traced, self.calls, self._metric = traced, calls, metric
        is_on_host = traced.settings.arithmetic.split() == ["torch"]
        self.arithmetic = "chip" if is_on_host else traced.settings.arithmetic

    @cached_property
    def expected(self) -> list[list[Shard]]:
        return [call.expected() for call in self.calls]

    def error(self, call: Invocation, found: list[Shard], expected: list[Shard]) -> float:
        found = [x.reshape(like.shape) for x, like in zip(found, expected, strict=True)]
        if self._metric is None:
            pairs = zip(found, expected, strict=True)
            return max(relative_error(x, y) for x, y in pairs if y.is_floating_point())
        with torch.no_grad():
            error = self._metric(call.result(found), call.result([x.clone() for x in expected]))
        try:
            return float(error)
        except (TypeError, ValueError, RuntimeError) as cause:
            raise Error(f"metric must give one number, not {abridged(repr(error), 80)}") from cause

    def weight_dtypes(self, choice: Choice) -> dict[str, str]:
        """tt-xla reads the names as patterns. It has no name for float32, the lack of an entry."""
        dtypes = {at: choice[group] for group in choice for at in group.positions}
        return {
            glob.escape(self.traced.arguments[at].name): DTYPE_NAMES[dtype]
            for at, dtype in dtypes.items()
            if dtype in DTYPE_NAMES
        }


class _Candidate:
    """One compiled form of the model, with its inputs for each batch."""

    def __init__(self, data: _Calibration, build: Build) -> None:
        self.data, self.binary, self._outputs = data, build.binary, build.outputs
        if not any(ref.dtype.is_float for ref in self.binary.programs[0].outputs):
            raise Error("the search needs a float output, such as the logits, and there is none")
        split = (map(data.traced.shards, call.inputs, build.inputs) for call in data.calls)
        self.batches = [[x if len(x) > 1 else x[0] for x in batch] for batch in split]
        self.mesh = self.open_mesh()
        weights = {at for at, leaf in enumerate(data.traced.arguments) if leaf.role is Role.WEIGHT}
        self.groups = weight_groups(self.mesh.engine.plan(self.binary, 0).body, weights)

    def open_mesh(self, *overrides: str) -> Mesh:
        arithmetic = " ".join([self.data.arithmetic, *overrides])
        return open_mesh(self.binary.mesh_shape, arithmetic=arithmetic)

    def error(self, *hooks: Hook, mesh: Mesh | None = None) -> float:
        """The mean over the batches."""
        data, mesh = self.data, mesh or self.mesh
        found = (self._whole(mesh.submit(self.binary, x, hooks=hooks)) for x in self.batches)
        return fmean(map(data.error, data.calls, found, data.expected))

    def _whole(self, outputs: list[Tensor]) -> list[Shard]:
        return [p.join(x.contents.shards()) for x, p in zip(outputs, self._outputs, strict=True)]


class _Search:
    """Tries choices on the binary with the widest weights."""

    def __init__(self, widest: _Candidate) -> None:
        self._widest, self._narrowable = widest, [x for x in widest.groups if x.narrower]
        self._weights = NarrowWeights()
        self._errors: dict[frozenset[tuple[WeightGroup, DType]], float] = {}

    @property
    def tried(self) -> list[tuple[int, float]]:
        return [(self.size(dict(choice)), error) for choice, error in self._errors.items()]

    def size(self, choice: Choice) -> int:
        return sum(group.size(choice.get(group)) for group in self._widest.groups)

    def error(self, choice: Choice) -> float:
        key = frozenset(choice.items())
        if key not in self._errors:
            self._errors[key] = self._widest.error(Narrowing(self._weights, choice))
        return self._errors[key]

    def smallest(self, max_error: float) -> Choice:
        narrowest = dict.fromkeys(self._narrowable, DType.BFLOAT4_B)
        with progress("trying the widest and the narrowest weights"):
            if self.error(narrowest) <= max_error:
                return narrowest
            if not self.error({}) <= max_error:
                return {}
        levels = self._levels()
        with progress("trying plans"):
            return smallest_choice(levels, lambda choice: self.error(choice) <= max_error)

    def lower_fidelities(self, choice: Choice) -> dict[str, float]:
        """The compiler's option reaches the configs that it fills in, which lack one field."""
        reached = {
            op.name: PHASES[config["math_fidelity"]]
            for op in computing_ops(self._widest.binary, 0)
            if (config := op.fields.get("compute_config"))
            if config["math_fidelity"] and config["math_approx_mode"] is None
        }
        errors, narrowing = {}, Narrowing(self._weights, choice)
        for name in (x for x in reversed(PHASES) if PHASES[x] < max(reached.values(), default=0)):
            with self._widest.open_mesh(f"fidelity={name}@{','.join(reached)}") as mesh:
                errors[name.lower()] = self._widest.error(narrowing, mesh=mesh)
        return errors

    def _levels(self) -> dict[WeightGroup, list[Level[DType]]]:
        """Only bfloat4_b's effect is measured. Another dtype's is in proportion to its rounding."""
        binary, batches, groups = self._widest.binary, self._widest.batches, self._narrowable
        rounding, effects = RoundingShares(groups, self._weights), dict.fromkeys(groups, 0.0)
        with (
            progress("measuring each weight's effect", len(groups) * len(batches)) as advance,
            open_mesh(binary.mesh_shape) as mesh,
        ):
            mesh.engine.arithmetic = FLOAT32
            for inputs in batches:
                outputs = mesh.submit(binary, inputs, hooks=[] if rounding.shares else [rounding])
                plain = [output.contents.value() for output in outputs]
                sensitivity = Sensitivity(mesh, binary, groups, self._weights, plain, advance)
                mesh.submit(binary, inputs, hooks=[sensitivity])
                for group, effect in sensitivity.effects.items():
                    effects[group] += min(effect, torch.finfo().max)
        levels = {group: [Level(group.dtype, group.size(), 0.0)] for group in groups}
        for (group, dtype), share in rounding.shares.items():
            levels[group].append(Level(dtype, group.size(dtype), effects[group] * share))
        return levels
