"""A JAX function, as a function of arrays and then as StableHLO."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.frameworks.lowering import lowered, resolved, tracing_error
from ttrt.frameworks.settings import Leaf, Role, Settings, mesh_shape_of
from ttrt.stablehlo.arrays import to_numpy, to_torch
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.shards import Shard

_ARRAYS = (jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct, int, float)


class JaxModel:
    framework = "JAX"
    is_translated = False

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        names: Sequence[str],
        settings: Settings,
    ) -> None:
        """`names` has one for each positional argument."""
        self.structure: Any
        keyed, self.structure = jax.tree.flatten_with_path((args, kwargs))
        leaves = [leaf for _, leaf in keyed]
        self.static = {at: leaf for at, leaf in enumerate(leaves) if not _is_array(leaf)}
        self.types = [_type(leaf) for leaf in leaves if _is_array(leaf)]

        def flat(*arrays: Any) -> Any:
            given = iter(arrays)
            each = [
                self.static[at] if at in self.static else next(given) for at in range(len(leaves))
            ]
            args, kwargs = jax.tree.unflatten(self.structure, each)
            return function(*args, **kwargs)

        try:
            closed, shapes = jax.make_jaxpr(flat, return_shape=True)(*self.types)
            self.results = jax.tree.structure(shapes)
            self.result_types = jax.tree.leaves(shapes)
            if not self.result_types:
                raise UnsupportedError(
                    "the function returns no array, so there is nothing to compile"
                )
            # The arrays that the function closes over are its weights.
            self.constants = [jax.device_put(each) for each in closed.consts]
            self.arguments = [
                Leaf((f"constant_{at}",), _type(each), Role.WEIGHT)
                for at, each in enumerate(self.constants)
            ]
            self.arguments += [
                _argument(path, leaf, names, settings.weights)
                for path, leaf in keyed
                if _is_array(leaf)
            ]
            self._jaxpr = closed.jaxpr
            self._lower(settings)
        except Error:
            raise
        except Exception as error:
            raise tracing_error("JAX cannot trace the function", error) from error

    def _lower(self, settings: Settings) -> None:
        types = [each.example for each in self.arguments]
        shardings = (each.sharding for each in types if isinstance(each.sharding, NamedSharding))
        self.mesh = next((each.mesh for each in shardings if isinstance(each.mesh, Mesh)), None)
        if self.mesh and mesh_shape_of(settings):
            raise Error(
                "the arrays have shardings of their own, so leave out mesh_shape and shardings"
            )
        results = [
            Leaf((f"output.{at}",), each, Role.ACTIVATION)
            for at, each in enumerate(self.result_types)
        ]
        _require_32_bits([*self.arguments, *results])
        self.settings = settings = resolved(settings, None, [*self.arguments, *results])
        self.lowered = lowered(self._evaluate, types, self.arguments, results, settings)

    def change(self) -> None:
        """As under `jax.jit`, what the function closes over is fixed."""

    def again(self, settings: Settings | None = None) -> "JaxModel":
        model = copy.copy(self)
        if settings:
            model._lower(settings)
        return model

    def _evaluate(self, *arrays: Any) -> Any:
        count = len(self.constants)
        return jax.core.eval_jaxpr(self._jaxpr, arrays[:count], *arrays[count:])

    @cached_property
    def on_cpu(self) -> Callable[..., Any]:
        return jax.jit(self._evaluate)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_JaxCall":
        leaves, structure = jax.tree.flatten((args, kwargs))
        fixed = self.static.items()
        if structure != self.structure or any((leaves[at] == x) is not True for at, x in fixed):
            raise Error(
                "the arguments differ from those that the function was compiled for, in their "
                "structure or in a value that is not an array; compile it again for these"
            )
        arrays = [leaf for at, leaf in enumerate(leaves) if at not in self.static]
        arguments = self.arguments[len(self.constants) :]
        for array, wanted, argument in zip(arrays, self.types, arguments, strict=True):
            found = jax.typeof(array) if _is_array(array) else None
            if isinstance(array, jax.ShapeDtypeStruct) or not found:
                raise Error(
                    f"{abridged(argument.name)} must be an array, not {type(array).__name__}"
                )
            if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
                raise Error(
                    f"{abridged(argument.name)} is {found.dtype}{list(found.shape)}, and the "
                    f"function was compiled for {wanted.dtype}{list(wanted.shape)}; "
                    "compile it again for this one"
                )
        return _JaxCall(self, self.constants + arrays)

    def shards(self, array: Any, placement: Placement) -> list[Shard]:
        if not isinstance(array, jax.Array):
            return placement.split(to_torch(np.asarray(array, jax.typeof(array).dtype)))
        if placement.blocks and array.sharding == self.sharding(placement):
            held = {shard.device: shard.data for shard in array.addressable_shards}
            return [to_torch(held[device]) for device in self.mesh.devices.flat]  # type: ignore[union-attr]
        return placement.split(to_torch(array))

    def sharding(self, placement: Placement) -> NamedSharding | None:
        """The placement in terms of the caller's mesh, if it can be put so."""
        if self.mesh is None:
            return None
        sizes, names = self.mesh.axis_sizes, self.mesh.axis_names
        strides = np.cumprod([1, *sizes[:0:-1]])[::-1]
        steps = [
            {
                axis: placement.blocks[strides[axis]][dim]
                for axis in range(len(sizes))
                if sizes[axis] > 1
            }
            for dim in range(len(placement.counts))
        ]
        axes = [sorted(filter(step.get, step), key=lambda axis: -step[axis]) for step in steps]
        if Placement.over(sizes, axes) != placement:
            return None
        spec = [tuple(names[axis] for axis in each) or None for each in axes]
        return NamedSharding(self.mesh, PartitionSpec(*spec))


