"""What the front ends share: a traced model, and the way from a JAX function to its StableHLO."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import jax
from jax.extend.mlir import ir

from ttrt.errors import Error, abridged
from ttrt.frameworks.settings import Leaf, Role, Settings, mesh_shape_of, require_match
from ttrt.frameworks.sharding import MeshPlan, patterns_of
from ttrt.frameworks.weight_dtypes import DEFAULT, dtype_of, read_weight_dtypes
from ttrt.stablehlo.dumped import MARK
from ttrt.stablehlo.module import Origin, drop_unused_functions, label_ops, main_function, origin_of
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.shards import Shard


class Invocation(Protocol):
    """One call of a traced model, with the caller's arguments."""

    @property
    def inputs(self) -> Sequence[Any]:
        """The framework's array for each of the program's inputs."""

    def finish(self, outputs: Sequence[Sequence[Shard]], placements: Sequence[Placement]) -> Any:
        """Give the results their structure, and apply what the model does to its arguments."""

    def result(self, values: Sequence[Shard]) -> Any:
        """What the model would return for these whole outputs, with no side effect."""

    def expected(self) -> list[Shard]:
        """The program's outputs as the framework computes them, with no side effect."""


class Lowered(NamedTuple):
    text: str
    inputs: list[Placement]
    outputs: list[Placement]
    """Both are empty unless the settings ask for a mesh."""


class Traced(Protocol):
    framework: str
    is_translated: bool
    """Whether the StableHLO is ttrt's translation, which may differ from the framework."""
    arguments: list[Leaf]
    settings: Settings
    lowered: Lowered

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Invocation: ...

    def change(self) -> str | None:
        """What has changed in the model, if it has to be traced again."""

    def again(self, settings: Settings | None = None) -> "Traced":
        """The model as it is now, traced for the same arguments."""

    def shards(self, array: Any, placement: Placement) -> list[Shard]:
        """An input as a torch tensor for each device, or one for all, if possible with no copy."""


def resolved(settings: Settings, module: object, leaves: Sequence[Leaf]) -> Settings:
    """With plain patterns for shardings and dtypes, each of which speaks of some of `leaves`."""
    dtypes = read_weight_dtypes(settings.weight_dtypes)
    weights = [leaf for leaf in leaves if leaf.role is Role.WEIGHT]
    for pattern in (pattern for pattern in dtypes if pattern != DEFAULT):
        require_match(pattern, weights, "weight_dtypes")
    return replace(
        settings,
        mesh_shape=mesh_shape_of(settings),
        shardings=patterns_of(settings, module, leaves),
        weight_dtypes=dtypes,
    )


def lowered(
    function: Callable[..., Any],
    types: Sequence[Any],
    arguments: Sequence[Leaf],
    results: Sequence[Leaf],
    settings: Settings,
    origin: Callable[[str], Origin] = origin_of,
) -> Lowered:
    """`function` takes arrays and gives a list of them. The settings are `resolved` ones."""
    assert isinstance(settings.shardings, Mapping) and isinstance(settings.weight_dtypes, Mapping)

    def main(*arrays: Any) -> Any:
        marked = list(map(_marked, arrays))
        with jax.sharding.use_abstract_mesh(plan.mesh) if stated else nullcontext():
            return list(function(*marked))

    stated: dict[str, Any] = {}
    placements: tuple[list[Placement], list[Placement]] = [], []
    if (shape := mesh_shape_of(settings)) and math.prod(shape) > 1:
        plan = MeshPlan(shape, settings.shardings)
        inputs, outputs = plan.splits(arguments, results)
        types = [x.update(sharding=plan.sharding(y)) for x, y in zip(types, inputs, strict=True)]
        stated = {"out_shardings": list(map(plan.sharding, outputs))}
        placements = list(map(plan.placement, inputs)), list(map(plan.placement, outputs))
    with nullcontext() if origin is origin_of else _without_frames():
        traced = jax.jit(main, keep_unused=True, **stated).trace(*types)
        module = traced.lower(lowering_platforms=("tt",)).compiler_ir().operation
    with module.context, ir.Location.unknown():
        _state_dtypes(module, [dtype_of(leaf, settings.weight_dtypes) for leaf in arguments])
        _fill_marks(module, arguments)
        label_ops(module, origin)
        drop_unused_functions(module)
        return Lowered(module.get_asm(enable_debug_info=True), *placements)


@contextmanager
def _without_frames() -> Iterator[None]:
    """Those of a translation are ttrt's own, and half of the time would go to noting them."""
    option = "jax_traceback_in_locations_limit"
    usual = jax.config.values[option]
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, usual)


def _marked(array: Any) -> Any:
    return jax.ffi.ffi_call(MARK, jax.ShapeDtypeStruct(array.shape, array.dtype))(array)


def _fill_marks(module: Any, arguments: Sequence[Leaf]) -> None:
    """Tell the compiler each argument's name and kind, in the way of its own front ends.

    JAX would lower each mark afresh if it had these from the start.
    """
    values = main_function(module).regions[0].blocks[0].arguments
    for value, leaf in zip(values, arguments, strict=True):
        kind = "parameter" if leaf.role is Role.WEIGHT else "input"
        stated = {"ttcore.argument_type": kind, "ttir.name": leaf.name}
        table = ir.DictAttr.get({key: ir.StringAttr.get(each) for key, each in stated.items()})
        for use in value.uses:  # It has none if the model leaves it unused.
            use.owner.attributes["mhlo.frontend_attributes"] = table


def _state_dtypes(module: Any, dtypes: Sequence[str | None]) -> None:
    if not any(dtypes):
        return
    attributes = main_function(module).attributes
    stated = list(attributes["arg_attrs"]) if "arg_attrs" in attributes else [()] * len(dtypes)
    tables = [{each.name: each.attr for each in table} for table in stated]
    for table, dtype in zip(tables, dtypes, strict=True):
        table |= {"ttcore.weight_dtype": ir.StringAttr.get(dtype)} if dtype else {}
    attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, tables)))


def tracing_error(what: str, error: Exception, reason: str = "") -> Error:
    frames, link = [], error.__traceback__
    while link:
        frames.append((link.tb_frame.f_code.co_filename, link.tb_lineno))
        link = link.tb_next
    said = abridged(str(error).strip().partition("\n")[0], 400)
    reason = reason or f"{type(error).__name__}: {said}"
    return Error(f"{Origin('', frames[::-1]).place}{what}: {reason}")
