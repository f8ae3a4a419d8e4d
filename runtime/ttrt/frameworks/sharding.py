"""`mesh_shape` and `shardings`: along which axes of the mesh each tensor is split."""

import glob
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import torch
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.frameworks.settings import Axes, Leaf, Role, Settings, mesh_shape_of, require_match
from ttrt.ir.locations import source_line
from ttrt.ir.program import Binary
from ttrt.ir.types import MeshShape, mesh_text
from ttrt.stablehlo.placement import Placement

AXES = BATCH, MODEL = "batch", "model"
Split = tuple[tuple[str, ...], ...]
"""The axes of the mesh for each dimension of a tensor, the major one first."""
_PLAN_DIMS = {"colwise": -2, "packed_colwise": -2, "rowwise": -1, "packed_rowwise": -1}
_GATHERED = "colwise_gather_output", "colwise_rep"


def with_names(settings: Settings, tensors: Sequence[tuple[torch.Tensor, Leaf]]) -> Settings:
    """With a pattern in the place of each tensor that is a key of `shardings`."""
    if not isinstance(settings.shardings, Mapping):
        return settings
    patterns = {}
    for key, spec in settings.shardings.items():
        if not isinstance(key, torch.Tensor):
            patterns[key] = spec
        elif names := [leaf.name for tensor, leaf in tensors if tensor is key]:
            patterns |= dict.fromkeys(map(glob.escape, names), spec)
        else:
            shape = list(key.shape)
            raise Error(f"shardings has a tensor of shape {shape} that is not one of the model's")
    return replace(settings, shardings=patterns)


def patterns_of(settings: Settings, module: object, leaves: Sequence[Leaf]) -> dict[str, Any]:
    """`shardings` as patterns, each of which matches some of `leaves`."""
    given, mesh = settings.shardings or {}, mesh_shape_of(settings) or (1, 1)
    if given == "auto":
        return _automatic(module, leaves, mesh)
    if not isinstance(given, Mapping):
        raise Error(f'shardings is a dict or "auto", not {abridged(repr(given), 60)}')
    for pattern in given:
        require_match(pattern, leaves, "shardings")
    return dict(given)


def parallel_plan(module: object) -> Mapping[str, str]:
    """How a model of transformers says that each of its modules is to be split."""
    return getattr(module, "tp_plan", None) or getattr(module, "_tp_plan", None) or {}


def _automatic(module: object, leaves: Sequence[Leaf], mesh: MeshShape) -> dict[str, Any]:
    """Weights by the plan, caches by their heads, and all but weights by the batch."""
    plan = parallel_plan(module)
    flowing = [leaf for leaf in leaves if leaf.role is not Role.WEIGHT and leaf.example.shape]
    batch = flowing[0].example.shape[0] if flowing else 1
    batch_axes, ways = (BATCH, mesh[0]) if plan else (AXES, math.prod(mesh))
    if batch % ways and not plan:
        raise Error(
            'shardings="auto" finds no tensor-parallel plan in the model, and its batch of '
            f"{batch} does not divide by {ways}; give patterns"
        )
    patterns = {}
    for leaf in leaves:
        shape = leaf.example.shape
        spec: list[Axes] = [None] * len(shape)
        if leaf.role is Role.WEIGHT:
            dim = _planned_dim(leaf, plan, mesh[1])
        else:
            is_cache = plan and len(shape) == 4 and leaf.name.endswith((".keys", ".values"))
            dim = 1 if is_cache and shape[1] % mesh[1] == 0 else None
            if shape and shape[0] == batch and batch % ways == 0:
                spec[0] = batch_axes
        if dim is not None:
            spec[dim] = MODEL
        if any(spec):
            patterns[glob.escape(leaf.name)] = spec
    return patterns