def _require_32_bits(leaves: Sequence[Leaf]) -> None:
    """The compiler narrows the wider ones without a word. Python's numbers have no width."""
    for leaf in leaves:
        dtype = leaf.example.dtype
        is_number = leaf.example.weak_type and not leaf.example.shape
        if dtype in (np.float64, np.int64, np.uint64) and not is_number:
            raise UnsupportedError(
                f"{abridged(leaf.name)} is {dtype}, which a card would compute in 32 bits; convert "
                f'it with .astype("{dtype.name[:-2]}32"), or turn off jax_enable_x64'
            )


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, _ARRAYS) and not isinstance(leaf, bool)


def _type(leaf: Any) -> Any:
    found = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
    sharding = getattr(leaf, "sharding", None)
    return jax.ShapeDtypeStruct(
        found.shape,
        found.dtype,
        sharding=sharding if isinstance(sharding, NamedSharding) else None,
        weak_type=found.weak_type,
    )


def _argument(
    path: Sequence[Any], array: Any, names: Sequence[str], weights: Sequence[str]
) -> Leaf:
    kind, which, *inner = path
    name = which.key if kind.idx else names[which.idx]
    rest = jax.tree_util.keystr(tuple(inner), simple=True, separator=".")
    role = Role.WEIGHT if name in weights else Role.ACTIVATION
    return Leaf((f"{name}.{rest}" if rest else name,), _type(array), role)


class _JaxCall:
    def __init__(self, model: JaxModel, inputs: list[Any]) -> None:
        self._model, self.inputs = model, inputs

    def finish(self, outputs: Sequence[Sequence[Shard]], placements: Sequence[Placement]) -> Any:
        model = self._model
        arrays = map(self._array, outputs, placements, model.result_types)
        return jax.tree.unflatten(model.results, arrays)

    def result(self, values: Sequence[Shard]) -> Any:
        return self.finish([[value] for value in values], [Placement()] * len(values))

    def _array(self, shards: Sequence[Shard], placement: Placement, type: Any) -> Any:
        sharding = self._model.sharding(placement)
        if sharding is None:
            return jax.device_put(_as(placement.join(shards), type))
        devices = enumerate(sharding.mesh.devices.flat)
        parts = [
            jax.device_put(_as(shards[at % len(shards)], type), device) for at, device in devices
        ]
        return jax.make_array_from_single_device_arrays(type.shape, sharding, parts)

    def expected(self) -> list[Shard]:
        with jax.default_device(jax.devices("cpu")[0]):
            return [to_torch(array) for array in self._model.on_cpu(*self.inputs)]


def _as(values: Shard, type: Any) -> Any:
    """A device holds booleans as numbers, and narrow integers as wide ones."""
    return to_numpy(values).astype(type.dtype, copy=False)
