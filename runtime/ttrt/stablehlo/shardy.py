"""Shardy's meshes and shardings, to and from their text."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jax.extend.mlir import ir

from ttrt.errors import Error, abridged
from ttrt.ir.types import MeshShape, checked_mesh_shape
from ttrt.stablehlo.module import children
from ttrt.stablehlo.placement import Placement

MANUAL = "sdy.manual_computation"
MeshAxes = Mapping[str, int]
"""The size of each axis of a mesh, by name."""

_SHARDING = re.compile(r"<(@\w+|mesh<.*?>), \[(.*?)\]")


def axes_in(text: str) -> dict[str, int]:
    axes = {name: int(size) for name, size in re.findall(r'"([^"]*)"=(\d+)', text)}
    mesh_shape(axes)
    return axes


def mesh_axes(module: Any) -> dict[str, dict[str, int]]:
    meshes = (op.attributes for op in children(module) if op.name == "sdy.mesh")
    return {f"@{each['sym_name'].value}": axes_in(str(each["mesh"])) for each in meshes}


def mesh_shape(axes: MeshAxes) -> MeshShape:
    """The grid that the compiler lays a mesh on."""
    sizes = list(axes.values())
    return checked_mesh_shape(sizes if len(sizes) == 2 else (1, math.prod(sizes)))


def placements_in(
    shardings: str, meshes: Mapping[str, MeshAxes], only: Sequence[str] | None = None
) -> list[Placement]:
    """Of each sharding in the text of an attribute, counting all axes or `only` some."""
    found = []
    for mesh_name, dims in _SHARDING.findall(shardings):
        mesh = meshes.get(mesh_name) or axes_in(mesh_name)
        named = [re.findall(r'"([^"]*)"', dim) for dim in re.findall(r"\{(.*?)\}", dims)]
        if not mesh.keys() >= {name for names in named for name in names}:
            raise Error(f"the sharding [{abridged(dims, 80)}] has an axis that its mesh lacks")
        axes = [
            [list(mesh).index(n) for n in names if only is None or n in only] for names in named
        ]
        found.append(Placement.over(list(mesh.values()), axes))
    return found


def manual_axes(op: Any) -> list[str]:
    return re.findall(r'"([^"]*)"', str(op.attributes["manual_axes"]))


def manual_around(op: Any) -> Any:
    """The op itself if it is a manual computation, or else the one that it is in, or None."""
    return op if op is None or op.name == MANUAL else manual_around(op.parent)


def shardings_in(manual: Any, side: str) -> list[str]:
    """The text of each of a manual computation's "in_shardings" or "out_shardings"."""
    return re.findall(r"<(?:@|mesh<[^<>]*>)[^<>]*>", str(manual.attributes[side]))


def per_value(shardings: Sequence[str]) -> Any:
    return ir.Attribute.parse(f"#sdy.sharding_per_value<[{', '.join(shardings)}]>")


def spelled(placement: Placement, type: Any, symbol: str, mesh: MeshAxes) -> str | None:
    """As `<@mesh, [{"x"}, {}]>`, if the mesh's axes can express it."""
    rank = getattr(type, "rank", None)
    axes = placement.axes(tuple(mesh.values())) if placement.blocks else [[]] * (rank or 0)
    if axes is None or len(axes) != rank:
        return None
    names = [f'"{name}"' for name in mesh]
    dims = ("{" + ", ".join(names[axis] for axis in each) + "}" for each in axes)
    return f"<{symbol}, [{', '.join(dims)}]>"