def _planned_dim(leaf: Leaf, plan: Mapping[str, str], ways: int) -> int | None:
    """Embeddings stay whole, tied ones too: the compiler cannot look up rows in a split table."""
    own, shape = Leaf((leaf.name,), None, leaf.role), leaf.example.shape
    for pattern, style in plan.items():
        if len(shape) > 1 and (own.matches(pattern) or own.matches(f"{pattern}.weight")):
            if style in _GATHERED:  # Vocabularies come in any size.
                return -2 if shape[-2] % ways == 0 else None
            return _PLAN_DIMS.get(style)
        if own.matches(f"{pattern}.bias") and _PLAN_DIMS.get(style) == -2:
            return -1
    return None


def require_ordered_gathers(binary: Binary) -> None:
    """The compiler gathers a dimension that is split along both axes in the wrong order."""
    for program in binary.programs:
        gathers = [op for op in program.ops if op.name == "all_gather"]
        made_by = {op.results[0]: op for op in gathers}
        for op in gathers:
            first = made_by.get(op.operands[0])
            if first and first["all_gather_dim"] == op["all_gather_dim"]:
                line = source_line(op.location)
                raise UnsupportedError(
                    f"{f'{line}: ' if line else ''}a dimension that is split along both axes of "
                    "the mesh is needed whole, and the compiler would gather it in the wrong "
                    f"order; use mesh_shape=(1, {math.prod(binary.mesh_shape)}), or split it "
                    "along one axis"
                )


class MeshPlan:
    def __init__(self, shape: MeshShape, patterns: Mapping[str, Any]) -> None:
        self._shape, self._sizes = shape, dict(zip(AXES, shape, strict=True))
        self.mesh = AbstractMesh(shape, AXES, (AxisType.Auto,) * 2)
        # "auto" gives a plain name for each tensor, and those are looked up and not matched.
        ranked = {pattern: (at, spec) for at, (pattern, spec) in enumerate(patterns.items())}
        self._ranked, self._wild = ranked, [x for x in ranked if glob.escape(x) != x]

    def splits(
        self, arguments: Sequence[Leaf], results: Sequence[Leaf]
    ) -> tuple[list[Split], list[Split]]:
        """By the last pattern that matches. Without one, a new result stays split by the batch."""
        inputs = [self._split(leaf, ()) for leaf in arguments]
        batches = {
            tuple(leaf.example.shape[:1]): split[:1]
            for leaf, split in zip(arguments, inputs, strict=True)
            if leaf.role is Role.ACTIVATION and any(split[:1])
        }

        def unstated(leaf: Leaf) -> Split:
            is_new = leaf.role is Role.ACTIVATION
            return batches.get(tuple(leaf.example.shape[:1]), ()) if is_new else ()

        return inputs, [self._split(leaf, unstated(leaf)) for leaf in results]

    def _split(self, leaf: Leaf, unstated: Split) -> Split:
        plain = (name for name in leaf.names if name in self._ranked and name not in self._wild)
        matching = [self._ranked[x] for x in (*plain, *filter(leaf.matches, self._wild))]
        spec = max(matching, key=itemgetter(0))[1] if matching else unstated
        shape = list(leaf.example.shape)
        said = (
            f"shardings gives {abridged(leaf.name)}, of shape {shape}, {abridged(repr(spec), 60)}"
        )
        if not isinstance(spec, tuple | list | PartitionSpec) or len(spec) > len(shape):
            raise Error(f"{said}; it needs a tuple, with an axis or None for each dimension")
        split = [tuple(x) if isinstance(x, tuple | list) else (x,) if x else () for x in spec]
        used = [axis for axes in split for axis in axes]
        if any(axis not in AXES for axis in used) or len(set(used)) < len(used):
            raise Error(f'{said}; the axes are "batch" and "model", and each can be used once')
        for dim, axes in enumerate(split):
            if shape[dim] % (ways := math.prod(map(self._sizes.__getitem__, axes))):
                mesh = mesh_text(self._shape)
                raise Error(f"{said}; dimension {dim} does not divide by {ways}, on a {mesh} mesh")
        split += [()] * (len(shape) - len(split))
        return tuple(tuple(axis for axis in axes if self._sizes[axis] > 1) for axes in split)

    def sharding(self, split: Split) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*(axes or None for axes in split)))

    def placement(self, split: Split) -> Placement:
        return Placement.over(self._shape, [list(map(AXES.index, axes)) for axes in split])
