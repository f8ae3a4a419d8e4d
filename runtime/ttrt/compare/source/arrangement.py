"""How a binary holds a value of the source: spread over the mesh, permuted and reshaped."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from ttrt.ir.types import MeshShape, Shape, squeezed
from ttrt.stablehlo.placement import Placement, placements
from ttrt.stablehlo.program import Type
from ttrt.tensor.shards import Shard, once_each

_SAMPLES = 256
_MAX_PERMUTED_RANK = 5
_MASK = 1e4
"""From this magnitude on, an element is taken for a mask, and says nothing of the others' scale."""


class Order(NamedTuple):
    """Reshaping to `shape` and permuting by `dims` puts a binary's elements in source order."""

    shape: Shape = (-1,)
    dims: tuple[int, ...] = (0,)


class Arrangement(NamedTuple):
    placement: Placement = Placement()
    order: Order = Order()

    def wanted(self, data: Sequence[Shard], devices: int) -> list[Shard]:
        """What each device should hold of a source value, in the source's order."""
        parts = data if len(data) > 1 else self.placement.split(data[0])
        return [parts[device % len(parts)] for device in range(devices)]

    def held(self, shards: Sequence[Shard], type: Type) -> list[Shard]:
        """What each device does hold, in the source's order."""
        local, (shape, dims) = self.placement.local_shape(type.shape), self.order
        return once_each(lambda x: x.reshape(shape).permute(dims).reshape(local), _rows(shards))

    def to_source(self, shards: Sequence[Shard], type: Type, *, whole: bool) -> list[Shard]:
        held = once_each(lambda x: x.to(type.dtype).contiguous(), _rows(self.held(shards, type)))
        return [self.placement.join(held)] if whole else held

    def to_binary(self, data: Sequence[Shard], like: Sequence[Shard]) -> list[Shard]:
        shape, dims = self.order
        permuted, back = [shape[dim] for dim in dims], np.argsort(dims).tolist()
        return once_each(
            lambda x: x.reshape(permuted).permute(back).reshape(like[0].shape),
            _rows(self.wanted(data, len(like))),
        )


def _rows(shards: Sequence[Shard]) -> list[tuple[Shard]]:
    return [(shard,) for shard in shards]


def could_hold(shard: Shard, type: Type, mesh: MeshShape) -> bool:
    whole, part = math.prod(type.shape), shard.numel()
    sizes = {part * count for count in (1, *mesh, math.prod(mesh))}
    return whole > 0 and whole in sizes and not type.dtype.is_complex


def likeliest(
    shards: Sequence[Shard], data: Sequence[Shard], type: Type, mesh: MeshShape
) -> list[Arrangement]:
    """The arrangements that fit best on a sample of the elements, the plainest first."""
    size = shards[0].numel()
    spreads = list(placements(type.shape, size, mesh)) if len(data) == 1 else [Placement()]
    scored: list[tuple[float, Arrangement]] = []
    for placement in spreads:
        local = placement.local_shape(type.shape)
        if math.prod(local) != size:
            continue
        orders, ours, theirs = _orders(tuple(shards[0].shape), local)
        pairs = zip(shards, Arrangement(placement).wanted(data, len(shards)), strict=True)
        gaps = once_each(lambda x, y: _gaps(x, ours, y, theirs), list(pairs))  # noqa: B023
        totals = torch.stack(gaps).sum(0).tolist()
        scored += [
            (gap, Arrangement(placement, order)) for gap, order in zip(totals, orders, strict=True)
        ]
    scored.sort(key=lambda each: each[0])
    return [arrangement for gap, arrangement in scored[:8] if gap <= scored[0][0]]


def _gaps(held: Shard, ours: Shard, wanted: Shard, theirs: Shard) -> Shard:
    """For each order, how far apart the samples are. No one element counts for more than 1."""
    x, y = (_signed(t).reshape(-1)[at].double() for t, at in ((held, ours), (wanted, theirs)))
    gaps = ((x - y).abs() / (x.abs() + y.abs())).nan_to_num(1)
    return gaps.where((x != y) & ~(x.isnan() & y.isnan()), 0).sum(1)


def _signed(values: Shard) -> Shard:
    """torch cannot index most unsigned tensors."""
    return values if values.dtype.is_signed else values.long()


@lru_cache(maxsize=4096)
def _orders(held: Shape, wanted: Shape) -> tuple[list[Order], Shard, Shard]:
    """Each order worth trying, where each finds the samples, and where the source has those."""
    size, ours, theirs = math.prod(held), squeezed(held), squeezed(wanted)
    orders = [Order((size,))]
    orders += [Order(ours, dims) for dims in _permutations(len(ours))]
    for dims in _permutations(len(theirs)):
        orders.append(Order(tuple(theirs[dim] for dim in dims), tuple(np.argsort(dims).tolist())))
    samples = np.random.default_rng(0).choice(size, min(size, _SAMPLES), replace=False)
    found: dict[bytes, tuple[Order, np.ndarray]] = {}
    for order in orders:
        position = np.unravel_index(samples, [order.shape[dim] for dim in order.dims])
        offsets = np.ravel_multi_index([position[at] for at in np.argsort(order.dims)], order.shape)
        found.setdefault(offsets.tobytes(), (order, offsets))
    distinct, places = zip(*found.values(), strict=True)
    return list(distinct), torch.from_numpy(np.stack(places)), torch.from_numpy(samples)


def _permutations(rank: int) -> list[tuple[int, ...]]:
    return list(itertools.permutations(range(rank))) if 1 < rank <= _MAX_PERMUTED_RANK else []


def scale_of(wanted: Shard) -> float:
    """The largest magnitude, leaving out masks."""
    sizes = wanted.abs().nan_to_num(0, 0)
    largest = sizes.max().item() if sizes.numel() else 0
    if largest >= _MASK:
        rest = sizes.where(sizes < largest / 1e3, 0).max().item()
        spread = sizes[sizes >= largest / 1e3].min().item() < largest / 4
        return float(largest if spread or not rest else rest)
    return float(largest)


def misses(held: Shard, wanted: Shard, tolerance: float) -> Shard:
    """Where two tensors differ by more than rounding. Integers must be equal."""
    if wanted.dtype == torch.bool:
        return held.bool() != wanted
    if not wanted.is_floating_point():
        return held.double() != wanted.double()
    x, y = (each if each.dtype == torch.float64 else each.float() for each in (held, wanted))
    bound = tolerance * scale_of(y) + torch.finfo(torch.float32).tiny
    return ~torch.isclose(x, y.to(x.dtype), tolerance, bound, equal_nan=True)
