"""How a program holds a value of its reference: spread over the mesh, permuted and reshaped."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from ttrt.ir.types import MeshShape, Shape, squeezed
from ttrt.stablehlo.placement import Placement, placements
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each, spread

_SAMPLES = 256
_MAX_PERMUTED_RANK = 5


class Order(NamedTuple):
    """Reshaping to `shape` and permuting by `dims` puts our elements in the reference's order."""

    shape: Shape = (-1,)
    dims: tuple[int, ...] = (0,)


class Arrangement(NamedTuple):
    placement: Placement = Placement()
    order: Order = Order()

    @property
    def is_permuted(self) -> bool:
        return len(self.order.dims) > 1

    def split(self, theirs: Shards, devices: int) -> tuple[Shard, ...]:
        """What each device should hold of the reference's value, in the reference's order."""
        if isinstance(theirs, tuple):
            return theirs
        return spread(joined(self.placement.split(theirs)), devices)

    def ordered(self, ours: Shards, shape: Shape) -> Shards:
        """What each device does hold of a value of that shape, in the reference's order."""
        local, (before, dims) = self.placement.local_shape(shape), self.order
        if not self.is_permuted:
            return map_shards(lambda x: x if x.shape == local else x.reshape(local), ours)
        return map_shards(lambda x: x.reshape(before).permute(dims).reshape(local), ours)

    def to_reference(self, ours: Shards, shape: Shape, dtype: torch.dtype) -> Shards:
        def converted(x: Shard) -> Shard:
            return (x if x.dtype is dtype else x.to(dtype)).contiguous()

        parts = map_shards(converted, self.ordered(ours, shape))
        return self.placement.join(spread(parts, 1)) if self.placement.blocks else parts

    def from_reference(self, theirs: Shards, shape: Shape, devices: int) -> tuple[Shard, ...]:
        before, dims = self.order
        permuted, back = [before[dim] for dim in dims], np.argsort(dims).tolist()
        parts = [(x,) for x in self.split(theirs, devices)]
        if not self.is_permuted:
            return tuple(once_each(lambda x: x.reshape(shape), parts))
        return tuple(once_each(lambda x: x.reshape(permuted).permute(back).reshape(shape), parts))


def could_hold(ours: Shape, theirs: Shape, mesh: MeshShape) -> bool:
    whole, part = math.prod(theirs), math.prod(ours)
    return whole > 0 and any(whole == part * count for count in (1, *mesh, math.prod(mesh)))


def ranked(
    ours: Shards, theirs: Shards, mesh: MeshShape, *, permuted: bool = True
) -> list[tuple[float, Arrangement]]:
    """Each arrangement with its mean gap on a sample of the elements, from 0 to 1. The best and
    then the plainest come first."""
    devices, shape = math.prod(mesh), tuple(spread(theirs, 1)[0].shape)
    shards = spread(ours, devices)
    size = shards[0].numel()
    is_local = isinstance(theirs, tuple) or math.prod(shape) == size
    scored: list[tuple[float, Arrangement]] = []
    for placement in [Placement()] if is_local else placements(shape, size, mesh):
        if math.prod(local := placement.local_shape(shape)) != size:
            continue
        orders, here, there = _orders(tuple(shards[0].shape), local, permuted)
        pairs = list(zip(shards, Arrangement(placement).split(theirs, devices), strict=True))
        gaps = once_each(lambda x, y: _gaps(x, here, y, there), pairs)  # noqa: B023
        means = np.mean(gaps, 0).tolist()
        scored += [(x, Arrangement(placement, y)) for x, y in zip(means, orders, strict=True)]
    return sorted(scored, key=lambda each: each[0])


@np.errstate(all="ignore")
def _gaps(ours: Shard, here: Shard, theirs: Shard, there: Shard) -> np.ndarray:
    """For each order, how far apart the samples are. No one element counts for more than 1."""
    x, y = (_signed(t).take(at).double().numpy() for t, at in ((ours, here), (theirs, there)))
    gaps = np.nan_to_num(abs(x - y) / (abs(x) + abs(y)), nan=1)
    return np.asarray(np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, gaps).mean(1))


def _signed(values: Shard) -> Shard:
    """torch cannot index most unsigned tensors."""
    return values if values.dtype.is_signed else values.long()


@lru_cache(maxsize=4096)
def _orders(held: Shape, wanted: Shape, permuted: bool) -> tuple[list[Order], Shard, Shard]:
    """Each order worth trying, where each finds the samples, and where the reference has those."""
    size, ours, theirs = math.prod(held), squeezed(held), squeezed(wanted)
    ours, theirs = (ours, theirs) if permuted else ((), ())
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
