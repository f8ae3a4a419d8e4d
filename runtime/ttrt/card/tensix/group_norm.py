"""The group norm. Cores share the rows of a group, and then average their means."""

import itertools

import torch
from torch.nn import functional

from ttrt.card.tensix import norms
from ttrt.card.tensix.core import Core, truncated
from ttrt.ir.types import TILE
from ttrt.tensor.shards import Shard

_FACE = TILE // 2  # A tile is stored as four square faces.
_SPACING = 8  # Elements between the means that cores send to be averaged.


def _mean_of_faces(core: Core, faces: Shard, count: int) -> Shard:
    """Of [..., tiles, 4, 16, 16]. Columns are summed, then rows, each with the scale's root."""
    root = truncated(torch.tensor(max(count, 1) ** -0.5), 7)
    columns = None
    for face in faces.unbind(-3):
        columns = core.matmul(root.expand(1, _FACE), face, columns)
    assert columns is not None
    in_order = functional.pad(columns, (0, _FACE)).flatten(-3)
    return core.matmul(root.expand(1, in_order.shape[-1]), in_order[..., None])


def _mean(core: Core, values: Shard) -> Shard:
    """Of [..., cores, rows, channels]."""
    cores, rows, channels = values.shape[-3:]
    padded = functional.pad(values, (0, -channels % TILE, 0, -rows % TILE))
    tiles = padded.unfold(-2, TILE, TILE).unfold(-2, TILE, TILE).flatten(-4, -3)
    corners = itertools.product((0, _FACE), repeat=2)
    faces = torch.stack([tiles[..., y : y + _FACE, x : x + _FACE] for y, x in corners], -3)
    sent = functional.pad(_mean_of_faces(core, faces, rows * channels), (0, _SPACING - 1))
    received = functional.pad(sent.flatten(-3), (0, -cores * _SPACING % TILE**2))
    faces = torch.unflatten(received, -1, (-1, 4, _FACE, _FACE))
    return _mean_of_faces(core, faces, cores)[..., None]


def normalized(core: Core, shares: int, values: Shard, groups: int, epsilon: float) -> Shard:
    """The channels are the last dimension, and `shares` cores share each group."""
    batch, channels = len(values), values.shape[-1]
    split = values.reshape(batch, shares, -1, groups, channels // groups).movedim(3, 1)
    scaled = norms.normalized_by(core, split, lambda x: _mean(core, x), epsilon, centred=True)
    return scaled.movedim(1, 3).reshape(values.shape)
