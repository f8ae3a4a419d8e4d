"""The keywords of `ttrt.compile`, and the named tensors that they speak of."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ttrt.card.system import resolve_system
from ttrt.errors import Error, abridged
from ttrt.files import PathLike
from ttrt.ir.types import MeshShape, checked_mesh_shape

Axes = str | Sequence[str] | None
"""Of the mesh, along which one dimension is split."""
Shardings = Mapping[Any, Sequence[Axes]] | str | None
WeightDtypes = Mapping[str, str] | PathLike | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    system: PathLike | None = None
    options: Mapping[str, str | int | float | bool] | None = None
    weights: Sequence[str] = ()
    mesh_shape: Sequence[int] | None = None
    shardings: Shardings = None
    weight_dtypes: WeightDtypes = None
    arithmetic: str = "torch"


def mesh_shape_of(settings: Settings) -> MeshShape | None:
    """None if nothing is asked for. With only a system, its chips form a row."""
    if settings.mesh_shape is not None:
        return checked_mesh_shape(settings.mesh_shape)
    if not settings.shardings:
        return None
    if settings.system is None:
        raise Error("shardings needs a mesh_shape, such as (1, 8), or a system")
    return 1, len(resolve_system(settings.system)["chip_desc_indices"])


class Role(StrEnum):
    WEIGHT = "weights"
    """Placed once. The compiler may prepare it ahead of the runs."""
    CACHE = "caches"
    """The model writes to it."""
    ACTIVATION = "activations"


class Leaf(NamedTuple):
    """A tensor that a model reads, holds or makes."""

    names: tuple[str, ...]
    """A tied weight has several."""
    example: Any
    """It has the tensor's shape and dtype."""
    role: Role

    @property
    def name(self) -> str:
        return self.names[0]

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(name, pattern) for name in self.names)


def require_match(pattern: object, leaves: Iterable[Leaf], keyword: str) -> None:
    if not isinstance(pattern, str):
        raise Error(f"{keyword} has the key {abridged(repr(pattern), 60)}, which is no pattern")
    leaves = list(leaves)
    if not any(leaf.matches(pattern) for leaf in leaves):
        nearest = get_close_matches(pattern, [leaf.name for leaf in leaves], cutoff=0)
        hint = f"; the nearest names are {abridged(', '.join(nearest), 200)}" if nearest else ""
        raise Error(f"{keyword} has the pattern {abridged(pattern)!r}, which matches nothing{hint}")
